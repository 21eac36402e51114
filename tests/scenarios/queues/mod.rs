//! Queues: who is let in, for how long, and who makes room.

mod faulty;
mod flavors;
mod jobs;
mod preemption;
mod tenure;
mod unreadable;
mod volcano;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::text;
use crate::world::{Fate, World};

/// So many nodes, and the ClusterQueue and LocalQueue `a` with so many GPUs.
pub fn team(node_count: usize, gpus: i64) -> Objects {
    nodes(node_count).and(flavor(DEFAULT_FLAVOR)).and(kueue_queue("a", gpus))
}

pub fn preempting(queues: Objects, policy: Value) -> Objects {
    queues.spec_of("ClusterQueue", json!({"preemption": policy}))
}

pub fn priority(pods: Objects, value: i32) -> Objects {
    pods.pod_spec(json!({"priority": value}))
}

impl World {
    pub fn is_suspended(&self, job: &str) -> bool {
        self.object(Kind::Job, job)["spec"]["suspend"] == true
    }

    /// The message of the object's last Event with this reason.
    pub fn told(&mut self, about: &str, reason: &str) -> String {
        self.pass(2);
        let is_wanted = |event: &&Value| event["involvedObject"]["name"] == about && event["reason"] == reason;
        let event = self.api.events.iter().rfind(is_wanted);
        text(&event.unwrap_or_else(|| panic!("{about} has no {reason} Event"))["message"]).to_owned()
    }

    pub fn gpus_used(&mut self, queue: &str) -> i128 {
        let reports = self.scheduler.queue_reports().queues;
        let lines = reports.iter().filter(|report| report.key.name == queue).flat_map(|report| &report.lines);
        lines.filter(|line| line.resource == GPU).map(|line| line.used).sum()
    }

    /// Steps the scheduler while no controller acts.
    fn pass_without_controllers(&mut self, seconds: u64) {
        for _ in 0..=seconds {
            while !(self.api.watches.is_empty() && self.in_flight.is_empty()) {
                self.deliver_watches();
                std::mem::take(&mut self.in_flight).into_iter().for_each(|flight| self.answer(flight, Fate::Performed));
            }
            self.write_status();
            self.api.now = self.api.now + std::time::Duration::from_secs(1);
            self.step([]);
        }
    }
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} should mention all of {parts:?}");
}
