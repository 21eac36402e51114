//! `tutti release`: takes the holds that belong to no plan off their nodes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Failure, block_on, print, snapshot};
use crate::api::{Body, Kind, Object, ObjectKey, decode_manifest};
use crate::binder::hold_patch;
use crate::client::Client;
use crate::model::{Name, count_of, natural_order, printable};
use crate::scheduler::{Outcome, backoff};

const RIGHTS: &str = "nodes and heropolicies";
const NODES_AT_ONCE: usize = 16;
const TRIES: u32 = 6;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// The cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Release the nodes of live plans too, as when uninstalling. A running Tutti puts those holds back.
    #[arg(long)]
    all: bool,
    /// Say which nodes would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone)]
struct HeldNode {
    name: Name,
    /// Empty if the hold can't be read.
    plan: Name,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    block_on(async {
        let client = Client::new(options.kubeconfig.as_deref()).await?;
        // A plan is published before its nodes are held, so in this order a new one is never taken for stale.
        let held = held_nodes(&client).await?;
        let plans = if options.all { BTreeSet::new() } else { live_plans(&client).await? };
        let (kept, stale): (Vec<_>, Vec<_>) = held.into_iter().partition(|node| plans.contains(&node.plan));
        let (mut released, mut failures) = (0, Vec::new());
        for batch in stale.chunks(NODES_AT_ONCE) {
            let results = if options.dry_run { vec![Ok(true); batch.len()] } else { release_all(&client, batch).await };
            for (node, result) in batch.iter().zip(results) {
                match result {
                    Ok(was_released) => {
                        released += u32::from(was_released);
                        print(line(node, was_released, options.dry_run).as_bytes())?;
                    }
                    Err(problem) => failures.push(format!("{}: {problem}", printable(&node.name))),
                }
            }
        }
        print(summary(released, stale.len(), kept.len(), options.dry_run).as_bytes())?;
        let Some(first) = failures.first() else { return Ok(()) };
        Err(Failure::Other(format!("can't release {}, of which the first is {first}", nodes(failures.len()))))
    })
}

fn held_node(object: Object) -> Option<HeldNode> {
    let Body::Node(node) = object.body else { return None };
    Some(HeldNode { name: object.meta.key.name, plan: node.hold.as_ref()?.plan.clone() })
}

async fn held_nodes(client: &Client) -> Result<Vec<HeldNode>, Failure> {
    let mut held = Vec::new();
    snapshot::list(client, &[Kind::Node], RIGHTS, |object| held.extend(held_node(object))).await?;
    held.sort_by(|a, b| natural_order(&a.name, &b.name));
    Ok(held)
}

async fn live_plans(client: &Client) -> Result<BTreeSet<Name>, Failure> {
    let mut plans = BTreeSet::new();
    let note = |object: Object| {
        if let Body::HeroPolicy(policy) = object.body {
            plans.extend(policy.status.plan.map(|plan| plan.id).filter(|id| !id.is_empty()));
        }
    };
    snapshot::list(client, &[Kind::HeroPolicy], RIGHTS, note).await?;
    Ok(plans)
}

/// The results are in the nodes' order.
async fn release_all(client: &Client, batch: &[HeldNode]) -> Vec<Result<bool, String>> {
    let task = |(place, node): (usize, &HeldNode)| {
        let (client, node) = (client.clone(), node.clone());
        async move { (place, release(&client, &node).await) }
    };
    let mut results = batch.iter().enumerate().map(task).collect::<JoinSet<_>>().join_all().await;
    results.sort();
    results.into_iter().map(|(_, result)| result).collect()
}

/// Says whether the node is free now. It is not if another plan has taken it since the list.
async fn release(client: &Client, node: &HeldNode) -> Result<bool, String> {
    let mut tries = 0;
    loop {
        tries += 1;
        let outcome = match client.read(&Kind::Node.object_path(&ObjectKey::global(&node.name))).await {
            Ok(fresh) => match decode_manifest(Kind::Node, &fresh).map(held_node).map_err(|error| error.to_string())? {
                None => return Ok(true),
                Some(now) if now.plan != node.plan => return Ok(false),
                Some(_) => client.write(&hold_patch(&node.name, &fresh, None)).await,
            },
            // The node is gone.
            Err(Outcome::Stale) => return Ok(true),
            Err(outcome) => outcome,
        };
        let usual_pause = backoff(tries, FIRST_RETRY, SLOWEST_RETRY);
        let (pause, problem) = match outcome {
            Outcome::Done => return Ok(true),
            Outcome::Refused(problem) => return Err(problem),
            Outcome::Stale => (usual_pause, "something else keeps changing it".into()),
            Outcome::Unknown(problem) => (usual_pause, problem),
            Outcome::Unavailable(pause) => (pause, "the API server is too busy, or can't be reached".into()),
        };
        if tries == TRIES {
            return Err(problem);
        }
        sleep(pause).await;
    }
}

fn line(HeldNode { name, plan }: &HeldNode, was_released: bool, dry_run: bool) -> String {
    let plan = if plan.is_empty() { "a hold that names no plan".into() } else { format!("plan {}", printable(plan)) };
    match (was_released, dry_run) {
        (true, false) => format!("{}: released from {plan}\n", printable(name)),
        (true, true) => format!("{}: would be released from {plan}\n", printable(name)),
        (false, _) => format!("{}: left alone, since a new plan has just taken it\n", printable(name)),
    }
}

fn summary(released: u32, stale: usize, kept: usize, dry_run: bool) -> String {
    let done = match (stale, kept) {
        (0, 0) => "No node is held.".into(),
        (0, _) => "No hold is left over.".into(),
        _ if dry_run => format!("{} would be released. Nothing was changed.", nodes(stale)),
        _ => format!("Released {}.", count_of(released, "node", "nodes")),
    };
    match kept {
        0 => format!("{done}\n"),
        _ => format!("{done} A HeroPolicy's plan still holds {}, which only --all releases.\n", nodes(kept)),
    }
}

fn nodes(count: usize) -> String {
    count_of(count as u64, "node", "nodes")
}
