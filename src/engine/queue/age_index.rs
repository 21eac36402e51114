//! Notices when a gang has waited long enough to count as starving. It keeps the first and the oldest gang of each
//! equivalence class, by age.

use std::collections::BTreeSet;
use std::time::Duration;

use super::AgeKey;
use crate::engine::state::QueueId;
use crate::model::Time;

/// The root of a gang's tree, its queue, and its ticket without usage.
pub type Entry = (QueueId, QueueId, AgeKey);

#[derive(Clone, Default)]
pub struct AgeIndex {
    /// How long a gang waits before room is gathered for it. By default that never happens.
    pub hold_after: Option<Duration>,
    fresh: BTreeSet<(Time, Entry)>,
    overdue: BTreeSet<(QueueId, Option<(QueueId, AgeKey)>)>,
    /// The roots of the trees whose starving gang, or its nodes, may have to be chosen again.
    pub unsettled: BTreeSet<QueueId>,
}

impl AgeIndex {
    pub fn add(&mut self, entry: Entry) {
        self.fresh.insert((entry.2.0.created, entry));
    }

    pub fn remove(&mut self, entry @ (root, queue, ticket): Entry) {
        if !self.fresh.remove(&(ticket.0.created, entry)) && self.overdue.remove(&(root, Some((queue, ticket)))) {
            self.unsettled.insert(root);
        }
    }

    /// Since when the gang has waited that is the next to be overdue.
    pub fn oldest_fresh(&self) -> Option<Time> {
        self.fresh.first().map(|(since, _)| *since)
    }

    pub fn mark_overdue(&mut self, waiting_since: Time) {
        while self.oldest_fresh().is_some_and(|since| since <= waiting_since)
            && let Some((_, (root, queue, ticket))) = self.fresh.pop_first()
        {
            self.overdue.insert((root, Some((queue, ticket))));
            self.unsettled.insert(root);
        }
    }

    /// By queue, and then by priority and age.
    pub fn overdue(&self, root: QueueId) -> impl Iterator<Item = (QueueId, AgeKey)> {
        self.overdue.range((root, None)..(root + 1, None)).filter_map(|(_, entry)| *entry)
    }
}
