//! The order in which a part tries the domains of one level.

use std::cmp::Reverse;
use std::sync::Arc;

use super::arrange::{fewest_domains, fragmentation, room_for};
use super::plan::{Measure, Plan, Unit};
use super::usable_of;
use crate::engine::placement::Solver;
use crate::engine::placement::task::Scope;
use crate::engine::state::{DomainCapacity, Level, NodeId};
use crate::model::IndexMap;

/// The least is the best.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct DomainScore {
    /// It has too little room on the nodes that the members prefer.
    is_avoided: bool,
    score: Reverse<Option<i64>>,
    /// Pods that use no accelerator would keep others from them.
    strands: bool,
    /// For a part that wanted one domain of a lower level, how many of those it needs here.
    pieces: Option<usize>,
}

pub struct DomainOrder<'v> {
    /// Domains that have room and haven't been looked at, the tightest first.
    counted: Box<dyn Iterator<Item = u32> + 'v>,
    /// One of those that has this merit is better than all after it.
    ideal: DomainScore,
    unranked: IndexMap<u32, Vec<NodeId>>,
    /// The best last.
    ranked: Vec<Vec<NodeId>>,
}

impl<'v> DomainOrder<'v> {
    pub fn of(domains: IndexMap<u32, Vec<NodeId>>) -> Self {
        DomainOrder {
            counted: Box::new(std::iter::empty()),
            ideal: DomainScore::default(),
            unranked: domains,
            ranked: Vec::new(),
        }
    }

    pub fn counted(capacity: &'v DomainCapacity, measure: Measure, level: usize, lower: Option<usize>) -> Self {
        let pieces = lower.map(|lower| capacity.fewest_domains(lower, measure.wanted).unwrap_or(usize::MAX));
        DomainOrder {
            counted: Box::new(capacity.domains_with(level, measure.least)),
            ideal: DomainScore { pieces, ..DomainScore::default() },
            ..DomainOrder::of(IndexMap::default())
        }
    }
}

/// The cluster's counts of places, if they are the part's room.
pub fn count_capacity(solver: &mut Solver<'_>, plan: &Plan, part: usize, scope: &Scope) -> Option<Arc<DomainCapacity>> {
    let (Measure { unit: Unit::Pods(pod_set), least: 1.., .. }, Scope::Everywhere) = (plan.measures[part], scope)
    else {
        return None;
    };
    let entry = &solver.pod_sets.sets[pod_set];
    let cluster = &mut *solver.trial.cluster;
    let is_biased = !Arc::ptr_eq(&solver.filters[pod_set], &cluster.filter(&entry.shape.rules));
    if is_biased || plan.minimum_only || !plan.anchors[part].is_empty() || !solver.relations.is_empty() {
        return None;
    }
    // While they are shared, bringing them up to date would copy them.
    solver.counted = None;
    let capacity = cluster.domain_capacity(&plan.rules[part].as_ref()?.0.topology, &entry.shape.rules, &entry.load);
    solver.counted = Some((pod_set, capacity.clone()));
    Some(capacity)
}

/// The last counts, while nothing has been placed since.
pub fn capacity_of<'a>(solver: &'a Solver<'_>, pod_set: usize) -> Option<&'a DomainCapacity> {
    let (counted, capacity) = solver.counted.as_ref()?;
    (*counted == pod_set && solver.cluster().is_current(capacity)).then_some(capacity)
}

/// The nodes of the next domain that may have room: by merit, and then the tightest.
pub fn next_best(
    solver: &Solver<'_>,
    domain_order: &mut DomainOrder<'_>,
    plan: &Plan,
    part: usize,
    level: &Level,
    lower: Option<&Level>,
) -> Option<Vec<NodeId>> {
    for domain in &mut domain_order.counted {
        let nodes = usable_of(solver, level.nodes_in(domain).iter().copied());
        if domain_score(solver, plan, part, &nodes, lower) <= domain_order.ideal {
            return Some(nodes);
        }
        domain_order.unranked.insert(domain, nodes);
    }
    let measure = plan.measures[part];
    let rank = |(domain, nodes): (u32, Vec<NodeId>)| {
        let room = Some(room_for(solver, plan, measure, &nodes)).filter(|room| *room >= measure.least)?;
        // A gang that can't start all its members goes where the most of them can follow.
        let slack = if plan.minimum_only { u32::MAX - room } else { room };
        Some(((domain_score(solver, plan, part, &nodes, lower), slack, domain), nodes))
    };
    let mut ranked: Vec<_> = std::mem::take(&mut domain_order.unranked).into_iter().filter_map(rank).collect();
    ranked.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
    domain_order.ranked.extend(ranked.into_iter().map(|(_, nodes)| nodes));
    domain_order.ranked.pop()
}

fn domain_score(solver: &Solver<'_>, plan: &Plan, part: usize, nodes: &[NodeId], lower: Option<&Level>) -> DomainScore {
    let measure = plan.measures[part];
    let pod_set = plan.main_pod_set(part);
    let needs_more_than = |some: &dyn Fn(NodeId) -> bool| {
        let some: Vec<NodeId> = nodes.iter().copied().filter(|&node| some(node)).collect();
        room_for(solver, plan, measure, &some) < measure.least
    };
    let filter = &solver.filters[pod_set];
    let uses_accelerators = !solver.request(pod_set).accelerator_ids().is_empty();
    let score =
        |&node: &NodeId| solver.relations.score(pod_set, node, true) + solver.relations.score(pod_set, node, false);
    DomainScore {
        is_avoided: filter.has_preferences() && needs_more_than(&|node| filter.favours(node)),
        score: Reverse(if solver.relations.is_indifferent(pod_set) { None } else { nodes.iter().map(score).max() }),
        strands: !uses_accelerators && needs_more_than(&|node| fragmentation(solver, pod_set, node) <= 0),
        pieces: lower.map(|level| fewest_domains(solver, plan, measure, level, nodes)),
    }
}
