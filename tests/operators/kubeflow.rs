//! The jobs of the training operator and of the MPI operator.

use serde_json::{Value, json};
use tutti_testbed::Operator;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::platform::QUEUE;
use crate::site::{Site, WORK, soon, template};
use crate::story::has_not_failed;
use crate::story::{SIZE, tell, tell_under};

fn replicas(count: usize, container: &str) -> Value {
    json!({"replicas": count, "restartPolicy": "Never", "template": template(container)})
}

fn with_workers(leader: &str, container: &str) -> Value {
    json!({leader: replicas(1, container), "Worker": replicas(SIZE - 1, container)})
}

fn training_job(kind: &str, field: &str, roles: Value) -> Objects {
    object("kubeflow.org/v1", kind, WORK).spec(json!({field: roles}))
}

fn pytorch_job() -> Objects {
    training_job("PyTorchJob", "pytorchReplicaSpecs", with_workers("Master", "pytorch"))
}

fn mpi_job(launcher_creation_policy: &str) -> Objects {
    let roles = with_workers("Launcher", "mpi");
    object("kubeflow.org/v2beta1", "MPIJob", WORK)
        .spec(json!({"launcherCreationPolicy": launcher_creation_policy, "mpiReplicaSpecs": roles}))
}

#[test]
fn a_pytorch_job_stays_whole() {
    tell_under(Operator::Training, &pytorch_job());
}

#[test]
fn a_pytorch_job_stays_whole_when_its_operator_expects_volcano() {
    tell_under(Operator::TrainingForVolcano, &pytorch_job());
}

#[test]
fn a_pytorch_job_that_is_written_for_volcano_is_paused_without_failing() {
    let settings = json!({"schedulerNames": ["tutti", "volcano"]});
    let (site, job) = (Site::configured(Operator::TrainingForVolcano, nodes(SIZE), settings), pytorch_job());
    site.create(&job);
    site.running(WORK, SIZE);
    site.command("pause", "pytorchjob/work");
    soon("its pods are gone", || site.pods(WORK).is_empty());
    site.command("resume", "pytorchjob/work");
    site.running(WORK, SIZE);
    has_not_failed(&site.get(&job));
}

#[test]
fn a_tf_job_stays_whole() {
    tell_under(Operator::Training, &training_job("TFJob", "tfReplicaSpecs", with_workers("PS", "tensorflow")));
}

#[test]
fn an_xgboost_job_stays_whole() {
    tell_under(Operator::Training, &training_job("XGBoostJob", "xgbReplicaSpecs", with_workers("Master", "xgboost")));
}

#[test]
fn a_paddle_job_stays_whole() {
    tell_under(Operator::Training, &training_job("PaddleJob", "paddleReplicaSpecs", with_workers("Master", "paddle")));
}

#[test]
fn a_jax_job_stays_whole() {
    let roles = json!({"Worker": replicas(SIZE, "jax")});
    tell_under(Operator::Training, &training_job("JAXJob", "jaxReplicaSpecs", roles));
}

#[test]
fn an_mpi_job_v1_stays_whole() {
    // The operator gives the launcher an init container that asks for it.
    const DISK: &str = "ephemeral-storage";
    let room = json!({"status": {"capacity": {DISK: "1Ti"}, "allocatable": {DISK: "1Ti"}}});
    let site = Site::new(Operator::Training, nodes(SIZE).with(room));
    let mut queue = cluster_queue(QUEUE, 100).first().clone();
    let group = &mut queue["spec"]["resourceGroups"][0];
    group["coveredResources"].as_array_mut().unwrap().push(DISK.into());
    group["flavors"][0]["resources"].as_array_mut().unwrap().push(json!({"name": DISK, "nominalQuota": "1Ti"}));
    site.change_queue(&queue.into());
    tell(&site, &training_job("MPIJob", "mpiReplicaSpecs", with_workers("Launcher", "mpi")), WORK);
}

#[test]
fn an_mpi_job_v2beta1_stays_whole() {
    tell_under(Operator::Mpi, &mpi_job("AtStartup"));
}

#[test]
fn an_mpi_job_v2beta1_stays_whole_though_its_launcher_follows_the_workers() {
    tell_under(Operator::Mpi, &mpi_job("WaitForWorkersReady"));
}
