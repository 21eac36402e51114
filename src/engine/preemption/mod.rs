//! Finds the victims for a gang that has no quota or no place, and proves that it has both without them.
//!
//! - `search` is the search itself, over `units` and within `budgets`. `upper_bound` cuts its exact part short.
//! - For a gang in a queue, `candidates` lists what the queue's policy allows at all, `rules` says whether one more may
//!   go, and `least_loss` chooses. `shortlist` picks the few that a small gang tries first, and `requeue` says what to
//!   wait for if there are no victims.
//! - `patience` weighs a set of victims against waiting, and `reach` says whom a gang could evict, without a search.
//! - `rivals` finds the waiting gang that would take the cleared room at once.
//! - `unmanaged` is the policy for an extender. A hero's is in `engine/hero`.

mod budgets;
mod candidates;
mod cycles;
mod fair;
mod least_loss;
mod patience;
mod reach;
mod requeue;
mod rivals;
mod rules;
mod search;
mod shortlist;
mod units;
mod unmanaged;
mod upper_bound;

pub use budgets::Budgets;
pub use candidates::{Candidate, PreemptionReason, permits_terms};
pub use cycles::note_preempted_by;
pub use patience::is_worth_waiting;
pub use reach::EvictionReach;
pub use rivals::rival_for_room;
pub use search::{BestVictims, VictimPolicy, VictimSearch};
pub use units::{EvictionUnit, add_units};
pub use unmanaged::find_unmanaged_victims;
pub use upper_bound::UpperBound;

use self::candidates::{find_candidates, own_candidates, shares_with};
use self::least_loss::{lack_without_all, run_pass};
use self::requeue::{Shortfall, conditions_for_victims, lack_of_anything, reaches_other_queues};
use self::rules::{Pass, QueuePolicy};
use self::shortlist::search_shortlists;
use self::units::units_of;
use super::Effort;
use super::queue::{Attempt, FlavorAssignment, RequeueCondition, RequeueSignal, SchedulingQueue, is_possible};
use super::state::{Allocation, AllocationId, Room, State};
use crate::model::{HashMap, Victims};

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
        self.evicted().chain(self.leaving.iter().copied()).collect()
    }

    /// Without those that were leaving anyway.
    pub fn evicted(&self) -> impl Iterator<Item = AllocationId> {
        self.units.iter().flat_map(|unit| &unit.allocations).copied()
    }

    pub fn takes_from_own_queue(&self) -> bool {
        self.units.iter().any(|unit| unit.class.reason == PreemptionReason::InQueue)
    }
}

/// On failure, it gives the requeue conditions under which the gang's prospects improve.
pub fn find_victims(
    state: &mut State,
    pending: &mut SchedulingQueue,
    preemptor: &Attempt,
    assignment: &FlavorAssignment,
    effort: &mut Effort,
) -> Result<VictimSet, Vec<RequeueCondition>> {
    let queue = preemptor.key.queue;
    let total = &assignment.total;
    let policy = state.quotas[queue].spec.preemption;
    let has_others = preemptor.evicts_backfilled || preemptor.reclaim.is_some();
    if policy.within == Victims::Never && policy.reclaim == Victims::Never && !has_others {
        return Err(Vec::new());
    }
    let has_own = own_candidates(state, preemptor).next().is_some();
    // The room that is coming may be this gang's: from its own victims, or from those of before a restart.
    let may_use_leaving_room =
        preemptor.is_nominated || state.lost_nominations_until > state.now && !state.leaving.is_empty();
    let reaches_out = reaches_other_queues(state, pending, preemptor, total);
    let mut lack = Shortfall::default();
    if has_own || may_use_leaving_room || reaches_out || has_others {
        if !is_possible(state, pending, queue, assignment) {
            return Err(vec![pending.after_rise(state, RequeueSignal::Nodes, 1)]);
        }
        let leaving = room_that_is_coming(state, assignment);
        match search_tiers(state.begin().remove(&leaving), pending, preemptor, assignment, may_use_leaving_room, effort)
        {
            Ok(units) => return Ok(VictimSet { units, leaving }),
            Err(lacking) => lack = lacking,
        }
    }
    let mut conditions = conditions_for_victims(state, pending, preemptor, total, has_own, &lack);
    conditions.extend(lack.signals.into_iter().map(|(signal, rise)| pending.after_rise(state, signal, rise)));
    Err(conditions)
}

