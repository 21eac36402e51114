//! Objects that make pods and can be suspended. Each kind has an adapter, which reads it as a [`Workload`].

pub(super) mod job;
mod job_scheduling;
pub(super) mod job_set;
mod job_set_pods;
mod pod_set;
pub(super) mod train_job;

pub use job_set::{JOB_INDEX, JOB_KEY, SET_NAME, SET_ROLE, SET_RUN, SET_UID};
pub use job_set_pods::JobPods;
pub use pod_set::PodSet;

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use super::json::elements;
use super::meta::Metadata;
use super::records::admission_of;
use super::terms::unsupported;
use super::{Admission, JobRef, Kind, Meta, ObjectKey, QueueName, Store, Terms};
use crate::messages::Reason;
use crate::model::{Code, EvictionCause, Name};

/// The `managedBy` of a workload that runs in another cluster.
pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";

/// All that the rest of Tutti knows of a kind, beside how to read it.
pub struct Adapter {
    /// What kubectl also calls it.
    pub short_names: &'static [&'static str],
    /// A JSON pointer to the field that suspends it, somewhere under `/spec`.
    pub suspend: &'static str,
    /// In the order of its pod sets.
    pub templates: &'static [TemplatePath],
    /// The kind of which its controller makes one, of the same name, that has the pod sets.
    pub runs_as: Option<Kind>,
    /// Whose a pod or a Job is, by its metadata.
    pub(super) member_of: fn(&Metadata) -> Option<SetMember>,
    /// What can be saved of one that can't be read whole, so that its gang can tell the reason.
    pub(super) outline: fn(&Value, Reason) -> Option<Workload>,
}

/// Where a manifest has pod templates, in JSON pointers.
pub struct TemplatePath {
    /// A list with a template in each item. Without one, the manifest is the only item.
    pub list: Option<&'static str>,
    /// From the item.
    pub template: &'static str,
    /// How many pods the item runs at once.
    pub count: fn(&Value) -> u64,
}

impl TemplatePath {
    /// From the item to the Job that the template is part of, if it is.
    pub fn job(&self) -> Option<&'static str> {
        self.template.strip_suffix("/spec/template")
    }
}

/// One pod template of a manifest.
pub struct FoundTemplate<'a> {
    /// From the manifest.
    pub pointer: String,
    pub template: &'a Value,
    pub job: Option<&'a Value>,
    pub count: u64,
}

impl Kind {
    pub fn adapter(self) -> Option<&'static Adapter> {
        if let Store::Workloads(adapter) = self.store() { Some(adapter) } else { None }
    }

    pub fn is_workload(self) -> bool {
        self.adapter().is_some()
    }

    pub fn workloads() -> impl DoubleEndedIterator<Item = Kind> {
        Kind::ALL.iter().copied().filter(|kind| kind.is_workload())
    }

    /// The kind that has its pod sets.
    pub fn runs_as(self) -> Kind {
        self.adapter().and_then(|adapter| adapter.runs_as).unwrap_or(self)
    }

    /// Whether it is a workload whose pods name it in their metadata. A Job's are known by their owner reference.
    pub fn is_set(self) -> bool {
        self != Kind::Job && self.is_workload() && self.runs_as() == self
    }

    /// A pod is its own template.
    pub fn template_paths(self) -> &'static [TemplatePath] {
        const POD: &[TemplatePath] = &[TemplatePath { list: None, template: "", count: |_| 1 }];
        self.adapter().map_or(if self == Kind::Pod { POD } else { &[] }, |adapter| adapter.templates)
    }

    pub fn templates_in(self, manifest: &Value) -> Vec<FoundTemplate<'_>> {
        let mut found = Vec::new();
        for path in self.template_paths() {
            let list = path.list.map(|list| manifest.pointer(list).map_or(&[][..], elements));
            for (index, item) in list.unwrap_or(std::slice::from_ref(manifest)).iter().enumerate() {
                // An item of a list is a pod set even if it lacks its template.
                let Some(template) = item.pointer(path.template).or(list.and(Some(&Value::Null))) else { continue };
                let pointer = path.list.map_or(String::new(), |list| format!("{list}/{index}")) + path.template;
                let job = path.job().and_then(|job| item.pointer(job));
                found.push(FoundTemplate { pointer, template, job, count: (path.count)(item) });
            }
        }
        found
    }

    pub fn is_suspended(self, manifest: &Value) -> bool {
        self.adapter().and_then(|adapter| manifest.pointer(adapter.suspend)).is_some_and(|value| *value == true)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub kind: Kind,
    /// Each depends only on those before it. A Job has one.
    pub pod_sets: Arc<[PodSet]>,
    /// The workload that it is a part of, and its index among the replicas of its pod set there.
    pub member: Option<Box<(SetMember, u32)>>,
    /// The workload that runs as this one.
    pub parent: Option<Box<(Kind, JobRef)>>,
    pub restarts: u32,
    pub suspended: bool,
    /// Why Tutti has suspended it, from the annotation [`SUSPENDED`](super::SUSPENDED).
    pub suspended_for: Option<EvictionCause>,
    /// The code in its [`WAITING`](super::WAITING) annotation.
    pub reported_code: Option<Code>,
    pub admission: Option<Admission>,
    /// Whether it will never make another pod.
    pub finished: bool,
    pub has_succeeded: bool,
    /// Whether its status shows that it was not always suspended.
    pub has_run: bool,
    /// Whether it is not suspended, and the Job controller has yet to get to it.
    pub awaits_controller: bool,
    /// Whether it has a controller that may want it suspended. A CronJob only copies its template.
    pub has_owner: bool,
    /// Whether its owner is known to decide its `suspend`, and would undo a change.
    pub managed: bool,
    pub queue: Option<QueueName>,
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
    pub(super) fn of(metadata: &Metadata) -> Option<SetMember> {
        Kind::ALL.iter().find_map(|kind| (kind.adapter()?.member_of)(metadata))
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
        Workload {
            kind,
            pod_sets: Arc::default(),
            member: None,
            parent,
            restarts: 0,
            suspended,
            suspended_for: metadata.annotations.suspended.as_deref().map(EvictionCause::named),
            reported_code: metadata.annotations.waiting.as_deref().and_then(Code::of_message),
            admission: admission_of(metadata),
            finished: metadata.deletion_timestamp.is_some(),
            has_succeeded: false,
            has_run: false,
            awaits_controller: false,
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

    /// One of which nothing can be read.
    fn invalid(kind: Kind, reason: Reason) -> Workload {
        Workload { validation_error: Some(reason), ..Workload::of(kind, &Metadata::default(), false) }
    }

    /// The one pod set of a Job. For any other kind it is empty.
    pub fn pods(&self) -> &PodSet {
        static NONE: LazyLock<PodSet> = LazyLock::new(PodSet::default);
        self.pod_sets.first().filter(|_| self.kind == Kind::Job).unwrap_or(&NONE)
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
        self.pod_sets.iter().any(|role| waits(role) || role.exclusive.is_some())
    }

    /// How many pods it would have if all its pod sets ran at once.
    pub fn size(&self) -> u32 {
        self.pod_sets.iter().map(|role| role.replicas.saturating_mul(role.gang_size())).fold(0, u32::saturating_add)
    }
}

fn refuse_multikueue(manager: &str) -> Option<Reason> {
    (manager == MULTIKUEUE).then(|| unsupported("spec.managedBy (MultiKueue)"))
}
