//! The room that a HeroPolicy has: under its heroes' pods, kept for those that are missing, and spare.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::HeroPlan;
use crate::engine::Engine;
use crate::engine::state::{
    Allocation, HeroNodeUse, HeroPodCounts, NodeId, NodePattern, Owner, PODS, PolicyRoom, Reservation, Room, Rooms,
    State,
};
use crate::messages::HeroName;
use crate::model::{GangId, Name, NodeHold, NodeRules, PodId, Taint, TaintEffect, Time, Toleration, TopologyRequest};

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

pub fn open_hero_reservation(state: &mut State, policy: &Name) {
    state.heroes.entry(policy.clone()).or_default();
}

pub fn name_hero(state: &mut State, policy: &Name, name: HeroName) {
    if let Some(group) = state.heroes.get_mut(policy).filter(|group| group.name.as_ref() != Some(&name)) {
        group.name = Some(name);
        state.revision += 1;
    }
}

/// When the last of its heroes ends, if they all declare that.
pub fn heroes_end(state: &State, policy: &Name) -> Option<Time> {
    let firsts = state.heroes_of(policy).filter_map(|gang| state.allocations_of(gang).next());
    firsts.map(|first| state.declared_end(first)).reduce(|a, b| Some(a?.max(b?)))?
}

pub fn close_hero_reservation(state: &mut State, policy: &Name) {
    hold_for_hero(state, policy, &HeroPlan::default(), None, false);
    state.heroes.remove(policy);
    state.revision += 1;
}

/// Recovers what an earlier scheduler has written on the nodes.
pub fn recover_hero_reservation<'a>(
    state: &mut State,
    policy: &Name,
    size: u32,
    holds: impl Iterator<Item = (&'a Name, &'a NodeHold)>,
) {
    let Some(reservation) = state.heroes.get_mut(policy) else { return };
    (reservation.size, reservation.has_unseen_losses) = (size, true);
    for (node, hold) in holds.filter_map(|(name, hold)| Some((state.cluster.find(name)?, hold))) {
        let owner = if hold.is_spare { Owner::Spares } else { Owner::Hero };
        state.reservations.covers_mut(owner(policy.clone())).insert(node, state.catalog.room(&hold.room));
    }
}

pub fn knows_pattern(state: &State, policy: &Name) -> bool {
    state.heroes.get(policy).is_some_and(|reservation| reservation.pattern.is_some())
}

/// For a hero that ran before this scheduler did. Bound pods keep no rules, so without a template's, a node will
/// do that is tainted like the hero's.
pub fn recover_pattern(
    state: &mut State,
    gang: GangId,
    rules: Option<&NodeRules>,
    topology_request: Option<TopologyRequest>,
) {
    let allocations = state.allocations_of(gang);
    let Some(largest) = allocations.max_by_key(|allocation| allocation.load.request.accelerators()) else { return };
    let rules = rules.cloned().unwrap_or_else(|| {
        let taints = state.cluster[largest.node].node.iter().flat_map(|node| node.at_its_best().taints);
        let tolerations =
            taints.map(|taint| Toleration { key: Some(taint.key), value: Some(taint.value), effect: None });
        NodeRules { tolerations: tolerations.collect(), ..NodeRules::default() }
    });
    let rules = Arc::new(
        largest.charge.as_ref().and_then(|charge| state.quotas.apply_flavors(charge, &rules)).unwrap_or(rules),
    );
    if let Some(reservation) = state.hero_of(Some(gang)).cloned().and_then(|policy| state.heroes.get_mut(&policy)) {
        reservation.pattern = Some(NodePattern { rules, topology_request });
    }
}

