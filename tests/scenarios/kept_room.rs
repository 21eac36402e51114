//! For how long room is kept for pods that are lost. The fault simulation's oracle allows for each of these.

use std::time::Duration;

use serde_json::json;
use tutti::api::Kind;
use tutti::scheduler::{Action, Outcome};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::gang_of;
use crate::queues::{priority, team};
use crate::world::{Fate, World};

/// The queue `a` owns all the nodes, and `hero` has a policy that keeps a crashed hero's room for 10 minutes.
fn cluster_with_policy(node_count: usize) -> World {
    let queues = kueue_queue("a", 8 * node_count as i64).and(kueue_queue("hero", 0)).in_cohort("lab");
    let policy = hero_policy("hero").spec(json!({"holdOnFailure": "10m"}));
    World::new(nodes(node_count).and(flavor(DEFAULT_FLAVOR)).and(queues).and(policy))
}

fn delete_job(world: &mut World, job: &str) {
    world.api.remove(Kind::Job, job);
    for pod in world.api.names(Kind::Pod, |pod| gang_of(pod) == job) {
        world.api.delete_pod(&pod);
    }
    world.settle();
}

/// `first` has lost both its pods, and `second` waits for their nodes.
fn job_between_pods(controller_absent_for: u64) -> World {
    let mut world = World::new(team(2, 16).and(queued_job("first", 2, "a")).and(queued_job("second", 2, "a")));
    world.api.job_controller.absent_until = world.api.now + Duration::from_secs(controller_absent_for);
    for pod in world.bound_pods("first") {
        world.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Failed".into());
    }
    world
}

#[test]
fn a_job_that_has_lost_all_its_pods_keeps_their_room_and_quota_for_the_next() {
    let mut world = job_between_pods(50);
    world.pass(49);
    assert_eq!((world.bound("first"), world.gpus_used("a"), world.is_suspended("second")), (0, 16, true));
    world.pass(1);
    assert_eq!((world.bound("first"), world.is_suspended("second")), (2, true));
}

#[test]
fn it_gives_them_up_if_no_pod_comes() {
    let mut world = job_between_pods(100_000);
    let has_let_go = (0..300).any(|_| {
        world.pass(1);
        !world.is_suspended("second")
    });
    assert!(has_let_go);
}

#[test]
fn a_half_bound_gang_that_loses_a_node_waits_for_its_victim_beyond_its_deadline() {
    let low = priority(pod("low"), 0).pod_spec(json!({"terminationGracePeriodSeconds": 90}));
    let mut world = World::new(nodes(3).and(low));
    let kept_node = world.nodes_of("low")[0].to_owned();
    world.set_fate(|action| match action {
        Action::Bind { pod, .. } if pod.key.name == "train-1" => Fate::Answered(Outcome::Refused("not yet".into())),
        _ => Fate::Performed,
    });
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "high").with(json!({"value": 10}));
    world.create(class.and(volcano_gang("train", 2).spec_of("PodGroup", json!({"priorityClassName": "high"}))));
    world.pass(30);
    world.slow_shutdown = true;
    world.set_fate(|_| Fate::Performed);
    let is_empty = |node: &String| world.api.free_on(node)[0] == 8;
    let lost_node = world.api.names(Kind::Node, |_| true).into_iter().find(is_empty).unwrap();
    world.remove(Kind::Node, &lost_node);
    world.pass(80);
    assert_eq!((world.bound("train"), &world.api.evicted), (1, &vec!["low".to_owned()]));
    world.slow_shutdown = false;
    world.pass(1);
    assert_eq!((world.bound("train"), world.nodes_of("train")[1]), (2, kept_node.as_str()));
}

#[test]
fn a_hero_that_comes_back_packed_more_tightly_gives_up_the_node_that_it_has_left() {
    let mut world = cluster_with_policy(2);
    let others = ["node-0", "node-1"].map(|node| pod(&format!("on-{node}")).gpus(4).foreign().on_node(node));
    world.create(others.into_iter().collect());
    world.create(queued_job("frontier", 2, "hero").gpus(4));
    delete_job(&mut world, "frontier");
    world.remove(Kind::Pod, "on-node-0");
    world.remove(Kind::Pod, "on-node-1");
    world.create(queued_job("next", 1, "a"));
    world.pass(60);
    assert_eq!(world.bound("next"), 0);
    world.create(queued_job("again", 2, "hero").gpus(4));
    world.pass(5);
    let nodes = world.nodes_of("again");
    assert_eq!((nodes[0], world.bound("next")), (nodes[1], 1));
}

#[test]
fn a_smaller_successor_does_not_prolong_the_hold_on_a_crashed_heros_room() {
    let mut world = cluster_with_policy(3);
    world.create(queued_job("frontier", 3, "hero"));
    delete_job(&mut world, "frontier");
    world.create(queued_job("next", 2, "a"));
    world.pass(60);
    assert_eq!(world.bound("next"), 0);
    world.create(queued_job("small", 1, "hero"));
    world.pass(545);
    assert_eq!((world.bound("small"), world.bound("next")), (1, 2));
}

#[test]
fn a_hero_that_has_evicted_keeps_its_turn_against_one_of_a_higher_priority() {
    let mut world = cluster_with_policy(2);
    world.create(queued_job("victim", 2, "a"));
    world.slow_shutdown = true;
    world.create(priority(queued_job("first", 2, "hero"), 0));
    assert_eq!((world.preemptions.len(), world.bound("first")), (1, 0));
    world.create(priority(queued_job("urgent", 2, "hero"), 10));
    world.slow_shutdown = false;
    world.pass(5);
    assert_eq!((world.bound("first"), world.bound("urgent")), (2, 0));
}
