//! Which watches can be trusted.

use std::collections::{BTreeMap, BTreeSet};

use super::Scheduler;
use crate::api::{Kind, ObjectKey};
use crate::model::HashSet;

pub struct Watches {
    never_listed: BTreeSet<Kind>,
    /// For each kind that is being listed again, the objects that the list has not shown yet.
    unseen: BTreeMap<Kind, HashSet<ObjectKey>>,
}

impl Default for Watches {
    fn default() -> Self {
        Watches { never_listed: Kind::ALL.iter().copied().collect(), unseen: BTreeMap::new() }
    }
}

impl Watches {
    /// Whether the view is good enough to decide on. A stale PodGroup can't overcommit a node; a stale pod can.
    pub fn is_complete(&self) -> bool {
        self.never_listed.is_empty() && !self.unseen.contains_key(&Kind::Pod) && !self.unseen.contains_key(&Kind::Node)
    }

    pub fn begin(&mut self, kind: Kind, known: Vec<ObjectKey>) {
        self.unseen.insert(kind, known.into_iter().collect());
    }

    pub fn saw(&mut self, kind: Kind, key: &ObjectKey) {
        if let Some(unseen) = self.unseen.get_mut(&kind) {
            unseen.remove(key);
        }
    }

    /// A list reports no deletions: what it didn't show is gone.
    fn end(&mut self, kind: Kind) -> BTreeSet<ObjectKey> {
        self.never_listed.remove(&kind);
        self.unseen.remove(&kind).into_iter().flatten().collect()
    }
}

impl Scheduler {
    pub(super) fn end_list(&mut self, kind: Kind) {
        for key in self.watches.end(kind) {
            self.cache.remove(kind, &key);
        }
        self.cache.set_unreadable(kind, None);
    }

    /// Stops waiting for the kind's first list. After that list, what was last seen is better than nothing.
    pub(super) fn do_without(&mut self, kind: Kind, absent: BTreeSet<ObjectKey>) {
        // A hero whose queue seemed to be gone would lose its nodes.
        let may_have_hero = self.watches.never_listed.contains(&Kind::HeroPolicy)
            || self.cache.heroes.policies.values().any(|(_, policy)| policy.holds_nodes());
        if self.cache.unreadable_kinds().any(|unreadable| unreadable == kind)
            || !may_have_hero && self.watches.never_listed.remove(&kind)
        {
            self.cache.set_unreadable(kind, Some(absent));
        }
    }
}
