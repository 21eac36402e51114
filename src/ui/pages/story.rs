//! One workload: where it stands, what has happened to it, and where its pods have run.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::Value;

use super::query::link;
use super::{Page, Query, date, no_such_workload};
use crate::api::json::{elements, text};
use crate::api::parse_time;
use crate::drawing::{css_percent, legend, name, section, tiles};
use crate::explain::{Answer, Entry, Section, State};
use crate::model::{Time, printable};
use crate::record::{Run, Story};
use crate::units::{BLANK, amount, count, counted, hours, rough};

/// Its answer may take the whole cluster in.
pub const REST: Duration = Duration::from_secs(2);
const MOST_ROWS: usize = 64;
/// Controllers write these for each pod.
const ROUTINE_EVENTS: [&str; 2] = ["SuccessfulCreate", "SuccessfulDelete"];

pub fn story(query: &Query, entry: Option<&Entry>, story: Option<&Story>, events: Option<&Value>) -> Page {
    let (headline, summary) = match (entry, story) {
        (Some(Entry { answer, .. }), _) => (answer.headline(), answer.summary.clone()),
        (None, Some(Story { workload, .. })) => {
            (format!("{} {}", workload.kind, workload.key), "This is what the record says.".into())
        }
        (None, None) => return no_such_workload(query),
    };
    let body = html! {
        header #headline { h1 { (printable(&headline)) } p { (printable(&summary)) } }
        (tiles(figures(entry, story)))
        @if let Some(entry) = entry { (answer(&entry.answer)) }
        (timeline(entry, story, events))
        @match (story, entry) {
            (Some(story), _) if !story.workload.runs.is_empty() => (runs(story)),
            (_, Some(entry)) if !entry.nodes.is_empty() => (nodes(entry)),
            _ => {}
        }
    };
    Page { title: query.name.clone(), body, rest: REST, ..Page::default() }
}

fn figures(entry: Option<&Entry>, story: Option<&Story>) -> Vec<(&'static str, String, String)> {
    let recorded = story.map(|story| &story.workload);
    let text = |text: Option<&str>| printable(text.filter(|text| !text.is_empty()).unwrap_or(BLANK)).into_owned();
    let queue =
        entry.map(|entry| &*entry.queue).filter(|queue| !queue.is_empty()).or(recorded.map(|known| &*known.queue));
    let user = entry.and_then(|entry| entry.user.as_deref()).or(recorded.and_then(|known| known.user.as_deref()));
    let priority = recorded.map(|known| known.priority).or(entry.map(|entry| entry.priority)).unwrap_or(0);
    let mut tiles = vec![("Queue", text(queue), format!("priority {priority}")), ("User", text(user), String::new())];
    if let Some(Entry { demand, .. }) = entry.filter(|entry| entry.demand.pods > 0) {
        tiles.push(("GPUs", amount(demand.gpus), format!("in {}", counted(demand.pods as usize, "pod", "pods"))));
    }
    if let Some(Story { workload, last_seen }) = story {
        let hours_since = |from: fn(&Run) -> Option<Time>| {
            let of_run =
                |run: &Run| Some(run.gpus * run.ended.unwrap_or(*last_seen).since(from(run)?).as_secs_f64() / 3600.0);
            hours(workload.runs.iter().filter_map(of_run).sum())
        };
        let waited = workload.started.or(workload.ended).unwrap_or(*last_seen).since(workload.submitted);
        tiles.extend([
            (
                "Waited",
                rough(waited),
                if workload.started.is_some() { "for its first start" } else { "without a start" }.into(),
            ),
            ("GPU-hours", hours_since(|run| Some(run.started)), String::new()),
            (
                "Lost GPU-hours",
                hours_since(|run| run.lost_since),
                counted(workload.evictions.len(), "eviction", "evictions"),
            ),
        ]);
    }
    tiles
}

fn answer(answer: &Answer) -> Markup {
    let rows = html! { div { dl .answer { @for (label, section) in answer.sections() {
        dt { (label) }
        dd { @match section {
            Section::Paragraphs(all) => @for paragraph in all { p { (printable(&paragraph)) } },
            Section::Table(rows, rest) => {
                div .scroll { table { @for (index, row) in rows.iter().enumerate() {
                    tr { @for cell in row { @if index == 0 { th .text { small { (cell) } } } @else { td .text { (printable(cell)) } } } }
                } } }
                @if rest > 0 { small { "and " (count(rest)) " more" } }
            }
        } }
    } } } };
    let heading = if answer.state == State::Waiting { "Why it waits" } else { "Where it stands" };
    html! { @if answer.sections().next().is_some() { (section("answer", heading, "As tutti explain says it.", html! {}, rows)) } }
}

