//! The nodes and the quota that free up soonest for a starving gang, and when.

use super::Starvation;
use super::blockers::{Blocker, Blockers};
use crate::engine::placement::solver_for;
use crate::engine::queue::{Attempt, FlavorAssignment, SchedulingQueue, attempt_of, has_place, is_possible};
use crate::engine::state::{FreedResources, Owner, QueueId, Reservation, Rooms, State, Transaction};
use crate::model::{GangId, Time};

/// Every hold on nodes slows every decision a little, so further trees hold only quota until one is given up.
const MAX_NODE_RESERVATIONS: usize = 16;

pub enum ReservationPlan {
    Never,
    Now,
    Later(Box<Reservation>),
}

impl Starvation {
    /// If the gang has no hope beside younger starving gangs' holds, they give way.
    pub(super) fn plan_reservation(
        &mut self,
        state: &mut State,
        pending: &mut SchedulingQueue,
        gang: GangId,
        root: QueueId,
    ) -> ReservationPlan {
        let of_tree = Owner::Starving(root);
        let forecast =
            self.plan_for_assignments(state.begin().open(std::slice::from_ref(&of_tree)), pending, gang, root);
        let rank = |gang| pending.get(gang).map(|waiting| waiting.request.rank);
        let others = state.reservations.starving().filter(|owner| **owner != of_tree);
        let younger = others.filter_map(|owner| Some((owner.clone(), state.reservations.starving_gang(owner)?)));
        let (mut owners, younger): (Vec<_>, Vec<_>) = younger.filter(|(_, other)| rank(*other) > rank(gang)).unzip();
        if younger.is_empty() || !matches!(forecast, ReservationPlan::Never) {
            return forecast;
        }
        owners.push(of_tree);
        let mut tx = state.begin();
        let forecast = match self.plan_for_assignments(tx.open(&owners), pending, gang, root) {
            // Without a reservation of its own, they would take the room back before its turn, again and again.
            ReservationPlan::Now => {
                room_at_hand(&mut tx, pending, gang).map_or(ReservationPlan::Never, ReservationPlan::Later)
            }
            forecast => forecast,
        };
        drop(tx);
        if !matches!(forecast, ReservationPlan::Never) {
            for other in younger {
                self.end_starving(state, pending, other);
            }
        }
        forecast
    }

    fn plan_for_assignments(
        &mut self,
        state: &mut State,
        pending: &mut SchedulingQueue,
        gang: GangId,
        root: QueueId,
    ) -> ReservationPlan {
        let Some(attempt) = attempt_of(state, pending, gang) else { return ReservationPlan::Never };
        let queue = attempt.key.queue;
        let mut blockers = None;
        let mut best = None;
        for assignment in attempt.assignments.least() {
            if !is_possible(state, pending, queue, assignment) {
                continue;
            }
            let has_place = has_place(state, assignment);
            if has_place && state.quotas.can_pay(queue, &assignment.total) {
                return ReservationPlan::Now;
            }
            let blockers = blockers.get_or_insert_with(|| self.blockers_in(state, root, attempt.key.preempts));
            let Some(mut needed) = self.awaited_for_quota(state, queue, assignment, blockers) else { continue };
            let mut rooms = Rooms::new();
            let others = state.reservations.starving().filter(|owner| **owner != Owner::Starving(root)).count();
            if !has_place {
                let Some((items, count)) = self.soonest_place(state, assignment, blockers) else { continue };
                needed.extend(blockers.found[..count].iter().filter(|blocker| items.contains_key(&blocker.node)));
                rooms = if others < MAX_NODE_RESERVATIONS { items } else { rooms };
            }
            let expected = needed.iter().map(|blocker| blocker.expected).max().unwrap_or(state.now);
            if best.as_ref().is_none_or(|(earliest, _)| expected < *earliest) {
                let until = needed.iter().filter_map(|blocker| blocker.declared).max();
                best = Some((expected, reservation_for(&attempt, assignment, rooms, until)));
            }
        }
        best.map_or(ReservationPlan::Never, |(_, reservation)| ReservationPlan::Later(reservation))
    }

    /// The first blockers of its tree without which the queue can pay, if there are enough.
    fn awaited_for_quota(
        &self,
        state: &mut State,
        queue: QueueId,
        assignment: &FlavorAssignment,
        blockers: &mut Blockers,
    ) -> Option<Vec<Blocker>> {
        let root = state.quotas[queue].root;
        let mut refunded = Vec::new();
        let mut tx = state.begin();
        let mut index = 0;
        while !tx.quotas.can_pay(queue, &assignment.total) {
            if self.find_blockers(&tx, blockers, index + 1) == index {
                return None;
            }
            let blocker = blockers.found[index];
            let charge = tx.allocations[blocker.allocation].charge.as_ref();
            if charge.is_some_and(|charge| tx.quotas[charge.queue].root == root) {
                tx.refund(&[blocker.allocation]);
                refunded.push(blocker);
            }
            index += 1;
        }
        Some(refunded)
    }

    /// Where the gang fits once the fewest of the first blockers have ended, and how many those are.
    fn soonest_place(
        &self,
        state: &mut State,
        assignment: &FlavorAssignment,
        blockers: &mut Blockers,
    ) -> Option<(Rooms, usize)> {
        let mut tx = state.begin();
        let mut removed = 0;
        let mut remove_first = |tx: &mut Transaction<'_>, blockers: &Blockers, count: usize| {
            for blocker in &blockers.found[removed.min(count)..removed.max(count)] {
                tx.set_removed(blocker.allocation, FreedResources::RoomAndQuota, count > removed);
            }
            removed = count;
        };
        let mut too_few = 0;
        let mut enough = None::<usize>;
        loop {
            let count = enough
                .map_or_else(|| self.find_blockers(&tx, blockers, 2 * too_few + 1), |count| too_few.midpoint(count));
            if count == too_few {
                break;
            }
            remove_first(&mut tx, blockers, count);
            if has_place(&mut tx, assignment) { enough = Some(count) } else { too_few = count }
        }
        let count = enough.unwrap_or(too_few);
        remove_first(&mut tx, blockers, count);
        let pod_sets = &assignment.pod_sets;
        let rooms = solver_for(&mut tx, pod_sets).rooms()?;
        Some((rooms, count))
    }
}

fn room_at_hand(state: &mut State, pending: &SchedulingQueue, gang: GangId) -> Option<Box<Reservation>> {
    let attempt = attempt_of(state, pending, gang)?;
    attempt.assignments.least().find_map(|assignment| {
        let rooms = solver_for(state, &assignment.pod_sets).rooms()?;
        state
            .quotas
            .can_pay(attempt.key.queue, &assignment.total)
            .then(|| reservation_for(&attempt, assignment, rooms, None))
    })
}

fn reservation_for(
    attempt: &Attempt,
    assignment: &FlavorAssignment,
    rooms: Rooms,
    until: Option<Time>,
) -> Box<Reservation> {
    let quota = Some((attempt.key.queue, assignment.total.clone()));
    let starving_gang = Some(attempt.gang);
    Box::new(Reservation { rooms, quota, starving_gang, until, lends: attempt.key.preempts, ..Reservation::default() })
}
