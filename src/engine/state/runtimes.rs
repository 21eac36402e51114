//! How long work has run before, to guess how long more of its kind will.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{Allocation, State};
use crate::model::{Amount, IndexMap, QueueKey};

/// The latest runs of each kind of work are kept, and the kinds that ran last.
const RUNS_PER_KIND: usize = 128;
const MAX_KINDS: usize = 4096;
/// Fewer runs than this say nothing: the one that there is may have crashed.
const LEAST_RUNS: usize = 3;

/// A place among the past runs, in thousandths, from the shortest to the longest.
pub type Quantile = usize;
pub const MEDIAN: Quantile = 500;

/// A queue, and the power of two that a gang's accelerators round up to. Without that, it is all the queue's work.
/// No queue learns from another, so no tenant can make another's work look short or long.
type WorkKind = (QueueKey, Option<u32>);

fn kinds_of(queue: &QueueKey, accelerators: Amount) -> [WorkKind; 2] {
    let size = accelerators.saturating_mul(2).saturating_sub(1).checked_ilog2().map_or(0, |power| power + 1);
    [(queue.clone(), Some(size)), (queue.clone(), None)]
}

/// In seconds.
#[derive(Clone, Default)]
struct PastRuns {
    by_age: VecDeque<u32>,
    by_length: Vec<u32>,
    /// The number of the last one, among the runs of all kinds.
    last: u64,
}

impl PastRuns {
    fn add(&mut self, seconds: u32) {
        self.by_age.push_back(seconds);
        self.by_length.insert(self.by_length.partition_point(|other| *other < seconds), seconds);
        if self.by_age.len() > RUNS_PER_KIND
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.by_length.remove(self.by_length.partition_point(|other| *other < oldest));
        }
    }
}

#[derive(Clone, Default)]
pub struct Runtimes {
    /// Copies of the engine share them.
    by_kind: Arc<IndexMap<WorkKind, PastRuns>>,
    count: u64,
}

impl Runtimes {
    pub fn is_empty(&self) -> bool {
        self.count < LEAST_RUNS as u64
    }

    pub fn learn(&mut self, queue: &QueueKey, accelerators: Amount, runtime: Duration) {
        let by_kind = Arc::make_mut(&mut self.by_kind);
        self.count += 1;
        for kind in kinds_of(queue, accelerators) {
            let runs = by_kind.entry(kind).or_default();
            runs.add(u32::try_from(runtime.as_secs()).unwrap_or(u32::MAX));
            runs.last = self.count;
        }
        while by_kind.len() > MAX_KINDS
            && let Some(stalest) = (0..by_kind.len()).min_by_key(|&index| by_kind[index].last)
        {
            by_kind.swap_remove_index(stalest);
        }
    }

    /// The shortest first.
    fn like(&self, queue: &QueueKey, accelerators: Amount) -> Option<&[u32]> {
        let runs = kinds_of(queue, accelerators).into_iter().filter_map(|kind| self.by_kind.get(&kind));
        runs.map(|runs| &runs.by_length[..]).find(|runs| runs.len() >= LEAST_RUNS)
    }

    /// How long a new gang will run, if its queue has finished enough to tell.
    pub fn guess(&self, queue: &QueueKey, accelerators: Amount, quantile: Quantile) -> Option<Duration> {
        let runs = self.like(queue, accelerators)?;
        Some(Duration::from_secs(runs[(runs.len() * quantile / 1000).min(runs.len() - 1)].into()))
    }

    /// How much longer a gang of this age will run, going by the runs that got as far.
    fn guess_rest(&self, queue: &QueueKey, accelerators: Amount, age: Duration) -> Option<Duration> {
        let runs = self.like(queue, accelerators)?;
        let length = |seconds: &u32| Duration::from_secs((*seconds).into());
        let longer = &runs[runs.partition_point(|seconds| length(seconds) <= age)..];
        Some(match longer.get(longer.len() / 2) {
            Some(median) => length(median) - age,
            // Just past the longest it is probably about to end. Far past it, it is of another kind.
            None => age.min((age - length(runs.last()?)).saturating_mul(2)),
        })
    }
}

impl State {
    /// The queue and the size by which the allocation's run is compared with others. A gang that can spare members
    /// goes by the single pod.
    pub(super) fn work_of(&self, allocation: &Allocation) -> Option<(&QueueKey, Amount)> {
        let admitted = self.admitted.get(allocation.gang?)?;
        let terms = admitted.terms.as_ref()?;
        let size =
            if terms.surplus > 0 { allocation.load.request.accelerators() } else { admitted.peak_accelerators.into() };
        Some((&terms.queue, size))
    }

    /// How much longer the allocation is likely to last, if its queue has finished enough to tell.
    pub(in crate::engine) fn guess_rest(&self, allocation: &Allocation) -> Option<Duration> {
        let (queue, accelerators) = self.work_of(allocation)?;
        let rest = self.runtimes.guess_rest(queue, accelerators, self.now.since(allocation.since))?;
        let later = match self.terms_of(allocation.gang?)?.backfill.later_rounds {
            0 => Duration::ZERO,
            rounds => self.runtimes.guess(queue, accelerators, MEDIAN)?.saturating_mul(rounds),
        };
        Some(rest.saturating_add(later))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::QueueKind;

    fn queue(name: impl ToString) -> QueueKey {
        QueueKind::ClusterQueue.named(name.to_string())
    }

    #[test]
    fn a_guess_goes_by_gangs_of_the_same_size_then_by_the_queue_and_never_by_another_queue() {
        let mut runtimes = Runtimes::default();
        for (accelerators, hours) in [(1, 1), (1, 2), (1, 3), (8, 40), (8, 50), (8, 60), (64, 4)] {
            runtimes.learn(&queue("a"), accelerators, Duration::from_hours(hours));
        }
        let guess = |name, accelerators| runtimes.guess(&queue(name), accelerators, MEDIAN);
        assert_eq!([1, 7, 64].map(|size| guess("a", size)), [2, 50, 4].map(|hours| Some(Duration::from_hours(hours))));
        assert_eq!(guess("b", 1), None);
    }

    #[test]
    fn old_runs_and_idle_queues_are_forgotten() {
        let mut runtimes = Runtimes::default();
        for number in 0..MAX_KINDS {
            (0..LEAST_RUNS).for_each(|_| runtimes.learn(&queue(number), 1, Duration::from_secs(1)));
            runtimes.learn(&queue("busy"), 1, Duration::from_secs((MAX_KINDS - number) as u64));
        }
        assert_eq!(runtimes.by_kind.len(), MAX_KINDS);
        assert_eq!(runtimes.guess(&queue(0), 1, MEDIAN), None);
        assert_eq!(runtimes.guess(&queue("busy"), 1, 1000), Some(Duration::from_secs(RUNS_PER_KIND as u64)));
    }
}
