//! What a queue is entitled to of the nodes that a hero may use.

use crate::engine::state::{Allocation, QueueId, ResourceId, Room, State};
use crate::model::{Amount, Name, Quota};

/// The scale of a queue's part by weight.
const WHOLE: Amount = 1 << 40;

/// Nominal quota, or a floor, of one flavor and resource. The flavor is empty where the queue has none.
#[derive(Clone)]
pub struct Entitlement {
    pub flavor: Name,
    pub resource: ResourceId,
    pub amount: Amount,
}

impl Entitlement {
    pub fn is_of(&self, flavor: &Name, resource: ResourceId) -> bool {
        self.resource == resource && self.flavor == *flavor
    }

    /// What the allocation takes of this flavor and resource.
    pub fn used_by(&self, allocation: &Allocation) -> Amount {
        let has_flavor = self.flavor.is_empty()
            || allocation.charge.as_ref().is_some_and(|charge| charge.flavors.contains(&self.flavor));
        if has_flavor { allocation.load.request.get(self.resource) } else { 0 }
    }
}

pub fn amount_in(entitlements: &[Entitlement], flavor: &Name, resource: ResourceId) -> Amount {
    entitlements.iter().filter(|quota| quota.is_of(flavor, resource)).map(|quota| quota.amount).sum()
}

pub fn total<'a>(entitlements: impl IntoIterator<Item = &'a Entitlement>) -> Room {
    entitlements.into_iter().map(|entitlement| (entitlement.resource, entitlement.amount)).collect()
}

/// What its object states, less what each policy that `counts` has cut. A parent's `deserved` is its children's.
pub fn entitlements_of(state: &State, queue: QueueId, counts: impl Fn(&Name) -> bool) -> Vec<Entitlement> {
    let queue_node = &state.quotas[queue];
    let mut stated: Vec<(Name, &Name, Amount)> = Vec::new();
    match state.quotas.stated(queue) {
        Quota::Flavored(groups) => {
            for (group, (flavor, limits)) in groups
                .iter()
                .flat_map(|resource_group| resource_group.flavors.iter().map(move |flavor| (resource_group, flavor)))
            {
                stated.extend(
                    group.resources.iter().zip(limits).map(|(name, limits)| (flavor.clone(), name, limits.nominal)),
                );
            }
        }
        Quota::Shared(share) if queue_node.children.is_empty() => {
            stated.extend(share.deserved.iter().map(|(name, &amount)| (Name::default(), name, amount)));
        }
        _ => {}
    }
    let cuts: Vec<_> = state.quotas.cuts_of(&queue_node.key).filter(|cut| counts(&cut.policy)).collect();
    let entitlement = |(flavor, name, amount): (Name, &Name, Amount)| {
        let cut: Amount =
            cuts.iter().filter(|cut| cut.flavor == flavor && cut.resource == *name).map(|cut| cut.amount).sum();
        Some(Entitlement { flavor, resource: state.catalog.find(name)?, amount: (amount - cut).max(0) })
    };
    stated.into_iter().filter_map(entitlement).collect()
}

pub fn guarantee_of(state: &State, queue: QueueId) -> Room {
    let Quota::Shared(share) = state.quotas.stated(queue) else { return Room::default() };
    share.guarantee.iter().filter_map(|(name, &amount)| Some((state.catalog.find(name)?, amount))).collect()
}

/// Divides what nobody else is entitled to among the queues whose share follows their weight. As in their tree,
/// one that wants nothing gets nothing.
pub fn shares_by_weight(state: &State, rest: &Room, hero: QueueId) -> Vec<(QueueId, Vec<Entitlement>)> {
    let quotas = &state.quotas;
    let takes = |&queue: &QueueId| {
        matches!(quotas.stated(queue), Quota::Shared(share) if share.deserved.is_empty())
            && quotas[queue].children.is_empty()
            && queue != hero
            && quotas[queue].has_demand()
    };
    let takers: Vec<QueueId> = quotas.ids().filter(takes).collect();
    let mut is_active = vec![false; quotas.ids().len()];
    let mut weights = vec![0; quotas.ids().len()];
    for ancestor in takers.iter().flat_map(|&queue| quotas.below_root(queue)) {
        if let Some(parent) = quotas[ancestor].parent.filter(|_| !std::mem::replace(&mut is_active[ancestor], true)) {
            weights[parent] += quotas[ancestor].spec.weight.max(1);
        }
    }
    let share = |queue: QueueId| {
        let step = |part: Amount, queue: QueueId| {
            part * quotas[queue].spec.weight.max(1) / quotas[queue].parent.map_or(1, |parent| weights[parent]).max(1)
        };
        let part = quotas.below_root(queue).fold(WHOLE, step) + 1;
        let part_of = |(resource, amount): (ResourceId, Amount)| Entitlement {
            flavor: Name::default(),
            resource,
            amount: amount.saturating_mul(part) / WHOLE,
        };
        (queue, rest.positive().map(part_of).collect())
    };
    takers.into_iter().map(share).collect()
}
