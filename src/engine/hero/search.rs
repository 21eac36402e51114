//! Finds victims by counting places, and has the solver prove that the hero fits without them.

use std::cmp::Reverse;
use std::sync::Arc;

use super::candidates::{HeroSearch, Pass, Score, score};
use super::gather::{gather, spare_gently};
use super::refine::refine;
use crate::engine::placement::{FitBound, PodSets, SlotCount, SlotRequest, feasible_domains, solver_for};
use crate::engine::state::{Rooms, State};

/// So many domains' victims are put to the solver.
const MAX_PROOFS: usize = 8;
/// Where counting doesn't tell, the solver is asked about single victims only for a gang of up to so many pods.
const SMALL_HERO: u32 = 64;

/// Room that was only lent counts as idle, so its backfilled gangs go before anybody else does.
pub fn search_without_backfilled(
    search: &mut HeroSearch<'_>,
    pod_sets: &Arc<PodSets>,
    fit_bound: &FitBound,
    place: &impl Fn(&mut State) -> Option<Rooms>,
) -> Option<(Vec<usize>, Rooms)> {
    let is_backfilled = |unit: &usize| {
        search.policy.pass > Pass::Backfilled
            && search.policy.candidates[*unit].pass == Pass::Backfilled
            && search.units[*unit].class.entire_gang
    };
    let mut backfilled: Vec<usize> = (0..search.units.len()).filter(is_backfilled).collect();
    backfilled.retain(|&unit| search.try_take(unit));
    let Some((mut units, rooms)) = find_hero_victims(search, pod_sets, fit_bound, place) else {
        search.take_all(&backfilled, false);
        // A backfilled gang may have used up what its donor has above its floor.
        return if backfilled.is_empty() { None } else { find_hero_victims(search, pod_sets, fit_bound, place) };
    };
    units.extend(if pod_sets.looks_beyond_its_nodes() {
        spare_gently(search, backfilled, |search| place(&mut search.tx).is_some())
    } else {
        spare_beside(search, backfilled, &rooms)
    });
    let rooms = pod_sets.looks_beyond_its_nodes().then(|| place(&mut search.tx)).flatten().unwrap_or(rooms);
    Some((units, rooms))
}

/// The victims that the present pass allows, and the gang's place without them. They stay taken.
pub fn find_hero_victims(
    search: &mut HeroSearch<'_>,
    pod_sets: &Arc<PodSets>,
    fit_bound: &FitBound,
    place: &impl Fn(&mut State) -> Option<Rooms>,
) -> Option<(Vec<usize>, Rooms)> {
    let first = fit_bound.wants.first()?;
    let firsts: Vec<SlotRequest> = match feasible_domains(&mut search.tx, fit_bound) {
        None => vec![first.clone()],
        Some(homes) => homes.iter().map(|home| first.within(home)).collect(),
    };
    let is_small = pod_sets.pods() <= SMALL_HERO;
    let mut fits = |search: &mut HeroSearch<'_>| {
        search.slot_count.missing() == 0 && (fit_bound.is_exact || solver_for(&mut search.tx, pod_sets).probe())
    };
    let donors: Vec<usize> = (0..search.policy.donors.list.len()).filter(|_| firsts.len() > 1).collect();
    let mut sets: Vec<(bool, Score, Vec<usize>, &SlotRequest)> = Vec::new();
    for want in &firsts {
        let (mut set, mut is_enough) = count_out(search, want, &fit_bound.wants[1..], 0);
        if firsts.len() <= MAX_PROOFS && (fit_bound.is_exact || is_small) {
            is_enough &= fits(search);
            let refined = refine(search, set, is_enough, fit_bound.is_exact, &mut fits);
            is_enough = refined.is_some();
            set = refined.unwrap_or_default();
        }
        if firsts.len() == 1 && is_enough && fit_bound.is_exact {
            return prove(search, set, pod_sets, fit_bound, place);
        }
        sets.push((!is_enough, score(search, &set, &donors), set.clone(), want));
        search.take_all(&set, false);
    }
    sets.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    for (_, _, set, want) in sets.iter().take(MAX_PROOFS).filter(|(is_short, ..)| !is_short) {
        search.slot_count = SlotCount::new(SlotRequest::clone(want), &search.tx.cluster);
        search.take_all(set, true);
        let is_unrefined = firsts.len() > MAX_PROOFS && fit_bound.is_exact;
        let set = if is_unrefined { refine(search, set.clone(), true, true, &mut fits)? } else { set.clone() };
        if let Some(found) = prove(search, set, pod_sets, fit_bound, place) {
            return Some(found);
        }
    }
    if fit_bound.is_exact {
        return None;
    }
    // The count has missed a rule. So ever more places are opened, and in the end all.
    let want = sets.first().filter(|(is_short, ..)| !is_short).map_or(first, |(.., want)| want);
    for extra in std::iter::successors(Some(want.slice), |extra| extra.checked_mul(4)) {
        let (set, is_enough) = count_out(search, want, &fit_bound.wants[1..], extra);
        match prove(search, set, pod_sets, fit_bound, place) {
            None if is_enough => {}
            None => break,
            found => return found,
        }
    }
    let mut units: Vec<usize> = search.wholes();
    units.sort_by_key(|&unit| search.units[unit].work);
    units.retain(|&unit| search.try_take(unit));
    prove(search, units, pod_sets, fit_bound, place)
}

