//! A hero's annotation and taint on a node, and the marks that keep autoscalers from removing one.

use serde_json::{Value, json};

use super::Api;
use crate::api::json::text;
use crate::api::{HOLD, HOLD_TAINT, Kind, ObjectKey, PROTECTED, SCALE_DOWN_MARKS, hold_text, is_hold_taint};
use crate::model::{Name, NodeHold};
use crate::request::{Verb, Write};
use crate::scheduler::Outcome;

pub async fn set_hold(client: &impl Api, name: &Name, hold: Option<&NodeHold>, is_protected: bool) -> Outcome {
    match client.read(&path(name)).await {
        Ok(node) => client.write(&hold_patch(name, &node, hold, is_protected)).await,
        Err(outcome) => outcome,
    }
}

/// A patch replaces all of a node's taints, so it is made from a fresh read, and applies only to that version.
pub fn hold_patch(name: &Name, node: &Value, hold: Option<&NodeHold>, is_protected: bool) -> Write {
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    taints.retain(|taint| !is_hold_taint(text(&taint["key"])));
    let plan = hold.filter(|node_hold| node_hold.is_tainted).map(|node_hold| &node_hold.plan);
    taints.extend(plan.map(|plan| json!({"key": HOLD_TAINT, "value": plan, "effect": "NoSchedule"})));
    let mut annotations = protection(&node["metadata"]["annotations"], is_protected);
    annotations[HOLD] = json!(hold.map(hold_text));
    let metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"], "annotations": annotations});
    let body = json!({"metadata": metadata, "spec": {"taints": taints}});
    Write { verb: Verb::MergePatch, path: path(name), body }
}

/// A mark that was there before, or whose value someone has changed, is an administrator's.
fn protection(present: &Value, is_protected: bool) -> Value {
    let is_own = |mark: &str| present[mark] == "true" && text(&present[PROTECTED]).split(',').any(|own| own == mark);
    let own: Vec<&str> = SCALE_DOWN_MARKS.into_iter().filter(|mark| present[mark].is_null() || is_own(mark)).collect();
    let marks = own.iter().map(|&mark| (mark, json!(is_protected.then_some("true"))));
    Value::from_iter(marks.chain([(PROTECTED, json!(is_protected.then(|| own.join(","))))]))
}

fn path(node: &Name) -> String {
    Kind::Node.object_path(&ObjectKey::global(node))
}
