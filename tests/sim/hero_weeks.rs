//! `examples/hero/weeks.yaml`: six weeks of a hero that loses a node every day.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::{Results, Sim};
use crate::objects::*;

const DAY: u64 = 86_400;
const FAILURES: u64 = 42;
const FIRST_FAILURE: u64 = 14 * 3600 + 20 * 60;
const HERO_NODES: usize = 384;
const GRACE_PERIOD: u64 = 120;
const GPUS_PER_POD: usize = 8;

struct Team {
    queue: &'static str,
    quota: usize,
    floor: usize,
}

const TEAMS: [Team; 2] =
    [Team { queue: "research", quota: 2560, floor: 256 }, Team { queue: "product", quota: 1536, floor: 512 }];

struct Run {
    gang: String,
    queue: String,
    start: u64,
    end: u64,
    nodes: BTreeSet<String>,
}

static RESULTS: LazyLock<Results> =
    LazyLock::new(|| Sim::new().file("weeks.yaml", include_str!("../../examples/hero/weeks.yaml")).run());

static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let run = |gang: &Value, run: &Value| Run {
        gang: text(&gang["name"]),
        queue: text(&gang["queue"]),
        start: run["start"].as_u64().unwrap(),
        end: run["end"].as_u64().unwrap(),
        nodes: run["placements"].as_array().unwrap().iter().map(|value| text(&value["node"])).collect(),
    };
    gangs().flat_map(|gang| gang["runs"].as_array().unwrap().iter().map(move |value| run(gang, value))).collect()
});

fn gangs() -> impl Iterator<Item = &'static Value> {
    RESULTS.json["gangs"].as_array().unwrap().iter()
}

fn hero_runs() -> Vec<&'static Run> {
    RUNS.iter().filter(|run| run.gang == "frontier").collect()
}

fn hero_end() -> u64 {
    RESULTS.gang("frontier")["finishedAt"].as_u64().unwrap()
}

fn running_at(time: u64) -> impl Iterator<Item = &'static Run> {
    RUNS.iter().filter(move |run| (run.start..run.end).contains(&time))
}

fn gpus_at(team: &Team, time: u64) -> usize {
    running_at(time).filter(|run| run.queue == team.queue).map(|run| run.nodes.len() * GPUS_PER_POD).sum()
}

/// When each node fails.
fn failures() -> impl Iterator<Item = (u64, String)> {
    (0..FAILURES).map(|day| (FIRST_FAILURE + day * DAY, format!("new-{day}")))
}

#[test]
fn the_hero_loses_a_node_every_day_and_never_a_healthy_one() {
    let runs = hero_runs();
    assert_eq!((runs[0].nodes.len(), RESULTS.stderr.as_str()), (HERO_NODES, ""));
    assert!(hero_end() - runs[0].start >= 42 * DAY);

    let mut losses = Vec::new();
    for pair in runs.windows(2) {
        assert_eq!(pair[0].end, pair[1].start);
        losses.extend(pair[0].nodes.difference(&pair[1].nodes).map(|node| (pair[0].end, node.clone())));
    }
    assert_eq!(losses, failures().collect::<Vec<_>>());
}

#[test]
fn each_failure_is_made_good_as_soon_as_a_spares_tenant_has_shut_down() {
    let runs = hero_runs();
    for (failure, node) in failures() {
        let before = runs.iter().find(|run| run.end == failure).unwrap();
        let whole = runs.iter().find(|run| run.start >= failure && run.nodes.len() == HERO_NODES).unwrap();
        assert!(whole.start <= failure + GRACE_PERIOD, "{node} is replaced after {} s", whole.start - failure);

        let spare = whole.nodes.difference(&before.nodes).next().unwrap();
        let tenants: Vec<_> =
            running_at(failure).filter(|run| run.nodes.contains(spare)).map(|run| &run.gang).collect();
        assert!(matches!(tenants[..], [only] if only.starts_with("sweep-")), "{spare} had {tenants:?} at {failure}");
    }
}

#[test]
fn no_team_is_ever_below_its_floor() {
    let ends: BTreeSet<u64> = RUNS.iter().map(|run| run.end).filter(|end| *end <= hero_end()).collect();
    for team in &TEAMS {
        let (least, time) = ends.iter().map(|&time| (gpus_at(team, time), time)).min().unwrap();
        assert!(least >= team.floor, "{} has {least} GPUs at {time}", team.queue);
    }
}

#[test]
fn the_teams_have_work_waiting_throughout_and_all_their_quota_afterwards() {
    for team in &TEAMS {
        let filter = gangs().filter(|gang| gang["queue"] == team.queue && gang["submittedAt"] == 0);
        assert!(filter.filter_map(|gang| gang["startedAt"].as_u64()).max().unwrap() > hero_end() + DAY);
        assert_eq!([hero_end(), hero_end() + DAY].map(|time| gpus_at(team, time)), [team.quota; 2], "{}", team.queue);
    }
}

#[test]
fn a_stagger_delays_each_copys_failure_and_recovery() {
    let nodes = node("n", 8).sim("replicas", "2").down("10s", "15s").sim("stagger", "20s");
    let results = Sim::of([nodes, job("j", 2, 8).lasting("100s")]).run();
    assert_eq!(results.runs("j"), ["0-10: 2", "10-15: 1", "15-30: 2", "30-35: 1", "35-135: 2"]);
}

#[test]
fn a_stagger_needs_copies_and_an_outage() {
    for node in [node("n", 8).sim("replicas", "2"), node("n", 8).sim("fail-at", "1h")] {
        Sim::of([node.sim("stagger", "1h")]).is_refused_with("stagger]: needs replicas and a fail-at");
    }
}
