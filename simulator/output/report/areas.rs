//! The two charts of stacked areas: GPUs in use by queue, and the backlog by reason.

use maud::{Markup, html};

use super::frame::{frame, layer, level_ticks};
use super::strip::Strip;
use super::{Played, Report, legend, section};
use crate::model::{Code, printable};
use crate::simulator::output::units::{amount, rough};

/// In the drawing's own units.
const HEIGHT: usize = 1000;
/// So many columns share a tooltip.
const COLUMNS_PER_TIP: usize = 4;
/// The top of a chart is so much above its highest level.
const HEADROOM: f64 = 1.06;

struct Area<'a> {
    class: &'a str,
    label: &'a str,
    levels: Vec<f64>,
}

/// The first area is at the bottom.
struct Stack<'a> {
    areas: Vec<Area<'a>>,
    limit: Vec<f64>,
}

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
        Stack { areas: codes.iter().map(area).collect(), limit: Vec::new() }
    };
    let stacks: Vec<_> = report.cases.iter().map(stack).collect();
    let legend = legend(codes.iter().map(|code| (code.as_str(), code.as_str())));
    let charts = charts(report, "short", "Waiting gangs", "No gang waited.", &stacks);
    section("backlog", "Backlog", "Waiting gangs, by the scheduler's reason.", legend, charts)
}

fn charts(report: &Report<'_>, class: &str, what: &str, if_empty: &str, stacks: &[Stack<'_>]) -> Markup {
    let tops: Vec<_> = stacks.iter().map(Stack::tops).collect();
    let levels = tops.iter().flatten().chain(stacks.iter().map(|stack| &stack.limit)).flatten();
    let top = levels.copied().fold(1.0, f64::max) * HEADROOM;
    let ticks = level_ticks(top);
    let width = report.columns.count;
    report.panels(|index, _| {
        let stack = &stacks[index];
        let tops = &tops[index];
        let is_drawn = |area: &Area<'_>| area.levels.iter().any(|level| *level > 0.0);
        let shapes = html! {
            // Each area reaches down to the axis and is covered by the lower ones, which leaves no seams.
            @for (area, levels) in stack.areas.iter().zip(tops).rev().filter(|(area, _)| is_drawn(area)) {
                path class=(area.class) d={ (steps(levels, top)) "V" (HEIGHT) "H0z" } {}
            }
            @if stack.limit.iter().any(|level| *level > 0.0) { path .limit d=(steps(&stack.limit, top)) {} }
            @for first in (0..width).step_by(COLUMNS_PER_TIP) {
                rect .tip x=(first) width=(COLUMNS_PER_TIP) height=(HEIGHT) { title { (stack.tip(report, first)) } }
            }
        };
        let body = html! {
            (layer("areas", &format!("{what} over time"), width, HEIGHT, shapes))
            @if !stack.areas.iter().any(is_drawn) { p .empty { (if_empty) } }
        };
        frame(class, report.columns, &ticks, body)
    })
}

impl Stack<'_> {
    /// The upper edge of each area.
    fn tops(&self) -> Vec<Vec<f64>> {
        let mut tops: Vec<Vec<f64>> = Vec::new();
        for area in &self.areas {
            let below = |column: usize| tops.last().map_or(0.0, |tops_by_column| tops_by_column[column]);
            tops.push(area.levels.iter().enumerate().map(|(column, level)| below(column) + level).collect());
        }
        tops
    }

    fn tip(&self, report: &Report<'_>, first: usize) -> String {
        const LONGEST_LABEL: usize = 40;
        let columns = first..first + COLUMNS_PER_TIP;
        let means = self.areas.iter().rev().map(|area| (area, area.levels[columns.clone()].iter().sum::<f64>()));
        let lines = means.filter(|(_, sum)| *sum > 0.0).map(|(area, sum)| {
            let label: String = area.label.chars().take(LONGEST_LABEL).collect();
            format!("\n{}: {}", printable(&label), amount(sum / COLUMNS_PER_TIP as f64))
        });
        let [from, until] = [columns.start, columns.end].map(|column| rough(report.columns.time(column)));
        format!("{from} to {until}, on average{}", lines.collect::<String>())
    }
}

/// The path along the top of the columns.
fn steps(levels: &[f64], top: f64) -> String {
    let heights: Vec<_> = levels.iter().map(|level| ((1.0 - level / top) * HEIGHT as f64).round() as i64).collect();
    let runs = heights.chunk_by(|a, b| a == b).enumerate();
    runs.map(|(index, run)| format!("{}{}h{}", if index == 0 { "M0 " } else { "V" }, run[0], run.len())).collect()
}
