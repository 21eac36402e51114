//! Kubernetes' own gangs: a Job's `spec.scheduling`, PodGroups and Workloads.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use crate::kinds::{cluster, urgent};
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
    let two_levels = json!({"schedulingConstraints": {"topology": [{"key": "zone"}, {"key": "rack"}]}});
    for (job, field) in [
        (scheduled(2, two_levels), "schedulingConstraints"),
        (scheduled(2, json!({"resourceClaims": [{"name": "fabric"}]})), "spec.scheduling.resourceClaims"),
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

fn group(spec: Value) -> Objects {
    object("scheduling.k8s.io/v1beta1", "PodGroup", "train").spec(spec)
}

fn members(count: usize) -> Objects {
    pods("train", count).pod_spec(json!({"schedulingGroup": {"podGroupName": "train"}}))
}

#[test]
fn a_pod_group_starts_as_its_policy_says() {
    for (policy, node_count, bound) in [
        (json!({"gang": {"minCount": 3}}), 2, 0),
        (json!({"gang": {"minCount": 3}}), 3, 3),
        (json!({"basic": {}}), 1, 1),
    ] {
        let mut world = World::new(nodes(node_count).and(members(4)));
        assert_eq!(world.code("train"), "PodGroupNotFound");
        world.create(group(json!({"schedulingPolicy": policy})));
        assert_eq!(world.bound("train"), bound, "{policy} on {node_count} nodes");
    }
}

#[test]
fn a_topology_constraint_keeps_the_gang_in_one_domain() {
    let spec = json!({"schedulingPolicy": {"gang": {"minCount": 2}}, "schedulingConstraints": {"topology": [{"key": "rack"}]}});
    for gang in [group(spec.clone()).and(members(2)), scheduled(2, spec)] {
        let mut world = World::new(node("a-0").label("rack", "a").and(node("b-0").label("rack", "b")).and(gang));
        assert_eq!(world.bound("train"), 0);
        world.create(node("b-1").label("rack", "b"));
        assert_eq!(world.nodes_of("train"), ["b-0", "b-1"]);
    }
}

#[test]
fn the_disruption_mode_says_whether_spare_members_go_singly() {
    for (mode, left) in [(json!({"single": {}}), 1), (json!({"all": {}}), 0)] {
        let group = group(json!({"schedulingPolicy": {"gang": {"minCount": 1}}, "disruptionMode": mode}));
        let mut world = World::new(cluster(2, 16).and(group.in_local_queue("a")).and(members(2)));
        world.pass(600);
        world.create(urgent());
        assert_eq!((world.bound("urgent"), world.bound("train")), (1, left));
    }
}

#[test]
fn a_workload_of_1_35_gives_the_size_of_its_groups() {
    let members = pods("train", 2).pod_spec(json!({"workloadRef": {"name": "study", "podGroup": "workers"}}));
    let mut world = World::new(nodes(1).and(members));
    assert_mentions(&world.says("train"), &["PodGroupNotFound", "Workload study"]);
    let groups = json!({"podGroups": [{"name": "workers", "policy": {"gang": {"minCount": 2}}}]});
    world.create(object("scheduling.k8s.io/v1alpha1", "Workload", "study").spec(groups));
    assert_eq!((world.bound("train"), world.code("train")), (0, "NeverFits".into()));
    world.create(node("second"));
    assert_eq!(world.bound("train"), 2);
}
