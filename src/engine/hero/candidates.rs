//! The donors' gangs as a hero's plan sees them, and what taking some of them does to each donor.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::donors::Donors;
use super::nominal::Entitlement;
use super::victims::hero_victims;
use super::{HeroRequest, HeroVictim, Purpose};
use crate::engine::PreemptionReason;
use crate::engine::placement::FitBound;
use crate::engine::preemption::{Candidate, EvictionUnit, VictimPolicy, VictimSearch, add_units};
use crate::engine::state::{Allocation, AllocationId, FreedResources, PolicyRoom, State, Sum};
use crate::model::{AdmissionTerms, Amount, GangId, HashMap, HashSet, Time};

/// Whom a search may take. Each is tried only if those before it found nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    /// Preemptible gangs on the policy's own nodes.
    Backfilled,
    /// Those, and the victims of the plan so far.
    Chosen,
    /// Whoever hasn't asked to be spared, within disruption budgets.
    WithinBudgets,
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
}

/// An allocation, its gang's unit, and its own if it can go singly.
#[derive(Clone, Copy)]
pub struct NodeVictim {
    pub allocation: AllocationId,
    pub whole: usize,
    pub single: Option<usize>,
}

/// The gangs that a search has to look at.
pub enum CandidateScope {
    Nobody,
    /// Those that have some of the main resource, and those on these nodes, where another resource may be short.
    UsersOfMainOrOn(FixedBitSet),
    All,
}

impl CandidateScope {
    /// In most clusters, most gangs have no accelerator and are in no hero's way.
    pub fn for_places(state: &State, donors: &Donors, fit_bound: &FitBound) -> CandidateScope {
        let request = match &fit_bound.wants[..] {
            [want] if fit_bound.is_exact && want.request.get(donors.main) > 0 => &want.request,
            _ => return CandidateScope::All,
        };
        let mut tight = FixedBitSet::with_capacity(state.cluster.slots());
        for (id, _) in state.cluster.nodes() {
            let node = &state.cluster[id];
            let most = node.allocatable.get(donors.main) / request.get(donors.main);
            let mut others = request.positive().filter(|(resource, _)| *resource != donors.main);
            tight.set(id.slot(), others.any(|(resource, each)| node.free.get(resource) < each.saturating_mul(most)));
        }
        CandidateScope::UsersOfMainOrOn(tight)
    }

    fn include(&self, allocation: &Allocation, donors: &Donors) -> bool {
        match self {
            CandidateScope::UsersOfMainOrOn(tight) => {
                allocation.load.request.get(donors.main) > 0 || tight.contains(allocation.node.slot())
            }
            other => matches!(other, CandidateScope::All),
        }
    }
}

pub type HeroSearch<'a> = VictimSearch<'a, DonorPolicy<'a>>;

pub struct DonorPolicy<'a> {
    pub donors: &'a Donors,
    /// By unit.
    pub candidates: Vec<HeroCandidate>,
    /// By node, the cheapest for its size first.
    pub node_victims: Vec<Vec<NodeVictim>>,
    /// By donor, what stays of the main resource, as far as that counts for its level.
    used: Vec<Amount>,
    /// By donor, what stays in the flavor and resource of each of its floors.
    toward_floors: Vec<Vec<Amount>>,
    pub pass: Pass,
    /// While it is set, preemptible gangs are taken first wherever they are, since they will run on.
    pub is_for_spares: bool,
    pub heeds_floors: bool,
    at: Time,
}

impl VictimPolicy for DonorPolicy<'_> {
    // A hero is charged to no queue.
    const FREES: FreedResources = FreedResources::Room;

    fn try_take(search: &mut VictimSearch<'_, Self>, unit: usize) -> bool {
        if search.is_taken[unit] || !search.policy.admits(unit) {
            return false;
        }
        let donor = search.policy.candidates[unit].donor;
        let before = search.policy.toward_floors[donor].clone();
        let were_kept = search.budgets.are_kept();
        search.take(unit, true);
        let policy = &search.policy;
        let is_kept = |((floor, after), before): ((&Entitlement, Amount), Amount)| after >= before.min(floor.amount);
        let is_allowed = (!policy.heeds_floors || policy.floors_of(donor).zip(before).all(is_kept))
            && (policy.pass != Pass::WithinBudgets || search.budgets.are_kept() || !were_kept);
        if !is_allowed {
            search.take(unit, false);
        }
        is_allowed
    }

    fn count(&mut self, unit: usize, allocation: &Allocation, sign: Amount) {
        self.count_for(self.candidates[unit].donor, allocation, sign);
    }
}

