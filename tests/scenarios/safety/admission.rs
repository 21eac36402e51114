//! Suspended Jobs: who is resumed, how fast, and what their templates don't tell.

use super::*;
use tutti::engine::bulk_of;

#[test]
fn a_burst_of_preemptors_starts_at_the_job_controllers_pace() {
    let low = (0..30).map(|index| pod(&format!("low-{index}")).in_local_queue("a")).collect();
    let mut world = World::configured(json!({"gangs": {"completeWithin": "3s"}}), ranked_team(30, 240).and(low));
    world.api.job_controller.make_realistic();
    let names: Vec<String> = (0..30).map(|index| format!("urgent-{index}")).collect();
    world.create(names.iter().map(|name| urgent(name, 8).gpus(1)).collect());
    let resumed = names.iter().filter(|name| !world.is_suspended(name)).count();
    assert!((1..15).contains(&resumed), "{resumed} Jobs are resumed at once");
    world.pass(40);
    assert!(names.iter().all(|name| world.bound(name) == 8));
    assert_eq!((world.api.evicted.len(), world.count_events("HoldExpired")), (30, 0));
}

#[test]
fn a_hold_lasts_while_the_job_controller_is_busy_with_other_jobs() {
    let mut world = World::configured(json!({"gangs": {"completeWithin": "3s"}}), team(1, 8));
    world.api.job_controller.make_realistic();
    world.create((0..6).map(|index| job(&format!("busy-{index}"), 40).foreign()).collect());
    world.create(queued_job("train", 1, "a"));
    world.pass(5);
    assert_eq!((world.pods_made("train"), world.gpus_used("a")), (0, 8));
    world.pass(20);
    assert_eq!((world.bound("train"), world.count_events("HoldExpired")), (1, 0));
}

#[test]
fn a_job_that_once_made_no_pods_preempts_again_with_real_ones() {
    let mut world = World::new(ranked_team(1, 8));
    world.api.job_controller.absent_until = world.api.now + std::time::Duration::from_secs(65);
    world.create(urgent("urgent", 1).and(pod("low").in_local_queue("a")));
    world.pass(61);
    assert_eq!((world.count_events("HoldExpired"), world.bound("low")), (1, 1));
    world.pass(20);
    assert_eq!((world.bound("urgent"), world.bound("low")), (1, 0));
}

#[test]
fn room_is_held_for_as_long_as_the_job_controller_delays_a_replacement() {
    let ignore = json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    for spec in [json!({"backoffLimit": 20}), json!({"podFailurePolicy": ignore})] {
        let mut world = realistic(team(2, 16));
        world.create(queued_job("flaky", 2, "a").spec(spec).and(queued_job("next", 1, "a")));
        for _ in 0..6 {
            world.pass(400);
            assert_eq!((world.bound("flaky"), world.bound("next")), (2, 0));
            let pod = world.bound_pods("flaky")[0].clone();
            world.change(Kind::Pod, &pod, |pod| {
                set_condition(pod, json!({"type": "DisruptionTarget", "status": "True"}))
            });
            world.end_pod(&pod, "Failed");
        }
    }
}

#[test]
fn a_job_that_its_user_pauses_stays_paused_although_its_start_time_is_cleared() {
    for is_down in [false, true] {
        let mut world = World::new(team(1, 8).and(job("train", 1).in_local_queue("a")));
        world.api.job_controller.clears_start_time = true;
        world.pass(if is_down { 2 } else { 0 });
        if is_down {
            world.kill();
        }
        world.change(Kind::Job, "train", |job| job["spec"]["suspend"] = true.into());
        world.pass(2);
        world.restart();
        world.pass(600);
        assert!(world.is_suspended("train"));
    }
}

#[test]
fn a_suspended_job_is_resumed_only_by_its_owner_unless_that_is_a_cron_job() {
    let jobs =
        owned_by("Workflow", queued_job("owned", 1, "a")).and(owned_by("CronJob", queued_job("nightly", 1, "a")));
    let mut world = World::new(ranked_team(2, 8).and(jobs));
    world.finish("nightly");
    world.pass(600);
    assert_eq!((world.is_suspended("owned"), world.is_suspended("nightly")), (true, false));

    world.change(Kind::Job, "owned", |job| job["spec"]["suspend"] = false.into());
    world.create(urgent("urgent", 1));
    world.finish("urgent");
    assert_eq!(world.bound("owned"), 1);
}

