//! The imitation of Kubernetes' Job controller.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

#[test]
fn a_job_is_a_gang_of_its_parallelism() {
    let results = Sim::of([pod("first", 1).lasting("30s"), job("train", 2, 8).lasting("1m")]).with("--nodes 2x8").run();
    assert_eq!(results.runs("train"), ["30-90: 2"]);
    assert_eq!(results.placed("train", "pod"), ["train-0", "train-1"]);
}

#[test]
fn further_completions_each_take_the_whole_duration() {
    let tasks = job("tasks", 2, 8).set("spec.completions", 5).set("spec.completionMode", "Indexed").lasting("10s");
    let results = Sim::of([tasks]).with("--nodes 4x8").run();
    assert_eq!(results.runs("tasks"), ["0-10: 2", "10-20: 2", "20-30: 1"]);
    assert_eq!(results.placed("tasks", "pod"), ["tasks-4"]);
    assert_eq!(results.gang("tasks")["finishedAt"], 30);
}

#[test]
fn a_task_that_starts_late_ends_late() {
    let urgent = pod("urgent", 8).at("10s").lasting("3s").set("spec.priority", 1);
    let results =
        Sim::of([job("tasks", 2, 8).set("spec.completions", 4).lasting("10s"), urgent]).with("--nodes 2x8").run();
    assert_eq!(results.runs("tasks"), ["0-10: 2", "10-13: 1", "13-20: 2", "20-23: 1"]);
}

#[test]
fn tasks_run_on_when_a_node_goes_for_good_in_their_first_wave() {
    let tasks = job("tasks", 4, 8).set("spec.completions", 12).lasting("1h");
    let results = Sim::of([node("steady", 8).sim("replicas", "3"), node("spot", 8).sim("fail-at", "30m"), tasks]).run();
    assert_eq!(results.runs("tasks")[..2], ["0-1800: 4", "1800-3600: 3"]);
    assert_eq!(results.gang("tasks")["finishedAt"], 4 * 3600);
}

#[test]
fn a_sweep_that_is_wider_than_the_cluster_fills_it_and_finishes() {
    let results =
        Sim::of([job("tasks", 100, 1).set("spec.completions", 1000).lasting("1h")]).with("--nodes 10x8").run();
    assert_eq!(results.runs("tasks")[0], "0-3600: 80");
    assert_eq!(results.gang("tasks")["finishedAt"], 13 * 3600);
}

fn resource_quota(gpus: u32) -> Value {
    let quota = object("v1", "ResourceQuota", "cap").set("spec.hard", json!({"requests.nvidia.com/gpu": gpus}));
    quota.set("status.used", json!({"requests.nvidia.com/gpu": gpus}))
}

#[test]
fn jobs_take_turns_under_a_resource_quota_which_other_pods_count_toward() {
    let jobs = ["first", "second"].map(|name| job(name, 2, 4).at("1s").lasting("30s"));
    let work = [resource_quota(12), pod("notebook", 4), job("vast", 4, 4).at("1h")];
    let results = Sim::of(work.into_iter().chain(jobs)).with("--nodes 4x8").run();
    assert_eq!([results.runs("first"), results.runs("second")], [["1-31: 2"], ["31-61: 2"]]);
    assert_eq!(results.waits_for("vast"), "NeverFits");
    assert!(results.stdout.contains("ResourceQuota cap"), "{}", results.stdout);
}

#[test]
fn a_sweep_runs_as_many_tasks_as_its_resource_quota_allows() {
    let tasks = job("tasks", 4, 4).set("spec.completions", 6).lasting("10s");
    let results = Sim::of([resource_quota(8), tasks]).with("--nodes 4x8").run();
    assert_eq!(results.gang("tasks")["finishedAt"], 30);
}

#[test]
fn a_job_runs_no_more_pods_than_it_has_completions() {
    let results = Sim::of([
        job("few", 8, 1).set("spec.completions", 2),
        job("queue", 3, 1).set("spec.completions", Value::Null).lasting("10s"),
        job("plain", 0, 1).set("spec.completions", Value::Null).set("spec.parallelism", Value::Null),
    ]);
    let results = results.with("--nodes 2x8").run();
    assert_eq!(["few", "queue", "plain"].map(|name| results.runs(name)), [["0-: 2"], ["0-10: 3"], ["0-: 1"]]);
}

#[test]
fn a_job_that_its_user_suspended_stays_so() {
    let results = Sim::of([job("paused", 2, 1).set("spec.suspend", true)]).with("--nodes 1x8").run();
    assert_eq!(results.waits_for("paused"), "WaitingForPods");
    assert!(results.stdout.contains("suspended"), "{}", results.stdout);
}

#[test]
fn jobs_that_join_a_group_are_one_gang_under_its_name() {
    let joined =
        |job: Value| job.set("spec.template.metadata.annotations", json!({"scheduling.k8s.io/group-name": "mpi"}));
    let input = [
        group("mpi", 3).sim("replicas", "2"),
        joined(job("launcher", 1, 0)),
        joined(job("workers", 2, 4).lasting("1m")),
    ];
    let results = Sim::of(input).with("--nodes 1x8").run();
    assert_eq!(results.names(), ["mpi-0", "mpi-1"]);
    assert_eq!(results.runs("mpi-1"), ["60-120: 3"]);
    assert_eq!(results.placed("mpi-1", "pod"), ["launcher-1-0", "workers-1-0", "workers-1-1"]);
}

#[test]
fn pods_keep_their_template_s_rules_and_labels() {
    let labelled = job("j", 1, 1)
        .set("spec.template.spec.nodeSelector", json!({"kubernetes.io/hostname": "node-2"}))
        .set("spec.template.metadata.labels", json!({"volcano.sh/task-spec": "chief"}));
    let results = Sim::of([labelled]).with("--nodes 4x8").run();
    assert_eq!([results.placed("j", "node"), results.placed("j", "role")], [["node-2"], ["chief"]]);
}

#[test]
fn a_job_s_pod_doesn_t_replace_a_bare_pod_of_the_same_name() {
    let results = Sim::of([pod("j-0", 8).lasting("10s"), job("j", 1, 8).lasting("10s")]).with("--nodes 1x8").run();
    assert_eq!([results.runs("j-0"), results.runs("j")], [["0-10: 1"], ["10-20: 1"]]);
}
