//! Topology: each part of a gang goes to the tightest domain that takes it, and its children to domains within that.

mod arrange;
mod domain_order;
mod exhaust;
mod miss;
mod plan;
mod slices;

pub use miss::topology_miss;

use std::sync::Arc;

use self::arrange::{arrange, room_for};
use self::domain_order::{DomainOrder, capacity_of, count_capacity, next_best};
use self::exhaust::exhaust;
use self::plan::{Measure, Plan};
use self::slices::slice_counts;
use super::choose::every_set;
use super::task::{Scope, Task};
use super::{Failure, Solver, choose};
use crate::engine::state::{Level, Levels, NodeId};
use crate::model::{HashMap, IndexMap, IndexSet, TopologyRequest};

/// What looking at a node and sorting it into domains is taken to cost.
const STEPS_PER_NODE: usize = 20;

pub fn place_in_domains(solver: &mut Solver<'_>) -> Result<(), Failure> {
    let pod_sets = solver.pod_sets;
    let everyone: Vec<u32> = pod_sets.batches.iter().map(|batch| batch.count).collect();
    if pod_sets.pods() <= pod_sets.missing.total.max(1) {
        return follow(solver, &everyone, false);
    }
    // Elastic members must stay near the rest, so a domain that takes them too is worth looking for first.
    if solver.with_share(1, 4, |solver| follow(solver, &everyone, false)).is_ok() {
        return Ok(());
    }
    if pod_sets.layout.parts.len() == 1 {
        return follow(solver, &everyone, true);
    }
    // The gang's own rule alone often settles it, however many ways there are to choose members.
    let relaxed = solver.with_share(1, 4, |solver| follow(solver, &everyone, true));
    solver.undo_to(0);
    if relaxed == Err(Failure::Impossible) {
        return relaxed;
    }
    let choices = choose(pod_sets);
    let Err(failure) = follow_any(solver, &choices.sets) else { return Ok(()) };
    // Where order matters, a member that no need asks for may open a node to one that is needed.
    if choices.complete && !solver.relations.is_ordered() {
        return Err(failure);
    }
    follow_any(solver, &every_set(pod_sets).ok_or(Failure::Undecided)?)
}

fn follow_any(solver: &mut Solver<'_>, sets: &[Vec<u32>]) -> Result<(), Failure> {
    let mut failure = Failure::Impossible;
    for counts in sets {
        solver.budget.spend(STEPS_PER_NODE * solver.cluster().slots())?;
        let Err(error) = follow(solver, counts, false) else { return Ok(()) };
        failure = failure.max(error);
    }
    Err(failure)
}

/// Places so many members of each batch; or, with `minimum_only`, any of them that make up the minimum, under the
/// gang's own rule alone.
fn follow(solver: &mut Solver<'_>, counts: &[u32], minimum_only: bool) -> Result<(), Failure> {
    let plan = Plan::new(solver, counts, minimum_only);
    match settle(solver, &plan, 0, &Scope::Everywhere) {
        Err(Failure::Undecided) if !minimum_only && solver.pod_sets.layout.parts.len() > 1 => {
            let is_refuted =
                slice_counts(solver, &plan).iter().any(|slice_count| slice_count.room < slice_count.parts.len() as u32);
            if is_refuted { Err(Failure::Impossible) } else { exhaust(solver, &plan) }
        }
        result => result,
    }
}

/// The nodes of a scope that some member could go to.
fn usable(solver: &Solver<'_>, scope: &Scope) -> Vec<NodeId> {
    let all = || (0..solver.cluster().slots() as u32).map(NodeId);
    scope.nodes().map_or_else(|| usable_of(solver, all()), <[_]>::to_vec)
}

fn usable_of(solver: &Solver<'_>, nodes: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    match capacity_of(solver, 0).filter(|_| solver.pod_sets.sets.len() == 1) {
        Some(capacity) => nodes.filter(|&node| capacity.on(node) > 0).collect(),
        None => {
            nodes.filter(|&node| (0..solver.pod_sets.sets.len()).any(|pod_set| solver.suits(pod_set, node))).collect()
        }
    }
}