impl<'a> DonorPolicy<'a> {
    /// What is declared to end in time is gone already, as far as that leaves its donor the floor.
    pub fn search(
        state: &'a mut State,
        donors: &'a Donors,
        request: &HeroRequest<'_>,
        scope: &CandidateScope,
    ) -> HeroSearch<'a> {
        let mut policy = DonorPolicy {
            donors,
            candidates: Vec::new(),
            node_victims: vec![Vec::new(); state.cluster.slots()],
            used: vec![0; donors.list.len()],
            toward_floors: donors.list.iter().map(|donor| vec![0; donor.floors.len()]).collect(),
            pass: Pass::Backfilled,
            is_for_spares: false,
            heeds_floors: true,
            at: request.at,
        };
        let (mut units, mut ending) = (Vec::new(), Vec::new());
        let room = state.reservations.of_policy(request.name);
        let places: HashMap<_, _> = donors.list.iter().zip(0..).map(|(donor, place)| (donor.queue, place)).collect();
        let gangs = if matches!(scope, CandidateScope::Nobody) { None } else { Some(&state.admitted.all) };
        for (gang, admitted) in gangs.into_iter().flatten() {
            let Some((queue, terms)) = admitted.queue.zip(admitted.terms.as_ref()) else { continue };
            let Some(&donor) = places.get(&queue).filter(|_| terms.hero.is_none()) else { continue };
            policy.survey(state, gang, donor);
            let staying = || state.allocations_of(gang).filter(|allocation| allocation.is_staying());
            let ends_in_time = |allocation| state.declared_end(allocation).is_some_and(|end| end <= request.at);
            if admitted.staying == 0 {
                continue;
            } else if request.at > state.now && staying().all(ends_in_time) {
                ending.push((!staying().any(|allocation| room.has(allocation.node)), gang, donor));
            } else if state.allocations_of(gang).any(|allocation| scope.include(allocation, donors))
                && !(terms.immune || request.only_waits && staying().any(|allocation| allocation.is_long_running))
            {
                add_units(
                    state,
                    &mut units,
                    Candidate { gang, queue, reason: PreemptionReason::InQueue },
                    &Sum::default(),
                );
                units.pop_if(|whole| whole.allocations.is_empty());
                policy.add_candidates(state, &units, donor, terms, request, room);
            }
        }
        let rate = |unit: &EvictionUnit| unit.work / unit.size.max(1);
        for victims in &mut policy.node_victims {
            victims.sort_by_cached_key(|victim| rate(&units[victim.single.unwrap_or(victim.whole)]));
        }
        let mut search = VictimSearch::new(state, units, policy);
        ending.sort_by_key(|(is_outside, ..)| *is_outside);
        for (is_outside, gang, donor) in ending {
            let is_spare = |(floor, used): (&Entitlement, Amount)| {
                used > floor.amount || search.tx.allocations_of(gang).all(|allocation| floor.used_by(allocation) == 0)
            };
            if !is_outside || search.policy.floors_of(donor).all(is_spare) {
                for &id in &search.tx.admitted.all[gang].allocations.clone() {
                    if search.tx.set_removed(id, FreedResources::Room, true) {
                        search.policy.count_for(donor, &search.tx.allocations[id], -1);
                        search.budgets.spend(id, 1);
                    }
                }
            }
        }
        search
    }

    /// Counts what the gang uses.
    fn survey(&mut self, state: &State, gang: GangId, donor: usize) {
        for allocation in state.allocations_of(gang) {
            let amount = allocation.load.request.get(self.donors.main);
            let mut flavors = allocation.charge.iter().flat_map(|charge| charge.flavors.iter());
            self.count_for(donor, allocation, 1);
            match allocation.leaves_by {
                // A stuck pod still fills its donor's share. Otherwise reclaim would evict once more to even that out.
                Some(by) if by <= state.now => self.used[donor] += amount,
                None if flavors.any(|flavor| !self.donors.flavors.contains(flavor)) => self.used[donor] -= amount,
                _ => {}
            }
        }
    }

    fn count_for(&mut self, donor: usize, allocation: &Allocation, sign: Amount) {
        if allocation.is_staying() {
            self.used[donor] += sign * allocation.load.request.get(self.donors.main);
            for (used, floor) in self.toward_floors[donor].iter_mut().zip(&self.donors.list[donor].floors) {
                *used += sign * floor.used_by(allocation);
            }
        }
    }

    /// For the last units, which are of one gang.
    fn add_candidates(
        &mut self,
        state: &State,
        units: &[EvictionUnit],
        donor: usize,
        terms: &AdmissionTerms,
        request: &HeroRequest<'_>,
        room: PolicyRoom<'_>,
    ) {
        let first = self.candidates.len();
        let Some(whole) = units.len().checked_sub(1).filter(|whole| *whole >= first) else { return };
        let is_preemptible = terms.backfill.preemptible;
        let pass = if is_preemptible && state.allocations.each(&units[whole].allocations).any(|pod| room.has(pod.node))
        {
            Pass::Backfilled
        } else if request.chosen.contains(&units[whole].gang) {
            Pass::Chosen
        } else if terms.protected {
            Pass::Anyone
        } else {
            Pass::WithinBudgets
        };
        for unit in &units[first..] {
            let allocations = || state.allocations.each(&unit.allocations);
            let amount = allocations().map(|allocation| allocation.load.request.get(self.donors.main)).sum();
            let used =
                |floor: &Entitlement| -> Amount { allocations().map(|allocation| floor.used_by(allocation)).sum() };
            let toward_floors = self.donors.list[donor].floors.iter().map(used).collect();
            self.candidates.push(HeroCandidate { donor, pass, is_preemptible, amount, toward_floors });
        }
        let mut singles = (first..whole).peekable();
        for &allocation in &units[whole].allocations {
            let single = singles.next_if(|&unit| units[unit].allocations[0] == allocation);
            self.node_victims[state.allocations[allocation].node.slot()].push(NodeVictim { allocation, whole, single });
        }
    }

    /// Whether the present pass may take it.
    pub fn admits(&self, unit: usize) -> bool {
        self.candidates[unit].pass <= self.pass || self.is_for_spares && self.candidates[unit].is_preemptible
    }

    /// Whether its donor would still have its floors of the main resource.
    pub fn is_above_floor(&self, unit: usize) -> bool {
        let candidate = &self.candidates[unit];
        let is_kept = |((floor, used), &lost): ((&Entitlement, Amount), &Amount)| {
            floor.resource != self.donors.main || lost == 0 || used - lost >= floor.amount
        };
        !self.heeds_floors || self.floors_of(candidate.donor).zip(&candidate.toward_floors).all(is_kept)
    }

    /// Each with what the donor still uses of its flavor and resource.
    pub fn floors_of(&self, donor: usize) -> impl Iterator<Item = (&Entitlement, Amount)> {
        self.donors.list[donor].floors.iter().zip(self.toward_floors[donor].iter().copied())
    }

    /// The donor's level if it lost so much more.
    pub fn level(&self, donor: usize, less: Amount) -> Amount {
        self.donors.level(donor, self.used[donor] - less)
    }

    /// That of the unit's donor, as it is.
    pub fn level_of(&self, unit: usize) -> Amount {
        self.level(self.candidates[unit].donor, 0)
    }

    /// The same without the unit.
    pub fn level_without(&self, unit: usize) -> Amount {
        self.level(self.candidates[unit].donor, self.candidates[unit].amount)
    }

    /// What the donor can lose before it is below the level.
    pub fn above(&self, donor: usize, level: Amount) -> Amount {
        (self.used[donor] - self.donors.use_at(donor, level)).max(0)
    }
}

