//! The cluster as last seen, with pods, PodGroups and workloads joined into gangs.
//!
//! | Job | Modules |
//! |---|---|
//! | Taking in what the watches report | `updates`, `interner`, `directory` |
//! | Pods and gangs | `pods`, `gang`, `runs`; `ownership` says which are Tutti's, and `inheritance` what they get from their owners |
//! | What the scheduler asks about a gang | `readiness`, `terms`, `requests` |
//! | The pods that a suspended Job would make | `pod_templates`; `tolerations`, `resource_quotas` for what admission does to them |
//! | Workloads of several pod sets, such as JobSets | `sets`, `active_roles`, `placeholders`, `stages`, `volume_lookahead` |
//! | The pods that a group gets once its first members have started | `later_pods` |
//! | What a new scheduler must find on the objects | `records` |
//! | Queues | `queues`, `tree`, `heroes`; `resolved_queue` says which a gang is in |
//! | What a gang or a pod counts for in a record and on the page | `submission` |
//! | Admission checks and ProvisioningRequests | `provisioning` |
//! | Topology, volumes and devices | `network`, `layout`, `storage`, `devices` |

mod accounts;
mod active_roles;
mod devices;
mod directory;
mod gang;
mod heroes;
mod inheritance;
mod interner;
mod later_pods;
mod layout;
mod network;
mod ownership;
mod placeholders;
mod pod_templates;
mod pods;
mod provisioning;
mod queues;
mod readiness;
mod records;
mod requests;
mod resolved_queue;
mod resource_quotas;
mod runs;
mod sets;
mod stages;
mod storage;
mod submission;
mod terms;
mod tolerations;
mod tree;
mod updates;
mod volume_lookahead;

pub use accounts::{account_holder, local_queue_holder, share_among, stored_usage, user_of};
pub use devices::{
    ClaimProgress, ClaimWrite, NewAllocation, PoolCensus, assume_devices, claim_progress, pod_progress,
    take_claim_write,
};
pub use gang::{Gang, GangKey, Tally};
pub use heroes::{PolicyScope, has_staying_pod, hero_fault, hero_role_of, notices_on, set_cuts, set_policy_scopes};
pub use later_pods::{later_pods, replica_of, size_of_replica};
pub use ownership::{
    Ownership, adopt_members, has_pod_affinity, learn_profile, lowest_pod_priority, outranks, ownership_of,
    preempts_unmanaged_pods, unmanaged_pods_below,
};
pub use pod_templates::{awaits_admission, has_successor, is_planned, is_resumed_to_ask, planned_request, pods_due};
pub use pods::{Intent, PodEntry, Stage};
pub use provisioning::{checks_of, provisioning_config};
pub use readiness::{
    Readiness, inadmissible_reason, inadmissible_reason_beyond_pods, is_admissible, is_eligible, lack_of_pods,
    maker_of_pods, readiness_of, was_left_half_bound,
};
pub use records::{Record, owes_records, record_of, records_owed, set_record};
pub use requests::{confinement, gang_request, request_of_present, request_of_stage};
pub use resolved_queue::{
    charged_queue, draining_queue, has_local_queues, health_of, local_health, queue_name, resolved_queue,
    set_admitted_to,
};
pub use resource_quotas::{pods_to_make, resource_quotas_in};
pub use runs::{end_run_if_over, recover_run};
pub use stages::{is_wide, prerequisites, wide_part};
pub use storage::Volumes;
pub use submission::{Demand, demand_of, flavor_of, gpus_of, is_background};
pub use terms::{
    admission_terms, backfill_terms, checkpoint_of, class_priority, gang_priority, is_in_charge_of, is_paused,
    keep_priority, max_exec_time, queued_at, recover_priority,
};
pub use tolerations::learn_tolerations;
pub use tree::Health;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use slotmap::SlotMap;

use self::directory::Directory;
use self::heroes::Heroes;
use self::inheritance::Dependents;
use self::interner::Interner;
use self::network::Networks;
use self::queues::Queues;
use self::sets::Sets;
use self::tolerations::ResourceTolerations;
use crate::api::{
    JobRef, Kind, Meta, ObjectKey, PriorityClass, QueueName, ResizableRequests, Template, Workload, WorkloadKey,
};
use crate::config::Config;
use crate::model::{
    ClaimAllocation, DisruptionBudget, GangId, HashMap, Identity, IndexSet, Labels, Name, Network, Node, NodeRules,
    NodeStorage, PodId, QueueTree, Time,
};

