//! How much room a domain has, and the order in which to fill nodes so that the fewest domains are used.

use std::cmp::Reverse;

use super::domain_order::capacity_of;
use super::levels_of;
use super::plan::{Measure, Plan, Unit};
use crate::engine::placement::Solver;
use crate::engine::state::{Level, NodeId, fewest_for};
use crate::model::{HashSet, IndexSet};

struct Domain {
    room: u32,
    id: u32,
    anchored: bool,
    nodes: Vec<NodeId>,
}

struct Order {
    nodes: IndexSet<NodeId>,
    /// How many more places end it, if it need not have all nodes.
    lacking: Option<u32>,
}

pub fn capacity_on(solver: &Solver<'_>, pod_set: usize, nodes: &[NodeId]) -> u32 {
    if let Some(capacity) = capacity_of(solver, pod_set) {
        return nodes.iter().map(|&node| capacity.on(node)).fold(0, u32::saturating_add);
    }
    let strays = if solver.pod_sets.layout.parts.len() > 1 { u32::MAX } else { 0 };
    solver.capacity_beside(pod_set, nodes.iter().copied().filter(|&node| solver.suits(pod_set, node)), u32::MAX, strays)
}

/// Never less than what really fits.
pub fn room_for(solver: &Solver<'_>, plan: &Plan, measure: Measure, nodes: &[NodeId]) -> u32 {
    let part = match measure.unit {
        Unit::Pods(pod_set) => return capacity_on(solver, pod_set, nodes),
        Unit::Copies(part) => part,
    };
    let copies = |nodes: &[NodeId]| {
        let by_kind = plan.contents[part].iter().map(|&(pod_set, count)| capacity_on(solver, pod_set, nodes) / count);
        let by_children = Some(plan.measures[part]).filter(|inner| matches!(inner.unit, Unit::Copies(_)));
        by_kind.chain(by_children.map(|inner| room_for(solver, plan, inner, nodes) / inner.least)).min().unwrap_or(0)
    };
    match plan.rules[part].as_ref().filter(|(rule, _)| rule.limit.is_some()) {
        None => copies(nodes),
        Some((rule, levels)) => levels_of(rule, levels).last().map_or(0, |level| {
            levels.by_height[level].split(nodes).values().map(|nodes| copies(nodes)).fold(0, u32::saturating_add)
        }),
    }
}

pub fn fewest_domains(solver: &Solver<'_>, plan: &Plan, measure: Measure, level: &Level, nodes: &[NodeId]) -> usize {
    let mut rooms: Vec<u32> = level.split(nodes).values().map(|nodes| room_for(solver, plan, measure, nodes)).collect();
    rooms.sort_unstable_by_key(|&room| Reverse(room));
    fewest_for(measure.wanted, rooms.into_iter().map(u64::from)).unwrap_or(usize::MAX)
}

/// What filling the node with pods that use no accelerator would strand.
pub fn fragmentation(solver: &Solver<'_>, pod_set: usize, node: NodeId) -> i64 {
    let cluster = solver.cluster();
    let request = solver.request(pod_set);
    match request.accelerator_ids() {
        [] => cluster.typical_request.fragmentation(
            &cluster[node],
            request,
            cluster[node].free.holds(request, solver.pod_sets.pods()),
        ),
        _ => 0,
    }
}

/// Orders the nodes. At each level, the domains of `part`'s placed members come first, then the emptiest while the
/// rest fits in no single one, then the tightest for that rest. It stops once they have `enough` places.
pub fn arrange(
    solver: &Solver<'_>,
    plan: &Plan,
    measure: Measure,
    part: usize,
    nodes: Vec<NodeId>,
    tiers: &[Level],
    enough: Option<u32>,
) -> Vec<NodeId> {
    let anchored: Vec<HashSet<u32>> = tiers
        .iter()
        .map(|level| plan.anchors[part].iter().flat_map(|&node| level.of(node)).copied().collect())
        .collect();
    let mut order = Order { nodes: IndexSet::default(), lacking: enough };
    arrange_into(solver, &mut order, plan, measure, nodes, tiers, &anchored);
    order.nodes.into_iter().collect()
}

fn arrange_into(
    solver: &Solver<'_>,
    order: &mut Order,
    plan: &Plan,
    measure: Measure,
    mut nodes: Vec<NodeId>,
    tiers: &[Level],
    anchored: &[HashSet<u32>],
) {
    if order.lacking == Some(0) {
        return;
    }
    let Some((level, lower)) = tiers.split_last() else {
        let pod_set = match measure.unit {
            Unit::Pods(pod_set) => pod_set,
            Unit::Copies(part) => plan.main_pod_set(part),
        };
        nodes.sort_by_cached_key(|&node| {
            let node_info = &solver.cluster()[node];
            (
                Reverse(solver.filters[pod_set].score(node)),
                fragmentation(solver, pod_set, node),
                node_info.free.holds(solver.request(pod_set), u32::MAX),
                node_info.rank,
            )
        });
        nodes.retain(|&node| order.nodes.insert(node));
        order.lacking = order.lacking.map(|lacking| lacking.saturating_sub(capacity_on(solver, pod_set, &nodes)));
        return;
    };
    let domain = |(id, nodes): (u32, Vec<NodeId>)| Domain {
        room: room_for(solver, plan, measure, &nodes),
        id,
        anchored: anchored[lower.len()].contains(&id),
        nodes,
    };
    let mut domains: Vec<Domain> = level.split(&nodes).into_iter().map(domain).collect();
    let pieces = |Domain { room, nodes, .. }: &Domain| {
        lower.last().map(|level| {
            fewest_domains(solver, plan, Measure { wanted: measure.wanted.min(*room), ..measure }, level, nodes)
        })
    };
    domains.sort_by_cached_key(|domain| (!domain.anchored, Reverse(domain.room), pieces(domain), domain.id));
    let mut wanted = measure.wanted;
    for at in 0..domains.len() {
        if wanted > 0 && !domains[at].anchored && domains[at].room >= wanted {
            let enough = (at..domains.len()).take_while(|&other| domains[other].room >= wanted);
            let tightest = enough.min_by_key(|&other| domains[other].room).unwrap_or(at);
            domains[at..=tightest].rotate_right(1);
        }
        let Domain { room, nodes, .. } = &mut domains[at];
        arrange_into(
            solver,
            order,
            plan,
            Measure { wanted: wanted.min(*room), ..measure },
            std::mem::take(nodes),
            lower,
            anchored,
        );
        wanted = wanted.saturating_sub(*room);
    }
    nodes.retain(|&node| level.of(node).is_empty());
    if !nodes.is_empty() {
        arrange_into(solver, order, plan, Measure { wanted, ..measure }, nodes, lower, anchored);
    }
}
