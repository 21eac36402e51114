//! Candidates as the search sees them: what can go at once, in which class, and at what loss.

use std::collections::BTreeSet;

use super::Candidate;
use crate::engine::PreemptionReason;
use crate::engine::queue::{Attempt, VictimFilter};
use crate::engine::state::{Allocation, AllocationId, PODS, QueueId, ResourceId, State, Sum};
use crate::model::{AdmissionTerms, Amount, GangId, PodId, Time};

/// The order of victims, field by field: any loss in a lower class is preferred to any in a higher one. Within a class,
/// the least lost work decides. Disruption budgets come before all that, in `rules`, and fair sharing is in `fair`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimClass {
    pub reason: PreemptionReason,
    /// Others have been evicted for its room, and it has yet to start there.
    is_cleared: bool,
    pub(super) queue_priority: i32,
    pub(super) priority: i32,
    pub(super) bare: bool,
    pub entire_gang: bool,
}

impl VictimClass {
    pub(super) fn of(state: &State, candidate: Candidate, terms: &AdmissionTerms, entire_gang: bool) -> VictimClass {
        let Candidate { gang, queue, reason } = candidate;
        // In its own queue, a higher priority takes nominated room before it evicts anybody, as in kube-scheduler.
        let is_cleared =
            reason != PreemptionReason::InQueue && state.admitted.all[gang].has_evicted && state.holds(gang) > 0;
        let queue_priority = state.quotas[queue].spec.priority;
        VictimClass { reason, is_cleared, queue_priority, priority: terms.priority, bare: terms.bare, entire_gang }
    }
}

/// A whole gang, or one of its members if it can spare any.
#[derive(Clone, Default)]
pub struct EvictionUnit {
    pub gang: GangId,
    pub queue: QueueId,
    pub allocations: Vec<AllocationId>,
    pub class: VictimClass,
    /// Its dominant share of the cluster, in billionths.
    pub size: Amount,
    /// Its size times the milliseconds that it would have to run again.
    pub work: Amount,
    pub queued: (Time, u64),
    /// What it takes of the quota that is contested.
    pub uses: Sum,
}

impl EvictionUnit {
    /// When the first of its pods began its work, unless it only has room held for it.
    pub fn started(&self, state: &State) -> Option<Time> {
        let working = state.allocations.each(&self.allocations).filter(|allocation| allocation.is_working());
        working.map(|allocation| allocation.since).min()
    }

    pub fn passes(&self, state: &State, filter: &VictimFilter) -> bool {
        let is_young =
            |latest: Time| self.class.reason != PreemptionReason::Backfill && self.started(state) > Some(latest);
        let is_listed = |pods: &BTreeSet<PodId>| {
            let mut allocations = state.allocations.each(&self.allocations);
            !self.class.entire_gang
                && allocations.all(|allocation| allocation.pod.is_some_and(|pod| pods.contains(&pod)))
        };
        !filter.started_by.is_some_and(is_young)
            && !self.allocations.iter().any(|allocation| filter.spared.contains(allocation))
            && filter
                .among
                .as_ref()
                .is_none_or(|among| among.get(&self.gang).is_some_and(|pods| pods.as_ref().is_none_or(is_listed)))
    }
    /// A pod that is in no gang and no queue.
    pub fn lone(allocation: AllocationId) -> EvictionUnit {
        EvictionUnit {
            allocations: vec![allocation],
            class: VictimClass { entire_gang: true, ..VictimClass::default() },
            ..EvictionUnit::default()
        }
    }
}

/// If all that the gang needs is contested, gangs of its own queue may go for their room alone.
pub fn units_of(
    state: &State,
    preemptor: &Attempt,
    candidates: &[Candidate],
    total: &Sum,
    contested: &Sum,
) -> Vec<EvictionUnit> {
    use PreemptionReason::{Backfill, DonorReclaim, InQueue};
    let mut units = Vec::new();
    for &candidate in candidates {
        add_units(state, &mut units, candidate, contested);
    }
    let is_for_room =
        |unit: &EvictionUnit| contested == total && matches!(unit.class.reason, InQueue | Backfill | DonorReclaim);
    units.retain(|unit| !unit.uses.is_empty() || is_for_room(unit) && !unit.allocations.is_empty());
    units.retain(|unit| unit.passes(state, &preemptor.victim_filter));
    units
}

pub fn millis_at_stake(state: &State, allocation: &Allocation, terms: &AdmissionTerms) -> Amount {
    state.now.since(allocation.since.max(terms.checkpoint.unwrap_or(allocation.since))).as_millis() as Amount + 1
}

/// One for each member that the gang can spare, and then one for the whole gang.
pub fn add_units(state: &State, units: &mut Vec<EvictionUnit>, candidate: Candidate, contested: &Sum) {
    let Candidate { gang, queue, .. } = candidate;
    let Some(terms @ &AdmissionTerms { queued, .. }) = state.terms_of(gang) else { return };
    let unit = |allocations: Vec<AllocationId>, entire_gang| {
        let class = VictimClass::of(state, candidate, terms, entire_gang);
        let mut unit = EvictionUnit { gang, queue, allocations, class, size: 0, work: 1, queued, uses: Sum::default() };
        for allocation in state.allocations.each(&unit.allocations) {
            let size = dominant_share(state, allocation);
            unit.size += size;
            if allocation.is_working() {
                unit.work += size.saturating_mul(millis_at_stake(state, allocation, terms));
            }
            if let Some(charge) = allocation.charge.as_ref().filter(|_| !contested.is_empty()) {
                unit.uses.add(&charge.sum.only(|pair, _| contested.get(pair) > 0), 1);
            }
        }
        unit
    };
    let ids = || state.allocation_ids(gang).copied().filter(|&id| !state.allocations[id].is_foreign);
    if terms.surplus > 0 {
        let is_spare = |member: &Allocation| member.is_working() && terms.role_surplus.get(&member.role) != Some(&0);
        units.extend(ids().filter(|&id| is_spare(&state.allocations[id])).map(|id| unit(vec![id], false)));
    }
    // A pod that has overstayed its grace period frees nothing by being evicted again.
    units.push(unit(
        ids().filter(|&id| state.allocations[id].leaves_by.is_none_or(|by| by > state.now)).collect(),
        true,
    ));
}

pub fn dominant_share(state: &State, allocation: &Allocation) -> Amount {
    dominant_share_of(state, allocation.load.request.iter())
}

pub fn dominant_share_of(state: &State, requests: impl Iterator<Item = (ResourceId, Amount)>) -> Amount {
    let requests = requests.filter(|(resource, _)| *resource != PODS);
    let share = |(resource, amount): (_, Amount)| {
        amount.saturating_mul(1_000_000_000) / state.cluster.capacity.get(resource).max(amount)
    };
    requests.map(share).max().unwrap_or(0).max(1)
}