/// The domains of a level that keep a part with its placed members. At the last level that its rule allows, that
/// is those with the most of them, since the network may have changed under a running gang.
fn domains_for(plan: &Plan, part: usize, level: &Level, nodes: &[NodeId], is_last: bool) -> IndexMap<u32, Vec<NodeId>> {
    let mut anchored = HashMap::<u32, usize>::default();
    plan.anchors[part]
        .iter()
        .flat_map(|&node| level.of(node))
        .for_each(|&domain| *anchored.entry(domain).or_default() += 1);
    let wanted = if is_last { anchored.values().copied().max().unwrap_or(0) } else { plan.anchors[part].len() };
    let mut domains = level.split(nodes);
    domains.retain(|domain, _| anchored.get(domain).copied().unwrap_or(0) == wanted);
    domains
}

/// Climbs the part's topology until a domain takes it.
fn settle(solver: &mut Solver<'_>, plan: &Plan, part: usize, scope: &Scope) -> Result<(), Failure> {
    let Some((rule, levels)) = &plan.rules[part] else { return place_in_scope(solver, plan, part, scope, None) };
    let capacity = count_capacity(solver, plan, part, scope);
    let tiers = levels_of(rule, levels);
    let mut failure = Failure::Impossible;
    let nodes = if capacity.is_some() { Vec::new() } else { usable(solver, scope) };
    for level_index in tiers.clone() {
        let level = &levels.by_height[level_index];
        let is_last = rule.limit.is_some() && level_index + 1 == tiers.end;
        let lower = Some(tiers.start).filter(|_| rule.limit.is_none() && level_index > tiers.start);
        let mut domain_order = match &capacity {
            Some(capacity) => DomainOrder::counted(capacity, plan.measures[part], level_index, lower),
            None => DomainOrder::of(domains_for(plan, part, level, &nodes, is_last)),
        };
        while let Some(nodes) =
            next_best(solver, &mut domain_order, plan, part, level, lower.map(|index| &levels.by_height[index]))
        {
            let place_in_scope = |solver: &mut Solver<'_>| {
                place_in_scope(solver, plan, part, &Scope::Among(nodes.into()), Some(&levels.by_height[..level_index]))
            };
            match if is_last {
                solver.with_share(1, 2, place_in_scope)
            } else {
                solver.with_share(1, 16, place_in_scope)
            } {
                Ok(()) => return Ok(()),
                Err(error) if is_last => failure = failure.max(error),
                Err(_) => {}
            }
        }
    }
    if rule.limit.is_some() {
        return Err(failure);
    }
    let nodes = if capacity.is_some() { usable(solver, scope) } else { nodes };
    let tiers = if rule.from == TopologyRequest::ANYWHERE { &[] } else { &levels.by_height[..] };
    place_in_scope(solver, plan, part, &Scope::Among(nodes.into()), Some(tiers))
}

/// Places a part's children and its own members within a scope, using as few domains of `tiers` as it can.
fn place_in_scope(
    solver: &mut Solver<'_>,
    plan: &Plan,
    part: usize,
    scope: &Scope,
    tiers: Option<&[Level]>,
) -> Result<(), Failure> {
    let start = solver.mark();
    let result =
        plan.runs[part].iter().try_for_each(|run| settle_run(solver, plan, part, run, scope, start)).and_then(|()| {
            let Some(measure) = plan.own_measures[part] else { return Ok(()) };
            let scope = match tiers {
                Some(tiers) => {
                    let enough = is_settled_by_counting(solver, plan, part).then_some(measure.wanted);
                    Scope::Along(arrange(solver, plan, measure, part, usable(solver, scope), tiers, enough).into())
                }
                None => scope.clone(),
            };
            let task = if plan.minimum_only {
                Task::minimum(solver.pod_sets, &scope)
            } else {
                Task::all_of(plan.items(solver.pod_sets, part, &scope))
            };
            let is_first = solver.mark() == 0;
            solver.place(&task).map_err(|refusal| if is_first { refusal.into() } else { Failure::Undecided })?;
            if plan.minimum_only {
                solver.top_up(&task);
            }
            Ok(())
        });
    result.inspect_err(|_| solver.undo_to(start))
}

