//! Pods: their phase, node and owner. What pods of one kind share is in a [`Template`].

use std::sync::Arc;

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::devices::{ClaimNames, ExtendedStatus, PodClaimWire};
use super::meta::{ALONE, BindAttempt, JOB_TRACKING, Metadata, hash_of, parse_time};
use super::pod_spec::PodSpec;
use super::quantity::ResourceList;
use super::requests::{ContainerStatus, Requirements, Resize};
use super::{Body, CHARGED, Charge, Kind, PodIndex, SetMember, Template};
use crate::messages::{Reason, Why, asked_since};
use crate::model::{
    Amount, Code, EvictionCause, Footprint, Identity, Name, PODS, Shape, Sparse, Time, printable, static_default,
};

/// With `OutOf…`, a kubelet's reasons for not admitting a pod. Others are known by their message.
const REJECTIONS: [&str; 3] = ["UnexpectedAdmissionError", "NodePorts", "NodeAffinity"];
const MAX_REJECTION_BYTES: usize = 300;
/// A container waits for these reasons when nothing is wrong.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub template: Arc<Template>,
    pub identity: Arc<Identity>,
    pub index: Option<PodIndex>,
    /// The Job that controls it.
    pub job: Option<Arc<JobRef>>,
    /// The hash of its controller's UID, whatever the kind.
    pub controller: Option<u32>,
    pub tracker: Option<FailureTracker>,
    pub node: Option<Name>,
    pub phase: Phase,
    /// Whether it was told to stop: it is deleted, or its node shuts down.
    pub was_stopped: bool,
    /// Whether any container runs, be it an init container.
    pub has_running_container: bool,
    pub terminating: bool,
    pub gated: bool,
    pub attempt: Option<BindAttempt>,
    /// The code in its `PodScheduled=False` condition.
    pub reported_code: Option<Code>,
    /// Whether it has that condition, from any scheduler.
    pub was_refused: bool,
    /// Whether that condition has the reason on which autoscalers act.
    pub is_unschedulable: bool,
    /// The one that says why, if Tutti fails it. A bound pod needs none.
    pub first_container: Option<Box<Name>>,
    pub ready: bool,
    /// When it was bound.
    pub started: Option<Time>,
    /// Whether a scheduler has marked it as a victim.
    pub preempted: bool,
    /// From the condition [`CHARGED`], or until that is written from the annotation.
    pub charge: Option<Arc<Charge>>,
    pub claim_names: Option<Box<ClaimNames>>,
    pub rare: Sparse<RareFields>,
}

/// What a pod that simply runs has none of.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RareFields {
    /// Where a scheduler has cleared room for it, while it is unbound.
    pub nominated: Option<Box<Name>>,
    /// Why a container doesn't start, such as `ImagePullBackOff`.
    pub stuck: Option<Box<Name>>,
    /// When its grace period ends, if it is terminating.
    pub gone_by: Option<Time>,
    /// The value of [`EVICTING`](super::EVICTING).
    pub evicting: Option<Box<Name>>,
    /// By the message of its `PodScheduled=False` condition, the words for the flavors in which its gang asks for
    /// nodes, and since when.
    pub reported_ask: Option<Box<(Name, Time)>>,
    /// Why and when Tutti failed it.
    pub verdict: Option<Arc<(Reason, Time)>>,
    /// The reason and the words with which its kubelet refused to run it.
    pub rejection: Option<Box<Name>>,
    /// When it stopped being ready, if it has succeeded.
    pub finished: Option<Time>,
}

static_default!(RareFields);