/// What the engine has to hear of.
pub enum Change {
    Node(Name, Option<Arc<Node>>),
    /// A pod is new or has changed. It is `reshaped` if an allocation that it was given may no longer be right for it.
    Pod {
        id: PodId,
        reshaped: bool,
    },
    PodGone(PodId, Box<PodEntry>),
    /// A running pod has been resized, and asks for more than this.
    PodGrew(PodId, ResizableRequests),
    /// The node has stopped being ready.
    NodeDown(Name),
    /// One of that namespace has changed, be it in what is used.
    ResourceQuota(Name),
    Job(WorkloadKey),
    Claim(ObjectKey),
    ResourceClaim(ObjectKey),
    ProvisioningRequest(ObjectKey),
    /// The devices of a claim that keeps them whichever pods end: as they were, and as they are.
    PinnedDevices(Box<[Option<ClaimAllocation>; 2]>),
    /// The devices of the selection with that number, unless it is gone.
    Selection(u64, Option<Arc<FixedBitSet>>),
    Namespace(Name, Option<Labels>),
    Network(Arc<Network>),
    NodeStorage(Name, NodeStorage),
    Queues(Box<QueueTree>),
    Budgets(Vec<DisruptionBudget>),
    /// The spec of a HeroPolicy has changed, or what it refers to.
    HeroPolicies,
    HeroStatus(Name),
    /// What the node of that name says of a hero's hold has changed.
    NodeHold(Name),
}

pub struct Cache {
    pub config: Arc<Config>,
    /// The names under which kube-scheduler has called the extender.
    profiles: BTreeSet<Name>,
    pods: SlotMap<PodId, PodEntry>,
    pod_ids: Directory<PodId>,
    templates: Interner<Template>,
    identities: Interner<Identity>,
    job_refs: Interner<JobRef>,
    gangs: SlotMap<GangId, Gang>,
    gang_ids: Directory<GangId>,
    jobs: HashMap<ObjectKey, (Meta, Workload)>,
    sets: Sets,
    dependents: Dependents,
    nodes: HashMap<Name, Arc<Node>>,
    namespaces: BTreeMap<Name, Labels>,
    namespace_queues: BTreeMap<Name, QueueName>,
    priority_classes: BTreeMap<Name, PriorityClass>,
    networks: Networks,
    queues: Queues,
    requests: provisioning::Requests,
    resource_tolerations: ResourceTolerations,
    /// Counts what the Job controller has been seen to do.
    job_controller_writes: u64,
    pub volumes: Volumes,
    pub devices: devices::Devices,
    pub heroes: Heroes,
    /// Whether anything about volumes has changed since the last decision.
    storage_changed: bool,
    /// Whether the first lists are in, so that objects now come in the order in which they are made.
    has_caught_up: bool,
    arrivals: u64,
    changes: Vec<Change>,
    dirty: IndexSet<GangId>,
}

impl Cache {
    pub fn new(config: Arc<Config>) -> Self {
        Cache {
            devices: devices::Devices::new(&config.resources.device_class_mappings),
            config,
            profiles: BTreeSet::new(),
            pods: SlotMap::with_key(),
            pod_ids: Directory::default(),
            templates: Interner::default(),
            gangs: SlotMap::with_key(),
            gang_ids: Directory::default(),
            jobs: HashMap::default(),
            sets: Sets::default(),
            dependents: Dependents::default(),
            nodes: HashMap::default(),
            namespaces: BTreeMap::new(),
            namespace_queues: BTreeMap::new(),
            priority_classes: BTreeMap::new(),
            identities: Interner::default(),
            job_refs: Interner::default(),
            networks: Networks::default(),
            queues: Queues::default(),
            requests: Default::default(),
            heroes: Heroes::default(),
            resource_tolerations: ResourceTolerations::default(),
            job_controller_writes: 0,
            volumes: Volumes::default(),
            storage_changed: false,
            has_caught_up: false,
            arrivals: 0,
            changes: Vec::new(),
            dirty: IndexSet::default(),
        }
    }

    pub fn pod(&self, id: PodId) -> Option<&PodEntry> {
        self.pods.get(id)
    }

    fn pod_named(&self, key: &ObjectKey) -> Option<PodId> {
        self.pod_ids.find(key, |id| &self.pods[id].meta.key)
    }

