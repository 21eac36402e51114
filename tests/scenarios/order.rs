//! Whose turn it is.

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::world::World;

fn strict(objects: Objects) -> World {
    World::configured(json!({"queueing": {"defaultOrder": "StrictFIFO"}}), objects)
}

fn class(name: &str, value: i32) -> Objects {
    object("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}))
}

#[test]
fn priority_comes_first_and_then_age() {
    let mut world = World::new(nodes(1).and(pod("running")).and(pod("old")));
    world.pass(5);
    world.create(pod("new").and(pod("urgent").pod_spec(json!({"priority": 9}))));
    for (ending, next) in [("running", "urgent"), ("urgent", "old"), ("old", "new")] {
        world.finish(ending);
        assert_eq!(world.bound(next), 1, "{next} follows {ending}");
    }
}

#[test]
fn a_volcano_group_has_its_own_priority_and_not_its_pods() {
    let loud = volcano_gang("loud", 1).pod_spec(json!({"priority": 1000}));
    let high = volcano_gang("high", 1).with(json!({"spec": {"priorityClassName": "high"}}));
    let world = World::new(nodes(1).and(class("high", 5)).and(loud).and(high));
    assert_eq!((world.bound("loud"), world.bound("high")), (0, 1));
}

#[test]
fn under_best_effort_a_small_gang_passes_a_blocked_one() {
    let world = World::new(nodes(2).and(pod("running")).and(volcano_gang("big", 2)).and(pod("small")));
    assert_eq!((world.bound("big"), world.bound("small")), (0, 1));
}

#[test]
fn under_strict_order_it_waits_until_the_blocked_one_has_gone() {
    let mut world = strict(nodes(2).and(pod("running")).and(volcano_gang("big", 2)).and(pod("small")));
    assert_eq!((world.code("big"), world.code("small")), ("NoFit".into(), "BehindInQueue".into()));
    assert_eq!(world.condition("small")["reason"], "BehindInQueue", "an autoscaler must not buy nodes for it");
    world.remove(Kind::VolcanoPodGroup, "big");
    assert_eq!(world.bound("small"), 1);
}

#[test]
fn strict_order_holds_within_a_queue_and_yields_to_priority() {
    let mut world = strict(
        nodes(3).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("b", 8)).and(volcano_gang("big", 4)).and(pod("behind")),
    );
    world.create(pod("elsewhere").in_local_queue("b").and(pod("urgent").pod_spec(json!({"priority": 1}))));
    assert_eq!([world.bound("behind"), world.bound("elsewhere"), world.bound("urgent")], [0, 1, 1]);
    assert!(world.says("behind").contains("can never fit"));
}

#[test]
fn a_gang_that_lacks_pods_blocks_nobody() {
    assert_eq!(
        strict(nodes(1).and(volcano_group("early", 2)).and(pod("early").in_volcano_group("early")).and(pod("next")))
            .bound("next"),
        1
    );
}

#[test]
fn gangs_without_a_queue_can_be_rejected() {
    let queued = pod("queued").in_local_queue("a").and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8));
    let mut world =
        World::configured(json!({"queueing": {"unqueued": "Reject"}}), nodes(2).and(pod("stray")).and(queued));
    assert_eq!((world.code("stray"), world.bound("queued")), ("QueueNotFound".into(), 1));
}
