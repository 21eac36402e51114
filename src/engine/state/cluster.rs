//! The nodes, and what is free on each.

use std::ops::Index;
use std::sync::Arc;

use super::amounts::scaled;
use super::devices::Devices;
use super::domain_capacity::{Journal, Subject};
use super::filters::Filters;
use super::free_index::FreeIndex;
use super::memo::Memo;
use super::stranding::TypicalRequest;
use super::topology_index::TopologyIndex;
use super::{Amounts, DomainCapacity, Domains, Filter, Key, Levels, Load, PODS, ResourceId, Room, TopologyKey};
use crate::model::{
    Amount, HashMap, Name, Network, Node, NodeRules, Resources, Strategy, Time, Topology, natural_order,
};

const MAX_VACANCIES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn slot(self) -> usize {
        self.0 as usize
    }
}

/// A slot is reused only when its node is gone and no pod is left on it.
#[derive(Clone, Default)]
pub struct NodeInfo {
    pub name: Name,
    /// Pods can be seen before their node, and can outlive it.
    pub node: Option<Arc<Node>>,
    pub allocatable: Amounts,
    pub free: Room,
    /// What is taken off `free` for reservations.
    pub reserved: Room,
    /// What is free of the accelerators that shares and partitions have broken into, in thousandths of one.
    pub leftovers: Amount,
    /// The cluster's epoch when `node` last changed.
    pub changed_at: u64,
    /// When the node came.
    pub joined: Time,
    /// Its pods, and its cards that no pod's request counts.
    users: u32,
    /// Its place among the names, so that ties don't follow the order in which nodes were seen.
    pub rank: u32,
    key: Option<Key>,
    is_unindexed: bool,
}

#[derive(Clone)]
pub struct Cluster {
    slots: Vec<NodeInfo>,
    ids: HashMap<Name, NodeId>,
    vacant: Vec<NodeId>,
    index: FreeIndex,
    filters: Filters,
    topology_index: TopologyIndex,
    domain_capacity: Memo<(Topology, Arc<NodeRules>, Resources), Arc<DomainCapacity>>,
    journal: Journal,
    pub devices: Devices,
    pub typical_request: TypicalRequest,
    /// What all nodes have.
    pub capacity: Room,
    /// The same without those that are cordoned or down.
    pub in_service: Room,
    /// What is free on all nodes.
    pub free: Room,
    /// Counts changes to nodes themselves, not to their pods.
    epoch: u64,
    /// The epoch at which a node last came, went or changed its labels.
    mapped_at: u64,
    ranked: bool,
    /// The nodes whose place in the index is out of date.
    unindexed: Vec<NodeId>,
}

impl Index<NodeId> for Cluster {
    type Output = NodeInfo;

    fn index(&self, node: NodeId) -> &NodeInfo {
        &self.slots[node.slot()]
    }
}

