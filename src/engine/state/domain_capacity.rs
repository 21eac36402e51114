//! How many pods of one shape fit in each domain of a topology. The counts follow the cluster, so that a gang with a
//! topology rule finds its domain without looking at every node.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::amounts::Amounts;
use super::cluster::{NodeId, NodeInfo};
use super::filters::Filter;
use super::topology_index::Levels;

/// The nodes whose room has changed lately, in order. A reader that has fallen behind it starts afresh.
#[derive(Clone, Default)]
pub struct Journal {
    forgotten: u64,
    nodes: Vec<NodeId>,
}

impl Journal {
    /// Reading more than `most` entries would cost as much as starting afresh.
    pub fn note(&mut self, node: NodeId, most: usize) {
        if self.nodes.len() >= most {
            self.forgotten = self.end();
            self.nodes.clear();
        }
        self.nodes.push(node);
    }

    pub fn end(&self) -> u64 {
        self.forgotten + self.nodes.len() as u64
    }

    fn since(&self, position: u64) -> Option<&[NodeId]> {
        self.nodes.get(position.checked_sub(self.forgotten)? as usize..)
    }
}

/// What is counted, and where.
pub struct Subject<'a> {
    pub request: &'a Amounts,
    pub filter: &'a Filter,
    pub levels: &'a Levels,
    pub slots: &'a [NodeInfo],
}

impl Subject<'_> {
    fn places_on(&self, node: NodeId) -> u32 {
        if self.filter.allows(node) { self.slots[node.slot()].free.holds(self.request, u32::MAX) } else { 0 }
    }
}

#[derive(Clone)]
struct LevelCapacity {
    /// By domain.
    places: Vec<u64>,
    ranked: BTreeSet<(u64, u32)>,
}

#[derive(Clone, Default)]
pub struct DomainCapacity {
    /// By slot.
    places: Vec<u32>,
    by_height: Vec<LevelCapacity>,
    /// The cluster's epoch, and the end of its journal, for which the counts are true.
    pub as_of: (u64, u64),
}

impl DomainCapacity {
    fn count(subject: &Subject<'_>) -> DomainCapacity {
        let places: Vec<u32> = (0..subject.slots.len() as u32).map(|node| subject.places_on(NodeId(node))).collect();
        let tiers = subject.levels.by_height.iter().map(|level| {
            let sum = |domain| level.nodes_in(domain).iter().map(|node| u64::from(places[node.slot()])).sum();
            let places: Vec<u64> = (0..level.names.len() as u32).map(sum).collect();
            LevelCapacity { ranked: places.iter().copied().zip(0..).collect(), places }
        });
        DomainCapacity { by_height: tiers.collect(), places, as_of: (0, 0) }
    }

    pub fn catch_up(shared: &mut Arc<DomainCapacity>, subject: &Subject<'_>, epoch: u64, journal: &Journal) {
        let as_of = (epoch, journal.end());
        match journal.since(shared.as_of.1).filter(|_| shared.as_of.0 == epoch) {
            Some([]) => {}
            Some(nodes) => {
                let capacity = Arc::make_mut(shared);
                for &node in nodes.iter() {
                    capacity.recount(node, subject);
                }
                capacity.as_of = as_of;
            }
            None => *shared = Arc::new(DomainCapacity { as_of, ..DomainCapacity::count(subject) }),
        }
    }

    fn recount(&mut self, node: NodeId, subject: &Subject<'_>) {
        // A slot that is newer than the epoch has pods, but no node.
        let Some(places) = self.places.get_mut(node.slot()) else { return };
        let new = subject.places_on(node);
        let old = std::mem::replace(places, new);
        for (level_index, level) in self.by_height.iter_mut().zip(&subject.levels.by_height).filter(|_| old != new) {
            for &domain in level.of(node) {
                let places = &mut level_index.places[domain as usize];
                level_index.ranked.remove(&(*places, domain));
                *places = *places + u64::from(new) - u64::from(old);
                level_index.ranked.insert((*places, domain));
            }
        }
    }

    pub fn on(&self, node: NodeId) -> u32 {
        self.places.get(node.slot()).map_or(0, |&places| places)
    }

    /// The domains of a level that have so many places, the tightest first.
    pub fn domains_with(&self, level: usize, least: u32) -> impl Iterator<Item = u32> {
        self.by_height[level].ranked.range((least.into(), 0)..).map(|&(_, domain)| domain)
    }

    /// No set of fewer domains of the level has so many places.
    pub fn fewest_domains(&self, level: usize, wanted: u32) -> Option<usize> {
        fewest_for(wanted, self.by_height[level].ranked.iter().rev().map(|&(places, _)| places))
    }
}

/// How many of the counts, from the first on, add up to what is wanted.
pub fn fewest_for(wanted: u32, mut counts: impl Iterator<Item = u64>) -> Option<usize> {
    let mut left = u64::from(wanted);
    let is_enough = |count| {
        left = left.saturating_sub(count);
        left == 0
    };
    counts.position(is_enough).map(|last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::state::amounts::Catalog;
    use crate::engine::state::cluster::Cluster;
    use crate::model::{Footprint, Labels, Name, Node, PODS, Resources, Strategy, Topology};

    #[test]
    fn counts_that_have_followed_the_cluster_are_those_of_a_fresh_count() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut catalog = Catalog::new(Default::default());
        let mut cluster = Cluster::new(Strategy::Pack, Default::default());
        let rules = Arc::default();
        let pods = |count| Resources::from_iter([(PODS, count)]);
        let load = catalog.load(&Arc::new(Footprint { requests: pods(2), ..Footprint::default() }));
        let topology = Topology::Labels { keys: ["rack".into()].into(), sparse: false };
        for _ in 0..5_000 {
            let id = cluster.find_or_add(&Name::from(random.u8(..20).to_string()));
            match random.u8(..60) {
                0 => cluster.set_node(id, None, Amounts::default()),
                1..4 => {
                    let labels = Labels::from_iter([("rack", random.u8(..3).to_string())]);
                    let node = Node { labels, cordoned: random.u8(..4) == 0, ..Node::default() };
                    cluster.set_node(id, Some(Arc::new(node)), catalog.amounts(&pods(9)));
                }
                4..10 => cluster.set_aside(id, &catalog.room(&pods(1)), random.i64(-1..=1)),
                10..50 => cluster.charge(id, &load, random.i32(-1..=1)),
                _ => {
                    let capacity = cluster.domain_capacity(&topology, &rules, &load);
                    let mut racks = std::collections::BTreeMap::<_, u64>::new();
                    for (id, node) in cluster.nodes() {
                        let places = if node.cordoned { 0 } else { cluster[id].free.holds(&load.request, 99) };
                        assert_eq!(capacity.on(id), places);
                        *racks.entry(node.labels.get("rack")).or_default() += u64::from(places);
                    }
                    let expected: BTreeSet<(u64, u32)> = racks.into_values().zip(0..).collect();
                    assert_eq!(
                        capacity.by_height.first().map(|level| level.ranked.clone()).unwrap_or_default(),
                        expected
                    );
                }
            }
        }
    }
}
