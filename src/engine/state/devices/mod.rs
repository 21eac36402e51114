//! Which devices are in use, and the search for free ones.
//!
//! A whole card is also one of its node's resources, so quota, indexes and counting bounds treat it like any other.
//! Those counts may be too hopeful, and never too strict: the search has the last word.
//!
//! - `draft` is the usage with some changes pretended, and `candidates` lists what one request could get in it.
//! - `claims` sets up the search for some pods' claims, and `search` carries it out.

mod candidates;
mod claims;
mod draft;
mod search;

pub use candidates::{Fitness, matching, selected};
pub use claims::{Claimant, NoDevices, allocate};
pub use draft::DeviceDraft;
pub use search::Steps;

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::{Cluster, NodeId, ResourceId, Room, State};
use crate::model::{
    Amount, Card, ClaimAllocation, CounterId, Device, DeviceNeeds, DeviceRequest, DeviceShare, DeviceUsage, DeviceUse,
    HashMap, Ledger, Name, Node, PodDevices, Selection,
};

#[derive(Clone, Default)]
pub struct Devices {
    ledger: Ledger,
    /// By UID, each allocation that the claim has or is to get, and how many have that.
    shared: HashMap<Name, Vec<(ClaimAllocation, i64)>>,
    /// By the number of a [`Selection`].
    selections: HashMap<u64, Arc<FixedBitSet>>,
    /// Counts the changes to selections that are in use.
    pub(super) revision: u64,
    card_resources: Vec<(Name, ResourceId)>,
    /// Those of them that are accelerators.
    accelerators: Vec<ResourceId>,
    broken_cards: HashMap<CounterId, (NodeId, ResourceId)>,
    pub end_of_counters: CounterId,
    /// Taints and incomplete pools may pass, so they don't count on the empty cluster.
    is_at_its_best: bool,
}

impl Devices {
    pub fn at_their_best() -> Devices {
        Devices { is_at_its_best: true, ..Devices::default() }
    }

    pub fn selected(&self, selection: &Selection) -> Option<&FixedBitSet> {
        self.selections.get(&selection.number).map(|selected| &**selected)
    }

    pub(super) fn resource_of(&self, card: &Card) -> Option<ResourceId> {
        self.card_resources.iter().find(|(name, _)| *name == card.resource).map(|(_, resource)| *resource)
    }

    /// Whether nothing but other claims could keep the device from the request.
    pub fn is_open(&self, device: &Device, request: &DeviceRequest) -> bool {
        let is_tolerated = |taint| request.tolerations.iter().any(|toleration| toleration.matches(taint));
        self.is_at_its_best || device.is_usable && device.taints.iter().all(is_tolerated)
    }

    pub fn are_contested(&self, devices: &[ClaimAllocation]) -> bool {
        devices.iter().flat_map(|claim| &claim.uses).any(|used| self.ledger.is_contested(used))
    }

    pub(super) fn is_held(&self, claim: &Name) -> bool {
        self.shared.contains_key(claim)
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Counts one holder in or out, and says whether the claim's devices are taken or freed by that.
    fn count_holder(&mut self, claim: &ClaimAllocation, sign: i64) -> bool {
        let Some(uid) = claim.shared.as_ref().map(|shared| &shared.0) else { return true };
        let all = self.shared.entry(uid.clone()).or_default();
        let index = all.iter().position(|(other, _)| other == claim).unwrap_or_else(|| {
            all.push((claim.clone(), 0));
            all.len() - 1
        });
        all[index].1 += sign;
        let holders = all[index].1;
        all.retain(|(_, holders)| *holders != 0);
        if all.is_empty() {
            self.shared.remove(uid);
        }
        holders == sign.max(0)
    }
}

impl Cluster {
    /// Counts the claims' devices in (`1`) or out (`-1`).
    pub fn charge_devices(&mut self, claims: &[ClaimAllocation], sign: i64) {
        for claim in claims {
            if !self.devices.count_holder(claim, sign) {
                continue;
            }
            claim.uses.iter().for_each(|used| self.charge_use(used, sign));
        }
    }

    fn charge_use(&mut self, used: &DeviceUse, sign: i64) {
        let has_turned = self.devices.ledger.charge(used, sign.into()).is_some();
        let Some(card) = used.device.card.as_ref().filter(|_| !used.is_counted && !used.is_admin) else { return };
        let Some(resource) = self.devices.resource_of(card) else { return };
        let node = self.find_or_add(&card.node);
        if self.devices.accelerators.contains(&resource) {
            let opened = if has_turned { 1000 } else { 0 };
            self.add_leftovers(node, Amount::from(sign) * (opened - used.device.size_of(&used.share)));
        }
        if has_turned {
            self.take_card(node, resource, sign);
            match sign > 0 {
                true => self.devices.broken_cards.insert(card.counter, (node, resource)),
                false => self.devices.broken_cards.remove(&card.counter),
            };
        }
    }

