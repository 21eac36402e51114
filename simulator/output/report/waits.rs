//! How long gangs waited, and what for.

use std::cmp::Reverse;
use std::time::Duration;

use maud::{Markup, html};

use super::Report;
use super::palette::meaning;
use crate::drawing::{css_percent, legend, name, section};
use crate::model::Code;
use crate::simulator::output::waits::{main_reasons, wait};
use crate::simulator::results::{Group, Results, WAIT_BANDS};
use crate::units::{amount, count, counted, rough, whole_percent};

/// Of more queues, those that used least are left out.
pub const MAX_QUEUES: usize = 30;

/// The class and the label of waits in a record, which has no reasons.
pub const UNEXPLAINED: (&str, &str) = ("others", "not recorded");

impl Report<'_> {
    pub(super) fn legend_of_reasons(&self) -> Markup {
        let unexplained = self.cases.iter().any(|case| !case.results.all.waited_for.is_explained());
        let codes = self.codes().into_iter().map(|code| (code.as_str(), code.as_str()));
        legend(codes.chain(unexplained.then_some(UNEXPLAINED)))
    }

    /// Those that any gang waited with, the most common first.
    pub(super) fn codes(&self) -> Vec<Code> {
        let time = |code: Code| self.cases.iter().map(|case| case.results.all.waited_for.get(code)).sum::<Duration>();
        let mut codes: Vec<_> = Code::ALL.iter().copied().filter(|code| !time(*code).is_zero()).collect();
        codes.sort_by_key(|code| Reverse(time(*code)));
        codes
    }
}

fn band_label(band: usize) -> String {
    match WAIT_BANDS.get(band) {
        Some(end) if end.is_zero() => "none".into(),
        Some(end) => format!("≤ {}", rough(*end)),
        None => "longer".into(),
    }
}

/// For each band: its gangs, and their share of all.
fn bands(group: &Group) -> Vec<(usize, f64)> {
    let counts = group.waits_by_band();
    let all = counts.iter().sum::<usize>().max(1);
    counts.into_iter().map(|gangs| (gangs, gangs as f64 / all as f64)).collect()
}

pub fn distribution(report: &Report<'_>) -> Markup {
    let shares = report.cases.iter().flat_map(|case| bands(&case.results.all));
    let top = shares.map(|(_, share)| share).fold(f64::MIN_POSITIVE, f64::max);
    let panels = report.panels(|_, case| html! {
        ol .histogram { @for (band, (gangs, share)) in bands(&case.results.all).into_iter().enumerate() {
            li title=(counted(gangs, "gang", "gangs")) {
                div { b { (whole_percent(share)) } @if gangs > 0 { i class={ "w" (band) } style={ "height:" (css_percent(0.85 * share / top)) } {} } }
                span { (band_label(band)) }
            }
        } }
    });
    section("waits", "Waits", "The share of gangs, by the time to their first start.", html! {}, panels)
}

pub fn reasons(report: &Report<'_>) -> Markup {
    let times = report.cases.iter().flat_map(|case| case.results.all.waited_for.ranked());
    let longest = times.map(|(_, time, _)| time).max().unwrap_or_default();
    let panels = report.panels(|_, case| {
        html! {
            ol .reasons { @for (code, time, share) in case.results.all.waited_for.ranked() {
                li {
                    span { b { (code) } " " small { (meaning(code)) } }
                    span { (rough(time)) " " b { (whole_percent(share)) } }
                    i class=(code) style={ "width:" (css_percent(time.div_duration_f64(longest))) } {}
                }
            } }
            @if case.results.all.waited_for.total().is_zero() { p .empty { "No gang waited." } }
            @if !case.results.all.waited_for.is_explained() { p .empty { "A record doesn't say why gangs waited." } }
        }
    });
    section("reasons", "Reasons", "What all that waiting was spent on.", html! {}, panels)
}

pub fn by_queue(report: &Report<'_>) -> Markup {
    let queues = &report.palette.names;
    let rows = queues.iter().take(MAX_QUEUES).map(|queue| {
        let label = html! { span .keyed { i class=(report.palette.class_of(queue)) {} (name(queue)) } };
        rows(report, label, |results| results.queue(queue))
    });
    let explanation = match queues.len() {
        all if all > MAX_QUEUES => format!("The {MAX_QUEUES} that used most, of {}. For all, use -o json.", count(all)),
        _ => "The queue that each gang names.".into(),
    };
    table("queues", "By queue", &explanation, "Queue", report, rows.collect())
}

pub fn by_size(report: &Report<'_>) -> Markup {
    let mut classes: Vec<_> =
        report.cases.iter().flat_map(|case| &case.results.sizes).map(|(class, _)| *class).collect();
    classes.sort_unstable();
    classes.dedup();
    let rows = classes.into_iter().map(|class| {
        rows(report, html! { (class) }, |results| {
            results.sizes.iter().find(|entry| entry.0 == class).map(|entry| &entry.1)
        })
    });
    table("sizes", "By gang size", "The GPUs that each gang asks for.", "GPUs", report, rows.collect())
}

fn table(id: &str, heading: &str, explanation: &str, first: &str, report: &Report<'_>, rows: Vec<Markup>) -> Markup {
    let table = html! {
        div .scroll { table {
            thead { tr {
                th .text { (first) }
                @if report.cases.len() > 1 { th .text { "Case" } }
                @for heading in ["Gangs", "GPU-hours", "Lost", "Median wait", "95%", "99%", "Longest"] { th { (heading) } }
                th .text.spread { "Waits" }
                th .text { "Mostly for" }
            } }
            @for body in &rows { tbody { (body) } }
        } }
    };
    let legend = legend((0..=WAIT_BANDS.len()).map(|band| (format!("w{band}"), band_label(band))));
    html! { @if !rows.is_empty() { (section(id, heading, explanation, legend, table)) } }
}

/// One for each case that has the group.
fn rows(report: &Report<'_>, label: Markup, find: impl Fn(&Results) -> Option<&Group>) -> Markup {
    let groups = report.cases.iter().filter_map(|case| Some((case, find(&case.results)?)));
    html! { @for (index, (case, group)) in groups.enumerate() { tr {
        th .text { @if index == 0 { (label) } }
        @if report.cases.len() > 1 { td .text { (name(&case.name)) } }
        td { (count(group.gangs)) }
        td { (amount(group.gpu_hours)) }
        td { (amount(group.lost_gpu_hours)) }
        @for percent in [50, 95, 99, 100] { td { (wait([group], percent)) } }
        td { div .bar { @for (band, (gangs, share)) in bands(group).into_iter().enumerate().filter(|(_, band)| band.0 > 0) {
            i class={ "w" (band) } style={ "width:" (css_percent(share)) } title={ (band_label(band)) ": " (count(gangs)) } {}
        } } }
        td .text { (main_reasons(&group.waited_for, 1)) }
    } } }
}
