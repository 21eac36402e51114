//! The state of every queue, for its status and for `tutti queues`.

use super::Scheduler;
use crate::api::ObjectKey;
use crate::cache::GangKey;
use crate::model::{Amount, Name, QueueKey, QuotaLine, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueReports {
    /// In the order of their keys. It has those without an object too: built-in ones, named cohorts, and `root`.
    pub queues: Vec<QueueReport>,
    pub local_queues: Vec<LocalQueueReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueReport {
    pub key: QueueKey,
    pub parent: Option<QueueKey>,
    pub health: Health,
    pub lines: Vec<QuotaLine>,
    /// Kueue's `weightedShare`, if fair sharing is on.
    pub weighted_share: Option<i64>,
    /// Its own, without its descendants'.
    pub gangs: GangCounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalQueueReport {
    pub key: ObjectKey,
    pub cluster_queue: Name,
    pub health: Health,
    /// By flavor and resource, for every line of its ClusterQueue.
    pub used: Vec<(Name, Name, Amount)>,
    pub gangs: GangCounts,
}

/// The `Active` condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    pub active: bool,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GangCounts {
    /// Their minimum has no room yet.
    pub pending: u32,
    /// Room is held for them, and their pods are not all bound.
    pub starting: u32,
    pub running: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitingGang {
    pub key: GangKey,
    /// `None` if the queue that it names doesn't exist.
    pub queue: Option<QueueKey>,
    pub priority: i32,
    pub created: Time,
    /// Its minimum.
    pub pods: u32,
}

impl Scheduler {
    /// It costs a pass over all gangs.
    pub fn queue_reports(&mut self) -> QueueReports {
        QueueReports::default()
    }

    /// The pending gangs, in the order of their ranks.
    pub fn waiting_gangs(&self) -> Vec<WaitingGang> {
        Vec::new()
    }
}
