//! Suspended Jobs, and groups of plain pods.

use super::*;

#[test]
fn a_suspended_job_is_resumed_when_it_has_quota_and_room() {
    let mut world = World::new(team(4, 16).and(queued_job("first", 2, "a")).and(queued_job("second", 1, "a")));
    assert_eq!((world.bound("first"), world.is_suspended("second")), (2, true));
    assert_mentions(&world.told("first", "Admitted"), &["ClusterQueue a", "2 pods"]);
    assert_mentions(&world.told("second", "FailedScheduling"), &["QuotaExceeded", "ClusterQueue a"]);
    world.finish("first");
    assert_eq!((world.bound("second"), world.gpus_used("a")), (1, 8));
}

#[test]
fn a_job_that_its_user_paused_stays_paused() {
    let unqueued = job("unqueued", 1).spec(json!({"suspend": true}));
    let mut world = World::new(team(2, 16).and(queued_job("train", 1, "a")).and(unqueued));
    world.change(Kind::Job, "train", |job| job["spec"]["suspend"] = true.into());
    world.restart();
    world.pass(600);
    assert_eq!((world.is_suspended("train"), world.is_suspended("unqueued"), world.gpus_used("a")), (true, true, 0));
}

#[test]
fn resuming_a_job_by_hand_does_not_get_around_quota() {
    let mut world = World::new(team(4, 8).and(queued_job("first", 1, "a")).and(queued_job("pushy", 1, "a")));
    world.change(Kind::Job, "pushy", |job| {
        job["spec"]["suspend"] = false.into();
        job["metadata"]["annotations"] = json!({"scheduling.tutti.dev/admission": "since=1800000000,ran=0"});
    });
    world.restart();
    assert_eq!((world.code("pushy"), world.gpus_used("a")), ("QuotaExceeded".into(), 8));
}

#[test]
fn a_hold_whose_pods_never_come_runs_out() {
    let mut world = World::new(team(1, 8));
    world.create_unnoticed(queued_job("stuck", 1, "a").and(pod("next").in_local_queue("a")));
    world.api.watches.get_mut(&Kind::Pod).map(std::mem::take).into_iter().for_each(|pods| {
        world.pass_without_controllers(0);
        world.step(pods);
    });
    world.pass_without_controllers(55);
    assert_eq!((world.is_suspended("stuck"), world.bound("next"), world.gpus_used("a")), (false, 0, 8));
    world.pass_without_controllers(5);
    assert_eq!((world.is_suspended("stuck"), world.bound("next")), (true, 1));
    assert_mentions(&world.told("stuck", "HoldExpired"), &["made no pods in 1m"]);
    world.finish("next");
    world.pass(10);
    assert_eq!(world.bound("stuck"), 1);
}

#[test]
fn the_hold_of_a_resumed_job_is_made_again_after_a_restart() {
    let mut world = World::new(team(1, 8));
    world.create_unnoticed(queued_job("slow", 1, "a"));
    world.pass_without_controllers(5);
    world.create_unnoticed(priority(pod("rival"), 9).in_local_queue("a"));
    world.restart();
    world.pass_without_controllers(5);
    world.pass(5);
    assert_eq!((world.bound("slow"), world.bound("rival")), (1, 0));
}

#[test]
fn a_job_keeps_its_quota_from_one_completion_to_the_next() {
    let batch = queued_job("batch", 1, "a").spec(json!({"completions": 3}));
    let mut world = World::new(team(2, 8).and(batch).and(queued_job("next", 1, "a")));
    for _ in 0..3 {
        assert_eq!((world.bound("batch"), world.bound("next")), (1, 0));
        world.finish("batch");
    }
    assert_eq!((world.bound("batch"), world.bound("next")), (0, 1));
}

#[test]
fn partial_admission_takes_the_most_that_fits_and_a_victim_gets_its_size_back() {
    let queues = preempting(team(8, 40), json!({"withinClusterQueue": "LowerPriority"}));
    let flexible = queued_job("flexible", 8, "a").annotation("kueue.x-k8s.io/job-min-parallelism", "2");
    let mut world = World::new(queues.and(flexible));
    assert_eq!(world.bound("flexible"), 5);
    world.create(priority(queued_job("urgent", 4, "a"), 9));
    assert_eq!((world.bound("urgent"), world.is_suspended("flexible")), (4, true));
    assert_eq!(world.object(Kind::Job, "flexible")["spec"]["parallelism"], 8);
    world.finish("urgent");
    assert_eq!(world.bound("flexible"), 5);
}

#[test]
fn a_job_that_is_not_created_suspended_is_admitted_in_part_too() {
    let flexible = job("flexible", 4).in_local_queue("a").annotation("kueue.x-k8s.io/job-min-parallelism", "2");
    assert_eq!(World::new(team(4, 24).and(flexible)).bound("flexible"), 3);
}

