//! The whole scheduler as a pure function of time and inputs. The live loop, the simulator and the tests all call
//! [`Scheduler::step`], and only carry out what it returns.
//!
//! | Job | Modules |
//! |---|---|
//! | What goes in and comes out | `io` |
//! | Keeping the cache and the engine's allocations up to date | `observe`, `sync`; `initial_sync` at the start |
//! | A gang's life, from waiting to its end | `gang` |
//! | HeroPolicies | `hero` |
//! | Answering kube-scheduler, as its extender | `extender` |
//! | Failing pods that can never start | `feedback` |
//! | Turning decisions into actions, and retrying them | `writes` |
//! | Looking at something again later | `timers`, `recheck` |
//! | Questions that change no decision | `reports` |

mod extender;
mod feedback;
mod gang;
mod hero;
mod initial_sync;
mod io;
mod observe;
mod recheck;
mod reports;
mod sync;
mod timers;
mod writes;

pub use crate::cache::Health;
pub use extender::{Answer, Eviction, ExtenderRequest, NodeList, RequestId};
pub use hero::{HeroPreview, HeroReading, Stranded};
pub use io::{Action, ActionId, Cause, GangEvent, Input, JobChange, Outcome, Output};
pub use reports::census::{GangReading, Loss, LossCause, Partial};
pub use reports::{GangCounts, LocalQueueReport, QueueReport, QueueReports, WaitingGang};
pub use timers::Timers;
pub use writes::pace::backoff;

use std::collections::BTreeMap;
use std::sync::Arc;

use slotmap::SecondaryMap;

use self::extender::ExtenderState;
use self::feedback::Feedback;
use self::gang::Lifecycle;
use self::gang::resource_quotas::ResourceQuotas;
use self::gang::resumes::Resumes;
use self::hero::{Heroes, Moment};
use self::initial_sync::InitialSync;
use self::recheck::Recheck;
use self::sync::Watches;
use self::writes::pace::Pace;
use self::writes::{PendingWrites, WriteTarget};
use crate::api::ResizableRequests;
use crate::cache::{Cache, GangKey};
use crate::config::Config;
use crate::engine::{Decision, Effort, Engine, Placement};
use crate::model::{GangId, Name, PodId, Reason, Time};

/// What a timer is set for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Alarm {
    Reconcile(GangId),
    Retry(WriteTarget),
    Policies,
    /// An extender looks for unmanaged pods to evict.
    Sweep,
    Policy(Name),
    /// A former hero's notice may begin or end.
    HeroRuns,
    /// The next Jobs may be resumed.
    Resumes,
}

pub struct Scheduler {
    config: Arc<Config>,
    cache: Cache,
    engine: Engine,
    lifecycles: SecondaryMap<GangId, Lifecycle>,
    writes: PendingWrites,
    extender: ExtenderState,
    feedback: Feedback,
    resumes: Resumes,
    resource_quotas: ResourceQuotas,
    /// Gangs that do no work, and keep their room until another wants it.
    idle: Recheck,
    /// Gangs that are kept out of line because they can never fit.
    oversized: Recheck,
    /// Pods that have grown, with the size that they had.
    resized: BTreeMap<PodId, ResizableRequests>,
    heroes: Heroes,
    watches: Watches,
    initial_sync: InitialSync,
    pace: Pace,
    timers: Timers<Alarm>,
    now: Time,
    stopping: bool,
    /// Whether it has recovered what an earlier scheduler left.
    has_decided: bool,
    output: Output,
}

