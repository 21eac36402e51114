//! From a plan to its evictions.

use super::*;

/// A hero of 2 nodes has just given notice of 10 minutes to one Job of each team.
fn draining() -> World {
    let mut world = full_cluster(2);
    world.create(policy(json!({"notice": "10m"})).and(hero(2)));
    world
}

#[test]
fn victims_are_told_when_and_run_until_then() {
    let mut world = draining();
    let (victims, deadline) = (world.with_notice(Kind::Job), world.date_in(600));
    assert_eq!(
        (world.hero_phase(), world.with_notice(Kind::Pod).len(), world.tainted_nodes().len()),
        ("Draining", 2, 2)
    );
    assert_eq!(world.object(Kind::Job, &victims[0])["metadata"]["annotations"][EVICT_AT], deadline);
    assert_eq!(world.hero_status()["plan"]["evictAt"], deadline);
    assert_mentions(&world.told(&victims[0], "EvictionNotice"), &[&deadline, "Job default/frontier"]);
    assert_mentions(&world.told("frontier", "FailedScheduling"), &["AwaitingPreemption", &deadline]);
    world.pass(595);
    assert_eq!(world.preemptions.len(), 0);
    world.pass(1);
    assert_eq!((world.bound("frontier"), world.donors_of_victims().as_str()), (2, "ab"));
    assert_eq!([world.with_notice(Kind::Job), world.tainted_nodes()].concat(), NOBODY);
}

#[test]
fn the_notice_runs_from_the_acknowledged_write() {
    let mut world = full_cluster(2);
    world.set_fate(|action| match action {
        Action::Warn { .. } => Fate::Answered(Outcome::Refused("denied by a policy".into())),
        _ => Fate::Performed,
    });
    world.create(policy(json!({"notice": "10m"})).and(hero(2)));
    world.pass(3600);
    assert_mentions(world.hero_message(), &["Nobody is evicted", "denied by a policy"]);
    world.set_fate(|_| Fate::Performed);
    world.pass(600);
    assert_eq!(world.preemptions.len(), 0);
    world.pass(11);
    assert_eq!(world.bound("frontier"), 2);
}

#[test]
fn a_young_task_gets_its_notice_if_none_of_its_sweep_has_had_one() {
    let sweep = queued_job("a0", 3, "a").gpus(4).spec(json!({"completions": 200, "completionMode": "Indexed"}));
    let mut world = World::new(nodes(2).and(queues(2)).and(pod("other").gpus(4).foreign().on_node("node-1")));
    world.create(sweep);
    world.set_fate(|action| match action {
        Action::Warn { .. } => Fate::Answered(Outcome::Refused("denied by a policy".into())),
        _ => Fate::Performed,
    });
    world.create(policy(json!({"notice": "10m"})).and(hero(1)));
    world.pass(60);
    let beside_other = world.nodes_of("a0").iter().position(|node| *node == "node-1").unwrap();
    world.end_pod(&world.bound_pods("a0")[beside_other], "Succeeded");
    world.pass(60);
    let others = world.api.names(Kind::Pod, |pod| pod["spec"]["nodeName"] == "node-0");
    assert_eq!((others.len(), world.bound("a0")), (2, 3));
    world.remove(Kind::Pod, "other");
    world.pass(60);
    assert_eq!(world.preemptions.len(), 0);
}

#[test]
fn a_restart_does_not_begin_a_notice_anew_that_only_the_job_lacks() {
    let mut world = draining();
    world.pass(300);
    for job in world.with_notice(Kind::Job) {
        world.api.change(Kind::Job, &job, |job| job["metadata"]["annotations"] = json!({}));
    }
    world.restart();
    world.pass(311);
    assert_eq!(world.bound("frontier"), 2);
}

#[test]
fn nothing_is_touched_until_the_plan_is_in_the_status() {
    let mut world = full_cluster(2);
    world.set_fate(|action| if matches!(action, Action::Publish { .. }) { Fate::Late } else { Fate::Performed });
    world.create(policy(json!({})).and(hero(2)));
    world.pass(600);
    assert_eq!(world.preemptions.len(), 0);
    world.has_no_marks();
    world.set_fate(|_| Fate::Performed);
    world.pass(10);
    assert_eq!(world.bound("frontier"), 2);
}

#[test]
fn restarts_neither_shorten_a_notice_nor_begin_it_again() {
    let mut world = draining();
    let (warned, id) = (world.with_notice(Kind::Pod), world.hero_status()["plan"]["id"].clone());
    for _ in 0..5 {
        world.pass(119);
        world.restart();
        world.settle();
        assert_eq!((&world.with_notice(Kind::Pod), &world.hero_status()["plan"]["id"]), (&warned, &id));
    }
    // The annotation may have taken 10 s to write.
    world.pass(14);
    assert_eq!(world.preemptions.len(), 0);
    world.pass(2);
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (2, 2));
}

