//! Faulty policies, dry runs, and who may be a hero.

use super::*;

#[test]
fn a_faulty_policy_says_so_and_evicts_nobody() {
    let backwards = json!({"window": {"start": "2020-02-01T00:00:00Z", "end": "2020-01-01T00:00:00Z"}});
    let rival = hero_policy("rival").spec(json!({"queue": {"name": "hero"}}));
    for (policies, reason, words) in [
        (policy(json!({"queue": {"name": "absent"}})), "QueueNotFound", "ClusterQueue absent"),
        (policy(json!({"floors": {"typo": {GPU: 8}}})), "QueueNotFound", "spec.floors names the queue typo"),
        (policy(backwards), "InvalidWindow", "ends before it starts"),
        (policy(json!({})).and(rival), "Conflict", "HeroPolicy rival competes"),
        (policy(json!({"notice": "soon"})), "Invalid", "spec.notice"),
    ] {
        let mut world = full_cluster(2);
        world.create(policies.and(hero(3)));
        world.pass(60);
        let valid = &world.hero_status()["conditions"][0];
        assert_eq!([&valid["type"], &valid["status"], &valid["reason"]], ["Valid", "False", reason]);
        assert_mentions(text(&valid["message"]), &[words]);
        assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
        world.has_no_marks();
    }
}

#[test]
fn a_slip_in_an_edit_does_not_end_a_run_and_admits_no_other() {
    let mut world = full_cluster(2);
    world.create(policy(json!({})).and(hero(3)));
    world.edit_policy(json!({"donors": ["a", "typo"]}));
    world.create(queued_job("more", 1, "hero"));
    world.restart();
    world.pass(3600);
    assert_eq!((world.bound("frontier"), world.hero_phase(), world.preemptions.len()), (3, "Running", 3));
    assert_mentions(&world.told("more", "FailedScheduling"), &["while it is faulty", "typo"]);
    world.finish("frontier");
    assert_eq!(world.hero_phase(), "Blocked");
    world.has_no_marks();
}

#[test]
fn deleting_the_policy_of_a_running_hero_gives_the_donors_their_quota() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"spares": 1})).and(hero(3)));
    world.remove(Kind::HeroPolicy, "hero");
    assert_eq!((world.bound("frontier"), world.running_of('a'), world.running_of('b')), (0, 2, 2));
    world.has_no_marks();
}

#[test]
fn a_dry_run_publishes_the_plan_and_touches_nothing() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"dryRun": true, "notice": "5m"})).and(hero(3)));
    world.pass(3600);
    assert_eq!(
        (world.hero_phase(), &world.hero_status()["plan"]["victimCount"], world.preemptions.len()),
        ("Planned", &json!(3), 0)
    );
    world.has_no_marks();
}

#[test]
fn nothing_that_a_user_writes_makes_a_hero() {
    let mut world = World::new(nodes(4).and(queues(2)).and(namespace("default")));
    world.create(policy(json!({"namespaceSelector": {"matchLabels": {"heroes": "yes"}}})));
    let forged = pods("forged", 1).on_node("node-0").in_local_queue("hero").label("heroes", "yes");
    world.create(forged.annotation("scheduling.tutti.dev/charge", "queue=ClusterQueue/hero,flavors=default"));
    world.create(
        jobs("a", 2).and(jobs("b", 2)).and(hero(3).label("heroes", "yes").annotation("scheduling.tutti.dev/plan", "x")),
    );
    assert_eq!((world.bound("forged"), world.bound("frontier"), world.hero_phase()), (0, 0, "Idle"));

    world.change(Kind::Namespace, "default", |namespace| namespace["metadata"]["labels"] = json!({"heroes": "yes"}));
    assert_eq!(world.bound("frontier"), 3);
}

#[test]
fn a_hero_at_rest_costs_no_writes() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"spares": 1})).and(hero(2)));
    world.pass(3600);
    let version = world.api.version;
    world.restart();
    world.pass(86_400);
    assert_eq!(world.api.version, version);
}

#[test]
fn a_taint_that_someone_removes_is_put_back_and_a_stray_one_is_removed() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"spares": 1})).and(hero(2)));
    let spare = world.tainted_nodes();
    world.change(Kind::Node, &spare[0], |node| node["spec"]["taints"] = json!([]));
    world.create(
        node("new").with(json!({"spec": {"taints": [{"key": HOLD_TAINT, "value": "old", "effect": "NoSchedule"}]}})),
    );
    assert_eq!(world.tainted_nodes(), spare);
}

#[test]
fn the_last_good_spec_outlasts_a_restart() {
    for slip in [json!({"notice": "soon"}), json!({"queue": {"name": "typo"}}), json!({"floor": {}})] {
        let mut world = full_cluster(2);
        world.create(policy(json!({"spares": 1})).and(hero(2)));
        let (spare, evicted) = (world.tainted_nodes(), world.preemptions.len());
        world.edit_policy(slip);
        for _ in 0..2 {
            world.restart();
            world.pass(3600);
            assert_eq!((world.bound("frontier"), world.hero_phase(), world.preemptions.len()), (2, "Running", evicted));
            assert_eq!((spare.len(), &world.tainted_nodes()), (1, &spare));
            assert_eq!(world.hero_status()["conditions"][0]["status"], "False");
        }
    }
}

#[test]
fn a_namespace_without_a_local_queue_for_heroes_gets_none_by_an_annotation() {
    let mut world = World::new(nodes(4).and(queues(2)).and(policy(json!({}))));
    let forged = pods("forged", 1).on_node("node-0").in_namespace("tenant").in_local_queue("absent");
    world.create(forged.annotation("scheduling.tutti.dev/charge", "queue=ClusterQueue/hero,flavors=default"));
    assert_eq!(world.hero_phase(), "Idle");
    world.has_no_marks();
}
