//! The three pages: the cluster, one workload's story, and usage. They are drawn here, and a small script only fetches
//! them again and puts in the parts that differ.

mod lists;
mod nodes;
mod query;
mod queues;
mod story;
mod usage;

pub use query::Query;
pub use story::story;
pub use usage::usage;

use std::time::Duration;

use maud::{Markup, PreEscaped, html};

use super::overview::Overview;
use crate::config::Config;
use crate::drawing::{Palette, document, name, tiles};
use crate::explain::{Entry, State};
use crate::model::{Name, Time, format_time, printable};
use crate::units::{BLANK, amount, count, counted, rough, whole_percent};

pub const SCRIPT: &str = include_str!("live.js");
/// Whatever a name holds, only the page's own script can run, and nothing loads from elsewhere.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; \
    img-src data:; form-action 'self'; base-uri 'none'";

#[derive(Default)]
pub struct Page {
    pub is_missing: bool,
    title: String,
    tab: Option<Tab>,
    notices: Vec<String>,
    /// Each of its parts has an id.
    body: Markup,
    /// The number of its overview.
    number: Option<u64>,
    /// How long the browser waits before it asks again.
    rest: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Tab {
    Cluster,
    Usage,
}

impl Page {
    pub fn with(mut self, notices: impl IntoIterator<Item = String>) -> Page {
        self.notices.extend(notices);
        self
    }

