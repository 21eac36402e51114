//! Accelerators are packed and counted under any name.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

/// The small pod must join the 7, or no node is whole when the 6 have ended.
fn packing(resource: &str) -> Sim {
    let objects = json!([
        node("n", 8).sim("replicas", "2"),
        pod("six", 6).lasting("1h"),
        pod("seven", 7).at("1s").lasting("10h"),
        pod("one", 1).at("2s").lasting("10h"),
        pod("whole", 8).at("2h").lasting("1h"),
    ]);
    Sim::new().file("input.json", objects.to_string().replace("nvidia.com/gpu", resource))
}

fn asking(limits: Value) -> Value {
    pod("user", 0).set("spec.containers", json!([{"name": "main", "resources": {"limits": limits}}])).lasting("1h")
}

#[test]
fn another_name_gives_the_same_results() {
    let usual = packing("nvidia.com/gpu").run();
    assert_eq!(usual.runs("whole"), ["7200-10800: 1"]);
    for resource in ["nvidia.com/gpu.shared", "cambricon.com/mlu370", "example.com/zpu"] {
        assert_eq!(packing(resource).run().json, usual.json, "{resource}");
    }
    assert_eq!(packing("example.com/widget").config("accelerators: [example.com/widget]").run().json, usual.json);
    assert_eq!(packing("example.com/widget").with("--set accelerators=[example.com/widget]").run().json, usual.json);
}

#[test]
fn what_nodes_have_beside_their_gpus_is_not_counted() {
    let room = json!({"cpu": 8, "nvidia.com/gpu": 8, "nvidia.com/gpumem": 640_000, "rdma/hca": 1000});
    let user = asking(json!({"nvidia.com/gpu": 2, "nvidia.com/gpumem": 3000, "rdma/hca": 1}));
    let results = Sim::of([node("n", 0).set("status.allocatable", room), user]).run();
    assert_eq!([&results.summary()["gpus"], &results.summary()["gpuUtilization"]], [8.0, 0.25]);
}

#[test]
fn chips_that_are_listed_twice_count_by_the_name_that_is_asked_for() {
    let room = json!({"cpu": 8, "aws.amazon.com/neuron": 16, "aws.amazon.com/neuroncore": 32});
    for (resource, gpus) in [("aws.amazon.com/neuron", 16.0), ("aws.amazon.com/neuroncore", 32.0)] {
        let results =
            Sim::of([node("n", 0).set("status.allocatable", room.clone()), asking(json!({resource: 8}))]).run();
        assert_eq!([&results.summary()["gpus"], &results.summary()["gpuUtilization"]], [gpus, 8.0 / gpus]);
    }
}

#[test]
fn a_device_that_may_be_an_accelerator_gives_a_warning() {
    packing("example.com/widget").run().has_said("configure `accelerators: [example.com/widget]`");
}
