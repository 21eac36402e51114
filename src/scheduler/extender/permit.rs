//! A placed gang's members gather one by one, as kube-scheduler gets to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::unmanaged::{add_preemptor, end_clearance};
use super::{Answer, ExtenderState, RequestId, planned_node};
use crate::cache::{Gang, Intent, PodEntry, Readiness, Stage, has_pod_affinity, is_planned};
use crate::messages::BindProblem;
use crate::model::{GangId, Name, PodId, Time};
use crate::scheduler::Alarm;
use crate::scheduler::context::Context;
use crate::scheduler::gang::{CheckResult, withdraw_bind};
use crate::scheduler::writes::{DesiredState, WriteTarget};

/// kube-scheduler makes no call for a member whose room another pod has taken, if it sees no other.
const CHECK_ALLOCATIONS_EVERY: Duration = Duration::from_secs(1);

/// How far kube-scheduler has come with one gang's members.
#[derive(Default)]
pub struct PermitWait {
    pub was_heard: bool,
    parked: u32,
    has_failed: bool,
    /// Set while it has allocations that are not bound.
    next_check: Option<Time>,
    /// The nodes that were planned for it, and not offered.
    pub avoided_nodes: BTreeSet<Name>,
    /// Since when that has been so, with no member arriving.
    pub stalled_since: Option<Time>,
    pub was_replanned: bool,
    /// What its pods were last told, and the revisions of the gang and the engine at the time.
    pub refusal: Option<((u64, u64), String)>,
}

