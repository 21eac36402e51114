//! A platform on which Tutti runs with its webhook. A test that fails on it prints the pods and the Events.

use std::ops::Deref;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::unclaimed::plain_job;
use tutti_testbed::manifests::*;
use tutti_testbed::{Operator, Pod, Port, Tutti, require_own_network, text, wait_within};

use crate::platform::{Platform, QUEUE};
use crate::stage::{defaults, program};

const PATIENCE: Duration = Duration::from_secs(30);

/// The name of a test's workload, and the gang of its pods.
pub const WORK: &str = "work";
pub const URGENT: &str = "urgent";

pub struct Site {
    _tutti: (Tutti, Port),
    platform: Platform,
}

#[track_caller]
pub fn soon(what: &str, holds: impl FnMut() -> bool) {
    wait_within(what, PATIENCE, holds);
}

/// For a pod of [`WORK`] that fills a node and names no scheduler. Some operators insist on the container's name.
pub fn template(container: &str) -> Value {
    let resources = json!({"requests": {"cpu": "1", "memory": "1Gi", GPU: "8"}, "limits": {GPU: "8"}});
    json!({
        "metadata": {"labels": {GANG_LABEL: WORK}},
        "spec": {"containers": [{"name": container, "image": "trainer", "resources": resources}]},
    })
}

impl Site {
    pub fn new(operator: impl Into<Option<Operator>>, objects: Objects) -> Self {
        Self::configured(operator, objects, defaults())
    }

    pub fn configured(operator: impl Into<Option<Operator>>, objects: Objects, settings: Value) -> Self {
        require_own_network();
        let mut platform = Platform::under(operator.into(), objects.and(workload_priority("high", 9)));
        platform.run_workload_controllers();
        Self { _tutti: platform.start_tutti_with_webhook(settings), platform }
    }

    #[track_caller]
    pub fn command(&self, verb: &str, workload: &str) {
        let output = program().args([verb, workload, "--kubeconfig"]).arg(self.kubeconfig()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Gives the queue the spec of this ClusterQueue.
    pub fn change_queue(&self, queue: &Objects) {
        self.patch(queue, json!({"spec": queue.first()["spec"]}));
    }

    /// Creates it with the queue's label, once its operator would take it.
    #[track_caller]
    pub fn enqueue(&self, workload: &Objects) {
        let workload = workload.clone().in_local_queue(QUEUE);
        // Trainer refuses a TrainJob until it has seen the runtime.
        soon("all that it refers to is found", || !self.dry_run(&workload).is_err_and(|why| why.contains("not found")));
        self.create(&workload);
    }

    /// Starts [`URGENT`], a Job of higher priority that fills one node.
    #[track_caller]
    pub fn run_urgent_job(&self) {
        self.enqueue(&plain_job(URGENT, 1).label("kueue.x-k8s.io/priority-class", "high"));
        self.running(URGENT, 1);
    }

    /// Waits until exactly `size` pods of the gang are placed, and they all run.
    #[track_caller]
    pub fn running(&self, gang: &str, size: usize) -> Vec<Pod> {
        let mut placed = Vec::new();
        soon(&format!("{gang} runs with {size} pods"), || {
            placed = self.placed(gang);
            placed.len() == size && placed.iter().all(|pod| pod.phase() == "Running")
        });
        placed
    }

    /// Waits for an Event on the object that has this reason, and these words in its message.
    #[track_caller]
    pub fn is_told(&self, object: &Objects, reason: &str, words: &str) {
        let (kind, name) = (text(&object.first()["kind"]), text(&object.first()["metadata"]["name"]));
        soon(&format!("{kind} {name} has a {reason} Event with {words:?}"), || {
            self.told(kind, name, reason).iter().any(|message| message.contains(words))
        });
    }

    fn print_pods_and_events(&self) {
        eprintln!("pods:");
        for pod in self.api().list("/api/v1/pods").unwrap_or_default().into_iter().map(Pod) {
            let (scheduler, node) = (text(&pod.0["spec"]["schedulerName"]), pod.node().unwrap_or("no node"));
            let why = pod.why_it_waits().map(|why| why.message).unwrap_or_default();
            let phase = if pod.is_terminating() { "Terminating" } else { pod.phase() };
            eprintln!("  {} ({scheduler}): {phase} on {node}. {why}", pod.name());
        }
        eprintln!("Events:");
        let mut events = self.api().list("/api/v1/namespaces/default/events").unwrap_or_default();
        events.sort_by_key(|event| text(&event["metadata"]["resourceVersion"]).parse::<u64>().ok());
        for event in events {
            let about = &event["involvedObject"];
            let [kind, name, reason, message] =
                [&about["kind"], &about["name"], &event["reason"], &event["message"]].map(text);
            eprintln!("  {kind} {name}: {reason}: {message}");
        }
    }
}

impl Deref for Site {
    type Target = Platform;

    fn deref(&self) -> &Platform {
        &self.platform
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_pods_and_events();
        }
    }
}
