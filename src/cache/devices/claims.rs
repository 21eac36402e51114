//! The ResourceClaims, who uses each, and who answers for its devices.
//!
//! The engine counts a claim's devices with the pods that use it, so they are free the moment that those pods are
//! gone. The claim still has them then, until it is released. It is `Stale` meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::inventory::Inventory;
use super::pools::Listed;
use super::writes::{Assumed, ClaimWrite};
use crate::api::{AllocatedDevice, AllocationResult, Consumer, Meta, ObjectKey, ResourceClaim};
use crate::cache::{Cache, Change, Intent, PodEntry};
use crate::model::{ClaimAllocation, DeviceUsage, DeviceUse, HashMap, IndexSet, Ledger, Name, PodId, PoolKey, Reach};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Standing {
    #[default]
    Unallocated,
    /// It is allocated for pods that have ended, or whose placement was given up.
    Stale,
    /// Its devices come free when its pods have ended.
    WithPods,
    /// Its devices stay taken whichever pods end.
    Pinned,
}

/// What has become of an entry of `reservedFor`.
#[derive(Clone, Copy, PartialEq)]
pub enum ConsumerState {
    Ended,
    /// It is Tutti's to place, and has no place.
    Idle,
    /// Tutti has placed it, and may yet bind it.
    Binding,
    Placed,
    Unknown,
}

#[derive(Default)]
pub struct ClaimEntry {
    pub object: Option<(Meta, ResourceClaim)>,
    /// The pods that name it.
    pub users: BTreeSet<PodId>,
    /// The UIDs of those that have been deleted, and that it may still be reserved for.
    departed: Vec<Name>,
    pub assumed: Option<Assumed>,
    /// A change of its status that was sent for the present version of the claim, and may yet land.
    pub sent: Option<ClaimWrite>,
    pub standing: Standing,
    pub is_shared: bool,
    /// The pod that is charged for it.
    pub payer: Option<PodId>,
    /// Another claim waits for its devices.
    pub is_wanted: bool,
    /// What it has in the ledger.
    pub charged: Vec<DeviceUse>,
    /// What the engine was last told that it keeps by itself.
    pinned: Option<ClaimAllocation>,
}

#[derive(Default)]
pub struct Claims {
    entries: HashMap<ObjectKey, ClaimEntry>,
    /// What the API server has, or may have in a moment. Unlike the engine's, it has no plans in it.
    pub ledger: Ledger,
    by_pool: BTreeSet<(PoolKey, ObjectKey)>,
    /// Those that wait for another claim to be released, or for the claims to be listed.
    pub blocked: BTreeSet<ObjectKey>,
    pub outdated: IndexSet<ObjectKey>,
    pub is_relisting: bool,
}

impl ClaimEntry {
    pub fn real(&self) -> Option<&Arc<AllocationResult>> {
        self.object.as_ref()?.1.allocation.as_ref()
    }

    /// The devices that its pods have, or are about to get.
    pub fn allocation(&self) -> Option<&Arc<AllocationResult>> {
        let real = self.real().filter(|_| self.standing != Standing::Stale);
        real.or(self.assumed.as_ref().map(|assumed| &assumed.result))
    }

    pub fn sent_allocation(&self) -> Option<&Arc<AllocationResult>> {
        if let Some(ClaimWrite::Allocate(new, _)) = &self.sent { Some(&new.result) } else { None }
    }

    pub fn assumes(&self, result: &AllocationResult) -> bool {
        self.assumed.as_ref().is_some_and(|assumed| assumed.result.is_like(result))
    }
}

impl Claims {
    pub fn get(&self, key: &ObjectKey) -> Option<&ClaimEntry> {
        self.entries.get(key)
    }

