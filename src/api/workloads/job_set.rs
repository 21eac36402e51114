//! JobSets, and the labels by which their Jobs and pods belong to them.

use serde::Deserialize;

use super::adapter::Reader;
use super::job::{JobWire, TemplateOutline};
use super::{Adapter, Condition, GangGrouping, Items, PodSet, SetMember, TemplatePath, Workload};
use crate::api::decode::{FieldError, Wire};
use crate::api::meta::Metadata;
use crate::api::pod_spec::PodSpec;
use crate::api::{Body, Kind};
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

pub const ADAPTER: Adapter = Adapter {
    framework: "jobset.x-k8s.io/jobset",
    short_names: &["js"],
    grouping: GangGrouping::Gang,
    suspend: Some("/spec/suspend"),
    templates: &[TemplatePath::in_each(Items::List("/spec/replicatedJobs"), "/template/spec/template")],
    scheduler: None,
    member_of,
    reader: Reader::Wire {
        outline: |manifest, reason| {
            let outline = JobSetWire::<TemplateOutline>::deserialize(manifest).ok()?;
            outline.read(|job| Ok(job.into_invalid(reason.clone()))).ok()
        },
    },
};

fn member_of(metadata: &Metadata) -> Option<SetMember> {
    Some(SetMember {
        kind: Kind::JobSet,
        set: metadata.labels.get(SET_NAME)?.clone(),
        role: metadata.labels.get(SET_ROLE)?.clone(),
        uid: metadata.labels.get(SET_UID).cloned(),
        run: metadata.labels.get(SET_RUN).and_then(|run| run.parse().ok()).unwrap_or(0),
    })
}

impl Metadata {
    pub fn job_index(&self) -> u32 {
        self.labels.get(JOB_INDEX).and_then(|index| index.parse().ok()).unwrap_or(0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobSetWire<P: Default = PodSpec> {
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
    fn read(self, job_of: impl Fn(JobWire<P>) -> Result<Workload, FieldError>) -> Result<Workload, FieldError> {
        let JobSetWire { metadata, spec, status } = self;
        let mut roles = Vec::<PodSet>::new();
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
            let job = job_of(template).map_err(|error| error.within(&format!("{field}.template")))?;
            validation_error = validation_error.or_else(|| job.validation_error.clone());
            let counted = status.replicated_jobs_status.iter().find(|counted| counted.name == name);
            roles.push(PodSet {
                succeeded_replicas: counted.map_or(0, |counted| counted.succeeded),
                name,
                replicas: replicas.unwrap_or(1),
                after_complete,
                after_ready,
                exclusive: exclusive.filter(|_| !is_pinned),
                is_pinned,
                validation_error: job.validation_error.clone(),
                ..job.pods().clone()
            });
        }
        let set = Workload::of(Kind::JobSet, &metadata, spec.suspend);
        let set = set.with_status(&metadata, &status.conditions, "Completed", &spec.managed_by);
        Ok(Workload {
            pod_sets: roles.into(),
            restarts: status.restarts,
            has_run: set.has_run || status.restarts > 0,
            validation_error: validation_error.or(set.validation_error),
            ..set
        })
    }
}

impl Wire for JobSetWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        Ok(Body::Workload(Box::new(self.read(JobWire::into_job)?)))
    }
}