fn tainted_team(node_count: usize, gpus: i64) -> Objects {
    ranked_team(node_count, gpus)
        .spec_of("Node", json!({"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}))
}

fn tolerate_gpu_taint(pod: &mut Value) {
    pod["spec"]["tolerations"] = json!([{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]);
}

#[test]
fn a_suspended_job_starts_and_preempts_on_nodes_that_admission_lets_it_tolerate() {
    let mut world = World::new(tainted_team(1, 8));
    world.api.mutate_pod = Some(tolerate_gpu_taint);
    world.create(pod("low").in_local_queue("a"));
    world.create(urgent("first", 1));
    assert_eq!((world.bound("first"), world.count_events("Resumed")), (1, 1));
    world.create(priority(queued_job("second", 1, "a"), 10));
    assert_eq!((world.bound("second"), world.count_events("Resumed")), (1, 1));
}

#[test]
fn nobody_is_evicted_on_a_guess_about_tolerations() {
    let mut low = pod("low").in_local_queue("a").first().clone();
    tolerate_gpu_taint(&mut low);
    let mut world = World::new(tainted_team(1, 8).and(low.into()));
    world.create(urgent("forgetful", 1));
    assert_eq!((world.code("forgetful"), world.bound("low")), ("NeverFits".into(), 1));
    world.create(urgent("another", 1));
    assert_mentions(&world.told("another", "FailedScheduling"), &["NeverFits", "taint"]);
    assert!(world.is_suspended("another"));
}

#[test]
fn a_toleration_that_a_template_has_itself_confirms_no_guess() {
    let toleration = json!({"tolerations": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]});
    let mut world = World::new(tainted_team(1, 8).and(queued_job("low", 1, "a").pod_spec(toleration)));
    world.create(urgent("forgetful", 1));
    assert_eq!((world.code("forgetful"), world.bound("low")), ("NeverFits".into(), 1));
}

#[test]
fn a_job_that_is_resumed_to_confirm_a_guess_is_still_admitted_in_part() {
    let mut world = World::new(tainted_team(2, 16));
    world.api.mutate_pod = Some(tolerate_gpu_taint);
    world.create(pod("low").in_local_queue("a"));
    world.create(urgent("flexible", 4).annotation("kueue.x-k8s.io/job-min-parallelism", "2"));
    assert_eq!((world.bound("flexible"), world.count_events("Resumed")), (2, 1));
}

#[test]
fn a_deadline_does_not_run_out_in_a_default_queue() {
    let queues = team(1, 8).and(local_queue("default", "a"));
    let mut world = realistic(queues);
    world.create(job("first", 1).spec(json!({"activeDeadlineSeconds": 3600})));
    world.pass(5);
    world.create(job("timed", 1).spec(json!({"activeDeadlineSeconds": 60})));
    world.pass(600);
    assert_eq!((world.pods_made("first"), world.is_suspended("first"), world.is_suspended("timed")), (1, false, true));
    world.finish("first");
    world.pass(30);
    assert_eq!((world.bound("timed"), world.failures_of("timed")), (1, 0));
}

#[test]
fn no_stage_starts_while_a_later_one_can_never_fit() {
    for is_suspended in [false, true] {
        let roles = [role("download", 1).gpus(0), role("train", 3).after("Complete", &["download"])];
        let set = job_set("tune", roles).in_local_queue("a").spec(json!({"suspend": is_suspended}));
        let mut world = World::of_fixed_size(json!({}), team(2, 32).and(set));
        assert_mentions(
            &world.told("tune", "FailedScheduling"),
            &["NeverFits", "later stage train", "2 of 3 pods fit"],
        );
        assert_eq!(world.bound("tune"), 0);
        world.create(node("third"));
        world.pass(2);
        assert_eq!(world.bound("tune"), 1);
    }
}

#[test]
fn equal_pods_that_do_not_exist_yet_are_a_count() {
    let wide = |name| queued_job(name, 100_000, "a").gpus(0);
    let set =
        job_set("set", [role("each", 1000).gpus(0).replicas(100)]).in_local_queue("a").spec(json!({"suspend": true}));
    let mut world =
        World::of_fixed_size(json!({}), team(2, 8).and(wide("plain")).and(wide("sliced").in_slices(2)).and(set));
    for name in ["plain", "sliced", "set"] {
        assert_mentions(&world.told(name, "FailedScheduling"), &["NeverFits"]);
    }
    world.create(wide("barely").in_slices(2).annotation("kueue.x-k8s.io/job-min-parallelism", "99998"));
    assert!(bulk_of(world.scheduler.engine()) < 10);
    world.create(wide("flexible").in_slices(2).annotation("kueue.x-k8s.io/job-min-parallelism", "2"));
    assert!(bulk_of(world.scheduler.engine()) < 3_000);
}
