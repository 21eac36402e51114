//! What a gang is charged, and from when until when.

use serde_json::{Value, json};

use super::words::*;
use crate::objects::*;

fn cpu_queue(amount: impl Into<Value> + Copy) -> Value {
    cluster_queue("q", 0).quota("cpu", &[("any", amount)])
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
fn a_terminating_victim_keeps_its_quota_until_it_has_gone() {
    for nodes in ["--nodes 1x8", "--nodes 2x8"] {
        let low = queued("low", "q", 8).pod_spec("terminationGracePeriodSeconds", 60);
        let high = queued("high", "q", 8).priority(1).at("10s");
        let results = cluster([cluster_queue("q", 8).preempting_within(), low, high]).with(nodes).run();
        assert_eq!([results.runs("low"), results.runs("high")], [["0-70: 8"], ["70-: 8"]]);
        assert_eq!(results.summary()["preemptions"], 1);
    }
}