/// The node controller withholds `NoExecute` when so many nodes are silent that the fault is likely its own.
pub fn is_taint_evicted(state: &State, pod: PodId) -> bool {
    let drives_pods_off = |taint: &Taint| {
        taint.effect == TaintEffect::NoExecute
            && matches!(taint.key.as_str(), "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
    };
    let node = state.allocations.of_pod(pod).and_then(|allocation| state.cluster[allocation.node].node.as_ref());
    node.is_some_and(|node| node.taints.iter().any(drives_pods_off))
}

/// Those of the policy's heroes.
pub fn pods_on_failed_nodes(state: &State, policy: &Name) -> Vec<PodId> {
    let pods =
        state.heroes_of(policy).flat_map(|gang| state.allocations_of(gang)).filter_map(|allocation| allocation.pod);
    pods.filter(|&pod| is_taint_evicted(state, pod)).collect()
}

/// The pod's room need not be kept when it has gone.
pub fn release_hero_pod(state: &mut State, pod: PodId) {
    let Some(&Allocation { gang, node, ref load, .. }) = state.allocations.of_pod(pod) else { return };
    let Some(policy) = state.hero_of(gang).cloned() else { return };
    let home = state.heroes.get_mut(&policy).and_then(|reservation| reservation.homes.get_mut(&node));
    for room in state.reservations.covers_mut(Owner::Hero(policy.clone())).get_mut(&node).into_iter().chain(home) {
        *room = room.beyond(&load.request.iter().collect());
    }
    keep_fewer(state, &policy, 1);
}

/// Room is kept for so many pods fewer.
pub fn keep_fewer(state: &mut State, policy: &Name, pods: u32) {
    if let Some(reservation) = state.heroes.get_mut(policy) {
        reservation.size = reservation.size.saturating_sub(pods);
    }
}

/// Whether anything has happened to its heroes or its nodes since the last call.
pub fn take_hero_changed(state: &mut State, policy: &Name) -> bool {
    state.heroes.get_mut(policy).is_some_and(|reservation| std::mem::take(&mut reservation.has_changed))
}

/// In the order of their ranks.
pub fn waiting_heroes(engine: &Engine, policy: &Name) -> Vec<GangId> {
    let mut gangs: Vec<_> =
        engine.state.heroes.get(policy).into_iter().flat_map(|group| group.waiting.iter().copied()).collect();
    gangs.sort_by_key(|&gang| engine.pending.request_of(gang).map(|request| request.rank));
    gangs
}

/// Unless it `keeps_missing`, the room of pods that are gone is given up.
pub fn hero_pod_counts(state: &mut State, policy: &Name, keeps_missing: bool) -> HeroPodCounts {
    let present = pods_in(state.hero_node_use(policy).values().map(|node_use| &node_use.staying));
    let Some(reservation) = state.heroes.get_mut(policy) else { return HeroPodCounts::default() };
    reservation.size = if keeps_missing { reservation.size.max(present) } else { present };
    reservation.pattern.take_if(|_| reservation.size == 0);
    reservation.has_unseen_losses &= present < reservation.size;
    HeroPodCounts { present, size: reservation.size }
}

/// Keeps the plan's room from others. Work that ends by `until` may fill it. Preemptible work may fill that, and
/// the spares, if it `lends`.
pub fn hold_for_hero(state: &mut State, policy: &Name, plan: &HeroPlan, until: Option<Time>, lends: bool) {
    let node_use = state.hero_node_use(policy);
    let Some(group) = state.heroes.get_mut(policy) else { return };
    if pods_in(node_use.values().map(|used| &used.staying)) >= group.size {
        group.homes.clear();
    }
    for (&node, used) in &node_use {
        let most = group.homes.entry(node).or_default();
        most.add_room(&used.all.beyond(most).positive().collect(), 1);
    }
    group.homes.retain(|node, _| plan.member_rooms.contains_key(node));
    let (old, new) =
        (state.reservations.of_policy(policy), PolicyRoom { members: &plan.member_rooms, spares: &plan.spares });
    if old != new {
        state.reservations.invalidate_on(|node| new.has(node));
    }
    let idle = |(&node, room): (&NodeId, &Room)| {
        let Some(used) = node_use.get(&node) else { return (node, room.clone()) };
        let mut idle = room.beyond(&used.all);
        idle.add_devices(room.devices());
        (node, idle)
    };
    let idle = new.members.iter().map(idle).filter(|(_, room)| !room.is_empty()).collect();
    let keep = |rooms, covers: &Rooms, lends| Reservation {
        rooms,
        covers: covers.clone(),
        until,
        lends,
        ..Reservation::default()
    };
    state.reserve(Owner::Hero(policy.clone()), keep(idle, new.members, lends && until.is_some()));
    state.reserve(Owner::Spares(policy.clone()), keep(new.spares.clone(), new.spares, lends));
}

/// The plan's cuts are in force from now on.
pub fn note_taken(state: &mut State, policy: &Name, plan: &HeroPlan) {
    if let Some(reservation) = state.heroes.get_mut(policy) {
        reservation.taken = plan.take.clone();
    }
}

/// What its nodes should say. One that `is_tainted` stays so until a pod of the hero's is placed there.
pub fn node_holds(
    state: &State,
    policy: &Name,
    plan: &Name,
    is_tainted: impl Fn(&Name) -> bool,
) -> BTreeMap<Name, NodeHold> {
    let (node_use, PolicyRoom { members, spares }) =
        (state.hero_node_use(policy), state.reservations.of_policy(policy));
    let rooms = [(members, false), (spares, true)].into_iter();
    let rooms = rooms.flat_map(|(rooms, is_spare)| rooms.iter().map(move |(&node, room)| (node, room, is_spare)));
    let hold = |(node, room, is_spare): (NodeId, &Room, bool)| {
        let name = &state.cluster[node].name;
        let is_unused = |node_use: &HeroNodeUse| node_use.staying.is_empty() || !node_use.has_pod && is_tainted(name);
        let room = state.catalog.resources(room);
        let is_tainted = node_use.get(&node).is_none_or(is_unused);
        (name.clone(), NodeHold { plan: plan.clone(), is_spare, room, is_tainted, ..NodeHold::default() })
    };
    rooms.map(hold).collect()
}

/// How long to wait before planning again for no reason of the hero's own.
pub fn pause_between_plans(state: &State) -> Duration {
    let allocations = state.allocations.len().max(state.cluster.slots()).saturating_sub(256);
    Duration::from_micros(250) * allocations as u32
}
