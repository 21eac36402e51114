//! One look at one Job: it counts the pods that have ended, makes or deletes others, and writes the status.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use tutti::api::{Kind, parse_time};
use tutti::model::Time;
use tutti::model::format_time;

use super::accounting::{TRACKING, backoff_index, count, index_of, indexes, waits_for_pods_to_stop};
use super::{doubled, job_of};
use crate::api_server::{
    ApiServer, condition, condition_of, has_ended, holds, is_terminating, name, set_condition, text,
};
use crate::set_controller::{INDEX, owner_reference};

const FIRST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(600);
const MAX_PODS_PER_SYNC: usize = 500;

pub struct JobSync {
    pub job: String,
    pub was_refused: bool,
    next_stage: Stage,
    /// They were decided on together, and are sent whatever has become of the Job since.
    requests: VecDeque<Request>,
}

enum Stage {
    Count,
    Manage,
    Report,
    Done,
}

enum Request {
    Count(String),
    Untrack(String),
    Delete(String),
    Create(Value),
}

impl JobSync {
    pub fn new(job: String) -> JobSync {
        JobSync { job, was_refused: false, next_stage: Stage::Count, requests: VecDeque::new() }
    }
}

fn is_active(pod: &Value) -> bool {
    !has_ended(pod) && !is_terminating(pod)
}

fn is_stopping(pod: &Value) -> bool {
    !has_ended(pod) && is_terminating(pod)
}

fn has_finished(job: &Value) -> bool {
    holds(job, "Complete").or(holds(job, "Failed")).is_some()
}

/// With neither field it is 1. Without it, the first success ends the Job.
fn completions(job: &Value) -> Option<u64> {
    job["spec"]["completions"].as_u64().or(job["spec"]["parallelism"].is_null().then_some(1))
}

fn pod_for(job: &Value, index: Option<u64>) -> Value {
    let mut pod = job["spec"]["template"].clone();
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    let metadata = &mut pod["metadata"];
    metadata["namespace"] = job["metadata"]["namespace"].clone();
    metadata["labels"]["batch.kubernetes.io/controller-uid"] = job["metadata"]["uid"].clone();
    metadata["labels"]["batch.kubernetes.io/job-name"] = name(job).into();
    metadata["ownerReferences"] = owner_reference(job);
    metadata["finalizers"] = json!([TRACKING]);
    if let Some(index) = index {
        metadata["labels"][INDEX] = index.to_string().into();
    }
    pod
}

impl ApiServer {
    /// Says whether the sync had one left.
    pub(super) fn send_next_request(&mut self, sync: &mut JobSync) -> bool {
        loop {
            if let Some(request) = sync.requests.pop_front() {
                self.send(request, sync);
                return true;
            }
            match sync.next_stage {
                Stage::Count => {
                    let job = self.get(Kind::Job, &sync.job);
                    let is_due = |pod: &Value| job_of(pod) == Some(&sync.job) && Self::is_due_for_counting(job, pod);
                    sync.requests = self.names(Kind::Pod, is_due).into_iter().map(Request::Count).collect();
                    sync.next_stage = Stage::Manage;
                }
                Stage::Manage => {
                    sync.requests = self.manage(&sync.job);
                    sync.next_stage = Stage::Report;
                }
                Stage::Report => {
                    sync.next_stage = Stage::Done;
                    return self.update_job_status(&sync.job);
                }
                Stage::Done => return false,
            }
        }
    }

    fn send(&mut self, request: Request, sync: &mut JobSync) {
        match request {
            Request::Count(pod) => self.count_pod(&sync.job, &pod),
            Request::Untrack(pod) => self.untrack(&pod),
            Request::Delete(pod) => {
                if self.get(Kind::Pod, &pod).is_some() {
                    self.delete_pod(&pod);
                }
            }
            Request::Create(mut pod) => {
                pod["metadata"]["name"] = format!("{}-{}", sync.job, self.version).into();
                if !(self.admit_set_pod(&mut pod) && self.try_create(&pod)) {
                    sync.was_refused = true;
                    sync.requests.clear();
                }
            }
        }
    }

    fn pods_of<'a>(&'a self, job: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.all(Kind::Pod).filter(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"])
    }

