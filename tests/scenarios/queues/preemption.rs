//! Who makes room, and what happens between an eviction and the preemptor's start.

use super::*;
use crate::placement::objects::{hard, racks, tiered_gang};

fn slow(pods: Objects) -> Objects {
    pods.pod_spec(json!({"terminationGracePeriodSeconds": 60}))
}

#[test]
fn a_victim_is_told_who_took_its_place_and_comes_back_ahead_of_later_jobs() {
    let queues = team(2, 8).and(kueue_queue("b", 8)).in_cohort("org");
    let mut world =
        World::new(preempting(queues, json!({"reclaimWithinCohort": "Any"})).and(queued_job("borrower", 2, "a")));
    world.pass(5);
    world.create(queued_job("later", 2, "a").and(queued_job("owner", 1, "b")));
    assert_eq!((world.bound("owner"), world.is_suspended("borrower"), world.api.evicted.len()), (1, true, 0));
    assert_mentions(&world.told("borrower", "Preempted"), &["Job default/owner", "ClusterQueue b takes back"]);
    world.restart();
    world.finish("owner");
    assert_eq!((world.bound("borrower"), world.bound("later")), (2, 0));
}

#[test]
fn room_that_is_freed_is_kept_for_the_preemptor_also_across_a_restart() {
    let mut world = World::new(nodes(2).and(slow(pods("low", 2))));
    world.slow_shutdown = true;
    world.create(priority(coscheduling_gang("high", 2), 9).and(pod("small").gpus(1)));
    assert_mentions(&world.says("high"), &["AwaitingPreemption", "2 pods"]);
    world.remove(Kind::Pod, "low-0");
    world.restart();
    world.pass(5);
    assert_eq!(world.bound("small"), 0);
    world.remove(Kind::Pod, "low-1");
    assert_eq!((world.bound("high"), world.api.evicted.len()), (2, 2));
}

#[test]
fn room_that_a_preemptor_counts_on_is_not_held_for_the_job_that_is_leaving_it() {
    let queues = team(2, 8).and(preempting(kueue_queue("b", 16), json!({"withinClusterQueue": "LowerPriority"})));
    let mut world = World::of_fixed_size(json!({}), queues);
    world.create(slow(queued_job("drained", 1, "a")).and(queued_job("low", 1, "b")));
    world.slow_shutdown = true;
    world.api.delete_pod(&world.bound_pods("drained")[0]);
    world.pass(15);
    world.create(priority(queued_job("high", 2, "b"), 9));
    assert_eq!(world.preemptions.len(), 1);
    world.slow_shutdown = false;
    world.pass(5);
    assert_eq!(world.bound("high"), 2);
}

#[test]
fn nobody_is_evicted_for_room_that_is_coming_unless_it_never_comes() {
    let mut world = World::new(nodes(2).and(slow(pod("going"))).and(pod("low")));
    world.slow_shutdown = true;
    world.api.delete_pod("going");
    world.create(priority(pod("high"), 9));
    world.pass(119);
    assert_eq!(world.api.evicted.len(), 0);
    world.pass(1);
    assert_eq!(world.api.evicted, ["low"]);
}

#[test]
fn the_victim_is_the_one_that_loses_least_since_its_start_or_checkpoint() {
    for (checkpoint, victim) in [("2027-01-15T08:00:01Z", "young"), ("2027-01-15T09:59:00Z", "old")] {
        let mut world =
            World::new(nodes(2).and(pod("old").annotation("scheduling.tutti.dev/checkpoint-at", checkpoint)));
        world.pass(3600);
        world.create(pod("young"));
        world.pass(3600);
        world.restart();
        world.create(priority(pod("high"), 9));
        assert_eq!(world.api.evicted, [victim]);
    }
}

#[test]
fn a_disruption_budget_is_broken_only_if_nothing_else_helps() {
    let budget = object("policy/v1", "PodDisruptionBudget", "keep")
        .spec(json!({"minAvailable": 1, "selector": {"matchLabels": {GANG_LABEL: "guarded"}}}));
    let mut world = World::new(nodes(2).and(budget).and(pod("old")));
    world.pass(3600);
    world.create(pod("guarded"));
    world.create(priority(pod("first"), 9));
    assert_eq!(world.api.evicted, ["old"]);
    world.create(priority(pod("second"), 9));
    assert_eq!(world.api.evicted, ["old", "guarded"]);
}

