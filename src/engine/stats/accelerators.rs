//! What has become of the cluster's accelerators.

use std::collections::BTreeMap;

use crate::engine::state::{NodeId, Owner, ResourceId, Room, State};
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

/// Whether any node has the resource.
pub fn is_offered(state: &State, resource: &Name) -> bool {
    state.catalog.find(resource).is_some_and(|id| state.cluster.capacity.get(id) > 0)
}

/// By resource. It costs a pass over the nodes and the holds.
pub fn accelerator_stocks(state: &State) -> BTreeMap<Name, Stock> {
    let reserved = reserved_accelerators(state);
    let mut stocks = BTreeMap::<ResourceId, Stock>::new();
    for (id, node) in state.cluster.nodes() {
        let node_info = &state.cluster[id];
        for &resource in node_info.allocatable.accelerator_ids() {
            let stock = stocks.entry(resource).or_default();
            let all = node_info.allocatable.get(resource);
            let held = reserved.get(&(id, resource)).copied().unwrap_or_default();
            let without_pods = node_info.free.get(resource) + node_info.reserved.get(resource) + held.held_for_gang;
            let mut left = without_pods.clamp(0, all);
            stock.used += all - left;
            for (sum, amount) in [
                (&mut stock.held_for_gang, held.held_for_gang),
                (&mut stock.held_for_hero, held.held_for_hero),
                (&mut stock.held_as_spare, held.held_as_spare),
                (&mut stock.held_for_starving, held.held_for_starving),
            ] {
                *sum += amount.min(left);
                left -= amount.min(left);
            }
            *(if node.is_in_service() { &mut stock.idle } else { &mut stock.unavailable }) += left;
        }
    }
    stocks.into_iter().map(|(resource, stock)| (state.catalog.name(resource).clone(), stock)).collect()
}

/// What is held on each node, whether or not pods still use it.
fn reserved_accelerators(state: &State) -> HashMap<(NodeId, ResourceId), Stock> {
    let mut stocks = HashMap::<_, Stock>::default();
    for (owner, reservation) in state.reservations.iter() {
        let slots =
            state.allocations.each(&reservation.slots).map(|slot| (slot.node, slot.load.request.iter().collect()));
        for (node, room) in slots.chain(reservation.rooms.clone()) {
            for &resource in state.cluster[node].allocatable.accelerator_ids() {
                let stock = stocks.entry((node, resource)).or_default();
                *match owner {
                    Owner::Gang(_) | Owner::Preemptor(_) | Owner::ScaleUp(_) => &mut stock.held_for_gang,
                    Owner::Starving(_) => &mut stock.held_for_starving,
                    Owner::Hero(_) => &mut stock.held_for_hero,
                    Owner::Spares(_) => &mut stock.held_as_spare,
                } += Room::get(&room, resource);
            }
        }
    }
    stocks
}
