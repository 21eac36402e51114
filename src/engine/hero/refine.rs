//! A bounded search through the sets of a few victims, for one that is more even or loses less.

use super::raid::{Raid, Score};
use crate::model::IndexSet;

/// It tries every set of so many units. Of more, it takes a sample of the victims and of those who could stand in.
const POOL: usize = 12;
const TRIES: u32 = 1 << POOL;

struct Best {
    score: Option<Score>,
    set: Option<Vec<usize>>,
    donors: Vec<usize>,
    tries: u32,
}

impl Raid<'_> {
    /// `taken` is what is taken now, and `fits` if `is_enough`. The result is taken instead.
    pub fn refine(
        &mut self,
        taken: Vec<usize>,
        is_enough: bool,
        fits: &mut impl FnMut(&mut Self) -> bool,
    ) -> Option<Vec<usize>> {
        let lodgers = self.tally.want.nodes().flat_map(|node| &self.lodgers[node.slot()]);
        let others: IndexSet<usize> = lodgers.flat_map(|own| own.single.into_iter().chain([own.whole])).collect();
        let mut others: Vec<usize> = others.into_iter().filter(|&unit| self.is_open(unit)).collect();
        let (mut fixed, mut pool) = (taken, Vec::new());
        fixed.sort_by_cached_key(|&unit| {
            (std::cmp::Reverse(self.level(self.prey[unit].donor, 0)), self.units[unit].work)
        });
        pool.extend(fixed.drain(fixed.len().saturating_sub(POOL.saturating_sub(others.len()).max(POOL / 2))..));
        others.sort_by_cached_key(|&unit| {
            (-self.level(self.prey[unit].donor, self.prey[unit].amount), self.units[unit].work)
        });
        let present = pool.clone();
        pool.extend(others.into_iter().take(POOL - pool.len()));
        pool.sort_unstable();

        let donors: IndexSet<usize> = pool.iter().map(|&unit| self.prey[unit].donor).collect();
        let donors: Vec<usize> = donors.into_iter().collect();
        let score = is_enough.then(|| self.score(&present, &donors));
        // A try costs as much as its gangs are large.
        let seats: usize = pool.iter().map(|&unit| self.units[unit].seats.len()).sum();
        let tries = TRIES / (seats / (4 * POOL)).max(1) as u32;
        let mut best = Best { score, set: is_enough.then(|| present.clone()), donors, tries };
        self.take_all(&present, false);
        self.descend(&pool, &mut Vec::new(), &mut best, fits);
        let Some(set) = best.set else {
            self.take_all(&fixed, false);
            return None;
        };
        self.take_all(&set, true);
        let has_changed = set != present || !is_enough;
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
        for (position, &unit) in pool.iter().enumerate() {
            if best.tries == 0 || !self.try_take(unit) {
                continue;
            }
            best.tries -= 1;
            taken.push(unit);
            let score = self.score(taken, &best.donors);
            if best.score.as_ref().is_none_or(|bound| score < *bound) {
                match fits(self) {
                    true => (best.score, best.set) = (Some(score), Some(taken.clone())),
                    false => self.descend(&pool[position + 1..], taken, best, fits),
                }
            }
            taken.pop();
            self.take(unit, false);
        }
    }
}
