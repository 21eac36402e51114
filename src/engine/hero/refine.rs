//! A bounded search through the sets of a few victims, for one that is more even or loses less.

use super::candidates::{HeroVictimSearch, Score};
use super::upper_bound::UpperBound;
use crate::model::IndexSet;

/// It tries every set of so many units. Of more, it takes a sample of the victims and of those who could stand in.
const POOL: usize = 12;
const TRIES: u32 = 1 << POOL;
/// Up to so many units are then searched all at once, for as long as the tries last.
const WIDEST_POOL: usize = 64;

struct Best {
    score: Option<Score>,
    set: Option<Vec<usize>>,
    donors: Vec<usize>,
    tries: u32,
    upper_bound: UpperBound,
    /// Whether the count is all that the gang needs, so that a unit which adds nothing to it is of no use.
    is_exact: bool,
}

impl HeroVictimSearch<'_> {
    /// `taken` is what is taken now, and `fits` if `is_enough`. The result is taken instead.
    pub fn refine(
        &mut self,
        taken: Vec<usize>,
        is_enough: bool,
        is_exact: bool,
        fits: &mut impl FnMut(&mut Self) -> bool,
    ) -> Option<Vec<usize>> {
        let all = taken.len() + if taken.len() > WIDEST_POOL { 0 } else { self.substitutes().len() };
        let set = self.refine_among(POOL, taken, is_enough, is_exact, fits);
        if !(POOL + 1..=WIDEST_POOL).contains(&all) {
            return set;
        }
        let is_enough = set.is_some();
        self.refine_among(all, set.unwrap_or_default(), is_enough, is_exact, fits)
    }

    fn substitutes(&self) -> Vec<usize> {
        let node_victims = self.slot_count.want.nodes().flat_map(|node| &self.node_victims[node.slot()]);
        let units: IndexSet<usize> =
            node_victims.flat_map(|victim| victim.single.into_iter().chain([victim.whole])).collect();
        units.into_iter().filter(|&unit| self.is_open(unit)).collect()
    }

    fn refine_among(
        &mut self,
        size: usize,
        taken: Vec<usize>,
        is_enough: bool,
        is_exact: bool,
        fits: &mut impl FnMut(&mut Self) -> bool,
    ) -> Option<Vec<usize>> {
        let mut others = self.substitutes();
        let mut fixed = taken;
        let mut pool = Vec::new();
        fixed.sort_by_cached_key(|&unit| {
            (std::cmp::Reverse(self.level(self.candidates[unit].donor, 0)), self.units[unit].work)
        });
        pool.extend(fixed.drain(fixed.len().saturating_sub(size.saturating_sub(others.len()).max(size / 2))..));
        others.sort_by_cached_key(|&unit| {
            (-self.level(self.candidates[unit].donor, self.candidates[unit].amount), self.units[unit].work)
        });
        let present = pool.clone();
        pool.extend(others.into_iter().take(size - pool.len()));
        // Large gangs settle most. Members come before their whole gang, which they could not follow.
        let whole_of =
            |unit: usize| (unit..self.units.len()).find(|&unit| self.units[unit].class.entire_gang).unwrap_or(unit);
        pool.sort_by_cached_key(|&unit| (std::cmp::Reverse(self.candidates[whole_of(unit)].amount), unit));

        let donors: IndexSet<usize> = pool.iter().map(|&unit| self.candidates[unit].donor).collect();
        let donors: Vec<usize> = donors.into_iter().collect();
        let score = is_enough.then(|| self.score(&present, &donors));
        // A try costs as much as its gangs are large.
        let allocations: usize = pool.iter().map(|&unit| self.units[unit].allocations.len()).sum();
        let tries = TRIES / (allocations / (4 * POOL)).max(1) as u32;
        self.take_all(&present, false);
        let set = is_enough.then(|| present.clone());
        let upper_bound = UpperBound::new(self, &pool);
        let mut best = Best { score, set, donors, tries, upper_bound, is_exact };
        self.descend(&pool, &mut Vec::new(), &mut best, fits);
        let Some(set) = best.set else {
            self.take_all(&fixed, false);
            return None;
        };
        self.take_all(&set, true);
        let has_changed = set.len() != present.len() || set.iter().any(|unit| !present.contains(unit)) || !is_enough;
        fixed.extend(set);
        Some(if has_changed { self.give_back(fixed, fits) } else { fixed })
    }

    /// No set is better than a part of it, so one that is already worse than the best is not added to.
    fn descend(
        &mut self,
        pool: &[usize],
        taken: &mut Vec<usize>,
        best: &mut Best,
        fits: &mut impl FnMut(&mut Self) -> bool,
    ) {
        let mut passed = 0;
        while let Some(&unit) = pool.get(passed).filter(|_| best.tries > 0 && best.upper_bound.is_enough(self)) {
            passed += 1;
            if (!best.is_exact || best.upper_bound.gains_from(self, unit)) && self.try_take(unit) {
                best.tries -= 1;
                taken.push(unit);
                let score = self.score(taken, &best.donors);
                if best.score.as_ref().is_none_or(|bound| score < *bound) {
                    if fits(self) {
                        (best.score, best.set) = (Some(score), Some(taken.clone()))
                    } else {
                        self.descend(&pool[passed..], taken, best, fits)
                    }
                }
                taken.pop();
                self.take(unit, false);
            }
            best.upper_bound.count(self, unit, -1);
        }
        for &unit in pool[..passed].iter() {
            best.upper_bound.count(self, unit, 1);
        }
    }
}
