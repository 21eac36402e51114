//! Pods: their phase, node and owner. What pods of one kind share is in a [`Template`].

use std::sync::Arc;

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::meta::{Attempt, Metadata, parse_time};
use super::pod_spec::PodSpec;
use super::quantity::ResourceList;
use super::requests::{ContainerStatus, Requirements, Resize};
use super::{Body, Charge, PodIndex, Template};
use crate::model::{Amount, Code, Footprint, Identity, Name, PODS, Reason, Shape, Time, printable};

/// With `OutOf…`, a kubelet's reasons for not admitting a pod. Others are known by their message.
const REJECTIONS: [&str; 3] = ["UnexpectedAdmissionError", "NodePorts", "NodeAffinity"];
const MAX_REJECTION_BYTES: usize = 300;

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub template: Arc<Template>,
    pub identity: Arc<Identity>,
    pub index: Option<PodIndex>,
    /// The Job that controls it.
    pub job: Option<JobRef>,
    pub node: Option<Name>,
    pub phase: Phase,
    pub terminating: bool,
    /// When its grace period ends, if it is terminating.
    pub gone_by: Option<Time>,
    pub gated: bool,
    pub attempt: Option<Attempt>,
    /// Whether it carries [`EVICTING`](super::EVICTING).
    pub evicting: bool,
    /// The code in its `PodScheduled=False` condition.
    pub says: Option<Code>,
    /// Whether it has that condition, from any scheduler.
    pub was_refused: bool,
    /// Why and when Tutti failed it.
    pub verdict: Option<Arc<(Reason, Time)>>,
    /// The reason and the words with which its kubelet refused to run it.
    pub rejection: Option<Box<Name>>,
    /// The one that says why, if Tutti fails it. A bound pod needs none.
    pub first_container: Option<Box<Name>>,
    pub ready: bool,
    /// When it was bound.
    pub started: Option<Time>,
    /// Whether a scheduler has marked it as a victim.
    pub preempted: bool,
    pub charge: Option<Arc<Charge>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// Whether it names a gang or a queue, or has a Job that might.
    pub fn may_be_queued(&self) -> bool {
        self.template.names_gang_or_queue() || self.job.is_some()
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
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: Name,
    status: Name,
    reason: Name,
    message: String,
    last_probe_time: Option<Name>,
    last_transition_time: Option<Name>,
}

impl Status {
    fn unscheduled(&self) -> Option<&Condition> {
        self.conditions.iter().find(|own| own.r#type == "PodScheduled" && own.status == "False")
    }

    fn says(&self) -> Option<Code> {
        Code::of_message(&self.unscheduled()?.message)
    }

    fn verdict(&self) -> Option<Arc<(Reason, Time)>> {
        let unscheduled = self.unscheduled().filter(|_| self.phase == Phase::Failed)?;
        let (code, detail) = unscheduled.message.split_once(": ")?;
        let at = parse_time(unscheduled.last_probe_time.as_ref()?).ok()?;
        Some(Arc::new((Reason::new(Code::named(code)?, detail), at)))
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

    fn holds(&self, condition: &str) -> Option<&Condition> {
        self.conditions.iter().find(|own| own.r#type == condition && own.status == "True")
    }
}

impl Wire for PodWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        let PodWire { metadata, spec, status } = self;
        let resize = Resize {
            statuses: [&status.container_statuses, &status.init_container_statuses],
            pod_level: status.resources.as_ref().map(|actual| [&actual.requests, &status.allocated_resources]),
            infeasible: status
                .conditions
                .iter()
                .any(|own| own.r#type == "PodResizePending" && own.reason == "Infeasible"),
        };
        let (template, gated) = (Template::new(&metadata, &spec, &resize)?, !spec.scheduling_gates.is_empty());
        let first_container =
            spec.containers.first().filter(|_| spec.node_name.is_empty()).map(|own| own.name.clone().into());
        Ok(Body::Pod(Pod { first_container, ..pod(&metadata, template, spec.node_name, gated, &status) }))
    }
}

fn pod(metadata: &Metadata, template: Template, node: Name, gated: bool, status: &Status) -> Pod {
    let scheduled = status.holds("PodScheduled").and_then(|own| own.last_transition_time.as_ref());
    let terminating = metadata.deletion_timestamp.is_some();
    Pod {
        template: Arc::new(template),
        identity: Arc::new(Identity {
            namespace: metadata.namespace.clone(),
            labels: metadata.labels.clone(),
            terminating,
        }),
        index: metadata.index(),
        job: metadata.job(),
        node: (!node.is_empty()).then_some(node),
        phase: status.phase,
        terminating,
        gone_by: metadata.deletion_timestamp.map(|time| time.0),
        gated,
        attempt: metadata.annotations.attempt.as_deref().and_then(Attempt::parse),
        evicting: metadata.annotations.evicting.is_some(),
        says: status.says(),
        was_refused: status.unscheduled().is_some(),
        verdict: status.verdict(),
        rejection: status.rejection(),
        first_container: None,
        ready: status.holds("Ready").is_some(),
        started: scheduled.or(status.start_time.as_ref()).and_then(|text| parse_time(text).ok()),
        preempted: status.holds("DisruptionTarget").is_some_and(|own| own.reason == "PreemptionByScheduler"),
        charge: metadata.annotations.charge.as_deref().and_then(Charge::parse).map(Arc::new),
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
    pub fn into_invalid(self, flaw: Reason) -> Body {
        let PodOutline { metadata, spec, status } = self;
        // Its size is unknown, so it takes every slot of its node, which then can't be overcommitted.
        let footprint =
            Footprint { requests: [(PODS, Amount::from(u32::MAX))].into_iter().collect(), ..Footprint::default() };
        let template = Template {
            scheduler: spec.scheduler_name,
            group: metadata.group(),
            role: metadata.role(),
            queue: metadata.queue(),
            plain_group: metadata.plain_group(),
            set: metadata.set_member().map(Box::new),
            shape: Shape { footprint: Arc::new(footprint), ..Shape::default() },
            flaw: Some(flaw),
            ..Template::default()
        };
        let status = Status { phase: status.phase, conditions: status.conditions, ..Status::default() };
        let first_container =
            spec.containers.first().filter(|_| spec.node_name.is_empty()).map(|own| own.name.clone().into());
        Body::Pod(Pod { first_container, ..pod(&metadata, template, spec.node_name, false, &status) })
    }
}
