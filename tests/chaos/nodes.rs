//! What the node lifecycle controller and the pod garbage collector do about a lost node, in seconds and not minutes.

use serde_json::{Value, json};
use tutti_testbed::{Pod, wait_until};

use crate::layout::NODES;
use crate::run::Run;

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

impl Run {
    /// Takes this node, or the next that is still there. If none is, it is lost a second time.
    pub fn lose_node(&mut self, index: usize) -> String {
        let name = |step| format!("node-{}", (index + step) % NODES);
        let node = (0..NODES).map(name).find(|node| !self.lost_nodes.contains(node)).unwrap_or_else(|| name(0));
        self.cluster.kubelets().disconnect(&node);
        self.lost_nodes.push(node.clone());
        node
    }

    pub fn regain_node(&mut self, node: &str) {
        self.cluster.kubelets().reconnect(node);
        self.lost_nodes.retain(|lost| lost != node);
    }

    /// Taints are one list, so this must not undo what Tutti writes at the same time.
    pub fn set_unreachable(&self, node: &str, is_unreachable: bool) {
        let (api, path) = (self.cluster.api(), format!("/api/v1/nodes/{node}"));
        wait_until("the node's taints are changed", || {
            let Some(mut node) = api.insist("GET", &path, &Value::Null) else { return true };
            let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
            taints.retain(|taint| taint["key"] != UNREACHABLE);
            let effects = ["NoSchedule", "NoExecute"].into_iter().filter(|_| is_unreachable);
            taints.extend(effects.map(|effect| json!({"key": UNREACHABLE, "effect": effect})));
            node["spec"]["taints"] = taints.into();
            api.insist("PUT", &path, &node).is_some()
        });
    }

    /// On an unreachable node, pods stay terminating until it is back. Those of a deleted one are failed and removed.
    pub fn evict_from(&mut self, node: &str) {
        let api = self.cluster.api();
        let is_deleted = api.insist("GET", &format!("/api/v1/nodes/{node}"), &Value::Null).is_none();
        let list = api.insist("GET", &format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"), &Value::Null);
        let pods = list.iter().filter_map(|list| list["items"].as_array()).flatten().cloned().map(Pod);
        for pod in pods.filter(|pod| !pod.has_ended()) {
            if pod.is_placed() {
                self.audit.excuse(&pod);
            }
            let reason = if is_deleted { "DeletionByPodGC" } else { "DeletionByTaintManager" };
            let mut status = json!({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]});
            let mut options = json!({});
            if is_deleted {
                (status["phase"], options["gracePeriodSeconds"]) = ("Failed".into(), 0.into());
            }
            api.insist("PATCH", &format!("{}/status", pod.path()), &json!({"status": status}));
            api.insist("DELETE", &pod.path(), &options);
        }
    }
}
