//! The nodes, and their outages.

use std::sync::Arc;

use super::Cluster;
use super::api_server::ApiServer;
use super::pods::PodId;
use crate::api::{Body, Meta};
use crate::model::{HashMap, IndexSet, Name, Node, NodeHold, Taint, TaintEffect};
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
    hold: Option<Box<NodeHold>>,
    is_up: bool,
    pods: IndexSet<PodId>,
}

impl Nodes {
    pub fn register(plans: &[NodePlan], api: &mut ApiServer) -> Nodes {
        let nodes = plans.iter().map(|plan| {
            let mut meta = plan.meta.clone();
            api.admit(&mut meta);
            api.write(&mut meta, Body::Node(plan.node.clone()));
            LiveNode { meta, hold: plan.node.hold.clone(), is_up: true, pods: IndexSet::default() }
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
        self.nodes.nodes[id].is_up = false;
        self.write_node(id);
        for pod in self.nodes.nodes[id].pods.clone() {
            self.lose_pod(pod);
        }
    }

    pub(super) fn recover_node(&mut self, id: NodeId) {
        self.nodes.nodes[id].is_up = true;
        self.write_node(id);
        for pod in self.nodes.nodes[id].pods.clone() {
            self.start_pod(pod, id);
        }
    }

    pub(super) fn set_hold(&mut self, id: NodeId, hold: Option<NodeHold>) {
        self.nodes.nodes[id].hold = hold.map(Box::new);
        self.write_node(id);
    }

    fn write_node(&mut self, id: NodeId) {
        let live = &mut self.nodes.nodes[id];
        let mut node = Node { hold: live.hold.clone(), ..Node::clone(&self.scenario.nodes[id].node) };
        if !live.is_up {
            let taint = |effect| Taint { key: UNREACHABLE.into(), value: Name::default(), effect };
            node.taints.extend([TaintEffect::NoSchedule, TaintEffect::NoExecute].map(taint));
        }
        self.api.write(&mut live.meta, Body::Node(Arc::new(node)));
    }
}
