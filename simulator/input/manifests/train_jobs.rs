//! What Kubeflow Trainer makes of a TrainJob and its runtime: a JobSet, and maybe a PodGroup.

use serde::Deserialize;
use serde_json::{Value, json};

use super::annotations::{Annotations, Use};
use super::{DEFAULT_NAMESPACE, TypeMeta};
use crate::api::json::set_field;
use crate::api::{Dialect, FieldError, Kind, ObjectKey, from_value};
use crate::model::{HashMap, Name};

const STEP: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
const CLUSTER_RUNTIME: &str = "ClusterTrainingRuntime";
const RUNTIME: &str = "TrainingRuntime";
pub const RUNTIME_KINDS: [&str; 2] = [CLUSTER_RUNTIME, RUNTIME];
/// The name of the trainers' container, and of an MPI runtime's workers.
const NODE: &str = "node";

/// Their specs. A ClusterTrainingRuntime has no namespace.
#[derive(Default)]
pub struct Runtimes(HashMap<ObjectKey, (Policies, Value)>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object<S: Default> {
    metadata: Metadata,
    spec: S,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Name,
    namespace: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policies {
    ml_policy: Option<MlPolicy>,
    pod_group_policy: PodGroupPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MlPolicy {
    num_nodes: Option<u32>,
    mpi: Option<Mpi>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mpi {
    run_launcher_as_node: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodGroupPolicy {
    volcano: Option<Value>,
    coscheduling: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TrainSpec {
    runtime_ref: RuntimeRef,
    suspend: bool,
    trainer: Trainer,
    runtime_patches: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuntimeRef {
    name: Name,
    kind: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Trainer {
    num_nodes: Option<u32>,
    resources_per_node: Option<Value>,
}

impl Runtimes {
    pub fn reads(manifest: &TypeMeta) -> bool {
        manifest.api_version == Kind::TrainJob.api_version() && RUNTIME_KINDS.contains(&manifest.kind.as_str())
    }

    pub fn add(&mut self, manifest: &TypeMeta, mut value: Value) -> Result<(), FieldError> {
        Annotations::read(&value, Use::Fixture)?;
        let Object { metadata: Metadata { name, namespace }, spec } = from_value::<Object<Policies>>(&value)?;
        if name.is_empty() {
            return Err(FieldError::at("metadata.name")("is missing".into()));
        }
        let namespace =
            namespace.or(Some(DEFAULT_NAMESPACE.into())).filter(|_| manifest.kind == RUNTIME).unwrap_or_default();
        let key = ObjectKey { namespace, name };
        match self.0.insert(key.clone(), (spec, value["spec"]["template"].take())) {
            Some(_) => Err(FieldError::at("metadata.name")(format!("duplicate of {} {key}", manifest.kind))),
            None => Ok(()),
        }
    }

    /// Adds those of the others that it lacks.
    pub fn fall_back_on(&mut self, others: Runtimes) {
        self.0 = others.0.into_iter().chain(self.0.drain()).collect();
    }

    /// The JobSet, and the PodGroup if the runtime has a policy for one. Both have the TrainJob's name.
    pub fn render(&self, key: &ObjectKey, train_job: &Value) -> Result<(Value, Option<(Kind, Value)>), FieldError> {
        let spec = from_value::<Object<TrainSpec>>(train_job)?.spec;
        let (policies, template) = self.find(key, &spec.runtime_ref)?;
        let mut set = template.clone();
        for patch in spec.runtime_patches.iter().filter_map(|patch| patch.pointer("/trainingRuntimeSpec/template")) {
            merge(&mut set, patch);
        }
        let roles = set.pointer_mut("/spec/replicatedJobs").and_then(Value::as_array_mut).filter(|all| !all.is_empty());
        let no_roles = || format!("runtime {} has no spec.template.spec.replicatedJobs", spec.runtime_ref.name);
        let roles = roles.ok_or_else(|| FieldError::at("spec.runtimeRef")(no_roles()))?;
        let members: u64 = roles.iter_mut().map(|role| u64::from(size_role(role, policies, &spec.trainer))).sum();

        let PodGroupPolicy { volcano, coscheduling } = &policies.pod_group_policy;
        let dialect =
            volcano.as_ref().map(|_| Dialect::Volcano).or(coscheduling.as_ref().map(|_| Dialect::Coscheduling));
        let class =
            roles.iter().rev().find_map(|role| role.pointer("/template/spec/template/spec/priorityClassName")).cloned();
        if let Some(dialect) = dialect {
            super::sets::name_group(Kind::JobSet, &mut set, dialect, &key.name);
        }
        let mut group = json!({"spec": {"minMember": members}});
        if let Some(policy) = volcano {
            let queue = set["metadata"]["annotations"].get("scheduling.volcano.sh/queue-name").cloned();
            let fields = [
                ("queue", queue),
                ("priorityClassName", class),
                ("networkTopology", policy.get("networkTopology").cloned()),
            ];
            for (field, stated) in fields {
                stated.into_iter().for_each(|value| group["spec"][field] = value);
            }
        }
        let owner = json!({"apiVersion": Kind::TrainJob.api_version(), "kind": "TrainJob", "name": key.name, "controller": true});
        set_field(&mut set, &["metadata", "ownerReferences"], json!([owner]));
        set_field(&mut set, &["spec", "suspend"], spec.suspend);
        Ok((set, dialect.map(|dialect| (dialect.kind(), group))))
    }

    fn find(
        &self,
        train_job: &ObjectKey,
        RuntimeRef { name, kind }: &RuntimeRef,
    ) -> Result<&(Policies, Value), FieldError> {
        let (kind, key) = match kind.as_deref().unwrap_or(CLUSTER_RUNTIME) {
            CLUSTER_RUNTIME => (CLUSTER_RUNTIME, ObjectKey::global(name)),
            RUNTIME => (RUNTIME, train_job.sibling(name)),
            other => {
                let problem = format!("is {other:?}, and must be {CLUSTER_RUNTIME} or {RUNTIME}");
                return Err(FieldError::at("spec.runtimeRef.kind")(problem));
            }
        };
        let problem =
            || if name.is_empty() { "is missing".into() } else { format!("the input has no {kind} {key}; add it") };
        self.0.get(&key).ok_or_else(|| FieldError::at("spec.runtimeRef.name")(problem()))
    }
}

/// Gives a replicated job the TrainJob's number of nodes and their resources. It says how many pods Trainer counts.
fn size_role(role: &mut Value, policies: &Policies, trainer: &Trainer) -> u32 {
    let stated = role["template"]["spec"]["parallelism"]
        .as_u64()
        .and_then(|parallelism| parallelism.try_into().ok())
        .unwrap_or(1);
    let policy = policies.ml_policy.as_ref();
    let is_trainer = role["template"]["metadata"]["labels"][STEP] == "trainer";
    let mpi = policy.and_then(|ml_policy| ml_policy.mpi.as_ref());
    let is_worker = mpi.is_some() && role["name"] == NODE;
    let launcher_works = mpi.is_some_and(|mpi| mpi.run_launcher_as_node);
    let at_first = policy.filter(|_| is_trainer).map_or(stated, |ml_policy| ml_policy.num_nodes.unwrap_or(1));
    let count = match trainer.num_nodes {
        Some(nodes) if is_worker && launcher_works => nodes.saturating_sub(1).max(1),
        Some(nodes) if is_worker || is_trainer && mpi.is_none() => nodes,
        _ => at_first,
    };
    set_field(role, &["template", "spec", "parallelism"], count);
    set_field(role, &["template", "spec", "completions"], count);
    if is_trainer {
        set_field(role, &["replicas"], 1);
    }
    let resources =
        trainer.resources_per_node.as_ref().filter(|_| is_trainer && policy.is_some() || is_worker && launcher_works);
    if let Some(resources) = resources {
        let containers = role.pointer_mut("/template/spec/template/spec/containers").and_then(Value::as_array_mut);
        let nodes = containers.into_iter().flatten().filter(|container| container["name"] == NODE);
        for container in nodes {
            merge(container, &json!({"resources": resources}));
        }
    }
    count
}

/// A strategic merge, as far as it matters here: lists of named things are merged by name, and others replaced.
fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(patch)) => {
            for (key, value) in patch.iter() {
                merge(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(items), Value::Array(patch)) if patch.iter().all(|item| item["name"].is_string()) => {
            for other in patch {
                match items.iter_mut().find(|item| item["name"] == other["name"]) {
                    Some(item) => merge(item, other),
                    None => items.push(other.clone()),
                }
            }
        }
        (target, _) => *target = patch.clone(),
    }
}
