//! JobSets, and the labels by which their Jobs and pods belong to them.

use std::sync::Arc;

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::job::{Condition, JobWire, TemplateOutline, reported_code};
use super::meta::Metadata;
use super::pod_spec::PodSpec;
use super::terms::unsupported;
use super::{Body, Form, Job, JobRef};
use crate::messages::Reason;
use crate::model::Name;

pub const SET_NAME: &str = "jobset.sigs.k8s.io/jobset-name";
pub const SET_UID: &str = "jobset.sigs.k8s.io/jobset-uid";
pub const SET_ROLE: &str = "jobset.sigs.k8s.io/replicatedjob-name";
pub const SET_RUN: &str = "jobset.sigs.k8s.io/restart-attempt";
pub const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
pub const JOB_KEY: &str = "jobset.sigs.k8s.io/job-key";
/// Stands for a label's value that differs from Job to Job. No real label can have it.
pub(super) const PER_JOB: Name = Name::new_static("<per Job>");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobSet {
    /// Each depends only on those before it.
    pub roles: Vec<SetRole>,
    pub restarts: u32,
    /// The TrainJob that controls it.
    pub train_job: Option<JobRef>,
}

/// One of its `replicatedJobs`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetRole {
    pub name: Name,
    pub replicas: u32,
    /// What each of its Jobs is at first.
    pub job: Job,
    /// The roles, by index, whose Jobs must have succeeded before it starts.
    pub after_complete: Vec<usize>,
    /// The same, for those that must be ready.
    pub after_ready: Vec<usize>,
    /// The node label of which each Job gets a value to itself.
    pub exclusive: Option<Name>,
    /// Whether each Job has its nodes by a label that an administrator has put on them.
    pub is_pinned: bool,
    /// How many of its Jobs have succeeded, as the JobSet last counted.
    pub succeeded: u32,
}

/// What a Job's or a pod's labels say of its JobSet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetMember {
    pub set: Name,
    /// Older controllers don't give it.
    pub uid: Option<Name>,
    pub role: Name,
    /// How often the JobSet had been restarted.
    pub run: u32,
}

impl SetRole {
    /// What its pods call their role.
    pub fn pod_role(&self) -> &Name {
        self.job.pod_template.as_ref().map_or(&self.name, |pod_template| &pod_template.template().role)
    }
}

impl JobSet {
    /// Whether some of its pods are made only after others have started.
    pub fn is_staged(&self) -> bool {
        let waits = |role: &SetRole| !role.after_complete.is_empty() || !role.after_ready.is_empty();
        self.roles.iter().any(|role| waits(role) || role.exclusive.is_some())
    }

    /// How many pods it would have if all its Jobs ran at once.
    pub fn size(&self) -> u32 {
        self.roles.iter().map(|role| role.replicas.saturating_mul(role.job.gang_size())).fold(0, u32::saturating_add)
    }
}

pub fn set_member_of(metadata: &Metadata) -> Option<SetMember> {
    Some(SetMember {
        set: metadata.labels.get(SET_NAME)?.clone(),
        role: metadata.labels.get(SET_ROLE)?.clone(),
        uid: metadata.labels.get(SET_UID).cloned(),
        run: metadata.labels.get(SET_RUN).and_then(|run| run.parse().ok()).unwrap_or(0),
    })
}

