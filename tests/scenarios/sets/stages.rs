//! One gang from many Jobs, which may start in stages.

use super::*;

#[test]
fn unequal_jobs_start_together_or_not_at_all() {
    let roles = || [role("big", 1).replicas(2), role("half", 2).gpus(4), role("driver", 1).gpus(0)];
    let mut world = World::new(nodes(3).and(pod("other")).and(job_set("mixed", roles())));
    assert_eq!((world.bound("mixed"), world.code("mixed")), (0, "NoFit".into()));
    world.finish("other");
    assert_eq!(world.roles("mixed"), ["big", "big", "driver", "half", "half"]);
    assert_eq!(world.news("mixed"), ["JobSet FailedScheduling", "JobSet Scheduled"]);
}

#[test]
fn initializers_start_although_the_pod_group_counts_the_trainers_too() {
    let in_coscheduling = json!({"labels": {"scheduling.x-k8s.io/pod-group": "tune"}});
    for (kind, group, roles, end) in [
        (Kind::VolcanoPodGroup, volcano_group("tune", 6), in_volcano(torchtune(4), "tune"), "Completed"),
        (Kind::CoschedulingPodGroup, coscheduling_group("tune", 6), joining(torchtune(4), in_coscheduling), "Finished"),
    ] {
        let mut world = World::new(nodes(4));
        world.train(train_job("tune"), roles);
        assert_eq!(world.code("tune"), "PodGroupNotFound");
        world.create(group);
        assert_eq!(world.roles("tune"), ["dataset", "model"]);
        world.finish("tune");
        assert_eq!(world.roles("tune"), ["node"; 4]);
        assert_eq!(world.group_status(kind, "tune")["phase"], "Running");
        assert_eq!(world.news("tune"), ["TrainJob FailedScheduling", "TrainJob Scheduled", "TrainJob Scheduled"]);
        world.finish("tune");
        assert_eq!(world.group_status(kind, "tune")["phase"], end);
    }
}

#[test]
fn no_gpu_idles_during_a_download_and_the_trainers_keep_their_place() {
    let mut world = World::new(team(2, 16));
    world.train(queued(train_job("tune")), torchtune(2));
    assert_eq!(world.roles("tune"), ["dataset", "model"]);
    assert_eq!(world.gpus_used("a"), 0);
    world.pass(5);
    world.create(queued_job("meanwhile", 2, "a").and(queued_job("later", 2, "a")));
    assert_eq!(world.bound("meanwhile"), 2);

    world.finish("tune");
    world.pass(600);
    assert_eq!(world.code("tune"), "QuotaExceeded");
    world.restart();
    world.finish("meanwhile");
    assert_eq!((world.bound("tune"), world.bound("later")), (2, 0));
}

#[test]
fn workers_dont_start_without_room_for_their_launcher() {
    let mut world = World::new(nodes(3).and(pod("other")).and(job_set("mpi", mpi(2))));
    assert_eq!((world.bound("mpi"), world.code("mpi")), (0, "NoFit".into()));
    world.finish("other");
    assert_eq!(world.roles("mpi"), ["launcher", "node", "node"]);
    assert_eq!(world.news("mpi"), ["JobSet FailedScheduling", "JobSet Scheduled"]);
}

#[test]
fn the_launchers_room_is_held_for_as_long_as_the_workers_take_to_get_ready() {
    let in_order = json!({"startupPolicy": {"startupPolicyOrder": "InOrder"}});
    let sets = [
        job_set("mpi", mpi(2)),
        job_set("mpi", [role("node", 2), role("launcher", 1)]).spec(in_order),
        queued(job_set("mpi", mpi(2))),
    ];
    for (set, restarts) in sets.into_iter().flat_map(|set| [(set.clone(), false), (set, true)]) {
        let mut world = World::new(team(3, 24));
        world.api.never_ready.insert("mpi".into());
        world.create(set);
        world.create(pod("rival"));
        if restarts {
            world.restart();
        }
        world.pass(600);
        assert_eq!((world.roles("mpi"), world.bound("rival")), (vec!["node"; 2], 0));
        world.make_ready("mpi");
        assert_eq!(world.roles("mpi"), ["launcher", "node", "node"]);
    }
}

#[test]
fn a_chain_of_ready_roles_is_held_whole() {
    let roles = [role("a", 1), role("b", 1).after("Ready", &["a"]), role("c", 2).after("Ready", &["b"])];
    let mut world = World::new(nodes(4).and(pod("other")).and(job_set("chain", roles)));
    assert_eq!(world.bound("chain"), 0);
    world.create(pod("rival"));
    world.finish("rival");
    world.finish("other");
    assert_eq!(world.roles("chain"), ["a", "b", "c", "c"]);
}

#[test]
fn a_role_that_runs_on_is_released_if_the_next_stage_finds_no_place() {
    let roles = [role("server", 1), role("prepare", 1).gpus(0), role("train", 1).after("Complete", &["prepare"])];
    let mut world = World::new(nodes(2).and(job_set("two", roles)).and(pod("other")));
    let prepare = world.bound_pods("two").remove(0);
    world.end_pod(&prepare, "Succeeded");
    assert_eq!(world.roles("two"), ["server"]);
    world.pass(61);
    assert_eq!(world.bound("two"), 0);
    world.finish("other");
    world.pass(30);
    assert_eq!(world.roles("two"), ["server", "train"]);
}

