//! Whose room a hero takes.

use super::*;
use crate::placement::objects::{hard, racks, tiered_gang};

#[test]
fn idle_room_goes_first_then_borrowed_then_nominal_quota_in_proportion() {
    let teams = kueue_queue("a", 16).and(kueue_queue("b", 32)).and(kueue_queue("c", 16)).and(kueue_queue("hero", 0));
    let cluster =
        || nodes(8).and(flavor(DEFAULT_FLAVOR)).and(teams.clone().in_cohort("lab")).and(jobs("b", 4)).and(jobs("a", 3));
    for (size, victims) in [(1, ""), (2, "a"), (5, "aabb")] {
        let mut world = World::new(cluster());
        world.create(policy(json!({})).and(hero(size)));
        assert_eq!((world.bound("frontier"), world.donors_of_victims().as_str()), (size, victims));
    }
}

#[test]
fn donors_cannot_reclaim_and_have_everything_back_when_the_hero_succeeds() {
    let mut world = full_cluster(4);
    world.create(policy(json!({"window": {"end": "2030-01-01T00:00:00Z"}})).and(hero(6)));
    world.pass(3600);
    assert_eq!(
        (world.bound("frontier"), world.donors_of_victims().as_str(), world.hero_phase()),
        (6, "aaabbb", "Running")
    );
    let victim = world.preemptions[0].victim.clone();
    assert_mentions(
        &world.told(&victim, "Preempted"),
        &["Job default/frontier", "HeroPolicy hero", "resumes by itself"],
    );
    assert_mentions(&world.told(&victim, "FailedScheduling"), &["Held: ", "until 2030-01-01T00:00:00Z"]);
    world.restart();
    world.pass(60);
    let plan = &world.hero_status()["plan"];
    assert_eq!(
        (&plan["victimCount"], &plan["byDonor"][0]["quotaAfter"], world.preemptions.len()),
        (&json!(6), &json!("8"), 6)
    );

    world.finish("frontier");
    assert_eq!((world.running_of('a'), world.running_of('b'), world.hero_phase()), (4, 4, "Idle"));
    world.has_no_marks();
}

#[test]
fn floors_beat_a_hero_and_the_status_says_what_would_unblock_it() {
    let mut world = full_cluster(4);
    world.create(policy(json!({"floors": {"a": {GPU: 24}}})).and(hero(6)));
    assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
    assert_mentions(
        world.hero_message(),
        &["needs 48", "at most 40", "ClusterQueue a keeps 24", "lower floors or guarantees by 8"],
    );
    world.has_no_marks();
    world.edit_policy(json!({"floors": {"a": {GPU: 16}}}));
    assert_eq!((world.bound("frontier"), world.donors_of_victims().as_str()), (6, "aabbbb"));
}

#[test]
fn only_the_named_donors_give() {
    let mut world = full_cluster(4);
    world.create(policy(json!({"donors": ["b"]})).and(hero(5)));
    assert_mentions(world.hero_message(), &["ClusterQueue a", "spec.donors"]);
    world.create(queued_job("fewer", 3, "hero"));
    assert_eq!((world.bound("fewer"), world.donors_of_victims().as_str()), (3, "bbb"));
}

#[test]
fn the_ceiling_bounds_the_whole_queue_and_only_at_admission() {
    let mut world = full_cluster(4);
    world.create(policy(json!({"ceiling": {GPU: "50%"}})).and(hero(5)));
    assert_mentions(&world.told("frontier", "FailedScheduling"), &["NeverFits", "ceiling of HeroPolicy hero is 32"]);
    world.create(queued_job("first", 3, "hero").and(queued_job("second", 2, "hero")));
    assert_mentions(&world.told("second", "FailedScheduling"), &["QuotaExceeded", "with 24 in use"]);
    world.edit_policy(json!({"ceiling": {GPU: 8}}));
    assert_eq!((world.bound("first"), world.preemptions.len()), (3, 3));
}

#[test]
fn lending_limits_and_disruption_budgets_give_way() {
    let budget = object("policy/v1", "PodDisruptionBudget", "all").spec(json!({"selector": {}}));
    let budget = budget.with(json!({"status": {"disruptionsAllowed": 0}}));
    let mut world =
        World::new(nodes(4).and(queues(2).lending_limit(0)).and(budget).and(jobs("a", 2)).and(jobs("b", 1)));
    world.create(policy(json!({})).and(hero(3)));
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (3, 2));
}

#[test]
fn the_youngest_work_is_lost_and_a_checkpoint_counts() {
    let mut world = World::new(nodes(3).and(queues(3)));
    for name in ["a-saved", "a-old", "a-young"] {
        world.create(queued_job(name, 1, "a"));
        world.pass(3600);
    }
    let now = world.date_in(0);
    world.change(Kind::Job, "a-saved", |job| {
        job["metadata"]["annotations"]["scheduling.tutti.dev/checkpoint-at"] = now.into()
    });
    world.create(policy(json!({})).and(hero(2)));
    assert_eq!((world.bound("frontier"), world.bound("a-old")), (2, 1));
    assert_eq!(world.hero_status()["plan"]["lostGpuHours"], 8);
}

