//! The ways in which a queue could admit a request. Quota is charged for certain members in certain flavors, so both
//! are chosen before a trial, and each choice has pod sets of its own.

use std::sync::Arc;

use super::{EquivalenceKey, PodSetsId, SchedulingQueue};
use crate::engine::placement::{PodSets, Refusal, choose, empty_solver, solver_for};
use crate::engine::state::{Flavors, QueueId, QuotaCharge, State, Sum};
use crate::messages::{Reason, Why};
use crate::model::{GangId, IndexMap, Name, Quota, Resources};

/// With more ways to combine flavors than this, only those are tried in which all pods take the same turn.
const MAX_COMBINATIONS: usize = 64;

/// The flavors that a gang's allocations have, by the size of the pod. Further pods of that size get the same.
pub type AssignedFlavors = Vec<(Resources, Flavors)>;

/// By pod set.
type Charges = Vec<Arc<QuotaCharge>>;

#[derive(Default)]
pub struct FlavorAssignments {
    /// In the order of preference.
    pub full: Vec<FlavorAssignment>,
    /// Those for the fewest members that it may start with, if that is fewer than it has.
    pub smallest: Vec<FlavorAssignment>,
    /// Why there is no flavor assignment.
    pub obstacle: Option<Reason>,
    /// Whether there are ways that no flavor assignment stands for.
    pub is_partial: bool,
    /// What all its members ask for, where shares follow demand.
    pub wants: Sum,
    pub can_borrow: bool,
}

#[derive(Clone)]
pub struct FlavorAssignment {
    pub sets_id: PodSetsId,
    pub pod_sets: Arc<PodSets>,
    /// For each of its batches, the gang's batch that it comes from.
    pub origins: Vec<usize>,
    pub charges: Charges,
    pub total: Sum,
    /// It has members that the gang can do without, and is tried only if there is room for it.
    pub includes_elastic: bool,
}

impl FlavorAssignment {
    /// Of all its pods, sorted.
    pub fn flavors(&self) -> Vec<Name> {
        let mut flavors: Vec<Name> = self.charges.iter().flat_map(|charge| charge.flavors.iter().cloned()).collect();
        flavors.sort_unstable();
        flavors.dedup();
        flavors
    }
}

impl FlavorAssignments {
    /// Those for the fewest members that the gang can start with.
    pub fn least(&self) -> impl Iterator<Item = &FlavorAssignment> {
        let assignments = if self.smallest.is_empty() { &self.full } else { &self.smallest };
        assignments.iter().filter(|assignment| !assignment.includes_elastic)
    }

    /// Those for all the members that it needs, and no others.
    pub fn whole(&self) -> impl Iterator<Item = &FlavorAssignment> {
        self.full.iter().filter(|assignment| !assignment.includes_elastic)
    }

    pub fn all(&self) -> impl Iterator<Item = &FlavorAssignment> {
        self.full.iter().chain(&self.smallest)
    }
}

pub fn assigned_flavors_of(state: &State, gang: GangId, queue: QueueId) -> AssignedFlavors {
    let mut assigned = AssignedFlavors::new();
    for allocation in state.allocations_of(gang).take_while(|_| state.quotas[queue].is_flavored()) {
        let size = &allocation.load.footprint.requests;
        if allocation.is_staying() && !assigned.iter().any(|(resources, _)| resources == size) {
            assigned.extend(allocation.charge.as_ref().map(|charge| (size.clone(), charge.flavors.clone())));
        }
    }
    assigned
}

pub fn has_place(state: &mut State, assignment: &FlavorAssignment) -> bool {
    solver_for(state, &assignment.pod_sets).probe()
}

/// Why it doesn't fit the empty cluster.
pub fn never_fits(state: &mut State, pending: &mut SchedulingQueue, assignment: &FlavorAssignment) -> Option<Reason> {
    // A claim that is missing or not bound yet says nothing about the cluster.
    if assignment.pod_sets.sets.iter().any(|pod_set| pod_set.shape.rules.unusable_claim.is_some()) {
        return None;
    }
    let epoch = state.empty.epoch();
    let known = &mut pending.pod_sets.all[assignment.sets_id].never_fits;
    known.take_if(|(judged_at, _)| *judged_at != epoch);
    let judge = || {
        let mut solver = empty_solver(state, &assignment.pod_sets);
        let proof = solver.check().err().filter(|refusal| *refusal != Refusal::SearchLimit);
        (epoch, proof.map(|proof| proof.reason(&mut solver)))
    };
    known.get_or_insert_with(judge).1.clone()
}