#[test]
fn a_role_for_another_scheduler_is_no_part_of_the_minimum() {
    let mut world = World::new(nodes(2).and(job_set("shared", [role("theirs", 1).foreign(), role("ours", 2)])));
    assert_eq!(world.roles("shared"), ["ours"; 2]);
    assert_eq!(world.news("shared"), ["JobSet Scheduled"]);
}

#[test]
fn a_pod_group_with_a_lower_minimum_makes_a_plain_job_set_elastic() {
    let set = job_set("elastic", in_volcano([role("worker", 4)], "elastic"));
    let world = World::new(nodes(3).and(volcano_group("elastic", 2)).and(set));
    assert_eq!(world.bound("elastic"), 3);
}

#[test]
fn roles_with_pod_groups_of_their_own_are_gangs_of_their_own() {
    let ([small], [large]) = (in_volcano([role("small", 1)], "small"), in_volcano([role("large", 3)], "large"));
    let groups = volcano_group("small", 1).and(volcano_group("large", 3));
    let world = World::new(team(3, 32).and(groups).and(queued(job_set("divided", [small, large]))));
    assert_eq!(world.roles("divided").len() % 2, 1, "one of the two fits, and runs whole");
}

#[test]
fn pods_wait_until_their_job_set_and_train_job_have_been_seen() {
    for late in [Kind::JobSet, Kind::TrainJob] {
        let mut world = World::new(team(2, 8));
        world.create_unnoticed(train_job("early").in_local_queue("a"));
        let owner = json!({"metadata": {"ownerReferences": owner_reference(world.object(Kind::TrainJob, "early"))}});
        world.create_unnoticed(
            job_set("early", in_volcano([role("node", 2)], "early")).with(owner).and(volcano_group("early", 2)),
        );
        world.api.watches.remove(&late);
        assert_mentions(&world.says("early"), &["WaitingForPods", &format!("{} early", late.name())]);
        world.relist(late);
        assert_eq!(world.code("early"), "NeverFits");
    }
}

#[test]
fn a_faulty_job_set_says_where_and_stops_no_other() {
    let unreadable = role("node", 1).pod_spec(json!({"tolerations": [{"key": "a", "operator": "Nearly"}]}));
    let forward = [role("first", 1).after("Ready", &["second"]), role("second", 1)];
    let sets = [job_set("unreadable", [unreadable]), job_set("forward", forward), job_set("fine", mpi(1))];
    let mut world = World::new(team(4, 32).and(sets.into_iter().map(queued).collect()));
    world.pass(2);
    assert_eq!(world.bound("fine"), 2);
    assert_mentions(&world.told("forward", "FailedScheduling"), &["Invalid", "replicatedJobs[0].dependsOn", "second"]);
    assert_mentions(
        &world.told("unreadable", "FailedScheduling"),
        &["Invalid", "replicatedJobs[0].template", "tolerations"],
    );
}

#[test]
fn a_job_set_too_large_to_plan_is_refused() {
    let huge = job_set("huge", [role("node", 1000).replicas(2_000_000_000)]);
    let mut world = World::new(team(1, 8));
    world.create_unnoticed(queued(huge));
    world.deliver_watches();
    let gang = world.scheduler.cache().gangs().next().unwrap().0;
    assert_mentions(&world.scheduler.reason_of(gang).unwrap().to_string(), &["Unsupported", "100000"]);
}

#[test]
fn branches_that_could_never_run_at_once_take_turns() {
    let branch = |name: &str| {
        [role(&format!("get-{name}"), 1).gpus(0), role(name, 2).after("Complete", &[&format!("get-{name}")])]
    };
    let mut world = World::new(nodes(2).and(job_set("both", [branch("a"), branch("b")].concat())));
    for download in world.bound_pods("both") {
        world.end_pod(&download, "Succeeded");
        world.pass(5);
    }
    world.pass(600);
    assert_eq!((world.roles("both"), world.api.evicted.len()), (vec!["a", "a"], 0));
    world.finish("both");
    assert_eq!(world.roles("both"), ["b", "b"]);
}

#[test]
fn a_download_makes_its_volume_where_the_trainers_can_reach_it() {
    use tutti_testbed::manifests::storage::*;
    let storage = storage_class("disks", "example.com/disks").and(claim("data", "disks"));
    let download = role("dataset", 1).gpus(0).pod_spec(json!({"volumes": [mount("data")]}));
    let roles = [download, role("node", 1).after("Complete", &["dataset"])];
    let world = World::new(node("cpu").gpus(0).and(node("gpu")).and(storage).and(job_set("tune", roles)));
    assert_eq!(world.object(Kind::Claim, "data")["metadata"]["annotations"][SELECTED_NODE], "gpu");
}

#[test]
fn a_preempted_train_job_comes_back_even_if_trainer_cannot_suspend_its_job_set() {
    let mut world = World::new(preempting(team(2, 16), json!({"withinClusterQueue": "LowerPriority"})));
    world.train(queued(train_job("tune")), [role("node", 2)]);
    world.api.is_trainer_stuck = true;
    world.create(priority(queued_job("urgent", 2, "a"), 10));
    world.pass(90);
    assert_eq!((world.bound("urgent"), world.bound("tune")), (2, 0));
    world.finish("urgent");
    assert_eq!(world.bound("tune"), 2);
}
