//! Cheap answers for one who follows every waiting gang and every hold through time, as the simulator does.

mod accelerators;
mod usage;

pub use accelerators::{Stock, accelerator_stocks, is_offered};
pub use usage::{QueueUsage, cannot_afford, charges_of, queue_usage};

use super::queue::{EquivalenceClassId, SchedulingQueue};
use super::state::{Owner, State};
use crate::model::{GangId, Name};

/// Whom room on a node is saved up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeldFor {
    StarvingGang,
    Hero,
    Spares,
}

/// Gangs for which this gives the same equivalence class wait with the same code.
pub fn shared_class(pending: &SchedulingQueue, gang: GangId) -> Option<EquivalenceClassId> {
    let class = pending.get(gang)?.class;
    (pending.classes[class].key.is_initial_admission && !pending.leads_strict_queue(gang)).then_some(class)
}

pub fn first_in_class(pending: &SchedulingQueue, class: EquivalenceClassId) -> Option<GangId> {
    pending.classes.get(class)?.first()
}

/// Changes whenever [`held_nodes`] might have.
pub fn holds_revision(state: &State) -> u64 {
    state.reservations.revision
}

/// On how many nodes room is being gathered, with repeats.
pub fn gathered_nodes(state: &State) -> usize {
    let reservations = state.reservations.gathering().filter_map(|owner| state.reservations.get(owner));
    reservations.map(|reservation| reservation.rooms.len()).sum()
}

pub fn held_nodes(state: &State) -> impl Iterator<Item = (&Name, HeldFor)> {
    state.reservations.iter().flat_map(move |(owner, reservation)| {
        let held_for = match owner {
            Owner::Starving(_) | Owner::Preemptor(_) | Owner::ScaleUp(_) | Owner::Gang(_) => HeldFor::StarvingGang,
            Owner::Hero(_) => HeldFor::Hero,
            Owner::Spares(_) => HeldFor::Spares,
        };
        reservation.rooms.keys().map(move |&node| (&state.cluster[node].name, held_for))
    })
}

/// Those with room for a gang that is no hero, with repeats. Each says whether that gang has been admitted.
pub fn reserved_nodes(state: &State) -> impl Iterator<Item = (&Name, bool)> {
    let of_gangs = state.reservations.iter().filter(|(owner, _)| !matches!(owner, Owner::Hero(_) | Owner::Spares(_)));
    of_gangs.flat_map(move |(owner, reservation)| {
        let is_admitted = matches!(owner, Owner::Gang(gang) if !state.awaits_victims(*gang));
        let slots = state.allocations.each(&reservation.slots).map(|slot| slot.node);
        reservation.rooms.keys().copied().chain(slots).map(move |node| (&state.cluster[node].name, is_admitted))
    })
}
