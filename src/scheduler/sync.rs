//! When the view of the cluster is good enough to decide on.

use std::collections::{BTreeMap, BTreeSet};

use super::Scheduler;
use crate::api::{Kind, ObjectKey};
use crate::model::HashSet;

pub struct Watches {
    never_listed: BTreeSet<Kind>,
    /// Their watch is broken, or they are being listed.
    stale: BTreeSet<Kind>,
    /// For each kind that is being listed again, the objects that the list has not shown yet.
    unseen: BTreeMap<Kind, HashSet<ObjectKey>>,
}

impl Default for Watches {
    fn default() -> Self {
        Watches { never_listed: Kind::ALL.iter().copied().collect(), stale: BTreeSet::new(), unseen: BTreeMap::new() }
    }
}

impl Watches {
    /// Whether the view is good enough to decide on. A stale PodGroup can't overcommit a node; a stale pod can.
    pub fn is_complete(&self) -> bool {
        self.never_listed.is_empty() && !self.stale.contains(&Kind::Pod) && !self.stale.contains(&Kind::Node)
    }

    pub fn set_current(&mut self, kind: Kind, is_current: bool) {
        _ = if is_current { self.stale.remove(&kind) } else { self.stale.insert(kind) };
    }

    pub fn begin(&mut self, kind: Kind, known: Vec<ObjectKey>) {
        self.set_current(kind, false);
        self.unseen.insert(kind, known.into_iter().collect());
    }

    pub fn saw(&mut self, kind: Kind, key: &ObjectKey) {
        if let Some(unseen) = self.unseen.get_mut(&kind) {
            unseen.remove(key);
        }
    }

    /// A list reports no deletions: what it didn't show is gone.
    pub fn end(&mut self, kind: Kind) -> BTreeSet<ObjectKey> {
        self.set_current(kind, true);
        self.never_listed.remove(&kind);
        self.unseen.remove(&kind).into_iter().flatten().collect()
    }
}

impl Scheduler {
    pub(super) fn set_current(&mut self, kind: Kind, is_current: bool) {
        self.watches.set_current(kind, is_current);
        if kind == Kind::ResourceClaim {
            self.cx.cache.devices.set_claims_current(is_current);
        }
    }

    pub(super) fn begin_list(&mut self, kind: Kind) {
        self.set_current(kind, false);
        self.watches.begin(kind, self.cx.cache.keys(kind));
    }

    pub(super) fn end_list(&mut self, kind: Kind) {
        self.set_current(kind, true);
        for key in self.watches.end(kind) {
            self.cx.cache.remove(kind, &key);
        }
        self.cx.cache.set_unreadable(kind, None);
    }

    /// Stops waiting for the kind's first list. After that list, what was last seen is better than nothing.
    pub(super) fn do_without(&mut self, kind: Kind, absent: BTreeSet<ObjectKey>) {
        // A hero whose queue seemed to be gone would lose its nodes.
        let may_have_hero = self.watches.never_listed.contains(&Kind::HeroPolicy)
            || self.cx.cache.heroes.policies.values().any(|(_, policy)| policy.holds_nodes());
        if self.cx.cache.unreadable_kinds().any(|unreadable| unreadable == kind)
            || (kind.is_dispensable() || !may_have_hero) && self.watches.never_listed.remove(&kind)
        {
            self.cx.cache.set_unreadable(kind, Some(absent));
        }
    }
}
