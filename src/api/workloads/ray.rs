//! KubeRay's RayClusters, and RayJobs, each of which makes a RayCluster and then a Job that submits to it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Reader;
use super::roles::{Role, Source, WorkloadSummary, container};
use super::templates::Items;
use super::{Adapter, GangGrouping, SetMember, TemplatePath};
use crate::api::Kind;
use crate::api::decode::FieldError;
use crate::api::json::{elements, text};
use crate::api::meta::Metadata;
use crate::model::Name;

const CLUSTER_NAME: &str = "ray.io/cluster";
const GROUP: &str = "ray.io/group";
const NODE_TYPE: &str = "ray.io/node-type";
const MADE_BY_KIND: &str = "ray.io/originated-from-crd";
const MADE_BY_NAME: &str = "ray.io/originated-from-cr-name";
const HEAD: &str = "headgroup";
const SUBMITTER: &str = "submitter";

pub const CLUSTER: Adapter = Adapter {
    framework: "ray.io/raycluster",
    short_names: &[],
    grouping: GangGrouping::Gang,
    suspend: Some("/spec/suspend"),
    templates: &[
        TemplatePath::at("/spec/headGroupSpec/template"),
        TemplatePath::in_each(Items::List("/spec/workerGroupSpecs"), "/template"),
    ],
    scheduler: None,
    member_of: |metadata| {
        let labels = &metadata.labels;
        // It has the head's labels, and runs once the cluster is gone.
        if labels.get(NODE_TYPE).is_some_and(|node_type| node_type == "redis-cleanup") {
            return None;
        }
        Some(SetMember::new(Kind::RayCluster, labels.get(CLUSTER_NAME)?, labels.get(GROUP)?, metadata))
    },
    reader: Reader::Roles(read_cluster),
};

pub const JOB: Adapter = Adapter {
    framework: "ray.io/rayjob",
    templates: &[
        TemplatePath::at("/spec/rayClusterSpec/headGroupSpec/template"),
        TemplatePath::in_each(Items::List("/spec/rayClusterSpec/workerGroupSpecs"), "/template"),
        TemplatePath::at("/spec/submitterPodTemplate"),
    ],
    member_of: member_of_job,
    reader: Reader::Roles(read_job),
    ..CLUSTER
};

