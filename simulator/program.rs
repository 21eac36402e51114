//! `tutti-sim`, from its arguments to its exit status.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory};

use super::cli::{self, Cli, Command};
use super::commands::Failure;
use super::output::say;
use crate::command;

const BAD_INPUT: u8 = 2;

pub fn main() -> ExitCode {
    let result = match cli::parse() {
        Ok((command, given)) => carry_out(command, &given),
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

fn carry_out(command: Command, given: &ArgMatches) -> Result<(), Failure> {
    let out = &mut BufWriter::new(io::stdout());
    match command {
        Command::Run(run) => run.carry_out(out)?,
        Command::Compare(compare) => compare.carry_out(out)?,
        Command::Size(size) => size.carry_out(out)?,
        Command::Sweep(sweep) => sweep.carry_out(given, out)?,
        Command::Snapshot(options) => super::snapshot::run(&options).map_err(|failure| match failure {
            command::Failure::BadInput(error) => Failure::Input(error),
            command::Failure::Other(problem) => Failure::Cluster(problem),
        })?,
        Command::Example(example) => example.carry_out(out)?,
        Command::Completions { shell } => {
            // The generator panics if it can't write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tutti-sim", &mut script);
            // For bash it spells a name with a hyphen in two ways, and then completes no flag.
            out.write_all(String::from_utf8_lossy(&script).replace("tutti__subcmd__sim", "tutti__sim").as_bytes())?;
        }
    }
    Ok(out.flush()?)
}
