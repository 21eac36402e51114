//! What puts a preemption off, and what keeps it from being in vain.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::queues::{assert_mentions, priority};
use crate::world::World;

const EVICT_AT: &str = "scheduling.tutti.dev/evict-at";

fn in_seconds(world: &World, seconds: u64) -> String {
    format_time(world.api.now + std::time::Duration::from_secs(seconds))
}

/// `low` has had one node for ten hours. On the other, work ends every ten minutes, and `brief` runs now.
pub fn busy_node(settings: Value) -> World {
    let mut world = World::configured(settings, nodes(2).and(job("low", 1)));
    world.pass(9 * 3600);
    world.run_in_turn(6, 600, |name| priority(pod(name), 20));
    world.create(priority(pod("brief"), 20));
    world
}

#[test]
fn a_preemptor_waits_for_room_that_is_coming_and_gets_it_before_others() {
    let mut world = busy_node(json!({}));
    world.create(priority(pod("urgent"), 10));
    let until = in_seconds(&world, 300);
    world.create(priority(pod("meek"), 15).pod_spec(json!({"preemptionPolicy": "Never"})));
    assert_mentions(&world.says("urgent"), &["AwaitingPreemption: ", "preemption.patience", &until]);
    world.pass(200);
    world.finish("brief");
    assert_eq!((world.bound("urgent"), world.preemptions.len()), (1, 0));
}

#[test]
fn it_waits_no_longer_than_its_patience() {
    for (settings, seconds) in [(json!({}), 300), (json!({"preemption": {"patience": "1m"}}), 60)] {
        let mut world = busy_node(settings);
        world.create(priority(pod("urgent"), 10));
        world.pass(seconds - 1);
        assert_eq!(world.bound("urgent"), 0);
        world.pass(1);
        assert_eq!((world.bound("urgent"), world.bound("low")), (1, 0));
    }
}

#[test]
fn it_evicts_at_once_without_patience_without_recent_finishes_or_where_little_is_lost() {
    let (impatient, mut quiet, mut saved) =
        (busy_node(json!({"preemption": {"patience": "0s"}})), busy_node(json!({})), busy_node(json!({})));
    quiet.pass(3600);
    let checkpoint = json!({"scheduling.tutti.dev/checkpoint-at": in_seconds(&saved, 0)});
    saved.change(Kind::Job, "low", |job| job["metadata"]["annotations"] = checkpoint);
    for mut world in [impatient, quiet, saved] {
        world.create(priority(pod("urgent"), 10));
        assert_eq!(world.bound("urgent"), 1);
    }
}

#[test]
fn no_victim_goes_before_its_minimum_runtime_and_an_older_one_goes_instead() {
    let mut world =
        World::configured(json!({"preemption": {"minRuntime": "10m"}}), nodes(2).and(priority(job("old", 1), 2)));
    world.pass(600);
    world.create(priority(job("young", 1), 1));
    let until = in_seconds(&world, 600);
    world.pass(60);
    world.create(priority(pod("first"), 10).and(priority(pod("second"), 10)));
    assert_eq!(["old", "young", "first"].map(|gang| world.bound(gang)), [0, 1, 1]);
    assert_mentions(&world.says("second"), &["AwaitingPreemption: ", "preemption.minRuntime", &until]);
    world.restart();
    world.pass(530);
    assert_eq!(world.bound("young"), 1);
    world.pass(10);
    assert_eq!(["young", "second"].map(|gang| world.bound(gang)), [0, 1]);
}

fn with_notice(objects: Objects) -> World {
    World::configured(json!({"preemption": {"notice": "10m"}}), objects)
}

fn evict_at(world: &World, kind: Kind, name: &str) -> Value {
    world.object(kind, name)["metadata"]["annotations"][EVICT_AT].clone()
}

#[test]
fn a_victim_runs_on_for_its_notice_also_across_a_restart_and_the_rest_of_the_room_is_kept() {
    for restarts in [false, true] {
        let mut world = with_notice(nodes(2).and(job("low", 1)));
        world.create(priority(job("urgent", 2), 10));
        let at = in_seconds(&world, 600);
        let pod_of_low = world.bound_pods("low").remove(0);
        assert_eq!(
            [evict_at(&world, Kind::Job, "low"), evict_at(&world, Kind::Pod, &pod_of_low)],
            [json!(at), json!(at)]
        );
        assert_mentions(&world.told("low", "EvictionNotice"), &[&at, "Job default/urgent"]);
        assert_mentions(&world.says("urgent"), &["AwaitingPreemption: ", "Job default/low", &at]);
        world.create(pod("small"));
        assert_mentions(&world.says("small"), &["Held: ", "victims have been given notice"]);
        if restarts {
            world.restart();
        }
        world.pass(590);
        assert_eq!(["low", "urgent", "small"].map(|gang| world.bound(gang)), [1, 0, 0]);
        world.pass(15);
        assert_eq!(["low", "urgent", "small"].map(|gang| world.bound(gang)), [0, 2, 0]);
        assert_eq!(evict_at(&world, Kind::Job, "low"), Value::Null);
        assert!(!world.events("low").contains(&"EvictionCancelled"));
    }
}

