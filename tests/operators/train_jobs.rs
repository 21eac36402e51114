//! TrainJobs under both versions of Trainer.

use serde_json::{Value, json};
use tutti_testbed::manifests::*;
use tutti_testbed::{Operator, stays};

use crate::site::{Site, WORK, soon};
use crate::stage::A_WHILE;
use crate::story::{SIZE, tell};
use crate::workloads::train_job;

const TRAINERS: &str = "work-node";

fn site_with_runtime(trainer: Operator, spec: Value) -> Site {
    let site = Site::new(trainer, nodes(SIZE));
    site.install_runtime("torch_distributed.yaml", WORK, spec, json!({}));
    site
}

fn tell_of_runtime(trainer: Operator, spec: Value) {
    tell(&site_with_runtime(trainer, spec), &train_job(WORK, SIZE), TRAINERS);
}

#[test]
fn a_train_job_stays_whole_on_2_3() {
    tell_of_runtime(Operator::Trainer2_3, json!({}));
}

#[test]
fn a_train_job_stays_whole_on_2_4() {
    tell_of_runtime(Operator::Trainer2_4, json!({}));
}

#[test]
fn a_train_job_with_a_volcano_pod_group_stays_whole_on_2_3() {
    tell_of_runtime(Operator::Trainer2_3, json!({"podGroupPolicy": {"volcano": {}}}));
}

/// This Trainer deletes the PodGroup while the TrainJob is suspended.
#[test]
fn a_train_job_with_a_volcano_pod_group_stays_whole_on_2_4() {
    tell_of_runtime(Operator::Trainer2_4, json!({"podGroupPolicy": {"volcano": {}}}));
}

#[test]
fn a_train_job_whose_patch_names_another_scheduler_is_neither_suspended_nor_renamed() {
    let site = site_with_runtime(Operator::Trainer2_4, json!({}));
    let trainers = json!({"name": "node", "template": {"spec": {"template": {"spec": {"schedulerName": "other"}}}}});
    let patch = json!({
        "manager": "example.com/user",
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [trainers]}}},
    });
    // It is too large, so Tutti would never resume it.
    let job = train_job(WORK, SIZE + 1).spec(json!({"runtimePatches": [patch]}));
    site.enqueue(&job);
    stays("it is not suspended", A_WHILE, || site.get(&job)["spec"]["suspend"] != true);
    soon("it has all its pods", || site.pods(TRAINERS).len() == SIZE + 1);
    site.pods(TRAINERS).iter().for_each(|pod| assert_eq!(pod.0["spec"]["schedulerName"], "other"));
    site.is_left_alone(TRAINERS);
}
