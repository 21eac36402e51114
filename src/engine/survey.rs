//! Cheap answers for one who follows every waiting gang and every hold through time, as the simulator does.

use super::Engine;
use super::line::LaneId;
use super::reserve::Holder;
use crate::model::{GangId, Name};

/// Whom room on a node is saved up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeldFor {
    StarvingGang,
    Hero,
    Spares,
}

impl Engine {
    /// While it is set, only the code of a reason counts. The words can cost a look at every node.
    pub fn set_brief(&mut self, is_brief: bool) {
        self.is_brief = is_brief;
    }

    /// Gangs for which this gives the same lane wait with the same code.
    pub fn shared_lane(&self, gang: GangId) -> Option<LaneId> {
        let lane = self.line.get(gang)?.lane;
        (self.line.lanes[lane].plea.is_newcomer && !self.line.leads_strict_queue(gang)).then_some(lane)
    }

    pub fn first_in_lane(&self, lane: LaneId) -> Option<GangId> {
        self.line.lanes.get(lane)?.first()
    }

    /// Changes whenever [`Engine::held_nodes`] might have.
    pub fn holds_revision(&self) -> u64 {
        self.reserves.revision
    }

    pub fn held_nodes(&self) -> impl Iterator<Item = (&Name, HeldFor)> {
        self.reserves.iter().flat_map(move |(holder, reservation)| {
            let held_for = match holder {
                Holder::Starving(_) => HeldFor::StarvingGang,
                Holder::Hero(_) => HeldFor::Hero,
                Holder::Spares(_) => HeldFor::Spares,
            };
            reservation.rooms.keys().map(move |&node| (&self.cluster[node].name, held_for))
        })
    }
}
