//! What has happened that may help a waiting gang.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cluster::NodeId;
use super::quota::QueueId;
use crate::model::{Amount, Identity, IndexSet};

/// With more changes than this, trying every waiter is cheaper than asking which they help.
pub const WAKE_ALL_ABOVE: usize = 64;

/// Since the waiters were last looked at.
#[derive(Clone, Default)]
pub struct ClusterEvents {
    /// Nodes that may have more room.
    pub freed: IndexSet<NodeId>,
    /// Whether anything happened that may help any gang with relations or topology.
    pub reshaped: bool,
    /// The first of the pods that came or went.
    pub pods: Vec<Arc<Identity>>,
}

impl ClusterEvents {
    pub fn note_pod(&mut self, identity: &Arc<Identity>) {
        if self.pods.len() <= WAKE_ALL_ABOVE && self.pods.last() != Some(identity) {
            self.pods.push(identity.clone());
        }
    }
}

/// Changes to the gangs that could be victims.
#[derive(Clone, Default)]
pub struct CandidateEvents {
    /// By queue, whether it is of room beside a gang, and priority: the number of the last event. One of a lower
    /// priority replaces it.
    last: BTreeMap<(QueueId, bool, i32), Amount>,
    count: Amount,
    /// The queues with such events, until they are taken.
    pub queues: IndexSet<QueueId>,
}

impl CandidateEvents {
    pub fn note(&mut self, queue: QueueId, beside: bool, priority: i32) {
        while let Some((&higher, _)) = self.last.range(..=(queue, beside, i32::MAX)).next_back()
            && higher > (queue, beside, priority)
        {
            self.last.remove(&higher);
        }
        self.count += 1;
        self.last.insert((queue, beside, priority), self.count);
        self.queues.insert(queue);
    }

    pub fn last(&self, queue: QueueId, beside: bool, priority: i32) -> Amount {
        self.last.range((queue, beside, i32::MIN)..=(queue, beside, priority)).next_back().map_or(0, |(_, last)| *last)
    }
}