impl Cluster {
    pub fn new(strategy: Strategy, devices: Devices) -> Self {
        Cluster {
            slots: Vec::new(),
            ids: HashMap::default(),
            vacant: Vec::new(),
            index: FreeIndex::new(strategy, []),
            filters: Filters::default(),
            topology_index: TopologyIndex::default(),
            domain_capacity: Memo::default(),
            journal: Journal::default(),
            devices,
            typical_request: TypicalRequest::default(),
            capacity: Room::default(),
            in_service: Room::default(),
            free: Room::default(),
            epoch: 0,
            mapped_at: 0,
            ranked: true,
            unindexed: Vec::new(),
        }
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn find_or_add(&mut self, name: &Name) -> NodeId {
        self.find(name).unwrap_or_else(|| {
            let node = self.vacant.pop().unwrap_or_else(|| {
                self.slots.push(NodeInfo::default());
                NodeId(self.slots.len() as u32 - 1)
            });
            self.slots[node.slot()].name = name.clone();
            self.ids.insert(name.clone(), node);
            node
        })
    }

    pub fn set_node(&mut self, id: NodeId, node: Option<Arc<Node>>, allocatable: Amounts) {
        self.epoch += 1;
        let node_info = &mut self.slots[id.slot()];
        self.ranked &= node_info.node.is_some() || node.is_none();
        if node_info.node.as_ref().map(|old| &old.labels) != node.as_ref().map(|new| &new.labels) {
            self.mapped_at = self.epoch;
        }
        for (node, amounts, sign) in [(&node_info.node, &node_info.allocatable, -1), (&node, &allocatable, 1)] {
            self.in_service.add(amounts, if node.as_ref().is_some_and(|node| node.is_in_service()) { sign } else { 0 });
            self.capacity.add(amounts, sign);
            shift(&mut node_info.free, &mut self.free, amounts.iter(), sign);
        }
        node_info.node = node;
        node_info.allocatable = allocatable;
        node_info.changed_at = self.epoch;
        self.reindex(id);
        self.recycle(id);
    }

    pub(super) fn set_joined(&mut self, id: NodeId, time: Time) {
        self.slots[id.slot()].joined = time;
    }

    /// Puts `count` pods on the node, or takes them off if it is negative.
    pub fn charge(&mut self, id: NodeId, load: &Load, count: i32) {
        self.count_pods(id, load, count);
        self.reindex(id);
    }

    /// The same, for many changes between two looks at the index, of which most cancel out.
    pub fn charge_lazily(&mut self, id: NodeId, load: &Load, count: i32) {
        self.count_pods(id, load, count);
        self.reindex_later(id);
    }

    fn reindex_later(&mut self, id: NodeId) {
        if !std::mem::replace(&mut self.slots[id.slot()].is_unindexed, true) {
            self.unindexed.push(id);
        }
    }

    fn count_pods(&mut self, id: NodeId, load: &Load, count: i32) {
        self.journal.note(id, self.slots.len());
        let node_info = &mut self.slots[id.slot()];
        shift(&mut node_info.free, &mut self.free, load.request.iter(), -i64::from(count));
        self.typical_request.add(&load.request, count);
        node_info.users = node_info.users.saturating_add_signed(count);
    }

    /// Takes room that no pod has (`1`), or gives it back (`-1`).
    pub fn set_aside(&mut self, id: NodeId, room: &Room, sign: i64) {
        self.journal.note(id, self.slots.len());
        let node_info = &mut self.slots[id.slot()];
        shift(&mut node_info.free, &mut self.free, room.positive(), -sign);
        node_info.reserved.add_room(room, sign);
        self.charge_devices(room.devices(), sign);
        self.reindex_later(id);
    }

    /// For a card that claims have broken into (`1`), or have left (`-1`).
    pub(super) fn take_card(&mut self, id: NodeId, resource: ResourceId, sign: i64) {
        self.journal.note(id, self.slots.len());
        let node_info = &mut self.slots[id.slot()];
        shift(&mut node_info.free, &mut self.free, [(resource, 1)].into_iter(), -sign);
        node_info.users = node_info.users.saturating_add_signed(sign as i32);
        self.reindex(id);
    }

    pub(super) fn add_leftovers(&mut self, id: NodeId, thousandths: Amount) {
        self.slots[id.slot()].leftovers += thousandths;
    }

    /// Frees the slot if nothing refers to it any more.
    pub fn recycle(&mut self, id: NodeId) {
        let node_info = &mut self.slots[id.slot()];
        if node_info.node.is_none()
            && node_info.users == 0
            && node_info.reserved.is_empty()
            && self.ids.get(&node_info.name) == Some(&id)
        {
            self.ids.remove(&node_info.name);
            *node_info = NodeInfo { changed_at: node_info.changed_at, ..NodeInfo::default() };
            self.vacant.push(id);
        }
    }

    /// The nodes that exist.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).zip(&self.slots).filter_map(|(id, node_info)| Some((NodeId(id), node_info.node.as_deref()?)))
    }

    pub fn filter(&mut self, rules: &Arc<NodeRules>) -> Arc<Filter> {
        self.filters.get(rules, &self.slots, &self.devices, self.epoch)
    }

