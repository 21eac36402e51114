//! Taking bound pods off their nodes, in an order that survives a crash.

use std::time::Duration;

use super::phase::PhaseEvent;
use super::rollback::{members_where, withdraw_binds};
use super::run_limits::{change_on_suspending, close_record};
use crate::api::{Kind, Workload, WorkloadKey};
use crate::cache::{Cache, Intent, PodEntry, Stage, readiness_of};
use crate::messages::Event;
use crate::model::{EvictionCause, GangId, PodId};
use crate::scheduler::context::Context;
use crate::scheduler::writes::{DesiredState, PendingWrites, WriteTarget};
use crate::scheduler::{Alarm, Cause};

/// How long the Job controller gets to delete a suspended Job's pods, before they are evicted one by one.
pub const JOB_CONTROLLER_GRACE: Duration = Duration::from_secs(60);
/// How long a gang is no victim after the API server has refused to evict it.
const PROTECTED_FOR: Duration = Duration::from_secs(600);

/// Takes the whole gang off its nodes, and gives up what is held for it.
pub fn release(cx: &mut Context, id: GangId, cause: &Cause) {
    cx.engine.withdraw(id);
    cx.engine.state.release_holds(id, 0);
    cx.cache.mark_dirty(id);
    close_record(cx, id, cause.kind);
    let Some((gang, lifecycle)) = cx.cache.gang(id).zip(cx.lifecycles.get_mut(id)) else { return };
    lifecycle.end_run(cx.now);
    // A Job that Tutti has resumed may have no bound pod to go by.
    let is_admitted = |job: &Workload| !job.managed && (job.suspended || job.admission.is_some());
    if let Some((meta, job)) = cx.cache.own_workload(gang).filter(|(_, job)| is_admitted(job)) {
        suspend(cx, WorkloadKey::of(meta, job), id, cause.kind);
    }
    for pod in members_where(&cx.cache, id, |entry| entry.ours && entry.stage() == Stage::Bound) {
        evict(cx, pod, cause.clone());
    }
    withdraw_binds(cx, id, Some(cause.clone()));
}

/// Evicts a member of a gang that goes whole. A Job's pods go by suspending it, or it would make new ones.
pub fn evict(cx: &mut Context, pod: PodId, cause: Cause) {
    let target = WriteTarget::Pod(pod);
    let kind = cause.kind;
    cx.cache.set_intent(pod, Intent::Leaving);
    let Some(gang) = cx.cache.pod(pod).and_then(|entry| entry.gang) else { return };
    let Some(job) = suspendable_job(&cx.cache, pod) else {
        return cx.set_desired(target, DesiredState::EvictionQueued(cause));
    };
    cx.set_desired(target.clone(), DesiredState::Evict(cause));
    cx.timers.set(Alarm::Retry(target), Some(cx.now + JOB_CONTROLLER_GRACE));
    suspend(cx, job, gang, kind);
}

/// Evicts a member that its gang runs on without.
pub fn evict_singly(cx: &mut Context, pod: PodId, cause: Cause) {
    cx.cache.set_intent(pod, Intent::Leaving);
    cx.ensure(WriteTarget::Pod(pod), DesiredState::Evict(cause));
}

pub fn suspend(cx: &mut Context, job: WorkloadKey, gang: GangId, kind: EvictionCause) {
    let change = change_on_suspending(cx, gang);
    let job = WriteTarget::Job(job);
    if !is_suspending(&cx.writes, &job) {
        cx.ensure(job, DesiredState::Suspend(kind, change));
    }
}

/// A gang that is half evicted looks like one that lost members, and would be left to run on after a crash. So one
/// member is marked before any is deleted, and is deleted last.
pub fn advance_evictions(cx: &mut Context, id: GangId) {
    let Some(gang) = cx.cache.gang(id).filter(|_| cx.lifecycles[id].is_evicting()) else { return };
    let desired_states = cx.cache.members(gang).filter_map(|(pod, entry)| {
        Some((pod, entry.pod.eviction().is_some_and(|(_, is_alone)| !is_alone), cx.writes.desired(pod)?))
    });
    let going: Vec<_> = desired_states
        .filter(|(_, _, desired)| {
            !matches!(desired, DesiredState::Bind(_) | DesiredState::Withdraw(None) | DesiredState::Unmark)
        })
        .collect();
    let held = going.iter().filter_map(|&(pod, marked, desired)| match desired {
        DesiredState::EvictionQueued(cause) | DesiredState::Mark(cause) => {
            Some((pod, marked, matches!(desired, DesiredState::Mark(_)), cause.clone()))
        }
        _ => None,
    });
    let mut held: Vec<_> = held.collect();
    held.sort_by_key(|&(_, marked, marking, _)| (marked, marking));
    if going.is_empty() {
        cx.lifecycles[id].phase.apply(PhaseEvent::EvictionEnded, cx.now);
        // Its deadline and its terms were worked out for a gang that is being evicted.
        return cx.cache.mark_dirty(id);
    }
    if going.len() > 1 {
        match held.pop() {
            Some((marker, true, _, cause)) => {
                cx.set_desired(WriteTarget::Pod(marker), DesiredState::EvictionQueued(cause))
            }
            Some((marker, false, false, cause)) => {
                return cx.ensure(WriteTarget::Pod(marker), DesiredState::Mark(cause));
            }
            _ => return,
        }
    }
    for (pod, _, _, cause) in held {
        cx.ensure(WriteTarget::Pod(pod), DesiredState::Evict(cause));
    }
}

