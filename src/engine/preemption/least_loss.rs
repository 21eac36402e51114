//! Chooses, for a gang in a queue, the victims that lose the least work. It tries a few orders, and improves on the
//! best of them.

use std::cmp::Reverse;

use super::CHECKED_FIRST;
use super::candidates::PreemptionReason;
use super::fair::interleave;
use super::requeue::{Shortfall, lack_of_places, lack_of_quota, lack_of_room};
use super::rules::{Pass, QueuePolicy, QueueSearch};
use super::search::STEPS_PER_ALLOCATION;
use super::units::VictimClass;
use super::{BestVictims, EvictionUnit};
use crate::engine::Effort;
use crate::engine::placement::{STEP_BUDGET, solver_for};
use crate::engine::queue::{FlavorAssignment, SchedulingQueue, worst_shortage};
use crate::model::{Amount, HashMap, HashSet};

/// The exact search is over so many candidates, and tries so many sets.
const EXACT_UNITS: usize = 24;
const EXACT_TRIES: u32 = 300;
/// Of so few candidates it tries every set.
const FEW_UNITS: usize = 11;
const MANY_QUEUES: usize = 32;

/// The work that is lost in each class, the highest class first. The least is the best.
type Loss = Vec<(VictimClass, Amount)>;
type SortKey = (Option<VictimClass>, Amount, u32);

/// It leaves nothing taken.
pub fn run_pass(search: &mut QueueSearch<'_>, pass: Pass, effort: &mut Effort) -> Option<Vec<EvictionUnit>> {
    search.policy.pass = pass;
    let best = if fits(search) { Some(Vec::new()) } else { best_set(search) };
    effort.spend(std::mem::take(&mut search.steps));
    Some(best?.into_iter().map(|unit| search.units[unit].clone()).collect())
}

fn best_set(search: &mut QueueSearch<'_>) -> Option<Vec<usize>> {
    let mut pool: Vec<usize> = (0..search.units.len()).collect();
    pool.retain(|&unit| search.policy.pass.admits(search.units[unit].class.reason));
    if search.policy.pass.within_share && !needs_own_victims(search) {
        return None;
    }
    let mut best = follow(search, &pool);
    if best.is_none() && (is_ordered_by_shares(search, &pool) || !with_taken(search, &pool, fits)) {
        return None;
    }
    // Among many candidates, it is seldom that just the victims which bring the queue within its share are needed.
    if best.is_none() && search.policy.pass.within_share && pool.len() > EXACT_UNITS {
        return None;
    }
    // Nothing beats the one cheapest candidate.
    if best.as_deref() == pool.get(..1) {
        return best;
    }
    let highest = best.iter().flatten().map(|&unit| search.units[unit].class).max();
    pool.retain(|&unit| search.policy.is_fair || highest.is_none_or(|highest| search.units[unit].class <= highest));
    for order in other_orders(search, &pool, best.is_none()) {
        if best.is_none() || search.steps < STEP_BUDGET {
            best = best.into_iter().chain(follow(search, &order)).min_by_key(|set| loss(search, set));
        }
    }
    // The cheapest few of many candidates will hardly do where all of them, in several orders, did not.
    if best.is_none() && pool.len() > EXACT_UNITS {
        return None;
    }
    improve(search, pool, best.as_deref()).or(best)
}

/// Under fair sharing an order counts only within each queue, so among many queues another one changes little.
fn is_ordered_by_shares(search: &QueueSearch<'_>, pool: &[usize]) -> bool {
    search.policy.is_fair
        && pool.iter().map(|&unit| search.units[unit].queue).collect::<HashSet<_>>().len() > MANY_QUEUES
}

