//! The work that may use a starving gang's room without having declared anything.

use fastrand::Rng;
use serde_json::json;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::chance::{assert_judged, play};
use crate::queues::priority;
use crate::world::World;

const HOUR: u64 = 3600;

/// Whether there is an order in which the blockers end that lets the owner start sooner without the guest.
fn could_delay(free: i64, blockers: &[i64], owner: i64, guest: i64) -> bool {
    (0..1 << blockers.len()).any(|ended: u32| {
        let freed: i64 =
            blockers.iter().enumerate().filter(|(index, _)| ended >> index & 1 == 1).map(|(_, size)| size).sum();
        (owner..owner + guest).contains(&(free + freed))
    })
}

/// The owner lacks quota in a cohort with nodes to spare, or else room on the one node that there is.
fn guest_is_let_in(seed: u64) -> Option<bool> {
    let mut rng = Rng::with_seed(seed);
    let lacks_quota = rng.bool();
    let all = if lacks_quota { rng.i64(8..=16) } else { 8 };
    let blockers: Vec<i64> = (0..rng.usize(1..=3)).map(|_| rng.i64(2..=7)).collect();
    let free = Some(all - blockers.iter().sum::<i64>()).filter(|free| (1..8).contains(free))?;
    let (owner, guest) = (rng.i64(free + 1..=8), rng.i64(1..=free));

    let (team, lender) = if lacks_quota { (8, all - 8) } else { (100, 0) };
    let queues = kueue_queue("team", team).and(kueue_queue("lender", lender)).in_cohort("lab");
    let mut world = World::new(nodes(if lacks_quota { 6 } else { 1 }).and(flavor(DEFAULT_FLAVOR)).and(queues));
    let mut submit = |name: &str, gpus: i64| {
        // A gang ends as a whole, however many pods it has.
        let pods = if gpus % 2 == 0 && name != "owner" && rng.bool() { 2 } else { 1 };
        world.create(queued_job(name, pods as usize, "team").gpus((gpus / pods) as u32));
        world.pass(if name == "owner" { 1000 } else { 2 });
    };
    blockers.iter().enumerate().for_each(|(index, size)| submit(&format!("blocker{index}"), *size));
    submit("owner", owner);
    submit("guest", guest);
    let is_in = world.bound("guest") > 0;
    assert_eq!(is_in, !could_delay(free, &blockers, owner, guest), "{free} free, {blockers:?}, {owner}, {guest}");
    Some(is_in)
}

#[test]
fn held_room_and_quota_are_refused_to_just_the_work_that_could_delay_their_owner() {
    let cases: Vec<bool> = play(200, guest_is_let_in).into_iter().flatten().collect();
    for (what, is_in) in [("guests that are let in", true), ("guests that are refused", false)] {
        assert_judged(what, cases.iter().filter(|case| **case == is_in).count(), 10, 200);
    }
}

