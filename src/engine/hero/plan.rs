//! A whole plan: the waiting gang's place, the room of missing members, and the spares.

use super::cuts::Cuts;
use super::donors::Donors;
use super::estate::{Pattern, pods_in, sum};
use super::raid::{Pass, Raid};
use super::start::need_of;
use super::{HeroPlan, HeroVictim, Order};
use crate::engine::Engine;
use crate::engine::amounts::Room;
use crate::engine::cluster::NodeId;
use crate::engine::offer::Variant;
use crate::engine::reserve::Rooms;
use crate::engine::residents::SeatId;
use crate::model::{Code, GangId, Name, Reason};

pub const PASSES: [Pass; 4] = [Pass::Guests, Pass::Chosen, Pass::Polite, Pass::Anyone];

/// A plan in the making.
pub struct Draft<'a> {
    pub order: &'a Order<'a>,
    pub pattern: Pattern,
    /// What the heroes' pods have, and what they are given on top. The latter is set aside on the nodes meanwhile.
    pub seated: Rooms,
    pub given: Rooms,
    pub spares: Rooms,
    pub victims: Vec<HeroVictim>,
}

impl Draft<'_> {
    pub fn give(&mut self, engine: &mut Engine, rooms: Rooms) {
        for (node, room) in rooms {
            engine.cluster.set_aside(node, &room, 1);
            self.given.entry(node).or_default().add_room(&room, 1);
        }
    }

    pub fn claims(&self) -> Rooms {
        let mut claims = self.seated.clone();
        self.given.iter().for_each(|(&node, room)| claims.entry(node).or_default().add_room(room, 1));
        claims
    }

    pub fn pods(&self) -> u32 {
        pods_in(self.seated.values().chain(self.given.values()))
    }
}

impl Engine {
    /// A plan that places the whole gang, or what is in the way. It changes nothing.
    pub fn plan_for_hero(&mut self, order: &Order<'_>, gang: GangId) -> Result<HeroPlan, Reason> {
        self.as_seen_by(gang, |engine| {
            let variants = engine.hero_variants(order, gang)?;
            if engine.line.get(gang).is_some_and(|waiting| waiting.demand.rank.elastic) {
                let detail =
                    "a hero's members above its minimum get only idle room. Raise the minimum to evict for them.";
                return Err(Reason::new(Code::NoFit, detail));
            }
            engine.as_it_will_be(order.name, |engine| {
                let plans = variants.iter().filter_map(|variant| engine.plan_variant(order, variant));
                let plan = plans.min_by_key(|plan| {
                    (!plan.victims.is_empty(), plan.victims.iter().map(|own| own.lost).sum::<i128>())
                });
                plan.map(|plan| HeroPlan { gang: Some(gang), ..plan })
                    .ok_or_else(|| engine.blockage(order, gang, &variants[0]))
            })
        })
    }

    /// The plan for what has started, while no gang waits that could be placed.
    pub fn plan_upkeep(&mut self, order: &Order<'_>) -> HeroPlan {
        let Some(estate) = self.estates.get(order.name).filter(|estate| estate.size > 0) else {
            return HeroPlan::default();
        };
        // A hero that was gone before this scheduler came has left only its nodes to go by.
        let pattern = estate.pattern.clone().unwrap_or_else(Pattern::any_node);
        let need = sum(estate.claims.values().chain(self.presence(order.name).values().map(|own| &own.staying)));
        let donors = self.donors(order, &pattern.rules, &need);
        let mut plan = self.as_it_will_be(order.name, |engine| {
            let draft = engine.draft(order, pattern);
            engine.with_set_aside(&donors.closed, 1, |engine| {
                complete(draft, &mut Raid::new(engine, &donors, order), &donors)
            })
        });
        if plan.victims.is_empty() && order.may_evict {
            plan.victims = self.plan_claims(order, &donors);
        }
        plan
    }

    /// With the reservations open that the policy may use, and without the pods that are shutting down in time. The room
    /// of a member that is to be replaced is not coming.
    fn as_it_will_be<T>(&mut self, policy: &Name, trial: impl FnOnce(&mut Self) -> T) -> T {
        self.cluster.update_index();
        let is_coming = |seat: &SeatId| {
            let terms = self.residents[*seat].gang.and_then(|gang| self.tenants.get(gang)?.terms.as_ref());
            terms.is_none_or(|terms| terms.hero.as_ref().map_or(!terms.keeps_room, |own| own == policy))
        };
        let leaving: Vec<SeatId> = self.leaving.iter().map(|&(_, seat)| seat).filter(is_coming).collect();
        self.with_opened(&self.open_to_hero(policy), |engine| engine.with_lifted(&leaving, trial))
    }

    /// What is only held for an ordinary gang doesn't count: it may be room that another scheduler has taken since.
    fn could_keep(&self, node: NodeId, room: &Room) -> bool {
        let (slot, residents) =
            (&self.cluster[node], self.residents.seats_on(node).iter().map(|&own| &self.residents[own]));
        let mut free = slot.free.clone();
        for hold in residents.filter(|own| own.pod.is_none() && own.lifts == 0 && self.hero_of(own.gang).is_none()) {
            free.add(&hold.seat.load.request, 1);
        }
        free.covers(room) && slot.node.as_ref().is_some_and(|own| own.is_in_service())
    }

