//! Asking by pods that are `Unschedulable`.

use tutti::scheduler::{Action, Outcome};
use tutti_testbed::manifests::sets::*;

use super::*;

#[test]
fn a_gang_from_zero_gets_its_flavors_pool_and_starts_whole() {
    let taint = json!({"key": "spot", "value": "true", "effect": "NoSchedule"});
    let objects = team(&[("spot", 4)]).spec_of("ResourceFlavor", json!({"tolerations": [taint]}));
    let autoscaler = autoscaler(&[("other", 9)]).with_pool("spot", 9, json!([taint]));
    let mut cloud = Cloud { world: World::new(objects.and(queued_job("train", 3, "a"))), autoscaler };
    assert_mentions(&cloud.waits("train"), &["asked for nodes for 3 pods in flavor spot since 2027-"]);
    assert_eq!((cloud.asking("train"), &cloud.a_pod_of("train")["spec"]["nodeSelector"]), (3, &json!({POOL: "spot"})));
    let pods = cloud.api.names(Kind::Pod, |_| true);
    cloud.run_checking(300, |cloud| assert!(matches!(cloud.bound("train"), 0 | 3)));
    assert_eq!(
        (cloud.bound_pods("train"), &cloud.autoscaler.ordered[..]),
        (pods, &["spot-0", "spot-1", "spot-2"].map(String::from)[..])
    );
}

#[test]
fn a_backlog_buys_no_more_nodes_than_its_quota_pays_for() {
    let jobs = (0..500).map(|index| queued_job(&format!("j{index}"), 1, "a"));
    let pods = (0..500).map(|index| pod(&format!("j{index}")).in_local_queue("a"));
    for work in [jobs.collect(), pods.collect()] {
        let mut cloud = Cloud::new(&[("gpu", 600)], team(&[("gpu", 10)]).and(work));
        let within_quota = |cloud: &mut Cloud| {
            let active = cloud.api.names(Kind::Pod, |pod| is_unschedulable(pod) || pod["status"]["phase"] == "Running");
            assert!(active.len() <= 10 && cloud.autoscaler.ordered.len() <= 10, "{active:?}");
        };
        cloud.run_checking(700, within_quota);
        assert_eq!((0..10).map(|index| cloud.bound(&format!("j{index}"))).sum::<usize>(), 10);
        (0..10).for_each(|index| cloud.finish(&format!("j{index}")));
        cloud.run_checking(100, within_quota);
        assert_eq!((cloud.gpus_used("a"), cloud.autoscaler.ordered.len()), (80, 10));
    }
}

#[test]
fn nobody_asks_where_the_nodes_match_the_quota() {
    let present = nodes(2).label(POOL, "gpu").and(queued_job("first", 2, "a"));
    let mut cloud = Cloud::new(&[("gpu", 9)], team(&[("gpu", 2)]).and(present).and(queued_job("second", 2, "a")));
    cloud.create(pod("lone").in_local_queue("a"));
    cloud.run(120);
    assert!(cloud.is_suspended("second") && cloud.autoscaler.ordered.is_empty() && cloud.asking("lone") == 0);
}

#[test]
fn new_nodes_are_kept_for_the_gang_that_asked() {
    let mut cloud = Cloud::new(&[("gpu", 3)], team(&[("gpu", 4)]).and(queued_job("large", 3, "a")));
    cloud.run(80);
    assert_eq!(cloud.pool("gpu").len(), 1);
    cloud.create(queued_job("small", 1, "a"));
    cloud.run_checking(200, |cloud| assert_eq!(cloud.bound("small"), 0));
    assert_eq!(cloud.bound("large"), 3);
}

#[test]
fn a_new_node_that_takes_only_a_launcher_keeps_no_quota_for_its_gang() {
    let roles = [role("launcher", 1).gpus(0), role("worker", 2)];
    let set = job_set("train", roles).in_local_queue("a").spec(json!({"suspend": true}));
    let mut cloud = Cloud::new(&[], nodes(1).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 16)).and(set));
    cloud.run(20);
    assert_eq!(cloud.asking("train"), 3);
    cloud.create(node("system").gpus(0));
    cloud.run(20);
    cloud.create(queued_job("small", 1, "a"));
    assert_eq!(cloud.bound("small"), 1);
}

#[test]
fn where_nothing_grows_asking_ends_costs_nothing_and_blocks_nobody() {
    let large = queued_job("large", 3, "a").spec(json!({"activeDeadlineSeconds": 300}));
    let mut cloud = Cloud::new(&[], team(&[("gpu", 3)]).and(nodes(1).label(POOL, "gpu")).and(large));
    cloud.run(20);
    assert_eq!(cloud.asking("large"), 3);
    cloud.create(queued_job("small", 1, "a"));
    assert_eq!(cloud.bound("small"), 1);
    cloud.finish("small");
    cloud.run_checking(920, |cloud| {
        let started = cloud.object(Kind::Job, "large")["status"]["startTime"]
            .as_str()
            .map(|text| tutti::api::parse_time(text).unwrap());
        assert!(cloud.is_suspended("large") || started.is_none_or(|at| cloud.api.now.since(at).as_secs() <= 170));
    });
    assert!(cloud.is_suspended("large") && cloud.api.names(Kind::Pod, |pod| gang_of(pod) == "large").is_empty());
    assert_mentions(&cloud.waits("large"), &["NeverFits", "too few came. That is tried again from"]);
    assert_eq!(cloud.object(Kind::Job, "large")["status"]["failed"].as_u64().unwrap_or(0), 0);
    cloud.create(node("late-0").and(node("late-1")).label(POOL, "gpu"));
    assert_eq!(cloud.bound("large"), 3);
}