impl Scheduler {
    pub fn new(config: Config) -> Self {
        let config = Arc::new(config);
        let mut engine =
            Engine::new(config.placement.strategy, config.queueing.default_order, config.accelerators.clone());
        engine.set_hold_after(config.queueing.hold_after);
        Scheduler {
            cache: Cache::new(config.clone()),
            engine,
            config,
            lifecycles: SecondaryMap::new(),
            writes: PendingWrites::default(),
            extender: ExtenderState::default(),
            feedback: Feedback::default(),
            resumes: Resumes::default(),
            resource_quotas: ResourceQuotas::default(),
            idle: Recheck::default(),
            oversized: Recheck::default(),
            resized: BTreeMap::new(),
            heroes: Heroes::default(),
            watches: Watches::default(),
            initial_sync: InitialSync::default(),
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
        self.set_time(now);
        for input in inputs {
            self.observe(input);
        }
        if self.watches.is_complete() && self.continue_initial_sync() {
            self.ring_alarms();
            let is_done = self.decide();
            self.output.wake_at = if is_done { self.next_wake_up() } else { Some(now) };
        } else {
            self.put_off_calls();
            self.output.wake_at = self.watches.is_complete().then_some(now);
        }
        self.answer_dismissed();
        std::mem::take(&mut self.output)
    }

    /// Steps until all is decided, for a caller that carries out no action.
    pub fn rehearse(&mut self, now: Time, inputs: impl IntoIterator<Item = Input>) {
        // The bound is for a write that is always due, since none is answered.
        let mut wake_at = self.step(now, inputs).wake_at;
        let mut steps_left = 1_000;
        while steps_left > 0 && wake_at.is_some_and(|time| time <= now) {
            steps_left -= u32::from(self.is_synced());
            wake_at = self.step(now, []).wake_at;
        }
    }

    /// Says whether all that can be decided has been. A long backlog takes several steps, so that binding can begin.
    fn decide(&mut self) -> bool {
        let mut effort = Effort::default();
        let mut moment = Moment::First;
        self.begin_hero_step();
        self.hear_calls();
        self.watch_job_controller();
        // Each decision may change what comes before it here, so the round then begins again.
        loop {
            self.reconcile_dirty();
            if self.lead_heroes(moment) {
                continue;
            }
            moment = Moment::Between;
            let has_acted = self.evict_over_quota()
                || self.serve_next_gang(&mut effort)
                || self.answer_calls(&effort)
                || self.lead_heroes(Moment::Last)
                || !effort.is_spent() && (self.fail_overdue() || self.release_idle() || self.recheck_oversized());
            if has_acted {
                continue;
            }
            self.finish_taking_over();
            self.send_resumes();
            self.dispatch();
            // An allocation can turn out to be unsound just as its bind is due, and then its gang is looked at again.
            if !self.reconcile_dirty() {
                return !effort.is_spent();
            }
        }
    }

    fn set_time(&mut self, now: Time) {
        self.now = now;
        self.engine.set_time(now);
        self.pace.tick(now, !self.is_synced());
    }

    fn ring_alarms(&mut self) {
        while let Some(alarm) = self.timers.pop_due(self.now) {
            match alarm {
                Alarm::Reconcile(gang) => self.cache.mark_dirty(gang),
                Alarm::Retry(target) => self.enqueue(target),
                Alarm::Policies => self.heroes.are_outdated = true,
                // Every step sees to these, so it is enough that there is one.
                Alarm::Sweep | Alarm::HeroRuns | Alarm::Resumes => {}
                Alarm::Policy(name) => self.wake_policy(&name),
            }
        }
    }

    fn next_wake_up(&self) -> Option<Time> {
        let due = [self.timers.next(), self.pace.paused_until(), self.engine.next_deadline(), self.feedback.next()];
        let rechecks =
            [self.idle.wake_at(self.engine.revision()), self.oversized.wake_at(self.engine.nodes_revision())];
        due.into_iter().chain(rechecks).flatten().min()
    }

    /// Acts on the engine's next decision, and says whether there was one.
    fn serve_next_gang(&mut self, effort: &mut Effort) -> bool {
        if self.stopping {
            return false;
        }
        match self.engine.decide(effort) {
            Some(Decision::Place(placement)) => self.place(placement),
            Some(Decision::Preempt(preemption)) => self.preempt(preemption),
            Some(Decision::Confirm(gang, count)) => self.resume_to_confirm(gang, count),
            None => return false,
        }
        true
    }

    /// After the first decisions, it is known which of an earlier scheduler's notices to victims are left over.
    fn finish_taking_over(&mut self) {
        if !std::mem::replace(&mut self.has_decided, true) && !self.stopping {
            self.sweep_notices();
        }
    }

    fn place(&mut self, placement: Placement) {
        if self.lifecycles[placement.gang].is_planning() {
            self.admit(&placement)
        } else {
            self.begin_binding(placement)
        }
    }

    /// From now on, finish the binds and rollbacks that have begun, and begin no others.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    /// Whether every watch has synced and the view is being kept up to date.
    pub fn has_listed_all(&self) -> bool {
        self.watches.is_complete()
    }

    /// Whether it has also looked at every gang, so that what it says of them is true.
    pub fn is_synced(&self) -> bool {
        self.watches.is_complete() && !self.initial_sync.is_under_way()
    }

    /// The end of a pause that the API server has asked for.
    pub fn paused_until(&self) -> Option<Time> {
        self.pace.paused_until()
    }

    /// How many entries its tables have, for tests to see that none is left behind.
    pub fn table_sizes(&self) -> Vec<(&'static str, usize)> {
        let sizes = [
            ("lifecycles", self.lifecycles.len()),
            ("pending writes", self.writes.open.len()),
            ("writes in flight", self.writes.in_flight.len()),
            ("ready gangs", self.writes.ready_gangs.len()),
            ("timers", self.timers.count()),
            ("gangs to check again", self.idle.count() + self.oversized.count()),
            ("gangs under a ResourceQuota", self.resource_quotas.count()),
        ];
        sizes.into_iter().chain(self.cache.table_sizes()).chain(self.engine.table_sizes()).collect()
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
