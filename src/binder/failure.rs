//! The status of a pod that Tutti fails.

use serde_json::json;

use crate::api::{Kind, Meta};
use crate::messages::Reason;
use crate::model::{Name, Time, format_time};
use crate::request::{Verb, Write};

/// REANA copies only a container's `waiting.message` into a step's log, and needs the failed pod to have a condition.
/// One container says it, or the log would repeat it. `DisruptionTarget` is left out, so that the Job counts the failure.
pub fn failure_patch(pod: &Meta, container: &Name, reason: &Reason, now: Time) -> Write {
    let code = reason.code.as_str();
    let message = reason.to_string();
    let now = format_time(now);
    let status = json!({
        "phase": "Failed",
        "reason": code,
        "message": message,
        "conditions": [
            {"type": "PodScheduled", "status": "False", "reason": code, "message": message, "lastProbeTime": now},
            // The Job controller's backoff counts from this one.
            {"type": "Ready", "status": "False", "reason": "PodFailed", "lastTransitionTime": now},
        ],
        "containerStatuses": [{
            "name": container,
            "state": {"waiting": {"reason": code, "message": message}},
            "ready": false,
            "restartCount": 0,
            "image": "",
            "imageID": "",
        }],
    });
    // With the version, it can't land on a pod that has been bound meanwhile.
    let body = json!({"metadata": {"uid": pod.uid, "resourceVersion": pod.version}, "status": status});
    Write { verb: Verb::StrategicPatch, path: format!("{}/status", Kind::Pod.object_path(&pod.key)), body }
}