fn other_orders(search: &QueueSearch<'_>, pool: &[usize], is_desperate: bool) -> Vec<Vec<usize>> {
    let sorted = |key: &dyn Fn(&EvictionUnit) -> SortKey| {
        let mut order = pool.to_vec();
        order.sort_by_cached_key(|&unit| key(&search.units[unit]));
        order
    };
    let mut work_on = HashMap::default();
    for unit in pool.iter().map(|&unit| &search.units[unit]) {
        for allocation in search.tx.allocations.each(&unit.allocations) {
            *work_on.entry(allocation.node).or_insert(0) += unit.work / unit.allocations.len() as Amount;
        }
    }
    let by_node = |unit: &EvictionUnit| {
        let nodes = search.tx.allocations.each(&unit.allocations).map(|allocation| allocation.node);
        let (work, node) = nodes.map(|node| (work_on[&node], node.0)).min().unwrap_or_default();
        (Some(unit.class), work, node)
    };
    // Where the cheapest of many don't do, it is their nodes that matter.
    if is_desperate && pool.len() > CHECKED_FIRST {
        return vec![sorted(&by_node)];
    }
    let mut orders = vec![sorted(&|unit| (Some(unit.class), unit.work / unit.size.max(1), 0)), sorted(&by_node)];
    // Small victims can bring a queue within its share before the large one that is needed has its turn.
    orders.extend(is_desperate.then(|| sorted(&|unit| (None, -unit.size, 0))));
    orders
}

fn follow(search: &mut QueueSearch<'_>, order: &[usize]) -> Option<Vec<usize>> {
    // Under fair sharing, working out whose turn it is costs more than the rest, so it is done only as far as needed.
    let mut most = if search.policy.is_fair { 16 } else { usize::MAX };
    loop {
        let order = if search.policy.is_fair { &interleave(search, order, most) } else { order };
        match search.take_enough(order, &mut fits) {
            None if order.len() >= most => most *= 8,
            taken => {
                let needed = needed_of(search, &taken?);
                return with_taken(search, &needed.clone(), none_could_stay).then_some(needed);
            }
        }
    }
}

/// The units are taken, and the gang fits. It gives those that can't be spared, and leaves nothing taken.
fn needed_of(search: &mut QueueSearch<'_>, taken: &[usize]) -> Vec<usize> {
    let was_obliged = search.policy.obliging > 0;
    let needed = search.give_back(taken, &mut fits);
    // Victims that only kept the gang within its share are needless once no other victim obliges it to be.
    if was_obliged && search.policy.obliging == 0 {
        return needed_of(search, &needed);
    }
    search.take_all(&needed, false);
    needed
}

/// A set of the cheapest candidates that loses less than the best so far.
fn improve(search: &mut QueueSearch<'_>, mut pool: Vec<usize>, best: Option<&[usize]>) -> Option<Vec<usize>> {
    let chosen = Some(best.unwrap_or_default()).filter(|chosen| chosen.len() <= EXACT_UNITS / 2)?;
    let units = &search.units;
    // Under fair sharing, shares choose the queues, and lost work only the gangs in them.
    if search.policy.is_fair && !chosen.is_empty() {
        pool.retain(|&unit| chosen.iter().any(|&other| units[other].queue == units[unit].queue));
    }
    pool.sort_by_key(|unit| !chosen.contains(unit));
    pool.truncate(EXACT_UNITS);
    // With those last that use most of what it borrows, a queue borrows for as long as it can.
    let borrowed =
        |unit: &EvictionUnit| unit.uses.iter().find(|&(pair, _)| search.tx.quotas.slack(unit.queue, pair) < 0);
    pool.sort_by_key(|&unit| (borrowed(&units[unit]).map(|(_, amount)| amount), units[unit].size, unit));
    let tries = if pool.len() <= FEW_UNITS { 1 << FEW_UNITS } else { EXACT_TRIES };
    let mut best = BestVictims { cost: best.map(|set| loss(search, set)), set: None, tries, upper_bound: None };
    search.improve(&pool, &mut Vec::new(), &mut best, &loss, &mut |search| fits(search) && none_could_stay(search));
    let mut found = best.set?;
    found.sort_unstable();
    search.take_all(&found, true);
    Some(needed_of(search, &found))
}

