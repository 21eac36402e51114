//! A namespace's ResourceQuotas limit which pods a gang can make at all.

use super::*;

fn resource_quota(hard: Value) -> Objects {
    object("v1", "ResourceQuota", "cap").spec(json!({"hard": hard}))
}

#[test]
fn two_suspended_jobs_take_turns_under_a_resource_quota() {
    let mut world = realistic(team(4, 32).and(resource_quota(json!({"pods": "7"}))));
    world.create(queued_job("left", 6, "a").gpus(2).and(queued_job("right", 6, "a").gpus(2)));
    world.pass(5);
    assert_eq!((world.bound("left"), world.pods_made("right")), (6, 0));
    assert_mentions(&world.told("right", "FailedScheduling"), &["QuotaExceeded", "6 more pods", "ResourceQuota cap"]);
    world.finish("left");
    world.pass(5);
    assert_eq!(world.bound("right"), 6);
}

#[test]
fn a_job_that_may_not_replace_a_lost_pod_gives_up_the_rest_and_comes_back_whole() {
    let train = queued_job("train", 2, "a").spec(json!({"backoffLimit": 1}));
    let mut world = realistic(team(3, 24).and(resource_quota(json!({"pods": "2"}))).and(train));
    world.pass(5);
    let lost = world.bound_pods("train")[0].clone();
    world.end_pod(&lost, "Failed");
    world.create(pod("other"));
    world.pass(200);
    assert_eq!((world.bound("train"), world.is_suspended("train")), (0, true));
    world.finish("other");
    world.pass(30);
    assert_eq!((world.bound("train"), world.failures_of("train")), (2, 1));
}

#[test]
fn a_job_below_its_minimum_is_suspended_though_others_keep_freeing_and_taking_the_quota() {
    let train = queued_job("train", 2, "a").spec(json!({"backoffLimit": 1}));
    let mut world = realistic(team(3, 24).and(resource_quota(json!({"pods": "2"}))).and(train));
    world.pass(5);
    world.api.job_controller.absent_until = world.api.now + std::time::Duration::from_secs(3600);
    let lost = world.bound_pods("train")[0].clone();
    world.end_pod(&lost, "Failed");
    world.create(pod("other-0"));
    for round in 0..10 {
        world.finish(&format!("other-{round}"));
        world.create(pod(&format!("other-{}", round + 1)));
        world.pass(30);
    }
    assert_eq!(world.events("train").into_iter().find(|reason| *reason == "Suspended"), Some("Suspended"));
}

#[test]
fn a_gang_that_fills_its_resource_quota_waits_for_a_member_that_is_slow_to_stop() {
    let train = queued_job("train", 2, "a")
        .spec(json!({"backoffLimit": 1}))
        .pod_spec(json!({"terminationGracePeriodSeconds": 300}));
    let mut world = World::new(team(3, 24).and(resource_quota(json!({"pods": "2"}))).and(train));
    world.slow_shutdown = true;
    let drained = world.bound_pods("train")[0].clone();
    world.api.delete_pod(&drained);
    world.pass(290);
    world.slow_shutdown = false;
    world.pass(5);
    assert_eq!((world.bound("train"), world.count_events("Suspended")), (2, 0));
}

#[test]
fn nobody_is_evicted_for_a_job_whose_resource_quota_an_unsuspended_job_could_take() {
    let cap = resource_quota(json!({format!("requests.{GPU}"): "14"}));
    let mut world = World::new(ranked_team(1, 8).and(cap).and(queued_job("low", 1, "a").gpus(7)));
    world.create(job("greedy", 1).pod_spec(json!({"nodeSelector": {"no": "such"}})));
    assert_eq!(world.pods_made("greedy"), 0);
    world.slow_shutdown = true;
    world.create(urgent("urgent", 1).gpus(7));
    assert_eq!((world.preemptions.len(), world.pods_made("urgent")), (1, 1));
    world.slow_shutdown = false;
    world.pass(30);
    assert_eq!((world.preemptions.len(), world.bound("urgent")), (1, 1));
}

