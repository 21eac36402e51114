//! Each remedy is the least that works. Where it can be, that is checked by applying it to the real scheduler.

use tutti_testbed::manifests::sets::*;

use super::*;
use crate::placement::objects::{REQUIRED, hard, racks, tiered_gang};

const LIKE: &str = "like node-0 (8 nvidia.com/gpu, 96 cpu and 1Ti memory), it would start now.";

const AHEAD: &str = "That includes what the gangs ahead of it, in any queue, would take first.";

const PREEMPT: &str = "With priority 1, it would start now, by preempting other work.";

const BE_FIRST: &str = "With priority 1, it would be first in its queue.";

fn set_quota(world: &mut World, gpus: i64) {
    let spec = cluster_queue("a", gpus).first()["spec"].clone();
    world.change(Kind::ClusterQueue, "a", |queue| merge(&mut queue["spec"], &spec));
}

#[test]
fn a_gang_without_room_is_told_how_many_pods_fit_and_how_many_nodes_it_lacks() {
    let mut world = World::new(nodes(5).and(job("busy", 2)).and(pod("theirs").foreign().on_node("node-4")));
    world.create(job("train", 4));
    let answer = world.explain("job/train");
    assert_eq!([&answer["reason"]["code"], &answer["reason"]["source"]], ["NoFit", "Cluster"]);
    assert_eq!(
        remedies(&answer),
        ["With 2 pods instead of 4, it would start now.", PREEMPT, &format!("With 2 more nodes {LIKE}")]
    );
    assert_eq!(names(&answer["blockers"]), ["busy", "theirs"]);
    assert_eq!(answer["blockers"]["first"][0]["resources"][GPU], "16");
}

#[test]
fn nodes_are_counted_for_those_ahead_too() {
    let mut world = World::new(nodes(3).and(job("busy", 3)));
    [job("first", 3), job("second", 2), job("third", 3)].into_iter().for_each(|objects| world.create(objects));
    let answer = world.explain("job/third");
    assert_eq!(answer["queue"], json!({"name": "the built-in queue default", "place": 3, "waiting": 3, "priority": 0}));
    assert_eq!(names(&answer["ahead"]), ["first", "second"]);
    assert_eq!(remedies(&answer), [PREEMPT, &format!("With 8 more nodes {LIKE} {AHEAD}")]);
    world.create((0..7).map(|index| node(&format!("new-{index}"))).collect());
    assert_eq!(world.bound("third"), 0);
    world.create(node("new-7"));
    assert_eq!(world.bound("third"), 3);
}

#[test]
fn a_count_that_is_larger_than_the_reasons_says_that_other_queues_come_first() {
    let mut world = World::new(team(3, 80).and(job("busy", 3)).and(job("other", 3)));
    world.pass(2);
    world.create(queued_job("train", 1, "a"));
    let answer = world.explain("job/train");
    assert_eq!(answer["queue"]["place"], 1);
    assert_mentions(text(&answer["reason"]["message"]), &["1 more node"]);
    assert_eq!(remedies(&answer).last(), Some(&format!("With 4 more nodes {LIKE} {AHEAD}").as_str()));
}

#[test]
fn quota_is_counted_for_those_ahead_too() {
    let mut world = World::new(team(10, 24).and(queued_job("busy", 2, "a")));
    world.create(queued_job("first", 2, "a").and(queued_job("train", 3, "a")));
    let answer = world.explain("job/train");
    assert_eq!(answer["reason"]["code"], "QuotaExceeded");
    let more = "With 32 more nvidia.com/gpu of flavor default in the quota of ClusterQueue a, it would start now.";
    assert_eq!(
        remedies(&answer),
        ["With 1 pod instead of 3, it would start now.", BE_FIRST, &format!("{more} {AHEAD}")]
    );
    assert_eq!(names(&answer["blockers"]), ["busy"]);
    set_quota(&mut world, 24 + 31);
    assert_eq!(world.bound("train"), 0);
    set_quota(&mut world, 24 + 32);
    assert_eq!(world.bound("train"), 3);
}

#[test]
fn quota_that_would_not_be_enough_comes_with_the_nodes_that_it_needs() {
    let mut world = World::new(team(3, 16).and(queued_job("busy", 2, "a")).and(queued_job("train", 2, "a")));
    let both = "With 16 more nvidia.com/gpu of flavor default in the quota of ClusterQueue a, and 1 more node";
    assert_eq!(remedies(&world.explain("job/train")), [format!("{both} {LIKE}")]);

    let mut world = World::new(team(2, 24).and(job("busy", 2)));
    world.create(queued_job("first", 2, "a").and(queued_job("train", 2, "a")));
    let answer = world.explain("job/train");
    assert_eq!(answer["reason"]["code"], "NoFit", "it has quota until the first takes that");
    assert_mentions(remedies(&answer)[1], &["With 8 more nvidia.com/gpu", "and 4 more nodes"]);
}

#[test]
fn a_volcano_queue_is_given_more_capability() {
    let queue = volcano_queue("capped").spec(json!({"capability": {GPU: "16"}}));
    let gangs = volcano_gang("busy", 1).and(volcano_gang("train", 2)).in_volcano_queue("capped");
    let answer = World::new(nodes(4).and(queue).and(gangs)).explain("pg/train");
    let more = "With 8 more nvidia.com/gpu in the quota of Queue capped, it would start now.";
    assert_eq!(remedies(&answer), ["With 1 pod instead of 2, it would start now.", PREEMPT, more]);
}

