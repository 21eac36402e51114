//! A hero's annotation and taint on a node.

use serde_json::json;

use crate::api::{HOLD, HOLD_TAINT, Kind, ObjectKey, hold_text};
use crate::client::{Client, Verb, Write};
use crate::model::{Name, NodeHold};
use crate::scheduler::Outcome;

/// A patch replaces all of a node's taints, so it is made from a fresh read, and applies only to that version.
pub async fn set_hold(client: &Client, name: &Name, hold: Option<&NodeHold>) -> Outcome {
    let path = Kind::Node.object_path(&ObjectKey::global(name));
    let node = match client.read(&path).await {
        Ok(node) => node,
        Err(outcome) => return outcome,
    };
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    taints.retain(|taint| taint["key"] != HOLD_TAINT);
    let plan = hold.filter(|own| own.is_tainted).map(|own| &own.plan);
    taints.extend(plan.map(|plan| json!({"key": HOLD_TAINT, "value": plan, "effect": "NoSchedule"})));
    let metadata =
        json!({"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {HOLD: hold.map(hold_text)}});
    let body = json!({"metadata": metadata, "spec": {"taints": taints}});
    client.write(&Write { verb: Verb::MergePatch, path, body }).await
}
