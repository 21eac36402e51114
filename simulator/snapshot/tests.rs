use std::path::Path;

use serde_json::{Value, json};

use crate::api::{Kind, decode_manifest, pruning};
use crate::files::documents;

/// One object of each kind, with every field that the scheduler reads, and `hush` in the others.
const EVERYTHING: &str = include_str!("every-field.yaml");

fn pruned(object: &Value) -> (Option<Kind>, Value) {
    let (version, name) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let kind = Kind::of(version, name);
    (kind, kind.map_or(pruning::RUNTIME, pruning::of).manifest(object.clone(), version, name))
}

fn everything() -> Vec<Value> {
    documents(EVERYTHING).unwrap()[0]["items"].as_array().unwrap().clone()
}

fn examples() -> Vec<Value> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let folders = ["autoscaling", "devices", "hero", "placement", "queues", "reana", "trainer", "workloads"]
        .map(|text| root.join(text).read_dir().unwrap());
    let paths = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let texts =
        paths.filter(|path| path.extension().is_some_and(|argument| argument == "yaml")).map(std::fs::read_to_string);
    texts.flat_map(|text| documents(&text.unwrap()).unwrap()).collect()
}

#[test]
fn the_scheduler_sees_no_difference() {
    let objects = everything();
    assert!(
        Kind::ALL.iter().all(|kind| objects.iter().any(|object| pruned(object).0 == Some(*kind))),
        "a kind is missing"
    );
    for object in objects.into_iter().chain(examples()) {
        let (Some(kind), mut kept) = pruned(&object) else { continue };
        if let Some(handle) = kept.pointer_mut("/spec/csi/volumeHandle") {
            *handle = object["spec"]["csi"]["volumeHandle"].clone();
        }
        let [before, after] = [&object, &kept].map(|object| format!("{:?}", decode_manifest(kind, object).unwrap()));
        assert_eq!(before, after);
    }
}

#[test]
fn nothing_else_is_kept() {
    for object in everything() {
        let kept = pruned(&object).1.to_string();
        assert!(!kept.contains("hush"), "{kept}");
    }
}

#[test]
fn a_value_of_another_type_is_not_kept() {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": ["hush"], "volumes": "hush"}});
    assert_eq!(pruned(&pod).1["spec"], json!({"containers": [null]}));
}

#[test]
fn no_parameter_for_a_driver_is_kept() {
    let config = json!([{"opaque": {"driver": "d", "parameters": "hush"}}]);
    let claim = json!({"devices": {"config": config}});
    for (kind, spec) in [
        ("DeviceClass", json!({"config": config})),
        ("ResourceClaimTemplate", json!({"spec": claim})),
        ("ResourceClaim", claim),
    ] {
        let kept = pruned(&json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "spec": spec})).1.to_string();
        assert!(kept.contains("spec") && !kept.contains("hush"), "{kept}");
    }
}
