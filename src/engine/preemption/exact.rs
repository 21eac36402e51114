//! A bounded search through the sets of the cheapest candidates.

use super::search::{Loss, Search};
use super::units::EvictionUnit;
use crate::engine::placement::STEP_BUDGET;

/// The exact search is over so many candidates, and tries so many sets.
const EXACT_UNITS: usize = 24;
const EXACT_TRIES: u32 = 300;
/// Of so few candidates it tries every set.
const FEW_UNITS: usize = 11;

struct Exact {
    bound: Option<Loss>,
    found: Option<Vec<usize>>,
    tries: u32,
}

impl Search<'_> {
    /// Tries the sets of the cheapest candidates that would lose less than the best so far.
    pub(super) fn improve(&mut self, mut pool: Vec<usize>, best: Option<Vec<usize>>) -> Option<Vec<usize>> {
        let chosen = best.clone().unwrap_or_default();
        if chosen.len() > EXACT_UNITS / 2 {
            return best;
        }
        // Under fair sharing, shares choose the queues, and lost work only the gangs in them.
        let is_open =
            |unit: &usize| chosen.iter().any(|&other_unit| self.units[other_unit].queue == self.units[*unit].queue);
        pool.retain(|unit| !self.is_fair() || chosen.is_empty() || is_open(unit));
        pool.sort_by_key(|unit| !chosen.contains(unit));
        pool.truncate(EXACT_UNITS);
        // With those last that use most of what it borrows, a queue borrows for as long as it can.
        let borrowed = |unit: &EvictionUnit| {
            let mut uses = unit.uses.iter().filter(|&(pair, _)| self.tx.quotas.slack(unit.queue, pair) < 0);
            uses.next().map(|(_, amount)| amount)
        };
        pool.sort_by_key(|&unit| (borrowed(&self.units[unit]), self.units[unit].size, unit));
        let tries = if pool.len() <= FEW_UNITS { 1 << FEW_UNITS } else { EXACT_TRIES };
        let mut exact = Exact { bound: best.as_ref().map(|set| self.loss(set)), found: None, tries };
        self.descend(&pool, &mut Vec::new(), &mut exact);
        let Some(mut found) = exact.found else { return best };
        found.sort_unstable();
        self.take_all(&found, true);
        Some(self.needed_of(&found))
    }

    fn descend(&mut self, pool: &[usize], taken: &mut Vec<usize>, exact: &mut Exact) {
        for (position, &unit) in pool.iter().enumerate() {
            if exact.tries == 0 || self.steps >= 2 * STEP_BUDGET {
                return;
            }
            taken.push(unit);
            let loss = self.loss(taken);
            if exact.bound.as_ref().is_none_or(|bound| loss < *bound) && self.try_take(unit) {
                exact.tries -= 1;
                if self.fits() {
                    exact.bound = Some(loss);
                    exact.found = Some(taken.clone());
                } else {
                    self.descend(&pool[position + 1..], taken, exact);
                }
                self.take(unit, false);
            }
            taken.pop();
        }
    }
}
