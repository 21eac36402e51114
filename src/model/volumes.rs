//! Storage, as far as it decides where a pod may go. A claim is named `namespace/name`.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Name, Node, NodeTerm};

/// A volume that counts against its driver's limit on a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attachable {
    pub driver: Name,
    pub id: Name,
    /// Whether its pod must wait for a node that runs the driver: `preventPodSchedulingIfMissing`.
    pub needs_driver: bool,
}

impl Attachable {
    pub fn new(driver: Name, id: Name) -> Attachable {
        Attachable { driver, id, needs_driver: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeStorage {
    /// The most volumes of each driver.
    pub limits: Vec<(Name, u32)>,
    /// Of the drivers that a volume may need, those that it runs.
    pub drivers: Vec<Name>,
    /// Volumes that are attached, whether or not a pod uses them.
    pub attached: Vec<Attachable>,
}

/// The nodes that match one term of each list. With no lists, that is every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reach(pub Vec<Vec<NodeTerm>>);

impl Reach {
    pub fn includes(&self, node: &Node) -> bool {
        self.0.iter().all(|terms| terms.iter().any(|term| term.matches(node)))
    }
}

/// A claim that gets its volume once its pod has a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpenClaim {
    pub name: Name,
    pub supply: Supply,
    /// Whether all pods that use it must be on one node.
    pub single_node: bool,
}

/// The ways to satisfy a claim. Equal claims share one, and it is compared by its number, since it can be large.
#[derive(Clone, Debug)]
pub struct Supply {
    pub number: u64,
    /// Free volumes, smallest first.
    pub offers: Arc<[(Name, Reach)]>,
    /// Where a new volume can be made.
    pub provision: Option<Arc<Reach>>,
}

impl PartialEq for Supply {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Supply {}

impl PartialOrd for Supply {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Supply {
    fn cmp(&self, other: &Self) -> Ordering {
        self.number.cmp(&other.number)
    }
}

impl Hash for Supply {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

/// How an open claim is to be satisfied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Volume(Name),
    /// A new volume, for this node.
    Provision(Name),
}
