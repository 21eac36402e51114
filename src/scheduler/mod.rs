//! The whole scheduler as a pure function of time and inputs. The live loop, the simulator and the tests all call
//! [`Scheduler::step`], and only carry out what it returns.
//!
//! | Job | Modules |
//! |---|---|
//! | What goes in and comes out | `io` |
//! | What every part below works with | `context` |
//! | Keeping the cache and the engine's allocations up to date | `observe`, `sync`, `backlog` |
//! | A gang's life, from waiting to its end | `gang` |
//! | HeroPolicies | `hero` |
//! | Asking an autoscaler for nodes | `autoscaling` |
//! | Keeping totals of usage across a restart | `usage` |
//! | Answering kube-scheduler, as its extender | `extender` |
//! | Failing pods that can never start | `feedback` |
//! | Turning decisions into actions, and retrying them | `writes` |
//! | Looking at something again later | `timers`, `recheck` |
//! | Questions that change no decision | `reports` |

mod autoscaling;
mod backlog;
mod context;
mod extender;
mod feedback;
mod gang;
mod hero;
mod io;
mod observe;
mod recheck;
mod reports;
mod sync;
mod timers;
mod usage;
mod writes;

pub use crate::cache::Health;
pub use autoscaling::{NodeSelectors, Order, OrderedPods, PodSource};
pub use extender::{Answer, Eviction, ExtenderRequest, NodeList, RequestId};
pub use hero::{HeroPreview, HeroReading, Stranded, preview_heroes, read_heroes};
pub use io::{Action, ActionId, Cause, GangEvent, Input, JobChange, Outcome, Output};
pub use reports::{
    Branch, GangCounts, GangReading, LocalQueueReport, Loss, LossCause, Partial, QueueReport, QueueReports, QueueScan,
    WaitingGang, all_remedies, break_tie, choose_scale_ups, existing_queue, forecast_starts, obstructions_to,
    outlook_of, queue_tree, quick_remedies, read_gang, read_queues, start_of, waiting_since,
};
pub use sync::Watches;
pub use timers::Timers;

use std::sync::Arc;

use self::autoscaling::take_choice;
use self::backlog::ReconcileBacklog;
use self::context::Context;
use self::extender::{answer_calls, answer_dismissed, awaits_call, handle_calls, put_off_calls};
use self::feedback::{Feedback, fail_overdue};
use self::gang::{
    Admissions, Resized, evict_over_quota, place, preempt, recheck_oversized, release_idle, resume_to_confirm,
    send_resumes, watch_job_controller,
};
use self::hero::{
    Heroes, StepPhase, begin_hero_step, close_notices, reconcile_next_policy, sweep_notices, wake_policy,
};
use self::recheck::Recheck;
use self::usage::recover_usage;
use self::writes::{DesiredState, WriteTarget, dispatch};
use crate::cache::{Cache, GangKey, queue_name};
use crate::config::Config;
use crate::engine::{Decision, Effort, Engine, nodes_revision};
use crate::messages::Reason;
use crate::model::{GangId, Name, Time};

/// What a timer is set for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Alarm {
    Reconcile(GangId),
    Retry(WriteTarget),
    Policies,
    /// An extender looks for unmanaged pods to evict.
    Sweep,
    Policy(Name),
    /// A notice to an ordinary gang's victims may end.
    Notices,
    /// The next Jobs may be resumed.
    Resumes,
    /// Reserved nodes may have to be protected from scale-down, or no longer.
    Protection,
}

pub struct Scheduler {
    cx: Context,
    admissions: Admissions,
    heroes: Heroes,
    feedback: Feedback,
    /// Gangs that do no work, and keep their room until another wants it.
    idle: Recheck,
    resized: Resized,
    watches: Watches,
    backlog: ReconcileBacklog,
    has_recovered_usage: bool,
}

impl Scheduler {
    pub fn new(config: Config) -> Self {
        Scheduler {
            cx: Context::new(Arc::new(config)),
            admissions: Admissions::default(),
            heroes: Heroes::default(),
            feedback: Feedback::default(),
            idle: Recheck::default(),
            resized: Resized::new(),
            watches: Watches::default(),
            backlog: ReconcileBacklog::default(),
            has_recovered_usage: false,
        }
    }

