//! Fails the pods of a gang that can never start, or has waited too long, for clients that read nothing else.
//!
//! A gang is judged only when the engine has placed all that it can, so none is failed that could start.

mod best_case;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use self::best_case::{BestCase, without_devices};
use super::context::Context;
use super::reports::first_reason;
use super::writes::{DesiredState, WriteTarget};
use super::{Scheduler, Timers};
use crate::cache::{
    Cache, Change, Gang, Intent, Stage, gang_request, hero_role_of, is_paused, is_planned, readiness_of, resolved_queue,
};
use crate::engine::{ReasonDetail, could_grow_for, would_never_fit};
use crate::messages::{Event, Note, Reason};
use crate::model::{Code, GangId, PodId, Time, Urgency};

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

#[derive(Default, PartialEq)]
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
            Change::Pod { .. }
                | Change::PodGone(..)
                | Change::PodGrew(..)
                | Change::Job(_)
                | Change::ResourceQuota(_)
                | Change::ProvisioningRequest(_)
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

impl Feedback {
    /// Call it for every gang that something has happened to.
    pub(super) fn track_wait(&mut self, cx: &mut Context, id: GangId) {
        if !cx.config.feedback.is_on() {
            return;
        }
        let Some((gang, lifecycle)) = cx.cache.gang(id).zip(cx.lifecycles.get_mut(id)) else {
            return self.forget(id);
        };
        // A pause is no wait.
        let is_running = gang.bound() > 0 || is_paused(&cx.cache, gang);
        if std::mem::replace(&mut lifecycle.wait.was_running, is_running) {
            lifecycle.wait.run_ended = cx.now;
        }
        let is_placed = is_running || gang.tally[Stage::Binding] > 0;
        if is_placed || gang.unplaced.is_empty() || !cx.cache.manages(gang.namespace()) {
            lifecycle.wait.never_fits_since = None;
            return self.forget(id);
        }
        let is_new = self.waiting.insert(id);
        self.due.set_no_later_than(id, if is_new { cx.now } else { cx.now + SETTLE });
    }

    fn never_fits_at_best(&mut self, cx: &mut Context, id: GangId) -> bool {
        let Some(gang) = cx.cache.gang(id) else { return false };
        let readiness = readiness_of(&cx.cache, gang);
        let request = gang_request(&cx.cache, gang, readiness.missing, Urgency::Normal, |_| None).map(without_devices);
        let never_fits = readiness.absent.is_met()
            && request.is_ok_and(|request| {
                let engine = self.best_case.engine(&cx.engine);
                let may_grow = cx.config.autoscaling.enable && !cx.config.nodes_are_fixed;
                would_never_fit(engine, id, &request).is_some()
                    && !(may_grow && could_grow_for(engine, id, &request, false))
            });
        if !never_fits {
            cx.lifecycles[id].wait.never_fits_since = None;
        }
        never_fits
    }
}

/// Says whether it failed a gang. It fails only one, since that may let those behind it start.
pub fn fail_overdue(scheduler: &mut Scheduler) -> bool {
    let Feedback { waiting, due, sweep_at, .. } = &mut scheduler.feedback;
    if sweep_at.take_if(|at| *at <= scheduler.cx.now).is_some() {
        for &id in waiting.iter() {
            due.set_no_later_than(id, scheduler.cx.now);
        }
    }
    while let Some(id) = scheduler.feedback.due.pop_due(scheduler.cx.now) {
        if let Some(verdict) = judge(scheduler, id) {
            fail(&mut scheduler.cx, id, verdict);
            return true;
        }
    }
    false
}

