//! Reading the files that people write: text, and YAML or JSON in it.

mod aliases;
mod documents;
mod text;

pub use documents::documents;
pub use text::read_text;

use std::path::Path;

use crate::model::printable;

/// The path that stands for standard input.
const STANDARD_INPUT: &str = "-";
/// Messages quote values, and a value can be a whole file.
const MAX_PROBLEM_CHARS: usize = 600;

/// Bad input, as one line that names the file. Programs exit with status 2 for it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", printable(.file), printable(.problem))]
pub struct InputError {
    pub file: String,
    pub problem: String,
}

impl InputError {
    pub fn new(file: &Path, problem: impl Into<String>) -> Self {
        let file = if file == STANDARD_INPUT { "standard input".into() } else { file.display().to_string() };
        InputError { file, problem: shortened(problem.into()) }
    }
}

/// Keeps both ends, since the start says where the fault is and the end what to do.
fn shortened(mut text: String) -> String {
    let head = text.char_indices().nth(MAX_PROBLEM_CHARS / 2);
    let tail = text.char_indices().nth_back(MAX_PROBLEM_CHARS / 2);
    if let (Some((head, _)), Some((tail, _))) = (head, tail)
        && head < tail
    {
        text.replace_range(head..tail, "…");
    }
    text
}
