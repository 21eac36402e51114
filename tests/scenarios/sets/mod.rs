//! JobSets and TrainJobs.

mod exclusive;
mod histories;
mod lifetimes;
mod stages;

use serde_json::{Value, json};
use tutti::api::{Kind, SET_ROLE};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::*;
use tutti_testbed::manifests::*;

use crate::api_server::{condition, set_condition, text};
use crate::queues::{assert_mentions, preempting, priority, team};
use crate::set_controller::owner_reference;
use crate::world::World;

/// Two initializers without GPUs, and then so many trainers.
fn torchtune(trainers: usize) -> [Objects; 3] {
    [
        role("dataset", 1).gpus(0),
        role("model", 1).gpus(0),
        role("node", trainers).after("Complete", &["dataset", "model"]),
    ]
}

/// A launcher that fills a node too, once so many workers are ready.
fn mpi(workers: usize) -> [Objects; 2] {
    [role("node", workers), role("launcher", 1).after("Ready", &["node"])]
}

fn queued(owner: Objects) -> Objects {
    owner.in_local_queue("a").spec(json!({"suspend": true}))
}

pub fn train_job(name: &str) -> Objects {
    object("trainer.kubeflow.org/v1alpha1", "TrainJob", name).spec(json!({"runtimeRef": {"name": "torch"}}))
}

fn joining<const N: usize>(roles: [Objects; N], metadata: Value) -> [Objects; N] {
    roles.map(|role| role.spec(json!({"template": {"metadata": metadata}})))
}

fn in_volcano<const N: usize>(roles: [Objects; N], group: &str) -> [Objects; N] {
    joining(roles, json!({"annotations": {"scheduling.k8s.io/group-name": group}}))
}

impl World {
    /// Creates the TrainJob, and the JobSet that Trainer would.
    pub fn train(&mut self, train_job: Objects, roles: impl IntoIterator<Item = Objects>) {
        let name = text(&train_job.first()["metadata"]["name"]).to_owned();
        self.create(train_job);
        let owner = owner_reference(self.object(Kind::TrainJob, &name));
        self.create(job_set(&name, roles).with(json!({"metadata": {"ownerReferences": owner}})));
    }

    /// The role of each bound pod.
    fn roles(&self, gang: &str) -> Vec<&str> {
        let role = |pod: &String| text(&self.object(Kind::Pod, pod)["metadata"]["labels"][SET_ROLE]);
        self.bound_pods(gang).iter().map(role).collect()
    }

    fn make_ready(&mut self, gang: &str) {
        self.api.never_ready.remove(gang);
        for pod in self.bound_pods(gang) {
            let ready = condition("Ready", true, self.api.now);
            self.api.change(Kind::Pod, &pod, |pod| set_condition(pod, ready));
        }
        self.settle();
    }

    /// Each as the kind that it is about, and its reason.
    fn news(&mut self, about: &str) -> Vec<String> {
        self.pass(2);
        let events = self.api.events.iter().filter(|event| event["involvedObject"]["name"] == about);
        events.map(|event| format!("{} {}", text(&event["involvedObject"]["kind"]), text(&event["reason"]))).collect()
    }
}
