//! The one way to ask "what if?" of nodes, quota and reservations.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{
    Allocation, AllocationId, Load, NodeId, Owner, QueueId, Room, Rooms, State, Sum, UsageScope, reservations,
};
use crate::model::{Amount, IndexMap, Name, PodDevices};

/// The state with some changes pretended. Dropping it rolls them all back, and transactions may be nested.
pub struct Transaction<'a> {
    state: &'a mut State,
    /// How often each allocation is removed at present. A search removes and restores too often to keep a log of it.
    removed: IndexMap<(AllocationId, FreedResources), u8>,
    log: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FreedResources {
    RoomAndQuota,
    /// A hero is charged to no queue, so its search can skip the cost of quota.
    Room,
}

/// Each is made so many times, which is negative to undo it.
enum Change {
    Pods(NodeId, Arc<Load>, i64),
    Devices(PodDevices),
    Room(NodeId, Room, i64),
    Quota(QueueId, Sum, UsageScope, Amount),
    Reservation(Owner, i64),
}

impl<'a> Transaction<'a> {
    pub(super) fn new(state: &'a mut State) -> Self {
        Transaction { state, removed: IndexMap::default(), log: Vec::new() }
    }

    /// Frees their room and quota. An allocation may be removed twice, and is back when it has been restored as often.
    pub fn remove(&mut self, allocations: &[AllocationId]) -> &mut Self {
        for &allocation in allocations {
            self.set_removed(allocation, FreedResources::RoomAndQuota, true);
        }
        self
    }

    pub fn restore(&mut self, allocations: &[AllocationId]) {
        for &allocation in allocations {
            self.set_removed(allocation, FreedResources::RoomAndQuota, false);
        }
    }

    /// Removes or restores one allocation, and says whether that made it go or come back.
    pub fn set_removed(&mut self, allocation: AllocationId, extent: FreedResources, is_removed: bool) -> bool {
        let count = self.removed.entry((allocation, extent)).or_default();
        *count = if is_removed { *count + 1 } else { *count - 1 };
        count_removal(self.state, allocation, extent, is_removed)
    }

    /// Frees only their quota, which is cheaper than removing them. Those that are removed have none to free.
    pub fn refund(&mut self, allocations: &[AllocationId]) -> &mut Self {
        for &id in allocations {
            let allocation = &self.state.allocations[id];
            if let Some(charge) = allocation.charge.as_ref().filter(|_| allocation.removals == 0) {
                self.make(Change::Quota(charge.queue, charge.sum.clone(), allocation.usage_scope, -1));
            }
        }
        self
    }

    pub fn charge(&mut self, queue: QueueId, sum: &Sum, scope: UsageScope) -> &mut Self {
        self.make(Change::Quota(queue, sum.clone(), scope, 1))
    }

    /// Frees so much of the quota that is gathered.
    pub fn open_quota(&mut self, queue: QueueId, sum: &Sum) -> &mut Self {
        self.make(Change::Quota(queue, sum.clone(), UsageScope::Now, -1))
    }

    /// Takes all the room of these nodes, whatever ends on them.
    pub fn shut(&mut self, nodes: impl IntoIterator<Item = NodeId>) -> &mut Self {
        for node in nodes {
            self.make(Change::Room(node, self.state.cluster[node].allocatable.iter().collect(), 1));
        }
        self
    }

    /// Frees what these reservations keep. They must not be open already.
    pub fn open(&mut self, owners: &[Owner]) -> &mut Self {
        for owner in owners {
            if let Some(reservation) = self.state.reservations.get(owner) {
                self.remove(&reservation.slots.clone()).make(Change::Reservation(owner.clone(), -1));
            }
        }
        self
    }

    /// Opens all that gather room or quota.
    pub fn open_gathering(&mut self) -> &mut Self {
        self.open(&self.state.reservations.gathering().cloned().collect::<Vec<_>>())
    }

    /// Takes the room of so many pods on each node.
    pub fn place<'b>(
        &mut self,
        pods: impl IntoIterator<Item = (NodeId, &'b Arc<Load>, u32, &'b [PodDevices])>,
    ) -> &mut Self {
        for (node, load, count, devices) in pods {
            self.make(Change::Pods(node, load.clone(), count.into()));
            devices.iter().for_each(|devices| _ = self.make(Change::Devices(devices.clone())));
        }
        self
    }

    /// Keeps a reservation again that an outer transaction has opened.
    pub fn close(&mut self, owner: &Owner) -> &mut Self {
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
        change.apply(self.state, 1);
        self.log.push(change);
        self
    }
}

impl Change {
    fn apply(&self, state: &mut State, sign: i64) {
        match self {
            Change::Pods(node, load, count) => state.cluster.charge_lazily(*node, load, (count * sign) as i32),
            Change::Devices(devices) => state.cluster.charge_devices(devices, sign),
            Change::Room(node, room, times) => state.cluster.set_aside(*node, room, times * sign),
            Change::Quota(queue, sum, scope, times) => {
                state.quotas.charge(*queue, sum, times * Amount::from(sign), *scope)
            }
            Change::Reservation(owner, times) => {
                if let Some(reservation) = state.reservations.get(owner) {
                    reservations::charge(reservation, &mut state.cluster, &mut state.quotas, times * sign);
                }
            }
        }
    }
}

fn count_removal(state: &mut State, id: AllocationId, extent: FreedResources, is_removed: bool) -> bool {
    if !state.allocations.count_removal(id, is_removed) {
        return false;
    }
    let allocation = &state.allocations[id];
    let sign = if is_removed { -1 } else { 1 };
    state.cluster.charge_lazily(allocation.node, &allocation.load, sign);
    state.cluster.charge_devices(allocation.devices(), sign.into());
    if let Some(charge) = allocation.charge.as_ref().filter(|_| extent == FreedResources::RoomAndQuota) {
        state.quotas.charge(charge.queue, &charge.sum, sign.into(), allocation.usage_scope);
    }
    if allocation.devices().iter().any(|claim| claim.shared.is_some()) {
        if is_removed && extent == FreedResources::RoomAndQuota && paid_claims(allocation).next().is_some() {
            state.unrefunded.push((id, false));
        }
        keep_shared_charges(state);
    }
    true
}

fn paid_claims(allocation: &Allocation) -> impl Iterator<Item = &Name> {
    let costs = allocation.load.footprint.devices.iter().flat_map(|devices| &devices.costs);
    costs.filter(|(_, cost)| cost.quota.iter().next().is_some()).filter_map(|(shared, _)| shared.as_ref())
}

/// When the pod that pays for a shared claim goes, another of its pods pays. So it frees no quota until they all go.
fn keep_shared_charges(State { unrefunded, allocations, cluster, quotas, .. }: &mut State) {
    unrefunded.retain_mut(|(id, is_charged)| {
        let allocation = &allocations[*id];
        let is_due = allocation.removals > 0 && paid_claims(allocation).any(|claim| cluster.devices.is_held(claim));
        if let Some(charge) = allocation.charge.as_ref().filter(|_| std::mem::replace(is_charged, is_due) != is_due) {
            quotas.charge(charge.queue, &charge.sum, if is_due { 1 } else { -1 }, allocation.usage_scope);
        }
        allocation.removals > 0
    });
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        for (&(allocation, extent), &count) in &self.removed {
            for _ in 0..count {
                count_removal(self.state, allocation, extent, false);
            }
        }
        for change in &self.log {
            change.apply(self.state, -1);
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.state
    }
}
