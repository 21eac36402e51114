//! Room that is saved up for a gang that has waited long, and the work that fills it meanwhile.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::engine::held_nodes;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::queues::{assert_mentions, priority};
use crate::world::World;

fn declaring(objects: Objects, runtime: &str) -> Objects {
    objects.annotation("scheduling.tutti.dev/max-runtime", runtime)
}

/// A pod of 1 CPU and 80 s arrives every 10 s, and the large gang at 105 s. It gives the second at which that starts.
pub fn start_under_a_stream(
    settings: Value,
    cluster: Objects,
    dress: impl Fn(Objects) -> Objects,
    large: Objects,
    restarts: bool,
) -> Option<u64> {
    let (mut world, mut started) = (World::configured(settings, cluster), Vec::<(String, Option<u64>)>::new());
    (0..600).step_by(5).find(|&second| {
        started
            .iter()
            .filter(|(_, at)| at.is_some_and(|at| at + 80 == second))
            .for_each(|(name, _)| world.finish(name));
        if second % 10 == 0 {
            started.push((format!("small-{second}"), None));
            world.create(dress(pod(&format!("small-{second}")).gpus(1)));
        } else if second == 105 {
            world.create(large.clone());
        } else if second == 145 && restarts {
            world.restart();
        }
        started.iter_mut().filter(|(name, _)| world.bound(name) > 0).for_each(|(_, at)| _ = at.get_or_insert(second));
        let has_started = world.bound("large") > 0;
        world.pass(5);
        has_started
    })
}

#[test]
fn quota_is_saved_up_like_room() {
    let cluster = nodes(4).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8));
    let settings = json!({"queueing": {"holdAfter": "0s"}});
    assert_eq!(
        start_under_a_stream(settings, cluster, |pod| pod.in_local_queue("a"), queued_job("large", 1, "a"), false),
        Some(180)
    );
}

/// Of two nodes, one is busy for an hour at most, and the other is held for a gang that needs both.
fn holding() -> World {
    let mut world = World::new(nodes(2).and(declaring(pod("blocker"), "1h")).and(volcano_gang("large", 2)));
    world.pass(900);
    world
}

#[test]
fn held_room_is_filled_only_by_work_that_ends_in_time() {
    let mut world = holding();
    world.create(pod("unknown").and(declaring(pod("long"), "46m")));
    assert_mentions(&world.says("long"), &["Held: ", "a gang of 2 pods", "max-runtime: 44m or less"]);
    world.restart();
    world.create(job("short", 1).spec(json!({"activeDeadlineSeconds": 600})));
    assert_eq!(["unknown", "long", "short"].map(|gang| world.bound(gang)), [0, 0, 1]);
    ["short", "blocker"].iter().for_each(|gang| world.finish(gang));
    assert_eq!(world.bound("large"), 2);
}

#[test]
fn backfilled_work_that_overruns_is_stopped_also_after_a_restart_and_is_not_believed_again() {
    let mut world = holding();
    world.create(declaring(job("short", 1), "10m"));
    world.pass(300);
    world.restart();
    world.pass(299);
    assert_eq!(world.bound("short"), 1);
    world.pass(1);
    assert_mentions(&world.told("short", "Overran"), &["10m"]);
    world.pass(60);
    assert_eq!(world.bound("short"), 0);
    ["blocker", "large"].iter().for_each(|gang| world.finish(gang));
    world.pass(7200);
    assert_eq!(world.bound("short"), 1);
}

#[test]
fn a_declared_runtime_is_not_enforced_on_other_work() {
    let mut world = holding();
    world.pass(7200);
    assert_eq!(world.bound("blocker"), 1);
}

#[test]
fn preemptible_work_fills_held_room_until_it_is_needed() {
    let mut world = holding();
    world.create(job("guest", 1).annotation("scheduling.tutti.dev/preemptible", "true"));
    world.restart();
    world.pass(600);
    assert_eq!((world.bound("guest"), world.preemptions.len()), (1, 0));
    world.finish("blocker");
    assert_eq!((world.bound("large"), world.bound("guest")), (2, 0));
}

#[test]
fn a_higher_priority_passes_a_hold() {
    let mut world = holding();
    world.create(priority(pod("urgent"), 10));
    assert_eq!(world.bound("urgent"), 1);
}

fn in_pool(pods: Objects, pool: &str) -> Objects {
    pods.pod_spec(json!({"nodeSelector": {"pool": pool}}))
}

