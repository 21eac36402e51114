//! Under fair sharing, the next victim comes from whichever queue has the highest share by then.

use std::collections::{BinaryHeap, VecDeque};

use super::requeue::share_with;
use super::rules::QueueSearch;
use crate::engine::state::QueueId;
use crate::model::{Amount, FairRule, IndexMap};

/// The first so many units that may go, in the order in which they would. Within a queue, the given order stays.
pub fn interleave(search: &mut QueueSearch<'_>, order: &[usize], most: usize) -> Vec<usize> {
    let mut taken = Vec::new();
    let mut left = order.to_vec();
    for rule in search.tx.quotas.fair_rules.clone() {
        if taken.len() >= most {
            break;
        }
        search.policy.pass.only_rule = Some(rule);
        let mut queues = IndexMap::<QueueId, VecDeque<usize>>::default();
        for unit in left.drain(..) {
            queues.entry(search.units[unit].queue).or_default().push_back(unit);
        }
        let mut heap: BinaryHeap<_> = queues.keys().map(|&queue| (shares(search, queue), queue)).collect();
        while taken.len() < most
            && let Some((known, queue)) = heap.pop()
        {
            // Shares only fall, so a queue whose entry is still true has the highest.
            if shares(search, queue) == known {
                // A refusal changes no share, so the queue keeps its turn.
                let Some(unit) = take_first(search, &mut queues[&queue], &mut left) else { continue };
                taken.push(unit);
                if rule == FairRule::LessThanInitialShare && search.tx.quotas.fair_rules.len() > 1 {
                    continue;
                }
            }
            heap.push((shares(search, queue), queue));
        }
    }
    search.policy.pass.only_rule = None;
    for &unit in taken.iter().rev() {
        search.take(unit, false);
    }
    taken
}

/// Takes the first of the units that may go. Those before it are moved to `refused`.
fn take_first(search: &mut QueueSearch<'_>, units: &mut VecDeque<usize>, refused: &mut Vec<usize>) -> Option<usize> {
    loop {
        let unit = units.pop_front()?;
        if search.try_take(unit) {
            return Some(unit);
        }
        refused.push(unit);
    }
}

/// From the root's child down, with the preemptor counted in.
fn shares(search: &mut QueueSearch<'_>, queue: QueueId) -> Vec<Amount> {
    let ours = search.policy.attempt.key.queue;
    let total = &search.policy.assignment.total;
    let path: Vec<QueueId> = search.tx.quotas.below_root(queue).collect();
    let share = |their_ancestor| {
        let is_ours = search.tx.quotas.path(ours).any(|ancestor| ancestor == their_ancestor);
        if is_ours {
            share_with(&mut search.tx, their_ancestor, ours, total)
        } else {
            search.tx.quotas.weighted_share(their_ancestor)
        }
    };
    path.into_iter().rev().map(share).collect()
}
