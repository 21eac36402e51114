//! Queues, nodes, policies and gangs as plain numbers. Only GPUs are scarce.

use std::ops::Range;

use tutti::model::Time;

#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub is_volcano: bool,
    pub nodes: Vec<Node>,
    /// They share one cohort, or one parent. The heroes' come first, each at the index of its policy.
    pub queues: Vec<Queue>,
    pub policies: Vec<Policy>,
    /// Those that have left stay in the list.
    pub gangs: Vec<Gang>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub gpus: i64,
    pub rack: usize,
    pub is_down: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub nominal: i64,
    /// Only Volcano's have one.
    pub guarantee: i64,
    /// Whether what it has lent is taken back by eviction.
    pub reclaims: bool,
}

/// Durations are in seconds.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub donors: Option<Vec<usize>>,
    /// By queue.
    pub floors: Vec<i64>,
    pub notice: u64,
    pub spares: u32,
    pub hold_on_failure: u64,
    pub window: Option<Range<Time>>,
    pub drain_ahead: u64,
    pub is_dry_run: bool,
    /// It names a donor that doesn't exist.
    pub is_faulty: bool,
    pub is_deleted: bool,
}

/// All its pods are alike.
#[derive(Clone, Debug, Default)]
pub struct Gang {
    /// Without one, it is a pod of another scheduler's.
    pub queue: Option<usize>,
    /// Otherwise it is a PodGroup, with an owner that replaces its pods.
    pub is_job: bool,
    pub minimum: usize,
    pub size: usize,
    pub gpus: i64,
    pub in_one_rack: bool,
    pub is_preemptible: bool,
    /// As it declares it, in seconds.
    pub runtime: Option<u64>,
    pub has_left: bool,
}

impl Policy {
    pub fn is_in_force(&self, now: Time) -> bool {
        !self.is_deleted && !self.is_dry_run && self.window.as_ref().is_none_or(|window| window.contains(&now))
    }
}

impl Gang {
    pub fn need(&self) -> i64 {
        self.gpus * self.minimum as i64
    }
}

impl Setup {
    pub fn capacity(&self) -> i64 {
        self.nodes.iter().map(|node| node.gpus).sum()
    }

    /// The queues that are no hero's.
    pub fn teams(&self) -> Range<usize> {
        self.policies.len()..self.queues.len()
    }

    pub fn is_donor(&self, policy: usize, queue: usize) -> bool {
        queue != policy && self.policies[policy].donors.as_ref().is_none_or(|donors| donors.contains(&queue))
    }

    pub fn floor(&self, policy: usize, queue: usize) -> i64 {
        self.policies[policy].floors[queue].max(self.queues[queue].guarantee)
    }
}

/// The number in the name of a node, a queue, a policy, a gang or one of its pods.
pub fn index_of(name: &str) -> usize {
    name[1..].split('-').next().unwrap().parse().unwrap()
}
