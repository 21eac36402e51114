//! When the waiting gangs start, if all work runs for as long as it declares and nothing else is submitted.

use std::collections::{BTreeMap, BTreeSet};

use super::copy::{WhatIf, WhatIfDecision};
use super::generous_effort;
use crate::engine::placement::STEP_BUDGET;
use crate::engine::state::allocations::Allocation;
use crate::engine::{Effort, Engine, HeroPlan};
use crate::model::{GangId, HashMap, HashSet, Name, NoEstimate, Outlook, Start, Time};

/// What an instant costs beyond that which is counted in steps.
const STEPS_PER_INSTANT: u64 = 10_000;

pub struct Forecast {
    starts: HashMap<GangId, Start>,
    /// For the gangs that it has not reached, or that came later.
    doubt: NoEstimate,
    /// What it took, in the solver's steps.
    pub steps: u64,
    /// Of the engine, if it had to be gone through.
    pub bulk: usize,
}

impl Default for Forecast {
    fn default() -> Self {
        Forecast { starts: HashMap::default(), doubt: NoEstimate::TooFar, steps: 0, bulk: 0 }
    }
}

impl Forecast {
    /// Nodes, allocations and waiting pods. A copy of more would keep the scheduler from deciding for too long.
    pub const MAX_BULK: usize = 50_000;

    /// Whether both say one and the same thing of every gang.
    pub fn is_as_blank_as(&self, other: &Forecast) -> bool {
        self.starts.is_empty() && other.starts.is_empty() && self.doubt == other.doubt
    }

    pub fn start_of(&self, gang: GangId) -> Start {
        self.starts.get(&gang).copied().unwrap_or(Start::Unknown(self.doubt))
    }
}

/// The room that a HeroPolicy has.
pub struct HeroHold<'a> {
    pub policy: &'a Name,
    pub plan: &'a HeroPlan,
    /// When the plan's waiting hero gets it.
    pub from: Option<Time>,
    /// The end of its window.
    pub until: Option<Time>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Gang(GangId),
    /// Of a policy's notice, or its wait for the window.
    Drain(Name),
    /// Of the hero that started then.
    Hero(Name),
    Policy(Name),
}

struct Simulation<'a> {
    what_if: WhatIf<'a>,
    began: Time,
    endings: BTreeSet<(Time, Ending)>,
    /// Of the gangs that run. An eviction leaves its victim's ending behind.
    ends: HashMap<GangId, Time>,
    starts: HashMap<GangId, Start>,
    /// The play is over once these have started.
    awaited: HashSet<GangId>,
    /// Of the policies that still have room.
    plans: BTreeMap<Name, &'a HeroPlan>,
    /// The policies whose hero has started in this play. It has no allocations: the policy's hold stands for them.
    arrived: BTreeSet<Name>,
}

