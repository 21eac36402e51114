//! What each queue keeps, flavor by flavor, and the room that this leaves a hero.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::HeroRequest;
use super::donors::queues_named;
use super::nominal::{Entitlement, amount_in, entitlements_of, guarantee_of, total};
use crate::engine::state::{NodeId, QueueId, ResourceId, Room, Rooms, State};
use crate::model::{Amount, Floor, Name};

fn leaves_of(state: &State, queue: QueueId) -> Vec<QueueId> {
    let mut leaves = state.quotas.subtree(queue);
    leaves.retain(|&leaf| state.quotas[leaf].children.is_empty());
    leaves
}

/// The flavors in which the queue's leaves may use the resource. A leaf without flavors has the empty one.
pub fn flavors_below(state: &State, queue: QueueId, resource: ResourceId) -> BTreeSet<Name> {
    let mut flavors = BTreeSet::new();
    for leaf in leaves_of(state, queue) {
        if state.quotas[leaf].is_flavored() {
            let listed = entitlements_of(state, leaf, |_| false).into_iter();
            flavors.extend(listed.filter(|quota| quota.resource == resource).map(|quota| quota.flavor));
        } else {
            flavors.insert(Name::default());
        }
    }
    flavors
}

/// What one entry of `spec.floors` comes to in each flavor of the queue.
fn floor_by_flavor(state: &State, request: &HeroRequest<'_>, floor: &Floor, queue: QueueId) -> Vec<Entitlement> {
    let Some(resource) = state.catalog.find(&floor.resource) else { return Vec::new() };
    let flavors = flavors_below(state, queue, resource);
    let mut floors = Vec::new();
    for flavor in &flavors {
        let names_flavor = |other: &Floor| {
            other.queue == floor.queue && other.resource == floor.resource && other.flavor.as_ref() == Some(flavor)
        };
        let amount = if names_flavor(floor) {
            floor.amount
        } else if floor.flavor.is_some() || request.policy.floors.iter().any(names_flavor) {
            continue;
        } else if flavors.len() > 1 {
            // A figure that suits its largest flavor must not promise it more of a small one than it ever had.
            let quota = |member| amount_in(&entitlements_of(state, member, |_| false), flavor, resource);
            floor.amount.min(state.quotas.subtree(queue).into_iter().map(quota).sum())
        } else {
            floor.amount
        };
        floors.push(Entitlement { flavor: flavor.clone(), resource, amount });
    }
    floors
}

/// By queue. A parent's floor or guarantee is divided among its leaves as their `nominal` quota is.
pub fn floors_of_leaves(
    state: &State,
    request: &HeroRequest<'_>,
    nominal: &[Vec<Entitlement>],
    main: ResourceId,
) -> Vec<Vec<Entitlement>> {
    let mut stated: Vec<(QueueId, Entitlement)> = Vec::new();
    for floor in &request.policy.floors {
        for queue in queues_named(state, &floor.queue) {
            stated.extend(floor_by_flavor(state, request, floor, queue).into_iter().map(|floor| (queue, floor)));
        }
    }
    for queue in state.quotas.ids() {
        for (resource, amount) in guarantee_of(state, queue).positive() {
            stated.push((queue, Entitlement { flavor: Name::default(), resource, amount }));
        }
    }
    stated.sort_by_key(|(queue, _)| state.quotas[*queue].size);

    let mut floors = vec![Vec::<Entitlement>::new(); nominal.len()];
    for (queue, Entitlement { flavor, resource, amount }) in stated {
        let mut leaves = leaves_of(state, queue);
        leaves.retain(|&leaf| flavors_below(state, leaf, resource).contains(&flavor));
        let by_resource = leaves.iter().map(|&leaf| amount_in(&nominal[leaf], &flavor, resource)).collect();
        let by_main = leaves.iter().map(|&leaf| total(&nominal[leaf]).get(main)).collect();
        let weights: Vec<Amount> = [by_resource, by_main]
            .into_iter()
            .find(|weights: &Vec<Amount>| weights.iter().any(|weight| *weight > 0))
            .unwrap_or_else(|| vec![1; leaves.len()]);
        let mut weight_left: Amount = weights.iter().sum();
        let mut missing =
            amount - leaves.iter().map(|&leaf| amount_in(&floors[leaf], &flavor, resource)).sum::<Amount>();
        for (leaf, weight) in leaves.into_iter().zip(weights) {
            let part = missing.max(0).saturating_mul(weight) / weight_left.max(1);
            missing -= part;
            weight_left -= weight;
            if let Some(floor) = floors[leaf].iter_mut().find(|floor| floor.is_of(&flavor, resource)) {
                floor.amount += part;
            } else if part > 0 {
                floors[leaf].push(Entitlement { flavor: flavor.clone(), resource, amount: part });
            }
        }
    }
    floors
}

/// Those that are in service.
pub fn nodes_of_flavor(state: &State, flavor: &Name) -> Vec<NodeId> {
    let nodes = state.cluster.nodes().filter(|(_, node)| node.is_in_service() && state.quotas.has_flavor(node, flavor));
    nodes.map(|(id, _)| id).collect()
}

/// What the nodes have, less the room of each policy that `counts`.
pub fn left_by_heroes(state: &State, nodes: &[NodeId], counts: impl Fn(&Name) -> bool) -> Room {
    let mut left = Room::default();
    for &node in nodes {
        left.add(&state.cluster[node].allocatable, 1);
        for policy in state.heroes.keys().filter(|policy| counts(policy)) {
            if let Some(room) = state.reservations.of_policy(policy).members.get(&node) {
                left.add_room(room, -1);
            }
        }
    }
    left
}

/// The room on these nodes that a hero must not use, if it is to have at most `allowed` of them. It gets those
/// first that it has already, and then those that the `keepers` don't use.
pub fn room_beyond(
    state: &State,
    policy: &Name,
    mut nodes: Vec<NodeId>,
    (resource, mut allowed): (ResourceId, Amount),
    keepers: &BTreeSet<QueueId>,
) -> Rooms {
    let is_heros = |node| state.reservations.of_policy(policy).has(node);
    let charges = |node| state.allocations.on(node).filter_map(|allocation| allocation.charge.as_ref());
    let has_keeper = |node| charges(node).any(|charge| keepers.contains(&charge.queue));
    nodes.sort_by_cached_key(|&node| {
        (!is_heros(node), has_keeper(node), Reverse(state.cluster[node].free.get(resource)), state.cluster[node].rank)
    });
    let mut closed = Rooms::new();
    for node in nodes {
        let size = state.cluster[node].allocatable.get(resource);
        let open = allowed.clamp(0, size);
        allowed -= open;
        if open < size && !is_heros(node) {
            closed.insert(node, [(resource, size - open)].into_iter().collect());
        }
    }
    closed
}
