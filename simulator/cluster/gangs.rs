//! A gang from its submission to its end: its objects, its controllers, and the work that it does.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use super::checkpoints::restart_checkpoints;
use super::job_controller::{JobController, patch};
use super::live_gang::LiveGang;
use super::pods::{Owner, PodId};
use super::progress::Progress;
use super::resource_quotas::may_make_pod;
use super::set_controller::{admit_set_pod, submit_owner, sync_set};
use super::{Cluster, Event};
use crate::api::{Body, Kind, Phase, Pod};
use crate::cache::GangKey;
use crate::messages::{Reason, Why};
use crate::model::{Code, EvictionCause};
use crate::scheduler::JobChange;
use crate::simulator::history::State;
use crate::simulator::scenario::{JobPlan, PartObject};

/// A gang's place in the scenario.
pub type GangId = usize;

impl Cluster<'_> {
    pub(super) fn gang(&mut self, id: GangId) -> &mut LiveGang {
        self.gangs.get_mut(&id).expect("a gang outlives its pods and Jobs")
    }

    pub(super) fn submit(&mut self, id: GangId) {
        if self.records[id].state.is_some() {
            return;
        }
        let plan = &self.scenario.gangs[id];
        if let Entry::Vacant(entry) = self.gangs.entry(id) {
            entry.insert(Box::new(LiveGang::new(plan)));
            self.schedule_next_arrival();
        }
        for part in plan.parts_at(self.api.now).into_owned() {
            match part.object {
                PartObject::Group(mut meta, group) => {
                    let kind = group.dialect.kind();
                    let minimum = group.minimum.clone();
                    let is_over = matches!(group.status.phase.as_str(), "Completed" | "Finished" | "Failed");
                    self.api.admit(&mut meta);
                    self.api.write(&mut meta, Body::PodGroup(group.clone()));
                    self.groups_by_uid.insert(meta.uid.clone(), id);
                    let gang = self.gang(id);
                    gang.key = Some(GangKey::of(kind, &meta));
                    gang.group = Some(Box::new((meta, *group)));
                    gang.minimum = minimum;
                    gang.has_begun |= is_over;
                }
                PartObject::Owner(meta, job) => submit_owner(self, id, meta, *job),
                PartObject::Job(job) => self.submit_job(id, JobPlan::clone(&job)),
                PartObject::Pod(pod) => {
                    self.gang(id).has_begun = true;
                    self.create_pod(id, *pod, Owner::Nobody, Progress::default());
                }
            }
        }
        if sync_set(self, id) {
            self.reconcile_jobs();
        }
        if let Some(next) = plan.next_submission(self.api.now) {
            self.schedule(next, Event::Submission(id));
        }
        // What already runs is at work, even if the input has only a part of it.
        let gang = self.gang(id);
        if gang.running_pods > 0 && gang.running_pods == gang.unended_pods {
            self.start_work(id);
        }
        self.changed_gangs.insert(id);
    }

    fn submit_job(&mut self, id: GangId, mut plan: JobPlan) {
        let pods = std::mem::take(&mut plan.pods);
        self.api.admit(&mut plan.meta);
        plan.job.member =
            plan.job.member.and_then(|member| Some(Box::new((self.gangs[&id].membership(&member.0)?, member.1))));
        // A JobSet's Job waits for its turn.
        plan.job.suspended |= plan.job.member.is_some() && pods.is_empty() && !plan.ended;
        let key = GangKey::of_job(&plan.meta, &plan.job);
        let uid = plan.meta.uid.clone();
        let active = pods.iter().filter(|(_, index)| index.is_some()).count() as u32;
        let is_stopping = active > 0 && (plan.ended || plan.job.suspended);
        let usage = self.resource_quotas.usage(&plan);
        let mut controller = JobController::new(plan, usage, active);
        controller.write(&mut self.api);

        let gang = self.gang(id);
        let job = gang.jobs.len();
        gang.has_begun = true;
        gang.key = Some(key);
        gang.jobs.push(Box::new(controller));
        self.jobs_by_uid.insert(uid, (id, job));
        for (pod, index) in pods {
            self.create_pod(id, pod, Owner::Job { job, index }, Progress::default());
        }
        if is_stopping {
            self.terminate_job_pods(id, job);
        }
        self.create_job_pods(id, job);
    }

    pub(super) fn terminate_job_pods(&mut self, id: GangId, job: usize) {
        let is_own = |pod: &PodId| matches!(self.pods[*pod].owner, Owner::Job { job: owning_job, index: Some(_) } if owning_job == job);
        let pods: Vec<_> = self.gangs[&id].pods.iter().copied().filter(is_own).collect();
        for pod in pods {
            self.terminate_pod(pod);
        }
    }

    fn create_job_pods(&mut self, id: GangId, job: usize) {
        while may_make_pod(self, id, job)
            && let Some((mut pod, index, progress)) = self.gang(id).jobs[job].next_pod()
        {
            admit_set_pod(self, id, job, index, &mut pod.fresh);
            self.create_pod(id, pod, Owner::Job { job, index: Some(index) }, progress);
        }
    }

    pub(super) fn set_suspended(&mut self, id: GangId, job: usize, cause: Option<EvictionCause>, change: JobChange) {
        let gang = self.gangs.get_mut(&id).expect("a gang outlives its Jobs");
        let controller = &mut gang.jobs[job];
        patch(&mut controller.plan.job, cause, change);
        controller.write(&mut self.api);
        // Partial admission has lowered its parallelism and not its completions.
        gang.separate_tasks |= controller.plan.has_separate_tasks();
        if cause.is_some() {
            self.terminate_job_pods(id, job);
        }
        self.changed_jobs.insert((id, job));
    }

    /// Does what the gangs' controllers would: makes the pods that are missing, and sees which gangs are over.
    pub(super) fn reconcile(&mut self) {
        while !(self.changed_jobs.is_empty() && self.changed_gangs.is_empty()) {
            self.reconcile_jobs();
            self.reconcile_gangs();
        }
    }

    fn reconcile_jobs(&mut self) {
        while let Some((id, job)) = self.changed_jobs.pop_first() {
            if self.gangs.get(&id).is_some_and(|gang| !gang.is_stopped) {
                self.create_job_pods(id, job);
                self.changed_gangs.insert(id);
            }
        }
    }

    fn reconcile_gangs(&mut self) {
        while let Some(id) = self.changed_gangs.pop_first() {
            if let Some(ledger) = &mut self.ledger {
                ledger.stir(id);
            }
            let Some(gang) = self.gangs.get_mut(&id) else { continue };
            if gang.is_stopped {
                if gang.pods.iter().all(|pod| self.pods[*pod].pod.occupies().is_none()) {
                    self.finish(id);
                }
                continue;
            }
            for (pod, progress) in std::mem::take(&mut gang.to_recreate) {
                self.create_pod(id, pod, Owner::Nobody, progress);
            }
            if sync_set(self, id) {
                continue;
            }
            let has_more = self.scenario.gangs[id].next_submission(self.api.now).is_some();
            let gang = self.gang(id);
            if gang.has_begun && !has_more && gang.unended_pods == 0 && gang.jobs.iter().all(|job| job.is_done()) {
                self.finish(id);
                continue;
            }
            if gang.has_its_minimum() {
                self.start_work(id);
            }
            if self.gang(id).is_waiting() {
                self.waiting_gangs.insert(id);
            } else {
                self.waiting_gangs.remove(&id);
            }
        }
    }

    fn start_work(&mut self, id: GangId) {
        let now = self.api.now;
        let gang = self.gang(id);
        if !gang.separate_tasks && !gang.is_in_prelude() && !gang.progress.is_running() {
            gang.progress.start(now);
            if let Some(at) = gang.progress.done_at(gang.work) {
                self.schedule(at, Event::GangDone(id));
                let leads = self.gangs[&id].pods.iter().map(|pod| (*pod, self.pods[*pod].lead));
                let early = leads.filter(|(_, lead)| !lead.is_zero() && now + *lead <= at);
                self.events.extend(early.map(|(pod, lead)| Reverse((at - lead, Event::PodDone(pod)))));
            }
            restart_checkpoints(self, id);
        }
    }

    /// Deletes all that is left of the gang, so that memory follows what is in the cluster and not the trace's length.
    pub(super) fn finish(&mut self, id: GangId) {
        let Some(gang) = self.gangs.remove(&id) else { return };
        if let Some(ledger) = &mut self.ledger {
            ledger.stir(id);
        }
        self.records[id].queue = gang.key.and_then(|key| self.scheduler.queue(&key));
        self.waiting_gangs.remove(&id);
        if let Some(due) = gang.next_checkpoint {
            self.checkpoints.remove(&(due, id));
        }
        // A hero's pods that vanish have crashed. Nothing else tells the two ends apart, so other runs save the writes.
        if !self.heroes.is_empty() && !gang.is_stopped {
            for pod in gang.pods.iter() {
                self.write_success(*pod);
            }
        }
        for pod in gang.pods {
            drop(self.delete_pod(pod));
        }
        for job in gang.jobs {
            self.jobs_by_uid.remove(&job.plan.meta.uid);
            self.api.delete(Kind::Job, job.plan.meta);
        }
        for (meta, job) in gang.owners {
            self.owners_by_uid.remove(&meta.uid);
            self.api.delete(job.kind, meta);
        }
        if let Some((meta, group)) = gang.group.map(|group| *group) {
            self.groups_by_uid.remove(&meta.uid);
            self.api.delete(group.dialect.kind(), meta);
        }
        self.records[id].state = Some(State::Finished(self.api.now));
        self.records[id].stays.shrink_to_fit();
        self.unfinished -= 1;
    }

    /// Writes down how the run leaves the gangs that have not finished.
    pub(super) fn record_unfinished(&mut self) {
        let mut gangs: Vec<_> = self.gangs.drain().collect();
        gangs.sort_by_key(|(id, _)| *id);
        for (id, gang) in gangs {
            let state = if gang.is_running() {
                State::Running
            } else {
                let reason = gang.key.as_ref().and_then(|key| self.scheduler.reason(key));
                State::Pending(Box::new(reason.unwrap_or_else(|| self.own_reason(&gang))))
            };
            self.records[id].state = Some(state);
            self.records[id].queue = gang.key.and_then(|key| self.scheduler.queue(&key));
        }
    }

    /// Why a gang doesn't run, although it asks nothing of the scheduler.
    fn own_reason(&self, gang: &LiveGang) -> Reason {
        let any_pod = |is: fn(&Pod) -> bool| gang.pods.iter().any(|pod| is(&self.pods[*pod].pod));
        let detail = if any_pod(|pod| pod.terminating) {
            "its pods are still terminating."
        } else if any_pod(|pod| pod.node.is_some() && pod.phase == Phase::Pending) {
            "a pod is bound to a node that is down; remove its toleration of node.kubernetes.io/unreachable."
        } else if gang.key.as_ref().is_some_and(|key| !self.scheduler.cache().manages(&key.key.namespace)) {
            "the configuration's managedNamespaces leaves out its namespace, so nothing schedules it."
        } else if gang.is_suspended() {
            "its Job is suspended; set spec.suspend to false."
        } else {
            "it has too few pods; add them to the input."
        };
        Why::Quoted { code: Code::WaitingForPods, text: detail.into() }.into()
    }
}
