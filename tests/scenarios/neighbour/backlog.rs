//! A change that concerns thousands of gangs is worked off over several steps.

use serde_json::json;
use tutti::api::Kind;
use tutti::scheduler::{Action, Output};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::world::World;

const RUNNING: usize = 4_500;

/// Its queue has one GPU left.
fn crowded_world() -> World {
    let running = pods("running", RUNNING).gpus(0).on_node("node-0").and(pod("holder").gpus(7).on_node("node-1"));
    World::new(nodes(3).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 8)).and(running.in_local_queue("a")))
}

fn edit_queue(world: &mut World, round: usize) {
    let order = ["StrictFIFO", "BestEffortFIFO"][round % 2];
    world.api.change(Kind::ClusterQueue, "a", |queue| queue["spec"]["queueingStrategy"] = json!(order));
}

fn step_once(world: &mut World) -> Output {
    world.scheduler.step(world.api.now, std::mem::take(&mut world.api.watches).into_values().flatten())
}

fn binds_in(output: &Output) -> usize {
    output.actions.iter().filter(|(_, action)| matches!(action, Action::Bind { .. })).count()
}

#[test]
fn after_an_edit_of_a_queue_no_step_is_long_and_the_quota_holds() {
    let mut world = crowded_world();
    edit_queue(&mut world, 0);
    world.create_unnoticed(pods("new", 2).gpus(1).in_local_queue("a"));
    let steps: Vec<Output> = (0..6).map(|_| step_once(&mut world)).collect();
    let reconciled: Vec<usize> = steps.iter().map(|output| output.changed.len()).collect();
    assert!(
        reconciled.iter().sum::<usize>() > RUNNING && reconciled.iter().all(|&count| count < 2_100),
        "{reconciled:?}"
    );
    assert_eq!(steps.iter().map(binds_in).sum::<usize>(), 1);
}

#[test]
fn edits_that_never_stop_do_not_keep_a_gang_from_starting() {
    let mut world = crowded_world();
    world.create_unnoticed(pod("new").gpus(1).in_local_queue("a"));
    let mut is_bound_in = |round| {
        edit_queue(&mut world, round);
        binds_in(&step_once(&mut world)) == 1
    };
    assert!((0..20).any(&mut is_bound_in));
}
