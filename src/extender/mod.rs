//! kube-scheduler's extender protocol. The decisions are the scheduler's, in `scheduler::extender`.
//!
//! - `routes` turns each request into a call, and `line` carries that to the scheduler's loop and back.
//! - `requests` and `replies` are the protocol's JSON.
//! - `filtered_nodes` remembers the pods that went straight through, whose binds come here too.
//! - `tls` says who may call, and `leader_address` where a standby sends its callers.

mod filtered_nodes;
mod leader_address;
mod line;
mod replies;
mod requests;
mod routes;
#[cfg(test)]
mod tests;
mod tls;

pub use leader_address::LeaderAddress;
pub use line::{Calls, line};
pub use routes::Routes;
pub use tls::{Files, TlsConfig};
