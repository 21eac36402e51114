//! HyperNodes and Topologies, and the rules that refer to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};
use regex::RegexBuilder;

use crate::api::{HyperMember, HyperNode, NetworkRule, PodSetLevel};
use crate::model::{
    HashMap, IndexSet, Labels, Name, Network, NetworkDomain, NodeMatcher, Topology, TopologyRequest, natural_order,
};

const MAX_PATTERN_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Networks {
    pub hyper_nodes: BTreeMap<Name, HyperNode>,
    /// Each Topology's node labels, narrowest first.
    pub topologies: BTreeMap<Name, Arc<[Name]>>,
    /// On how many nodes each label is.
    node_labels: HashMap<Name, u32>,
    /// Why the HyperNodes can't be used.
    pub fault: Option<String>,
    outdated: bool,
}

impl Networks {
    pub fn set_hyper_node(&mut self, name: &Name, new: Option<HyperNode>) {
        self.outdated |= self.hyper_nodes.get(name) != new.as_ref();
        super::put(&mut self.hyper_nodes, name, new);
    }

    /// Says whether a label has appeared on its first node, or gone from its last.
    pub fn count_labels(&mut self, old: Option<&Labels>, new: Option<&Labels>) -> bool {
        let mut changed = false;
        for (key, _) in new.into_iter().flat_map(Labels::iter) {
            let count = self.node_labels.entry(key.clone()).or_default();
            changed |= *count == 0;
            *count += 1;
        }
        for (key, _) in old.into_iter().flat_map(Labels::iter) {
            match self.node_labels.get_mut(key) {
                Some(count @ 2..) => *count -= 1,
                _ => changed |= self.node_labels.remove(key).is_some(),
            }
        }
        changed
    }

    /// Whether any node has it.
    pub fn has_label(&self, key: &Name) -> bool {
        self.node_labels.contains_key(key)
    }

    /// The network, if the HyperNodes have changed since the last call. It is empty while they have a fault.
    pub fn rebuild(&mut self) -> Option<Network> {
        std::mem::take(&mut self.outdated).then(|| {
            let network = self.network();
            self.fault = network.as_ref().err().cloned();
            network.unwrap_or_default()
        })
    }

    fn network(&self) -> Result<Network, String> {
        let mut all: Vec<(&Name, &HyperNode)> = self.hyper_nodes.iter().collect();
        all.sort_by(|a, b| natural_order(a.0, b.0));
        let mut contained_in = DiGraph::<Name, ()>::new();
        let ids: HashMap<&Name, NodeIndex> =
            all.iter().map(|&(name, _)| (name, contained_in.add_node(name.clone()))).collect();
        let mut domains = Vec::new();
        for &(name, hyper_node) in &all {
            if let Some(fault) = &hyper_node.fault {
                return Err(format!("HyperNode {name}: {fault}"));
            }
            let mut nodes = Vec::new();
            for member in &hyper_node.members {
                match member {
                    // One that doesn't exist yet has no nodes.
                    HyperMember::HyperNode(child) => {
                        contained_in.extend_with_edges(ids.get(child).map(|&child| (child, ids[name])))
                    }
                    HyperMember::Node(node) => nodes.push(NodeMatcher::Name(node.clone())),
                    HyperMember::NodeLabels(selector) => nodes.push(NodeMatcher::Labels(selector.clone())),
                    HyperMember::NodePattern(pattern) => {
                        nodes.push(compile(pattern).map_err(|why| format!("HyperNode {name}: {why}"))?)
                    }
                }
            }
            domains.push(NetworkDomain { name: name.clone(), tier: hyper_node.tier, nodes, ancestors: Vec::new() });
        }
        if let Some(mut cycle) = kosaraju_scc(&contained_in)
            .into_iter()
            .find(|set| set.len() > 1 || contained_in.contains_edge(set[0], set[0]))
        {
            cycle.sort();
            let names: Vec<&str> = cycle.iter().take(8).map(|&id| contained_in[id].as_str()).collect();
            return Err(format!("these HyperNodes are members of each other, in a cycle: {}", names.join(", ")));
        }
        for (id, domain) in contained_in.node_indices().zip(&mut domains) {
            domain.ancestors = Dfs::new(&contained_in, id).iter(&contained_in).skip(1).map(NodeIndex::index).collect();
        }
        Ok(Network(domains))
    }

