//! The exact search for members that have rules about each other: pod by pod, over classes of equal nodes.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::task::{Item, Task};
use super::{Failure, Solver};
use crate::engine::state::NodeId;
use crate::model::{HashSet, IndexMap};

/// Each pod is a level of recursion. No budget would be enough for more.
const MAX_PODS: u32 = 512;

struct Node {
    id: NodeId,
    /// By item.
    suits: Vec<bool>,
    /// Whether it is just like the node before it.
    is_twin: bool,
    members: u32,
}

struct Search<'t> {
    task: &'t Task,
    nodes: Vec<Node>,
    placed: Vec<u32>,
    /// If the order of placing matters, every order is tried, and the sets that led nowhere are remembered.
    ordered: bool,
    dead_ends: HashSet<u128>,
    fingerprint: u128,
}

pub fn backtrack(solver: &mut Solver<'_>, task: &Task) -> Result<(), Failure> {
    if task.needs.iter().any(|need| need.count > MAX_PODS) {
        return Err(Failure::Undecided);
    }
    let start = solver.mark();
    let nodes = classes_of_nodes(solver, task)?;
    let ordered = solver.relations.is_ordered();
    let placed = vec![0; task.items.len()];
    let mut search = Search { task, nodes, placed, ordered, dead_ends: HashSet::default(), fingerprint: 0 };
    match extend(solver, &mut search, (0, 0)) {
        Ok(true) => Ok(()),
        Ok(false) if solver.relations.is_exhaustive() => Err(Failure::Impossible),
        _ => {
            solver.undo_to(start);
            Err(Failure::Undecided)
        }
    }
}

/// The nodes that suit some item, tightest first, with equal ones side by side and no more of them than pods.
fn classes_of_nodes(solver: &mut Solver<'_>, task: &Task) -> Result<Vec<Node>, Failure> {
    let mut suited: IndexMap<NodeId, Vec<bool>> = IndexMap::default();
    for (index, item) in task.items.iter().enumerate() {
        for node in solver.candidates(item.pod_set, &item.scope) {
            suited.entry(node).or_insert_with(|| vec![false; task.items.len()])[index] = true;
        }
        solver.budget.spend(suited.len() * 8)?;
    }
    suited.sort_by_cached_key(|&node, _| solver.cluster().key(node));
    let mut classes: IndexMap<_, Vec<NodeId>> = IndexMap::default();
    for (node, suits) in suited {
        let own_devices = solver
            .devices
            .is_needed
            .then(|| solver.cluster()[node].node.as_ref()?.devices.as_ref().map(|_| node))
            .flatten();
        classes
            .entry((
                suits,
                &solver.cluster()[node].free,
                (solver.relations.likeness(solver.cluster(), node), own_devices),
            ))
            .or_default()
            .push(node);
    }
    let pods = task.items.iter().map(|item| item.count as usize).sum();
    let class = |((suits, _, _), ids): ((Vec<bool>, _, _), Vec<NodeId>)| {
        ids.into_iter().take(pods).enumerate().map(move |(index, id)| Node {
            id,
            suits: suits.clone(),
            is_twin: index > 0,
            members: 0,
        })
    };
    Ok(classes.into_iter().flat_map(class).collect())
}

/// Says whether the members placed so far can be extended to meet the task. Unless order matters, items and nodes
/// are taken in order, beginning at `from`.
fn extend(solver: &mut Solver<'_>, search: &mut Search<'_>, from: (usize, usize)) -> Result<bool, Failure> {
    let task = search.task;
    if task.is_met(&search.placed) {
        return Ok(true);
    }
    if search.ordered && !search.dead_ends.insert(search.fingerprint) {
        return Ok(false);
    }
    solver.budget.spend(16 + 4 * task.items.len() * search.nodes.len())?;
    if search.placed.iter().sum::<u32>() >= 2 * MAX_PODS {
        return Err(Failure::Undecided);
    }
    if !could_be_met(solver, search, from) {
        return Ok(false);
    }
    for (index, item) in task.items.iter().enumerate().skip(from.0) {
        // Where order matters, a member that no need asks for may still open a node to one that is needed.
        let helps = search.ordered
            || task.needs.iter().any(|need| need.items.contains(&index) && need.deficit(&search.placed) > 0);
        if search.placed[index] == item.count || !helps {
            continue;
        }
        for at in if index == from.0 { from.1 } else { 0 }..search.nodes.len() {
            let node = &search.nodes[at];
            let is_repeat = node.is_twin && node.members == 0 && search.nodes[at - 1].members == 0;
            if is_repeat || !node.suits[index] || !solver.allows_now(item.pod_set, node.id) {
                continue;
            }
            let mark = solver.mark();
            let stamp = stamp(index, at);
            solver.budget.spend(32)?;
            solver.put(item.batch, node.id, 1);
            (search.placed[index], search.fingerprint) =
                (search.placed[index] + 1, search.fingerprint.wrapping_add(stamp));
            search.nodes[at].members += 1;
            if extend(solver, search, if search.ordered { (0, 0) } else { (index, at) })? {
                return Ok(true);
            }
            search.nodes[at].members -= 1;
            (search.placed[index], search.fingerprint) =
                (search.placed[index] - 1, search.fingerprint.wrapping_sub(stamp));
            solver.undo_to(mark);
        }
    }
    Ok(false)
}

fn could_be_met(solver: &Solver<'_>, search: &Search<'_>, from: (usize, usize)) -> bool {
    let at_best = |(index, item): (usize, &Item)| {
        let nodes = search.nodes.iter().skip(if index == from.0 { from.1 } else { 0 }).filter(|node| node.suits[index]);
        let nodes = nodes.map(|node| node.id).filter(|&node| solver.suits(item.pod_set, node));
        let left = if index < from.0 { 0 } else { item.count - search.placed[index] };
        search.placed[index]
            + nodes.map(|node| solver.holds(item.pod_set, node, left)).fold(0, u32::saturating_add).min(left)
    };
    search.task.is_met(&search.task.items.iter().enumerate().map(at_best).collect::<Vec<_>>())
}

/// Sums of these tell sets of placements apart, whatever their order. At 128 bits, a collision will not happen.
fn stamp(item: usize, node: usize) -> u128 {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, item, node).hash(&mut hasher);
        u128::from(hasher.finish())
    };
    half(0) << 64 | half(1)
}
