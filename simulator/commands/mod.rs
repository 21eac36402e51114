//! The questions that `tutti-sim` answers, each with its flags.

mod compare;
mod example;
mod run;
mod size;
mod sweep;

pub use compare::Compare;
pub use example::Example;
pub use run::Run;
pub use size::Size;
pub use sweep::Sweep;

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Args, ValueEnum, ValueHint};

use super::cluster::Depth;
use super::output::report::{self, Played};
use super::output::say;
use super::results::Results;
use crate::files::InputError;
use crate::model::count_of;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("can't write the results: {0}")]
    Output(#[from] io::Error),
    #[error("{}: can't be written: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("{0}")]
    Cluster(String),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Args)]
pub struct Outputs {
    /// How to print the results
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    /// Also write the results with charts, as one page that works offline
    #[arg(long, value_name = "FILE.html", value_hint = ValueHint::FilePath, value_parser = report_path)]
    report: Option<PathBuf>,
}

impl Outputs {
    fn depth(&self) -> Depth {
        if self.report.is_some() { Depth::Pictures } else { Depth::Reasons }
    }

    fn write_report(&self, files: &[PathBuf], cases: &[Played<'_>]) -> Result<(), Failure> {
        let Some(path) = &self.report else { return Ok(()) };
        fs::write(path, report::page(files, cases)).map_err(|error| Failure::File(path.clone(), error))
    }
}

/// It is checked before the run, which may be long.
fn report_path(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    let is_page =
        path.extension().is_some_and(|argument| ["html", "htm"].iter().any(|end| argument.eq_ignore_ascii_case(end)));
    match path.parent().filter(|folder| *folder != Path::new("") && !folder.is_dir()) {
        Some(folder) => Err(format!("there is no folder {}", folder.display())),
        None if text == "-" || path.is_dir() => Err("name a file, such as report.html".into()),
        // If the name is forgotten, the next argument is taken for it, and that may well be the trace.
        None if path.is_file() && !is_page => Err("it would replace a file that is not .html".into()),
        None => Ok(path),
    }
}

fn bad_flag(flag: &str, problem: impl Into<String>) -> InputError {
    InputError::new(Path::new(flag), problem)
}

fn tell_of_unsubmitted<'a>(all: impl IntoIterator<Item = &'a Results>) {
    if let Some(unsubmitted @ 1..) = all.into_iter().map(|results| results.summary.unsubmitted).max() {
        let gangs = count_of(unsubmitted as u64, "gang is", "gangs are");
        say("note", &format!("{gangs} submitted after the end of the run, and left out"));
    }
}
