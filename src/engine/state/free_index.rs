//! Nodes in the order in which placement wants them.

use std::collections::BTreeSet;

use super::amounts::{Amounts, Room};
use super::cluster::NodeId;
use super::{CPU, MEMORY, PODS};
use crate::model::{Amount, Strategy};

/// Nodes are ordered by free accelerators, then by the strategy's measure, then by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub level: i64,
    /// Under `Pack`, free CPU and memory. Under `Spread`, the shares in use: of resources, and of pod slots.
    pub measure: (i64, i64),
    pub rank: u32,
    pub node: NodeId,
}

impl Key {
    pub fn new(strategy: Strategy, allocatable: &Amounts, free: &Room, rank: u32, node: NodeId) -> Key {
        let level = narrow(allocatable.accelerator_ids().iter().map(|&resource| free.get(resource).max(0)).sum());
        let measure = match strategy {
            Strategy::Pack => (narrow(free.get(CPU)), narrow(free.get(MEMORY))),
            Strategy::Spread => {
                let used = |resource| match allocatable.get(resource) {
                    0 => 0,
                    all => narrow((all - free.get(resource)).saturating_mul(1 << 20) / all),
                };
                let resources = [CPU, MEMORY].iter().chain(allocatable.accelerator_ids());
                (resources.map(|&resource| used(resource)).fold(0, i64::saturating_add), used(PODS))
            }
        };
        Key { level, measure, rank, node }
    }

    fn first_of(level: i64, measure: i64) -> Key {
        Key { level, measure: (measure, i64::MIN), rank: 0, node: NodeId(0) }
    }
}

/// Keys only order and prune, so they may lose the top of an absurd amount.
pub fn narrow(amount: Amount) -> i64 {
    amount.clamp(i64::MIN.into(), (i64::MAX - 1).into()) as i64
}

/// The nodes that can take another pod.
#[derive(Clone)]
pub struct FreeIndex {
    pub strategy: Strategy,
    keys: BTreeSet<Key>,
}

impl FreeIndex {
    pub fn new(strategy: Strategy, keys: impl IntoIterator<Item = Key>) -> Self {
        FreeIndex { strategy, keys: keys.into_iter().collect() }
    }

    pub fn replace(&mut self, old: Option<Key>, new: Option<Key>) {
        if let Some(old) = old {
            self.keys.remove(&old);
        }
        self.keys.extend(new);
    }

    /// Of the `count` roomiest nodes on the highest level, the key of the least.
    pub fn roomiest(&self, count: usize) -> Option<Key> {
        let top = self.keys.last()?.level;
        self.keys.iter().rev().take(count).take_while(|key| key.level == top).last().copied()
    }

    /// For each number of free accelerators that is enough, from the least up, the nodes that may fit the request.
    pub fn levels(&self, request: &Amounts) -> impl Iterator<Item = impl DoubleEndedIterator<Item = Key>> {
        let least = match (self.strategy, request.get(CPU)) {
            (Strategy::Pack, cpu) if cpu > 0 => narrow(cpu),
            _ => i64::MIN,
        };
        let level_from = |level| self.keys.range(Key::first_of(level, i64::MIN)..).next().map(|key| key.level);
        std::iter::successors(level_from(narrow(request.accelerators())), move |level| level_from(level + 1))
            .map(move |level| self.keys.range(Key::first_of(level, least)..Key::first_of(level + 1, i64::MIN)).copied())
    }
}
