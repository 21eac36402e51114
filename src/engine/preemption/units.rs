//! Candidates as the search sees them: what can go at once, in which class, and at what loss.

use super::candidates::{Candidate, PreemptionReason};
use crate::engine::Engine;
use crate::engine::state::amounts::PODS;

use crate::engine::state::allocations::{Allocation, AllocationId};
use crate::engine::state::quota::{QueueId, Sum};
use crate::model::{AdmissionTerms, Amount, GangId, Time};

/// Any loss in a lower class is preferred to any in a higher one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimClass {
    pub reason: PreemptionReason,
    pub(super) queue_priority: i32,
    pub(super) priority: i32,
    pub(super) bare: bool,
    pub entire_gang: bool,
}

/// A whole gang, or one of its members if it can spare any.
#[derive(Clone)]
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

impl Engine {
    /// If all that the gang needs is contested, gangs of its own queue may go for their room alone.
    pub(in crate::engine) fn units(&self, gangs: &[Candidate], total: &Sum, contested: &Sum) -> Vec<EvictionUnit> {
        let mut units = Vec::new();
        for &Candidate { gang, queue, reason } in gangs {
            if let Some(terms) = &self.admitted_gangs.all[gang].terms {
                self.add_units(&mut units, gang, terms, (queue, reason), contested);
            }
        }
        let is_for_room = |unit: &EvictionUnit| {
            contested == total
                && matches!(
                    unit.class.reason,
                    PreemptionReason::InQueue | PreemptionReason::Backfill | PreemptionReason::DonorReclaim
                )
                && !unit.allocations.is_empty()
        };
        units.retain(|unit| !unit.uses.is_empty() || is_for_room(unit));
        units
    }

    pub(super) fn millis_at_stake(&self, allocation: &Allocation, terms: &AdmissionTerms) -> Amount {
        self.now.since(allocation.since.max(terms.checkpoint.unwrap_or(allocation.since))).as_millis() as Amount + 1
    }

    pub(in crate::engine) fn add_units(
        &self,
        units: &mut Vec<EvictionUnit>,
        gang: GangId,
        terms: &AdmissionTerms,
        (queue, reason): (QueueId, PreemptionReason),
        contested: &Sum,
    ) {
        let unit = |allocations: Vec<AllocationId>, whole| {
            let class = VictimClass {
                reason,
                queue_priority: self.quotas[queue].spec.priority,
                priority: terms.priority,
                bare: terms.bare,
                entire_gang: whole,
            };
            let mut unit = EvictionUnit {
                gang,
                queue,
                allocations,
                class,
                size: 0,
                work: 1,
                queued: terms.queued,
                uses: Sum::default(),
            };
            for allocation in unit.allocations.iter().map(|&allocation| &self.allocations[allocation]) {
                let size = self.dominant_share(allocation);
                let is_working = allocation.pod.is_some() && allocation.leaves_by.is_none();
                unit.size += size;
                unit.work += if is_working { size.saturating_mul(self.millis_at_stake(allocation, terms)) } else { 0 };
                if let Some(charge) = allocation.charge.as_ref().filter(|_| !contested.is_empty()) {
                    unit.uses.add(&charge.sum.only(|pair, _| contested.get(pair) > 0), 1);
                }
            }
            unit
        };
        let allocations = || {
            self.admitted_gangs.all[gang]
                .allocations
                .iter()
                .copied()
                .filter(|&allocation| !self.allocations[allocation].is_foreign)
        };
        let is_spare = |allocation: &AllocationId| {
            let allocation = &self.allocations[*allocation];
            allocation.pod.is_some()
                && allocation.leaves_by.is_none()
                && terms.role_surplus.get(&allocation.role) != Some(&0)
        };
        if terms.surplus > 0 {
            units.extend(allocations().filter(is_spare).map(|allocation| unit(vec![allocation], false)));
        }
        // A pod that has overstayed its grace period frees nothing by being evicted again.
        units.push(unit(
            allocations()
                .filter(|&allocation| self.allocations[allocation].leaves_by.is_none_or(|by| by > self.now))
                .collect(),
            true,
        ));
    }

    pub(super) fn dominant_share(&self, allocation: &Allocation) -> Amount {
        let requests = allocation.load.request.iter().filter(|(resource, _)| *resource != PODS);
        let share = |(resource, amount): (_, Amount)| {
            amount.saturating_mul(1_000_000_000) / self.cluster.capacity.get(resource).max(amount)
        };
        requests.map(share).max().unwrap_or(0).max(1)
    }
}
