//! A run's figures as JSON. They are the same for every command.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::simulator::results::{ByReason, Group, Pool, Results};

/// All but the gangs.
#[derive(Serialize)]
pub struct FiguresJson<'a> {
    summary: SummaryJson<'a>,
    queues: Vec<QueueJson<'a>>,
    sizes: Vec<SizeJson<'a>>,
}

impl<'a> FiguresJson<'a> {
    pub fn new(results: &'a Results) -> Self {
        let queues = queues(results).collect();
        let sizes = sizes(results).collect();
        FiguresJson { summary: SummaryJson::new(results), queues, sizes }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SummaryJson<'a> {
    gangs: usize,
    finished: usize,
    running: usize,
    pending: usize,
    unsubmitted: usize,
    timed_out: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed: Option<usize>,
    preemptions: u64,
    restarts: u64,
    lost_gpu_hours: f64,
    mean_wait: Option<Seconds>,
    makespan: Option<Seconds>,
    ended_at: Seconds,
    gpu_utilization: f64,
    fragmentation: f64,
    nodes: usize,
    gpus: u64,
    gpu_hours: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_hours: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pools: Vec<PoolJson<'a>>,
    wait: WaitJson,
    waited_for: ReasonsJson<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reasons_are_sampled: bool,
}

impl<'a> SummaryJson<'a> {
    pub fn new(results: &'a Results) -> Self {
        let Results { summary, all, .. } = results;
        SummaryJson {
            gangs: summary.gangs,
            finished: summary.finished,
            running: summary.running,
            pending: summary.pending,
            unsubmitted: summary.unsubmitted,
            timed_out: summary.timed_out,
            failed: (summary.failed > 0).then_some(summary.failed),
            preemptions: summary.preemptions,
            restarts: summary.restarts,
            lost_gpu_hours: rounded(summary.lost_gpu_hours),
            mean_wait: summary.mean_wait.map(Seconds),
            makespan: summary.makespan.map(Seconds),
            ended_at: Seconds(results.end),
            gpu_utilization: rounded(summary.gpu_utilization),
            fragmentation: rounded(results.fragmentation),
            nodes: results.nodes,
            gpus: summary.gpus as u64,
            gpu_hours: rounded(all.gpu_hours),
            node_hours: results.node_hours().map(rounded),
            cost: results.cost().map(rounded),
            pools: results.pools.iter().map(PoolJson::new).collect(),
            wait: WaitJson::new(all),
            waited_for: ReasonsJson(&all.waited_for),
            reasons_are_sampled: results.reasons_are_sampled,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolJson<'a> {
    name: &'a str,
    reserved: usize,
    peak: usize,
    node_hours: f64,
    cost: Option<f64>,
}

impl<'a> PoolJson<'a> {
    fn new(&Pool { ref name, reserved, peak, node_hours, cost }: &'a Pool) -> Self {
        PoolJson { name, reserved, peak, node_hours: rounded(node_hours), cost: cost.map(rounded) }
    }
}

#[derive(Serialize)]
pub struct QueueJson<'a> {
    name: &'a str,
    #[serde(flatten)]
    group: GroupJson<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SizeJson<'a> {
    min_gpus: u64,
    max_gpus: u64,
    #[serde(flatten)]
    group: GroupJson<'a>,
}

pub fn queues(results: &Results) -> impl Iterator<Item = QueueJson<'_>> {
    results.queues.iter().map(|(name, group)| QueueJson { name, group: GroupJson::new(group) })
}

pub fn sizes(results: &Results) -> impl Iterator<Item = SizeJson<'_>> {
    results.sizes.iter().map(|(class, group)| {
        let (min_gpus, max_gpus) = class.gpus().into_inner();
        SizeJson { min_gpus, max_gpus, group: GroupJson::new(group) }
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GroupJson<'a> {
    gangs: usize,
    finished: usize,
    pending: usize,
    preemptions: u64,
    gpu_hours: f64,
    lost_gpu_hours: f64,
    wait: WaitJson,
    waited_for: ReasonsJson<'a>,
}

impl<'a> GroupJson<'a> {
    fn new(group: &'a Group) -> Self {
        GroupJson {
            gangs: group.gangs,
            finished: group.finished,
            pending: group.pending,
            preemptions: group.preemptions,
            gpu_hours: rounded(group.gpu_hours),
            lost_gpu_hours: rounded(group.lost_gpu_hours),
            wait: WaitJson::new(group),
            waited_for: ReasonsJson(&group.waited_for),
        }
    }
}

#[derive(Serialize)]
struct WaitJson {
    p50: Option<Seconds>,
    p90: Option<Seconds>,
    p95: Option<Seconds>,
    p99: Option<Seconds>,
    max: Option<Seconds>,
}

impl WaitJson {
    fn new(group: &Group) -> Self {
        let [p50, p90, p95, p99, max] = [50, 90, 95, 99, 100].map(|percent| group.wait(percent).map(Seconds));
        WaitJson { p50, p90, p95, p99, max }
    }
}

/// Seconds by code, the longest first.
pub struct ReasonsJson<'a>(pub &'a ByReason);

impl Serialize for ReasonsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.ranked().into_iter().map(|(code, time, _)| (code.as_str(), Seconds(time))))
    }
}

/// Written without a point if it is whole.
pub struct Seconds(pub Duration);

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_millis() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.0.as_millis() as f64 / 1e3),
        }
    }
}

pub fn rounded(figure: f64) -> f64 {
    // Adding 0 turns the -0 of an empty sum into 0.
    (figure * 1e6).round() / 1e6 + 0.0
}
