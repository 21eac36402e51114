//! A hero's annotation and taint on a node.

use serde_json::{Value, json};

use super::Api;
use crate::api::{HOLD, HOLD_TAINT, Kind, ObjectKey, hold_text};
use crate::model::{Name, NodeHold};
use crate::request::{Verb, Write};
use crate::scheduler::Outcome;

pub async fn set_hold(client: &impl Api, name: &Name, hold: Option<&NodeHold>) -> Outcome {
    match client.read(&path(name)).await {
        Ok(node) => client.write(&hold_patch(name, &node, hold)).await,
        Err(outcome) => outcome,
    }
}

/// A patch replaces all of a node's taints, so it is made from a fresh read, and applies only to that version.
pub fn hold_patch(name: &Name, node: &Value, hold: Option<&NodeHold>) -> Write {
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    taints.retain(|taint| taint["key"] != HOLD_TAINT);
    let plan = hold.filter(|node_hold| node_hold.is_tainted).map(|node_hold| &node_hold.plan);
    taints.extend(plan.map(|plan| json!({"key": HOLD_TAINT, "value": plan, "effect": "NoSchedule"})));
    let metadata =
        json!({"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {HOLD: hold.map(hold_text)}});
    let body = json!({"metadata": metadata, "spec": {"taints": taints}});
    Write { verb: Verb::MergePatch, path: path(name), body }
}

fn path(node: &Name) -> String {
    Kind::Node.object_path(&ObjectKey::global(node))
}
