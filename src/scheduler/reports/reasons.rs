//! Why a gang waits: the first of the cache's, the scheduler's and the engine's reasons.

use crate::api::Kind;
use crate::cache::{
    Stage, account_holder, charged_queue, gang_priority, gang_request, inadmissible_reason,
    inadmissible_reason_beyond_pods, is_planned, is_wide, planned_request, readiness_of,
};
use crate::engine::{ReasonDetail, cannot_afford, would_borrow, would_never_fit};
use crate::messages::{Note, Reason, Why};
use crate::model::{Code, GangId, Name, Urgency};
use crate::scheduler::autoscaling::with_scale_up;
use crate::scheduler::context::Context;
use crate::scheduler::gang::{Backoff, ResourceQuotas, most_worth_planning};
use crate::scheduler::hero::{Heroes, is_called, reason_in_line};

pub fn first_reason(
    cx: &mut Context,
    resource_quotas: &ResourceQuotas,
    heroes: &Heroes,
    id: GangId,
    detail: ReasonDetail,
) -> Option<Reason> {
    let (gang, lifecycle) = (cx.cache.gang(id)?, cx.lifecycles.get(id)?);
    let readiness = readiness_of(&cx.cache, gang);
    let is_planned = is_planned(&cx.cache, gang);
    if let Some(problem) = lifecycle.binds.error.clone().filter(|_| gang.tally[Stage::Binding] > 0) {
        return Some(Why::BindRetried { problem: *problem, limit: cx.config.gangs.complete_within }.into());
    }
    if readiness.missing.is_met() && gang.tally[Stage::Waiting] == 0 && !is_planned {
        return None;
    }
    if let Some((_, reason)) = lifecycle.oversized.as_deref() {
        return Some(reason.clone());
    }
    let is_paused =
        !is_planned && cx.cache.own_workload(gang).is_some_and(|(_, job)| job.suspended && job.suspended_for.is_none());
    if let Some(refusal) = resource_quotas.refusal(&cx.cache, id).filter(|_| !is_paused) {
        return inadmissible_reason_beyond_pods(&cx.cache, gang, &readiness).or(Some(refusal));
    }
    let most = if is_planned { most_worth_planning(&cx.cache, &mut cx.engine, id, u32::MAX) } else { 0 };
    let node_of = |pod| cx.engine.state.node_of(pod);
    let request = || match is_planned {
        true => planned_request(&cx.cache, gang, most, Urgency::Normal, node_of),
        false => Some(gang_request(&cx.cache, gang, readiness.missing.clone(), Urgency::Normal, node_of)),
    };
    let inadmissible = inadmissible_reason(&cx.cache, gang, &readiness);
    // Nothing has shown that an inadmissible gang could fit, so its plan may be of any size.
    let is_too_dear = inadmissible.is_some() && is_planned && is_wide(&cx.cache, gang);
    let may_be_refused = gang.has_parts() || cx.cache.devices.has_claims();
    let is_unplanned = may_be_refused && cx.engine.pending.request_of(id).is_none() && !is_too_dear;
    let bad_layout = is_unplanned.then(request).flatten().and_then(Result::err);
    match (
        inadmissible.into_iter().chain(bad_layout).min_by_key(|reason| reason.code),
        lifecycle.backoff.failure.clone(),
    ) {
        (Some(reason), _) if reason.code != Code::WaitingForPods => Some(reason),
        // The pods that a rollback removed are not what the gang is waiting for.
        (Some(_), Some(failure)) => Some(failure),
        (Some(reason), None) => kept_out_of_queue(cx, heroes, id).or(Some(reason)),
        (None, Some(failure)) => {
            let request = request().and_then(Result::ok).filter(|request| request.hero_role.hero().is_none());
            request.and_then(|request| would_never_fit(&mut cx.engine, id, &request)).or(Some(failure))
        }
        (None, None) => {
            let Backoff { banned_until, borrows_from, borrowing_losses: losses, .. } = *lifecycle.backoff;
            let reason = reason_in_line(cx, heroes, id, detail);
            let is_next = reason.as_ref().is_none_or(|reason| reason.code != Code::NeverFits);
            let reason = match borrows_from.filter(|_| is_next && would_borrow(&cx.engine, id)) {
                Some(until) => Why::BorrowingBackoff { losses, until }.into(),
                None => with_scale_up(cx, id, reason?),
            };
            let notes = [
                asks_for_min_resources(cx, id).then_some(Note::MinResources),
                holder_behind(cx, id, detail).map(|holder| Note::BehindByUsage { holder }),
                banned_until.map(|until| Note::Banned { until }),
            ];
            Some(notes.into_iter().flatten().fold(reason, Reason::with))
        }
    }
}

/// Whose usage has let a younger gang pass this one.
fn holder_behind(cx: &Context, id: GangId, detail: ReasonDetail) -> Option<Name> {
    let is_behind = detail == ReasonDetail::Full && cx.engine.pending.is_behind_by_usage(id);
    let request = cx.engine.pending.request_of(id).filter(|_| is_behind)?;
    Some(account_holder(&cx.cache, cx.cache.gang(id)?, &request.queue)?.0.into())
}

fn asks_for_min_resources(cx: &Context, id: GangId) -> bool {
    let gang = cx.cache.gang(id).filter(|gang| gang.group.is_some() && !gang.is_set() && !is_planned(&cx.cache, gang));
    let request = cx.engine.pending.request_of(id);
    gang.zip(request).is_some_and(|(gang, request)| request.members.len() > gang.members.len())
}

/// Some controllers make no pods until their PodGroup is `Inqueue`. That promises nothing, and is not taken back.
fn kept_out_of_queue(cx: &mut Context, heroes: &Heroes, id: GangId) -> Option<Reason> {
    let gang = cx.cache.gang(id).filter(|gang| {
        gang.members.is_empty()
            && cx.cache.own_workload(gang).is_none_or(|(_, job)| job.kind == Kind::VolcanoJob)
            && !is_called(&cx.cache, heroes, id)
    })?;
    let (_, group) =
        gang.group.as_deref().filter(|(_, group)| group.awaits_enqueueing() && !cx.cache.is_stand_in(group))?;
    let queue = charged_queue(&cx.cache, gang)?;
    cannot_afford(&mut cx.engine.state, &queue, &group.min_resources, gang_priority(&cx.cache, gang))
}
