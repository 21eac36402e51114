//! A scheduler that starts while a kind of queue object can't be listed.

use tutti::api::ObjectKey;
use tutti::scheduler::Input;

use super::*;

/// `absent` are the queues that are known not to exist.
fn restart_without(world: &mut World, unreadable: Kind, absent: &[ObjectKey]) {
    world.kill();
    Kind::ALL.iter().filter(|&&kind| kind != unreadable).for_each(|&kind| world.relist(kind));
    world.step([Input::Unreadable(unreadable, absent.iter().cloned().collect())]);
}

fn default_queue_in(namespace: &str) -> ObjectKey {
    ObjectKey { namespace: namespace.into(), name: "default".into() }
}

#[test]
fn queued_gangs_wait_unharmed_and_others_start() {
    for kind in [Kind::ClusterQueue, Kind::LocalQueue, Kind::Cohort, Kind::ResourceFlavor] {
        let settings = json!({"feedback": {"failAfter": "1m", "failNeverFits": true}});
        let mut world = World::configured(settings, team(3, 16).and(pod("running").in_local_queue("a")));
        restart_without(&mut world, kind, &[default_queue_in("default")]);
        world.create(pod("queued").in_local_queue("a").and(pod("free")));
        assert_mentions(
            &world.says("queued"),
            &["QueueStopped", &format!("can't list the cluster's {}s", kind.name())],
        );
        world.pass(600);
        assert_eq!(["running", "queued", "free"].map(|gang| world.bound(gang)), [1, 0, 1], "{kind:?}");

        world.relist(kind);
        world.settle();
        assert_eq!((world.bound("queued"), world.gpus_used("a")), (1, 16), "{kind:?}");
    }
}

#[test]
fn a_gang_that_may_have_a_default_queue_waits_until_that_is_ruled_out() {
    for (kind, default) in [(Kind::LocalQueue, default_queue_in("default")), (Kind::VolcanoQueue, default_queue_in(""))]
    {
        let mut world = World::new(nodes(1));
        restart_without(&mut world, kind, &[default_queue_in("other")]);
        world.create(pod("unsure"));
        assert_mentions(&world.says("unsure"), &["QueueStopped", "queue default"]);

        world.step([Input::Unreadable(kind, [default].into())]);
        world.settle();
        assert_eq!(world.bound("unsure"), 1, "{kind:?}");
    }
}

#[test]
fn an_unqueued_gang_evicts_no_gang_whose_queue_is_out_of_sight() {
    let mut world = World::new(team(1, 8).and(pod("running").in_local_queue("a")));
    restart_without(&mut world, Kind::ClusterQueue, &[]);
    world.create(priority(pod("urgent"), 1000));
    world.pass(60);
    assert_eq!([world.bound("running"), world.bound("urgent")], [1, 0]);
}

#[test]
fn a_kind_that_was_listed_once_is_used_as_it_was_last_seen() {
    let mut world = World::new(team(1, 8));
    world.step([Input::Relisting(Kind::ClusterQueue), Input::Unreadable(Kind::ClusterQueue, [].into())]);
    world.create(pod("queued").in_local_queue("a"));
    assert_eq!(world.bound("queued"), 1);
}

#[test]
fn a_hero_keeps_its_plan() {
    let mut world = World::new(team(2, 16).and(hero_policy("a")).and(queued_job("hero", 2, "a")));
    world.pass(10);
    let plan = world.object(Kind::HeroPolicy, "a")["status"]["plan"].clone();
    assert!(plan.is_object() && world.bound("hero") == 2);
    restart_without(&mut world, Kind::ClusterQueue, &[]);
    world.pass(3600);
    assert_eq!((&world.object(Kind::HeroPolicy, "a")["status"]["plan"], world.bound("hero")), (&plan, 2));
}
