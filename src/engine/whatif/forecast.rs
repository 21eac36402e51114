//! When the waiting gangs start, if nothing else is submitted, and all work runs for as long as it declares, or
//! else as long as such work has before.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::copy::{WhatIf, WhatIfDecision};
use super::{bulk_of, generous_effort};
use crate::engine::hero::{HeroPlan, waiting_heroes};
use crate::engine::placement::STEP_BUDGET;
use crate::engine::queue::SchedulingQueue;
use crate::engine::state::{Allocation, State};
use crate::engine::{Effort, Engine};
use crate::model::{GangId, HashMap, HashSet, Name, NoEstimate, Outlook, Start, Time};

/// What an instant costs beyond that which is counted in steps.
const STEPS_PER_INSTANT: u64 = 10_000;
const LEAST_GUESS: Duration = Duration::from_secs(1);

pub struct Forecast {
    starts: HashMap<GangId, Start>,
    /// For the gangs that it has not reached, or that came later.
    no_estimate: NoEstimate,
    /// What it took, in the solver's steps.
    pub steps: u64,
    /// Of the engine, if it had to be gone through.
    pub bulk: usize,
}

impl Default for Forecast {
    fn default() -> Self {
        Forecast { starts: HashMap::default(), no_estimate: NoEstimate::TooFar, steps: 0, bulk: 0 }
    }
}

impl Forecast {
    /// Nodes, allocations and waiting pods. A copy of more would keep the scheduler from deciding for too long.
    pub const MAX_BULK: usize = 50_000;

    /// Whether both say one and the same thing of every gang.
    pub fn is_as_blank_as(&self, other: &Forecast) -> bool {
        self.starts.is_empty() && other.starts.is_empty() && self.no_estimate == other.no_estimate
    }