#[test]
fn some_gangs_never_preempt_and_some_are_never_victims() {
    let high = || priority(pod("high"), 9);
    let cases = [
        (json!({"preemption": {"enable": false}}), pod("low"), high()),
        (json!({}), pod("low"), high().pod_spec(json!({"preemptionPolicy": "Never"}))),
        (json!({}), pod("low").annotation("volcano.sh/preemptable", "false"), high()),
        (json!({}), pod("low").in_namespace("kube-system"), high()),
        (json!({}), pod("low").foreign().on_node("node-0"), high()),
    ];
    for (settings, low, high) in cases {
        let mut world = World::configured(settings, nodes(1).and(low));
        world.create(high);
        assert_eq!((world.code("high"), world.api.evicted.len()), ("NoFit".into(), 0));
    }
}

#[test]
fn a_jobs_members_go_singly_whatever_its_pod_failure_policy() {
    let forgiving = json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    for policy in [forgiving, json!({"rules": []})] {
        let group = json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "low"}}});
        let low = job("low", 3).spec(json!({"podFailurePolicy": policy, "template": group}));
        let mut world = World::new(nodes(3).and(volcano_group("low", 3)).and(low));
        world.change(Kind::VolcanoPodGroup, "low", |group| group["spec"]["minMember"] = 1.into());
        world.set_fate(|action| match action {
            tutti::scheduler::Action::Resume { .. } => Fate::Late,
            _ => Fate::Performed,
        });
        world.create(priority(pod("high"), 9));
        assert_eq!((world.bound("high"), world.bound("low")), (1, 2));
    }
}

#[test]
fn a_roles_minimum_is_kept_when_members_go_singly() {
    let member = |name, role| {
        pod(name).in_volcano_group("low").label(GANG_LABEL, "low").annotation("volcano.sh/task-spec", role)
    };
    let group = volcano_group("low", 2).spec(json!({"minTaskMember": {"server": 1, "worker": 1}}));
    let mut world = World::new(nodes(3).and(group).and(member("w0", "worker")).and(member("w1", "worker")));
    world.pass(60);
    world.create(member("server", "server"));
    world.create(priority(pod("high"), 9));
    assert_eq!((world.api.evicted.len(), world.bound_pods("low")[0].as_str()), (1, "server"));
}