    pub fn find_pod(&self, meta: &Meta) -> Option<(PodId, &PodEntry)> {
        self.pod_named(&meta.key).map(|id| (id, &self.pods[id])).filter(|(_, entry)| entry.meta.uid == meta.uid)
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodEntry> {
        self.pods.values()
    }

    pub fn table_sizes(&self) -> [(&'static str, usize); 6] {
        [
            ("pods", self.pods.len()),
            ("pod names", self.pod_ids.len()),
            ("gangs", self.gangs.len()),
            ("gang names", self.gang_ids.len()),
            ("jobs", self.jobs.len()),
            ("owners of pods", self.dependents.len()),
        ]
    }

    pub fn suits(&self, node: &Name, rules: &NodeRules) -> bool {
        self.nodes.get(node).is_some_and(|node| rules.suit(node))
    }

    pub fn node_created(&self, name: &Name) -> Option<Time> {
        self.nodes.get(name).map(|node| node.created)
    }

    pub fn has_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }

    pub fn gang(&self, id: GangId) -> Option<&Gang> {
        self.gangs.get(id)
    }

    pub fn gangs(&self) -> impl Iterator<Item = (GangId, &Gang)> {
        self.gangs.iter()
    }

    pub fn find_gang(&self, key: &GangKey) -> Option<GangId> {
        self.gang_ids.find(key, |id| &self.gangs[id].key)
    }

    pub fn members<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = (PodId, &'a PodEntry)> {
        gang.members.iter().map(|&id| (id, &self.pods[id]))
    }

    pub fn unplaced<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = (PodId, &'a PodEntry)> {
        gang.unplaced.iter().map(|&id| (id, &self.pods[id]))
    }

    pub fn job(&self, key: &ObjectKey) -> Option<&(Meta, Workload)> {
        self.jobs.get(key)
    }

    /// The Jobs that make its pods.
    pub fn jobs_of<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = &'a (Meta, Workload)> {
        gang.jobs.iter().filter_map(|key| self.job(key))
    }

    /// Rises while the Job controller is at work.
    pub fn job_controller_writes(&self) -> u64 {
        self.job_controller_writes
    }

    /// The topmost workload that is this gang.
    pub fn own_workload(&self, gang: &Gang) -> Option<&(Meta, Workload)> {
        if let Some(active_roles) = gang.active_roles.as_ref().filter(|active_roles| active_roles.is_sole) {
            return self.owners_of_set(&active_roles.key).next();
        }
        self.jobs.get(&gang.key.key).filter(|(meta, _)| gang.key.kind == Kind::Job && meta.uid == gang.key.uid)
    }

    /// The object that the gang is named after, if it exists.
    pub fn owner<'a>(&'a self, gang: &'a Gang) -> Option<&'a Meta> {
        match gang.key.kind {
            Kind::Pod => self.members(gang).next().map(|(_, entry)| &entry.meta),
            Kind::Job => self.own_workload(gang).map(|(meta, _)| meta),
            kind if kind.is_set() => {
                self.workload(&WorkloadKey { kind, key: gang.key.key.clone() }).map(|(meta, _)| meta)
            }
            _ => {
                gang.group.as_deref().map(|(meta, _)| meta).or_else(|| self.maker_of_group(gang).map(|(meta, _)| meta))
            }
        }
    }

    /// Why the HyperNodes can't be used.
    pub fn network_fault(&self) -> Option<&str> {
        self.networks.fault.as_deref()
    }

    /// Whether Tutti may act in the namespace. Elsewhere it only counts pods.
    pub fn manages(&self, namespace: &Name) -> bool {
        let selector = &self.config.managed_namespaces.0;
        selector.0.is_empty() || self.namespaces.get(namespace).is_some_and(|labels| selector.matches(labels))
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// The gangs that something has happened to, in the order in which it first did.
    pub fn take_dirty(&mut self) -> IndexSet<GangId> {
        std::mem::take(&mut self.dirty)
    }

    pub fn dirty(&self) -> usize {
        self.dirty.len()
    }

    pub fn mark_dirty(&mut self, gang: GangId) {
        self.dirty.insert(gang);
    }

    pub fn shrink(&mut self, gang: GangId) {
        self.gangs.get_mut(gang).into_iter().for_each(Gang::shrink);
    }

    /// Forgets a gang of which nothing is left, and says whether it did.
    pub fn forget_if_empty(&mut self, id: GangId) -> bool {
        if self.gangs.get(id).is_some_and(|gang| !gang.is_empty() || self.requests_of(gang).next().is_some()) {
            return false;
        }
        if let Some(gang) = self.gangs.remove(id) {
            self.gang_ids.remove(&gang.key, id);
        }
        true
    }
}

/// Inserts or removes, and gives what was there.
fn put<K: Ord + Clone, V>(map: &mut BTreeMap<K, V>, key: &K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}
