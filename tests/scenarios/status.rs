//! What users are told, and how few writes it takes.

use serde_json::json;
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use crate::world::World;

#[test]
fn a_volcano_group_goes_through_its_phases() {
    let mut world = World::new(nodes(2).and(volcano_group("train", 2)));
    let status = |world: &mut World| world.group_status(Kind::VolcanoPodGroup, "train");
    assert_eq!(status(&mut world)["phase"], "Inqueue", "some controllers make no pods before that");

    world.create(pod("blocker").on_node("node-0").and(pods("train", 2).in_volcano_group("train")));
    let waiting = status(&mut world)["conditions"][0].clone();
    assert_eq!((&waiting["type"], &waiting["reason"]), (&json!("Unschedulable"), &json!("NoFit")));
    assert_eq!(waiting["message"], world.says("train"));

    world.finish("blocker");
    let running = status(&mut world);
    assert_eq!((&running["phase"], &running["running"]), (&json!("Running"), &json!(2)));
    assert_eq!(
        running["conditions"].as_array().unwrap().iter().map(|value| &value["type"]).collect::<Vec<_>>(),
        ["Scheduled"]
    );

    world.end_pod("train-0", "Failed");
    assert_eq!(status(&mut world)["phase"], "Unknown");
    world.end_pod("train-1", "Succeeded");
    let over = status(&mut world);
    assert_eq!(
        [&over["phase"], &over["running"], &over["succeeded"], &over["failed"]],
        [&json!("Completed"), &json!(0), &json!(1), &json!(1)]
    );
    assert_eq!(world.events("train"), ["FailedScheduling", "Scheduled"]);
}

#[test]
fn a_coscheduling_group_goes_through_its_own() {
    let mut world = World::new(nodes(1).and(coscheduling_gang("train", 2)));
    let phase = |world: &mut World| world.group_status(Kind::CoschedulingPodGroup, "train")["phase"].clone();
    assert_eq!(phase(&mut world), "Scheduling");
    world.create(node("second"));
    assert_eq!(phase(&mut world), "Running");
    world.finish("train");
    assert_eq!(phase(&mut world), "Finished");
    world.remove(Kind::Pod, "train-0");
    assert_eq!(phase(&mut world), "Finished");
}

#[test]
fn another_schedulers_group_is_left_alone() {
    let mut world = World::new(nodes(1).and(volcano_gang("theirs", 2).foreign()));
    world.pass(60);
    assert_eq!(world.status_writes, 0);
}

#[test]
fn fresh_numbers_go_to_one_object_and_at_most_every_half_minute() {
    let mut world = World::new(nodes(1).and(volcano_gang("train", 50)));
    world.pass(2);
    let writes = world.status_writes;
    for index in 0..20 {
        world.create(node(&format!("more-{index}")));
        world.pass(1);
    }
    assert_eq!(world.status_writes, writes);
    world.pass(10);
    assert_eq!(world.status_writes, writes + 1);
    let status = world.group_status(Kind::VolcanoPodGroup, "train");
    assert!(
        status["conditions"][0]["message"].as_str().unwrap().starts_with("NeverFits: 21 of 50 pods fit"),
        "{status}"
    );
}

#[test]
fn a_new_code_reaches_the_pods_at_once() {
    let mut world = World::new(nodes(1).and(job("train", 2)));
    assert_eq!(world.code("train"), "NeverFits");
    world.create(node("second").and(pod("squatter").on_node("second")));
    assert_eq!(world.code("train"), "NoFit");
}

#[test]
fn a_group_is_not_completed_while_replacements_wait_and_stays_so_when_its_pods_are_gone() {
    let mut world = World::new(nodes(1).and(volcano_gang("train", 1)).and(pod("rival")));
    world.end_pod("train-0", "Failed");
    world.create(pod("train-1").label(GANG_LABEL, "train").in_volcano_group("train"));
    assert_eq!(world.group_status(Kind::VolcanoPodGroup, "train")["conditions"][0]["reason"], "NoFit");
    world.finish("rival");
    world.finish("train");
    let over = world.group_status(Kind::VolcanoPodGroup, "train");
    ["train-0", "train-1"].iter().for_each(|pod| world.remove(Kind::Pod, pod));
    assert_eq!((&over["phase"], &over), (&json!("Completed"), &world.group_status(Kind::VolcanoPodGroup, "train")));
}
