//! What each sort of pod is worth to a node.
//!
//! Prices order a node's loads. They also give a bound: whatever the prices, the pods that are left can't be worth more
//! than the best loads of the nodes that are left. They are tuned, by subgradient steps, to make that bound tight.

use super::Search;
use super::loads::Loads;
use crate::engine::placement::{Budget, Failure};

const SCALE: i64 = 1 << 16;
/// With more loads than this, listing them all costs more than prices gain.
const MOST_LOADS: usize = 20_000;

pub struct Prices {
    /// By sort.
    current: Vec<i64>,
    sizes: Vec<i64>,
    /// Every load that each node could have in a solution, one after another. `None` until it is first needed.
    catalogue: Option<Vec<Vec<u32>>>,
    /// Earlier prices, each with the worth of the best loads from each depth on.
    bounds: Vec<(Vec<i64>, Vec<i64>)>,
    steps_taken: i64,
    round: u64,
}

impl Prices {
    pub fn new(requests: &[Vec<i64>], room: &[i64]) -> Prices {
        let share = |(&request, &room): (&i64, &i64)| {
            (i128::from(request) * i128::from(SCALE) / i128::from(room.max(request).max(1))) as i64
        };
        let sizes: Vec<i64> =
            requests.iter().map(|request| request.iter().zip(room).map(share).sum::<i64>() + 1).collect();
        Prices { current: sizes.clone(), sizes, catalogue: None, bounds: Vec::new(), steps_taken: 0, round: 0 }
    }

    /// From the second round on, a little noise sends each round a different way.
    pub fn value(&self, depth: usize, load: &[u32]) -> i64 {
        let value = worth(&self.current, load);
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let noise = load.iter().map(|&count| u64::from(count)).fold(mix(self.round, depth as u64), mix) % 1024;
        if self.round == 0 { value } else { value + value * noise as i64 / (1024 * 16) }
    }

    pub fn allow(&self, depth: usize, left: &[u32]) -> bool {
        self.bounds.iter().all(|(prices, best_from)| worth(prices, left) <= best_from[depth])
    }
}

fn worth(prices: &[i64], counts: &[u32]) -> i64 {
    prices.iter().zip(counts).map(|(price, &count)| price * i64::from(count)).sum()
}

impl Search<'_> {
    /// Whether every pod is needed.
    pub(super) fn is_rigid(&self) -> bool {
        self.problem.needs.last().is_some_and(|&all| all >= self.problem.sorts.iter().map(|sort| sort.count).sum())
    }

    /// Spends about `steps` on better prices.
    pub(super) fn reprice(&mut self, budget: &mut Budget, steps: u64) -> Result<(), Failure> {
        self.prices.round += 1;
        self.left = self.problem.sorts.iter().map(|sort| sort.count).collect();
        if self.prices.catalogue.is_none() {
            self.prices.catalogue = Some(if self.is_rigid() { self.catalogue(budget)? } else { Vec::new() });
        }
        let Prices { current, sizes, catalogue: Some(catalogue), bounds, steps_taken, .. } = &mut self.prices else {
            return Ok(());
        };
        let sorts = self.left.len();
        let stop_at = budget.0.saturating_sub(steps);
        let mut tightest: Option<(i64, Vec<i64>, Vec<i64>)> = None;
        while !catalogue.is_empty() && budget.0 > stop_at {
            let (mut surplus, mut best_from): (Vec<i64>, _) =
                (self.left.iter().map(|&left| -i64::from(left)).collect(), vec![0; catalogue.len() + 1]);
            for (depth, loads) in catalogue.iter().enumerate().rev() {
                budget.spend(1 + loads.len() / 12)?;
                let best = loads.chunks(sorts).max_by_key(|load| worth(current, load)).ok_or(Failure::Impossible)?;
                best_from[depth] = best_from[depth + 1] + worth(current, best);
                for (surplus, &count) in surplus.iter_mut().zip(best) {
                    *surplus += i64::from(count);
                }
            }
            let demand = worth(current, &self.left).max(1);
            if best_from[0] < demand {
                return Err(Failure::Impossible);
            }
            let ratio = best_from[0] * SCALE / demand;
            if tightest.as_ref().is_none_or(|(least, _, _)| ratio < *least) {
                tightest = Some((ratio, current.clone(), best_from));
            }
            *steps_taken += 1;
            let stride = 8 + *steps_taken / 2;
            let norm = surplus.iter().map(|surplus| surplus.abs()).max().unwrap_or(0).max(1);
            for ((price, size), surplus) in current.iter_mut().zip(&*sizes).zip(surplus) {
                *price = (*price - size * surplus / (norm * stride)).max(0);
            }
        }
        if let Some((_, prices, best_from)) = tightest {
            current.clone_from(&prices);
            bounds.truncate(3);
            bounds.insert(0, (prices, best_from));
        }
        Ok(())
    }

    /// Empty if there are too many loads.
    fn catalogue(&self, budget: &mut Budget) -> Result<Vec<Vec<u32>>, Failure> {
        let slack = self.slack(0).ok_or(Failure::Impossible)?;
        let mut catalogue = Vec::new();
        let mut count = 0;
        let stop_at = budget.0 - budget.0 / 8;
        for depth in 0..self.nodes.len() {
            let mut loads = Loads::new(self, depth, &slack).unforced();
            let mut all = Vec::new();
            while loads.turn(&self.requests, budget)? {
                if loads.is_full(&self.requests) {
                    all.extend_from_slice(loads.wheels());
                    count += 1;
                }
                if count > MOST_LOADS || budget.0 < stop_at {
                    return Ok(Vec::new());
                }
            }
            catalogue.push(all);
        }
        Ok(catalogue)
    }
}
