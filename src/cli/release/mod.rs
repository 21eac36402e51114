//! `tutti release`: undoes Tutti's taints and suspensions.

mod nodes;
mod retry;
mod workloads;

use std::path::PathBuf;

use super::identity::dns_label;
use crate::client::Client;
use crate::command::{Failure, block_on, look};

#[derive(clap::Args)]
pub struct Options {
    /// The cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Resume only this namespace's workloads, and leave the nodes alone. It may be given several times.
    #[arg(short, long = "namespace", value_name = "NS", value_parser = dns_label)]
    namespaces: Vec<String>,
    /// Also release the nodes of live plans, and resume what has used up its running time, as when uninstalling
    #[arg(long)]
    all: bool,
    /// Say what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    block_on(async {
        let client = Client::new(options.kubeconfig.as_deref()).await?;
        look::reach(&client).await?;
        let nodes = if options.namespaces.is_empty() { nodes::release_all(&client, options).await } else { Ok(()) };
        match (nodes, workloads::resume_all(&client, options).await) {
            (Err(first), Err(second)) => Err(Failure::Other(format!("{first}\ntutti: {second}"))),
            (nodes, workloads) => nodes.and(workloads),
        }
    })
}

fn first_of(failures: &[String], in_words: fn(usize) -> String) -> Result<(), Failure> {
    let Some(first) = failures.first() else { return Ok(()) };
    Err(Failure::Other(format!("can't release {}, of which the first is {first}", in_words(failures.len()))))
}
