//! A Job's `spec.scheduling`.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use crate::queues::assert_mentions;
use crate::world::World;

fn scheduled(size: usize, scheduling: Value) -> Objects {
    job("train", size).with(json!({"spec": {"scheduling": scheduling}}))
}

#[test]
fn the_policy_says_how_many_pods_start_together() {
    for (policy, node_count, bound) in [
        (json!({"gang": {}}), 3, 0),
        (json!({"gang": {}}), 4, 4),
        (json!({"gang": {"minCount": 3}}), 2, 0),
        (json!({"gang": {"minCount": 3}}), 3, 3),
        (json!({"basic": {}}), 1, 1),
    ] {
        let world = World::new(nodes(node_count).and(scheduled(4, json!({"schedulingPolicy": policy}))));
        assert_eq!(world.bound("train"), bound, "{policy} on {node_count} nodes");
    }
}

#[test]
fn what_tutti_cannot_honour_is_refused_by_name() {
    let elastic = json!({"schedulingPolicy": {"gang": {"minCount": 1}}, "disruptionMode": {"all": {}}});
    for (job, field) in [
        (scheduled(2, json!({"schedulingConstraints": {"topology": [{"key": "rack"}]}})), "schedulingConstraints"),
        (scheduled(2, json!({"resourceClaims": [{"name": "fabric"}]})), "spec.scheduling.resourceClaims"),
        (scheduled(2, elastic), "spec.scheduling.disruptionMode"),
        (job("train", 2).pod_spec(json!({"schedulingGroup": {"podGroupName": "other"}})), "schedulingGroup"),
        (job("train", 2).annotation("scheduling.k8s.io/group-template-name", "workers"), "group-template-name"),
    ] {
        let mut world = World::new(nodes(2).and(job));
        assert_mentions(&world.says("train"), &["Unsupported", field]);
        assert_eq!(world.bound("train"), 0);
    }
}

#[test]
fn the_group_that_the_job_controller_adds_to_its_pods_is_no_obstacle() {
    let whole = json!({"schedulingPolicy": {"gang": {}}, "disruptionMode": {"all": {}}});
    let mut world = World::new(scheduled(2, whole));
    for pod in world.api.names(Kind::Pod, |_| true) {
        world.change(Kind::Pod, &pod, |pod| pod["spec"]["schedulingGroup"] = json!({"podGroupName": "g"}));
    }
    world.create(nodes(2));
    assert_eq!(world.bound("train"), 2);
}
