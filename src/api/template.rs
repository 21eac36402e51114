//! What pods of one kind have in common.

use std::sync::Arc;

use super::decode::FieldError;
use super::devices::PodClaims;
use super::meta::Metadata;
use super::pod_spec::PodSpec;
use super::requests::Resize;
use super::workloads::native_workload::WorkloadRef;
use super::{ClaimUse, Dialect, Kind, Owner, PlainGroup, PodSetTopology, QueueName, SET_ROLE, SetMember, Terms};
use crate::messages::Reason;
use crate::model::{Name, Shape, is_extended_resource};

/// The kinds whose pods run for as long as they are wanted. A Node stands for its static pods.
const SERVICES: [&str; 5] = ["ReplicaSet", "DaemonSet", "StatefulSet", "ReplicationController", "Node"];
/// The labels of Spark's driver and Ray's head.
const REQUIRED_ROLES: [(&str, &str); 2] = [(SPARK_ROLE, "driver"), ("ray.io/node-type", "head")];
pub(super) const SPARK_ROLE: &str = "spark-role";
pub const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
pub const VOLCANO_ROLE: &str = "volcano.sh/task-spec";

/// The part of a pod that its siblings usually share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template {
    pub scheduler: Name,
    pub group: Option<GroupName>,
    /// Empty if it has none.
    pub role: Name,
    /// Its gang ends without it, so it is never evicted as a member above the minimum.
    pub is_required: bool,
    pub queue: Option<QueueName>,
    pub terms: Terms,
    pub plain_group: Option<PlainGroup>,
    pub set: Option<Box<SetMember>>,
    /// Its controller, if that is of a kind that Tutti doesn't know and may name a queue for it.
    pub unknown_owner: Option<Box<Owner>>,
    /// The API server fills it in from the class; a manifest has only the class.
    pub priority: Option<i32>,
    pub priority_class: Name,
    pub never_preempts: bool,
    /// Whether it asks for an extended resource, and has no toleration for a taint of that name.
    pub lacks_resource_toleration: bool,
    /// The `tolerationSeconds` for an unreachable node, or 0 if it states none.
    pub node_failure_seconds: u32,
    /// It never ends by itself.
    pub long_running: bool,
    /// Without what its claims add.
    pub shape: Shape,
    pub claims: Vec<ClaimUse>,
    pub resource_claims: Option<Arc<PodClaims>>,
    pub topology: Option<Arc<PodSetTopology>>,
    /// Why Tutti can't place it anywhere: `Invalid` or `Unsupported`.
    pub validation_error: Option<Reason>,
}

/// A PodGroup in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupName {
    pub dialect: Dialect,
    pub name: Name,
}

impl Template {
    pub fn names_gang_or_queue(&self) -> bool {
        self.group.is_some() || self.queue.is_some() || self.plain_group.as_ref().is_some_and(|group| !group.is_implied)
    }

    pub(super) fn new(metadata: &Metadata, spec: &PodSpec, resize: &Resize<'_>) -> Result<Template, FieldError> {
        let topology = metadata.topology();
        let validation_error = || {
            let invalid = topology.as_ref().err().cloned().or_else(|| metadata.plain_group_validation_error());
            invalid.or_else(|| metadata.queueing_validation_error()).or_else(|| spec.unsupported(metadata))
        };
        let shape = spec.shape(metadata, resize)?;
        let extended =
            || shape.footprint.requests.iter().map(|(name, _)| name).filter(|name| is_extended_resource(name));
        let lacks_resource_toleration = extended().any(|name| !spec.has_toleration_for(name));
        let set = SetMember::of(metadata).or_else(|| spec.workload_ref.as_ref().map(WorkloadRef::member));
        Ok(Template {
            shape,
            lacks_resource_toleration,
            node_failure_seconds: spec.node_failure_seconds(),
            claims: spec.claims(),
            resource_claims: spec.resource_claims()?,
            validation_error: spec.node_name.is_empty().then(validation_error).flatten(),
            topology: topology.ok().flatten().map(Arc::new),
            scheduler: spec.scheduler_name.clone(),
            group: spec.group(metadata),
            role: metadata.role(set.as_ref()),
            is_required: REQUIRED_ROLES
                .iter()
                .any(|(key, value)| metadata.labels.get(key).is_some_and(|found| found == value)),
            queue: metadata.queue(),
            terms: metadata.terms().within(spec.active_deadline_seconds),
            long_running: spec.restart_policy == "Always"
                || metadata.controller().is_some_and(|owner| SERVICES.contains(&&*owner.kind)),
            plain_group: metadata.plain_group().or_else(|| spec.workload_ref.as_ref().map(WorkloadRef::group)),
            unknown_owner: metadata
                .controller()
                .filter(|owner| set.is_none() && Kind::of(&owner.api_version, &owner.kind).is_none())
                .cloned()
                .map(Box::new),
            set: set.map(Box::new),
            priority: spec.priority,
            priority_class: spec.priority_class_name.clone(),
            never_preempts: spec.preemption_policy == "Never",
        })
    }
}

impl Metadata {
    pub(super) fn group(&self) -> Option<GroupName> {
        let named = |dialect, name: Option<&Name>| {
            name.filter(|name| !name.is_empty()).map(|name| GroupName { dialect, name: name.clone() })
        };
        named(Dialect::Volcano, self.annotations.volcano_group.as_ref())
            .or_else(|| named(Dialect::Coscheduling, self.labels.get("scheduling.x-k8s.io/pod-group")))
    }

    pub(super) fn role(&self, member: Option<&SetMember>) -> Name {
        let role = self.annotations.volcano_role.as_ref().or(self.labels.get(VOLCANO_ROLE));
        let role = role.or_else(|| self.labels.get(SPARK_ROLE)).or_else(|| self.labels.get(SET_ROLE));
        role.or(member.map(|member| &member.role)).cloned().unwrap_or_default()
    }
}
