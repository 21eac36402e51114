//! What the results say about queues.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

/// Two teams whose LocalQueues are both named `gpu`. Blue has one Job, and red has two that run in turn.
fn namesakes() -> Sim {
    let mut objects = vec![any_flavor()];
    for (name, jobs) in [("blue", "1"), ("red", "2")] {
        let [queue, local] = team(name, 8);
        let job = job("train", 1, 8).set("metadata.labels", json!({"kueue.x-k8s.io/queue-name": "gpu"}));
        objects.extend([
            queue.set("spec.cohortName", name),
            local.set("metadata", json!({"name": "gpu", "namespace": name})),
            job.set("metadata.namespace", name).sim("replicas", jobs).lasting("1h"),
        ]);
    }
    Sim::of(objects).with("--nodes 3x8")
}

fn rows(results: &Value) -> Value {
    let rows = results["queues"].as_array().unwrap().iter();
    rows.map(|row| json!([row["name"], row["gangs"], row["wait"]["max"]])).collect()
}

#[test]
fn teams_whose_local_queues_share_a_name_get_a_row_each() {
    assert_eq!(rows(&namesakes().run().json), json!([["blue/gpu", 1, 0], ["red/gpu", 2, 3600]]));
}

#[test]
fn a_setting_or_a_target_can_name_one_of_them() {
    let raised = namesakes().with("--set quota.red/gpu=16").run();
    assert_eq!(rows(&raised.json), json!([["blue/gpu", 1, 0], ["red/gpu", 2, 0]]));
    namesakes().with("--set quota.gpu=16").is_refused_with("write NAMESPACE/NAME; it has blue/gpu, red/gpu");

    let nodes = |queue: &str| {
        namesakes().asking("size").with(&format!("--within 0s --queue {queue}")).run().json["nodes"].take()
    };
    assert_eq!([nodes("blue/gpu"), nodes("red/gpu"), nodes("gpu")], [json!(3), Value::Null, Value::Null]);
}

#[test]
fn a_quota_that_limits_nothing_gives_a_warning() {
    let sim = |resource: &str| {
        let queue = json!(team("a", 8)).to_string().replace("nvidia.com/gpu", resource);
        Sim::of([any_flavor(), node("n", 8), pod("p", 1)]).file("queue.json", queue)
    };
    sim("credits").run().has_said("ClusterQueue a: no node has credits and no pod asks for it");
    assert_eq!(sim("nvidia.com/gpu").run().stderr, "");
}
