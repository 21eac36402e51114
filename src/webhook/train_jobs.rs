//! TrainJobs. Their pod templates are in their runtime, so the webhook has the JobSet labelled, and names that.

use serde_json::{Value, json};

use super::claims::{Pods, QUEUE, QUEUED_ABOVE};
use super::json_patch::add;
use super::mutation::{controller, suspend};
use crate::api::Kind;
use crate::api::json::elements;
use crate::model::Name;

/// Owns Tutti's entry in a TrainJob's `runtimePatches`.
pub const MANAGER: &str = "scheduling.tutti.dev/webhook";
pub const CLAIM_POLICIES: &str = "volumeClaimPolicies";

pub fn at_creation(object: &Value, names: &[Name]) -> Vec<Value> {
    let sets = runtime_patches(object).iter().map(|entry| &entry["trainingRuntimeSpec"]["template"]);
    if !QUEUE.is_on(object) || sets.flat_map(|set| Pods::of(Kind::JobSet, set)).any(|pods| pods.name_another(names)) {
        return Vec::new();
    }
    let labels = json!({QUEUED_ABOVE.key: "true"});
    let entry = json!({"manager": MANAGER, "trainingRuntimeSpec": {"template": {"metadata": {"labels": labels}}}});
    // Only its runtime knows how many pods it has.
    let suspension = if controller(object).is_none() { suspend(Kind::TrainJob, object) } else { Vec::new() };
    add_runtime_patch(object, &entry).into_iter().chain(suspension).collect()
}

pub fn at_update(object: &Value, old: &Value) -> Vec<Value> {
    let entry = own_runtime_patch(old).filter(|_| QUEUE.is_on(object));
    entry.and_then(|entry| add_runtime_patch(object, entry)).into_iter().collect()
}

/// JobSet fills in this immutable list only at creation, and Trainer applies it again without that. So the JobSet of a
/// torchtune TrainJob could be neither suspended nor resumed.
pub fn keep_claim_policies(set: &Value, old: &Value, names: &[Name]) -> Option<Value> {
    let policies = old["spec"].get(CLAIM_POLICIES).filter(|policies| **policies != set["spec"][CLAIM_POLICIES])?;
    let is_trainers = elements(&set["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "TrainJob");
    let is_tuttis = Pods::of(Kind::JobSet, old).iter().any(|pods| pods.are_tuttis(names));
    (is_trainers && is_tuttis).then(|| add(&format!("/spec/{CLAIM_POLICIES}"), policies.clone()))
}

fn runtime_patches(train_job: &Value) -> &[Value] {
    elements(&train_job["spec"]["runtimePatches"])
}

fn own_runtime_patch(train_job: &Value) -> Option<&Value> {
    runtime_patches(train_job).iter().find(|entry| entry["manager"] == MANAGER)
}

fn add_runtime_patch(train_job: &Value, entry: &Value) -> Option<Value> {
    own_runtime_patch(train_job).is_none().then(|| {
        if train_job["spec"]["runtimePatches"].is_array() {
            add("/spec/runtimePatches/-", entry.clone())
        } else {
            add("/spec/runtimePatches", json!([entry]))
        }
    })
}
