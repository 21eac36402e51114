//! What each answer from the API server means for its pending write.

use std::time::Duration;

use super::{DesiredState, InFlightWrite, WriteTarget};
use crate::cache::{Intent, PodEntry};
use crate::messages::{BindProblem, Event};
use crate::model::{GangId, PodId, backoff};
use crate::scheduler::autoscaling::{ScaleUpProgress, note_step_answered};
use crate::scheduler::context::Context;
use crate::scheduler::feedback::spare_from_failing;
use crate::scheduler::gang::{
    bound_after_all, evict_instead_of_suspending, evict_unmarked, eviction_refused, probe_answered,
};
use crate::scheduler::hero::{Heroes, note_record_refused, note_recorded};
use crate::scheduler::{Action, ActionId, Alarm, Outcome};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

pub fn on_response(cx: &mut Context, heroes: &mut Heroes, action: ActionId, outcome: Outcome) {
    let Some(InFlightWrite { target, is_bind, record }) = cx.writes.in_flight.remove(action) else { return };
    cx.writes.binds_in_flight -= usize::from(is_bind);
    match outcome {
        Outcome::Done => cx.pace.speed_up(),
        Outcome::Unavailable(pause) => cx.pace.slow_down(pause),
        _ => {}
    }
    if let (&WriteTarget::Pod(pod), true, Outcome::Done) = (&target, is_bind, &outcome) {
        return acknowledge_bind(cx, pod);
    }
    let Some(write) = cx.writes.open.get_mut(&target).filter(|write| write.in_flight == Some(action)) else {
        return;
    };
    write.in_flight = None;
    if matches!((&target, &outcome), (WriteTarget::UnschedulablePod(_), Outcome::Done | Outcome::Stale)) {
        return cx.finish(&target);
    }
    // A victim that is gone needs no notice.
    let is_recorded = |action: &Action| {
        outcome == Outcome::Done || outcome == Outcome::Stale && matches!(action, Action::Warn { .. })
    };
    if let Some(action) = record.filter(|action| is_recorded(action)) {
        write.failures = 0;
        note_recorded(cx, heroes, *action);
        return cx.enqueue(target);
    }
    heroes.has_doubts |= matches!((&target, &outcome), (WriteTarget::Record(_), Outcome::Unknown(_)));
    if is_bind && matches!(outcome, Outcome::Unknown(_)) {
        write.unconfirmed_version = write.tried_at.clone();
    }
    write.failures += u32::from(!matches!(outcome, Outcome::Unavailable(_)));
    let retry_in = backoff(write.failures, FIRST_RETRY, SLOWEST_RETRY);
    if let Outcome::Unavailable(_) = outcome {
        return cx.enqueue(target);
    }
    // After a write, the watch will show it. The timer is for when it doesn't.
    let retry_in = if outcome == Outcome::Done { SLOWEST_RETRY } else { retry_in };
    cx.timers.set(Alarm::Retry(target.clone()), Some(cx.now + retry_in));
    let desired = write.desired.clone();
    let failures = write.failures;
    if let (WriteTarget::Job(job), Outcome::Done | Outcome::Refused(_)) = (&target, &outcome) {
        note_step_answered(cx, job);
    }
    match (outcome, target) {
        (Outcome::Unknown(error), WriteTarget::Pod(pod)) if is_bind => bind_failed(cx, pod, error, false),
        (Outcome::Unknown(_), _) => {}
        (_, WriteTarget::Gang(gang)) => probe_answered(cx, gang, failures == 1),
        (Outcome::Refused(error), target) => refused(cx, heroes, target, &desired, &error, failures == 1),
        (Outcome::Stale, target) | (_, target @ WriteTarget::ResourceClaim(_)) => cx.on_update(target),
        // Resuming may take more steps, and the watch may have shown this one already.
        (_, WriteTarget::Job(job)) if matches!(desired, DesiredState::Resume(_)) => {
            cx.cache.gang_of_workload(&job).into_iter().for_each(|gang| cx.cache.mark_dirty(gang));
            cx.on_update(WriteTarget::Job(job));
        }
        _ => {}
    }
}

