//! Who gives to a hero, how much each can, and how evenly they have.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::HeroRequest;
use super::cuts::Cuts;
use super::floors::{floors_of_leaves, left_by_heroes, nodes_of_flavor, room_beyond};
use super::nominal::{Entitlement, amount_in, entitlements_of, shares_by_weight, total};
use super::reservation::sum;
use crate::engine::state::{NodeId, PODS, QueueId, ResourceId, Room, Rooms, State};
use crate::model::{Amount, HashSet, Name, NodeRules, QueueKind};

/// The level of a donor that has at least its nominal quota. At its floor, it is zero.
pub const FULL: Amount = 1_000_000;

pub struct Donor {
    pub queue: QueueId,
    /// Of the flavors that the hero's nodes may have.
    pub entitlements: Vec<Entitlement>,
    /// The sums of those, of its floors in those flavors, and of what it has above them.
    pub nominal: Room,
    pub floor: Room,
    spans: Room,
    /// In all its flavors.
    pub floors: Vec<Entitlement>,
    /// What it keeps of the main resource when the hero has its part.
    kept: Amount,
}

pub struct Donors {
    pub list: Vec<Donor>,
    /// The resource that the hero needs most.
    pub main: ResourceId,
    /// The most that any donor has of that above its floor.
    widest_span: Amount,
    pub flavors: Vec<Name>,
    /// The queues that have quota of those, and don't give.
    pub bystanders: Vec<QueueId>,
    /// Whose quota is taken before the donors': the hero's own queue's, and then their cohorts'.
    pub hero: (QueueId, Vec<Entitlement>),
    pub cohorts: Vec<(QueueId, Vec<Entitlement>)>,
    /// What the nodes have beyond all quota.
    unowned: Room,
    pub out_of_service: Room,
    /// The floors and guarantees in those flavors, and what they and other heroes leave of the nodes in service.
    pub promised: Room,
    beside_promised: Room,
    /// If the hero may use several flavors, the room that it must leave in each.
    pub closed: Rooms,
}

impl Donor {
    pub fn span(&self, resource: ResourceId) -> Amount {
        self.spans.get(resource)
    }
}

impl Donors {
    /// Where the donor stands between its floor and its nominal quota while it uses so much of the main resource.
    ///
    /// Below what it keeps, a GPU counts the same for every donor. So one that must give more than its part gives the
    /// least that will do, and is not left with a whole node to take back from another.
    pub fn level(&self, donor: usize, used: Amount) -> Amount {
        let donor = &self.list[donor];
        let span = donor.span(self.main);
        if span == 0 {
            return FULL;
        }
        let in_proportion = (used.max(donor.kept) - donor.floor.get(self.main)).saturating_mul(FULL) / span;
        in_proportion.min(FULL) - (donor.kept - used).max(0).saturating_mul(FULL) / self.widest_span
    }

    /// What the donor uses at that level.
    pub fn use_at(&self, donor: usize, level: Amount) -> Amount {
        let Donor { ref floor, ref spans, kept, .. } = self.list[donor];
        match self.level(donor, kept) - level {
            below @ 1.. => (kept - below.saturating_mul(self.widest_span) / FULL).max(floor.get(self.main)),
            _ => floor.get(self.main) + spans.get(self.main).saturating_mul(level) / FULL,
        }
    }
    /// The most that the hero can have, and whether that is because all floors must fit on the nodes at once.
    pub fn reach(&self, resource: ResourceId) -> (Amount, bool) {
        let pools = self.cohorts.iter().chain([&self.hero]).map(|(_, entitlements)| total(entitlements).get(resource));
        let of_quota = self.unowned.get(resource)
            + pools.chain(self.list.iter().map(|donor| donor.span(resource))).sum::<Amount>();
        let has_floors = self.promised.get(resource) > 0;
        let of_nodes = Some(self.beside_promised.get(resource).max(0)).filter(|left| has_floors && *left < of_quota);
        (of_nodes.unwrap_or(of_quota), of_nodes.is_some())
    }

    /// Whether it is of a flavor that the hero's nodes may have.
    pub fn is_near(&self, quota: &Entitlement) -> bool {
        quota.flavor.is_empty() || self.flavors.contains(&quota.flavor)
    }

