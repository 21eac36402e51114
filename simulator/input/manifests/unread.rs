//! Objects of kinds that the simulator doesn't read.

use std::path::Path;

use serde_json::Value;

use super::{TypeMeta, annotations};
use crate::api::{FieldError, Kind, QUEUE_LABEL};
use crate::files::InputError;
use crate::simulator::input::Remarks;

/// Workloads that need not have a pod template of their own.
const WORKLOADS: &[&str] = &["Workflow", "WorkflowTemplate", "JobFlow", "PipelineRun"];

/// Warns of an object without which the results may mislead, and counts any other.
pub fn remark(
    file: &Path,
    other_type_meta: &TypeMeta,
    manifest: &Value,
    remarks: &mut Remarks,
) -> Result<(), FieldError> {
    let api_version = other_type_meta.api_version.as_str();
    let kind = other_type_meta.kind.as_str();
    let bare = kind.trim_matches(|c: char| !c.is_alphanumeric());
    let namesake = Kind::ALL.iter().find(|known| known.name().eq_ignore_ascii_case(bare));
    if let Some(known) = namesake.filter(|known| known.name() != kind) {
        return Err(FieldError::at("kind")(format!("{kind:?} is not a kind; write {}", known.name())));
    }
    if kind.contains(|c: char| c.is_alphabetic() && !c.is_ascii()) {
        return Err(FieldError::at("kind")(format!("{kind:?} is not a kind, since those have only ASCII letters")));
    }
    let is_queued = manifest["metadata"]["labels"][QUEUE_LABEL].is_string();
    let problem = if kind == "SchedulerConfiguration" {
        "is not in effect; give it with --config".into()
    } else if kind == "Workload" && api_version.starts_with("scheduling.k8s.io/") {
        // It is only a template for PodGroups.
        remarks.skip(kind);
        return Ok(());
    } else if let Some(known) = namesake.filter(|known| **known != Kind::NativeWorkload) {
        format!("is left out: {api_version} {kind} is not read, only {} {}", known.api_version(), known.name())
    } else if WORKLOADS.contains(&kind)
        || has_pod_template(&manifest["spec"])
        || annotations::are_on(manifest)
        || is_queued && manifest["spec"].is_object()
    {
        "is left out: this kind is not simulated, so only those of its Jobs and pods that are in the input count".into()
    } else {
        remarks.skip(kind);
        return Ok(());
    };
    let name = manifest["metadata"]["name"].as_str().map(|name| format!(" {name}")).unwrap_or_default();
    remarks.warn(&format!("{api_version} {kind}"), || InputError::new(file, format!("{kind}{name} {problem}")));
    Ok(())
}

/// `helm template` prints this before a chart that it has pulled from a registry.
pub fn is_helm_notice(document: &Value) -> bool {
    document
        .as_object()
        .is_some_and(|fields| fields.len() == 2 && fields.contains_key("Pulled") && fields.contains_key("Digest"))
}

fn has_pod_template(value: &Value) -> bool {
    match value {
        Value::Object(fields) => value["containers"].is_array() || fields.values().any(has_pod_template),
        Value::Array(items) => items.iter().any(has_pod_template),
        _ => false,
    }
}
