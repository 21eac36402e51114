//! Whole nodes' worth of room: for members whose node has failed, and spare.

use std::sync::Arc;

use super::donors::Donors;
use super::estate::{Pattern, pods_in, sum};
use super::plan::Draft;
use super::raid::{Pass, Raid};
use crate::engine::amounts::Room;
use crate::engine::cluster::NodeId;
use crate::engine::reserve::Rooms;
use crate::engine::tally::{Tally, Want};
use crate::model::{NodeRules, Toleration};

impl Pattern {
    pub fn any_node() -> Pattern {
        let tolerations = vec![Toleration { key: None, value: None, effect: None }];
        Pattern { rules: Arc::new(NodeRules { tolerations, ..NodeRules::default() }), closeness: None }
    }
}

impl Draft<'_> {
    /// Up to `count` more nodes like the hero's fullest, in its domain. Its spares come first, and then the emptiest.
    fn want(&self, raid: &mut Raid<'_>, count: impl Fn(&Room) -> u32) -> Option<Want> {
        let (claims, engine) = (self.claims(), &mut *raid.engine);
        let request = claims.values().max_by_key(|room| room.get(raid.donors.main))?.clone();
        let count = Some(count(&request)).filter(|count| *count > 0)?;
        let is_open = |node: &NodeId| {
            let is_in_service = engine.cluster[*node].node.as_ref().is_some_and(|own| own.is_in_service());
            is_in_service && !claims.contains_key(node)
        };
        let mut nodes: Vec<NodeId> = engine.cluster.nodes().map(|(node, _)| node).filter(is_open).collect();
        let filter = engine.cluster.filter(&self.pattern.rules);
        nodes.retain(|&node| filter.allows(node));
        if let Some(rule) = &self.pattern.closeness {
            nodes = engine.domains_under(rule, &claims.keys().copied().collect::<Vec<_>>(), &nodes).concat();
        }
        let estate = engine.estates.get(self.order.name)?;
        nodes.sort_by_key(|&node| (!estate.spares.contains_key(&node), !estate.has(node), engine.cluster[node].rank));
        Some(Want {
            request,
            count,
            most_per_node: 1,
            slice: 1,
            cells: nodes.into_iter().map(|node| vec![node]).collect(),
        })
    }

    /// Takes the victims that these passes allow, and gives as many of the nodes as there are.
    fn claim(&mut self, raid: &mut Raid<'_>, want: Want, passes: &[Pass]) -> Rooms {
        raid.tally = Tally::new(want, &raid.engine.cluster);
        for &pass in passes {
            raid.pass = pass;
            let units = raid.gather();
            for victim in raid.victims(&units) {
                // What the hero needs comes first. A spare that takes more of the same gang waits for the next plan.
                if self.victims.iter().all(|own| own.gang != victim.gang) {
                    self.victims.push(victim);
                }
            }
        }
        let Tally { want, .. } = &raid.tally;
        let nodes = want.nodes().filter(|&node| raid.tally.places_on(node) > 0).take(want.count as usize);
        nodes.map(|node| (node, want.request.clone())).collect()
    }

    /// A running hero gets a free node or a spare for a failed one at once, though its pod may be stuck there for long.
    /// Others than the spares' guests are evicted only for a pod that exists.
    pub fn fill_vacancies(&mut self, raid: &mut Raid<'_>) {
        let size = raid.engine.estates.get(self.order.name).map_or(0, |estate| estate.size);
        let missing = if self.seated.is_empty() { 0 } else { size.saturating_sub(self.pods()) };
        let Some(want) = self.want(raid, |request| missing.div_ceil(pods_in([request]).max(1))) else { return };
        let rooms = self.claim(raid, want, if self.order.may_evict { &[Pass::Guests] } else { &[] });
        self.give(raid.engine, rooms);
    }

    /// As many as the policy asks for and the floors leave. Preemptible gangs stay on them.
    pub fn find_spares(&mut self, raid: &mut Raid<'_>, donors: &Donors) {
        let (wanted, take) = (self.order.policy.spares, sum(self.claims().values()));
        let left: Room =
            take.positive().map(|(resource, amount)| (resource, donors.reach(resource).0 - amount)).collect();
        let Some(want) = self.want(raid, |request| left.times(request, wanted)) else { return };
        raid.is_for_spares = true;
        let estate = raid.engine.estates.get(self.order.name);
        let old = want.nodes().filter(|node| estate.is_some_and(|estate| estate.spares.contains_key(node)));
        let lodgers = old.flat_map(|node| &raid.lodgers[node.slot()]).map(|lodger| lodger.whole);
        for guest in lodgers.filter(|&unit| raid.prey[unit].is_preemptible).collect::<Vec<_>>() {
            if !raid.prey[guest].is_taken {
                raid.take(guest, true);
            }
        }
        // A crashed hero may never come back, so nobody is evicted for its spares.
        let is_alive = !self.seated.is_empty()
            || raid.engine.estates.get(self.order.name).is_some_and(|own| !own.waiting.is_empty());
        let passes = if self.order.may_evict && is_alive { &super::plan::PASSES[..] } else { &[Pass::Guests] };
        self.spares = self.claim(raid, want, passes);
        self.spares.iter().for_each(|(&node, room)| raid.engine.cluster.set_aside(node, room, 1));
    }
}
