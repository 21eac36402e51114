//! Checkpoints save a victim's work, and so steer the choice of victims.

use serde_json::{Value, json};

use super::words::*;
use crate::objects::*;

fn saving(workload: Value, every: &str) -> Value {
    workload.sim("checkpoint-every", every)
}

/// Bare pods would go last, whatever they lose.
fn owned(object: Value) -> Value {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Run", "name": "run", "uid": "run", "controller": true});
    if object["kind"] == "Pod" { object.set("metadata.ownerReferences", json!([owner])) } else { object }
}

fn urgent(at: &str) -> Value {
    pod("urgent", 8).priority(1).at(at).lasting("10s")
}

#[test]
fn a_victim_goes_on_from_its_last_checkpoint() {
    let results = cluster([saving(job("low", 2, 4).lasting("100s"), "30s"), urgent("70s")]).with("--nodes 1x8").run();
    assert_eq!(results.runs("low"), ["0-70: 2", "80-120: 2"]);
}

#[test]
fn the_victim_is_the_one_with_the_least_work_since_its_start_or_checkpoint() {
    let plain = pod("member", 4).sim("replicas", "2").labelled("kueue.x-k8s.io/pod-group-name", "old");
    let forms = [
        vec![saving(pod("old", 8), "100s")],
        vec![saving(job("old", 2, 4), "100s")],
        vec![saving(job("old", 2, 4).set("spec.completions", 4), "100s")],
        vec![saving(group("old", 2), "100s"), members("old", 2, 4)],
        vec![saving(plain.annotated("kueue.x-k8s.io/pod-group-total-count", "2"), "100s")],
    ];
    for old in forms {
        for (young_since, now, victim) in [("950s", "1010s", "old"), ("1050s", "1090s", "young")] {
            let work = old.iter().cloned().chain([pod("young", 8).at(young_since)]).map(owned);
            let results = cluster(work.chain([urgent(now)])).with("--nodes 2x8").run();
            assert_eq!(results.victims(), [victim], "{old:?}");
        }
    }
}

#[test]
fn checkpoints_neither_prolong_a_run_nor_cost_a_step_each() {
    let results =
        cluster([saving(pod("endless", 8), "1s"), pod("waiting", 8), urgent("3650d")]).with("--nodes 1x8").run();
    assert_eq!(results.summary()["endedAt"], 3650 * 86_400 + 10);
}

#[test]
fn in_a_large_run_frequent_checkpoints_still_make_the_cheapest_victim() {
    let savers = saving(pod("saver", 1), "1s").sim("replicas", "104");
    // Each of these is a decision at which every saver has a new checkpoint.
    let ticks = (1..=100).map(|second| pod(&format!("tick-{second}"), 0).at(&format!("{second}s")).lasting("0s"));
    let others = [savers, pod("young", 8).at("190s"), urgent("200s")];
    let results = cluster(ticks.chain(others)).with("--nodes 14x8").run();
    assert_eq!((results.victims().len(), &results.gang("young")["preemptions"]), (8, &0.into()));
}

#[test]
fn the_work_since_the_last_checkpoint_is_reported_as_lost() {
    let elastic = vec![group("low", 1).lasting("9h"), members("low", 2, 4)];
    for (low, lost) in [
        (vec![job("low", 2, 4).lasting("9h")], 20.0),
        (vec![saving(job("low", 2, 4).lasting("9h"), "1h")], 4.0),
        (vec![saving(job("low", 2, 4).set("spec.completions", 4).lasting("2h"), "20m")], 1.333333),
        (elastic, 20.0),
    ] {
        let sim = cluster(low.into_iter().chain([urgent("2h30m")])).with("--nodes 1x8");
        let results = sim.run();
        assert_eq!([&results.gang("low")["lostGpuHours"], &results.summary()["lostGpuHours"]], [lost; 2]);
        assert_eq!(results.gang("urgent")["lostGpuHours"], 0.0);
        assert!(sim.table().contains("Lost work"));
    }
}

#[test]
fn each_loss_is_counted_once_and_a_member_above_the_minimum_loses_nothing() {
    let again = pod("again", 8).priority(1).at("3h10s").lasting("10s");
    let results = cluster([job("low", 2, 4).lasting("9h"), urgent("1h"), again]).with("--nodes 1x8").run();
    assert_eq!(results.summary()["lostGpuHours"], 24.0);

    let results = cluster([group("low", 1), members("low", 2, 8), urgent("1h")]).with("--nodes 2x8").run();
    assert_eq!((results.victims(), &results.summary()["lostGpuHours"]), (vec!["low"], &0.0.into()));
}