    /// The cards that nodes lack though no request counts them, in no order.
    pub fn broken_cards(&self) -> impl Iterator<Item = (NodeId, ResourceId)> {
        self.devices.broken_cards.values().copied()
    }

    /// Whether the room is free on the node, with its devices.
    pub fn has_free(&self, node: NodeId, room: &Room) -> bool {
        let mut draft = DeviceDraft::new(self);
        draft.charge_claims(room.devices(), 1);
        self[node].free.covers(room) && !room.devices().iter().any(|claim| draft.contests(claim))
    }

    /// Free devices for so many pods.
    pub fn devices_for(&self, node: NodeId, needs: &DeviceNeeds, pods: u32) -> Option<Vec<PodDevices>> {
        let claimants = vec![Claimant { node, needs }; pods as usize];
        allocate(&mut DeviceDraft::new(self), &claimants, &mut Steps::default()).ok()
    }

    /// If the room has only some of the node's free cards: all of them.
    pub fn free_cards_beside(&self, node: NodeId, room: &Room) -> Option<ClaimAllocation> {
        let is_partly_kept = |resource| (1..self[node].free.get(resource)).contains(&room.get(resource));
        let mut draft = DeviceDraft::new(self);
        let mut kept = ClaimAllocation::default();
        for device in &self[node].node.as_ref()?.devices.as_ref()?.devices {
            let resource =
                device.card.as_ref().filter(|card| card.is_filled).and_then(|card| self.devices.resource_of(card));
            if resource.is_some_and(is_partly_kept) && draft.has_room(device, &DeviceShare::Sole) {
                let used = DeviceUse {
                    request: Name::default(),
                    device: device.clone(),
                    share: DeviceShare::Sole,
                    is_admin: false,
                    is_counted: true,
                };
                draft.charge_use(&used, 1);
                kept.uses.push(used);
            }
        }
        (!kept.uses.is_empty()).then_some(kept)
    }

    /// Whether any of the node's cards would do, so that room for such pods need not name devices.
    pub fn are_interchangeable(&self, node: NodeId, needs: &DeviceNeeds) -> bool {
        let Some(node) = self[node].node.as_deref() else { return true };
        let takes_any = |request: &DeviceRequest| {
            let cards = request.counted_as.as_ref().map_or(0, |resource| node.allocatable.get(resource));
            let open =
                matching(&self.devices, node, request).filter(|(device, _)| self.devices.is_open(device, request));
            !node.serves(request) || open.count() as i128 == cards
        };
        needs.is_plain() && needs.requests().all(takes_any)
    }
}

/// Whether the node may have devices for a pod, if none is in use.
pub fn could_serve(devices: &Devices, node: &Node, needs: &DeviceNeeds) -> bool {
    if !needs.is_plain() {
        return claims::allocate_alone(devices, node, needs) != Err(NoDevices::Impossible);
    }
    needs.requests().filter(|request| node.serves(request)).all(|request| {
        let mut open = matching(devices, node, request).filter(|(device, _)| devices.is_open(device, request));
        request.count.and_then(|count| open.nth((count as usize).saturating_sub(1))).is_some()
    })
}

impl State {
    /// The cards' resources must be known before any use of them is counted.
    pub(super) fn learn_cards<'a>(&mut self, devices: impl Iterator<Item = &'a Arc<Device>>) {
        for card in devices.filter_map(|device| device.card.as_ref()) {
            if self.cluster.devices.resource_of(card).is_none() {
                let entry = (card.resource.clone(), self.catalog.id(&card.resource));
                self.cluster
                    .devices
                    .accelerators
                    .extend(self.catalog.accelerators.contains(&entry.0).then_some(entry.1));
                self.empty.devices.card_resources.push(entry.clone());
                self.cluster.devices.card_resources.push(entry);
            }
        }
    }

    /// Says which devices a selection has, by their index, or forgets it.
    pub fn set_selection(&mut self, number: u64, selected: Option<Arc<FixedBitSet>>) {
        for cluster in [&mut self.cluster, &mut self.empty] {
            let Some(selected) = selected.clone() else {
                cluster.devices.selections.remove(&number);
                continue;
            };
            if cluster.devices.selections.insert(number, selected).is_some() {
                cluster.devices.revision += 1;
                cluster.next_epoch();
            }
        }
        self.reshaped();
    }

    /// By itself, it is for a claim that keeps its devices whichever pods end.
    pub fn replace_devices(&mut self, old: &[ClaimAllocation], new: &[ClaimAllocation]) {
        self.learn_cards(new.iter().flat_map(|claim| &claim.uses).map(|used| &used.device));
        self.cluster.charge_devices(new, 1);
        self.cluster.charge_devices(old, -1);
        self.note_freed_devices(old);
        self.revision += 1;
    }

    pub(super) fn note_freed_devices(&mut self, claims: &[ClaimAllocation]) {
        for used in claims.iter().flat_map(|claim| &claim.uses) {
            self.events.freed.extend(used.device.spec.reach.node().and_then(|node| self.cluster.find(node)));
            self.events.reshaped |= used.device.card.is_none();
        }
    }
}