fn refused(
    cx: &mut Context,
    heroes: &mut Heroes,
    target: WriteTarget,
    desired: &DesiredState,
    error: &str,
    is_first: bool,
) {
    if let (&WriteTarget::Pod(pod), DesiredState::Evict(cause)) = (&target, desired)
        && eviction_refused(cx, pod, cause, error)
    {
        return;
    }
    let error = error.to_owned();
    match (target, desired) {
        (target, DesiredState::Unmark) => cx.finish(&target),
        (WriteTarget::Record(record), _) if is_first => note_record_refused(cx, heroes, &record, &error),
        (WriteTarget::Pod(pod), DesiredState::Bind(_)) => bind_failed(cx, pod, error, true),
        (WriteTarget::Pod(pod), DesiredState::Fail(_)) => spare_from_failing(cx, pod, &error),
        (WriteTarget::Pod(pod), DesiredState::Mark(_)) => evict_unmarked(cx, pod),
        (_, &DesiredState::Order(gang, _)) => {
            note_on_asking(cx, Some(gang), |asking| asking.refusal = Some(error.trim_end_matches('.').into()));
        }
        (WriteTarget::Tolerations(pod), _) => {
            cx.finish(&WriteTarget::Tolerations(pod));
            let gang = cx.cache.pod(pod).and_then(|entry| entry.gang);
            note_on_asking(cx, gang, |asking| asking.lacks_tolerations = true);
        }
        (WriteTarget::Job(job), DesiredState::Suspend(..)) => evict_instead_of_suspending(cx, &job),
        (WriteTarget::Claim(claim), &DesiredState::Supply(gang, _)) => {
            note_error(cx, gang, BindProblem::Volume { claim: claim.name, error })
        }
        (WriteTarget::ResourceClaim(claim), _) => {
            for gang in cx.cache.gangs_binding_with(&claim) {
                note_error(cx, gang, BindProblem::Devices { claim: claim.name.clone(), error: error.clone() });
            }
        }
        (WriteTarget::Job(job), _) if is_first && let Some(gang) = cx.cache.gang_of_workload(&job) => {
            cx.output.warn(gang, &Event::ResumeRefused { kind: job.kind.name(), name: job.key.name, error })
        }
        (WriteTarget::Pod(pod), _)
            if is_first && let Some(PodEntry { gang: Some(gang), meta, .. }) = cx.cache.pod(pod) =>
        {
            cx.output.warn(*gang, &Event::RemovalRefused { pod: meta.key.name.clone(), error })
        }
        _ => {}
    }
}

fn note_on_asking(cx: &mut Context, gang: Option<GangId>, note: impl FnOnce(&mut ScaleUpProgress)) {
    if let Some((gang, asking)) = gang.and_then(|gang| Some((gang, cx.lifecycles.get_mut(gang)?.asking.as_mut()?))) {
        note(asking);
        cx.cache.mark_dirty(gang);
    }
}

fn bind_failed(cx: &mut Context, pod: PodId, error: String, was_refused: bool) {
    let Some((Some(gang), name)) = cx.cache.pod(pod).map(|entry| (entry.gang, &entry.meta.key.name)) else {
        return;
    };
    note_error(cx, gang, BindProblem::Bind { pod: name.clone(), error });
    if let Some(lifecycle) = cx.lifecycles.get_mut(gang) {
        lifecycle.binds.was_refused |= was_refused;
        cx.cache.mark_dirty(gang);
    }
}

fn acknowledge_bind(cx: &mut Context, pod: PodId) {
    let target = WriteTarget::Pod(pod);
    match cx.writes.desired(pod).cloned() {
        Some(DesiredState::Bind(_)) => {
            cx.finish(&target);
            cx.cache.set_intent(pod, Intent::Bound);
            if let Some(lifecycle) = cx.cache.pod(pod).and_then(|entry| cx.lifecycles.get_mut(entry.gang?)) {
                lifecycle.timeout.progress(&cx.pace);
            }
        }
        Some(DesiredState::Withdraw(evict)) => bound_after_all(cx, pod, evict),
        // The watch was faster than the answer.
        _ => {}
    }
}

fn note_error(cx: &mut Context, gang: GangId, problem: BindProblem) {
    if let Some(lifecycle) = cx.lifecycles.get_mut(gang).filter(|lifecycle| lifecycle.binds.error.is_none()) {
        lifecycle.binds.error = Some(Box::new(problem));
        cx.cache.mark_dirty(gang);
    }
}
