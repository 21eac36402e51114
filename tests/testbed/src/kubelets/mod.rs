//! Imitation kubelets for every node: they start bound pods, end deleted ones, and audit what they are given.

mod follow;
mod ledger;
mod reports;
mod requests;
mod statuses;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

pub use self::follow::{Change, follow};
use self::ledger::{Duty, Ledger, ReadNode};
use self::reports::Reporter;
pub use self::requests::thousandths;
use crate::{Api, Pod, lock, wait_until};

const PODS: &str = "/api/v1/pods";
const NODES: &str = "/api/v1/nodes";
const USUAL_SHUTDOWN_TIME: Duration = Duration::from_millis(200);
/// Of a program that SIGTERM has killed.
const USUAL_EXIT_CODE: u8 = 143;

/// The kubelets of a cluster. A pod that doesn't fit its node fails, as on a real one, and is recorded.
pub struct Kubelets(Arc<Shared>);

struct Shared {
    api: Api,
    ledger: Mutex<Ledger>,
    reporter: Reporter,
    shutdown_time: Mutex<Duration>,
    exit_code: Mutex<u8>,
    /// By disconnected node, what its kubelet will do when it is back.
    postponed: Mutex<HashMap<String, Vec<Duty>>>,
    stopped: Arc<AtomicBool>,
}

impl Kubelets {
    pub(crate) fn start(api: &Api) -> Self {
        let stopped = Arc::new(AtomicBool::new(false));
        let shared = Arc::new(Shared {
            api: api.clone(),
            ledger: Mutex::default(),
            reporter: Reporter::start(api.clone(), stopped.clone()),
            shutdown_time: Mutex::new(USUAL_SHUTDOWN_TIME),
            exit_code: Mutex::new(USUAL_EXIT_CODE),
            postponed: Mutex::default(),
            stopped,
        });
        shared.clone().keep_up_with(PODS, Ledger::pod_changed);
        shared.clone().keep_up_with(NODES, Ledger::node_changed);
        Self(shared)
    }

    /// How long a pod that is deleted from now on keeps its room.
    pub fn set_shutdown_time(&self, time: Duration) {
        *lock(&self.0.shutdown_time) = time;
    }

    /// What the program of a pod that is deleted from now on exits with. With 0, the pod's last phase is `Succeeded`.
    pub fn set_exit_code_on_sigterm(&self, code: u8) {
        *lock(&self.0.exit_code) = code;
    }

    /// How many pods of the gang have had a node at any time.
    pub fn ever_bound(&self, gang: &str) -> usize {
        self.current_ledger().bound.iter().filter(|pod| pod.gang() == gang).count()
    }

    /// The names of the pods that were deleted while they had a node and had not ended.
    pub fn evicted(&self) -> Vec<String> {
        self.current_ledger().evicted.iter().map(|pod| pod.name().to_owned()).collect()
    }

    /// What the audit has found since the last call.
    pub fn take_overcommits(&self) -> Vec<String> {
        std::mem::take(&mut self.current_ledger().overcommits)
    }

    /// Until it is reconnected, the node's kubelet starts no pod, and leaves deleted ones terminating.
    pub fn disconnect(&self, node: &str) {
        lock(&self.0.postponed).entry(node.to_owned()).or_default();
    }

    pub fn reconnect(&self, node: &str) {
        // Holding the ledger keeps new duties behind the old ones.
        let _ledger = lock(&self.0.ledger);
        let duties = lock(&self.0.postponed).remove(node);
        duties.into_iter().flatten().for_each(|duty| self.0.carry_out(duty));
    }

    /// Reports that the pod has come to this phase, and returns at once.
    pub fn end(&self, pod: &Pod, phase: &str) {
        self.0.reporter.ended(pod, if phase == "Succeeded" { 0 } else { 1 });
    }

    /// The ledger once it has caught up with the API server, if that is running.
    fn current_ledger(&self) -> MutexGuard<'_, Ledger> {
        let pods = self.0.api.list(PODS).unwrap_or_default();
        wait_until("the kubelets have seen every pod", || {
            let ledger = lock(&self.0.ledger);
            pods.iter().all(|pod| ledger.has_seen(pod))
        });
        lock(&self.0.ledger)
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.0.stopped.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn keep_up_with(self: Arc<Self>, path: &'static str, record: fn(&mut Ledger, Change, ReadNode)) {
        thread::spawn(move || {
            follow(&self.api, path, &self.stopped, |change| {
                let mut ledger = lock(&self.ledger);
                record(&mut ledger, change, &|name| self.api.get(&format!("{NODES}/{name}")).ok());
                ledger.duties.drain(..).for_each(|duty| self.carry_out(duty));
            });
        });
    }

    fn carry_out(&self, duty: Duty) {
        let (Duty::Start(pod) | Duty::Reject { pod, .. } | Duty::ShutDown(pod)) = &duty;
        if let Some(postponed) = lock(&self.postponed).get_mut(pod.node().unwrap_or_default()) {
            return postponed.push(duty);
        }
        match duty {
            Duty::Start(pod) => self.reporter.started(&pod),
            Duty::Reject { pod, lacking } => self.reporter.rejected(&pod, &lacking),
            Duty::ShutDown(pod) => self.reporter.shut_down(&pod, *lock(&self.shutdown_time), *lock(&self.exit_code)),
        }
    }
}
