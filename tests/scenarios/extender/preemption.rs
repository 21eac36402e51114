use super::*;

const NONE: [&str; 0] = [];

fn plain(name: &str, count: usize) -> Objects {
    pods(name, count).foreign()
}

#[test]
fn a_pod_may_evict_plain_pods_spare_members_and_whole_gangs_but_breaks_no_gang() {
    let mut rig = Rig::new(nodes(6));
    rig.submit(gang("rigid", 2));
    rig.submit(volcano_group("soft", 1).and(plain("soft", 2).in_volcano_group("soft")));
    rig.submit(gang("small", 2).gpus(4));
    rig.submit(plain("plain", 1).and(priority(pod("urgent").foreign(), 10)));
    let node_of = |gang| rig.nodes_of(gang)[0].to_owned();
    let expected = ["soft", "small", "plain"].map(node_of);
    assert_eq!(rig.preempt("urgent", &["rigid-0", "soft-0", "small-0", "small-1", "plain-0"]), expected);
    assert_eq!(rig.preempt("urgent", &["small-0"]), NONE);
}

#[test]
fn a_parked_member_is_no_victim_unless_a_node_depends_on_the_pod() {
    let critical = pod("agent").pod_spec(json!({"priorityClassName": "system-node-critical"}));
    let mut rig = Rig::new(nodes(2).and(priority(pod("urgent"), 10).and(critical).foreign()));
    rig.ignored.extend(["train-1", "urgent", "agent"].map(String::from));
    rig.submit(gang("train", 2));
    assert_eq!(rig.preempt("urgent", &["train-0"]), NONE);
    assert_eq!(rig.preempt("agent", &["train-0"]), ["node-0"]);
}

#[test]
fn nobody_is_evicted_for_a_gang_that_would_still_lack_room_quota_or_pods() {
    let hopeless = [
        gang("urgent", 3),
        gang("urgent", 2).in_local_queue("a"),
        volcano_group("urgent", 2).and(plain("urgent", 1).in_volcano_group("urgent")),
    ];
    for urgent in hopeless {
        let mut rig = Rig::new(team(3, 8));
        rig.submit(plain("low", 2).and(priority(plain("top", 1), 20)));
        rig.submit(priority(urgent, 10));
        assert_eq!(rig.preempt("urgent-0", &["low-0", "low-1"]), NONE);
        rig.run(5);
        assert_eq!(rig.api.evicted, NONE);
    }
}

#[test]
fn a_gang_evicts_as_few_plain_pods_as_it_needs_and_their_replacements_stay_out() {
    let mut rig = Rig::new(nodes(4));
    rig.slow_shutdown = true;
    rig.submit(plain("low", 3).pod_spec(json!({"terminationGracePeriodSeconds": 30})).and(plain("tiny", 1).gpus(0)));
    rig.submit(priority(gang("urgent", 3), 10));
    assert_eq!(rig.preempt("urgent-0", &["low-0", "low-1", "low-2"]).len(), 2);
    assert_eq!(rig.preempt("urgent-1", &["low-0", "low-1", "low-2"]), NONE);
    assert_eq!((rig.api.evicted.len(), rig.bound("low"), rig.bound("tiny")), (2, 1, 1));
    let first = rig.api.evicted[0].clone();
    rig.remove(Kind::Pod, &first);
    rig.submit(plain("again", 2).and(plain("light", 1).gpus(0)));
    assert_eq!((rig.bound("again"), rig.bound("light")), (0, 1));
    rig.api.stop_terminating_pods();
    rig.run(1);
    assert_eq!((rig.bound("urgent"), rig.api.evicted.len()), (3, 2));
}

#[test]
fn a_plain_pod_of_another_namespace_is_not_told_the_name_of_its_preemptor() {
    let mut rig = Rig::new(nodes(1));
    rig.slow_shutdown = true;
    rig.submit(plain("low", 1).in_namespace("other"));
    rig.submit(priority(queued_job("urgent", 1, "a").foreign(), 10).and(team(0, 8)));
    rig.run(2);
    let told = rig.object(Kind::Pod, "low-0")["status"].to_string();
    assert!(told.contains("Preempted by a Job in namespace default") && !told.contains("urgent"), "{told}");
}

#[test]
fn a_gang_that_was_denied_preempts_once_it_is_complete() {
    let mut rig = Rig::new(nodes(2));
    rig.submit(plain("low", 2));
    rig.submit(priority(plain("urgent", 2).in_volcano_group("urgent"), 10));
    assert_eq!(rig.preempt("urgent-0", &["low-0", "low-1"]), NONE);
    rig.submit(volcano_group("urgent", 2));
    rig.run(1);
    assert_eq!((rig.bound("urgent"), rig.bound("low")), (2, 0));
}

#[test]
fn a_queue_preempts_by_its_own_policy_though_kube_scheduler_makes_no_call() {
    let mut rig = Rig::new(preempting(team(2, 16), json!({"withinClusterQueue": "LowerPriority"})));
    rig.submit(queued_job("low", 2, "a").foreign());
    rig.submit(priority(job("high", 2).foreign().in_local_queue("a"), 10));
    rig.run(1);
    assert_eq!((rig.bound("high"), rig.is_suspended("low")), (2, true));
}

#[test]
fn two_preemptors_do_not_spend_the_same_spare_member() {
    let mut rig = Rig::new(nodes(4));
    rig.submit(volcano_group("soft", 3).and(plain("soft", 4).in_volcano_group("soft")));
    rig.submit(priority(plain("urgent", 2), 10));
    assert_eq!(rig.preempt("urgent-0", &["soft-0", "soft-1", "soft-2", "soft-3"]), ["node-0"]);
    assert_eq!(rig.preempt("urgent-1", &["soft-1", "soft-2", "soft-3"]), NONE);
}

#[test]
fn a_suspended_job_evicts_the_plain_pods_that_no_budget_guards_unless_it_never_preempts() {
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {GANG_LABEL: "guarded"}}});
    for (policy, unguarded) in [("PreemptLowerPriority", 0), ("Never", 2)] {
        let mut rig = Rig::new(team(4, 16).and(object("policy/v1", "PodDisruptionBudget", "guard").spec(spec.clone())));
        rig.submit(plain("guarded", 2).and(plain("unguarded", 2)));
        rig.submit(priority(queued_job("urgent", 2, "a").foreign(), 10).pod_spec(json!({"preemptionPolicy": policy})));
        rig.run(2);
        assert_eq!(["guarded", "unguarded", "urgent"].map(|gang| rig.bound(gang)), [2, unguarded, 2 - unguarded]);
    }
}

#[test]
fn a_pod_that_was_kept_out_of_cleared_room_is_woken_when_the_gang_is_deleted() {
    let mut rig = Rig::new(nodes(2));
    rig.slow_shutdown = true;
    rig.submit(plain("low", 2).pod_spec(json!({"terminationGracePeriodSeconds": 30})));
    rig.submit(priority(gang("urgent", 2), 10));
    rig.preempt("urgent-0", &["low-0"]);
    rig.remove(Kind::Pod, "low-0");
    rig.submit(plain("again", 1));
    assert_eq!(rig.bound("again"), 0);
    ["urgent-0", "urgent-1"].iter().for_each(|pod| rig.remove(Kind::Pod, pod));
    rig.run(0);
    assert_eq!(rig.bound("again"), 1);
}
