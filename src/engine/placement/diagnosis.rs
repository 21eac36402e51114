//! From a solver's refusal to a reason, with the numbers that a remedy needs.

use std::collections::BTreeMap;

use super::{Refusal, Shortfall, Solver};
use crate::engine::state::{Amounts, Catalog, NodeInfo, PODS, ResourceId, Room};
use crate::messages::{Diagnosis, Fit, MixedPods, NodeSize, Reason, When, Why};
use crate::model::{Amount, Code, FilterFailure};

impl Refusal {
    /// That of its reason, for the cluster as it is.
    pub fn code(&self) -> Code {
        match self {
            Refusal::Short(_) | Refusal::Volumes { .. } | Refusal::Together => Code::NoFit,
            Refusal::Topology(_) => Code::NoTopologyFit,
            Refusal::SearchLimit => Code::SearchLimit,
        }
    }

    /// It looks at every node, and may leave members placed in the solver's trial.
    pub fn reason(&self, solver: &mut Solver<'_>) -> Reason {
        let size = solver.pod_sets.missing.total.max(1);
        let when = if solver.is_empty_cluster { When::Ever } else { When::Now };
        Reason::from(match self {
            Refusal::Short(shortfall) => too_few_fit(solver, shortfall, when),
            Refusal::Topology(miss) => Why::NoDomain { miss: miss.clone(), when },
            &Refusal::Volumes { needed, free } => Why::TooFewVolumes { needed, free, when },
            Refusal::Together => Why::NoArrangement { size, when, mixed: mixed_pods(solver) },
            Refusal::SearchLimit => Why::SearchStopped { size, mixed: mixed_pods(solver) },
        })
    }
}

fn mixed_pods(solver: &mut Solver<'_>) -> MixedPods {
    let total = solver.catalog.resources(&solver.pod_sets.total());
    let Some(batch) = solver.first_left_out() else { return MixedPods::Total { total } };
    let size = solver.pod_sets.of_batch(batch).shape.footprint.requests.clone();
    MixedPods::LeftOut { total, size, census: NodeSurvey::of(solver, batch).census }
}

fn too_few_fit(solver: &mut Solver<'_>, shortfall: &Shortfall, when: When) -> Why {
    let &Shortfall { batch, ref role, fit, needed } = shortfall;
    let (pod_sets, lacking) = (solver.pod_sets, needed - fit);
    let fit = if pod_sets.is_elastic() {
        Fit::Elastic { fit, of: pod_sets.pods() }
    } else {
        Fit::Minimum { fit, of: needed, role: role.clone() }
    };
    if let Some(problem) = &pod_sets.of_batch(batch).shape.rules.unusable_claim {
        return Why::UnusableClaim { fit, when, problem: problem.to_string() };
    }
    let of_batch = needed.min(pod_sets.batches[batch].count);
    if let Some(devices) = solver.survey_devices(pod_sets.batches[batch].pod_set, of_batch) {
        return Why::TooFewDevices { fit, when, devices };
    }
    let survey = NodeSurvey::of(solver, batch);
    for failure in survey.census.filtered.keys() {
        if let FilterFailure::ClaimInUse(claim) = failure {
            return Why::ClaimInUse { fit, when, claim: claim.clone() };
        }
    }
    let per_node = survey.most_per_node.clamp(1, lacking);
    let size = survey.node_size(solver.catalog, &pod_sets.of_batch(batch).load.request, per_node);
    Why::TooFewNodes { fit, when, count: lacking.div_ceil(per_node), size, census: survey.census }
}

/// What stands in the way of one kind of pod, node by node.
#[derive(Default)]
struct NodeSurvey {
    census: Diagnosis,
    /// For each resource, on how many open nodes it is what is lacking.
    scarce: BTreeMap<ResourceId, u32>,
    most_per_node: u32,
}

impl NodeSurvey {
    fn of(solver: &mut Solver<'_>, batch: usize) -> NodeSurvey {
        let mut survey = NodeSurvey::default();
        let NodeSurvey { census, scarce, most_per_node } = &mut survey;
        let (index, pod_set) = (solver.pod_sets.batches[batch].pod_set, solver.pod_sets.of_batch(batch));
        let (request, count) = (&pod_set.load.request, solver.pod_sets.pods());
        let mut open = Vec::new();
        for (id, node) in solver.cluster().nodes() {
            census.nodes += 1;
            if let Some(failure) = pod_set.shape.rules.filter(node) {
                *census.filtered.entry(failure).or_default() += 1;
                continue;
            }
            let NodeInfo { allocatable, free, .. } = &solver.cluster()[id];
            let whole: Room = allocatable.iter().collect();
            let holds = whole.holds(request, if solver.relations.is_solitary(index, id) { 1 } else { count });
            *most_per_node = holds.max(*most_per_node);
            let Some(resource) = if holds == 0 { &whole } else { free }.scarcest(request) else { continue };
            let is_in_the_way = holds == 0 || free.holds(request, holds) < holds;
            *scarce.entry(resource).or_default() += u32::from(is_in_the_way);
            if holds == 0 {
                let (nodes, most) = census.too_small.entry(solver.catalog.name(resource).clone()).or_default();
                *nodes += 1;
                *most = whole.get(resource).max(*most);
            } else if !solver.filters[index].allows(id) || !is_in_the_way && !solver.has_devices_for(index, id) {
                *census.filtered.entry(FilterFailure::NoDevices).or_default() += 1;
            } else {
                open.push((id, is_in_the_way));
            }
        }
        // The gang's rules about itself only show once its first members are there.
        if solver.relations.binds(index) {
            solver.saturate(batch);
        }
        for (node, is_busy) in open {
            let has_room = solver.cluster()[node].free.fits(request);
            match solver.relations.refusal(solver.cluster(), index, node).filter(|_| has_room || !is_busy) {
                Some(refused) => *census.filtered.entry(refused.failure).or_default() += 1,
                None => census.busy += u32::from(is_busy),
            }
        }
        survey
    }

    /// What a new node needs for so many pods: their accelerators, and whatever runs out first.
    fn node_size(&self, catalog: &Catalog, request: &Amounts, count: u32) -> NodeSize {
        let scarcest = self.scarce.iter().max_by_key(|(id, nodes)| (**nodes, catalog.name(**id))).map(|(&id, _)| id);
        if scarcest == Some(PODS) {
            return NodeSize::PodSlots { count };
        }
        let matters = |id| scarcest.is_none_or(|scarcest| scarcest == id) || request.accelerator_ids().contains(&id);
        let amounts =
            request.iter().filter(|&(id, _)| matters(id)).map(|(id, amount)| (id, amount * Amount::from(count)));
        NodeSize::Resources { resources: catalog.resources(&amounts.collect()) }
    }
}