pub fn job_index_of(metadata: &Metadata) -> u32 {
    metadata.labels.get(JOB_INDEX).and_then(|index| index.parse().ok()).unwrap_or(0)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct JobSetWire<P: Default = PodSpec> {
    metadata: Metadata,
    spec: Spec<P>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<P: Default> {
    replicated_jobs: Vec<ReplicatedJob<P>>,
    startup_policy: StartupPolicy,
    suspend: bool,
    managed_by: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StartupPolicy {
    startup_policy_order: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReplicatedJob<P: Default> {
    name: Name,
    replicas: Option<u32>,
    depends_on: Vec<Dependency>,
    template: JobWire<P>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependency {
    name: Name,
    status: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    restarts: u32,
    conditions: Vec<Condition>,
    replicated_jobs_status: Vec<RoleStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RoleStatus {
    name: Name,
    succeeded: u32,
}

impl<P: Default> JobSetWire<P> {
    fn read(self, job_of: impl Fn(JobWire<P>) -> Result<Job, FieldError>) -> Result<Job, FieldError> {
        let JobSetWire { metadata, spec, status } = self;
        let mut roles = Vec::<SetRole>::new();
        let mut validation_error = None;
        for (index, ReplicatedJob { name, replicas, depends_on, mut template }) in
            spec.replicated_jobs.into_iter().enumerate()
        {
            let field = format!("spec.replicatedJobs[{index}]");
            let mut refuse = |problem: String| {
                let detail = format!("JobSet {}: {field}.{problem}. Correct it.", metadata.name);
                validation_error.get_or_insert(Reason::invalid(detail));
            };
            if name.is_empty() || roles.iter().any(|role| role.name == name) {
                refuse(format!("name is {name:?}, and must be neither empty nor that of another"));
            }
            let mut after_complete = Vec::new();
            let mut after_ready = Vec::new();
            for Dependency { name, status } in &depends_on {
                match (roles.iter().position(|role| role.name == *name), status.as_str()) {
                    (Some(earlier), "Complete") => after_complete.push(earlier),
                    (Some(earlier), "Ready") => after_ready.push(earlier),
                    (Some(_), _) => refuse(format!("dependsOn has status {status:?}, and must have Ready or Complete")),
                    (None, _) => refuse(format!("dependsOn names {name:?}, which is not listed before it")),
                }
            }
            after_ready.extend(index.checked_sub(1).filter(|_| spec.startup_policy.startup_policy_order == "InOrder"));

            let placings = [&template.metadata.annotations, &metadata.annotations];
            let exclusive = placings.iter().find_map(|annotations| annotations.exclusive_topology.clone());
            let is_pinned = placings
                .iter()
                .any(|annotations| annotations.exclusive_topology.is_some() && annotations.node_selector.is_some());
            let run = status.restarts.to_string().into();
            let labels = [(SET_NAME, &metadata.name), (SET_UID, &metadata.uid), (SET_ROLE, &name), (SET_RUN, &run)];
            let per_job = PER_JOB;
            template.adopt(&metadata.namespace, labels.into_iter().chain([(JOB_INDEX, &per_job), (JOB_KEY, &per_job)]));
            let job = job_of(template)
                .map_err(|error| FieldError { field: format!("{field}.template.{}", error.field), ..error })?;
            validation_error = validation_error.or_else(|| job.validation_error.clone());
            roles.push(SetRole {
                succeeded: status
                    .replicated_jobs_status
                    .iter()
                    .find(|role_status| role_status.name == name)
                    .map_or(0, |role_status| role_status.succeeded),
                name,
                replicas: replicas.unwrap_or(1),
                job,
                after_complete,
                after_ready,
                exclusive: exclusive.filter(|_| !is_pinned),
                is_pinned,
            });
        }
        let train_job = metadata.controller().filter(|owner| owner.kind == "TrainJob" && owner.name == metadata.name);
        let train_job = train_job.map(|owner| JobRef { name: owner.name.clone(), uid: owner.uid.clone() });
        let job = top_owner(&metadata, spec.suspend, &spec.managed_by, &status.conditions, "Completed");
        Ok(Job {
            form: Form::JobSet(Arc::new(JobSet { roles, restarts: status.restarts, train_job })),
            has_run: job.has_run || status.restarts > 0,
            validation_error: validation_error.or(job.validation_error),
            ..job
        })
    }
}

/// What JobSets and TrainJobs have in common with a Job. `success` is the type of the condition that says so.
pub(super) fn top_owner(
    metadata: &Metadata,
    suspend: bool,
    manager: &str,
    conditions: &[Condition],
    success: &str,
) -> Job {
    let job = Job::of(metadata, suspend);
    let has_succeeded = reported_code(conditions, success, "True");
    let is_remote = manager == "kueue.x-k8s.io/multikueue";
    Job {
        has_succeeded,
        finished: job.finished || has_succeeded || reported_code(conditions, "Failed", "True"),
        has_run: reported_code(conditions, "Suspended", "False"),
        managed: metadata.controller().is_some(),
        validation_error: is_remote
            .then(|| unsupported("spec.managedBy (MultiKueue)"))
            .or_else(|| metadata.queueing_validation_error()),
        ..job
    }
}

impl JobSetWire<TemplateOutline> {
    pub fn into_invalid(self, validation_error: Reason) -> Option<Job> {
        self.read(|job| Ok(job.into_invalid(validation_error.clone()))).ok()
    }
}

impl Wire for JobSetWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        Ok(Body::Job(Box::new(self.read(JobWire::into_job)?)))
    }
}
