//! Who may use a reservation without leaving in time.

use super::{EquivalenceClass, SchedulingQueue};
use crate::engine::state::{Owner, Reservation, State};
use crate::model::{GangId, Urgency, Victims};

pub fn is_starving(state: &State, pending: &SchedulingQueue, gang: GangId) -> bool {
    let class = pending.class_of(gang);
    class.is_some_and(|class| state.reservations.starving_gang(&Owner::Starving(class.root)) == Some(gang))
}

/// The reservations that the gang may pass in its own turn.
pub fn bypassable_reservations(state: &State, pending: &SchedulingQueue, gang: GangId) -> Vec<Owner> {
    let Some(waiting) = pending.get(gang) else { return Vec::new() };
    let backfill = waiting.request.backfill;
    let may_bypass = |(_, reservation): &(_, &Reservation)| match reservation.starving_gang {
        Some(starving) => bypasses_starving_gang(state, pending, gang, starving),
        None => {
            let may_fill = reservation.until.is_some() || reservation.lends && backfill.preemptible;
            may_fill && backfill.backfilled && state.holds(gang) > 0
        }
    };
    let binding = state.reservations.binding(pending.classes[waiting.class].root);
    binding.filter(may_bypass).map(|(owner, _)| owner.clone()).collect()
}

/// Whether it has the higher priority, or is ahead in the same queue. Ranks sort the highest priority first.
pub fn is_ahead_of(pending: &SchedulingQueue, gang: GangId, other: GangId) -> bool {
    let requests = pending.request_of(gang).zip(pending.request_of(other));
    requests.is_some_and(|(one, other)| {
        one.rank.priority < other.rank.priority || one.queue == other.queue && one.rank < other.rank
    })
}

pub fn bypasses_starving_gang(state: &State, pending: &SchedulingQueue, gang: GangId, starving_gang: GangId) -> bool {
    let find = |gang| Some((pending.get(gang)?.request.rank, pending.class_of(gang)?));
    let Some(((rank, class), (their_rank, theirs))) = find(gang).zip(find(starving_gang)) else { return false };
    if gang == starving_gang || is_ahead_of(pending, gang, starving_gang) {
        true
    } else if class.key.urgency == Urgency::Repair {
        // The room that is promised to it may have been reserved since.
        state.awaited_by(gang).next().is_none()
    } else if class.root != theirs.root {
        rank < their_rank && is_starving(state, pending, gang)
    } else {
        // Where its queue's turn comes first, only a stream of smaller, later gangs must not make use of that.
        let goes_first = class.key.queue != theirs.key.queue && class.queue_rank < theirs.queue_rank;
        goes_first && (rank < their_rank || is_no_smaller(class, theirs) || could_take_back(state, class, theirs))
    }
}

pub fn could_take_back(state: &State, class: &EquivalenceClass, theirs: &EquivalenceClass) -> bool {
    let quotas = &state.quotas;
    let queue = class.key.queue;
    let reclaims = class.key.preempts
        && quotas[queue].spec.preemption.reclaim == Victims::Any
        && quotas.apart_from(theirs.key.queue, queue).all(|ancestor| quotas[ancestor].spec.reclaimable);
    class.queue_rank.height == 0 && theirs.queue_rank.height > 0 && (reclaims || quotas.is_below_floor(queue))
}

fn is_no_smaller(class: &EquivalenceClass, other: &EquivalenceClass) -> bool {
    let totals = class.assignments.full.first().zip(other.assignments.full.first());
    totals.is_some_and(|(assignment, other)| {
        other.total.iter().all(|(pair, amount)| assignment.total.get(pair) >= amount)
    })
}
