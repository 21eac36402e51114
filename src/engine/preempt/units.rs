//! Candidates as the search sees them: what can go at once, in which class, and at what loss.

use super::candidates::{Candidate, Ground};
use crate::engine::Engine;
use crate::engine::amounts::PODS;

use crate::engine::quota::{QueueId, Sum};
use crate::engine::residents::{Resident, SeatId};
use crate::model::{Amount, GangId, Tenancy, Time};

/// Any loss in a lower class is preferred to any in a higher one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub ground: Ground,
    pub(super) queue_priority: i32,
    pub(super) priority: i32,
    pub(super) bare: bool,
    pub whole: bool,
}

/// A whole gang, or one of its members if it can spare any.
#[derive(Clone)]
pub struct Unit {
    pub gang: GangId,
    pub queue: QueueId,
    pub seats: Vec<SeatId>,
    pub class: Class,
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
    pub(in crate::engine) fn units(&self, gangs: &[Candidate], total: &Sum, contested: &Sum) -> Vec<Unit> {
        let mut units = Vec::new();
        for &Candidate { gang, queue, ground } in gangs {
            if let Some(terms) = &self.tenants.all[gang].terms {
                self.add_units(&mut units, gang, terms, (queue, ground), contested);
            }
        }
        let is_for_room = |unit: &Unit| {
            contested == total
                && matches!(unit.class.ground, Ground::InQueue | Ground::Backfill | Ground::Claim)
                && !unit.seats.is_empty()
        };
        units.retain(|unit| !unit.uses.is_empty() || is_for_room(unit));
        units
    }

    pub(super) fn millis_at_stake(&self, resident: &Resident, terms: &Tenancy) -> Amount {
        self.now.since(resident.since.max(terms.checkpoint.unwrap_or(resident.since))).as_millis() as Amount + 1
    }

    pub(in crate::engine) fn add_units(
        &self,
        units: &mut Vec<Unit>,
        gang: GangId,
        terms: &Tenancy,
        (queue, ground): (QueueId, Ground),
        contested: &Sum,
    ) {
        let unit = |seats: Vec<SeatId>, whole| {
            let class = Class {
                ground,
                queue_priority: self.quotas[queue].spec.priority,
                priority: terms.priority,
                bare: terms.bare,
                whole,
            };
            let mut unit =
                Unit { gang, queue, seats, class, size: 0, work: 1, queued: terms.queued, uses: Sum::default() };
            for resident in unit.seats.iter().map(|&seat| &self.residents[seat]) {
                let size = self.dominant_share(resident);
                let is_working = resident.pod.is_some() && resident.leaves_by.is_none();
                unit.size += size;
                unit.work += if is_working { size.saturating_mul(self.millis_at_stake(resident, terms)) } else { 0 };
                if let Some(bill) = resident.bill.as_ref().filter(|_| !contested.is_empty()) {
                    unit.uses.add(&bill.sum.only(|pair, _| contested.get(pair) > 0), 1);
                }
            }
            unit
        };
        let seats = || self.tenants.all[gang].seats.iter().copied().filter(|&seat| !self.residents[seat].is_foreign);
        let is_spare = |seat: &SeatId| {
            let resident = &self.residents[*seat];
            resident.pod.is_some() && resident.leaves_by.is_none() && terms.role_surplus.get(&resident.role) != Some(&0)
        };
        if terms.surplus > 0 {
            units.extend(seats().filter(is_spare).map(|seat| unit(vec![seat], false)));
        }
        // A pod that has overstayed its grace period frees nothing by being evicted again.
        units.push(unit(
            seats().filter(|&seat| self.residents[seat].leaves_by.is_none_or(|by| by > self.now)).collect(),
            true,
        ));
    }

    pub(super) fn dominant_share(&self, resident: &Resident) -> Amount {
        let requests = resident.seat.load.request.iter().filter(|(resource, _)| *resource != PODS);
        let share = |(resource, amount): (_, Amount)| {
            amount.saturating_mul(1_000_000_000) / self.cluster.capacity.get(resource).max(amount)
        };
        requests.map(share).max().unwrap_or(0).max(1)
    }
}
