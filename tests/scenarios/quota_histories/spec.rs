//! Queues, nodes and gangs as plain numbers. The scheduler gets them as manifests, and the oracle as they are.

use tutti::model::{FairRule, Time, Victims};

/// GPUs and CPUs.
pub type Amounts = [i64; 2];
pub const RESOURCES: [usize; 2] = [0, 1];

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Parents come before their children.
    pub queues: Vec<Queue>,
    pub flavors: usize,
    /// Empty if fair sharing is off.
    pub fair_rules: Vec<FairRule>,
    /// As by default.
    pub holds_for_starving: bool,
    /// Whether users take turns by past usage.
    pub has_turns: bool,
    pub nodes: Vec<Node>,
    /// Those that have left stay in the list.
    pub gangs: Vec<Gang>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    BuiltIn,
    Kueue,
    Volcano,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub name: String,
    pub dialect: Dialect,
    pub parent: Option<usize>,
    /// Gangs run only in these.
    pub is_leaf: bool,
    pub is_strict: bool,
    pub weight: i64,
    pub within: Victims,
    pub reclaim: Victims,
    /// Kueue's `maxPriorityThreshold`, if `borrowWithinCohort` is on.
    pub while_borrowing: Option<i32>,
    /// Kueue's, by flavor and resource.
    pub limits: Vec<[Limit; 2]>,
    /// Whether `whenCanBorrow` and `whenCanPreempt` say `TryNextFlavor`.
    pub tries_next: [bool; 2],
    pub deserved: [Option<i64>; 2],
    pub capability: [Option<i64>; 2],
    pub guarantee: Amounts,
    pub is_unreclaimable: bool,
    pub priority: i32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limit {
    pub nominal: i64,
    pub borrowing: Option<i64>,
    pub lending: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub room: Amounts,
    pub flavor: usize,
    pub rack: usize,
    pub is_cordoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Pod,
    Job,
    /// A PodGroup, with an owner that replaces its pods.
    Group,
}

/// All its pods are alike. A later gang was created at a later time.
#[derive(Clone, Debug)]
pub struct Gang {
    pub name: String,
    pub form: Form,
    pub queue: usize,
    /// Only where users take turns.
    pub user: Option<u8>,
    pub priority: i32,
    pub minimum: usize,
    pub size: usize,
    pub ask: Amounts,
    pub in_one_rack: bool,
    pub created: Time,
    pub checkpoint: Option<Time>,
    pub has_left: bool,
}

impl Setup {
    /// The queue, and then its ancestors.
    pub fn path(&self, queue: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(queue), |&index| self.queues[index].parent)
    }

    /// The part of the queue's path that the other's doesn't share.
    pub fn apart(&self, queue: usize, other: usize) -> impl Iterator<Item = usize> + Clone {
        self.path(queue).filter(move |&path| !self.path(other).any(|theirs| theirs == path))
    }

    pub fn children(&self, queue: usize) -> impl Iterator<Item = usize> + Clone {
        (queue..self.queues.len()).filter(move |&index| self.queues[index].parent == Some(queue))
    }

    /// Only Kueue's queues have more than the first.
    pub fn flavors_of(&self, queue: usize) -> std::ops::Range<usize> {
        0..if self.queues[queue].dialect == Dialect::Kueue { self.flavors } else { 1 }
    }

    pub fn is_fair(&self, queue: usize) -> bool {
        self.queues[queue].dialect == Dialect::Kueue && !self.fair_rules.is_empty()
    }

    /// Without cordoned nodes.
    pub fn in_service(&self, resource: usize) -> i64 {
        self.nodes.iter().filter(|node| !node.is_cordoned).map(|node| node.room[resource]).sum()
    }

    pub fn capacity(&self, resource: usize) -> i64 {
        self.nodes.iter().map(|node| node.room[resource]).sum()
    }
}

/// The number in the name of a gang, of one of its pods, or of a node.
pub fn index_of(name: &str) -> usize {
    name[1..].split('-').next().unwrap().parse().unwrap()
}