#[test]
fn a_notice_is_taken_back_when_other_room_comes_or_the_preemptor_goes() {
    for gets_room in [true, false] {
        let mut world = with_notice(nodes(2).and(job("low", 1)).and(priority(pod("other"), 20)));
        world.create(priority(pod("urgent"), 10));
        world.pass(60);
        if gets_room {
            world.finish("other")
        } else {
            world.remove(Kind::Pod, "urgent")
        }
        assert_eq!(evict_at(&world, Kind::Job, "low"), Value::Null);
        assert_mentions(&world.told("low", "EvictionCancelled"), &["runs on"]);
        world.pass(3600);
        assert_eq!((world.bound("low"), world.bound("urgent")), (1, usize::from(gets_room)));
    }
}

#[test]
fn the_notices_of_several_preemptors_run_side_by_side() {
    let policy = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    for (count, quota) in [(1, 100), (3, 8)] {
        let team = flavor(DEFAULT_FLAVOR).and(kueue_queue("team", quota).spec_of("ClusterQueue", policy.clone()));
        let mut world = with_notice(nodes(count).and(team).and(workload_priority("high", 1)));
        (0..4).for_each(|number| world.create(queued_job(&format!("low{number}"), 1, "team").gpus(2)));
        for name in ["a", "b", "c"] {
            world.create(queued_job(name, 1, "team").gpus(2).label("kueue.x-k8s.io/priority-class", "high"));
            world.pass(5);
        }
        world.pass(580);
        assert_eq!(world.preemptions.len(), 0);
        world.pass(20);
        assert_eq!((["a", "b", "c"].map(|gang| world.bound(gang)), world.preemptions.len()), ([1; 3], 3));
    }
}

#[test]
fn members_above_the_minimum_get_their_notice_alone() {
    let mut world = with_notice(nodes(3).and(job("sweep", 3).spec(json!({"completions": 30}))));
    world.create(priority(pod("urgent"), 10));
    let warned = world.bound_pods("sweep").into_iter().filter(|pod| evict_at(&world, Kind::Pod, pod).is_string());
    let warned: Vec<String> = warned.collect();
    assert_eq!((warned.len(), evict_at(&world, Kind::Job, "sweep")), (1, Value::Null));
    world.pass(601);
    assert_eq!((world.bound("urgent"), world.bound("sweep")), (1, 2));
    assert!(!world.bound_pods("sweep").contains(&warned[0]));
}

/// `train` must borrow the node of `b`, which takes it back after an hour, so many times.
pub fn borrower_that_has_lost(times: usize) -> World {
    let reclaims = json!({"preemption": {"reclaimWithinCohort": "Any"}});
    let queues = kueue_queue("a", 8).and(kueue_queue("b", 8)).spec_of("ClusterQueue", reclaims).in_cohort("lab");
    let mut world = World::new(nodes(2).and(flavor(DEFAULT_FLAVOR)).and(queues).and(queued_job("train", 2, "a")));
    for _ in 0..times {
        while world.bound("train") == 0 {
            world.pass(60);
        }
        world.pass(3600);
        world.run_in_turn(1, 60, |name| queued_job(name, 1, "b"));
    }
    world
}

#[test]
fn a_gang_that_keeps_losing_borrowed_room_waits_ever_longer_before_it_borrows_again() {
    for (losses, minutes) in [(1, 0), (2, 4), (3, 9), (4, 19)] {
        let mut world = borrower_that_has_lost(losses);
        let waited = (0..60).find(|_| {
            let runs = world.bound("train") > 0;
            world.pass(60);
            runs
        });
        assert_eq!(waited, Some(minutes), "after {losses} losses");
    }
}

#[test]
fn it_starts_at_once_when_it_no_longer_has_to_borrow() {
    let mut world = borrower_that_has_lost(4);
    world.waits_whole("train", "BorrowingBackoff");
    let groups = cluster_queue("a", 16).first()["spec"]["resourceGroups"].clone();
    world.change(Kind::ClusterQueue, "a", |queue| queue["spec"]["resourceGroups"] = groups);
    assert_eq!(world.bound("train"), 2);
}