impl PermitWait {
    pub fn is_under_way(&self) -> bool {
        self.next_check.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitingPod {
    Woken,
    /// kube-scheduler has been given its node.
    Steered,
    /// kube-scheduler counts it on that node, and waits for the answer to its bind.
    Parked(RequestId, Name),
}

impl ExtenderState {
    pub fn take_failure(&mut self, gang: GangId) -> bool {
        self.permit_waits.get_mut(gang).is_some_and(|permit_wait| std::mem::take(&mut permit_wait.has_failed))
    }

    pub(super) fn is_parked(&self, pod: PodId) -> bool {
        matches!(self.presence.get(&pod), Some((_, WaitingPod::Parked(..))))
    }

    /// Whether its allocation can be moved without kube-scheduler's noticing.
    pub(super) fn is_unsteered(&self, pod: PodId) -> bool {
        matches!(self.presence.get(&pod), None | Some((_, WaitingPod::Woken)))
    }
}

pub fn awaits_call(cx: &Context, pod: PodId) -> bool {
    cx.config.is_extender && cx.writes.is_binding(pod) && !cx.extender.is_parked(pod)
}

/// The members that have an allocation, and whose bind kube-scheduler has not asked for.
pub fn absent_members(cx: &Context, id: GangId) -> Vec<PodId> {
    let members = cx.cache.gang(id).filter(|_| cx.config.is_extender).into_iter().flat_map(|gang| &gang.members);
    members.copied().filter(|&pod| awaits_call(cx, pod)).collect()
}

/// Wakes a pod that has an allocation, if kube-scheduler has set it aside. It would leave it there for minutes.
pub fn activate(cx: &mut Context, pod: PodId) {
    if !awaits_call(cx, pod) || cx.extender.presence.contains_key(&pod) {
        return;
    }
    let gang = cx.cache.pod(pod).filter(|entry| entry.pod.was_refused).and_then(|entry| entry.gang);
    if let Some(gang) =
        gang.filter(|&gang| cx.lifecycles.get(gang).is_some_and(|lifecycle| lifecycle.binds.claims.is_empty()))
    {
        wake(cx, pod, gang, Duration::ZERO);
    }
}

pub fn wake(cx: &mut Context, pod: PodId, gang: GangId, after: Duration) {
    cx.extender.presence.insert(pod, (gang, WaitingPod::Woken));
    cx.set_desired(WriteTarget::UnschedulablePod(pod), DesiredState::Wake);
    if after.is_zero() {
        cx.enqueue(WriteTarget::UnschedulablePod(pod))
    } else {
        cx.timers.set(Alarm::Retry(WriteTarget::UnschedulablePod(pod)), Some(cx.now + after))
    }
}

pub fn park(cx: &mut Context, call: RequestId, pod: PodId, gang: GangId) -> Option<Answer> {
    if cx.extender.is_parked(pod) {
        return Some(Answer::Retry("an earlier bind of this pod is still waiting for its gang".into()));
    }
    cx.extender.presence.insert(pod, (gang, WaitingPod::Parked(call, planned_node(&cx.writes, pod)?.clone())));
    cx.extender.parked.insert(call, pod);
    let permit_wait = cx.extender.permit_wait(gang)?;
    permit_wait.parked += 1;
    permit_wait.stalled_since = None;
    cx.lifecycles.get_mut(gang)?.timeout.progress(&cx.pace);
    cx.finish(&WriteTarget::UnschedulablePod(pod));
    cx.enqueue(WriteTarget::Pod(pod));
    None
}

/// Whether enough members are parked for their binds to go out. Roles and subgroups start whole, so they wait for
/// all.
pub fn has_enough_waiting(cx: &Context, id: GangId, readiness: &Readiness) -> bool {
    let Some(gang) = cx.cache.gang(id).filter(|_| cx.config.is_extender && !cx.lifecycles[id].binds.sent) else {
        return true;
    };
    let parked = cx.extender.permit_waits.get(id).map_or(0, |permit_wait| permit_wait.parked);
    let has_role = |(role, needed): (&Name, &u32)| {
        let of_role = cx.cache.members(gang).filter(|(_, entry)| entry.pod.template.role == *role);
        let present = of_role.filter(|&(pod, entry)| {
            matches!(entry.stage(), Stage::Bound | Stage::Succeeded) || cx.extender.is_parked(pod)
        });
        present.count() >= *needed as usize
    };
    parked >= gang.tally[Stage::Binding]
        || parked > 0 && only_followers_are_absent(cx, gang)
        || !gang.is_set()
            && !gang.has_parts()
            && (gang.bound() + parked).saturating_add(readiness.done) >= readiness.size
            && gang.group.iter().flat_map(|group| &group.1.minimum.roles).all(has_role)
}

/// kube-scheduler tries a pod that needs to be near a sibling again only when that is bound. Its allocation is held
/// meanwhile.
fn only_followers_are_absent(cx: &Context, gang: &Gang) -> bool {
    let follows = |entry: &PodEntry| {
        let mut selectors =
            entry.shape().peers.iter().flat_map(|peers| &peers.affinity).filter_map(|term| term.pods.labels.as_ref());
        selectors.any(|selector| {
            !selector.matches(&entry.pod.identity.labels)
                && cx.cache.members(gang).any(|(_, other)| selector.matches(&other.pod.identity.labels))
        })
    };
    let mut last = None;
    has_pod_affinity(gang)
        && cx
            .cache
            .members(gang)
            .filter(|&(pod, _)| awaits_call(cx, pod))
            .all(|(_, entry)| last.replace(Arc::as_ptr(&entry.pod.template)) == last || follows(entry))
}

/// kube-scheduler no longer waits for this parked bind. Once binds are going out, it is better to finish them.
pub fn abandon(cx: &mut Context, pod: PodId) {
    let Some(&(gang, _)) = cx.extender.presence.get(&pod) else { return };
    if cx.lifecycles.get(gang).is_some_and(|lifecycle| !lifecycle.binds.sent) {
        fail_permit_wait(cx, gang, BindProblem::HungUp);
    }
}

pub fn fail_permit_wait(cx: &mut Context, gang: GangId, problem: BindProblem) {
    if let Some((lifecycle, permit_wait)) = cx.lifecycles.get_mut(gang).zip(cx.extender.permit_wait(gang)) {
        lifecycle.binds.error = Some(Box::new(problem));
        permit_wait.has_failed = true;
        cx.cache.mark_dirty(gang);
    }
}

/// The pod's pending write has ended: it is bound, or has lost its allocation.
pub fn end_permit_wait(cx: &mut Context, pod: PodId) {
    let Some((gang, presence)) = cx.extender.presence.remove(&pod) else { return };
    cx.finish(&WriteTarget::UnschedulablePod(pod));
    if let WaitingPod::Parked(call, node) = presence {
        cx.extender.parked.remove(&call);
        cx.extender.dismissed.push((call, pod, node));
        if let Some(permit_wait) = cx.extender.permit_waits.get_mut(gang) {
            permit_wait.parked = permit_wait.parked.saturating_sub(1);
        }
    }
}

pub fn answer_dismissed(cx: &mut Context) {
    for (call, pod, node) in std::mem::take(&mut cx.extender.dismissed) {
        let entry = cx.cache.pod(pod);
        let is_bound = entry
            .is_some_and(|entry| entry.pod.node.as_ref().map_or(entry.intent == Intent::Bound, |other| *other == node));
        let failure = entry.and_then(|entry| cx.lifecycles.get(entry.gang?)?.backoff.failure.as_ref());
        let answer = match failure {
            _ if is_bound => Answer::Node(node),
            Some(failure) => Answer::Retry(failure.to_string()),
            None => Answer::Retry("the gang's plan no longer holds, so all its pods are let go together".into()),
        };
        cx.output.answers.push((call, answer));
    }
}

/// Takes back the allocations that are no longer sound.
pub fn check_permit_wait(cx: &mut Context, id: GangId) -> Option<CheckResult> {
    let gang = cx.cache.gang(id).filter(|_| cx.config.is_extender && !cx.extender.is_moving_allocation(id))?;
    let is_allocated = gang.tally[Stage::Binding] > 0;
    let unbound = gang.unbound();
    if is_planned(&cx.cache, gang) {
        add_preemptor(&mut cx.extender, id);
    }
    if !is_allocated && cx.engine.state.holds(id) == 0 {
        end_clearance(cx, id);
    }
    if unbound == 0 {
        cx.extender.permit_waits.remove(id);
        return None;
    }
    let permit_wait = cx.extender.permit_wait(id)?;
    if !is_allocated {
        permit_wait.next_check = None;
        permit_wait.stalled_since = None;

        return None;
    }
    let due = *permit_wait.next_check.get_or_insert(cx.now + CHECK_ALLOCATIONS_EVERY);
    if due > cx.now {
        return Some(CheckResult::Again(due));
    }
    permit_wait.next_check = Some(cx.now + CHECK_ALLOCATIONS_EVERY);
    for pod in absent_members(cx, id) {
        let is_sound =
            cx.cache.pod(pod).is_some_and(|entry| cx.engine.state.is_allocation_valid(pod, &entry.shape().rules));
        if !is_sound && cx.extender.is_unsteered(pod) {
            cx.extender.mending.entry(id).or_default();
            withdraw_bind(cx, pod, None);
        }
    }
    Some(if cx.extender.is_moving_allocation(id) {
        CheckResult::Changed
    } else {
        CheckResult::Again(cx.now + CHECK_ALLOCATIONS_EVERY)
    })
}
