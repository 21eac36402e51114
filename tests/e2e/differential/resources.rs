//! What a node has only so much of: resources, pod slots and ports.

use serde_json::{Value, json};
use tutti_testbed::manifests::{GANG_LABEL, object};

use super::case::{Case, FINISHED, TARGET, push};

/// Each with the suffix of its amounts, and the size of a step.
const RESOURCES: [(&str, &str, u64); 5] = [
    ("cpu", "m", 250),
    ("cpu", "m", 1000),
    ("memory", "", 1 << 20),
    ("ephemeral-storage", "k", 500),
    ("example.com/device", "", 1),
];

fn container(name: String, is_sidecar: bool) -> Value {
    let mut container = json!({"name": name, "image": "trainer"});
    if is_sidecar {
        container["restartPolicy"] = "Always".into();
    }
    container
}

/// The node has just enough, or one unit too little. The sums here only aim at that edge: the schedulers judge.
pub fn requests(case: &mut Case) {
    let (resource, suffix, step) = case.pick(&RESOURCES);
    let list = |amount: u64| json!({resource: format!("{amount}{suffix}")});
    let asking = |case: &mut Case, amount| match case.one_in(3) {
        true => json!({"limits": list(amount)}),
        false => json!({"requests": list(amount), "limits": list(amount)}),
    };

    let (mut sidecars, mut peak) = (0, 0);
    for _ in 0..case.dice.usize(..=4) {
        let is_sidecar = case.dice.bool();
        let amount = step * case.dice.u64(1..=if is_sidecar { 3 } else { 9 });
        let mut init = container(case.new_name("init"), is_sidecar);
        init["resources"] = asking(case, amount);
        push(&mut case.pod["spec"]["initContainers"], init);
        peak = peak.max(sidecars + amount);
        sidecars += if is_sidecar { amount } else { 0 };
    }
    let mut steady = sidecars;
    for _ in 0..case.dice.usize(1..=2) {
        let amount = step * case.dice.u64(2..=3);
        let mut main = container(case.new_name("main"), false);
        main["resources"] = asking(case, amount);
        push(&mut case.pod["spec"]["containers"], main);
        steady += amount;
    }
    let mut needed = steady.max(peak);
    if matches!(resource, "cpu" | "memory") && case.one_in(4) {
        needed += step;
        case.pod["spec"]["resources"] = json!({"requests": list(needed)});
    }
    if resource != "example.com/device" && case.one_in(4) {
        needed += step;
        let runtime = case.new_name("runtime");
        let fields = json!({"handler": "sandbox", "overhead": {"podFixed": list(step)}});
        case.add(object("node.k8s.io/v1", "RuntimeClass", &runtime).with(fields));
        case.pod["spec"]["runtimeClassName"] = runtime.into();
    }
    if case.dice.bool() {
        let resources = asking(case, step);
        let resident = case.resident(TARGET);
        resident["spec"]["containers"][0]["resources"] = resources;
        needed += if resident["metadata"]["labels"][GANG_LABEL] == FINISHED { 0 } else { step };
    }
    let room = needed - case.dice.u64(..=1);
    case.give_target(resource, &format!("{room}{suffix}"));
}

pub fn pod_count(case: &mut Case) {
    case.resident(TARGET);
    case.spare_pod_slots = Some(case.dice.usize(..=1));
}

pub fn host_ports(case: &mut Case) {
    let entry = with_port(case);
    listen(&mut case.pod, entry);
    for _ in 0..case.dice.usize(1..=3) {
        let (theirs, node) = (with_port(case), case.pick(&[TARGET, TARGET, TARGET, TARGET, 1]));
        listen(case.resident(node), theirs);
    }
}

/// A container with a port, and the list of the pod's spec that it belongs in.
fn with_port(case: &mut Case) -> (&'static str, Value) {
    let main = ("containers", false);
    let (list, is_sidecar) = case.pick(&[main, main, main, main, ("initContainers", true), ("initContainers", false)]);
    let mut container = container(case.new_name("server"), is_sidecar);
    container["ports"] = json!([{
        "containerPort": 8080,
        "hostPort": case.pick(&[8080, 8080, 8080, 8080, 8080, 8080, 9090, 0]),
        "protocol": case.pick(&[None, None, None, Some("TCP"), Some("TCP"), Some("UDP")]),
        "hostIP": case.pick(&[None, Some("0.0.0.0"), Some("127.0.0.1"), Some("127.0.0.2")]),
    }]);
    (list, container)
}

fn listen(pod: &mut Value, (list, container): (&str, Value)) {
    // On the host's network, the container's port is a host port.
    pod["spec"]["hostNetwork"] = (container["ports"][0]["hostPort"] == 0 && list == "containers").into();
    push(&mut pod["spec"][list], container);
}
