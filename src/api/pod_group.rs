//! The PodGroups of Volcano, of coscheduling and of Kubernetes itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::decode::{FieldError, Wire};
use super::meta::Metadata;
use super::quantity::ResourceList;
use super::records::admission_of;
use super::scheduling::Scheduling;
use super::{Admission, Body, Kind, LabelSelector, QueueName, QueueSource, Terms, WorkloadKey};
use crate::messages::Reason;
use crate::model::{Minimum, Name, Resources, Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dialect {
    Volcano,
    Coscheduling,
    Native,
}

impl Dialect {
    /// Of a kind of PodGroup.
    pub fn of(kind: Kind) -> Dialect {
        match kind {
            Kind::VolcanoPodGroup => Dialect::Volcano,
            Kind::NativePodGroup => Dialect::Native,
            _ => Dialect::Coscheduling,
        }
    }
    pub fn kind(self) -> Kind {
        match self {
            Dialect::Volcano => Kind::VolcanoPodGroup,
            Dialect::Coscheduling => Kind::CoschedulingPodGroup,
            Dialect::Native => Kind::NativePodGroup,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodGroup {
    pub dialect: Dialect,
    /// The version in which the cluster serves it.
    pub api_version: &'static str,
    pub generation: i64,
    /// The workload that made it.
    pub owner: Option<WorkloadKey>,
    pub minimum: Minimum,
    /// What its pods ask for together, once it has as many as it needs.
    pub min_resources: Resources,
    pub queue: Option<QueueName>,
    pub terms: Terms,
    pub priority_class: Name,
    pub network: Option<NetworkRule>,
    pub sub_groups: Vec<SubGroupPolicy>,
    pub status: GroupStatus,
    pub admission: Option<Admission>,
    /// Why it can't be understood.
    pub validation_error: Option<Reason>,
}

impl PodGroup {
    /// Whether its controller may be holding its pods back until the phase is `Inqueue`, as Volcano's do.
    pub fn awaits_enqueueing(&self) -> bool {
        self.dialect == Dialect::Volcano && matches!(self.status.phase.as_str(), "" | "Pending")
    }

    /// Whether the Job controller has made it. The Job says all that is in it, and is the gang.
    pub fn is_jobs_own(&self) -> bool {
        self.dialect == Dialect::Native && self.owner.as_ref().is_some_and(|owner| owner.kind == Kind::Job)
    }

    /// Whether its labels and annotations are copies of its owner's, which may not be kept up to date.
    pub fn is_copy(&self) -> bool {
        is_copy(self.owner.as_ref())
    }

    pub fn has_yet_to_start(&self) -> bool {
        let has_been_scheduled = || self.status.conditions.iter().any(|condition| condition.status == "True");
        matches!(self.status.phase.as_str(), "" | "Pending" | "Inqueue")
            && !(self.dialect == Dialect::Native && has_been_scheduled())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NetworkRule {
    pub hard: bool,
    pub tier: Option<i64>,
    pub tier_name: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubGroupPolicy {
    pub name: Name,
    pub selector: Selector,
    /// Pods with equal values of these labels are a subgroup.
    pub keys: Vec<Name>,
    pub size: u32,
    /// How many subgroups the gang needs.
    pub at_least: u32,
    pub network: Option<NetworkRule>,
}

/// The part of the status that Tutti keeps true. Coscheduling's has no conditions, and Kubernetes' only those.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct GroupStatus {
    pub phase: Name,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<GroupCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupCondition {
    pub r#type: Name,
    pub status: Name,
    pub reason: Name,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Name>,
    #[serde(rename = "transitionID", skip_serializing_if = "Option::is_none")]
    pub transition_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodGroupWire {
    metadata: Metadata,
    spec: Spec,
    status: GroupStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    min_member: u32,
    min_task_member: BTreeMap<Name, u32>,
    min_resources: ResourceList,
    queue: Name,
    priority_class_name: Name,
    network_topology: Option<NetworkTopology>,
    sub_group_policy: Vec<SubGroupWire>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkTopology {
    mode: Mode,
    highest_tier_allowed: Option<i64>,
    highest_tier_name: Name,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Hard,
    Soft,
}

impl NetworkTopology {
    fn rule(self) -> NetworkRule {
        let tier_name = Some(self.highest_tier_name).filter(|name| !name.is_empty());
        NetworkRule { hard: self.mode == Mode::Hard, tier: self.highest_tier_allowed, tier_name }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SubGroupWire {
    name: Name,
    label_selector: LabelSelector,
    match_label_keys: Vec<Name>,
    sub_group_size: u32,
    min_sub_groups: u32,
    network_topology: Option<NetworkTopology>,
}

impl SubGroupWire {
    fn policy(self) -> SubGroupPolicy {
        SubGroupPolicy {
            name: self.name,
            selector: self.label_selector.0,
            keys: self.match_label_keys,
            size: self.sub_group_size.max(1),
            at_least: self.min_sub_groups,
            network: self.network_topology.map(NetworkTopology::rule),
        }
    }
}

impl Spec {
    fn minimum(&self) -> Minimum {
        let in_sub_groups = self
            .sub_group_policy
            .iter()
            .map(|sub_group_wire| sub_group_wire.min_sub_groups.saturating_mul(sub_group_wire.sub_group_size.max(1)));
        let mut minimum = Minimum::of(self.min_member.max(in_sub_groups.fold(0, u32::saturating_add)).max(1));
        // As in Volcano, role minimums that add up to more than minMember are ignored.
        if self.min_task_member.values().map(|&count| u64::from(count)).sum::<u64>() <= u64::from(self.min_member) {
            minimum.roles = self.min_task_member.clone();
        }
        minimum
    }
}

fn is_copy(owner: Option<&WorkloadKey>) -> bool {
    owner.is_some_and(|owner| owner.kind.is_integration() && owner.kind.is_one_gang())
}

impl PodGroupWire {
    fn into_group(self, dialect: Dialect) -> PodGroup {
        let PodGroupWire { metadata, spec, status } = self;
        let owner = metadata.controlling_workload();
        let mut terms = metadata.terms();
        terms.paused &= !is_copy(owner.as_ref());
        PodGroup {
            dialect,
            api_version: dialect.kind().api_version(),
            generation: metadata.generation,
            owner,
            minimum: spec.minimum(),
            network: spec.network_topology.map(NetworkTopology::rule),
            sub_groups: spec.sub_group_policy.into_iter().map(SubGroupWire::policy).collect(),
            validation_error: metadata.queueing_validation_error(),
            min_resources: spec.min_resources.rounded(),
            terms,
            admission: admission_of(&metadata),
            // The CRD fills in `default`, so it doesn't show that anyone chose a queue.
            queue: QueueSource::Volcano
                .named(&spec.queue)
                .filter(|queue_name| queue_name.name != "default")
                .or_else(|| metadata.kueue_queue()),
            priority_class: spec.priority_class_name,
            status,
        }
    }
}

impl Wire for PodGroupWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        Ok(Body::PodGroup(Box::new(self.into_group(Dialect::Volcano))))
    }
}

/// Coscheduling's spec has only `minMember` and `minResources` in common with Volcano's.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CoschedulingWire {
    metadata: Metadata,
    spec: CoschedulingSpec,
    status: GroupStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CoschedulingSpec {
    min_member: u32,
    min_resources: ResourceList,
}

impl Wire for CoschedulingWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let CoschedulingSpec { min_member, min_resources } = self.spec;
        let spec = Spec { min_member, min_resources, ..Spec::default() };
        let wire = PodGroupWire { metadata: self.metadata, spec, status: self.status };
        Ok(Body::PodGroup(Box::new(wire.into_group(Dialect::Coscheduling))))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NativeGroupWire {
    metadata: Metadata,
    spec: Scheduling,
    status: GroupStatus,
}

impl Wire for NativeGroupWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let NativeGroupWire { metadata, spec: native, status } = self;
        let min_member = native.scheduling_policy.min_members(1).unwrap_or(1);
        let spec = Spec { min_member, priority_class_name: native.priority_class_name.clone(), ..Spec::default() };
        let group = PodGroupWire { metadata, spec, status }.into_group(Dialect::Native);
        Ok(Body::PodGroup(Box::new(PodGroup {
            terms: native.add_to(group.terms),
            validation_error: group.validation_error.or_else(|| native.unsupported("spec", false)),
            ..group
        })))
    }
}

/// The little that is read of a PodGroup that can't be understood.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodGroupOutline {
    status: GroupStatus,
}

impl PodGroupOutline {
    pub fn into_invalid(self, dialect: Dialect, validation_error: Reason) -> Body {
        Body::PodGroup(Box::new(PodGroup {
            dialect,
            api_version: dialect.kind().api_version(),
            generation: 0,
            owner: None,
            minimum: Minimum::of(1),
            min_resources: Resources::default(),
            queue: None,
            terms: Terms::default(),
            admission: None,
            priority_class: Name::default(),
            network: None,
            sub_groups: Vec::new(),
            status: self.status,
            validation_error: Some(validation_error),
        }))
    }
}