/// Without a verdict, it sets when the gang is judged again.
fn judge(scheduler: &mut Scheduler, id: GangId) -> Option<Verdict> {
    let gang = scheduler
        .cx
        .cache
        .gang(id)
        .filter(|gang| !scheduler.cx.stopping && may_be_failed(&scheduler.cx.cache, gang))?;
    let newest = scheduler.cx.cache.unplaced(gang).map(|(_, entry)| entry.meta.created).max()?;
    let validation_error = scheduler.cx.cache.unplaced(gang).find_map(|(_, entry)| entry.validation_error().cloned());
    let lifecycle = scheduler.cx.lifecycles.get(id)?;
    let unfinished = unfinished_verdict(&scheduler.cx.cache, gang, newest);
    // Victims may have gone for the room that it holds, and they must not have gone in vain.
    let is_spared = scheduler.cx.engine.state.holds(id) > 0 || lifecycle.is_evicting();
    if is_spared || lifecycle.wait.spared_until > scheduler.cx.now {
        scheduler.feedback.due.set(id, Some(lifecycle.wait.spared_until.max(scheduler.cx.now + WHILE_ROOM_IS_HELD)));
        scheduler.cx.lifecycles[id].wait.never_fits_since = None;
        return None;
    }
    if unfinished.is_some() {
        return unfinished;
    }

    let settings = scheduler.cx.config.feedback.clone();
    let now = scheduler.cx.now;
    let overdue_at = settings.fail_after.map(|limit| newest.max(lifecycle.wait.run_ended) + limit);
    let is_overdue = overdue_at.is_some_and(|at| at <= now);
    let reason = (settings.fail_never_fits || is_overdue)
        .then(|| {
            first_reason(
                &mut scheduler.cx,
                &scheduler.admissions.resource_quotas,
                &scheduler.heroes,
                id,
                ReasonDetail::Full,
            )
            .or(validation_error)
        })
        .flatten();
    // Without any node, nothing is known yet of what the cluster will be.
    let never_fits = settings.fail_never_fits
        && scheduler.cx.cache.has_nodes()
        && reason.as_ref().is_some_and(|reason| reason.code == Code::NeverFits);
    let since = &mut scheduler.cx.lifecycles[id].wait.never_fits_since;
    *since = never_fits.then(|| since.unwrap_or(now));
    let hopeless_at = since.map(|since| since + NEVER_FITS_FOR);
    scheduler.feedback.due.set(id, hopeless_at.into_iter().chain(overdue_at).filter(|at| *at > now).min());

    let reason = reason?;
    let is_hopeless =
        hopeless_at.is_some_and(|at| at <= now) && scheduler.feedback.never_fits_at_best(&mut scheduler.cx, id);
    let note = if is_hopeless {
        Note::FailedForNeverFitting
    } else {
        Note::FailedAfter { limit: settings.fail_after.filter(|_| is_overdue)? }
    };
    Some(reason.with(note).into())
}

/// A service's pods would be made again without end, and a hero is meant to wait. A queue that can't be read is no
/// fault of its gangs'.
fn may_be_failed(cache: &Cache, gang: &Gang) -> bool {
    !is_planned(cache, gang)
        && !resolved_queue(cache, gang).is_err_and(|reason| reason.code == Code::QueueStopped)
        && hero_role_of(cache, gang).policy().is_none()
        && cache.unplaced(gang).all(|(_, entry)| !entry.pod.template.long_running)
}

/// An earlier scheduler failed only some of the gang's pods, and the rest can't start without them.
fn unfinished_verdict(cache: &Cache, gang: &Gang, newest: Time) -> Option<Verdict> {
    if gang.tally[Stage::Failed] == 0 || readiness_of(cache, gang).absent.is_met() {
        return None;
    }
    let mut earlier = cache.members(gang).filter_map(|(_, entry)| entry.pod.rare.verdict.as_deref());
    earlier.find(|(_, at)| newest < *at).map(|(reason, _)| Arc::new(reason.clone()))
}

fn fail(cx: &mut Context, id: GangId, verdict: Verdict) {
    let Some(gang) = cx.cache.gang(id) else { return };
    let pods: Vec<PodId> = gang.unplaced.iter().copied().collect();
    cx.output.warn(id, &Event::Failure { label: "FailedByScheduler", reason: Reason::clone(&verdict) });
    for pod in pods {
        // That takes it out of line, so no bind can follow the write.
        cx.cache.set_intent(pod, Intent::Leaving);
        cx.ensure(WriteTarget::Pod(pod), DesiredState::Fail(verdict.clone()));
    }
}

/// The API server doesn't let the pod be failed, so it waits on, and may yet start.
pub fn spare_from_failing(cx: &mut Context, pod: PodId, error: &str) {
    cx.finish(&WriteTarget::Pod(pod));
    cx.cache.set_intent(pod, Intent::None);
    let gang = cx.cache.pod(pod).and_then(|entry| entry.gang);
    let Some((id, lifecycle)) = gang.and_then(|id| Some((id, cx.lifecycles.get_mut(id)?))) else { return };
    if std::mem::replace(&mut lifecycle.wait.spared_until, cx.now + AFTER_REFUSAL) <= cx.now {
        cx.output.warn(id, &Event::FailureRefused { error: error.into() });
    }
}
