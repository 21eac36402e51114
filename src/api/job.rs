//! Jobs, and what JobSets and TrainJobs have in common with them.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::job_scheduling::Scheduling;
use super::job_set::{PER_JOB, job_index_of, set_member_of};
use super::meta::Metadata;
use super::pod_spec::PodSpec;
use super::records::admission_of;
use super::terms::unsupported;
use super::{Admission, Body, GroupName, JobSet, Kind, Meta, ObjectKey, PodTemplate, QueueName, SetMember, Terms};
use crate::messages::Reason;
use crate::model::{Code, EvictionCause, Name};

/// The Job controller's, after failed pods.
const FIRST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(600);

/// Something that makes pods, and can be suspended. Only a plain Job has counts and a template of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    pub form: Form,
    /// Its JobSet, and its index among the Jobs of its role.
    pub member: Option<Box<(SetMember, u32)>>,
    pub parallelism: u32,
    pub completions: Option<u32>,
    /// How many of its pods need each other, unless all do. It is 1 for a set of independent tasks.
    pub min_members: Option<u32>,
    /// Pods that succeeded, also those that have been deleted since.
    pub succeeded: u32,
    pub failed: u32,
    /// Indexes that used up their retries, and get no new pod.
    pub failed_indexes: u32,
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
    pub indexed: bool,
    pub has_deadline: bool,
    /// Whether it is not suspended, and the Job controller has yet to get to it.
    pub awaits_controller: bool,
    /// Whether it has a controller that may want it suspended. A CronJob only copies its template.
    pub has_owner: bool,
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
    pub pod_template: Option<Arc<PodTemplate>>,
    pub validation_error: Option<Reason>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Job,
    JobSet(Arc<JobSet>),
    TrainJob,
}

/// Names a Job, a JobSet or a TrainJob.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKey {
    pub kind: Kind,
    pub key: ObjectKey,
}

impl JobKey {
    pub fn of(meta: &Meta, job: &Job) -> JobKey {
        JobKey { kind: job.kind(), key: meta.key.clone() }
    }
}

impl Job {
    /// What its metadata says.
    pub(super) fn of(metadata: &Metadata, suspended: bool) -> Job {
        Job {
            suspended,
            suspended_for: metadata.annotations.suspended.as_deref().map(EvictionCause::named),
            reported_code: metadata.annotations.waiting.as_deref().and_then(Code::of_message),
            admission: admission_of(metadata),
            has_owner: metadata.controller().is_some_and(|owner| owner.kind != "CronJob"),
            finished: metadata.deletion_timestamp.is_some(),
            queue: metadata.queue(),
            terms: metadata.terms(),
            ..Job::default()
        }
    }

    pub fn kind(&self) -> Kind {
        match self.form {
            Form::Job => Kind::Job,
            Form::JobSet(_) => Kind::JobSet,
            Form::TrainJob => Kind::TrainJob,
        }
    }

    pub fn as_set(&self) -> Option<&Arc<JobSet>> {
        if let Form::JobSet(set) = &self.form { Some(set) } else { None }
    }

    /// How many pods it runs at once, when so many have succeeded.
    pub fn pods_due(&self, succeeded: u32) -> u32 {
        match self.completions {
            _ if self.finished => 0,
            Some(all) => self.parallelism.min(all.saturating_sub(self.failed_indexes).saturating_sub(succeeded)),
            None if succeeded > 0 => 0,
            None => self.parallelism,
        }
    }

    /// How many of its pods must run at once, when so many have succeeded.
    pub fn pods_needed(&self, succeeded: u32) -> u32 {
        self.pods_due(succeeded).min(self.min_members.unwrap_or(u32::MAX))
    }

    /// How long the Job controller may wait before it replaces a pod that has failed. It also counts the failures
    /// that a `podFailurePolicy` keeps out of the status, which are among the `lost` pods.
    pub fn replacement_delay(&self, lost: u32) -> Duration {
        let doubled = |earlier: u32| FIRST_DELAY.saturating_mul(1 << earlier.min(10)).min(LONGEST_DELAY);
        self.failed.max(lost).checked_sub(1).map_or(Duration::ZERO, doubled)
    }

