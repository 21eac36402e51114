//! Races Tutti, the real kube-scheduler and bare bindings on a real API server: `cargo bench --bench race`.
//!
//! Each case fills the cluster once. Each heat then starts one contestant on a new control plane with a copy of that
//! data. The contestants take turns, so that a machine whose speed drifts slows them alike.

mod audit;
mod backlog;
mod bare;
mod devices;
mod heat;
mod realistic;
mod report;
mod usage;
mod watch;
mod writers;

use std::env;
use std::num::NonZeroUsize;
use std::process::{Command, ExitCode};

use clap::{Parser, ValueEnum};
use tutti_testbed::Cluster;

use crate::backlog::{Backlog, PODS_PER_NODE};
use crate::report::Results;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Case {
    /// A backlog of small pods in PodGroups
    Pods,
    /// The same with pods of 10 KB
    Realistic,
    /// The same as suspended Jobs in queues
    Jobs,
    /// From a gang's last member to its first bind, on an idle scheduler
    Latency,
    /// Small pods in PodGroups, each with a ResourceClaim for one device
    Devices,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Contestant {
    Tutti,
    KubeScheduler,
    /// No scheduler: it posts Bindings whose nodes are known beforehand
    Bare,
}

impl Case {
    /// Those that a target compares. kube-scheduler resumes no Jobs, and waits for no gang's last member.
    fn contestants(self) -> &'static [Contestant] {
        match self {
            Case::Pods | Case::Realistic => &[Contestant::Tutti, Contestant::Bare, Contestant::KubeScheduler],
            Case::Devices => &[Contestant::Tutti, Contestant::KubeScheduler],
            Case::Jobs | Case::Latency => &[Contestant::Tutti, Contestant::Bare],
        }
    }
}

/// Fails if a target is missed. TUTTI_BIN names another `tutti` program to measure. It needs Linux.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench race --")]
struct Options {
    /// [default: all]
    cases: Vec<Case>,
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    contestants: Vec<Contestant>,
    /// Heats for each contestant in each case
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Of 8 GPUs each [default: 5000, and 1000 for devices]
    #[arg(long)]
    nodes: Option<NonZeroUsize>,
    /// Of 1 GPU each; rounded up to whole gangs [default: 10000, and 5000 for devices]
    #[arg(long)]
    pods: Option<NonZeroUsize>,
    /// Pods in each PodGroup or Job
    #[arg(long, default_value = "20")]
    gang_size: NonZeroUsize,
    /// ClusterQueues for the Jobs
    #[arg(long, default_value = "100")]
    queues: NonZeroUsize,
    /// How many bare bindings are under way at once
    #[arg(long, default_value = "64")]
    connections: NonZeroUsize,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn program() -> Command {
    Command::new(env::var_os("TUTTI_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_tutti").into()))
}

fn is_chosen<T: PartialEq>(choice: &[T], item: &T) -> bool {
    choice.is_empty() || choice.contains(item)
}

fn main() -> ExitCode {
    let options = Options::parse();
    let cases = Case::value_variants().iter().filter(|case| is_chosen(&options.cases, case));
    let backlogs: Vec<_> = cases.map(|&case| Backlog::new(case, &options)).collect();
    if backlogs.iter().any(|backlog| backlog.pod_count() > backlog.nodes * PODS_PER_NODE) {
        eprintln!("The pods don't fit: a node takes {PODS_PER_NODE}.");
        return ExitCode::from(2);
    }
    let mut cluster = Cluster::start_still().unwrap_or_else(|error| panic!("{error:#}"));
    cluster.install_crds(&cluster.sandbox().output(program().arg("crds")).unwrap());
    report::print_setting(&cluster, &options);
    let (empty, mut results) = (cluster.stop_and_save(), Results::default());
    for backlog @ Backlog { case, .. } in backlogs {
        cluster.restore(&empty);
        report::print_backlog(&backlog);
        backlog.submit(&cluster);
        let filled = cluster.stop_and_save();
        for run in 1..=options.runs.get() {
            for &contestant in
                case.contestants().iter().filter(|contestant| is_chosen(&options.contestants, contestant))
            {
                cluster.restore(&filled);
                let figures = heat::run(&cluster, &backlog, contestant, options.connections.get());
                eprintln!("{case:?}, run {run}, {contestant:?}: {figures:.2?}");
                results.add(case, contestant, figures);
            }
        }
        results.print_case(case);
    }
    if results.print_targets() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
