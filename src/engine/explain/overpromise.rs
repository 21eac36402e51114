//! Volcano's Queues and ClusterQueues are separate trees, so neither takes anything back from the other.

use crate::engine::queue::FlavorAssignment;
use crate::engine::state::{PODS, QueueId, ResourceId, State};
use crate::messages::Overpromise;
use crate::model::Amount;

/// Each resource of which the two kinds of queue together promise more than the nodes have. Where the nodes have
/// accelerators, only those count: quota of the rest is mostly set so high that it never limits.
pub fn overpromises(state: &State) -> Vec<Overpromise> {
    let resources =
        || state.cluster.capacity.positive().map(|(resource, _)| resource).filter(|resource| *resource != PODS);
    let is_accelerator = |resource: ResourceId| state.catalog.accelerators.contains(state.catalog.name(resource));
    let has_accelerators = resources().any(is_accelerator);
    let scarce = resources().filter(|&resource| is_accelerator(resource) == has_accelerators);
    scarce.filter_map(|resource| overpromise_of(state, resource)).collect()
}

/// For a gang that is within its quota and has no place, if the other kind of queue uses what it needs.
pub fn overpromise_for(state: &State, queue: QueueId, assignment: &FlavorAssignment) -> Option<Overpromise> {
    let quotas = &state.quotas;
    let is_other_kind = |root: &QueueId| {
        let (ours, theirs) = (&quotas[queue], &quotas[*root]);
        ours.is_flavored() && theirs.is_shared() || ours.is_shared() && theirs.is_flavored()
    };
    let others: Vec<QueueId> = roots(state).filter(is_other_kind).collect();
    let need = assignment.pod_sets.total();
    let is_in_use = |found: &Overpromise| {
        state.catalog.find(&found.resource).is_some_and(|resource| need.get(resource) > 0)
            && others.iter().any(|&root| quotas.used_of(root, &found.resource) > 0)
    };
    let applies = !others.is_empty() && quotas.is_entitled(queue, &assignment.total);
    applies.then(|| overpromises(state).into_iter().find(is_in_use))?
}

fn roots(state: &State) -> impl Iterator<Item = QueueId> {
    state.quotas.ids().filter(|&queue| state.quotas[queue].parent.is_none())
}

fn overpromise_of(state: &State, resource: ResourceId) -> Option<Overpromise> {
    let (quotas, name, capacity) = (&state.quotas, state.catalog.name(resource), state.cluster.capacity.get(resource));
    let nominal = quotas.nominal_in_all(None, name);
    let shared_roots = roots(state).filter(|&root| quotas[root].is_shared());
    let volcano = shared_roots.map(|root| quotas.reach_of(root, name)).sum::<Amount>().min(capacity);
    (nominal > 0 && volcano > 0 && nominal + volcano > capacity).then(|| Overpromise {
        resource: name.clone(),
        nominal,
        volcano,
        capacity,
    })
}