    /// `cluster` is the API server's address.
    pub fn into_document(self, cluster: Option<&str>, has_record: bool, query: &Query) -> String {
        let tabs = [(Tab::Cluster, "Cluster", "/", cluster.is_some()), (Tab::Usage, "Usage", "/usage", has_record)];
        let head = html! {
            style { (PreEscaped(include_str!("style.css"))) }
            link rel="icon" href="data:,";
            script type="module" src="/live.js" {}
        };
        let body = html! {
            nav {
                b { "Tutti" }
                @for (tab, label, path, _) in tabs.into_iter().filter(|tab| tab.3) {
                    a href=(path) aria-current=[(self.tab == Some(tab)).then_some("page")] { (label) }
                }
                @if cluster.is_some() || self.tab == Some(Tab::Usage) {
                    @let is_usage = self.tab == Some(Tab::Usage);
                    form action=(if is_usage { "/usage" } else { "/" }) role="search" {
                        input type="search" name="q" value=(query.search) aria-label="Search" data-live[self.tab.is_some()]
                            placeholder=(if is_usage { "Search by name" } else { "Search workloads, queues, users, nodes, reasons" });
                    }
                }
            }
            p #offline .notice hidden { "tutti ui doesn't answer. This is how things stood when it last did." }
            main data-number=[self.number] data-rest=(self.rest.as_millis()) {
                @if !self.notices.is_empty() { div #notices { @for notice in &self.notices { p .notice { (printable(notice)) } } } }
                (self.body)
                footer #footer { "tutti " (env!("CARGO_PKG_VERSION")) @if let Some(url) = cluster { ", reading " (printable(url)) } ". Times are in UTC." }
            }
        };
        document(&format!("{} · Tutti", self.title), POLICY, head, body)
    }
}

pub fn overview(overview: &Overview, number: u64, query: &Query, config: &Config) -> Page {
    let matcher = query.matcher();
    let is_found = |entry: &&Entry| {
        (query.node.is_empty() || entry.nodes.iter().any(|node| *node == query.node)) && matcher.finds_workload(entry)
    };
    let [waiting, running] =
        [&overview.waiting, &overview.running].map(|all| all.iter().filter(is_found).collect::<Vec<_>>());
    let body = html! {
        (tiles(figures(overview)))
        @if !query.node.is_empty() {
            p #filter .notice { "Only the work on node " b { (name(&query.node)) } " is listed. "
                a href=(Query { node: String::new(), ..query.clone() }.link()) { "List all" } }
        }
        @match &overview.cluster {
            Some(cluster) => {
                (queues::queues(cluster, &overview.palette, query, &config.accelerators))
                (nodes::nodes(cluster, &overview.palette, query, &running))
                (nodes::heroes(&cluster.heroes))
            }
            None => (queues::local_queues(&overview.local_queues, &overview.palette)),
        }
        (lists::waiting(overview, &waiting, query))
        (lists::running(overview, &running, query))
    };
    let notices = overview.notices.clone();
    Page { title: "Cluster".into(), tab: Some(Tab::Cluster), notices, body, number: Some(number), ..Page::default() }
}

fn figures(Overview { now, waiting, running, cluster, .. }: &Overview) -> Vec<(&'static str, String, String)> {
    let in_line = || waiting.iter().filter(|entry| entry.answer.state != State::Paused);
    let pods: usize = running.iter().map(|entry| entry.demand.pods as usize).sum();
    let longest = in_line().filter_map(|entry| Some((entry.since?, entry))).min_by_key(|(since, _)| *since);
    let mut tiles = vec![
        ("Running", count(running.len()), counted(pods, "pod", "pods")),
        (
            "Waiting",
            count(in_line().count()),
            format!("for {} GPUs", amount(in_line().map(|entry| entry.demand.gpus).sum())),
        ),
        match longest {
            Some((since, entry)) => ("Oldest waiting", age(since, *now), printable(&entry.answer.key.name).into()),
            None => ("Oldest waiting", BLANK.into(), "nothing waits".into()),
        },
    ];
    let Some(cluster) = cluster else {
        tiles.insert(
            0,
            ("GPUs in use", amount(running.iter().map(|entry| entry.demand.gpus).sum()), "in this namespace".into()),
        );
        return tiles;
    };
    let with_gpus = || cluster.nodes.iter().filter(|node| node.gpus > 0.0);
    let (used, all) = with_gpus().fold((0.0, 0.0), |(used, all), node| (used + node.used(), all + node.gpus));
    let share = if all > 0.0 { whole_percent(used / all) } else { BLANK.into() };
    tiles.insert(0, ("GPUs in use", share, format!("{} of {}", amount(used), amount(all))));
    let idle = |is_held| {
        let nodes = with_gpus().filter(|node| node.is_up && !node.is_cordoned && node.held_for.is_some() == is_held);
        amount(nodes.map(|node| (node.gpus - node.used()).max(0.0)).sum())
    };
    tiles.push(("Free GPUs", idle(false), format!("and {} on held nodes", idle(true))));
    let out = cluster.nodes.iter().filter(|node| !node.is_up || node.is_cordoned).count();
    let out = if out == 0 { "all in service".into() } else { format!("{} down or cordoned", count(out)) };
    tiles.push(("Nodes", count(cluster.nodes.len()), out));
    tiles
}

pub fn not_yet() -> Page {
    let page =
        Page { title: "Cluster".into(), tab: Some(Tab::Cluster), rest: Duration::from_millis(200), ..Page::default() };
    page.with(["The cluster is still being read.".into()])
}

pub fn no_such_workload(Query { kind, namespace, name, .. }: &Query) -> Page {
    let page = Page { is_missing: true, title: name.clone(), rest: story::REST, ..Page::default() };
    page.with([format!("There is no {kind} {name} in namespace {namespace}, as far as this page can see.")])
}

/// In whole minutes, so that a part of the page isn't replaced for its seconds.
fn about(time: Duration) -> String {
    if time.as_secs() < 60 { "<1m".into() } else { rough(Duration::from_mins(time.as_secs() / 60)) }
}

fn age(since: Time, now: Time) -> String {
    about(now.since(since))
}

fn date(time: Time) -> String {
    format_time(time).replace('T', " ").replace('Z', "")
}

/// A queue's name beside its colour.
fn keyed(palette: &Palette, queue: &Name) -> Markup {
    html! { span .keyed { i class=(palette.class_of(queue)) {} (name(if queue.is_empty() { NO_QUEUE } else { queue })) } }
}

const NO_QUEUE: &str = "no queue";
