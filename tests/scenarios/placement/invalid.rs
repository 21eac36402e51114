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

fn bad_regular_expression() -> Objects {
    let broken = hyper_node("spare", 1, json!([{"type": "Node", "selector": {"regexMatch": {"pattern": "spare-("}}}]));
    broken.and(tiered_gang("train", 2, hard(1)))
}

#[test]
fn refusals() {
    let cycle = hyper_node("a", 3, json!([hyper_member("b")])).and(hyper_node("b", 4, json!([hyper_member("a")])));
    let faulty = [
        cycle.and(tiered_gang("train", 2, hard(1))),
        bad_regular_expression(),
        tiered_gang("train", 2, json!({"highestTierName": "leaf"})),
        volcano_gang("train", 2).annotation(REQUIRED, "block"),
        volcano_gang("train", 2).annotation(PREFERRED, "block"),
        volcano_gang("train", 2).annotation(REQUIRED, "rack").annotation(PREFERRED, "zone"),
    ];
    insta::assert_snapshot!(faulty.map(refusal).join("\n"));
}

#[test]
fn a_corrected_regular_expression_lets_the_gang_start() {
    let mut world = World::new(node("spare-0").and(node("spare-1")).and(bad_regular_expression()));
    world.change(Kind::HyperNode, "spare", |world| {
        world["spec"]["members"][0]["selector"]["regexMatch"]["pattern"] = "^spare-".into()
    });
    assert_eq!(world.bound("train"), 2);
}
