//! Evicting one pod at no cost to its Job.

use serde_json::json;

use super::Api;
use crate::api::{ALONE, EVICTING, FailureTracker, JOB_TRACKING, Kind, Meta};
use crate::model::{EvictionCause, Time, format_time};
use crate::request::{Verb, Write};
use crate::scheduler::{Cause, Outcome};

pub async fn evict(
    client: &impl Api,
    pod: &Meta,
    cause: &Cause,
    tracker: Option<FailureTracker>,
    now: Time,
) -> Outcome {
    let path = Kind::Pod.object_path(&pod.key);
    let delete = Write { verb: Verb::Delete, path: path.clone(), body: json!({"preconditions": {"uid": pod.uid}}) };
    if let Some(tracker) = tracker {
        // A pod that stayed without its finalizer would not be counted when it succeeds.
        let mut dry_run = Write { verb: Verb::Delete, path: path.clone(), body: delete.body.clone() };
        dry_run.body["dryRun"] = json!(["All"]);
        for write in [dry_run, untrack(pod, cause, tracker)] {
            match client.write(&write).await {
                Outcome::Done => {}
                other => return other,
            }
        }
    }
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": if cause.kind == EvictionCause::Preempted { "PreemptionByScheduler" } else { "RollbackByScheduler" },
        "message": cause.message,
        "lastTransitionTime": format_time(now),
    });
    let body = json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}});
    match client.write(&Write { verb: Verb::StrategicPatch, path: format!("{path}/status"), body }).await {
        busy @ Outcome::Unavailable(_) => busy,
        // The room matters more than the condition.
        _ => client.write(&delete).await,
    }
}

/// What its controller does to the pods that it removes itself. It names the version, since the pod may just have
/// succeeded. With the annotation, a new scheduler finishes the eviction.
fn untrack(pod: &Meta, cause: &Cause, tracker: FailureTracker) -> Write {
    let mut metadata = json!({
        "uid": pod.uid,
        "resourceVersion": pod.version,
        "annotations": {EVICTING: format!("{}{ALONE}", cause.kind)},
    });
    match tracker {
        FailureTracker::JobController => metadata["$deleteFromPrimitiveList/finalizers"] = json!([JOB_TRACKING]),
        FailureTracker::Volcano => metadata["annotations"]["volcano.sh/controller-out-of-sync"] = "true".into(),
    }
    Write { verb: Verb::StrategicPatch, path: Kind::Pod.object_path(&pod.key), body: json!({"metadata": metadata}) }
}