/// Whether it would have its quota and a place if nothing else ran.
pub fn is_possible(
    state: &mut State,
    pending: &mut SchedulingQueue,
    queue: QueueId,
    assignment: &FlavorAssignment,
) -> bool {
    state.quotas.beyond_reach(queue, &assignment.total).is_none() && never_fits(state, pending, assignment).is_none()
}

/// It must be given back to `release_assignments`.
pub fn flavor_assignments(state: &mut State, pending: &mut SchedulingQueue, key: &EquivalenceKey) -> FlavorAssignments {
    let pod_sets = pending.pod_sets.pod_sets(key.sets_id).clone();
    let queue_node = &state.quotas[key.queue];
    let (is_metered, can_borrow) = match queue_node.spec.quota {
        Quota::Unlimited => (queue_node.parent.is_some(), false),
        _ => (true, queue_node.parent.is_some()),
    };
    let (combinations, mut is_partial) = match flavor_combinations(state, key, &pod_sets) {
        Ok(combinations) => combinations,
        Err(obstacle) => {
            return FlavorAssignments { obstacle: Some(obstacle), can_borrow, ..FlavorAssignments::default() };
        }
    };
    let mut sets = vec![None];
    if is_metered && pod_sets.has_surplus() {
        let choices = choose(&pod_sets);
        is_partial |= !choices.complete;
        // Members above the minimum must stay near the rest, so a place for them all is worth looking for first.
        sets.retain(|_| !pod_sets.layout.parts.is_empty() || !choices.complete);
        sets.extend(choices.sets.into_iter().map(Some));
    }
    let mut assignments = FlavorAssignments { is_partial, can_borrow, ..FlavorAssignments::default() };
    for charges in &combinations {
        for counts in &sets {
            let includes_elastic = counts.is_none() && sets.len() > 1;
            let assignment = flavor_assignment(state, pending, key, charges, counts.as_deref(), false);
            assignments.full.push(FlavorAssignment { includes_elastic, ..assignment });
        }
        assignments
            .smallest
            .extend(key.least.map(|least| flavor_assignment(state, pending, key, charges, Some(&[least]), false)));
    }
    if let Some(charges) =
        combinations.first().filter(|_| state.quotas[key.queue].is_shared() && key.hero_role.hero().is_none())
    {
        for batch in pod_sets.batches.iter() {
            assignments.wants.add(&charges[batch.pod_set].sum, batch.count);
        }
    }
    assignments
}

pub fn release_assignments(pending: &mut SchedulingQueue, assignments: &FlavorAssignments) {
    for assignment in assignments.all() {
        pending.pod_sets.release(assignment.sets_id);
    }
}

/// Its pod sets must be released. Without `counts`, it has all members.
pub fn flavor_assignment(
    state: &State,
    pending: &mut SchedulingQueue,
    key: &EquivalenceKey,
    charges: &[Arc<QuotaCharge>],
    counts: Option<&[u32]>,
    elastic: bool,
) -> FlavorAssignment {
    let gang_pod_sets = pending.pod_sets.pod_sets(key.sets_id);
    let mut narrowed = counts.map(|counts| gang_pod_sets.narrowed(counts, elastic));
    for (pod_set, charge) in charges.iter().enumerate() {
        if let Some(rules) = state.quotas.apply_flavors(charge, &gang_pod_sets.sets[pod_set].shape.rules) {
            let (pod_sets, _) = narrowed
                .get_or_insert_with(|| (PodSets::clone(gang_pod_sets), (0..gang_pod_sets.batches.len()).collect()));
            pod_sets.sets[pod_set].shape.rules = Arc::new(rules);
        }
    }
    let (sets_id, origins) = match narrowed {
        Some((pod_sets, origins)) => (pending.pod_sets.acquire(pod_sets), origins),
        None => {
            let origins = (0..gang_pod_sets.batches.len()).collect();
            (pending.pod_sets.share(key.sets_id), origins)
        }
    };
    let mut total = Sum::default();
    let pod_sets = pending.pod_sets.pod_sets(sets_id).clone();
    for batch in &pod_sets.batches {
        total.add(&charges[batch.pod_set].sum, batch.count);
    }
    FlavorAssignment { sets_id, pod_sets, origins, charges: charges.to_vec(), total, includes_elastic: false }
}