#[test]
fn a_victim_that_repels_the_preemptor_is_evicted_though_there_is_room() {
    let port = |gang| {
        let container = json!({"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]});
        pod(gang).pod_spec(json!({"containers": [container]}))
    };
    let mut world = World::new(nodes(1).and(port("low")).and(pod("bystander")));
    world.create(priority(port("high"), 9));
    assert_eq!((world.bound("high"), &world.api.evicted), (1, &vec!["low".to_owned()]));
}

#[test]
fn a_hold_yields_to_a_gang_that_could_preempt_its_owner() {
    let mut world = World::new(preempting(team(1, 8), json!({"withinClusterQueue": "LowerPriority"})));
    world.create_unnoticed(queued_job("low", 1, "a"));
    world.pass_without_controllers(1);
    world.create_unnoticed(priority(pod("high"), 9).in_local_queue("a"));
    world.pass_without_controllers(1);
    assert_eq!((world.bound("high"), world.is_suspended("low")), (1, true));
}

#[test]
fn members_above_the_minimum_reclaim_their_share_all_at_once() {
    let elastic = |name| volcano_group(name, 1).and(slow(pods(name, 8)).in_volcano_group(name)).in_volcano_queue(name);
    let mut world = World::new(nodes(8).and(volcano_queue("a")).and(volcano_queue("b")).and(elastic("a")));
    world.slow_shutdown = true;
    world.create(elastic("b"));
    for (bound, evicted) in [(0, 1), (1, 4), (4, 4)] {
        assert_eq!((world.bound("b"), world.api.evicted.len()), (bound, evicted));
        world.api.stop_terminating_pods();
        world.settle();
    }
}

#[test]
fn a_victim_and_its_preemptor_are_not_both_counted_against_others() {
    let queues = preempting(team(4, 8).borrowing_limit(0), json!({"withinClusterQueue": "LowerPriority"}));
    let mut world =
        World::new(queues.and(kueue_queue("b", 8)).in_cohort("org").and(slow(pod("low")).in_local_queue("a")));
    world.slow_shutdown = true;
    world.create(priority(pod("high"), 9).in_local_queue("a"));
    world.create(pod("owner").and(pod("borrower")).in_local_queue("b"));
    assert_eq!([world.bound("high"), world.bound("owner") + world.bound("borrower")], [0, 1]);
    world.remove(Kind::Pod, "low");
    assert_eq!([world.bound("high"), world.bound("owner") + world.bound("borrower")], [1, 1]);
}

#[test]
fn a_preemptor_waits_only_for_the_pods_that_are_in_its_way() {
    let elsewhere = node("small").gpus(0).and(slow(pod("going")).gpus(0).on_node("small"));
    let mut world = World::new(nodes(1).and(elsewhere).and(slow(pod("low"))));
    world.slow_shutdown = true;
    world.api.delete_pod("going");
    world.create(priority(pod("high"), 9));
    assert_mentions(&world.says("high"), &["AwaitingPreemption", "1 pod has"]);
}

#[test]
fn a_victim_has_its_priority_while_its_pods_are_coming_back() {
    let mut world = World::new(nodes(1).and(priority(job("middle", 1), 5)));
    world.create(priority(pod("high"), 9).and(priority(pod("low"), 1)));
    world.api.remove(Kind::Pod, "high");
    world.pass_without_controllers(5);
    assert_eq!((world.is_suspended("middle"), world.bound("low")), (false, 0));
}

#[test]
fn a_job_that_makes_no_pods_evicts_only_once() {
    let mut world = World::new(preempting(team(2, 8), json!({"withinClusterQueue": "LowerPriority"})));
    world.create(pod("first").in_local_queue("a"));
    world.create_unnoticed(priority(queued_job("barren", 1, "a"), 9));
    world.pass_without_controllers(0);
    world.api.stop_terminating_pods();
    world.create_unnoticed(pod("second").in_local_queue("a"));
    world.pass_without_controllers(100);
    world.restart();
    world.pass_without_controllers(100);
    assert_eq!((world.bound("second"), world.api.evicted.len()), (1, 1));
}

#[test]
fn another_schedulers_member_stays_and_does_not_shield_the_rest() {
    let launcher = pod("launcher").gpus(0).foreign().on_node("node-0").in_volcano_group("low");
    let mut world =
        World::new(nodes(1).and(volcano_group("low", 2)).and(launcher).and(pod("worker").in_volcano_group("low")));
    world.create(priority(pod("high"), 9));
    assert_eq!((world.bound("high"), &world.api.evicted), (1, &vec!["worker".to_owned()]));
}

#[test]
fn a_preemptor_whose_node_goes_looks_for_another_at_once() {
    let mut world = World::new(nodes(2).and(slow(pods("low", 2))));
    world.slow_shutdown = true;
    world.create(priority(pod("high"), 9));
    let node = text(&world.object(Kind::Pod, &world.api.evicted[0])["spec"]["nodeName"]).to_owned();
    world.remove(Kind::Node, &node);
    assert_eq!(world.api.evicted.len(), 2);
}

#[test]
fn a_restart_before_the_victims_pods_are_deleted_takes_no_second_victim() {
    let mut world = World::new(nodes(2).and(job("old", 1)));
    world.pass(600);
    world.create(job("young", 1));
    world.pass(60);
    world.create_unnoticed(priority(pod("high"), 9));
    world.pass_without_controllers(0);
    let checkpoint = json!({"scheduling.tutti.dev/checkpoint-at": "2030-01-01T00:00:00Z"});
    world.api.change(Kind::Job, "old", |job| job["metadata"]["annotations"] = checkpoint);
    world.restart();
    world.pass(5);
    assert_eq!([world.bound("old"), world.bound("young"), world.bound("high")], [1, 0, 1]);
}

#[test]
fn a_large_gang_takes_just_the_victims_that_it_needs_in_one_rack() {
    let mut world = World::new(racks(&[8, 10]).and(pods("low", 18)));
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 9}));
    let gang = tiered_gang("high", 68, hard(1)).gpus(1).spec_of("PodGroup", json!({"priorityClassName": "urgent"}));
    world.create(class.and(gang));
    assert_eq!((world.racks_of("high"), world.preemptions.len()), (vec!["r1"; 68], 9));
}
