//! The most places that a search can still reach, so that it turns back early.

use super::search::{VictimPolicy, VictimSearch};
use crate::engine::state::{Allocation, AllocationId, NodeId, Room};
use crate::model::HashMap;

pub struct UpperBound {
    /// For each allocation, how many units could still take it.
    takers: HashMap<AllocationId, i64>,
    /// What each node would have free without those allocations.
    rooms: HashMap<NodeId, Room>,
    /// It leaves slices aside, and so may be too high.
    places: u32,
    /// Whether the count is all that the gang needs, so that a unit which adds nothing to it is of no use.
    is_exact: bool,
}

impl UpperBound {
    /// None of the units is taken.
    pub fn new(search: &VictimSearch<'_, impl VictimPolicy>, units: &[usize], is_exact: bool) -> UpperBound {
        let count = &search.slot_count;
        let places = count.want.nodes().map(|node| count.places_on(node)).fold(0, u32::saturating_add);
        let mut bound = UpperBound { takers: HashMap::default(), rooms: HashMap::default(), places, is_exact };
        bound.count(search, units, 1);
        bound
    }

    /// Counts on the units, or with -1 no longer does.
    pub fn count(&mut self, search: &VictimSearch<'_, impl VictimPolicy>, units: &[usize], sign: i64) {
        let want = &search.slot_count.want;
        for &id in units.iter().flat_map(|&unit| &search.units[unit].allocations) {
            let Allocation { node, ref load, removals, .. } = search.tx.allocations[id];
            let takers = self.takers.entry(id).or_default();
            *takers += sign;
            if *takers == i64::from(sign > 0) && removals == 0 && search.slot_count.cell_of(node).is_some() {
                let room = self.rooms.entry(node).or_insert_with(|| search.tx.cluster[node].free.clone());
                self.places = self.places.saturating_sub(want.places(room));
                room.add(&load.request, sign);
                self.places = self.places.saturating_add(want.places(room));
            }
        }
    }

    /// Whether the unit is on a node that can yet have more places.
    pub fn may_gain_from(&self, search: &VictimSearch<'_, impl VictimPolicy>, unit: usize) -> bool {
        let count = &search.slot_count;
        let gains = |node| self.rooms.get(&node).is_some_and(|room| count.want.places(room) > count.places_on(node));
        !self.is_exact || search.allocations(unit).any(|allocation| gains(allocation.node))
    }

    pub fn is_enough(&self, search: &VictimSearch<'_, impl VictimPolicy>) -> bool {
        self.places >= search.slot_count.want.count
    }
}
