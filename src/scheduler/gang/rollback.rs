//! Giving up on a gang that can't be made whole.

use std::time::Duration;

use super::evictions::{evict, evict_singly, release};
use super::phase::PhaseEvent;
use super::{GangPhase, Lifecycle};
use crate::cache::{Cache, Gang, Intent, PodEntry, Readiness, Stage, request_of_stage};
use crate::engine::{ReasonDetail, would_never_fit};
use crate::messages::{BindProblem, Event, Reason, Why};
use crate::model::{Code, EvictionCause, GangId, PodId};
use crate::scheduler::context::Context;
use crate::scheduler::extender::absent_members;
use crate::scheduler::hero::{Heroes, reason_in_line, release_hero_room, timeout_of_hero};
use crate::scheduler::reports::count_loss;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Cause, LossCause};

/// The gang's deadline has passed.
pub fn give_up(cx: &mut Context, heroes: &Heroes, id: GangId, readiness: &Readiness, eligible: bool) {
    cx.lifecycles[id].timeout.stop();
    cx.cache.mark_dirty(id);
    if is_worse_off_together(cx, id) {
        return;
    }
    let in_line = reason_in_line(cx, heroes, id, ReasonDetail::Full);
    let limit = timeout_of_hero(&cx.cache, heroes, id).map_or(cx.config.gangs.complete_within, |(limit, _)| limit);
    cx.engine.state.release_holds(id, 0);
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return };
    let (bound, size, has_stages) = (gang.bound(), readiness.size, gang.is_set());
    let waits_for_permit = cx.config.is_extender && gang.tally[Stage::Binding] > 0;
    let has_binds = lifecycle.binds.sent || lifecycle.binds.is_preparing() || waits_for_permit;
    let (reason, loss) = if has_binds || lifecycle.phase.get() == GangPhase::Binding {
        let Some(reason) = fail_attempt(cx, id, readiness, limit) else { return };
        (reason, LossCause::BindFailed)
    } else if eligible {
        release_hero_room(cx, id);
        let reason = in_line.unwrap_or_else(|| Why::Quoted { code: Code::NoFit, text: String::new() }.into());
        (Why::NotReplaced { reason, has_stages, limit, bound, size }.into(), LossCause::MemberLost)
    } else {
        lifecycle.phase.apply(PhaseEvent::ReplacementTimedOut, cx.now);
        return cx.output.warn(id, &Event::MemberLost { bound, size, limit });
    };
    if readiness.has_min_members {
        withdraw_binds(cx, id, None);
        return cx.output.warn(id, &Event::Failure { label: "FailedScheduling", reason });
    }
    count_loss(cx, Some(id), None, loss);
    release(cx, id, &Cause::new(EvictionCause::RolledBack(reason.code), &reason));
    cx.output.warn(id, &Event::Failure { label: "RolledBack", reason });
}

/// Begins the backoff after a bind attempt that didn't get through.
fn fail_attempt(cx: &mut Context, id: GangId, readiness: &Readiness, limit: Duration) -> Option<Reason> {
    let absent = absent_members(cx, id).len() as u64;
    let (gang, Lifecycle { binds, backoff, .. }) = (cx.cache.gang(id)?, &mut cx.lifecycles[id]);
    let problem = match binds.error.take() {
        Some(problem) => *problem,
        None if !binds.claims.is_empty() => BindProblem::ClaimsUnbound { count: binds.claims.len() as u64 },
        None if binds.is_preparing() => BindProblem::DevicesNotReady { count: binds.without_devices.len() as u64 },
        None if absent > 0 => BindProblem::NotAsked { count: absent, limit },
        None if gang.tally[Stage::Binding] == 0 => BindProblem::MembersGone,
        None => BindProblem::Unanswered,
    };
    binds.sent = false;
    let binding = cx.cache.members(gang).filter(|(_, entry)| entry.stage() == Stage::Binding).map(|(pod, _)| pod);
    backoff.resting = binding.filter(|_| readiness.has_min_members && !gang.has_parts()).collect();
    let (pause, ban) = (backoff.count_failure(), backoff.ban_if_repeated(cx.now));
    let bound = (!readiness.has_min_members).then(|| gang.bound());
    Some(backoff.begin(Why::RolledBack { problem, bound, size: readiness.size, pause, ban }, cx.now + pause))
}

/// Whether a JobSet's roles, which came due one after another, could never start at once. Releasing those that run
/// would then only lose their work, and the others get their turn when those end.
fn is_worse_off_together(cx: &mut Context, id: GangId) -> bool {
    let lifecycle = &cx.lifecycles[id];
    let is_waiting = |gang: &&Gang| {
        !lifecycle.binds.sent
            && lifecycle.phase.get() != GangPhase::Binding
            && gang.tally[Stage::Binding] == 0
            && gang.tally[Stage::Waiting] > 0
    };
    let request = cx.cache.gang(id).filter(is_waiting).and_then(|gang| request_of_stage(&cx.cache, gang));
    request.is_some_and(|request| {
        request.hero_role.hero().is_none() && would_never_fit(&mut cx.engine, id, &request).is_some()
    })
}

pub fn withdraw_binds(cx: &mut Context, id: GangId, cause: Option<Cause>) {
    for pod in members_where(&cx.cache, id, |entry| matches!(entry.intent, Intent::Binding | Intent::Leaving)) {
        // One that is being withdrawn already may yet turn out to be bound, and must then go with the rest.
        if matches!(cx.writes.desired(pod), Some(DesiredState::Bind(_) | DesiredState::Withdraw(None))) {
            withdraw_bind(cx, pod, cause.clone());
        }
    }
}

/// Takes an allocation back. If a bind for it may yet land, the allocation is kept until that is settled.
pub fn withdraw_bind(cx: &mut Context, pod: PodId, cause: Option<Cause>) {
    let target = WriteTarget::Pod(pod);
    cx.cache.set_intent(pod, Intent::Leaving);
    cx.ensure(target, DesiredState::Withdraw(cause));
}

pub fn bound_after_all(cx: &mut Context, pod: PodId, cause: Option<Cause>) {
    cx.finish(&WriteTarget::Pod(pod));
    let lifecycle = cx.cache.pod(pod).and_then(|entry| cx.lifecycles.get(entry.gang?));
    match cause {
        Some(cause) if lifecycle.is_some_and(|lifecycle| lifecycle.is_evicting()) => evict(cx, pod, cause),
        Some(cause) => evict_singly(cx, pod, cause),
        None => cx.cache.set_intent(pod, Intent::Bound),
    }
}

pub fn members_where(cache: &Cache, id: GangId, wanted: impl Fn(&PodEntry) -> bool) -> Vec<PodId> {
    let members = cache.gang(id).into_iter().flat_map(|gang| cache.members(gang));
    members.filter(|(_, entry)| wanted(entry)).map(|(pod, _)| pod).collect()
}
