//! The nodes and the quota that free up soonest for a starving gang, and when.

use super::Starvation;
use super::blockers::{Blocker, Blockers};
use super::choice::Rivals;
use super::contest::{NodeSet, nodes_in};
use crate::engine::placement::solver_for;
use crate::engine::preemption::EvictionReach;
use crate::engine::queue::{Attempt, FlavorAssignment, SchedulingQueue, attempt_of, has_place, is_possible};
use crate::engine::state::{FreedResources, Owner, QueueId, Reservation, Rooms, State, Sum, Transaction};
use crate::model::{GangId, Time};

pub enum ReservationPlan {
    Never,
    Now,
    /// With the nodes that the gang competes for.
    Later(Box<Reservation>, NodeSet),
}

impl Starvation {
    /// It gathers room only on nodes that no rival competes for.
    pub(super) fn plan_reservation(
        &mut self,
        state: &mut State,
        pending: &mut SchedulingQueue,
        gang: GangId,
        rivals: &Rivals,
    ) -> ReservationPlan {
        let Some(attempt) = attempt_of(state, pending, gang) else { return ReservationPlan::Never };
        let queue = attempt.key.queue;
        let mut tx = state.begin();
        tx.open(&[Owner::Starving(gang)]).open(&rivals.yielding);
        let owed = pending.owed_beside(&tx, gang);
        let mut blockers = None;
        let mut best = None::<(Time, _, _)>;
        for assignment in attempt.assignments.least() {
            let mut nodes = self.contests.nodes_for(&mut tx, &assignment.pod_sets);
            if nodes.is_subset(&rivals.nodes_of_tree) || !is_possible(&mut tx, pending, queue, assignment) {
                continue;
            }
            let has_place = has_place(&mut tx, assignment);
            if has_place && tx.quotas.can_pay(queue, &assignment.total) {
                return ReservationPlan::Now;
            }
            let taken = if has_place { &rivals.nodes_of_tree } else { &rivals.nodes };
            let contested = &nodes & taken;
            nodes.difference_with(taken);
            if nodes.is_clear() {
                continue;
            }
            let blockers = blockers.get_or_insert_with(|| self.blockers_in(&mut tx, gang, attempt.key.preempts));
            blockers.owed = owed;
            let Some(mut needed) = self.awaited_for_quota(&mut tx, queue, assignment, blockers) else { continue };
            let mut rooms = Rooms::new();
            if !has_place {
                let place = self.soonest_place(tx.begin().shut(nodes_in(&contested)), assignment, blockers);
                let Some((soonest, count)) = place else { continue };
                needed.extend(blockers.found[..count].iter().filter(|blocker| soonest.contains_key(&blocker.node)));
                rooms = soonest;
            }
            let expected = needed.iter().map(|blocker| blocker.expected).max().unwrap_or(tx.now);
            if best.as_ref().is_none_or(|(earliest, ..)| expected < *earliest) {
                // It doesn't wait for the end of work that it may evict.
                let reach = EvictionReach::of(&tx, &attempt, &assignment.total, true);
                let is_awaited = |blocker: &&Blocker| !reach.covers(&tx, tx.allocations[blocker.allocation].gang);
                let declaring = needed.iter().filter(|blocker| blocker.declared.is_some());
                let until = declaring.filter(is_awaited).filter_map(|blocker| blocker.declared).max();
                best = Some((expected, self.reservation_for(&tx, &attempt, assignment, rooms, until), nodes));
            }
        }
        best.map_or(ReservationPlan::Never, |(_, reservation, nodes)| ReservationPlan::Later(reservation, nodes))
    }

    fn reservation_for(
        &mut self,
        state: &State,
        attempt: &Attempt,
        assignment: &FlavorAssignment,
        rooms: Rooms,
        until: Option<Time>,
    ) -> Box<Reservation> {
        let queue = attempt.key.queue;
        let is_later = |gang: &GangId| {
            self.looks += 1;
            state.terms_of(*gang).is_some_and(|terms| terms.queued > (attempt.rank.created, attempt.rank.arrival))
        };
        let borrows = state.quotas.height(queue, &assignment.total) > 0;
        let running = state.admitted.preemptible(queue).take_while(|_| borrows).map(|(_, gang)| gang);
        let passed_by = Sum::of(running.filter(is_later).flat_map(|gang| state.allocations_of(gang)));
        let quota = Some((queue, assignment.total.clone()));
        Box::new(Reservation { rooms, quota, passed_by, until, lends: attempt.key.preempts, ..Reservation::default() })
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
