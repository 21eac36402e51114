//! Pods that are bound, and that their kubelet then refuses to run.

use super::*;
use crate::api_server::condition;

const REASONS: [&str; 4] = ["OutOfcpu", "OutOfnvidia.com/gpu", "UnexpectedAdmissionError", "TopologyAffinityError"];

fn reject_unnoticed(world: &mut World, pod: &str, reason: &str) {
    world.api.change(Kind::Pod, pod, |pod| {
        let began = pod["status"]["conditions"][0]["lastTransitionTime"].clone();
        let message = "Pod was rejected: Node didn't have enough resource.";
        pod["status"] = json!({"phase": "Failed", "reason": reason, "message": message, "startTime": began});
    });
}

/// Another scheduler's pod has reached the node first. Under [`Way::restarts`], Tutti is down meanwhile.
fn lose_race(way: Way, world: &mut World, node: &str, reason: &str) {
    let loser = world.member_on(node);
    world.pass(1);
    world.create_unnoticed(pod(&format!("winner-on-{node}")).foreign().on_node(node));
    reject_unnoticed(world, &loser, reason);
    way.midway(world);
    world.settle();
}

#[test]
fn a_replacement_completes_the_gang_on_another_node() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 4);
        world.create(way.queued_pod("q", "colleague"));
        lose_race(way, &mut world, "node-1", "OutOfcpu");
        world.pass(30);
        world.add_replacement(way);
        world.pass(600);
        assert_eq!((world.bound("train"), world.used("q", GPU), world.evictions()), (3, 24, 0));
        if !way.restarts {
            assert_mentions(&world.told("train", "MemberRejected"), &["node node-1", "OutOfcpu: Node didn't have"]);
        }
    });
}

#[test]
fn a_gang_whose_replacement_has_no_place_is_rolled_back() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 3);
        lose_race(way, &mut world, "node-1", "OutOfnvidia.com/gpu");
        world.add_replacement(way);
        world.pass(60);
        world.was_released(way, &["kubelet of node node-1 rejected pod train-", "OutOfnvidia.com/gpu", "2 of 3"]);
        if way.has_owner() {
            world.finish("winner-on-node-1");
            world.pass(10);
            assert_eq!(world.bound("train"), 3);
        }
    });
}

#[test]
fn a_gang_that_never_ran_whole_is_rolled_back_though_no_replacement_comes() {
    each_way(&POD_GROUPS, |way| {
        for reason in REASONS {
            let mut world = started(way, 4);
            lose_race(way, &mut world, "node-1", reason);
            world.pass(59);
            assert_eq!(world.bound("train"), 2);
            world.pass(1);
            world.was_released(way, &["BindFailed", reason]);
        }
    });
}

#[test]
fn so_is_a_running_gang_whose_replacement_is_rejected() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 3);
        world.pass(86_400);
        world.remove(Kind::Pod, &world.member_on("node-1"));
        world.add_replacement(way);
        lose_race(way, &mut world, "node-1", "OutOfcpu");
        world.pass(60);
        world.was_released(way, &["rejected pod", "OutOfcpu"]);
    });
}

#[test]
fn a_rejection_in_the_midst_of_the_binds_stops_them() {
    let mut world = World::new(nodes(20));
    world.create_unnoticed(volcano_gang("train", 160).gpus(1));
    world.deliver_watches();
    let first = world.in_flight.remove(0);
    let loser = first.1.object().key.name.clone();
    world.answer(first, crate::world::Fate::Performed);
    reject_unnoticed(&mut world, &loser, "OutOfcpu");
    world.pass(59);
    assert!((1..80).contains(&world.bound("train")));
    world.pass(1);
    assert_eq!(world.bound("train"), 0);
    assert_mentions(&world.says("train"), &["BindFailed", "rejected pod", "OutOfcpu"]);
}

#[test]
fn a_node_that_only_seems_to_have_room_is_avoided() {
    each_way_with_queues(&FORMS, |way| {
        let mut world = started(way, 4);
        let loser = world.member_on("node-1");
        reject_unnoticed(&mut world, &loser, "UnexpectedAdmissionError");
        way.midway(&mut world);
        world.add_replacement(way);
        world.settle();
        assert!(world.bound("train") == 3 && !world.nodes_of("train").contains(&"node-1"));
    });
}

#[test]
fn endless_replacements_for_such_a_node_do_not_keep_the_others_idle_on_their_gpus() {
    for form in FORMS {
        let way = Way { form, is_kueue: true, restarts: false };
        let mut world = started(way, 3);
        for tries in 1..=3 {
            world.pass(2);
            let loser = world.member_on("node-1");
            reject_unnoticed(&mut world, &loser, "UnexpectedAdmissionError");
            world.settle();
            if tries < 3 {
                world.add_replacement(way);
            }
        }
        world.was_released(way, &["node node-1", "has rejected 3 tries", "again in 10s"]);
    }
}

#[test]
fn a_gang_that_has_its_minimum_without_the_pod_runs_on() {
    each_way(&POD_GROUPS, |way| {
        let mut world = World::new(nodes(3).and(with_minimum(way.gang("train", 3, of_gpus(8)), 2)));
        lose_race(way, &mut world, "node-1", "OutOfcpu");
        world.pass(3600);
        assert_eq!((world.bound("train"), world.evictions()), (2, 0));
        assert_eq!(world.events("train").contains(&"MemberRejected"), !way.restarts);
    });
}

#[test]
fn a_member_that_had_run_is_only_lost_whatever_its_kubelet_calls_it() {
    each_way(&POD_GROUPS, |way| {
        // A node is rebooted after a day, and a pod is evicted for its own use of memory.
        for (age, reason, message) in
            [(86_400, "UnexpectedAdmissionError", "Pod was rejected: no"), (5, "Evicted", "no")]
        {
            let mut world = started(way, 3);
            let (member, bound) = (world.member_on("node-1"), condition("PodScheduled", true, world.api.now));
            world.pass(age);
            let status = json!({"phase": "Failed", "reason": reason, "message": message, "conditions": [bound]});
            world.change(Kind::Pod, &member, |pod| pod["status"] = status);
            way.midway(&mut world);
            world.pass(3600);
            assert_eq!((world.bound("train"), world.events("train").last()), (2, Some(&"MemberLost")));
        }
    });
}

#[test]
fn a_rejection_that_was_made_good_is_not_held_against_the_gang_later() {
    each_way(&POD_GROUPS, |way| {
        let mut world = started(way, 4);
        lose_race(way, &mut world, "node-1", "OutOfcpu");
        world.add_replacement(way);
        world.end_pod(&world.member_on("node-0"), "Failed");
        way.midway(&mut world);
        world.pass(3600);
        assert_eq!((world.bound("train"), world.events("train").last()), (2, Some(&"MemberLost")));
    });
}
