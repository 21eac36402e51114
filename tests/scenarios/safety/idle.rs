//! Gangs that have room and do no work.

use super::*;

/// `gangs.readyWithin`, by default.
const READY_WITHIN: u64 = 1800;

impl World {
    fn set_containers(&mut self, gang: &str, phase: &str, list: &str, state: Value) {
        for pod in self.bound_pods(gang) {
            self.change(Kind::Pod, &pod, |pod| {
                pod["status"]["phase"] = phase.into();
                pod["status"][list] = json!([{"name": "main", "state": state}]);
            });
        }
    }
}

#[test]
fn a_job_without_a_queue_that_cannot_pull_gives_its_room_to_work_that_waits_for_it() {
    let elsewhere = pod("picky").pod_spec(json!({"nodeSelector": {"pool": "none"}}));
    let mut world = World::new(nodes(2).and(elsewhere));
    world.api.never_ready.insert("typo".into());
    world.create(job("typo", 2));
    world.set_containers("typo", "Pending", "containerStatuses", json!({"waiting": {"reason": "ImagePullBackOff"}}));
    world.pass(2 * READY_WITHIN);
    assert_eq!(world.bound("typo"), 2);
    world.create(job("next", 2));
    world.pass(2);
    assert_eq!(world.bound("next"), 2);
    assert_mentions(
        &world.told("typo", "PodsNotReady"),
        &["PodsNotReady: 0 of 2 pods were running", "ImagePullBackOff"],
    );
}

#[test]
fn a_waiting_gang_has_no_more_idle_ones_released_than_it_needs() {
    for waiter in [job("next", 1), job("next", 1).pod_spec(json!({"preemptionPolicy": "Never"}))] {
        let names = ["first", "second", "third"];
        let mut world = World::new(nodes(3));
        for name in names {
            world.api.never_ready.insert(name.into());
            world.create(job(name, 1));
            world.set_containers(name, "Pending", "containerStatuses", json!({"waiting": {"reason": "ErrImagePull"}}));
        }
        world.pass(2 * READY_WITHIN);
        world.slow_shutdown = true;
        world.create(waiter);
        world.pass(10);
        world.create(pod("unrelated").gpus(0));
        world.pass(10);
        assert_eq!(names.iter().filter(|name| world.is_suspended(name)).count(), 1);
    }
}

#[test]
fn outside_a_queue_a_gang_whose_containers_run_is_never_ended() {
    for (phase, list) in [("Running", "containerStatuses"), ("Pending", "initContainerStatuses")] {
        let mut world = World::new(nodes(2));
        world.api.never_ready.insert("slow".into());
        world.create(job("slow", 2).and(job("next", 2)));
        world.set_containers("slow", phase, list, json!({"running": {}}));
        world.pass(10 * READY_WITHIN);
        assert_eq!(world.bound("slow"), 2);
    }
}

#[test]
fn a_gang_that_has_lost_a_member_for_good_is_released_once_other_work_waits() {
    for gang in [volcano_gang("ring", 3), pod_group("ring", pods("ring", 3), 3)] {
        let mut world = World::new(team(4, 24).and(gang.in_local_queue("a")));
        world.end_pod("ring-0", "Failed");
        world.create(queued_job("next", 3, "a"));
        world.pass(READY_WITHIN - 1);
        assert_eq!(world.bound("ring"), 2);
        world.pass(3);
        assert_eq!((world.bound("ring"), world.bound("next")), (0, 3));
    }
}

#[test]
fn a_group_whose_finished_member_was_cleaned_up_runs_on() {
    let mut world = World::new(nodes(3).and(pod_group("steps", pods("steps", 3), 3)).and(volcano_gang("next", 3)));
    world.end_pod("steps-0", "Succeeded");
    world.remove(Kind::Pod, "steps-0");
    world.pass(2 * READY_WITHIN);
    world.restart();
    world.pass(2 * READY_WITHIN);
    assert_eq!(world.bound("steps"), 2);
}

#[test]
fn a_gang_hears_of_a_node_that_goes_down_and_its_next_start_does_not_name_it() {
    let mut world = World::new(nodes(3).and(job("train", 2)));
    world.slow_shutdown = true;
    let (pod, node) = (world.bound_pods("train")[0].clone(), world.nodes_of("train")[0].to_owned());
    let unreachable = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]);
    world.change(Kind::Node, &node, |node| node["spec"]["taints"] = unreachable);
    assert_mentions(&world.told("train", "NodeNotReady"), &[&node, "1 pod"]);
    world.api.delete_pod(&pod);
    world.pass(5);
    assert_eq!(world.count_events("Scheduled"), 2);
    assert!(!world.told("train", "Scheduled").contains(&node));
}

#[test]
fn passing_trouble_on_a_node_fails_no_waiting_pod() {
    let troubles = [
        json!({"status": {"allocatable": {GPU: "0"}}}),
        json!({"status": {"allocatable": {GPU: "0"}, "capacity": {GPU: "0"}}}),
        json!({"spec": {"taints": [{"key": "example.com/maintenance", "effect": "NoSchedule"}]}}),
    ];
    for trouble in troubles {
        let work = pod("step").and(pod("huge").cpus(97));
        let mut world =
            World::configured(json!({"feedback": {"failNeverFits": true}}), node("gpu").with(trouble).and(work));
        world.pass(600);
        assert_eq!(world.object(Kind::Pod, "huge")["status"]["phase"], "Failed");
        world.change(Kind::Node, "gpu", |stored| {
            stored["status"] = node("gpu").first()["status"].clone();
            stored["spec"] = json!({});
        });
        assert_eq!(world.bound("step"), 1);
    }
}