    pub fn by_tier(&self, rule: &NetworkRule) -> Result<TopologyRequest, String> {
        if let Some(fault) = &self.fault {
            return Err(format!(
                "its networkTopology can't be used, because {fault}. An administrator must correct that."
            ));
        }
        let limit = match (rule.tier, &rule.tier_name) {
            (Some(_), Some(_)) => {
                return Err("networkTopology has both highestTierAllowed and highestTierName. Remove one.".into());
            }
            (_, Some(name)) => Some(self.tier_named(name)?),
            (tier, None) => tier,
        };
        Ok(TopologyRequest { topology: Topology::Network, from: i64::MIN, limit: limit.filter(|_| rule.hard) })
    }

    fn tier_named(&self, name: &Name) -> Result<i64, String> {
        let tiers = || {
            self.hyper_nodes
                .values()
                .filter(|hyper_node| hyper_node.tier_name == *name)
                .map(|hyper_node| hyper_node.tier)
        };
        match (tiers().min(), tiers().max()) {
            (Some(lowest), Some(highest)) if lowest == highest => Ok(lowest),
            (Some(lowest), Some(highest)) => Err(format!(
                "HyperNodes of tiers {lowest} and {highest} both have tierName {name:?}. Use highestTierAllowed."
            )),
            _ => {
                let known =
                    self.hyper_nodes.values().map(|hyper_node| &hyper_node.tier_name).filter(|name| !name.is_empty());
                Err(format!(
                    "no HyperNode has tierName {name:?}. {}",
                    choices(known, "Use highestTierAllowed, or name the tier on the HyperNodes.")
                ))
            }
        }
    }

    pub fn by_level(&self, level: &PodSetLevel) -> Result<TopologyRequest, String> {
        let (PodSetLevel::Required(key) | PodSetLevel::Preferred(key)) = level else {
            let keys = self.topologies.values().next().cloned().unwrap_or_default();
            return Ok(TopologyRequest {
                topology: Topology::Labels { keys, sparse: false },
                from: TopologyRequest::ANYWHERE,
                limit: None,
            });
        };
        let listed = self.merged_topology(key);
        // Without any Topology, a node label is a level of its own.
        let bare = || {
            (self.topologies.is_empty() && self.node_labels.contains_key(key))
                .then(|| (Topology::Labels { keys: Arc::from([key.clone()]), sparse: false }, 0))
        };
        let Some((topology, height)) = listed.or_else(bare) else {
            let known = self.topologies.values().flat_map(|keys| keys.iter());
            return Err(format!(
                "no Topology has the level {key:?}. {}",
                choices(known, "No node has that label either; correct it, or create the Topology.")
            ));
        };
        let from = height as i64;
        let required = matches!(level, PodSetLevel::Required(_));
        Ok(TopologyRequest { topology, from, limit: required.then_some(from) })
    }

    /// The levels around this one, and its height among them. Pools of nodes may each have a Topology of their own, so
    /// the wider levels of all that have it are put together.
    fn merged_topology(&self, key: &Name) -> Option<(Topology, usize)> {
        let mut ladders =
            self.topologies.values().filter_map(|keys| Some((keys, keys.iter().position(|other| other == key)?)));
        let (first, height) = ladders.next()?;
        let mut keys: IndexSet<&Name> = first.iter().collect();
        keys.extend(ladders.flat_map(|(keys, height)| &keys[height..]));
        Some((Topology::Labels { sparse: keys.len() > first.len(), keys: keys.into_iter().cloned().collect() }, height))
    }
}

fn compile(pattern: &str) -> Result<NodeMatcher, String> {
    RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build().map(NodeMatcher::Pattern).map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        format!("{pattern:?} is not a regular expression ({cause})")
    })
}

fn choices<'a>(known: impl Iterator<Item = &'a Name>, if_none: &str) -> String {
    let known: std::collections::BTreeSet<&str> = known.map(Name::as_str).collect();
    if known.is_empty() {
        if_none.to_owned()
    } else {
        format!("Use one of: {}.", Vec::from_iter(known.into_iter().take(8)).join(", "))
    }
}
