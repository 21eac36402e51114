//! What the cluster has, and who uses it.
//!
//! - `cluster` has the nodes and what is free on each. `free_index`, `filters`, `topology_index` and `domain_capacity`
//!   are its indexes, and `devices` has what is used of the devices of Dynamic Resource Allocation.
//! - `allocations` has the room that each pod takes, `admitted` groups that by gang, and `allocate` changes both.
//! - `quota` has the queue tree and what each queue uses, `reservations` all room that is kept, and `heroes` what each
//!   HeroPolicy has.
//! - `runtimes` and `finishes` are what is learnt from work that has ended.
//! - `transaction` pretends changes to all of that, and `events` notes the real ones for the gangs that wait.

mod admitted;
mod allocate;
mod allocations;
mod amounts;
mod cluster;
mod devices;
mod domain_capacity;
mod events;
mod filters;
mod finishes;
mod free_index;
mod heroes;
mod invariants;
mod memo;
mod quota;
mod reservations;
mod runtimes;
mod stranding;
mod topology_index;
mod transaction;
mod usage;

pub use admitted::AdmittedGangs;
pub use allocate::PlacedPod;
pub use allocations::{Allocation, AllocationId, Allocations, Namespaces, Token};
pub use amounts::{Amounts, CPU, Catalog, Load, MEMORY, PODS, ResourceId, Room};
pub use cluster::{Cluster, NodeId, NodeInfo};
pub use devices::{Claimant, DeviceDraft, Fitness, NoDevices, Steps, allocate, matching, selected};
pub use domain_capacity::{DomainCapacity, fewest_for};
pub use events::{ClusterEvents, WAKE_ALL_ABOVE};
pub use filters::Filter;
pub use free_index::{Key, narrow};
pub use heroes::{HeroNodeUse, HeroPodCounts, NodePattern, PolicyHeroes};
pub use invariants::check_invariants;
pub use quota::{FlavorResourceId, Flavors, QueueId, QuotaCharge, Quotas, Shortage, Sum, UNLIMITED, UsageScope};
pub use reservations::{Owner, PolicyRoom, Reservation, Reservations, Rooms};
pub use runtimes::{MEDIAN, Quantile};
pub use topology_index::{Domains, Level, Levels, TopologyKey};
pub use transaction::{FreedResources, Transaction};

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::model::{
    Accelerators, DisruptionBudget, GangId, HashMap, Labels, Name, Network, Node, NodeStorage, PreemptionDelays,
    Strategy, Time,
};

/// A node's own date is in whole seconds and by another clock, so one that is younger counts as having just come.
const JUST_MADE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct State {
    pub(super) catalog: Catalog,
    pub(super) cluster: Cluster,
    /// The same nodes at their best, without pods: what doesn't fit here never fits.
    pub(super) empty: Cluster,
    pub(super) allocations: Allocations,
    pub(super) admitted: AdmittedGangs,
    pub(super) quotas: Quotas,
    pub(super) reservations: Reservations,
    /// By policy.
    pub(super) heroes: BTreeMap<Name, PolicyHeroes>,
    pub(super) namespaces: Namespaces,
    pub(super) storage: HashMap<Name, NodeStorage>,
    pub(super) budgets: Vec<DisruptionBudget>,
    /// The allocations that are being left, by the time until which their room is counted on.
    pub(super) leaving: BTreeSet<(Time, AllocationId)>,
    /// Until then, pods may be leaving for a preemptor whose nomination was lost in a restart.
    pub(super) lost_nominations_until: Time,
    /// Within a transaction: the removed allocations that pay for a shared claim, and whether each is still charged.
    pub(super) unrefunded: Vec<(AllocationId, bool)>,
    pub(super) events: ClusterEvents,
    pub(super) runtimes: runtimes::Runtimes,
    pub(super) finishes: finishes::RecentFinishes,
    pub usage: usage::UsageTotals,
    pub(super) delays: PreemptionDelays,
    pub(super) now: Time,
    pub(super) revision: u64,
}

