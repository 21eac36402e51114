//! A HeroPolicy's estate, which is the room that it has: under its heroes' pods, kept for those that are missing, and spare.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{HeroPlan, HeroVictim};
use crate::engine::Engine;
use crate::engine::amounts::{PODS, Room};
use crate::engine::cluster::NodeId;
use crate::engine::reserve::{Holder, Reservation, Rooms};
use crate::model::{
    Calling, Closeness, GangId, Name, Node, NodeHold, NodeRules, PodId, Taint, TaintEffect, Time, Toleration,
};

#[derive(Clone, Default)]
pub struct Estate {
    /// How reasons speak of it.
    words: String,
    /// Its heroes, with seats or without.
    pub gangs: BTreeSet<GangId>,
    /// Those in line, aspirants too.
    pub waiting: BTreeSet<GangId>,
    pub(super) claims: Rooms,
    pub(super) spares: Rooms,
    /// The nodes where its missing pods would have been. Others may be claimed for its next hero, or after a restart be
    /// those of pods that succeeded.
    pub(super) homes: BTreeSet<NodeId>,
    /// For how many pods it keeps room: the most that its heroes have had, less those that succeeded.
    pub(super) size: u32,
    pub(super) pattern: Option<Pattern>,
    /// What its donors' cuts stand for.
    pub taken: Room,
    pub has_news: bool,
}

/// What a node must be like to take a member.
#[derive(Clone)]
pub struct Pattern {
    pub rules: Arc<NodeRules>,
    /// A rule that keeps all members in one domain.
    pub closeness: Option<Closeness>,
}

/// In pods.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Strength {
    pub present: u32,
    pub size: u32,
}

/// What a policy's heroes have on one node.
#[derive(Default)]
pub struct Presence {
    pub all: Room,
    /// Without what is shutting down. On a node that is down, nothing.
    pub staying: Room,
    has_pod: bool,
}

impl Estate {
    pub fn has(&self, node: NodeId) -> bool {
        self.claims.contains_key(&node) || self.spares.contains_key(&node)
    }
}

pub fn pods_in<'a>(rooms: impl IntoIterator<Item = &'a Room>) -> u32 {
    rooms.into_iter().map(|room| u32::try_from(room.get(PODS)).unwrap_or(0)).fold(0, u32::saturating_add)
}

pub fn sum<'a>(rooms: impl IntoIterator<Item = &'a Room>) -> Room {
    let mut sum = Room::default();
    rooms.into_iter().for_each(|room| sum.add_room(room, 1));
    sum
}

impl Engine {
    pub fn open_estate(&mut self, policy: &Name) {
        self.estates.entry(policy.clone()).or_default();
    }

    pub fn describe_estate(&mut self, policy: &Name, words: String) {
        if let Some(estate) = self.estates.get_mut(policy).filter(|estate| estate.words != words) {
            estate.words = words;
            self.revision += 1;
        }
    }

    /// When the last of its heroes ends, if they all declare that.
    pub fn heroes_end(&self, policy: &Name) -> Option<Time> {
        let firsts = self.heroes(policy).filter_map(|gang| self.tenants.all[gang].seats.first());
        firsts.map(|&seat| self.declared_end(&self.residents[seat])).reduce(|a, b| Some(a?.max(b?)))?
    }

    pub fn close_estate(&mut self, policy: &Name) {
        self.hold_for_hero(policy, &HeroPlan::default(), None, false);
        self.estates.remove(policy);
        self.revision += 1;
    }

