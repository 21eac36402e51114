use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job};

use super::*;

#[test]
fn of_two_gangs_that_compete_one_runs_and_the_other_is_woken_later_also_with_whole_nodes_in_the_calls() {
    let stage = Stage::new();
    let _both = stage.start_both(|settings| settings["extenders"][0]["nodeCacheCapable"] = false.into());
    stage.create(&nodes(6).and(gang("a", 4).interleaved(gang("b", 4))).and(pod("plain").foreign().gpus(0)));
    stage.runs("plain", 1);
    wait_until("one gang runs", || stage.placed("a").len() + stage.placed("b").len() == 4);
    let (first, second) = if stage.placed("a").is_empty() { ("b", "a") } else { ("a", "b") };
    stage.runs(first, 4);
    wait_until("the other says why", || stage.told("PodGroup", second, "FailedScheduling").concat().contains("NoFit"));
    stage.is_refused(second, "");
    stage.finish(first);
    stage.runs(second, 4);

    // kube-scheduler doesn't watch PodGroups, so only Tutti can wake these.
    stage.create(&pods("late", 2).in_volcano_group("late").foreign());
    stage.is_refused("late", "PodGroupNotFound");
    stage.create(&volcano_group("late", 2));
    stage.runs("late", 2);

    // kube-scheduler makes no call for these workers until their leader is bound.
    let near = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"leads": "near"}}});
    let affinity = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}}});
    let members =
        pods("near", 2).pod_spec(affinity).and(pod("leader").label(GANG_LABEL, "near").label("leads", "near"));
    stage.create(&members.in_volcano_group("near").foreign().gpus(0));
    stage.is_refused("near", "affinity");
    stage.create(&volcano_group("near", 3));
    stage.runs("near", 3);
    stage.nobody_was_evicted();
}

#[test]
fn a_mixed_gang_fills_its_nodes_exactly_and_a_gang_of_200_keeps_its_spread() {
    let stage = Stage::new();
    let _both = stage.start_both(|_| ());
    // One by one, the two pods of 3 would share a node or leave no place for the last.
    let member = |(index, gpus)| pod(&format!("mixed-{index}")).label(GANG_LABEL, "mixed").gpus(gpus);
    let members: Objects = [2, 2, 3, 3, 6].into_iter().enumerate().map(member).collect();
    stage.create(&nodes(2).and(volcano_group("mixed", 5)).and(members.in_volcano_group("mixed").foreign()));
    stage.runs("mixed", 5);

    let zoned: Objects =
        (0..28).map(|index| node(&format!("z-{index}")).label("zone", &(index / 7).to_string())).collect();
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {GANG_LABEL: "large"}}});
    stage.create(&zoned.and(gang("large", 200).gpus(1).pod_spec(json!({"topologySpreadConstraints": [spread]}))));
    stage.runs("large", 200);
    assert_eq!(stage.told("PodGroup", "large", "RolledBack"), [""; 0]);
}

#[test]
fn a_quota_holds_for_jobs_that_are_suspended_or_not_and_for_lone_pods() {
    let stage = Stage::new();
    let _both = stage.start_both(|_| ());
    stage.create(
        &nodes(6).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", 16)).and(queued_job("first", 2, "a").foreign()),
    );
    stage.runs("first", 2);
    stage.create(&job("step", 1).and(pod("lone")).foreign().in_local_queue("a").and(job("plain", 2).foreign()));
    stage.runs("plain", 2);
    ["step", "lone"].iter().for_each(|gang| stage.is_refused(gang, "QuotaExceeded"));
    let table = stage
        .sandbox()
        .output(program().args(["queues", "--extender", "--kubeconfig"]).arg(stage.kubeconfig()))
        .unwrap();
    assert!(table.contains("step") && table.contains("QuotaExceeded"), "{table}");
    stage.finish("first");
    ["step", "lone"].iter().for_each(|gang| stage.runs(gang, 1));
}

#[test]
fn a_planned_node_that_is_not_offered_is_replaced() {
    let stage = Stage::new();
    // Tutti doesn't know kube-scheduler's profiles, and would take the first nodes.
    let open = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "open", "operator": "Exists"}]}]});
    let affinity = json!({"name": "NodeAffinity", "args": {"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": open}}});
    let _both = stage
        .start_both(|settings| settings["profiles"] = json!([{"schedulerName": "batch", "pluginConfig": [affinity]}]));
    let open: Objects = (0..3).map(|index| node(&format!("open-{index}")).label("open", "yes")).collect();
    stage.create(&nodes(3).and(open).and(volcano_gang("train", 3).pod_spec(json!({"schedulerName": "batch"}))));
    stage.runs("train", 3);
    assert!(stage.placed("train").iter().all(|pod| pod.node().unwrap().starts_with("open")));
}

#[test]
fn a_preemption_is_vetoed_if_it_is_in_vain_or_breaks_a_gang_and_made_if_a_whole_gang_then_starts() {
    let stage = Stage::new();
    let _both = stage.start_both(|_| ());
    let urgent = |objects: Objects| objects.foreign().pod_spec(json!({"priorityClassName": "urgent"}));
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 1000}));
    stage.create(&nodes(2).and(class).and(gang("low", 2)));
    stage.runs("low", 2);
    stage.create(&urgent(pod("single")));
    stage.is_refused("single", "no candidate node for preemption");
    stage.delete(&pod("single"));

    stage.finish("low");
    stage.create(&pods("plain", 2).foreign());
    stage.runs("plain", 2);
    stage.create(&urgent(volcano_gang("too-large", 3)));
    stage.is_refused("too-large", "no candidate node for preemption");
    stays("nobody is evicted", A_WHILE, || stage.kubelets().evicted().is_empty());

    stage.create(&urgent(volcano_gang("fits", 2)));
    stage.runs("fits", 2);
    assert_eq!(stage.kubelets().evicted().len(), 2);
}
