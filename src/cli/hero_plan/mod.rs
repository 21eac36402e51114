//! `tutti hero plan`: what a hero would take, and from whom. It changes nothing.

mod json;
mod proposed;
mod table;

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::format::Format;
use crate::client::Client;
use crate::command::{Failure, block_on, look, print_with};
use crate::config::Config;
use crate::files::InputError;
use crate::model::{Name, Time, parse_duration};
use crate::scheduler::{HeroPreview, Scheduler, preview_heroes};
use crate::simulator::{self, ColumnChoice, Inputs, NodeBatch, parse_iso_date};

const POLICIES_NAMED: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// Manifests and traces, as for tutti-sim. If they have no nodes, or with --kubeconfig, they are laid over the live
    /// cluster.
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show only this HeroPolicy
    #[arg(long, value_name = "NAME")]
    policy: Option<Name>,
    /// The cluster to read [default, unless the files have nodes: $KUBECONFIG, ~/.kube/config, or the pod's service
    /// account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The SchedulerConfiguration that Tutti runs with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// With files only: add nodes node-0… with that many GPUs, such as 96x8; may be repeated
    #[arg(long, value_name = "COUNTxGPUS", requires = "files", conflicts_with = "kubeconfig")]
    nodes: Vec<NodeBatch>,
    /// With files only: read a trace's field from a column of another name, such as num_gpu=Cards; may be repeated
    #[arg(long = "column", value_name = "FIELD=NAME", requires = "files", conflicts_with = "kubeconfig")]
    columns: Vec<ColumnChoice>,
    /// With files only: the date of second 0, such as 2027-01-10T08:00:00Z [default: from the input, else 2026-01-01]
    #[arg(long, value_name = "TIME", value_parser = parse_iso_date, requires = "files", conflicts_with = "kubeconfig")]
    now: Option<Time>,
    /// With files only: play them for this long first, such as 2h [default: until the last hero is submitted]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "files", conflicts_with = "kubeconfig")]
    at: Option<Duration>,
    /// How to print the plans
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
}

impl Options {
    /// Manifests without nodes are no cluster by themselves. Files that can't be read are left for playing to report.
    fn is_for_live_cluster(&self) -> bool {
        if self.files.is_empty() || self.kubeconfig.is_some() {
            return true;
        }
        let is_played = !self.nodes.is_empty() || !self.columns.is_empty() || self.now.is_some() || self.at.is_some();
        !is_played && simulator::are_additions(&self.files, self.config.as_deref())
    }
}

struct View {
    /// The date of the cluster's state.
    at: Time,
    is_live: bool,
    previews: Vec<HeroPreview>,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let config = Config::load(options.config.as_deref())?;
    let is_live = options.is_for_live_cluster();
    let (mut scheduler, at) = if is_live { read_cluster(options, config)? } else { play_files(options, config)? };
    let mut previews = preview_heroes(&mut scheduler);
    if let Some(name) = &options.policy {
        if previews.iter().all(|hero_preview| hero_preview.policy != *name) {
            return Err(unknown_policy(name, &previews).into());
        }
        previews.retain(|hero_preview| hero_preview.policy == *name);
    }
    let view = View { at, is_live, previews };
    print_with(|out| match options.output {
        Format::Table => table::write(out, &view),
        Format::Json => json::write(out, &view),
    })
}

fn read_cluster(options: &Options, config: Config) -> Result<(Scheduler, Time), Failure> {
    let now = look::now();
    let mut objects = simulator::proposed_objects(&options.files, options.config.as_deref(), now)?;
    if let Some(scheduler) = config.scheduler_names.first() {
        for object in objects.iter_mut() {
            proposed::hand_to(scheduler, object);
        }
    }
    let overlay = objects.into_iter().collect();
    block_on(async {
        let client = Client::new(options.kubeconfig.as_deref()).await?;
        Ok((look::take(&client, config, now, overlay, "all that `tutti run` does").await?, now))
    })
}

fn play_files(options: &Options, config: Config) -> Result<(Scheduler, Time), InputError> {
    let inputs = Inputs {
        gpus_per_pod: None,
        files: options.files.clone(),
        nodes: options.nodes.clone(),
        now: options.now,
        declare_runtimes: false,
        columns: options.columns.clone(),
    };
    simulator::rehearse(&inputs, config, options.config.as_deref(), options.at)
}

fn unknown_policy(name: &Name, previews: &[HeroPreview]) -> InputError {
    let mut names: Vec<_> =
        previews.iter().take(POLICIES_NAMED).map(|hero_preview| hero_preview.policy.as_str()).collect();
    names.extend((previews.len() > POLICIES_NAMED).then_some("…"));
    let others =
        if names.is_empty() { ", nor any other".into() } else { format!("; name one of {}", names.join(", ")) };
    InputError::new(Path::new("--policy"), format!("there is no HeroPolicy {name}{others}"))
}
