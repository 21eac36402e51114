//! The `tutti` command: its subcommands, each in a module of its own, and its exit status.

mod caller;
mod check;
mod events;
mod explain;
mod extender;
mod format;
mod hero_plan;
mod identity;
mod logs;
mod pause;
mod queues;
mod record;
mod release;
mod run;
mod ui;
mod usage;
mod webhook;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::api::CRDS;
use crate::command::{Failure, print};

/// A gang scheduler for Kubernetes: a gang starts whole, or waits whole with a reason.
#[derive(Parser)]
#[command(name = "tutti", version)]
enum Command {
    /// Schedule the pods that have `schedulerName: tutti`
    Run(run::Options),
    /// Give kube-scheduler gangs and quota, as its extender
    ///
    /// scheduler-config/kube-scheduler.yaml has the configuration that kube-scheduler needs for it.
    Extender {
        #[command(flatten)]
        common: run::Options,
        #[command(flatten)]
        options: extender::ExtenderOptions,
    },
    /// Say why a workload waits, what would help, and when it should start
    ///
    /// It changes nothing. Rights in the workload's namespace are enough; with the right to list the whole cluster, it
    /// says more.
    Explain(explain::Options),
    /// Keep a workload out of its queue, and stop it if it runs
    Pause(pause::Options),
    /// Let a paused workload go back to its place in its queue
    Resume(pause::Options),
    /// Show the queues with their quota and use, and the gangs that wait
    ///
    /// It reads the cluster once and changes nothing. With -n it shows one namespace's queues and workloads, and needs
    /// rights only there.
    Queues(queues::Options),
    /// Follow pods, and print when each is queued, why it waits, where it is scheduled, and why it failed
    ///
    /// It needs only to list and watch pods, jobs and events in the namespace.
    Events(events::Options),
    /// Show the queues, the waiting line and the nodes on a live page
    ///
    /// It only reads, with the rights of your kubeconfig. With rights in one namespace, it shows that.
    Ui(ui::Options),
    /// Write down who runs what, where and when, until it is stopped
    ///
    /// It only reads the cluster, whoever schedules there, and keeps no commands, environment or secrets. The file is
    /// for `tutti usage`, `tutti ui` and `tutti-sim`.
    Record(record::Options),
    /// Add up a record: GPU-hours used and lost, and waits
    Usage(usage::Options),
    /// Commands for hero workloads
    #[command(subcommand)]
    Hero(HeroCommand),
    /// List what Tutti would refuse or treat differently, the rights that it lacks, and a Kueue or Volcano in its way
    ///
    /// It reads the cluster once and changes nothing. Tutti need not be installed. The exit status is 1 if it finds an
    /// error.
    Check(check::Options),
    /// Undo Tutti's taints and suspensions
    ///
    /// It frees the nodes whose hold belongs to no HeroPolicy's plan, and resumes the workloads that Tutti has
    /// suspended. This is for when Tutti is stopped or uninstalled, or has left a namespace.
    Release(release::Options),
    /// Print the custom resource definitions that Tutti reads, as YAML
    ///
    /// Install them with `tutti crds | kubectl create -f -`, which leaves existing ones alone.
    Crds,
}

#[derive(clap::Subcommand)]
enum HeroCommand {
    /// Show what each HeroPolicy's hero would take, and from whom
    ///
    /// It reads the live cluster; or files, which the simulator plays; or both, to try a policy and a Job that are not
    /// applied yet. It changes nothing, and Tutti need not be running.
    Plan(hero_plan::Options),
}

/// `args` begin with the program's name. The exit status is 0 when done, 2 for bad input, and 1 otherwise.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = parse(args.into_iter().collect());
    let log_format = match &command {
        Command::Run(options) | Command::Extender { common: options, .. } => options.log_format,
        Command::Record(options) => options.log_format,
        _ => logs::LogFormat::Text,
    };
    let result = match command {
        Command::Run(options) => run::run(&options, None),
        Command::Extender { common, options } => run::run(&common, Some(&options)),
        Command::Explain(options) => explain::run(&options),
        Command::Pause(options) => pause::run(&options, pause::PauseOrResume::Pause),
        Command::Resume(options) => pause::run(&options, pause::PauseOrResume::Resume),
        Command::Queues(options) => queues::run(&options),
        Command::Events(options) => events::run(&options),
        Command::Record(options) => record::run(&options),
        Command::Ui(options) => ui::run(&options),
        Command::Usage(options) => usage::run(&options),
        Command::Hero(HeroCommand::Plan(options)) => hero_plan::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Release(options) => release::run(&options),
        Command::Crds => print(CRDS.as_bytes()),
    };
    let Err(failure) = result else { return ExitCode::SUCCESS };
    log_format.last_words(&failure);
    ExitCode::from(if matches!(failure, Failure::BadInput(_)) { 2 } else { 1 })
}

/// kubectl runs a program named `kubectl-tutti` for `kubectl tutti`, and a link to this one will do.
fn parse(args: Vec<OsString>) -> Command {
    let is_plugin =
        args.first().and_then(|arg| Path::new(arg).file_stem()).is_some_and(|argument| argument == "kubectl-tutti");
    let command = if is_plugin { Command::command().bin_name("kubectl tutti") } else { Command::command() };
    Command::from_arg_matches(&command.get_matches_from(with_flags_last(args))).unwrap_or_else(|error| error.exit())
}

/// kubectl takes its own flags before the subcommand too.
fn with_flags_last(mut args: Vec<OsString>) -> Vec<OsString> {
    const FLAGS: [&str; 6] = ["-n", "--namespace", "--context", "--kubeconfig", "--as", "--as-group"];
    let mut subcommand = 1;
    while let Some(word) = args.get(subcommand).map(|arg| arg.to_string_lossy()) {
        subcommand += match word.split_once('=') {
            _ if FLAGS.contains(&&*word) => 2,
            Some((flag, _)) if FLAGS.contains(&flag) => 1,
            _ if word.starts_with("-n") => 1,
            _ => break,
        };
    }
    let end = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
    if subcommand < end {
        args[1..end].rotate_left(subcommand - 1);
    }
    args
}
