//! Room and quota that are saved up while others still use them: for a starving gang, a hero, or a hero's spares.
//!
//! A reservation is charged on top of what runs, so whatever ends leaves nothing for others. Those who may bypass it
//! are tried with it opened.

use std::collections::{BTreeMap, BTreeSet};

use super::amounts::Room;
use super::cluster::NodeId;
use super::quota::{QueueId, Sum, UsageScope};
use crate::engine::Engine;
use crate::model::{GangId, Name, Time};

/// Amounts by node, without empty ones.
pub type Rooms = BTreeMap<NodeId, Room>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReservationOwner {
    /// By the root of its tree.
    Starving(QueueId),
    /// By policy.
    Hero(Name),
    Spares(Name),
}

#[derive(Clone, Default, PartialEq)]
pub struct Reservation {
    pub rooms: Rooms,
    /// It counts only in the present usage, so that no queue seems to borrow because of it.
    pub quota: Option<(QueueId, Sum)>,
    /// Work that is declared to end by then may use it.
    pub until: Option<Time>,
    /// Whether preemptible work may.
    pub lends: bool,
}

#[derive(Clone, Default)]
pub struct Reservations {
    all: BTreeMap<ReservationOwner, Reservation>,
    /// Those that have room on nodes, and so concern every tree.
    with_rooms: BTreeSet<ReservationOwner>,
    /// The preemptible gangs that were backfilled.
    pub backfilled: BTreeSet<GangId>,
    /// Counts the changes to the reservations.
    pub revision: u64,
}

impl Reservations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, owner: &ReservationOwner) -> Option<&Reservation> {
        self.all.get(owner)
    }

    /// Those that can be in the way of a gang of this tree.
    pub fn binding(&self, root: QueueId) -> impl Iterator<Item = (&ReservationOwner, &Reservation)> {
        let quota_only = self
            .all
            .get_key_value(&ReservationOwner::Starving(root))
            .filter(|(_, reservation)| reservation.rooms.is_empty());
        self.with_rooms.iter().filter_map(|owner| self.all.get_key_value(owner)).chain(quota_only)
    }

    /// The starving gangs' that have room on nodes.
    pub fn starving(&self) -> impl Iterator<Item = &ReservationOwner> {
        self.with_rooms.iter().take_while(|owner| matches!(owner, ReservationOwner::Starving(_)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ReservationOwner, &Reservation)> {
        self.all.iter()
    }

    pub fn owners(&self) -> Vec<ReservationOwner> {
        self.all.keys().cloned().collect()
    }
}

impl Engine {
    /// Replaces the owner's reservation, which must not be open.
    pub(in crate::engine) fn reserve(&mut self, owner: ReservationOwner, new: Reservation) {
        let new = Some(new).filter(|reservation| !reservation.rooms.is_empty() || reservation.quota.is_some());
        if self.reservations.get(&owner) == new.as_ref() {
            return;
        }
        self.charge_reservation(&owner, -1);
        let old = self.reservations.all.remove(&owner).unwrap_or_default();
        self.reservations.with_rooms.remove(&owner);
        self.reservations
            .with_rooms
            .extend(new.iter().filter(|reservation| !reservation.rooms.is_empty()).map(|_| owner.clone()));
        self.reservations.all.extend(new.map(|new| (owner.clone(), new)));
        self.charge_reservation(&owner, 1);

        let kept = |node| self.reservations.get(&owner).and_then(|reservation| reservation.rooms.get(node));
        let freed = old.rooms.iter().filter(|(node, room)| !kept(node).is_some_and(|kept| kept.covers(room)));
        let freed: Vec<NodeId> = freed.map(|(&node, _)| node).collect();
        if !freed.is_empty() {
            self.retry_unresolvable(Some(&owner));
        }
        for node in freed {
            self.cluster.recycle(node);
            self.events.freed.insert(node);
        }
        if let Some((queue, _)) = old.quota {
            self.quotas.touch(queue);
        }
        self.revision += 1;
        self.reservations.revision += 1;
    }

    pub(in crate::engine) fn charge_reservation(&mut self, owner: &ReservationOwner, sign: i64) {
        let Some(reservation) = self.reservations.all.get(owner) else { return };
        for (&node, room) in reservation.rooms.iter() {
            self.cluster.set_aside(node, room, sign);
        }
        if let Some((queue, sum)) = &reservation.quota {
            self.quotas.charge(*queue, sum, sign.into(), UsageScope::Now);
        }
    }
}