#[test]
fn a_wait_for_one_pool_keeps_no_gang_from_gathering_another() {
    for needs_west in [true, false] {
        let west = node("west-0").and(node("west-1")).label("pool", "west");
        let mut world = World::new(node("east-0").label("pool", "east").and(west));
        world.create(in_pool(pod("east-long").and(pod("east-next")), "east").and(in_pool(pod("west-first"), "west")));
        world.pass(60);
        world.create(if needs_west { in_pool(volcano_gang("large", 2), "west") } else { volcano_gang("large", 2) });
        world.pass(900);
        world.create(in_pool(pod("west-second"), "west"));
        world.waits_whole("west-second", "Held");
        world.finish("west-first");
        assert_eq!(world.bound("large"), 2);
    }
}

#[test]
fn queues_that_compete_for_the_same_nodes_take_turns_at_one_hold() {
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("a", 80)).and(kueue_queue("b", 80));
    let mut world = World::new(nodes(4).and(queues));
    (0..4).for_each(|number| world.create(queued_job(&format!("old{number}"), 1, "a")));
    for queue in ["a", "b"] {
        world.create(queued_job(&format!("large-{queue}"), 2, queue));
        world.pass(60);
    }
    world.pass(900);
    assert_eq!(held_nodes(&world.scheduler.engine().state).count(), 2);
    world.create(queued_job("next-a", 2, "a"));
    world.pass(900);
    (0..4).for_each(|number| world.finish(&format!("old{number}")));
    assert_eq!(["large-a", "large-b", "next-a"].map(|gang| world.bound(gang)), [2, 2, 0]);
}

#[test]
fn a_gang_that_borrows_or_has_no_queue_holds_nothing_against_nominal_quota() {
    for large in [job("large", 3), queued_job("large", 3, "a")] {
        let queues = kueue_queue("a", 8).and(kueue_queue("b", 16)).in_cohort("lab").and(flavor(DEFAULT_FLAVOR));
        let mut world = World::new(nodes(3).and(queues).and(queued_job("long", 1, "b")));
        world.create(large);
        world.pass(1000);
        world.create(queued_job("entitled", 1, "b"));
        world.create(queued_job("borrower", 1, "b"));
        assert_eq!(world.bound("entitled"), 1);
        world.waits_whole("borrower", "Held");
    }
}

#[test]
fn nothing_is_held_for_a_gang_that_could_not_start_if_all_jobs_ended() {
    let owner =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true}]);
    let service = pod("web").with(json!({"metadata": {"ownerReferences": owner}}));
    let mut world = World::new(nodes(2).and(service).and(volcano_gang("large", 2)).and(volcano_gang("huge", 3)));
    world.pass(3600);
    world.create(pod("small"));
    assert_eq!(world.bound("small"), 1);
}

#[test]
fn a_hold_that_the_quotas_owner_keeps_passing_is_dropped() {
    let gang = |name: &str, size, queue| volcano_gang(name, size).in_volcano_queue(queue);
    let queues = volcano_queue("a").and(volcano_queue("b"));
    let mut world = World::new(nodes(4).and(queues).and(gang("a0", 1, "a")).and(gang("large", 4, "b")));
    let mut most_at_once = 0;
    for round in 1..40 {
        world.pass(300);
        world.create(gang(&format!("a{round}"), 1, "a"));
        world.finish(&format!("a{}", round - 1));
        world.create(declaring(gang(&format!("b{round}"), 1, "b"), "1w"));
        most_at_once = (1..=round).map(|number| world.bound(&format!("b{number}"))).sum::<usize>().max(most_at_once);
        if world.bound(&format!("b{round}")) > 0 {
            world.finish(&format!("b{round}"));
        }
    }
    assert_eq!(world.bound("large"), 0);
    assert!(most_at_once > 1, "the gangs that the hold kept waiting never got the idle nodes");
}

#[test]
fn backfilled_work_cannot_keep_the_room_by_declaring_a_longer_runtime() {
    for restarts in [false, true] {
        let mut world = holding();
        world.create(declaring(job("short", 1), "10m"));
        world.change(Kind::Job, "short", |job| job["metadata"]["annotations"] = json!({}));
        if restarts {
            world.restart();
        }
        world.pass(600);
        assert_mentions(&world.told("short", "Overran"), &["10m"]);
    }
}
