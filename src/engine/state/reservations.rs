//! The one way to keep room: for pods that are yet to come, a preemptor, a starving gang, a hero or its spares.
//!
//! A reservation is charged on top of what runs, so whatever ends leaves nothing for others. Those who may use it are
//! tried in a transaction that has opened it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Allocation, AllocationId, Cluster, NodeId, QueueId, Quotas, Room, State, Sum, UsageScope};
use crate::model::{GangId, Name, Time};

/// Amounts by node, without empty ones.
pub type Rooms = BTreeMap<NodeId, Room>;

static NO_ROOMS: Rooms = Rooms::new();

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Starving(GangId),
    /// One whose victims have been given notice, and still run.
    Preemptor(GangId),
    /// One that has asked an autoscaler for nodes.
    ScaleUp(GangId),
    /// By policy.
    Hero(Name),
    Spares(Name),
    /// One that is admitted, has lost members, or is nominated.
    Gang(GangId),
}

impl Owner {
    /// The gang in line that gathers the room, if it is no policy.
    pub fn waiting_gang(&self) -> Option<GangId> {
        match self {
            Owner::Starving(gang) | Owner::Preemptor(gang) | Owner::ScaleUp(gang) => Some(*gang),
            Owner::Hero(_) | Owner::Spares(_) | Owner::Gang(_) => None,
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Reservation {
    /// Where the owner's members have their places: allocations without pods, which carry their quota.
    pub slots: Vec<AllocationId>,
    /// Set if it is a nomination: the allocations that are yet to leave the slots.
    pub awaited: Option<Vec<AllocationId>>,
    /// Where room is only being gathered.
    pub rooms: Rooms,
    /// It counts only in the present usage, so that no queue seems to borrow because of it.
    pub quota: Option<(QueueId, Sum)>,
    /// What later gangs of its queue use. A gang doesn't count as a borrower because those have passed it.
    pub passed_by: Sum,
    /// A policy's whole room, also where its pods run now. That is kept when they go.
    pub covers: Rooms,
    /// Work that is declared to end by then may use it.
    pub until: Option<Time>,
    /// Whether preemptible work may.
    pub lends: bool,
    /// It is for a ProvisioningRequest, and only those pass it who could preempt its owner.
    pub is_firm: bool,
}

impl Reservation {
    /// The longest runtime that lets work use it, in whole minutes.
    pub fn open_for(&self, now: Time) -> Option<Duration> {
        Some(Duration::from_mins(self.until?.since(now).as_secs() / 60)).filter(|left| !left.is_zero())
    }
    fn gathers(&self) -> bool {
        !self.rooms.is_empty() || self.quota.is_some()
    }

    /// What other gangs notice of it.
    fn effect(&self) -> Option<impl PartialEq> {
        self.gathers().then_some((&self.rooms, &self.quota, self.until, self.lends, self.is_firm))
    }
}

#[derive(Clone, Default)]
pub struct Reservations {
    all: BTreeMap<Owner, Reservation>,
    /// Those that gather room on nodes, and so concern every tree.
    with_rooms: BTreeSet<Owner>,
    /// Those that gather only quota, by the root of their tree.
    quota_only: BTreeMap<QueueId, BTreeSet<Owner>>,
    pub nominated: BTreeSet<GangId>,
    /// The preemptible gangs that were backfilled.
    pub backfilled: BTreeSet<GangId>,
    /// Counts the changes to what is gathered.
    pub revision: u64,
    /// The starving gangs that need their nodes chosen again, until they are taken.
    pub stale: BTreeSet<GangId>,
    /// Room has come free that no starving gang counted on.
    pub has_windfall: bool,
    /// The longest that a pod has run which ended while nodes were gathered.
    pub longest_run: Duration,
}

/// The nodes that a HeroPolicy has.
#[derive(Clone, Copy, PartialEq)]
pub struct PolicyRoom<'a> {
    pub members: &'a Rooms,
    pub spares: &'a Rooms,
}

impl PolicyRoom<'_> {
    pub fn has(self, node: NodeId) -> bool {
        self.members.contains_key(&node) || self.spares.contains_key(&node)
    }
}

impl Reservations {
    pub fn get(&self, owner: &Owner) -> Option<&Reservation> {
        self.all.get(owner)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Owner, &Reservation)> {
        self.all.iter()
    }

    pub fn slots(&self, gang: GangId) -> &[AllocationId] {
        self.get(&Owner::Gang(gang)).map_or(&[], |reservation| &reservation.slots)
    }

    pub fn of_policy(&self, policy: &Name) -> PolicyRoom<'_> {
        let covers = |owner| self.get(&owner).map_or(&NO_ROOMS, |reservation| &reservation.covers);
        PolicyRoom { members: covers(Owner::Hero(policy.clone())), spares: covers(Owner::Spares(policy.clone())) }
    }

