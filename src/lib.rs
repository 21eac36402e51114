//! Tutti, a gang scheduler for Kubernetes.
//!
//! The public interface is the two programs, `tutti` and `tutti-sim`. This library is what they share, and it may
//! change in any release. `docs/architecture.md` is its map.

#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod binder;
#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod explain;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod messages;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod request;
#[doc(hidden)]
pub mod scheduler;
#[doc(hidden)]
#[path = "../simulator/mod.rs"]
pub mod simulator;
#[doc(hidden)]
pub mod status;
#[doc(hidden)]
pub mod watch;

mod command;
mod drawing;
mod extender;
mod failover;
mod fence;
mod live;
mod redact;
mod server;
mod terminal;
mod ui;
mod units;

mod webhook;
