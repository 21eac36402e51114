//! Turns by past usage inside a queue.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::world::World;

const USER: &str = "scheduling.tutti.dev/user";
const HOUR: u64 = 3600;

fn among_users(order: &str) -> Value {
    json!({"queueing": {"shareAmong": "User", "defaultOrder": order}})
}

fn pods_of(user: &str, count: usize) -> Objects {
    (0..count).map(|index| pod(&format!("{user}-{index}")).annotation(USER, user)).collect()
}

/// The LocalQueues `a` and `b`, which take turns in one ClusterQueue.
fn shared_queue(nodes_in_it: usize) -> Objects {
    let scope = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
    let queue = cluster_queue("shared", 8 * nodes_in_it as i64).spec(scope);
    nodes(nodes_in_it)
        .and(flavor(DEFAULT_FLAVOR))
        .and(queue)
        .and(local_queue("a", "shared"))
        .and(local_queue("b", "shared"))
}

fn pods_in(queue: &str, count: usize) -> Objects {
    (0..count).map(|index| pod(&format!("{queue}-{index}")).in_local_queue(queue)).collect()
}

fn running(world: &World, prefix: &str, count: usize) -> usize {
    (0..count).map(|index| world.bound(&format!("{prefix}-{index}"))).sum()
}

#[test]
fn behind_one_users_500_jobs_anothers_starts_at_the_next_free_room() {
    for order in ["BestEffortFIFO", "StrictFIFO"] {
        let mut world = World::configured(among_users(order), nodes(2).and(pods_of("ada", 500)));
        // By now room is held for her next one.
        world.pass(HOUR);
        world.create(pods_of("bob", 1));
        let id = world.scheduler.cache().gangs().find(|(_, gang)| gang.key.key.name == "ada-2").unwrap().0;
        assert!(
            world.scheduler.reason_of(id).unwrap().to_string().contains("since user ada has had more of the queue"),
            "{order}"
        );
        world.finish("ada-0");
        assert_eq!((world.bound("bob-0"), world.bound("ada-2")), (1, 0), "{order}");
        world.finish("ada-1");
        assert_eq!(world.bound("ada-2"), 1, "{order}");
    }
}

#[test]
fn by_default_and_at_a_higher_priority_usage_counts_for_nothing() {
    for (settings, priority) in [(json!({}), 0), (among_users("BestEffortFIFO"), 1)] {
        let mut world =
            World::configured(settings, nodes(1).and(pods_of("ada", 2).pod_spec(json!({"priority": priority}))));
        world.pass(60);
        world.create(pods_of("bob", 1));
        world.finish("ada-0");
        assert_eq!((world.bound("ada-1"), world.bound("bob-0")), (1, 0));
    }
}

#[test]
fn room_that_comes_free_at_once_is_shared_by_weight() {
    let heavy = |world: &mut World, weight: i32| {
        world.change(Kind::LocalQueue, "b", |queue| queue["spec"]["fairSharing"] = json!({"weight": weight}))
    };
    for (weight, expected) in [(1, (6, 6)), (2, (4, 8)), (0, (12, 0))] {
        let mut world = World::new(shared_queue(12));
        heavy(&mut world, weight);
        world.create(pods_in("a", 20).and(pods_in("b", 20)));
        assert_eq!((running(&world, "a", 20), running(&world, "b", 20)), expected, "with weight {weight}");
    }
}

#[test]
fn totals_outlast_a_restart_though_their_pods_are_gone() {
    let mut world = World::configured(among_users("BestEffortFIFO"), nodes(1).and(pods_of("ada", 1)));
    world.pass(HOUR);
    world.finish("ada-0");
    world.remove(Kind::Pod, "ada-0");
    world.create(pods_of("eve", 1).and(pod("again").annotation(USER, "ada")));
    world.pass(120);
    world.restart();
    world.create(pods_of("bob", 1));
    world.finish("eve-0");
    assert_eq!((world.bound("bob-0"), world.bound("again")), (1, 0));
}

