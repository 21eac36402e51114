//! What a victim pays, who is one, and evictions that go wrong.

use std::time::Duration;

use tutti::scheduler::{Action, Outcome};

use super::*;
use crate::world::Fate;

#[test]
fn an_absent_job_controller_costs_a_victim_no_retry() {
    let mut world = World::new(ranked_team(2, 16).and(queued_job("victim", 2, "a")));
    world.api.job_controller.absent_until = world.api.now + Duration::from_secs(100);
    world.create(priority(pod("urgent"), 9).in_local_queue("a"));
    world.pass(70);
    assert_eq!(world.bound("urgent"), 1);
    world.pass(60);
    world.finish("urgent");
    assert_eq!((world.bound("victim"), world.failures_of("victim")), (2, 0));
}

#[test]
fn a_new_scheduler_finishes_the_eviction_of_a_task_that_is_no_longer_tracked() {
    let mut world = World::new(nodes(2).and(job("tasks", 2).spec(json!({"completions": 9}))));
    let pod = world.bound_pods("tasks")[0].clone();
    world.kill();
    world.api.change(Kind::Pod, &pod, |pod| {
        pod["metadata"]["finalizers"] = json!([]);
        pod["metadata"]["annotations"]["scheduling.tutti.dev/evicting"] = "Preempted,alone".into();
    });
    world.restart();
    world.settle();
    assert_eq!((world.api.evicted.clone(), world.bound("tasks"), world.failures_of("tasks")), (vec![pod], 2, 0));
}

#[test]
fn a_preemption_that_a_restart_interrupts_is_still_a_preemption() {
    let mut world = World::new(nodes(2).and(volcano_gang("low", 2)));
    world.slow_shutdown = true;
    world.set_fate(|action| match action {
        Action::Evict { .. } => Fate::Answered(Outcome::Unknown("timed out".into())),
        _ => Fate::Performed,
    });
    world.create(priority(pod("urgent"), 9));
    world.set_fate(|_| Fate::Performed);
    world.restart();
    world.settle();
    let condition = crate::api_server::holds(world.object(Kind::Pod, "low-0"), "DisruptionTarget").unwrap();
    assert_eq!(condition["reason"], "PreemptionByScheduler");
    assert!(text(&condition["message"]).starts_with("Preempted"));
}

#[test]
fn a_preemptor_plans_around_a_victim_that_cannot_be_evicted() {
    for size in [1, 2] {
        let mut world = World::new(nodes(2 * size).and(volcano_gang("older", size)));
        world.pass(600);
        world.create(volcano_gang("guarded", size));
        world.api.undeletable.insert("guarded".into());
        world.create(priority(job("urgent", size), 9));
        world.pass(2);
        assert_eq!((world.bound("urgent"), world.bound("older")), (size, 0));
        assert_mentions(&world.told("guarded", "EvictionRefused"), &["denied by a policy", "runs on"]);

        world.api.undeletable.clear();
        world.pass(60);
        world.restart();
        world.pass(3600);
        assert_eq!(world.bound("guarded"), size);
    }
}

#[test]
fn a_bare_pod_goes_after_work_that_comes_back() {
    let mut world = World::new(nodes(2).and(job("old", 1)));
    world.pass(3600);
    world.create(pod("bare"));
    world.create(priority(pod("urgent"), 9));
    assert_eq!((world.bound("urgent"), world.bound("bare"), world.bound("old")), (1, 1, 0));
}

#[test]
fn running_work_keeps_the_priority_of_a_class_that_is_deleted_or_misspelt() {
    let lose_class: [fn(&mut World); 2] = [
        |world| world.remove(Kind::WorkloadPriorityClass, "high"),
        |world| world.change(Kind::Job, "vital", |job| job["metadata"]["labels"][CLASS_LABEL] = "hihg".into()),
    ];
    for lose in lose_class {
        let classes =
            workload_priority("mid", 50).and(workload_priority("high", 100)).and(workload_priority("top", 900));
        let of_class = |name, class| queued_job(name, 1, "a").label(CLASS_LABEL, class);
        let mut world = World::new(ranked_team(1, 8).and(classes).and(of_class("vital", "high")));
        world.create(of_class("next", "mid"));
        lose(&mut world);
        world.restart();
        world.pass(60);
        assert_eq!(world.bound("vital"), 1);

        world.create(of_class("outage", "top"));
        world.restart();
        world.finish("outage");
        assert_eq!((world.bound("vital"), world.bound("next")), (1, 0));
    }
}

#[test]
fn a_workload_priority_class_named_default_overrides_nothing() {
    let mut world = World::new(ranked_team(1, 8).and(workload_priority("default", 5)).and(queued_job("low", 1, "a")));
    world.create(urgent("urgent", 1));
    assert_eq!(world.bound("urgent"), 1);
}

#[test]
fn room_that_another_scheduler_has_cleared_is_left_alone() {
    let theirs = pod("theirs").foreign().with(json!({"status": {"nominatedNodeName": "node-0"}}));
    let mut world = World::new(nodes(1).and(theirs).and(pod("ours")));
    assert_eq!(world.code("ours"), "NoFit");
    world.change(Kind::Pod, "theirs", |pod| pod["status"]["nominatedNodeName"] = "".into());
    assert_eq!(world.bound("ours"), 1);
}

#[test]
fn a_preemptors_pods_name_the_nodes_that_are_being_cleared() {
    let mut world = World::new(nodes(1).and(pod("low")));
    world.slow_shutdown = true;
    world.create(priority(pod("urgent"), 9));
    world.pass(2);
    assert_eq!(world.object(Kind::Pod, "urgent")["status"]["nominatedNodeName"], "node-0");
    world.change(Kind::Node, "node-0", |node| node["spec"]["unschedulable"] = true.into());
    world.pass(2);
    assert!(world.object(Kind::Pod, "urgent")["status"]["nominatedNodeName"].is_null());
}
