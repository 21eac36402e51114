//! The ways in which a queue could admit a request. Quota is charged for certain members in certain flavors, so both
//! are chosen before a trial, and each choice has pod sets of its own.

use std::sync::Arc;

use super::EquivalenceKey;
use super::pod_sets_table::PodSetsId;
use crate::engine::Engine;
use crate::engine::placement::choose;
use crate::engine::placement::pod_sets::PodSets;
use crate::engine::state::quota::{Flavors, QueueId, QuotaCharge, Sum};
use crate::model::{Code, GangId, IndexMap, Name, Quota, Reason, Resources};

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
    /// For each of its batches, the gang's batch that it comes from.
    pub origins: Vec<usize>,
    pub charges: Charges,
    pub total: Sum,
    /// It has members that the gang can do without, and is tried only if there is room for it.
    pub includes_elastic: bool,
}

impl FlavorAssignments {
    /// Those for the fewest members that the gang can start with.
    pub fn least(&self) -> impl Iterator<Item = &FlavorAssignment> {
        let assignments = if self.smallest.is_empty() { &self.full } else { &self.smallest };
        assignments.iter().filter(|assignment| !assignment.includes_elastic)
    }
}

impl Engine {
    pub(in crate::engine) fn assigned_flavors(&self, gang: GangId, queue: QueueId) -> AssignedFlavors {
        let mut assigned_flavors = AssignedFlavors::new();
        let allocations = self
            .admitted_gangs
            .get(gang)
            .filter(|_| self.quotas[queue].is_flavored())
            .map(|admitted_gang| &admitted_gang.allocations);
        for allocation in allocations.into_iter().flatten().map(|&allocation| &self.allocations[allocation]) {
            let size = &allocation.load.footprint.requests;
            if allocation.leaves_by.is_none() && !assigned_flavors.iter().any(|(resources, _)| resources == size) {
                assigned_flavors
                    .extend(allocation.charge.as_ref().map(|charge| (size.clone(), charge.flavors.clone())));
            }
        }
        assigned_flavors
    }

