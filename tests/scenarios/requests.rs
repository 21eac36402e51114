//! How much a pod counts for.

use serde_json::{Value, json};
use tutti::api::{Body, Kind, decode_manifest};
use tutti_testbed::manifests::*;

use crate::world::World;

fn cpus(count: impl Into<Value>) -> Value {
    json!({"name": "main", "resources": {"requests": {"cpu": count.into()}}})
}

fn sidecar(count: u32) -> Value {
    json!({"name": "sidecar", "restartPolicy": "Always", "resources": {"requests": {"cpu": count}}})
}

fn counted(spec: Value, status: Value) -> String {
    match decode_manifest(Kind::Pod, &json!({"spec": spec, "status": status})).unwrap().body {
        Body::Pod(pod) => pod.template.shape.footprint.requests.to_string(),
        other => panic!("{other:?} is not a pod"),
    }
}

#[test]
fn requests_add_up_as_the_kubelet_adds_them() {
    let limits = |limits: Value| json!({"resources": {"limits": limits}});
    for (spec, expected) in [
        (json!({"containers": [cpus(2), cpus(1)], "initContainers": [cpus(2)]}), "3 cpu"),
        (json!({"containers": [cpus(1)], "initContainers": [sidecar(2), cpus(4), sidecar(1)]}), "6 cpu"),
        (json!({"containers": [cpus(1)], "overhead": {"cpu": "250m"}}), "1250m cpu"),
        (json!({"containers": [limits(json!({GPU: 2}))]}), "2 nvidia.com/gpu"),
        (json!({"containers": [{"resources": {"requests": {"cpu": 0}, "limits": {"cpu": 4}}}]}), "room for a pod"),
        (json!({"containers": [limits(json!({"memory": "500m"})), limits(json!({"memory": "500m"}))]}), "1 memory"),
        (
            json!({"containers": [cpus(1), limits(json!({GPU: 1}))], "resources": {"requests": {"cpu": 3}}, "overhead": {"cpu": 1}}),
            "1 nvidia.com/gpu and 4 cpu",
        ),
        (
            json!({"containers": [cpus(1)], "resources": {"limits": {"cpu": 8, "memory": "2Gi"}}}),
            "1 cpu and 2Gi memory",
        ),
    ] {
        assert_eq!(counted(spec.clone(), json!({})), expected, "{spec}");
    }
}

#[test]
fn a_resize_counts_as_the_larger_size_unless_it_is_infeasible() {
    let spec = |count: u32| json!({"containers": [cpus(count)]});
    let mut status = json!({"containerStatuses": [cpus(4)]});
    assert_eq!((counted(spec(2), status.clone()), counted(spec(6), status.clone())), ("4 cpu".into(), "6 cpu".into()));
    status["conditions"] = json!([{"type": "PodResizePending", "reason": "Infeasible"}]);
    assert_eq!(counted(spec(600), status), "4 cpu");
}

#[test]
fn so_does_a_resize_of_the_pod_as_a_whole() {
    let spec = |count: u32| json!({"containers": [cpus(1)], "resources": {"requests": {"cpu": count}}});
    let mut status = json!({"resources": {"requests": {"cpu": 4}}});
    assert_eq!([2, 6].map(|count| counted(spec(count), status.clone())), ["4 cpu", "6 cpu"]);
    status["allocatedResources"] = json!({"cpu": 5});
    assert_eq!(counted(spec(2), status.clone()), "5 cpu");
    status["conditions"] = json!([{"type": "PodResizePending", "reason": "Infeasible"}]);
    assert_eq!(counted(spec(600), status), "5 cpu");
}

#[test]
fn a_pod_that_shrinks_in_place_makes_room() {
    let mut world = World::new(nodes(1).cpus(8).and(pods("web", 2).gpus(0).cpus(5)));
    world.change(Kind::Pod, "web-0", |pod| pod["spec"]["containers"] = json!([cpus("3")]));
    assert_eq!(world.bound("web"), 2);
}

#[test]
fn huge_quantities_never_wrap() {
    let vast = node("vast").with(json!({"status": {"allocatable": {"cpu": "1E", "memory": "7Ei"}}}));
    let needing =
        |memory: &str| json!({"containers": [{"resources": {"requests": {"cpu": "500m", "memory": memory}}}]});
    let mut world =
        World::new(vast.and(volcano_gang("huge", 4).pod_spec(needing("4Ei"))).and(pod("small").pod_spec(needing("1"))));
    assert_eq!((world.bound("small"), world.code("huge")), (1, "NeverFits".into()));

    world.create(pods("squatter", 4).on_node("vast").pod_spec(needing("4Ei")).and(pod("late").pod_spec(needing("1"))));
    assert_eq!(world.bound("late"), 0);
}

#[test]
fn each_pod_takes_a_slot() {
    let small = node("small").with(json!({"status": {"allocatable": {"pods": "2"}}}));
    assert_eq!(World::new(small.and(pods("tiny", 3).gpus(0))).bound("tiny"), 2);
}

#[test]
fn a_terminating_pod_keeps_its_room_until_it_is_gone() {
    let mut world = World::new(nodes(1).and(pod("old")).and(pod("new")));
    world.slow_shutdown = true;
    world.api.delete_pod("old");
    world.pass(60);
    assert_eq!(world.bound("new"), 0);
    world.remove(Kind::Pod, "old");
    assert_eq!(world.bound("new"), 1);
}
