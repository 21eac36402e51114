//! What is known of a gang when its turn comes, and what quota it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{
    EquivalenceClass, EquivalenceClassId, EquivalenceKey, FlavorAssignments, PendingGang, QueueSignal, RequeueSignal,
    SchedulingQueue,
};
use crate::engine::placement::PodSets;
use crate::engine::state::{AllocationId, QueueId, Shortage, State, Sum};
use crate::model::{Amount, GangId, PodId, Rank, Time};

/// The gang whose turn it is.
#[derive(Clone)]
pub struct Attempt {
    pub gang: GangId,
    pub rank: Rank,
    pub class: EquivalenceClassId,
    pub key: EquivalenceKey,
    pub pod_sets: Arc<PodSets>,
    pub assignments: Arc<FlavorAssignments>,
    /// Quota that is held for it, and that it may keep whatever the limits are by now.
    pub held: Sum,
    pub is_nominated: bool,
    pub may_preempt: bool,
    /// Whether it looks for victims in other queues.
    pub may_reclaim: bool,
    /// Reservations may be open for it, so what is known of its pod sets doesn't hold.
    pub bypasses_reservations: bool,
    pub victim_filter: VictimFilter,
    /// It is starving, and may evict the preemptible gangs that were backfilled.
    pub evicts_backfilled: bool,
    /// With it, the gang takes back from a hero's donors, and from nobody else.
    pub reclaim: Option<DonorReclaim>,
}

impl Attempt {
    pub fn without_preemption(&self) -> Attempt {
        Attempt { may_preempt: false, ..self.clone() }
    }
}

/// Narrows the victims that a queue's policy allows.
#[derive(Clone, Default)]
pub struct VictimFilter {
    /// Work that began later is spared.
    pub started_by: Option<Time>,
    pub except: Arc<BTreeSet<GangId>>,
    /// No unit that has one of these may go.
    pub spared: Arc<BTreeSet<AllocationId>>,
    /// Only these may go: each gang whole, or else these pods of it.
    pub among: Option<Arc<BTreeMap<GangId, Option<BTreeSet<PodId>>>>>,
}

#[derive(Clone)]
pub struct DonorReclaim {
    pub among: Arc<BTreeSet<GangId>>,
    /// What is promised is taken back whatever the queues' policies are, and from any tree.
    pub is_promised: bool,
}

pub fn attempt_of(state: &State, pending: &SchedulingQueue, gang: GangId) -> Option<Attempt> {
    let &PendingGang { class, ref request, .. } = pending.get(gang)?;
    let EquivalenceClass { key, assignments, .. } = &pending.classes[class];
    let is_nominated = state.awaits_victims(gang);
    Some(Attempt {
        gang,
        rank: request.rank,
        class,
        key: key.clone(),
        pod_sets: pending.pod_sets.pod_sets(key.sets_id).clone(),
        assignments: assignments.clone(),
        held: if is_nominated { Sum::default() } else { state.held_quota(gang) },
        is_nominated,
        may_preempt: key.preempts && state.awaited_by(gang).next().is_none(),
        may_reclaim: pending.classes[class].reclaim_backoff.is_over(state, pending.classes[class].root),
        bypasses_reservations: false,
        evicts_backfilled: !state.reservations.backfilled.is_empty() && state.reservations.gathers_for(gang),
        victim_filter: VictimFilter::default(),
        reclaim: None,
    })
}

/// The shortage that is furthest from its end.
pub fn worst_shortage(state: &State, attempt: &Attempt, total: &Sum) -> Option<Shortage> {
    let beyond_holds = total.only(|pair, amount| amount > attempt.held.get(pair));
    state.quotas.shortages(attempt.key.queue, &beyond_holds).max_by_key(|shortage| {
        (
            (shortage.asked - shortage.left.max(0)).saturating_mul(1000) / shortage.asked.max(1),
            state.catalog.accelerators.contains(&state.quotas.names(shortage.pair).1),
        )
    })
}

/// One of these signals must rise by so much before the shortage can end.
pub fn quota_signals(
    state: &State,
    queue: QueueId,
    shortage: &Shortage,
) -> impl Iterator<Item = (RequeueSignal, Amount)> {
    let Shortage { pair, asked, left, at, now } = state.quotas.lasting_shortage(queue, *shortage).unwrap_or(*shortage);
    let headroom = if now { QueueSignal::Headroom(pair) } else { QueueSignal::LastingHeadroom(pair) };
    let below = state.quotas.path(queue).take_while(move |&ancestor| ancestor != at);
    let reserve = below.filter(move |&ancestor| state.quotas[ancestor].cell(pair).guaranteed > 0).last();
    let changes = reserve.map(|ancestor| (QueueSignal::Changes.of(ancestor), 1));
    changes.into_iter().chain([(headroom.of(at), asked - left)])
}
