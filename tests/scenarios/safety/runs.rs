//! Which pods have succeeded, and for which run.

use super::*;

#[test]
fn a_member_that_exits_with_zero_when_it_is_deleted_has_not_succeeded() {
    let mut world = World::new(nodes(3).and(volcano_gang("train", 3)));
    world.api.exits_cleanly.insert("train".into());
    world.api.delete_pod("train-0");
    world.pass(2);
    assert_eq!(world.group_status(Kind::VolcanoPodGroup, "train")["succeeded"], 0);
    world.create(pod("train-3").label(GANG_LABEL, "train").in_volcano_group("train"));
    assert_eq!(world.bound("train"), 3);
    world.create(priority(pod("urgent"), 9));
    assert_eq!((world.bound("urgent"), world.bound("train")), (1, 0));
}

#[test]
fn a_member_that_exits_with_zero_as_its_node_shuts_down_has_not_succeeded() {
    let mut world = World::new(nodes(2).and(volcano_gang("train", 2)));
    world.change(Kind::Pod, "train-0", |pod| {
        pod["status"]["phase"] = "Succeeded".into();
        set_condition(pod, json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}));
    });
    world.restart();
    let status = world.group_status(Kind::VolcanoPodGroup, "train");
    assert_eq!((&status["succeeded"], &status["failed"]), (&json!(0), &json!(1)));
}

#[test]
fn a_member_that_is_deleted_after_its_end_has_succeeded() {
    let mut world = World::new(nodes(2).and(volcano_gang("train", 2)));
    world.end_pod("train-0", "Succeeded");
    world.change(Kind::Pod, "train-0", |pod| pod["metadata"]["deletionTimestamp"] = "2027-01-15T08:00:00Z".into());
    world.create(volcano_gang("next", 2));
    world.pass(7200);
    assert_eq!(world.bound("train"), 1);
}

#[test]
fn each_run_of_a_pod_group_waits_whole() {
    for restarts in [false, true] {
        let mut world = World::new(nodes(4).and(volcano_group("nightly", 4)).and(job_in_group("monday", 4, "nightly")));
        world.finish("monday");
        world.pass(5);
        world.create(volcano_gang("other", 2));
        world.create(job_in_group("launcher", 1, "nightly"));
        if restarts {
            world.restart();
        }
        world.create(job_in_group("workers", 3, "nightly"));
        assert_eq!(world.bound("launcher") + world.bound("workers"), 0);
        world.finish("other");
        assert_eq!(world.bound("launcher") + world.bound("workers"), 4);
    }
}

#[test]
fn a_run_that_failed_in_part_does_not_count_for_the_next() {
    let mut world = World::new(nodes(3).and(volcano_group("nightly", 3)));
    world.api.job_controller.fails_jobs = true;
    world.create(job_in_group("monday", 3, "nightly"));
    let pods = world.bound_pods("monday");
    for (pod, phase) in pods.iter().zip(["Succeeded", "Succeeded", "Failed"]) {
        world.end_pod(pod, phase);
    }
    world.create(pod("other"));
    world.create(job_in_group("tuesday", 3, "nightly"));
    assert_eq!((world.bound("tuesday"), world.code("tuesday")), (0, "NoFit".into()));
}

#[test]
fn a_group_of_plain_pods_is_a_gang_again_when_its_name_is_used_again() {
    let mut world = World::new(nodes(3).and(pod_group("ring", pods("first", 3), 3)));
    world.finish("ring");
    for (made, name) in ["second-0", "second-1", "second-2"].into_iter().enumerate() {
        assert_eq!(world.bound("ring"), 0, "with {made} pods");
        world.create(pod_group("ring", pod(name), 3));
    }
    assert_eq!(world.bound("ring"), 3);
}

#[test]
fn what_follows_within_one_run_does_not_wait_for_a_whole_gang() {
    let waves = job_in_group("waves", 2, "waves").spec(json!({"completions": 3}));
    let mut world =
        World::new(nodes(4).and(volcano_group("waves", 2)).and(waves).and(pod_group("ring", pods("ring", 2), 2)));
    world.finish("waves");
    world.end_pod("ring-0", "Succeeded");
    world.end_pod("ring-1", "Failed");
    world.pass(5);
    world.create(pod_group("ring", pod("ring-2"), 2));
    assert_eq!((world.bound("waves"), world.bound("ring")), (1, 1));
}

#[test]
fn a_pod_groups_running_time_survives_a_restart() {
    let group = volcano_group("limited", 1).in_local_queue("a").label("kueue.x-k8s.io/max-exec-time-seconds", "100");
    let mut world = World::new(ranked_team(1, 8).and(group).and(job_in_group("limited", 1, "limited")));
    world.pass(70);
    world.create(urgent("urgent", 1));
    world.pass(500);
    world.restart();
    world.finish("urgent");
    world.pass(29);
    assert_eq!(world.bound("limited"), 1);
    world.pass(2);
    assert_eq!(world.bound("limited"), 0);
    world.restart();
    world.pass(600);
    assert_eq!(world.bound("limited"), 0);
}
