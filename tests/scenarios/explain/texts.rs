//! The answer in full, as it is printed.

use insta::assert_snapshot;

use super::*;

/// What an administrator is told, and then someone who sees only the namespace.
fn both_answers(world: &mut World, workload: &str) -> String {
    world.pass(90);
    format!(
        "{}\n=== In one namespace\n\n{}",
        world.answer_for_admin(workload).to_text(),
        world.answer_for_user(workload, &[]).to_text()
    )
}

#[test]
fn waiting_for_quota() {
    let mut world = World::new(team(10, 24).and(declaring(queued_job("busy", 2, "a"), "1h")));
    world.create(declaring(queued_job("first", 2, "a"), "30m").and(queued_job("train", 3, "a")));
    assert_snapshot!(both_answers(&mut world, "job/train"));
    assert_snapshot!("waiting_for_quota_as_json", format!("{:#}", world.explain("job/train")));
}

#[test]
fn waiting_for_nodes() {
    let mut world = World::new(nodes(5).and(job("busy", 2)).and(pod("theirs").foreign().on_node("node-4")));
    world.create(volcano_gang("train", 4));
    assert_snapshot!(both_answers(&mut world, "podgroup/train"));
}

#[test]
fn held_for_another() {
    let mut world = World::new(nodes(2).and(declaring(pod("busy"), "1h")).and(volcano_gang("large", 2)));
    world.pass(900);
    world.create(job("small", 1));
    assert_snapshot!(both_answers(&mut world, "job/small"));
}

#[test]
fn never_fitting() {
    let mut world = World::new(nodes(4).and(job("busy", 1)).and(job("train", 6)));
    assert_snapshot!(both_answers(&mut world, "job/train"));
}

#[test]
fn preempted() {
    let queues = preempting(team(1, 8), json!({"withinClusterQueue": "LowerPriority"}));
    let mut world = World::new(queues.and(queued_job("train", 1, "a")));
    world.pass(600);
    world.create(priority(queued_job("urgent", 1, "a"), 9));
    assert_snapshot!(both_answers(&mut world, "job/train"));
}

#[test]
fn not_in_line() {
    let jobs = job("runs", 1).and(job("done", 1)).and(job("theirs", 1).foreign()).and(queued_job("lost", 1, "absent"));
    let mut world =
        World::new(nodes(3).and(jobs).and(job("paused", 1).spec(json!({"suspend": true}))).and(pod("crash")));
    world.pass(600);
    world.finish("done");
    world.end_pod("crash", "Failed");
    world.pass(90);
    let workloads = ["job/runs", "job/done", "pod/crash", "job/paused", "job/theirs", "job/lost"];
    assert_snapshot!(workloads.map(|workload| world.answer_for_admin(workload).to_text()).join("\n===\n\n"));
}
