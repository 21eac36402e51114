//! The most places that a search can still reach, so that it turns back early.

use super::raid::Raid;
use crate::engine::amounts::Room;
use crate::engine::cluster::NodeId;
use crate::engine::residents::SeatId;
use crate::model::HashMap;

pub struct Prospect {
    /// For each seat, how many units could still take it.
    takers: HashMap<SeatId, i64>,
    /// What each node would have free without those seats.
    rooms: HashMap<NodeId, Room>,
    /// It leaves slices aside, and so may be too high.
    places: u32,
}

impl Prospect {
    /// None of the units is taken.
    pub fn new(raid: &Raid<'_>, units: &[usize]) -> Prospect {
        let places = raid.tally.want.nodes().map(|node| raid.tally.places_on(node)).fold(0, u32::saturating_add);
        let mut prospect = Prospect { takers: HashMap::default(), rooms: HashMap::default(), places };
        units.iter().for_each(|&unit| prospect.count(raid, unit, 1));
        prospect
    }

    /// Counts on the unit, or with -1 no longer does.
    pub fn count(&mut self, raid: &Raid<'_>, unit: usize, sign: i64) {
        for &id in &raid.units[unit].seats {
            let (resident, want) = (&raid.engine.residents[id], &raid.tally.want);
            let (node, takers) = (resident.seat.node, self.takers.entry(id).or_default());
            *takers += sign;
            if *takers == i64::from(sign > 0) && resident.lifts == 0 && raid.tally.cell_of(node).is_some() {
                let room = self.rooms.entry(node).or_insert_with(|| raid.engine.cluster[node].free.clone());
                self.places = self.places.saturating_sub(want.places(room));
                room.add(&resident.seat.load.request, sign);
                self.places = self.places.saturating_add(want.places(room));
            }
        }
    }

    pub fn is_enough(&self, raid: &Raid<'_>) -> bool {
        self.places >= raid.tally.want.count
    }

    /// Whether the unit is on a node that can yet have more places.
    pub fn gains_from(&self, raid: &Raid<'_>, unit: usize) -> bool {
        let mut nodes = raid.units[unit].seats.iter().map(|&seat| raid.engine.residents[seat].seat.node);
        nodes.any(|node| {
            self.rooms.get(&node).is_some_and(|own| raid.tally.want.places(own) > raid.tally.places_on(node))
        })
    }
}
