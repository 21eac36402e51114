//! As much of the JobSet and Trainer controllers, and of JobSet's pod webhook, as the scheduler can notice.

use serde_json::{Value, json};
use tutti::api::{JOB_INDEX, JOB_KEY, Kind, SET_NAME, SET_ROLE, SET_RUN, SET_UID};

use crate::api_server::{ApiServer, condition, has_ended, holds, is_terminating, items, name, set_condition, text};

const EXCLUSIVE: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
const PRIORITY: &str = "jobset.sigs.k8s.io/priority";
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";

fn label<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["labels"][key]
}

pub fn owner_reference(owner: &Value) -> Value {
    let (version, kind, uid) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": version, "kind": kind, "name": name(owner), "uid": uid, "controller": true}])
}

impl ApiServer {
    pub fn run_set_controllers(&mut self) {
        self.names(Kind::JobSet, |_| true).iter().for_each(|set| self.run_set_controller(set));
    }

    pub fn run_set_controller(&mut self, set: &str) {
        let Some(mut set) = self.get(Kind::JobSet, set).cloned() else { return };
        let wish = self.get(Kind::TrainJob, name(&set)).map(|object| object["spec"]["suspend"] == true);
        if let Some(suspend) = wish.filter(|wish| !self.is_trainer_stuck && *wish != (set["spec"]["suspend"] == true)) {
            set["spec"]["suspend"] = suspend.into();
            self.change(Kind::JobSet, name(&set), |object| object["spec"]["suspend"] = suspend.into());
        }
        if holds(&set, "Completed").or(holds(&set, "Failed")).is_none() {
            self.sync_set(&set);
        }
    }

    fn sync_set(&mut self, set: &Value) {
        let run = set["status"]["restarts"].as_u64().unwrap_or(0).to_string();
        for job in self.names(Kind::Job, |job| label(job, SET_NAME) == name(set) && *label(job, SET_RUN) != run) {
            let pods = self.names(Kind::Pod, |pod| *label(pod, JOB_KEY) == job && !is_terminating(pod));
            pods.iter().for_each(|pod| self.delete_pod(pod));
            self.remove(Kind::Job, &job);
        }
        let (roles, suspend) = (items(&set["spec"]["replicatedJobs"]), set["spec"]["suspend"] == true);
        let is_in_order = set["spec"]["startupPolicy"]["startupPolicyOrder"] == "InOrder";
        for (place, role) in roles.iter().enumerate() {
            let has_reached = |value: &Value| {
                roles
                    .iter()
                    .any(|role| role["name"] == value["name"] && self.has_reached(set, role, text(&value["status"])))
            };
            let is_due = items(&role["dependsOn"]).iter().all(has_reached)
                && (!is_in_order || roles[..place].iter().all(|role| self.has_reached(set, role, "Ready")));
            for (index, job) in job_names(set, role).enumerate() {
                match self.get(Kind::Job, &job).map(|object| object["spec"]["suspend"] == true) {
                    None if is_due => self.create(&job_of(set, role, &job, index, &run)),
                    Some(old) if old != suspend && (suspend || is_due) => {
                        self.change(Kind::Job, &job, |object| set_suspended(object, role, suspend))
                    }
                    _ => {}
                }
            }
        }
        if roles.iter().all(|role| self.has_reached(set, role, "Complete")) {
            let done = condition("Completed", true, self.now);
            self.change(Kind::JobSet, name(set), |object| set_condition(object, done));
        }
    }

    fn has_reached(&self, set: &Value, role: &Value, status: &str) -> bool {
        job_names(set, role).all(|job| {
            let is_up = |pod: &&Value| {
                *label(pod, JOB_KEY) == job && !is_terminating(pod) && !has_ended(pod) && holds(pod, "Ready").is_some()
            };
            let is_ready = self.all(Kind::Pod).filter(is_up).count() == role["template"]["spec"]["parallelism"];
            self.get(Kind::Job, &job)
                .is_some_and(|object| holds(object, "Complete").is_some() || status == "Ready" && is_ready)
        })
    }

    /// Says whether the pod may be created.
    pub fn admit_set_pod(&self, pod: &mut Value) -> bool {
        let key = label(pod, JOB_KEY).clone();
        if key.is_null() {
            return true;
        }
        let priority = pod["spec"]["priority"].as_i64().unwrap_or(0).to_string();
        pod["metadata"]["labels"][PRIORITY] = priority.as_str().into();
        let Some(domain) = pod["metadata"]["annotations"][EXCLUSIVE].as_str().map(str::to_owned) else { return true };
        if label(pod, INDEX) == "0" {
            let term = |expressions| {
                let term = json!({"labelSelector": {"matchExpressions": expressions}, "topologyKey": domain, "namespaceSelector": {}});
                json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]})
            };
            pod["spec"]["affinity"] = json!({
                "podAffinity": term(json!([{"key": JOB_KEY, "operator": "In", "values": [key]}])),
                "podAntiAffinity": term(json!([
                    {"key": JOB_KEY, "operator": "Exists"},
                    {"key": JOB_KEY, "operator": "NotIn", "values": [key]},
                    {"key": PRIORITY, "operator": "In", "values": [priority]},
                ])),
            });
            return true;
        }
        let leads = |value: &&Value| {
            *label(value, JOB_KEY) == key && label(value, INDEX) == "0" && !is_terminating(value) && !has_ended(value)
        };
        let node =
            self.all(Kind::Pod).find(leads).and_then(|object| self.get(Kind::Node, text(&object["spec"]["nodeName"])));
        node.map(|node| pod["spec"]["nodeSelector"][&domain] = label(node, &domain).clone()).is_some()
    }
}

/// When the controller resumes a Job, it adds to some maps of its template, and takes nothing away.
fn set_suspended(job: &mut Value, role: &Value, suspend: bool) {
    job["spec"]["suspend"] = suspend.into();
    for (part, map) in [("metadata", "annotations"), ("spec", "nodeSelector")].into_iter().filter(|_| !suspend) {
        for (key, value) in role["template"]["spec"]["template"][part][map].as_object().into_iter().flatten() {
            job["spec"]["template"][part][map][key] = value.clone();
        }
    }
}

fn job_names(set: &Value, role: &Value) -> impl Iterator<Item = String> {
    (0..role["replicas"].as_u64().unwrap_or(1)).map(|index| format!("{}-{}-{index}", name(set), text(&role["name"])))
}

fn job_of(set: &Value, role: &Value, job_name: &str, index: usize, run: &str) -> Value {
    let mut job = role["template"].clone();
    (job["apiVersion"], job["kind"], job["metadata"]["name"]) = ("batch/v1".into(), "Job".into(), job_name.into());
    job["metadata"]["ownerReferences"] = owner_reference(set);
    job["spec"]["suspend"] = (set["spec"]["suspend"] == true).into();
    let (uid, index) = (text(&set["metadata"]["uid"]), index.to_string());
    let labels = [
        (SET_NAME, name(set)),
        (SET_UID, uid),
        (SET_ROLE, text(&role["name"])),
        (SET_RUN, run),
        (JOB_INDEX, &index),
        (JOB_KEY, job_name),
    ];
    for (key, value) in labels {
        job["metadata"]["labels"][key] = value.into();
        job["spec"]["template"]["metadata"]["labels"][key] = value.into();
    }
    if let Some(domain) =
        [&role["template"], set].iter().find_map(|object| object["metadata"]["annotations"].get(EXCLUSIVE))
    {
        job["spec"]["template"]["metadata"]["annotations"][EXCLUSIVE] = domain.clone();
    }
    job
}
