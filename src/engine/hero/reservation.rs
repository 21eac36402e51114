//! The room that a HeroPolicy has: under its heroes' pods, kept for those that are missing, and spare.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{HeroPlan, HeroVictim};
use crate::engine::Engine;
use crate::engine::state::amounts::{PODS, Room};
use crate::engine::state::cluster::NodeId;
use crate::engine::state::reservations::{Reservation, ReservationOwner, Rooms};
use crate::model::{
    GangId, HeroRole, Name, Node, NodeHold, NodeRules, PodId, Taint, TaintEffect, Time, Toleration, TopologyRequest,
};

#[derive(Clone, Default)]
pub struct HeroReservation {
    /// How reasons speak of it.
    words: String,
    /// Its heroes, with allocations or without.
    pub gangs: BTreeSet<GangId>,
    /// Those in line, pending heroes too.
    pub waiting: BTreeSet<GangId>,
    pub(super) member_rooms: Rooms,
    pub(super) spares: Rooms,
    /// The nodes where its missing pods would have been. Others may be kept for its next hero, or after a restart be
    /// those of pods that succeeded.
    pub(super) homes: BTreeSet<NodeId>,
    /// For how many pods it keeps room: the most that its heroes have had, less those that succeeded.
    pub(super) size: u32,
    pub(super) pattern: Option<NodePattern>,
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

/// In pods.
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
    has_pod: bool,
}

impl HeroReservation {
    pub fn has(&self, node: NodeId) -> bool {
        self.member_rooms.contains_key(&node) || self.spares.contains_key(&node)
    }
}

pub fn pods_in<'a>(rooms: impl IntoIterator<Item = &'a Room>) -> u32 {
    rooms.into_iter().map(|room| u32::try_from(room.get(PODS)).unwrap_or(0)).fold(0, u32::saturating_add)
}

pub fn sum<'a>(rooms: impl IntoIterator<Item = &'a Room>) -> Room {
    let mut sum = Room::default();
    for room in rooms {
        sum.add_room(room, 1);
    }
    sum
}

impl Engine {
    pub fn open_hero_reservation(&mut self, policy: &Name) {
        self.hero_reservations.entry(policy.clone()).or_default();
    }

    pub fn describe_hero_reservation(&mut self, policy: &Name, words: String) {
        if let Some(reservation) =
            self.hero_reservations.get_mut(policy).filter(|reservation| reservation.words != words)
        {
            reservation.words = words;
            self.revision += 1;
        }
    }

    /// When the last of its heroes ends, if they all declare that.
    pub fn heroes_end(&self, policy: &Name) -> Option<Time> {
        let firsts = self.heroes(policy).filter_map(|gang| self.admitted_gangs.all[gang].allocations.first());
        firsts.map(|&allocation| self.declared_end(&self.allocations[allocation])).reduce(|a, b| Some(a?.max(b?)))?
    }

    pub fn close_hero_reservation(&mut self, policy: &Name) {
        self.hold_for_hero(policy, &HeroPlan::default(), None, false);
        self.hero_reservations.remove(policy);
        self.revision += 1;
    }

