//! `tutti-sim`: drives the scheduler's own `step` from files, on a virtual clock.
//!
//! `input` reads files into a `scenario`, `cluster` plays it against the scheduler and keeps a `history`, and `output`
//! prints that.

mod cli;
mod cluster;
mod history;
mod input;
mod output;
mod program;
mod scenario;

pub use program::main;
