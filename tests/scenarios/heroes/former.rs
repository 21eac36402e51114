//! A running hero that stops being one.

use super::*;

const WAYS: [fn(&mut World); 7] = [
    |world| world.api.remove(Kind::HeroPolicy, "hero"),
    |world| edit(world, json!({"dryRun": true})),
    |world| edit(world, json!({"window": {"end": world.date_in(0)}})),
    |world| edit(world, json!({"window": {"start": world.date_in(86_400)}})),
    |world| edit(world, json!({"namespaceSelector": {"matchLabels": {"heroes": "yes"}}})),
    |world| edit(world, json!({"queue": {"name": "elsewhere"}})),
    |world| {
        let selector = json!({"matchLabels": {"heroes": "yes"}});
        world.api.change(Kind::ClusterQueue, "hero", |queue| queue["spec"]["namespaceSelector"] = selector);
    },
];

/// The scheduler has yet to hear of it.
fn edit(world: &mut World, spec: Value) {
    world.api.change(Kind::HeroPolicy, "hero", |policy| merge(&mut policy["spec"], &spec));
}

/// The hero has all 4 nodes, and no team has work.
fn alone() -> World {
    let mut world = World::new(nodes(4).and(queues(2)).and(kueue_queue("elsewhere", 0)));
    world.create(policy(json!({"notice": "10m"})).and(hero(4)));
    world.pass(3600);
    world
}

#[track_caller]
fn is_preempted_after_its_notice(world: &mut World) {
    let deadline = world.date_in(600);
    assert_eq!((world.with_notice(Kind::Pod).len(), world.tainted_nodes().len()), (4, 0));
    assert_eq!(world.object(Kind::Job, "frontier")["metadata"]["annotations"][EVICT_AT], deadline);
    world.pass(599);
    assert_eq!(world.bound("frontier"), 4);
    world.pass(1);
    assert_eq!((world.bound("frontier"), world.running_of('a')), (0, 1));
    assert_mentions(&world.told("frontier", "EvictionNotice"), &[&deadline, "Job default/a0"]);
    world.has_no_marks();
}

#[test]
fn it_gets_the_policys_notice_however_that_comes_about_and_whether_or_not_tutti_runs() {
    for way in WAYS {
        for is_down in [false, true] {
            let mut world = alone();
            world.create(jobs("a", 1));
            way(&mut world);
            if is_down {
                world.restart();
            }
            world.settle();
            is_preempted_after_its_notice(&mut world);
        }
    }
}

#[test]
fn a_gang_that_needs_the_room_of_two_former_heroes_sets_off_both_notices() {
    let mut world = World::new(nodes(4).and(queues(4)).and(policy(json!({"notice": "10m"}))));
    world.create(hero(2).and(queued_job("second", 2, "hero")));
    world.pass(3600);
    world.remove(Kind::HeroPolicy, "hero");
    world.create(queued_job("owner", 4, "a"));
    world.pass(599);
    assert_eq!((world.bound("frontier"), world.bound("second")), (2, 2));
    world.pass(5);
    assert_eq!(world.bound("owner"), 4);
}

#[test]
fn the_notice_begins_when_its_room_is_wanted_also_days_and_a_restart_later() {
    for way in WAYS {
        let mut world = alone();
        way(&mut world);
        world.pass(40_000);
        world.restart();
        world.pass(40_000);
        assert_eq!(world.with_notice(Kind::Pod), NOBODY);
        world.create(jobs("a", 1));
        is_preempted_after_its_notice(&mut world);
    }
}

#[test]
fn a_restart_neither_shortens_the_notice_nor_lets_the_gang_prolong_it_at_will() {
    for (forges, seconds_left) in [(false, 310), (true, 600)] {
        let mut world = alone();
        world.remove(Kind::HeroPolicy, "hero");
        world.create(jobs("a", 1));
        world.pass(300);
        for pod in world.bound_pods("frontier").iter().filter(|_| forges) {
            world
                .change(Kind::Pod, pod, |pod| pod["metadata"]["annotations"][EVICT_AT] = "2099-01-01T00:00:00Z".into());
        }
        world.restart();
        world.pass(seconds_left - 1);
        assert_eq!(world.bound("frontier"), 4);
        world.pass(1);
        assert_eq!(world.bound("a0"), 1);
    }
}

#[test]
fn the_gang_that_waits_is_told_until_when_and_the_notice_goes_with_it() {
    let mut world = alone();
    world.edit_policy(json!({"dryRun": true}));
    let deadline = world.date_in(600);
    world.create(jobs("a", 1));
    assert_mentions(&world.told("a0", "FailedScheduling"), &["AwaitingPreemption", "Job default/frontier", &deadline]);
    world.delete_job("a0");
    assert_mentions(&world.told("frontier", "EvictionCancelled"), &["runs on"]);
    world.pass(3600);
    assert_eq!(world.with_notice(Kind::Pod), NOBODY);
    world.create(jobs("a", 1));
    is_preempted_after_its_notice(&mut world);
}

#[test]
fn one_that_is_made_a_hero_again_is_spared() {
    let mut world = alone();
    world.create(jobs("a", 1));
    world.edit_policy(json!({"dryRun": true}));
    world.pass(599);
    world.edit_policy(json!({"dryRun": false}));
    world.pass(3600);
    assert_eq!((world.bound("frontier"), world.with_notice(Kind::Pod).len()), (4, 0));
}

#[test]
fn an_edit_that_also_takes_the_notice_away_frees_the_nodes_at_once() {
    let mut world = alone();
    world.create(jobs("a", 1));
    world.edit_policy(json!({"dryRun": true, "notice": "0"}));
    assert_eq!((world.bound("frontier"), world.bound("a0")), (0, 1));
}

#[test]
fn another_policy_that_gives_no_notice_still_gives_a_former_hero_its_own() {
    let mut world = alone();
    world.remove(Kind::HeroPolicy, "hero");
    world.create(hero_policy("elsewhere").and(queued_job("next", 4, "elsewhere")));
    world.pass(599);
    assert_eq!(world.bound("frontier"), 4);
    world.pass(1);
    assert_eq!(world.bound("next"), 4);
}

#[test]
fn nothing_is_left_on_the_nodes_when_it_ends() {
    let mut world = alone();
    world.remove(Kind::HeroPolicy, "hero");
    world.finish("frontier");
    world.has_no_marks();
}

#[test]
fn no_annotation_gives_an_ordinary_borrower_a_notice() {
    let forged = json!({"template": {"metadata": {"annotations": {
        EVICT_AT: "2099-01-01T00:00:00Z", "scheduling.tutti.dev/plan": "x", HOLD: "plan=x,role=member,notice=1w,heroes=0",
    }}}});
    let mut world = World::new(nodes(4).and(queues(2)).and(queued_job("borrower", 4, "b").spec(forged)));
    world.restart();
    world.create(jobs("a", 1));
    assert_eq!((world.bound("borrower"), world.bound("a0")), (0, 1));
}
