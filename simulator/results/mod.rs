//! The figures that follow from a run's history, overall, by queue and by gang size.

mod by_reason;
mod group;
mod pools;
mod sizes;
mod summary;

pub use by_reason::ByReason;
pub use group::{Group, WAIT_BANDS};
pub use pools::Pool;
pub use sizes::{Size, SizeClass};
pub use summary::Summary;

use std::collections::BTreeMap;
use std::time::Duration;

use super::history::History;
use super::scenario::QueueNames;
use crate::model::{HashMap, Name, natural_order};

pub struct Results {
    pub summary: Summary,
    pub nodes: usize,
    pub end: Duration,
    pub use_measured_until: Duration,
    /// The share of the available GPU time that was idle on nodes that were partly in use.
    pub fragmentation: f64,
    pub reasons_are_sampled: bool,
    pub all: Group,
    /// In the order of their names.
    pub queues: Vec<(Name, Group)>,
    pub sizes: Vec<(SizeClass, Group)>,
    pub pools: Vec<Pool>,
}

impl Results {
    pub fn of(history: &History<'_>) -> Results {
        let mut all = Group::default();
        let mut queues: HashMap<Name, Group> = HashMap::default();
        let mut sizes: BTreeMap<SizeClass, Group> = BTreeMap::new();
        for gang in history.gangs() {
            let gpu_hours = gang.record.stays.iter().map(|stay| stay.gpu_seconds(history.end)).sum::<f64>() / 3600.0;
            // What ran before second 0 would pass for work that didn't have to wait.
            let wait = gang.waited(history.end).filter(|_| !gang.plan.comes_placed());
            let queue = queues.entry(history.queue_of(&gang)).or_default();
            let size = sizes.entry(SizeClass::of(Size::of(gang.plan, history.scenario).gpus)).or_default();
            for group in [&mut all, queue, size] {
                group.add(&gang, gpu_hours, wait);
            }
        }
        let mut queues: Vec<_> = queues.into_iter().map(|(name, group)| (name, group.sorted())).collect();
        queues.sort_by(|(a, _), (b, _)| natural_order(a, b));
        Results {
            summary: Summary::of(history),
            nodes: history.scenario.nodes.len(),
            end: history.end,
            use_measured_until: history.use_measured_until().min(history.end),
            fragmentation: fragmentation(history),
            reasons_are_sampled: history.reasons_are_sampled,
            pools: pools::pools(history),
            all: all.sorted(),
            queues,
            sizes: sizes.into_iter().map(|(class, group)| (class, group.sorted())).collect(),
        }
    }

    pub fn node_hours(&self) -> Option<f64> {
        self.pools.iter().map(|pool| pool.node_hours).reduce(|sum, hours| sum + hours)
    }

    /// Of the pools that have a price.
    pub fn cost(&self) -> Option<f64> {
        self.pools.iter().filter_map(|pool| pool.cost).reduce(|sum, cost| sum + cost)
    }

    /// The queue of that name, or all LocalQueues that share it.
    pub fn queues_named(&self, wanted: &str) -> impl Iterator<Item = &Group> {
        self.queues.iter().filter(move |(name, _)| QueueNames::includes(wanted, name)).map(|(_, group)| group)
    }

    pub fn queue(&self, name: &str) -> Option<&Group> {
        self.queues
            .binary_search_by(|(other_name, _)| natural_order(other_name, name))
            .ok()
            .map(|found| &self.queues[found].1)
    }
}

fn fragmentation(history: &History<'_>) -> f64 {
    let end = history.use_measured_until();
    let mut spans_by_node = vec![Vec::new(); history.scenario.nodes.len()];
    let mut used = 0.0;
    for stay in history.records.iter().flat_map(|record| &record.stays).filter(|stay| stay.gpus > 0.0) {
        let span = [stay.start, stay.end.unwrap_or(end)].map(|time| time.min(end).as_millis() as u64);
        spans_by_node[stay.node as usize].push(span);
        used += stay.gpu_seconds(end);
    }
    let touched = spans_by_node.into_iter().zip(&history.scenario.nodes).map(|(mut spans, node)| {
        spans.sort_unstable();
        let (busy, _) = spans.iter().fold((0, 0), |(busy, covered): (u64, u64), &[start, end]| {
            (busy + end.saturating_sub(start.max(covered)), covered.max(end))
        });
        node.gpus * busy as f64 / 1e3
    });
    let share = (touched.sum::<f64>() - used) / history.available_gpu_seconds();
    // What is less comes from rounding.
    if share > 1e-9 && share.is_finite() { share } else { 0.0 }
}
