//! Reads the numbers that requeue conditions are about, such as a queue's free quota.

use std::collections::BTreeSet;

use super::{PodSetsTable, QueueSignal, RequeueCondition, RequeueSignal, SchedulingQueue};
use crate::engine::state::{QueueId, State, UNLIMITED};
use crate::model::{Amount, HashMap};

/// The signals that nothing else keeps.
#[derive(Clone, Default)]
pub struct SignalState {
    pub releases: Amount,
    pub held_room: Amount,
    /// By root.
    pub borrowings: HashMap<QueueId, Amount>,
    /// The fair share of each child of a root, and the same by root and share.
    shares: HashMap<QueueId, Amount>,
    top_shares: BTreeSet<(QueueId, Amount, QueueId)>,
}

impl SignalState {
    pub fn set_share(&mut self, root: QueueId, child: QueueId, share: Amount) {
        self.shares.insert(child, share).map(|old| self.top_shares.remove(&(root, old, child)));
        self.top_shares.insert((root, share, child));
    }
}

/// All that signals are read from.
impl SignalState {
    pub(super) fn read(&self, state: &State, table: &PodSetsTable, signal: RequeueSignal) -> Amount {
        let (queue, signal) = match signal {
            RequeueSignal::Always => return 0,
            RequeueSignal::Room(id) => return (!table.is_refused(id)).into(),
            RequeueSignal::Clock => return state.now.0.into(),
            RequeueSignal::Releases => return self.releases,
            RequeueSignal::HeldRoom => return self.held_room,
            RequeueSignal::Nodes => return state.cluster.epoch().into(),
            RequeueSignal::Free(resource) => return state.cluster.free.get(resource),
            RequeueSignal::Places(id) => {
                return table.all.get(id).map_or(0, |entry| entry.places(&state.cluster).into());
            }
            RequeueSignal::PlacesWithHeld(id) => {
                return table.all.get(id).map_or(0, |entry| entry.places_with_held(state).into());
            }
            RequeueSignal::Vacated(gang) => return state.awaited_by(gang).next().is_none().into(),
            RequeueSignal::Queue(queue, signal) => (queue, signal),
        };
        let (quotas, admitted) = (&state.quotas, &state.admitted);
        match signal {
            QueueSignal::Changes => quotas[queue].changes.into(),
            QueueSignal::Borrowings => self.borrowings.get(&queue).copied().unwrap_or(0),
            QueueSignal::Candidates(priority) => admitted.events.last(queue, false, priority),
            QueueSignal::Beside(priority) => admitted.events.last(queue, true, priority),
            QueueSignal::Weakness => {
                admitted.preemptible(queue).next().map_or(-UNLIMITED, |(low, _)| -Amount::from(low))
            }
            QueueSignal::TopShare => {
                self.top_shares.range((queue, 0, 0)..(queue + 1, 0, 0)).next_back().map_or(0, |top| top.1)
            }
            QueueSignal::Headroom(pair) => {
                quotas[queue].cell(pair).headroom(true).min(quotas[queue].cell(pair).headroom(false))
            }
            QueueSignal::LastingHeadroom(pair) => quotas[queue].cell(pair).headroom(false),
            QueueSignal::Slack(pair) => quotas.slack(queue, pair),
        }
    }
}

impl SchedulingQueue {
    pub fn read(&self, state: &State, signal: RequeueSignal) -> Amount {
        self.signals.read(state, &self.pod_sets, signal)
    }

    /// The requeue condition that is met when the signal has risen by so much.
    pub fn after_rise(&self, state: &State, signal: RequeueSignal, rise: Amount) -> RequeueCondition {
        (signal, self.read(state, signal).saturating_add(rise.max(1)))
    }

    pub fn recheck(&mut self, state: &State, first: RequeueSignal, may_have_risen: impl Fn(RequeueSignal) -> bool) {
        self.conditions.recheck(first, may_have_risen, |signal| self.signals.read(state, &self.pod_sets, signal));
    }
}
