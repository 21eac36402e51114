//! Jobs whose pods don't need each other.

use super::*;

fn sweep(parallelism: usize) -> Objects {
    queued_job("sweep", parallelism, "a").gpus(1).spec(json!({"completions": 200, "completionMode": "Indexed"}))
}

#[test]
fn a_sweep_gives_up_one_task_and_is_not_charged_for_it() {
    for exits_cleanly in [false, true] {
        let mut world = World::new(ranked_team(2, 16).and(sweep(16).spec(json!({"podReplacementPolicy": "Failed"}))));
        world.api.exits_cleanly.extend(exits_cleanly.then(|| "sweep".to_owned()));
        assert_eq!(world.bound("sweep"), 16);
        world.create(urgent("urgent", 1).gpus(1));
        assert_eq!((world.bound("urgent"), world.bound("sweep"), world.api.evicted.len()), (1, 15, 1));
        world.finish("urgent");
        assert_eq!((world.bound("sweep"), world.failures_of("sweep")), (16, 0));
        assert!(world.object(Kind::Job, "sweep")["status"]["succeeded"].is_null());
    }
}

#[test]
fn a_sweep_that_is_wider_than_its_quota_runs_as_many_as_fit() {
    let mut world = World::new(team(2, 12).and(sweep(30)));
    assert_eq!((world.bound("sweep"), &world.object(Kind::Job, "sweep")["spec"]["parallelism"]), (12, &json!(30)));
    world.finish("sweep");
    assert_eq!(world.bound("sweep"), 12);
}

#[test]
fn a_suspended_sweep_is_not_overtaken_while_it_makes_its_pods() {
    let later = (0..4).map(|index| queued_job(&format!("later-{index}"), 1, "a").gpus(1)).collect();
    let mut world = realistic(team(1, 8));
    world.create(priority(sweep(8), 9).and(later));
    world.pass(10);
    assert_eq!(world.bound("sweep"), 8);
}

#[test]
fn tasks_run_on_when_another_loses_its_node() {
    let in_waves = json!({"completions": 12});
    let by_index = json!({"completionMode": "Indexed", "backoffLimitPerIndex": 2});
    for spec in [in_waves, by_index] {
        let mut world = World::new(nodes(4).and(job("tasks", 4).spec(spec)));
        let (lost, node) = (world.bound_pods("tasks")[0].clone(), world.nodes_of("tasks")[0].to_owned());
        world.remove(Kind::Node, &node);
        world.remove(Kind::Pod, &lost);
        world.pass(7200);
        assert_eq!((world.bound("tasks"), world.count_events("RolledBack")), (3, 0));
    }
}

#[test]
fn min_members_overrides_what_a_gang_is_either_way() {
    let with_minimum = |job: Objects, minimum| job.annotation(MIN_MEMBERS, minimum);
    let world = World::new(nodes(3).and(with_minimum(job("loose", 4), "2")));
    assert_eq!(world.bound("loose"), 3);

    let mut world = World::new(nodes(3).and(with_minimum(job("waves", 4).spec(json!({"completions": 10})), "4")));
    assert_eq!((world.bound("waves"), world.code("waves")), (0, "NeverFits".into()));
    world.create(node("fourth"));
    for size in [4, 4, 2] {
        assert_eq!(world.bound("waves"), size);
        world.finish("waves");
    }

    world.create(with_minimum(job("typo", 2), "all"));
    assert_mentions(&world.says("typo"), &["Invalid", "min-members is \"all\""]);
}
