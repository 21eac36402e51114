//! The kubelets' writes. One thread makes them in order, so a pod is never reported running after it has ended.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::statuses;
use crate::api::{JSON, STRATEGIC_PATCH};
use crate::wait::POLL_INTERVAL;
use crate::{Api, Pod};

struct Write {
    due: Instant,
    method: &'static str,
    path: String,
    content_type: &'static str,
    body: Value,
}

pub(super) struct Reporter(Sender<Write>);

impl Reporter {
    pub(super) fn start(api: Api, stopped: Arc<AtomicBool>) -> Self {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || write_when_due(&api, &receiver, &stopped));
        Self(sender)
    }

    pub(super) fn started(&self, pod: &Pod) {
        self.report(pod, statuses::running(pod), Instant::now());
    }

    pub(super) fn rejected(&self, pod: &Pod, lacking: &str) {
        // The device manager sees a pod before the check of its requests does.
        let is_device = lacking.contains('/');
        let reason = if is_device { "UnexpectedAdmissionError".to_owned() } else { format!("OutOf{lacking}") };
        let message = format!("Pod was rejected: the node has too little {lacking}");
        self.report(pod, json!({"phase": "Failed", "reason": reason, "message": message}), Instant::now());
    }

    /// The phase follows in a second write, once the sandbox is gone.
    pub(super) fn ended(&self, pod: &Pod, exit_code: u8) {
        self.report(pod, statuses::exited(pod, exit_code), Instant::now());
        self.report(pod, statuses::ended(pod, exit_code), Instant::now());
    }

    pub(super) fn shut_down(&self, pod: &Pod, after: Duration, exit_code: u8) {
        let due = Instant::now() + after;
        let has_started = pod.phase() == "Running";
        self.report(pod, if has_started { statuses::ended(pod, exit_code) } else { statuses::never_started(pod) }, due);
        let body = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        let _ = self.0.send(Write { due, method: "DELETE", path: pod.path(), content_type: JSON, body });
    }

    fn report(&self, pod: &Pod, status: Value, due: Instant) {
        // With the UID, the patch is refused if another pod has taken the name.
        let body = json!({"metadata": {"uid": pod.uid()}, "status": status});
        let path = format!("{}/status", pod.path());
        let _ = self.0.send(Write { due, method: "PATCH", path, content_type: STRATEGIC_PATCH, body });
    }
}

fn write_when_due(api: &Api, incoming: &Receiver<Write>, stopped: &AtomicBool) {
    let mut queue = VecDeque::<Write>::new();
    while !stopped.load(Ordering::Relaxed) {
        let idle = queue.front().map_or(POLL_INTERVAL, |next| next.due.saturating_duration_since(Instant::now()));
        if let Ok(write) = incoming.recv_timeout(idle.min(POLL_INTERVAL)) {
            queue.insert(queue.partition_point(|earlier| earlier.due <= write.due), write);
        }
        let Some(next) = queue.front().filter(|next| next.due <= Instant::now()) else { continue };
        match api.exchange(next.method, &next.path, next.content_type, &next.body) {
            Err(_) | Ok((403 | 429 | 500.., _)) => thread::sleep(POLL_INTERVAL),
            // Any other refusal means that the pod is gone.
            Ok(_) => drop(queue.pop_front()),
        }
    }
}
