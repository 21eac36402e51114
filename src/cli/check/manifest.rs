//! Small readers of whole objects, for what Tutti's slim views leave out.

use serde_json::Value;

use crate::api::ObjectKey;
use crate::api::json::{elements, text};

pub fn key_of(manifest: &Value) -> ObjectKey {
    let metadata = &manifest["metadata"];
    ObjectKey { namespace: text(&metadata["namespace"]).into(), name: text(&metadata["name"]).into() }
}

/// Whether it has this label or annotation.
pub fn carries(metadata: &Value, key: &str) -> bool {
    ["labels", "annotations"].iter().any(|map| !text(&metadata[map][key]).is_empty())
}

pub fn has_condition(manifest: &Value, types: &[&str]) -> bool {
    let holds = |condition: &Value| condition["status"] == "True" && types.contains(&text(&condition["type"]));
    elements(&manifest["status"]["conditions"]).iter().any(holds)
}

/// Whether a pod, a workload or a PodGroup will never need a scheduler again.
pub fn is_over(manifest: &Value) -> bool {
    ["Succeeded", "Failed", "Completed", "Finished"].contains(&text(&manifest["status"]["phase"]))
        || has_condition(manifest, &["Complete", "Completed", "Succeeded", "Failed"])
        || !manifest["metadata"]["deletionTimestamp"].is_null()
}

/// The containers of a Deployment that has any replicas.
pub fn running_containers(deployment: &Value) -> &[Value] {
    let spec = &deployment["spec"];
    if spec["replicas"] == 0 { &[] } else { elements(&spec["template"]["spec"]["containers"]) }
}

/// Without its registry, tag and digest.
pub fn image_name(container: &Value) -> &str {
    let last = text(&container["image"]).rsplit('/').next().unwrap_or_default();
    last.split([':', '@']).next().unwrap_or_default()
}