#[test]
fn work_that_the_owner_could_evict_is_let_in_and_evicted_when_the_owner_can_start() {
    let policies = json!({"preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}});
    for (queue, class) in [("spare", "high"), ("own", "low")] {
        let queues = kueue_queue("own", 16).spec_of("ClusterQueue", policies.clone()).and(kueue_queue("spare", 0));
        let classes = workload_priority("low", 1).and(workload_priority("high", 2));
        let mut world = World::new(nodes(2).and(flavor(DEFAULT_FLAVOR)).and(queues.in_cohort("lab")).and(classes));
        let gang =
            |name, size, queue, class| queued_job(name, size, queue).label("kueue.x-k8s.io/priority-class", class);
        world.create(gang("first", 1, "own", "high").and(gang("large", 2, "own", "high")));
        world.pass(1000);
        world.create(gang("equal", 1, "own", "high"));
        world.create(gang("guest", 1, queue, class));
        assert_eq!(["equal", "guest"].map(|gang| world.bound(gang)), [0, 1]);
        world.pass(HOUR);
        world.finish("first");
        assert_eq!(["large", "guest"].map(|gang| world.bound(gang)), [2, 0]);
    }
}

/// `large` needs both nodes, and `long` has one of them.
fn behind_long(world: &mut World, seconds: u64) {
    world.create(pod("long").gpus(1).and(volcano_gang("large", 2)));
    world.pass(seconds);
}

#[test]
fn with_nothing_to_go_by_work_is_let_in_once_the_blocker_has_run_for_six_hours() {
    let mut world = World::new(nodes(2));
    behind_long(&mut world, HOUR);
    world.create(pod("small"));
    world.pass(4 * HOUR);
    world.waits_whole("small", "Held");
    world.pass(2 * HOUR);
    assert_eq!(world.bound("small"), 1);
}

#[test]
fn work_that_has_been_short_is_let_in_for_as_long_as_the_blocker_runs_and_no_longer() {
    let mut world = World::new(nodes(2));
    world.run_in_turn(3, HOUR, pod);
    behind_long(&mut world, 3 * HOUR);
    world.run_in_turn(5, HOUR, pod);
    world.pass(30 * 24 * HOUR);
    world.create(pod("last"));
    world.pass(600);
    world.finish("long");
    world.create(pod("too-late"));
    assert_eq!(["last", "too-late"].map(|gang| world.bound(gang)), [1, 0]);
    world.finish("last");
    assert_eq!(world.bound("large"), 2);
}

#[test]
fn the_longer_the_owner_has_waited_the_less_a_guest_may_ever_have_taken() {
    for (hours, is_let_in) in [(4, 1), (50, 0)] {
        let mut world = World::new(nodes(2));
        world.run_in_turn(1, 100 * HOUR, pod);
        world.run_in_turn(4, HOUR, pod);
        world.create(pod("long").gpus(1).annotation("scheduling.tutti.dev/max-runtime", "60h"));
        world.create(volcano_gang("large", 2));
        world.pass(hours * HOUR);
        world.create(pod("small"));
        assert_eq!(world.bound("small"), is_let_in, "after {hours} hours");
    }
}

#[test]
fn after_two_days_a_guest_that_outstays_the_blockers_lets_no_others_in_whatever_queue_is_edited() {
    let mut world = World::new(nodes(2));
    world.run_in_turn(3, HOUR, pod);
    behind_long(&mut world, 3 * HOUR);
    world.create(pod("liar"));
    world.pass(48 * HOUR);
    world.finish("long");
    world.create(flavor(DEFAULT_FLAVOR).and(kueue_queue("new", 8)));
    world.create(pod("next"));
    assert_eq!(["liar", "next"].map(|gang| world.bound(gang)), [1, 0]);
}

#[test]
fn a_service_is_never_guessed_to_end() {
    let mut world = World::new(nodes(2));
    behind_long(&mut world, 100 * HOUR);
    world.create(pod("web").pod_spec(json!({"restartPolicy": "Always"})));
    world.waits_whole("web", "Held");
}

#[test]
fn a_sweep_is_judged_by_all_its_tasks() {
    let mut world = World::new(nodes(2));
    world.run_in_turn(3, 600, |name| job(name, 1));
    behind_long(&mut world, 3 * HOUR);
    world.create(job("many", 1).spec(json!({"completions": 100})).and(job("few", 1).spec(json!({"completions": 3}))));
    assert_eq!(["many", "few"].map(|gang| world.bound(gang)), [0, 1]);
}

#[test]
fn nobody_is_evicted_for_room_that_is_only_held() {
    let mut world =
        World::new(nodes(1).and(priority(job("blocker", 1).gpus(2), 9)).and(priority(job("low", 1).gpus(2), 1)));
    world.create(priority(job("large", 1), 5).pod_spec(json!({"preemptionPolicy": "Never"})));
    world.pass(1000);
    world.create(priority(job("middle", 1).gpus(2), 3));
    world.waits_whole("middle", "Held");
    assert_eq!(world.bound("low"), 1);
}
