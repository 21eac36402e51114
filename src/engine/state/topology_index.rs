//! How nodes are divided into domains: by one label, or by a whole topology. Nothing is worked out until a gang asks.

use std::sync::Arc;

use smallvec::SmallVec;

use super::memo::Memo;
use super::{NodeId, NodeInfo};
use crate::model::{HashMap, IndexMap, IndexSet, Name, Network, Node, NodeMatcher, Topology, natural_order};

const MAX_ENTRIES: usize = 64;

/// What counts as "the same place".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TopologyKey {
    Node,
    Label(Name),
    Cluster,
}

#[derive(Default)]
pub struct Domains {
    of_node: Vec<Option<u32>>,
    pub count: usize,
    /// Whether some domain has more than one node.
    pub coarse: bool,
}

impl Domains {
    fn new(topology_key: &TopologyKey, slots: &[NodeInfo]) -> Domains {
        let mut values = IndexSet::default();
        let whole = Name::default();
        let domain = |node: &Node| match topology_key {
            TopologyKey::Node => Some(node.name.clone()),
            TopologyKey::Label(key) => node.labels.get(key).cloned(),
            TopologyKey::Cluster => Some(whole.clone()),
        };
        let of_node: Vec<_> = slots
            .iter()
            .map(|node_info| Some(values.insert_full(domain(node_info.node.as_ref()?)?).0 as u32))
            .collect();
        Domains { count: values.len(), coarse: values.len() < of_node.iter().flatten().count(), of_node }
    }

    pub fn of(&self, node: NodeId) -> Option<usize> {
        self.of_node.get(node.slot()).copied().flatten().map(|domain| domain as usize)
    }
}

/// One level of a topology. A network's domains may overlap, and need not cover every node.
pub struct Level {
    pub height: i64,
    /// In natural order.
    pub names: Vec<Name>,
    of_node: Vec<SmallVec<[u32; 2]>>,
    of_domain: Vec<Vec<NodeId>>,
}

impl Level {
    fn new(height: i64, names: Vec<Name>, of_node: Vec<SmallVec<[u32; 2]>>) -> Level {
        let mut of_domain = vec![Vec::new(); names.len()];
        for (node, domains) in (0..).zip(&of_node) {
            for &domain in domains.iter() {
                of_domain[domain as usize].push(NodeId(node));
            }
        }
        Level { height, names, of_node, of_domain }
    }

    pub fn nodes_in(&self, domain: u32) -> &[NodeId] {
        &self.of_domain[domain as usize]
    }

    pub fn of(&self, node: NodeId) -> &[u32] {
        self.of_node.get(node.slot()).map_or(&[], |domains| domains)
    }

    /// The nodes by domain. Both keep the order in which they come.
    pub fn split(&self, nodes: &[NodeId]) -> IndexMap<u32, Vec<NodeId>> {
        let mut domains: IndexMap<u32, Vec<NodeId>> = IndexMap::default();
        for run in nodes.chunk_by(|&a, &b| self.of(a).iter().eq(self.of(b))) {
            for &domain in self.of(run[0]).iter() {
                domains.entry(domain).or_default().extend(run);
            }
        }
        domains
    }
}

#[derive(Default)]
pub struct Levels {
    /// Narrowest first.
    pub by_height: Vec<Level>,
    positions: Vec<u32>,
}

impl Levels {
    fn new(tiers: Vec<Level>, slots: &[NodeInfo]) -> Levels {
        let path = |node: NodeId| {
            tiers.iter().rev().map(move |level| level.of(node).first().map_or(u32::MAX, |&domain| domain))
        };
        let mut nodes: Vec<NodeId> = (0..slots.len() as u32).map(NodeId).collect();
        nodes.sort_by(|&a, &b| path(a).cmp(path(b)).then(slots[a.slot()].rank.cmp(&slots[b.slot()].rank)));
        let mut positions = vec![0; slots.len()];
        for (position, node) in (0..).zip(nodes) {
            positions[node.slot()] = position;
        }
        Levels { by_height: tiers, positions }
    }

    /// A node's place on a walk that finishes each domain before it goes to the next.
    pub fn position(&self, node: NodeId) -> u32 {
        self.positions.get(node.slot()).map_or(u32::MAX, |&position| position)
    }
}

#[derive(Clone, Default)]
pub struct TopologyIndex {
    domains: Memo<TopologyKey, (u64, Arc<Domains>)>,
    levels: Memo<Topology, (u64, Arc<Levels>)>,
    network: Arc<Network>,
    /// The network's domains that each node is in, and when that was judged. Patterns are too slow to run again on
    /// every node when one changes.
    memberships: Vec<(u64, Vec<usize>)>,
}

