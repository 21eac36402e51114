//! A bounded search through the sets of a few victims, for one that is more even or loses less.

use std::cmp::Reverse;

use super::candidates::{HeroSearch, score};
use super::gather::spare_gently;
use crate::engine::preemption::{BestVictims, UpperBound};
use crate::model::IndexSet;

/// It tries every set of so many units. Of more, it takes a sample of the victims and of those who could stand in.
const POOL: usize = 12;
const TRIES: u32 = 1 << POOL;
/// Up to so many units are then searched all at once, for as long as the tries last.
const WIDEST_POOL: usize = 64;

/// `taken` is what is taken now, and `fits` if `is_enough`. The result is taken instead.
pub fn refine(
    search: &mut HeroSearch<'_>,
    taken: Vec<usize>,
    is_enough: bool,
    is_exact: bool,
    fits: &mut impl FnMut(&mut HeroSearch<'_>) -> bool,
) -> Option<Vec<usize>> {
    let all = taken.len() + if taken.len() > WIDEST_POOL { 0 } else { substitutes(search).len() };
    let set = refine_among(search, POOL, taken, is_enough, is_exact, fits);
    if !(POOL + 1..=WIDEST_POOL).contains(&all) {
        return set;
    }
    let is_enough = set.is_some();
    refine_among(search, all, set.unwrap_or_default(), is_enough, is_exact, fits)
}

fn substitutes(search: &HeroSearch<'_>) -> Vec<usize> {
    let node_victims = search.slot_count.want.nodes().flat_map(|node| &search.policy.node_victims[node.slot()]);
    let units: IndexSet<usize> =
        node_victims.flat_map(|victim| victim.single.into_iter().chain([victim.whole])).collect();
    units.into_iter().filter(|&unit| !search.is_taken[unit] && search.policy.admits(unit)).collect()
}

fn refine_among(
    search: &mut HeroSearch<'_>,
    size: usize,
    taken: Vec<usize>,
    is_enough: bool,
    is_exact: bool,
    fits: &mut impl FnMut(&mut HeroSearch<'_>) -> bool,
) -> Option<Vec<usize>> {
    let mut others = substitutes(search);
    let mut fixed = taken;
    let mut pool = Vec::new();
    fixed.sort_by_cached_key(|&unit| (Reverse(search.policy.level_of(unit)), search.units[unit].work));
    pool.extend(fixed.drain(fixed.len().saturating_sub(size.saturating_sub(others.len()).max(size / 2))..));
    others.sort_by_cached_key(|&unit| (-search.policy.level_without(unit), search.units[unit].work));
    let present = pool.clone();
    pool.extend(others.into_iter().take(size - pool.len()));
    // Large gangs settle most. Members come before their whole gang, which they could not follow.
    let whole_of =
        |unit: usize| (unit..search.units.len()).find(|&unit| search.units[unit].class.entire_gang).unwrap_or(unit);
    pool.sort_by_cached_key(|&unit| (Reverse(search.policy.candidates[whole_of(unit)].amount), unit));

    let donors: IndexSet<usize> = pool.iter().map(|&unit| search.policy.candidates[unit].donor).collect();
    let donors: Vec<usize> = donors.into_iter().collect();
    let cost = is_enough.then(|| score(search, &present, &donors));
    // A try costs as much as its gangs are large.
    let allocations: usize = pool.iter().map(|&unit| search.units[unit].allocations.len()).sum();
    let tries = TRIES / (allocations / (4 * POOL)).max(1) as u32;
    search.take_all(&present, false);
    let set = is_enough.then(|| present.clone());
    let mut best = BestVictims { cost, set, tries, upper_bound: Some(UpperBound::new(search, &pool, is_exact)) };
    search.improve(&pool, &mut Vec::new(), &mut best, &|search, set| score(search, set, &donors), fits);
    let Some(set) = best.set else {
        search.take_all(&fixed, false);
        return None;
    };
    search.take_all(&set, true);
    let has_changed = set.len() != present.len() || set.iter().any(|unit| !present.contains(unit)) || !is_enough;
    fixed.extend(set);
    Some(if has_changed { spare_gently(search, fixed, fits) } else { fixed })
}
