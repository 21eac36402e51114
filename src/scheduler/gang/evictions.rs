//! Taking bound pods off their nodes, in an order that survives a crash.

use std::time::Duration;

use super::phase::PhaseEvent;
use crate::api::{Job, JobKey, Kind};
use crate::cache::{Intent, PodEntry, Stage};
use crate::model::{EvictionCause, GangId, PodId, format_duration};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Alarm, Cause, GangEvent, Scheduler};

/// How long the Job controller gets to delete a suspended Job's pods, before they are evicted one by one.
const JOB_CONTROLLER_GRACE: Duration = Duration::from_secs(60);
/// How long a gang is no victim after the API server has refused to evict it.
const PROTECTED_FOR: Duration = Duration::from_secs(600);

impl Scheduler {
    /// Takes the whole gang off its nodes, and gives up what is held for it.
    pub(in crate::scheduler) fn release(&mut self, id: GangId, cause: &Cause) {
        self.engine.withdraw(id);
        self.engine.release_holds(id, 0);
        self.cache.mark_dirty(id);
        self.close_record(id, cause.kind);
        let Some((gang, lifecycle)) = self.cache.gang(id).zip(self.lifecycles.get_mut(id)) else { return };
        lifecycle.end_run(self.now);
        // A Job that Tutti has resumed may have no bound pod to go by.
        let is_admitted = |job: &Job| !job.managed && (job.suspended || job.admission.is_some());
        if let Some((meta, job)) = self.cache.own_job(gang).filter(|(_, job)| is_admitted(job)) {
            self.suspend(JobKey::of(meta, job), id, cause.kind);
        }
        for pod in self.members_where(id, |entry| entry.ours && entry.stage() == Stage::Bound) {
            self.evict(pod, cause.clone());
        }
        self.withdraw_binds(id, Some(cause.clone()));
    }

    /// Evicts a member of a gang that goes whole. A Job's pods go by suspending it, or it would make new ones.
    pub(in crate::scheduler) fn evict(&mut self, pod: PodId, cause: Cause) {
        let target = WriteTarget::Pod(pod);
        let kind = cause.kind;
        self.cache.set_intent(pod, Intent::Leaving);
        let Some(gang) = self.cache.pod(pod).and_then(|entry| entry.gang) else { return };
        let Some(job) = self.suspendable_job(pod) else {
            return self.set_desired(target, DesiredState::EvictionQueued(cause));
        };
        self.set_desired(target.clone(), DesiredState::Evict(cause));
        self.timers.set(Alarm::Retry(target), Some(self.now + JOB_CONTROLLER_GRACE));
        self.suspend(job, gang, kind);
    }

    /// Evicts a member that its gang runs on without.
    pub(in crate::scheduler) fn evict_singly(&mut self, pod: PodId, cause: Cause) {
        self.cache.set_intent(pod, Intent::Leaving);
        self.ensure(WriteTarget::Pod(pod), DesiredState::Evict(cause));
    }

    pub(in crate::scheduler) fn suspend(&mut self, job: JobKey, gang: GangId, kind: EvictionCause) {
        let change = self.change_on_suspending(gang);
        let job = WriteTarget::Job(job);
        if !self.is_suspending(&job) {
            self.ensure(job, DesiredState::Suspend(kind, change));
        }
    }

    /// A gang that is half evicted looks like one that lost members, and would be left to run on after a crash. So one
    /// member is marked before any is deleted, and is deleted last.
    pub(in crate::scheduler) fn advance_evictions(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id).filter(|_| self.lifecycles[id].is_evicting()) else { return };
        let desired_states = self.cache.members(gang).filter_map(|(pod, entry)| {
            Some((pod, entry.pod.eviction().is_some_and(|(_, is_alone)| !is_alone), self.writes.desired(pod)?))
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
            self.lifecycles[id].phase.apply(PhaseEvent::EvictionEnded, self.now);
            // Its deadline and its terms were worked out for a gang that is being evicted.
            return self.cache.mark_dirty(id);
        }
        if going.len() > 1 {
            match held.pop() {
                Some((marker, true, _, cause)) => {
                    self.set_desired(WriteTarget::Pod(marker), DesiredState::EvictionQueued(cause))
                }
                Some((marker, false, false, cause)) => {
                    return self.ensure(WriteTarget::Pod(marker), DesiredState::Mark(cause));
                }
                _ => return,
            }
        }
        for (pod, _, _, cause) in held {
            self.ensure(WriteTarget::Pod(pod), DesiredState::Evict(cause));
        }
    }

    /// Without the right to mark a pod, its gang must still go.
    pub(in crate::scheduler) fn evict_unmarked(&mut self, marker: PodId) {
        let Some(gang) = self.cache.pod(marker).and_then(|entry| entry.gang) else { return };
        for pod in self.members_where(gang, |entry| entry.intent == Intent::Leaving) {
            if let Some(DesiredState::EvictionQueued(cause) | DesiredState::Mark(cause)) =
                self.writes.desired(pod).cloned()
            {
                self.ensure(WriteTarget::Pod(pod), DesiredState::Evict(cause));
            }
        }
    }

