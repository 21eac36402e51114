//! Who takes room and quota where: pods, and holds.

use std::sync::Arc;
use std::time::Duration;

use super::{Allocation, AllocationId, Flavors, Load, NodeId, QuotaCharge, State, UsageScope, narrow};
use crate::model::{Amount, CPU, Footprint, GangId, Identity, Name, NodeRules, PodDevices, PodId, QueueKey, Time};

/// A pod that has its node.
pub struct PlacedPod<'a> {
    pub footprint: &'a Arc<Footprint>,
    /// Without any, it keeps those that it was placed with.
    pub devices: Option<&'a PodDevices>,
    pub identity: &'a Arc<Identity>,
    pub gang: Option<GangId>,
    pub is_foreign: bool,
    pub is_long_running: bool,
    pub role: &'a Name,
    /// When it got the node, if that is on record.
    pub since: Option<Time>,
    /// Those that are on record. Without any, it has its node's.
    pub flavors: &'a [Name],
}

impl State {
    /// Counts a pod against a node, instead of wherever it was counted before. It need not fit.
    pub fn allocate(&mut self, pod: PodId, node: &Name, placed_pod: PlacedPod<'_>) {
        let PlacedPod { footprint, devices, identity, gang, is_foreign, is_long_running, role, since, flavors } =
            placed_pod;
        let old =
            self.allocations.allocation_of(pod).filter(|&old| self.cluster[self.allocations[old].node].name == *node);
        if let Some((old, devices)) = old.zip(devices).filter(|(old, new)| self.allocations[*old].devices() != &new[..])
        {
            let old = self.allocations[old].devices.replace(devices.clone());
            self.replace_devices(old.as_deref().unwrap_or_default(), devices);
        }
        if let Some(old) = old.map(|old| &mut self.allocations[old]) {
            old.since = since.unwrap_or(old.since);
            old.is_long_running = is_long_running;
            old.is_foreign = is_foreign;
            if (&old.load.footprint, &old.identity, old.gang, &old.role) == (footprint, identity, gang, role) {
                return;
            }
        }
        // A nomination knows the allocations that it waits for, so a pod that only changes its labels keeps the same
        // one.
        if let Some(old) = old.filter(|&old| {
            let old = &self.allocations[old];
            (&old.load.footprint, old.gang, &old.role) == (footprint, gang, role)
        }) {
            self.events.note_pod(&self.allocations[old].identity);
            self.events.note_pod(identity);
            self.events.reshaped |= footprint.affects_others();
            self.revision += 1;
            return self.allocations.relabel(old, identity.clone());
        }
        let (since, flavors, leaves_by) = match old.map(|old| &self.allocations[old]) {
            Some(old) => (old.since, old.flavors.clone(), old.leaves_by),
            None if flavors.is_empty() => (since.unwrap_or(self.now), Flavors::default(), None),
            None => (since.unwrap_or(self.now), flavors.into(), None),
        };
        let devices = devices.or_else(|| self.allocations[old?].devices.as_ref()).cloned();
        self.learn_cards(
            devices.iter().flat_map(|all| all.iter()).flat_map(|claim| &claim.uses).map(|used| &used.device),
        );
        self.deallocate(pod);
        let node = self.cluster.find_or_add(node);
        let load = self.catalog.load(footprint);
        let charge = self.quota_charge_for(node, &load, gang, &flavors);
        let slot = Allocation::new(node, load, identity.clone(), flavors, since);
        let role = role.clone();
        self.insert_allocation(Allocation {
            pod: Some(pod),
            devices,
            gang,
            is_foreign,
            is_long_running,
            role,
            charge,
            leaves_by,
            ..slot
        });
    }

    pub fn node_of(&self, pod: PodId) -> Option<&Name> {
        Some(&self.cluster[self.allocations.of_pod(pod)?.node].name)
    }

