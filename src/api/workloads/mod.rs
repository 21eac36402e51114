//! Objects that make pods. Each kind has an adapter, which reads it as a [`Workload`].

mod adapter;
pub(super) mod app_wrapper;
pub(super) mod cron_job;
pub(super) mod job;
pub(super) mod job_set;
mod job_set_pods;
pub(super) mod kubeflow;
pub(super) mod native_workload;
mod pod_set;
pub(super) mod ray;
mod roles;
pub(super) mod services;
pub(super) mod spark;
mod templates;
pub(super) mod train_job;
pub(super) mod volcano_job;

pub use adapter::{Adapter, GangGrouping};
pub use job_set::{JOB_INDEX, JOB_KEY, SET_NAME, SET_ROLE, SET_RUN, SET_UID};
pub use job_set_pods::JobPods;
pub use pod_set::PodSet;
pub use ray::default_submitter;
pub(super) use roles::RolesWire;
pub use roles::{Role, roles_of};
pub use services::{REPLICA_INDEX, WORKER_INDEX};
pub use templates::{FoundTemplate, Items, TemplatePath, pod_sets_in};

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use self::adapter::Reader;
use super::meta::Metadata;
use super::records::admission_of;
use super::terms::unsupported;
use super::{Admission, JobRef, Kind, Meta, ObjectKey, QueueName, QueueSource, ScaleUpRecord, Terms, parse_time};
use crate::messages::{Reason, asked_since};
use crate::model::{Code, EvictionCause, Name, Time, printable};

/// The `managedBy` of a workload that runs in another cluster.
pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub kind: Kind,
    /// Each depends only on those before it. A Job has one.
    pub pod_sets: Arc<[PodSet]>,
    /// The workload that it is a part of, and its index among the replicas of its pod set there.
    pub member: Option<Box<(SetMember, u32)>>,
    /// The workload that runs as this one.
    pub parent: Option<Box<(Kind, JobRef)>>,
    /// The CronJob, or the like, of which it is one run.
    pub run_of: Option<Box<WorkloadKey>>,
    pub restarts: u32,
    pub suspended: bool,
    /// Why Tutti has suspended it, from the annotation [`SUSPENDED`](super::SUSPENDED).
    pub suspended_for: Option<EvictionCause>,
    /// The code in its [`WAITING`](super::WAITING) annotation.
    pub reported_code: Option<Code>,
    /// Since when it asks for nodes, by that annotation.
    pub reported_ask: Option<Time>,
    /// Why Tutti has paused it, from the annotation [`PAUSED_FOR`](super::PAUSED_FOR).
    pub paused_for: Option<Box<Name>>,
    pub admission: Option<Admission>,
    /// Whether it will never make another pod.
    pub finished: bool,
    pub has_succeeded: bool,
    /// Whether its status shows that it was not always suspended.
    pub has_run: bool,
    /// Whether it is not suspended, and the Job controller has yet to get to it.
    pub awaits_controller: bool,
    /// Whether it is suspended, and the Job controller has yet to note that. Only then does its deadline start afresh.
    pub is_stopping: bool,
    /// Whether it has a controller that may want it suspended. A CronJob only copies its template.
    pub has_owner: bool,
    /// Whether Tutti can't suspend it, be it because its owner would undo that.
    pub managed: bool,
    pub queue: Option<QueueName>,
    /// A PriorityClass that counts in place of its pods'.
    pub priority_class: Name,
    pub terms: Terms,
    pub validation_error: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadKey {
    pub kind: Kind,
    pub key: ObjectKey,
}

impl WorkloadKey {
    pub fn of(meta: &Meta, workload: &Workload) -> WorkloadKey {
        WorkloadKey { kind: workload.kind, key: meta.key.clone() }
    }

    /// The workload that has its pod sets.
    pub fn runs_as(&self) -> WorkloadKey {
        WorkloadKey { kind: self.kind.runs_as(), key: self.key.clone() }
    }
}

/// What the metadata of a pod, or of a Job, says of the workload that it is a part of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetMember {
    pub kind: Kind,
    pub set: Name,
    /// Not all controllers give it.
    pub uid: Option<Name>,
    /// The name of its pod set.
    pub role: Name,
    /// How often the workload had been restarted.
    pub run: u32,
}

impl SetMember {
    fn new(kind: Kind, set: &str, role: &str, metadata: &Metadata) -> SetMember {
        let uid = metadata.controller_of(kind).map(|owner| owner.uid.clone());
        SetMember { kind, set: set.into(), uid, role: role.into(), run: 0 }
    }

    /// An AppWrapper's label counts before that of the workload in it.
    pub(super) fn of(metadata: &Metadata) -> Option<SetMember> {
        SetMember::of_kinds(metadata, [Kind::AppWrapper].iter().chain(Kind::ALL).copied())
    }

    fn of_kinds(metadata: &Metadata, mut kinds: impl Iterator<Item = Kind>) -> Option<SetMember> {
        kinds.find_map(|kind| (kind.adapter()?.member_of)(metadata))
    }

