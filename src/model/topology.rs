//! How close together a gang's members must, or should, be. One model serves both Volcano's and Kueue's rules.

use std::sync::Arc;

use regex::Regex;

use super::{Name, Selector};

/// Ever wider ways of dividing the nodes into domains. Each level has a height.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topology {
    /// The cluster's [`Network`]. A height is a tier.
    Network,
    /// Node labels, narrowest first. A height is an index, and a domain is a value of that label and of all wider ones.
    Labels {
        keys: Arc<[Name]>,
        /// The wider labels come from several pools of nodes, so a node need not have them all.
        sparse: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologyRequest {
    pub topology: Topology,
    /// The first height to try. [`TopologyRequest::ANYWHERE`] tries none, and only orders the ranks.
    pub from: i64,
    /// The last height that is allowed. Without one, it is only a preference.
    pub limit: Option<i64>,
}

impl TopologyRequest {
    pub const ANYWHERE: i64 = i64::MAX;
}

/// A gang, or some of its members that belong together: a pod set, a slice or a subgroup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Part {
    /// It comes earlier in the list of parts. The first part is the whole gang.
    pub parent: Option<usize>,
    pub topology_request: Option<TopologyRequest>,
    /// The nodes of its members that are placed already, in order and without repeats.
    pub anchors: Vec<Name>,
    /// Its own members are placed at least so many at once, or not at all.
    pub at_once: u32,
    /// The index of the count in [`Layout::families`] that it helps to meet.
    pub family: Option<usize>,
}

/// A gang's structure. It has no parts if it has no topology and no subgroups.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    pub parts: Vec<Part>,
    /// How many more parts of each family must be placed.
    pub families: Vec<u32>,
}

/// Named sets of nodes, without cycles, in the natural order of their names.
#[derive(Clone, Debug, Default)]
pub struct Network(pub Vec<NetworkDomain>);

#[derive(Clone, Debug)]
pub struct NetworkDomain {
    pub name: Name,
    pub tier: i64,
    pub nodes: Vec<NodeMatcher>,
    /// The domains that contain it, directly or not.
    pub ancestors: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum NodeMatcher {
    Name(Name),
    Pattern(Regex),
    Labels(Selector),
}

/// A required rule that can't be met, in numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologyMiss {
    pub rule: TopologyRequest,
    /// The pods that must share a domain.
    pub pods: u32,
    /// How many sets of that size the gang needs, and for how many there is room.
    pub sets: (u32, u32),
    pub domains: u32,
    /// The domain with the most room among those that it may use, and how many of the pods fit there.
    pub best: Option<(Name, u32)>,
    /// Whether members that are placed already have fixed the domain.
    pub anchored: bool,
}