#[test]
fn a_volcano_hero_takes_unreclaimable_shares_within_one_rack_and_leaves_guarantees() {
    let a = volcano_queue("a").spec(json!({"reclaimable": false, "guarantee": {"resource": {GPU: "16"}}}));
    let gangs = (0..6).map(|index| volcano_gang(&format!("a{index}"), 1).in_volcano_queue("a")).collect();
    let mut world = World::new(racks(&[2, 4]).and(a).and(volcano_queue("hero")).and(gangs));
    let in_rack = |name, size| tiered_gang(name, size, hard(1)).in_volcano_queue("hero");
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(in_rack("frontier", 3)));
    assert_eq!((world.racks_of("frontier"), world.preemptions.len()), (vec!["r1"; 3], 3));
    world.create(in_rack("more", 2));
    assert_mentions(&world.says("more"), &["QuotaExceeded", "Queue a keeps 16"]);
    assert_eq!(world.running_of('a'), 3);
}

#[test]
fn heroes_do_not_preempt_each_other_and_follow_in_turn() {
    let mut world = World::new(nodes(4).and(queues(2)).and(kueue_queue("rival", 0).in_cohort("lab")).and(jobs("a", 2)));
    world.create(policy(json!({})).and(hero(3)).and(hero_policy("rival")).and(queued_job("other", 3, "rival")));
    world.pass(3600);
    assert_eq!((world.bound("frontier"), world.bound("other")), (3, 0));
    assert_mentions(&world.told("other", "FailedScheduling"), &["the hero of HeroPolicy hero"]);
    world.finish("frontier");
    assert_eq!(world.bound("other"), 3);
}

#[test]
fn other_schedulers_pods_are_planned_around() {
    let mut world =
        World::new(nodes(3).and(queues(2)).and(pod("stranger").foreign().on_node("node-0")).and(jobs("a", 2)));
    world.create(policy(json!({})).and(hero(3)));
    assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
    world.remove(Kind::Pod, "stranger");
    assert_eq!(world.bound("frontier"), 3);
}

#[test]
fn members_above_a_heros_minimum_evict_nobody() {
    let gangs = (0..3).map(|index| volcano_gang(&format!("a{index}"), 1).in_volcano_queue("a")).collect();
    let mut world = World::new(nodes(4).and(volcano_queue("a")).and(volcano_queue("hero")).and(gangs));
    let elastic =
        volcano_group("frontier", 2).in_volcano_queue("hero").and(pods("frontier", 6).in_volcano_group("frontier"));
    world.create(policy(json!({"queue": {"kind": "Queue"}, "namespaceSelector": {}})).and(elastic));
    world.pass(600);
    assert_eq!((world.bound("frontier"), world.preemptions.len(), world.hero_phase()), (2, 1, "Running"));
}

#[test]
fn without_preemption_a_hero_evicts_nobody_and_gathers_nodes_once_it_starves() {
    let objects = nodes(4).and(queues(2)).and(jobs("a", 2)).and(jobs("b", 3));
    let mut world = World::configured(json!({"preemption": {"enable": false}}), objects);
    world.create(policy(json!({})).and(hero(4)));
    assert_mentions(world.hero_message(), &["preemption.enable is false"]);
    world.pass(900);
    assert_eq!((world.hero_phase(), world.with_notice(Kind::Pod).len()), ("Draining", 0));
    ["a0", "a1", "b0", "b1"].iter().for_each(|job| world.finish(job));
    assert_eq!((world.bound("frontier"), world.bound("b2"), world.preemptions.len()), (4, 0, 0));
}

#[test]
fn a_misspelt_resource_blocks_the_hero_and_is_named() {
    for (field, spec) in
        [("floors", json!({"floors": {"a": {"gpu": 16}}})), ("ceiling", json!({"ceiling": {"gpu": 8}}))]
    {
        let mut world = full_cluster(2);
        world.create(policy(spec).and(hero(3)));
        assert_eq!((world.hero_phase(), world.preemptions.len()), ("Blocked", 0));
        assert_mentions(world.hero_message(), &[field, "the resource gpu, which no node and no queue has"]);
    }
}

#[test]
fn a_remedy_that_would_not_be_enough_is_not_offered() {
    let mut world = full_cluster(2);
    world.create(policy(json!({"donors": ["a"], "floors": {"a": {GPU: 8}}})).and(hero(4)));
    assert_mentions(world.hero_message(), &["To unblock it, name more queues in spec.donors, or ask for 24 less."]);
}