#[test]
fn a_victim_is_spared_when_other_room_comes_free() {
    let mut world = draining();
    let warned = world.with_notice(Kind::Job);
    let other = ["a0", "a1"].into_iter().find(|job| !warned.contains(&job.to_string())).unwrap();
    world.pass(60);
    world.finish(other);
    assert_eq!(world.with_notice(Kind::Job), warned[1..]);
    assert_mentions(&world.told(&warned[0], "EvictionCancelled"), &["runs on"]);
    world.pass(540);
    assert_eq!((world.bound("frontier"), world.donors_of_victims().as_str()), (2, "b"));
}

#[test]
fn a_new_victim_gets_a_full_notice_and_the_others_wait_for_it() {
    let mut world = draining();
    world.pass(300);
    let planned = world.tainted_nodes()[0].clone();
    world.change(Kind::Node, &planned, |node| node["spec"]["unschedulable"] = true.into());
    world.pass(599);
    assert_eq!((world.preemptions.len(), world.with_notice(Kind::Job).len()), (0, 2));
    world.pass(1);
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (2, 2));
}

#[test]
fn the_room_of_a_victim_that_ends_is_not_given_to_others() {
    let mut world = draining();
    world.create(queued_job("a-next", 1, "a"));
    world.with_notice(Kind::Job).iter().for_each(|job| world.finish(job));
    assert_eq!((world.bound("frontier"), world.bound("a-next"), world.preemptions.len()), (2, 0, 0));
}

#[test]
fn deleting_the_policy_or_the_hero_in_mid_drain_takes_everything_back_also_unseen() {
    for (kind, name, is_seen) in
        [(Kind::HeroPolicy, "hero", true), (Kind::HeroPolicy, "hero", false), (Kind::Job, "frontier", false)]
    {
        let mut world = draining();
        world.api.remove(kind, name);
        if !is_seen {
            world.restart();
        }
        world.pass(3600);
        assert_eq!(world.preemptions.len(), 0);
        world.has_no_marks();
    }
}

#[test]
fn a_victim_that_will_not_terminate_is_planned_around() {
    let mut world = full_cluster(2);
    world.slow_shutdown = true;
    world.create(policy(json!({})).and(hero(2)));
    let going = world.api.names(Kind::Pod, crate::api_server::is_terminating);
    world.remove(Kind::Pod, &going[0]);
    world.pass(59);
    assert_eq!((world.hero_phase(), world.preemptions.len()), ("Draining", 2));
    world.pass(1);
    let third = world
        .api
        .names(Kind::Pod, |pod| crate::api_server::is_terminating(pod) && pod["metadata"]["name"] != *going[1]);
    world.remove(Kind::Pod, &third[0]);
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (2, 3));
}

#[test]
fn a_victim_cannot_prolong_its_notice_by_editing_it() {
    let mut world = draining();
    for pod in world.with_notice(Kind::Pod) {
        world.change(Kind::Pod, &pod, |pod| pod["metadata"]["annotations"][EVICT_AT] = "2099-01-01T00:00:00Z".into());
    }
    world.restart();
    world.pass(601);
    assert_eq!(world.bound("frontier"), 2);
}

#[test]
fn the_status_lists_a_hundred_victims_and_counts_all() {
    let small = (0..120).map(|index| pod(&format!("a{index}")).gpus(1).in_local_queue("a")).collect();
    let mut world = World::new(nodes(15).and(queues(15)).and(small));
    world.create(policy(json!({"notice": "1m"})).and(hero(15)));
    let plan = &world.hero_status()["plan"];
    assert_eq!((plan["victims"].as_array().unwrap().len(), &plan["victimCount"]), (100, &json!(120)));
    world.restart();
    world.pass(61);
    assert_eq!(world.bound("frontier"), 15);
}

#[test]
fn a_victim_cannot_hold_up_the_hero_by_leaving_no_space_for_its_notice() {
    let mut world = full_cluster(2);
    let refusal = "metadata.annotations: Too long: may not be more than 262144 bytes";
    world.set_fate(move |action| match action {
        Action::Warn { .. } => Fate::Answered(Outcome::Refused(refusal.into())),
        _ => Fate::Performed,
    });
    world.create(policy(json!({"notice": "10m"})).and(hero(2)));
    world.pass(599);
    assert_eq!(world.preemptions.len(), 0);
    world.pass(1);
    assert_eq!(world.bound("frontier"), 2);
}
