//! Quota and preemption, with the real Job controller and the real admission of pods.

use std::time::Duration;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{stays, wait_for, wait_until};

use crate::stage::{A_WHILE, Stage, defaults, impatient};

fn team(node_count: usize, gpus: i64) -> Objects {
    let policy = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    let queue = kueue_queue("a", gpus).spec_of("ClusterQueue", policy);
    nodes(node_count).and(flavor(DEFAULT_FLAVOR)).and(queue).and(workload_priority("high", 9))
}

fn urgent(size: usize) -> Objects {
    queued_job("urgent", size, "a").label("kueue.x-k8s.io/priority-class", "high")
}

fn event(stage: &Stage, job: &str, reason: &str, words: &str) -> String {
    let find = || stage.told("Job", job, reason).into_iter().find(|message| message.contains(words));
    wait_for(&format!("Job {job} has a {reason} Event with {words:?}"), find)
}

fn is_suspended(stage: &Stage, job: &Objects) -> bool {
    stage.get(job)["spec"]["suspend"] == true
}

#[test]
fn a_victim_returns_after_a_kill_in_mid_preemption_with_its_backoff_limit_unspent() {
    let stage = Stage::new();
    let tutti = stage.start_tutti(defaults());
    let victim = queued_job("victim", 2, "a");
    stage.create(&team(2, 16).and(victim.clone()));
    stage.runs("victim", 2);
    stage.kubelets().set_shutdown_time(Duration::from_secs(4));
    stage.create(&urgent(1));
    event(&stage, "victim", "Preempted", "Job default/urgent");
    drop(tutti);

    let _tutti = stage.start_tutti(defaults());
    stage.runs("urgent", 1);
    assert!(is_suspended(&stage, &victim));
    stage.finish("urgent");
    stage.runs("victim", 2);
    assert_eq!(stage.get(&victim)["status"]["failed"], Value::Null);
}

#[test]
fn a_template_is_charged_as_the_api_server_makes_its_pods() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(defaults());
    let resources = json!([{"name": "cpu", "nominalQuota": "7"}]);
    let groups = json!([{"coveredResources": ["cpu"], "flavors": [{"name": DEFAULT_FLAVOR, "resources": resources}]}]);
    let range = object("v1", "LimitRange", "range")
        .spec(json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}));
    let class = object("node.k8s.io/v1", "RuntimeClass", "sandbox")
        .with(json!({"handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}}));
    stage.create(&team(1, 0).spec_of("ClusterQueue", json!({"resourceGroups": groups})).and(range).and(class));

    let containers =
        json!([{"name": "main", "image": "x", "resources": {"limits": {"cpu": "2"}}}, {"name": "side", "image": "x"}]);
    let job =
        |name| queued_job(name, 1, "a").pod_spec(json!({"runtimeClassName": "sandbox", "containers": containers}));
    stage.create(&job("first"));
    stage.runs("first", 1);
    stage.create(&job("second"));
    event(&stage, "second", "FailedScheduling", "asks for 4 cpu of flavor default, and ClusterQueue a has 3 left");
}

#[test]
fn a_job_whose_pods_are_refused_gives_up_its_hold() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(impatient());
    let refused = queued_job("refused", 1, "a").pod_spec(json!({"priorityClassName": "missing"}));
    stage.create(&team(1, 8).and(refused.clone()));
    event(&stage, "refused", "HoldExpired", "made no pods in 2s");
    wait_until("the Job is suspended again", || is_suspended(&stage, &refused));
    stage.create(&queued_job("next", 1, "a"));
    stage.runs("next", 1);
}

#[test]
fn partial_admission_lowers_an_indexed_job_and_preemption_restores_it() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(defaults());
    let flexible = (queued_job("flexible", 4, "a").spec(json!({"completionMode": "Indexed"})))
        .annotation("kueue.x-k8s.io/job-min-parallelism", "2")
        .annotation("kueue.x-k8s.io/job-completions-equal-parallelism", "true");
    let size = || ["parallelism", "completions"].map(|field| stage.get(&flexible)["spec"][field].as_u64());
    stage.create(&team(4, 24).and(flexible.clone()));
    stage.runs("flexible", 3);
    assert_eq!(size(), [Some(3); 2]);
    stage.create(&urgent(2));
    stage.runs("urgent", 2);
    assert_eq!(size(), [Some(4); 2]);
}

#[test]
fn a_job_is_stopped_for_good_when_its_time_is_up() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(defaults());
    let limited = queued_job("limited", 1, "a").label("kueue.x-k8s.io/max-exec-time-seconds", "3");
    stage.create(&team(1, 8).and(limited.clone()));
    event(&stage, "limited", "TimeUp", "maximum of 3s");
    stage.runs("limited", 0);
    stays("the Job stays suspended", A_WHILE, || is_suspended(&stage, &limited));
    assert_eq!(stage.kubelets().ever_bound("limited"), 1);
}

#[test]
fn a_bare_victim_is_marked_as_preempted_and_only_the_surplus_goes() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(defaults());
    stage.kubelets().set_shutdown_time(Duration::from_secs(3));
    let elastic = volcano_group("elastic", 1).and(pods("elastic", 2).in_volcano_group("elastic")).in_volcano_queue("x");
    stage.create(&nodes(2).and(volcano_queue("x")).and(volcano_queue("y")).and(elastic));
    stage.runs("elastic", 2);
    stage.create(&volcano_gang("owner", 1).in_volcano_queue("y"));
    stage.says("owner", "AwaitingPreemption");
    let reasons = "jsonpath={.items[*].status.conditions[?(@.type==\"DisruptionTarget\")].reason}";
    assert_eq!(stage.kubectl(&["get", "pods", "-o", reasons]).trim(), "PreemptionByScheduler");
    stage.runs("owner", 1);
    assert_eq!(stage.kubelets().evicted().len(), 1);
}
