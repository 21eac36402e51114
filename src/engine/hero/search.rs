//! Finds victims by counting places, and has the solver prove that the hero fits without them.

use std::sync::Arc;

use super::candidates::{HeroVictimSearch, Pass, Score};
use crate::engine::Engine;
use crate::engine::placement::pod_sets::PodSets;
use crate::engine::placement::slot_count::{SlotCount, SlotRequest};

use crate::engine::placement::fit_bound::FitBound;
use crate::engine::state::reservations::Rooms;

/// So many domains' victims are put to the solver.
const MAX_PROOFS: usize = 8;
/// Where counting doesn't tell, the solver is asked about single victims only for a gang of up to so many pods.
const SMALL_HERO: u32 = 64;

impl HeroVictimSearch<'_> {
    /// Room that was only lent counts as idle, so its backfilled gangs go before anybody else does.
    pub fn search_without_backfilled(
        &mut self,
        pod_sets: &Arc<PodSets>,
        fit_bound: &FitBound,
        place: &impl Fn(&mut Engine) -> Option<Rooms>,
    ) -> Option<(Vec<usize>, Rooms)> {
        let is_backfilled = |unit: &usize| {
            self.pass > Pass::Backfilled
                && self.candidates[*unit].pass == Pass::Backfilled
                && self.units[*unit].class.entire_gang
        };
        let mut backfilled: Vec<usize> = (0..self.units.len()).filter(is_backfilled).collect();
        backfilled.retain(|&unit| self.try_take(unit));
        let Some((mut units, rooms)) = self.search(pod_sets, fit_bound, place) else {
            self.take_all(&backfilled, false);
            // A backfilled gang may have used up what its donor has above its floor.
            return if backfilled.is_empty() { None } else { self.search(pod_sets, fit_bound, place) };
        };
        units.extend(if pod_sets.has_relations {
            self.give_back(backfilled, |search| place(&mut search.tx).is_some())
        } else {
            self.spare_beside(backfilled, &rooms)
        });
        let rooms = pod_sets.has_relations.then(|| place(&mut self.tx)).flatten().unwrap_or(rooms);
        Some((units, rooms))
    }

    /// The victims that the present pass allows, and the gang's place without them. They stay taken.
    pub fn search(
        &mut self,
        pod_sets: &Arc<PodSets>,
        fit_bound: &FitBound,
        place: &impl Fn(&mut Engine) -> Option<Rooms>,
    ) -> Option<(Vec<usize>, Rooms)> {
        let first = fit_bound.wants.first()?;
        let firsts: Vec<SlotRequest> = match self.tx.homes(fit_bound) {
            None => vec![first.clone()],
            Some(homes) => homes.iter().map(|home| first.within(home)).collect(),
        };
        let is_small = pod_sets.pods() <= SMALL_HERO;
        let mut fits = |search: &mut Self| {
            search.slot_count.missing() == 0 && (fit_bound.is_exact || search.tx.solver(pod_sets).probe())
        };
        let donors: Vec<usize> = (0..self.donors.list.len()).filter(|_| firsts.len() > 1).collect();
        let mut sets: Vec<(bool, Score, Vec<usize>, &SlotRequest)> = Vec::new();
        for want in &firsts {
            let (mut set, mut is_enough) = self.count_out(want, &fit_bound.wants[1..], 0);
            if firsts.len() <= MAX_PROOFS && (fit_bound.is_exact || is_small) {
                is_enough &= fits(self);
                (is_enough, set) = self
                    .refine(set, is_enough, fit_bound.is_exact, &mut fits)
                    .map_or((false, Vec::new()), |set| (true, set));
            }
            if firsts.len() == 1 && is_enough && fit_bound.is_exact {
                return self.prove(set, pod_sets, fit_bound, place);
            }
            sets.push((!is_enough, self.score(&set, &donors), set.clone(), want));
            self.take_all(&set, false);
        }
        sets.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        for (_, _, set, want) in sets.iter().take(MAX_PROOFS).filter(|(is_short, ..)| !is_short) {
            self.slot_count = SlotCount::new(SlotRequest::clone(want), &self.tx.cluster);
            self.take_all(set, true);
            let is_unrefined = firsts.len() > MAX_PROOFS && fit_bound.is_exact;
            let set = if is_unrefined { self.refine(set.clone(), true, true, &mut fits)? } else { set.clone() };
            if let Some(found) = self.prove(set, pod_sets, fit_bound, place) {
                return Some(found);
            }
        }
        if fit_bound.is_exact {
            return None;
        }
        // The count has missed a rule. So ever more places are opened, and in the end all.
        let want = sets.first().filter(|(is_short, ..)| !is_short).map_or(first, |(.., want)| want);
        for extra in std::iter::successors(Some(want.slice), |extra| extra.checked_mul(4)) {
            let (set, is_enough) = self.count_out(want, &fit_bound.wants[1..], extra);
            match self.prove(set, pod_sets, fit_bound, place) {
                None if is_enough => {}
                None => break,
                found => return found,
            }
        }
        let mut units: Vec<usize> = (0..self.units.len()).filter(|&unit| self.units[unit].class.entire_gang).collect();
        units.sort_by_key(|&unit| self.units[unit].work);
        units.retain(|&unit| self.try_take(unit));
        self.prove(units, pod_sets, fit_bound, place)
    }

    /// Takes victims for one size after another, and says whether they are enough. It leaves the first size's count.
    fn count_out(&mut self, first: &SlotRequest, rest: &[SlotRequest], extra: u32) -> (Vec<usize>, bool) {
        let mut taken = Vec::new();
        let mut is_enough = true;
        let mut filled = Vec::new();
        for (index, want) in [first].into_iter().chain(rest).enumerate() {
            self.slot_count = SlotCount::new(
                SlotRequest { count: want.count.saturating_add(extra), ..want.clone() },
                &self.tx.cluster,
            );
            taken.extend(self.gather());
            is_enough &= self.slot_count.missing() == 0;
            let mut left = if index < rest.len() { want.count } else { 0 };
            for node in want.nodes() {
                let count = self.slot_count.places_on(node).min(left);
                left -= count;
                if count > 0 {
                    filled.push((node, &want.request, i64::from(count)));
                    self.tx.set_aside_on(node, &want.request, count.into());
                }
            }
        }
        for (node, request, count) in filled {
            self.tx.set_aside_on(node, request, -count);
        }
        if !rest.is_empty() {
            self.slot_count = SlotCount::new(first.clone(), &self.tx.cluster);
        }
        (taken, is_enough)
    }

    /// The set is taken. If the gang has no place, it is given back; otherwise all is that the gang can do without.
    fn prove(
        &mut self,
        set: Vec<usize>,
        pod_sets: &Arc<PodSets>,
        fit_bound: &FitBound,
        place: &impl Fn(&mut Engine) -> Option<Rooms>,
    ) -> Option<(Vec<usize>, Rooms)> {
        let Some(rooms) = place(&mut self.tx) else {
            self.take_all(&set, false);
            return None;
        };
        if fit_bound.is_exact {
            return Some((set, rooms));
        }
        let is_in_the_way = |search: &Self, unit: usize| {
            let nodes = search.units[unit].allocations.iter().map(|&allocation| search.tx.allocations[allocation].node);
            nodes.into_iter().any(|node| rooms.contains_key(&node))
        };
        let (near, far): (Vec<usize>, Vec<usize>) = set.iter().partition(|&&unit| is_in_the_way(self, unit));
        self.take_all(&far, false);
        let needed = if far.is_empty() || !pod_sets.has_relations || place(&mut self.tx).is_some() {
            near.clone()
        } else {
            self.take_all(&far, true);
            set.clone()
        };
        let needed = if pod_sets.pods() <= SMALL_HERO {
            self.give_back(needed, |search| place(&mut search.tx).is_some())
        } else if pod_sets.has_relations {
            needed
        } else {
            self.spare_beside(needed, &rooms)
        };
        let rooms = place(&mut self.tx).unwrap_or(rooms);
        Some((needed, rooms))
    }

    /// Gives back the units that leave the gang these rooms.
    fn spare_beside(&mut self, mut taken: Vec<usize>, rooms: &Rooms) -> Vec<usize> {
        taken.sort_by_key(|&unit| std::cmp::Reverse(self.units[unit].work));
        taken.retain(|&unit| {
            self.take(unit, false);
            let nodes = self.units[unit].allocations.iter().map(|&allocation| self.tx.allocations[allocation].node);
            let is_needed = nodes
                .into_iter()
                .any(|node| rooms.get(&node).is_some_and(|room| !self.tx.cluster[node].free.covers(room)));
            if is_needed {
                self.take(unit, true);
            }
            is_needed
        });
        taken
    }
}