#[test]
fn a_template_is_planned_with_its_topology() {
    let rack = |name: &str, rack: &str| node(name).label("rack", rack);
    let racks = rack("n0", "r0").and(rack("n1", "r1")).and(rack("n2", "r1"));
    let rule = json!({"template": {"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}}});
    let mut world = World::new(team(0, 99).and(racks).and(pod("busy").on_node("n1")));
    world.create(queued_job("train", 2, "a").spec(rule));
    assert_mentions(&world.told("train", "FailedScheduling"), &["NoTopologyFit"]);
    world.finish("busy");
    let mut nodes = world.nodes_of("train");
    nodes.sort_unstable();
    assert_eq!(nodes, ["n1", "n2"]);
}

#[test]
fn a_job_that_is_too_large_to_plan_is_refused() {
    let mut world = World::new(team(1, 8).and(queued_job("huge", 2_000_000_000, "a")).and(queued_job("next", 1, "a")));
    assert_mentions(&world.told("huge", "FailedScheduling"), &["Unsupported", "100000"]);
    assert_eq!(world.bound("next"), 1);
}

fn plain_pod(name: &str, total: &str) -> Objects {
    let member = pod(name).label(GANG_LABEL, "group").label("kueue.x-k8s.io/pod-group-name", "group");
    member.annotation("kueue.x-k8s.io/pod-group-total-count", total).in_local_queue("a")
}

#[test]
fn a_group_of_plain_pods_starts_once_all_exist() {
    let mut world = World::new(team(2, 16).and(plain_pod("driver", "2")));
    assert_eq!(world.code("group"), "WaitingForPods");
    world.create(plain_pod("worker", "2").gpus(4));
    assert_eq!((world.bound("group"), world.gpus_used("a")), (2, 12));
}

#[test]
fn plain_pods_must_agree_on_their_number() {
    let mut world = World::new(team(2, 16).and(plain_pod("driver", "2")).and(plain_pod("worker", "1")));
    assert_mentions(&world.says("group"), &["Invalid", "pod-group-total-count"]);
}

#[test]
fn a_gang_that_names_no_queue_goes_to_the_default_one() {
    let mut world = World::new(team(3, 8).and(local_queue("default", "a")).and(pod("first")).and(pod("second")));
    assert_eq!((world.bound("first"), world.code("second")), (1, "QuotaExceeded".into()));
}

#[test]
fn another_schedulers_pods_count_against_the_queue_that_they_name() {
    let theirs = pod("theirs").foreign().on_node("node-0").in_local_queue("a");
    let queues = preempting(team(2, 8), json!({"withinClusterQueue": "LowerPriority"}));
    let mut world = World::new(queues.and(theirs).and(priority(pod("ours"), 9).in_local_queue("a")));
    assert_eq!((world.code("ours"), world.api.evicted.len()), ("QuotaExceeded".into(), 0));
}

#[test]
fn a_job_keeps_its_quota_while_a_failed_pod_is_tried_again() {
    let mut world = World::new(team(2, 8).and(queued_job("first", 1, "a")).and(queued_job("second", 1, "a")));
    world.api.change(Kind::Pod, &world.bound_pods("first")[0], |pod| pod["status"]["phase"] = "Failed".into());
    world.pass_without_controllers(10);
    world.pass(1);
    assert_eq!((world.bound("first"), world.bound("second")), (1, 0));
}

#[test]
fn relabelling_a_running_gang_frees_no_quota() {
    let queues = team(3, 8).and(kueue_queue("b", 8));
    for label in [json!({}), json!({"kueue.x-k8s.io/queue-name": "b"})] {
        let mut world = World::new(queues.clone().and(queued_job("first", 1, "a")).and(queued_job("second", 1, "a")));
        world.change(Kind::Job, "first", |job| job["metadata"]["labels"] = label);
        world.restart();
        world.pass(5);
        assert_eq!((world.bound("second"), world.gpus_used("a")), (0, 8));
    }
}

#[test]
fn a_record_of_admission_counts_only_on_the_job_that_earned_it() {
    let record = |job: Objects, text| job.annotation("scheduling.tutti.dev/admission", text);
    let mut world = World::new(team(2, 16).spec_of("ClusterQueue", json!({"queueingStrategy": "StrictFIFO"})));
    world.create(record(queued_job("copy", 1, "a"), "since=1700000000,ran=5,owner=0badc0de"));
    world.create(queued_job("head", 2, "a"));
    world.create_unnoticed(record(job("forged", 1).in_local_queue("a"), "since=1800000000,ran=0,requeued=1"));
    world.pass_without_controllers(1);
    assert_eq!((world.code("forged"), world.bound("copy")), ("BehindInQueue".into(), 1));
}