fn loss(search: &QueueSearch<'_>, set: &[usize]) -> Loss {
    let mut loss: Loss = set.iter().map(|&unit| (search.units[unit].class, search.units[unit].work)).collect();
    loss.sort_unstable_by_key(|(class, _)| Reverse(*class));
    loss.dedup_by(|later, kept| {
        kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
        later.0 == kept.0
    });
    loss
}

fn fits(search: &mut QueueSearch<'_>) -> bool {
    let QueuePolicy { attempt, assignment: FlavorAssignment { total, .. }, obliging, .. } = search.policy;
    (obliging == 0 || search.tx.quotas.is_entitled(attempt.key.queue, total)) && has_quota_and_place(search)
}

fn has_quota_and_place(search: &mut QueueSearch<'_>) -> bool {
    worst_shortage(&search.tx, search.policy.attempt, &search.policy.assignment.total).is_none() && has_place(search)
}

/// Whether the gang would lack something even without all the candidates of other queues.
fn needs_own_victims(search: &mut QueueSearch<'_>) -> bool {
    let mut others = search.wholes();
    others.retain(|&unit| search.units[unit].class.reason != PreemptionReason::InQueue);
    !with_taken(search, &others, has_quota_and_place)
}

/// A victim that goes only to bring the queue within its share would borrow its room back at once.
fn none_could_stay(search: &mut QueueSearch<'_>) -> bool {
    let is_own = |unit: &usize| search.is_taken[*unit] && search.units[*unit].class.reason == PreemptionReason::InQueue;
    let own: Vec<usize> = (0..search.units.len()).take_while(|_| search.policy.obliging > 0).filter(is_own).collect();
    own.into_iter().all(|unit| {
        search.take(unit, false);
        let could_stay = has_quota_and_place(search);
        search.take(unit, true);
        !could_stay
    })
}

fn has_place(search: &mut QueueSearch<'_>) -> bool {
    if search.policy.is_count_exact || search.slot_count.missing() > 0 {
        return search.slot_count.missing() == 0;
    }
    let pod_sets = &search.policy.assignment.pod_sets;
    let mut solver = solver_for(&mut search.tx, pod_sets);
    let fits = solver.probe();
    search.steps += solver.steps_spent() + STEPS_PER_ALLOCATION * u64::from(pod_sets.pods());
    fits
}

fn with_taken<'a, T>(search: &mut QueueSearch<'a>, units: &[usize], ask: impl FnOnce(&mut QueueSearch<'a>) -> T) -> T {
    search.take_all(units, true);
    let answer = ask(search);
    search.take_all(units, false);
    answer
}

/// What the gang lacks even without all the candidates.
pub fn lack_without_all(pending: &mut SchedulingQueue, search: &mut QueueSearch<'_>) -> Option<Shortfall> {
    let QueuePolicy { attempt, assignment, .. } = search.policy;
    let mut wholes = search.wholes();
    // A filter can leave a gang's members as candidates, and not the gang.
    let with_whole: HashSet<_> = wholes.iter().map(|&unit| search.units[unit].gang).collect();
    wholes.extend((0..search.units.len()).filter(|&unit| !with_whole.contains(&search.units[unit].gang)));
    let allocations: Vec<_> = wholes.iter().flat_map(|&unit| &search.units[unit].allocations).copied().collect();
    let of_quota = lack_of_quota(search.tx.begin().refund(&allocations), attempt, assignment);
    of_quota.or_else(|| {
        if assignment.pod_sets.is_uniform() {
            return lack_of_places(&mut search.tx, pending, assignment, &allocations);
        }
        with_taken(search, &wholes, |search| (!has_place(search)).then(|| lack_of_room(&search.tx, assignment)))
    })
}