    /// It is looked at again before the next decision.
    pub fn change(&mut self, key: &ObjectKey) -> &mut ClaimEntry {
        self.outdated.insert(key.clone());
        self.entries.entry(key.clone()).or_default()
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.entries.iter().filter(|(_, entry)| entry.object.is_some()).map(|(key, _)| key)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_outdated(&self) -> bool {
        !self.outdated.is_empty()
    }

    pub fn set(&mut self, key: &ObjectKey, new: Option<(Meta, ResourceClaim)>) {
        let entry = self.change(key);
        if entry.object.as_ref().map(|(meta, _)| &meta.version) != new.as_ref().map(|(meta, _)| &meta.version) {
            entry.sent = None;
        }
        entry.object = new;
    }

    pub fn set_current(&mut self, are_current: bool) {
        self.is_relisting = !are_current;
        self.outdated.extend(std::mem::take(&mut self.blocked));
    }

    pub fn in_pool(&self, pool: &PoolKey) -> impl Iterator<Item = &ObjectKey> {
        let from = self.by_pool.range((pool.clone(), ObjectKey::default())..);
        from.take_while(move |(other, _)| other == pool).map(|(_, key)| key)
    }

    pub fn outdate_in(&mut self, pool: &PoolKey) {
        let keys: Vec<ObjectKey> = self.in_pool(pool).cloned().collect();
        self.outdated.extend(keys);
    }

    pub fn assumed_mut(&mut self, key: &ObjectKey) -> Option<&mut Assumed> {
        self.entries.get_mut(key)?.assumed.as_mut()
    }

    pub fn note_sent(&mut self, key: &ObjectKey, write: &ClaimWrite, inventory: &mut Inventory) {
        let is_status = matches!(write, ClaimWrite::Allocate(..) | ClaimWrite::ReserveFor(_) | ClaimWrite::Release);
        // Only one of a version's writes can land, and a release is the one that would do most harm.
        let entry = self.entries.get_mut(key).filter(|entry| is_status && entry.sent != Some(ClaimWrite::Release));
        if let Some(entry) = entry {
            entry.sent = Some(write.clone());
            self.recharge(key, inventory);
        }
    }

    /// Brings the ledger up to date with the claim.
    pub fn recharge(&mut self, key: &ObjectKey, inventory: &mut Inventory) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let result = entry.real().or(entry.sent_allocation());
        let new: Vec<_> =
            result.iter().flat_map(|result| &result.devices).map(|device| resolve(inventory, device).0).collect();
        if new == entry.charged {
            return;
        }
        let old = std::mem::replace(&mut entry.charged, new);
        for used in &old {
            self.ledger.charge(used, -1);
            self.by_pool.remove(&(PoolKey::clone(&used.device.pool), key.clone()));
        }
        for used in &entry.charged {
            self.ledger.charge(used, 1);
            self.by_pool.insert((PoolKey::clone(&used.device.pool), key.clone()));
        }
        if !old.is_empty() {
            self.outdated.extend(std::mem::take(&mut self.blocked));
        }
    }
}

pub fn resolve(inventory: &mut Inventory, result: &AllocatedDevice) -> (DeviceUse, Arc<Listed>) {
    let listed = inventory.device(&result.pool, &result.device);
    let (device, share) = (listed.device.clone(), result.share_of(&listed.device.spec));
    (DeviceUse { request: result.request.clone(), device, share, is_admin: result.is_admin, is_counted: false }, listed)
}

/// How the engine knows a claim that is not one pod's alone.
pub fn shared_as(claim: &Meta, result: &AllocationResult) -> Option<Arc<(Name, Reach)>> {
    Some(Arc::new((claim.uid.clone(), Reach(result.nodes.iter().cloned().collect()))))
}

impl Cache {
    /// Whether it is Tutti that allocates the pod's claims, and has yet to.
    pub(in crate::cache) fn allocates_for(&self, entry: &PodEntry) -> bool {
        entry.ours && !self.config.is_extender && entry.pod.node.is_none() && self.manages(&entry.meta.key.namespace)
    }

    pub(super) fn state_of_user(&self, entry: &PodEntry) -> ConsumerState {
        match entry.intent {
            _ if entry.pod.has_ended() || entry.pod.terminating && entry.pod.node.is_none() => ConsumerState::Ended,
            Intent::None if self.allocates_for(entry) => ConsumerState::Idle,
            _ if self.allocates_for(entry) => ConsumerState::Binding,
            Intent::None if entry.pod.node.is_none() => ConsumerState::Unknown,
            _ => ConsumerState::Placed,
        }
    }

    pub(super) fn state_of(&self, key: &ObjectKey, entry: &ClaimEntry, consumer: &Consumer) -> ConsumerState {
        let pod = self.pod_named(&key.sibling(&consumer.name)).filter(|&id| self.pods[id].meta.uid == consumer.uid);
        match pod.map(|id| (entry.users.contains(&id), self.state_of_user(&self.pods[id]))) {
            None if entry.departed.contains(&consumer.uid) => ConsumerState::Ended,
            None | Some((false, ConsumerState::Placed)) => ConsumerState::Unknown,
            // It was made for the pod's extended resources, and the pod has another by now.
            Some((false, ConsumerState::Binding)) => ConsumerState::Idle,
            Some((_, state)) => state,
        }
    }

    /// Adds a pod to its claims' users, or takes it out.
    pub(in crate::cache) fn index_claims(&mut self, id: PodId, is_present: bool) {
        for key in self.pods[id].resource_claims() {
            let users = &mut self.devices.claims.change(key).users;
            if is_present {
                users.insert(id)
            } else {
                users.remove(&id)
            };
        }
    }

