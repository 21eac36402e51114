//! Which nodes a pod may have, and which of them it gets.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::*;

use crate::world::World;

fn admits(node: &Objects, pod_spec: Value) -> bool {
    World::new(node.clone().and(pod("probe").pod_spec(pod_spec))).bound("probe") == 1
}

fn tainted(name: &str, key: &str, effect: &str) -> Objects {
    node(name).with(json!({"spec": {"taints": [{"key": key, "value": "yes", "effect": effect}]}}))
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

#[test]
fn a_taint_needs_a_matching_toleration() {
    let node = tainted("n", "repair", "NoExecute");
    for (toleration, admitted) in [
        (json!({"key": "repair", "value": "yes"}), true),
        (json!({"key": "repair", "value": "no"}), false),
        (json!({"key": "repair", "operator": "Exists"}), true),
        (json!({"key": "repair", "operator": "Exists", "effect": "NoSchedule"}), false),
        (json!({"key": "other", "operator": "Exists"}), false),
        (json!({"operator": "Exists"}), true),
    ] {
        assert_eq!(admits(&node, json!({"tolerations": [toleration]})), admitted, "{toleration}");
    }
    assert!(admits(&tainted("n", "repair", "PreferNoSchedule"), json!({})));
}

#[test]
fn a_cordon_can_be_tolerated() {
    let node = node("n").with(json!({"spec": {"unschedulable": true}}));
    assert!(!admits(&node, json!({})));
    assert!(admits(&node, json!({"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]})));
}

#[test]
fn node_affinity_has_every_operator() {
    let node = node("n").label("cores", "64");
    for (key, operator, values, admitted) in [
        ("cores", "In", json!(["32", "64"]), true),
        ("absent", "In", json!([""]), false),
        ("cores", "NotIn", json!(["64"]), false),
        ("absent", "NotIn", json!(["64"]), true),
        ("cores", "Exists", json!([]), true),
        ("cores", "DoesNotExist", json!([]), false),
        ("cores", "Gt", json!(["63"]), true),
        ("cores", "Lt", json!(["64"]), false),
        ("absent", "Lt", json!(["64"]), false),
        ("cores", "Gt", json!(["many"]), false),
    ] {
        let term = json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        assert_eq!(admits(&node, requiring(json!([term]))), admitted, "{term}");
    }
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    assert!(admits(&node, requiring(json!([{}, named("other"), named("n")]))), "one term is enough");
    assert!(!admits(&node, requiring(json!([{}]))), "an empty term matches nothing");
}

#[test]
fn a_sleeping_gang_wakes_when_a_node_comes_to_suit_it() {
    let mut world = World::new(nodes(40).and(pod("picky").pod_spec(json!({"nodeSelector": {"gpu": "h100"}}))));
    assert_eq!(world.bound("picky"), 0);
    world.change(Kind::Node, "node-7", |node| node["metadata"]["labels"]["gpu"] = "h100".into());
    assert_eq!(world.nodes_of("picky"), ["node-7"]);
}

#[test]
fn pods_still_count_on_a_node_that_left_and_came_back() {
    let mut world = World::new(nodes(1).and(pod("first")).and(pod("second")));
    world.remove(Kind::Node, "node-0");
    world.create(nodes(1));
    assert_eq!(world.bound("second"), 0);
}

#[test]
fn pack_fills_the_fullest_node_and_spread_the_emptiest() {
    let cluster = nodes(3).and(pod("there").gpus(5).on_node("node-1")).and(volcano_gang("train", 4).gpus(1));
    assert_eq!(World::new(cluster.clone()).nodes_of("train"), ["node-1", "node-1", "node-1", "node-0"]);
    let spread = World::configured(json!({"placement": {"strategy": "Spread"}}), cluster);
    assert_eq!(spread.nodes_of("train"), ["node-0", "node-2", "node-0", "node-2"]);
}

#[test]
fn the_reason_has_numbers_a_remedy_and_the_state_of_the_nodes() {
    let busy: Objects =
        (0..5).map(|index| pod(&format!("busy-{index}")).gpus(1).on_node(&format!("node-{index}"))).collect();
    let mut world = World::new(
        nodes(11).and(tainted("spare", "maintenance", "NoSchedule")).and(busy).and(volcano_gang("train", 8)),
    );
    assert_eq!(
        world.says("train"),
        "NoFit: 6 of 8 pods fit; 2 more nodes with 8 nvidia.com/gpu are needed. Of 12 nodes, 5 are busy and 1 has taint maintenance."
    );
    assert_eq!(world.condition("train")["reason"], "Unschedulable");
}

#[test]
fn never_fits_looks_past_what_is_passing() {
    let cordoned = node("cordoned").with(json!({"spec": {"unschedulable": true}}));
    let cluster = cordoned.and(tainted("down", "node.kubernetes.io/not-ready", "NoSchedule")).and(tainted(
        "kept",
        "team",
        "NoSchedule",
    ));
    let mut world = World::new(cluster.and(volcano_gang("two", 2)).and(volcano_gang("three", 3)));
    assert_eq!((world.code("two"), world.code("three")), ("NoFit".into(), "NeverFits".into()));
}

#[test]
fn the_reason_names_the_resource_that_is_lacking() {
    let hog = pod("hog").gpus(0).cpus(96).on_node("node-0");
    let message = World::new(nodes(2).and(hog).and(volcano_gang("train", 2))).says("train");
    assert!(message.contains("1 more node with 8 nvidia.com/gpu and 1 cpu is needed"), "{message}");
}

#[test]
fn a_pod_waits_for_a_node_that_declares_the_features_that_it_needs() {
    let restarting = json!([{"name": "init", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]);
    let mounting = json!([{"name": "main", "volumeMounts": [{"name": "tmp", "bindMountOptions": ["noexec"]}]}]);
    for (spec, feature) in [
        (json!({"initContainers": restarting}), "RestartAllContainersOnContainerExits"),
        (json!({"hostNetwork": true, "hostUsers": false}), "UserNamespacesHostNetworkSupport"),
        (json!({"containers": mounting}), "VolumeBindMountOptions"),
    ] {
        let mut world = World::new(nodes(2).and(pod("probe").pod_spec(spec)));
        assert!(world.says("probe").contains(&format!("2 don't declare the feature {feature}")));
        world.change(Kind::Node, "node-1", |node| node["status"]["declaredFeatures"] = json!(["Other", feature]));
        assert_eq!(world.nodes_of("probe"), ["node-1"]);
    }
    let plain_rule = json!([{"name": "main", "restartPolicyRules": [{"action": "Restart"}]}]);
    assert!(admits(&node("n"), json!({"hostUsers": false, "containers": plain_rule})));
}

#[test]
fn volcanos_shared_gpus_and_numa_policies_are_refused() {
    let sharing = |resource: &str| {
        let node = node("n").with(json!({"status": {"allocatable": {resource: "10"}}}));
        node.and(
            pod("probe").pod_spec(json!({"containers": [{"name": "main", "resources": {"limits": {resource: 1}}}]})),
        )
    };
    let numa = |policy| node("n").and(pod("probe").annotation("volcano.sh/numa-topology-policy", policy));
    for (objects, words) in [
        (sharing("volcano.sh/vgpu-number"), "volcano.sh/vgpu-number"),
        (sharing("volcano.sh/gpu-memory"), "volcano.sh/gpu-memory"),
        (numa("single-numa-node"), "numa-topology-policy"),
    ] {
        let says = World::new(objects).says("probe");
        assert!(says.starts_with("Unsupported") && says.contains(words), "{says}");
    }
    assert_eq!(World::new(numa("none")).bound("probe"), 1);
}

#[test]
fn a_node_that_is_too_small_is_told_with_its_own_size() {
    let mut world = World::new(nodes(1).and(node("ailing").gpus(7)).and(volcano_gang("train", 2)));
    let says = world.says("train");
    assert!(says.contains("1 has too little nvidia.com/gpu (at most 7)"), "{says}");
}