#[test]
fn a_local_queue_starts_from_the_usage_in_its_status_and_keeps_that_true() {
    let mut world = World::new(shared_queue(1));
    world.kill();
    let status = json!({"consumedResources": {GPU: "4"}, "lastUpdate": format_time(world.api.now)});
    world
        .api
        .change(Kind::LocalQueue, "a", |queue| queue["status"]["fairSharing"]["admissionFairSharingStatus"] = status);
    world.create_unnoticed(pods_in("a", 1).and(pods_in("b", 1)));
    world.restart();
    world.settle();
    assert_eq!((world.bound("a-0"), world.bound("b-0")), (0, 1));

    world.pass(24 * HOUR);
    let gpus = |queue| {
        let status = &world.object(Kind::LocalQueue, queue)["status"]["fairSharing"]["admissionFairSharingStatus"];
        status["consumedResources"][GPU].as_str().unwrap().trim_end_matches('m').parse::<f64>().unwrap() / 1000.0
    };
    let kept = 0.5_f64.powf(1.0 / 7.0);
    assert!(
        (gpus("a") - 4.0 * kept).abs() < 0.01 && (gpus("b") - 8.0 * (1.0 - kept)).abs() < 0.01,
        "{} {}",
        gpus("a"),
        gpus("b")
    );
}

#[test]
fn a_job_counts_for_its_creator_whatever_its_template_says() {
    let job_of = |name: &str, user: &str| job(name, 1).with(json!({"metadata": {"annotations": {USER: user}}}));
    let mut world = World::configured(among_users("BestEffortFIFO"), nodes(1).and(job_of("first", "ada")));
    world.pass(60);
    let forged = json!({"suspend": true, "template": {"metadata": {"annotations": {USER: "nobody"}}}});
    world.create(job_of("second", "ada").spec(forged).annotation("scheduling.tutti.dev/suspended", "Queued"));
    world.pass(5);
    world.create(job_of("third", "bob"));
    world.finish("first");
    world.pass(5);
    assert_eq!((world.bound("second"), world.bound("third")), (0, 1));
}

#[test]
fn a_hold_outlasts_the_arrival_of_a_lighter_users_equal_gang() {
    let of = |user: &str, objects: Objects| objects.annotation(USER, user);
    let mut world = World::configured(among_users("BestEffortFIFO"), nodes(2).and(pods_of("ada", 2)));
    world.pass(60);
    world.create(of("ada", volcano_gang("large", 2)));
    world.pass(HOUR);
    world.create(of("bob", volcano_gang("equal", 2)).and(of("ada", pod("small"))));
    world.finish("ada-0");
    assert_eq!(world.bound("small"), 0);
    world.finish("ada-1");
    assert_eq!((world.bound("equal"), world.bound("large")), (2, 0));
}

#[test]
fn users_who_ask_for_the_same_share_one_equivalence_class() {
    let pods: Objects = (0..200).map(|user| pods_of(&format!("u{user}"), 2)).collect();
    let mut world = World::configured(among_users("BestEffortFIFO"), nodes(2).and(pods));
    world.pass(HOUR);
    assert_eq!(world.scheduler.engine().pending.classes.len(), 1);
}

#[test]
fn a_light_users_impossible_job_keeps_nobody_from_a_hold() {
    let of = |user: &str, objects: Objects| objects.annotation(USER, user);
    let light = of("bob", pod("tiny").gpus(0).and(pod("impossible").gpus(9)));
    let mut world = World::configured(among_users("BestEffortFIFO"), nodes(2).and(light).and(pods_of("ada", 1)));
    world.create(pods_of("carl", 9));
    world.pass(HOUR);
    world.create(of("ada", volcano_gang("large", 2)));
    world.finish("ada-0");
    world.pass(HOUR);
    world.finish("carl-0");
    world.finish("carl-1");
    assert_eq!(world.bound("large"), 2);
}
