//! The one search for victims. A policy says who may go, and its caller in which order and at what cost.
//!
//! Units are taken until the gang fits, all that it can do without are given back, and a bounded exact search
//! improves on that.

use super::{Budgets, EvictionUnit, UpperBound};
use crate::engine::placement::{PodSets, SlotCount, slot_count_for};
use crate::engine::state::{Allocation, FreedResources, State, Transaction};
use crate::model::{Amount, GangId, HashMap, Name};

/// What removing an allocation is taken to cost, in the solver's steps.
pub const STEPS_PER_ALLOCATION: u64 = 100;

pub trait VictimPolicy: Sized {
    const FREES: FreedResources;
    /// The exact search stops when the search as a whole has taken so many steps.
    const MAX_STEPS: u64 = u64::MAX;

    /// Takes the unit if the rules allow it, given those that are taken already, and says whether it did.
    fn try_take(search: &mut VictimSearch<'_, Self>, unit: usize) -> bool;

    /// An allocation of the unit has gone (`-1`) or come back (`1`).
    fn count(&mut self, _unit: usize, _allocation: &Allocation, _sign: Amount) {}
}

/// Dropping it gives everything back.
pub struct VictimSearch<'a, P> {
    pub tx: Transaction<'a>,
    pub policy: P,
    pub units: Vec<EvictionUnit>,
    pub is_taken: Vec<bool>,
    pub budgets: Budgets,
    /// The places that the gang has as things stand. It lacks none if they are not counted.
    pub slot_count: SlotCount,
    pub steps: u64,
    /// How many members have been taken singly: of each gang, and of each of its roles.
    members_taken: HashMap<(GangId, Option<Name>), u32>,
}

/// The best set so far, in an exact search.
pub struct BestVictims<C> {
    pub cost: Option<C>,
    pub set: Option<Vec<usize>>,
    pub tries: u32,
    pub upper_bound: Option<UpperBound>,
}

impl<'a, P: VictimPolicy> VictimSearch<'a, P> {
    pub fn new(state: &'a mut State, units: Vec<EvictionUnit>, policy: P) -> Self {
        VictimSearch {
            budgets: Budgets::new(state, &units),
            is_taken: vec![false; units.len()],
            steps: STEPS_PER_ALLOCATION * units.len() as u64,
            tx: state.begin(),
            policy,
            units,
            slot_count: SlotCount::default(),
            members_taken: HashMap::default(),
        }
    }

    /// Counts the places of equal pods from now on, and says whether they fit just if the count says so.
    pub fn count_places(&mut self, pod_sets: &PodSets) -> bool {
        let (slot_count, is_exact) = slot_count_for(&mut self.tx, pod_sets).unwrap_or_default();
        self.slot_count = slot_count;
        is_exact
    }

    pub fn allocations(&self, unit: usize) -> impl Iterator<Item = &Allocation> {
        self.tx.allocations.each(&self.units[unit].allocations)
    }

    /// The units that are whole gangs.
    pub fn wholes(&self) -> Vec<usize> {
        (0..self.units.len()).filter(|&unit| self.units[unit].class.entire_gang).collect()
    }

    /// Takes a unit, or gives it back, whatever the rules say.
    pub fn take(&mut self, index: usize, is_taken: bool) {
        let unit = &self.units[index];
        let sign = if is_taken { 1 } else { -1 };
        self.is_taken[index] = is_taken;
        self.steps += STEPS_PER_ALLOCATION * unit.allocations.len() as u64;
        for &id in &unit.allocations {
            if self.tx.set_removed(id, P::FREES, is_taken) {
                self.budgets.spend(id, sign.into());
                self.slot_count.recount(self.tx.allocations[id].node, &self.tx.cluster);
                self.policy.count(index, &self.tx.allocations[id], (-sign).into());
            }
        }
        if !unit.class.entire_gang {
            for role in [None, Some(self.tx.allocations[unit.allocations[0]].role.clone())] {
                let count = self.members_taken.entry((unit.gang, role)).or_default();
                *count = count.saturating_add_signed(sign);
            }
        }
    }

    pub fn take_all(&mut self, units: &[usize], is_taken: bool) {
        for &unit in units {
            self.take(unit, is_taken);
        }
    }

