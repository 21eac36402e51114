//! Who may use a reservation without leaving in time.

use crate::engine::Engine;
use crate::engine::queue::EquivalenceClass;
use crate::engine::state::reservations::ReservationOwner;
use crate::model::{GangId, Urgency, Victims};

impl Engine {
    pub(in crate::engine) fn starving_gang_of(&self, owner: &ReservationOwner) -> Option<GangId> {
        let ReservationOwner::Starving(root) = owner else { return None };
        Some(self.starvation.starving_gangs.get(root)?.gang)
    }

    /// The reservations that the gang may pass in its own turn.
    pub(in crate::engine) fn bypassable_reservations(&self, gang: GangId) -> Vec<ReservationOwner> {
        let Some((waiting, class)) = self.scheduling_queue.get(gang).zip(self.scheduling_queue.class_of(gang)) else {
            return Vec::new();
        };
        let backfill = waiting.request.backfill;
        let is_admitted_as_backfill = backfill.backfilled && self.holds(gang) > 0;
        let bypassable =
            self.reservations.binding(class.root).filter(|(owner, reservation)| match self.starving_gang_of(owner) {
                Some(starving_gang) => self.bypasses_starving_gang(gang, starving_gang),
                None => {
                    is_admitted_as_backfill
                        && (reservation.until.is_some() || reservation.lends && backfill.preemptible)
                }
            });
        bypassable.map(|(owner, _)| owner.clone()).collect()
    }

    /// Whether it has the higher priority, or is ahead in the same queue.
    pub(super) fn is_senior(&self, gang: GangId, other: GangId) -> bool {
        let Some((pending, other)) = self.scheduling_queue.get(gang).zip(self.scheduling_queue.get(other)) else {
            return false;
        };
        let request = &pending.request;
        let other = &other.request;
        request.rank.priority < other.rank.priority || request.queue == other.queue && request.rank < other.rank
    }

    pub(super) fn bypasses_starving_gang(&self, gang: GangId, starving_gang: GangId) -> bool {
        let find = |gang| Some((self.scheduling_queue.get(gang)?.request.rank, self.scheduling_queue.class_of(gang)?));
        let Some(((rank, class), (their_rank, theirs))) = find(gang).zip(find(starving_gang)) else { return false };
        match () {
            () if gang == starving_gang || self.is_senior(gang, starving_gang) => true,
            // The room that is promised to it may have been reserved since.
            () if class.key.urgency == Urgency::Repair => self.awaited_by(gang).next().is_none(),
            () if class.root != theirs.root => rank < their_rank && self.is_starving(gang),
            () if class.key.queue == theirs.key.queue || class.queue_rank >= theirs.queue_rank => false,
            // Its queue's turn comes first. Only a stream of smaller, later gangs must not make use of that.
            () => rank < their_rank || is_no_smaller(class, theirs) || self.could_take_back(class, theirs),
        }
    }

    pub(super) fn could_take_back(&self, class: &EquivalenceClass, theirs: &EquivalenceClass) -> bool {
        let quotas = &self.quotas;
        let queue = class.key.queue;
        let reclaims = class.key.preempts
            && quotas[queue].spec.preemption.reclaim == Victims::Any
            && quotas.apart_from(theirs.key.queue, queue).all(|ancestor| quotas[ancestor].spec.reclaimable);
        class.queue_rank.height == 0 && theirs.queue_rank.height > 0 && (reclaims || quotas.is_below_floor(queue))
    }
}

fn is_no_smaller(class: &EquivalenceClass, other: &EquivalenceClass) -> bool {
    let totals = class.assignments.full.first().zip(other.assignments.full.first());
    totals.is_some_and(|(assignment, other)| {
        other.total.iter().all(|(pair, amount)| assignment.total.get(pair) >= amount)
    })
}
