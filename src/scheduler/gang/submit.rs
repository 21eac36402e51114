//! Puts a gang in line, or takes it out.

use super::admission::{admit, is_due_for_planning, resume_to_confirm};
use super::binds::begin_binding;
use super::oversized::{check_size, most_worth_planning};
use super::{Admissions, Resumes};

use crate::cache::{Readiness, Stage, gang_request, is_planned, planned_request, pods_due, request_of_present};
use crate::engine::{Placement, would_never_fit};
use crate::model::{Certainty, GangId, Minimum, Urgency};
use crate::scheduler::autoscaling::{DeliveredNodes, delivered_nodes};
use crate::scheduler::context::Context;

/// What a gang's request was made from. While that stays the same, so does the request.
#[derive(PartialEq)]
pub struct RequestInputs {
    pub revision: u64,
    /// Whether it is for pods that don't exist yet.
    pub planned: bool,
    missing: Minimum,
    urgency: Urgency,
    holds: usize,
    resting: usize,
    /// How many pods its ResourceQuotas allow, if it is planned.
    allowed: u32,
    is_contested: bool,
    may_preempt: bool,
    may_borrow: bool,
    /// For a gang with parts, which must stay near the members that have allocations.
    allocated: Option<u32>,
    delivered: Option<Box<DeliveredNodes>>,
}

pub fn ask_for_room(cx: &mut Context, admissions: &mut Admissions, id: GangId, readiness: &Readiness, eligible: bool) {
    let planned = is_due_for_planning(cx, &admissions.resource_quotas, id, readiness);
    let delivered = delivered_nodes(cx, id);
    let is_oversized = check_size(cx, id, planned || eligible && !readiness.has_min_members, planned);
    admissions.oversized.set(id, is_oversized);
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return };
    lifecycle.hold.made_no_pods &= gang.unbound() == 0;
    // Under `managedResources`, kube-scheduler binds some members by itself, and that is no reason to jump the queue.
    let runs_without_tutti = !cx.config.is_extender && gang.bound() > 0 && gang.latest_attempt().is_none();
    let is_partial = lifecycle.phase.get().is_partial() || runs_without_tutti || cx.extender.is_moving_allocation(id);
    let is_repair = !readiness.missing.is_met() && is_partial || lifecycle.hold.is_on();
    let resting = if readiness.missing.is_met() { lifecycle.backoff.resting.len() } else { 0 };
    let backs_off = lifecycle.backoff.until.is_some() && !is_repair && resting == 0;
    let has_members = planned || eligible && gang.tally[Stage::Waiting] > 0;
    if !has_members || lifecycle.is_evicting() || backs_off || is_oversized {
        if lifecycle.backoff.failure.is_some() && lifecycle.backoff.until.is_none() && readiness.has_min_members {
            lifecycle.backoff.failure = None;
        }
        lifecycle.submitted = None;
        return cx.engine.withdraw(id);
    }
    lifecycle.backoff.failure.take_if(|_| resting == 0);
    let submission = RequestInputs {
        revision: gang.revision,
        planned,
        missing: if planned { Minimum::of(pods_due(&cx.cache, gang)) } else { readiness.missing.clone() },
        urgency: if is_repair { Urgency::Repair } else { Urgency::Normal },
        holds: cx.engine.state.holds(id),
        resting,
        allowed: if planned { admissions.resource_quotas.allowed(id) } else { 0 },
        is_contested: planned && admissions.resource_quotas.is_contested(id),
        may_preempt: lifecycle.backoff.may_preempt(),
        may_borrow: lifecycle.backoff.borrows_from.is_none() || is_repair,
        allocated: gang.has_parts().then(|| gang.placed()),
        delivered,
    };
    if lifecycle.submitted.as_deref() != Some(&submission) {
        submit(cx, &mut admissions.resumes, id, submission);
    }
}

fn submit(cx: &mut Context, resumes: &mut Resumes, id: GangId, submission: RequestInputs) {
    let RequestInputs { planned, urgency, .. } = submission;
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return };
    let most = most_worth_planning(&cx.cache, &mut cx.engine, id, submission.allowed);
    let node_of = |pod| cx.engine.state.node_of(pod);
    let mut request = if planned {
        planned_request(&cx.cache, gang, most, urgency, node_of).and_then(Result::ok)
    } else {
        let whole = gang_request(&cx.cache, gang, submission.missing.clone(), urgency, node_of).ok();
        // A `minResources` that could never be had is a mistake, and no sign of more pods.
        let present = request_of_present(&cx.cache, gang, &submission.missing, urgency);
        present
            .filter(|_| whole.as_ref().is_some_and(|whole| would_never_fit(&mut cx.engine, id, whole).is_some()))
            .or(whole)
    };
    if let Some(request) = &mut request {
        request.backfill = lifecycle.backfill.terms(request.backfill);
        request.members.retain(|member| submission.resting == 0 || !lifecycle.backoff.resting.contains(&member.pod));
        submission.delivered.iter().for_each(|nodes| nodes.confine(request));
        request.preempts &= submission.may_preempt;
        request.borrows = submission.may_borrow;
        if planned && lifecycle.hold.made_no_pods || submission.is_contested {
            request.certainty = Certainty::Guess;
        }
        // A hero's plan gives notice long before it has room, so it needs its real pods from the start.
        if request.certainty == Certainty::Guess && request.hero_role.hero().is_some() && is_planned(&cx.cache, gang) {
            return resume_to_confirm(cx, resumes, id, u32::MAX);
        }
        cx.extender.advise(id, request);
        lifecycle.rejections.avoid(cx.now, request);
    }
    match request.filter(|request| !request.members.is_empty()) {
        Some(request) => cx.engine.submit(id, request),
        None => cx.engine.withdraw(id),
    }
    lifecycle.submitted = Some(Box::new(submission));
}

pub fn place(cx: &mut Context, resumes: &mut Resumes, placement: Placement) {
    if cx.lifecycles[placement.gang].submitted.as_ref().is_some_and(|submission| submission.planned) {
        admit(cx, resumes, &placement)
    } else {
        begin_binding(cx, placement)
    }
}
