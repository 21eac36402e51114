//! kube-scheduler's extender protocol. The decisions are the scheduler's, in `scheduler::calls`.
//!
//! - `routes` turns each request into a call, and `line` carries that to the scheduler's loop and back.
//! - `requests` and `replies` are the protocol's JSON.
//! - `filtered_nodes` remembers the pods that went straight through, whose binds come here too.
//! - `trust` says who may call, and `whereabouts` where a standby sends its callers.

mod line;
mod passes;
mod replies;
mod requests;
mod routes;
#[cfg(test)]
mod tests;
mod trust;
mod whereabouts;

pub use line::{Calls, line};
pub use routes::Routes;
pub use trust::{Files, TlsConfig};
pub use whereabouts::LeaderAddress;
