//! What a gang is charged, and from when until when.

use serde_json::{Value, json};

use super::words::*;
use crate::objects::*;

fn cpu_queue(amount: impl Into<Value> + Copy) -> Value {
    cluster_queue("q", 0).quota("cpu", &[("any", amount)])
}

#[test]
fn a_gang_with_quota_and_no_place_is_charged_nothing() {
    let busy = ["a", "b"].map(|name| [cpu_node(name, 4), pod(name, 0).cpus(3).in_queue("q").running_on(name)]);
    let jobs = [queued("large", "q", 1).cpus(2), queued("small", "q", 1).cpus(1).at("1s").lasting("5s")];
    let results = cluster(busy.into_iter().flatten().chain([cpu_queue(8)]).chain(jobs)).run();
    assert_eq!((results.waits_for("large"), results.runs("small")), ("NoFit", vec!["1-6: 1".into()]));
}

#[test]
fn a_sidecar_counts_on_the_node_and_in_the_queue() {
    let sidecar = json!([{"name": "side", "restartPolicy": "Always", "resources": {"requests": {"cpu": 1}}}]);
    let pods = pod("p", 0).cpus(4).pod_spec("initContainers", sidecar).in_queue("q").sim("replicas", "2");
    for (on_node, in_queue, code) in [(9, 10, "NoFit"), (10, 9, "QuotaExceeded")] {
        let results = cluster([cpu_node("n", on_node), cpu_queue(in_queue), pods.clone()]).run();
        assert_eq!([results.fate("p-0"), results.fate("p-1")], ["Running", code]);
    }
}

#[test]
fn a_limit_comes_before_the_namespace_s_default_request() {
    let range = object("v1", "LimitRange", "defaults")
        .set("spec.limits", json!([{"type": "Container", "defaultRequest": {"cpu": 1}}]));
    let jobs = queued("j", "q", 1).asking(json!({"limits": {"cpu": 3}})).sim("replicas", "2");
    let results = roomy([cpu_queue(4), range, jobs]).run();
    assert_eq!([results.fate("j-0"), results.fate("j-1")], ["Running", "QuotaExceeded"]);
}

#[test]
fn huge_quantities_do_not_wrap() {
    assert_eq!(roomy([cpu_queue("1E"), pod("p", 0).cpus("500m").in_queue("q")]).run().running(), ["p"]);

    let results = cluster([
        node("n", 0).set("status.allocatable.memory", "4Ei").sim("replicas", "4"),
        cluster_queue("q", 0).quota("memory", &[("any", "8Gi")]),
        queued("huge", "q", 4).asking(json!({"requests": {"memory": "4Ei"}})),
    ]);
    assert_eq!(results.run().waits_for("huge"), "NeverFits");
}

#[test]
fn a_terminating_victim_keeps_its_quota_until_it_has_gone() {
    for nodes in ["--nodes 1x8", "--nodes 2x8"] {
        let low = queued("low", "q", 8).pod_spec("terminationGracePeriodSeconds", 60);
        let high = queued("high", "q", 8).priority(1).at("10s");
        let results = cluster([cluster_queue("q", 8).preempting_within(), low, high]).with(nodes).run();
        assert_eq!([results.runs("low"), results.runs("high")], [["0-70: 8"], ["70-: 8"]]);
        assert_eq!(results.summary()["preemptions"], 1);
    }
}

#[test]
fn finished_pods_are_charged_nothing_whether_they_remain_or_go() {
    // Its last pod is gated, which keeps the four that succeeded in the cluster.
    let gated = pod("late", 0).in_group("done").pod_spec("schedulingGates", json!([{"name": "later"}]));
    let succeeded = members("done", 4, 0).cpus(1).running_on("node-0").set("status.phase", "Succeeded");
    let jobs = queued("j", "q", 4).cpus(1).lasting("50s").sim("replicas", "3");
    let results = roomy([cpu_queue(4), group("done", 4).in_queue("q"), succeeded, gated, jobs]).run();
    assert_eq!(["j-0", "j-1", "j-2"].map(|name| results.runs(name)), [["0-50: 4"], ["50-100: 4"], ["100-150: 4"]]);
}

#[test]
fn what_the_pods_ask_for_counts_and_not_what_their_group_declares() {
    let group = group("g", 2).set("spec.queue", "q").set("spec.minResources.cpu", 2);
    let results = roomy([volcano_queue("q").set("spec.capability.cpu", 8), group, members("g", 2, 0).cpus(6)]).run();
    assert_eq!((results.waits_for("g"), results.runs("g").len()), ("NeverFits", 0));
    results.is_told("g", "12");
}
