//! Where the leader listens, so that a standby can send an extender's callers there.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

/// On the Lease.
const ADDRESS: &str = "scheduling.tutti.dev/address";

#[derive(Clone, Default)]
pub struct LeaderAddress {
    this_replica: Option<SocketAddr>,
    leader: Arc<Mutex<Option<SocketAddr>>>,
}

impl LeaderAddress {
    pub fn new(socket_addr: SocketAddr) -> Self {
        LeaderAddress { this_replica: Some(socket_addr), ..LeaderAddress::default() }
    }

    /// The Lease may still have this replica's address from before a restart.
    pub fn of_another(&self) -> Option<SocketAddr> {
        self.leader.lock().unwrap_or_else(PoisonError::into_inner).filter(|leader| Some(*leader) != self.this_replica)
    }

    /// It takes the Lease while another holds it.
    pub fn note(&self, lease: Option<&Value>) {
        let address = lease.and_then(|lease| lease["metadata"]["annotations"][ADDRESS].as_str()?.parse().ok());
        *self.leader.lock().unwrap_or_else(PoisonError::into_inner) = address;
    }

    pub fn sign(&self, metadata: &mut Value) {
        if let Some(socket_addr) = &self.this_replica {
            metadata["annotations"][ADDRESS] = socket_addr.to_string().into();
        }
    }
}