    /// How many of its pods are placed, or done, at once.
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
    pub metadata: Metadata,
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
    backoff_limit_per_index: Option<u32>,
    scheduling: Scheduling,
    template: TemplateManifest<P>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateManifest<P: Default> {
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
pub(super) struct Condition {
    r#type: Name,
    status: Name,
}

pub(super) fn reported_code(conditions: &[Condition], condition: &str, status: &str) -> bool {
    conditions.iter().any(|found| found.r#type == condition && found.status == status)
}

impl Status {
    fn says_any(&self, conditions: &[&str]) -> bool {
        conditions.iter().any(|condition| reported_code(&self.conditions, condition, "True"))
    }

    fn has_run(&self) -> bool {
        let counters = [self.active, self.terminating, self.succeeded, self.failed];
        self.start_time.is_some() || counters != [0; 4] || reported_code(&self.conditions, "Suspended", "False")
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
    /// Makes a JobSet's template for Jobs stand for any one of them, whose pods get these labels.
    pub fn adopt<'a>(&mut self, namespace: &Name, labels: impl Iterator<Item = (&'a str, &'a Name)>) {
        self.metadata.namespace = namespace.clone();
        self.metadata.name = PER_JOB;
        self.metadata.uid = PER_JOB;
        let other_labels = &mut self.spec.template.metadata.labels;
        let added = labels.map(|(key, value)| (Name::from(key), value.clone()));
        *other_labels = added.chain(other_labels.iter().map(|(key, value)| (key.clone(), value.clone()))).collect();
        // The JobSet's webhook makes this the default.
        if self.spec.completion_mode.is_empty() {
            self.spec.completion_mode = "Indexed".into();
        }
    }

    /// All but what needs its pods' spec.
    fn outline(&self, scheduler: &Name) -> Job {
        let JobWire { metadata, spec, status } = self;
        let job = Job::of(metadata, spec.suspend);
        let has_succeeded = status.says_any(&["Complete", "SuccessCriteriaMet"]);
        let member = set_member_of(&spec.template.metadata)
            .map(|set_member| Box::new((set_member, job_index_of(&spec.template.metadata))));
        let mut job = Job {
            parallelism: spec.parallelism.unwrap_or(1),
            completions: spec.completions.or(spec.parallelism.is_none().then_some(1)),
            // Kubernetes, too, reads the policy only of a Job that stands by itself.
            min_members: (spec.scheduling.min_members(spec.parallelism.unwrap_or(1)))
                .or_else(|| metadata.volcano_min_member())
                .filter(|_| member.is_none()),
            succeeded: status.succeeded,
            failed_indexes: count_indexes(&status.failed_indexes),
            finished: job.finished || has_succeeded || status.says_any(&["Failed", "FailureTarget"]),
            has_succeeded,
            // A JobSet changes the spec of a Job only to suspend or resume it.
            has_run: status.has_run() || member.is_some() && metadata.generation > 1,
            member,
            indexed: spec.completion_mode == "Indexed",
            has_deadline: spec.active_deadline_seconds.is_some(),
            failed: status.failed,
            awaits_controller: !spec.suspend
                && matches!(spec.managed_by.as_str(), "" | "kubernetes.io/job-controller")
                && (status.start_time.is_none() || reported_code(&status.conditions, "Suspended", "True")),
            managed: metadata.controller().is_some_and(|owner| owner.kind == "JobSet" || owner.kind == "MPIJob"),
            group: spec.template.metadata.group(),
            scheduler: scheduler.clone(),
            terms: job.terms.clone().within(spec.active_deadline_seconds),
            ..job
        };
        let minimum = job.read_min_members(metadata, spec.backoff_limit_per_index.is_some());
        job.validation_error = minimum
            .and_then(|()| job.read_partial_admission(metadata))
            .err()
            .or_else(|| metadata.terms_validation_error());
        job.validation_error =
            job.validation_error.take().or_else(|| spec.scheduling.unsupported(job.pods_due(0), job.pods_needed(0)));
        job
    }
}

impl JobWire<TemplateOutline> {
    pub fn into_invalid(self, validation_error: Reason) -> Job {
        Job { validation_error: Some(validation_error), ..self.outline(&self.spec.template.spec.scheduler_name) }
    }
}

impl Wire for JobWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        Ok(Body::Job(Box::new(self.into_job()?)))
    }
}

impl JobWire {
    pub fn into_job(self) -> Result<Job, FieldError> {
        let mut job = self.outline(&self.spec.template.spec.scheduler_name);
        let JobWire { metadata, spec: Spec { template, managed_by, manual_selector, .. }, .. } = self;
        // Its pods can't be told from those whose group the Job controller has made of `spec.scheduling`.
        if template.spec.scheduling_group.is_some() {
            job.validation_error.get_or_insert_with(|| unsupported("spec.template.spec.schedulingGroup"));
        } else if metadata.annotations.group_template.is_some() {
            job.validation_error
                .get_or_insert_with(|| unsupported("the annotation scheduling.k8s.io/group-template-name"));
        }
        if job.validation_error.is_none() && metadata.kueue_queue().is_some() {
            let is_remote = managed_by == "kueue.x-k8s.io/multikueue";
            job.validation_error = (is_remote.then(|| unsupported("spec.managedBy (MultiKueue)")))
                .or_else(|| metadata.unsupported_feature())
                .or_else(|| template.metadata.unsupported_feature())
                .or_else(|| template.spec.unsupported(&template.metadata));
        }
        job.pod_template =
            Some(Arc::new(PodTemplate::new(&metadata, template.metadata, template.spec, !manual_selector)?));
        Ok(job)
    }
}