    /// The first half of a step, for inputs that have more behind them. What follows from them comes out of the next step.
    pub fn take_in(&mut self, now: Time, inputs: impl IntoIterator<Item = Input>) {
        self.set_time(now);
        self.cx.cache.devices.begin_step();
        for input in inputs {
            self.observe(input);
        }
    }

    /// Takes in all the inputs, and then decides. `now` never goes back.
    pub fn step(&mut self, now: Time, inputs: impl IntoIterator<Item = Input>) -> Output {
        self.take_in(now, inputs);
        if self.watches.is_complete() && self.work_off_backlog() {
            self.ring_alarms();
            let is_done = self.decide() && !self.cx.cache.devices.has_selectors_to_try();
            self.cx.output.wake_at = if is_done { self.next_wake_up() } else { Some(now) };
        } else {
            // Later backlogs are over before kube-scheduler would ask again.
            if !self.watches.is_complete() || !self.cx.has_decided {
                put_off_calls(&mut self.cx);
            }
            self.cx.output.wake_at = self.watches.is_complete().then_some(now);
        }
        answer_dismissed(&mut self.cx);
        std::mem::take(&mut self.cx.output)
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
        let mut round = StepPhase::First;
        begin_hero_step(self);
        handle_calls(&mut self.cx);
        watch_job_controller(&self.cx, &mut self.admissions.resumes);
        // Each decision may change what comes before it here, so the round then begins again.
        loop {
            self.reconcile_dirty();
            if self.backlog.is_under_way() {
                return false;
            }
            self.has_recovered_usage = self.has_recovered_usage || recover_usage(&mut self.cx);
            if reconcile_next_policy(&mut self.cx, &mut self.admissions.resumes, &mut self.heroes, round) {
                continue;
            }
            round = StepPhase::Between;
            let has_acted = evict_over_quota(&mut self.cx, &mut self.resized)
                || self.serve_next_gang(&mut effort)
                || take_choice(&mut self.cx)
                || answer_calls(&mut self.cx, &mut self.admissions, &self.heroes, &effort)
                || reconcile_next_policy(&mut self.cx, &mut self.admissions.resumes, &mut self.heroes, StepPhase::Last)
                || !effort.is_spent()
                    && (fail_overdue(self)
                        || release_idle(&mut self.cx, &mut self.idle)
                        || recheck_oversized(&mut self.cx, &mut self.admissions.oversized));
            if has_acted {
                continue;
            }
            self.finish_taking_over();
            send_resumes(&mut self.cx, &mut self.admissions.resumes);
            dispatch(&mut self.cx, &mut self.heroes);
            self.backlog.note_whole_step();
            // An allocation can turn out to be unsound just as its bind is due, and then its gang is looked at again.
            if !self.reconcile_dirty() {
                return !effort.is_spent();
            }
        }
    }

    fn set_time(&mut self, now: Time) {
        self.cx.now = now;
        self.cx.engine.state.set_time(now);
        self.cx.pace.tick(now, !self.is_synced());
    }

    fn ring_alarms(&mut self) {
        while let Some(alarm) = self.cx.timers.pop_due(self.cx.now) {
            match alarm {
                Alarm::Reconcile(gang) => self.cx.cache.mark_dirty(gang),
                Alarm::Retry(target) => self.cx.enqueue(target),
                Alarm::Policies => self.heroes.are_outdated = true,
                // Every step sees to these, so it is enough that there is one.
                Alarm::Sweep | Alarm::Notices | Alarm::Resumes | Alarm::Protection => {}
                Alarm::Policy(name) => wake_policy(&mut self.heroes, &name),
            }
        }
    }

    fn next_wake_up(&self) -> Option<Time> {
        let due =
            [self.cx.timers.next(), self.cx.pace.paused_until(), self.cx.engine.next_deadline(), self.feedback.next()];
        let rechecks = [
            self.idle.wake_at(self.cx.engine.state.revision()),
            self.admissions.oversized.wake_at(nodes_revision(&self.cx.engine.state)),
        ];
        due.into_iter().chain(rechecks).flatten().min()
    }

