//! Placement rules see copies, a Job's pods and claims as they would on a cluster.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

const HOST: &str = "kubernetes.io/hostname";

fn apart(mut term: Value) -> Value {
    term["topologyKey"] = HOST.into();
    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
}

fn class(provisioner: &str, mode: &str) -> Value {
    other("storage.k8s.io/v1", "StorageClass")
        .set("provisioner", provisioner)
        .set("volumeBindingMode", mode)
        .annotated("storageclass.kubernetes.io/is-default-class", "true")
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

fn local_volume(node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]});
    other("v1", "PersistentVolume")
        .set("metadata.name", node)
        .set(
            "spec",
            json!({"storageClassName": "other", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}),
        )
        .set("spec.nodeAffinity.required.nodeSelectorTerms", json!([term]))
}

fn with_scratch(job: Value) -> Value {
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}});
    job.set("spec.template.spec.volumes", json!([scratch]))
}

fn reader() -> Value {
    pod("reader", 1).set("spec.volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": "other"}}]))
}

#[test]
fn copies_of_a_pod_keep_its_labels_and_namespace() {
    let shy = pod("shy", 1)
        .set("metadata.labels.app", "shy")
        .set("spec.affinity", apart(json!({"labelSelector": {"matchLabels": {"app": "shy"}}})));
    let elsewhere = shy.clone().set("metadata.namespace", "team").set("metadata.name", "elsewhere");
    let results = Sim::of([shy.sim("replicas", "3"), elsewhere]).with("--nodes 2x8").run();
    assert_eq!(
        ["shy-0", "shy-1", "elsewhere"].map(|pod| results.placed(pod, "node")[0]),
        ["node-0", "node-1", "node-0"]
    );
    assert_eq!(results.waits_for("shy-2"), "NoFit");
}

#[test]
fn each_copy_of_a_job_has_its_own_controller_uid() {
    let value = json!({"labelSelector": {}, "matchLabelKeys": ["batch.kubernetes.io/controller-uid"]});
    let jobs = job("train", 2, 1).set("spec.template.spec.affinity", apart(value)).sim("replicas", "2");
    let results = Sim::of([jobs]).with("--nodes 2x8").run();
    assert_eq!(["train-0", "train-1"].map(|job| results.placed(job, "node")), [["node-0", "node-1"]; 2]);
}

#[test]
fn a_job_s_pods_follow_the_network_by_index() {
    let nodes = [("a", "r1"), ("b", "r0"), ("c", "r1"), ("d", "r0")];
    let nodes = nodes.map(|(name, rack)| node(name, 8).set("metadata.labels.rack", rack));
    let train = job("train", 4, 8)
        .set("spec.completionMode", "Indexed")
        .set("spec.template.metadata.annotations", json!({"kueue.x-k8s.io/podset-preferred-topology": "rack"}));
    let results = Sim::of(nodes.into_iter().chain([train])).run();
    let placements = results.gang("train")["runs"][0]["placements"].as_array().unwrap();
    let node_of =
        |pod| &placements.iter().find(|placement| placement["pod"] == format!("train-{pod}")).unwrap()["node"];
    assert_eq!([0, 1, 2, 3].map(node_of), ["b", "d", "a", "c"]);
}

#[test]
fn a_claim_that_the_input_lacks_is_no_obstacle() {
    let results = Sim::of([reader()]).with("--nodes 1x8").run();
    results.has_said("Pod default/reader: the input has no PersistentVolumeClaim other");
    assert_eq!(results.placed("reader", "node"), ["node-0"]);
}

#[test]
fn a_claim_ties_its_pod_to_the_volume_that_it_gets() {
    let claim = other("v1", "PersistentVolumeClaim").set("spec", claim_spec());
    for mode in ["Immediate", "WaitForFirstConsumer"] {
        let objects = [class("kubernetes.io/no-provisioner", mode), claim.clone(), reader()];
        assert_eq!(Sim::of(objects.clone()).with("--nodes 3x8").run().waits_for("reader"), "NoFit");
        let results = Sim::of(objects.into_iter().chain([local_volume("node-2")])).with("--nodes 3x8").run();
        assert_eq!(results.placed("reader", "node"), ["node-2"], "{mode}");
    }
}

#[test]
fn ephemeral_claims_are_provisioned() {
    for mode in ["Immediate", "WaitForFirstConsumer"] {
        let objects = [class("disk.example.com", mode), with_scratch(job("train", 2, 8)).lasting("10s")];
        assert_eq!(Sim::of(objects).with("--nodes 2x8").run().runs("train"), ["0-10: 2"], "{mode}");
    }
}

#[test]
fn local_volumes_pass_from_one_job_to_the_next() {
    let storage =
        [class("kubernetes.io/no-provisioner", "WaitForFirstConsumer"), local_volume("node-1"), local_volume("node-3")];
    let jobs = with_scratch(job("train", 2, 8)).lasting("10s").sim("replicas", "2");
    let results = Sim::of(storage.into_iter().chain([jobs])).with("--nodes 4x8").run();
    assert_eq!(["train-0", "train-1"].map(|job| results.runs(job)), [["0-10: 2"], ["10-20: 2"]]);
    assert_eq!(results.placed("train-1", "node"), ["node-1", "node-3"]);
}
