//! The gangs that waited longest, and the heroes' phases.

use std::cmp::Reverse;
use std::time::Duration;

use maud::{Markup, html};

use super::Report;
use super::waits::UNEXPLAINED;
use crate::drawing::{css_percent, name, section};
use crate::model::printable;
use crate::simulator::history::{Gang, HeroRecord, History};
use crate::simulator::output::waits::main_reasons;
use crate::simulator::results::Size;
use crate::units::{count, rough};

const GANGS: usize = 10;
const GANGS_OF_EACH_CASE: usize = 5;
const POLICIES: usize = 10;
const PHASES_AT_EACH_END: usize = 4;

pub fn longest_waits(report: &Report<'_>) -> Markup {
    let most = if report.cases.len() == 1 { GANGS } else { GANGS_OF_EACH_CASE };
    let lists: Vec<_> = report.cases.iter().map(|case| longest(&case.history, most)).collect();
    let top = lists.iter().flatten().map(|(time, _)| *time).max().unwrap_or_default();
    let panels = report.panels_of_class("stacked", |index, case| {
        html! {
            @if lists[index].is_empty() { p .empty { "No gang waited." } } @else {
                div .scroll { table .longest {
                    thead { tr {
                        th .text { "Gang" } th .text { "Queue" } th { "GPUs" } th { "Submitted" } th { "Preempted" }
                        th { "Waited" } th .spread {} th .text { "For" }
                    } }
                    @for (time, gang) in &lists[index] { tbody { (row(report, &case.history, gang, *time, top)) } }
                } }
            }
        }
    });
    let legend = report.legend_of_reasons();
    section("longest", "The longest waits", "All the time that a gang was pending, and why.", legend, panels)
}

fn longest<'a>(history: &'a History<'_>, most: usize) -> Vec<(Duration, Gang<'a>)> {
    let gangs = history.gangs().map(|gang| (gang.record.waited_for.total(), gang));
    let mut gangs: Vec<_> = gangs.filter(|(time, gang)| !time.is_zero() || gang.reason().is_some()).collect();
    gangs.sort_by_key(|(time, _)| Reverse(*time));
    gangs.truncate(most);
    gangs
}

fn row(report: &Report<'_>, history: &History<'_>, gang: &Gang<'_>, time: Duration, top: Duration) -> Markup {
    let queue = history.queue_of(gang);
    let waited_for = &gang.record.waited_for;
    let ending =
        gang.reason().map(|reason| ("Still pending", reason)).or(gang.failed().map(|reason| ("Failed", reason)));
    html! {
        tr {
            th .text { (name(&gang.name())) }
            td .text { span .keyed { i class=(report.palette.class_of(&queue)) {} (name(&queue)) } }
            td { (count(Size::of(gang.plan, history.scenario).gpus as usize)) }
            td { (rough(gang.plan.submit_at)) }
            td { (gang.record.preemptions) }
            td { b { (rough(time)) } }
            td { div .bar { @for (code, time, _) in waited_for.ranked() {
                i class=(code) style={ "width:" (css_percent(time.div_duration_f64(top))) } title={ (code) ": " (rough(time)) } {}
            } @if !waited_for.is_explained() { i class=(UNEXPLAINED.0) style={ "width:" (css_percent(time.div_duration_f64(top))) } {} } } }
            td .text { (main_reasons(waited_for, 2)) }
        }
        @if let Some((state, reason)) = ending {
            tr { td .message colspan="8" { b { (state) ". " } (printable(&reason.to_string())) } }
        }
    }
}

pub fn hero_phases(report: &Report<'_>) -> Markup {
    let cases = report.cases.iter();
    let policies = cases.flat_map(|case| case.history.heroes.iter().take(POLICIES).map(move |hero| (case, hero)));
    let policies: Vec<_> = policies.filter(|(_, (_, record))| !record.phases.is_empty()).collect();
    let table = html! {
        div .scroll { table {
            thead { tr {
                th .text { "HeroPolicy" } @if report.cases.len() > 1 { th .text { "Case" } }
                th { "From" } th .text { "Phase" } th .text { "Status" }
            } }
            @for (case, (policy, HeroRecord { phases, .. })) in &policies { tbody {
                @let left_out = PHASES_AT_EACH_END..phases.len().saturating_sub(PHASES_AT_EACH_END);
                @for (index, change) in phases.iter().enumerate().filter(|(index, _)| !left_out.contains(index) || *index == left_out.start) { tr {
                    th .text { @if index == 0 { (name(policy)) } }
                    @if report.cases.len() > 1 { td .text { @if index == 0 { (name(&case.name)) } } }
                    @if left_out.contains(&index) { td { "…" } td {} td .message { (count(left_out.len())) " more" } } @else {
                        td { (rough(change.at)) }
                        td .text { (format!("{:?}", change.phase)) }
                        td .message { (printable(&change.message)) }
                    }
                } }
            } }
        } }
    };
    html! { @if !policies.is_empty() { (section("heroes", "Heroes", "What each policy's status said.", html! {}, table)) } }
}
