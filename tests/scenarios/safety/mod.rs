//! With default settings no work is lost, nothing is stuck for ever, and no tenant can hurt another.

mod admission;
mod evictions;
mod idle;
mod resource_quotas;
mod runs;
mod tasks;
mod tenants;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::*;
use tutti_testbed::manifests::*;

use crate::api_server::{gang_of, set_condition, text};
use crate::queues::{assert_mentions, preempting, priority, team};
use crate::world::World;

const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const CLASS_LABEL: &str = "kueue.x-k8s.io/priority-class";

/// A [`team`] in whose queue a higher priority preempts a lower one.
fn ranked_team(node_count: usize, gpus: i64) -> Objects {
    preempting(team(node_count, gpus), json!({"withinClusterQueue": "LowerPriority"}))
}

fn urgent(name: &str, size: usize) -> Objects {
    priority(queued_job(name, size, "a"), 9)
}

fn pod_group(name: &str, pods: Objects, total: usize) -> Objects {
    let pods = pods.label(GANG_LABEL, name).label("kueue.x-k8s.io/pod-group-name", name);
    pods.annotation("kueue.x-k8s.io/pod-group-total-count", &total.to_string())
}

fn job_in_group(name: &str, size: usize, group: &str) -> Objects {
    job(name, size).spec(json!({"template": {"metadata": {"annotations": {"scheduling.k8s.io/group-name": group}}}}))
}

fn owned_by(kind: &str, objects: Objects) -> Objects {
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": kind, "name": "owner", "uid": "owner", "controller": true});
    objects.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn remove(object: &mut Value, map: &str, key: &str) {
    object["metadata"][map].as_object_mut().unwrap().remove(key).expect("something to remove");
}

/// With the Job controller of a default control plane.
fn realistic(objects: Objects) -> World {
    let mut world = World::new(objects);
    world.api.job_controller.make_realistic();
    world
}

impl World {
    fn failures_of(&self, job: &str) -> u64 {
        self.object(Kind::Job, job)["status"]["failed"].as_u64().unwrap_or(0)
    }

    fn pods_made(&self, gang: &str) -> usize {
        self.api.names(Kind::Pod, |pod| gang_of(pod) == gang).len()
    }

    fn count_events(&self, reason: &str) -> usize {
        self.api.events.iter().filter(|event| event["reason"] == reason).count()
    }
}
