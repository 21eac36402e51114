//! What is known of a gang when its turn comes, and what quota it lacks.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::EquivalenceKey;
use super::conditions::{QueueSignal, RequeueSignal};
use crate::engine::Engine;
use crate::engine::state::quota::{QueueId, Shortage, Sum};
use crate::model::{Amount, GangId, Rank};

/// The gang whose turn it is.
#[derive(Clone)]
pub struct AttemptContext {
    pub gang: GangId,
    pub rank: Rank,
    pub key: EquivalenceKey,
    /// Quota that is held for it, and that it may keep whatever the limits are by now.
    pub held: Sum,
    pub is_nominated: bool,
    pub may_preempt: bool,
    /// Reservations may be open for it, so what is known of its pod sets doesn't hold.
    pub bypasses_reservations: bool,
    /// It is starving, and may evict the preemptible gangs that were backfilled.
    pub evicts_backfilled: bool,
    /// With it, the gang takes back from a hero's donors, and from nobody else.
    pub reclaim: Option<DonorReclaim>,
}

#[derive(Clone)]
pub struct DonorReclaim {
    pub among: Arc<BTreeSet<GangId>>,
    /// What is promised is taken back whatever the queues' policies are, and from any tree.
    pub is_promised: bool,
}

impl Engine {
    pub(in crate::engine) fn attempt_context(&self, gang: GangId) -> Option<AttemptContext> {
        let rank = self.scheduling_queue.get(gang)?.request.rank;
        let key = self.scheduling_queue.class_of(gang)?.key.clone();
        let is_nominated = self.admitted_gangs.nominated.contains(&gang);
        let mut held = Sum::default();
        let charges = self
            .admitted_gangs
            .holds(gang)
            .iter()
            .filter_map(|&allocation| self.allocations[allocation].charge.as_ref());
        for charge in charges.filter(|_| !is_nominated) {
            held.add(&charge.sum, 1);
        }
        let may_preempt = key.preempts && self.awaited_by(gang).next().is_none();
        let evicts_backfilled = !self.reservations.backfilled.is_empty() && self.is_starving(gang);
        Some(AttemptContext {
            gang,
            rank,
            key,
            held,
            is_nominated,
            may_preempt,
            bypasses_reservations: false,
            evicts_backfilled,
            reclaim: None,
        })
    }

    /// The shortage that is furthest from its end.
    pub(in crate::engine) fn shortage(&self, attempt: &AttemptContext, total: &Sum) -> Option<Shortage> {
        let beyond_holds = total.only(|pair, amount| amount > attempt.held.get(pair));
        self.quotas.shortages(attempt.key.queue, &beyond_holds).max_by_key(|shortage| {
            (
                (shortage.asked - shortage.left.max(0)).saturating_mul(1000) / shortage.asked.max(1),
                self.catalog.accelerators.contains(&self.quotas.names(shortage.pair).1),
            )
        })
    }

    /// One of these signals must rise by so much before the shortage can end.
    pub(in crate::engine) fn quota_signals(
        &self,
        queue: QueueId,
        shortage: &Shortage,
    ) -> impl Iterator<Item = (RequeueSignal, Amount)> {
        let Shortage { pair, asked, left, at, .. } = *shortage;
        let below = self.quotas.path(queue).take_while(move |&ancestor| ancestor != at);
        let reserve = below.filter(move |&ancestor| self.quotas[ancestor].cell(pair).guaranteed > 0).last();
        let changes = reserve.map(|ancestor| (RequeueSignal::Queue(ancestor, QueueSignal::Changes), 1));
        changes.into_iter().chain([(RequeueSignal::Queue(at, QueueSignal::Headroom(pair)), asked - left)])
    }
}
