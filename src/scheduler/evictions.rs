//! Taking bound pods off their nodes, in an order that survives a crash.

use std::time::Duration;

use super::errands::{Goal, Subject};
use super::{Alarm, Cause, Scheduler};
use crate::api::{Job, JobKey, Kind};
use crate::cache::{Intent, PodEntry, Stage};
use crate::model::{Code, GangId, PodId, Reason};

/// How long the Job controller gets to delete a suspended Job's pods, before they are evicted one by one.
const JOB_CONTROLLER_GRACE: Duration = Duration::from_secs(60);

impl Scheduler {
    /// Takes the whole gang off its nodes, and gives up what is held for it.
    pub(super) fn release(&mut self, id: GangId, cause: &Cause) {
        self.engine.withdraw(id);
        self.engine.release_holds(id, 0);
        self.cache.touch(id);
        self.close_record(id, cause.label);
        let Some((gang, life)) = self.cache.gang(id).zip(self.lives.get_mut(id)) else { return };
        life.end_run();
        // A Job that Tutti has resumed may have no bound pod to go by.
        let is_admitted = |job: &Job| !job.managed && (job.suspended || job.admission.is_some());
        if let Some((meta, job)) = self.cache.own_job(gang).filter(|(_, job)| is_admitted(job)) {
            self.suspend(JobKey::of(meta, job), id, cause.label);
        }
        for pod in self.members_where(id, |entry| entry.ours && entry.stage() == Stage::Bound) {
            self.evict(pod, cause.clone());
        }
        self.withdraw_binds(id, Some(cause.clone()));
    }

    /// Evicts a member of a gang that goes whole. A Job's pods go by suspending it, which unlike deleting them doesn't
    /// spend its `backoffLimit`.
    pub(super) fn evict(&mut self, pod: PodId, cause: Cause) {
        let (subject, label) = (Subject::Pod(pod), cause.label);
        self.cache.set_intent(pod, Intent::Leaving);
        let Some(gang) = self.cache.pod(pod).and_then(|entry| entry.gang) else { return };
        self.lives.get_mut(gang).into_iter().for_each(|life| life.evicting = true);
        let Some(job) = self.suspendable_job(pod) else {
            return self.set_goal(subject, Goal::Doomed(cause));
        };
        self.set_goal(subject.clone(), Goal::Evict(cause));
        self.timers.set(Alarm::Retry(subject), Some(self.now + JOB_CONTROLLER_GRACE));
        self.suspend(job, gang, label);
    }

    /// Evicts a member that its gang runs on without.
    pub(super) fn evict_singly(&mut self, pod: PodId, cause: Cause) {
        self.cache.set_intent(pod, Intent::Leaving);
        self.pursue(Subject::Pod(pod), Goal::Evict(cause));
    }

    fn suspend(&mut self, job: JobKey, gang: GangId, label: &'static str) {
        let (change, job) = (self.change_on_suspending(gang), Subject::Job(job));
        if !self.is_suspending(&job) {
            self.pursue(job, Goal::Suspend(label, change));
        }
    }

