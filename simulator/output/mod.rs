//! The results, for people and for programs.

mod json;
mod table;

pub use json::json;
pub use table::table;

use std::io::{self, Write};

use crate::model::printable;

pub fn say(level: &str, message: &str) {
    // If standard error is closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", printable(message));
}
