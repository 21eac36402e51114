//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::model::parse_duration;
use crate::simulator::input::Inputs;

/// Plays workloads on a simulated cluster, with the decisions of the real Tutti scheduler.
#[derive(Parser)]
#[command(name = "tutti-sim", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Play manifests and traces, and say when each gang ran or why it waits
    #[command(after_help = ANNOTATIONS)]
    Run(Run),
    /// Save a live cluster as one file that the other commands read
    ///
    /// It changes nothing, and keeps no image, command, environment value or secret. Tutti need not be running.
    Snapshot(super::snapshot::Options),
}

const ANNOTATIONS: &str = "\
Annotations, each after sim.tutti.dev/:
  submit-at, duration   on a PodGroup, Job or Pod, such as 90s or 2h; default: at 0, and for ever
  checkpoint-every      on the same: work that survives an eviction
  replicas              on the same, and on a Node: that many copies
  fail-at, recover-at   on a Node: an outage
  stagger               on a Node with replicas: how much later each copy has its outage

Example:
  tutti-sim run jobs.csv --nodes 96x8";

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub inputs: Inputs,
    /// A SchedulerConfiguration, as for `tutti run`
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Stop at this time, such as 90s or 7d [default: when nothing more can happen]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub until: Option<Duration>,
    /// How to print the results
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    pub output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

/// A flag with a bad value is bad input like any other, and gets one line. For the rest, clap shows the usage and exits.
pub fn parse() -> Result<Command, String> {
    Cli::try_parse().map(|cli| cli.command).map_err(|error| {
        if !matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue) {
            error.exit();
        }
        let text = error.to_string();
        let message = text.rsplit_once("\n\nFor more").map_or(text.as_str(), |(message, _)| message);
        message.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" ")
    })
}
