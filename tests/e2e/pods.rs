//! What a pod's own spec and namespace mean for its place.

use serde_json::json;
use tutti_testbed::manifests::{GANG_LABEL, namespace, node, nodes, pod, pods, volcano_group};

use crate::stage::{A_WHILE, Stage, defaults};

#[test]
fn a_sidecar_counts_and_so_does_a_pod_that_is_still_terminating() {
    let stage = Stage::without_crds();
    let _tutti = stage.start_tutti(defaults());
    let sidecar =
        json!({"name": "log", "image": "log", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
    let five_cpus = |name| pod(name).gpus(0).cpus(4).pod_spec(json!({"initContainers": [sidecar]}));
    stage.create(&node("small").cpus(9).and(five_cpus("first")));
    stage.runs("first", 1);
    stage.create(&five_cpus("second"));
    let why = stage.waits_whole("second", "NoFit");
    assert!(why.message.contains("cpu"), "{why:?}");

    // The kubelets' audit fails the test if the second comes before the first has gone.
    stage.kubelets().set_shutdown_time(A_WHILE);
    stage.delete(&pod("first"));
    stage.runs("second", 1);
}

#[test]
fn a_gated_member_keeps_its_gang_waiting() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(defaults());
    let gated = pod("gated").in_volcano_group("train").gated();
    stage.create(&nodes(3).and(volcano_group("train", 3)).and(gated.clone()));
    stage.create(&pods("train", 2).in_volcano_group("train"));
    stage.waits_whole("train", "WaitingForPods");
    assert_eq!(stage.pods("gated")[0].why_it_waits().unwrap().reason, "SchedulingGated");

    stage.patch(&gated, json!({"spec": {"schedulingGates": null}}));
    stage.runs("train", 2);
    stage.runs("gated", 1);
}

#[test]
fn a_missing_device_claim_holds_up_only_its_own_gang() {
    let stage = Stage::new();
    let _tutti = stage.start_tutti(defaults());
    let claim = json!({"resourceClaims": [{"name": "accelerator", "resourceClaimName": "shared-accelerator"}]});
    let claimant = pod("claimant").label(GANG_LABEL, "train").pod_spec(claim);
    stage.create(&nodes(2).and(volcano_group("train", 2)));
    stage.create(&claimant.and(pods("train", 1)).in_volcano_group("train"));
    let why = stage.waits_whole("train", "WaitingForPods");
    assert!(why.message.contains("shared-accelerator"), "{why:?}");
    assert_eq!(why.reason, "WaitingForPods");

    stage.create(&pods("others", 2));
    stage.runs("others", 2);
}

#[test]
fn outside_the_managed_namespaces_pods_are_only_counted() {
    let stage = Stage::without_crds();
    let _tutti = stage.start_tutti(json!({"managedNamespaces": {"matchLabels": {"scheduler": "tutti"}}}));
    stage.create(&nodes(2).and(namespace("moved").label("scheduler", "tutti")).and(namespace("legacy")));
    stage.create(&pod("resident").on_node("node-0").and(pod("outsider").gpus(0)).in_namespace("legacy"));
    stage.create(&pods("insider", 2).in_namespace("moved"));
    stage.runs("insider", 1);
    stage.says("insider", "NoFit");
    stage.is_left_alone("outsider");

    stage.patch(&namespace("legacy"), json!({"metadata": {"labels": {"scheduler": "tutti"}}}));
    stage.runs("outsider", 1);
}