impl TopologyIndex {
    pub fn set_network(&mut self, network: Arc<Network>) {
        self.network = network;
        self.memberships = Vec::new();
    }

    pub fn domains(&mut self, key: &TopologyKey, slots: &[NodeInfo], epoch: u64) -> Arc<Domains> {
        let entry = self.domains.get_or_insert_with(key, MAX_ENTRIES, Default::default);
        if entry.0 != epoch {
            *entry = (epoch, Arc::new(Domains::new(key, slots)));
        }
        entry.1.clone()
    }

    pub fn levels(&mut self, topology: &Topology, slots: &[NodeInfo], epoch: u64) -> Arc<Levels> {
        let entry = self.levels.get_or_insert_with(topology, MAX_ENTRIES, Default::default);
        if entry.0 != epoch {
            let tiers = match topology {
                Topology::Labels { keys, sparse } => {
                    (0..keys.len()).map(|height| label_level(height, &keys[height..], *sparse, slots)).collect()
                }
                Topology::Network => {
                    update_memberships(&mut self.memberships, &self.network, slots);
                    network_levels(&self.network, &self.memberships)
                }
            };
            *entry = (epoch, Arc::new(Levels::new(tiers, slots)));
        }
        entry.1.clone()
    }
}

fn label_level(height: usize, keys: &[Name], sparse: bool, slots: &[NodeInfo]) -> Level {
    let path = |node_info: &NodeInfo| {
        let labels = &node_info.node.as_ref()?.labels;
        let value =
            |(index, key): (usize, &Name)| labels.get(key).map(Name::as_str).or((sparse && index > 0).then_some(""));
        let values: Option<Vec<&str>> = keys.iter().enumerate().rev().map(value).collect();
        Some(Name::from(values?.join("/")))
    };
    let paths: Vec<Option<Name>> = slots.iter().map(path).collect();
    let mut names: IndexSet<Name> = paths.iter().flatten().cloned().collect();
    names.sort_by(|a, b| natural_order(a, b));
    let of_node =
        paths.iter().map(|path| path.iter().filter_map(|path| Some(names.get_index_of(path)? as u32)).collect());
    Level::new(height as i64, names.iter().cloned().collect(), of_node.collect())
}

fn update_memberships(memberships: &mut Vec<(u64, Vec<usize>)>, network: &Network, slots: &[NodeInfo]) {
    let mut by_name = HashMap::<&Name, Vec<usize>>::default();
    let mut others = Vec::new();
    for (index, domain) in network.0.iter().enumerate() {
        for matcher in &domain.nodes {
            match matcher {
                NodeMatcher::Name(name) => by_name.entry(name).or_default().push(index),
                other => others.push((index, other)),
            }
        }
    }
    memberships.resize(slots.len(), (0, Vec::new()));
    for (node_info, membership) in
        slots.iter().zip(memberships).filter(|(node_info, (judged_at, _))| *judged_at != node_info.changed_at)
    {
        let matches = |matcher: &NodeMatcher| match (matcher, &node_info.node) {
            (NodeMatcher::Pattern(pattern), Some(node)) => pattern.is_match(&node.name),
            (NodeMatcher::Labels(selector), Some(node)) => selector.matches(&node.labels),
            _ => false,
        };
        let named = by_name.get(&node_info.name).filter(|_| node_info.node.is_some()).into_iter().flatten().copied();
        let direct = named.chain(others.iter().filter(|(_, matcher)| matches(matcher)).map(|(index, _)| *index));
        let mut all: Vec<usize> =
            direct.flat_map(|index| network.0[index].ancestors.iter().copied().chain([index])).collect();
        all.sort_unstable();
        all.dedup();
        *membership = (node_info.changed_at, all);
    }
}

/// A tier's domains are the widest ones that are not above it.
fn network_levels(network: &Network, memberships: &[(u64, Vec<usize>)]) -> Vec<Level> {
    let mut tiers: Vec<i64> = network.0.iter().map(|domain| domain.tier).collect();
    tiers.sort_unstable();
    tiers.dedup();
    let level = |height: i64| {
        let within = |index: &usize| network.0[*index].tier <= height;
        let widest = |index: &&usize| within(index) && !network.0[**index].ancestors.iter().any(within);
        let of_node =
            memberships.iter().map(|(_, domains)| domains.iter().filter(widest).map(|&index| index as u32).collect());
        Level::new(height, network.0.iter().map(|domain| domain.name.clone()).collect(), of_node.collect())
    };
    tiers.into_iter().map(level).collect()
}