/// Of these units, which are taken. Scores compare if they are over the same donors.
pub fn score(search: &HeroSearch<'_>, units: &[usize], donors: &[usize]) -> Score {
    let mut levels: Vec<Amount> = donors.iter().map(|&donor| search.policy.level(donor, 0)).collect();
    levels.sort_unstable();
    (Reverse(levels), units.iter().map(|&unit| search.units[unit].work).fold(0, Amount::saturating_add))
}

/// The gangs of these units, in the order in which they were taken.
pub fn victims_of(search: &HeroSearch<'_>, units: &[usize]) -> Vec<HeroVictim> {
    let DonorPolicy { ref candidates, is_for_spares, at, .. } = search.policy;
    let going = || units.iter().copied().filter(|&unit| !(is_for_spares && candidates[unit].is_preemptible));
    let backfilled = going().filter(|&unit| candidates[unit].pass == Pass::Backfilled);
    let backfilled: HashSet<GangId> = backfilled.map(|unit| search.units[unit].gang).collect();
    let purpose = if is_for_spares { Purpose::Spare } else { Purpose::Hero };
    let mut victims = hero_victims(&search.tx, going().map(|unit| &search.units[unit]), at, purpose);
    for victim in &mut victims {
        victim.is_backfilled = backfilled.contains(&victim.gang);
    }
    victims
}
