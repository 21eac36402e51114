//! The kinds of Kubeflow's training operator, and the MPI operator's MPIJob. They differ in little but names.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::adapter::Reader;
use super::roles::{Role, Source, WorkloadSummary, container, read_at};
use super::templates::Items;
use super::{Adapter, Condition, GangGrouping, SetMember, TemplatePath, says};
use crate::api::Kind;
use crate::api::decode::FieldError;
use crate::api::json::set_field;
use crate::api::meta::Metadata;
use crate::model::Name;

const OPERATOR: &str = "training.kubeflow.org/operator-name";
const JOB_NAME: &str = "training.kubeflow.org/job-name";
const REPLICA_TYPE: &str = "training.kubeflow.org/replica-type";
/// The MPI operator's label for the same.
const JOB_ROLE: &str = "training.kubeflow.org/job-role";

macro_rules! adapters {
    ($($adapter:ident: $kind:ident, $framework:literal, $specs:literal, $operator:literal;)*) => {$(
        pub const $adapter: Adapter = Adapter {
            framework: $framework,
            short_names: &[],
            grouping: GangGrouping::Gang,
            suspend: Some("/spec/runPolicy/suspend"),
            templates: &[TemplatePath::in_each(Items::Map(concat!("/spec/", $specs)), "/template")],
            scheduler: None,
            member_of: |metadata| member_of(Kind::$kind, $operator, metadata),
            reader: Reader::Roles(|source| read(source, $specs, $operator)),
        };
    )*};
}

adapters! {
    PYTORCH: PyTorchJob, "kubeflow.org/pytorchjob", "pytorchReplicaSpecs", "pytorchjob-controller";
    TENSORFLOW: TfJob, "kubeflow.org/tfjob", "tfReplicaSpecs", "tfjob-controller";
    XGBOOST: XgboostJob, "kubeflow.org/xgboostjob", "xgbReplicaSpecs", "xgboostjob-controller";
    PADDLE: PaddleJob, "kubeflow.org/paddlejob", "paddleReplicaSpecs", "paddlejob-controller";
    JAX: JaxJob, "kubeflow.org/jaxjob", "jaxReplicaSpecs", "jaxjob-controller";
    MPI: MpiJob, "kubeflow.org/mpijob", "mpiReplicaSpecs", "mpi-operator";
    MPI_V1: MpiJobV1, "kubeflow.org/mpijob", "mpiReplicaSpecs", "mpijob-controller";
}

fn role_label(kind: Kind) -> &'static str {
    if kind == Kind::MpiJob { JOB_ROLE } else { REPLICA_TYPE }
}

fn member_of(kind: Kind, operator: &str, metadata: &Metadata) -> Option<SetMember> {
    metadata.labels.get(OPERATOR).filter(|name| *name == operator)?;
    Some(SetMember::new(kind, metadata.labels.get(JOB_NAME)?, metadata.labels.get(role_label(kind))?, metadata))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    run_policy: RunPolicy,
    launcher_creation_policy: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RunPolicy {
    managed_by: Name,
    active_deadline_seconds: Option<i64>,
    scheduling_policy: SchedulingPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchedulingPolicy {
    priority_class: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReplicaSpec {
    replicas: Option<u32>,
    restart_policy: Name,
    template: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

fn read(source: &Source<'_>, specs: &str, operator: &str) -> Result<WorkloadSummary, FieldError> {
    let Spec { run_policy, launcher_creation_policy } = source.spec()?;
    let Status { conditions } = source.status()?;
    let field = format!("spec.{specs}");
    let specs: BTreeMap<Name, ReplicaSpec> = read_at(&field, &source.spec[specs])?;
    if specs.is_empty() {
        return Err(FieldError::at(field)("needs at least one replica type".into()));
    }
    let has_master = specs.keys().any(|name| name.eq_ignore_ascii_case("master"));
    let role = |(written, spec): (Name, ReplicaSpec)| {
        let name = written.to_lowercase();
        let role = Role::new(&name, format!("{field}.{written}.template"), spec.template, spec.replicas.unwrap_or(1));
        let mut role =
            role.labelled([(OPERATOR, operator), (JOB_NAME, source.name()), (role_label(source.kind), &name)]);
        role.pods.indexed = true;
        let restart_policy = if spec.restart_policy == "Always" { "Always" } else { "Never" };
        set_field(&mut role.template, &["spec", "restartPolicy"], restart_policy);
        match (source.kind, name.as_str()) {
            (Kind::PyTorchJob, "worker") if has_master => role.add("initContainers", container("init", "50m", "10Mi")),
            (Kind::MpiJobV1, "launcher") => {
                let mut delivery = container("kubectl-delivery", "100m", "512Mi");
                delivery["resources"]["requests"]["ephemeral-storage"] = "5Gi".into();
                role.add("initContainers", delivery);
            }
            _ => {}
        }
        role
    };
    let mut roles: Vec<Role> = specs.into_iter().map(role).collect();
    roles.sort_by_key(|role| role.pods.name == "launcher");
    if launcher_creation_policy == "WaitForWorkersReady"
        && let [_, launcher] = &mut roles[..]
    {
        launcher.pods.after_ready = vec![0];
    }
    let holds = |condition| says(&conditions, condition, "True");
    Ok(WorkloadSummary {
        roles,
        outcome: (holds("Succeeded") || holds("Failed")).then(|| !holds("Failed")),
        has_run: holds("Running") || says(&conditions, "Suspended", "False"),
        managed_by: run_policy.managed_by,
        active_deadline_seconds: run_policy.active_deadline_seconds,
        priority_class: run_policy.scheduling_policy.priority_class,
        ..WorkloadSummary::default()
    })
}
