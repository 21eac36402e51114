//! `tutti-sim`: drives the scheduler's own `step` from files, on a virtual clock.
//!
//! `input` reads files into a `scenario`, `cluster` plays it against the scheduler and keeps a `history`, `results`
//! has its figures, and `output` prints and draws them. A `study` plays one input with several settings, for the
//! `commands`. `rehearsal` reads and plays for `tutti hero plan`.

#[cfg(test)]
mod bad_input;
mod cli;
mod cluster;
mod commands;
mod history;
mod input;
mod output;
mod program;
mod rehearsal;
mod results;
mod scenario;
mod snapshot;
mod study;

pub use input::{ColumnChoice, Inputs, NodeBatch, parse_iso_date};
pub use program::main;
pub use rehearsal::{are_additions, proposed_objects, rehearse};
