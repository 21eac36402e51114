//! Who gives to a hero, how much each can, and how evenly they have.

use std::sync::Arc;

use super::nominal::{Entitlement, total};
use super::{DonorShare, Order};
use crate::engine::Engine;
use crate::engine::amounts::{PODS, ResourceId, Room};
use crate::engine::quota::QueueId;
use crate::model::{Amount, Cut, HashSet, Name, NodeRules, QueueKind};

/// The level of a donor that has at least its nominal quota. At its floor, it is zero.
pub const FULL: Amount = 1_000_000;

pub struct Donor {
    pub queue: QueueId,
    /// Of the flavors that the hero's nodes may have.
    entitlements: Vec<Entitlement>,
    pub nominal: Room,
    pub floor: Room,
    /// The part of the floor that its quota of other flavors doesn't cover.
    pub keep: Room,
}

pub struct Donors {
    pub list: Vec<Donor>,
    /// The resource that the hero needs most.
    pub main: ResourceId,
    pub flavors: Vec<Name>,
    /// The queues that have quota of those, and don't give.
    pub bystanders: Vec<QueueId>,
    /// Whose quota is taken before the donors': the hero's own queue's, and then their cohorts'.
    own: (QueueId, Vec<Entitlement>),
    cohorts: Vec<(QueueId, Vec<Entitlement>)>,
    /// What the nodes have beyond all quota.
    unowned: Room,
    out_of_service: Room,
    /// What all nodes in service have, less other heroes' part, and the floors and guarantees that must fit beside it.
    whole: Room,
    pub promised: Room,
}

impl Donor {
    pub fn span(&self, resource: ResourceId) -> Amount {
        (self.nominal.get(resource) - self.keep.get(resource)).max(0)
    }

    /// Where it stands between its floor and its nominal quota while it uses so much.
    pub fn level(&self, resource: ResourceId, used: Amount) -> Amount {
        match self.span(resource) {
            0 => FULL,
            span => ((used - self.keep.get(resource)).saturating_mul(FULL) / span).min(FULL),
        }
    }
}

impl Donors {
    /// The most that the hero can have, and whether that is because all floors must fit on the nodes at once.
    pub fn reach(&self, resource: ResourceId) -> (Amount, bool) {
        let pools = self.cohorts.iter().chain([&self.own]).map(|(_, own)| total(own).get(resource));
        let of_quota =
            self.unowned.get(resource) + pools.chain(self.list.iter().map(|own| own.span(resource))).sum::<Amount>();
        let promised = self.promised.get(resource);
        let of_nodes =
            Some((self.whole.get(resource) - promised).max(0)).filter(|left| promised > 0 && *left < of_quota);
        (of_nodes.unwrap_or(of_quota), of_nodes.is_some())
    }

    /// How much of the amount each cohort gives, and then each donor.
    fn divide(&self, resource: ResourceId, amount: Amount) -> Vec<Amount> {
        let mut left = (amount - total(&self.own.1).get(resource) - self.unowned.get(resource)).max(0);
        let mut parts = Vec::new();
        for (_, own) in &self.cohorts {
            parts.push(total(own).get(resource).min(left));
            left -= parts[parts.len() - 1];
        }
        let mut spans: Amount = self.list.iter().map(|own| own.span(resource)).sum();
        for span in self.list.iter().map(|own| own.span(resource)) {
            let part = (left.saturating_mul(span).saturating_add(spans / 2) / spans.max(1)).min(span);
            (left, spans) = (left - part, spans - span);
            parts.push(part);
        }
        parts
    }
}