/// Whether the part's own members fit wherever there are enough places for them.
fn is_settled_by_counting(solver: &Solver<'_>, plan: &Plan, part: usize) -> bool {
    let pod_set = |&(batch, _): &(usize, u32)| solver.pod_sets.batches[batch].pod_set;
    let is_one_kind = plan.batches[part].windows(2).all(|pair| pod_set(&pair[0]) == pod_set(&pair[1]));
    is_one_kind && !plan.minimum_only && solver.goes_by_room()
}

/// Places children that are all alike, one domain after another. A failure is proof only if it is by counting, and
/// nothing was placed before it that could have gone elsewhere.
fn settle_run(
    solver: &mut Solver<'_>,
    plan: &Plan,
    parent: usize,
    run: &[usize],
    scope: &Scope,
    start: usize,
) -> Result<(), Failure> {
    let (Some((rule, levels)), [first, _, ..]) = (&plan.rules[run[0]], run) else {
        return run.iter().try_for_each(|&child| {
            let is_first = solver.mark() == 0 && !solver.relations.is_ordered();
            settle(solver, plan, child, scope).map_err(|failure| if is_first { failure } else { Failure::Undecided })
        });
    };
    let measure = Measure::copies(*first, run.len());
    let nodes = usable(solver, scope);
    if room_for(solver, plan, measure, &nodes) < measure.least {
        return Err(if solver.mark() == 0 && start == 0 { Failure::Impossible } else { Failure::Undecided });
    }
    let tiers = levels_of(rule, levels);
    let widest = if rule.limit.is_some() { tiers.end.saturating_sub(1) } else { tiers.start };
    let order = arrange(solver, plan, measure, parent, nodes, &levels.by_height[widest..], None);
    let mut marks = vec![solver.mark()];
    for level in tiers {
        for nodes in levels.by_height[level].split(&order).into_values() {
            let domain = Scope::Among(nodes.into());
            while let Some(&child) = run.get(marks.len() - 1)
                && solver
                    .with_share(1, 16, |solver| {
                        place_in_scope(solver, plan, child, &domain, Some(&levels.by_height[..level]))
                    })
                    .is_ok()
            {
                marks.push(solver.mark());
            }
        }
    }
    for &child in &run[marks.len() - 1..] {
        if rule.limit.is_some() || settle(solver, plan, child, scope).is_err() {
            return Err(Failure::Undecided);
        }
        marks.push(solver.mark());
    }
    order_run(solver, plan, run, &marks, levels);
    Ok(())
}

/// Swaps the places of alike children, so that their order is that of the network.
fn order_run(solver: &mut Solver<'_>, plan: &Plan, run: &[usize], marks: &[usize], levels: &Arc<Levels>) {
    let node_assignments = |child: usize| marks[child]..marks[child + 1];
    let mut order: Vec<usize> = (0..run.len()).collect();
    order.sort_by_cached_key(|&child| {
        node_assignments(child)
            .map(|node_assignment| levels.position(solver.trial.node_assignments()[node_assignment].node))
            .min()
    });
    for (&heir, owner) in run.iter().zip(order) {
        let (old, new): (IndexSet<usize>, _) =
            (plan.all_batches(run[owner]).into_iter().collect(), plan.all_batches(heir));
        for node_assignment in node_assignments(owner) {
            if let Some(position) = old.get_index_of(&solver.trial.node_assignments()[node_assignment].batch) {
                solver.trial.reassign(node_assignment, new[position]);
            }
        }
    }
}

/// The levels that a rule tries.
fn levels_of(rule: &TopologyRequest, levels: &Levels) -> std::ops::Range<usize> {
    let below = |height: i64| levels.by_height.partition_point(|level| level.height < height);
    let end = rule.limit.map_or(levels.by_height.len(), |limit| below(limit.saturating_add(1)));
    below(rule.from).min(end)..end
}
