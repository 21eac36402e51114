//! Chooses the reservations of starving gangs: `starving` picks one gang of each queue tree, and `plan` picks its
//! nodes, by the `blockers` that end first.

mod blockers;
mod plan;
mod starving;

pub use starving::Starvation;
