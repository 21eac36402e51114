//! How many pods of some sort each domain has.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::engine::state::{Domains, NodeId};

pub struct Counter {
    pub domains: Arc<Domains>,
    /// The gang's pod sets that it counts.
    pub fed_by: Vec<usize>,
    counts: Vec<u32>,
    pub total: u32,
    eligible: Option<Eligible>,
}

/// A spread constraint counts only some nodes, and needs the least count among their domains.
struct Eligible {
    nodes: FixedBitSet,
    domains: FixedBitSet,
    /// How many domains have each count.
    histogram: BTreeMap<u32, u32>,
}

impl Counter {
    pub fn new(domains: Arc<Domains>, fed_by: Vec<usize>) -> Counter {
        Counter { counts: vec![0; domains.count], domains, fed_by, total: 0, eligible: None }
    }

    /// Call it before anything is counted.
    pub fn restrict_to(&mut self, nodes: impl Iterator<Item = NodeId>) {
        let nodes: FixedBitSet = nodes.map(NodeId::slot).collect();
        let domains: FixedBitSet = nodes.ones().filter_map(|slot| self.domains.of(NodeId(slot as u32))).collect();
        let histogram = BTreeMap::from([(0, domains.count_ones(..) as u32)]);
        self.eligible = Some(Eligible { nodes, domains, histogram });
    }

    pub fn counts_on(&self, node: NodeId) -> bool {
        self.eligible.as_ref().is_none_or(|eligible| eligible.nodes.contains(node.slot()))
    }

    pub fn add(&mut self, node: NodeId, sign: i32) {
        let Some(domain) = self.domains.of(node).filter(|_| self.counts_on(node)) else { return };
        let old = self.counts[domain];
        let new = self.counts[domain].saturating_add_signed(sign);
        (self.counts[domain], self.total) = (new, self.total.saturating_add_signed(sign));
        if let Some(Eligible { histogram, .. }) = &mut self.eligible {
            *histogram.entry(new).or_default() += 1;
            match histogram.get_mut(&old) {
                Some(domains @ 2..) => *domains -= 1,
                _ => drop(histogram.remove(&old)),
            }
        }
    }

    /// The count in the node's domain, if it is in one.
    pub fn at(&self, node: NodeId) -> Option<u32> {
        self.domains.of(node).map(|domain| self.counts[domain])
    }

    /// The eligible domains, with their counts.
    pub fn eligible(&self) -> impl Iterator<Item = (usize, u32)> {
        self.eligible.iter().flat_map(|eligible| eligible.domains.ones()).map(|domain| (domain, self.counts[domain]))
    }

    pub fn least(&self) -> u32 {
        self.eligible.as_ref().and_then(|eligible| eligible.histogram.keys().next().copied()).unwrap_or(0)
    }
}
