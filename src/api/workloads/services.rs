//! Deployments, StatefulSets and LeaderWorkerSets, whose replicas don't need each other.

use serde::Deserialize;
use serde_json::Value;

use super::adapter::Reader;
use super::roles::{Role, Source, WorkloadSummary};
use super::{Adapter, GangGrouping, SetMember, TemplatePath};
use crate::api::decode::FieldError;
use crate::api::json::set_field;
use crate::api::meta::Metadata;
use crate::api::terms::parse_count;
use crate::api::{Kind, PlainGroup};
use crate::model::Name;

const SET_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub const REPLICA_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
pub const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
const SIZE: &str = "leaderworkerset.sigs.k8s.io/size";

pub const DEPLOYMENT: Adapter = Adapter {
    framework: "deployment",
    short_names: &["deploy"],
    grouping: GangGrouping::Replicas,
    suspend: None,
    templates: &[TemplatePath::at("/spec/template")],
    scheduler: None,
    // Its ReplicaSets are named after it and their template, so they need not be watched.
    member_of: |metadata| {
        let owner =
            metadata.controller().filter(|owner| owner.kind == "ReplicaSet" && owner.api_version == "apps/v1")?;
        let name = owner.name.strip_suffix(metadata.labels.get("pod-template-hash")?.as_str())?.strip_suffix('-')?;
        Some(SetMember::new(Kind::Deployment, name, "", metadata))
    },
    reader: Reader::Roles(read_replicas),
};

pub const STATEFUL_SET: Adapter = Adapter {
    framework: "statefulset",
    short_names: &["sts"],
    member_of: |metadata| {
        let owner = metadata.controller_of(Kind::StatefulSet).filter(|_| metadata.labels.get(SET_NAME).is_none())?;
        Some(SetMember::new(Kind::StatefulSet, &owner.name, "", metadata))
    },
    ..DEPLOYMENT
};

pub const LEADER_WORKER_SET: Adapter = Adapter {
    framework: "leaderworkerset.x-k8s.io/leaderworkerset",
    short_names: &["lws"],
    templates: &[
        TemplatePath::at("/spec/leaderWorkerTemplate/leaderTemplate"),
        TemplatePath::at("/spec/leaderWorkerTemplate/workerTemplate"),
    ],
    member_of: |metadata| {
        let name = metadata.labels.get(SET_NAME)?;
        let is_leader = metadata.labels.get(WORKER_INDEX).is_some_and(|index| index == "0");
        Some(SetMember::new(Kind::LeaderWorkerSet, name, if is_leader { "leader" } else { "worker" }, metadata))
    },
    reader: Reader::Roles(read_leader_worker_set),
    ..DEPLOYMENT
};

impl Metadata {
    /// A replica of a LeaderWorkerSet is a group of plain pods, as it is in Kueue.
    pub(in crate::api) fn replica(&self) -> Option<PlainGroup> {
        let name = format!("{}-{}", self.labels.get(SET_NAME)?, self.labels.get(REPLICA_INDEX)?);
        let total = parse_count(self.annotations.replica_size.as_deref()?)?;
        Some(PlainGroup { name: name.into(), total, is_implied: true })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    template: Value,
    pod_management_policy: Name,
    startup_policy: Name,
    leader_worker_template: ReplicaTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReplicaTemplate {
    size: Option<u32>,
    leader_template: Option<Value>,
    worker_template: Value,
}

fn replicated(name: &str, field: &str, template: Value, count: u32, replicas: Option<u32>) -> Role {
    let mut role = Role::new(name, field, template, count);
    role.pods.replicas = replicas.unwrap_or(1);
    role.default_to("restartPolicy", "Always");
    role
}

fn read_replicas(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let spec: Spec = source.spec()?;
    let mut role = replicated("", "spec.template", spec.template, 1, spec.replicas);
    role.pods.comes_singly = source.kind == Kind::StatefulSet && spec.pod_management_policy != "Parallel";
    Ok(WorkloadSummary { roles: vec![role], ..WorkloadSummary::default() })
}

fn read_leader_worker_set(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let spec: Spec = source.spec()?;
    let ReplicaTemplate { size, leader_template, worker_template } = spec.leader_worker_template;
    let size = size.unwrap_or(1);
    let workers = size.checked_sub(1);
    let workers =
        workers.ok_or_else(|| FieldError::at("spec.leaderWorkerTemplate.size")("must be at least 1".into()))?;
    let role = |name, field, template, count, index| {
        let role = replicated(name, &format!("spec.leaderWorkerTemplate.{field}"), template, count, spec.replicas);
        let mut role = role.labelled([(SET_NAME, source.name()), (WORKER_INDEX, index)]);
        set_field(&mut role.template, &["metadata", "annotations", SIZE], size.to_string());
        role
    };
    let leader = match leader_template {
        Some(template) => role("leader", "leaderTemplate", template, 1, "0"),
        None => role("leader", "workerTemplate", worker_template.clone(), 1, "0"),
    };
    let mut workers = role("worker", "workerTemplate", worker_template, workers, "1");
    // With a domain to itself, a replica gets its workers once its leader has chosen that.
    if spec.startup_policy == "LeaderReady" || source.metadata.annotations.replica_topology.is_some() {
        workers.pods.after_ready = vec![0];
    }
    Ok(WorkloadSummary { roles: vec![leader, workers], ..WorkloadSummary::default() })
}
