//! `tutti-sim`'s subcommands and their help.

use clap::error::ErrorKind;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use super::commands::{Compare, Example, Run, Size, Sweep};
use super::study::SETTINGS_HELP;

/// Plays workloads on a simulated cluster, with the decisions of the real Tutti scheduler.
#[derive(Parser)]
#[command(
    name = "tutti-sim",
    version,
    after_help = "To see what it does, try: tutti-sim example --report example.html"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Play manifests and traces, and say when each gang ran or why it waits
    #[command(after_help = format!("{ANNOTATIONS}\n\n{}", with_settings("run jobs.csv --nodes 96x8 --report jobs.html")))]
    Run(Run),
    /// Play the same workload with other nodes, queues, policies or settings, side by side
    #[command(after_help = with_settings("compare jobs.csv queues.yaml --nodes 96x8 --vs hero.yaml --vs quota.research=256"))]
    Compare(Compare),
    /// Find the fewest nodes with which enough gangs start in time
    #[command(after_help = with_settings("size jobs.csv --within 1h --share 95% --queue research"))]
    Size(Size),
    /// Play every combination of some settings, on all cores or in shards on a cluster
    #[command(after_help = with_settings("sweep jobs.csv --vary nodes=64x8..128x8:16 --vary queueing.holdAfter=15m,never"))]
    Sweep(Sweep),
    /// Save a live cluster as one file that the other commands read
    ///
    /// It changes nothing, and keeps no image, command, environment value or secret. Tutti need not be running.
    Snapshot(super::snapshot::Options),
    /// Play a built-in example: two weeks of three teams, and a hero
    Example(Example),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(tutti-sim completions bash)")]
    Completions { shell: Shell },
}

const ANNOTATIONS: &str = "\
Annotations, each after sim.tutti.dev/:
  submit-at, duration   on a PodGroup, Job or Pod, such as 90s or 2h; default: at 0, and for ever
  checkpoint-every      on the same: work that survives an eviction
  replicas              on the same, and on a Node: that many copies
  fail-at, recover-at   on a Node: an outage
  stagger               on a Node with replicas: how much later each copy has its outage";

fn with_settings(example: &str) -> String {
    format!("{SETTINGS_HELP}\n\nExample:\n  tutti-sim {example}")
}

/// A flag with a bad value is bad input like any other, and gets one line. For the rest, clap shows the usage and exits.
pub fn parse() -> Result<(Command, ArgMatches), String> {
    let parsed = Cli::command().try_get_matches().and_then(|given| Ok((Cli::from_arg_matches(&given)?.command, given)));
    parsed.map_err(|error| {
        if !matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue) {
            error.exit();
        }
        let text = error.to_string();
        let message = text.rsplit_once("\n\nFor more").map_or(text.as_str(), |(message, _)| message);
        message.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" ")
    })
}