    pub fn devices_of(&self, pod: PodId) -> Option<&PodDevices> {
        self.allocations.of_pod(pod)?.devices.as_ref()
    }

    /// Two members that differ in nothing but their labels change places.
    pub fn swap_allocations(&mut self, first: PodId, second: PodId) {
        self.allocations.swap(first, second);
    }

    /// The pods of gangs that have an allocation there.
    pub fn members_on(&self, node: &Name) -> impl Iterator<Item = PodId> + use<'_> {
        self.cluster
            .find(node)
            .into_iter()
            .flat_map(|node| self.allocations.on(node))
            .filter_map(|allocation| allocation.pod)
    }

    /// Those of its allocations, with repeats.
    pub fn nodes_of(&self, gang: GangId) -> impl Iterator<Item = &Name> {
        self.allocations_of(gang).map(|allocation| &self.cluster[allocation.node].name)
    }

    /// Whether the pod has an allocation, and is not shutting down.
    pub fn is_staying(&self, pod: PodId) -> bool {
        self.allocations.of_pod(pod).is_some_and(Allocation::is_staying)
    }

    /// Whether the node has so much beside all its allocations.
    pub fn has_room(&self, node: &str, footprint: &Footprint) -> bool {
        self.cluster.find(node).is_some_and(|node| {
            let free = |resource| self.catalog.find(resource).map_or(0, |id| self.cluster[node].free.get(id));
            footprint.requests.iter().all(|(resource, amount)| amount <= 0 || free(resource) >= amount)
        })
    }

    /// The queue that pays for the pod, and in which flavors.
    pub fn charge_of(&self, pod: PodId) -> Option<(&QueueKey, &[Name])> {
        let charge = self.allocations.of_pod(pod)?.charge.as_ref()?;
        Some((&self.quotas[charge.queue].key, &charge.flavors))
    }

    pub fn deallocate(&mut self, pod: PodId) {
        if let Some(allocation) = self.allocations.allocation_of(pod) {
            self.free(allocation);
        }
    }

    /// The pod is shutting down, and its room is counted on until that time. If it `was_preempted` and the engine
    /// didn't know, that was before a restart, and its preemptor may be nominated for the room again.
    pub fn set_leaving(&mut self, pod: PodId, by: Time, was_preempted: bool) {
        let Some(allocation) =
            self.allocations.allocation_of(pod).filter(|&id| self.allocations[id].leaves_by != Some(by))
        else {
            return;
        };
        if was_preempted && self.allocations[allocation].is_staying() {
            self.lost_nominations_until = self.lost_nominations_until.max(by);
        }
        self.index_allocation(allocation, false);
        self.allocations[allocation].leaves_by = Some(by);
        self.index_allocation(allocation, true);
    }

    /// The pod's eviction is called off. Those who counted on its room prove their place again.
    pub fn set_staying(&mut self, pod: PodId) {
        let Some(allocation) = self.allocations.allocation_of(pod) else { return };
        self.index_allocation(allocation, false);
        self.allocations[allocation].leaves_by = None;
        self.index_allocation(allocation, true);
        self.set_usage_scope(allocation, UsageScope::Both);
        self.reshaped();
    }

    /// Deallocates a pod, but keeps its room for its gang. The gang must be submitted again to make use of it.
    pub fn hold_allocation(&mut self, pod: PodId) {
        let Some(allocation) = self.allocations.allocation_of(pod) else { return };
        let gang = self.allocations[allocation].gang;
        // A hero's room is kept by its policy. A preemptor that counts on the room may have evicted others too.
        let is_anothers = self.hero_of(gang).is_some() || self.reservations.is_awaited(allocation);
        if is_anothers || gang.is_none_or(|gang| self.awaits_victims(gang)) {
            return self.free(allocation);
        }
        if let Some(old) = self.remove_allocation(allocation) {
            let usage_scope = UsageScope::Both;
            self.insert_allocation(Allocation { pod: None, is_foreign: false, leaves_by: None, usage_scope, ..old });
        }
    }

    /// Holds free room for one pod, on this node or else on the fullest that has it. Says whether there was any.
    pub fn hold_room(
        &mut self,
        gang: GangId,
        footprint: &Arc<Footprint>,
        node: Option<&Name>,
        is_open: impl Fn(&Name) -> bool,
    ) -> bool {
        self.cluster.update_index();
        let load = self.catalog.load(footprint);
        let fits = |node: &NodeId| self.cluster[*node].free.fits(&load.request) && is_open(&self.cluster[*node].name);
        let node = match node {
            Some(name) => self.cluster.find(name).filter(fits),
            None => self.cluster.index().levels(&load.request).flatten().map(|key| key.node).find(fits),
        };
        let Some(node) = node else { return false };
        let flavors = self.allocations_of(gang).next().map(|sibling| sibling.flavors.clone()).unwrap_or_default();
        let charge = self.quota_charge_for(node, &load, Some(gang), &flavors);
        if charge.as_ref().is_some_and(|charge| !self.quotas.can_pay(charge.queue, &charge.sum)) {
            return false;
        }
        let slot = Allocation::new(node, load, Arc::default(), flavors, self.now);
        self.insert_allocation(Allocation { gang: Some(gang), charge, ..slot });
        true
    }

    /// Whether an allocation is as good as when it was given: the node may have changed, or another scheduler filled
    /// it.
    pub fn is_allocation_valid(&self, pod: PodId, rules: &NodeRules) -> bool {
        let Some(allocation) = self.allocations.of_pod(pod) else {
            return false;
        };
        let Allocation { node, load, .. } = allocation;
        let node_info = &self.cluster[*node];
        let with_flavors = allocation.charge.as_ref().and_then(|charge| self.quotas.apply_flavors(charge, rules));
        let nominated = |resource| -> Amount {
            let slots = self.reservations.nominated.iter().flat_map(|&gang| self.reservations.slots(gang));
            let here = self.allocations.each(slots).filter(|slot| slot.node == *node);
            here.map(|slot| slot.load.request.get(resource)).sum()
        };
        let free = |resource| node_info.free.get(resource) + node_info.reserved.get(resource);
        // Reservations can break into cards too. Whether a pod's devices are free shows when its claims are written.
        let is_of_devices =
            |resource| node_info.node.as_ref().is_some_and(|node| node.has_devices_for(self.catalog.name(resource)));
        let has_room =
            |resource| free(resource) >= 0 || free(resource) + nominated(resource) >= 0 || is_of_devices(resource);
        node_info.node.as_ref().is_some_and(|node| with_flavors.as_ref().unwrap_or(rules).filter(node).is_none())
            && load.request.iter().all(|(resource, _)| has_room(resource))
            && !self.allocations.has_rival(allocation, &self.cluster)
    }

    pub(in crate::engine) fn quota_charge_for(
        &mut self,
        node: NodeId,
        load: &Load,
        gang: Option<GangId>,
        given: &Flavors,
    ) -> Option<Arc<QuotaCharge>> {
        let queue = self.admitted.get(gang?)?.queue?;
        let node = self.cluster[node].node.as_deref();
        let flavors = self.quotas.flavors_on(queue, load, given, node, &self.catalog);
        let charge = self.quotas.charge_for(queue, &flavors, load, &self.catalog);
        Some(if self.hero_of(gang).is_some() { charge.waived() } else { charge })
    }

    /// Counts the allocation's charge in (`1`) or out (`-1`) for good.
    pub(in crate::engine) fn account(&mut self, allocation: AllocationId, sign: Amount) {
        self.revision += 1;
        let Allocation { charge, usage_scope, .. } = &self.allocations[allocation];
        let Some(QuotaCharge { queue, sum, .. }) = charge.as_deref().filter(|charge| charge.waived.is_empty()) else {
            return;
        };
        self.quotas.charge(*queue, sum, sign, *usage_scope);
        self.quotas.note_demand(*queue, sum);
        self.quotas.count_if_outside_deserved(*queue, sum, sign as i64);
        self.quotas.touch(*queue);
    }

    pub(in crate::engine) fn set_usage_scope(&mut self, allocation: AllocationId, usage_scope: UsageScope) {
        self.account(allocation, -1);
        self.allocations[allocation].usage_scope = usage_scope;
        self.account(allocation, 1);
    }

    pub(in crate::engine) fn insert_allocation(&mut self, allocation: Allocation) {
        self.cluster.charge_lazily(allocation.node, &allocation.load, 1);
        self.cluster.charge_devices(allocation.devices(), 1);
        self.events.note_pod(&allocation.identity);
        let id = self.allocations.insert(allocation);
        self.account(id, 1);
        self.index_allocation(id, true);
    }

    fn remove_allocation(&mut self, id: AllocationId) -> Option<Allocation> {
        self.account(id, -1);
        self.index_allocation(id, false);
        let allocation = self.allocations.remove(id)?;
        self.cluster.charge_lazily(allocation.node, &allocation.load, -1);
        self.cluster.charge_devices(allocation.devices(), -1);
        self.note_freed_devices(allocation.devices());
        self.events.note_pod(&allocation.identity);
        self.events.reshaped |= allocation.load.footprint.affects_others();
        Some(allocation)
    }

    pub(in crate::engine) fn free(&mut self, id: AllocationId) {
        let Some(allocation) = self.remove_allocation(id) else { return };
        if allocation.is_long_running || self.hero_of(allocation.gang).is_some() {
            self.reservations.has_windfall = true;
        } else {
            let longest = self.reservations.longest_run.max(self.now.since(allocation.since));
            self.reservations.longest_run =
                if self.reservations.starving().next().is_some() { longest } else { Duration::ZERO };
        }
        self.cluster.recycle(allocation.node);
        self.events.freed.insert(allocation.node);
    }

    /// Adds the allocation to its gang's and to those that are being left, or takes it out.
    fn index_allocation(&mut self, id: AllocationId, is_present: bool) {
        let Allocation { pod, gang, leaves_by, ref load, .. } = self.allocations[id];
        let amounts = [load.request.accelerators(), load.footprint.requests.get(CPU)];
        // Cut so that a gang's sum can't overflow, and can be subtracted again.
        let [accelerators, cpus] = amounts.map(|amount| narrow(amount.min(1 << 40)) * if is_present { 1 } else { -1 });
        match leaves_by {
            Some(by) if is_present && by > self.now => _ = self.leaving.insert((by, id)),
            Some(by) => _ = self.leaving.remove(&(by, id)),
            None => {}
        }
        let Some((gang, admitted)) = gang.and_then(|gang| Some((gang, self.admitted.get_or_add(gang)?))) else {
            return;
        };
        if is_present {
            admitted.allocations.insert(id)
        } else {
            admitted.allocations.remove(&id)
        };
        if let Some(group) = admitted.terms.as_ref().and_then(|terms| self.heroes.get_mut(terms.hero.as_ref()?)) {
            group.has_changed = true;
        }
        admitted.in_use.accelerators = admitted.in_use.accelerators.saturating_add(accelerators);
        admitted.in_use.cpus = admitted.in_use.cpus.saturating_add(cpus);
        let earlier = if admitted.allocations.is_empty() { 0 } else { admitted.peak_accelerators };
        admitted.peak_accelerators = admitted.in_use.accelerators.max(earlier);
        if pod.is_none() {
            self.reservations.index_slot(gang, id, is_present);
        }
        if leaves_by.is_none() {
            admitted.staying = admitted.staying.saturating_add_signed(if is_present { 1 } else { -1 });
            if is_present || admitted.staying == 0 {
                self.reindex_preemptible(gang);
            }
        }
        self.count_usage(gang);
    }
}