impl Engine {
    /// For the gangs whose places are published, as far as one step's effort goes.
    pub fn forecast_all(&self, holds: &[HeroHold<'_>]) -> Forecast {
        let bulk = match self.scheduling_queue.all().len() {
            0 => return Forecast::default(),
            gangs if gangs > Forecast::MAX_BULK => gangs,
            _ => self.bulk(),
        };
        if bulk > Forecast::MAX_BULK {
            return Forecast { doubt: NoEstimate::TooLarge, ..Forecast::default() };
        }
        let ends = self.declared_ends();
        let has_dates = !ends.is_empty() || holds.iter().any(|hero_hold| hero_hold.from.or(hero_hold.until).is_some());
        if !has_dates
            && self
                .allocations
                .iter()
                .any(|(_, allocation)| allocation.leaves_by.is_none() && self.is_undeclared(allocation))
        {
            return Forecast { doubt: NoEstimate::Undeclared, bulk, ..Forecast::default() };
        }
        let mut effort = Effort::default();
        let mut play = Simulation::new(self, ends, holds, self.first_in_each_queue(), &mut effort);
        play.run();
        if !play.is_over() {
            let doubt = play.doubt();
            play.starts.extend(play.awaited.iter().map(|&gang| (gang, Start::Unknown(doubt))));
        }
        Forecast { starts: play.starts, doubt: NoEstimate::TooFar, steps: STEP_BUDGET - effort.0, bulk }
    }

    /// For one gang, at length. Without a date, it finds out whether more declared runtimes would give one.
    pub fn forecast_one(&self, gang: GangId, holds: &[HeroHold<'_>]) -> Start {
        let mut effort = generous_effort();
        let mut play = Simulation::new(self, self.declared_ends(), holds, HashSet::from_iter([gang]), &mut effort);
        play.run();
        if let Some(start) = play.starts.get(&gang) {
            return *start;
        }
        let is_too_far = play.what_if.effort.is_spent();
        while !play.is_over() && play.has_undeclared() {
            play.end_undeclared();
            play.run();
        }
        Start::Unknown(if is_too_far {
            NoEstimate::TooFar
        } else if play.is_over() {
            NoEstimate::Undeclared
        } else {
            play.doubt()
        })
    }

    fn first_in_each_queue(&self) -> HashSet<GangId> {
        let mut queues = HashMap::<_, Vec<_>>::default();
        for class in self.scheduling_queue.classes.values() {
            let tickets = class.tickets().filter(|(rank, _)| !rank.elastic).take(Outlook::PLACES);
            queues.entry(class.key.queue).or_default().extend(tickets);
        }
        for tickets in queues.values_mut().filter(|queue| queue.len() > Outlook::PLACES) {
            tickets.select_nth_unstable(Outlook::PLACES);
            tickets.truncate(Outlook::PLACES);
        }
        queues.into_values().flatten().map(|(_, gang)| gang).collect()
    }

    /// Of the gangs that have allocations.
    fn declared_ends(&self) -> Vec<(GangId, Time)> {
        self.admitted_gangs.all.keys().filter_map(|gang| Some((gang, self.end_of(gang)?))).collect()
    }

    pub(super) fn end_of(&self, gang: GangId) -> Option<Time> {
        let allocations = &self.admitted_gangs.get(gang).filter(|_| !self.awaits_victims(gang))?.allocations;
        let staying = allocations
            .iter()
            .map(|&allocation| &self.allocations[allocation])
            .filter(|allocation| allocation.leaves_by.is_none());
        staying
            .map(|allocation| self.declared_end(allocation))
            .try_fold(None, |last, end| Some(last.max(Some(end?))))?
    }

    /// Whether it ends by itself, at a time that nobody knows.
    fn is_undeclared(&self, allocation: &Allocation) -> bool {
        let is_nomination = allocation.pod.is_none() && allocation.gang.is_some_and(|gang| self.awaits_victims(gang));
        !allocation.is_long_running && !is_nomination
    }
}

impl<'a> Simulation<'a> {
    fn new(
        origin: &'a Engine,
        ends: Vec<(GangId, Time)>,
        holds: &[HeroHold<'a>],
        awaited: HashSet<GangId>,
        effort: &'a mut Effort,
    ) -> Self {
        let of_gangs = ends.iter().map(|&(gang, end)| (end, Ending::Gang(gang)));
        let drains =
            holds.iter().filter_map(|hero_hold| Some((hero_hold.from?, Ending::Drain(hero_hold.policy.clone()))));
        let windows =
            holds.iter().filter_map(|hero_hold| Some((hero_hold.until?, Ending::Policy(hero_hold.policy.clone()))));
        let endings = of_gangs.chain(drains).chain(windows).collect();
        let mut play = Simulation {
            what_if: WhatIf::of(origin, effort),
            began: origin.now,
            endings,
            ends: ends.into_iter().collect(),
            starts: HashMap::default(),
            awaited,
            plans: holds.iter().map(|hero_hold| (hero_hold.policy.clone(), hero_hold.plan)).collect(),
            arrived: BTreeSet::new(),
        };
        // Preemptors take the room that is coming before it is free.
        play.serve();
        let leaving: Vec<_> = play.what_if.engine.leaving.iter().map(|&(_, allocation)| allocation).collect();
        for allocation in leaving {
            play.what_if.vacate(allocation);
        }
        play
    }

    fn is_over(&self) -> bool {
        self.what_if.effort.is_spent() || self.awaited.is_empty()
    }

    fn run(&mut self) {
        self.serve();
        while !self.is_over()
            && let Some(&(time, _)) = self.endings.first()
        {
            self.what_if.effort.spend(STEPS_PER_INSTANT);
            self.what_if.engine.set_time(time.max(self.what_if.engine.now));
            while self.endings.first().is_some_and(|(end, _)| *end == time) {
                match self.endings.pop_first() {
                    Some((_, Ending::Gang(gang))) if self.ends.get(&gang) == Some(&time) => self.end(gang),
                    Some((_, Ending::Drain(policy))) => self.start_hero(&policy),
                    Some((_, Ending::Hero(policy))) => {
                        self.arrived.remove(&policy);
                        self.end_policy_if_unused(&policy);
                    }
                    Some((_, Ending::Policy(policy))) => self.end_policy(&policy),
                    _ => {}
                }
            }
            self.serve();
        }
    }

    fn serve(&mut self) {
        while !self.is_over()
            && let Some(decision) = self.what_if.next_decision()
        {
            match decision {
                WhatIfDecision::Preempted(_, victims) => victims.iter().for_each(|gang| _ = self.ends.remove(gang)),
                WhatIfDecision::Started(gang) => {
                    let now = self.what_if.engine.now;
                    self.starts.entry(gang).or_insert(if now == self.began { Start::Soon } else { Start::At(now) });
                    self.awaited.remove(&gang);
                    let end = self.what_if.engine.end_of(gang);
                    self.ends.extend(end.map(|end| (gang, end)));
                    self.endings.extend(end.map(|end| (end, Ending::Gang(gang))));
                }
            }
        }
    }

    fn end(&mut self, gang: GangId) {
        self.ends.remove(&gang);
        let Some(policy) = self.what_if.engine.hero_of(Some(gang)).cloned() else { return self.what_if.end(gang) };
        // The next hero would take over its room, at a time that only its policy knows.
        if !self.what_if.engine.waiting_heroes(&policy).is_empty() {
            return;
        }
        self.what_if.end(gang);
        self.end_policy_if_unused(&policy);
    }

    fn start_hero(&mut self, policy: &Name) {
        let Some(&plan) = self.plans.get(policy) else { return };
        let engine = &self.what_if.engine;
        let Some((gang, waiting)) = plan.gang.and_then(|gang| Some((gang, engine.scheduling_queue.get(gang)?))) else {
            return;
        };
        let now = engine.now;
        let runtime = waiting.request.backfill.runtime;
        self.what_if.give_to_hero(policy, plan, gang);
        for victim in plan.victims.iter().filter(|victim| victim.entire_gang) {
            _ = self.ends.remove(&victim.gang);
        }
        self.awaited.remove(&gang);
        self.arrived.insert(policy.clone());
        self.endings.extend(runtime.map(|runtime| (now + runtime, Ending::Hero(policy.clone()))));
    }

    fn end_policy_if_unused(&mut self, policy: &Name) {
        let engine = &self.what_if.engine;
        let is_used = self.arrived.contains(policy) || engine.heroes(policy).any(|gang| engine.has_allocations(gang));
        if !is_used && engine.waiting_heroes(policy).is_empty() {
            self.end_policy(policy);
        }
    }

    fn end_policy(&mut self, policy: &Name) {
        self.plans.remove(policy);
        self.what_if.end_policy(policy);
    }

    /// Why the awaited gangs have not started when nothing more happens.
    fn doubt(&self) -> NoEstimate {
        let has_successor = |policy: &Name| !self.what_if.engine.waiting_heroes(policy).is_empty();
        if self.plans.keys().any(has_successor) {
            NoEstimate::BehindHero
        } else if self.has_undeclared() {
            NoEstimate::Undeclared
        } else if !self.plans.is_empty() {
            NoEstimate::BehindHero
        } else {
            NoEstimate::Lasting
        }
    }

    fn has_undeclared(&self) -> bool {
        let engine = &self.what_if.engine;
        engine.allocations.iter().any(|(_, allocation)| engine.is_undeclared(allocation))
    }

    fn end_undeclared(&mut self) {
        let engine = &self.what_if.engine;
        let allocations = engine.allocations.iter().filter(|(_, allocation)| engine.is_undeclared(allocation));
        let allocations: Vec<_> = allocations.map(|(allocation, allocated)| (allocation, allocated.gang)).collect();
        let heroes: BTreeSet<_> = allocations.iter().filter_map(|(_, gang)| engine.hero_of(*gang).and(*gang)).collect();
        self.what_if.effort.spend(STEPS_PER_INSTANT);
        for (allocation, _) in allocations {
            self.what_if.vacate(allocation);
        }
        for gang in heroes {
            self.end(gang);
        }
    }
}