/// Who would count a pod's eviction as a failure of its workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureTracker {
    /// While the pod has the finalizer [`JOB_TRACKING`].
    JobController,
    /// A policy such as `PodEvicted: RestartJob` uses up one of the Job's retries.
    Volcano,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobRef {
    pub name: Name,
    pub uid: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Pod {
    /// A program that exits with 0 when it is told to stop has not finished its work. `before` is its last known phase.
    pub fn fail_if_stopped(&mut self, before: Option<Phase>) {
        if self.phase == Phase::Succeeded && self.was_stopped && before != Some(Phase::Succeeded) {
            self.phase = Phase::Failed;
        }
    }
    /// Whether it names a gang or a queue, or has a Job that might.
    pub fn may_be_queued(&self) -> bool {
        self.template.names_gang_or_queue() || self.job.is_some() || self.confirmed_charge().is_some()
    }

    /// Its charge, if that is from the condition, which its user can't have written.
    pub fn confirmed_charge(&self) -> Option<&Charge> {
        self.charge.as_deref().filter(|charge| charge.size.is_some())
    }

    /// Nothing makes it again if it is deleted.
    pub fn is_bare(&self) -> bool {
        self.controller.is_none() && self.job.is_none()
    }

    /// Whether it does any work, ready or not. An init container may download for hours.
    pub fn is_working(&self) -> bool {
        match self.phase {
            Phase::Pending => self.has_running_container && self.rare.stuck.is_none(),
            _ => self.has_running_container || self.rare.stuck.is_none(),
        }
    }

    /// The cause of an eviction that has begun, and whether the pod goes without its gang.
    pub fn eviction(&self) -> Option<(EvictionCause, bool)> {
        let text = self.rare.evicting.as_deref()?;
        let alone = text.strip_suffix(ALONE);
        Some((EvictionCause::named(alone.unwrap_or(text)), alone.is_some()))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// The node on which it takes room. A terminating pod still does.
    pub fn occupies(&self) -> Option<&Name> {
        self.node.as_ref().filter(|_| !self.has_ended())
    }
}

impl Metadata {
    fn tracker(&self) -> Option<FailureTracker> {
        let is_tracked = self.finalizers.iter().any(|finalizer| finalizer == JOB_TRACKING);
        is_tracked
            .then_some(FailureTracker::JobController)
            .or_else(|| self.controller_of(Kind::VolcanoJob).map(|_| FailureTracker::Volcano))
    }

    fn job(&self) -> Option<JobRef> {
        match self.controller() {
            Some(job) if job.api_version == "batch/v1" && job.kind == "Job" => {
                Some(JobRef { name: job.name.clone(), uid: job.uid.clone() })
            }
            Some(_) => None,
            // A plain DELETE of a Job orphans its pods. They must not start one by one then.
            None => {
                let label = |key| self.labels.get(key).cloned();
                Some(JobRef {
                    name: label("batch.kubernetes.io/job-name")?,
                    uid: label("batch.kubernetes.io/controller-uid")?,
                })
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodWire {
    metadata: Metadata,
    spec: PodSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    reason: Option<Name>,
    message: Option<String>,
    conditions: Vec<Condition>,
    start_time: Option<Name>,
    nominated_node_name: Name,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
    resource_claim_statuses: Vec<PodClaimWire>,
    extended_resource_claim_status: Option<ExtendedStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    pub r#type: Name,
    pub status: Name,
    pub reason: Name,
    pub message: String,
    last_probe_time: Option<Name>,
    pub last_transition_time: Option<Name>,
}

impl Status {
    fn unscheduled(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == "PodScheduled" && condition.status == "False")
    }

    fn reported_code(&self) -> Option<Code> {
        Code::of_message(&self.unscheduled()?.message)
    }

    fn reported_ask(&self) -> Option<Box<(Name, Time)>> {
        let (flavors, since) = asked_since(&self.unscheduled()?.message)?;
        Some(Box::new((flavors.into(), parse_time(since).ok()?)))
    }

    fn verdict(&self) -> Option<Arc<(Reason, Time)>> {
        let unscheduled = self.unscheduled().filter(|_| self.phase == Phase::Failed)?;
        let (code, detail) = unscheduled.message.split_once(": ")?;
        let at = parse_time(unscheduled.last_probe_time.as_ref()?).ok()?;
        Some(Arc::new((Why::Quoted { code: Code::named(code)?, text: detail.into() }.into(), at)))
    }

    fn rejection(&self) -> Option<Box<Name>> {
        let reason = self.reason.as_ref().filter(|_| self.phase == Phase::Failed)?;
        let message = self.message.as_deref().unwrap_or_default();
        let words = message.strip_prefix("Pod was rejected: ");
        let is_known = reason.starts_with("OutOf") || REJECTIONS.contains(&reason.as_str());
        let text = format!("{reason}: {}", words.or(is_known.then_some(message))?);
        let text = &text[..text.floor_char_boundary(MAX_REJECTION_BYTES)];
        Some(Box::new(printable(text.trim_end_matches(['.', ':', ' '])).into()))
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn stuck(&self) -> Option<Box<Name>> {
        let mut reasons = self.containers().filter_map(|container| Some(&container.state.waiting.as_ref()?.reason));
        reasons.find(|reason| !STARTING.contains(&reason.as_str())).map(|reason| Box::new(printable(reason).into()))
    }

    fn finished(&self) -> Option<Time> {
        let ready =
            self.conditions.iter().find(|condition| condition.r#type == "Ready" && self.phase == Phase::Succeeded)?;
        parse_time(ready.last_transition_time.as_ref()?).ok()
    }

    fn charge(&self, metadata: &Metadata) -> Option<Charge> {
        let annotated = || Some(Charge { size: None, ..Charge::parse(metadata.annotations.charge.as_deref()?)? });
        self.holds(CHARGED).and_then(|condition| Charge::parse(&condition.message)).or_else(annotated)
    }

    fn holds(&self, condition: &str) -> Option<&Condition> {
        self.conditions.iter().find(|found| found.r#type == condition && found.status == "True")
    }
}

impl Wire for PodWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let PodWire { metadata, spec, status } = self;
        let resize = Resize {
            statuses: [&status.container_statuses, &status.init_container_statuses],
            pod_level: status.resources.as_ref().map(|actual| [&actual.requests, &status.allocated_resources]),
            infeasible: status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "PodResizePending" && condition.reason == "Infeasible"),
        };
        let template = Template::new(&metadata, &spec, &resize)?;
        let gated = !spec.scheduling_gates.is_empty();
        let first_container = spec
            .containers
            .first()
            .filter(|_| spec.node_name.is_empty())
            .map(|container| container.name.clone().into());
        Ok(Body::Pod(Pod { first_container, ..pod(&metadata, template, spec.node_name, gated, &status) }))
    }
}

fn pod(metadata: &Metadata, template: Template, node: Name, gated: bool, status: &Status) -> Pod {
    let scheduled = status.holds("PodScheduled").and_then(|condition| condition.last_transition_time.as_ref());
    let terminating = metadata.deletion_timestamp.is_some();
    let disruption = status.holds("DisruptionTarget").map(|condition| condition.reason.as_str());
    let is_nominated = node.is_empty() && !status.nominated_node_name.is_empty();
    let rare = RareFields {
        nominated: is_nominated.then(|| Box::new(status.nominated_node_name.clone())),
        stuck: status.stuck(),
        gone_by: metadata.deletion_timestamp.map(|time| time.0),
        evicting: metadata.annotations.evicting.clone().map(Box::new),
        reported_ask: status.reported_ask(),
        verdict: status.verdict(),
        rejection: status.rejection(),
        finished: status.finished(),
    };
    Pod {
        template: Arc::new(template),
        identity: Arc::new(Identity {
            namespace: metadata.namespace.clone(),
            labels: metadata.labels.clone(),
            terminating,
        }),
        index: metadata.index(),
        job: metadata.job().map(Arc::new),
        controller: metadata.controller().map(|owner| hash_of(&owner.uid)),
        tracker: metadata.tracker(),
        was_stopped: terminating || disruption == Some("TerminationByKubelet"),
        has_running_container: status.containers().any(|container| container.state.running.is_some()),
        node: (!node.is_empty()).then_some(node),
        phase: status.phase,
        terminating,
        gated,
        attempt: metadata.annotations.attempt.as_deref().and_then(BindAttempt::parse),
        reported_code: status.reported_code(),
        was_refused: status.unscheduled().is_some(),
        is_unschedulable: status.unscheduled().is_some_and(|condition| condition.reason == "Unschedulable"),
        rare: rare.into(),
        first_container: None,
        ready: status.holds("Ready").is_some(),
        started: scheduled.or(status.start_time.as_ref()).and_then(|text| parse_time(text).ok()),
        preempted: disruption == Some("PreemptionByScheduler"),
        charge: status.charge(metadata).map(Arc::new),
        claim_names: ClaimNames::of(&status.resource_claim_statuses, &status.extended_resource_claim_status),
    }
}

/// The little that is read of a pod that can't be understood.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodOutline {
    metadata: Metadata,
    spec: SpecOutline,
    status: StatusOutline,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SpecOutline {
    scheduler_name: Name,
    node_name: Name,
    containers: Vec<ContainerOutline>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerOutline {
    name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusOutline {
    phase: Phase,
    conditions: Vec<Condition>,
}

impl PodOutline {
    pub fn into_invalid(self, validation_error: Reason) -> Body {
        let PodOutline { metadata, spec, status } = self;
        // Its size is unknown, so it takes every slot of its node, which then can't be overcommitted.
        let footprint =
            Footprint { requests: [(PODS, Amount::from(u32::MAX))].into_iter().collect(), ..Footprint::default() };
        let set = SetMember::of(&metadata);
        let template = Template {
            scheduler: spec.scheduler_name,
            group: metadata.group(),
            role: metadata.role(set.as_ref()),
            queue: metadata.queue(),
            plain_group: metadata.plain_group(),
            set: set.map(Box::new),
            shape: Shape { footprint: Arc::new(footprint), ..Shape::default() },
            validation_error: Some(validation_error),
            ..Template::default()
        };
        let status = Status { phase: status.phase, conditions: status.conditions, ..Status::default() };
        let first_container =
            spec.containers.first().filter(|_| spec.node_name.is_empty()).map(|outline| outline.name.clone().into());
        Body::Pod(Pod { first_container, ..pod(&metadata, template, spec.node_name, false, &status) })
    }
}
