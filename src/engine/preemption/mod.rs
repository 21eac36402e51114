//! Finds the victims for a gang that has no quota or no place, and proves that it has both without them.
//!
//! - `candidates` lists what the queue's policy allows at all, and `units` puts that in classes, with its cost.
//! - `rules` says whether one more may go, given those that are taken already.
//! - `search` looks for the set that loses the least work, and gives back what isn't needed.
//! - `shortlist` picks the few candidates that a small gang tries first.
//! - `requeue` says what to wait for if there is no such set.

mod budgets;
mod candidates;
mod cycles;
mod exact;
mod fair;
mod requeue;
mod rules;
mod search;
mod shortlist;
mod units;

pub use budgets::Budgets;
pub use candidates::{Candidate, PreemptionReason};
pub use units::EvictionUnit;

use self::requeue::Lack;
use self::rules::Pass;
use self::search::Search;

use super::queue::attempt::AttemptContext;
use super::queue::conditions::{RequeueCondition, RequeueSignal};
use super::queue::flavors::FlavorAssignment;
use super::state::allocations::{Allocation, AllocationId};
use super::state::amounts::Room;
use super::state::quota::UsageScope;
use super::{Effort, Engine, Victim};
use crate::model::{GangId, HashMap, IndexMap, Time, Victims};

/// With up to so many candidates, it is cheapest to ask first whether all of them together would do.
const CHECKED_FIRST: usize = 64;
const MANY_LEAVING: usize = 256;

/// The victims of one preemption.
pub struct VictimSet {
    pub units: Vec<EvictionUnit>,
    /// The allocations that are being left anyway.
    pub leaving: Vec<AllocationId>,
}

impl VictimSet {
    pub fn allocations(&self) -> Vec<AllocationId> {
        self.units.iter().flat_map(|unit| &unit.allocations).chain(&self.leaving).copied().collect()
    }

    pub fn takes_from_own_queue(&self) -> bool {
        self.units.iter().any(|unit| unit.class.reason == PreemptionReason::InQueue)
    }
}

impl Engine {
    /// On failure, it gives the requeue conditions under which the gang's prospects improve.
    pub(super) fn find_victims(
        &mut self,
        preemptor: &AttemptContext,
        assignment: &FlavorAssignment,
        effort: &mut Effort,
    ) -> Result<VictimSet, Vec<RequeueCondition>> {
        let queue = preemptor.key.queue;
        let total = &assignment.total;
        let policy = self.quotas[queue].spec.preemption;
        let has_others = preemptor.evicts_backfilled || preemptor.reclaim.is_some();
        if policy.within == Victims::Never && policy.reclaim == Victims::Never && !has_others {
            return Err(Vec::new());
        }
        let has_own = self.own_candidates(preemptor).next().is_some();
        // The room that is coming may be this gang's: from its own victims, or from those of before a restart.
        let may_use_leaving_room =
            preemptor.is_nominated || self.lost_nominations_until > self.now && !self.leaving.is_empty();
        let reaches_out = self.reaches_other_queues(preemptor, total);
        let mut lack = Lack::default();
        if has_own || may_use_leaving_room || reaches_out || has_others {
            if self.quotas.beyond_reach(queue, total).is_some() || self.never_fits(assignment.sets_id).is_some() {
                return Err(vec![self.requeue_condition(RequeueSignal::Nodes, 1)]);
            }
            let leaving = self.room_that_is_coming(assignment);
            match self.begin().remove(&leaving).search(preemptor, assignment, may_use_leaving_room, effort) {
                Ok(units) => return Ok(VictimSet { units, leaving }),
                Err(lacking) => lack = lacking,
            }
        }
        let mut conditions = self.conditions_for_victims(preemptor, total, has_own, &lack);
        conditions.extend(lack.signals.into_iter().map(|(signal, rise)| self.requeue_condition(signal, rise)));
        Err(conditions)
    }

