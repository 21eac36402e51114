//! The case in which GPUs come through Dynamic Resource Allocation, with a claim for each pod.

use std::collections::HashMap;

use serde_json::json;
use tutti_testbed::manifests::devices::{REQUEST, claim_template, device_class, resource_claim, slice};
use tutti_testbed::manifests::{Objects, nodes};
use tutti_testbed::{Api, Cluster, Pod};

use crate::backlog::{PODS, PODS_PER_NODE};
use crate::writers::{self, CREATORS, Writers};

const CLASS: &str = "gpu";
pub const TEMPLATE: &str = "one-gpu";

/// Nodes without a device plugin, and all that the pods refer to.
pub fn cluster(node_count: usize) -> Objects {
    let slices = (0..node_count).map(|index| slice(&format!("node-{index}"), PODS_PER_NODE)).collect();
    nodes(node_count).gpus(0).and(slices).and(device_class(CLASS)).and(claim_template(TEMPLATE, CLASS, 1))
}

fn pods(api: &Api) -> Vec<Pod> {
    api.list(PODS).unwrap().into_iter().map(Pod).collect()
}

fn claim_name(pod: &Pod) -> String {
    format!("{}-{REQUEST}", pod.name())
}

/// Does the claim controller's work beforehand, or the race would measure its rate limit.
pub fn make_claims(api: &Api) {
    let pods = pods(api);
    let claim = |pod: &Pod| {
        let owner = json!({
            "apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid(),
            "controller": true, "blockOwnerDeletion": true,
        });
        resource_claim(&claim_name(pod), CLASS, 1)
            .annotation("resource.kubernetes.io/pod-claim-name", REQUEST)
            .with(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    writers::create(api, &pods.iter().map(claim).collect());
    let writers = Writers::start(api, CREATORS);
    for pod in &pods {
        let status = json!({"resourceClaimStatuses": [{"name": REQUEST, "resourceClaimName": claim_name(pod)}]});
        writers.send("PATCH", format!("{}/status", pod.path()), &json!({"status": status}));
    }
    writers.finish();
}

/// Panics unless each pod's claim has one device of the pod's node, for that pod alone.
pub fn check_claims(cluster: &Cluster) {
    let (pods, allocated) = (pods(cluster.api()), cluster.allocated_devices());
    assert_eq!(allocated.len(), pods.len(), "each pod must have one device");
    let by_claim: HashMap<_, _> = allocated.iter().map(|device| (&device.claim, device)).collect();
    for pod in &pods {
        let name = pod.name();
        let device = by_claim.get(&claim_name(pod)).unwrap_or_else(|| panic!("{name}'s claim is not allocated"));
        assert_eq!(Some(device.pool.as_str()), pod.node(), "{name}'s device is on another node");
        assert_eq!(device.node.as_deref(), pod.node(), "{name}'s allocation doesn't name its node");
        assert_eq!(device.reserved_for, [pod.uid()], "{name}'s claim is not reserved for it");
        let is_published = (0..PODS_PER_NODE).any(|index| device.device == format!("gpu-{index}"));
        assert!(is_published, "{name} has {}, which its node lacks", device.device);
    }
}
