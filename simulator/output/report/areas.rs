//! The two charts of stacked areas: GPUs in use by queue, and the backlog by reason.

use maud::Markup;

use super::waits::UNEXPLAINED;
use super::{Played, Report};
use crate::drawing::{Area, Stack, Strip, legend, section, top_of};
use crate::model::Code;

pub fn gpus(report: &Report<'_>) -> Markup {
    let stack = |Played { history, .. }: &Played<'_>| {
        let mut used = vec![Strip::new(report.columns); report.palette.series.len()];
        let mut available = Strip::new(report.columns);
        let end = history.judged_until();
        for gang in history.gangs() {
            let strip = &mut used[report.palette.series_of(&history.queue_of(&gang))];
            for stay in gang.record.stays.iter() {
                strip.add(stay.start, stay.end.unwrap_or(end), stay.gpus.into());
            }
        }
        for (node, from, until) in history.times_in_service(report.columns.end) {
            available.add(from, until, history.scenario.nodes[node].gpus);
        }
        let areas = report.palette.entries().zip(used).map(|((class, label), strip)| Area {
            class,
            label,
            levels: strip.means(),
        });
        Stack { areas: areas.collect(), limit: available.means() }
    };
    let stacks: Vec<_> = report.cases.iter().map(stack).collect();
    let legend = legend(report.palette.entries().chain([("limit", "available")]));
    section(
        "gpus",
        "GPUs in use",
        "By queue, over time.",
        legend,
        charts(report, "tall", "GPUs in use", "No GPU was used.", &stacks),
    )
}

pub fn backlog(report: &Report<'_>) -> Markup {
    let codes = report.codes();
    let stack = |Played { history, .. }: &Played<'_>| {
        let area = |&code: &Code| {
            let mut strip = Strip::new(report.columns);
            let changes = &history.chronicle.backlog[code as usize];
            let ends = changes.iter().skip(1).map(|(time, _)| *time).chain([history.end]);
            changes
                .iter()
                .zip(ends)
                .for_each(|(&(from, gangs), until)| strip.add(from, until.min(history.end), gangs.into()));
            Area { class: code.as_str(), label: code.as_str(), levels: strip.means() }
        };
        let mut unexplained = Strip::new(report.columns);
        history.chronicle.unexplained.iter().for_each(|&(from, until)| unexplained.add(from, until, 1.0));
        let unexplained = Area { class: UNEXPLAINED.0, label: UNEXPLAINED.1, levels: unexplained.means() };
        Stack { areas: codes.iter().map(area).chain([unexplained]).collect(), limit: Vec::new() }
    };
    let stacks: Vec<_> = report.cases.iter().map(stack).collect();
    let legend = report.legend_of_reasons();
    let charts = charts(report, "short", "Waiting gangs", "No gang waited.", &stacks);
    section("backlog", "Backlog", "Waiting gangs, by the scheduler's reason.", legend, charts)
}

fn charts(report: &Report<'_>, class: &str, what: &str, if_empty: &str, stacks: &[Stack<'_>]) -> Markup {
    let top = top_of(stacks);
    report.panels(|index, _| stacks[index].chart(report.columns, top, class, what, if_empty))
}
