//! The pods that have lately ended by themselves, which tell how fast room comes free.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{Load, NodeId, State};
use crate::model::{GangId, PodId, QueueKey, Time};

const MAX_FINISHES: usize = 1024;
const WINDOW: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub struct Finish {
    pub at: Time,
    /// Its gang and its start.
    pub run: (Option<GangId>, Time),
    pub node: NodeId,
    pub load: Arc<Load>,
    pub queue: Option<QueueKey>,
}

/// The latest first. Copies of the engine share them.
#[derive(Clone, Default)]
pub struct RecentFinishes(Arc<VecDeque<Finish>>);

impl RecentFinishes {
    /// The recent ones, and the time in which they happened.
    pub fn recent(&self, now: Time) -> (impl Iterator<Item = &Finish>, Duration) {
        let oldest = self.0.get(MAX_FINISHES - 1);
        let window = oldest.map_or(WINDOW, |oldest| now.since(oldest.at).min(WINDOW));
        (self.0.iter().take_while(move |finish| now.since(finish.at) <= window), window)
    }
}

impl State {
    /// The pod has ended, and was not evicted. Call it before its room is freed.
    pub fn note_finished(&mut self, pod: PodId) {
        let Some(allocation) = self.allocations.of_pod(pod) else { return };
        let work = self.work_of(allocation).map(|(queue, accelerators)| (queue.clone(), accelerators));
        // A gang is one run, however many pods it has.
        let ends_a_run = |gang| {
            self.admitted.get(gang).is_some_and(|admitted| admitted.allocations.len() <= self.holds(gang) + 1)
                || self.terms_of(gang).is_some_and(|terms| terms.surplus > 0)
        };
        if let Some((queue, accelerators)) = work.as_ref().filter(|_| allocation.gang.is_some_and(ends_a_run)) {
            self.runtimes.learn(queue, *accelerators, self.now.since(allocation.since));
        }
        let (node, load, queue) = (allocation.node, allocation.load.clone(), work.map(|(queue, _)| queue));
        let run = (allocation.gang, allocation.since);
        let finishes = Arc::make_mut(&mut self.finishes.0);
        finishes.truncate(MAX_FINISHES - 1);
        finishes.push_front(Finish { at: self.now, run, node, load, queue });
    }
}
