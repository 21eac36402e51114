//! What a pod costs its queue, and what its flavors ask of its node.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{FlavorResourceId, QueueId, Quotas};
use crate::engine::state::PODS;
use crate::engine::state::allocations::Allocation;
use crate::engine::state::amounts::{Catalog, Load, ResourceId};
use crate::engine::state::memo::is_shared;
use crate::messages::FlavorMismatch;
use crate::model::{Amount, Flavor, Name, Node, NodeRules, NodeTerm, Quota, ResourceGroup, TaintEffect, Toleration};

const MAX_CHARGES: usize = 1 << 16;

/// One for each resource group that a pod needs, in the groups' order.
pub type Flavors = Arc<[Name]>;

/// Amounts by pair.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum(SmallVec<[(FlavorResourceId, Amount); 4]>);

impl FromIterator<(FlavorResourceId, Amount)> for Sum {
    fn from_iter<I: IntoIterator<Item = (FlavorResourceId, Amount)>>(amounts: I) -> Sum {
        Sum(amounts.into_iter().filter(|(_, amount)| *amount > 0).collect())
    }
}

impl Sum {
    /// What these allocations are charged.
    pub fn of<'a>(allocations: impl Iterator<Item = &'a Allocation>) -> Sum {
        let mut sum = Sum::default();
        for charge in allocations.filter_map(|allocation| allocation.charge.as_ref()) {
            sum.add(&charge.sum, 1);
        }
        sum
    }
    pub fn iter(&self) -> impl Iterator<Item = (FlavorResourceId, Amount)> + Clone {
        self.0.iter().copied()
    }

    pub fn get(&self, pair: FlavorResourceId) -> Amount {
        self.iter().find(|(other_pair, _)| *other_pair == pair).map_or(0, |(_, amount)| amount)
    }

    pub fn add(&mut self, other: &Sum, times: u32) {
        for (pair, amount) in other.iter().map(|(pair, amount)| (pair, amount.saturating_mul(times.into()))) {
            match self.0.iter_mut().find(|(other_pair, _)| *other_pair == pair) {
                Some((_, sum)) => *sum = sum.saturating_add(amount),
                None => self.0.push((pair, amount)),
            }
        }
    }

    pub fn only(&self, keep: impl Fn(FlavorResourceId, Amount) -> bool) -> Sum {
        Sum(self.iter().filter(|&(pair, amount)| keep(pair, amount)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Debug)]
pub struct QuotaCharge {
    pub queue: QueueId,
    pub flavors: Flavors,
    pub sum: Sum,
    /// What a hero's pod would cost. Its donors have paid for it, so it is only reported.
    pub waived: Sum,
}

impl QuotaCharge {
    pub fn waived(&self) -> Arc<QuotaCharge> {
        Arc::new(QuotaCharge {
            queue: self.queue,
            flavors: self.flavors.clone(),
            sum: Sum::default(),
            waived: self.sum.clone(),
        })
    }
}

impl Quotas {
    fn resource_groups(&self, queue: QueueId) -> &[ResourceGroup] {
        match &self[queue].spec.quota {
            Quota::Flavored(groups) => groups,
            _ => &[],
        }
    }

    /// Whether a pod's flavors can depend on its node.
    pub fn has_choice_of_flavors(&self, queue: QueueId) -> bool {
        self.resource_groups(queue).iter().any(|group| group.flavors.len() > 1)
    }

    fn group_of(&self, queue: QueueId, resource: ResourceId, catalog: &Catalog) -> Option<usize> {
        self[queue].groups.get(&resource).copied().filter(|_| !self.is_exempt(catalog.name(resource)))
    }

    fn is_exempt(&self, resource: &Name) -> bool {
        self.exempt.iter().any(|prefix| resource.starts_with(prefix.as_str()))
    }

    /// The resource groups that the pod needs a flavor of.
    pub fn groups_for(&self, queue: QueueId, load: &Load, catalog: &Catalog) -> Vec<&ResourceGroup> {
        let is_needed = |group| {
            load.chargeable().iter().any(|(resource, _)| self.group_of(queue, resource, catalog) == Some(group))
        };
        let groups = self.resource_groups(queue).iter().enumerate();
        groups.filter(|(index, _)| is_needed(*index)).map(|(_, group)| group).collect()
    }

    /// The flavors that some of these nodes have.
    pub fn flavors_of<'a>(&self, nodes: impl Iterator<Item = &'a Node> + Clone) -> Vec<Name> {
        let flavors =
            self.flavors.iter().filter(|(_, flavor)| nodes.clone().any(|node| flavor.nodes.matches(&node.labels)));
        flavors.map(|(name, _)| name.clone()).collect()
    }

    /// A resource that the pod asks for, and that the queue has no quota of.
    pub fn uncovered<'a>(&self, queue: QueueId, load: &Load, catalog: &'a Catalog) -> Option<&'a Name> {
        let resources = load.due().iter().map(|(resource, _)| resource);
        let unlisted = resources.filter(|resource| *resource != PODS && !self[queue].groups.contains_key(resource));
        unlisted.map(|resource| catalog.name(resource)).find(|name| self[queue].is_flavored() && !self.is_exempt(name))
    }

    /// The flavors of a pod that has its node: of those that describe the node, the ones that it was given.
    pub fn flavors_on(
        &self,
        queue: QueueId,
        load: &Load,
        given: &[Name],
        node: Option<&Node>,
        catalog: &Catalog,
    ) -> Flavors {
        let describes = |name: &&Name| {
            self.flavors.get(*name).zip(node).is_some_and(|(flavor, node)| flavor.nodes.matches(&node.labels))
        };
        let pick = |group: &ResourceGroup| {
            let names = || group.flavors.iter().map(|(name, _)| name);
            names().min_by_key(|name| (!describes(name), !given.contains(name))).cloned()
        };
        self.groups_for(queue, load, catalog).into_iter().filter_map(pick).collect()
    }

    /// A queue without flavors pays for devices by the names that it or an ancestor states, and else for whole cards.
    fn amounts_for(&self, queue: QueueId, load: &Load, catalog: &Catalog) -> Vec<(ResourceId, Amount)> {
        let is_stated = |resource| {
            let states = |ancestor: QueueId| match &self[ancestor].spec.quota {
                Quota::Shared(share) => share.states(catalog.name(resource)),
                quota => matches!(quota, Quota::Flavored(_)),
            };
            self.path(queue).any(states)
        };
        if load.with_devices.is_none() {
            return load.request.iter().collect();
        }
        let stated = load.chargeable().iter().filter(|(resource, _)| is_stated(*resource));
        stated.chain(load.request.iter().filter(|(resource, _)| !is_stated(*resource))).collect()
    }

    pub fn charge_for(
        &mut self,
        queue: QueueId,
        flavors: &Flavors,
        load: &Load,
        catalog: &Catalog,
    ) -> Arc<QuotaCharge> {
        let key = (queue, flavors.clone(), load.footprint.clone());
        if let Some(charge) = self.charges.get(&key) {
            return charge.clone();
        }
        let mut sum = Sum::default();
        for (resource, amount) in self.amounts_for(queue, load, catalog) {
            let flavor = if self[queue].is_flavored() {
                self.group_of(queue, resource, catalog).and_then(|group| {
                    let listed = &self.resource_groups(queue)[group].flavors;
                    flavors.iter().find(|flavor| listed.iter().any(|(name, _)| name == *flavor)).cloned()
                })
            } else {
                Some(Name::default())
            };
            sum.0.extend(flavor.map(|flavor| (self.pair(&flavor, resource, catalog.name(resource)), amount)));
        }
        let charge = || Arc::new(QuotaCharge { queue, flavors: flavors.clone(), sum, waived: Sum::default() });
        self.charges.sweep(|_, charge| is_shared(charge));
        self.charges.get_or_insert_with(&key, MAX_CHARGES, charge).clone()
    }

    /// Why a pod with these rules can't have the flavor, whatever nodes there are.
    pub fn mismatch(&self, name: &Name, rules: &NodeRules) -> Option<FlavorMismatch> {
        let Some(flavor) = self.flavors.get(name) else { return Some(FlavorMismatch::Missing) };
        let node_rules = NodeRules { tolerations: flavor.tolerations.clone(), ..NodeRules::default() };
        let mut taints = flavor.taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule);
        if let Some(taint) = taints.find(|taint| !rules.tolerates(taint) && !node_rules.tolerates(taint)) {
            return Some(FlavorMismatch::Taint { key: taint.key.clone() });
        }
        let is_possible = |term: &NodeTerm| flavor.nodes.conflict_with(&term.labels).is_none();
        if let Some(key) = flavor.nodes.conflict_with(&rules.selector) {
            return Some(FlavorMismatch::Selector { key: key.clone() });
        }
        rules.affinity.as_ref().filter(|terms| !terms.iter().any(is_possible)).map(|_| FlavorMismatch::Affinity)
    }

    /// A pod's rules with those of its queue and its flavors added, if they add any.
    pub fn apply_flavors(&self, charge: &QuotaCharge, rules: &NodeRules) -> Option<NodeRules> {
        let affinities = self.path(charge.queue).filter_map(|queue| match &self[queue].spec.quota {
            Quota::Shared(share) => Some(&share.affinity).filter(|flavor| **flavor != Flavor::default()),
            _ => None,
        });
        let flavors = charge.flavors.iter().filter_map(|name| self.flavors.get(name));
        let mut with_flavors = None;
        for flavor in flavors.filter(|flavor| **flavor != Flavor::default()).chain(affinities.take(1)) {
            let rules = with_flavors.get_or_insert_with(|| rules.clone());
            rules.queue_selector.0.extend(flavor.nodes.0.iter().cloned());
            rules.preferred.extend(flavor.preferred.iter().cloned());
            // The pod itself isn't changed, so a NoExecute taint would still drive it off the node.
            for effect in [TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule] {
                let tolerations = flavor
                    .tolerations
                    .iter()
                    .filter(|toleration| toleration.effect.is_none_or(|taint_effect| taint_effect == effect));
                rules
                    .tolerations
                    .extend(tolerations.map(|toleration| Toleration { effect: Some(effect), ..toleration.clone() }));
            }
        }
        with_flavors
    }
}