    fn draft<'a>(&self, order: &'a Order<'a>, pattern: Pattern) -> Draft<'a> {
        let seated = self.presence(order.name).into_iter().map(|(node, own)| (node, own.staying));
        let (seated, (given, spares, victims)) =
            (seated.filter(|(_, room)| !room.is_empty()).collect(), Default::default());
        Draft { order, pattern, seated, given, spares, victims }
    }

    fn plan_variant(&mut self, order: &Order<'_>, variant: &Variant) -> Option<HeroPlan> {
        let ask = self.classes.ask(variant.class).clone();
        let known =
            self.estates.get(order.name).filter(|own| 2 * ask.pods() <= own.size).and_then(|own| own.pattern.clone());
        let pattern = known.unwrap_or_else(|| self.pattern_of(&ask));
        let mut draft = self.draft(order, pattern);
        let need = sum(draft.seated.values().chain([&need_of(&ask)]));
        let (donors, outline) = (self.donors(order, &draft.pattern.rules, &need), self.outline(&ask));
        let place = |engine: &mut Engine| {
            engine.at_home_first(order.name, &[], |engine, prepare| {
                let mut solver = engine.solver(&ask);
                prepare(&mut solver);
                solver.rooms()
            })
        };
        self.with_set_aside(&donors.closed, 1, |engine| {
            let mut raid = Raid::new(engine, &donors, order);
            let (units, rooms) = place(raid.engine)
                .map(|rooms| (Vec::new(), rooms))
                .or_else(|| raid.in_passes(order, |raid| raid.search_without_guests(&ask, &outline, &place)))?;
            draft.victims = raid.victims(&units);
            draft.give(raid.engine, rooms);
            Some(complete(draft, &mut raid, &donors))
        })
    }
}

impl Raid<'_> {
    /// Leaves out the passes that add nobody.
    pub fn in_passes<T>(&mut self, order: &Order<'_>, mut search: impl FnMut(&mut Self) -> Option<T>) -> Option<T> {
        PASSES.into_iter().filter(|_| order.may_evict).find_map(|pass| {
            self.pass = pass;
            let adds_some = self.prey.iter().any(|own| own.pass == pass) || pass == Pass::Anyone && self.has_budgets();
            adds_some.then(|| search(self))?
        })
    }
}

fn complete(mut draft: Draft<'_>, raid: &mut Raid<'_>, donors: &Donors) -> HeroPlan {
    draft.keep_for_missing(raid);
    draft.fill_vacancies(raid);
    draft.find_spares(raid, donors);
    let (engine, order) = (&mut *raid.engine, draft.order);
    draft.given.iter().chain(&draft.spares).for_each(|(&node, room)| engine.cluster.set_aside(node, room, -1));

    let claims = draft.claims();
    let take = draft.with_vacancies(sum(claims.values()), engine);
    let is_alone = engine.estates.iter().all(|(name, own)| name <= order.name || own.taken.is_empty());
    let for_cuts = (!is_alone).then(|| {
        let usable = engine.empty.filter(&draft.pattern.rules).nodes().collect();
        engine.donors_of_nodes(order, usable, &take, Some(&Cuts::default()))
    });
    let (cuts, mut shares) =
        engine.cuts(order, for_cuts.as_ref().unwrap_or(donors), &claims, &draft.spares, &take).into_parts();
    let with_victims: crate::model::HashSet<_> = draft.victims.iter().map(|victim| &victim.queue).collect();
    shares.retain(|own| own.before > 0 || own.floor > 0 || with_victims.contains(&own.queue));
    HeroPlan { gang: None, victims: draft.victims, donors: shares, cuts, claims, spares: draft.spares, take }
}

impl Draft<'_> {
    /// The room of pods that are gone stays the policy's, up to its size.
    fn keep_for_missing(&mut self, raid: &mut Raid<'_>) {
        let Some(estate) = raid.engine.estates.get(self.order.name) else { return };
        let (claims, mut missing, mut kept) = (self.claims(), estate.size.saturating_sub(self.pods()), Rooms::new());
        let (mut firsts, mut others) = (Vec::new(), Vec::new());
        for (&node, old) in &estate.claims {
            let idle = claims.get(&node).map_or(old.clone(), |new| old.beyond(new));
            if raid.engine.could_keep(node, &idle) {
                if estate.homes.contains(&node) { &mut firsts } else { &mut others }.push((node, idle));
            }
        }
        for (node, idle) in firsts.into_iter().chain(others) {
            let pods = pods_in([&idle]);
            if missing > 0 && pods > 0 {
                let part = |(resource, amount): (_, i128)| {
                    (resource, amount * i128::from(pods.min(missing)) / i128::from(pods))
                };
                kept.insert(node, idle.positive().map(part).collect());
                missing = missing.saturating_sub(pods);
            }
        }
        self.give(raid.engine, kept);
    }

    /// Quota doesn't go back to the donors for the moment in which a member has no node.
    fn with_vacancies(&self, take: Room, engine: &Engine) -> Room {
        let estate =
            engine.estates.get(self.order.name).filter(|own| own.size > self.pods() && own.taken.covers(&take));
        estate.filter(|own| pods_in([&own.taken]) <= own.size).map_or(take, |own| own.taken.clone())
    }
}
