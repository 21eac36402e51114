//! Who may use a reservation without leaving in time.

use super::{EquivalenceClass, SchedulingQueue};
use crate::engine::state::{Owner, Reservation, State};
use crate::model::{GangId, QueueKind, Rank, Urgency, Victims};

/// The reservations that the gang may pass in its own turn.
pub fn bypassable_reservations(state: &State, pending: &SchedulingQueue, gang: GangId) -> Vec<Owner> {
    let Some(waiting) = pending.get(gang) else { return Vec::new() };
    let backfill = waiting.request.backfill;
    // A Job that was let into a policy's room comes back with its real pods.
    let was_let_in = |reservation: &Reservation| {
        let mut slots = state.allocations.each(state.reservations.slots(gang));
        let may_fill = reservation.until.is_some() || reservation.lends && backfill.preemptible && backfill.backfilled;
        may_fill && slots.any(|slot| backfill.backfilled || reservation.rooms.contains_key(&slot.node))
    };
    let may_bypass = |(owner, reservation): &(&Owner, &Reservation)| match owner.waiting_gang() {
        Some(_) => bypasses_waiting_gang(state, pending, gang, owner),
        None => was_let_in(reservation),
    };
    let binding = state.reservations.binding(pending.classes[waiting.class].root);
    binding.filter(may_bypass).map(|(owner, _)| owner.clone()).collect()
}

/// Whether it has the higher priority, or is ahead in the same queue. Ranks sort the highest priority first.
pub fn is_ahead_of(pending: &SchedulingQueue, gang: GangId, other: GangId) -> bool {
    let find = |gang| {
        let request = pending.request_of(gang)?;
        Some((&request.queue, Rank { usage: pending.ticket_of(gang)?.0.usage, ..request.rank }))
    };
    find(gang).zip(find(other)).is_some_and(|((queue, rank), (their_queue, their_rank))| {
        rank.priority < their_rank.priority || queue == their_queue && rank < their_rank
    })
}

pub(super) fn bypasses_waiting_gang(state: &State, pending: &SchedulingQueue, gang: GangId, owner: &Owner) -> bool {
    let Some(other) = owner.waiting_gang() else { return false };
    let find = |gang| Some((pending.get(gang)?.request.rank, pending.class_of(gang)?));
    let Some(((rank, class), (their_rank, theirs))) = find(gang).zip(find(other)) else { return false };
    if gang == other {
        true
    } else if matches!(owner, Owner::ScaleUp(_)) && state.reservations.is_firm(other) {
        let preempts = class.key.preempts && state.quotas[class.key.queue].spec.preemption.within != Victims::Never;
        match class.key.queue == theirs.key.queue {
            true => preempts && rank.priority < their_rank.priority,
            false => is_within_nominal(state, class) && could_take_back(state, class, theirs),
        }
    } else if is_ahead_of(pending, gang, other) {
        true
    } else if class.key.urgency == Urgency::Repair {
        // The room that is promised to it may have been reserved since.
        state.awaited_by(gang).next().is_none()
    } else if is_owed_room(state, pending, class, owner) {
        true
    } else if matches!(owner, Owner::Preemptor(_)) {
        state.reservations.has_warned(gang) && rank < their_rank
    } else if class.root != theirs.root {
        rank < their_rank && state.reservations.gathers_for(gang)
    } else {
        // Where its queue's turn comes first, only a stream of smaller, later gangs must not make use of that.
        let goes_first = class.key.queue != theirs.key.queue && class.queue_rank < theirs.queue_rank;
        // Of two gangs that each hold something, one must be able to pass the other.
        let stops_other =
            |own: &Owner| state.reservations.get(own).is_some() && !bypasses_waiting_gang(state, pending, other, own);
        let own = [Owner::Starving(gang), Owner::ScaleUp(gang)];
        rank < their_rank && (goes_first || own.iter().any(stops_other)) || goes_first && is_no_smaller(class, theirs)
    }
}

/// Whether the class's queue has a better right to the room than the gang that it is held for.
pub fn is_owed_room(state: &State, pending: &SchedulingQueue, class: &EquivalenceClass, owner: &Owner) -> bool {
    let theirs = owner.waiting_gang().and_then(|gang| pending.class_of(gang));
    theirs.is_some_and(|theirs| {
        class.key.queue != theirs.key.queue
            && is_within_nominal(state, class)
            && (holds_as_borrower(state, theirs, owner) || could_take_back(state, class, theirs))
    })
}

pub fn is_within_nominal(state: &State, class: &EquivalenceClass) -> bool {
    let queue = class.key.queue;
    let is_stated = || class.assignments.least().any(|assignment| state.quotas.is_entitled(queue, &assignment.total));
    let queue_node = &state.quotas[queue];
    class.queue_rank.height == 0
        && queue_node.key.kind != QueueKind::BuiltIn
        && (!queue_node.is_shared() || is_stated())
}

/// Whether the owner has no queue, or would borrow even without the later gangs of its queue.
pub fn holds_as_borrower(state: &State, class: &EquivalenceClass, owner: &Owner) -> bool {
    let must_borrow = |reservation: &Reservation| {
        reservation.quota.iter().any(|(queue, total)| {
            total
                .iter()
                .any(|(pair, amount)| amount - reservation.passed_by.get(pair) > state.quotas.slack(*queue, pair))
        })
    };
    state.quotas[class.key.queue].key.kind == QueueKind::BuiltIn
        || class.queue_rank.height > 0 && state.reservations.get(owner).is_some_and(must_borrow)
}

fn could_take_back(state: &State, class: &EquivalenceClass, theirs: &EquivalenceClass) -> bool {
    let quotas = &state.quotas;
    let queue = class.key.queue;
    let reclaims = || {
        class.key.preempts
            && quotas[queue].spec.preemption.reclaim == Victims::Any
            && quotas.apart_from(theirs.key.queue, queue).all(|ancestor| quotas[ancestor].spec.reclaimable)
    };
    class.root == theirs.root && theirs.queue_rank.height > 0 && (reclaims() || quotas.is_below_floor(queue))
}

fn is_no_smaller(class: &EquivalenceClass, other: &EquivalenceClass) -> bool {
    let totals = class.assignments.full.first().zip(other.assignments.full.first());
    totals.is_some_and(|(assignment, other)| {
        other.total.iter().all(|(pair, amount)| assignment.total.get(pair) >= amount)
    })
}
