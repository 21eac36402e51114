//! What each queue keeps, flavor by flavor, and the room that this leaves a hero.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::HeroRequest;
use super::nominal::{Entitlement, amount_in, total};
use crate::engine::Engine;
use crate::engine::state::amounts::{ResourceId, Room};
use crate::engine::state::cluster::NodeId;
use crate::engine::state::quota::QueueId;
use crate::engine::state::reservations::Rooms;
use crate::model::{Amount, Floor, Name};

impl Engine {
    fn leaves_of(&self, queue: QueueId) -> Vec<QueueId> {
        let mut leaves = self.quotas.subtree(queue);
        leaves.retain(|&leaf| self.quotas[leaf].children.is_empty());
        leaves
    }

    /// The flavors in which the queue's leaves may use the resource. A leaf without flavors has the empty one.
    pub(super) fn flavors_below(&self, queue: QueueId, resource: ResourceId) -> BTreeSet<Name> {
        let mut flavors = BTreeSet::new();
        for leaf in self.leaves_of(queue) {
            if self.quotas[leaf].is_flavored() {
                let listed = self.entitlements(leaf, |_| false).into_iter();
                flavors.extend(listed.filter(|quota| quota.resource == resource).map(|quota| quota.flavor));
            } else {
                flavors.insert(Name::default());
            }
        }
        flavors
    }

    /// What one entry of `spec.floors` comes to in each flavor of the queue.
    fn floor_by_flavor(&self, request: &HeroRequest<'_>, floor: &Floor, queue: QueueId) -> Vec<Entitlement> {
        let Some(resource) = self.catalog.find(&floor.resource) else { return Vec::new() };
        let flavors = self.flavors_below(queue, resource);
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
                let quota = |member| amount_in(&self.entitlements(member, |_| false), flavor, resource);
                floor.amount.min(self.quotas.subtree(queue).into_iter().map(quota).sum())
            } else {
                floor.amount
            };
            floors.push(Entitlement { flavor: flavor.clone(), resource, amount });
        }
        floors
    }

    /// By queue. A parent's floor or guarantee is divided among its leaves as their `nominal` quota is.
    pub(super) fn floors_of_leaves(
        &self,
        request: &HeroRequest<'_>,
        nominal: &[Vec<Entitlement>],
        main: ResourceId,
    ) -> Vec<Vec<Entitlement>> {
        let mut stated: Vec<(QueueId, Entitlement)> = Vec::new();
        for floor in &request.policy.floors {
            for queue in self.named(&floor.queue) {
                stated.extend(self.floor_by_flavor(request, floor, queue).into_iter().map(|floor| (queue, floor)));
            }
        }
        for queue in self.quotas.ids() {
            for (resource, amount) in self.guarantee_of(queue).positive() {
                stated.push((queue, Entitlement { flavor: Name::default(), resource, amount }));
            }
        }
        stated.sort_by_key(|(queue, _)| self.quotas[*queue].size);

        let mut floors = vec![Vec::<Entitlement>::new(); nominal.len()];
        for (queue, Entitlement { flavor, resource, amount }) in stated {
            let mut leaves = self.leaves_of(queue);
            leaves.retain(|&leaf| self.flavors_below(leaf, resource).contains(&flavor));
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
    pub(super) fn nodes_of_flavor(&self, flavor: &Name) -> Vec<NodeId> {
        let nodes =
            self.cluster.nodes().filter(|(_, node)| node.is_in_service() && self.quotas.has_flavor(node, flavor));
        nodes.map(|(id, _)| id).collect()
    }

    /// What the nodes have, less the room of each policy that `counts`.
    pub(super) fn left_by_heroes(&self, nodes: &[NodeId], counts: impl Fn(&Name) -> bool) -> Room {
        let mut left = Room::default();
        for &node in nodes {
            left.add(&self.cluster[node].allocatable, 1);
            let hero_reservations = self.hero_reservations.iter().filter(|(policy, _)| counts(policy));
            hero_reservations
                .filter_map(|(_, reservation)| reservation.member_rooms.get(&node))
                .for_each(|claim| left.add_room(claim, -1));
        }
        left
    }

    /// The room on these nodes that a hero must not use, if it is to have at most `allowed` of them. It gets those
    /// first that it has already, and then those that the `keepers` don't use.
    pub(super) fn room_beyond(
        &self,
        policy: &Name,
        mut nodes: Vec<NodeId>,
        (resource, mut allowed): (ResourceId, Amount),
        keepers: &BTreeSet<QueueId>,
    ) -> Rooms {
        let is_heros =
            |node: NodeId| self.hero_reservations.get(policy).is_some_and(|reservation| reservation.has(node));
        let has_keeper = |node: NodeId| {
            let charges = self
                .allocations
                .allocations_on(node)
                .iter()
                .filter_map(|&allocation| self.allocations[allocation].charge.as_ref());
            charges.into_iter().any(|charge| keepers.contains(&charge.queue))
        };
        nodes.sort_by_cached_key(|&node| {
            (!is_heros(node), has_keeper(node), Reverse(self.cluster[node].free.get(resource)), self.cluster[node].rank)
        });
        let mut closed = Rooms::new();
        for node in nodes {
            let size = self.cluster[node].allocatable.get(resource);
            let open = allowed.clamp(0, size);
            allowed -= open;
            if open < size && !is_heros(node) {
                closed.insert(node, [(resource, size - open)].into_iter().collect());
            }
        }
        closed
    }
}
