//! The one way to ask "what if?" of nodes, quota and reservations.

use std::ops::{Deref, DerefMut};

use super::allocations::AllocationId;
use super::amounts::Room;
use super::cluster::NodeId;
use super::quota::{QueueId, Sum, UsageScope};
use super::reservations::{ReservationOwner, Rooms};
use crate::engine::Engine;
use crate::model::{Amount, GangId, IndexMap};

/// The engine with some changes pretended. Dropping it rolls them all back, and transactions may be nested.
pub struct Transaction<'a> {
    engine: &'a mut Engine,
    /// How often each allocation is removed at present. A search removes and restores too often to keep a log of it.
    removed: IndexMap<(AllocationId, Extent), u8>,
    log: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Extent {
    RoomAndQuota,
    /// A hero is charged to no queue, so its search can skip the cost of quota.
    Room,
}

/// Each is made so many times, which is negative to undo it.
enum Change {
    Room(NodeId, Room, i64),
    Quota(QueueId, Sum, UsageScope, Amount),
    Reservation(ReservationOwner, i64),
}

impl Engine {
    pub(in crate::engine) fn begin(&mut self) -> Transaction<'_> {
        Transaction { engine: self, removed: IndexMap::default(), log: Vec::new() }
    }

    /// The cluster as the gang sees it: what is held for it is free.
    pub(in crate::engine) fn begin_for(&mut self, gang: GangId) -> Transaction<'_> {
        let holds = self.admitted_gangs.holds(gang).to_vec();
        let mut tx = self.begin();
        tx.remove(&holds);
        tx
    }
}

impl Transaction<'_> {
    /// Frees their room and quota. An allocation may be removed twice, and is back when it has been restored as often.
    pub fn remove(&mut self, allocations: &[AllocationId]) -> &mut Self {
        for &allocation in allocations {
            self.set_removed(allocation, Extent::RoomAndQuota, true);
        }
        self
    }

    pub fn restore(&mut self, allocations: &[AllocationId]) {
        for &allocation in allocations {
            self.set_removed(allocation, Extent::RoomAndQuota, false);
        }
    }

    /// Removes or restores one allocation, and says whether that made it go or come back.
    pub fn set_removed(&mut self, allocation: AllocationId, extent: Extent, is_removed: bool) -> bool {
        let count = self.removed.entry((allocation, extent)).or_default();
        *count = if is_removed { *count + 1 } else { *count - 1 };
        count_removal(self.engine, allocation, extent, is_removed)
    }

    /// Frees only their quota, which is cheaper than removing them. Those that are removed have none to free.
    pub fn refund(&mut self, allocations: &[AllocationId]) -> &mut Self {
        for &id in allocations {
            let allocation = &self.engine.allocations[id];
            if let Some(charge) = allocation.charge.as_ref().filter(|_| allocation.removals == 0) {
                self.make(Change::Quota(charge.queue, charge.sum.clone(), allocation.usage_scope, -1));
            }
        }
        self
    }

    pub fn charge(&mut self, queue: QueueId, sum: &Sum, scope: UsageScope) -> &mut Self {
        self.make(Change::Quota(queue, sum.clone(), scope, 1))
    }

    /// Frees what these reservations keep. They must not be open already.
    pub fn open(&mut self, owners: &[ReservationOwner]) -> &mut Self {
        for owner in owners {
            self.make(Change::Reservation(owner.clone(), -1));
        }
        self
    }

    /// Keeps a reservation again that an outer transaction has opened.
    pub fn close(&mut self, owner: &ReservationOwner) -> &mut Self {
        self.make(Change::Reservation(owner.clone(), 1))
    }

    /// Takes these rooms so many times, or frees them if that is negative.
    pub fn set_aside(&mut self, rooms: &Rooms, times: i64) -> &mut Self {
        for (&node, room) in rooms {
            self.set_aside_on(node, room, times);
        }
        self
    }

    pub fn set_aside_on(&mut self, node: NodeId, room: &Room, times: i64) {
        self.make(Change::Room(node, room.clone(), times));
    }

    fn make(&mut self, change: Change) -> &mut Self {
        change.apply(self.engine, 1);
        self.log.push(change);
        self
    }
}

impl Change {
    fn apply(&self, engine: &mut Engine, sign: i64) {
        match self {
            Change::Room(node, room, times) => engine.cluster.set_aside(*node, room, times * sign),
            Change::Quota(queue, sum, scope, times) => {
                engine.quotas.charge(*queue, sum, times * Amount::from(sign), *scope)
            }
            Change::Reservation(owner, times) => engine.charge_reservation(owner, times * sign),
        }
    }
}

fn count_removal(engine: &mut Engine, id: AllocationId, extent: Extent, is_removed: bool) -> bool {
    if !engine.allocations.count_removal(id, is_removed) {
        return false;
    }
    let allocation = &engine.allocations[id];
    let sign = if is_removed { -1 } else { 1 };
    engine.cluster.charge_lazily(allocation.node, &allocation.load, sign);
    if let Some(charge) = allocation.charge.as_ref().filter(|_| extent == Extent::RoomAndQuota) {
        engine.quotas.charge(charge.queue, &charge.sum, sign.into(), allocation.usage_scope);
    }
    true
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        for (&(allocation, extent), &count) in &self.removed {
            for _ in 0..count {
                count_removal(self.engine, allocation, extent, false);
            }
        }
        for change in &self.log {
            change.apply(self.engine, -1);
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.engine
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Engine {
        self.engine
    }
}
