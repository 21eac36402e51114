//! Clusters that are large enough for the scheduler to take its short cuts.

use serde_json::json;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue};
use tutti_testbed::manifests::*;

use crate::queues::priority;
use crate::world::World;

#[test]
fn a_scheduler_that_takes_in_thousands_of_gangs_decides_only_when_it_has_seen_them_all() {
    let small = (0..2_200).map(|index| pod(&format!("small-{index}")).gpus(0).on_node(&format!("node-{}", index / 88)));
    let mut world = World::new(nodes(25).and(small.collect()).and(pods("running", 24)));
    world.kill();
    world.create_unnoticed(pod("early").and(priority(pod("late"), 9)));
    world.restart();
    world.settle();
    assert_eq!((world.bound("late"), world.code("early"), world.api.evicted.len()), (1, "NoFit".into(), 0));
}

#[test]
fn among_hundreds_of_victims_those_go_that_lose_least_together() {
    let running = |name: String, node: usize| pod(&name).gpus(2).on_node(&format!("node-{node}"));
    let checkpoint = |at: &str| json!({"metadata": {"annotations": {"scheduling.tutti.dev/checkpoint-at": at}}});
    // Every node has two pods that would lose nothing. The others would lose less on node-57 than anywhere else.
    let on_node = |node: usize| {
        let times = ["09:00", "09:00", if node == 57 { "08:40" } else { "08:01" }, "08:30"];
        let item =
            |(index, at)| running(format!("p{node}-{index}"), node).with(checkpoint(&format!("2027-01-15T{at}:00Z")));
        times.into_iter().enumerate().map(item).collect::<Objects>()
    };
    let mut world = World::new(nodes(100).and((0..100).map(on_node).collect()));
    world.pass(3600);
    world.create(priority(pod("high"), 9));
    assert_eq!((world.nodes_of("high"), world.api.evicted.len()), (vec!["node-57"], 4));
}

#[test]
fn cheap_pods_that_free_nothing_do_not_hide_the_lowest_priority_among_hundreds() {
    let filling = |name: &str, node: usize| pods(name, 8).gpus(1).on_node(&format!("node-{node}"));
    let middle = (1..40).map(|node| priority(filling(&format!("middle{node}"), node), 5));
    let mut world = World::new(nodes(40).and(filling("low", 0)).and(middle.collect()));
    world.pass(3600);
    world.create(pods("young", 20).gpus(0));
    world.create(priority(coscheduling_gang("high", 8).gpus(1), 9));
    assert_eq!(world.bound("high"), 8);
    assert!(world.api.evicted.iter().all(|pod| pod.starts_with("low-")), "{:?}", world.api.evicted);
}

/// Each node has four pods of 2 GPUs, so the best node for a pod of 8 can be found by looking at them all.
#[test]
fn among_hundreds_of_victims_of_several_priorities_the_fewest_of_the_highest_go() {
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let priorities: Vec<[i32; 4]> = (0..80).map(|_| [0, rng.i32(0..4), rng.i32(1..4), rng.i32(1..4)]).collect();
        let has_quota = seed % 2 == 1;
        let queued = |pods: Objects| if has_quota { pods.in_local_queue("team") } else { pods };
        let running = |index: usize| {
            let pod = pod(&format!("pod-{index}")).gpus(2).on_node(&format!("node-{}", index / 4));
            queued(priority(pod, priorities[index / 4][index % 4]))
        };
        let policy = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        let queue = flavor(DEFAULT_FLAVOR).and(kueue_queue("team", 640).spec_of("ClusterQueue", policy));
        let mut world = World::new(nodes(80).and(queue).and((0..320).map(running).collect()));
        world.pass(3600);
        world.create(queued(priority(pod("high"), 9)));

        let loss = |pods: &[i32; 4]| {
            let highest = pods.iter().max();
            (highest.copied(), pods.iter().filter(|priority| Some(*priority) == highest).count())
        };
        let node: usize = world.nodes_of("high")[0]["node-".len()..].parse().unwrap();
        assert_eq!(Some(loss(&priorities[node])), priorities.iter().map(loss).min(), "seed {seed}");
        assert_eq!(world.api.evicted.len(), 4, "seed {seed}");
    }
}
