//! Preemption that is neither useless, excessive, missed nor endless.

use serde_json::{Value, json};

use super::words::*;
use crate::objects::*;

fn ranked(name: &str, minimum: u32, class: &str) -> Value {
    group(name, minimum).set("spec.priorityClassName", class)
}

#[test]
fn one_pod_takes_the_place_of_one_elastic_member() {
    let high = pod("high", 0).cpus(1).priority(2).at("10s");
    let results = cluster([cpu_node("n", 6), ranked("low", 1, "p1"), members("low", 6, 0).cpus(1), high]).run();
    assert_eq!(results.runs("low"), ["0-10: 6", "10-: 5"]);
    assert_eq!(results.runs("high"), ["10-: 1"]);
    assert_eq!([&results.gang("low")["preemptions"], &results.gang("low")["restarts"]], [1, 0]);
}

#[test]
fn a_victim_goes_whole_and_starts_over_whole() {
    let high = pod("high", 4).priority(2).at("10s").lasting("20s");
    let results =
        cluster([ranked("low", 2, "p1").lasting("100s"), members("low", 2, 4), high]).with("--nodes 2x4").run();
    assert_eq!(results.runs("low"), ["0-10: 2", "30-130: 2"]);
    assert_eq!([&results.summary()["preemptions"], &results.summary()["restarts"]], [1, 1]);
}

#[test]
fn a_victim_that_a_disruption_budget_protects_is_the_last_choice() {
    let budget = object("policy/v1", "PodDisruptionBudget", "keep")
        .set("spec", json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "served"}}}));
    let young = pod("young", 8).labelled("app", "served").at("50s");
    let objects = [pod("old", 8), young, pod("high", 8).priority(1).at("60s"), budget];
    assert_eq!(cluster(objects[..3].to_vec()).with("--nodes 2x8").run().victims(), ["young"]);
    assert_eq!(cluster(objects).with("--nodes 2x8").run().victims(), ["old"]);
}

#[test]
fn a_preempted_lone_pod_keeps_its_place_in_line() {
    let high = pod("high", 8).priority(1).at("5s").lasting("5s");
    let results = cluster([pod("first", 8).lasting("10s"), pod("second", 8), high]).with("--nodes 1x8").run();
    assert_eq!(results.runs("first"), ["0-5: 1", "10-20: 1"]);
}

#[test]
fn losing_room_that_was_only_held_is_no_preemption() {
    let low = job("low", 1, 8).pod_spec("terminationGracePeriodSeconds", 30);
    let [middle, high] = [("middle", 1, "10s"), ("high", 2, "20s")]
        .map(|(name, priority, at)| job(name, 1, 8).priority(priority).at(at).lasting("10s"));
    let results = cluster([low, middle, high]).with("--nodes 1x8").run();
    assert_eq!([results.runs("high"), results.runs("middle")], [["40-50: 1"], ["50-60: 1"]]);
    assert_eq!((results.victims(), &results.summary()["preemptions"]), (vec!["low"], &json!(1)));
}

#[test]
fn the_configuration_can_turn_preemption_off() {
    let sim = cluster([pod("low", 8), pod("high", 8).priority(1).at("1s")]).with("--nodes 1x8");
    assert_eq!(sim.config("preemption: {enable: false}").run().running(), ["low"]);
}
