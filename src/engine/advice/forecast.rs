//! When the waiting gangs start, if all work runs for as long as it declares and nothing else is submitted.

use std::collections::BTreeSet;

use super::patience;
use super::rehearsal::{Happening, Rehearsal};
use crate::engine::residents::Resident;
use crate::engine::solve::STEP_BUDGET;
use crate::engine::{Effort, Engine};
use crate::model::{Doubt, GangId, HashMap, HashSet, Name, Outlook, Start, Time};

/// Much of what an instant costs, such as choosing a starving gang's nodes, is not counted in steps.
const STEPS_PER_INSTANT: u64 = 10_000;

pub struct Forecast {
    starts: HashMap<GangId, Start>,
    /// For the gangs that it has not reached, or that came later.
    doubt: Doubt,
    /// What it took, in the solver's steps.
    pub steps: u64,
}

impl Default for Forecast {
    fn default() -> Self {
        Forecast { starts: HashMap::default(), doubt: Doubt::Undeclared, steps: 0 }
    }
}

impl Forecast {
    pub fn start_of(&self, gang: GangId) -> Start {
        self.starts.get(&gang).copied().unwrap_or(Start::Unknown(self.doubt))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Gang(GangId),
    Policy(Name),
}

struct Play<'a> {
    rehearsal: Rehearsal<'a>,
    began: Time,
    endings: BTreeSet<(Time, Ending)>,
    /// Of the gangs that run. An eviction leaves its victim's ending behind.
    ends: HashMap<GangId, Time>,
    starts: HashMap<GangId, Start>,
    /// The play is over once these have started.
    awaited: HashSet<GangId>,
}

impl Engine {
    /// For the gangs whose places are published, as far as one step's effort goes. `windows` are the ends of the HeroPolicies that have room.
    pub fn forecast_all(&self, windows: Vec<(Name, Time)>) -> Forecast {
        let is_idle = self.line.all().len() == 0;
        let ends = if is_idle { Vec::new() } else { self.declared_ends() };
        if is_idle || ends.is_empty() && windows.is_empty() {
            return Forecast::default();
        }
        let mut effort = Effort::default();
        let mut play = Play::new(self, ends, windows, self.first_in_each_queue(), &mut effort);
        play.run();
        if !play.is_over() {
            let doubt = if play.has_undeclared() { Doubt::Undeclared } else { Doubt::Lasting };
            play.starts.extend(play.awaited.iter().map(|&gang| (gang, Start::Unknown(doubt))));
        }
        Forecast { starts: play.starts, doubt: Doubt::TooFar, steps: STEP_BUDGET - effort.0 }
    }

    /// For one gang, at length. Without a date, it finds out whether more declared runtimes would give one.
    pub fn forecast_one(&self, gang: GangId, windows: Vec<(Name, Time)>) -> Start {
        let mut effort = patience();
        let mut play = Play::new(self, self.declared_ends(), windows, HashSet::from_iter([gang]), &mut effort);
        play.run();
        if let Some(start) = play.starts.get(&gang) {
            return *start;
        }
        let is_too_far = play.rehearsal.effort.is_spent();
        while !play.is_over() && play.has_undeclared() {
            play.end_undeclared();
            play.run();
        }
        Start::Unknown(match () {
            () if is_too_far => Doubt::TooFar,
            () if play.is_over() => Doubt::Undeclared,
            () => Doubt::Lasting,
        })
    }

    fn first_in_each_queue(&self) -> HashSet<GangId> {
        let mut all: Vec<_> = self.line.all().map(|(gang, own)| (&own.demand.queue, own.demand.rank, gang)).collect();
        all.retain(|(_, rank, _)| !rank.elastic);
        all.sort_unstable();
        all.chunk_by(|a, b| a.0 == b.0).flat_map(|queue| queue.iter().take(Outlook::PLACES)).map(|own| own.2).collect()
    }

    /// Of the gangs that have seats.
    fn declared_ends(&self) -> Vec<(GangId, Time)> {
        self.tenants.all.keys().filter_map(|gang| Some((gang, self.end_of(gang)?))).collect()
    }

    pub(super) fn end_of(&self, gang: GangId) -> Option<Time> {
        let seats = &self.tenants.get(gang).filter(|_| !self.awaits_victims(gang))?.seats;
        let staying = seats.iter().map(|&seat| &self.residents[seat]).filter(|own| own.leaves_by.is_none());
        staying.map(|own| self.declared_end(own)).try_fold(None, |last, end| Some(last.max(Some(end?))))?
    }

