//! Useless, excess, missed and looping preemption.

use super::*;
use crate::placement::objects::{REQUIRED, hard, racks};

fn at(priority: i32, size: impl Fn(Objects) -> Objects) -> impl Fn(Objects) -> Objects {
    move |objects| ranked(size(objects), priority)
}

#[test]
fn eviction_for_nothing() {
    let filling = |name, priority, node| ranked(pods(name, 8).gpus(1), priority).on_node(node);
    each_way(&ALL_FORMS, |way| {
        let mut world =
            World::new(cluster(nodes(2)).and(filling("low", LOW, "node-0")).and(filling("top", HIGH, "node-1")));
        world.create_one_by_one(&way.gang("mid", 2, at(MID, of_gpus(8))));
        way.midway(&mut world);
        world.pass(3600);
        world.waits_whole("mid", "NoFit");
        assert_eq!(world.evictions(), 0);
        world.finish("top");
        assert_eq!((world.bound("mid"), world.evictions()), (2, 8));
    });
    // The victims would make room, and not quota.
    each_way_with_queues(&ALL_FORMS, |way| {
        let item = |name, priority| way.queued("q", name, 1, at(priority, of_gpus(8)));
        let queue = way.queue("q", GPU, "16");
        let mut world = World::new(cluster(nodes(3)).and(queue).and(item("low", LOW)).and(item("top", HIGH)));
        world.create(way.queued("q", "mid", 2, at(MID, of_gpus(8))));
        way.midway(&mut world);
        world.waits_whole("mid", "QuotaExceeded");
        assert_eq!(world.evictions(), 0);
    });
}

#[test]
fn too_many_victims() {
    each_way(&POD_GROUPS, |way| {
        let low = with_minimum(way.gang("low", 6, at(LOW, of_cpus(1))), 1);
        let mut world = World::new(cluster(nodes(1).cpus(6)).and(low.clone()));
        world.slow_shutdown = true;
        world.create(at(HIGH, of_cpus(1))(pod("high")));
        way.midway(&mut world);
        world.slow_shutdown = false;
        world.settle();
        world.make_again(&low);
        world.pass(3600);
        assert_eq!((world.evictions(), world.bound("low"), world.bound("high")), (1, 5, 1));
    });
}

#[test]
fn victim_gang_left_broken() {
    each_way(&ALL_FORMS, |way| {
        let low = way.gang("low", 2, at(LOW, of_gpus(4)));
        let mut world = World::new(cluster(nodes(2).gpus(4)).and(low.clone()));
        world.create(at(HIGH, of_gpus(4))(pod("high")));
        assert_eq!((world.evictions(), world.bound("low"), world.bound("high")), (2, 0, 1));
        world.make_again(&low);
        way.midway(&mut world);
        world.pass(600);
        world.waits_whole("low", "NoFit");
        world.finish("high");
        assert_eq!((world.bound("low"), world.evictions()), (2, 2));
    });
}

#[test]
fn reclaim_never_tried() {
    each_way_with_queues(&POD_GROUPS, |holder| {
        for form in ALL_FORMS {
            let a = with_minimum(holder.queued("a", "a", 8, of_cpus(1)), 1);
            let mut world = World::new(cluster(nodes(1).cpus(8)).and(holder.equal_queues(8)).and(a));
            assert_eq!(world.bound("a"), 8);
            holder.midway(&mut world);
            world.create_one_by_one(&Way { form, ..holder }.queued("b", "b", 3, of_cpus(1)));
            assert_eq!((world.evictions(), world.bound("a"), world.bound("b")), (3, 5, 3), "{form:?}");
        }
    });
}

#[test]
fn endless_swapping() {
    each_way_with_queues(&POD_GROUPS, |way| {
        let [a, b] = ["a", "b"].map(|name| with_minimum(way.queued(name, name, 5, of_cpus(1)), 1));
        let mut world = World::new(cluster(nodes(1).cpus(5)).and(way.equal_queues(5)).and(a.clone()));
        world.pass(60);
        world.create(b.clone());
        for minute in 0..=60 {
            world.make_again(&a.clone().and(b.clone()));
            assert_eq!((world.bound("a"), world.bound("b"), world.evictions()), (3, 2, 2), "in minute {minute}");
            if minute % 20 == 1 {
                way.midway(&mut world);
            }
            world.pass(60);
        }
    });
}

/// In Kueue's words, or for a Volcano PodGroup in Volcano's.
pub fn in_one_rack(way: Way) -> impl Fn(Objects) -> Objects {
    move |objects| match way.form {
        Form::Volcano => objects.spec_of("PodGroup", json!({"networkTopology": hard(1)})),
        Form::Job | Form::JobSet => {
            objects.spec(json!({"template": {"metadata": {"annotations": {REQUIRED: "rack"}}}}))
        }
        Form::Coscheduling | Form::PlainPods => objects.annotation(REQUIRED, "rack"),
    }
}

#[test]
fn full_rack_ruled_out() {
    each_way(&ALL_FORMS, |way| {
        let mut world = World::new(cluster(racks(&[2, 2]).gpus(4)));
        // The two that would lose least are in different racks.
        for node in ["r0-0", "r1-0", "r1-1", "r0-1"] {
            let pinned = |job: Objects| job.gpus(4).pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": node}}));
            world.create(Way { form: Form::Job, ..way }.gang(node, 1, at(LOW, pinned)));
            world.pass(if node == "r0-0" { 600 } else { 10 });
        }
        way.midway(&mut world);
        world.create(way.gang("high", 2, at(HIGH, |objects| in_one_rack(way)(objects.gpus(4)))));
        let mut victims: Vec<_> = world.preemptions.iter().map(|preempted| preempted.victim.as_str()).collect();
        victims.sort_unstable();
        assert_eq!((victims, world.racks_of("high")), (vec!["r1-0", "r1-1"], vec!["r1"; 2]));
    });
}
