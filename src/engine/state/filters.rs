//! For each set of node rules, the nodes that pass it.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::cluster::{NodeId, NodeInfo};
use super::devices::{Devices, could_serve};
use super::memo::{Memo, is_shared};
use crate::model::{Node, NodeRules};

/// Bounds the cache at a few tens of MiB.
const MAX_NODES_IN_ALL: usize = 1 << 25;
const MAX_FILTERS: usize = 1 << 14;

#[derive(Clone, Default)]
pub struct Filter {
    allowed: FixedBitSet,
    count: usize,
    /// By slot, and empty while every score is zero.
    scores: Vec<i32>,
    /// The least and the greatest score of an allowed node.
    score_range: (i32, i32),
    epoch: u64,
    /// That of the devices' selections.
    revision: u64,
}

impl Filter {
    pub fn allows(&self, node: NodeId) -> bool {
        self.allowed.contains(node.slot())
    }

    /// By slot.
    pub fn allowed(&self) -> &FixedBitSet {
        &self.allowed
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.allowed.ones().map(|slot| NodeId(slot as u32))
    }

    pub fn score(&self, node: NodeId) -> i64 {
        self.scores.get(node.slot()).map_or(0, |&score| score.into())
    }

    pub fn has_preferences(&self) -> bool {
        self.score_range.0 < self.score_range.1
    }

    /// Whether the node is allowed, and no other is preferred to it.
    pub fn favours(&self, node: NodeId) -> bool {
        self.allows(node) && self.score(node) == i64::from(self.score_range.1)
    }

    /// The same with a bonus on some nodes' scores, and without the nodes that get `None`.
    pub fn biased(&self, bonus: impl Fn(NodeId) -> Option<i32>) -> Filter {
        let mut biased = self.clone();
        biased.scores.resize(self.allowed.len(), 0);
        for node in self.nodes() {
            match bonus(node) {
                Some(bonus) => biased.scores[node.slot()] = biased.scores[node.slot()].saturating_add(bonus),
                None => biased.allowed.set(node.slot(), false),
            }
        }
        biased.sum_up();
        biased
    }

    fn sum_up(&mut self) {
        if !self.scores.is_empty() {
            let scores = || self.nodes().map(|node| self.score(node) as i32);
            self.score_range = (scores().min().unwrap_or(0), scores().max().unwrap_or(0));
        }
        self.count = self.allowed.count_ones(..);
    }

    fn judge(&mut self, rules: &NodeRules, devices: &Devices, index: usize, node: Option<&Node>) {
        let has_devices = |node| rules.devices.as_ref().is_none_or(|needs| could_serve(devices, node, needs));
        let node = node.filter(|node| rules.filter(node).is_none() && has_devices(node));
        self.allowed.set(index, node.is_some());
        let score = node.map_or(0, |node| rules.score(node).max(i32::MIN.into()) as i32);
        if score != 0 || !self.scores.is_empty() {
            self.scores.resize(self.allowed.len(), 0);
            self.scores[index] = score;
        }
    }

    /// Whether visiting its nodes is cheaper than skipping the others in the index.
    pub fn is_selective(&self) -> bool {
        self.count * 16 < self.allowed.len()
    }
}

#[derive(Clone, Default)]
pub struct Filters(Memo<Arc<NodeRules>, Arc<Filter>>);

impl Filters {
    /// Judges only the nodes that have changed since these rules were last used.
    pub fn get(&mut self, rules: &Arc<NodeRules>, slots: &[NodeInfo], devices: &Devices, epoch: u64) -> Arc<Filter> {
        let limit = (MAX_NODES_IN_ALL / slots.len().max(1)).min(MAX_FILTERS);
        // The rules may also be a key in the empty twin of the cluster, which is no use of them.
        self.0.sweep(|rules, filter| Arc::strong_count(rules) > 2 || is_shared(filter));
        let shared = self.0.get_or_insert_with(rules, limit, Arc::default);
        if shared.epoch != epoch {
            let filter = Arc::make_mut(shared);
            filter.allowed.grow(slots.len());
            let has_other_devices = std::mem::replace(&mut filter.revision, devices.revision) != devices.revision;
            let judged_at = if has_other_devices && rules.devices.is_some() { 0 } else { filter.epoch };
            for (index, node_info) in slots.iter().enumerate().filter(|(_, node_info)| node_info.changed_at > judged_at)
            {
                filter.judge(rules, devices, index, node_info.node.as_deref());
            }
            filter.sum_up();
            filter.epoch = epoch;
        }
        shared.clone()
    }
}
