//! A real Kubernetes control plane on loopback, for Tutti's tests and demo.
//!
//! [`Cluster`] runs etcd, kube-apiserver and kube-controller-manager. Only the [`Kubelets`] are imitated, and they
//! share no code with Tutti, so their audit of every node is a second opinion. A [`Proxy`] puts faults between
//! [`Tutti`] and the API server. This is test support: most calls panic with an explanation instead of returning errors.

mod api;
pub mod autoscaler;
mod binaries;
mod cluster;
mod connection;
mod credentials;
pub mod damage;
mod extender;
mod helm;
mod kubelets;
mod locks;
pub mod manifests;
mod network;
mod pod;
mod process;
mod prometheus;
mod proxy;
mod sandbox;
mod scrape;
mod tutti;
mod wait;

pub use api::Api;
pub use binaries::Binaries;
pub use cluster::{AllocatedDevice, Cluster, Installation, LIFTED_RATE, Operator, Snapshot};
pub use connection::Connection;
pub use extender::kube_scheduler_settings;
pub use helm::Helm;
pub use kubelets::{Change, Kubelets, follow, thousandths};
pub use locks::Port;
pub use network::require_own_network;
pub use pod::{Condition, Pod};
pub use process::Process;
pub use prometheus::{Prometheus, promtool};
pub use proxy::{Fault, Proxy, Requests, Rule};
pub use sandbox::{Sandbox, keep_logs};
pub use scrape::Scrape;
pub use tutti::Tutti;
pub use wait::{stays, wait_for, wait_longer_until, wait_until, wait_within};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The repository's `deploy` folder.
pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");

/// A failed assertion must not turn the clean-up that follows it into a second panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The elements of a JSON array; none if it is absent.
pub fn elements(array: &serde_json::Value) -> &[serde_json::Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string; empty if it is absent.
pub fn text(string: &serde_json::Value) -> &str {
    string.as_str().unwrap_or_default()
}