    /// Takes the unit if its gang can spare it and the policy allows it, and says whether it did.
    pub fn try_take(&mut self, unit: usize) -> bool {
        let EvictionUnit { class, allocations, .. } = &self.units[unit];
        let is_spare = || self.tx.allocations[allocations[0]].removals == 0 && self.surplus_of(unit) > 0;
        (class.entire_gang || is_spare()) && P::try_take(self, unit)
    }

    /// How many more members its gang can lose like this one, and still have its minimum.
    pub fn surplus_of(&self, single: usize) -> u32 {
        let EvictionUnit { gang, allocations, .. } = &self.units[single];
        let Some(terms) = self.tx.terms_of(*gang) else { return 0 };
        let role = &self.tx.allocations[allocations[0]].role;
        let left = |most: u32, role| most.saturating_sub(*self.members_taken.get(&(*gang, role)).unwrap_or(&0));
        let of_role = terms.role_surplus.get(role).map_or(u32::MAX, |&most| left(most, Some(role.clone())));
        left(terms.surplus, None).min(of_role)
    }

    /// Takes ever longer stretches of the order until the gang fits. If it never does, nothing stays taken.
    pub fn take_enough(&mut self, order: &[usize], fits: &mut impl FnMut(&mut Self) -> bool) -> Option<Vec<usize>> {
        let mut taken = Vec::new();
        let mut rest = order.iter().copied();
        loop {
            let before = taken.len();
            while taken.len() <= 2 * before
                && let Some(unit) = rest.next()
            {
                taken.extend(self.try_take(unit).then_some(unit));
            }
            if taken.len() == before {
                self.take_all(&taken, false);
                return None;
            }
            if fits(self) {
                return Some(taken);
            }
        }
    }

    /// Gives these units back if the gang fits without them, and says whether it did.
    pub fn spare(&mut self, units: &[usize], fits: &mut impl FnMut(&mut Self) -> bool) -> bool {
        self.take_all(units, false);
        let is_spared = fits(self);
        if !is_spared {
            self.take_all(units, true);
        }
        is_spared
    }

    /// Spares all that it can, and gives the rest, which stay taken. It tries the later ones first, and by halves, so
    /// that few victims among many candidates cost few trials.
    pub fn give_back(&mut self, units: &[usize], fits: &mut impl FnMut(&mut Self) -> bool) -> Vec<usize> {
        if self.spare(units, fits) {
            return Vec::new();
        }
        if units.len() <= 1 {
            return units.to_vec();
        }
        let (earlier, later) = units.split_at(units.len() / 2);
        let later = self.give_back(later, fits);
        [self.give_back(earlier, fits), later].concat()
    }

    /// Tries the sets of the pool that would cost less than the best so far. No set costs less than a part of it.
    pub fn improve<C: Ord>(
        &mut self,
        pool: &[usize],
        taken: &mut Vec<usize>,
        best: &mut BestVictims<C>,
        cost: &impl Fn(&Self, &[usize]) -> C,
        fits: &mut impl FnMut(&mut Self) -> bool,
    ) {
        let is_better = |best: &BestVictims<C>, cost: &C| best.cost.as_ref().is_none_or(|least| cost < least);
        let mut passed = 0;
        while let Some(&unit) = pool.get(passed)
            && best.tries > 0
            && self.steps < P::MAX_STEPS
            && best.upper_bound.as_ref().is_none_or(|bound| bound.is_enough(self))
        {
            passed += 1;
            taken.push(unit);
            let may_help = best.upper_bound.as_ref().is_none_or(|bound| bound.may_gain_from(self, unit));
            if may_help && is_better(best, &cost(self, taken)) && self.try_take(unit) {
                best.tries -= 1;
                match Some(cost(self, taken)).filter(|cost| is_better(best, cost)) {
                    Some(cost) if fits(self) => (best.cost, best.set) = (Some(cost), Some(taken.clone())),
                    Some(_) => self.improve(&pool[passed..], taken, best, cost, fits),
                    None => {}
                }
                self.take(unit, false);
            }
            taken.pop();
            if let Some(bound) = &mut best.upper_bound {
                bound.count(self, &[unit], -1);
            }
        }
        if let Some(bound) = &mut best.upper_bound {
            bound.count(self, &pool[..passed], 1);
        }
    }
}
