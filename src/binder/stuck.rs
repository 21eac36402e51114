//! Removes a pod whose kubelet can't confirm that it has stopped.

use serde_json::json;

use super::Api;
use crate::api::{Kind, Meta};
use crate::model::{Time, format_time};
use crate::request::{Verb, Write};
use crate::scheduler::Outcome;

/// It applies only to this version of the pod.
fn forced_deletion(pod: &Meta) -> Write {
    let body = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid, "resourceVersion": pod.version}});
    Write { verb: Verb::Delete, path: Kind::Pod.object_path(&pod.key), body }
}

/// A Job's finalizer keeps the deleted pod, and with `podReplacementPolicy: Failed` the Job waits for it to end.
fn lost_pod_status(pod: &Meta, now: Time) -> Write {
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "DeletionByScheduler",
        "message": "The pod was stuck on a failed node.",
        "lastTransitionTime": format_time(now),
    });
    let body = json!({"metadata": {"uid": pod.uid}, "status": {"phase": "Failed", "conditions": [condition]}});
    Write { verb: Verb::StrategicPatch, path: format!("{}/status", Kind::Pod.object_path(&pod.key)), body }
}

/// The deletion comes first: an operator that would give up on a failed pod then sees only a missing one, and a crash
/// between the two writes leaves a pod that is still stuck, and is tried again.
pub async fn force_delete(client: &impl Api, pod: &Meta, now: Time) -> Outcome {
    let deletion = client.write(&forced_deletion(pod)).await;
    if deletion != Outcome::Done {
        return deletion;
    }
    match client.write(&lost_pod_status(pod, now)).await {
        // It had no finalizer, and is gone.
        Outcome::Stale => Outcome::Done,
        outcome => outcome,
    }
}
