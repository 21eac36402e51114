//! The cluster as the watches have shown it.

use std::collections::BTreeMap;

use serde_json::Value;
use tutti_testbed::manifests::GPU;
use tutti_testbed::{Change, Pod, text};

/// Labels by which a pod tells the audit what its submitter meant. Tutti doesn't read them.
pub const MINIMUM_LABEL: &str = "minimum";
pub const QUEUE_LABEL: &str = "charged-to";

/// Objects by name. No name is used twice at once.
#[derive(Default)]
pub struct View {
    pub pods: BTreeMap<String, Pod>,
    pub jobs: BTreeMap<String, Value>,
    pub nodes: BTreeMap<String, Value>,
}

impl View {
    pub fn pods_of<'a>(&'a self, gang: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.pods.values().filter(move |pod| pod.gang() == gang)
    }

    /// Pods that have a node and have not ended. Terminating ones count.
    pub fn occupants(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(|pod| pod.node().is_some() && !pod.has_ended())
    }

    /// What only a hero's plan may put on an object.
    pub fn marks_of_heroes(&self) -> Vec<String> {
        let marked = |object: &Value, key: &str| annotation(object, key).map(|_| format!("{key} on {}", name(object)));
        let holds = self.nodes.values().filter_map(|node| marked(node, "hold"));
        let victims = self.jobs.values().chain(self.pods.values().filter(|pod| pod.is_placed()).map(|pod| &pod.0));
        let taints = self.tainted_nodes().map(|node| format!("the taint on {node}"));
        holds.chain(taints).chain(victims.filter_map(|object| marked(object, "evict-at"))).collect()
    }

    pub fn tainted_nodes(&self) -> impl Iterator<Item = &str> {
        let is_tainted = |node: &&Value| {
            node["spec"]["taints"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|value| value["key"] == "status-taint.cluster-autoscaler.kubernetes.io/tutti-held")
        };
        self.nodes.values().filter(is_tainted).map(name)
    }
}

pub fn apply<T>(objects: &mut BTreeMap<String, T>, change: Change, wrap: fn(Value) -> T) {
    let entry = |object: Value| (name(&object).to_owned(), wrap(object));
    match change {
        Change::Listed(all) => *objects = all.into_iter().map(entry).collect(),
        Change::Applied(object) => objects.extend([entry(object)]),
        Change::Deleted(object) => drop(objects.remove(name(&object))),
    }
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

/// One of Tutti's.
pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][format!("scheduling.tutti.dev/{key}")].as_str()
}

pub fn is_tuttis(pod: &Pod) -> bool {
    pod.0["spec"]["schedulerName"] == "tutti"
}

pub fn gpus(pod: &Pod) -> u32 {
    text(&pod.0["spec"]["containers"][0]["resources"]["limits"][GPU]).parse().expect("every pod here asks for GPUs")
}
