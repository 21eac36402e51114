//! The donors' gangs as a hero's plan sees them, and what taking some of them does to each donor.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::donors::{Donors, FULL};
use super::nominal::Entitlement;
use super::{HeroRequest, HeroVictim, Purpose};
use crate::engine::Engine;
use crate::engine::placement::slot_count::SlotCount;
use crate::engine::preemption::{Budgets, Candidate, EvictionUnit, PreemptionReason};
use crate::engine::state::allocations::AllocationId;
use crate::engine::state::quota::Sum;
use crate::engine::state::transaction::{Extent, Transaction};
use crate::model::{Amount, GangId, HashMap, HashSet, Name, Time};

/// Whom a search may take. Each is tried only if those before it found nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    /// Preemptible gangs on the policy's own nodes.
    Backfilled,
    /// Those, and the victims of the plan so far.
    Chosen,
    /// Whoever hasn't asked to be spared, within disruption budgets.
    Polite,
    Anyone,
}

/// The least is the best: the donors' levels from the lowest up, and then the work that is lost.
pub type Score = (Reverse<Vec<Amount>>, Amount);

pub struct HeroCandidate {
    pub donor: usize,
    /// The first pass that may take it.
    pub pass: Pass,
    pub is_preemptible: bool,
    /// Of the main resource.
    pub amount: Amount,
    /// What it uses of each of its donor's floors.
    toward_floors: SmallVec<[Amount; 1]>,
    pub is_taken: bool,
}

/// An allocation, its gang's unit, and its own if it can go singly.
#[derive(Clone, Copy)]
pub struct NodeVictim {
    pub allocation: AllocationId,
    pub whole: usize,
    pub single: Option<usize>,
}

/// Dropping it gives everything back.
pub struct HeroVictimSearch<'a> {
    pub tx: Transaction<'a>,
    pub donors: &'a Donors,
    pub units: Vec<EvictionUnit>,
    pub candidates: Vec<HeroCandidate>,
    /// By node, the cheapest for its size first.
    pub node_victims: Vec<Vec<NodeVictim>>,
    /// By donor, what stays of the main resource, as far as that counts for its level.
    used: Vec<Amount>,
    /// By donor, what stays in the flavor and resource of each of its floors.
    toward_floors: Vec<Vec<Amount>>,
    pub slot_count: SlotCount,
    pub pass: Pass,
    /// While it is set, preemptible gangs are taken first wherever they are, since they will run on.
    pub is_for_spares: bool,
    pub heeds_floors: bool,
    budgets: Budgets,
    members_taken: HashMap<(GangId, Option<Name>), u32>,
    at: Time,
}

