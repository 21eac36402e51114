//! `tutti-sim snapshot`: saves what the scheduler goes by in a live cluster, and nothing else.

#[cfg(test)]
mod tests;

use std::path::PathBuf;

use serde_json::Value;

use super::input::{RUNTIME_KINDS, SNAPSHOT_KIND, SNAPSHOT_VERSION, is_service};
use super::output::say;
use crate::api::{GangGrouping, Kind, Store, decode, pruning};
use crate::client::Client;
use crate::command::{Failure, block_on, look, print};
use crate::model::{count_of, format_time};
use crate::watch::{each_manifest, is_withheld};

#[derive(clap::Args)]
pub struct Options {
    /// Where to write it [default: standard output]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// The cluster to read [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Leave out jobs and heroes' plans, to play a trace on the nodes and queues; DaemonSets and other services stay
    #[arg(long)]
    idle: bool,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    // The file is touched only once all is read, so a failure leaves an earlier snapshot as it is.
    let objects = block_on(async { read(&Client::new(options.kubeconfig.as_deref()).await?, options.idle).await })?;
    let text = format!(
        "{{\"apiVersion\":\"{SNAPSHOT_VERSION}\",\"kind\":\"{SNAPSHOT_KIND}\",\"takenAt\":\"{}\",\"items\":[\n{}\n]}}\n",
        format_time(look::now()),
        objects.join(",\n")
    );
    match options.file.as_ref().filter(|file| file.as_os_str() != "-") {
        Some(file) => {
            let name = file.display();
            std::fs::write(file, text).map_err(|error| Failure::Other(format!("can't write {name}: {error}")))?;
            say("note", &format!("saved {} in {name}", count_of(objects.len() as u64, "object", "objects")));
            Ok(())
        }
        None => print(text.as_bytes()),
    }
}

/// Each object as a line of JSON. Pods come first, so that their nodes and owners, which are older, are there too.
async fn read(client: &Client, is_idle: bool) -> Result<Vec<String>, Failure> {
    look::reach(client).await?;
    let mut lines = Vec::new();
    for &kind in Kind::ALL {
        let keep = pruning::of(kind);
        let paths = kind.collection_paths().collect();
        let save = |object| {
            let object = Some(keep.manifest(object, kind.api_version(), kind.name()));
            lines.extend(
                if is_idle { object.and_then(|object| at_rest(kind, object)) } else { object }
                    .map(|object| object.to_string()),
            );
        };
        let refuse = |error| look::unlisted(client, kind.resource().1, &error, "all that `tutti run` does");
        match each_manifest(client, paths, save).await {
            Err(error) if is_withheld(kind, &error) => {
                let outcome = if kind.is_of_devices() || kind.is_of_provisioning() {
                    "The snapshot lacks them"
                } else {
                    "Their pods are saved as they are"
                };
                say("warning", &format!("can't list {}: {error}. {outcome}.", kind.resource().1));
            }
            listed => listed.map_err(refuse)?,
        }
    }
    for name in RUNTIME_KINDS {
        let version = Kind::TrainJob.api_version();
        let plural = name.to_lowercase() + "s";
        let save = |object| lines.push(pruning::RUNTIME.manifest(object, version, name).to_string());
        let listed = each_manifest(client, vec![format!("/apis/{version}/{plural}")], save).await;
        if let Err(error) = listed {
            say(
                "warning",
                &format!("can't list {plural}: {error}. Only TrainJobs that you add to the snapshot need them."),
            );
        }
    }
    Ok(lines)
}

/// What is left of the object when all work has ended.
fn at_rest(kind: Kind, mut object: Value) -> Option<Value> {
    match kind {
        _ if kind.grouping() == Some(GangGrouping::Replicas) => Some(object),
        _ if matches!(kind.store(), Store::Workloads(_) | Store::PodGroups) => None,
        Kind::Pod => decode(kind, &object.to_string()).is_ok_and(|pod| is_service(&pod, &object)).then_some(object),
        Kind::HeroPolicy => {
            object.as_object_mut()?.remove("status");
            Some(object)
        }
        _ => Some(object),
    }
}
