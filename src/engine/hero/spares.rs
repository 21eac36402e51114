//! Whole nodes' worth of room: for members whose node has failed, and spare.

use std::sync::Arc;

use super::candidates::{HeroSearch, Pass, victims_of};
use super::donors::Donors;
use super::gather::gather;
use super::plan::Draft;
use super::reservation::{pods_in, sum};
use crate::engine::placement::{SlotCount, SlotRequest, domains_under};
use crate::engine::state::{NodeId, NodePattern, Room, Rooms};
use crate::model::{NodeRules, Toleration};

impl NodePattern {
    pub fn any_node() -> NodePattern {
        let tolerations = vec![Toleration { key: None, value: None, effect: None }];
        NodePattern { rules: Arc::new(NodeRules { tolerations, ..NodeRules::default() }), topology_request: None }
    }
}

impl Draft<'_> {
    /// Up to `count` more nodes like the hero's fullest, in its domain. Its spares come first, and then the emptiest.
    fn want(&self, search: &mut HeroSearch<'_>, count: impl Fn(&Room) -> u32) -> Option<SlotRequest> {
        let member_rooms = self.member_rooms();
        let state = &mut *search.tx;
        let request =
            member_rooms.values().max_by_key(|room| room.get(search.policy.donors.main))?.positive().collect::<Room>();
        let count = Some(count(&request)).filter(|count| *count > 0)?;
        let is_open = |node: &NodeId| {
            let is_in_service = state.cluster[*node].node.as_ref().is_some_and(|node| node.is_in_service());
            is_in_service && !member_rooms.contains_key(node)
        };
        let mut nodes: Vec<NodeId> = state.cluster.nodes().map(|(node, _)| node).filter(is_open).collect();
        let filter = state.cluster.filter(&self.pattern.rules);
        nodes.retain(|&node| filter.allows(node));
        if let Some(rule) = &self.pattern.topology_request {
            nodes = domains_under(state, rule, &member_rooms.keys().copied().collect::<Vec<_>>(), &nodes).concat();
        }
        let room = state.reservations.of_policy(self.request.name);
        nodes.sort_by_key(|&node| (!room.spares.contains_key(&node), !room.has(node), state.cluster[node].rank));
        let cells = nodes.into_iter().map(|node| vec![node]).collect();
        Some(SlotRequest { request, count, most_per_node: 1, slice: 1, cells })
    }

    /// Takes the victims that these passes allow, and gives as many of the nodes as there are.
    fn reserve_room(&mut self, search: &mut HeroSearch<'_>, want: SlotRequest, passes: &[Pass]) -> Rooms {
        search.slot_count = SlotCount::new(want, &search.tx.cluster);
        for &pass in passes {
            search.policy.pass = pass;
            let units = gather(search);
            for victim in victims_of(search, &units) {
                // What the hero needs comes first. A spare that takes more of the same gang waits for the next plan.
                if self.victims.iter().all(|other_victim| other_victim.gang != victim.gang) {
                    self.victims.push(victim);
                }
            }
        }
        let SlotCount { want, .. } = &search.slot_count;
        let nodes = want.nodes().filter(|&node| search.slot_count.places_on(node) > 0).take(want.count as usize);
        let rooms = nodes.map(|node| (node, want.request.clone())).collect();
        self.with_devices(&mut search.tx, rooms)
    }

    /// A running hero gets a free node or a spare for a failed one at once, though its pod may be stuck there for long.
    /// Others than the spares' backfilled gangs are evicted only for a pod that exists.
    pub fn fill_vacancies(&mut self, search: &mut HeroSearch<'_>) {
        let size = search.tx.heroes.get(self.request.name).map_or(0, |reservation| reservation.size);
        let missing = if self.allocated.is_empty() { 0 } else { size.saturating_sub(self.pods()) };
        let Some(want) = self.want(search, |request| missing.div_ceil(pods_in([request]).max(1))) else { return };
        let rooms = self.reserve_room(search, want, if self.request.may_evict { &[Pass::Backfilled] } else { &[] });
        self.give(&mut search.tx, rooms);
    }

    /// As many as the policy asks for and the floors leave. Preemptible gangs stay on them.
    pub fn find_spares(&mut self, search: &mut HeroSearch<'_>, donors: &Donors) {
        let wanted = self.request.policy.spares;
        let take = sum(self.member_rooms().values());
        let left: Room =
            take.positive().map(|(resource, amount)| (resource, donors.reach(resource).0 - amount)).collect();
        let Some(want) = self.want(search, |request| left.times(request, wanted)) else { return };
        search.policy.is_for_spares = true;
        let spares = search.tx.reservations.of_policy(self.request.name).spares;
        let old = want.nodes().filter(|node| spares.contains_key(node));
        let node_victims =
            old.flat_map(|node| &search.policy.node_victims[node.slot()]).map(|node_victim| node_victim.whole);
        for backfilled in node_victims.filter(|&unit| search.policy.candidates[unit].is_preemptible).collect::<Vec<_>>()
        {
            if !search.is_taken[backfilled] {
                search.take(backfilled, true);
            }
        }
        // A crashed hero may never come back, so nobody is evicted for its spares.
        let is_awaited = search.tx.heroes.get(self.request.name).is_some_and(|group| !group.waiting.is_empty());
        let is_alive = is_awaited || !self.allocated.is_empty();
        let passes = if self.request.may_evict && is_alive { &super::plan::PASSES[..] } else { &[Pass::Backfilled] };
        self.spares = self.reserve_room(search, want, passes);
        search.tx.set_aside(&self.spares, 1);
    }
}