impl Engine {
    /// Other policies' cuts count as made. For the cuts themselves, only those of earlier names do, so that no two
    /// policies keep answering each other.
    pub(super) fn donors(&mut self, order: &Order<'_>, rules: &Arc<NodeRules>, need: &Room, for_cuts: bool) -> Donors {
        let floors: Vec<(&Name, Room)> =
            order.policy.floors.iter().map(|(name, own)| (name, self.catalog.room(own))).collect();
        let counts = |policy: &Name| policy < order.name || !for_cuts && policy != order.name;
        let hero = self.quotas.find(&order.policy.queue).unwrap_or(QueueId::MAX);
        let (usable, mut capacity, mut out_of_service) = (self.empty.filter(rules), Room::default(), Room::default());
        usable.nodes().for_each(|node| capacity.add(&self.empty[node].allocatable, 1));
        for (id, node) in self.cluster.nodes().filter(|(_, node)| !node.is_in_service()) {
            let is_usable = self.empty.find(&node.name).is_some_and(|own| usable.allows(own));
            out_of_service.add(&self.cluster[id].allocatable, is_usable.into());
        }
        let nodes: Vec<_> = usable.nodes().filter_map(|node| self.empty[node].node.as_deref()).collect();
        let flavors = self.quotas.flavors_of(nodes.into_iter());
        let others =
            super::estate::sum(self.estates.iter().filter(|(name, _)| counts(name)).map(|(_, own)| &own.taken));

        let is_near = |own: &Entitlement| own.flavor.is_empty() || flavors.contains(&own.flavor);
        let all = self.quotas.ids().map(|queue| self.entitlements(queue, counts).into_iter().partition(is_near));
        let (mut near, elsewhere): (Vec<Vec<Entitlement>>, Vec<Vec<Entitlement>>) = all.unzip();
        let mut unowned = capacity.beyond(&others).beyond(&total(near.iter().flatten()));
        let givers = self.givers(order, hero);
        for (queue, share) in
            self.shares_by_weight(&unowned.clone(), hero).into_iter().filter(|(own, _)| givers.contains(own))
        {
            unowned = unowned.beyond(&total(&share));
            near[queue] = share;
        }

        let main = self.main_resource(need);
        let floors = self.floors_of_leaves(&floors, &near, main);
        let (leaves, cohorts): (Vec<QueueId>, Vec<QueueId>) = self
            .quotas
            .ids()
            .filter(|own| givers.contains(own))
            .partition(|&own| self.quotas[own].key.kind != QueueKind::Cohort);
        let donor = |queue: QueueId| Donor {
            queue,
            nominal: total(&near[queue]),
            entitlements: near[queue].clone(),
            keep: floors[queue].beyond(&total(&elsewhere[queue])),
            floor: floors[queue].clone(),
        };
        let stands_by =
            |&queue: &QueueId| queue != hero && !givers.contains(&queue) && total(&near[queue]).get(main) > 0;
        Donors {
            list: leaves.into_iter().filter(|&own| self.quotas[own].children.is_empty()).map(donor).collect(),
            bystanders: self.quotas.ids().filter(stands_by).collect(),
            own: (hero, near.get(hero).cloned().unwrap_or_default()),
            cohorts: cohorts.into_iter().map(|queue| (queue, near[queue].clone())).collect(),
            whole: self.cluster.in_service.beyond(&others),
            promised: super::estate::sum(self.quotas.ids().filter(|&own| own != hero).map(|own| &floors[own])),
            main,
            flavors,
            unowned,
            out_of_service,
        }
    }

    /// An accelerator, else the resource of which it needs the greatest part of the cluster.
    pub(super) fn main_resource(&self, need: &Room) -> ResourceId {
        let weight = |&(resource, amount): &(ResourceId, Amount)| {
            let part = amount.saturating_mul(FULL) / self.cluster.capacity.get(resource).max(1);
            (self.catalog.accelerators.contains(self.catalog.name(resource)), resource != PODS, part)
        };
        need.positive().max_by_key(weight).map_or(PODS, |(resource, _)| resource)
    }

    fn named(&self, name: &Name) -> impl Iterator<Item = QueueId> {
        QueueKind::ALL.into_iter().filter_map(|kind| self.quotas.find(&kind.named(name.clone())))
    }

    fn givers(&self, order: &Order<'_>, hero: QueueId) -> HashSet<QueueId> {
        let quotas = &self.quotas;
        let in_cohort = quotas.ids().contains(&hero) && quotas[hero].is_flavored() && quotas[hero].parent.is_some();
        let mut givers: HashSet<QueueId> = match &order.policy.donors {
            Some(names) => names.iter().flat_map(|name| self.named(name)).flat_map(|own| quotas.subtree(own)).collect(),
            None if in_cohort => quotas.subtree(quotas[hero].root).into_iter().collect(),
            None => quotas.ids().collect(),
        };
        givers.remove(&hero);
        givers
    }