    /// Recovers what an earlier scheduler has written on the nodes.
    pub fn recover_hero_reservation<'a>(
        &mut self,
        policy: &Name,
        size: u32,
        holds: impl Iterator<Item = (&'a Name, &'a NodeHold)>,
    ) {
        let Some(reservation) = self.hero_reservations.get_mut(policy) else { return };
        reservation.size = size;
        for (node, hold) in holds.filter_map(|(name, hold)| Some((self.cluster.find(name)?, hold))) {
            let rooms = if hold.is_spare { &mut reservation.spares } else { &mut reservation.member_rooms };
            rooms.insert(node, self.catalog.room(&hold.room));
            reservation.homes.extend(hold.is_tainted.then_some(node));
        }
    }

    pub fn knows_pattern(&self, policy: &Name) -> bool {
        self.hero_reservations.get(policy).is_some_and(|reservation| reservation.pattern.is_some())
    }

    /// For a hero that ran before this scheduler did. Bound pods keep no rules, so without a template's, a node will
    /// do that is tainted like the hero's.
    pub fn recover_pattern(
        &mut self,
        gang: GangId,
        rules: Option<&NodeRules>,
        topology_request: Option<TopologyRequest>,
    ) {
        let allocations = self
            .admitted_gangs
            .get(gang)
            .into_iter()
            .flat_map(|admitted_gang| &admitted_gang.allocations)
            .map(|&allocation| &self.allocations[allocation]);
        let Some(largest) = allocations.max_by_key(|allocation| allocation.load.request.accelerators()) else { return };
        let rules = rules.cloned().unwrap_or_else(|| {
            let taints = self.cluster[largest.node].node.iter().flat_map(|node| node.at_its_best().taints);
            let tolerations =
                taints.map(|taint| Toleration { key: Some(taint.key), value: Some(taint.value), effect: None });
            NodeRules { tolerations: tolerations.collect(), ..NodeRules::default() }
        });
        let rules = Arc::new(
            largest.charge.as_ref().and_then(|charge| self.quotas.apply_flavors(charge, &rules)).unwrap_or(rules),
        );
        if let Some(reservation) =
            self.hero_of(Some(gang)).cloned().and_then(|policy| self.hero_reservations.get_mut(&policy))
        {
            reservation.pattern = Some(NodePattern { rules, topology_request });
        }
    }

    pub fn hero_of(&self, gang: Option<GangId>) -> Option<&Name> {
        self.admitted_gangs.get(gang?)?.terms.as_ref()?.hero.as_ref()
    }

    pub(in crate::engine) fn note_hero(&mut self, gang: GangId, old: Option<&Name>, new: Option<&Name>) {
        for (policy, belongs) in [(old, false), (new, true)] {
            if let Some(reservation) = policy.and_then(|policy| self.hero_reservations.get_mut(policy)) {
                if belongs {
                    reservation.gangs.insert(gang)
                } else {
                    reservation.gangs.remove(&gang)
                };
                reservation.has_changed = true;
            }
        }
    }

    pub(in crate::engine) fn note_pending_hero(&mut self, gang: GangId, hero_role: &HeroRole, waits: bool) {
        if let Some(reservation) = hero_role.policy().and_then(|policy| self.hero_reservations.get_mut(policy)) {
            if waits {
                reservation.waiting.insert(gang)
            } else {
                reservation.waiting.remove(&gang)
            };
            reservation.has_changed = true;
        }
    }

    pub(in crate::engine) fn note_node_for_heroes(&mut self, node: NodeId) {
        let gangs: Vec<GangId> = self
            .allocations
            .allocations_on(node)
            .iter()
            .filter_map(|&allocation| self.allocations[allocation].gang)
            .collect();
        for reservation in self.hero_reservations.values_mut() {
            // A node that has failed is no longer reserved, though a pod may be stuck there.
            reservation.has_changed |=
                reservation.has(node) || gangs.iter().any(|gang| reservation.gangs.contains(gang));
            if self.cluster[node].node.is_none() {
                drop((reservation.member_rooms.remove(&node), reservation.spares.remove(&node)));
            }
        }
    }

    /// Whether the pod has an allocation, and is not shutting down.
    pub fn is_staying(&self, pod: PodId) -> bool {
        self.allocations.allocation_of(pod).is_some_and(|allocation| self.allocations[allocation].leaves_by.is_none())
    }

    /// The node controller withholds `NoExecute` when so many nodes are silent that the fault is likely its own.
    pub fn is_on_failed_node(&self, pod: PodId) -> bool {
        let drives_pods_off = |taint: &Taint| {
            taint.effect == TaintEffect::NoExecute
                && matches!(taint.key.as_str(), "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
        };
        let node = self
            .allocations
            .allocation_of(pod)
            .and_then(|allocation| self.cluster[self.allocations[allocation].node].node.as_ref());
        node.is_some_and(|node| node.taints.iter().any(drives_pods_off))
    }

    /// Those of the policy's heroes.
    pub fn pods_on_failed_nodes(&self, policy: &Name) -> Vec<PodId> {
        let allocations = self.heroes(policy).flat_map(|gang| &self.admitted_gangs.all[gang].allocations);
        allocations
            .filter_map(|&allocation| self.allocations[allocation].pod)
            .filter(|&pod| self.is_on_failed_node(pod))
            .collect()
    }

    /// The pod's room need not be kept when it has gone.
    pub fn release_hero_reservation(&mut self, pod: PodId) {
        let Some(allocation) = self.allocations.allocation_of(pod).map(|allocation| &self.allocations[allocation])
        else {
            return;
        };
        let Some(reservation) =
            self.hero_of(allocation.gang).cloned().and_then(|policy| self.hero_reservations.get_mut(&policy))
        else {
            return;
        };
        reservation.size = reservation.size.saturating_sub(1);
        if let Some(claim) = reservation.member_rooms.get_mut(&allocation.node) {
            *claim = claim.beyond(&allocation.load.request.iter().collect());
        }
    }

    /// Room is kept for so many pods fewer.
    pub fn give_up(&mut self, policy: &Name, pods: u32) {
        if let Some(reservation) = self.hero_reservations.get_mut(policy) {
            reservation.size = reservation.size.saturating_sub(pods);
        }
    }

    /// Whether anything has happened to its heroes or its nodes since the last call.
    pub fn take_hero_changed(&mut self, policy: &Name) -> bool {
        self.hero_reservations.get_mut(policy).is_some_and(|reservation| std::mem::take(&mut reservation.has_changed))
    }

    pub fn heroes(&self, policy: &Name) -> impl Iterator<Item = GangId> + use<'_> {
        self.hero_reservations.get(policy).into_iter().flat_map(|reservation| &reservation.gangs).copied()
    }

    pub fn policy_of_waiting(&self, gang: GangId) -> Option<&Name> {
        self.scheduling_queue.get(gang)?.request.hero_role.policy()
    }

    /// Whether the waiting gang may take room from others.
    pub fn preempts(&self, gang: GangId) -> bool {
        self.scheduling_queue.get(gang).is_some_and(|waiting| waiting.request.preempts)
    }

    /// In the order of their ranks.
    pub fn waiting_heroes(&self, policy: &Name) -> Vec<GangId> {
        let mut gangs: Vec<GangId> = self
            .hero_reservations
            .get(policy)
            .into_iter()
            .flat_map(|reservation| &reservation.waiting)
            .copied()
            .collect();
        gangs.sort_by_key(|&gang| self.scheduling_queue.get(gang).map(|waiting| waiting.request.rank));
        gangs
    }

    /// Unless it `keeps_missing`, the room of pods that are gone is given up.
    pub fn hero_pod_counts(&mut self, policy: &Name, keeps_missing: bool) -> HeroPodCounts {
        let present = pods_in(self.hero_node_use(policy).values().map(|node_use| &node_use.staying));
        let Some(reservation) = self.hero_reservations.get_mut(policy) else { return HeroPodCounts::default() };
        reservation.size = if keeps_missing { reservation.size.max(present) } else { present };
        reservation.pattern.take_if(|_| reservation.size == 0);
        HeroPodCounts { present, size: reservation.size }
    }

    pub(super) fn hero_node_use(&self, policy: &Name) -> BTreeMap<NodeId, HeroNodeUse> {
        let mut nodes = BTreeMap::<NodeId, HeroNodeUse>::new();
        for allocation in self
            .heroes(policy)
            .flat_map(|gang| &self.admitted_gangs.all[gang].allocations)
            .map(|&allocation| &self.allocations[allocation])
        {
            let node = allocation.node;
            let request = &allocation.load.request;
            if allocation.removals == 0 {
                let node_use = nodes.entry(node).or_default();
                node_use.all.add(request, 1);
                node_use.has_pod |= allocation.pod.is_some();
                if allocation.leaves_by.is_none() && self.cluster[node].node.as_deref().is_some_and(Node::is_up) {
                    node_use.staying.add(request, 1);
                }
            }
        }
        nodes
    }

    pub(in crate::engine) fn rooms_in_heroes_use(&self) -> Rooms {
        let mut rooms = Rooms::new();
        for (node, node_use) in self.hero_reservations.keys().flat_map(|policy| self.hero_node_use(policy)) {
            rooms.entry(node).or_default().add_room(&node_use.all, 1);
        }
        rooms
    }

    pub(in crate::engine) fn heroes_in_words<'a>(&self, policies: impl IntoIterator<Item = &'a Name>) -> String {
        let policies: BTreeSet<&Name> = policies.into_iter().collect();
        let hero_reservations = policies
            .into_iter()
            .filter_map(|policy| self.hero_reservations.get(policy))
            .filter(|reservation| !reservation.member_rooms.is_empty());
        let words: Vec<&str> = hero_reservations.take(3).map(|reservation| reservation.words.as_str()).collect();
        if words.is_empty() { "a hero".into() } else { words.join(" and ") }
    }

    /// Keeps the plan's room from others. Work that ends by `until` may fill it. Preemptible work may fill that, and
    /// the spares, if it `lends`.
    pub fn hold_for_hero(&mut self, policy: &Name, plan: &HeroPlan, until: Option<Time>, lends: bool) {
        let node_use = self.hero_node_use(policy);
        let Some(reservation) = self.hero_reservations.get_mut(policy) else { return };
        let has_moved = (&reservation.member_rooms, &reservation.spares) != (&plan.member_rooms, &plan.spares);
        reservation.member_rooms = plan.member_rooms.clone();
        reservation.spares = plan.spares.clone();
        reservation.homes.extend(node_use.keys());
        reservation.homes.retain(|node| plan.member_rooms.contains_key(node));
        let idle = |(&node, claim): (&NodeId, &Room)| {
            (node, node_use.get(&node).map_or(claim.clone(), |node_use| claim.beyond(&node_use.all)))
        };
        let rooms = plan.member_rooms.iter().map(idle).filter(|(_, room)| !room.is_empty()).collect();
        self.reserve(
            ReservationOwner::Hero(policy.clone()),
            Reservation { rooms, quota: None, until, lends: lends && until.is_some() },
        );
        self.reserve(
            ReservationOwner::Spares(policy.clone()),
            Reservation { rooms: plan.spares.clone(), quota: None, until, lends },
        );
        if has_moved {
            self.invalidate_reservations_on(|node| {
                plan.member_rooms.contains_key(&node) || plan.spares.contains_key(&node)
            });
        }
    }

    /// The plan's cuts are in force from now on.
    pub fn note_taken(&mut self, policy: &Name, plan: &HeroPlan) {
        if let Some(reservation) = self.hero_reservations.get_mut(policy) {
            reservation.taken = plan.take.clone();
        }
    }

    /// What its nodes should say. One that `is_tainted` stays so until a pod of the hero's is placed there.
    pub fn node_holds(
        &self,
        policy: &Name,
        plan: &Name,
        is_tainted: impl Fn(&Name) -> bool,
    ) -> BTreeMap<Name, NodeHold> {
        let (Some(reservation), node_use) = (self.hero_reservations.get(policy), self.hero_node_use(policy)) else {
            return BTreeMap::new();
        };
        let rooms = [(&reservation.member_rooms, false), (&reservation.spares, true)].into_iter();
        let rooms = rooms.flat_map(|(rooms, is_spare)| rooms.iter().map(move |(&node, room)| (node, room, is_spare)));
        let hold = |(node, room, is_spare): (NodeId, &Room, bool)| {
            let name = &self.cluster[node].name;
            let is_unused =
                |node_use: &HeroNodeUse| node_use.staying.is_empty() || !node_use.has_pod && is_tainted(name);
            let room = self.catalog.resources(room);
            let is_tainted = node_use.get(&node).is_none_or(is_unused);
            (name.clone(), NodeHold { plan: plan.clone(), is_spare, room, is_tainted, ..NodeHold::default() })
        };
        rooms.map(hold).collect()
    }

    /// Its room is counted on until that time, or until the watch gives a better one.
    pub fn preempt_for_hero(&mut self, victim: &HeroVictim, by: Time) {
        for &pod in victim.pods.iter() {
            self.set_leaving(pod, by, false);
        }
    }

    /// How long to wait before planning again for no reason of the hero's own.
    pub fn pause_between_plans(&self) -> std::time::Duration {
        let allocations = self.allocations.len().max(self.cluster.slots()).saturating_sub(256);
        std::time::Duration::from_micros(250) * allocations as u32
    }
}
