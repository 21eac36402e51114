//! TrainJobs, with the runtimes that Trainer ships.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::storage::{csi_volume, storage_class};
use tutti_testbed::manifests::*;
use tutti_testbed::wait_until;

use crate::platform::{Platform, QUEUE};
use crate::stage::defaults;
use crate::workloads::train_job;

const TORCH: &str = "torch_distributed.yaml";
const TORCHTUNE: &str = "torchtune/llama3_2/llama3_2_1B.yaml";
const DEEPSPEED: &str = "deepspeed_distributed.yaml";

fn group_policy(kind: &str) -> Value {
    json!({"podGroupPolicy": {kind: {}}})
}

fn for_tutti() -> Value {
    json!({"schedulerName": "tutti"})
}

/// Its JobSet makes a claim of the default class.
fn storage_for_torchtune() -> Objects {
    let class =
        storage_class("shared", "disk.example.com").annotation("storageclass.kubernetes.io/is-default-class", "true");
    let volume = csi_volume("models", "shared", "disk.example.com").spec(json!({"capacity": {"storage": "20Gi"}}));
    class.and(volume)
}

#[test]
fn a_train_job_starts_whole_and_leaves_no_quota_behind_under_either_policy() {
    let platform = Platform::with(nodes(2).and(local_queue("default", QUEUE)));
    let _tutti = platform.start_tutti(defaults());
    for (policy, group) in
        [("volcano", volcano_group("volcano", 2)), ("coscheduling", coscheduling_group("coscheduling", 2))]
    {
        let (busy, trainers, job) = (format!("before-{policy}"), format!("{policy}-node"), train_job(policy, 2));
        platform.create(&pod(&busy));
        platform.runs(&busy, 1);
        platform.install_runtime(TORCH, policy, group_policy(policy), for_tutti());
        platform.submit(&job);
        platform.hears(&job, "FailedScheduling", "NoFit: 1 of 2");
        platform.never_had_a_node(&[&trainers]);
        platform.finish(&busy);
        platform.runs(&trainers, 2);
        platform.hears(&job, "Scheduled", "");
        platform.queue_is_charged(16);

        platform.patch(&job, json!({"spec": {"suspend": true}}));
        platform.queue_is_charged(0);
        assert_eq!(platform.get(&job)["spec"]["suspend"], true, "its user paused it");
        platform.patch(&job, json!({"spec": {"suspend": false}}));
        platform.runs(&trainers, 2);
        platform.finish(&trainers);
        platform.reaches(&job, "Complete");
        platform.queue_is_charged(0);
        assert_eq!(platform.get(&group)["spec"]["minMember"], 2, "the PodGroup outlives its job");
    }
}

#[test]
fn torchtunes_initializers_run_first_and_hold_no_gpus() {
    let platform = Platform::with(nodes(2).and(storage_for_torchtune()).and(local_queue("default", QUEUE)));
    let _tutti = platform.start_tutti(defaults());
    platform.install_runtime(TORCHTUNE, "tune", group_policy("volcano"), for_tutti());
    let job = train_job("tune", 2);
    platform.submit(&job);
    let initializers = ["tune-dataset-initializer", "tune-model-initializer"];
    initializers.iter().for_each(|gang| platform.runs(gang, 1));
    assert_eq!(platform.get(&volcano_group("tune", 0))["spec"]["minMember"], 4, "Trainer counts every stage");

    platform.create(&pod("meanwhile"));
    platform.runs("meanwhile", 1);
    initializers.iter().for_each(|gang| platform.finish(gang));
    platform.hears(&job, "FailedScheduling", "NoFit: 1 of 2");
    platform.never_had_a_node(&["tune-node"]);
    platform.finish("meanwhile");
    platform.runs("tune-node", 2);
    platform.queue_is_charged(16);
    platform.finish("tune-node");
    platform.reaches(&job, "Complete");
    platform.queue_is_charged(0);
    platform.nobody_was_evicted();
}

#[test]
fn mpi_workers_start_only_with_room_for_the_launcher_that_follows_them() {
    let platform = Platform::with(nodes(3).and(pod("busy").on_node("node-2")));
    let _tutti = platform.start_tutti(defaults());
    platform.install_runtime(DEEPSPEED, "mpi", group_policy("volcano"), for_tutti());
    let job = train_job("mpi", 3);
    platform.submit(&job);
    platform.hears(&job, "FailedScheduling", "NoFit: 2 of 3");
    platform.create(&pod("rival").pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": "node-2"}})));
    platform.says("rival", "NoFit");
    platform.never_had_a_node(&["mpi-node"]);
    assert!(platform.pods("mpi-launcher").is_empty(), "JobSet makes it only once the workers are ready");

    platform.finish("busy");
    platform.runs("mpi-node", 2);
    platform.runs("mpi-launcher", 1);
    platform.never_had_a_node(&["rival"]);
    platform.finish("mpi-launcher");
    platform.reaches(&job, "Complete");
    platform.runs("rival", 1);
}

#[test]
fn a_preempted_train_job_is_suspended_and_comes_back() {
    let platform = Platform::with(nodes(2).and(workload_priority("high", 9)));
    let _tutti = platform.start_tutti(defaults());
    platform.install_runtime(TORCH, "low", group_policy("volcano"), for_tutti());
    let job = train_job("low", 2).in_local_queue(QUEUE).spec(json!({"suspend": true}));
    platform.submit(&job);
    platform.runs("low-node", 2);

    platform.create(&queued_job("urgent", 1, QUEUE).label("kueue.x-k8s.io/priority-class", "high"));
    platform.runs("urgent", 1);
    platform.hears(&job, "Preempted", "Job default/urgent");
    platform.reaches(&job, "Suspended");
    wait_until("its pods are gone", || platform.pods("low-node").is_empty());
    platform.queue_is_charged(8);

    platform.finish("urgent");
    platform.runs("low-node", 2);
    platform.finish("low-node");
    platform.reaches(&job, "Complete");
    let trainers = platform.get(&object("batch/v1", "Job", "low-node-0"));
    assert_eq!(trainers["status"]["failed"], Value::Null, "its backoffLimit is unspent");
    platform.queue_is_charged(0);
}

#[test]
fn a_queue_label_is_all_that_a_train_job_needs_with_the_webhook() {
    let platform = Platform::with(nodes(2).and(storage_for_torchtune()).and(pod("busy").on_node("node-0")));
    let _tutti = platform.start_tutti_with_webhook(defaults());
    for (file, name) in [(TORCH, "plain"), (TORCHTUNE, "tune")] {
        platform.install_runtime(file, name, json!({}), json!({}));
    }
    let plain = train_job("plain", 2).in_local_queue(QUEUE);
    platform.submit(&plain);
    platform.hears(&plain, "FailedScheduling", "NoFit: 1 of 2");
    assert!(platform.get(&plain)["spec"]["suspend"] == true && platform.pods("plain-node").is_empty());
    platform.finish("busy");
    platform.runs("plain-node", 2);
    platform.queue_is_charged(16);

    let tune = train_job("tune", 2).in_local_queue(QUEUE);
    platform.submit(&tune);
    ["tune-dataset-initializer", "tune-model-initializer"].into_iter().for_each(|gang| platform.finish(gang));
    platform.hears(&tune, "FailedScheduling", "NoFit: 0 of 2");
    platform.finish("plain-node");
    platform.runs("tune-node", 2);
    platform.finish("tune-node");
    [plain, tune].iter().for_each(|job| platform.reaches(job, "Complete"));
    platform.queue_is_charged(0);
    platform.nobody_was_evicted();
}
