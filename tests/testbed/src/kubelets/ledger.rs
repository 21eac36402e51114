//! What the kubelets know, and what they do about each change. One watch gives the changes to pods in the order in
//! which they were stored, so even an overcommitment that lasts an instant is seen.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::follow::Change;
use super::requests::{self, Amounts};
use crate::{Pod, text};

pub(super) enum Duty {
    Start(Pod),
    Reject { pod: Pod, lacking: String },
    ShutDown(Pod),
}

#[derive(Default)]
pub(super) struct Ledger {
    allocatable: HashMap<String, Amounts>,
    /// By node, then by pod UID.
    tenants: HashMap<String, HashMap<String, Amounts>>,
    /// The latest state of every pod, by UID.
    pods: BTreeMap<String, Pod>,
    /// UIDs of the pods that a kubelet has started or rejected.
    judged: HashSet<String>,
    latest_version: u64,
    pub(super) bound: Vec<Pod>,
    pub(super) evicted: Vec<Pod>,
    pub(super) overcommits: Vec<String>,
    pub(super) duties: Vec<Duty>,
}

/// Reads a node afresh, since the watch of nodes may trail that of pods.
pub(super) type ReadNode<'a> = &'a dyn Fn(&str) -> Option<Value>;

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default()
}

impl Ledger {
    pub(super) fn has_seen(&self, pod: &Value) -> bool {
        version(pod) <= self.latest_version
    }

    pub(super) fn node_changed(&mut self, change: Change, read_node: ReadNode) {
        match change {
            Change::Listed(nodes) => {
                self.allocatable.clear();
                nodes.iter().for_each(|node| self.learn(node));
            }
            Change::Applied(node) => self.learn(&node),
            Change::Deleted(node) => drop(self.allocatable.remove(text(&node["metadata"]["name"]))),
        }
        let has_node_now = |pod: &&Pod| pod.node().is_some_and(|node| self.allocatable.contains_key(node));
        let early = self.pods.values().filter(|pod| !self.judged.contains(pod.uid())).filter(has_node_now);
        for pod in early.filter(|pod| pod.is_placed()).cloned().collect::<Vec<_>>() {
            self.judge(&pod, read_node);
        }
    }

    pub(super) fn pod_changed(&mut self, change: Change, read_node: ReadNode) {
        match change {
            Change::Listed(pods) => {
                let mut pods: Vec<_> = pods.into_iter().map(Pod).collect();
                let listed: HashSet<_> = pods.iter().map(Pod::uid).collect();
                let gone: Vec<_> = self.pods.values().filter(|pod| !listed.contains(pod.uid())).cloned().collect();
                gone.iter().for_each(|pod| self.forget(pod));
                // The order of what was missed is unknown, so room is freed before it is taken.
                pods.sort_by_key(|pod| !pod.has_ended());
                pods.into_iter().for_each(|pod| self.apply(pod, read_node));
            }
            Change::Applied(pod) => self.apply(Pod(pod), read_node),
            Change::Deleted(pod) => self.forget(&Pod(pod)),
        }
    }

    fn learn(&mut self, node: &Value) {
        let name = text(&node["metadata"]["name"]).to_owned();
        self.allocatable.insert(name, requests::amounts(&node["status"]["allocatable"]));
    }

    fn apply(&mut self, pod: Pod, read_node: ReadNode) {
        self.latest_version = self.latest_version.max(version(&pod.0));
        let before = self.pods.insert(pod.uid().to_owned(), pod.clone());
        if pod.node().is_none() {
            return;
        }
        if before.as_ref().is_none_or(|before| before.node().is_none()) {
            self.bound.push(pod.clone());
        }
        if pod.has_ended() {
            return self.vacate(&pod);
        }
        if !self.judged.contains(pod.uid()) {
            self.judge(&pod, read_node);
        }
        if pod.is_terminating() && before.is_none_or(|before| !before.is_terminating()) {
            self.evicted.push(pod.clone());
            self.duties.push(Duty::ShutDown(pod));
        }
    }

    fn forget(&mut self, pod: &Pod) {
        if let Some(last_seen) = self.pods.remove(pod.uid())
            && last_seen.is_placed()
        {
            self.evicted.push(last_seen);
        }
        self.judged.remove(pod.uid());
        self.vacate(pod);
    }

    fn vacate(&mut self, pod: &Pod) {
        if let Some(tenants) = pod.node().and_then(|node| self.tenants.get_mut(node)) {
            tenants.remove(pod.uid());
        }
    }

    fn judge(&mut self, pod: &Pod, read_node: ReadNode) {
        let node = pod.node().expect("only bound pods are judged");
        let asked = requests::of_pod(&requests::without_claimed(&pod.0));
        if self.lacking(node, &asked).is_some() {
            // A node that doesn't exist has no kubelet: the pod waits for one.
            let Some(fresh) = read_node(node) else { return };
            self.learn(&fresh);
        }
        self.judged.insert(pod.uid().to_owned());
        if let Some(lacking) = self.lacking(node, &asked) {
            self.overcommits.push(format!("{} was bound to {node}, which lacks {lacking}", pod.name()));
            self.duties.push(Duty::Reject { pod: pod.clone(), lacking });
            return;
        }
        self.tenants.entry(node.to_owned()).or_default().insert(pod.uid().to_owned(), asked);
        if pod.phase() == "Pending" && !pod.is_terminating() {
            self.duties.push(Duty::Start(pod.clone()));
        }
    }

    /// A resource of which the node has less free than is asked.
    fn lacking(&self, node: &str, asked: &Amounts) -> Option<String> {
        let mut total = asked.clone();
        for tenant in self.tenants.get(node).into_iter().flat_map(HashMap::values) {
            requests::add(&mut total, tenant);
        }
        let room = |name: &str| self.allocatable.get(node).and_then(|room| room.get(name)).copied().unwrap_or(0);
        asked.iter().find(|&(name, &amount)| amount > 0 && total[name] > room(name)).map(|(name, _)| name.clone())
    }
}
