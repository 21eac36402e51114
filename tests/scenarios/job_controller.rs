//! As much of the Job controller as the scheduler can notice.

use serde_json::Value;
use tutti::api::{Kind, format_time};

use crate::api_server::{ApiServer, condition, has_ended, holds, is_terminating, name, set_condition};
use crate::set_controller::{INDEX, owner_reference};

impl ApiServer {
    fn update_job_status(&mut self, job: &Value, succeeded: u64) {
        let (mut new, is_suspended) = (job.clone(), job["spec"]["suspend"] == true);
        let turned = is_suspended != holds(job, "Suspended").is_some();
        if turned {
            set_condition(&mut new, condition("Suspended", is_suspended, self.now));
        }
        if !is_suspended && (turned || job["status"]["startTime"].is_null()) {
            new["status"]["startTime"] = format_time(self.now).into();
        }
        if succeeded > 0 {
            new["status"]["succeeded"] = succeeded.into();
        }
        if job["spec"]["completions"].as_u64().is_some_and(|all| succeeded >= all) && holds(job, "Complete").is_none() {
            set_condition(&mut new, condition("Complete", true, self.now));
        }
        if new != *job {
            self.change(Kind::Job, name(job), |job| *job = new);
        }
    }

    pub fn run_job_controller(&mut self) {
        self.names(Kind::Job, |_| true).iter().for_each(|job| self.sync_job(job));
    }

    /// Keeps the Job's pods at their number. It replaces at once, and never gives up.
    pub fn sync_job(&mut self, job: &str) {
        let Some(job) = self.get(Kind::Job, job).cloned() else { return };
        let (spec, uid) = (&job["spec"], &job["metadata"]["uid"]);
        let own = |pod: &Value| pod["metadata"]["ownerReferences"][0]["uid"] == *uid && !is_terminating(pod);
        let active = self.names(Kind::Pod, |pod| own(pod) && !has_ended(pod));
        let succeeded = self.names(Kind::Pod, |pod| own(pod) && pod["status"]["phase"] == "Succeeded").len() as u64;
        let succeeded = succeeded.max(job["status"]["succeeded"].as_u64().unwrap_or(0));
        self.update_job_status(&job, succeeded);
        if spec["suspend"] == true {
            return active.iter().for_each(|pod| self.delete_pod(pod));
        }
        let count = |field: &str| spec[field].as_u64().unwrap_or(0);
        let has_index = |pod: &Value| own(pod) && pod["status"]["phase"] != "Failed";
        let taken: Vec<Value> = self
            .all(Kind::Pod)
            .filter(|pod| has_index(pod))
            .map(|pod| pod["metadata"]["labels"][INDEX].clone())
            .collect();
        let mut indexes = (0..).map(|index: u32| Value::from(index.to_string())).filter(|index| !taken.contains(index));
        for _ in active.len() as u64..count("parallelism").min(count("completions").saturating_sub(succeeded)) {
            let mut pod = spec["template"].clone();
            (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
            pod["metadata"]["name"] = format!("{}-{}", name(&job), self.version).into();
            pod["metadata"]["namespace"] = job["metadata"]["namespace"].clone();
            pod["metadata"]["labels"]["batch.kubernetes.io/controller-uid"] = uid.clone();
            pod["metadata"]["labels"]["batch.kubernetes.io/job-name"] = name(&job).into();
            pod["metadata"]["ownerReferences"] = owner_reference(&job);
            if spec["completionMode"] == "Indexed" {
                pod["metadata"]["labels"][INDEX] = indexes.next().into();
            }
            if self.admit_set_pod(&mut pod) {
                self.create(&pod);
            }
        }
    }
}
