//! Chooses the reservations of starving gangs, and says who may use reserved room meanwhile.
//!
//! - `starving` picks one gang of each queue tree, and `plan` picks its nodes, by the `blockers` that end first.
//! - `bypass` says who outranks that gang, and `backfill` lets short and preemptible work in.
//! - `held` is the reason of those who must wait.

mod backfill;
mod blockers;
mod bypass;
mod held;
mod plan;
mod starving;

pub use starving::Starvation;