    pub(super) fn room_that_is_coming(&self, assignment: &FlavorAssignment) -> Vec<AllocationId> {
        let is_kept = |allocation: &AllocationId| {
            let allocation = &self.allocations[*allocation];
            let terms = allocation.gang.and_then(|gang| self.admitted_gangs.get(gang)?.terms.as_ref());
            let reservation = terms.and_then(|terms| self.hero_reservations.get(terms.hero.as_ref()?));
            terms.is_some_and(|terms| terms.keeps_room)
                || reservation.is_some_and(|reservation| reservation.has(allocation.node))
        };
        let mut allocations: Vec<AllocationId> = self.leaving.iter().map(|&(_, allocation)| allocation).collect();
        // Amid many preemptions, each would pay for all the others. So nodes that are nominated to the brim are left
        // out.
        if allocations.len() > MANY_LEAVING {
            let mut rooms = HashMap::default();
            for Allocation { node, load, .. } in allocations.iter().map(|&allocation| &self.allocations[allocation]) {
                if self.cluster[*node].free.iter().any(|(_, free)| free < 0) {
                    rooms.entry(*node).or_insert_with(|| self.cluster[*node].free.clone()).add(&load.request, 1);
                }
            }
            let sets = &self.pod_sets_table.pod_sets(assignment.sets_id).sets;
            let is_useful = |room: &Room| sets.iter().any(|pod_set| room.fits(&pod_set.load.request));
            allocations.retain(|&allocation| rooms.get(&self.allocations[allocation].node).is_none_or(is_useful));
        }
        allocations.retain(|allocation| !is_kept(allocation));
        allocations
    }

    /// Victims are first sought among the users of the quota that is short, and only then of all that the gang needs.
    fn search(
        &mut self,
        preemptor: &AttemptContext,
        assignment: &FlavorAssignment,
        may_use_leaving_room: bool,
        effort: &mut Effort,
    ) -> Result<Vec<EvictionUnit>, Lack> {
        let queue = preemptor.key.queue;
        let total = &assignment.total;
        let short: Vec<_> = self.quotas.shortages(queue, total).map(|shortage| shortage.pair).collect();
        let mut tiers = vec![total.only(|pair, _| short.contains(&pair)), total.clone()];
        tiers.dedup();
        let mut lack = Lack::default();
        let shares = self.shares_with(preemptor, total);
        for contested in tiers.iter().filter(|tier| !tier.is_empty()) {
            let gangs = self.candidates(preemptor, total, contested, &shares);
            if let Some(victims) = self.search_shortlists(preemptor, assignment, &gangs, contested, effort) {
                return Ok(victims);
            }
            let units = self.units(&gangs, total, contested);
            // With nobody to evict, the gang waits for room that is coming like any other.
            if units.is_empty() && !may_use_leaving_room {
                break;
            }
            let mut search = Search::new(self, preemptor, assignment, units, effort);
            let is_small = search.units.len() <= CHECKED_FIRST;
            let mut unresolvable = is_small.then(|| search.lack()).flatten();
            if unresolvable.is_none() {
                if let Some(victims) = Pass::all(&search).into_iter().find_map(|pass| search.run(pass)) {
                    return Ok(victims);
                }
                unresolvable = (!is_small).then(|| search.lack()).flatten();
            }
            drop(search);
            lack = unresolvable.unwrap_or_else(|| {
                self.lack_of_anything(preemptor, assignment, gangs.iter().any(|candidate| candidate.queue != queue))
            });
            if lack.is_of_quota {
                break;
            }
        }
        Err(lack)
    }

    /// Marks the victims' allocations as being left, and gives all allocations that the gang has to wait for.
    pub(super) fn evict_victims(&mut self, by: GangId, victim_set: VictimSet) -> (Vec<Victim>, Vec<AllocationId>) {
        let awaited = victim_set.allocations();
        let mut victims = IndexMap::<GangId, Victim>::default();
        for EvictionUnit { gang, allocations, class, .. } in victim_set.units {
            let victim = Victim { gang, pods: Vec::new(), entire_gang: false, reason: class.reason };
            let victim = victims.entry(gang).or_insert(victim);
            victim.entire_gang |= class.entire_gang;
            let staying = allocations
                .iter()
                .map(|&allocation| &self.allocations[allocation])
                .filter(|allocation| allocation.leaves_by.is_none());
            for pod in staying.filter_map(|allocation| allocation.pod).collect::<Vec<_>>() {
                self.set_leaving(pod, Time(i64::MAX), false);
                victim.pods.push(pod);
            }
        }
        for victim in victims.values() {
            if victim.entire_gang {
                self.give_up_holds(victim.gang);
                self.requeue(victim.gang);
            }
            self.note_preempted_by(victim.gang, by);
        }
        let awaited: Vec<_> =
            awaited.into_iter().filter(|&allocation| self.allocations.get(allocation).is_some()).collect();
        for &allocation in awaited.iter() {
            self.set_usage_scope(allocation, UsageScope::Now);
        }
        (victims.into_values().collect(), awaited)
    }
}
