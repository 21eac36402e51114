//! Runs from the file that `tutti-sim snapshot` writes.

use serde_json::{Value, json};

use crate::harness::Sim;
use crate::objects::*;

/// Release 0.1.0 wrote it, while a hero's victims had their notice. It must never change.
const VERSION_1: &str = include_str!("fixtures/snapshot-v1.json");

fn saved(objects: impl IntoIterator<Item = Value>) -> Sim {
    let items = objects.into_iter().map(|object| object.set("metadata.creationTimestamp", "2026-05-01T00:00:00Z"));
    let head = json!({"apiVersion": "sim.tutti.dev/v1", "kind": "Snapshot", "takenAt": "2026-05-02T00:00:00Z"});
    Sim::new().file("cluster.json", head.set("items", items.collect::<Value>()).to_string())
}

fn saved_node(name: &str) -> Value {
    node(name, 8).set("status.allocatable.pods", 110)
}

fn owned_by(pod: Value, api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": "u1", "controller": true});
    pod.set("metadata.ownerReferences", json!([owner]))
}

#[test]
fn version_1_opens_and_its_hero_goes_on() {
    let sim = || Sim::new().file("cluster.json", VERSION_1);
    // Ten minutes into the notice of an hour, so that going on with it differs from giving a new one.
    let results = sim().with("--now 2026-12-29T05:24:39Z").run();
    assert_eq!((results.stderr.as_str(), results.names().len()), ("", 5));
    assert_eq!(results.summary()["preemptions"], 2);
    assert!(results.gang("frontier")["startedAt"].as_u64().is_some_and(|at| (3000..3060).contains(&at)));
    assert_eq!(sim().hero_plan().run().json["policies"][0]["phase"], "Draining");
}

#[test]
fn a_newer_or_damaged_file_is_refused() {
    let refused = |text: &str, words| Sim::new().file("cluster.json", text).is_refused_with(words);
    refused(
        r#"{"apiVersion": "sim.tutti.dev/v2", "kind": "Snapshot", "items": 1}"#,
        "upgrade Tutti to the newer release",
    );
    refused(r#"{"apiVersion": "sim.tutti.dev/v1", "kind": "Snapshot", "items": []}"#, "takenAt");
    refused(&VERSION_1[..VERSION_1.len() / 2], "is not valid JSON: EOF");
}

#[test]
fn other_files_replace_its_objects_and_a_job_takes_its_pods_along() {
    let old = owned_by(pod("train-x", 8), "batch/v1", "Job", "train").running_on("node-0");
    let changes = json!([node("node-0", 16), job("train", 3, 8)]).to_string();
    let results =
        saved([saved_node("node-0"), job("train", 1, 8), old]).file("changes.json", changes).with("--nodes 1x8").run();
    assert_eq!(results.placed("train", "node"), ["node-0", "node-0", "node-1"]);
    assert_eq!(results.placed("train", "pod"), ["train-0", "train-1", "train-2"]);
    results.has_said("cluster.json: 2 of its objects are replaced");
}

#[test]
fn a_daemon_takes_room_and_is_no_gang() {
    let with_cpus =
        |name, cpus: u32| pod(name, 0).set("spec.containers", json!([{"resources": {"limits": {"cpu": cpus}}}]));
    let daemon = owned_by(with_cpus("daemon", 90), "apps/v1", "DaemonSet", "agent").running_on("a");
    let urgent = with_cpus("urgent", 10).set("spec.priority", 1000);
    let results = saved([saved_node("a"), daemon.set("spec.schedulerName", "default-scheduler"), urgent]).run();
    assert_eq!((results.names(), results.waits_for("urgent")), (vec!["urgent"], "NoFit"));
}

#[test]
fn a_bad_object_stops_no_other() {
    let policy = object("scheduling.tutti.dev/v1alpha1", "HeroPolicy", "h").set("spec.later", true);
    let train_job = object("trainer.kubeflow.org/v1alpha1", "TrainJob", "t").set("spec.runtimeRef.name", "gone");
    let results =
        saved([saved_node("a"), object("v1", "Node", "new"), policy, train_job, job("huge", 200_000, 1), pod("p", 8)])
            .run();
    assert_eq!((results.names(), results.runs("p")), (vec!["p"], vec!["0-: 1".into()]));
    ["HeroPolicy h is inactive: spec.later", "TrainJob default/t: is left out", "Job huge is left out"]
        .into_iter()
        .for_each(|words| results.has_said(words));
}

#[test]
fn claims_are_as_the_cluster_has_them() {
    let scratch = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]);
    let claim =
        owned_by(object("v1", "PersistentVolumeClaim", "p-scratch"), "v1", "Pod", "p").set("spec.volumeName", "v");
    let on_b = json!([{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]);
    let volume = object("v1", "PersistentVolume", "v").set("spec.nodeAffinity.required.nodeSelectorTerms", on_b);
    let lacking = pod("q", 1).set("spec.volumes", json!([{"persistentVolumeClaim": {"claimName": "gone"}}]));
    let nodes = [saved_node("a"), saved_node("b").set("metadata.labels.rack", "r")];
    let results =
        saved(nodes.into_iter().chain([claim, volume, pod("p", 1).set("spec.volumes", scratch), lacking])).run();
    assert_eq!(results.placed("p", "node"), ["b"]);
    assert_eq!(results.gang("q")["state"], "Pending");
}
