//! Suspension, preemption, restarts and ends, none of which may leak quota.

use super::*;

fn preemptive_team(node_count: usize) -> Objects {
    preempting(team(node_count, 8 * node_count as i64), json!({"withinClusterQueue": "LowerPriority"}))
}

#[test]
fn a_preempted_train_job_is_suspended_at_the_top_and_comes_back() {
    let mut world = World::new(preemptive_team(2).and(volcano_group("tune", 4)));
    world.train(queued(train_job("tune")), in_volcano(torchtune(2), "tune"));
    world.finish("tune");
    assert_eq!((world.bound("tune"), world.gpus_used("a")), (2, 16));

    world.create(priority(queued_job("urgent", 2, "a"), 10));
    assert_eq!((world.bound("tune"), world.bound("urgent"), world.gpus_used("a")), (0, 2, 16));
    assert_eq!(world.object(Kind::TrainJob, "tune")["spec"]["suspend"], true);
    assert!(world.api.evicted.is_empty(), "an evicted pod would count against its Job's backoffLimit");
    assert_mentions(&world.told("tune", "Preempted"), &["Job default/urgent", "The TrainJob is suspended"]);

    world.restart();
    world.finish("urgent");
    assert_eq!(world.roles("tune"), ["node"; 2]);
    assert!(world.news("tune").iter().all(|new| new.starts_with("TrainJob ")));
}

#[test]
fn a_preemptor_makes_room_for_its_launcher_too() {
    let mut world =
        World::new(preemptive_team(3).and((0..3).map(|number| queued_job(&format!("low{number}"), 1, "a")).collect()));
    world.create(job_set("mpi", mpi(2).map(|role| priority(role, 10))).in_local_queue("a"));
    assert_eq!((world.bound("mpi"), world.preemptions.len()), (3, 3));
}

#[test]
fn what_its_user_pauses_gives_its_quota_back_and_stays_paused() {
    for starts_suspended in [true, false] {
        let mut world = World::new(team(2, 16).and(volcano_group("train", 2)));
        let owner = train_job("train").in_local_queue("a").spec(json!({"suspend": starts_suspended}));
        world.train(owner, in_volcano([role("node", 2)], "train"));
        assert_eq!(world.gpus_used("a"), 16);
        world.change(Kind::TrainJob, "train", |world| world["spec"]["suspend"] = true.into());
        assert_eq!(world.gpus_used("a"), 0);
        world.restart();
        world.pass(120);
        assert_eq!((world.bound("train"), world.gpus_used("a")), (0, 0));
        world.change(Kind::TrainJob, "train", |world| world["spec"]["suspend"] = false.into());
        assert_eq!(world.bound("train"), 2);
    }
}

#[test]
fn resuming_by_hand_doesnt_get_around_quota() {
    let mut world = World::new(team(4, 16).and(queued_job("first", 1, "a")));
    world.train(queued(train_job("pushy")), [role("node", 2)]);
    world.change(Kind::TrainJob, "pushy", |world| world["spec"]["suspend"] = false.into());
    assert_eq!((world.bound("pushy"), world.code("pushy")), (0, "QuotaExceeded".into()));
}

#[test]
fn a_restart_keeps_the_room_and_starts_whole_when_the_old_pods_are_gone() {
    let mut world = World::new(team(3, 16).and(queued(job_set("train", [role("node", 2)]))));
    world.create(queued_job("rival", 1, "a"));
    world.slow_shutdown = true;
    world.change(Kind::JobSet, "train", |world| world["status"]["restarts"] = 1.into());
    assert_eq!((world.bound("train"), world.gpus_used("a")), (0, 16));
    world.slow_shutdown = false;
    world.settle();
    assert_eq!((world.bound("train"), world.bound("rival"), world.gpus_used("a")), (2, 0, 16));
}

#[test]
fn pods_from_before_a_restart_dont_count_toward_the_new_minimum() {
    let mut world = World::new(nodes(3).and(job_set("train", [role("node", 2)])));
    let old: Vec<Value> = world.api.all(Kind::Pod).cloned().collect();
    world.api.change(Kind::JobSet, "train", |api| api["status"]["restarts"] = 1.into());
    world.api.run_set_controllers();
    // The garbage collector is slow.
    old.iter().for_each(|pod| world.api.change(Kind::Pod, text(&pod["metadata"]["name"]), |api| *api = pod.clone()));
    world.pass(10);
    assert_eq!(world.bound("train"), 2, "a new pod took the third node");
}

#[test]
fn a_restart_goes_back_to_the_first_stage_and_frees_the_gpus_meanwhile() {
    let mut world = World::new(team(2, 16).and(queued(job_set("tune", torchtune(2)))));
    world.finish("tune");
    world.change(Kind::JobSet, "tune", |world| world["status"]["restarts"] = 1.into());
    assert_eq!(world.gpus_used("a"), 0);
    assert_eq!(world.roles("tune"), ["dataset", "model"]);
    world.finish("tune");
    assert_eq!(world.roles("tune"), ["node"; 2]);
}

#[test]
fn a_pod_group_that_outlives_its_job_holds_nothing() {
    for ends_well in [true, false] {
        let group = volcano_group("train", 2).spec(json!({"minResources": {GPU: "16"}}));
        let mut world = World::new(team(2, 16).and(group));
        world.train(queued(train_job("train")), in_volcano([role("node", 2)], "train"));
        world.create(queued_job("next", 2, "a"));
        if !ends_well {
            let failed = condition("Failed", true, world.api.now);
            world.api.change(Kind::JobSet, "train", |api| set_condition(api, failed));
            world.api.remove(Kind::Job, "train-node-0");
            world.bound_pods("train").iter().for_each(|pod| world.api.delete_pod(pod));
        }
        world.finish("train");
        assert_eq!((world.bound("next"), world.gpus_used("a")), (2, 16));
        assert_eq!(world.group_status(Kind::VolcanoPodGroup, "train")["phase"], "Completed");
    }
}

#[test]
fn a_job_set_that_another_controller_manages_is_never_suspended() {
    let wrapper =
        json!([{"apiVersion": "example.com/v1", "kind": "Wrapper", "name": "w", "uid": "w", "controller": true}]);
    let set = job_set("wrapped", [role("node", 2)])
        .in_local_queue("a")
        .with(json!({"metadata": {"ownerReferences": wrapper}}));
    let mut world = World::new(preemptive_team(2).and(set));
    world.create(priority(queued_job("urgent", 2, "a"), 10));
    assert_eq!((world.bound("urgent"), world.api.evicted.len()), (2, 2));
    assert!(world.object(Kind::JobSet, "wrapped")["spec"]["suspend"].is_null());
}

#[test]
fn a_hero_train_job_takes_its_donors_nodes_and_finds_them_again_after_a_restart() {
    let queues = kueue_queue("a", 32).and(kueue_queue("hero", 0)).in_cohort("all");
    let donors: Objects = (0..4).map(|number| queued(job_set(&format!("donor{number}"), [role("node", 1)]))).collect();
    let mut world = World::new(nodes(4).and(flavor(DEFAULT_FLAVOR)).and(queues).and(hero_policy("hero")).and(donors));
    world.train(queued(train_job("frontier")).in_local_queue("hero"), mpi(2));
    world.pass(5);
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (3, 3));
    world.change(Kind::JobSet, "frontier", |world| world["status"]["restarts"] = 1.into());
    world.pass(5);
    assert_eq!((world.bound("frontier"), world.preemptions.len()), (3, 3));
}
