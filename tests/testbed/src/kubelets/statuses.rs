//! What a kubelet says of a pod, as strategic merge patches of its status. `tests/nodes` compares them with real ones.

use serde_json::{Value, json};

use crate::{Pod, elements};

fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

pub(super) fn running(pod: &Pod) -> Value {
    json!({
        "phase": "Running",
        "startTime": now(),
        "conditions": readiness("True", None),
        "containerStatuses": containers(pod, json!({"running": {"startedAt": now()}})),
    })
}

/// Its containers have exited, and its phase doesn't say so yet.
pub(super) fn exited(pod: &Pod, exit_code: u8) -> Value {
    let reason = if exit_code == 0 { "Completed" } else { "Error" };
    let started_at = &pod.0["status"]["startTime"];
    let state = json!({"exitCode": exit_code, "reason": reason, "startedAt": started_at, "finishedAt": now()});
    json!({
        "conditions": readiness("False", Some(if exit_code == 0 { "PodCompleted" } else { "PodFailed" })),
        "containerStatuses": containers(pod, json!({"terminated": state})),
    })
}

/// The same whether its programs ended by themselves or on SIGTERM.
pub(super) fn ended(pod: &Pod, exit_code: u8) -> Value {
    let mut status = exited(pod, exit_code);
    status["phase"] = if exit_code == 0 { "Succeeded" } else { "Failed" }.into();
    status
}

pub(super) fn never_started(pod: &Pod) -> Value {
    let state = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}});
    json!({
        "phase": "Failed",
        "conditions": readiness("False", Some("ContainersNotReady")),
        "containerStatuses": containers(pod, state),
    })
}

fn readiness(status: &str, reason: Option<&str>) -> Value {
    let condition = |kind| json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": now()});
    json!([condition("ContainersReady"), condition("Ready")])
}

fn containers(pod: &Pod, state: Value) -> Value {
    let is_running = state["running"].is_object();
    let status = |container: &Value| {
        json!({
            "name": container["name"],
            "image": container["image"],
            "ready": is_running,
            "started": is_running,
            "resources": container["resources"],
            "restartCount": 0,
            "state": state,
        })
    };
    elements(&pod.0["spec"]["containers"]).iter().map(status).collect()
}
