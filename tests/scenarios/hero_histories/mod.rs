//! Heroes and starving gangs in seeded random histories, against slow and obvious oracles.
//!
//! - `spec`, `draw` and `manifests` make up a cluster, and `history` plays `changes` on it.
//! - `cluster`, `checks` and `best_plan` are the oracles. They share no code with the engine.
//! - `lifetimes`, `evenness` and `starvation` are the tests.

mod best_plan;
mod changes;
mod checks;
mod cluster;
mod draw;
mod evenness;
mod history;
mod lifetimes;
mod manifests;
mod spec;
mod starvation;
