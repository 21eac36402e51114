//! As much of the Job controller as the scheduler can notice: which Job it works on, and how fast.

mod accounting;
mod sync;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde_json::Value;
use tutti::api::Kind;
use tutti::model::Time;

use self::sync::JobSync;
use crate::api_server::{ApiServer, name, text};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);

/// A token bucket for its requests, and how many Jobs it works on at once.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub per_second: u32,
    pub burst: u32,
    pub workers: usize,
}

impl Rate {
    /// kube-controller-manager's defaults.
    pub const DEFAULT: Rate = Rate { per_second: 20, burst: 30, workers: 5 };

    fn gap(self) -> Duration {
        Duration::from_secs(1) / self.per_second
    }
}

/// Unless a story says otherwise, it takes no time and never gives up on a Job.
#[derive(Default)]
pub struct JobController {
    pub rate: Option<Rate>,
    pub absent_until: Time,
    /// Whether failed pods delay the next ones: by 10 s, doubling to 10 minutes.
    pub delays_after_failures: bool,
    /// Whether Jobs fail by `backoffLimit`, `backoffLimitPerIndex`, `activeDeadlineSeconds` and `FailJob` rules.
    pub fails_jobs: bool,
    /// Whether suspending a Job clears its `startTime`, as from Kubernetes 1.36.
    pub clears_start_time: bool,
    queue: VecDeque<String>,
    syncs: VecDeque<JobSync>,
    /// When the bucket will be full again.
    full_at: Time,
    /// Jobs to be looked at later, even if nothing changes.
    timers: BTreeMap<String, Time>,
    /// How many syncs of each Job in a row have had a pod refused.
    refusals: BTreeMap<String, u32>,
    /// By a Job's UID, and an index if those back off singly: the failures since the last success, and the last one's time.
    failures: BTreeMap<(String, Option<u64>), (u32, Time)>,
}

/// What has doubled for each time after the first.
fn doubled(first: Duration, times: u32, most: Duration) -> Duration {
    most.min(first * (1 << times.saturating_sub(1).min(16)))
}

/// The name of the Job that made the pod.
fn job_of(pod: &Value) -> Option<&str> {
    let owner = &pod["metadata"]["ownerReferences"][0];
    (owner["apiVersion"] == "batch/v1" && owner["kind"] == "Job").then(|| text(&owner["name"]))
}

impl JobController {
    /// Makes it that of a default control plane.
    pub fn make_realistic(&mut self) {
        self.rate = Some(Rate::DEFAULT);
        self.delays_after_failures = true;
        self.fails_jobs = true;
    }

    pub fn observe(&mut self, kind: Kind, object: &Value) {
        let job = match kind {
            Kind::Job => Some(name(object)),
            Kind::Pod => job_of(object),
            _ => None,
        };
        if let Some(job) = job {
            self.enqueue(job);
        }
    }

    fn enqueue(&mut self, job: &str) {
        if !self.queue.iter().any(|queued| queued == job) {
            self.queue.push_back(job.to_owned());
        }
    }

    fn enqueue_at(&mut self, job: &str, time: Time) {
        let timer = self.timers.entry(job.to_owned()).or_insert(time);
        *timer = time.min(*timer);
    }

    /// When it has something to do next.
    pub fn wake_at(&self, now: Time) -> Option<Time> {
        let due = if !self.syncs.is_empty() {
            self.next_token(now)
        } else if !self.queue.is_empty() {
            now
        } else {
            *self.timers.values().min()?
        };
        Some(due.max(self.absent_until))
    }

    fn next_token(&self, now: Time) -> Time {
        self.rate.map_or(now, |rate| now + self.full_at.since(now).saturating_sub(rate.gap() * (rate.burst - 1)))
    }

    fn fill_workers(&mut self) {
        while self.syncs.len() < self.rate.map_or(1, |rate| rate.workers) {
            let is_free = |job: &String| self.syncs.iter().all(|sync| sync.job != *job);
            let Some(job) = self.queue.iter().position(is_free).and_then(|place| self.queue.remove(place)) else {
                return;
            };
            self.syncs.push_back(JobSync::new(job));
        }
    }

    fn end_sync(&mut self, sync: JobSync, now: Time) {
        if !sync.was_refused {
            self.refusals.remove(&sync.job);
            return;
        }
        let refusals = self.refusals.entry(sync.job.clone()).or_default();
        *refusals += 1;
        let retry_at = now + doubled(FIRST_RETRY, *refusals, SLOWEST_RETRY);
        if self.rate.is_some() {
            self.enqueue_at(&sync.job, retry_at);
        }
    }
}

impl ApiServer {
    /// It makes as many requests as its rate allows by now.
    pub fn run_job_controller(&mut self) {
        let now = self.now;
        let controller = &mut self.job_controller;
        if now < controller.absent_until {
            return;
        }
        let mut due: Vec<String> = controller.timers.extract_if(.., |_, at| *at <= now).map(|(job, _)| job).collect();
        if controller.rate.is_none() {
            due.extend(controller.refusals.keys().cloned());
        }
        for job in due {
            controller.enqueue(&job);
        }
        loop {
            self.job_controller.fill_workers();
            if self.job_controller.next_token(now) > now {
                return;
            }
            let Some(mut sync) = self.job_controller.syncs.pop_front() else { return };
            let has_sent = self.send_next_request(&mut sync);
            let controller = &mut self.job_controller;
            if has_sent {
                controller.full_at = controller.full_at.max(now) + controller.rate.map_or(Duration::ZERO, Rate::gap);
                controller.syncs.push_back(sync);
            } else {
                controller.end_sync(sync, now);
            }
        }
    }

    /// One whole sync of that Job, at once.
    pub fn sync_job(&mut self, job: &str) {
        let mut sync = JobSync::new(job.to_owned());
        while self.send_next_request(&mut sync) {}
    }
}