    pub fn domains(&mut self, key: &TopologyKey) -> Arc<Domains> {
        self.topology_index.domains(key, &self.slots, self.mapped_at)
    }

    pub fn levels(&mut self, topology: &Topology) -> Arc<Levels> {
        self.topology_index.levels(topology, &self.slots, self.mapped_at)
    }

    pub fn domain_capacity(&mut self, topology: &Topology, rules: &Arc<NodeRules>, load: &Load) -> Arc<DomainCapacity> {
        let filter = self.filter(rules);
        let levels = self.levels(topology);
        let subject = Subject { request: &load.request, filter: &filter, levels: &levels, slots: &self.slots };
        let key = (topology.clone(), rules.clone(), load.footprint.requests.clone());
        let shared = self.domain_capacity.get_or_insert_with(&key, MAX_VACANCIES, Arc::default);
        DomainCapacity::catch_up(shared, &subject, self.epoch, &self.journal);
        shared.clone()
    }

    pub fn is_current(&self, capacity: &DomainCapacity) -> bool {
        capacity.as_of == (self.epoch, self.journal.end())
    }

    pub fn set_network(&mut self, network: Arc<Network>) {
        self.topology_index.set_network(network);
        self.touch();
    }

    /// Makes everything that was worked out from the nodes out of date.
    pub fn touch(&mut self) {
        self.epoch += 1;
        self.mapped_at = self.epoch;
    }

    /// The same, but for what follows from their labels alone.
    pub(super) fn next_epoch(&mut self) {
        self.epoch += 1;
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn index(&self) -> &FreeIndex {
        debug_assert!(self.unindexed.is_empty());
        &self.index
    }

    /// In no useful order, since it doesn't need the index to be up to date.
    pub fn nodes_that_may_fit(&self, request: &Amounts) -> impl Iterator<Item = NodeId> {
        let indexed = self.index.levels(request).flatten().map(|key| key.node);
        indexed.filter(|&node| !self[node].is_unindexed).chain(self.unindexed.iter().copied())
    }

    /// The node's place in the index, if it can take another pod.
    pub fn key(&self, id: NodeId) -> Option<Key> {
        debug_assert!(self.unindexed.is_empty());
        self[id].key
    }

    /// New nodes and lazy charges come in bursts, so this is put off until a decision is due.
    pub fn update_index(&mut self) {
        while let Some(id) = self.unindexed.pop() {
            self.slots[id.slot()].is_unindexed = false;
            self.reindex(id);
        }
        if std::mem::replace(&mut self.ranked, true) {
            return;
        }
        let mut nodes: Vec<NodeId> = self.nodes().map(|(id, _)| id).collect();
        // The old order is nearly right, which makes the second sort linear.
        nodes.sort_by_key(|&id| self[id].rank);
        nodes.sort_by(|&a, &b| natural_order(&self[a].name, &self[b].name));
        for (rank, &id) in (0..).zip(&nodes) {
            self.slots[id.slot()].rank = rank;
            self.slots[id.slot()].key = self.current_key(id);
        }
        self.index = FreeIndex::new(self.index.strategy, nodes.iter().filter_map(|&id| self[id].key));
    }

    fn current_key(&self, id: NodeId) -> Option<Key> {
        let node_info = &self[id];
        (node_info.free.get(PODS) > 0)
            .then(|| Key::new(self.index.strategy, &node_info.allocatable, &node_info.free, node_info.rank, id))
    }

    fn reindex(&mut self, id: NodeId) {
        let new = self.current_key(id);
        let old = std::mem::replace(&mut self.slots[id.slot()].key, new);
        if self.ranked && old != new {
            self.index.replace(old, new);
        }
    }
}

/// Changes what is free on a node, and in all. An overcommitted node takes nothing from the sum.
fn shift(free: &mut Room, all: &mut Room, amounts: impl Iterator<Item = (ResourceId, Amount)>, times: i64) {
    for (resource, amount) in amounts {
        let before = free.get(resource).max(0);
        free.add_one(resource, scaled(amount, times));
        all.add_one(resource, free.get(resource).max(0) - before);
    }
}