#[test]
fn a_pool_that_cannot_deliver_gives_way_to_the_next_flavor() {
    let set =
        job_set("train", [role("leader", 1), role("worker", 2)]).spec(json!({"suspend": true})).in_local_queue("a");
    for workload in [queued_job("train", 3, "a"), set] {
        let mut cloud =
            Cloud::new(&[("spot", 0), ("on-demand", 9)], team(&[("spot", 4), ("on-demand", 4)]).and(workload));
        cloud.run(880);
        assert!(cloud.autoscaler.ordered.is_empty() && cloud.says("train").contains("in flavor spot"));
        cloud.run(60);
        assert_eq!(
            (cloud.asking("train"), &cloud.a_pod_of("train")["spec"]["nodeSelector"]),
            (3, &json!({POOL: "on-demand"}))
        );
        cloud.run(240);
        assert_eq!((cloud.bound("train"), cloud.pool("on-demand").len()), (3, 3));
    }
}

#[test]
fn a_gang_that_asks_in_one_flavor_takes_room_that_comes_free_in_another() {
    let busy = nodes(2).label(POOL, "own").and(queued_job("first", 2, "a"));
    let mut cloud = Cloud::new(&[], team(&[("own", 2), ("spot", 2)]).and(busy));
    cloud.create(queued_job("train", 2, "a").pod_spec(json!({"nodeSelector": {"kubernetes.io/os": "linux"}})));
    for name in ["node-0", "node-1"] {
        cloud.change(Kind::Node, name, |node| node["metadata"]["labels"]["kubernetes.io/os"] = "linux".into());
    }
    cloud.run(20);
    assert_eq!(cloud.a_pod_of("train")["spec"]["nodeSelector"][POOL], "spot");
    cloud.finish("first");
    cloud.run(10);
    assert_eq!(
        (cloud.bound("train"), &cloud.a_pod_of("train")["spec"]["nodeSelector"]),
        (2, &json!({"kubernetes.io/os": "linux"}))
    );
}

#[test]
fn a_job_sets_jobs_lose_the_selector_of_a_flavor_that_it_has_left() {
    let queues = node("system")
        .gpus(0)
        .and(pool_flavor("spot"))
        .and(flavor("any"))
        .and(kueue_queue("a", 0).quota(&[("spot", 16), ("any", 16)]));
    let set = job_set("train", [role("worker", 1).replicas(2)]).spec(json!({"suspend": true})).in_local_queue("a");
    let mut cloud = Cloud::new(&[], queues.and(set));
    cloud.run(20);
    assert_eq!(cloud.a_pod_of("train")["spec"]["nodeSelector"][POOL], "spot");
    cloud.create(nodes(2));
    cloud.run(20);
    assert_eq!(cloud.bound("train"), 2);
}

#[test]
fn a_later_stage_asks_when_its_turn_has_come() {
    let roles = [role("download", 1).gpus(0), role("train", 2).after("Complete", &["download"])];
    let queues = node("system").gpus(0).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 16));
    let mut cloud = Cloud::new(
        &[("gpu", 9)],
        queues.and(job_set("tune", roles).in_local_queue("a").spec(json!({"suspend": true}))),
    );
    cloud.run(100);
    assert_eq!((cloud.bound("tune"), cloud.autoscaler.ordered.len()), (1, 0));
    cloud.finish("tune");
    cloud.run(200);
    assert_eq!(cloud.bound("tune"), 2);
}

#[test]
fn a_template_that_may_not_change_does_not_keep_a_gang_from_asking() {
    let mut cloud = Cloud::new(&[("gpu", 9)], team(&[("gpu", 2)]));
    cloud.set_fate(|action| match action {
        Action::SetNodeSelectors { .. } => Fate::Answered(Outcome::Refused("denied by a policy".into())),
        _ => Fate::Performed,
    });
    cloud.create(queued_job("train", 2, "a"));
    cloud.run(200);
    assert_eq!(cloud.bound("train"), 2);
}

#[test]
fn a_restart_at_any_moment_changes_neither_the_pods_nor_what_is_bought() {
    let group = volcano_group("train", 3).in_local_queue("a").and(pods("train", 3).in_volcano_group("train"));
    for workload in [queued_job("train", 3, "a"), group] {
        let mut cloud = Cloud::new(&[("gpu", 9)], team(&[("gpu", 4)]).and(workload));
        cloud.pass(5);
        let (pods, since) =
            (cloud.api.names(Kind::Pod, |_| true), cloud.says("train").split('.').next().unwrap().to_owned());
        cloud.run_checking(300, |cloud| {
            cloud.restart();
            cloud.pass(2);
            assert!(cloud.bound("train") == 3 || cloud.asking("train") == 3 && cloud.says("train").starts_with(&since));
        });
        assert_eq!((cloud.bound_pods("train"), cloud.autoscaler.ordered.len()), (pods, 3));
    }
}

