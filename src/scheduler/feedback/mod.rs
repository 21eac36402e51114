//! Fails the pods of a gang that can never start, or has waited too long, for clients that read nothing else.
//!
//! A gang is judged only when the engine has placed all that it can, so none is failed that could start.

pub mod best_case;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use self::best_case::BestCase;
use super::writes::{DesiredState, WriteTarget};
use super::{GangEvent, Scheduler, Timers};
use crate::cache::{Change, Gang, Intent, Stage};
use crate::model::{Code, GangId, PodId, Reason, Time, Urgency, format_duration};

/// Nodes and queues are applied one by one, so `NeverFits` must hold for a while.
const NEVER_FITS_FOR: Duration = Duration::from_secs(10);
/// Changes are gathered for this long before a gang is judged again.
const SETTLE: Duration = Duration::from_secs(1);
const WHILE_ROOM_IS_HELD: Duration = Duration::from_secs(10);
const AFTER_REFUSAL: Duration = Duration::from_secs(600);

/// What every pod of the gang is told.
type Verdict = Arc<Reason>;

#[derive(Default)]
pub struct Feedback {
    /// The gangs that have waiting pods, and none that runs.
    waiting: BTreeSet<GangId>,
    due: Timers<GangId>,
    /// When all of them are judged again, because the nodes or the queues have changed.
    sweep_at: Option<Time>,
    best_case: BestCase,
}

#[derive(Default)]
pub struct Wait {
    was_running: bool,
    /// A pod that was left over from a run has waited only since its end.
    run_ended: Time,
    never_fits_since: Option<Time>,
    spared_until: Time,
}

impl Feedback {
    pub fn note(&mut self, change: &Change, now: Time) {
        let is_about_one_gang = matches!(
            change,
            Change::Pod { .. } | Change::PodGone(..) | Change::PodGrew(..) | Change::Job(_) | Change::ResourceQuota(_)
        );
        if is_about_one_gang {
            return;
        }
        self.best_case.note(change);
        if !self.waiting.is_empty() {
            self.sweep_at.get_or_insert(now + SETTLE);
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.due.next().into_iter().chain(self.sweep_at).min()
    }

    fn forget(&mut self, id: GangId) {
        if self.waiting.remove(&id) {
            self.due.set(id, None);
        }
    }
}

impl Scheduler {
    /// Call it for every gang that something has happened to.
    pub(super) fn track_wait(&mut self, id: GangId) {
        if !self.config.feedback.is_on() {
            return;
        }
        let Some((gang, lifecycle)) = self.cache.gang(id).zip(self.lifecycles.get_mut(id)) else {
            return self.feedback.forget(id);
        };
        let is_running = gang.tally[Stage::Bound] > 0;
        if std::mem::replace(&mut lifecycle.wait.was_running, is_running) {
            lifecycle.wait.run_ended = self.now;
        }
        let is_placed = is_running || gang.tally[Stage::Binding] > 0;
        if is_placed || gang.unplaced.is_empty() || !self.cache.manages(&gang.key.key.namespace) {
            lifecycle.wait.never_fits_since = None;
            return self.feedback.forget(id);
        }
        let is_new = self.feedback.waiting.insert(id);
        self.feedback.due.set_no_later_than(id, if is_new { self.now } else { self.now + SETTLE });
    }

    /// Says whether it failed a gang. It fails only one, since that may let those behind it start.
    pub(super) fn fail_overdue(&mut self) -> bool {
        let Feedback { waiting, due, sweep_at, .. } = &mut self.feedback;
        if sweep_at.take_if(|at| *at <= self.now).is_some() {
            for &id in waiting.iter() {
                due.set_no_later_than(id, self.now);
            }
        }
        while let Some(id) = self.feedback.due.pop_due(self.now) {
            if let Some(verdict) = self.judge(id) {
                self.fail(id, verdict);
                return true;
            }
        }
        false
    }

