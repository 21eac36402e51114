//! What `values-reana.yaml` claims, played in the simulator.

use serde_json::{Value, json};
use tutti_testbed::Helm;
use tutti_testbed::manifests::{Objects, job, node};

use super::{chart, preset, render, simulate};

/// More than the node has pod slots.
const WORKFLOWS: usize = 120;

/// A one-pod Job, as REANA makes them. Without a duration it never ends.
fn reana_job(name: &str, queue: &str, resources: Value) -> Objects {
    let containers = json!([{"name": "job", "image": "reana", "resources": resources}]);
    job(name, 1).in_local_queue(queue).pod_spec(json!({"containers": containers}))
}

/// Workflow pods that stay, as they do while their steps wait.
fn workflows(count: usize) -> Objects {
    reana_job("workflow", "local-queue-batch", json!({})).annotation("sim.tutti.dev/replicas", &count.to_string())
}

fn step(name: &str, memory: &str) -> Objects {
    reana_job(name, "local-queue-job", json!({"limits": {"memory": memory}}))
        .annotation("sim.tutti.dev/submit-at", "1m")
}

fn play(flags: &[&str], work: Objects) -> Value {
    let helm = Helm::without_cluster().unwrap();
    let rendered = render(&helm, &chart(), &[&[preset("reana").as_str()], flags].concat());
    simulate(&helm, &rendered, &node("only").and(work))
}

fn gang<'a>(results: &'a Value, name: &str) -> &'a Value {
    results["gangs"].as_array().unwrap().iter().find(|gang| gang["name"] == name).unwrap()
}

#[test]
fn workflow_pods_leave_room_for_their_steps() {
    let work = || workflows(WORKFLOWS).and(step("step", "4Gi"));
    let capped = play(&[], work());
    assert_eq!(gang(&capped, "step")["startedAt"], 60);
    assert_eq!(gang(&capped, "workflow-29")["state"], "Running");
    assert_eq!(gang(&capped, "workflow-30")["startedAt"], Value::Null);

    let uncapped = play(&["--set=clusterQueues.reana-workflows.quota.pods=1000"], work());
    assert_eq!(gang(&uncapped, "step")["startedAt"], Value::Null);
}

#[test]
fn workflow_pods_that_have_requests_need_a_quota_for_those() {
    let work = || workflows(30).cpus(32).and(step("step", "4Gi").cpus(32));
    assert_eq!(gang(&play(&[], work()), "step")["startedAt"], Value::Null);
    assert_eq!(gang(&play(&["--set=clusterQueues.reana-workflows.quota.cpu=64"], work()), "step")["startedAt"], 60);
}

#[test]
fn nothing_is_evicted_and_a_step_that_cannot_start_is_failed() {
    let flags = [
        "--set=priorityClasses.urgent.value=1000",
        "--set=clusterQueues.reana-steps.preemption.withinClusterQueue=LowerPriority",
    ];
    let late = step("urgent", "1Ti").pod_spec(json!({"priorityClassName": "urgent"}));
    let late = late.annotation("sim.tutti.dev/submit-at", "2m");
    let results = play(&flags, workflows(2).and(step("resident", "1Ti")).and(step("huge", "2Ti")).and(late));
    assert_eq!(results["summary"]["preemptions"], 0);
    let outcome = |name| ["/startedAt", "/finishedAt", "/reason/code"].map(|field| gang(&results, name).pointer(field));
    assert_eq!(json!(outcome("resident")), json!([60, null, null]));
    assert_eq!(json!(outcome("huge")), json!([null, 60 + 10, "NeverFits"]));
    assert_eq!(json!(outcome("urgent")), json!([null, 120 + 12 * 3600, "NoFit"]));
}