#[test]
fn a_workload_that_is_paused_or_too_short_lived_or_in_a_fixed_cluster_has_no_pods() {
    let mut cloud = Cloud::new(&[], team(&[("gpu", 4)]).and(queued_job("paused", 2, "a")));
    cloud.create(queued_job("brief", 2, "a").spec(json!({"activeDeadlineSeconds": 30})));
    cloud.run(10);
    cloud.change(Kind::Job, "paused", |job| {
        job["metadata"]["annotations"]["scheduling.tutti.dev/paused"] = "true".into()
    });
    cloud.run(10);
    assert_eq!(cloud.api.all(Kind::Pod).count(), 0);
    assert_mentions(&cloud.waits("brief"), &["activeDeadlineSeconds of less than 1m"]);

    let mut world = World::configured(
        json!({"autoscaling": {"enable": false}}),
        team(&[("gpu", 4)]).and(queued_job("train", 2, "a")),
    );
    world.pass(60);
    assert!(world.is_suspended("train"));
}

#[test]
fn a_workload_that_its_user_suspends_while_it_asks_stays_suspended() {
    let mut cloud = Cloud::new(&[], team(&[("gpu", 4)]).and(queued_job("train", 2, "a")));
    cloud.run(10);
    cloud.change(Kind::Job, "train", |job| job["spec"]["suspend"] = true.into());
    cloud.create(nodes(2).label(POOL, "gpu"));
    cloud.run(60);
    assert!(cloud.is_suspended("train"));
}

#[test]
fn a_workload_with_a_deadline_is_resumed_only_once_its_controller_has_stopped_the_clock() {
    let job = queued_job("train", 2, "a").spec(json!({"activeDeadlineSeconds": 200}));
    let mut cloud = Cloud::new(&[], team(&[("gpu", 4)]).and(job));
    cloud.api.job_controller.make_realistic();
    cloud.run(90);
    cloud.api.job_controller.absent_until = cloud.api.now + std::time::Duration::from_secs(30);
    cloud.run(20);
    // As if the controller had deleted the pods, and had yet to write the status.
    cloud.api.names(Kind::Pod, |_| true).iter().for_each(|pod| cloud.remove(Kind::Pod, pod));
    assert!(cloud.is_suspended("train"));
    cloud.run(600);
    cloud.create(nodes(2).label(POOL, "gpu"));
    cloud.run(190);
    assert_eq!(cloud.bound("train"), 2);
}

#[test]
fn only_what_no_new_node_would_run_is_failed_for_never_fitting() {
    let present = node("gpu-0").label(POOL, "gpu").and(pod("huge").gpus(16));
    let for_empty_pool = pod("other").pod_spec(json!({"nodeSelector": {POOL: "empty"}}));
    let objects = present.and(for_empty_pool).and(volcano_gang("wide", 3));
    let mut world = World::configured(json!({"feedback": {"failNeverFits": true}}), objects);
    world.pass(120);
    assert_eq!(world.api.names(Kind::Pod, |pod| pod["status"]["phase"] == "Failed"), ["huge"]);
}

#[test]
fn a_queue_is_resumed_for_no_more_idle_pods_than_the_control_plane_can_bear() {
    let tiny = json!({"containers": [{"name": "main", "image": "task", "resources": {"requests": {"cpu": "1m"}}}]});
    let job = |name, pods, queue| queued_job(name, pods, queue).pod_spec(tiny.clone());
    let queues = team(&[("gpu", 4)]).and(kueue_queue("b", 0).quota(&[("gpu", 32)]));
    let mut world = World::new(queues);
    world.api.job_controller.absent_until = world.api.now + std::time::Duration::from_hours(1);
    for (name, pods, queue) in
        [("vast", 100_000, "a"), ("first", 3_000, "a"), ("second", 3_001, "a"), ("other", 3_000, "b")]
    {
        world.create(job(name, pods, queue));
        world.pass(1);
    }
    world.pass(60);
    let resumed = world.api.names(Kind::Job, |job| job["spec"]["suspend"] == false);
    assert_eq!(resumed, ["first", "other"]);
    assert_mentions(
        &world.told("vast", "FailedScheduling"),
        &["more than 5000 pods can ask only by ProvisioningRequest"],
    );
    assert_mentions(&world.told("second", "FailedScheduling"), &["at most 5000 pods at a time"]);

    for index in 0..3 {
        world.create(node(&format!("new-{index}")).label(POOL, "gpu"));
        world.pass(20);
        assert_eq!(world.api.names(Kind::Job, |job| job["spec"]["suspend"] == false), resumed);
    }

    world.remove(Kind::Job, "first");
    world.pass(20);
    assert!(!world.is_suspended("second"));
}
