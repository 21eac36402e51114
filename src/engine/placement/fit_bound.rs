//! What can be said of a request's places by counting, without the solver.

use super::{PodSets, SlotCount, SlotRequest, solver_for};
use crate::engine::state::{NodeId, State};
use crate::model::{IndexMap, TopologyRequest};

/// Further sizes of pod are left to the solver.
const MAX_SIZES: usize = 8;

/// A request as far as it can be counted.
pub struct FitBound {
    /// By size of pod, the largest first.
    pub wants: Vec<SlotRequest>,
    /// The rule that keeps all pods of the first size in one domain, and the nodes of those that are placed.
    pub bound: Option<(TopologyRequest, Vec<NodeId>)>,
    /// Whether the gang fits just if the count says so.
    pub is_exact: bool,
}

/// The nodes by domain of the widest level that the rule allows. With anchors, only the domain of most of them.
pub fn domains_under(
    state: &mut State,
    rule: &TopologyRequest,
    anchors: &[NodeId],
    nodes: &[NodeId],
) -> Vec<Vec<NodeId>> {
    let levels = state.cluster.levels(&rule.topology);
    let Some(level) = levels.by_height.iter().rfind(|level| Some(level.height) <= rule.limit) else {
        return Vec::new();
    };
    let mut domains = level.split(nodes);
    if let Some((home, _)) = level.split(anchors).into_iter().max_by_key(|(_, anchors)| anchors.len()) {
        domains.retain(|domain, _| *domain == home);
    }
    domains.into_values().collect()
}

/// A count that lacks nothing if the request fits, and whether the converse holds too. Only equal pods have one.
pub fn slot_count_for(state: &mut State, pod_sets: &PodSets) -> Option<(SlotCount, bool)> {
    let fit_bound = Some(fit_bound_of(state, pod_sets)).filter(|_| pod_sets.sets.len() == 1)?;
    let mut want = fit_bound.wants.first()?.clone();
    let has_slices = want.slice > 1;
    if let Some(homes) = feasible_domains(state, &fit_bound).filter(|_| !has_slices) {
        (want.cells, want.slice) = (homes, want.count.max(1));
    }
    Some((SlotCount::new(want, &state.cluster), fit_bound.is_exact))
}

/// The nodes of each domain that could take all pods of the first size.
pub fn feasible_domains(state: &mut State, fit_bound: &FitBound) -> Option<Vec<Vec<NodeId>>> {
    let ((rule, anchors), first) = fit_bound.bound.as_ref().zip(fit_bound.wants.first())?;
    let mut nodes: Vec<NodeId> = first.nodes().collect();
    nodes.sort_unstable();
    Some(domains_under(state, rule, anchors, &nodes))
}

pub fn fit_bound_of(state: &mut State, pod_sets: &PodSets) -> FitBound {
    let mut sizes = IndexMap::<_, Vec<usize>>::default();
    for (index, pod_set) in pod_sets.batches.iter().map(|batch| &pod_sets.sets[batch.pod_set]).enumerate() {
        let rules = &pod_set.shape.rules;
        sizes
            .entry((&pod_set.shape.footprint.requests, &rules.selector, &rules.queue_selector, &rules.devices))
            .or_default()
            .push(index);
    }
    sizes.sort_by_cached_key(|_, batches| pod_sets.batches[batches[0]].pod_set);
    let parts = &pod_sets.layout.parts;
    let path =
        |batch: usize| std::iter::successors(Some(pod_sets.batches[batch].part), |&part| parts.get(part)?.parent);
    let limit = |part: usize| parts.get(part)?.topology_request.as_ref().filter(|rule| rule.limit.is_some());
    let mut wants = Vec::new();
    let mut bound = None;
    let mut has_slices = false;
    for batches in sizes.values().take(MAX_SIZES) {
        let pods_in = |part| {
            batches
                .iter()
                .filter(|&&batch| path(batch).any(|ancestor| ancestor == part))
                .map(|&batch| pod_sets.batches[batch].count)
                .sum()
        };
        let index = pod_sets.batches[batches[0]].pod_set;
        let count = batches.iter().map(|&batch| pod_sets.batches[batch].count).sum::<u32>();
        let nodes: Vec<NodeId> = state.cluster.filter(&pod_sets.sets[index].shape.rules).nodes().collect();
        let limited = path(batches[0]).filter_map(|part| Some((part, limit(part)?, pods_in(part))));
        let (wide, narrow): (Vec<(usize, &TopologyRequest, u32)>, Vec<_>) =
            limited.partition(|(.., pods)| *pods == count);
        if let Some((part, rule, _)) = wide.first().filter(|_| wants.is_empty()) {
            let anchors = parts[*part].anchors.iter().filter_map(|name| state.cluster.find(name));
            bound = Some((TopologyRequest::clone(rule), anchors.collect()));
        }
        let (slice, cells) = match narrow.first() {
            Some((_, rule, pods)) => (*pods, domains_under(state, rule, &[], &nodes)),
            None => (1, nodes.iter().map(|&node| vec![node]).collect()),
        };
        has_slices |= !narrow.is_empty();
        let is_solitary = pod_sets.has_relations
            && nodes.first().is_some_and(|&node| solver_for(state, pod_sets).relations.is_solitary(index, node));
        let request = pod_sets.sets[index].load.request.iter().collect();
        let most_per_node = if is_solitary { 1 } else { count };
        let count = if sizes.len() == 1 { count.min(pod_sets.missing.total.max(1)) } else { count };
        wants.push(SlotRequest { request, count, most_per_node, slice: slice.max(1), cells });
    }
    FitBound {
        wants,
        bound,
        is_exact: pod_sets.sets.len() == 1
            && !pod_sets.has_relations
            && !pod_sets.has_devices
            && !has_slices
            && parts.len() <= 1,
    }
}

impl SlotRequest {
    pub fn within(&self, domain: &[NodeId]) -> SlotRequest {
        let cells = match self.slice {
            1 => domain.iter().map(|&node| vec![node]).collect(),
            _ => self
                .cells
                .iter()
                .filter(|cell| cell.iter().all(|node| domain.binary_search(node).is_ok()))
                .cloned()
                .collect(),
        };
        SlotRequest { request: self.request.clone(), cells, ..*self }
    }
}
