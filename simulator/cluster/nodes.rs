//! The nodes, and their outages.

use std::sync::Arc;

use super::Cluster;
use super::api_server::ApiServer;
use super::pods::PodId;
use crate::api::{Body, Meta};
use crate::model::{HashMap, IndexSet, Name, Node, Taint, TaintEffect};
use crate::simulator::scenario::NodePlan;

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// A node's place in the scenario.
pub type NodeId = usize;

pub struct Nodes {
    nodes: Vec<LiveNode>,
    by_name: HashMap<Name, NodeId>,
}

struct LiveNode {
    meta: Meta,
    is_up: bool,
    pods: IndexSet<PodId>,
}

impl Nodes {
    pub fn register(plans: &[NodePlan], api: &mut ApiServer) -> Nodes {
        let nodes = plans.iter().map(|plan| {
            let mut meta = plan.meta.clone();
            api.admit(&mut meta);
            api.write(&mut meta, Body::Node(plan.node.clone()));
            LiveNode { meta, is_up: true, pods: IndexSet::default() }
        });
        Nodes { nodes: nodes.collect(), by_name: plans.iter().map(|plan| plan.node.name.clone()).zip(0..).collect() }
    }

    pub fn find(&self, name: &Name) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn is_up(&self, id: NodeId) -> bool {
        self.nodes[id].is_up
    }

    pub fn pods_on(&mut self, id: NodeId) -> &mut IndexSet<PodId> {
        &mut self.nodes[id].pods
    }
}

impl Cluster<'_> {
    pub(super) fn fail_node(&mut self, id: NodeId) {
        let mut node = Node::clone(&self.scenario.nodes[id].node);
        let taint = |effect| Taint { key: UNREACHABLE.into(), value: Name::default(), effect };
        node.taints.extend([TaintEffect::NoSchedule, TaintEffect::NoExecute].map(taint));
        for pod in self.set_node(id, Arc::new(node), false) {
            self.lose_pod(pod);
        }
    }

    pub(super) fn recover_node(&mut self, id: NodeId) {
        for pod in self.set_node(id, self.scenario.nodes[id].node.clone(), true) {
            self.start_pod(pod, id);
        }
    }

    /// Gives the pods that the change affects.
    fn set_node(&mut self, id: NodeId, node: Arc<Node>, is_up: bool) -> IndexSet<PodId> {
        let live = &mut self.nodes.nodes[id];
        live.is_up = is_up;
        self.api.write(&mut live.meta, Body::Node(node));
        live.pods.clone()
    }
}