/// Its RayCluster and its submitter say so. The cluster's pods name only the cluster.
fn member_of_job(metadata: &Metadata) -> Option<SetMember> {
    let labels = &metadata.labels;
    labels.get(MADE_BY_KIND).filter(|kind| *kind == "RayJob" && labels.get(GROUP).is_none())?;
    let name = labels.get(MADE_BY_NAME).or(labels.get("batch.kubernetes.io/job-name"))?;
    Some(SetMember::new(Kind::RayJob, name, SUBMITTER, metadata))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterSpec {
    managed_by: Name,
    enable_in_tree_autoscaling: bool,
    autoscaler_options: AutoscalerOptions,
    head_group_spec: Group,
    worker_group_specs: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AutoscalerOptions {
    resources: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    group_name: Name,
    replicas: u32,
    min_replicas: u32,
    max_replicas: Option<u32>,
    num_of_hosts: Option<u32>,
    suspend: bool,
    template: Value,
}

impl ClusterSpec {
    /// With `may_shrink`, an autoscaled group needs only its `minReplicas`.
    fn roles(self, field: &str, name: &str, may_shrink: bool) -> Result<Vec<Role>, FieldError> {
        let head = Role::new(HEAD, format!("{field}.headGroupSpec.template"), self.head_group_spec.template, 1);
        let mut head = head.labelled([(CLUSTER_NAME, name), (GROUP, HEAD), (NODE_TYPE, "head")]);
        if self.enable_in_tree_autoscaling {
            let stated = self.autoscaler_options.resources.map(|resources| json!({"resources": resources}));
            head.add("containers", stated.unwrap_or_else(|| container("autoscaler", "500m", "512Mi")));
        }
        let mut roles = vec![head];
        for (index, group) in self.worker_group_specs.into_iter().enumerate() {
            let field = format!("{field}.workerGroupSpecs[{index}]");
            let Group { group_name, replicas, min_replicas, max_replicas, num_of_hosts, suspend, template } = group;
            if group_name.is_empty() || roles.iter().any(|role| role.pods.name == group_name) {
                let problem = format!("is {group_name:?}, and must be neither empty nor that of another group");
                return Err(FieldError::at(field + ".groupName")(problem));
            }
            let hosts = if suspend { 0 } else { num_of_hosts.unwrap_or(1) };
            let desired = replicas.min(max_replicas.unwrap_or(u32::MAX)).max(min_replicas).saturating_mul(hosts);
            let least = (self.enable_in_tree_autoscaling && may_shrink).then(|| min_replicas.saturating_mul(hosts));
            // The hosts of one replica need each other, so none of them is evicted singly.
            let count = least.filter(|_| hosts > 1).unwrap_or(desired);
            let role = Role::new(&group_name, field + ".template", template, count);
            let mut role = role.labelled([(CLUSTER_NAME, name), (GROUP, &group_name), (NODE_TYPE, "worker")]);
            role.pods.min_members = least.filter(|_| hosts == 1);
            role.add("initContainers", container("wait-gcs-ready", "200m", "256Mi"));
            roles.push(role);
        }
        Ok(roles)
    }
}

fn read_cluster(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let spec: ClusterSpec = source.spec()?;
    Ok(WorkloadSummary {
        has_run: source.status["stateTransitionTimes"].get("ready").is_some(),
        managed_by: spec.managed_by.clone(),
        autoscales: spec.enable_in_tree_autoscaling,
        roles: spec.roles("spec", source.name(), true)?,
        ..WorkloadSummary::default()
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobSpec {
    managed_by: Name,
    active_deadline_seconds: Option<i64>,
    submission_mode: Name,
    submitter_pod_template: Option<Value>,
    ray_cluster_spec: Option<ClusterSpec>,
}

fn read_job(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let spec: JobSpec = source.spec()?;
    // One that runs on a cluster that exists already has no pods to speak of.
    let Some(cluster) = spec.ray_cluster_spec else { return Ok(WorkloadSummary::default()) };
    let stage = text(&source.status["jobDeploymentStatus"]);
    let autoscales = cluster.enable_in_tree_autoscaling;
    // KubeRay submits the job only when all the replicas that the cluster begins with are ready.
    let mut roles = cluster.roles("spec.rayClusterSpec", source.name(), stage == "Running")?;
    if let Some(template) = spec.submitter_pod_template.or_else(|| default_submitter(source.spec))
        && has_submitter_job(&spec.submission_mode)
    {
        let role = Role::new(SUBMITTER, "spec.submitterPodTemplate", template, 1);
        let mut role = role.labelled([(MADE_BY_KIND, "RayJob"), (MADE_BY_NAME, source.name())]);
        role.pods.after_ready = (0..roles.len()).collect();
        roles.push(role);
    } else if let (Some(head), "SidecarMode") = (roles.first_mut(), spec.submission_mode.as_str()) {
        head.add("containers", container("ray-job-submitter", "500m", "200Mi"));
    }
    let problem = "must be true in a queue, since KubeRay can't suspend the RayJob otherwise. Set it";
    Ok(WorkloadSummary {
        roles,
        outcome: matches!(stage, "Complete" | "Failed" | "ValidationFailed").then_some(stage == "Complete"),
        has_run: source.status["startTime"].is_string(),
        managed_by: spec.managed_by,
        active_deadline_seconds: spec.active_deadline_seconds,
        autoscales,
        unsuspendable: (!can_suspend(source.spec))
            .then(|| FieldError::at("spec.shutdownAfterJobFinishes")(problem.into())),
        ..WorkloadSummary::default()
    })
}

fn has_submitter_job(mode: &str) -> bool {
    matches!(mode, "" | "K8sJobMode")
}

/// KubeRay fails any other that is suspended.
fn can_suspend(spec: &Value) -> bool {
    spec["shutdownAfterJobFinishes"] == true && spec["clusterSelector"].as_object().is_none_or(|map| map.is_empty())
}

/// The template that KubeRay makes up for the submitter of a RayJob with this spec, if it does.
pub fn default_submitter(spec: &Value) -> Option<Value> {
    let head = elements(&spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]).first()?;
    let mut submitter = container("ray-job-submitter", "500m", "200Mi");
    submitter["image"] = head["image"].clone();
    submitter["resources"]["limits"] = json!({"cpu": "1", "memory": "1Gi"});
    (spec["submitterPodTemplate"].is_null() && has_submitter_job(text(&spec["submissionMode"]))).then(|| {
        json!({
            "metadata": {"labels": {MADE_BY_KIND: "RayJob"}},
            "spec": {"restartPolicy": "Never", "containers": [submitter]},
        })
    })
}