    /// Acts on the engine's next decision, and says whether there was one.
    fn serve_next_gang(&mut self, effort: &mut Effort) -> bool {
        if self.cx.stopping {
            return false;
        }
        match self.cx.engine.decide(effort) {
            Some(Decision::Place(placement)) => place(&mut self.cx, &mut self.admissions.resumes, placement),
            Some(Decision::Preempt(preemption)) => {
                close_notices(&mut self.cx, &mut self.heroes, &preemption.victims);
                preempt(&mut self.cx, preemption)
            }
            Some(Decision::Confirm(gang, count)) => {
                resume_to_confirm(&mut self.cx, &mut self.admissions.resumes, gang, count)
            }
            None => return false,
        }
        true
    }

    /// After the first decisions, it is known which of an earlier scheduler's notices to victims are left over.
    fn finish_taking_over(&mut self) {
        if !std::mem::replace(&mut self.cx.has_decided, true) && !self.cx.stopping {
            sweep_notices(&mut self.cx, &mut self.heroes);
        }
    }

    /// From now on, finish the binds and rollbacks that have begun, and begin no others.
    pub fn stop(&mut self) {
        self.cx.stopping = true;
    }

    /// For a scheduler that has only looked: from now on it decides, as a new leader would.
    pub fn go_on(&mut self) {
        self.cx.stopping = false;
    }

    /// Whether every watch has synced and the view is being kept up to date.
    pub fn has_listed_all(&self) -> bool {
        self.watches.is_complete()
    }

    /// Whether it has also looked at every gang, so that what it says of them is true.
    pub fn is_synced(&self) -> bool {
        self.watches.is_complete() && !self.backlog.is_under_way()
    }

    /// The end of a pause that the API server has asked for.
    pub fn paused_until(&self) -> Option<Time> {
        self.cx.pace.paused_until()
    }

    /// How many entries its tables have, for tests to see that none is left behind.
    pub fn table_sizes(&self) -> Vec<(&'static str, usize)> {
        let sizes = [
            ("lifecycles", self.cx.lifecycles.len()),
            ("pending writes", self.cx.writes.open.len()),
            ("writes in flight", self.cx.writes.in_flight.len()),
            ("ready gangs", self.cx.writes.ready_gangs.len()),
            ("timers", self.cx.timers.count()),
            ("gangs to check again", self.idle.count() + self.admissions.oversized.count()),
            ("gangs under a ResourceQuota", self.admissions.resource_quotas.count()),
        ];
        sizes
            .into_iter()
            .chain(self.cx.cache.table_sizes())
            .chain(self.cx.cache.devices.table_sizes())
            .chain(self.cx.engine.table_sizes())
            .collect()
    }

    pub fn cache(&self) -> &Cache {
        &self.cx.cache
    }

    pub fn engine(&self) -> &Engine {
        &self.cx.engine
    }

    /// Changes whenever the reason of a gang that nothing happened to might have.
    pub fn revision(&self) -> u64 {
        self.cx.engine.state.revision()
    }

    pub fn reason(&mut self, gang: &GangKey) -> Option<Reason> {
        self.reason_of(self.cx.cache.find_gang(gang)?)
    }

    pub fn queue(&self, gang: &GangKey) -> Option<Name> {
        Some(queue_name(&self.cx.cache, self.cx.cache.gang(self.cx.cache.find_gang(gang)?)?))
    }

    /// Whether stopping now would leave a write unanswered, or a gang partial that could be completed.
    pub fn is_mid_write(&self) -> bool {
        let begun = |target: &WriteTarget| match target {
            WriteTarget::Pod(pod) if self.cx.writes.is_binding(*pod) => {
                self.cx.cache.pod(*pod).and_then(|entry| self.cx.lifecycles.get(entry.gang?)).is_some_and(|lifecycle| {
                    lifecycle.binds.sent && !lifecycle.binds.was_refused && !awaits_call(&self.cx, *pod)
                })
            }
            WriteTarget::Pod(pod) if !matches!(self.cx.writes.desired(*pod), Some(DesiredState::Evict(_))) => true,
            _ => self.cx.writes.open[target].queued,
        };
        !self.cx.writes.in_flight.is_empty() || self.cx.writes.open.keys().any(begun)
    }

    /// Whether binds are waiting for their turn, which status writes should not delay.
    pub fn has_binds_queued(&self) -> bool {
        !self.cx.writes.ready_gangs.is_empty() || self.cx.pace.paused_until().is_some()
    }
}
