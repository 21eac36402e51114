//! The results, for people and for programs.

pub mod comparison;
pub mod figures;
mod json;
mod progress;
pub mod report;
mod table;
pub mod waits;

pub use json::{json, list};
pub use progress::Progress;
pub use table::{overview, table};

use std::io::{self, Write};

use crate::model::printable;

pub fn say(level: &str, message: &str) {
    // If standard error is closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", printable(message));
}
