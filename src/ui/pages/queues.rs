//! The queues against their quota.

use maud::{Markup, html};
use serde_json::Value;

use super::query::link;
use super::{Query, keyed};
use crate::api::json::text;
use crate::drawing::{Palette, css_percent, legend, name, section};
use crate::model::{Accelerators, Amount, CPU, HashMap, Name, QueueKind, QuotaLine, format_amount, printable};
use crate::scheduler::{Branch, QueueReport};
use crate::ui::overview::Cluster;
use crate::units::{BLANK, count};

const DEEPEST_INDENT: usize = 6;

pub fn queues(cluster: &Cluster, palette: &Palette, query: &Query, accelerators: &Accelerators) -> Markup {
    let matcher = query.matcher();
    let is_used = |report: &QueueReport| report.key.kind != QueueKind::BuiltIn || report.gangs != Default::default();
    let all = || cluster.queues.iter().filter(|branch| is_used(&branch.report));
    let mut found: Vec<&Branch> = all().filter(|branch| matcher.finds([branch.report.key.name.as_str()])).collect();
    if found.is_empty() {
        found = all().collect();
    }
    let shown = &found[..found.len().min(2 * query.rows)];
    // The bars of one resource share their scale.
    let mut tops = HashMap::<&Name, Amount>::default();
    for line in shown.iter().flat_map(|branch| lines_of(&branch.report, accelerators)) {
        let top = tops.entry(&line.resource).or_insert(1);
        *top = line.used.max(line.nominal.unwrap_or(0)).max(*top);
    }
    let rows = |Branch { report, depth }: &Branch| {
        let lines = lines_of(report, accelerators);
        html! { tbody {
            @for (index, line) in lines.iter().map(Some).chain(lines.is_empty().then_some(None)).enumerate() { tr {
                @if index > 0 { td colspan="3" {} } @else {
                    th .text style={ "padding-left:" (16 * DEEPEST_INDENT.min(*depth)) "px" } { (label(report, palette)) }
                    td { (count((report.gangs.running + report.gangs.starting) as usize)) }
                    td { (count(report.gangs.pending as usize)) }
                }
                @match line {
                    Some(line) => (quota(line, tops[&line.resource], palette.class_of(&report.key.name))),
                    None => td colspan="5" {},
                }
            } }
            @if !report.health.active { tr { td .message colspan="8" { b .worse { "Inactive. " } (printable(&report.health.message)) } } }
        } }
    };
    let body = html! {
        @if shown.is_empty() { div .empty { "There are no queues." } } @else { div .scroll { table {
            thead { tr {
                th .text { "Queue" } th { "Running" } th { "Waiting" } th .text { "Resource" }
                th { "Used" } th { "Quota" } th { "Borrowed" } th .gauges {}
            } }
            @for branch in shown { (rows(branch)) }
        } } }
        @if found.len() > shown.len() { div .empty { "The first " (count(shown.len())) " of " (count(found.len())) ". Search for the others." } }
    };
    let legend = legend([("others", "used"), ("others borrowed", "borrowed"), ("unused", "unused quota")]);
    section("queues", "Queues", "What each uses, against its own quota.", legend, body)
}

/// Those of GPUs, or else those of CPUs.
fn lines_of<'a>(report: &'a QueueReport, accelerators: &Accelerators) -> Vec<&'a QuotaLine> {
    let of_gpus: Vec<_> = report.lines.iter().filter(|line| accelerators.contains(&line.resource)).collect();
    if of_gpus.is_empty() { report.lines.iter().filter(|line| line.resource == CPU).collect() } else { of_gpus }
}

fn label(report: &QueueReport, palette: &Palette) -> Markup {
    html! { @match report.key.kind {
        QueueKind::Cohort => { b { (name(&report.key.name)) } " " small { "cohort" } }
        _ => a href=(link("/", &[("q", &report.key.name)])) { (keyed(palette, &report.key.name)) },
    } }
}

fn quota(QuotaLine { flavor, resource, nominal, used, borrowed, .. }: &QuotaLine, top: Amount, class: &str) -> Markup {
    let own = used - borrowed;
    let parts = [
        (class.to_owned(), own),
        (format!("{class} borrowed"), *borrowed),
        ("unused".into(), nominal.unwrap_or(0) - own),
    ];
    html! {
        td .text { span .keyed { (name(resource)) @if !flavor.is_empty() { small { (name(flavor)) } } } }
        td { b { (format_amount(resource, *used)) } }
        td { (nominal.map_or(BLANK.into(), |nominal| format_amount(resource, nominal))) }
        td { @if *borrowed > 0 { (format_amount(resource, *borrowed)) } @else { (BLANK) } }
        td { div .bar { @for (class, part) in parts.into_iter().filter(|(_, part)| *part > 0) {
            i class=(class) style={ "width:" (css_percent(part as f64 / top as f64)) } {}
        } } }
    }
}

/// Their quota is their ClusterQueues', which a namespace's members can't read.
pub fn local_queues(queues: &[Value], palette: &Palette) -> Markup {
    let cell = |value: &Value| match value {
        Value::Number(number) => number.to_string(),
        other => printable(other.as_str().unwrap_or(BLANK)).into(),
    };
    let table = html! { div .scroll { table {
        thead { tr {
            th .text { "LocalQueue" } th .text { "ClusterQueue" } th .text { "State" } th { "Running" } th { "Waiting" } th .text { "Used" }
        } }
        @for queue in queues { tbody { tr {
            th .text { (keyed(palette, &text(&queue["name"]).into())) }
            td .text { (name(text(&queue["clusterQueue"]))) }
            td .text { (cell(&queue["state"])) }
            td { (cell(&queue["running"])) }
            td { (cell(&queue["waiting"])) }
            td .message { (cell(&queue["used"])) }
        } } }
    } } };
    html! { @if !queues.is_empty() { (section("queues", "Queues", "As their status says.", html! {}, table)) } }
}