    /// Something has happened to the pod that may matter to its claims.
    pub(in crate::cache) fn outdate_claims_of(&mut self, id: PodId) {
        self.devices.claims.outdated.extend(self.pods.get(id).into_iter().flat_map(PodEntry::resource_claims).cloned());
    }

    pub(in crate::cache) fn note_departure_from_claims(&mut self, id: PodId) {
        self.devices.awaiting.remove(&id);
        for key in self.pods[id].resource_claims() {
            self.devices.claims.change(key).departed.push(self.pods[id].meta.uid.clone());
        }
    }

    fn standing_of(&self, key: &ObjectKey, entry: &ClaimEntry) -> Standing {
        use ConsumerState::*;
        let Some((claim, real)) = entry.object.as_ref().map(|(_, claim)| claim).zip(entry.real()) else {
            return Standing::Unallocated;
        };
        let users = || entry.users.iter().map(|&id| &self.pods[id]);
        let states = || claim.consumers.iter().map(|consumer| self.state_of(key, entry, consumer));
        let is_for_ours = users().any(|user| claim.owner.as_ref() == Some(&user.meta.uid) && self.allocates_for(user));
        let is_releasable = is_for_ours || claim.is_protected && !claim.consumers.is_empty();
        if is_releasable && !entry.assumes(real) && states().all(|state| matches!(state, Ended | Idle | Binding)) {
            return Standing::Stale;
        }
        let has_holder = users().any(|user| matches!(self.state_of_user(user), Binding | Placed));
        if claim.is_protected && has_holder && states().all(|state| state != Unknown) {
            Standing::WithPods
        } else {
            Standing::Pinned
        }
    }

    /// Gives the pods of the claims that were outdated, and whether one of those could be a planned pod's.
    pub(super) fn refresh_claims(&mut self) -> (BTreeSet<PodId>, bool) {
        let (mut pods, mut has_named_claims) = (BTreeSet::new(), false);
        let outdated = std::mem::take(&mut self.devices.claims.outdated);
        for key in &outdated {
            self.devices.claims.recharge(key, &mut self.devices.inventory);
            let Some(mut entry) = self.devices.claims.entries.remove(key) else { continue };
            self.refresh_claim(key, &mut entry);
            pods.extend(&entry.users);
            has_named_claims |= self.devices.planned_claims.contains(key);
            if entry.object.is_some() || !entry.users.is_empty() {
                self.devices.claims.entries.insert(key.clone(), entry);
            }
        }
        // Only now is it known which of the others are stale.
        for key in outdated {
            self.ask_for_release_of_blockers(&key);
            self.changes.push(Change::ResourceClaim(key));
        }
        (pods, has_named_claims)
    }

    fn refresh_claim(&mut self, key: &ObjectKey, entry: &mut ClaimEntry) {
        use ConsumerState::*;
        let states: Vec<(PodId, ConsumerState)> =
            entry.users.iter().map(|&id| (id, self.state_of_user(&self.pods[id]))).collect();
        entry.assumed.take_if(|_| states.iter().all(|(_, state)| *state != Binding));
        // The watch of claims may be behind that of pods, so a few are kept that it doesn't name.
        let consumers = entry.object.as_ref().map_or(&[][..], |(_, claim)| &claim.consumers);
        let recent = entry.departed.split_off(entry.departed.len().saturating_sub(16));
        entry.departed.retain(|uid| consumers.iter().any(|consumer| consumer.uid == *uid));
        entry.departed.extend(recent);
        entry.standing = self.standing_of(key, entry);
        entry.is_wanted &= entry.standing == Standing::Stale;
        entry.is_shared =
            entry.standing == Standing::Pinned || states.iter().filter(|(_, state)| *state != Ended).count() > 1;
        let mut holders = states.iter().filter(|(_, state)| matches!(state, Binding | Placed)).map(|(id, _)| *id);
        entry.payer = entry.payer.filter(|payer| holders.clone().any(|id| id == *payer)).or_else(|| holders.next());
        let pinned = entry.object.as_ref().zip(entry.real()).filter(|_| entry.standing == Standing::Pinned);
        let pinned = pinned.map(|((meta, _), real)| ClaimAllocation {
            uses: entry.charged.iter().cloned().collect(),
            shared: shared_as(meta, real),
        });
        if pinned != entry.pinned {
            self.changes
                .push(Change::PinnedDevices(Box::new([std::mem::replace(&mut entry.pinned, pinned.clone()), pinned])));
        }
    }
}
