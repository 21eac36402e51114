//! Hands a task to the exact search by room, in [`tight`], and carries out its answer.

use std::collections::VecDeque;

use super::task::Task;
use super::tight::{self, Bin, Problem, Sort};
use super::{Failure, Solver};
use crate::engine::state::NodeId;
use crate::model::{Amount, IndexMap, IndexSet};

/// Items that room alone can't tell apart have the same key.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    request: Vec<Amount>,
    serves: Vec<bool>,
    /// How many each node takes.
    places: Vec<(NodeId, u32)>,
    /// A limit that relations or devices set is each item's own, and would be wrong for a sum of items.
    solitary: Option<usize>,
}

/// `Ok(false)` means that room is not the obstacle, or may not be, but that relations or devices are in the way.
pub fn pack(solver: &mut Solver<'_>, task: &Task) -> Result<bool, Failure> {
    match pack_by_room(solver, task) {
        Err(Failure::Undecided) if !solver.goes_by_room() => Ok(false),
        Err(failure) => Err(failure),
        Ok(plan) => Ok(carry_out(solver, task, plan)),
    }
}

/// Gives an item and a node for each member.
fn pack_by_room(solver: &mut Solver<'_>, task: &Task) -> Result<Vec<(usize, NodeId)>, Failure> {
    let mut resources: IndexSet<usize> =
        task.items.iter().flat_map(|item| solver.request(item.pod_set).iter()).map(|(id, _)| id).collect();
    resources.sort_unstable();
    let pods = task.items.iter().map(|item| item.count).sum();
    let mut sorts = IndexMap::<Key, Vec<usize>>::default();
    for (index, item) in task.items.iter().enumerate() {
        let mut places: Vec<_> = solver
            .candidates(item.pod_set, &item.scope)
            .map(|node| (node, solver.holds(item.pod_set, node, pods)))
            .collect();
        solver.budget.spend(places.len() * 8)?;
        places.sort_unstable();
        let is_solitary = places.iter().any(|&(node, _)| solver.relations.is_solitary(item.pod_set, node));
        let solitary = (is_solitary || solver.needs(item.pod_set).is_some()).then_some(index);
        let request = resources.iter().map(|&resource| solver.request(item.pod_set).get(resource)).collect();
        let serves = task.needs.iter().map(|need| need.items.binary_search(&index).is_ok()).collect();
        sorts.entry(Key { request, serves, places, solitary }).or_default().push(index);
    }
    sorts.sort_by(|a, _, b, _| (&b.request, &b.serves).cmp(&(&a.request, &a.serves)));

    let mut nodes: IndexMap<NodeId, Vec<u32>> = IndexMap::default();
    for (sort, Key { places, .. }) in sorts.keys().enumerate() {
        for &(node, most) in places {
            nodes.entry(node).or_insert_with(|| vec![0; sorts.len()])[sort] = most;
        }
        solver.budget.spend(nodes.len())?;
    }
    nodes.sort_by_cached_key(|&node, _| solver.cluster()[node].rank);
    let sort = |(Key { request, serves, .. }, items): (&Key, &Vec<usize>)| Sort {
        request: request.clone(),
        count: items.iter().map(|&item| task.items[item].count).sum(),
        serves: serves.clone(),
    };
    let bin = |(&node, most): (&NodeId, &Vec<u32>)| Bin {
        room: resources.iter().map(|&resource| solver.cluster()[node].free.get(resource)).collect(),
        most: most.clone(),
    };
    let problem = Problem {
        sorts: sorts.iter().map(sort).collect(),
        needs: task.needs.iter().map(|need| need.count).collect(),
        bins: nodes.iter().map(bin).collect(),
    };

    let members = |items: &Vec<usize>| {
        items.iter().flat_map(|&item| std::iter::repeat_n(item, task.items[item].count as usize)).collect()
    };
    let mut members: Vec<VecDeque<usize>> = sorts.values().map(members).collect();
    let nodes: Vec<NodeId> = nodes.into_keys().collect();
    let answer = tight::search(&problem, &mut solver.budget)?;
    Ok(answer.into_iter().filter_map(|(sort, bin)| Some((members[sort].pop_front()?, nodes[bin]))).collect())
}

/// Says whether relations allowed the plan, in some order.
fn carry_out(solver: &mut Solver<'_>, task: &Task, mut plan: Vec<(usize, NodeId)>) -> bool {
    let start = solver.mark();
    loop {
        let before = plan.len();
        plan.retain(|&(item, node)| {
            let refused = !solver.allows_now(task.items[item].pod_set, node);
            if !refused {
                solver.put(task.items[item].batch, node, 1);
            }
            refused
        });
        if plan.is_empty() {
            return true;
        }
        if plan.len() == before || solver.budget.spend(before).is_err() {
            solver.undo_to(start);
            return false;
        }
    }
}
