//! Runs that are ended: pods that never get ready, the maximum time, and drained queues.

use super::*;

#[test]
fn pods_that_never_get_ready_give_up_their_room_and_back_off() {
    let mut world = World::configured(json!({"gangs": {"readyWithin": "5m"}}), team(1, 8));
    world.api.never_ready.insert("broken".into());
    world.create(queued_job("broken", 1, "a"));
    world.pass(299);
    assert_eq!(world.bound("broken"), 1);
    for pause in [60, 120] {
        world.pass(1);
        assert_eq!((world.is_suspended("broken"), world.gpus_used("a")), (true, 0));
        world.restart();
        world.pass(pause - 1);
        assert_eq!(world.bound("broken"), 0);
        world.pass(300);
        assert_eq!(world.bound("broken"), 1);
    }
    assert_mentions(&world.told("broken", "PodsNotReady"), &["0 of 1 pod was Ready after 5m"]);
}

#[test]
fn a_gang_that_was_never_ready_goes_to_the_back_of_its_queue() {
    let mut world = World::new(team(1, 8));
    world.api.never_ready.insert("broken".into());
    world.create(queued_job("broken", 1, "a").and(queued_job("second", 1, "a")).and(queued_job("third", 1, "a")));
    world.pass(2400);
    world.finish("second");
    assert_eq!((world.bound("broken"), world.bound("third")), (0, 1));
}

#[test]
fn ready_gangs_and_those_outside_queues_are_left_alone() {
    let mut world = World::new(team(2, 8));
    world.api.never_ready.insert("unqueued".into());
    world.create(queued_job("healthy", 1, "a").and(job("unqueued", 1)));
    world.pass(7200);
    assert_eq!((world.bound("healthy"), world.bound("unqueued"), world.journal.len()), (1, 1, 4));
}

#[test]
fn the_maximum_time_is_summed_over_admissions_and_survives_a_restart() {
    let queues = preempting(team(1, 8), json!({"withinClusterQueue": "LowerPriority"}));
    let limited = queued_job("limited", 1, "a").label("kueue.x-k8s.io/max-exec-time-seconds", "100");
    let mut world = World::new(queues.and(limited));
    world.pass(70);
    world.create(priority(queued_job("urgent", 1, "a"), 9));
    world.pass(500);
    world.finish("urgent");
    world.pass(10);
    world.restart();
    world.pass(19);
    assert_eq!(world.bound("limited"), 1);
    world.pass(1);
    assert_eq!(world.bound("limited"), 0);
    world.restart();
    world.pass(600);
    assert!(world.is_suspended("limited"));
    assert_mentions(&world.told("limited", "FailedScheduling"), &["NotPermitted", "1m40s"]);
}

#[test]
fn hold_admits_nothing_and_hold_and_drain_also_evicts() {
    for kind in [Kind::ClusterQueue, Kind::LocalQueue] {
        let mut world = World::new(team(2, 16).and(queued_job("running", 1, "a")));
        let stop = |world: &mut World, policy: &str| {
            world.change(kind, "a", |world| world["spec"]["stopPolicy"] = policy.into())
        };
        stop(&mut world, "Hold");
        world.create(pod("new").in_local_queue("a"));
        assert_eq!((world.bound("running"), world.code("new")), (1, "QueueStopped".into()));
        stop(&mut world, "HoldAndDrain");
        assert_eq!((world.bound("running"), world.is_suspended("running")), (0, true));
        stop(&mut world, "None");
        assert_eq!((world.bound("running"), world.bound("new")), (1, 1));
    }
}

#[test]
fn a_lost_member_is_replaced_though_its_queue_has_shrunk_and_stopped() {
    let mut world = World::new(team(2, 16).and(queued_job("train", 2, "a")));
    world.change(Kind::ClusterQueue, "a", |queue| {
        queue["spec"] = cluster_queue("a", 4).spec(json!({"stopPolicy": "Hold"})).first()["spec"].clone();
    });
    world.remove(Kind::Pod, &world.bound_pods("train")[0]);
    assert_eq!((world.bound("train"), world.gpus_used("a")), (2, 16));
}

#[test]
fn a_replacement_in_a_stopped_queue_keeps_what_it_has_preempted() {
    let queues = preempting(team(3, 24), json!({"withinClusterQueue": "LowerPriority"}));
    let mut world = World::new(queues.and(priority(queued_job("train", 2, "a"), 9)));
    world.create(pod("low").in_local_queue("a").pod_spec(json!({"terminationGracePeriodSeconds": 30})));
    world.change(Kind::ClusterQueue, "a", |queue| queue["spec"]["stopPolicy"] = "Hold".into());
    world.slow_shutdown = true;
    let (pod, node) = (world.bound_pods("train")[0].clone(), world.nodes_of("train")[0].to_owned());
    world.api.remove(Kind::Node, &node);
    world.remove(Kind::Pod, &pod);
    assert_eq!(world.code("train"), "AwaitingPreemption");
    world.remove(Kind::Pod, "low");
    assert_eq!(world.bound("train"), 2);
}
