//! Who may use a reservation without leaving in time.

use super::Holder;
use crate::engine::Engine;
use crate::engine::line::Lane;
use crate::model::{GangId, Urgency, Victims};

impl Engine {
    pub(in crate::engine) fn starver_of(&self, holder: &Holder) -> Option<GangId> {
        let Holder::Starving(root) = holder else { return None };
        Some(self.starvation.starvers.get(root)?.gang)
    }

    /// The reservations that the gang may pass in its own turn.
    pub(in crate::engine) fn rights(&self, gang: GangId) -> Vec<Holder> {
        let Some((waiting, lane)) = self.line.get(gang).zip(self.line.lane_of(gang)) else { return Vec::new() };
        let filler = waiting.demand.filler;
        let is_admitted_as_filler = filler.backfilled && self.holds(gang) > 0;
        let rights = self.reserves.binding(lane.root).filter(|(holder, own)| match self.starver_of(holder) {
            Some(starver) => self.passes_starver(gang, starver),
            None => is_admitted_as_filler && (own.until.is_some() || own.lends && filler.preemptible),
        });
        rights.map(|(holder, _)| holder.clone()).collect()
    }

    /// Whether it has the higher priority, or is ahead in the same queue.
    pub(super) fn is_senior(&self, gang: GangId, other: GangId) -> bool {
        let Some((own, other)) = self.line.get(gang).zip(self.line.get(other)) else { return false };
        let (own, other) = (&own.demand, &other.demand);
        own.rank.priority < other.rank.priority || own.queue == other.queue && own.rank < other.rank
    }

    pub(super) fn passes_starver(&self, gang: GangId, starver: GangId) -> bool {
        let find = |gang| Some((self.line.get(gang)?.demand.rank, self.line.lane_of(gang)?));
        let Some(((rank, lane), (their_rank, theirs))) = find(gang).zip(find(starver)) else { return false };
        match () {
            () if gang == starver || self.is_senior(gang, starver) => true,
            // The room that is promised to it may have been reserved since.
            () if lane.plea.urgency == Urgency::Repair => self.awaited_by(gang).next().is_none(),
            () if lane.root != theirs.root => rank < their_rank && self.is_starving(gang),
            () if lane.plea.queue == theirs.plea.queue || lane.standing >= theirs.standing => false,
            // Its queue's turn comes first. Only a stream of smaller, later gangs must not make use of that.
            () => rank < their_rank || is_no_smaller(lane, theirs) || self.could_take_back(lane, theirs),
        }
    }

    pub(super) fn could_take_back(&self, lane: &Lane, theirs: &Lane) -> bool {
        let (quotas, queue) = (&self.quotas, lane.plea.queue);
        let reclaims = lane.plea.preempts
            && quotas[queue].spec.preemption.reclaim == Victims::Any
            && quotas.apart_from(theirs.plea.queue, queue).all(|own| quotas[own].spec.reclaimable);
        lane.standing.height == 0 && theirs.standing.height > 0 && (reclaims || quotas.is_below_floor(queue))
    }
}

fn is_no_smaller(lane: &Lane, other: &Lane) -> bool {
    let totals = lane.offer.variants.first().zip(other.offer.variants.first());
    totals.is_some_and(|(own, other)| other.total.iter().all(|(pair, amount)| own.total.get(pair) >= amount))
}