/// Without the right to mark a pod, its gang must still go.
pub fn evict_unmarked(cx: &mut Context, marker: PodId) {
    let Some(gang) = cx.cache.pod(marker).and_then(|entry| entry.gang) else { return };
    for pod in members_where(&cx.cache, gang, |entry| entry.intent == Intent::Leaving) {
        if let Some(DesiredState::EvictionQueued(cause) | DesiredState::Mark(cause)) = cx.writes.desired(pod).cloned() {
            cx.ensure(WriteTarget::Pod(pod), DesiredState::Evict(cause));
        }
    }
}

/// The pod's room is no longer counted on, so that a preemptor looks elsewhere. A victim that has lost nothing yet
/// runs on, and then this says so.
pub fn eviction_refused(cx: &mut Context, pod: PodId, cause: &Cause, error: &str) -> bool {
    cx.engine.state.set_leaving(pod, cx.now + Duration::from_millis(1), false);
    let Some(id) = cx.cache.pod(pod).and_then(|entry| entry.gang) else { return false };
    let Some((gang, lifecycle)) = cx.cache.gang(id).zip(cx.lifecycles.get(id)) else { return false };
    let victims = if lifecycle.is_evicting() {
        members_where(&cx.cache, id, |entry| entry.stage() == Stage::Leaving)
    } else {
        vec![pod]
    };
    let is_untouched = |&victim: &PodId| {
        let write = cx.writes.open.get(&WriteTarget::Pod(victim)).filter(|write| write.in_flight.is_none());
        let is_waiting =
            write.is_some_and(|write| write.failures > 0 || matches!(write.desired, DesiredState::EvictionQueued(_)));
        is_waiting
            && cx.cache.pod(victim).is_some_and(|entry| {
                !entry.pod.terminating
                    && entry.pod.eviction().is_none_or(|(_, is_alone)| !is_alone)
                    && !cx.cache.top_workload(entry).is_some_and(|(_, job)| job.suspended)
            })
    };
    let is_whole = !lifecycle.is_evicting() || victims.len() as u32 >= readiness_of(&cx.cache, gang).missing.total;
    if cause.kind != EvictionCause::Preempted || !is_whole || !victims.iter().all(is_untouched) {
        return false;
    }
    for victim in victims {
        cx.engine.state.set_staying(victim);
        cx.cache.set_intent(victim, Intent::None);
        cx.ensure(WriteTarget::Pod(victim), DesiredState::Unmark);
    }
    cx.lifecycles[id].phase.apply(PhaseEvent::EvictionEnded, cx.now);
    cx.lifecycles[id].backoff.protected_until = Some(cx.now + PROTECTED_FOR);
    cx.output.warn(id, &Event::EvictionRefused { error: error.into(), pause: PROTECTED_FOR });
    true
}

fn suspendable_job(cache: &Cache, pod: PodId) -> Option<WorkloadKey> {
    let (meta, job) = cache.top_workload(cache.pod(pod)?)?;
    (!job.managed && !job.finished).then(|| WorkloadKey::of(meta, job))
}

pub fn is_suspending(writes: &PendingWrites, job: &WriteTarget) -> bool {
    writes.open.get(job).is_some_and(|write| matches!(write.desired, DesiredState::Suspend(..)))
}

/// Puts off a pod's eviction while the write that suspends its Job is still owed.
pub fn leave_to_job(cx: &mut Context, pod: PodId) -> bool {
    let owed = suspendable_job(&cx.cache, pod).is_some_and(|job| is_suspending(&cx.writes, &WriteTarget::Job(job)));
    if owed {
        cx.timers.set(Alarm::Retry(WriteTarget::Pod(pod)), Some(cx.now + JOB_CONTROLLER_GRACE));
    }
    owed
}

pub fn evict_instead_of_suspending(cx: &mut Context, job: &WorkloadKey) {
    cx.finish(&WriteTarget::Job(job.clone()));
    let Some(gang) = cx.cache.gang_of_workload(job) else { return };
    cx.cache.mark_dirty(gang);
    for pod in members_where(&cx.cache, gang, |entry| entry.intent == Intent::Leaving && belongs_to(entry, job)) {
        cx.enqueue(WriteTarget::Pod(pod));
    }
}

pub fn belongs_to(entry: &PodEntry, job: &WorkloadKey) -> bool {
    match job.kind {
        Kind::Job => entry.pod.job.as_ref().is_some_and(|owner| owner.name == job.key.name),
        _ => entry.pod.template.set.as_ref().is_some_and(|member| member.set == job.key.name),
    }
}
