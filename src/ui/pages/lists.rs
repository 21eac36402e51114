//! The waiting line, and what runs.

use maud::{Markup, html};

use super::query::{MOST_ROWS, link};
use super::{Query, about, age, keyed};
use crate::drawing::{legend, name, section};
use crate::explain::{Entry, State};
use crate::model::{Code, HashMap, Outlook, Start, Time, printable};
use crate::ui::overview::Overview;
use crate::units::{BLANK, amount, count};

/// Further rows keep the numbers that Tutti has published, since a fresh reason costs a pass over the nodes.
const FRESH_REASONS: usize = 60;
const NAMED_NODES: usize = 2;

pub fn waiting(overview: &Overview, found: &[&Entry], query: &Query) -> Markup {
    let mut codes = HashMap::<Code, usize>::default();
    found
        .iter()
        .filter_map(|entry| entry.answer.reason.as_ref())
        .for_each(|reason| *codes.entry(reason.code).or_default() += 1);
    let codes =
        Code::ALL.iter().filter_map(|code| Some((code.as_str(), format!("{code} {}", count(*codes.get(code)?)))));
    let table = html! {
        thead { tr { th { "Place" } (headings(overview)) th { "Age" } th { "Starts" } th .text { "Reason" } } }
        @for (index, entry) in found.iter().take(query.rows).enumerate() {
            @let fresh = overview.cluster.as_ref().filter(|_| index < FRESH_REASONS).and_then(|cluster| cluster.present_reason(entry));
            tbody { tr {
                td { (place(entry)) }
                (cells(overview, entry))
                td { (entry.since.map_or(BLANK.into(), |since| age(since, overview.now))) }
                td { (start(entry.answer.start, overview.now)) }
                td .message { (reason(entry, fresh)) }
            } }
        }
    };
    let explanation = "The first in each queue come first. A start with ~ is a guess from earlier runs.";
    section(
        "waiting",
        "Waiting",
        explanation,
        legend(codes),
        list(table, found.len(), overview.waiting.len(), "waits", query),
    )
}

pub fn running(overview: &Overview, found: &[&Entry], query: &Query) -> Markup {
    let table = html! {
        thead { tr { (headings(overview)) th { "Ran" } th { "Ends" } th .text { "Nodes" } } }
        @for entry in found.iter().take(query.rows) { tbody { tr {
            (cells(overview, entry))
            td { @match (entry.answer.state, entry.since) {
                (State::Running, Some(since)) => (age(since, overview.now)),
                _ => "starting",
            } }
            td { (start(entry.end.map(Start::At), overview.now)) }
            td .text {
                @for node in entry.nodes.iter().take(NAMED_NODES) { a href=(link("/", &[("node", node)])) { (name(node)) } " " }
                @if entry.nodes.len() > NAMED_NODES { small { "and " (count(entry.nodes.len() - NAMED_NODES)) " more" } }
            }
        } } }
    };
    let list = list(table, found.len(), overview.running.len(), "runs", query);
    section("running", "Running", "The largest come first. An end is that of the declared runtime.", html! {}, list)
}

fn list(table: Markup, found: usize, all: usize, verb: &str, query: &Query) -> Markup {
    html! {
        @if found > 0 { div .scroll { table { (table) } } }
        @if all == 0 { div .empty { "Nothing " (verb) "." } } @else if found == 0 { div .empty { "None of the " (count(all)) " matches." } }
        @if found > query.rows { div .empty {
            "The first " (count(query.rows)) " of " (count(found)) ". "
            @if query.rows < MOST_ROWS { a href=(Query { rows: MOST_ROWS.min(4 * query.rows), ..query.clone() }.link()) { "Show more" } }
            @else { "Search for the others." }
        } }
    }
}

fn headings(overview: &Overview) -> Markup {
    html! { th .text { "Workload" } th .text { "Queue" } @if overview.has_users { th .text { "User" } } th { "Pods" } th { "GPUs" } }
}

fn cells(overview: &Overview, Entry { answer, user, queue, demand, .. }: &Entry) -> Markup {
    let kind = answer.kind.spelling();
    let story = link("/workload", &[("kind", &kind), ("namespace", &answer.key.namespace), ("name", &answer.key.name)]);
    html! {
        th .text { a href=(story) { (name(&answer.key.name)) } small .keyed { (answer.kind.name()) " in " (name(&answer.key.namespace)) } }
        td .text { (keyed(&overview.palette, queue)) }
        @if overview.has_users { td .text { (name(user.as_deref().unwrap_or(BLANK))) } }
        td { (count(demand.pods as usize)) }
        td { (amount(demand.gpus)) }
    }
}

fn place(entry: &Entry) -> String {
    match &entry.answer.queue {
        Some(queue) if queue.is_far_back => format!(">{}", Outlook::PLACES),
        queue => queue.as_ref().and_then(|queue| queue.place).map_or(BLANK.into(), |place| place.to_string()),
    }
}

fn start(start: Option<Start>, now: Time) -> Markup {
    html! { @match start {
        Some(Start::Soon) => "soon",
        Some(Start::At(time) | Start::Guess(time)) if time < now => "overdue",
        Some(Start::At(time)) => { "in " (about(time.since(now))) }
        Some(Start::Guess(time)) => { "in ~" (about(time.since(now))) }
        Some(Start::Unknown(why)) => span title={ "No estimate: " (why) } { (BLANK) },
        None => (BLANK),
    } }
}

fn reason(Entry { answer, refusal, .. }: &Entry, fresh: Option<String>) -> Markup {
    let Some(reason) = &answer.reason else {
        let scheduler = answer.scheduler.as_deref().unwrap_or("its scheduler");
        return html! { @match (answer.state, refusal) {
            (State::OtherScheduler, Some(refusal)) => { b { (printable(scheduler)) } " " (printable(refusal)) }
            (State::OtherScheduler, None) => { "It waits for " (printable(scheduler)) "." }
            (State::Paused, _) => (printable(&answer.summary)),
            _ => "Nothing seems to be in its way.",
        } };
    };
    let message = fresh.as_deref().unwrap_or(&reason.message);
    let detail = message.strip_prefix(reason.code.as_str()).unwrap_or(message).trim_start_matches(':');
    html! { i .dot.(reason.code) {} b { (reason.code) } (printable(detail)) }
}
