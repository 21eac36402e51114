//! Starting and stopping pods.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::model::format_time;

use super::{ApiServer, amounts, asks, condition, gang_of, has_ended, is_terminating, items, set_condition};

/// That of a container which SIGTERM ends.
const TERMINATED: u8 = 143;

impl ApiServer {
    pub fn free_on(&self, node: &str) -> [i64; 2] {
        let room = self.get(Kind::Node, node).map_or([0; 2], |node| amounts(&node["status"]["allocatable"]));
        let pods = self.all(Kind::Pod).filter(|pod| pod["spec"]["nodeName"] == node && !has_ended(pod));
        let is_served_by_driver = |pod: &Value| !pod["status"]["extendedResourceClaimStatus"].is_null();
        pods.map(|pod| if is_served_by_driver(pod) { [0, asks(pod)[1]] } else { asks(pod) })
            .fold(room.map(|amount| amount as i64), |free, ask| [free[0] - ask[0] as i64, free[1] - ask[1] as i64])
    }

    /// Binds the pod and starts it, as one change. It panics if that overcommits the node.
    pub(super) fn start_pod(&mut self, name: &str, node: &str, bind: impl FnOnce(&mut Value)) {
        let now = self.now;
        let is_ready = self.get(Kind::Pod, name).is_some_and(|pod| !self.never_ready.contains(gang_of(pod)));
        self.change(Kind::Pod, name, |pod| {
            bind(pod);
            pod["status"]["phase"] = if is_ready { "Running" } else { "Pending" }.into();
            set_condition(pod, condition("Ready", is_ready, now));
        });
        if self.get(Kind::Node, node).is_some() && self.free_on(node).iter().any(|&free| free < 0) {
            assert!(self.kubelets_reject, "{name} overcommits {node}");
            let conditions = [condition("PodScheduled", true, now)];
            let status = json!({"phase": "Failed", "reason": "OutOfnvidia.com/gpu", "conditions": conditions});
            self.change(Kind::Pod, name, |pod| pod["status"] = status);
        }
    }

    pub fn stop_terminating_pods(&mut self) {
        for pod in self.names(Kind::Pod, is_terminating) {
            self.stop_pod(&pod);
        }
    }

    /// A deleted pod gets its last phase before it goes. One without a node gets it from the garbage collector.
    pub fn stop_pod(&mut self, name: &str) {
        let pod = self.get(Kind::Pod, name).expect("a pod to stop");
        if !has_ended(pod) {
            let now = self.now;
            let was_running = pod["status"]["phase"] == "Running";
            let exit_code = if was_running && self.exits_cleanly.contains(gang_of(pod)) { 0 } else { TERMINATED };
            let state = json!({"terminated": {"exitCode": exit_code, "finishedAt": format_time(now)}});
            let containers = items(&pod["spec"]["containers"]).iter();
            let statuses: Value =
                containers.map(|container| json!({"name": container["name"], "state": state})).collect();
            self.change(Kind::Pod, name, |pod| {
                pod["status"]["phase"] = if exit_code == 0 { "Succeeded" } else { "Failed" }.into();
                if was_running {
                    pod["status"]["containerStatuses"] = statuses;
                    set_condition(pod, condition("Ready", false, now));
                }
            });
        }
        self.delete_pod(name);
    }
}