    /// The flavors in which the hero would take the resource.
    pub fn flavors_with(&self, resource: ResourceId) -> BTreeSet<&Name> {
        let pools = self.cohorts.iter().chain([&self.hero]).map(|(_, quota)| quota);
        let quotas = pools.chain(self.list.iter().map(|donor| &donor.entitlements)).flatten();
        quotas
            .filter(|quota| quota.resource == resource && !quota.flavor.is_empty())
            .map(|quota| &quota.flavor)
            .collect()
    }

    /// How much of the amount each cohort gives, and then each donor.
    pub fn divide(&self, resource: ResourceId, amount: Amount) -> Vec<Amount> {
        let mut left = (amount - total(&self.hero.1).get(resource) - self.unowned.get(resource)).max(0);
        let mut parts = Vec::new();
        for (_, entitlements) in &self.cohorts {
            parts.push(total(entitlements).get(resource).min(left));
            left -= parts[parts.len() - 1];
        }
        let mut spans: Amount = self.list.iter().map(|donor| donor.span(resource)).sum();
        for span in self.list.iter().map(|donor| donor.span(resource)) {
            let part = (left.saturating_mul(span).saturating_add(spans / 2) / spans.max(1)).min(span);
            left -= part;
            spans -= span;
            parts.push(part);
        }
        parts
    }
}

/// For pods with these rules. Other policies' cuts count as made.
pub fn donors_for(state: &mut State, request: &HeroRequest<'_>, rules: &Arc<NodeRules>, need: &Room) -> Donors {
    let usable = state.empty.filter(rules).nodes().collect();
    donors_of_nodes(state, request, usable, need, None)
}