    /// Whether it ends by itself, at a time that nobody knows.
    fn is_undeclared(&self, resident: &Resident) -> bool {
        let is_pledge = resident.pod.is_none() && resident.gang.is_some_and(|gang| self.awaits_victims(gang));
        !resident.is_lasting && !is_pledge
    }
}

impl<'a> Play<'a> {
    fn new(
        origin: &'a Engine,
        ends: Vec<(GangId, Time)>,
        windows: Vec<(Name, Time)>,
        awaited: HashSet<GangId>,
        effort: &'a mut Effort,
    ) -> Self {
        let of_gangs = ends.iter().map(|&(gang, end)| (end, Ending::Gang(gang)));
        let endings = of_gangs.chain(windows.into_iter().map(|(policy, end)| (end, Ending::Policy(policy)))).collect();
        let (rehearsal, ends) = (Rehearsal::of(origin, effort), ends.into_iter().collect());
        let mut play = Play { rehearsal, began: origin.now, endings, ends, starts: HashMap::default(), awaited };
        // Preemptors claim the room that is coming before it is free.
        play.serve();
        let leaving: Vec<_> = play.rehearsal.engine.leaving.iter().map(|&(_, seat)| seat).collect();
        leaving.into_iter().for_each(|seat| play.rehearsal.vacate(seat));
        play
    }

    fn is_over(&self) -> bool {
        self.rehearsal.effort.is_spent() || self.awaited.is_empty()
    }

    fn run(&mut self) {
        self.serve();
        while !self.is_over()
            && let Some(&(time, _)) = self.endings.first()
        {
            self.rehearsal.effort.spend(STEPS_PER_INSTANT);
            self.rehearsal.engine.set_time(time.max(self.rehearsal.engine.now));
            while self.endings.first().is_some_and(|(own, _)| *own == time) {
                match self.endings.pop_first() {
                    Some((_, Ending::Gang(gang))) if self.ends.get(&gang) == Some(&time) => self.end(gang),
                    Some((_, Ending::Policy(policy))) => self.rehearsal.end_policy(&policy),
                    _ => {}
                }
            }
            self.serve();
        }
    }

    fn serve(&mut self) {
        while !self.is_over()
            && let Some(happening) = self.rehearsal.next_happening()
        {
            match happening {
                Happening::Preempted(_, victims) => victims.iter().for_each(|gang| _ = self.ends.remove(gang)),
                Happening::Started(gang) => {
                    let now = self.rehearsal.engine.now;
                    self.starts.entry(gang).or_insert(if now == self.began { Start::Soon } else { Start::At(now) });
                    self.awaited.remove(&gang);
                    let end = self.rehearsal.engine.end_of(gang);
                    self.ends.extend(end.map(|end| (gang, end)));
                    self.endings.extend(end.map(|end| (end, Ending::Gang(gang))));
                }
            }
        }
    }

    fn end(&mut self, gang: GangId) {
        self.ends.remove(&gang);
        let Some(policy) = self.rehearsal.engine.hero_of(Some(gang)).cloned() else { return self.rehearsal.end(gang) };
        // The next hero would take over its room, at a time that only its policy knows.
        if !self.rehearsal.engine.waiting_heroes(&policy).is_empty() {
            return;
        }
        self.rehearsal.end(gang);
        if self.rehearsal.engine.heroes(&policy).all(|other| !self.rehearsal.engine.has_seats(other)) {
            self.rehearsal.end_policy(&policy);
        }
    }

    fn has_undeclared(&self) -> bool {
        let engine = &self.rehearsal.engine;
        engine.residents.iter().any(|(_, own)| engine.is_undeclared(own))
    }

    fn end_undeclared(&mut self) {
        let engine = &self.rehearsal.engine;
        let seats = engine.residents.iter().filter(|(_, own)| engine.is_undeclared(own));
        let seats: Vec<_> = seats.map(|(seat, own)| (seat, own.gang)).collect();
        let heroes: BTreeSet<_> = seats.iter().filter_map(|(_, gang)| engine.hero_of(*gang).and(*gang)).collect();
        self.rehearsal.effort.spend(STEPS_PER_INSTANT);
        seats.into_iter().for_each(|(seat, _)| self.rehearsal.vacate(seat));
        heroes.into_iter().for_each(|gang| self.end(gang));
    }
}
