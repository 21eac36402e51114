//! A hero has taken the idle nodes of `b`, and then `b` has work again.

use super::*;

/// Each team owns 4 nodes, and the hero has 4.
fn after_a_hero_took_idle_nodes(queues: Objects, teams_work: Objects, spec: Value) -> World {
    let mut world = World::new(nodes(8).and(queues).and(teams_work));
    world.create(policy(json!({"notice": "10m"})).spec(spec).and(hero(4)));
    assert_eq!((world.bound("frontier"), world.running_of('a'), world.preemptions.len()), (4, 4, 0));
    world
}

#[test]
fn a_donor_that_reclaims_gets_its_part_of_what_is_left_with_notice() {
    let mut world = after_a_hero_took_idle_nodes(queues(4), jobs("a", 4), json!({}));
    world.create(jobs("b", 4));
    let warned = world.with_notice(Kind::Job);
    assert_eq!((warned.len(), &world.hero_status()["plan"]["victimCount"]), (2, &json!(2)));
    assert_mentions(&world.told(&warned[0], "EvictionNotice"), &["Job default/b", "ClusterQueue a uses more than"]);
    world.pass(300);
    world.restart();
    world.pass(297);
    assert_eq!((world.preemptions.len(), &world.with_notice(Kind::Job)), (0, &warned));
    world.pass(3600);
    assert_eq!((world.running_of('a'), world.running_of('b'), world.preemptions.len()), (2, 2, 2));
    assert!(warned.iter().all(|job| world.is_suspended(job)));
}

#[test]
fn a_floor_is_there_when_its_owner_comes_for_it_whatever_the_queues_policies_are() {
    let teams = || kueue_queue("a", 32).and(kueue_queue("b", 32)).and(kueue_queue("hero", 0));
    for queues in [teams(), teams().in_cohort("lab")] {
        let floors = json!({"floors": {"b": {GPU: 16}}});
        let mut world = after_a_hero_took_idle_nodes(flavor(DEFAULT_FLAVOR).and(queues), jobs("a", 4), floors);
        world.slow_shutdown = true;
        world.create(queued_job("b-floor", 2, "b"));
        world.pass(600);
        let going = world.api.names(Kind::Pod, crate::api_server::is_terminating);
        going.iter().for_each(|pod| world.remove(Kind::Pod, pod));
        assert_eq!((world.bound("b-floor"), world.running_of('a'), world.preemptions.len()), (2, 2, 2));
    }
}

#[test]
fn without_a_floor_a_donor_that_never_reclaims_waits() {
    let teams = kueue_queue("a", 32).and(kueue_queue("b", 32)).and(kueue_queue("hero", 0)).in_cohort("lab");
    let mut world = after_a_hero_took_idle_nodes(flavor(DEFAULT_FLAVOR).and(teams), jobs("a", 4), json!({}));
    world.create(jobs("b", 1));
    world.pass(3600);
    assert_eq!((world.running_of('b'), world.preemptions.len()), (0, 0));
}

#[test]
fn a_queue_that_is_no_donor_gets_its_nodes_back() {
    let teams = kueue_queue("a", 32).and(kueue_queue("b", 32)).and(kueue_queue("hero", 0));
    let mut world =
        after_a_hero_took_idle_nodes(flavor(DEFAULT_FLAVOR).and(teams), jobs("a", 4), json!({"donors": ["a"]}));
    world.create(jobs("b", 4));
    world.pass(600);
    assert_eq!((world.running_of('a'), world.running_of('b'), world.bound("frontier")), (0, 4, 4));
}

#[test]
fn a_volcano_guarantee_is_taken_back_from_a_queue_that_is_not_reclaimable() {
    let team = |name, spec| volcano_queue(name).spec(json!({"deserved": {GPU: "32"}})).spec(spec);
    let teams =
        team("a", json!({"reclaimable": false})).and(team("b", json!({"guarantee": {"resource": {GPU: "16"}}})));
    let gang = |name: &str, size, queue| volcano_gang(name, size).in_volcano_queue(queue);
    let work = (0..4).map(|index| gang(&format!("a{index}"), 1, "a")).collect();
    let mut world = World::new(nodes(8).and(teams).and(volcano_queue("hero")).and(work));
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(gang("frontier", 4, "hero")));
    world.create(gang("b-floor", 2, "b"));
    assert_eq!((world.bound("frontier"), world.bound("b-floor"), world.running_of('a')), (4, 2, 2));
}

#[test]
fn a_claim_that_is_dropped_evicts_nobody() {
    let mut world = after_a_hero_took_idle_nodes(queues(4), jobs("a", 4), json!({}));
    world.create(jobs("b", 1));
    world.pass(599);
    world.delete_job("b0");
    world.pass(600);
    assert_eq!((world.preemptions.len(), world.with_notice(Kind::Pod).len()), (0, 0));
}
