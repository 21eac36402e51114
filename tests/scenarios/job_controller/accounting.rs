//! Counts pods that have ended in their Job's status. A pod keeps its finalizer until then.

use std::collections::BTreeSet;

use serde_json::Value;
use tutti::api::Kind;

use crate::api_server::{ApiServer, condition, holds, is_terminating, items, name, set_condition, text};
use crate::set_controller::INDEX;

pub const TRACKING: &str = "batch.kubernetes.io/job-tracking";
const DEFAULT_BACKOFF_LIMIT: u64 = 6;

pub fn is_tracked(pod: &Value) -> bool {
    items(&pod["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == TRACKING)
}

pub fn index_of(pod: &Value) -> Option<u64> {
    text(&pod["metadata"]["labels"][INDEX]).parse().ok()
}

/// Reads a list such as `1,3-5`.
pub fn indexes(list: &Value) -> BTreeSet<u64> {
    let ranges = text(list).split_terminator(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    ranges.flat_map(|(first, last)| first.parse::<u64>().unwrap()..=last.parse().unwrap()).collect()
}

fn add_index(list: &mut Value, index: u64) {
    let mut all = indexes(list);
    all.insert(index);
    *list = all.iter().map(u64::to_string).collect::<Vec<_>>().join(",").into();
}

pub fn count(job: &Value, counter: &str) -> u64 {
    job["status"][counter].as_u64().unwrap_or(0)
}

/// Whether a deleted pod is replaced, and counted, only once it has stopped.
pub fn waits_for_pods_to_stop(job: &Value) -> bool {
    job["spec"]["podReplacementPolicy"] == "Failed" || job["spec"]["podFailurePolicy"].is_object()
}

/// The index by which its failures are kept, if the Job has a limit for each.
pub fn backoff_index(job: &Value, index: Option<u64>) -> Option<u64> {
    job["spec"].get("backoffLimitPerIndex").and(index)
}

/// That of the first rule of the Job's `podFailurePolicy` which matches.
fn action_for<'a>(job: &'a Value, pod: &Value) -> &'a str {
    let exit_code = &pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"];
    let matches = |rule: &&Value| match rule.get("onExitCodes") {
        Some(codes) => {
            exit_code.as_i64().is_some_and(|code| code != 0)
                && items(&codes["values"]).contains(exit_code) == (codes["operator"] == "In")
        }
        None => items(&rule["onPodConditions"]).iter().any(|pattern| holds(pod, text(&pattern["type"])).is_some()),
    };
    items(&job["spec"]["podFailurePolicy"]["rules"]).iter().find(matches).map_or("Count", |rule| text(&rule["action"]))
}

impl ApiServer {
    /// A Job that is deleted, or has ended, lets go of all its pods.
    pub(super) fn is_due_for_counting(job: Option<&Value>, pod: &Value) -> bool {
        let is_over = |job: &Value| {
            matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
                || is_terminating(pod) && !waits_for_pods_to_stop(job)
                || job["metadata"]["uid"] != pod["metadata"]["ownerReferences"][0]["uid"]
        };
        is_tracked(pod) && job.is_none_or(is_over)
    }

    pub(super) fn count_pod(&mut self, job: &str, pod: &str) {
        let Some(pod) = self.get(Kind::Pod, pod).filter(|pod| is_tracked(pod)).cloned() else { return };
        let owner = &pod["metadata"]["ownerReferences"][0]["uid"];
        if let Some(old) = self.get(Kind::Job, job).filter(|job| job["metadata"]["uid"] == *owner).cloned() {
            let mut new = old.clone();
            if pod["status"]["phase"] == "Succeeded" {
                self.count_success(&mut new, &pod);
            } else {
                self.count_failure(&mut new, &pod);
            }
            if new != old {
                self.change(Kind::Job, job, |job| *job = new);
            }
        }
        self.untrack(name(&pod));
    }

    fn count_success(&mut self, job: &mut Value, pod: &Value) {
        let uid = text(&job["metadata"]["uid"]).to_owned();
        self.job_controller.failures.remove(&(uid, None));
        if let Some(index) = index_of(pod) {
            if indexes(&job["status"]["completedIndexes"]).contains(&index) {
                return;
            }
            add_index(&mut job["status"]["completedIndexes"], index);
        }
        job["status"]["succeeded"] = (count(job, "succeeded") + 1).into();
    }

    /// A failure that the policy ignores still delays the next pod.
    fn count_failure(&mut self, job: &mut Value, pod: &Value) {
        let index = backoff_index(job, index_of(pod));
        let key = (text(&job["metadata"]["uid"]).to_owned(), index);
        let failures = self.job_controller.failures.entry(key).or_default();
        *failures = (failures.0 + 1, self.now);
        let in_a_row = u64::from(failures.0);
        let action = action_for(job, pod).to_owned();
        if action == "Ignore" {
            return;
        }
        job["status"]["failed"] = (count(job, "failed") + 1).into();
        if !self.job_controller.fails_jobs {
            return;
        }
        if let Some(index) = index
            && (action == "FailIndex" || Some(in_a_row) > job["spec"]["backoffLimitPerIndex"].as_u64())
        {
            add_index(&mut job["status"]["failedIndexes"], index);
        }
        let default_limit = if index.is_some() { u64::MAX } else { DEFAULT_BACKOFF_LIMIT };
        if action == "FailJob" {
            self.doom(job, "PodFailurePolicy");
        } else if count(job, "failed") > job["spec"]["backoffLimit"].as_u64().unwrap_or(default_limit) {
            self.doom(job, "BackoffLimitExceeded");
        }
    }

    /// It gets `Failed` once its pods have stopped.
    pub(super) fn doom(&self, job: &mut Value, reason: &str) {
        if holds(job, "FailureTarget").is_none() {
            let mut target = condition("FailureTarget", true, self.now);
            target["reason"] = reason.into();
            set_condition(job, target);
        }
    }

    pub(super) fn untrack(&mut self, name: &str) {
        let Some(pod) = self.get(Kind::Pod, name).filter(|pod| is_tracked(pod)) else { return };
        let is_deleted = is_terminating(pod);
        self.change(Kind::Pod, name, |pod| {
            pod["metadata"]["finalizers"].as_array_mut().expect("a list").retain(|finalizer| finalizer != TRACKING)
        });
        if is_deleted {
            self.delete_pod(name);
        }
    }
}