pub fn room_that_is_coming(state: &State, assignment: &FlavorAssignment) -> Vec<AllocationId> {
    let is_kept = |&Allocation { gang, node, .. }: &Allocation| {
        let is_policys = |policy| state.reservations.of_policy(policy).has(node);
        gang.and_then(|gang| state.terms_of(gang))
            .is_some_and(|terms| terms.keeps_room || terms.hero.iter().any(is_policys))
    };
    let mut allocations: Vec<AllocationId> = state.leaving.iter().map(|&(_, allocation)| allocation).collect();
    // Amid many preemptions, each would pay for all the others. So nodes that are nominated to the brim are left
    // out.
    if allocations.len() > MANY_LEAVING {
        let mut rooms = HashMap::default();
        for Allocation { node, load, .. } in state.allocations.each(&allocations) {
            if state.cluster[*node].free.iter().any(|(_, free)| free < 0) {
                rooms.entry(*node).or_insert_with(|| state.cluster[*node].free.clone()).add(&load.request, 1);
            }
        }
        let sets = &assignment.pod_sets.sets;
        let is_useful = |room: &Room| sets.iter().any(|pod_set| room.fits(&pod_set.load.request));
        allocations.retain(|&allocation| rooms.get(&state.allocations[allocation].node).is_none_or(is_useful));
    }
    allocations.retain(|&id| !is_kept(&state.allocations[id]));
    allocations
}

/// Victims are first sought among the users of the quota that is short, and only then of all that the gang needs.
fn search_tiers(
    state: &mut State,
    pending: &mut SchedulingQueue,
    preemptor: &Attempt,
    assignment: &FlavorAssignment,
    may_use_leaving_room: bool,
    effort: &mut Effort,
) -> Result<Vec<EvictionUnit>, Shortfall> {
    let queue = preemptor.key.queue;
    let total = &assignment.total;
    let short: Vec<_> = state.quotas.shortages(queue, total).map(|shortage| shortage.pair).collect();
    let mut tiers = vec![total.only(|pair, _| short.contains(&pair)), total.clone()];
    tiers.dedup();
    let mut lack = Shortfall::default();
    let shares = shares_with(state, preemptor, total);
    for contested in tiers.iter().filter(|tier| !tier.is_empty()) {
        let gangs = find_candidates(state, preemptor, total, contested, &shares);
        if let Some(victims) = search_shortlists(state, preemptor, assignment, &gangs, contested, effort) {
            return Ok(victims);
        }
        let units = units_of(state, preemptor, &gangs, total, contested);
        // With nobody to evict, the gang waits for room that is coming like any other.
        if units.is_empty() && !may_use_leaving_room {
            break;
        }
        let mut search = QueuePolicy::search(state, preemptor, assignment, units);
        let is_small = search.units.len() <= CHECKED_FIRST;
        let mut unresolvable = is_small.then(|| lack_without_all(pending, &mut search)).flatten();
        if unresolvable.is_none() {
            if let Some(victims) = Pass::all(&search).into_iter().find_map(|pass| run_pass(&mut search, pass, effort)) {
                return Ok(victims);
            }
            unresolvable = (!is_small).then(|| lack_without_all(pending, &mut search)).flatten();
        }
        drop(search);
        lack = unresolvable.unwrap_or_else(|| lack_of_anything(state, pending, preemptor, assignment));
        let has_foreign = preemptor.reclaim.is_none() && gangs.iter().any(|candidate| candidate.queue != queue);
        // Victims that are too young come of age without any change to the tree.
        let filter = &preemptor.victim_filter;
        let is_narrowed = filter.started_by.is_some() || filter.among.is_some() || !filter.spared.is_empty();
        if has_foreign
            && !is_narrowed
            && pending.classes[preemptor.class].reclaim_backoff.count_failure(state, state.quotas[queue].root)
        {
            // They were read with other queues' gangs as candidates.
            lack.signals.clear();
        }
        if lack.is_of_quota {
            break;
        }
    }
    Err(lack)
}
