//! Members whose node is down. Their own status may go on saying that they run.

use super::{Answer, State};
use crate::api::{Body, Object};
use crate::cache::PodEntry;
use crate::model::{HashMap, Name, count_of};

const NAMED: usize = 3;

/// A pod of the workload that has a node.
pub(super) struct BoundPod {
    name: Name,
    node: Name,
    is_terminating: bool,
}

impl BoundPod {
    pub fn of(PodEntry { meta, pod, .. }: &PodEntry) -> Option<BoundPod> {
        Some(BoundPod { name: meta.key.name.clone(), node: pod.occupies()?.clone(), is_terminating: pod.terminating })
    }
}

impl Answer {
    /// Whether [`Answer::add_nodes`] has anything to look for. [`Answer::add_cluster`] includes it.
    pub fn wants_nodes(&self) -> bool {
        !self.bound.is_empty()
    }

    /// `objects` include all nodes.
    pub fn add_nodes(&mut self, objects: &[Object]) {
        let nodes = objects.iter().filter_map(|object| match &object.body {
            Body::Node(node) => Some((&node.name, node.is_up())),
            _ => None,
        });
        let is_up: HashMap<&Name, bool> = nodes.collect();
        let mut lost: Vec<&BoundPod> = self.bound.iter().filter(|pod| is_up.get(&pod.node) != Some(&true)).collect();
        lost.sort_by_key(|pod| &pod.name);
        if lost.is_empty() {
            return;
        }
        for BoundPod { name, node, .. } in lost.iter().take(NAMED) {
            let state = if is_up.contains_key(node) { "is not ready or can't be reached" } else { "has been deleted" };
            self.summary += &format!(" Pod {name} is on node {node}, which {state}.");
        }
        if lost.len() > NAMED {
            let pods = count_of((lost.len() - NAMED) as u64, "more pod is", "more pods are");
            self.summary += &format!(" {pods} on such nodes.");
        }
        let is_on_known_node = |pod: &&BoundPod| is_up.contains_key(&pod.node);
        if !lost.iter().any(is_on_known_node) {
            self.notes.push("Kubernetes deletes the pods of a deleted node within about a minute.".into());
        } else {
            if lost.iter().any(|pod| !pod.is_terminating) {
                self.notes.push(
                    "Unless the node comes back, Kubernetes evicts its pods when their tolerationSeconds are over, \
                     which is after 5 minutes by default."
                        .into(),
                );
            }
            self.notes.push(
                "An evicted pod stays Terminating while its node is down, and its controller may wait for that to \
                 end. If the machine is off, delete the Node, or give it the taint node.kubernetes.io/out-of-service."
                    .into(),
            );
        }
        if self.state == State::Running {
            self.notes.push(
                "Tutti places a replacement as soon as its controller makes one. If that finds no room, and the gang \
                 needs it, the whole gang is released to start again."
                    .into(),
            );
        }
    }
}
