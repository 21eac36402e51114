//! `tutti-sim run`, from its arguments to its exit status.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use super::cli::{self, Command, Format, Run};
use super::output::{self, say};
use super::{cluster, input};
use crate::config::Config;
use crate::files::InputError;
use crate::model::count_of;

const BAD_INPUT: u8 = 2;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("can't write the results: {0}")]
    Output(#[from] io::Error),
    #[error("{0}")]
    Cluster(String),
}

pub fn main() -> ExitCode {
    let result = match cli::parse() {
        Ok(Command::Run(arguments)) => run(&arguments),
        Ok(Command::Snapshot(options)) => super::snapshot::run(&options).map_err(|failure| match failure {
            crate::cli::Failure::BadInput(error) => Failure::Input(error),
            crate::cli::Failure::Other(problem) => Failure::Cluster(problem),
        }),
        Err(problem) => {
            say("error", &problem);
            return ExitCode::from(BAD_INPUT);
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(failure) => {
            say("error", &failure.to_string());
            if matches!(failure, Failure::Input(_)) { ExitCode::from(BAD_INPUT) } else { ExitCode::FAILURE }
        }
    }
}

fn run(arguments: &Run) -> Result<(), Failure> {
    let config = Config::load(arguments.config.as_deref())?;
    let (scenario, remarks) = input::load(&arguments.inputs, arguments.config.as_deref())?;
    remarks.tell();

    let history = cluster::play(&scenario, config, arguments.until);
    let summary = history.summary();
    if summary.unsubmitted > 0 {
        let gangs = count_of(summary.unsubmitted as u64, "gang is", "gangs are");
        say("note", &format!("{gangs} submitted after the end of the run, and left out"));
    }

    let mut out = BufWriter::new(io::stdout().lock());
    match arguments.output {
        Format::Table => output::table(&mut out, &history, &summary)?,
        Format::Json => output::json(&mut out, &history, &summary)?,
    }
    Ok(out.flush()?)
}
