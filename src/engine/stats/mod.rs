//! Cheap answers for one who follows every waiting gang and every hold through time, as the simulator does.

pub mod accelerators;
pub mod usage;

use super::Engine;
use super::queue::EquivalenceClassId;
use super::state::reservations::ReservationOwner;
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

    /// Gangs for which this gives the same equivalence class wait with the same code.
    pub fn shared_class(&self, gang: GangId) -> Option<EquivalenceClassId> {
        let class = self.scheduling_queue.get(gang)?.class;
        (self.scheduling_queue.classes[class].key.is_initial_admission
            && !self.scheduling_queue.leads_strict_queue(gang))
        .then_some(class)
    }

    pub fn first_in_class(&self, class: EquivalenceClassId) -> Option<GangId> {
        self.scheduling_queue.classes.get(class)?.first()
    }

    /// Changes whenever [`Engine::held_nodes`] might have.
    pub fn holds_revision(&self) -> u64 {
        self.reservations.revision
    }

    pub fn held_nodes(&self) -> impl Iterator<Item = (&Name, HeldFor)> {
        self.reservations.iter().flat_map(move |(owner, reservation)| {
            let held_for = match owner {
                ReservationOwner::Starving(_) => HeldFor::StarvingGang,
                ReservationOwner::Hero(_) => HeldFor::Hero,
                ReservationOwner::Spares(_) => HeldFor::Spares,
            };
            reservation.rooms.keys().map(move |&node| (&self.cluster[node].name, held_for))
        })
    }
}
