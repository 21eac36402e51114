//! This version takes over a cluster from the last release.
//!
//! `released.jsonl` is every object of a real API server, just after Tutti 0.1.0 was stopped there. Its eight nodes have
//! 8 GPUs each, and each pod fills one.
//!
//! | Job | Pods | State |
//! |---|---|---|
//! | `train`, `urgent` | 2 each | Running |
//! | `small` | 1 | Running, with a notice of an hour |
//! | `sweep` | 2 of 5 completions | One has succeeded, and two run, with that notice |
//! | `brief` | 1 | Complete. Its node is idle, and held. |
//! | `preempted` | 2 | Suspended for `urgent` |
//! | `queued`, `queued-sweep` | 2, and 2 of 4 completions | Suspended, and never admitted |
//! | `single` | 1 | Not suspended, with a pod that waits |
//! | `frontier` | 4 | The hero, for which four nodes are held |

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use regex::{Captures, Regex};
use serde_json::{Value, json};
use tutti::api::{EVICT_AT, HOLD, parse_time};
use tutti::model::Time;
use tutti::model::format_time;
use tutti_testbed::manifests::job;
use tutti_testbed::manifests::queues::{hero_policy, queued_job};
use tutti_testbed::{Condition, Pod, stays, text, wait_until};

use crate::stage::Stage;

const RECORDED_AT: i64 = 1_798_730_050;
const PODS: &str = "/api/v1/pods";
const JOBS: &str = "/apis/batch/v1/jobs";

/// With every time moved on, as if they had been saved just now. Annotations and the plan's id have Unix seconds.
fn released_objects() -> Vec<Value> {
    let age = UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed() - RECORDED_AT;
    let times = Regex::new(r"(?<date>\d{4}-\d\d-\d\dT[\d:]{8}Z)|\b(?<seconds>\d{10})\b").unwrap();
    let moved = times.replace_all(include_str!("released.jsonl"), |time: &Captures| match time.name("date") {
        Some(date) => format_time(Time(parse_time(date.as_str()).unwrap().0 + age * 1000)),
        None => (time["seconds"].parse::<i64>().unwrap() + age).to_string(),
    });
    moved.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn running_pods(stage: &Stage) -> Vec<Pod> {
    let pods = stage.api().list(PODS).unwrap().into_iter().map(Pod);
    pods.filter(|pod| pod.is_placed() && pod.phase() == "Running").collect()
}

/// Each running pod, and when it is to be evicted.
fn notices(stage: &Stage) -> Vec<(String, Option<Time>)> {
    let evict_at =
        |pod: &Pod| pod.0["metadata"]["annotations"][EVICT_AT].as_str().map(|time| parse_time(time).unwrap());
    running_pods(stage).iter().map(|pod| (pod.name().to_owned(), evict_at(pod))).collect()
}

fn held_nodes(stage: &Stage) -> BTreeSet<String> {
    let nodes = stage.api().list("/api/v1/nodes").unwrap();
    let held = nodes.iter().filter(|node| node["metadata"]["annotations"][HOLD].is_string());
    held.map(|node| text(&node["metadata"]["name"]).to_owned()).collect()
}

#[test]
fn queued_jobs_and_a_hero_in_mid_drain_are_taken_over_and_nobody_is_evicted() {
    let mut stage = Stage::new();
    stage.import(&released_objects());
    let notices_before = notices(&stage);
    let held_before = held_nodes(&stage);
    assert_eq!(notices_before.len(), 7);
    assert_eq!(notices_before.iter().filter(|(_, evict_at)| evict_at.is_some()).count(), 3);
    assert_eq!(held_before.len(), 4);

    // Whatever it took for a partial gang would be rolled back within the test.
    let _tutti = stage.start_tutti(json!({"gangs": {"completeWithin": "5s"}}));
    let newcomer = queued_job("newcomer", 99, "a");
    stage.create(&newcomer);
    wait_until("the new scheduler has judged a Job", || !stage.told("Job", "newcomer", "FailedScheduling").is_empty());
    stage.delete(&newcomer);
    stays("the same pods run, with the same notices", Duration::from_secs(8), || notices(&stage) == notices_before);
    assert_eq!(held_nodes(&stage), held_before);
    stage.has_status(&hero_policy("hero"), json!({"phase": "Draining"}));
    assert_eq!(stage.get(&job("preempted", 2))["spec"]["suspend"], true);

    stage.finish("small");
    stage.finish("sweep");
    stage.runs("frontier", 4);
    let hero_nodes = stage.placed("frontier").into_iter().map(|pod| pod.node().unwrap().to_owned());
    assert_eq!(hero_nodes.collect::<BTreeSet<_>>(), held_before);

    let is_complete = |job: &Value| Condition::of(job, "Complete").is_some();
    wait_until("every Job is complete", || {
        let gangs: BTreeSet<_> = running_pods(&stage).iter().map(|pod| pod.gang().to_owned()).collect();
        for gang in gangs {
            stage.finish(&gang);
        }
        stage.api().list(JOBS).unwrap().iter().all(is_complete)
    });
    stage.nobody_was_evicted();
    for job in stage.api().list(JOBS).unwrap() {
        assert_eq!(job["status"]["failed"].as_u64().unwrap_or(0), 0, "{job}");
    }
    wait_until("no node is held", || held_nodes(&stage).is_empty());
}