    /// The pod's room is no longer counted on, so that a preemptor looks elsewhere. A victim that has lost nothing yet
    /// runs on, and then this says so.
    pub(in crate::scheduler) fn eviction_refused(&mut self, pod: PodId, cause: &Cause, error: &str) -> bool {
        self.engine.set_leaving(pod, self.now + Duration::from_millis(1), false);
        let Some(id) = self.cache.pod(pod).and_then(|entry| entry.gang) else { return false };
        let Some((gang, lifecycle)) = self.cache.gang(id).zip(self.lifecycles.get(id)) else { return false };
        let victims = if lifecycle.is_evicting() {
            self.members_where(id, |entry| entry.stage() == Stage::Leaving)
        } else {
            vec![pod]
        };
        let is_untouched = |&victim: &PodId| {
            let write = self.writes.open.get(&WriteTarget::Pod(victim)).filter(|write| write.in_flight.is_none());
            let is_waiting = write
                .is_some_and(|write| write.failures > 0 || matches!(write.desired, DesiredState::EvictionQueued(_)));
            is_waiting
                && self.cache.pod(victim).is_some_and(|entry| {
                    !entry.pod.terminating
                        && entry.pod.eviction().is_none_or(|(_, is_alone)| !is_alone)
                        && !self.cache.top_job(entry).is_some_and(|(_, job)| job.suspended)
                })
        };
        let is_whole = !lifecycle.is_evicting() || victims.len() as u32 >= self.cache.readiness(gang).missing.total;
        if cause.kind != EvictionCause::Preempted || !is_whole || !victims.iter().all(is_untouched) {
            return false;
        }
        for victim in victims {
            self.engine.set_staying(victim);
            self.cache.set_intent(victim, Intent::None);
            self.ensure(WriteTarget::Pod(victim), DesiredState::Unmark);
        }
        self.lifecycles[id].phase.apply(PhaseEvent::EvictionEnded, self.now);
        self.lifecycles[id].protected_until = Some(self.now + PROTECTED_FOR);
        let message = format!(
            "The API server refuses to evict the gang: {error}. It runs on, and is no victim for {}.",
            format_duration(PROTECTED_FOR)
        );
        self.output.events.push((id, GangEvent::Warning("EvictionRefused", message)));
        true
    }

    /// Finishes the evictions that an earlier scheduler left marked.
    pub(in crate::scheduler) fn recover_rollback(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id).filter(|gang| self.cache.manages(&gang.key.key.namespace)) else { return };
        let is_bound = |entry: &PodEntry| entry.ours && entry.stage() == Stage::Bound;
        let mut of_gang = None;
        let mut going = Vec::new();
        for (pod, entry) in self.cache.members(gang).filter(|(_, entry)| is_bound(entry)) {
            let of_job =
                || self.cache.top_job(entry).filter(|(_, job)| job.suspended).and_then(|(_, job)| job.suspended_for);
            match of_job().map(|kind| (kind, false)).or(entry.pod.eviction()) {
                Some((kind, true)) => going.push((pod, Cause::interrupted(kind))),
                Some((kind, false)) => of_gang = of_gang.or_else(|| Some(Cause::interrupted(kind))),
                None => {}
            }
        }
        // A preemptor may be waiting for their room, and must not look for other victims.
        let gone_by = self.now + JOB_CONTROLLER_GRACE + self.config.gangs.complete_within;
        if let Some(cause) = of_gang {
            for pod in self.members_where(id, is_bound) {
                self.engine.set_leaving(pod, gone_by, true);
            }
            return self.release(id, &cause);
        }
        for (pod, cause) in going {
            self.engine.set_leaving(pod, gone_by, true);
            self.evict_singly(pod, cause);
        }
    }

    fn suspendable_job(&self, pod: PodId) -> Option<JobKey> {
        let (meta, job) = self.cache.top_job(self.cache.pod(pod)?)?;
        (!job.managed).then(|| JobKey::of(meta, job))
    }

    pub(in crate::scheduler) fn is_suspending(&self, job: &WriteTarget) -> bool {
        self.writes.open.get(job).is_some_and(|write| matches!(write.desired, DesiredState::Suspend(..)))
    }

    /// Puts off a pod's eviction while the write that suspends its Job is still owed.
    pub(in crate::scheduler) fn leave_to_job(&mut self, pod: PodId) -> bool {
        let owed = self.suspendable_job(pod).is_some_and(|job| self.is_suspending(&WriteTarget::Job(job)));
        if owed {
            self.timers.set(Alarm::Retry(WriteTarget::Pod(pod)), Some(self.now + JOB_CONTROLLER_GRACE));
        }
        owed
    }

    pub(in crate::scheduler) fn evict_instead_of_suspending(&mut self, job: &JobKey) {
        self.finish(&WriteTarget::Job(job.clone()));
        let Some(gang) = self.cache.gang_of_workload(job) else { return };
        self.cache.mark_dirty(gang);
        for pod in self.members_where(gang, |entry| entry.intent == Intent::Leaving && belongs_to(entry, job)) {
            self.enqueue(WriteTarget::Pod(pod));
        }
    }
}

pub(in crate::scheduler) fn belongs_to(entry: &PodEntry, job: &JobKey) -> bool {
    match job.kind {
        Kind::Job => entry.pod.job.as_ref().is_some_and(|owner| owner.name == job.key.name),
        _ => entry.pod.template.set.as_ref().is_some_and(|member| member.set == job.key.name),
    }
}