impl State {
    pub(super) fn new(strategy: Strategy, accelerators: Accelerators) -> State {
        State {
            catalog: Catalog::new(accelerators),
            cluster: Cluster::new(strategy, devices::Devices::default()),
            empty: Cluster::new(Strategy::Pack, devices::Devices::at_their_best()),
            allocations: Allocations::default(),
            admitted: AdmittedGangs::default(),
            quotas: Quotas::default(),
            reservations: Reservations::default(),
            heroes: BTreeMap::new(),
            namespaces: Namespaces::default(),
            storage: HashMap::default(),
            budgets: Vec::new(),
            leaving: BTreeSet::new(),
            lost_nominations_until: Time(i64::MIN),
            unrefunded: Vec::new(),
            events: ClusterEvents::default(),
            runtimes: Default::default(),
            finishes: Default::default(),
            usage: Default::default(),
            delays: PreemptionDelays::default(),
            now: Time::default(),
            revision: 0,
        }
    }

    pub(super) fn begin(&mut self) -> Transaction<'_> {
        Transaction::new(self)
    }

    /// The cluster as the gang sees it: what is held for it is free.
    pub(super) fn begin_for(&mut self, gang: GangId) -> Transaction<'_> {
        let mut tx = self.begin();
        tx.open(&[Owner::Gang(gang)]);
        tx
    }

    /// `now` never goes back.
    pub fn set_time(&mut self, now: Time) {
        check_invariants(self);
        self.now = now;
        while let Some(&(_, allocation)) = self.leaving.first().filter(|(by, _)| *by <= now) {
            self.leaving.pop_first();
            self.set_usage_scope(allocation, UsageScope::Both);
            self.reshaped();
        }
    }

    pub fn set_budgets(&mut self, budgets: Vec<DisruptionBudget>) {
        self.budgets = budgets;
    }

    pub fn set_delays(&mut self, delays: PreemptionDelays) {
        self.delays = delays;
    }

    /// Changes whenever a reason might have.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Shares are parts of what the heroes leave.
    pub(super) fn settle_shares(&mut self) {
        let Cluster { in_service, capacity, .. } = &self.cluster;
        let left = self.heroes.values().fold(in_service.clone(), |left, group| left.beyond(&group.taken));
        self.quotas.settle_shares(&left, capacity);
    }

    /// Adds, changes or removes a node. Its pods keep their allocations.
    pub fn set_node(&mut self, name: &Name, node: Option<Arc<Node>>) {
        let allocatable = node.as_ref().map_or_else(Amounts::default, |node| self.catalog.amounts(&node.allocatable));
        if let Some(devices) = node.as_ref().and_then(|node| node.devices.as_ref()) {
            self.learn_cards(devices.devices.iter());
            self.cluster.devices.end_of_counters = self.cluster.devices.end_of_counters.max(devices.end_of_counters());
        }
        let best = node.as_ref().map(|node| match node.at_its_best() {
            best if best == **node => node.clone(),
            best => Arc::new(best),
        });
        if self.empty.find(name).and_then(|id| self.empty[id].node.as_ref()) != best.as_ref() {
            let id = self.empty.find_or_add(name);
            self.empty.set_node(id, best, allocatable.clone());
        }
        let id = self.cluster.find_or_add(name);
        let is_new = |new: &&Arc<Node>| self.cluster[id].node.as_ref().is_none_or(|old| old.created != new.created);
        if let Some(created) = node.as_ref().filter(is_new).map(|new| new.created) {
            self.cluster.set_joined(id, if self.now.since(created) < JUST_MADE { self.now } else { created });
        }
        self.cluster.set_node(id, node, allocatable);
        self.invalidate_reservations_on(id);
        self.note_node_for_heroes(id);
        self.events.freed.insert(id);
        self.reshaped();
    }

    pub fn set_namespace(&mut self, name: &Name, labels: Option<Labels>) {
        match labels {
            Some(labels) => self.namespaces.labels.insert(name.clone(), labels),
            None => self.namespaces.labels.remove(name),
        };
        self.reshaped();
    }

    pub fn set_storage(&mut self, node: &Name, storage: NodeStorage) {
        let old = if storage.limits.is_empty() && storage.drivers.is_empty() {
            self.storage.remove(node)
        } else {
            self.storage.insert(node.clone(), storage)
        };
        if old.map(|old| old.limits).as_ref() != self.storage.get(node).map(|new| &new.limits) {
            self.empty.touch();
        }
        self.reshaped();
    }

    pub fn set_network(&mut self, network: Arc<Network>) {
        self.cluster.set_network(network.clone());
        self.empty.set_network(network);
        self.reshaped();
    }

    /// Something changed that relations or topology depend on.
    pub(super) fn reshaped(&mut self) {
        self.events.reshaped = true;
        self.revision += 1;
    }
}