/// The record outlasts Events, which the cluster keeps for an hour.
fn timeline(entry: Option<&Entry>, story: Option<&Story>, events: Option<&Value>) -> Markup {
    let mut moments: Vec<(Time, &str, String)> = Vec::new();
    if let Some(Story { workload, .. }) = story {
        moments.push((workload.submitted, "Submitted", String::new()));
        moments.extend(workload.started.map(|time| (time, "Started", String::new())));
        for eviction in &workload.evictions {
            moments.push((eviction.time, "Evicted", eviction.cause.to_string()));
            let next = workload.runs.iter().find(|run| run.started > eviction.time);
            moments.extend(next.map(|run| (run.started, "Started again", String::new())));
        }
        let outcome = workload.runs.iter().max_by_key(|run| run.ended).and_then(|run| run.outcome.as_deref());
        moments.extend(workload.ended.map(|time| (time, "Ended", outcome.unwrap_or_default().into())));
    } else if let Some(Entry { since: Some(since), answer, .. }) = entry {
        let has_started = matches!(answer.state, State::Running | State::Starting);
        moments.push((*since, if has_started { "Started" } else { "Queued" }, String::new()));
    }
    let uid = entry.and_then(|entry| entry.uid.as_deref());
    let events = events.into_iter().flat_map(|list| elements(&list["items"]));
    let mut events: Vec<&Value> = events.filter(|event| !ROUTINE_EVENTS.contains(&text(&event["reason"]))).collect();
    events.sort_by_key(|event| text(&event["metadata"]["resourceVersion"]).parse::<u64>().ok());
    for event in events {
        let time = ["lastTimestamp", "eventTime"].iter().find_map(|field| parse_time(event[field].as_str()?).ok());
        if let Some(time) = time.filter(|_| uid.is_none_or(|uid| event["involvedObject"]["uid"] == uid)) {
            moments.push((time, text(&event["reason"]), text(&event["message"]).into()));
        }
    }
    // Events have whole seconds. Within one, they come after the submission and before what follows from them.
    moments.sort_by_key(|(time, what, _)| {
        (time.seconds(), !["Submitted", "Queued"].contains(what), what.starts_with("Started"), *time)
    });
    moments.dedup_by_key(|(time, what, detail)| (*time, *what, detail.clone()));
    let table = html! { div .scroll { table {
        @for (time, what, detail) in &moments[moments.len().saturating_sub(MOST_ROWS)..] { tbody { tr {
            td .text.narrow { (date(*time)) } th .text.narrow { b { (name(what)) } } td .message { (printable(detail)) }
        } } }
    } } };
    let explanation =
        if story.is_some() { "From the record, and its latest Events." } else { "From its latest Events." };
    html! { @if !moments.is_empty() { (section("timeline", "What happened", explanation, html! {}, table)) } }
}

fn runs(Story { workload, last_seen }: &Story) -> Markup {
    let span = workload.ended.unwrap_or(*last_seen).since(workload.submitted).max(Duration::from_millis(1));
    let width =
        |from: Time, until: Time| format!("width:{}", css_percent(until.since(from).div_duration_f64(span).min(1.0)));
    let shown = &workload.runs[workload.runs.len().saturating_sub(MOST_ROWS)..];
    let table = html! { div .scroll { table {
        thead { tr { th .text { "Pod" } th .text { "Node" } th { "GPUs" } th { "Started" } th { "Ran" } th .text { "Outcome" } th .gauges {} } }
        @for run in shown { @let end = run.ended.unwrap_or(*last_seen); tbody { tr {
            th .text { (name(&run.pod)) }
            td .text { (name(&run.node)) }
            td { (amount(run.gpus)) }
            td { (date(run.started)) }
            td { (rough(end.since(run.started))) }
            td .text { (name(run.outcome.as_deref().unwrap_or("Running"))) }
            td { div .bar {
                span style=(width(workload.submitted, run.started)) {}
                @if run.lost_since != Some(run.started) { i .q0 style=(width(run.started, run.lost_since.unwrap_or(end))) {} }
                @if let Some(lost_since) = run.lost_since { i .down style=(width(lost_since, end)) {} }
            } }
        } } }
    } } };
    let explanation = match workload.runs.len() {
        all if all > MOST_ROWS => format!("The last {MOST_ROWS} of {}.", count(all)),
        _ => "Each pod's time on a node, from the submission on.".into(),
    };
    section("runs", "Runs", &explanation, legend([("q0", "kept"), ("down", "lost")]), table)
}

fn nodes(entry: &Entry) -> Markup {
    let list = html! { div {
        @for node in entry.nodes.iter().take(MOST_ROWS) { a href=(link("/", &[("node", node)])) { (name(node)) } " " }
        @if entry.nodes.len() > MOST_ROWS { small { "and " (count(entry.nodes.len() - MOST_ROWS)) " more" } }
    } };
    section("runs", "Nodes", "Where its pods are.", html! {}, list)
}