    pub fn start_of(&self, gang: GangId) -> Start {
        self.starts.get(&gang).copied().unwrap_or(Start::Unknown(self.no_estimate))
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
    /// Work that declares nothing ends too, and so every start from now on is a guess.
    guesses: bool,
    endings: BTreeSet<(Time, Ending)>,
    /// Of the gangs that run. An eviction leaves its victim's ending behind.
    ends: HashMap<GangId, Time>,
    starts: HashMap<GangId, Start>,
    /// It is over once these have started.
    awaited: HashSet<GangId>,
    /// Of the policies that still have room.
    plans: BTreeMap<Name, &'a HeroPlan>,
    /// The policies whose hero has started in this forecast. It has no allocations: the policy's hold stands for them.
    arrived: BTreeSet<Name>,
}

/// For the gangs whose places are published, as far as one step's effort goes.
pub fn forecast_all(engine: &Engine, holds: &[HeroHold<'_>]) -> Forecast {
    let bulk = match engine.pending.all().len() {
        0 => return Forecast::default(),
        gangs if gangs > Forecast::MAX_BULK => gangs,
        _ => bulk_of(engine),
    };
    if bulk > Forecast::MAX_BULK {
        return Forecast { no_estimate: NoEstimate::TooLarge, ..Forecast::default() };
    }
    let state = &engine.state;
    let has_dates =
        ends_of_running(state, false).next().is_some() || holds.iter().any(|hold| hold.from.or(hold.until).is_some());
    let is_blank = !has_dates
        && state.allocations.iter().any(|(_, allocation)| allocation.is_staying() && is_undeclared(state, allocation));
    if is_blank && state.runtimes.is_empty() {
        return Forecast { no_estimate: NoEstimate::Undeclared, bulk, ..Forecast::default() };
    }
    let mut effort = Effort::default();
    let mut starts = HashMap::default();
    let mut awaited = first_in_each_queue(&engine.pending);
    // What follows from declared runtimes alone is no guess, so that comes first.
    for guesses in
        [false, true].into_iter().filter(|&guesses| if guesses { !state.runtimes.is_empty() } else { !is_blank })
    {
        let mut future = Simulation::new(engine, guesses, holds, awaited, &mut effort);
        future.run();
        let no_estimate = (!future.is_over()).then(|| future.no_estimate());
        starts.retain(|_, start| !matches!(start, Start::Unknown(_)));
        starts = future.starts.into_iter().chain(starts).collect();
        let Some(no_estimate) = no_estimate else { break };
        starts.extend(future.awaited.iter().map(|&gang| (gang, Start::Unknown(no_estimate))));
        awaited = future.awaited;
    }
    Forecast { starts, no_estimate: NoEstimate::TooFar, steps: STEP_BUDGET - effort.0, bulk }
}

/// For one gang, at length. Without a date, it finds out whether more declared runtimes would give one.
pub fn forecast_one(engine: &Engine, gang: GangId, holds: &[HeroHold<'_>]) -> Start {
    let mut effort = generous_effort();
    let mut future = Simulation::new(engine, false, holds, HashSet::from_iter([gang]), &mut effort);
    future.run();
    if !future.is_over() && !engine.state.runtimes.is_empty() {
        future = Simulation::new(engine, true, holds, future.awaited, &mut effort);
        future.run();
    }
    if let Some(start) = future.starts.get(&gang) {
        return *start;
    }
    let is_too_far = future.what_if.effort.is_spent();
    while !future.is_over() && future.has_undeclared() {
        future.end_undeclared();
        future.run();
    }
    Start::Unknown(if is_too_far {
        NoEstimate::TooFar
    } else if future.is_over() {
        NoEstimate::Undeclared
    } else {
        future.no_estimate()
    })
}

fn first_in_each_queue(pending: &SchedulingQueue) -> HashSet<GangId> {
    let mut queues = HashMap::<_, Vec<_>>::default();
    for class in pending.classes.values() {
        let tickets = class.tickets().filter(|(rank, _)| !rank.elastic).take(Outlook::PLACES);
        queues.entry(class.key.queue).or_default().extend(tickets);
    }
    for tickets in queues.values_mut().filter(|queue| queue.len() > Outlook::PLACES) {
        tickets.select_nth_unstable(Outlook::PLACES);
        tickets.truncate(Outlook::PLACES);
    }
    queues.into_values().flatten().map(|(_, gang)| gang).collect()
}

fn ends_of_running(state: &State, guesses: bool) -> impl Iterator<Item = (GangId, Time)> {
    state.admitted.all.keys().filter_map(move |gang| Some((gang, last_end(state, gang, guesses)?)))
}

/// As it declares it.
pub fn end_of(state: &State, gang: GangId) -> Option<Time> {
    last_end(state, gang, false)
}

fn last_end(state: &State, gang: GangId, guesses: bool) -> Option<Time> {
    let may_guess =
        |allocation: &&Allocation| guesses && !allocation.is_long_running && state.hero_of(Some(gang)).is_none();
    let guess = |allocation| Some(state.now + state.guess_rest(Some(allocation).filter(may_guess)?)?.max(LEAST_GUESS));
    let staying =
        state.allocations_of(gang).filter(|allocation| allocation.is_staying() && !state.awaits_victims(gang));
    let mut ends = staying.map(|allocation| state.declared_end(allocation).or_else(|| guess(allocation)));
    ends.try_fold(None, |last, end| Some(last.max(Some(end?))))?
}

/// Whether it ends by itself, at a time that nobody knows.
fn is_undeclared(state: &State, allocation: &Allocation) -> bool {
    let is_nomination = allocation.pod.is_none() && allocation.gang.is_some_and(|gang| state.awaits_victims(gang));
    !allocation.is_long_running && !is_nomination
}

impl<'a> Simulation<'a> {
    fn new(
        origin: &'a Engine,
        guesses: bool,
        holds: &[HeroHold<'a>],
        awaited: HashSet<GangId>,
        effort: &'a mut Effort,
    ) -> Self {
        let ends: Vec<_> = ends_of_running(&origin.state, guesses).collect();
        let of_gangs = ends.iter().map(|&(gang, end)| (end, Ending::Gang(gang)));
        let drains = holds.iter().filter_map(|hold| Some((hold.from?, Ending::Drain(hold.policy.clone()))));
        let windows = holds.iter().filter_map(|hold| Some((hold.until?, Ending::Policy(hold.policy.clone()))));
        let endings = of_gangs.chain(drains).chain(windows).collect();
        let mut future = Simulation {
            what_if: WhatIf::of(origin, effort),
            began: origin.state.now,
            guesses,
            endings,
            ends: ends.into_iter().collect(),
            starts: HashMap::default(),
            awaited,
            plans: holds.iter().map(|hold| (hold.policy.clone(), hold.plan)).collect(),
            arrived: BTreeSet::new(),
        };
        // Preemptors take the room that is coming before it is free.
        future.serve();
        let leaving: Vec<_> = future.what_if.engine.state.leaving.iter().map(|&(_, allocation)| allocation).collect();
        for allocation in leaving {
            future.what_if.vacate(allocation);
        }
        future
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
            self.what_if.engine.state.set_time(time.max(self.what_if.engine.state.now));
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
                WhatIfDecision::Preempted(_, victims) => {
                    for gang in victims {
                        self.ends.remove(&gang);
                    }
                }
                WhatIfDecision::Started(gang) => {
                    let now = self.what_if.engine.state.now;
                    let later = if self.guesses { Start::Guess(now) } else { Start::At(now) };
                    self.starts.entry(gang).or_insert(if now == self.began { Start::Soon } else { later });
                    self.awaited.remove(&gang);
                    let end = last_end(&self.what_if.engine.state, gang, self.guesses);
                    self.ends.extend(end.map(|end| (gang, end)));
                    self.endings.extend(end.map(|end| (end, Ending::Gang(gang))));
                }
            }
        }
    }

    fn end(&mut self, gang: GangId) {
        self.ends.remove(&gang);
        let Some(policy) = self.what_if.engine.state.hero_of(Some(gang)).cloned() else {
            return self.what_if.end(gang);
        };
        // The next hero would take over its room, at a time that only its policy knows.
        if !waiting_heroes(&self.what_if.engine, &policy).is_empty() {
            return;
        }
        self.what_if.end(gang);
        self.end_policy_if_unused(&policy);
    }

    fn start_hero(&mut self, policy: &Name) {
        let Some(&plan) = self.plans.get(policy) else { return };
        let engine = &self.what_if.engine;
        let Some((gang, waiting)) = plan.gang.and_then(|gang| Some((gang, engine.pending.get(gang)?))) else {
            return;
        };
        let now = engine.state.now;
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
        let is_used = self.arrived.contains(policy)
            || engine.state.heroes_of(policy).any(|gang| engine.state.has_allocations(gang));
        if !is_used && waiting_heroes(engine, policy).is_empty() {
            self.end_policy(policy);
        }
    }

    fn end_policy(&mut self, policy: &Name) {
        self.plans.remove(policy);
        self.what_if.end_policy(policy);
    }

    /// Why the awaited gangs have not started when nothing more happens.
    fn no_estimate(&self) -> NoEstimate {
        let has_successor = |policy: &Name| !waiting_heroes(&self.what_if.engine, policy).is_empty();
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
        engine.state.allocations.iter().any(|(_, allocation)| is_undeclared(&engine.state, allocation))
    }

    fn end_undeclared(&mut self) {
        let engine = &self.what_if.engine;
        let allocations =
            engine.state.allocations.iter().filter(|(_, allocation)| is_undeclared(&engine.state, allocation));
        let allocations: Vec<_> = allocations.map(|(allocation, allocated)| (allocation, allocated.gang)).collect();
        let heroes: BTreeSet<_> =
            allocations.iter().filter_map(|(_, gang)| engine.state.hero_of(*gang).and(*gang)).collect();
        self.what_if.effort.spend(STEPS_PER_INSTANT);
        for (allocation, _) in allocations {
            self.what_if.vacate(allocation);
        }
        for gang in heroes {
            self.end(gang);
        }
    }
}