    /// It must be given back to [`Engine::release_assignments`].
    pub(in crate::engine) fn flavor_assignments(&mut self, key: &EquivalenceKey) -> FlavorAssignments {
        let pod_sets = self.pod_sets_table.pod_sets(key.sets_id).clone();
        let queue_node = &self.quotas[key.queue];
        let (is_metered, can_borrow) = match queue_node.spec.quota {
            Quota::Unlimited => (queue_node.parent.is_some(), false),
            _ => (true, queue_node.parent.is_some()),
        };
        let (combinations, mut is_partial) = match self.combinations(key, &pod_sets) {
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
                let is_generous = counts.is_none() && sets.len() > 1;
                assignments.full.push(FlavorAssignment {
                    includes_elastic: is_generous,
                    ..self.flavor_assignment(key, charges, counts.as_deref(), false)
                });
            }
            assignments
                .smallest
                .extend(key.least.map(|least| self.flavor_assignment(key, charges, Some(&[least]), false)));
        }
        if let Some(charges) =
            combinations.first().filter(|_| self.quotas[key.queue].is_shared() && key.hero_role.hero().is_none())
        {
            for batch in pod_sets.batches.iter() {
                assignments.wants.add(&charges[batch.pod_set].sum, batch.count);
            }
        }
        assignments
    }

    pub(in crate::engine) fn release_assignments(&mut self, assignments: &FlavorAssignments) {
        assignments
            .full
            .iter()
            .chain(&assignments.smallest)
            .for_each(|assignment| self.pod_sets_table.release(assignment.sets_id));
    }

    /// Its pod sets must be released. Without `counts`, it has all members.
    pub(in crate::engine) fn flavor_assignment(
        &mut self,
        key: &EquivalenceKey,
        charges: &[Arc<QuotaCharge>],
        counts: Option<&[u32]>,
        elastic: bool,
    ) -> FlavorAssignment {
        let gang_pod_sets = self.pod_sets_table.pod_sets(key.sets_id);
        let mut narrowed = counts.map(|counts| gang_pod_sets.narrowed(counts, elastic));
        for (pod_set, charge) in charges.iter().enumerate() {
            if let Some(rules) = self.quotas.apply_flavors(charge, &gang_pod_sets.sets[pod_set].shape.rules) {
                let (pod_sets, _) = narrowed
                    .get_or_insert_with(|| (PodSets::clone(gang_pod_sets), (0..gang_pod_sets.batches.len()).collect()));
                pod_sets.sets[pod_set].shape.rules = Arc::new(rules);
            }
        }
        let (sets_id, origins) = match narrowed {
            Some((pod_sets, origins)) => (self.pod_sets_table.acquire(pod_sets), origins),
            None => {
                let origins = (0..gang_pod_sets.batches.len()).collect();
                (self.pod_sets_table.share(key.sets_id), origins)
            }
        };
        let mut total = Sum::default();
        self.pod_sets_table
            .pod_sets(sets_id)
            .batches
            .iter()
            .for_each(|batch| total.add(&charges[batch.pod_set].sum, batch.count));
        FlavorAssignment { sets_id, origins, charges: charges.to_vec(), total, includes_elastic: false }
    }

    /// The ways to choose flavors, and whether some are left out.
    fn combinations(&mut self, class_key: &EquivalenceKey, ask: &PodSets) -> Result<(Vec<Charges>, bool), Reason> {
        // Pods that differ only in their volumes or labels choose together.
        let mut pod_sets = IndexMap::default();
        let mut choices = Vec::<Vec<Name>>::new();
        let mut choices_of_kind = Vec::new();
        for (index, pod_set) in ask.sets.iter().enumerate() {
            let size = &pod_set.shape.footprint.requests;
            let rules = &pod_set.shape.rules;
            let key = (size, &rules.selector, &rules.affinity, &rules.tolerations);
            if !pod_sets.contains_key(&key) {
                let first = choices.len();
                choices.extend(self.flavors_for(class_key, ask, index)?);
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
                .map(|(pod_set, flavors)| {
                    self.quotas.charge_for(class_key.queue, &flavors, &pod_set.load, &self.catalog)
                })
                .collect()
        };
        Ok(((0..turns).map(&mut combination).collect(), is_partial))
    }

    /// For each resource group that the pod set needs, the flavors that it may have.
    fn flavors_for(&self, key: &EquivalenceKey, pod_sets: &PodSets, pod_set: usize) -> Result<Vec<Vec<Name>>, Reason> {
        let pod_set = &pod_sets.sets[pod_set];
        let queue = &self.quotas[key.queue].key;
        let never = |detail| Reason { more_nodes_would_help: false, ..Reason::new(Code::NeverFits, detail) };
        if let Some(resource) = self.quotas.uncovered(key.queue, &pod_set.load, &self.catalog) {
            return Err(never(format!(
                "{queue} has no quota of {resource}, which the gang asks for. Add it to the queue's coveredResources, \
                 or to queueing.excludeResourcePrefixes in Tutti's configuration."
            )));
        }
        let pinned = key.assigned_flavors.iter().find(|(size, _)| *size == pod_set.shape.footprint.requests);
        let mut choices = Vec::new();
        for group in self.quotas.groups_for(key.queue, &pod_set.load, &self.catalog) {
            let names = || group.flavors.iter().map(|(name, _)| name);
            let objection = |name: &Name| self.quotas.objection(name, &pod_set.shape.rules);
            let allowed: Vec<Name> = names().filter(|name| objection(name).is_none()).cloned().collect();
            if allowed.is_empty() {
                let objections = names().take(4).filter_map(|name| Some(format!("{name} {}", objection(name)?)));
                return Err(never(format!(
                    "no flavor of {queue} suits the gang: {}. Change the pods, or use another queue.",
                    objections.collect::<Vec<_>>().join("; ")
                )));
            }
            let kept = allowed.iter().find(|name| pinned.is_some_and(|(_, flavors)| flavors.contains(name)));
            choices.push(kept.map(|name| vec![name.clone()]).unwrap_or(allowed));
        }
        Ok(choices)
    }
}
