//! What LimitRanges and RuntimeClasses do to the pods that the simulator makes.

use serde_json::{Value, json};

use super::words::*;
use crate::harness::Sim;
use crate::objects::*;

fn limit_range(field: &str, cpus: u32) -> Value {
    object("v1", "LimitRange", "limits").set("spec.limits", json!([{"type": "Container", field: {"cpu": cpus}}]))
}

/// Two gangs of one pod, as bare pods, as Jobs and as suspended Jobs.
fn forms() -> [Value; 3] {
    [pod("w", 0), job("w", 1, 0), queued("w", "q", 1).asking(json!({}))].map(|object| object.sim("replicas", "2"))
}

fn queue() -> Value {
    cluster_queue("q", 0).quota("cpu", &[("any", 100)])
}

#[test]
fn a_limit_range_gives_requests_to_the_pods_of_its_namespace() {
    for workload in forms() {
        let run = |range| cluster([cpu_node("n", 4), queue(), range, workload.clone()]).run().running().len();
        assert_eq!(run(limit_range("defaultRequest", 3)), 1);
        assert_eq!(run(limit_range("defaultRequest", 3).set("metadata.namespace", "other")), 2);
    }
}

#[test]
fn a_limit_range_applies_to_a_trace() {
    let sim = Sim::of_trace("id,submit,duration,gpus\nwide,0,10,1\n");
    assert_eq!(sim.file("range.json", limit_range("default", 100).to_string()).run().waits_for("wide"), "NeverFits");
}

#[test]
fn a_pod_that_would_be_refused_waits_with_the_cause() {
    for workload in forms() {
        let results = roomy([queue(), limit_range("min", 2), workload.cpus(1)]).run();
        assert_eq!(results.waits_for("w-0"), "Invalid");
        results.is_told("w-0", "minimum of 2 cpu in LimitRange limits");
    }
}

#[test]
fn a_saved_pod_has_been_through_the_api_server() {
    let saved = pod("saved", 0).cpus(1).set("metadata.creationTimestamp", "2026-03-01T00:00:00Z");
    assert_eq!(roomy([limit_range("min", 2), saved]).run().running(), ["saved"]);
}

#[test]
fn a_runtime_class_adds_overhead_a_selector_and_tolerations() {
    let class = object("node.k8s.io/v1", "RuntimeClass", "kata").set("overhead.podFixed.cpu", 3).set(
        "scheduling",
        json!({"nodeSelector": {"runtime": "kata"}, "tolerations": [{"key": "kata", "operator": "Exists"}]}),
    );
    let taints = json!([{"key": "kata", "effect": "NoSchedule"}]);
    let nodes = [cpu_node("plain", 8), cpu_node("kata", 4).labelled("runtime", "kata").set("spec.taints", taints)];
    for workload in forms() {
        let objects = [queue(), class.clone(), workload.pod_spec("runtimeClassName", "kata")];
        let results = cluster(nodes.iter().cloned().chain(objects)).run();
        assert_eq!((results.placed("w-0", "node"), results.waits_for("w-1")), (vec!["kata"], "NoFit"));
    }
}

#[test]
fn a_runtime_class_that_the_input_lacks_gives_a_warning() {
    for workload in forms() {
        let results = roomy([queue(), workload.pod_spec("runtimeClassName", "nvidia")]).run();
        results.has_said("runtimeClassName: the input has no RuntimeClass nvidia");
        assert_eq!(results.running(), ["w-0", "w-1"]);
    }
}