/// The nodes are the empty cluster's. If it is to add to the policy's `cuts`, only policies of earlier names count,
/// so that no two keep answering each other.
pub fn donors_of_nodes(
    state: &State,
    request: &HeroRequest<'_>,
    mut usable: Vec<NodeId>,
    need: &Room,
    cuts: Option<&Cuts>,
) -> Donors {
    usable.sort_unstable();
    let counts = |policy: &Name| policy < request.name || cuts.is_none() && policy != request.name;
    let is_usable = |name: &Name| state.empty.find(name).is_some_and(|node| usable.binary_search(&node).is_ok());
    let hero = state.quotas.find(&request.policy.queue).unwrap_or(QueueId::MAX);
    let mut capacity = Room::default();
    let mut out_of_service = Room::default();
    for &node in usable.iter() {
        capacity.add(&state.empty[node].allocatable, 1);
    }
    for (id, _) in state.cluster.nodes().filter(|(_, node)| !node.is_in_service() && is_usable(&node.name)) {
        out_of_service.add(&state.cluster[id].allocatable, 1);
    }
    let nodes: Vec<_> = usable.iter().filter_map(|&node| state.empty[node].node.as_deref()).collect();
    let flavors = state.quotas.flavors_of(nodes.iter().copied());
    let others = sum(state.heroes.iter().filter(|(name, _)| counts(name)).map(|(_, reservation)| &reservation.taken));

    let is_near = |quota: &&Entitlement| quota.flavor.is_empty() || flavors.contains(&quota.flavor);
    let mut nominal: Vec<Vec<Entitlement>> =
        state.quotas.ids().map(|queue| entitlements_of(state, queue, counts)).collect();
    let mut unowned = capacity.beyond(&others).beyond(&total(nominal.iter().flatten().filter(is_near)));
    for (queue, quotas) in nominal.iter_mut().enumerate() {
        for quota in quotas {
            quota.amount -= cuts.map_or(0, |cuts| cuts.taken_from(queue, quota));
        }
    }
    let givers = givers_to(state, request, hero);
    for (queue, share) in shares_by_weight(state, &unowned.clone(), hero) {
        if givers.contains(&queue) {
            unowned = unowned.beyond(&total(&share));
            nominal[queue] = share;
        }
    }
    let near: Vec<Vec<Entitlement>> =
        nominal.iter().map(|quotas| quotas.iter().filter(is_near).cloned().collect()).collect();

    let main = main_resource(state, need);
    let mut floors = floors_of_leaves(state, request, &nominal, main);
    floors.get_mut(hero).into_iter().for_each(Vec::clear);
    let stands_by = |&queue: &QueueId| queue != hero && !givers.contains(&queue) && total(&near[queue]).get(main) > 0;
    let bystanders: Vec<QueueId> = state.quotas.ids().filter(stands_by).collect();

    let promised = total(floors.iter().flatten().filter(is_near));
    let mut beside_promised = state.cluster.in_service.beyond(&others).beyond(&promised);
    let mut closed = Rooms::new();
    for flavor in &flavors {
        if state.cluster.nodes().all(|(_, node)| state.quotas.has_flavor(node, flavor)) {
            continue;
        }
        let mut of_flavor = nodes_of_flavor(state, flavor);
        let left = left_by_heroes(state, &of_flavor, counts);
        if nodes.iter().all(|node| state.quotas.has_flavor(node, flavor)) {
            for (resource, kept) in total(floors.iter().flatten().filter(|floor| floor.flavor == *flavor)).positive() {
                let excess = beside_promised.get(resource) - (left.get(resource) - kept);
                beside_promised.add_one(resource, -excess.max(0));
            }
            continue;
        }
        let kept_by = |queue: QueueId| {
            let quota = if stands_by(&queue) { amount_in(&near[queue], flavor, main) } else { 0 };
            quota.max(amount_in(&floors[queue], flavor, main))
        };
        let keepers: BTreeSet<QueueId> = state.quotas.ids().filter(|&queue| kept_by(queue) > 0).collect();
        if !keepers.is_empty() {
            let allowed = left.get(main) - keepers.iter().map(|&queue| kept_by(queue)).sum::<Amount>();
            of_flavor.retain(|&node| is_usable(&state.cluster[node].name));
            closed.extend(room_beyond(state, request.name, of_flavor, (main, allowed), &keepers));
        }
    }

    let (leaves, cohorts): (Vec<QueueId>, Vec<QueueId>) = state
        .quotas
        .ids()
        .filter(|queue| givers.contains(queue))
        .partition(|&queue| state.quotas[queue].key.kind != QueueKind::Cohort);
    let donor = |queue: QueueId| {
        let span = |quota: &Entitlement| {
            (quota.resource, (quota.amount - amount_in(&floors[queue], &quota.flavor, quota.resource)).max(0))
        };
        Donor {
            queue,
            entitlements: near[queue].clone(),
            nominal: total(&near[queue]),
            floor: total(floors[queue].iter().filter(is_near)),
            spans: near[queue].iter().map(span).collect(),
            floors: floors[queue].clone(),
            kept: 0,
        }
    };
    let mut donors = Donors {
        widest_span: 0,
        list: leaves.into_iter().filter(|&queue| state.quotas[queue].children.is_empty()).map(donor).collect(),
        hero: (hero, near.get(hero).cloned().unwrap_or_default()),
        cohorts: cohorts.into_iter().map(|queue| (queue, near[queue].clone())).collect(),
        bystanders,
        promised,
        beside_promised,
        closed,
        main,
        flavors,
        unowned,
        out_of_service,
    };
    let parts = donors.divide(main, need.get(main));
    for (donor, part) in donors.list.iter_mut().zip(&parts[donors.cohorts.len()..]) {
        donor.kept = donor.floor.get(main) + donor.span(main) - part;
        donors.widest_span = donors.widest_span.max(donor.span(main));
    }
    donors
}

/// An accelerator, else the resource of which it needs the greatest part of the cluster.
pub fn main_resource(state: &State, need: &Room) -> ResourceId {
    let weight = |&(resource, amount): &(ResourceId, Amount)| {
        let part = amount.saturating_mul(FULL) / state.cluster.capacity.get(resource).max(1);
        (state.catalog.accelerators.contains(state.catalog.name(resource)), resource != PODS, part)
    };
    need.positive().max_by_key(weight).map_or(PODS, |(resource, _)| resource)
}

pub fn queues_named(state: &State, name: &Name) -> impl Iterator<Item = QueueId> {
    QueueKind::ALL.into_iter().filter_map(|kind| state.quotas.find(&kind.named(name.clone())))
}

fn givers_to(state: &State, request: &HeroRequest<'_>, hero: QueueId) -> HashSet<QueueId> {
    let quotas = &state.quotas;
    let in_cohort = quotas.ids().contains(&hero) && quotas[hero].is_flavored() && quotas[hero].parent.is_some();
    let mut givers: HashSet<QueueId> = match &request.policy.donors {
        Some(names) => {
            names.iter().flat_map(|name| queues_named(state, name)).flat_map(|queue| quotas.subtree(queue)).collect()
        }
        None if in_cohort => quotas.subtree(quotas[hero].root).into_iter().collect(),
        None => quotas.ids().collect(),
    };
    givers.remove(&hero);
    givers
}