    /// Takes up what an earlier scheduler has written on the nodes.
    pub fn recall_estate<'a>(
        &mut self,
        policy: &Name,
        size: u32,
        holds: impl Iterator<Item = (&'a Name, &'a NodeHold)>,
    ) {
        let Some(estate) = self.estates.get_mut(policy) else { return };
        estate.size = size;
        for (node, hold) in holds.filter_map(|(name, hold)| Some((self.cluster.find(name)?, hold))) {
            let rooms = if hold.is_spare { &mut estate.spares } else { &mut estate.claims };
            rooms.insert(node, self.catalog.room(&hold.room));
            estate.homes.extend(hold.is_tainted.then_some(node));
        }
    }

    pub fn knows_pattern(&self, policy: &Name) -> bool {
        self.estates.get(policy).is_some_and(|estate| estate.pattern.is_some())
    }

    /// For a hero that ran before this scheduler did. Bound pods keep no rules, so without a template's, a node will
    /// do that is tainted like the hero's.
    pub fn recall_pattern(&mut self, gang: GangId, rules: Option<&NodeRules>, closeness: Option<Closeness>) {
        let seats =
            self.tenants.get(gang).into_iter().flat_map(|tenant| &tenant.seats).map(|&seat| &self.residents[seat]);
        let Some(largest) = seats.max_by_key(|own| own.seat.load.request.accelerators()) else { return };
        let rules = rules.cloned().unwrap_or_else(|| {
            let taints = self.cluster[largest.seat.node].node.iter().flat_map(|node| node.at_its_best().taints);
            let tolerations = taints.map(|own| Toleration { key: Some(own.key), value: Some(own.value), effect: None });
            NodeRules { tolerations: tolerations.collect(), ..NodeRules::default() }
        });
        let rules = Arc::new(largest.bill.as_ref().and_then(|bill| self.quotas.dress(bill, &rules)).unwrap_or(rules));
        if let Some(estate) = self.hero_of(Some(gang)).cloned().and_then(|policy| self.estates.get_mut(&policy)) {
            estate.pattern = Some(Pattern { rules, closeness });
        }
    }

    pub fn hero_of(&self, gang: Option<GangId>) -> Option<&Name> {
        self.tenants.get(gang?)?.terms.as_ref()?.hero.as_ref()
    }

    pub(in crate::engine) fn note_hero(&mut self, gang: GangId, old: Option<&Name>, new: Option<&Name>) {
        for (policy, belongs) in [(old, false), (new, true)] {
            if let Some(estate) = policy.and_then(|policy| self.estates.get_mut(policy)) {
                if belongs {
                    estate.gangs.insert(gang)
                } else {
                    estate.gangs.remove(&gang)
                };
                estate.has_news = true;
            }
        }
    }

    pub(in crate::engine) fn note_aspirant(&mut self, gang: GangId, calling: &Calling, waits: bool) {
        if let Some(estate) = calling.policy().and_then(|policy| self.estates.get_mut(policy)) {
            if waits {
                estate.waiting.insert(gang)
            } else {
                estate.waiting.remove(&gang)
            };
            estate.has_news = true;
        }
    }

    pub(in crate::engine) fn note_node_for_heroes(&mut self, node: NodeId) {
        let gangs: Vec<GangId> =
            self.residents.seats_on(node).iter().filter_map(|&seat| self.residents[seat].gang).collect();
        for estate in self.estates.values_mut() {
            // A node that has failed is no longer the estate's, though a pod may be stuck there.
            estate.has_news |= estate.has(node) || gangs.iter().any(|gang| estate.gangs.contains(gang));
            if self.cluster[node].node.is_none() {
                drop((estate.claims.remove(&node), estate.spares.remove(&node)));
            }
        }
    }

    /// Whether the pod has a seat, and is not shutting down.
    pub fn is_staying(&self, pod: PodId) -> bool {
        self.residents.seat_of(pod).is_some_and(|seat| self.residents[seat].leaves_by.is_none())
    }

    /// The node controller withholds `NoExecute` when so many nodes are silent that the fault is likely its own.
    pub fn is_on_failed_node(&self, pod: PodId) -> bool {
        let drives_pods_off = |taint: &Taint| {
            taint.effect == TaintEffect::NoExecute
                && matches!(taint.key.as_str(), "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
        };
        let node =
            self.residents.seat_of(pod).and_then(|seat| self.cluster[self.residents[seat].seat.node].node.as_ref());
        node.is_some_and(|node| node.taints.iter().any(drives_pods_off))
    }

    /// Those of the policy's heroes.
    pub fn pods_on_failed_nodes(&self, policy: &Name) -> Vec<PodId> {
        let seats = self.heroes(policy).flat_map(|gang| &self.tenants.all[gang].seats);
        seats.filter_map(|&seat| self.residents[seat].pod).filter(|&pod| self.is_on_failed_node(pod)).collect()
    }

    /// The pod's room need not be kept when it has gone.
    pub fn discharge(&mut self, pod: PodId) {
        let Some(resident) = self.residents.seat_of(pod).map(|seat| &self.residents[seat]) else { return };
        let Some(estate) = self.hero_of(resident.gang).cloned().and_then(|own| self.estates.get_mut(&own)) else {
            return;
        };
        estate.size = estate.size.saturating_sub(1);
        if let Some(claim) = estate.claims.get_mut(&resident.seat.node) {
            *claim = claim.beyond(&resident.seat.load.request.iter().collect());
        }
    }

    /// Room is kept for so many pods fewer.
    pub fn give_up(&mut self, policy: &Name, pods: u32) {
        self.estates.get_mut(policy).into_iter().for_each(|estate| estate.size = estate.size.saturating_sub(pods));
    }

    /// Whether anything has happened to its heroes or its nodes since the last call.
    pub fn take_news(&mut self, policy: &Name) -> bool {
        self.estates.get_mut(policy).is_some_and(|estate| std::mem::take(&mut estate.has_news))
    }

    pub fn heroes(&self, policy: &Name) -> impl Iterator<Item = GangId> + use<'_> {
        self.estates.get(policy).into_iter().flat_map(|estate| &estate.gangs).copied()
    }

    pub fn policy_of_waiting(&self, gang: GangId) -> Option<&Name> {
        self.line.get(gang)?.demand.calling.policy()
    }

    /// Whether the waiting gang may take room from others.
    pub fn preempts(&self, gang: GangId) -> bool {
        self.line.get(gang).is_some_and(|waiting| waiting.demand.preempts)
    }

    /// In the order of their ranks.
    pub fn waiting_heroes(&self, policy: &Name) -> Vec<GangId> {
        let mut gangs: Vec<GangId> =
            self.estates.get(policy).into_iter().flat_map(|own| &own.waiting).copied().collect();
        gangs.sort_by_key(|&gang| self.line.get(gang).map(|waiting| waiting.demand.rank));
        gangs
    }

    /// Unless it `keeps_missing`, the room of pods that are gone is given up.
    pub fn strength(&mut self, policy: &Name, keeps_missing: bool) -> Strength {
        let present = pods_in(self.presence(policy).values().map(|own| &own.staying));
        let Some(estate) = self.estates.get_mut(policy) else { return Strength::default() };
        estate.size = if keeps_missing { estate.size.max(present) } else { present };
        estate.pattern.take_if(|_| estate.size == 0);
        Strength { present, size: estate.size }
    }

    pub(super) fn presence(&self, policy: &Name) -> BTreeMap<NodeId, Presence> {
        let mut nodes = BTreeMap::<NodeId, Presence>::new();
        for resident in
            self.heroes(policy).flat_map(|gang| &self.tenants.all[gang].seats).map(|&seat| &self.residents[seat])
        {
            let (node, request) = (resident.seat.node, &resident.seat.load.request);
            if resident.lifts == 0 {
                let own = nodes.entry(node).or_default();
                own.all.add(request, 1);
                own.has_pod |= resident.pod.is_some();
                if resident.leaves_by.is_none() && self.cluster[node].node.as_deref().is_some_and(Node::is_up) {
                    own.staying.add(request, 1);
                }
            }
        }
        nodes
    }

    pub(in crate::engine) fn rooms_in_heroes_use(&self) -> Rooms {
        let mut rooms = Rooms::new();
        for (node, own) in self.estates.keys().flat_map(|policy| self.presence(policy)) {
            rooms.entry(node).or_default().add_room(&own.all, 1);
        }
        rooms
    }

    pub(in crate::engine) fn heroes_in_words<'a>(&self, policies: impl IntoIterator<Item = &'a Name>) -> String {
        let policies: BTreeSet<&Name> = policies.into_iter().collect();
        let estates =
            policies.into_iter().filter_map(|policy| self.estates.get(policy)).filter(|own| !own.claims.is_empty());
        let words: Vec<&str> = estates.take(3).map(|estate| estate.words.as_str()).collect();
        if words.is_empty() { "a hero".into() } else { words.join(" and ") }
    }

    /// Keeps the plan's room from others. Work that ends by `until` may fill it. Preemptible work may fill that, and
    /// the spares, if it `lends`.
    pub fn hold_for_hero(&mut self, policy: &Name, plan: &HeroPlan, until: Option<Time>, lends: bool) {
        let presence = self.presence(policy);
        let Some(estate) = self.estates.get_mut(policy) else { return };
        let has_moved = (&estate.claims, &estate.spares) != (&plan.claims, &plan.spares);
        (estate.claims, estate.spares) = (plan.claims.clone(), plan.spares.clone());
        estate.homes.extend(presence.keys());
        estate.homes.retain(|node| plan.claims.contains_key(node));
        let idle = |(&node, claim): (&NodeId, &Room)| {
            (node, presence.get(&node).map_or(claim.clone(), |own| claim.beyond(&own.all)))
        };
        let rooms = plan.claims.iter().map(idle).filter(|(_, room)| !room.is_empty()).collect();
        self.reserve(
            Holder::Hero(policy.clone()),
            Reservation { rooms, quota: None, until, lends: lends && until.is_some() },
        );
        self.reserve(
            Holder::Spares(policy.clone()),
            Reservation { rooms: plan.spares.clone(), quota: None, until, lends },
        );
        if has_moved {
            self.doubt_holds_on(|node| plan.claims.contains_key(&node) || plan.spares.contains_key(&node));
        }
    }

    /// The plan's cuts are in force from now on.
    pub fn note_taken(&mut self, policy: &Name, plan: &HeroPlan) {
        self.estates.get_mut(policy).into_iter().for_each(|estate| estate.taken = plan.take.clone());
    }

    /// What its nodes should say. One that `is_tainted` stays so until a pod of the hero's is placed there.
    pub fn node_holds(
        &self,
        policy: &Name,
        plan: &Name,
        is_tainted: impl Fn(&Name) -> bool,
    ) -> BTreeMap<Name, NodeHold> {
        let (Some(estate), presence) = (self.estates.get(policy), self.presence(policy)) else {
            return BTreeMap::new();
        };
        let rooms = [(&estate.claims, false), (&estate.spares, true)].into_iter();
        let rooms = rooms.flat_map(|(rooms, is_spare)| rooms.iter().map(move |(&node, room)| (node, room, is_spare)));
        let hold = |(node, room, is_spare): (NodeId, &Room, bool)| {
            let name = &self.cluster[node].name;
            let is_unused = |own: &Presence| own.staying.is_empty() || !own.has_pod && is_tainted(name);
            let (room, is_tainted) = (self.catalog.resources(room), presence.get(&node).is_none_or(is_unused));
            (name.clone(), NodeHold { plan: plan.clone(), is_spare, room, is_tainted, ..NodeHold::default() })
        };
        rooms.map(hold).collect()
    }

    /// Its room is counted on until that time, or until the watch gives a better one.
    pub fn oust_for_hero(&mut self, victim: &HeroVictim, by: Time) {
        victim.pods.iter().for_each(|&pod| self.set_leaving(pod, by, false));
    }

    /// How long to wait before planning again for no reason of the hero's own.
    pub fn pause_between_plans(&self) -> std::time::Duration {
        let seats = self.residents.len().max(self.cluster.slots()).saturating_sub(256);
        std::time::Duration::from_micros(250) * seats as u32
    }
}
