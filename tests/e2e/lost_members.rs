//! A member is lost: its kubelet rejects it, because another scheduler took its room first, or its node goes away.

use serde_json::{Value, json};
use tutti_testbed::manifests::{GANG_LABEL, Objects, job, node, nodes, pod, volcano_gang};
use tutti_testbed::{Fault, Pod, Proxy, Requests, wait_for, wait_until};

use crate::stage::{Stage, defaults, impatient};

/// It leaves time for the race, during which the gang's binds are held.
fn hasty() -> Value {
    json!({"gangs": {"completeWithin": "5s"}})
}

/// The two pods of `train` are bound to `node-0` and `node-1`, just after kube-scheduler has filled `node-0`. It
/// gives the one that its kubelet accepts.
fn lose_a_race(stage: &Stage, proxy: &Proxy, gang: &Objects) -> Pod {
    let _kube_scheduler = stage.start_kube_scheduler(json!({}));
    // Once this runs, kube-scheduler is up, and the gang's time won't go on waiting for it.
    stage.create(&nodes(2).and(pod("early").gpus(0).foreign()));
    stage.runs("early", 1);
    let binds = proxy.inject(Fault::Hold, Requests::binds("train"));
    stage.create(gang);
    binds.wait_for_hits(2);
    let members = stage.pods("train");
    stage.create(&pod("rival").foreign().pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": "node-0"}})));
    stage.runs("rival", 1);
    binds.lift();
    let loser = wait_for("a member is rejected", || stage.pods("train").into_iter().find(Pod::was_rejected));
    assert_eq!(
        stage.kubelets().take_overcommits(),
        [format!("{} was bound to node-0, which lacks nvidia.com/gpu", loser.name())]
    );
    members.into_iter().find(|pod| pod.uid() != loser.uid()).unwrap()
}

/// What a PodGroup's operator makes.
fn replacement(name: &str) -> Objects {
    pod(name).label(GANG_LABEL, "train").in_volcano_group("train")
}

#[track_caller]
fn is_completed_around(stage: &Stage, survivor: &Pod) {
    stage.runs("train", 2);
    assert!(stage.placed("train").iter().any(|pod| pod.uid() == survivor.uid()));
}

#[test]
fn a_group_that_loses_a_race_is_completed_on_another_node() {
    let stage = Stage::new();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    let survivor = lose_a_race(&stage, &proxy, &volcano_gang("train", 2));
    stage.create(&node("spare").and(replacement("train-2")));
    is_completed_around(&stage, &survivor);
    stage.nobody_was_evicted();
}

#[test]
fn a_group_that_loses_a_race_is_released_whole_if_no_replacement_comes() {
    let stage = Stage::new();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(hasty());
    let survivor = lose_a_race(&stage, &proxy, &volcano_gang("train", 2));
    stage.runs("train", 0);
    assert_eq!(stage.kubelets().evicted(), [survivor.name()]);

    stage.create(&replacement("train-2").and(replacement("train-3")));
    stage.says("train", "NoFit");
    stage.finish("rival");
    stage.runs("train", 2);
}

#[test]
fn a_job_that_loses_a_race_is_released_whole_and_charged_only_for_the_rejected_pod() {
    let stage = Stage::new();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(hasty());
    let train = job("train", 2).spec(json!({"backoffLimit": 1}));
    let survivor = lose_a_race(&stage, &proxy, &train);
    wait_until("the Job is released", || !stage.told("Job", "train", "RolledBack").is_empty());
    stage.runs("train", 0);
    assert_eq!(stage.kubelets().evicted(), [survivor.name()]);

    stage.finish("rival");
    stage.runs("train", 2);
    stage.finish("train");
    stage.has_status(&train, json!({"succeeded": 2, "failed": 1}));
}

#[test]
fn a_job_that_loses_a_race_is_completed_on_another_node() {
    let stage = Stage::new();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    let survivor = lose_a_race(&stage, &proxy, &job("train", 2).spec(json!({"backoffLimit": 1})));
    stage.create(&node("spare"));
    is_completed_around(&stage, &survivor);
    stage.nobody_was_evicted();
}

#[test]
fn a_member_that_is_stuck_on_a_lost_node_is_replaced_elsewhere_or_its_gang_is_released_until_a_node_returns() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(impatient());
    let brief = json!({"terminationGracePeriodSeconds": 1});
    stage.create(&nodes(3).and(volcano_gang("train", 2).pod_spec(brief.clone())));
    stage.runs("train", 2);
    let lose = |member: &str, successor: &str| {
        let node_name = Pod(stage.get(&pod(member))).node().unwrap().to_owned();
        stage.kubelets().disconnect(&node_name);
        let unreachable = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"});
        stage.patch(&node(&node_name), json!({"spec": {"taints": [unreachable]}}));
        stage.delete(&pod(member));
        stage.create(&replacement(successor).pod_spec(brief.clone()));
        node_name
    };
    let survivor = Pod(stage.get(&pod("train-0")));
    let first = lose("train-1", "train-2");
    is_completed_around(&stage, &survivor);
    assert!(Pod(stage.get(&pod("train-1"))).is_terminating());

    lose("train-2", "train-3");
    stage.runs("train", 0);
    stage.create(&replacement("train-4"));
    stage.says("train", "NoFit");
    stage.kubelets().reconnect(&first);
    stage.patch(&node(&first), json!({"spec": {"taints": null}}));
    stage.runs("train", 2);
}
