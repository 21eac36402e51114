//! Failover, a dropped watch, memory under churn, a burst of preemptors, very wide Jobs, `tutti usage` and `tutti ui`, on the testbed's
//! control plane. Run all with `cargo bench --bench operations`, or name one, as in `-- failover`.

mod burst;
#[path = "../../tests/browser/chromium.rs"]
#[expect(dead_code, reason = "the browser tests use the rest")]
mod chromium;
mod dropped_watch;
mod failover;
mod memory;
mod page;
mod pods;
mod usage;
mod wide;
#[path = "../race/writers.rs"]
#[allow(dead_code, reason = "the race uses the rest")]
mod writers;

use std::env;
use std::process::{Command, ExitCode};
use std::time::Duration;

use clap::{Parser, ValueEnum};
use tutti_testbed::{Cluster, LIFTED_RATE};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Failover,
    Watch,
    Memory,
    Burst,
    Wide,
    Usage,
    Page,
}

/// Fails if a target is missed. TUTTI_BIN names another `tutti` program to measure.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench operations --")]
struct Options {
    /// [default: all]
    parts: Vec<Part>,
    /// Failovers of each kind, and repeats for a median
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Pods in each of the ten rounds of churn
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(100..))]
    pods: u32,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn program() -> Command {
    Command::new(env::var_os("TUTTI_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_tutti").into()))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn start_cluster() -> Cluster {
    let cluster = Cluster::start().unwrap_or_else(|error| panic!("{error:#}"));
    cluster.install_crds(&cluster.sandbox().output(program().arg("crds")).unwrap());
    cluster
}

/// For the parts that need more pods than the Job controller makes at its default rate.
fn start_fast_cluster() -> Cluster {
    let mut cluster = start_cluster();
    cluster.restart_controllers(LIFTED_RATE);
    cluster
}

fn main() -> ExitCode {
    let options = Options::parse();
    let is_skipped = |part| !options.parts.is_empty() && !options.parts.contains(&part);
    let is_quick = is_skipped(Part::Failover) || failover::run(&start_fast_cluster(), options.runs);
    let goes_on = is_skipped(Part::Watch) || dropped_watch::run(&start_cluster(), options.runs);
    let is_lean = is_skipped(Part::Memory) || memory::run(&start_fast_cluster(), options.pods as usize);
    let all_start = is_skipped(Part::Burst) || burst::run(&start_cluster());
    let is_unmoved = is_skipped(Part::Wide) || wide::run(&start_cluster());
    let adds_up = is_skipped(Part::Usage) || usage::run(options.runs);
    let is_live = is_skipped(Part::Page) || page::run(options.runs);
    if is_quick && goes_on && is_lean && all_start && is_unmoved && adds_up && is_live {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
