//! Jobs.

use std::sync::Arc;

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::job_policy::FailurePolicy;
use super::meta::Metadata;
use super::pod_spec::PodSpec;
use super::terms::unsupported;
use super::{Admission, Blueprint, Body, GroupName, QueueName, Terms};
use crate::model::{Name, Reason};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    pub parallelism: u32,
    pub completions: Option<u32>,
    /// Pods that succeeded, also those that have been deleted since.
    pub succeeded: u32,
    /// Indexes that used up their retries, and get no new pod.
    pub failed_indexes: u32,
    pub suspended: bool,
    /// Whether it carries [`SUSPENDED`](super::SUSPENDED).
    pub marked: bool,
    /// The value of that annotation.
    pub mark: Option<Name>,
    pub admission: Option<Admission>,
    /// Whether it will never make another pod.
    pub finished: bool,
    /// Whether its status shows that it was not always suspended.
    pub has_run: bool,
    pub indexed: bool,
    /// Whether its `podFailurePolicy` forgives an eviction.
    pub ignores_disruption: bool,
    /// How far partial admission may lower its parallelism.
    pub min_parallelism: Option<u32>,
    /// Whether that lowers its completions too.
    pub completions_follow: bool,
    /// Whether its owner is known to decide its `suspend`, and would undo a change.
    pub managed: bool,
    /// The PodGroup that its pods join. Without one, the Job is a gang itself.
    pub group: Option<GroupName>,
    pub scheduler: Name,
    pub queue: Option<QueueName>,
    pub terms: Terms,
    /// `None` if its template can't be read.
    pub blueprint: Option<Arc<Blueprint>>,
    pub flaw: Option<Reason>,
}

impl Job {
    /// How many of its pods must be placed, or done, at once.
    pub fn gang_size(&self) -> u32 {
        match self.completions {
            Some(completions) => self.parallelism.min(completions.saturating_sub(self.failed_indexes)),
            // In a work queue, the first success means that no more pods are made.
            None if self.succeeded > 0 => 1,
            None => self.parallelism,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct JobWire<P: Default = PodSpec> {
    metadata: Metadata,
    spec: Spec<P>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<P: Default> {
    parallelism: Option<u32>,
    completions: Option<u32>,
    completion_mode: Name,
    suspend: bool,
    manual_selector: bool,
    managed_by: Name,
    active_deadline_seconds: Option<i64>,
    pod_failure_policy: FailurePolicy,
    template: PodTemplate<P>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate<P: Default> {
    metadata: Metadata,
    spec: P,
}

/// The little that is read of a template that can't be understood.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TemplateOutline {
    scheduler_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    start_time: Option<Name>,
    active: u32,
    terminating: u32,
    succeeded: u32,
    failed: u32,
    failed_indexes: String,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Name,
    status: Name,
}

impl Status {
    fn says(&self, condition: &str, status: &str) -> bool {
        self.conditions.iter().any(|own| own.r#type == condition && own.status == status)
    }

    fn has_run(&self) -> bool {
        let counters = [self.active, self.terminating, self.succeeded, self.failed];
        self.start_time.is_some() || counters != [0; 4] || self.says("Suspended", "False")
    }
}

/// Counts a list such as `1,3-5`.
fn count_indexes(list: &str) -> u32 {
    let lengths = list.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    });
    lengths.fold(0, u32::saturating_add)
}

impl<P: Default> JobWire<P> {
    /// All but what needs its pods' spec.
    fn outline(&self, scheduler: &Name) -> Job {
        let JobWire { metadata, spec, status } = self;
        let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
        let mut job = Job {
            parallelism: spec.parallelism.unwrap_or(1),
            completions: spec.completions.or(spec.parallelism.is_none().then_some(1)),
            succeeded: status.succeeded,
            failed_indexes: count_indexes(&status.failed_indexes),
            suspended: spec.suspend,
            marked: metadata.annotations.suspended.is_some(),
            mark: metadata.annotations.suspended.clone(),
            admission: metadata.annotations.admission.as_deref().and_then(|text| Admission::of(&metadata.meta(), text)),
            finished: metadata.deletion_timestamp.is_some() || ends.iter().any(|end| status.says(end, "True")),
            has_run: status.has_run(),
            indexed: spec.completion_mode == "Indexed",
            ignores_disruption: spec.pod_failure_policy.ignores_disruption(),
            managed: metadata.controller().is_some_and(|owner| owner.kind == "JobSet" || owner.kind == "MPIJob"),
            group: spec.template.metadata.group(),
            scheduler: scheduler.clone(),
            queue: metadata.queue(),
            terms: metadata.terms().within(spec.active_deadline_seconds),
            ..Job::default()
        };
        job.flaw = job.read_partial_admission(metadata).err().or_else(|| metadata.terms_flaw());
        job
    }
}

impl JobWire<TemplateOutline> {
    pub fn into_invalid(self, flaw: Reason) -> Job {
        Job { flaw: Some(flaw), ..self.outline(&self.spec.template.spec.scheduler_name) }
    }
}

impl Wire for JobWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        let mut job = self.outline(&self.spec.template.spec.scheduler_name);
        let JobWire { metadata, spec: Spec { template, managed_by, manual_selector, .. }, .. } = self;
        if job.flaw.is_none() && metadata.kueue_queue().is_some() {
            let is_remote = managed_by == "kueue.x-k8s.io/multikueue";
            job.flaw = (is_remote.then(|| unsupported("spec.managedBy (MultiKueue)")))
                .or_else(|| metadata.unsupported_feature())
                .or_else(|| template.metadata.unsupported_feature())
                .or_else(|| template.spec.unsupported());
        }
        job.blueprint = Some(Arc::new(Blueprint::new(&metadata, template.metadata, template.spec, !manual_selector)?));
        Ok(Body::Job(Box::new(job)))
    }
}