#[test]
fn a_gang_that_never_fits_is_told_what_starts_now_and_what_fits_at_all() {
    let answer = World::new(nodes(4).and(job("busy", 1)).and(job("train", 6))).explain("job/train");
    let expected = [
        "With 3 pods instead of 6, it would start now.",
        "With 4 pods instead of 6, it would fit, and wait for its turn.",
        &format!("With 3 more nodes {LIKE}"),
    ];
    assert_eq!(remedies(&answer), expected);
    assert_eq!(answer["estimate"]["whyNot"], "NeverFits");
    assert_eq!(answer["blockers"]["count"], 0, "nobody's end would help");
}

#[test]
fn a_topology_rule_is_widened_no_further_than_it_must_be() {
    let first = |sizes: &[usize], gang| remedies(&World::new(racks(sizes).and(gang)).explain("pg/train"))[0].to_owned();
    let by_label = || volcano_gang("train", 4).annotation(REQUIRED, "rack");
    assert_mentions(&first(&[2, 2], by_label()), &["widened from rack to zone"]);
    assert_mentions(&first(&[2, 0, 2], by_label()), &["rack preferred instead of required"]);
    assert_mentions(&first(&[2, 2], tiered_gang("train", 4, hard(1))), &["widened from tier 1 to tier 2"]);

    let mut world = World::new(racks(&[4, 4]).and(pod("a").on_node("r0-0")).and(pods("b", 2).on_node("r1-0").gpus(4)));
    world.create(by_label());
    let answer = world.explain("pg/train");
    assert_eq!(answer["reason"]["code"], "NoTopologyFit");
    assert_mentions(&remedies(&answer).join(" "), &["to zone", "With 3 pods instead of 4", "1 more node like r0-0"]);
}

#[test]
fn the_most_numerous_role_shrinks_and_an_elastic_gang_lowers_its_minimum() {
    let mut world = World::new(nodes(5).and(job("busy", 2)));
    world.create(job_set("mpi", [role("launcher", 1), role("worker", 4)]));
    assert_eq!(remedies(&world.explain("jobset/mpi"))[0], "With 2 worker pods instead of 4, it would start now.");
    world.create(volcano_group("soft", 4).and(pods("soft", 9).in_volcano_group("soft")));
    assert_eq!(remedies(&world.explain("pg/soft"))[0], "With 3 pods instead of 4, it would start now.");
}

#[test]
fn behind_a_strict_queues_head_fewer_pods_are_no_remedy_and_a_priority_is() {
    let mut world = World::new(strict(team(4, 32)).and(queued_job("busy", 2, "a")));
    world.create(priority(queued_job("head", 3, "a"), 7).and(queued_job("train", 2, "a")));
    let answer = world.explain("job/train");
    assert_eq!(answer["reason"]["code"], "BehindInQueue");
    assert_eq!(remedies(&answer)[0], "With priority 8, it would start now.");
    assert_mentions(&remedies(&answer)[1..].concat(), &["With 24 more nvidia.com/gpu", "and 3 more nodes"]);
    world.create(priority(queued_job("again", 2, "a"), 8));
    assert_eq!(world.bound("again"), 2);
}

#[test]
fn held_room_is_open_to_short_or_preemptible_work() {
    let mut world = World::new(nodes(2).and(declaring(pod("busy"), "1h")).and(volcano_gang("large", 2)));
    world.pass(900);
    world.create(job("small", 1));
    let answer = world.explain("job/small");
    assert_eq!(answer["reason"]["code"], "Held");
    let kinds: Vec<_> = answer["remedies"].as_array().unwrap().iter().map(|value| text(&value["kind"])).collect();
    assert_eq!(kinds, ["DeclareRuntime", "Preemptible", "HigherPriority", "MoreNodes"]);
    assert_eq!((names(&answer["blockers"])[0], &answer["blockers"]["first"][0]["heldFor"]), ("large", &json!(true)));
    assert_eq!(answer["remedies"][0]["runtime"], "44m");
    world.create(declaring(job("short", 1), "44m"));
    assert_eq!(world.bound("short"), 1);
}

#[test]
fn far_back_in_a_queue_the_least_priority_that_starts_it_is_told_with_its_victims() {
    let start = |policy: &str| {
        let mut world = World::new(preempting(team(1, 800), json!({"withinClusterQueue": policy})));
        world.create(priority(queued_job("busy", 1, "a"), 3));
        world.create((0..20).map(|index| queued_job(&format!("ahead-{index}"), 1, "a")).collect());
        world.pass(2);
        world.create(queued_job("train", 1, "a"));
        world
    };
    let mut world = start("LowerPriority");
    let answer = world.explain("job/train");
    assert_eq!(answer["queue"]["place"], 21);
    assert_eq!(remedies(&answer)[0], "With priority 4, it would start now, by preempting other work.");
    world.create(priority(queued_job("too-low", 1, "a"), 3));
    assert_eq!(world.bound("too-low"), 0);
    world.create(priority(queued_job("enough", 1, "a"), 4));
    world.pass(60);
    assert_eq!(world.bound("enough"), 1);

    let mut world = start("Never");
    assert_eq!(remedies(&world.explain("job/train"))[0], "With priority 1, it would be first in its queue.");
    world.create(priority(queued_job("again", 1, "a"), 1));
    world.finish("busy");
    assert_eq!(world.bound("again"), 1);
}