/// The ways to choose flavors, and whether some are left out.
fn flavor_combinations(
    state: &mut State,
    class_key: &EquivalenceKey,
    ask: &PodSets,
) -> Result<(Vec<Charges>, bool), Reason> {
    // Pods that differ only in their volumes or labels choose together.
    let mut pod_sets = IndexMap::default();
    let mut choices = Vec::<Vec<Name>>::new();
    let mut choices_of_kind = Vec::new();
    for (index, pod_set) in ask.sets.iter().enumerate() {
        let size = &pod_set.shape.footprint.requests;
        let rules = &pod_set.shape.rules;
        let key = (size, &pod_set.shape.footprint.devices, &rules.selector, &rules.affinity, &rules.tolerations);
        if !pod_sets.contains_key(&key) {
            let first = choices.len();
            choices.extend(flavors_for(state, class_key, ask, index)?);
            pod_sets.insert(key, first..choices.len());
        }
        choices_of_kind.push(pod_sets[&key].clone());
    }
    let count = choices.iter().map(Vec::len).fold(1, usize::saturating_mul);
    let is_partial = count > MAX_COMBINATIONS;
    let turns = if is_partial { choices.iter().map(Vec::len).max().unwrap_or(1) } else { count };
    let mut combination = |turn: usize| {
        let mut rest = turn;
        let pick = |names: &Vec<Name>| {
            let index = if is_partial { turn.min(names.len() - 1) } else { rest % names.len() };
            rest /= names.len();
            names[index].clone()
        };
        let mut picked: Vec<Name> = choices.iter().rev().map(pick).collect();
        picked.reverse();
        let sets = ask.sets.iter().zip(&choices_of_kind);
        let flavors = sets.map(|(pod_set, group)| (pod_set, Flavors::from(&picked[group.clone()])));
        flavors
            .map(|(pod_set, flavors)| state.quotas.charge_for(class_key.queue, &flavors, &pod_set.load, &state.catalog))
            .collect()
    };
    Ok(((0..turns).map(&mut combination).collect(), is_partial))
}

/// For each resource group that the pod set needs, the flavors that it may have.
fn flavors_for(
    state: &State,
    key: &EquivalenceKey,
    pod_sets: &PodSets,
    pod_set: usize,
) -> Result<Vec<Vec<Name>>, Reason> {
    let pod_set = &pod_sets.sets[pod_set];
    let queue = || state.quotas[key.queue].key.clone();
    if let Some(resource) = state.quotas.uncovered(key.queue, &pod_set.load, &state.catalog) {
        return Err(Why::ResourceNotCovered { queue: queue(), resource: resource.clone() }.into());
    }
    let pinned = key.assigned_flavors.iter().find(|(size, _)| *size == pod_set.shape.footprint.requests);
    let mut choices = Vec::new();
    for group in state.quotas.groups_for(key.queue, &pod_set.load, &state.catalog) {
        let names = || group.flavors.iter().map(|(name, _)| name);
        let mismatch = |name: &Name| state.quotas.mismatch(name, &pod_set.shape.rules);
        let allowed: Vec<Name> = names().filter(|name| mismatch(name).is_none()).cloned().collect();
        if allowed.is_empty() {
            let flavors = names().filter_map(|name| Some((name.clone(), mismatch(name)?))).collect();
            return Err(Why::NoFlavorSuits { queue: queue(), flavors }.into());
        }
        let kept = allowed.iter().find(|name| pinned.is_some_and(|(_, flavors)| flavors.contains(name)));
        choices.push(kept.map(|name| vec![name.clone()]).unwrap_or(allowed));
    }
    Ok(choices)
}
