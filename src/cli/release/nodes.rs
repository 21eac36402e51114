//! Takes the holds that belong to no plan off their nodes.

use std::collections::BTreeSet;

use super::retry::{persist, side_by_side};
use super::{Options, first_of};
use crate::api::{Body, Kind, Object, ObjectKey, decode_manifest};
use crate::binder::hold_patch;
use crate::client::Client;
use crate::command::{Failure, look, print};
use crate::model::{Name, count_of, natural_order, printable};
use crate::scheduler::Outcome;

const RIGHTS: &str = "nodes and heropolicies";

#[derive(Clone)]
struct HeldNode {
    name: Name,
    /// Empty if the hold can't be read.
    plan: Name,
    /// It is only protected from scale-down, for an ordinary gang. A scheduler that still needs it marks it again.
    is_reserved: bool,
}

pub async fn release_all(client: &Client, options: &Options) -> Result<(), Failure> {
    // A plan is published before its nodes are held, so in this order a new one is never taken for stale.
    let held = held_nodes(client).await?;
    let plans = if options.all { BTreeSet::new() } else { live_plans(client).await? };
    let (kept, stale): (Vec<_>, Vec<_>) = held.into_iter().partition(|node| plans.contains(&node.plan));

    let mut released = 0;
    let mut failures = Vec::new();
    let dry_run = options.dry_run;
    let work = |node: HeldNode| {
        let client = client.clone();
        async move { if dry_run { Ok(true) } else { persist(|| release(&client, &node)).await } }
    };
    side_by_side(&stale, work, |node, result| match result {
        Ok(was_released) => {
            released += u32::from(was_released);
            print(line(node, was_released, dry_run).as_bytes())
        }
        Err(problem) => {
            failures.push(format!("{}: {problem}", printable(&node.name)));
            Ok(())
        }
    })
    .await?;
    print(summary(released, stale.len(), kept.len(), dry_run).as_bytes())?;
    first_of(&failures, nodes)
}

fn held_node(object: Object) -> Option<HeldNode> {
    let Body::Node(node) = object.body else { return None };
    let plan = node.hold.as_ref().map(|hold| hold.plan.clone());
    let is_reserved = plan.is_none() && node.protection.is_some();
    (plan.is_some() || is_reserved).then(|| HeldNode {
        name: object.meta.key.name,
        plan: plan.unwrap_or_default(),
        is_reserved,
    })
}

async fn held_nodes(client: &Client) -> Result<Vec<HeldNode>, Failure> {
    let mut held = Vec::new();
    look::list(client, &[Kind::Node], RIGHTS, |object| held.extend(held_node(object))).await?;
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
    look::list(client, &[Kind::HeroPolicy], RIGHTS, note).await?;
    Ok(plans)
}

/// Says whether the node is free now. It is not if another plan has taken it since the list.
async fn release(client: &Client, node: &HeldNode) -> Result<bool, Outcome> {
    let fresh = match client.read(&Kind::Node.object_path(&ObjectKey::global(&node.name))).await {
        // The node is gone.
        Err(Outcome::Stale) => return Ok(true),
        fresh => fresh?,
    };
    let object = decode_manifest(Kind::Node, &fresh).map_err(|error| Outcome::Refused(error.to_string()))?;
    match held_node(object) {
        None => Ok(true),
        Some(now) if now.plan != node.plan => Ok(false),
        Some(_) => match client.write(&hold_patch(&node.name, &fresh, None, false)).await {
            Outcome::Done => Ok(true),
            outcome => Err(outcome),
        },
    }
}

fn line(HeldNode { name, plan, is_reserved }: &HeldNode, was_released: bool, dry_run: bool) -> String {
    let plan = match plan.as_str() {
        "" if *is_reserved => "a reservation".into(),
        "" => "a hold that names no plan".into(),
        plan => format!("plan {}", printable(plan)),
    };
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
