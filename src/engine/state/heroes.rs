//! What the engine keeps of each HeroPolicy beside its reservations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{NodeId, Owner, Room, Rooms, State};
use crate::messages::{HeroName, HeroNames};
use crate::model::{GangId, Name, Node, NodeRules, TopologyRequest};

#[derive(Clone, Default)]
pub struct PolicyHeroes {
    pub name: Option<HeroName>,
    /// Its heroes, with allocations or without.
    pub gangs: BTreeSet<GangId>,
    /// Those in line, pending heroes too.
    pub waiting: BTreeSet<GangId>,
    /// The most that its heroes have had on each node since none was missing. Other room may be kept for its next hero.
    pub homes: Rooms,
    /// Pods have been missing since before this scheduler came, so any of its room may be theirs.
    pub has_unseen_losses: bool,
    /// For how many pods it keeps room: the most that its heroes have had, less those that succeeded.
    pub size: u32,
    pub pattern: Option<NodePattern>,
    /// What its donors' cuts stand for.
    pub taken: Room,
    pub has_changed: bool,
}

/// What a node must be like to take a member.
#[derive(Clone)]
pub struct NodePattern {
    pub rules: Arc<NodeRules>,
    /// A rule that keeps all members in one domain.
    pub topology_request: Option<TopologyRequest>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct HeroPodCounts {
    pub present: u32,
    pub size: u32,
}

/// What a policy's heroes have on one node.
#[derive(Default)]
pub struct HeroNodeUse {
    pub all: Room,
    /// Without what is shutting down. On a node that is down, nothing.
    pub staying: Room,
    pub has_pod: bool,
}

impl State {
    pub fn hero_of(&self, gang: Option<GangId>) -> Option<&Name> {
        self.terms_of(gang?)?.hero.as_ref()
    }

    pub fn heroes_of(&self, policy: &Name) -> impl Iterator<Item = GangId> + use<'_> {
        self.heroes.get(policy).into_iter().flat_map(|group| &group.gangs).copied()
    }

    pub(in crate::engine) fn hero_node_use(&self, policy: &Name) -> BTreeMap<NodeId, HeroNodeUse> {
        let mut nodes = BTreeMap::<NodeId, HeroNodeUse>::new();
        let allocations = self.heroes_of(policy).flat_map(|gang| self.allocations_of(gang));
        for allocation in allocations.filter(|allocation| allocation.removals == 0) {
            let node_use = nodes.entry(allocation.node).or_default();
            node_use.all.add(&allocation.load.request, 1);
            node_use.has_pod |= allocation.pod.is_some();
            if allocation.is_staying() && self.cluster[allocation.node].node.as_deref().is_some_and(Node::is_up) {
                node_use.staying.add(&allocation.load.request, 1);
            }
        }
        nodes
    }

    /// Of those that have room.
    pub(in crate::engine) fn hero_names<'a>(&self, policies: impl IntoIterator<Item = &'a Name>) -> HeroNames {
        let mut policies: BTreeSet<&Name> = policies.into_iter().collect();
        policies.retain(|policy| !self.reservations.of_policy(policy).members.is_empty());
        HeroNames(policies.into_iter().filter_map(|policy| self.heroes.get(policy)?.name.clone()).collect())
    }

    pub(super) fn note_hero(&mut self, gang: GangId, policy: Option<&Name>, belongs: bool) {
        if let Some(group) = policy.and_then(|policy| self.heroes.get_mut(policy)) {
            if belongs {
                group.gangs.insert(gang)
            } else {
                group.gangs.remove(&gang)
            };
            group.has_changed = true;
        }
    }

    pub(in crate::engine) fn note_node_for_heroes(&mut self, node: NodeId) {
        for (policy, group) in &mut self.heroes {
            // A node that has failed is no longer reserved, though a pod may be stuck there.
            let mut gangs = self.allocations.on(node).filter_map(|allocation| allocation.gang);
            let is_reserved = self.reservations.of_policy(policy).has(node);
            group.has_changed |= is_reserved || gangs.any(|gang| group.gangs.contains(&gang));
            if is_reserved && self.cluster[node].node.is_none() {
                self.reservations.covers_mut(Owner::Hero(policy.clone())).remove(&node);
                self.reservations.covers_mut(Owner::Spares(policy.clone())).remove(&node);
            }
        }
    }
}
