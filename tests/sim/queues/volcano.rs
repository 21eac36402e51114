//! Worked examples of Volcano's minimums, shares and topology. Each pod has one GPU.

use serde_json::{Value, json};

use super::words::*;
use crate::harness::Sim;
use crate::objects::*;

fn gang(name: &str, queue: &str, minimum: u32, pods: u32) -> [Value; 2] {
    [group(name, minimum).set("spec.queue", queue), members(name, pods, 1)]
}

#[test]
fn a_succeeded_member_counts_toward_the_minimum_and_a_failed_one_does_not() {
    let run = |free| {
        let ended =
            |phase: &str| pod(&phase.to_lowercase(), 1).in_group("g").running_on("n").set("status.phase", phase);
        Sim::of([node("n", free), group("g", 4), ended("Succeeded"), ended("Failed"), members("g", 3, 1)]).run()
    };
    assert!(run(2).runs("g").is_empty());
    assert_eq!(run(3).runs("g"), ["0-: 3"]);
}

#[test]
fn a_role_that_is_missing_keeps_the_gang_waiting() {
    let run = |minimum| {
        let group = group("g", minimum).set("spec.minTaskMember", json!({"ps": 1, "worker": 2}));
        Sim::of([node("n", 8), group, members("g", 3, 1).annotated("volcano.sh/task-spec", "worker")]).run()
    };
    assert_eq!(run(3).waits_for("g"), "WaitingForPods");
    assert_eq!(run(2).runs("g"), ["0-: 3"], "roles that add up to more than minMember are ignored");
}

#[test]
fn what_one_queue_does_not_ask_for_is_shared_by_weight() {
    let queues = [("a", 1, 10), ("b", 1, 100), ("c", 2, 100)].into_iter().flat_map(|(name, weight, pods)| {
        [volcano_queue(name).set("spec.weight", weight)].into_iter().chain(gang(name, name, 1, pods))
    });
    let results = Sim::of(queues).with("--nodes 10x10").run();
    assert_eq!(["a", "b", "c"].map(|name| results.placed(name, "pod").len()), [10, 30, 60]);
}

#[test]
fn a_guarantee_is_withheld_while_its_queue_is_idle() {
    let queues = [volcano_queue("a").set("spec.guarantee.resource", json!({GPU: 30})), volcano_queue("b")];
    let results = Sim::of(queues.into_iter().chain(gang("b", "b", 1, 100))).with("--nodes 10x10").run();
    assert_eq!(results.runs("b"), ["0-: 70"]);
}

#[test]
fn two_gangs_that_are_larger_than_their_shares_take_turns() {
    let queues = ["a", "b"].into_iter().flat_map(|name| {
        [volcano_queue(name), group(name, 6).set("spec.queue", name).lasting("100s"), members(name, 6, 1)]
    });
    let results = Sim::of(queues).with("--nodes 1x8").run();
    // In Volcano a share is a cap, and neither ever starts. Tutti lends what is idle.
    assert_eq!([results.runs("a"), results.runs("b")], [["0-100: 6"], ["100-200: 6"]]);
}

#[test]
fn a_queue_reclaims_what_it_deserves_and_no_more() {
    let run = |size, reclaimable: bool| {
        let queue = |name| volcano_queue(name).set("spec.deserved", json!({GPU: 4}));
        Sim::of([
            queue("a").set("spec.reclaimable", reclaimable),
            queue("b"),
            pod("single", 1).annotated("scheduling.volcano.sh/queue-name", "a").sim("replicas", "8"),
            group("new", size).set("spec.queue", "b").at("1s"),
            members("new", size, 1),
        ])
        .with("--nodes 1x8")
        .run()
    };
    let results = run(4, true);
    assert_eq!((results.victims().len(), results.runs("new")), (4, vec!["1-: 4".into()]));
    for results in [run(5, true), run(4, false), run(1, false)] {
        assert_eq!((results.victims().len(), results.runs("new").len()), (0, 0));
    }
}

#[test]
fn a_gang_spans_racks_only_if_it_must_and_may() {
    let run = |size, topology: &Value| {
        let hyper_node = |name, tier: u32, kind, members: &[&str]| {
            let member = |name| json!({"type": kind, "selector": {"exactMatch": {"name": name}}});
            let spec = json!({"tier": tier, "members": members.iter().map(member).collect::<Vec<_>>()});
            object("topology.volcano.sh/v1alpha1", "HyperNode", name).set("spec", spec)
        };
        Sim::of(["a1", "b1", "a2", "b2"].map(|name| node(name, 2)).into_iter().chain([
            hyper_node("a", 1, "Node", &["a1", "a2"]),
            hyper_node("b", 1, "Node", &["b1", "b2"]),
            hyper_node("spine", 2, "HyperNode", &["a", "b"]),
            group("g", size).set("spec.networkTopology", topology.clone()),
            members("g", size, 1),
        ]))
        .run()
    };
    let racks = |size, topology| {
        let mut racks: Vec<_> =
            run(size, topology).placed("g", "node").iter().map(|node| node[..1].to_owned()).collect();
        racks.dedup();
        racks.len()
    };
    let hard = |tier| json!({"mode": "hard", "highestTierAllowed": tier});
    let modes = [hard(1), hard(2), json!({"mode": "soft"})];
    // Volcano only says that it waits. No rack is that large, so Tutti says that it always will.
    assert_eq!(run(6, &modes[0]).waits_for("g"), "NeverFits");
    assert_eq!([racks(6, &modes[1]), racks(6, &modes[2])], [2, 2]);
    assert_eq!(modes.each_ref().map(|mode| racks(4, mode)), [1, 1, 1]);
}
