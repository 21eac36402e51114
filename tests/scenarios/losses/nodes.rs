//! Nodes that are deleted, stop answering, or come back.

use super::*;

fn set_unreachable(world: &mut World, node: &str, is_so: bool) {
    let taints =
        ["NoSchedule", "NoExecute"].map(|effect| json!({"key": "node.kubernetes.io/unreachable", "effect": effect}));
    world.change(Kind::Node, node, |node| node["spec"]["taints"] = if is_so { json!(taints) } else { json!([]) });
}

/// Its pod is evicted, and no kubelet is there to end it.
fn lose_contact(world: &mut World, node: &str) -> String {
    let member = world.member_on(node);
    set_unreachable(world, node, true);
    world.pass(300);
    assert_eq!(world.bound("train"), 3, "a taint alone ends nothing");
    world.slow_shutdown = true;
    world.api.delete_pod(&member);
    world.settle();
    member
}

#[test]
fn room_and_quota_are_held_for_a_replacement_against_older_gangs() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 3);
        world.create(pod("rival").and(way.queued_pod("q", "colleague")));
        world.pass(3600);
        world.end_pod(&world.member_on("node-1"), "Failed");
        way.midway(&mut world);
        world.pass(59);
        world.add_replacement(way);
        world.pass(600);
        assert_eq!(["train", "rival", "colleague"].map(|gang| world.bound(gang)), [3, 0, 0]);
    });
}

#[test]
fn a_deleted_nodes_member_is_replaced_elsewhere_or_else_the_gang_is_released_and_starts_again_whole() {
    each_way_with_queues(&FORMS, |way| {
        for has_spare in [true, false] {
            let mut world = started(way, 3 + usize::from(has_spare));
            let member = world.member_on("node-1");
            world.remove(Kind::Node, "node-1");
            // The garbage collector takes its time.
            world.pass(45);
            world.remove(Kind::Pod, &member);
            world.add_replacement(way);
            way.midway(&mut world);
            world.pass(59);
            assert_eq!(world.bound("train"), 2 + usize::from(has_spare));
            world.pass(1);
            if !has_spare {
                world.was_released(way, &["replacement", "found no place in 1m", "2 of 3"]);
                world.create(node("new"));
                // Of bare pods, one replacement waits already.
                world.make_again(&train(way).iter().take(3).cloned().map(Objects::from).collect());
            }
            world.pass(600);
            assert_eq!((world.bound("train"), world.used("q", GPU)), (3, 24));
        }
    });
}

#[test]
fn a_member_that_is_stuck_terminating_does_not_keep_the_others_waiting_for_ever() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 3);
        let stuck = lose_contact(&mut world, "node-1");
        world.add_replacement(way);
        way.midway(&mut world);
        world.pass(59);
        assert_eq!(world.bound("train"), 2);
        world.pass(1);
        assert_eq!(world.bound("train"), 0);
        assert_mentions(&world.told("train", "RolledBack"), &["replacement", "found no place"]);

        let released = world.api.names(Kind::Pod, |pod| !pod["metadata"]["deletionTimestamp"].is_null());
        released.iter().filter(|pod| **pod != stuck).for_each(|pod| world.remove(Kind::Pod, pod));
        world.create(pods("others", 2));
        assert_eq!((world.bound("others"), world.used("q", GPU)), (2, 8), "the stuck pod may still be running");
    });
}

#[test]
fn with_a_spare_node_and_quota_a_stuck_member_is_not_waited_for() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = World::new(cluster(nodes(4)).and(way.queue("q", GPU, "32")).and(train(way)));
        lose_contact(&mut world, "node-1");
        way.midway(&mut world);
        world.add_replacement(way);
        assert_eq!(world.bound("train"), 3);
        world.pass(3600);
        assert_eq!((world.bound("train"), world.evictions()), (3, 0));
    });
}

#[test]
fn a_node_that_returns_in_time_goes_to_the_replacement() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 3);
        world.create(pod("rival"));
        let stuck = lose_contact(&mut world, "node-1");
        world.add_replacement(way);
        way.midway(&mut world);
        world.pass(30);
        set_unreachable(&mut world, "node-1", false);
        world.pass(20);
        assert_eq!(world.bound("train"), 2, "the old pod has yet to end");
        world.remove(Kind::Pod, &stuck);
        world.pass(600);
        assert_eq!((world.bound("train"), world.bound("rival"), world.evictions()), (3, 0, 0));
    });
}

#[test]
fn a_node_that_returns_with_its_pod_costs_nothing() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 3);
        world.create(pod("rival"));
        world.remove(Kind::Node, "node-1");
        way.midway(&mut world);
        world.pass(30);
        world.create(node("node-1"));
        world.pass(600);
        assert_eq!((world.bound("train"), world.bound("rival"), world.used("q", GPU)), (3, 0, 24));
    });
}

#[test]
fn without_a_replacement_the_others_run_on_and_are_told_until_one_comes_that_has_no_place() {
    each_way_with_queues(&POD_GROUPS, |way| {
        let mut world = started(way, 3);
        lose_contact(&mut world, "node-1");
        way.midway(&mut world);
        world.pass(3600);
        assert_eq!(world.bound("train"), 2);
        assert_mentions(&world.told("train", "MemberLost"), &["2 of 3 pods run on"]);
        world.add_replacement(way);
        world.pass(60);
        assert_eq!(world.bound("train"), 0);
    });
}
