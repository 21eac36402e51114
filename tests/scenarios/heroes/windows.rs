//! Before, in and after a policy's window.

use super::*;

fn short(name: &str, runtime: &str) -> Objects {
    queued_job(name, 1, "a").annotation("scheduling.tutti.dev/max-runtime", runtime)
}

/// The window opens in 10 hours and lasts 10, with a drain of 4. The hero wants all 4 nodes.
fn with_window() -> World {
    let mut world = full_cluster(2);
    let window = json!({"start": world.date_in(36_000), "end": world.date_in(72_000)});
    world.create(policy(json!({"window": window, "drainAhead": "4h", "notice": "10m"})).and(hero(4)));
    world
}

#[test]
fn nodes_drain_ahead_short_work_fills_them_and_the_hero_starts_on_time() {
    let mut world = with_window();
    assert_eq!(world.hero_phase(), "Planned");
    assert_mentions(&world.told("frontier", "FailedScheduling"), &["QuotaExceeded", "makes it a hero from"]);
    world.has_no_marks();
    world.pass(6 * 3600 - 2);
    assert_eq!(
        (world.hero_phase(), world.tainted_nodes().len(), world.with_notice(Kind::Pod).len()),
        ("Draining", 4, 0)
    );

    world.finish("a0");
    world.create(queued_job("a-unknown", 1, "a").and(short("a-long", "5h")));
    assert_mentions(&world.told("a-long", "FailedScheduling"), &["Held", "max-runtime: 3h59m or less"]);
    world.create(short("a-short", "1h"));
    assert_eq!(["a-unknown", "a-long", "a-short"].map(|job| world.bound(job)), [0, 0, 1]);
    world.pass(1798);
    world.finish("a-short");
    world.restart();

    world.pass(12_000);
    assert_eq!(world.with_notice(Kind::Job), ["a1", "b0", "b1"]);
    world.restart();
    world.pass(599);
    assert_eq!(world.preemptions.len(), 0);
    world.pass(1);
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (4, 3));
}

#[test]
fn work_that_has_been_short_fills_the_drain_until_the_notice_and_is_a_victim_if_it_stays() {
    let mut world = with_window();
    world.finish("a0");
    world.run_in_turn(3, 300, |name| queued_job(name, 1, "a"));
    world.pass(7 * 3600 - 900);
    world.run_in_turn(1, 300, |name| queued_job(name, 1, "a"));
    world.create(queued_job("a-stays", 1, "a"));
    world.pass(3 * 3600 - 300 - 540);
    world.finish("a1");
    world.create(queued_job("a-late", 1, "a"));
    assert_eq!(
        (world.bound("a-late"), world.with_notice(Kind::Job)),
        (0, vec!["a-stays".into(), "b0".into(), "b1".into()])
    );
    world.pass(540);
    assert_eq!(world.bound("frontier"), 4);
}

#[test]
fn a_drain_holds_the_nodes_whose_work_ends_in_time_and_leaves_idle_ones_to_work_that_does_not() {
    let mut world = World::new(nodes(2).and(queues(2)));
    let window = json!({"start": world.date_in(36_000)});
    let borrows_nothing = cluster_queue("hero", 0).borrowing_limit(0).first()["spec"]["resourceGroups"].clone();
    world.change(Kind::ClusterQueue, "hero", |queue| queue["spec"]["resourceGroups"] = borrows_nothing);
    world.create(policy(json!({"window": window, "drainAhead": "1d"})).and(hero(1)));
    world.create(short("a-short", "1h"));
    world.create(short("a-long", "1w"));
    assert_eq!(["a-short", "a-long"].map(|job| world.bound(job)), [1, 1]);
    world.finish("a-short");
    world.pass(36_000);
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (1, 0));
}

