//! Devices that are given out through Dynamic Resource Allocation.

use serde_json::json;
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::*;

use crate::harness::Sim;

/// So many replicas of a node with 8 devices, and the template `all` for those.
fn cluster(count: usize) -> Objects {
    let nodes = node("n").gpus(0).annotation("sim.tutti.dev/replicas", &count.to_string());
    nodes.and(slice("n", 8)).and(device_class(DRIVER)).and(claim_template("all", DRIVER, 8))
}

fn during(objects: Objects, from: u32, seconds: u32) -> Objects {
    objects
        .annotation("sim.tutti.dev/submit-at", &format!("{from}s"))
        .annotation("sim.tutti.dev/duration", &format!("{seconds}s"))
}

fn run(objects: Objects) -> Sim {
    Sim::of(objects.iter().cloned())
}

#[test]
fn replicas_have_their_own_devices_and_a_victim_gets_new_claims() {
    let urgent = during(pod("urgent").claiming("all"), 10, 10).pod_spec(json!({"priority": 9}));
    let results = run(cluster(2).and(during(job("train", 2).claiming("all"), 0, 1000)).and(urgent)).run();
    assert_eq!(results.runs("train"), ["0-10: 2", "20-1020: 2"]);
    assert_eq!(results.summary()["gpus"], 16);
}

#[test]
fn a_trace_asks_for_the_devices_of_a_class_that_backs_no_resource() {
    let trace = "job_id,submission_time,duration,num_gpu\na,0,10,12\nb,0,10,8\nc,0,10,0.5\n";
    let results = run(cluster(2)).file("jobs.csv", trace).run();
    assert_eq!(["a", "b", "c"].map(|job| results.runs(job)), [["0-10: 2"], ["10-20: 1"], ["0-10: 1"]]);
    results.has_said("line 4: the nodes' GPUs are in ResourceSlices");
}

#[test]
fn a_leader_starts_only_with_devices_for_the_workers_that_come_after_it() {
    let template = json!({"spec": pod("any").claiming("all").first()["spec"]});
    let spec = json!({"startupPolicy": "LeaderReady", "leaderWorkerTemplate": {"size": 2, "workerTemplate": template}});
    let set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm").spec(spec);
    let results = run(cluster(2).and(during(pod("busy").claiming("all"), 0, 30)).and(during(set, 10, 100))).run();
    assert_eq!(results.runs("llm-0"), ["30-130: 2"]);
}
