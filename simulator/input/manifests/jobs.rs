//! The fields of a Job that its controller reads and the scheduler doesn't.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::json::set_field;
use crate::api::{Body, COMPLETION_INDEX, FieldError, Kind, Meta, Phase, decode_manifest, from_value};
use crate::simulator::scenario::{Defaulting, JobPlan, PodPlan};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    completion_mode: CompletionMode,
    pod_replacement_policy: Option<ReplacementPolicy>,
    pod_failure_policy: Option<Value>,
}

#[derive(Default, PartialEq, Deserialize)]
enum CompletionMode {
    #[default]
    NonIndexed,
    Indexed,
}

#[derive(PartialEq, Deserialize)]
enum ReplacementPolicy {
    TerminatingOrFailed,
    Failed,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    completed_indexes: String,
    failed_indexes: String,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

/// Plans a Job and the pods of it that the input has, each with the index that it states.
pub fn plan(
    meta: Meta,
    manifest: &Value,
    defaulting: Defaulting,
    pods: Vec<(PodPlan, Option<u32>)>,
) -> Result<JobPlan, FieldError> {
    let Wire { spec, status } = from_value(manifest)?;
    let Body::Workload(mut job) = decode_manifest(Kind::Job, manifest)?.body else {
        unreachable!("an object is decoded as the kind that was asked for")
    };
    let indexed = spec.completion_mode == CompletionMode::Indexed;
    if indexed && job.pods().completions.is_none() {
        return Err(FieldError::at("spec.completions")("is needed with completionMode: Indexed".into()));
    }
    let has_succeeded = |pod: &PodPlan| pod.as_written().phase == Phase::Succeeded;
    let succeeded = pods.iter().filter(|(pod, _)| has_succeeded(pod)).count() as u32;
    job.change_pods(|pods| pods.succeeded = pods.succeeded.max(succeeded));

    let mut taken: Vec<_> = ranges(&status.completed_indexes).chain(ranges(&status.failed_indexes)).collect();
    let pods = pods.into_iter().zip(0..).map(|((pod, stated), place)| {
        let index = stated.unwrap_or(place);
        let is_active = !pod.as_written().has_ended() && !pod.as_written().terminating;
        if is_active || has_succeeded(&pod) {
            taken.push(index..=index);
        }
        (pod, is_active.then_some(index))
    });
    let pods = pods.collect();
    taken.sort_by_key(|range| *range.start());

    let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
    let plan = JobPlan {
        meta,
        prelude: None,
        job: *job,
        template: Arc::new(template(manifest)),
        defaulting,
        indexed,
        replaces_after_exit: spec.pod_failure_policy.is_some()
            || spec.pod_replacement_policy == Some(ReplacementPolicy::Failed),
        ended: status
            .conditions
            .iter()
            .any(|condition| condition.status == "True" && ends.contains(&condition.r#type.as_str())),
        taken,
        pods,
    };
    // Its pods differ only in their index, so one of them shows every fault.
    plan.pod(0)?;
    Ok(plan)
}

/// What a new pod takes from the Job's template.
fn template(job: &Value) -> Value {
    let written = &job["spec"]["template"];
    let mut template = json!({});
    for path in [&["metadata", "labels"][..], &["metadata", "annotations"], &["spec"]] {
        if let Some(part) = path.iter().try_fold(written, |map, key| map.get(key)) {
            set_field(&mut template, path, part.clone());
        }
    }
    template
}

pub fn stated_index(pod: &Value) -> Option<u32> {
    pod["metadata"]["annotations"][COMPLETION_INDEX].as_str()?.parse().ok()
}

/// Reads a list such as `1,3-5`.
fn ranges(list: &str) -> impl Iterator<Item = RangeInclusive<u32>> {
    list.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    })
}
