//! Jobs as REANA writes them.

use serde_json::{Value, json};

use super::{GANG_LABEL, Objects, object};

pub const WORKFLOW_LABEL: &str = "reana-run-job-workflow-uuid";
pub const STEP_QUEUE: &str = "local-queue-job";

/// A step names no scheduler, so it needs the webhook.
pub fn step(name: &str, workflow: &str, resources: Value) -> Objects {
    let template = json!({
        "metadata": {"labels": {WORKFLOW_LABEL: workflow, GANG_LABEL: name}},
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 5,
            "activeDeadlineSeconds": 604_800,
            "containers": [{"name": "job", "image": "analysis", "resources": resources}],
        },
    });
    object("batch/v1", "Job", name).spec(json!({"backoffLimit": 0, "template": template})).in_local_queue(STEP_QUEUE)
}
