//! Whether a hero may start, and starting it where there is room now.

use std::sync::Arc;

use super::Order;
use super::estate::{Pattern, pods_in, sum};
use crate::engine::amounts::{PODS, Room};
use crate::engine::ask::Ask;
use crate::engine::cluster::NodeId;
use crate::engine::offer::Variant;
use crate::engine::reserve::Holder;
use crate::engine::solve::Solver;
use crate::engine::{Decision, Effort, Engine, Placement};
use crate::model::{Code, GangId, IndexSet, Name, NodeRules, Reason, Urgency};

/// It outweighs all of a pod's own preferences.
const OWN_NODE: i32 = 100 * NodeRules::FULL_SCORE as i32;
const OBJECTIONS_GIVEN: usize = 3;

/// What all its members ask for.
pub fn need_of(ask: &Ask) -> Room {
    let mut need = Room::default();
    ask.batches.iter().for_each(|batch| need.add(&ask.kinds[batch.kind].load.request, batch.count.into()));
    need
}

/// Each flavor has an objection of its own. Those that are nearest to being overcome are all given.
fn join(objections: Vec<Reason>) -> Option<Reason> {
    let last = objections.iter().max_by_key(|objection| objection.code)?.clone();
    let details: IndexSet<&str> =
        objections.iter().filter(|objection| objection.code == last.code).map(|objection| &*objection.detail).collect();
    let detail = details.into_iter().take(OBJECTIONS_GIVEN).collect::<Vec<_>>().join(" Otherwise, ");
    Some(Reason { detail, ..last })
}

impl Engine {
    /// The ways to admit the gang that its policy allows, or why there is none.
    pub(super) fn hero_variants(&mut self, order: &Order<'_>, gang: GangId) -> Result<Vec<Variant>, Reason> {
        let offer = self.line.lane_of(gang).map(|lane| lane.offer.clone()).unwrap_or_default();
        let (mut variants, mut objections) = (Vec::new(), Vec::new());
        for variant in offer.variants.iter().filter(|own| !own.is_generous) {
            match self.never_fits(variant.class).or_else(|| self.objection(order, gang, variant)) {
                Some(objection) => objections.push(objection),
                None => variants.push(variant.clone()),
            }
        }
        let objection = join(objections).or_else(|| offer.obstacle.clone());
        let unknown =
            || Reason::new(Code::SearchLimit, "there are too many ways to choose its members. Make them more alike.");
        if variants.is_empty() { Err(objection.unwrap_or_else(unknown)) } else { Ok(variants) }
    }

    /// Members that take the room of missing ones are no admission.
    fn objection(&mut self, order: &Order<'_>, gang: GangId, variant: &Variant) -> Option<Reason> {
        let (ask, urgency) = (self.classes.ask(variant.class).clone(), self.line.get(gang)?.demand.rank.urgency);
        let (presence, estate) = (self.presence(order.name), self.estates.get(order.name)?);
        let (need, present) = (need_of(&ask), sum(presence.values().map(|own| &own.staying)));
        let missing = estate.size.saturating_sub(pods_in([&present])).max(self.holds(gang) as u32);
        if urgency == Urgency::Repair && need.get(PODS) <= missing.into() {
            return None;
        }
        let (take, taken) = (sum([&need, &present]), estate.taken.clone());
        self.unknown_name(order).or_else(|| self.above_ceiling(order, &need, &present)).or_else(|| {
            let donors = self.donors(order, &ask.kinds[0].shape.rules, &need);
            self.beyond_donors(order, &donors, &take).filter(|_| !taken.covers(&take))
        })
    }

    /// The policy's own reservations, and those of starving gangs, which give way to it.
    pub(super) fn open_to_hero(&self, policy: &Name) -> Vec<Holder> {
        self.reserves
            .starving()
            .cloned()
            .chain([Holder::Hero(policy.clone()), Holder::Spares(policy.clone())])
            .collect()
    }

