//! The nodes and the quota that free up soonest for a starving gang, and when.

use std::sync::Arc;

use super::blockers::{Blocker, Blockers};
use super::{Reservation, ReservationOwner, Rooms};
use crate::engine::Engine;
use crate::engine::explain::waiting::least_assignments;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::allocations::Allocation;
use crate::engine::state::quota::{QueueId, QuotaCharge, UsageScope};
use crate::model::{GangId, Time};

/// Every hold on nodes slows every decision a little, so further trees hold only quota until one is given up.
const MAX_HOLDERS_OF_NODES: usize = 16;

pub enum ReservationPlan {
    Never,
    Now,
    Later(Box<Reservation>),
}

impl Engine {
    /// If the gang has no hope beside younger starving gangs' holds, they give way.
    pub(super) fn plan_reservation(&mut self, gang: GangId, root: QueueId) -> ReservationPlan {
        let other_owner = ReservationOwner::Starving(root);
        let forecast =
            self.with_opened(std::slice::from_ref(&other_owner), |engine| engine.plan_for_assignments(gang, root));
        let rank = |gang| self.scheduling_queue.get(gang).map(|waiting| waiting.request.rank);
        let others = self.reservations.starving().filter(|owner| **owner != other_owner);
        let younger = others.filter_map(|owner| Some((owner.clone(), self.starving_gang_of(owner)?)));
        let (mut owners, younger): (Vec<_>, Vec<_>) = younger.filter(|(_, other)| rank(*other) > rank(gang)).unzip();
        if younger.is_empty() || !matches!(forecast, ReservationPlan::Never) {
            return forecast;
        }
        owners.push(other_owner);
        let forecast = self.with_opened(&owners, |engine| match engine.plan_for_assignments(gang, root) {
            // Without a hold of its own, they would take the room back before its turn, again and again.
            ReservationPlan::Now => engine
                .room_at_hand(gang)
                .map_or(ReservationPlan::Never, |reservation| ReservationPlan::Later(Box::new(reservation))),
            forecast => forecast,
        });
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
        least_assignments(&assignments).find_map(|assignment| {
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
        for assignment in least_assignments(&assignments) {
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
                rooms = if others < MAX_HOLDERS_OF_NODES { items } else { rooms };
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
        let mut is_short = !can_pay(self);
        for index in 0.. {
            if !is_short || self.find_blockers(blockers, index + 1) == index {
                break;
            }
            let blocker = blockers.found[index];
            let Allocation { charge, usage_scope, .. } = &self.allocations[blocker.allocation];
            if let Some((quota_charge, usage_scope)) =
                charge.clone().filter(|charge| self.quotas[charge.queue].root == root).zip(Some(*usage_scope))
            {
                self.quotas.charge(quota_charge.queue, &quota_charge.sum, -1, usage_scope);
                refunded.push((blocker, quota_charge, usage_scope));
                is_short = !can_pay(self);
            }
        }
        let charge = |(blocker, charge, usage_scope): (Blocker, Arc<QuotaCharge>, UsageScope)| {
            self.quotas.charge(charge.queue, &charge.sum, 1, usage_scope);
            blocker
        };
        Some(refunded.into_iter().map(charge).collect()).filter(|_| !is_short)
    }

    /// Where the gang fits once the fewest of the first blockers have ended, and how many those are.
    fn soonest_place(&mut self, assignment: &FlavorAssignment, blockers: &mut Blockers) -> Option<(Rooms, usize)> {
        let mut lifted = 0;
        let mut lift_first = |engine: &mut Engine, blockers: &Blockers, count: usize| {
            for blocker in &blockers.found[lifted.min(count)..lifted.max(count)] {
                engine.lift(&[blocker.allocation], count > lifted);
            }
            lifted = count;
        };
        let mut too_few = 0;
        let mut enough = None::<usize>;
        loop {
            let count =
                enough.map_or_else(|| self.find_blockers(blockers, 2 * too_few + 1), |count| too_few.midpoint(count));
            if count == too_few {
                break;
            }
            lift_first(self, blockers, count);
            if self.has_place(assignment) { enough = Some(count) } else { too_few = count }
        }
        let count = enough.unwrap_or(too_few);
        lift_first(self, blockers, count);
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let rooms = self.solver(&pod_sets).rooms();
        lift_first(self, blockers, 0);
        Some((rooms?, count))
    }
}