    /// By queue. A parent's floor or guarantee is divided among its leaves as their nominal quota is.
    fn floors_of_leaves(&self, stated: &[(&Name, Room)], nominal: &[Vec<Entitlement>], main: ResourceId) -> Vec<Room> {
        let named = stated.iter().flat_map(|(name, floor)| self.named(name).map(move |queue| (queue, floor.clone())));
        let guaranteed =
            self.quotas.ids().map(|queue| (queue, self.guarantee_of(queue))).filter(|(_, own)| !own.is_empty());
        let mut all: Vec<(QueueId, Room)> = named.chain(guaranteed).collect();
        all.sort_by_key(|(queue, _)| self.quotas[*queue].size);
        let mut floors = vec![Room::default(); nominal.len()];
        for (queue, floor) in all {
            let mut leaves = self.quotas.subtree(queue);
            leaves.retain(|&own| self.quotas[own].children.is_empty());
            let mut missing = floor.beyond(&super::estate::sum(leaves.iter().map(|&own| &floors[own])));
            let has_quota = leaves.iter().any(|&own| total(&nominal[own]).get(main) > 0);
            let weight = |own: QueueId| if has_quota { total(&nominal[own]).get(main) } else { 1 };
            let mut weights: Amount = leaves.iter().map(|&own| weight(own)).sum();
            for leaf in leaves {
                let part =
                    |(resource, amount): (_, Amount)| (resource, amount.saturating_mul(weight(leaf)) / weights.max(1));
                let part: Room = missing.positive().map(part).collect();
                (missing, weights) = (missing.beyond(&part), weights - weight(leaf));
                floors[leaf].add_room(&part, 1);
            }
        }
        floors
    }

    /// Spares, and nodes that are down, are cut too, or the donors' shares would add up to more than there is room for.
    pub(super) fn cuts(
        &self,
        policy: &Name,
        donors: &Donors,
        take: &Room,
        spares: &Room,
    ) -> (Vec<Cut>, Vec<DonorShare>) {
        let (mut cuts, mut shares) = (Vec::new(), Vec::new());
        for (resource, firm) in take.positive() {
            let name = self.catalog.name(resource);
            let mut cut = |queue: QueueId, from: &[Entitlement], mut amount: Amount, mut lent: Amount, floor| {
                for own in from.iter().filter(|own| own.resource == resource) {
                    let part = own.amount.min(amount);
                    let (policy, queue, flavor) = (policy.clone(), self.quotas[queue].key.clone(), own.flavor.clone());
                    let own = Cut {
                        policy,
                        queue,
                        flavor,
                        resource: name.clone(),
                        amount: part,
                        lent: lent.min(part),
                        floor,
                    };
                    (amount, lent) = (amount - part, lent - own.lent);
                    cuts.extend((part > 0 || floor > 0).then_some(own));
                }
            };
            let all = firm + spares.get(resource) + donors.out_of_service.get(resource);
            cut(donors.own.0, &donors.own.1, firm, 0, 0);
            let mut parts = donors.divide(resource, all).into_iter().zip(donors.divide(resource, firm));
            for ((queue, own), (amount, firm)) in donors.cohorts.iter().zip(parts.by_ref()) {
                cut(*queue, own, amount, (amount - firm).max(0), 0);
            }
            for (donor, (amount, firm)) in donors.list.iter().zip(parts) {
                let (before, floor, queue) =
                    (donor.nominal.get(resource), donor.floor.get(resource), &self.quotas[donor.queue]);
                let lent = (amount - firm).max(0);
                cut(donor.queue, &donor.entitlements, amount, lent, floor);
                // A queue that stands alone lends to itself.
                let after = before - amount + if queue.parent.is_none() { lent } else { 0 };
                let share = || DonorShare { queue: queue.key.clone(), resource: name.clone(), before, after, floor };
                shares.extend((resource == donors.main).then(share));
            }
        }
        (cuts, shares)
    }
}
