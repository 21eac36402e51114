//! The reservations of starving gangs.
//!
//! - `starving` has those gangs, and `choice` picks them: one for each set of nodes that `contest` says they compete for.
//! - `plan` picks a gang's nodes, by the `blockers` that end first.
//! - `opening` says what other work may have of the room meanwhile.

mod blockers;
mod choice;
mod contest;
mod opening;
mod plan;
mod starving;

pub use opening::BackfillOpening;
pub use starving::Starvation;
