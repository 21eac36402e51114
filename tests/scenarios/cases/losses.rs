//! Restarts, lost nodes and failed binds.

use tutti::scheduler::{Action, Outcome};

use super::preemption::in_one_rack;
use super::*;
use crate::placement::objects::racks;
use crate::world::Fate;

#[test]
fn deciding_on_half_a_view() {
    each_way_with_queues(&ALL_FORMS, |way| {
        // The late pods come on a second page, or the whole list is late.
        let first_page = if way.restarts { usize::MAX } else { 0 };
        let queue = way.queue("q", GPU, "16");
        let mut world = World::new(cluster(nodes(1)).and(queue).and(way.queued("q", "z-running", 1, of_gpus(8))));
        world.create(way.queued("q", "a-waiting", 1, of_gpus(8)));
        world.pass(5);
        world.kill();
        let (version, actions) = (world.api.version, world.journal.len());
        Kind::ALL.iter().filter(|&&kind| kind != Kind::Pod).for_each(|&kind| world.relist(kind));
        let mut pods = world.api.list(Kind::Pod);
        let late = pods.split_off(first_page.min(pods.len() - 2));
        world.step(pods);
        world.pass(5);
        assert_eq!(world.api.version, version, "something was written on half a view");
        world.step(late);
        world.pass(120);
        assert_eq!((world.journal.len(), world.used("q", GPU)), (actions, 8));
        assert_eq!((world.bound("z-running"), world.bound("a-waiting")), (1, 0));
    });
}

#[test]
fn stranded_gang() {
    each_way(&ALL_FORMS, |way| {
        for (away, bound) in [(59, (3, 0)), (60, (0, 1))] {
            let gang = way.gang("train", 3, of_gpus(8));
            let mut world = World::new(nodes(3).and(gang.clone()));
            world.pass(100);
            let (node, member) = (world.nodes_of("train")[0].to_owned(), world.bound_pods("train")[0].clone());
            world.cordon(&node, true);
            world.remove(Kind::Pod, &member);
            // The replacement of a bare pod is even younger than the rival.
            world.create(pod("newer"));
            world.make_again(&gang);
            way.midway(&mut world);
            world.pass(away);
            world.cordon(&node, false);
            assert_eq!((world.bound("train"), world.bound("newer")), bound);
        }
    });
}

fn world_that_refuses_the_third_bind(way: Way, mut times: u32) -> World {
    let mut world = World::new(cluster(nodes(4)).and(way.queue("q", GPU, "32")));
    world.set_fate(move |action| match action {
        Action::Bind { node, .. } if node == "node-2" && times > 0 => {
            times -= 1;
            Fate::Answered(Outcome::Refused("denied by policy".into()))
        }
        _ => Fate::Performed,
    });
    world.create(way.queued("q", "train", 4, of_gpus(8)));
    assert_eq!(world.bound("train"), 3);
    way.midway(&mut world);
    world
}

#[test]
fn bind_refused_once() {
    each_way_with_queues(&ALL_FORMS, |way| {
        let mut world = world_that_refuses_the_third_bind(way, 1);
        world.pass(1);
        assert_eq!((world.bound("train"), world.used("q", GPU)), (4, 32));
        world.pass(600);
        assert_eq!((world.bound("train"), world.evictions()), (4, 0));
    });
}

#[test]
fn bind_refused_always() {
    each_way_with_queues(&ALL_FORMS, |way| {
        let mut world = world_that_refuses_the_third_bind(way, u32::MAX);
        for _ in 0..60 {
            let phase = way.group_kind().map(|kind| text(&world.object(kind, "train")["status"]["phase"]));
            assert!(world.bound("train") == 3 && phase != Some("Running"));
            world.pass(1);
        }
        assert_eq!((world.bound("train"), world.used("q", GPU)), (0, 0));
        assert_mentions(&world.why("train"), &["BindFailed: binding pod train-", "failed: denied by policy"]);
        if way.form != Form::PlainPods {
            assert_mentions(&world.told("train", "RolledBack"), &["denied by policy", "3 of 4"]);
            assert!(!world.events("train").contains(&"Scheduled"));
        }
        assert!(!way.has_owner() || world.api.evicted.is_empty(), "a deleted pod counts against backoffLimit");

        world.set_fate(|_| Fate::Performed);
        world.create(way.queued("q", "next", 4, of_gpus(8)));
        assert_eq!(world.bound("next"), 4);
    });
}

#[test]
fn replacement_strays() {
    each_way(&ALL_FORMS, |way| {
        // The other rack's one node would be the tightest fit.
        let gang = way.gang("train", 3, in_one_rack(way));
        let mut world = World::new(racks(&[1, 4]).and(gang.clone()));
        let recreate_a_member = |world: &mut World| {
            let (node, member) = (world.nodes_of("train")[2].to_owned(), world.bound_pods("train")[2].clone());
            world.pass(5);
            world.cordon(&node, true);
            world.api.remove(Kind::Pod, &member);
            way.midway(world);
            world.make_again(&gang);
        };
        recreate_a_member(&mut world);
        assert_eq!(world.racks_of("train"), ["r1"; 3]);
        recreate_a_member(&mut world);
        assert_eq!(world.racks_of("train"), ["r1"; 2], "only the other rack has room now");
    });
}
