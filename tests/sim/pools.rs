//! Pools that grow and shrink, and what they cost.

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{kueue_queue, pool_flavor, provisioning_check};

use crate::harness::Sim;
use crate::objects::*;

fn pool(name: &str, most: &str) -> Value {
    node(name, 8).set("metadata.labels.pool", name).sim("max-replicas", most).sim("start-up", "6m").sim("price", "10")
}

fn queued(name: &str, pods: u32) -> Value {
    job(name, pods, 8)
        .set("spec.suspend", true)
        .set("metadata.labels", json!({"kueue.x-k8s.io/queue-name": "a"}))
        .lasting("1h")
}

#[test]
fn a_node_is_paid_from_its_order_until_it_has_stood_empty() {
    let work = [job("early", 2, 8).lasting("1h"), job("late", 1, 8).at("2h").lasting("24m")];
    let results = Sim::of([pool("gpu", "4")].into_iter().chain(work)).run();
    assert_eq!([results.runs("early"), results.runs("late")], [["360-3960: 2"], ["7560-9000: 1"]]);
    // Two nodes for 6 + 60 + 10 minutes, and one for 6 + 24.
    let expected = json!([{"name": "gpu", "reserved": 0, "peak": 2, "nodeHours": 3.033333, "cost": 30.333333}]);
    assert_eq!((&results.summary()["pools"], &results.summary()["cost"]), (&expected, &json!(30.333333)));
}

#[test]
fn quota_bounds_a_pool_and_one_without_capacity_gives_way_to_the_next() {
    let queues =
        pool_flavor("spot").and(pool_flavor("other")).and(kueue_queue("a", 0).quota(&[("spot", 16), ("other", 16)]));
    for queues in [queues.clone(), queues.with_check("atomic").and(provisioning_check("atomic"))] {
        let pools = [pool("spot", "9").sim("fail-at", "0s"), pool("other", "9")];
        let results = Sim::of(queues.iter().cloned().chain(pools).chain([queued("j", 2).sim("replicas", "5")])).run();
        let summary = results.summary();
        assert_eq!([&summary["finished"], &summary["pools"][0]["peak"], &summary["pools"][1]["peak"]], [5, 0, 2]);
    }
}

#[test]
fn a_run_ends_though_a_pool_is_too_small_for_a_gang() {
    let queues = pool_flavor("gpu").and(kueue_queue("a", 0).quota(&[("gpu", 64)]));
    let objects = queues.iter().cloned().chain([pool("gpu", "2").sim("scale-down-after", "3h"), queued("wide", 3)]);
    assert!(Sim::of(objects).run().waits_for("wide").contains("NeverFits"));
}

#[test]
fn a_faulty_pool_is_refused_with_its_annotation() {
    for (faulty, words) in [
        (pool("gpu", "2").sim("replicas", "3"), "max-replicas]: must be at least replicas"),
        (pool("gpu", "many"), "max-replicas]: \"many\" is not a whole number"),
        (node("gpu", 8).sim("start-up", "1m"), "start-up]: needs a max-replicas"),
        (pool("gpu", "2").sim("price", "$3"), "price]: \"$3\" is not the price"),
        (pool("gpu", "2").sim("price", "NaN"), "price]: \"NaN\" is not the price"),
    ] {
        Sim::of([faulty, pod("p", 8)]).is_refused_with(words);
    }
}
