//! A search for victims looks through a whole tree of queues. In a large one, a gang that finds too few pauses before
//! it looks again, or the cost would grow with the square of the tree.

use std::time::Duration;

use super::conditions::{QueueSignal, RequeueCondition, RequeueSignal, at_time};
use crate::engine::state::{QueueId, State};
use crate::model::{Amount, Time};

const SMALL_TREE: usize = 32;
/// For each further queue: the first pause, which each failure makes four times as long, and the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_IN_ALL: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Default)]
pub struct ReclaimBackoff {
    failures: u32,
    until: Time,
    /// What the tree's and the nodes' counters said at the last failure.
    seen: Option<[u64; 2]>,
}

fn counters(state: &State, root: QueueId) -> [u64; 2] {
    [state.quotas[root].changes, state.cluster.epoch()]
}

impl ReclaimBackoff {
    /// Says whether that begins a pause.
    pub fn count_failure(&mut self, state: &State, root: QueueId) -> bool {
        let further_queues = state.quotas[root].size.saturating_sub(SMALL_TREE) as u32;
        if further_queues > 0 && self.until <= state.now {
            let per_queue = (FIRST_PAUSE * 4_u32.pow(self.failures.min(8))).min(LONGEST_PAUSE);
            let until = state.now + per_queue.saturating_mul(further_queues).min(LONGEST_IN_ALL);
            *self = ReclaimBackoff { failures: self.failures + 1, until, seen: Some(counters(state, root)) };
        }
        further_queues > 0
    }

    pub fn is_over(&self, state: &State, root: QueueId) -> bool {
        self.seen.is_none_or(|seen| self.until <= state.now && seen != counters(state, root))
    }

    /// One of these is met when it may be over.
    pub fn conditions(&self, state: &State, root: QueueId) -> Vec<RequeueCondition> {
        if self.until > state.now {
            return vec![at_time(self.until)];
        }
        let [changes, epoch] = counters(state, root).map(Amount::from);
        vec![(QueueSignal::Changes.of(root), changes + 1), (RequeueSignal::Nodes, epoch + 1)]
    }
}
