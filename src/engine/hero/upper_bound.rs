//! The most places that a search can still reach, so that it turns back early.

use super::candidates::HeroVictimSearch;
use crate::engine::state::allocations::AllocationId;
use crate::engine::state::amounts::Room;
use crate::engine::state::cluster::NodeId;
use crate::model::HashMap;

pub struct UpperBound {
    /// For each allocation, how many units could still take it.
    takers: HashMap<AllocationId, i64>,
    /// What each node would have free without those allocations.
    rooms: HashMap<NodeId, Room>,
    /// It leaves slices aside, and so may be too high.
    places: u32,
}

impl UpperBound {
    /// None of the units is taken.
    pub fn new(search: &HeroVictimSearch<'_>, units: &[usize]) -> UpperBound {
        let places =
            search.slot_count.want.nodes().map(|node| search.slot_count.places_on(node)).fold(0, u32::saturating_add);
        let mut upper_bound = UpperBound { takers: HashMap::default(), rooms: HashMap::default(), places };
        for &unit in units.iter() {
            upper_bound.count(search, unit, 1);
        }
        upper_bound
    }

    /// Counts on the unit, or with -1 no longer does.
    pub fn count(&mut self, search: &HeroVictimSearch<'_>, unit: usize, sign: i64) {
        for &id in &search.units[unit].allocations {
            let allocation = &search.tx.allocations[id];
            let want = &search.slot_count.want;
            let node = allocation.node;
            let takers = self.takers.entry(id).or_default();
            *takers += sign;
            if *takers == i64::from(sign > 0) && allocation.removals == 0 && search.slot_count.cell_of(node).is_some() {
                let room = self.rooms.entry(node).or_insert_with(|| search.tx.cluster[node].free.clone());
                self.places = self.places.saturating_sub(want.places(room));
                room.add(&allocation.load.request, sign);
                self.places = self.places.saturating_add(want.places(room));
            }
        }
    }

    pub fn is_enough(&self, search: &HeroVictimSearch<'_>) -> bool {
        self.places >= search.slot_count.want.count
    }

    /// Whether the unit is on a node that can yet have more places.
    pub fn gains_from(&self, search: &HeroVictimSearch<'_>, unit: usize) -> bool {
        let mut nodes = search.units[unit].allocations.iter().map(|&allocation| search.tx.allocations[allocation].node);
        nodes.any(|node| {
            self.rooms
                .get(&node)
                .is_some_and(|room| search.slot_count.want.places(room) > search.slot_count.places_on(node))
        })
    }
}