    /// Runs `solve` on the policy's own nodes, and then on all, with its own preferred and its spares next. Best of
    /// all are those `held` for the gang, since the policy may be clearing others for its next hero.
    pub(super) fn at_home_first<T>(
        &mut self,
        policy: &Name,
        held: &[NodeId],
        mut solve: impl FnMut(&mut Self, &dyn Fn(&mut Solver<'_>)) -> Option<T>,
    ) -> Option<T> {
        let mut bonuses = vec![0; self.cluster.slots()];
        let estate = self.estates.get(policy)?;
        estate.spares.keys().for_each(|node| bonuses[node.slot()] = OWN_NODE);
        estate.claims.keys().for_each(|node| bonuses[node.slot()] = 2 * OWN_NODE);
        held.iter().for_each(|node| bonuses[node.slot()] = 3 * OWN_NODE);
        if estate.claims.is_empty() && estate.spares.is_empty() {
            return solve(self, &|_| ());
        }
        let bonus = |node: NodeId| bonuses.get(node.slot()).copied();
        solve(self, &|solver| solver.bias(|node| bonus(node).filter(|own| *own > 0)))
            .or_else(|| solve(self, &|solver| solver.bias(bonus)))
    }

    /// Places the gang if it is allowed, and needs nobody to leave.
    pub fn start_hero(&mut self, order: &Order<'_>, gang: GangId) -> Option<Placement> {
        if self.is_ask_outdated(gang) {
            self.enlist_again(gang);
        }
        let mut holders = self.open_to_hero(order.name);
        // Members above the minimum would use up the spares, and others would be evicted to refill them.
        let is_elastic = self.line.get(gang)?.demand.rank.elastic;
        holders.retain(|holder| !is_elastic || !matches!(holder, Holder::Spares(_)));
        let held: Vec<NodeId> = self.tenants.holds(gang).iter().map(|&seat| self.residents[seat].seat.node).collect();
        let grant = self.as_seen_by(gang, |engine| {
            let variants = engine.hero_variants(order, gang).ok()?;
            let mut closed = Vec::new();
            for variant in &variants {
                let ask = engine.classes.ask(variant.class).clone();
                closed.push(engine.donors(order, &ask.kinds[0].shape.rules, &need_of(&ask)).closed);
            }
            engine.with_opened(&holders, |engine| {
                engine.at_home_first(order.name, &held, |engine, prepare| {
                    variants.iter().zip(&closed).find_map(|(variant, closed)| {
                        engine.with_set_aside(closed, 1, |engine| {
                            engine.solve_with(variant, &mut Effort::default(), prepare).ok()
                        })
                    })
                })
            })
        })?;
        let (ask, nodes) = (self.classes.ask(grant.variant.class).clone(), grant.spots.iter().map(|spot| spot.node));
        let nodes: crate::model::HashSet<NodeId> = nodes.collect();
        self.doubt_holds_on(|node| nodes.contains(&node));
        self.note_pattern(order.name, &ask);
        match self.hand_out(gang, grant, false)? {
            Decision::Place(placement) => Some(placement),
            Decision::Preempt(_) | Decision::Confirm(..) => None,
        }
    }

    pub(super) fn pattern_of(&mut self, ask: &Arc<Ask>) -> Pattern {
        Pattern { rules: ask.kinds[0].shape.rules.clone(), closeness: self.outline(ask).bound.map(|(rule, _)| rule) }
    }

    /// The largest gang says what a spare must be like.
    fn note_pattern(&mut self, policy: &Name, ask: &Arc<Ask>) {
        if self.estates.get(policy).is_some_and(|own| own.pattern.is_none() || 2 * ask.pods() > own.size) {
            let pattern = self.pattern_of(ask);
            self.estates.get_mut(policy).into_iter().for_each(|estate| estate.pattern = Some(pattern.clone()));
        }
    }
}
