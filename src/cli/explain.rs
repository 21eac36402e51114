//! `tutti explain`: reads the workload's namespace, and then as much of the cluster as the caller may. It only reads.

use std::io::Write;
use std::path::PathBuf;

use http::StatusCode;

use super::caller::{KubectlOptions, WorkloadArgument};
use super::format::write_json;
use crate::api::Kind;
use crate::api::json::elements;
use crate::client::{Client, RequestError};
use crate::command::{Failure, block_on, look, print_with};
use crate::config::Config;
use crate::explain::{Answer, Event, Namespace, Target, kinds};
use crate::watch::each_manifest;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    named: WorkloadArgument,
    #[command(flatten)]
    caller: KubectlOptions,
    /// The SchedulerConfiguration that Tutti runs with, for the trials on the whole cluster
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Style,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Style {
    Text,
    Json,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let target = options.named.target()?;
    let config = Config::load(options.config.as_deref())?;
    let answer = block_on(async {
        let (client, name) = options.caller.connect().await?;
        let namespace = read_namespace(&client, &name, Some(&target), &config).await?;
        let Some(mut answer) = namespace.answer(&target, look::now()) else {
            return Err(
                forbidden(&target, &name, &namespace).unwrap_or_else(|| options.named.not_found(&target, &name))
            );
        };
        if answer.wants_cluster() {
            add_cluster(&client, &mut answer, &config).await?;
        } else if answer.wants_nodes() {
            add_nodes(&client, &mut answer).await?;
        }
        Ok(answer)
    })?;
    print_with(|out| match options.output {
        Style::Text => out.write_all(answer.to_text().as_bytes()),
        Style::Json => write_json(out, &answer.to_json()),
    })
}

fn forbidden(target: &Target, name: &str, namespace: &Namespace) -> Option<Failure> {
    let plural = target.kinds.iter().find(|kind| namespace.forbidden.contains(kind))?.resource().1;
    Some(Failure::Other(format!(
        "you may not list {plural} in namespace {name}. Name another namespace with -n, or one of the workload's pods."
    )))
}

fn is_forbidden(error: &RequestError) -> bool {
    error.status() == Some(StatusCode::FORBIDDEN)
}

/// With the Events about the target, or about all.
pub(super) async fn read_namespace(
    client: &Client,
    name: &str,
    target: Option<&Target>,
    config: &Config,
) -> Result<Namespace, Failure> {
    let mut namespace = Namespace::new(name, config);
    let unlisted = |plural, error| look::unlisted(client, plural, &error, plural);
    for kind in kinds() {
        let paths = kind.collection_paths_in(name).collect();
        match each_manifest(client, paths, |manifest| namespace.add(kind, &manifest)).await {
            Err(error) if is_forbidden(&error) => namespace.forbidden.push(kind),
            listed => listed.map_err(|error| unlisted(kind.resource().1, error))?,
        }
    }
    match look::events_about(client, name, namespace.settle(target).as_deref(), Some("tutti")).await {
        Ok(list) => {
            elements(&list["items"]).iter().filter_map(Event::read).for_each(|event| namespace.add_event(event))
        }
        Err(error) if is_forbidden(&error) => namespace.are_events_forbidden = true,
        Err(error) => return Err(unlisted("events", error)),
    }
    Ok(namespace)
}

/// Who may not list nodes still learns which pods are not Ready.
async fn add_nodes(client: &Client, answer: &mut Answer) -> Result<(), Failure> {
    let mut nodes = Vec::new();
    match look::try_list(client, &[Kind::Node], |node| nodes.push(node)).await {
        Ok(()) => answer.add_nodes(&nodes),
        Err((_, error)) if is_forbidden(&error) => {}
        Err((path, error)) => return Err(look::unlisted(client, &path, &error, "")),
    }
    Ok(())
}

async fn add_cluster(client: &Client, answer: &mut Answer, config: &Config) -> Result<(), Failure> {
    // Most callers are turned away here, and cost the API server one small request.
    if look::get(client, "/api/v1/nodes?limit=1").await.is_err_and(|error| is_forbidden(&error)) {
        answer.do_without_cluster("nodes");
        return Ok(());
    }
    let mut objects = Vec::new();
    match look::try_list(client, Kind::ALL, |object| objects.push(object)).await {
        Ok(()) => answer.add_cluster(objects, config),
        Err((path, error)) if is_forbidden(&error) => {
            answer.do_without_cluster(&format!("{} across the cluster", path.rsplit('/').next().unwrap_or(&path)))
        }
        Err((path, error)) => return Err(look::unlisted(client, &path, &error, "")),
    }
    Ok(())
}