impl<'a> HeroVictimSearch<'a> {
    pub fn new(engine: &'a mut Engine, donors: &'a Donors, request: &HeroRequest<'_>) -> HeroVictimSearch<'a> {
        let used = vec![Default::default(); donors.list.len()];
        let node_victims = vec![Vec::new(); engine.cluster.slots()];
        let (units, candidates, slot_count, budgets, members_taken) = Default::default();
        let pass = Pass::Backfilled;
        let is_for_spares = false;
        let heeds_floors = true;
        let at = request.at;
        let mut search = HeroVictimSearch {
            tx: engine.begin(),
            donors,
            units,
            candidates,
            node_victims,
            used,
            toward_floors: donors.list.iter().map(|donor| vec![0; donor.floors.len()]).collect(),
            slot_count,
            pass,
            is_for_spares,
            heeds_floors,
            budgets,
            members_taken,
            at,
        };
        let candidates = search.survey(request);
        search.list_candidates(&candidates, request);
        search
    }

    /// Counts what each donor uses, and removes what ends in time, as far as that leaves the donor its floor.
    fn survey(&mut self, request: &HeroRequest<'_>) -> Vec<(Candidate, usize)> {
        let places: HashMap<_, _> =
            self.donors.list.iter().zip(0..).map(|(donor, place)| (donor.queue, place)).collect();
        let mut candidates = Vec::new();
        let mut ending = Vec::new();
        let engine = &*self.tx;
        let reservation = self.tx.hero_reservations.get(request.name);
        for (gang, admitted_gang) in &engine.admitted_gangs.all {
            let Some((queue, terms)) =
                admitted_gang.queue.zip(admitted_gang.terms.as_ref()).filter(|(_, terms)| terms.hero.is_none())
            else {
                continue;
            };
            let Some(&donor) = places.get(&queue) else { continue };
            // A stuck pod still fills its donor's share. If that were ignored, reclaim would evict once more to even it
            // out.
            for stuck in admitted_gang
                .allocations
                .iter()
                .map(|&allocation| &engine.allocations[allocation])
                .filter(|allocation| allocation.leaves_by.is_some_and(|by| by <= engine.now))
            {
                self.used[donor] += stuck.load.request.get(self.donors.main);
            }
            if admitted_gang.staying == 0 {
                continue;
            }
            let allocations = || {
                admitted_gang
                    .allocations
                    .iter()
                    .map(|&allocation| &engine.allocations[allocation])
                    .filter(|allocation| allocation.leaves_by.is_none())
            };
            for allocation in allocations() {
                let is_near = allocation
                    .charge
                    .as_ref()
                    .is_none_or(|charge| charge.flavors.iter().all(|flavor| self.donors.flavors.contains(flavor)));
                if is_near {
                    self.used[donor] += allocation.load.request.get(self.donors.main);
                }
                for (used, floor) in self.toward_floors[donor].iter_mut().zip(&self.donors.list[donor].floors) {
                    *used += floor.used_by(allocation);
                }
            }
            if request.at > engine.now
                && allocations().all(|allocation| engine.declared_end(allocation).is_some_and(|end| end <= request.at))
            {
                let is_inside = allocations()
                    .any(|allocation| reservation.is_some_and(|reservation| reservation.has(allocation.node)));
                ending.push((!is_inside, gang, donor));
            } else if !(terms.immune
                || request.only_waits && allocations().any(|allocation| allocation.is_long_running))
            {
                candidates.push((Candidate { gang, queue, reason: PreemptionReason::InQueue }, donor));
            }
        }
        ending.sort_by_key(|(is_outside, ..)| *is_outside);
        for (is_outside, gang, donor) in ending {
            let allocations = self.tx.admitted_gangs.all[gang].allocations.clone();
            let is_spare = |(floor, used): (&Entitlement, Amount)| {
                used > floor.amount
                    || allocations.iter().all(|&allocation| floor.used_by(&self.tx.allocations[allocation]) == 0)
            };
            if !is_outside || self.floors_of(donor).all(is_spare) {
                for allocation in allocations {
                    self.set_removed(allocation, donor, true);
                }
            }
        }
        candidates
    }

    fn list_candidates(&mut self, candidates: &[(Candidate, usize)], request: &HeroRequest<'_>) {
        let engine = &*self.tx;
        let none = Sum::default();
        let reservation = engine.hero_reservations.get(request.name);
        self.units.reserve(candidates.len());
        self.candidates.reserve(candidates.len());
        for (candidate, donor) in candidates {
            let Some(terms) = &engine.admitted_gangs.all[candidate.gang].terms else { continue };
            let first = self.units.len();
            engine.add_units(&mut self.units, candidate.gang, terms, (candidate.queue, candidate.reason), &none);
            self.units.pop_if(|whole| whole.allocations.is_empty());
            let Some(whole) = self.units.len().checked_sub(1).filter(|whole| *whole >= first) else { continue };
            let allocation_of = |allocation: &AllocationId| &engine.allocations[*allocation];
            let is_inside = || {
                self.units[whole].allocations.iter().any(|allocation| {
                    reservation.is_some_and(|reservation| reservation.has(allocation_of(allocation).node))
                })
            };
            let pass = if terms.backfill.preemptible && is_inside() {
                Pass::Backfilled
            } else if request.chosen.contains(&candidate.gang) {
                Pass::Chosen
            } else if !terms.protected {
                Pass::Polite
            } else {
                Pass::Anyone
            };
            for unit in &self.units[first..] {
                let amount = unit
                    .allocations
                    .iter()
                    .map(|allocation| allocation_of(allocation).load.request.get(self.donors.main))
                    .sum();
                let used = |floor: &Entitlement| -> Amount {
                    unit.allocations.iter().map(|&allocation| floor.used_by(&engine.allocations[allocation])).sum()
                };
                self.candidates.push(HeroCandidate {
                    donor: *donor,
                    pass,
                    is_preemptible: terms.backfill.preemptible,
                    amount,
                    toward_floors: self.donors.list[*donor].floors.iter().map(used).collect(),
                    is_taken: false,
                });
            }
            let mut singles = (first..whole).peekable();
            for &allocation in &self.units[whole].allocations {
                let single = singles.next_if(|&unit| self.units[unit].allocations[0] == allocation);
                self.node_victims[allocation_of(&allocation).node.slot()].push(NodeVictim {
                    allocation,
                    whole,
                    single,
                });
            }
        }
        let rate = |victim: &NodeVictim| {
            Some(&self.units[victim.single.unwrap_or(victim.whole)]).map(|unit| unit.work / unit.size.max(1))
        };
        for node_victims in self.node_victims.iter_mut() {
            node_victims.sort_by_cached_key(rate);
        }
        self.budgets = Budgets::new(engine, &self.units);
    }

    fn set_removed(&mut self, allocation: AllocationId, donor: usize, is_taken: bool) {
        let changes = self.tx.set_removed(allocation, Extent::Room, is_taken);
        let allocated = &self.tx.allocations[allocation];
        if changes && allocated.leaves_by.is_none() {
            let sign = if is_taken { -1 } else { 1 };
            self.used[donor] += sign * allocated.load.request.get(self.donors.main);
            for (used, floor) in self.toward_floors[donor].iter_mut().zip(&self.donors.list[donor].floors) {
                *used += sign * floor.used_by(allocated);
            }
            self.budgets.spend(allocation, if is_taken { 1 } else { -1 });
        }
        self.slot_count.recount(allocated.node, &self.tx.cluster);
    }

    /// Takes a unit, or gives it back, whatever the rules say.
    pub fn take(&mut self, index: usize, is_taken: bool) {
        self.candidates[index].is_taken = is_taken;
        for place in 0..self.units[index].allocations.len() {
            self.set_removed(self.units[index].allocations[place], self.candidates[index].donor, is_taken);
        }
        let unit = &self.units[index];
        if !unit.class.entire_gang {
            for role in [None, Some(self.tx.allocations[unit.allocations[0]].role.clone())] {
                let count = self.members_taken.entry((unit.gang, role)).or_default();
                *count = if is_taken { *count + 1 } else { *count - 1 };
            }
        }
    }

    pub fn take_all(&mut self, units: &[usize], is_taken: bool) {
        for &unit in units.iter() {
            self.take(unit, is_taken);
        }
    }

    pub fn is_open(&self, index: usize) -> bool {
        let candidate = &self.candidates[index];
        !candidate.is_taken && (candidate.pass <= self.pass || self.is_for_spares && candidate.is_preemptible)
    }

    /// How many more members its gang can lose like this one, and still have its minimum.
    pub fn surplus_of(&self, single: usize) -> u32 {
        let unit = &self.units[single];
        let terms = self.tx.admitted_gangs.all[unit.gang].terms.as_ref();
        let role = &self.tx.allocations[unit.allocations[0]].role;
        let left =
            |most: u32, role| most.saturating_sub(self.members_taken.get(&(unit.gang, role)).copied().unwrap_or(0));
        let of_role = terms.and_then(|terms| terms.role_surplus.get(role)).map(|&most| left(most, Some(role.clone())));
        terms.map_or(0, |terms| left(terms.surplus, None)).min(of_role.unwrap_or(u32::MAX))
    }

    /// Whether its donor would still have its floors of the main resource.
    pub fn is_above_floor(&self, index: usize) -> bool {
        let candidate = &self.candidates[index];
        let is_kept = |((floor, used), &lost): ((&Entitlement, Amount), &Amount)| {
            floor.resource != self.donors.main || lost == 0 || used - lost >= floor.amount
        };
        !self.heeds_floors || self.floors_of(candidate.donor).zip(&candidate.toward_floors).all(is_kept)
    }

    /// Takes the unit if the rules allow it, and says whether it did.
    pub fn try_take(&mut self, index: usize) -> bool {
        let unit = &self.units[index];
        let donor = self.candidates[index].donor;
        let is_gone = || self.tx.allocations[unit.allocations[0]].removals > 0;
        if !self.is_open(index) || !unit.class.entire_gang && (is_gone() || self.surplus_of(index) == 0) {
            return false;
        }
        let before = self.toward_floors[donor].clone();
        let were_kept = self.budgets.are_kept();
        self.take(index, true);
        let is_kept = |((floor, after), before): ((&Entitlement, Amount), Amount)| after >= before.min(floor.amount);
        let is_allowed = (!self.heeds_floors || self.floors_of(donor).zip(before).all(is_kept))
            && (self.pass != Pass::Polite || self.budgets.are_kept() || !were_kept);
        if !is_allowed {
            self.take(index, false);
        }
        is_allowed
    }

    pub fn has_budgets(&self) -> bool {
        !self.budgets.is_empty()
    }

    /// Each with what the donor still uses of its flavor and resource.
    pub fn floors_of(&self, donor: usize) -> impl Iterator<Item = (&Entitlement, Amount)> {
        self.donors.list[donor].floors.iter().zip(self.toward_floors[donor].iter().copied())
    }

    /// The donor's level if it lost so much more.
    pub fn level(&self, donor: usize, less: Amount) -> Amount {
        self.donors.list[donor].level(self.donors.main, self.used[donor] - less)
    }

    /// What the donor can lose before it is below the level.
    pub fn above(&self, donor: usize, level: Amount) -> Amount {
        let giver = &self.donors.list[donor];
        let main = self.donors.main;
        (self.used[donor] - giver.floor.get(main) - giver.span(main).saturating_mul(level) / FULL).max(0)
    }

    /// Of these units, which are taken. Scores compare if they are over the same donors.
    pub fn score(&self, units: &[usize], donors: &[usize]) -> Score {
        let mut levels: Vec<Amount> = donors.iter().map(|&donor| self.level(donor, 0)).collect();
        levels.sort_unstable();
        (Reverse(levels), units.iter().map(|&unit| self.units[unit].work).fold(0, Amount::saturating_add))
    }

    /// The gangs of these units, in the order in which they were taken.
    pub fn victims(&self, units: &[usize]) -> Vec<HeroVictim> {
        let going = || units.iter().filter(|&&unit| !(self.is_for_spares && self.candidates[unit].is_preemptible));
        let backfilled: HashSet<GangId> = going()
            .filter(|&&unit| self.candidates[unit].pass == Pass::Backfilled)
            .map(|&unit| self.units[unit].gang)
            .collect();
        let purpose = if self.is_for_spares { Purpose::Spare } else { Purpose::Hero };
        let mut victims = self.tx.hero_victims(going().map(|&unit| &self.units[unit]), self.at, purpose);
        for victim in victims.iter_mut() {
            victim.is_backfilled = backfilled.contains(&victim.gang);
        }
        victims
    }
}
