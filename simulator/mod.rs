//! `tutti-sim`: drives the scheduler's own `step` from files, on a virtual clock.
//!
//! `input` reads files into a `scenario`, `cluster` plays it against the scheduler and keeps a `history`, and `output`
//! prints that. `rehearsal` does the first two for `tutti hero plan`.

mod cli;
mod cluster;
mod history;
mod input;
mod output;
mod program;
mod rehearsal;
mod scenario;
mod snapshot;

pub use input::{ColumnChoice, Inputs, NodeBatch, parse_iso_date};
pub use program::main;
pub use rehearsal::{proposed_objects, rehearse};
