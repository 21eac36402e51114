//! What has become of the cluster's accelerators.

use std::collections::BTreeMap;

use crate::engine::Engine;
use crate::engine::state::amounts::ResourceId;
use crate::engine::state::cluster::NodeId;
use crate::engine::state::reservations::ReservationOwner;
use crate::model::{Amount, HashMap, Name};

/// Each accelerator counts once. One that is held counts as used for as long as a pod has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stock {
    pub used: Amount,
    /// For a resumed Job, a preemptor or a replacement.
    pub held_for_gang: Amount,
    pub held_for_hero: Amount,
    pub held_as_spare: Amount,
    pub held_for_starving: Amount,
    pub idle: Amount,
    /// Free, on a node that is cordoned or down.
    pub unavailable: Amount,
}

impl Engine {
    /// Whether any node has the resource.
    pub fn is_offered(&self, resource: &Name) -> bool {
        self.catalog.find(resource).is_some_and(|id| self.cluster.capacity.get(id) > 0)
    }

    /// By resource. It costs a pass over the nodes and the holds.
    pub fn accelerators(&self) -> BTreeMap<Name, Stock> {
        let claims = self.hero_rooms_on_nodes();
        let mut stocks = BTreeMap::<ResourceId, Stock>::new();
        for (id, node) in self.cluster.nodes() {
            let node_info = &self.cluster[id];
            for &resource in node_info.allocatable.accelerator_ids() {
                let stock = stocks.entry(resource).or_default();
                let all = node_info.allocatable.get(resource);
                let claim = claims.get(&(id, resource)).copied().unwrap_or_default();
                let without_pods =
                    node_info.free.get(resource) + node_info.reserved.get(resource) + claim.held_for_gang;
                let mut left = without_pods.clamp(0, all);
                stock.used += all - left;
                for (sum, claimed) in [
                    (&mut stock.held_for_gang, claim.held_for_gang),
                    (&mut stock.held_for_hero, claim.held_for_hero),
                    (&mut stock.held_as_spare, claim.held_as_spare),
                    (&mut stock.held_for_starving, claim.held_for_starving),
                ] {
                    *sum += claimed.min(left);
                    left -= claimed.min(left);
                }
                *(if node.is_in_service() { &mut stock.idle } else { &mut stock.unavailable }) += left;
            }
        }
        stocks.into_iter().map(|(resource, stock)| (self.catalog.name(resource).clone(), stock)).collect()
    }

    /// What is held on each node, whether or not pods still use it.
    fn hero_rooms_on_nodes(&self) -> HashMap<(NodeId, ResourceId), Stock> {
        let mut claims = HashMap::<_, Stock>::default();
        for &allocation in self.admitted_gangs.holders.iter().flat_map(|&gang| self.admitted_gangs.holds(gang)) {
            let allocation = &self.allocations[allocation];
            for &resource in allocation.load.request.accelerator_ids() {
                claims.entry((allocation.node, resource)).or_default().held_for_gang +=
                    allocation.load.request.get(resource);
            }
        }
        for (owner, reservation) in self.reservations.iter() {
            for (&node, room) in &reservation.rooms {
                for &resource in self.cluster[node].allocatable.accelerator_ids() {
                    let claim = claims.entry((node, resource)).or_default();
                    *match owner {
                        ReservationOwner::Starving(_) => &mut claim.held_for_starving,
                        ReservationOwner::Hero(_) => &mut claim.held_for_hero,
                        ReservationOwner::Spares(_) => &mut claim.held_as_spare,
                    } += room.get(resource);
                }
            }
        }
        claims
    }
}
