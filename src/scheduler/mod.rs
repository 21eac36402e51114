//! The whole scheduler as a pure function of time and inputs. The live loop, the simulator and the tests all call
//! [`Scheduler::step`], and only carry out what it returns.
//!
//! - `observe` brings the cache and the engine's seats up to date.
//! - `lifecycle` looks at each gang that something happened to: it asks the engine for room, and rolls back.
//! - `admission` resumes suspended Jobs, `preemption` evicts victims, and `tenure` ends a run that has had its time.
//! - `heroes` carries out HeroPolicies, and `backfill` holds short work to its word.
//! - `feedback` fails the pods that can never start, or have waited too long.
//! - `calls` answers kube-scheduler, when Tutti is its extender.
//! - `errands` turns what was decided into actions, and retries them.

mod admission;
mod backfill;
mod calls;
mod census;
mod claims;
mod deadline;
mod errands;
mod evictions;
mod feedback;
mod heroes;
mod io;
mod lifecycle;
mod observe;
mod outcomes;
mod outlook;
mod pace;
mod preemption;
mod reasons;
mod rejections;
mod reports;
mod rollback;
mod sync;
mod tenure;
mod timers;

pub use crate::cache::Health;
pub use calls::{Answer, Call, CallId, Eviction, NodeList};
pub use census::{GangReading, Loss, LossCause, Partial};
pub use heroes::{HeroPreview, HeroReading, Stranded};
pub use io::{Action, ActionId, Cause, Input, JobChange, Notice, Outcome, Output};
pub use pace::backoff;
pub use reports::{GangCounts, LocalQueueReport, QueueReport, QueueReports, WaitingGang};
pub use timers::Timers;

use std::sync::Arc;

use slotmap::SecondaryMap;

use self::calls::Desk;
use self::errands::{Errands, Subject};
use self::feedback::Feedback;
use self::heroes::{Heroes, Moment};
use self::lifecycle::Lifecycle;
use self::pace::Pace;
use self::sync::Sync;
use crate::cache::{Cache, GangKey};
use crate::config::Config;
use crate::engine::{Decision, Effort, Engine, Placement};
use crate::model::{GangId, Name, Reason, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Alarm {
    Review(GangId),
    Retry(Subject),
    Policies,
    Aspirants,
    Campaign(Name),
}

pub struct Scheduler {
    config: Arc<Config>,
    cache: Cache,
    engine: Engine,
    lives: SecondaryMap<GangId, Lifecycle>,
    errands: Errands,
    desk: Desk,
    feedback: Feedback,
    heroes: Heroes,
    sync: Sync,
    pace: Pace,
    timers: Timers<Alarm>,
    now: Time,
    stopping: bool,
    /// Whether it has taken up what an earlier scheduler left.
    has_decided: bool,
    output: Output,
}

impl Scheduler {
    pub fn new(config: Config) -> Self {
        let config = Arc::new(config);
        let mut engine = Engine::new(config.placement.strategy, config.queueing.default_order);
        engine.set_hold_after(config.queueing.hold_after);
        Scheduler {
            cache: Cache::new(config.clone()),
            engine,
            config,
            lives: SecondaryMap::new(),
            errands: Errands::default(),
            desk: Desk::default(),
            feedback: Feedback::default(),
            heroes: Heroes::default(),
            sync: Sync::default(),
            pace: Pace::default(),
            timers: Timers::default(),
            now: Time::default(),
            stopping: false,
            has_decided: false,
            output: Output::default(),
        }
    }

    /// Takes in all the inputs, and then decides. `now` never goes back.
    pub fn step(&mut self, now: Time, inputs: impl IntoIterator<Item = Input>) -> Output {
        self.now = now;
        self.engine.set_time(now);
        self.pace.tick(now, !self.sync.is_complete());
        inputs.into_iter().for_each(|input| self.observe(input));
        if self.sync.is_complete() {
            while let Some(alarm) = self.timers.pop_due(now) {
                match alarm {
                    Alarm::Review(gang) => self.cache.touch(gang),
                    Alarm::Retry(subject) => self.enqueue(subject),
                    Alarm::Policies => self.heroes.are_outdated = true,
                    // Every step looks at them.
                    Alarm::Aspirants => {}
                    Alarm::Campaign(name) => self.wake_campaign(&name),
                }
            }
            let done = self.decide();
            let due = [self.timers.next(), self.pace.paused_until(), self.engine.next_deadline(), self.feedback.next()];
            self.output.wake_at = if done { due.into_iter().flatten().min() } else { Some(now) };
        } else {
            self.put_off_calls();
        }
        self.answer_dismissed();
        std::mem::take(&mut self.output)
    }

    /// Says whether all that can be decided has been. A long backlog takes several steps, so that binding can begin.
    fn decide(&mut self) -> bool {
        let (mut effort, mut moment) = (Effort::default(), Moment::First);
        self.begin_hero_step();
        self.hear_calls();
        loop {
            self.review_touched();
            if self.lead_heroes(moment) {
                continue;
            }
            moment = Moment::Between;
            if !self.stopping
                && let Some(decision) = self.engine.decide(&mut effort)
            {
                match decision {
                    Decision::Place(placement) => self.place(placement),
                    Decision::Preempt(preemption) => self.preempt(preemption),
                }
                continue;
            }
            if self.answer_calls(&effort) {
                continue;
            }
            if self.lead_heroes(Moment::Last) || !effort.is_spent() && self.fail_overdue() {
                continue;
            }
            if !std::mem::replace(&mut self.has_decided, true) && !self.stopping {
                self.sweep_notices();
            }
            self.dispatch();
            // A seat can turn out to be unsound just as its bind is due, and then its gang is looked at again.
            if !self.review_touched() {
                return !effort.is_spent();
            }
        }
    }

    fn place(&mut self, placement: Placement) {
        if self.lives[placement.gang].is_planning() { self.admit(&placement) } else { self.begin_binding(placement) }
    }

    /// From now on, finish the binds and rollbacks that have begun, and begin no others.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    /// Whether every watch has synced and the view is being kept up to date.
    pub fn is_synced(&self) -> bool {
        self.sync.is_complete()
    }

    /// The end of a pause that the API server has asked for.
    pub fn paused_until(&self) -> Option<Time> {
        self.pace.paused_until()
    }

    /// How many entries its tables have, for tests to see that none is left behind.
    pub fn table_sizes(&self) -> Vec<(&'static str, usize)> {
        let own = [
            ("lifecycles", self.lives.len()),
            ("errands", self.errands.open.len()),
            ("flights", self.errands.flights.len()),
            ("ready gangs", self.errands.ready_gangs.len()),
            ("timers", self.timers.count()),
        ];
        own.into_iter().chain(self.cache.table_sizes()).chain(self.engine.table_sizes()).collect()
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Changes whenever the reason of a gang that nothing happened to might have.
    pub fn revision(&self) -> u64 {
        self.engine.revision()
    }

    pub fn reason(&mut self, gang: &GangKey) -> Option<Reason> {
        self.reason_of(self.cache.find_gang(gang)?)
    }

    pub fn queue(&self, gang: &GangKey) -> Option<Name> {
        Some(self.cache.queue(self.cache.gang(self.cache.find_gang(gang)?)?))
    }
}
