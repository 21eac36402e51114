//! A rule that can't be understood stops its own gang, with the cause, and no other.

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use super::objects::*;
use crate::world::World;

fn refusal(objects: Objects) -> String {
    let mut world = World::new(racks(&[2, 2]).and(objects).and(volcano_gang("plain", 2)));
    assert_eq!((world.bound("train"), world.bound("plain")), (0, 2));
    world.says("train")
}

#[test]
fn a_cycle_of_hyper_nodes() {
    let cycle = hyper_node("a", 3, json!([hyper_member("b")])).and(hyper_node("b", 4, json!([hyper_member("a")])));
    assert_eq!(
        refusal(cycle.and(tiered_gang("train", 2, hard(1)))),
        "Invalid: its networkTopology can't be used, because these HyperNodes are members of each other, in a \
         cycle: a, b. An administrator must correct that."
    );
}

#[test]
fn a_bad_regular_expression_until_it_is_corrected() {
    let broken = hyper_node("spare", 1, json!([{"type": "Node", "selector": {"regexMatch": {"pattern": "spare-("}}}]));
    let objects = broken.and(tiered_gang("train", 2, hard(1)));
    assert_eq!(
        refusal(objects.clone()),
        "Invalid: its networkTopology can't be used, because HyperNode spare: \"spare-(\" is not a regular \
         expression (unclosed group). An administrator must correct that."
    );
    let mut world = World::new(node("spare-0").and(node("spare-1")).and(objects));
    world.change(Kind::HyperNode, "spare", |world| {
        world["spec"]["members"][0]["selector"]["regexMatch"]["pattern"] = "^spare-".into()
    });
    assert_eq!(world.bound("train"), 2);
}

#[test]
fn an_unknown_tier_name() {
    assert_eq!(
        refusal(tiered_gang("train", 2, json!({"highestTierName": "leaf"}))),
        "Invalid: no HyperNode has tierName \"leaf\". Use one of: rack."
    );
}

#[test]
fn an_unknown_level() {
    for gang in [REQUIRED, PREFERRED].map(|how| volcano_gang("train", 2).annotation(how, "block")) {
        assert_eq!(
            refusal(gang),
            "Invalid: no Topology has the level \"block\". Use one of: kubernetes.io/hostname, rack, zone."
        );
    }
}

#[test]
fn annotations_that_contradict_each_other() {
    assert_eq!(
        refusal(volcano_gang("train", 2).annotation(REQUIRED, "rack").annotation(PREFERRED, "zone")),
        "Invalid: in the annotations kueue.x-k8s.io/*, only one of podset-required-topology, -preferred-topology \
         and -unconstrained-topology may be set."
    );
}