#[test]
fn no_donor_gives_a_whole_node_more_than_its_part() {
    let teams = [("a", 3), ("b", 6), ("c", 5)];
    let queues: Objects = teams.iter().map(|(name, count)| kueue_queue(name, 8 * *count as i64)).collect();
    let queues = preempting(queues.and(kueue_queue("hero", 0)).in_cohort("lab"), json!({"reclaimWithinCohort": "Any"}));
    let mut world = World::new(nodes(14).and(flavor(DEFAULT_FLAVOR)).and(queues));
    teams.iter().for_each(|(name, count)| world.create(jobs(name, *count)));
    world.create(policy(json!({"notice": "2m", "floors": {"c": {"nvidia.com/gpu": 16}}})).and(hero(10)));
    world.pass(3600);
    let donors = world.donors_of_victims();
    assert_eq!((donors.len(), donors.matches('b').count(), world.bound("frontier")), (10, 5, 10));
}

#[test]
fn after_the_window_the_hero_is_a_borrower_that_gets_the_policys_notice() {
    let mut world = with_window();
    world.pass(72_000);
    assert_eq!(world.with_notice(Kind::Job), ["frontier"]);
    world.pass(599);
    assert_eq!(world.bound("frontier"), 4);
    world.pass(1);
    assert_eq!(
        (world.bound("frontier"), world.running_of('a'), world.running_of('b'), world.hero_phase()),
        (0, 2, 2, "Idle")
    );
    world.has_no_marks();
}

#[test]
fn work_that_is_declared_to_end_in_time_is_no_victim() {
    let mut world =
        World::new(nodes(2).and(queues(2)).and(short("a-short", "2h")).and(queued_job("a-unknown", 1, "a")));
    let window = json!({"start": world.date_in(3 * 3600)});
    world.create(policy(json!({"window": window, "drainAhead": "1d"})).and(hero(1)));
    let plan = &world.hero_status()["plan"];
    assert_eq!((&plan["victimCount"], world.tainted_nodes()), (&json!(0), world.sorted_nodes_of("a-short")));
}

#[test]
fn without_a_drain_the_notice_begins_with_the_window() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"window": {"start": world.date_in(3600)}, "notice": "5m"})).and(hero(3)));
    world.pass(3599);
    world.has_no_marks();
    world.pass(300);
    assert_eq!(world.preemptions.len(), 0);
    world.pass(1);
    assert_eq!(world.bound("frontier"), 3);
}

#[test]
fn a_hero_that_can_borrow_starts_early_and_is_protected_from_the_start_of_its_window() {
    let mut world = World::new(nodes(4).and(queues(2)));
    world.create(policy(json!({"window": {"start": world.date_in(3600)}, "drainAhead": "1d"})).and(hero(3)));
    assert_eq!((world.bound("frontier"), world.hero_phase()), (3, "Idle"));
    world.pass(3600);
    world.create(jobs("a", 2).and(jobs("b", 2)));
    assert_eq!((world.bound("frontier"), world.hero_phase()), (3, "Running"));
}

#[test]
fn a_dry_run_plans_for_the_time_at_which_its_window_opens() {
    let brief = jobs("a", 2).annotation("scheduling.tutti.dev/max-runtime", "1h");
    let mut world = World::new(nodes(4).and(queues(2)).and(brief).and(jobs("b", 2)));
    let start = world.date_in(7200);
    world.create(policy(json!({"dryRun": true, "window": {"start": start}})).and(hero(3)));
    assert_mentions(world.hero_message(), &["evict 1 gang", &start]);
}

#[test]
fn a_drained_node_that_is_lent_stays_in_the_plan() {
    let mut world = full_cluster(2);
    let window = json!({"start": world.date_in(3600)});
    world.create(policy(json!({"window": window, "drainAhead": "1h", "notice": "5m"})).and(hero(3)));
    ["a0", "a1"].iter().for_each(|job| world.finish(job));
    world.create(queued_job("a-guest", 1, "a").annotation("scheduling.tutti.dev/preemptible", "true"));
    world.pass(3599);
    assert_eq!((world.bound("a-guest"), world.preemptions.len()), (1, 0));
    world.pass(1);
    assert_eq!((world.bound("frontier"), world.donors_of_victims().as_str()), (3, "ab"));
}