    /// Without a verdict, it sets when the gang is judged again.
    fn judge(&mut self, id: GangId) -> Option<Verdict> {
        let gang = self.cache.gang(id).filter(|gang| !self.stopping && self.may_be_failed(gang))?;
        let newest = self.cache.unplaced(gang).map(|(_, entry)| entry.meta.created).max()?;
        let validation_error =
            self.cache.unplaced(gang).find_map(|(_, entry)| entry.pod.template.validation_error.clone());
        let lifecycle = self.lifecycles.get(id)?;
        let unfinished = self.unfinished_verdict(gang, newest);
        // Victims may have gone for the room that it holds, and they must not have gone in vain.
        let is_spared = self.engine.holds(id) > 0 || lifecycle.is_evicting();
        if is_spared || lifecycle.wait.spared_until > self.now {
            self.feedback.due.set(id, Some(lifecycle.wait.spared_until.max(self.now + WHILE_ROOM_IS_HELD)));
            self.lifecycles[id].wait.never_fits_since = None;
            return None;
        }
        if unfinished.is_some() {
            return unfinished;
        }

        let settings = self.config.feedback.clone();
        let now = self.now;
        let overdue_at = settings.fail_after.map(|limit| newest.max(lifecycle.wait.run_ended) + limit);
        let is_overdue = overdue_at.is_some_and(|at| at <= now);
        let reason =
            (settings.fail_never_fits || is_overdue).then(|| self.reason_of(id).or(validation_error)).flatten();
        // Without any node, nothing is known yet of what the cluster will be.
        let never_fits = settings.fail_never_fits
            && self.cache.has_nodes()
            && reason.as_ref().is_some_and(|reason| reason.code == Code::NeverFits);
        let since = &mut self.lifecycles[id].wait.never_fits_since;
        *since = never_fits.then(|| since.unwrap_or(now));
        let hopeless_at = since.map(|since| since + NEVER_FITS_FOR);
        self.feedback.due.set(id, hopeless_at.into_iter().chain(overdue_at).filter(|at| *at > now).min());

        let Reason { code, detail, .. } = reason?;
        let why = if hopeless_at.is_some_and(|at| at <= now) && self.never_fits_at_best(id) {
            "Tutti failed the pod because it can never start (feedback.failNeverFits).".to_owned()
        } else {
            let limit = format_duration(settings.fail_after.filter(|_| is_overdue)?);
            format!("Tutti failed the pod because it had waited for {limit} (feedback.failAfter); submit it again.")
        };
        Some(Reason::new(code, format!("{detail} {why}")).into())
    }

    fn never_fits_at_best(&mut self, id: GangId) -> bool {
        let Some(gang) = self.cache.gang(id) else { return false };
        let readiness = self.cache.readiness(gang);
        let request = self.cache.gang_request(gang, readiness.missing, Urgency::Normal, |_| None);
        let never_fits = readiness.absent.is_met()
            && request.is_ok_and(|request| {
                self.feedback.best_case.engine(&self.engine).would_never_fit(id, &request).is_some()
            });
        if !never_fits {
            self.lifecycles[id].wait.never_fits_since = None;
        }
        never_fits
    }

    /// A service's pods would be made again without end, and a hero is meant to wait. A queue that can't be read is no
    /// fault of its gangs'.
    fn may_be_failed(&self, gang: &Gang) -> bool {
        !self.cache.is_planned(gang)
            && !self.cache.resolved_queue(gang).is_err_and(|reason| reason.code == Code::QueueStopped)
            && self.cache.hero_role(gang).policy().is_none()
            && self.cache.unplaced(gang).all(|(_, entry)| !entry.pod.template.long_running)
    }

    /// An earlier scheduler failed only some of the gang's pods, and the rest can't start without them.
    fn unfinished_verdict(&self, gang: &Gang, newest: Time) -> Option<Verdict> {
        if gang.tally[Stage::Failed] == 0 || self.cache.readiness(gang).absent.is_met() {
            return None;
        }
        let mut earlier = self.cache.members(gang).filter_map(|(_, entry)| entry.pod.verdict.as_deref());
        earlier.find(|(_, at)| newest < *at).map(|(reason, _)| Arc::new(reason.clone()))
    }

    fn fail(&mut self, id: GangId, verdict: Verdict) {
        let Some(gang) = self.cache.gang(id) else { return };
        let pods: Vec<PodId> = gang.unplaced.iter().copied().collect();
        self.output.events.push((id, GangEvent::Warning("FailedByScheduler", verdict.to_string())));
        for pod in pods {
            // That takes it out of line, so no bind can follow the write.
            self.cache.set_intent(pod, Intent::Leaving);
            self.ensure(WriteTarget::Pod(pod), DesiredState::Fail(verdict.clone()));
        }
    }

    /// The API server doesn't let the pod be failed, so it waits on, and may yet start.
    pub(super) fn spare(&mut self, pod: PodId, error: &str) {
        self.finish(&WriteTarget::Pod(pod));
        self.cache.set_intent(pod, Intent::None);
        let gang = self.cache.pod(pod).and_then(|entry| entry.gang);
        let Some((id, lifecycle)) = gang.and_then(|id| Some((id, self.lifecycles.get_mut(id)?))) else { return };
        if std::mem::replace(&mut lifecycle.wait.spared_until, self.now + AFTER_REFUSAL) <= self.now {
            let remedy = "It waits on; check Tutti's rights and the cluster's admission policies";
            let message = format!("The pod can't be failed: {error}. {remedy}.");
            self.output.events.push((id, GangEvent::Warning("FailureRefused", message)));
        }
    }
}