    /// Changing it charges nothing.
    pub fn covers_mut(&mut self, owner: Owner) -> &mut Rooms {
        &mut self.all.entry(owner).or_default().covers
    }

    /// The gangs that have slots.
    pub fn gangs(&self) -> impl Iterator<Item = GangId> {
        self.all.keys().filter_map(|owner| if let Owner::Gang(gang) = owner { Some(*gang) } else { None })
    }

    /// Those that gather room or quota.
    pub fn gathering(&self) -> impl Iterator<Item = &Owner> {
        let others = self.all.iter().take_while(|(owner, _)| !matches!(owner, Owner::Gang(_)));
        others.filter(|(_, reservation)| reservation.gathers()).map(|(owner, _)| owner)
    }

    /// Those of them that can be in the way of a gang of this tree.
    pub fn binding(&self, root: QueueId) -> impl Iterator<Item = (&Owner, &Reservation)> {
        let owners = self.with_rooms.iter().chain(self.quota_only.get(&root).into_iter().flatten());
        owners.filter_map(|owner| self.all.get_key_value(owner))
    }

    /// Whether any room is gathered on the node.
    pub fn gathers_on(&self, node: NodeId) -> bool {
        self.with_rooms.iter().any(|owner| self.all[owner].rooms.contains_key(&node))
    }

    /// The starving gangs' that have room on nodes.
    pub fn starving(&self) -> impl Iterator<Item = &Owner> {
        self.with_rooms.iter().take_while(|owner| matches!(owner, Owner::Starving(_)))
    }

    /// The same, and those of preemptors and of gangs that have asked for nodes.
    pub fn of_waiting_gangs(&self) -> impl Iterator<Item = &Owner> {
        self.with_rooms.iter().take_while(|owner| owner.waiting_gang().is_some())
    }

    /// Whether room or quota is gathered for a gang in line.
    pub fn gathers_for(&self, gang: GangId) -> bool {
        self.all.contains_key(&Owner::Starving(gang)) || self.has_warned(gang) || self.has_scale_up(gang)
    }

    /// Whether new nodes, or quota, are kept for the gang until the nodes that it has asked for are all there.
    pub fn has_scale_up(&self, gang: GangId) -> bool {
        self.all.contains_key(&Owner::ScaleUp(gang))
    }

    /// Whether the gang has its quota reserved for a ProvisioningRequest. It has then had its turn in its queue.
    pub fn is_firm(&self, gang: GangId) -> bool {
        self.get(&Owner::ScaleUp(gang)).is_some_and(|reservation| reservation.is_firm)
    }

    /// Whether the gang waits for its victims' notice.
    pub fn has_warned(&self, gang: GangId) -> bool {
        self.all.contains_key(&Owner::Preemptor(gang))
    }

    /// The owner's nodes, if it is a starving gang, have to be chosen again.
    pub fn invalidate(&mut self, owner: &Owner) {
        if let Owner::Starving(gang) = owner {
            self.stale.insert(*gang);
        }
    }

    pub fn invalidate_on(&mut self, is_affected: impl Fn(NodeId) -> bool) {
        let affected = self.starving().filter(|owner| self.all[*owner].rooms.keys().any(|&node| is_affected(node)));
        for owner in affected.cloned().collect::<Vec<_>>() {
            self.invalidate(&owner);
        }
    }

    /// Whether a nomination counts on the allocation's leaving.
    pub(super) fn is_awaited(&self, allocation: AllocationId) -> bool {
        let nominations = self.nominated.iter().filter_map(|&gang| self.get(&Owner::Gang(gang))?.awaited.as_ref());
        nominations.flatten().any(|&awaited| awaited == allocation)
    }

    /// Makes the gang's slots a nomination, or with `None` ends that.
    pub fn set_awaited(&mut self, gang: GangId, awaited: Option<Vec<AllocationId>>) {
        if let Some(reservation) = self.all.get_mut(&Owner::Gang(gang)) {
            if awaited.is_some() {
                self.nominated.insert(gang)
            } else {
                self.nominated.remove(&gang)
            };
            reservation.awaited = awaited;
        }
    }

    pub(super) fn index_slot(&mut self, gang: GangId, slot: AllocationId, is_present: bool) {
        let slots = &mut self.all.entry(Owner::Gang(gang)).or_default().slots;
        match slots.iter().rposition(|other| !is_present && *other == slot) {
            Some(index) => _ = slots.remove(index),
            None => slots.push(slot),
        }
        if slots.is_empty() {
            self.all.remove(&Owner::Gang(gang));
        }
    }
}

