//! Reads the numbers that requeue conditions are about, such as a queue's free quota.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::conditions::{QueueSignal, RequeueCondition, RequeueSignal};
use super::pod_sets_table::PodSetsTable;
use crate::engine::Engine;
use crate::engine::state::admitted::AdmittedGangs;
use crate::engine::state::allocations::Allocations;
use crate::engine::state::cluster::Cluster;
use crate::engine::state::quota::{QueueId, Quotas, UNLIMITED};
use crate::model::{Amount, GangId, HashMap, IndexSet, Time};

pub const SMALL_TREE: usize = 32;
const PAUSE_PER_QUEUE: Duration = Duration::from_millis(20);

/// The signals that nothing else keeps.
#[derive(Clone, Default)]
pub struct SignalState {
    pub releases: Amount,
    /// By root: the signal, and when it last rose.
    borrowings: HashMap<QueueId, (Amount, Time)>,
    /// The roots whose signal is due to rise, and when.
    pub overdue: BTreeSet<(Time, QueueId)>,
    /// The fair share of each child of a root, and the same by root and share.
    shares: HashMap<QueueId, Amount>,
    top_shares: BTreeSet<(QueueId, Amount, QueueId)>,
    /// By queue, whether it is of room beside a gang, and priority: the number of the last news. News of a lower
    /// priority replaces it.
    candidates: BTreeMap<(QueueId, bool, i32), Amount>,
    event_count: Amount,
    /// The queues with such news, until they are taken.
    pub with_candidates: IndexSet<QueueId>,
}

impl SignalState {
    pub fn note_candidate(&mut self, queue: QueueId, beside: bool, priority: i32) {
        while let Some((&higher, _)) = self.candidates.range(..=(queue, beside, i32::MAX)).next_back()
            && higher > (queue, beside, priority)
        {
            self.candidates.remove(&higher);
        }
        self.event_count += 1;
        self.candidates.insert((queue, beside, priority), self.event_count);
        self.with_candidates.insert(queue);
    }

    fn last_candidate(&self, queue: QueueId, beside: bool, priority: i32) -> Amount {
        self.candidates
            .range((queue, beside, i32::MIN)..=(queue, beside, priority))
            .next_back()
            .map_or(0, |(_, news)| *news)
    }

    /// Each gang that it wakes looks through the whole tree, so in a large one the signal rises only now and then.
    pub fn note_borrowing(&mut self, root: QueueId, queues: usize) {
        let pause = PAUSE_PER_QUEUE * queues.saturating_sub(SMALL_TREE) as u32;
        self.overdue.insert((self.borrowings.get(&root).map_or(Time(i64::MIN), |(_, last)| *last + pause), root));
    }

    /// Raises a signal that is due, and gives its root.
    pub fn raise_borrowings(&mut self, now: Time) -> Option<QueueId> {
        let (_, root) = self.overdue.first().filter(|(due, _)| *due <= now).copied()?;
        self.overdue.pop_first();
        let (count, last) = self.borrowings.entry(root).or_default();
        *count += 1;
        *last = now;
        Some(root)
    }

    pub fn set_share(&mut self, root: QueueId, child: QueueId, share: Amount) {
        self.shares.insert(child, share).map(|old| self.top_shares.remove(&(root, old, child)));
        self.top_shares.insert((root, share, child));
    }
}

/// All that signals are read from.
struct SignalReader<'a> {
    quotas: &'a Quotas,
    pod_sets_table: &'a PodSetsTable,
    cluster: &'a Cluster,
    admitted_gangs: &'a AdmittedGangs,
    allocations: &'a Allocations,
    signals: &'a SignalState,
    now: Time,
}

/// It borrows no more of the engine than it needs, so that the line can change while it is read.
macro_rules! reader {
    ($engine:ident) => {
        SignalReader {
            quotas: &$engine.quotas,
            pod_sets_table: &$engine.pod_sets_table,
            cluster: &$engine.cluster,
            admitted_gangs: &$engine.admitted_gangs,
            allocations: &$engine.allocations,
            signals: &$engine.signals,
            now: $engine.now,
        }
    };
}

impl SignalReader<'_> {
    fn read(&self, signal: RequeueSignal) -> Amount {
        let SignalReader { quotas, pod_sets_table, cluster, admitted_gangs, allocations, signals, now } = self;
        match signal {
            RequeueSignal::Always => 0,
            RequeueSignal::Room(sets_id) => (!pod_sets_table.is_refused(sets_id)).into(),
            RequeueSignal::Releases => signals.releases,
            RequeueSignal::Nodes => cluster.epoch().into(),
            RequeueSignal::Free(resource) => cluster.free.get(resource),
            RequeueSignal::Queue(queue, QueueSignal::Changes) => quotas[queue].changes.into(),
            RequeueSignal::Queue(queue, QueueSignal::Weakness) => {
                admitted_gangs.preemptible(queue).next().map_or(-UNLIMITED, |(priority, _)| -Amount::from(priority))
            }
            RequeueSignal::Queue(root, QueueSignal::TopShare) => {
                signals.top_shares.range((root, 0, 0)..(root + 1, 0, 0)).next_back().map_or(0, |(_, share, _)| *share)
            }
            RequeueSignal::Vacated(gang) => admitted_gangs.awaited_by(gang, allocations, *now).next().is_none().into(),
            RequeueSignal::Places(sets_id) => {
                pod_sets_table.all.get(sets_id).map_or(0, |entry| entry.places(cluster).into())
            }
            RequeueSignal::Queue(root, QueueSignal::Borrowings) => {
                signals.borrowings.get(&root).map_or(0, |(count, _)| *count)
            }
            RequeueSignal::Queue(queue, QueueSignal::Candidates(priority)) => {
                signals.last_candidate(queue, false, priority)
            }
            RequeueSignal::Queue(queue, QueueSignal::Beside(priority)) => signals.last_candidate(queue, true, priority),
            RequeueSignal::Queue(queue, QueueSignal::Headroom(pair)) => {
                let cell = quotas[queue].cell(pair);
                cell.headroom(true).min(cell.headroom(false))
            }
            RequeueSignal::Queue(queue, QueueSignal::Slack(pair)) => quotas.slack(queue, pair),
        }
    }
}

impl Engine {
    pub(in crate::engine) fn read(&self, signal: RequeueSignal) -> Amount {
        reader!(self).read(signal)
    }

    /// The requeue condition that is met when the signal has risen by so much.
    pub(in crate::engine) fn requeue_condition(&self, signal: RequeueSignal, rise: Amount) -> RequeueCondition {
        (signal, self.read(signal).saturating_add(rise.max(1)))
    }

    pub(in crate::engine) fn first_requeued(&mut self) -> Option<GangId> {
        let reader = reader!(self);
        self.scheduling_queue.next(|signal| reader.read(signal))
    }

    pub(in crate::engine) fn recheck(&mut self, first: RequeueSignal, may_have_risen: impl Fn(RequeueSignal) -> bool) {
        let reader = reader!(self);
        self.scheduling_queue.conditions.recheck(first, may_have_risen, |signal| reader.read(signal));
    }
}