    fn manage(&mut self, job_name: &str) -> VecDeque<Request> {
        let Some(job) = self.get(Kind::Job, job_name).filter(|job| !is_terminating(job)).cloned() else {
            return VecDeque::new();
        };
        let pods: Vec<&Value> = self.pods_of(&job).collect();
        let mut active: Vec<&Value> = pods.iter().copied().filter(|pod| is_active(pod)).collect();
        if has_finished(&job) || holds(&job, "FailureTarget").is_some() {
            return active.iter().map(|pod| Request::Delete(name(pod).to_owned())).collect();
        }
        let parallelism = job["spec"]["parallelism"].as_u64().unwrap_or(1);
        let wanted = match completions(&job) {
            _ if job["spec"]["suspend"] == true => 0,
            Some(all) => parallelism.min(all.saturating_sub(count(&job, "succeeded"))) as usize,
            None if count(&job, "succeeded") > 0 => active.len(),
            None => parallelism as usize,
        };
        if active.len() > wanted {
            active.sort_by_key(|pod| pod["spec"]["nodeName"].is_string());
            let surplus = || active[..active.len() - wanted].iter().map(|pod| name(pod).to_owned());
            // Without their finalizers, they don't count as failures.
            return surplus().map(Request::Untrack).chain(surplus().map(Request::Delete)).collect();
        }
        if waits_for_pods_to_stop(&job) {
            active.extend(pods.iter().filter(|pod| is_stopping(pod)));
        }
        let missing = wanted.saturating_sub(active.len()).min(MAX_PODS_PER_SYNC);
        let mut places: Vec<Option<u64>> = vec![None; missing];
        if job["spec"]["completionMode"] == "Indexed" {
            let mut taken = &indexes(&job["status"]["completedIndexes"]) | &indexes(&job["status"]["failedIndexes"]);
            taken.extend(active.iter().filter_map(|pod| index_of(pod)));
            let all = 0..completions(&job).unwrap_or(parallelism);
            places = all.filter(|index| !taken.contains(index)).take(missing).map(Some).collect();
        }
        let mut requests = VecDeque::new();
        for index in places {
            match self.delayed_until(&job, index) {
                Some(time) => self.job_controller.enqueue_at(job_name, time),
                None => requests.push_back(Request::Create(pod_for(&job, index))),
            }
        }
        requests
    }

    fn delayed_until(&self, job: &Value, index: Option<u64>) -> Option<Time> {
        let key = (text(&job["metadata"]["uid"]).to_owned(), backoff_index(job, index));
        let &(failures, last) = self.job_controller.failures.get(&key)?;
        let end = last + doubled(FIRST_DELAY, failures, LONGEST_DELAY);
        (self.job_controller.delays_after_failures && end > self.now).then_some(end)
    }

    /// Says whether there was anything to write.
    fn update_job_status(&mut self, job_name: &str) -> bool {
        let Some(old) = self.get(Kind::Job, job_name).cloned() else { return false };
        let mut job = old.clone();
        let active = self.pods_of(&old).filter(|pod| is_active(pod)).count() as u64;
        let terminating = self.pods_of(&old).filter(|pod| is_stopping(pod)).count() as u64;
        for (counter, pods) in [("active", active), ("terminating", terminating)] {
            if pods != count(&job, counter) {
                job["status"][counter] = pods.into();
            }
        }
        if !has_finished(&job) {
            self.follow_suspension(&mut job);
            self.enforce_deadline(&mut job);
            if active + terminating == 0 {
                self.conclude(&mut job);
            }
        }
        let has_changed = job != old;
        if has_changed {
            self.change(Kind::Job, job_name, |old| *old = job);
        }
        has_changed
    }

    fn follow_suspension(&self, job: &mut Value) {
        let is_suspended = job["spec"]["suspend"] == true;
        let has_turned = is_suspended != holds(job, "Suspended").is_some();
        if has_turned {
            set_condition(job, condition("Suspended", is_suspended, self.now));
        }
        if !is_suspended && (has_turned || job["status"]["startTime"].is_null()) {
            job["status"]["startTime"] = format_time(self.now).into();
        }
        if is_suspended && has_turned && self.job_controller.clears_start_time {
            job["status"].as_object_mut().expect("a map").remove("startTime");
        }
    }

    fn enforce_deadline(&mut self, job: &mut Value) {
        let Some(seconds) = job["spec"]["activeDeadlineSeconds"].as_u64() else { return };
        if !self.job_controller.fails_jobs || job["spec"]["suspend"] == true {
            return;
        }
        let deadline = parse_time(text(&job["status"]["startTime"])).unwrap() + Duration::from_secs(seconds);
        if deadline <= self.now {
            self.doom(job, "DeadlineExceeded");
        } else {
            self.job_controller.enqueue_at(name(job), deadline);
        }
    }

    /// None of its pods runs any more.
    fn conclude(&self, job: &mut Value) {
        let succeeded = count(job, "succeeded");
        let failed_indexes = indexes(&job["status"]["failedIndexes"]).len() as u64;
        let is_done = succeeded + failed_indexes >= completions(job).unwrap_or(1);
        if is_done && failed_indexes > 0 {
            self.doom(job, "FailedIndexes");
        }
        if let Some(mut failed) = condition_of(job, "FailureTarget").cloned() {
            failed["type"] = "Failed".into();
            set_condition(job, failed);
        } else if is_done {
            set_condition(job, condition("Complete", true, self.now));
        }
    }
}
