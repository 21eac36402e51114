//! The table and the JSON.

use serde_json::json;

use crate::harness::Sim;
use crate::objects::*;

/// More work than two nodes can take as it comes.
fn busy_trace(jobs: u32) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let row = |job| format!("j{job},{},{},{}\n", job * 20, random.u32(1..200), random.u32(0..=12));
    format!("id,submit,duration,gpus\n{}", (0..jobs).map(row).collect::<String>())
}

#[test]
fn json_has_the_documented_fields() {
    let group = group("train", 1).set("spec.queue", "a").lasting("1m");
    let worker = pod("train-0", 8).in_group("train").annotated("volcano.sh/task-spec", "worker");
    let queue = json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "a"}});
    let results =
        Sim::of([node("n3", 8).sim("fail-at", "1h"), pod("first", 4).lasting("30.5s"), queue, group, worker]).run();
    let summary = json!({
        "gangs": 2, "finished": 2, "running": 0, "pending": 0, "unsubmitted": 0, "timedOut": 0, "preemptions": 0,
        "restarts": 0, "lostGpuHours": 0.0, "meanWait": 15.25, "makespan": 90.5, "endedAt": 90.5,
        "gpuUtilization": 0.831492, "fragmentation": 0.168508, "nodes": 1, "gpus": 8, "gpuHours": 0.167222,
        "wait": {"p50": 0, "p90": 30.5, "p95": 30.5, "p99": 30.5, "max": 30.5}, "waitedFor": {"NoFit": 30.5},
    });
    assert_eq!(results.summary(), &summary);
    let train = json!({
        "namespace": "default", "name": "train", "queue": "a", "state": "Finished",
        "submittedAt": 0, "startedAt": 30.5, "finishedAt": 90.5, "preemptions": 0, "restarts": 0,
        "lostGpuHours": 0.0, "waitedFor": {"NoFit": 30.5}, "reason": null,
        "runs": [{"start": 30.5, "end": 90.5, "placements": [{"pod": "train-0", "role": "worker", "node": "n3"}]}],
    });
    assert_eq!(results.gang("train"), &train);
}

#[test]
fn what_has_not_happened_is_null() {
    let results = Sim::of([pod("p", 16)]).with("--nodes 1x8").run();
    let (summary, gang) = (results.summary(), results.gang("p"));
    for field in [summary.get("meanWait"), summary.get("makespan"), gang.get("startedAt"), gang.get("finishedAt")] {
        assert_eq!(field, Some(&json!(null)));
    }
    assert!(gang["reason"]["message"].as_str().unwrap().starts_with("NeverFits: "));
}

#[test]
fn endless_work_uses_its_gpus_until_the_end_of_the_run() {
    let utilization =
        |at: &str, flags: &str| Sim::of([pod("p", 4).at(at)]).with(flags).run().summary()["gpuUtilization"].clone();
    assert_eq!(utilization("0s", "--nodes 1x8"), 0.5);
    assert_eq!(utilization("30m", "--nodes 1x8 --until 1h"), 0.25);
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let flaky = node("flaky", 8).sim("replicas", "3").down("1000s", "1500s");
    let sim = Sim::of_trace(busy_trace(300)).file("nodes.json", flaky.to_string()).with("--until 4000s");
    let first = sim.run();
    assert_ne!(first.summary()["restarts"], 0);
    assert_eq!(sim.run().stdout, first.stdout);
}

#[test]
fn a_long_table_shows_pending_gangs_first_and_says_how_to_get_the_rest() {
    let table = Sim::of_trace(busy_trace(200) + "huge,4000,1,64\n").table();
    assert!(table.lines().nth(1).unwrap().starts_with("huge "), "{table}");
    assert!(table.contains("For all 201, use -o json.") && table.contains("201: 200 finished"), "{table}");
    assert!(table.lines().count() < 50, "{table}");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let name = "a\u{1b}[2J\u{9b}\n\u{202e}b";
    let sim = Sim::new()
        .file("a.json", json!([pod(name, 1).in_group(name), other("v1", name)]).to_string())
        .with("--nodes 1x8");
    let results = sim.run();
    assert_eq!(results.names(), [name]);
    for text in [sim.table(), results.stdout, results.stderr] {
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    Sim::new().file("a.json", pod(name, 1).lasting(name).to_string()).is_refused_with("a\\u{1b}[2J");
}

#[test]
fn a_reader_that_has_gone_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Sim::of_trace(busy_trace(5)).command().stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]));
}
