//! Slim views of the cluster's objects, and their translation to [`model`](crate::model) types.
//!
//! Each kind has a private `Wire` struct with only the fields that Tutti reads, and a public type that the cache keeps.

mod annotations;
mod decode;
mod devices;
mod hero;
pub mod json;
mod kind;
mod limit_range;
mod meta;
mod network;
mod node;
mod peer_rules;
mod pod;
mod pod_group;
mod pod_spec;
mod pod_template;
mod pod_topology;
pub mod protobuf;
mod provisioning;
pub mod pruning;
mod quantity;
mod queues;
mod records;
mod requests;
mod resource_quota;
mod runtime_class;
mod scheduling;
mod selector;
mod small_kinds;
mod storage;
mod template;
mod terms;
#[cfg(test)]
mod tests;
mod toleration;
mod usage;
mod workloads;

pub use annotations::annotation_keys;
pub use decode::{FieldError, Undecodable, decode, decode_manifest, from_value};
pub use json::{nested, set_field};
pub use kind::{Kind, Store};
pub use limit_range::LimitRange;
pub use meta::{
    ALONE, ATTEMPT, BindAttempt, EVICTING, JOB_TRACKING, Meta, NODE_SELECTOR, ObjectKey, Owner, PAUSED, PAUSED_FOR,
    SUSPENDED, WAITING, WOKEN, hash_of, parse_time,
};
pub use network::{HyperMember, HyperNode};
pub use pod::{FailureTracker, JobRef, Phase, Pod, RareFields};
pub use pod_group::{Dialect, GroupCondition, GroupStatus, NetworkRule, PodGroup, SubGroupPolicy};
pub use pod_spec::ClaimUse;
pub use pod_template::PodTemplate;
pub use pod_topology::{COMPLETION_INDEX, PodIndex, PodSetLevel, PodSetTopology, Slicing};
pub use provisioning::{
    AdmissionCheck, CONSUME_CLASS, CONSUME_REQUEST, CheckRule, MergePolicy, PROVISIONING_CONTROLLER,
    ProvisioningConfig, ProvisioningRequest, REQUESTED_FOR, RequestRecord, RequestState, RequestedGang,
};
pub use queues::{FlavorObject, LocalQueue, Observed, QueueObject, Queueing, ROOT_QUEUE, StopPolicy};
pub use records::{ADMISSION, Admission, CHARGE, CHARGED, Charge, ResizableRequests, ScaleUpRecord};
pub use resource_quota::{PodUsage, ResourceQuota};
pub use runtime_class::RuntimeClass;
pub use selector::LabelSelector;
pub use small_kinds::{Namespace, PriorityClass};
pub use storage::{Attachment, Capacity, Claim, CsiDriver, SELECTED_NODE, Storage, StorageClass, Traits, Volume};
pub use template::{GroupName, Template, VOLCANO_GROUP, VOLCANO_ROLE};
pub use terms::{PlainGroup, QUEUE_LABEL, QueueName, QueueSource, Terms};
pub use usage::FairShareUsage;
pub use workloads::{
    Adapter, FoundTemplate, GangGrouping, Items, JOB_INDEX, JOB_KEY, JobPods, MULTIKUEUE, PodSet, REPLICA_INDEX, Role,
    SET_NAME, SET_ROLE, SET_RUN, SET_UID, SetMember, TemplatePath, WORKER_INDEX, Workload, WorkloadKey,
    default_submitter, pod_sets_in, roles_of,
};

use std::sync::Arc;

use crate::model::{Name, Node};

pub use devices::{
    AllocatedDevice, AllocationResult, CelSelector, ClaimNames, ClaimSource, ClaimSpec, Consumer, DELETE_PROTECTION,
    DeviceClass, DeviceClassMapping, DeviceCondition, DeviceConfig, DeviceObject, DeviceView, EXTENDED_CLAIM,
    ExtendedRequest, ExtendedStatus, IMPLICIT_RESOURCE, PodClaims, QuotaSource, RequestMapping, RequestSpec,
    ResourceClaim, ResourceSlice, SelectorError, TaintRule, qualified,
};
pub use hero::{
    DonorStatus, EVICT_AT, EvictAt, HOLD, HOLD_TAINT, HeroCondition, HeroObject, HeroPhase, HeroStatus, PLAN,
    PROTECTED, PlanStatus, SCALE_DOWN_MARKS, VictimStatus, hold_text, is_hold_taint,
};

/// The definitions of every custom resource that Tutti reads.
pub const CRDS: &str = include_str!("../../deploy/chart/crds.yaml");

#[derive(Clone, Debug)]
pub struct Object {
    pub meta: Meta,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    Pod(Pod),
    Node(Arc<Node>),
    Namespace(Namespace),
    Workload(Box<Workload>),
    PriorityClass(PriorityClass),
    PodGroup(Box<PodGroup>),
    HyperNode(HyperNode),
    /// Its node labels, narrowest first.
    Topology(Arc<[Name]>),
    Storage(Box<Storage>),
    Devices(Box<DeviceObject>),
    Queueing(Box<Queueing>),
    HeroPolicy(Box<HeroObject>),
}

impl Object {
    pub fn kind(&self) -> Kind {
        match &self.body {
            Body::Pod(_) => Kind::Pod,
            Body::Node(_) => Kind::Node,
            Body::Namespace(_) => Kind::Namespace,
            Body::Workload(job) => job.kind,
            Body::PriorityClass(_) => Kind::PriorityClass,
            Body::PodGroup(group) => group.dialect.kind(),
            Body::HyperNode(_) => Kind::HyperNode,
            Body::Topology(_) => Kind::Topology,
            Body::Storage(storage) => storage.kind(),
            Body::Devices(object) => object.kind(),
            Body::Queueing(queueing) => queueing.kind(),
            Body::HeroPolicy(_) => Kind::HeroPolicy,
        }
    }
}
