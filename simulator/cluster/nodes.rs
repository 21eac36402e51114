//! The nodes, their outages, and the coming and going of those that are rented.

use std::sync::Arc;

use super::Cluster;
use super::api_server::ApiServer;
use super::pods::PodId;
use crate::api::{Body, Kind, Meta};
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
    node: Arc<Node>,
    hold: Option<Box<NodeHold>>,
    is_protected: bool,
    /// Whether the API server has it.
    exists: bool,
    is_up: bool,
    pods: IndexSet<PodId>,
}

impl Nodes {
    pub fn register(plans: &[NodePlan], api: &mut ApiServer) -> Nodes {
        let nodes = plans.iter().map(|plan| {
            let mut meta = plan.meta.clone();
            api.admit(&mut meta);
            let exists = plan.rent.is_none();
            if exists {
                api.write(&mut meta, Body::Node(plan.node.clone()));
            }
            let (hold, is_protected) = (plan.node.hold.clone(), plan.node.protection.is_some());
            LiveNode {
                meta,
                node: plan.node.clone(),
                hold,
                is_protected,
                exists,
                is_up: exists,
                pods: IndexSet::default(),
            }
        });
        Nodes { nodes: nodes.collect(), by_name: plans.iter().map(|plan| plan.node.name.clone()).zip(0..).collect() }
    }

    pub fn find(&self, name: &Name) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn is_up(&self, id: NodeId) -> bool {
        self.nodes[id].is_up
    }

    pub fn is_protected(&self, id: NodeId) -> bool {
        self.nodes[id].is_protected
    }

    pub fn pods(&self, id: NodeId) -> impl Iterator<Item = PodId> {
        self.nodes[id].pods.iter().copied()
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
        self.return_node(id);
    }

    pub(super) fn register_node(&mut self, id: NodeId) {
        let live = &mut self.nodes.nodes[id];
        (live.exists, live.is_up, live.meta.created) = (true, true, self.api.date());
        self.write_node(id);
    }

    pub(super) fn remove_node(&mut self, id: NodeId) {
        let live = &mut self.nodes.nodes[id];
        (live.is_up, live.is_protected, live.hold) = (false, false, None);
        if std::mem::take(&mut live.exists) {
            self.api.delete(Kind::Node, live.meta.clone());
        }
    }

    pub(super) fn recover_node(&mut self, id: NodeId) {
        self.nodes.nodes[id].is_up = self.nodes.nodes[id].exists;
        self.write_node(id);
        for pod in self.nodes.nodes[id].pods.clone() {
            self.start_pod(pod, id);
        }
    }

    pub(super) fn change_node(&mut self, node: &Arc<Node>) {
        if let Some(id) = self.nodes.find(&node.name) {
            self.nodes.nodes[id].node = node.clone();
            self.write_node(id);
        }
    }

    pub(super) fn set_hold(&mut self, id: NodeId, hold: Option<NodeHold>, is_protected: bool) {
        self.nodes.nodes[id].is_protected = is_protected;
        self.nodes.nodes[id].hold = hold.map(Box::new);
        self.write_node(id);
    }

    fn write_node(&mut self, id: NodeId) {
        let live = &mut self.nodes.nodes[id];
        if !live.exists {
            return;
        }
        let plan = &self.scenario.nodes[id];
        let created = if plan.rent.is_some() { live.meta.created } else { plan.node.created };
        let protection = live.is_protected.then_some(true);
        let mut node = Node { hold: live.hold.clone(), protection, created, ..Node::clone(&live.node) };
        if !live.is_up {
            let taint = |effect| Taint { key: UNREACHABLE.into(), value: Name::default(), effect };
            node.taints.extend([TaintEffect::NoSchedule, TaintEffect::NoExecute].map(taint));
        }
        self.api.write(&mut live.meta, Body::Node(Arc::new(node)));
    }
}