    /// `member` is the pod or the Job.
    pub fn key(&self, member: &Meta) -> WorkloadKey {
        WorkloadKey { kind: self.kind, key: member.key.sibling(&self.set) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Name,
    status: Name,
}

fn says(conditions: &[Condition], condition: &str, status: &str) -> bool {
    conditions.iter().any(|found| found.r#type == condition && found.status == status)
}

impl Workload {
    /// What its metadata says.
    fn of(kind: Kind, metadata: &Metadata, suspended: bool) -> Workload {
        let parent = metadata.controller().filter(|owner| owner.name == metadata.name).and_then(|owner| {
            let is_parent = |other: &Kind| other.name() == owner.kind && *other != kind && other.runs_as() == kind;
            let reference = JobRef { name: owner.name.clone(), uid: owner.uid.clone() };
            Some(Box::new((Kind::workloads().find(is_parent)?, reference)))
        });
        let owner = metadata.controlling_workload();
        Workload {
            kind,
            pod_sets: Arc::default(),
            member: metadata.controller().and_then(|_| Some(Box::new((SetMember::of(metadata)?, 0)))),
            run_of: owner.filter(|owner| owner.kind.grouping() == Some(GangGrouping::Jobs)).map(Box::new),
            priority_class: Name::default(),
            parent,
            restarts: 0,
            suspended,
            suspended_for: metadata.annotations.suspended.as_deref().map(EvictionCause::named),
            reported_code: metadata.annotations.waiting.as_deref().and_then(Code::of_message),
            reported_ask: metadata
                .annotations
                .waiting
                .as_deref()
                .and_then(|text| parse_time(asked_since(text)?.1).ok()),
            paused_for: metadata.annotations.paused_for.as_deref().map(|cause| Box::new(printable(cause).into())),
            admission: admission_of(metadata),
            finished: metadata.deletion_timestamp.is_some(),
            has_succeeded: false,
            has_run: false,
            awaits_controller: false,
            is_stopping: false,
            has_owner: metadata.controller().is_some_and(|owner| owner.kind != "CronJob"),
            managed: metadata.controller().is_some(),
            queue: metadata.queue(),
            terms: metadata.terms(),
            validation_error: None,
        }
    }

    /// The same with what its status and its `managedBy` say. `success` is the type of the condition that says so.
    fn with_status(mut self, metadata: &Metadata, conditions: &[Condition], success: &str, manager: &str) -> Workload {
        self.has_succeeded = says(conditions, success, "True");
        self.finished |= self.has_succeeded || says(conditions, "Failed", "True");
        self.has_run = says(conditions, "Suspended", "False");
        self.validation_error = refuse_multikueue(manager).or_else(|| metadata.queueing_validation_error());
        self
    }

    /// What can be saved of one that can't be read whole, so that its gang can tell the reason.
    pub(super) fn outline(kind: Kind, manifest: &Value, reason: Reason) -> Option<Workload> {
        match kind.adapter()?.reader {
            Reader::Wire { outline } => outline(manifest, reason),
            Reader::Roles(_) => roles::outline(kind, manifest, &reason),
        }
    }

    /// One of which nothing can be read.
    fn invalid(kind: Kind, reason: Reason) -> Workload {
        Workload { validation_error: Some(reason), ..Workload::of(kind, &Metadata::default(), false) }
    }

    /// The one pod set of a Job. For any other kind it is empty.
    pub fn pods(&self) -> &PodSet {
        static NONE: LazyLock<PodSet> = LazyLock::new(PodSet::default);
        self.pod_sets.first().filter(|_| self.kind == Kind::Job).unwrap_or(&NONE)
    }

    pub fn asked(&self) -> Option<ScaleUpRecord> {
        self.admission?.asked
    }

    pub fn has_queue_label(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.source == QueueSource::Kueue)
    }

    pub fn change_pods(&mut self, change: impl Fn(&mut PodSet)) {
        Arc::make_mut(&mut self.pod_sets).iter_mut().for_each(change);
    }

    /// How many pods a Job runs at once, when so many have succeeded.
    pub fn pods_due(&self, succeeded: u32) -> u32 {
        if self.finished { 0 } else { self.pods().pods_due(succeeded) }
    }

    /// How many of those must run at once.
    pub fn pods_needed(&self, succeeded: u32) -> u32 {
        self.pods().needed_of(self.pods_due(succeeded))
    }

    /// Whether some of its pods are made only after others have started.
    pub fn is_staged(&self) -> bool {
        let waits = |role: &PodSet| !role.after_complete.is_empty() || !role.after_ready.is_empty();
        self.pod_sets.iter().any(|role| waits(role) || role.exclusive.is_some() || role.comes_singly)
    }

    /// How many pods it would have if all its pod sets ran at once.
    pub fn size(&self) -> u32 {
        self.pod_sets.iter().map(|role| role.replicas.saturating_mul(role.gang_size())).fold(0, u32::saturating_add)
    }
}

fn refuse_multikueue(manager: &str) -> Option<Reason> {
    (manager == MULTIKUEUE).then(|| unsupported("spec.managedBy (MultiKueue)"))
}