    /// A gang that is half evicted looks like one that lost members, and would be left to run on after a crash. So one
    /// member is marked before any is deleted, and is deleted last.
    pub(super) fn advance_evictions(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id).filter(|_| self.lives[id].evicting) else { return };
        let goals = self
            .cache
            .members(gang)
            .filter_map(|(pod, entry)| Some((pod, entry.pod.evicting, self.errands.goal(pod)?)));
        let going: Vec<_> =
            goals.filter(|(_, _, goal)| !matches!(goal, Goal::Bind(_) | Goal::Withdraw(None))).collect();
        let held = going.iter().filter_map(|&(pod, marked, goal)| match goal {
            Goal::Doomed(cause) | Goal::Mark(cause) => {
                Some((pod, marked, matches!(goal, Goal::Mark(_)), cause.clone()))
            }
            _ => None,
        });
        let mut held: Vec<_> = held.collect();
        held.sort_by_key(|&(_, marked, marking, _)| (marked, marking));
        self.lives[id].evicting = !going.is_empty();
        if going.len() > 1 {
            match held.pop() {
                Some((witness, true, _, cause)) => self.set_goal(Subject::Pod(witness), Goal::Doomed(cause)),
                Some((witness, false, false, cause)) => return self.pursue(Subject::Pod(witness), Goal::Mark(cause)),
                _ => return,
            }
        }
        held.into_iter().for_each(|(pod, _, _, cause)| self.pursue(Subject::Pod(pod), Goal::Evict(cause)));
    }

    /// Without the right to mark a pod, its gang must still go.
    pub(super) fn evict_unmarked(&mut self, witness: PodId) {
        let Some(gang) = self.cache.pod(witness).and_then(|entry| entry.gang) else { return };
        for pod in self.members_where(gang, |entry| entry.intent == Intent::Leaving) {
            if let Some(Goal::Doomed(cause) | Goal::Mark(cause)) = self.errands.goal(pod).cloned() {
                self.pursue(Subject::Pod(pod), Goal::Evict(cause));
            }
        }
    }

    /// Finishes the eviction of a gang that an earlier scheduler left marked.
    pub(super) fn take_up_rollback(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id).filter(|gang| self.cache.manages(&gang.key.key.namespace)) else { return };
        let is_bound = |entry: &PodEntry| entry.ours && entry.stage() == Stage::Bound;
        let is_marked = |entry: &PodEntry| {
            entry.pod.evicting || self.cache.top_job(entry).is_some_and(|(_, job)| job.suspended && job.marked)
        };
        if !self.cache.members(gang).any(|(_, entry)| is_bound(entry) && is_marked(entry)) {
            return;
        }
        // A preemptor may be waiting for their room, and must not look for other victims.
        let gone_by = self.now + JOB_CONTROLLER_GRACE + self.config.gangs.complete_within;
        self.members_where(id, is_bound).into_iter().for_each(|pod| self.engine.set_leaving(pod, gone_by, true));
        let detail = "the gang was being taken off its nodes when the scheduler restarted.";
        self.release(id, &Cause::from(&Reason::new(Code::BindFailed, detail)));
    }

    fn suspendable_job(&self, pod: PodId) -> Option<JobKey> {
        let (meta, job) = self.cache.top_job(self.cache.pod(pod)?)?;
        (!job.managed).then(|| JobKey::of(meta, job))
    }

    pub(super) fn is_suspending(&self, job: &Subject) -> bool {
        self.errands.open.get(job).is_some_and(|errand| matches!(errand.goal, Goal::Suspend(..)))
    }

    /// Puts off a pod's eviction while the write that suspends its Job is still owed.
    pub(super) fn leave_to_job(&mut self, pod: PodId) -> bool {
        let owed = self.suspendable_job(pod).is_some_and(|job| self.is_suspending(&Subject::Job(job)));
        if owed {
            self.timers.set(Alarm::Retry(Subject::Pod(pod)), Some(self.now + JOB_CONTROLLER_GRACE));
        }
        owed
    }

    pub(super) fn evict_instead_of_suspending(&mut self, job: &JobKey) {
        self.finish(&Subject::Job(job.clone()));
        let Some(gang) = self.cache.gang_of_workload(job) else { return };
        self.cache.touch(gang);
        for pod in self.members_where(gang, |entry| entry.intent == Intent::Leaving && belongs_to(entry, job)) {
            self.enqueue(Subject::Pod(pod));
        }
    }
}

pub(super) fn belongs_to(entry: &PodEntry, job: &JobKey) -> bool {
    match job.kind {
        Kind::Job => entry.pod.job.as_ref().is_some_and(|owner| owner.name == job.key.name),
        _ => entry.pod.template.set.as_ref().is_some_and(|member| member.set == job.key.name),
    }
}