#[test]
fn nobody_is_evicted_for_a_job_whose_resource_quota_a_sweep_could_take() {
    let cap = resource_quota(json!({format!("requests.{GPU}"): "22"}));
    let mut world = World::new(ranked_team(1, 8).and(cap).and(queued_job("low", 1, "a").gpus(7)));
    world.create(job("greedy", 2).spec(json!({"completions": 99})).pod_spec(json!({"nodeSelector": {"no": "such"}})));
    assert_eq!(world.pods_made("greedy"), 1);
    world.slow_shutdown = true;
    world.create(urgent("urgent", 1).gpus(7));
    assert_eq!((world.preemptions.len(), world.pods_made("urgent")), (1, 1));
}

#[test]
fn a_sweep_takes_no_resource_quota_that_is_promised_to_a_preemptor() {
    let cap = resource_quota(json!({format!("requests.{GPU}"): "24"}));
    let mut world = World::new(ranked_team(2, 16).and(cap).and(queued_job("low", 1, "a")));
    world.create(priority(queued_job("busy", 1, "a").gpus(7), 9));
    world.slow_shutdown = true;
    world.create(urgent("urgent", 1));
    world.create(priority(queued_job("tasks", 16, "a").gpus(1).spec(json!({"completions": 99})), 9));
    world.pass(5);
    assert_mentions(&world.told("tasks", "FailedScheduling"), &["QuotaExceeded", "promised"]);
    world.slow_shutdown = false;
    world.pass(5);
    assert_eq!((world.bound("urgent"), world.bound("tasks")), (1, 1));
}

#[test]
fn jobs_that_have_split_a_resource_quota_run_one_after_the_other() {
    let plain = |name: &str| job(name, 6);
    let in_group = |name: &str| volcano_group(name, 6).and(job_in_group(name, 6, name));
    for gang in [plain, in_group] {
        let mut world = realistic(nodes(4).and(resource_quota(json!({"pods": "7"}))));
        world.create(gang("left").and(gang("right")).gpus(2));
        world.pass(10);
        assert!(world.pods_made("left") > 0 && world.pods_made("right") > 0, "they have not split it");
        assert_mentions(&world.says("right"), &["ResourceQuota cap"]);
        world.pass(120);
        assert_eq!((world.bound("left"), world.pods_made("right")), (6, 0));
        world.finish("left");
        world.pass(10);
        assert_eq!((world.bound("right"), world.failures_of("right")), (6, 0));
    }
}

#[test]
fn nobody_is_evicted_for_pods_that_would_be_refused() {
    for (hard, words) in [
        (json!({"requests.nvidia.com/gpu": "8"}), ["NeverFits", "16 for requests.nvidia.com/gpu", "8 in all"]),
        (json!({"limits.memory": "1Ti"}), ["Invalid", "each container states", "limits.memory"]),
    ] {
        let other = local_queue("theirs", "a").and(queued_job("victim", 2, "theirs")).in_namespace("other");
        let mut world = World::new(ranked_team(2, 16).and(resource_quota(hard)).and(other));
        world.create(urgent("urgent", 2));
        world.pass(600);
        assert_eq!(world.bound("victim"), 2);
        assert_mentions(&world.told("urgent", "FailedScheduling"), &words);
        world.remove(Kind::ResourceQuota, "cap");
        assert_eq!(world.bound("urgent"), 2);
    }
}

#[test]
fn a_sweep_is_admitted_with_as_many_pods_as_it_may_make() {
    let sweep = queued_job("sweep", 8, "a").gpus(1).spec(json!({"completions": 50}));
    let mut world = World::new(team(1, 8).and(resource_quota(json!({"pods": "3"}))).and(sweep));
    assert_eq!((world.bound("sweep"), world.gpus_used("a")), (3, 3));
}

#[test]
fn a_resource_quota_counts_only_the_pods_in_its_scopes() {
    let of_class = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["rare"]}]});
    for (scope, applies) in [
        (json!({"scopes": ["Terminating"]}), false),
        (json!({"scopes": ["BestEffort"]}), false),
        (json!({"scopeSelector": of_class}), false),
        (json!({"scopes": ["NotTerminating", "NotBestEffort"]}), true),
    ] {
        let quota = resource_quota(json!({"pods": "0"})).spec(scope.clone());
        let world = World::new(team(1, 8).and(quota).and(queued_job("train", 1, "a")));
        assert_eq!(world.is_suspended("train"), applies, "{scope}");
    }
}
