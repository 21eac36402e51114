//! Which pods a Job needs, as Kubernetes' Job controller decides it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::api_server::ApiServer;
use super::progress::Progress;
use crate::api::{Body, JobRef, PodUsage, Workload};
use crate::model::EvictionCause;
use crate::scheduler::JobChange;
use crate::simulator::scenario::{JobPlan, PodPlan};

pub struct JobController {
    /// With the Job as it is now.
    pub plan: JobPlan,
    /// What a ResourceQuota counts for each of its pods.
    pub usage: Option<Arc<PodUsage>>,
    /// Pods that have not ended and are not due to be replaced.
    active: u32,
    /// The indexes whose pod was lost.
    lost: BTreeMap<u32, Progress>,
    /// No index from here on has had a pod in this run.
    next_index: u32,
    /// How many of the plan's taken ranges lie behind `next_index`.
    ranges_passed: usize,
    /// Without indexes all pods are alike, so one is decoded for all.
    prototype: Option<Box<PodPlan>>,
}

impl JobController {
    pub fn new(plan: JobPlan, usage: Option<Arc<PodUsage>>, active: u32) -> Self {
        JobController { plan, usage, active, lost: BTreeMap::new(), next_index: 0, ranges_passed: 0, prototype: None }
    }

    pub fn write(&mut self, api: &mut ApiServer) {
        api.write(&mut self.plan.meta, Body::Workload(Box::new(self.plan.job.clone())));
    }

    pub fn reference(&self) -> JobRef {
        JobRef { name: self.plan.meta.key.name.clone(), uid: self.plan.meta.uid.clone() }
    }

    /// How many pods it runs at once while it is not suspended.
    pub fn size(&self) -> u32 {
        let job = &self.plan.job;
        match job.pods().completions {
            _ if self.plan.ended => 0,
            Some(completions) => job
                .pods()
                .parallelism
                .min(completions.saturating_sub(job.pods().succeeded).saturating_sub(job.pods().failed_indexes)),
            // In a work queue, the first success means that no more pods are made.
            None if job.pods().succeeded > 0 => self.active,
            None => job.pods().parallelism,
        }
    }

    /// A parallelism of 0 only pauses a Job.
    pub fn is_done(&self) -> bool {
        self.size() == 0 && (self.plan.ended || self.plan.job.pods().parallelism > 0)
    }

    /// The next pod to create, with its index and the work that it takes over.
    pub fn next_pod(&mut self) -> Option<(PodPlan, u32, Progress)> {
        if self.plan.job.suspended || self.active >= self.size() {
            return None;
        }
        self.active += 1;
        let replacement = self.lost.pop_first();
        let (index, progress) = replacement.unwrap_or_else(|| (self.new_index(), Progress::default()));
        let decode = || self.plan.pod(index).expect("the template was checked as it was read");
        let mut pod = if self.plan.indexed {
            decode()
        } else {
            PodPlan::clone(self.prototype.get_or_insert_with(|| Box::new(decode())))
        };
        pod.meta.key.name = self.plan.pod_name(index);
        if replacement.is_some() {
            pod.found = None;
        }
        Some((pod, index, progress))
    }

    fn new_index(&mut self) -> u32 {
        while let Some(range) =
            self.plan.taken.get(self.ranges_passed).filter(|range| *range.start() <= self.next_index)
        {
            self.next_index = self.next_index.max(range.end().saturating_add(1));
            self.ranges_passed += 1;
        }
        let index = self.next_index;
        self.next_index = index.saturating_add(1);
        index
    }

    pub fn pod_succeeded(&mut self) {
        self.active -= 1;
        self.plan.job.change_pods(|pods| pods.succeeded = pods.succeeded.saturating_add(1));
        if self.plan.job.member.is_some() && self.is_done() {
            self.plan.job.finished = true;
            self.plan.job.has_succeeded = true;
        }
    }

    pub fn pod_lost(&mut self, index: u32, progress: Progress) {
        self.active -= 1;
        self.lost.insert(index, progress);
    }
}

/// Suspends a Job, a JobSet or a TrainJob for this cause, or resumes it.
pub fn patch(job: &mut Workload, cause: Option<EvictionCause>, change: JobChange) {
    job.suspended = cause.is_some();
    job.suspended_for = cause;
    job.has_run |= cause.is_none();
    job.admission = change.admission.or(job.admission);
    if change.parallelism.is_some() {
        job.change_pods(|pods| {
            pods.parallelism = change.parallelism.unwrap_or(pods.parallelism);
            pods.completions = change.completions.or(pods.completions);
        });
    }
}
