//! What Tutti's HTTP servers share: connections with limits, bodies with limits, and the health routes.

mod body;
mod connections;
mod health;
#[cfg(test)]
mod tests;
mod write_timeout;

pub use body::{Bodies, Refusal, Reply, discard, json_reply, reply};
pub use connections::{Handler, Peer, Server, Tls, provider};
pub use health::{Health, Readiness};
