//! Under fair sharing, the next victim comes from whichever queue has the highest share by then.

use std::collections::{BinaryHeap, VecDeque};

use super::search::Search;
use crate::engine::state::quota::QueueId;
use crate::model::{Amount, FairRule, IndexMap};

impl Search<'_> {
    /// The first so many units that may go, in the order in which they would. Within a queue, the given order stays.
    pub(super) fn interleave(&mut self, order: &[usize], most: usize) -> Vec<usize> {
        let mut taken = Vec::new();
        let mut left = order.to_vec();
        for rule in self.tx.quotas.fair_rules.clone() {
            if taken.len() >= most {
                break;
            }
            let mut queues = IndexMap::<QueueId, VecDeque<usize>>::default();
            for unit in left.drain(..) {
                queues.entry(self.units[unit].queue).or_default().push_back(unit);
            }
            let mut heap: BinaryHeap<_> = queues.keys().map(|&queue| (self.shares(queue), queue)).collect();
            while taken.len() < most
                && let Some((shares, queue)) = heap.pop()
            {
                // Shares only fall, so a queue whose entry is still true has the highest.
                let now = self.shares(queue);
                if now == shares {
                    let Some(unit) = queues[&queue].pop_front() else { continue };
                    let is_taken = self.try_take_under(unit, &[rule]);
                    if is_taken {
                        taken.push(unit)
                    } else {
                        left.push(unit)
                    }
                    if is_taken && rule == FairRule::LessThanInitialShare && self.tx.quotas.fair_rules.len() > 1 {
                        continue;
                    }
                }
                heap.push((self.shares(queue), queue));
            }
        }
        for &unit in taken.iter().rev() {
            self.take(unit, false);
        }
        taken
    }

    /// From the root's child down, with the preemptor counted in.
    fn shares(&mut self, queue: QueueId) -> Vec<Amount> {
        let ours = self.preemptor.key.queue;
        let total = &self.assignment.total;
        let path: Vec<QueueId> = self.tx.quotas.below_root(queue).collect();
        let share = |their_ancestor| {
            let is_ours = self.tx.quotas.path(ours).any(|ancestor| ancestor == their_ancestor);
            if is_ours {
                self.tx.share_with(their_ancestor, ours, total)
            } else {
                self.tx.quotas.weighted_share(their_ancestor)
            }
        };
        path.into_iter().rev().map(share).collect()
    }
}