impl State {
    /// Replaces what is gathered for the owner, which must not be open.
    pub(in crate::engine) fn reserve(&mut self, owner: Owner, new: Reservation) {
        let old = self.reservations.all.remove(&owner).unwrap_or_default();
        if old.effect() != new.effect() {
            charge(&old, &mut self.cluster, &mut self.quotas, -1);
            charge(&new, &mut self.cluster, &mut self.quotas, 1);
            let is_freed = |(node, room): &(&NodeId, &Room)| {
                !new.rooms.get(node).is_some_and(|kept| kept.covers(room) && kept.devices() == room.devices())
            };
            for (&node, room) in old.rooms.iter().filter(is_freed) {
                self.note_freed_devices(room.devices());
                self.reservations.has_windfall |= !matches!(owner, Owner::Starving(_));
                self.cluster.recycle(node);
                self.events.freed.insert(node);
            }
            if let Some((queue, _)) = old.quota {
                self.quotas.touch(queue);
            }
            self.revision += 1;
            self.reservations.revision += 1;
        }
        if let Some((queue, _)) = old.quota {
            self.reservations.quota_only.entry(self.quotas[queue].root).or_default().remove(&owner);
        }
        if let Some((queue, _)) = new.quota.as_ref().filter(|_| new.rooms.is_empty()) {
            self.reservations.quota_only.entry(self.quotas[*queue].root).or_default().insert(owner.clone());
        }
        self.reservations.with_rooms.remove(&owner);
        self.reservations.with_rooms.extend((!new.rooms.is_empty()).then(|| owner.clone()));
        if new.gathers() || !new.covers.is_empty() {
            self.reservations.all.insert(owner, new);
        }
    }

    /// The queues are about to be replaced. Gangs keep the nodes that they gather, and claim their quota anew.
    pub(in crate::engine) fn drop_gathered_quota(&mut self) {
        let with_quota = self.reservations.iter().filter(|(_, reservation)| reservation.quota.is_some());
        for (owner, old) in with_quota.map(|(owner, old)| (owner.clone(), old.clone())).collect::<Vec<_>>() {
            self.reserve(owner, Reservation { quota: None, passed_by: Sum::default(), ..old });
        }
        self.reservations.quota_only.clear();
    }

    /// Gives up all but `keep` of the gang's slots, unless it is waiting for its victims.
    pub fn release_holds(&mut self, gang: GangId, keep: usize) {
        while !self.awaits_victims(gang)
            && let Some(&slot) = self.reservations.slots(gang).get(keep..).and_then(<[_]>::last)
        {
            self.free(slot);
        }
    }

    /// All of them, and its nomination too.
    pub(in crate::engine) fn give_up_holds(&mut self, gang: GangId) {
        self.reservations.set_awaited(gang, None);
        self.release_holds(gang, 0);
    }

    /// How many slots are reserved for the gang.
    pub fn holds(&self, gang: GangId) -> usize {
        self.reservations.slots(gang).len()
    }

    pub fn holders(&self) -> impl Iterator<Item = GangId> {
        self.reservations.gangs()
    }

    pub(in crate::engine) fn held_quota(&self, gang: GangId) -> Sum {
        Sum::of(self.allocations.each(self.reservations.slots(gang)))
    }

    /// Whether room is promised to the gang, which others have yet to leave.
    pub fn awaits_victims(&self, gang: GangId) -> bool {
        self.reservations.nominated.contains(&gang)
    }

    /// The allocations that the gang's nomination counts on, and that are still being left.
    pub(in crate::engine) fn awaited_by(&self, gang: GangId) -> impl Iterator<Item = &Allocation> {
        let awaited = self.reservations.get(&Owner::Gang(gang)).and_then(|reservation| reservation.awaited.as_ref());
        let present = awaited.into_iter().flatten().filter_map(|&id| self.allocations.get(id));
        present.filter(|allocation| allocation.leaves_by.is_some_and(|by| by > self.now))
    }

    /// The node has changed, so those who have room reserved on it prove their place again.
    pub(in crate::engine) fn invalidate_reservations_on(&mut self, node: NodeId) {
        for gang in self.reservations.nominated.clone() {
            if self.allocations.each(self.reservations.slots(gang)).any(|slot| slot.node == node) {
                self.reservations.set_awaited(gang, Some(Vec::new()));
            }
        }
        self.reservations.invalidate_on(|other| other == node);
        self.reservations.has_windfall = true;
    }
}

pub fn charge(reservation: &Reservation, cluster: &mut Cluster, quotas: &mut Quotas, sign: i64) {
    for (&node, room) in &reservation.rooms {
        cluster.set_aside(node, room, sign);
    }
    if let Some((queue, sum)) = &reservation.quota {
        quotas.charge(*queue, sum, sign.into(), UsageScope::Now);
    }
}