/// Takes victims for one size after another, and says whether they are enough. It leaves the first size's count.
fn count_out(search: &mut HeroSearch<'_>, first: &SlotRequest, rest: &[SlotRequest], extra: u32) -> (Vec<usize>, bool) {
    let mut taken = Vec::new();
    let mut is_enough = true;
    let mut filled = Vec::new();
    for (index, want) in [first].into_iter().chain(rest).enumerate() {
        let count = want.count.saturating_add(extra);
        search.slot_count = SlotCount::new(SlotRequest { count, ..want.clone() }, &search.tx.cluster);
        taken.extend(gather(search));
        is_enough &= search.slot_count.missing() == 0;
        let mut left = if index < rest.len() { want.count } else { 0 };
        for node in want.nodes() {
            let count = search.slot_count.places_on(node).min(left);
            left -= count;
            if count > 0 {
                filled.push((node, &want.request, i64::from(count)));
                search.tx.set_aside_on(node, &want.request, count.into());
            }
        }
    }
    for (node, request, count) in filled {
        search.tx.set_aside_on(node, request, -count);
    }
    if !rest.is_empty() {
        search.slot_count = SlotCount::new(first.clone(), &search.tx.cluster);
    }
    (taken, is_enough)
}

/// The set is taken. If the gang has no place, it is given back; otherwise all is that the gang can do without.
fn prove(
    search: &mut HeroSearch<'_>,
    set: Vec<usize>,
    pod_sets: &Arc<PodSets>,
    fit_bound: &FitBound,
    place: &impl Fn(&mut State) -> Option<Rooms>,
) -> Option<(Vec<usize>, Rooms)> {
    let Some(rooms) = place(&mut search.tx) else {
        search.take_all(&set, false);
        return None;
    };
    if fit_bound.is_exact {
        return Some((set, rooms));
    }
    let is_in_the_way = |unit: &&usize| search.allocations(**unit).any(|pod| rooms.contains_key(&pod.node));
    let (near, far): (Vec<usize>, Vec<usize>) = set.iter().partition(is_in_the_way);
    search.take_all(&far, false);
    let needed = if far.is_empty() || !pod_sets.looks_beyond_its_nodes() || place(&mut search.tx).is_some() {
        near.clone()
    } else {
        search.take_all(&far, true);
        set.clone()
    };
    let needed = if pod_sets.pods() <= SMALL_HERO {
        spare_gently(search, needed, |search| place(&mut search.tx).is_some())
    } else if pod_sets.looks_beyond_its_nodes() {
        needed
    } else {
        spare_beside(search, needed, &rooms)
    };
    let rooms = place(&mut search.tx).unwrap_or(rooms);
    Some((needed, rooms))
}

/// Gives back the units that leave the gang these rooms.
fn spare_beside(search: &mut HeroSearch<'_>, mut taken: Vec<usize>, rooms: &Rooms) -> Vec<usize> {
    taken.sort_by_key(|&unit| Reverse(search.units[unit].work));
    taken.retain(|&unit| {
        let is_left =
            |search: &HeroSearch<'_>, node| rooms.get(&node).is_none_or(|room| search.tx.cluster.has_free(node, room));
        !search.spare(&[unit], &mut |search| search.allocations(unit).all(|pod| is_left(search, pod.node)))
    });
    taken
}
