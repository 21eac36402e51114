//! Gangs that find no place.

use super::*;

fn tainted(name: &str, key: &str) -> Objects {
    node(name).spec(json!({"taints": [{"key": key, "effect": "NoSchedule"}]}))
}

#[test]
fn room() {
    let mut reasons = Reasons::default();
    let busy = |count| nodes(4).and(job("busy", count));
    reasons.add("a pod on a full cluster", busy(4), pod("train"));
    reasons.add("one pod of three fits", busy(3), train(3));
    reasons.add("several pods to a node", busy(3), train(12).gpus(2));
    reasons.add("too few CPUs", nodes(1).and(pod("busy").gpus(0).cpus(90)), pod("train").cpus(10));
    let full = nodes(1).with(json!({"status": {"allocatable": {"pods": "1"}}})).and(pod("busy").gpus(0));
    reasons.add("too many pods on the node", full, pod("train"));
    reasons.add("pods above the minimum", busy(3), train(3).spec_of("PodGroup", json!({"minMember": 1})));
    let roles = train(2).annotation("volcano.sh/task-spec", "worker").and(member("train", "small").gpus(0));
    reasons.add("a role", busy(3), roles.spec_of("PodGroup", json!({"minTaskMember": {"worker": 2}})));
    reasons.add("no nodes", namespace("default"), pod("train"));
    reasons.add("too few nodes", nodes(2), train(3));
    reasons.add("nodes that are too small", nodes(2), pod("train").gpus(9));
    reasons.add("nodes without the resource", nodes(2).gpus(0), pod("train"));
    let mixed = volcano_group("train", 3).and(pods("train", 2).in_volcano_group("train").gpus(6));
    reasons.add("pods that never fit together", nodes(2), mixed.and(member("train", "small").gpus(5)));
    let stages = [role("data", 1).gpus(0), role("node", 3).after("Complete", &["data"])];
    reasons.add("a later stage that never fits", nodes(2), job_set("train", stages));
    assert_snapshot!(reasons.0);
}

#[test]
fn rules() {
    let mut reasons = Reasons::default();
    let cordoned = node("cordoned").spec(json!({"unschedulable": true}));
    reasons.add("a cordon", cordoned.clone(), pod("train"));
    reasons.add("a taint", tainted("kept", "kept"), pod("train"));
    reasons.add("a selector", nodes(2), pod("train").pod_spec(json!({"nodeSelector": {"pool": "fast"}})));
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}]});
    let affinity = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}});
    reasons.add("node affinity", nodes(2), pod("train").pod_spec(affinity));
    let taints = ["a", "b", "c", "d"].map(|key| tainted(key, key)).into_iter().collect();
    reasons.add("more causes than are named", nodes(2).and(job("busy", 2)).and(cordoned).and(taints), pod("train"));
    let groups = json!({"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["fast"]}});
    let queue = volcano_queue("a").spec(json!({"affinity": groups}));
    reasons.add("a queue's node groups", nodes(2).and(queue), train(1).in_volcano_queue("a"));
    assert_snapshot!(reasons.0);
}

#[test]
fn topology() {
    let mut reasons = Reasons::default();
    let in_rack = |size| train(size).annotation(REQUIRED, "rack");
    let used = || racks(&[2, 2]).and(pod("a").on_node("r0-0")).and(pod("b").on_node("r1-0"));
    reasons.add("no rack has room", used(), in_rack(2));
    reasons.add("no HyperNode has room", used(), tiered_gang("train", 2, hard(1)));
    reasons.add("no rack is large enough", racks(&[2, 2]), in_rack(3));
    reasons.add("no node is in a rack", nodes(2).and(network()), in_rack(2));
    reasons.add("no HyperNodes", nodes(2), tiered_gang("train", 2, hard(1)));
    assert_snapshot!(reasons.0);
}

#[test]
fn volumes() {
    let mut reasons = Reasons::default();
    let gang = || pod("train").pod_spec(mounting(["data".to_owned()]));
    let data = || nodes(2).and(claim("data", 1, "ReadWriteOnce"));
    let bound = || {
        let claim = claim("data", 1, "ReadWriteOnce").spec(json!({"volumeName": "disk"}));
        nodes(2).and(claim.annotation("pv.kubernetes.io/bind-completed", "yes"))
    };
    let elsewhere = || volume("disk", 1, Some(("zone", "elsewhere")));
    reasons.add("a missing claim", nodes(2), gang());
    reasons.add("an unbound claim", data(), gang());
    reasons.add("a lost volume", bound(), gang());
    reasons.add("a bound volume out of reach", bound().and(elsewhere()), gang());
    reasons.add("a free volume out of reach", data().and(storage_class(NO_PROVISIONER)).and(elsewhere()), gang());
    let driver = object("storage.k8s.io/v1", "CSIDriver", DRIVER).spec(json!({"preventPodSchedulingIfMissing": true}));
    reasons.add("no driver", bound().and(volume("disk", 1, None)).and(driver), gang());
    assert_snapshot!(reasons.0);
}
