//! The nodes and the quota that free up soonest for a starving gang, and when.

use super::blockers::{Blocker, Blockers};
use crate::engine::Engine;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::quota::QueueId;
use crate::engine::state::reservations::{Reservation, ReservationOwner, Rooms};
use crate::engine::state::transaction::{Extent, Transaction};
use crate::model::{GangId, Time};

/// Every hold on nodes slows every decision a little, so further trees hold only quota until one is given up.
const MAX_NODE_RESERVATIONS: usize = 16;

pub enum ReservationPlan {
    Never,
    Now,
    Later(Box<Reservation>),
}

impl Engine {
    /// If the gang has no hope beside younger starving gangs' holds, they give way.
    pub(super) fn plan_reservation(&mut self, gang: GangId, root: QueueId) -> ReservationPlan {
        let of_tree = ReservationOwner::Starving(root);
        let forecast = self.begin().open(std::slice::from_ref(&of_tree)).plan_for_assignments(gang, root);
        let rank = |gang| self.scheduling_queue.get(gang).map(|waiting| waiting.request.rank);
        let others = self.reservations.starving().filter(|owner| **owner != of_tree);
        let younger = others.filter_map(|owner| Some((owner.clone(), self.starving_gang_of(owner)?)));
        let (mut owners, younger): (Vec<_>, Vec<_>) = younger.filter(|(_, other)| rank(*other) > rank(gang)).unzip();
        if younger.is_empty() || !matches!(forecast, ReservationPlan::Never) {
            return forecast;
        }
        owners.push(of_tree);
        let forecast = {
            let mut tx = self.begin();
            tx.open(&owners);
            match tx.plan_for_assignments(gang, root) {
                // Without a hold of its own, they would take the room back before its turn, again and again.
                ReservationPlan::Now => tx
                    .room_at_hand(gang)
                    .map_or(ReservationPlan::Never, |reservation| ReservationPlan::Later(Box::new(reservation))),
                forecast => forecast,
            }
        };
        if !matches!(forecast, ReservationPlan::Never) {
            for other in younger {
                self.end_starving(other);
            }
        }
        forecast
    }

    fn room_at_hand(&mut self, gang: GangId) -> Option<Reservation> {
        let lends = self.scheduling_queue.get(gang)?.request.preempts;
        let class = self.scheduling_queue.class_of(gang)?;
        let queue = class.key.queue;
        let assignments = class.assignments.clone();
        assignments.least().find_map(|assignment| {
            let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
            let rooms = self.solver(&pod_sets).rooms()?;
            let can_pay = self.quotas.shortages(queue, &assignment.total).next().is_none();
            can_pay.then(|| Reservation { rooms, quota: Some((queue, assignment.total.clone())), until: None, lends })
        })
    }

    fn plan_for_assignments(&mut self, gang: GangId, root: QueueId) -> ReservationPlan {
        let Some((waiting, class)) = self.scheduling_queue.get(gang).zip(self.scheduling_queue.class_of(gang)) else {
            return ReservationPlan::Never;
        };
        let lends = waiting.request.preempts;
        let queue = class.key.queue;
        let assignments = class.assignments.clone();
        let mut blockers = None;
        let mut best = None::<(Time, Reservation)>;
        for assignment in assignments.least() {
            if self.rules_out(queue, assignment).is_some() {
                continue;
            }
            let has_place = self.has_place(assignment);
            if has_place && self.quotas.shortages(queue, &assignment.total).next().is_none() {
                return ReservationPlan::Now;
            }
            let blockers = blockers.get_or_insert_with(|| self.blockers(root, lends));
            let Some(mut needed) = self.awaited_for_quota(queue, assignment, blockers) else { continue };
            let mut rooms = Rooms::new();
            let others =
                self.reservations.starving().filter(|owner| **owner != ReservationOwner::Starving(root)).count();
            if !has_place {
                let Some((items, count)) = self.soonest_place(assignment, blockers) else { continue };
                needed.extend(blockers.found[..count].iter().filter(|blocker| items.contains_key(&blocker.node)));
                rooms = if others < MAX_NODE_RESERVATIONS { items } else { rooms };
            }
            let expected = needed.iter().map(|blocker| blocker.expected).max().unwrap_or(self.now);
            if best.as_ref().is_none_or(|(earliest, _)| expected < *earliest) {
                let until = needed.iter().filter_map(|blocker| blocker.declared).max();
                best = Some((
                    expected,
                    Reservation { rooms, quota: Some((queue, assignment.total.clone())), until, lends },
                ));
            }
        }
        best.map_or(ReservationPlan::Never, |(_, reservation)| ReservationPlan::Later(Box::new(reservation)))
    }

    pub(in crate::engine) fn has_place(&mut self, assignment: &FlavorAssignment) -> bool {
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        self.solver(&pod_sets).probe()
    }

    /// The first blockers of its tree without which the queue can pay, if there are enough.
    fn awaited_for_quota(
        &mut self,
        queue: QueueId,
        assignment: &FlavorAssignment,
        blockers: &mut Blockers,
    ) -> Option<Vec<Blocker>> {
        let root = self.quotas[queue].root;
        let mut refunded = Vec::new();
        let can_pay = |engine: &Engine| engine.quotas.shortages(queue, &assignment.total).next().is_none();
        let mut tx = self.begin();
        let mut index = 0;
        while !can_pay(&tx) {
            if tx.find_blockers(blockers, index + 1) == index {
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
    fn soonest_place(&mut self, assignment: &FlavorAssignment, blockers: &mut Blockers) -> Option<(Rooms, usize)> {
        let mut tx = self.begin();
        let mut removed = 0;
        let mut remove_first = |tx: &mut Transaction<'_>, blockers: &Blockers, count: usize| {
            for blocker in &blockers.found[removed.min(count)..removed.max(count)] {
                tx.set_removed(blocker.allocation, Extent::RoomAndQuota, count > removed);
            }
            removed = count;
        };
        let mut too_few = 0;
        let mut enough = None::<usize>;
        loop {
            let count =
                enough.map_or_else(|| tx.find_blockers(blockers, 2 * too_few + 1), |count| too_few.midpoint(count));
            if count == too_few {
                break;
            }
            remove_first(&mut tx, blockers, count);
            if tx.has_place(assignment) { enough = Some(count) } else { too_few = count }
        }
        let count = enough.unwrap_or(too_few);
        remove_first(&mut tx, blockers, count);
        let pod_sets = tx.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let rooms = tx.solver(&pod_sets).rooms()?;
        Some((rooms, count))
    }
}
