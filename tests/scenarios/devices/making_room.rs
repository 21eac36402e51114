//! Preemption, holds for gangs that have waited long, and heroes.

use serde_json::json;
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use super::*;
use crate::heroes::{hero, jobs, policy, queues};
use crate::queues::priority;
use crate::world::World;

fn templates() -> Objects {
    let of =
        |model: &'static str| (1..=2).map(move |count| template(&format!("{model}-{count}"), of_model(model, count)));
    of("a100").chain(of("h100")).collect::<Objects>().and(uniform(0))
}

/// One node with two of each model.
fn mixed() -> Objects {
    gpu_node("mixed", &["a100", "h100", "a100", "h100"]).and(templates())
}

fn job_of(name: &str, template: &str, rank: i32) -> Objects {
    priority(job(name, 1).claiming(template), rank)
}

fn victims(world: &World) -> Vec<&str> {
    let mut victims: Vec<&str> = world.preemptions.iter().map(|preempted| preempted.victim.as_str()).collect();
    victims.sort();
    victims
}

#[test]
fn only_those_with_the_right_devices_are_evicted_and_nobody_takes_these_meanwhile() {
    let mut world = World::new(mixed().and(job_of("old", "a100-2", 0)).and(job_of("new-0", "h100-1", 1)));
    world.slow_shutdown = true;
    world.create(job_of("urgent", "h100-2", 9));
    world.create(job_of("sneaky", "gpus-1", 1));
    assert_eq!((victims(&world), world.bound("sneaky")), (vec!["new-0", "old"], 0));
    world.slow_shutdown = false;
    world.pass(5);
    assert_eq!(world.devices_of("urgent"), ["mixed/gpu-1", "mixed/gpu-3"]);
    assert_eq!(world.bound("sneaky"), 1);
}

#[test]
fn nobody_is_evicted_if_that_would_not_free_enough_of_the_right_devices() {
    let running = job_of("old", "a100-2", 0).and(job_of("low", "h100-1", 0)).and(job_of("high", "h100-1", 9));
    let mut world = World::new(mixed().and(running));
    world.create(job_of("urgent", "h100-2", 5));
    world.waits_whole("urgent", "NoFit");
    assert!(victims(&world).is_empty());
}

#[test]
fn a_shared_claim_comes_free_only_with_all_its_pods() {
    for (other, evicted) in [(0, vec!["one", "other"]), (9, vec![])] {
        let sharers = priority(job("one", 1), 0).and(priority(job("other", 1), other)).sharing("all");
        let mut world = World::new(uniform(1).and(resource_claim("all", CLASS, 8)).and(sharers));
        assert_eq!((world.bound("one"), world.bound("other")), (1, 1));
        world.create(job_of("urgent", "gpus-1", 5));
        world.pass(5);
        assert_eq!((victims(&world), world.bound("urgent")), (evicted.clone(), evicted.len() / 2));
    }
}

#[test]
fn the_devices_that_a_starving_gang_needs_are_saved_up_and_the_others_stay_in_use() {
    let mut world = World::new(mixed().and(pod("blocker").claiming("h100-1")));
    world.create(pod("large").claiming("h100-2"));
    world.pass(1000);
    world.create(pod("rival").claiming("h100-1"));
    world.waits_whole("rival", "Held");
    world.create(pod("any").claiming("gpus-1"));
    assert_eq!(world.devices_of("any"), ["mixed/gpu-0"]);
    world.finish("blocker");
    assert_eq!((world.bound("large"), world.bound("rival")), (1, 0));
}

#[test]
fn starving_gangs_that_want_the_same_card_get_it_in_turn() {
    let alternatives = [1, 2].map(|count| json!({"name": count.to_string(), "deviceClassName": CLASS, "count": count}));
    let either = template_of("t", json!({"requests": [{"name": "gpu", "firstAvailable": alternatives}]}));
    let mut world =
        World::new(gpu_node("n", &["h100"]).and(uniform(0)).and(either).and(pod("first").claiming("gpus-1")));
    world.create(pod("a").and(pod("b")).claiming("t"));
    world.pass(1000);
    for (ends, next) in [("first", "a"), ("a", "b")] {
        world.finish(ends);
        assert_eq!(world.bound(next), 1);
    }
}

#[test]
fn a_hero_takes_the_nodes_with_its_devices_and_keeps_them_through_a_crash_and_a_restart() {
    let nodes =
        [("a", "a100"), ("b", "a100"), ("g", "h100"), ("h", "h100")].map(|(name, model)| gpu_node(name, &[model; 8]));
    let whole = template("old", of_model("a100", 8)).and(template("new", of_model("h100", 8)));
    let teams = [("a0", "old"), ("a1", "new"), ("b0", "old"), ("b1", "new")];
    let jobs = teams.map(|(name, template)| queued_job(name, 1, &name[..1]).claiming(template));
    let mut world = World::configured(
        mapped(),
        nodes.into_iter().chain(jobs).collect::<Objects>().and(uniform(0)).and(whole).and(queues(2)),
    );
    world.create(policy(json!({"notice": "1m"})).and(hero(2).claiming("new")));
    world.pass(120);
    assert_eq!((victims(&world), world.bound("frontier")), (vec!["a1", "b1"], 2));

    world.delete_job("frontier");
    world.restart();
    world.pass(30);
    assert_eq!((world.bound("a1"), world.bound("b1")), (0, 0));
    world.create(hero(2).claiming("new"));
    assert_eq!((world.preemptions.len(), world.bound("frontier")), (2, 2));
}

#[test]
fn floors_hold_under_a_mapped_name_though_the_class_backs_another_resource() {
    for (size, runs) in [(3, 0), (2, 2)] {
        let class = device_class(CLASS).spec(json!({"extendedResourceName": "example.com/gpu"}));
        let nodes = (0..4).map(|index| gpu_node(&format!("n{index}"), &["h100"; 8])).collect::<Objects>();
        let teams = jobs("a", 2).and(jobs("b", 2)).claiming("all");
        let mut world =
            World::configured(mapped(), nodes.and(class).and(template("all", any(8))).and(queues(2)).and(teams));
        world.create(
            policy(json!({"notice": "0s", "floors": {"a": {GPU: "8"}, "b": {GPU: "8"}}}))
                .and(hero(size).claiming("all")),
        );
        world.pass(60);
        assert_eq!((world.bound("frontier"), world.preemptions.len()), (runs, runs));
    }
}

#[test]
fn a_hero_on_part_of_a_node_keeps_the_very_devices_that_it_needs() {
    let mut world = World::configured(mapped(), mixed().and(queues(1)).and(policy(json!({}))));
    world.create(hero(1).claiming("h100-2"));
    assert_eq!(world.bound("frontier"), 1);
    world.delete_job("frontier");
    world.create(queued_job("a0", 1, "a").claiming("h100-1"));
    world.restart();
    world.pass(30);
    assert_eq!(world.bound("a0"), 0);
    world.create(hero(1).claiming("h100-2"));
    assert_eq!((world.preemptions.len(), world.bound("frontier")), (0, 1));
}