fn lab(settings: Value, quotas: &[(&str, i64)], count: usize) -> World {
    let policies = json!({"preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}});
    let queues = quotas.iter().map(|(name, gpus)| kueue_queue(name, *gpus)).collect::<Objects>();
    let queues = queues.spec_of("ClusterQueue", policies).in_cohort("lab");
    World::configured(settings, nodes(count).and(flavor(DEFAULT_FLAVOR)).and(queues).and(workload_priority("high", 1)))
}

fn high(objects: Objects) -> Objects {
    objects.label("kueue.x-k8s.io/priority-class", "high")
}

#[test]
fn nobody_is_evicted_for_a_borrower_whose_room_a_waiting_gang_would_take() {
    let mut world = lab(json!({"fairSharing": {"enable": true}}), &[("a", 8), ("b", 8)], 2);
    world.create(queued_job("low", 2, "a").gpus(3));
    world.create(queued_job("rival", 3, "b").gpus(4));
    world.pass(5);
    world.create(high(queued_job("borrower", 2, "a")));
    world.pass(60);
    assert_eq!((world.bound("low"), world.preemptions.len()), (2, 0));
}

#[test]
fn a_later_reclaim_leaves_a_borrower_the_room_that_it_has_cleared_if_other_room_will_do() {
    let mut world = lab(json!({}), &[("a", 8), ("b", 16), ("c", 0)], 3);
    world
        .create(high(queued_job("kept", 1, "a")).and(queued_job("low", 1, "a")).and(high(queued_job("other", 1, "c"))));
    world.pass(600);
    world.slow_shutdown = true;
    world.create(high(queued_job("borrower", 1, "a")));
    world.pass(5);
    world.create(queued_job("owner", 1, "b"));
    world.slow_shutdown = false;
    world.pass(5);
    assert_eq!(["borrower", "owner", "low"].map(|gang| world.bound(gang)), [1, 1, 0]);
}

#[test]
fn no_gang_goes_only_to_bring_its_queue_within_its_quota() {
    let mut world = lab(json!({}), &[("a", 8), ("b", 0), ("idle", 16)], 2);
    world.create(high(queued_job("borrower", 1, "b")));
    world.create(high(queued_job("kept", 1, "idle")).gpus(1).and(queued_job("small", 1, "a").gpus(2)));
    world.create(high(queued_job("wide", 1, "a")));
    world.pass(60);
    assert_eq!((world.bound("small"), world.preemptions.len()), (1, 0));
}

#[test]
fn a_preemptor_with_rules_about_other_pods_is_patient_just_as_long() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let mut world = busy_node(json!({}));
    world.create(priority(pod("urgent"), 10).pod_spec(apart));
    world.pass(299);
    assert_eq!(world.bound("urgent"), 0);
    world.pass(1);
    assert_eq!(world.bound("urgent"), 1);
}

/// A ClusterQueue in which `high` and `higher` preempt.
fn ranked_queue(name: &str, quota: i64) -> Objects {
    kueue_queue(name, quota).spec_of("ClusterQueue", json!({"preemption": {"withinClusterQueue": "LowerPriority"}}))
}

fn ranked_world(objects: Objects) -> World {
    let priorities = workload_priority("high", 1).and(workload_priority("higher", 2));
    with_notice(flavor(DEFAULT_FLAVOR).and(priorities).and(objects))
}

fn ranked_job(name: &str, pods: usize, queue: &str, class: &str) -> Objects {
    queued_job(name, pods, queue).label("kueue.x-k8s.io/priority-class", class)
}

#[test]
fn a_notice_gives_no_right_to_a_starving_gangs_room() {
    let mut world = ranked_world(nodes(3).and(kueue_queue("a", 24)).and(ranked_queue("b", 16)));
    world.create(queued_job("blocker", 1, "a").and(queued_job("low", 1, "b")));
    world.pass(10);
    world.create(ranked_job("large", 2, "a", "higher"));
    world.pass(1000);
    world.create(ranked_job("urgent", 1, "b", "high"));
    world.pass(590);
    assert_eq!(["low", "urgent"].map(|gang| world.bound(gang)), [1, 0]);
    world.pass(20);
    assert_eq!(["low", "urgent"].map(|gang| world.bound(gang)), [0, 1]);
}

#[test]
fn a_preemptor_does_not_wait_for_notices_that_free_nothing_for_it() {
    let mut world = ranked_world(nodes(2).and(ranked_queue("a", 8)).and(ranked_queue("b", 8)));
    world.create(queued_job("low-a", 1, "a").and(queued_job("low-b", 1, "b")));
    world.create(ranked_job("first", 1, "a", "high"));
    world.pass(500);
    world.create(ranked_job("second", 1, "b", "higher"));
    world.pass(110);
    assert_eq!(["first", "low-b"].map(|gang| world.bound(gang)), [1, 1]);
}

#[test]
fn a_preemptor_that_has_given_notice_keeps_its_turn_in_a_strict_queue() {
    let team = ranked_queue("team", 16).spec_of("ClusterQueue", json!({"queueingStrategy": "StrictFIFO"}));
    let mut world = ranked_world(nodes(2).and(team).and(ranked_job("top", 1, "team", "higher")));
    world.create(queued_job("low", 1, "team"));
    world.create(ranked_job("urgent", 1, "team", "high"));
    world.pass(100);
    world.create(ranked_job("head", 2, "team", "higher"));
    world.pass(510);
    assert_eq!(["low", "urgent"].map(|gang| world.bound(gang)), [0, 1]);
}

#[test]
fn work_that_ends_within_a_notice_may_use_the_room_that_is_held() {
    let mut world = with_notice(nodes(2).and(job("low", 1)));
    world.create(priority(job("urgent", 2), 10));
    for (name, runtime) in [("long", "11m"), ("brief", "5m")] {
        world.create(job(name, 1).annotation("scheduling.tutti.dev/max-runtime", runtime));
    }
    assert_eq!(["long", "brief"].map(|gang| world.bound(gang)), [0, 1]);
    world.pass(200);
    world.finish("brief");
    world.pass(401);
    assert_eq!(world.bound("urgent"), 2);
    assert!(!world.events("low").contains(&"EvictionCancelled"));
}

#[test]
fn a_victim_does_not_prolong_its_notice_by_starting_more_pods() {
    let mut world = with_notice(nodes(1).and(job("sweep", 2).spec(json!({"completions": 30})).gpus(2)));
    world.create(priority(pod("urgent"), 10));
    world.pass(100);
    world.change(Kind::Job, "sweep", |job| job["spec"]["parallelism"] = json!(3));
    world.create(node("small").gpus(2));
    assert_eq!(world.bound("sweep"), 3);
    world.pass(501);
    assert_eq!(world.bound("urgent"), 1);
}

#[test]
fn two_preemptors_of_one_sweep_do_not_prolong_each_others_notice() {
    let mut world = with_notice(nodes(3).and(job("sweep", 3).spec(json!({"completions": 30}))));
    world.create(priority(pod("first"), 10));
    world.pass(500);
    world.create(priority(pod("second"), 10));
    world.pass(101);
    assert_eq!(["first", "second"].map(|gang| world.bound(gang)), [1, 0]);
    world.pass(490);
    assert_eq!(world.bound("second"), 0);
    world.pass(10);
    assert_eq!(world.bound("second"), 1);
}

#[test]
fn a_preemptor_that_becomes_a_hero_is_not_kept_out_by_its_own_hold() {
    let reclaims = json!({"preemption": {"reclaimWithinCohort": "Any"}});
    let queues =
        kueue_queue("hero", 16).and(kueue_queue("donor", 0)).spec_of("ClusterQueue", reclaims).in_cohort("lab");
    let mut world = ranked_world(nodes(2).and(queues).and(queued_job("low", 1, "donor")));
    world.create(queued_job("frontier", 2, "hero"));
    world.pass(60);
    world.create(hero_policy("hero"));
    world.pass(660);
    assert_eq!(world.bound("frontier"), 2);
}

#[test]
fn a_victim_that_comes_of_age_is_found_in_a_large_cohort() {
    let owner = kueue_queue("owner", 16).spec_of("ClusterQueue", json!({"preemption": {"reclaimWithinCohort": "Any"}}));
    let queues = (0..40).fold(owner, |all, number| all.and(kueue_queue(&format!("q{number}"), 0))).in_cohort("lab");
    let objects = nodes(2).and(flavor(DEFAULT_FLAVOR)).and(queues).and(queued_job("old", 1, "q0"));
    let mut world = World::configured(json!({"preemption": {"minRuntime": "10m"}}), objects);
    world.pass(3600);
    world.create(queued_job("young", 1, "q1"));
    world.pass(100);
    world.create(queued_job("own", 2, "owner"));
    world.pass(501);
    assert_eq!(world.bound("own"), 2);
}
