//! Gangs that had room, and lost it.

use std::time::Duration;

use tutti::scheduler::{Action, Outcome};

use super::*;
use crate::api_server::text;
use crate::world::Fate;

/// Every bind to the second of its two nodes is refused.
fn refusing(gang: Objects) -> World {
    let mut world = World::new(nodes(2));
    world.set_fate(|action| match action {
        Action::Bind { node, .. } if node == "node-1" => Fate::Answered(Outcome::Refused("denied by policy".into())),
        _ => Fate::Performed,
    });
    world.create(gang);
    world
}

#[test]
fn binds() {
    let mut reasons = Reasons::default();
    let mut world = refusing(job("train", 2));
    reasons.of("a refused bind", &mut world);
    for (title, seconds) in [("the first rollback", 61), ("the second", 70), ("the third", 80)] {
        world.pass(seconds);
        reasons.of(title, &mut world);
    }
    world.create(pod("busy").foreign().on_node("node-0"));
    world.pass(60);
    reasons.of("without room after those", &mut world);

    let mut world = refusing(train(2).spec_of("PodGroup", json!({"minMember": 1})));
    world.pass(61);
    reasons.of("a refused bind above the minimum", &mut world);

    let gang = pod("train").pod_spec(mounting(["data".to_owned()]));
    let mut world = World::new(nodes(1).and(storage_class(DRIVER)).and(claim("data", 1, "ReadWriteOnce")).and(gang));
    world.pass(601);
    reasons.of("a volume that is never made", &mut world);
    assert_snapshot!(reasons.0);
}

#[test]
fn preemptors() {
    let mut reasons = Reasons::default();
    for (title, settings) in [
        ("patient", json!({})),
        ("before the minimum runtime", json!({"preemption": {"minRuntime": "1d"}})),
        ("during a notice", json!({"preemption": {"patience": "0s", "notice": "10m"}})),
    ] {
        let mut world = crate::delays::busy_node(settings);
        world.create(crate::queues::priority(pod("train"), 10));
        reasons.of(title, &mut world);
    }
    let mut world = crate::delays::borrower_that_has_lost(3);
    reasons.of("after losing borrowed room", &mut world);
    assert_snapshot!(reasons.0);
}

#[test]
fn overpromised() {
    let mut reasons = Reasons::default();
    let mut world = World::new(team(2, 16).and(volcano_queue("batch")));
    world.create(volcano_gang("render", 2).in_volcano_queue("batch"));
    world.create(queued_job("train", 1, "a"));
    reasons.of("Volcano's work on a ClusterQueue's quota", &mut world);
    assert_snapshot!(reasons.0);
}

#[test]
fn runs() {
    let mut reasons = Reasons::default();
    let mut world = World::configured(json!({"gangs": {"readyWithin": "5m"}}), team(2, 16));
    world.api.never_ready.insert("train".into());
    world.create(queued(2));
    world.pass(301);
    reasons.of("never ready", &mut world);

    let mut world = World::new(team(1, 8).and(queued(1).label("kueue.x-k8s.io/max-exec-time-seconds", "100")));
    world.pass(101);
    reasons.of("out of time", &mut world);

    let mut world = World::new(team(1, 8));
    world.api.job_controller.absent_until = world.api.now + Duration::from_secs(3600);
    world.create(queued(1));
    world.pass(61);
    reasons.of("admitted, and no pods", &mut world);

    let mut world = World::new(preempting(team(1, 8), json!({"withinClusterQueue": "LowerPriority"})).and(queued(1)));
    world.api.job_controller.absent_until = world.api.now + Duration::from_secs(3600);
    world.create(priority(queued_job("urgent", 1, "a"), 9));
    reasons.of("suspended, and its pods stay", &mut world);
    assert_snapshot!(reasons.0);
}

/// These reach the user as the end of a run or of a pod, and are not why the gang waits afterwards.
#[test]
fn last_words() {
    let mut messages = Vec::new();
    for gang in [job("train", 2), job_set("train", [role("node", 2)])] {
        let mut world = World::new(nodes(2).and(gang));
        let (pod, node) = (world.bound_pods("train")[0].clone(), world.nodes_of("train")[0].to_owned());
        world.api.remove(Kind::Node, &node);
        world.remove(Kind::Pod, &pod);
        world.pass(120);
        let mut events = world.api.events.iter().map(|event| text(&event["message"]));
        messages.push(events.find(|message| message.contains("found no place")).unwrap().to_owned());
    }
    for feedback in [json!({"failNeverFits": true}), json!({"failAfter": "1m"})] {
        let mut world = World::configured(json!({"feedback": feedback}), nodes(1).and(pod("train").gpus(9)));
        world.pass(61);
        messages.push(world.told("train", "FailedByScheduler"));
    }
    assert_snapshot!(messages.join("\n\n"));
}
