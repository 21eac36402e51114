//! A Job, and the pods that its template gives.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Defaulting, ON_SUBMISSION, PodPlan};
use crate::api::json::set_field;
use crate::api::{COMPLETION_INDEX, FieldError, Meta, PodSet, Workload};
use crate::model::Name;

#[derive(Clone)]
pub struct JobPlan {
    pub meta: Meta,
    pub job: Workload,
    pub template: Arc<Value>,
    pub defaulting: Defaulting,
    pub indexed: bool,
    /// How long each of its pods takes, if other Jobs of its JobSet wait for it to be complete.
    pub prelude: Option<Duration>,
    /// Whether a pod is replaced only once it is gone, and not as soon as it terminates.
    pub replaces_after_exit: bool,
    /// Whether it completed or failed before second 0.
    pub ended: bool,
    /// The indexes that need no new pod, sorted by their start.
    pub taken: Vec<RangeInclusive<u32>>,
    /// Its pods in the input, each with its index if it is still active.
    pub pods: Vec<(PodPlan, Option<u32>)>,
}

impl JobPlan {
    /// Whether its pods each do a task of their own, since they needn't all run at once.
    pub fn has_separate_tasks(&self) -> bool {
        let PodSet { completions, parallelism, min_members, .. } = *self.job.pods();
        self.prelude.is_none()
            && (completions > Some(parallelism) || min_members.is_some_and(|least| least < parallelism))
    }

    pub fn pod_name(&self, index: u32) -> Name {
        smol_str::format_smolstr!("{}-{index}", self.meta.key.name)
    }

    /// The pod that Kubernetes' Job controller would make.
    pub fn pod(&self, index: u32) -> Result<PodPlan, FieldError> {
        let Meta { key, uid, .. } = &self.meta;
        let mut manifest = Value::clone(&self.template);
        set_field(&mut manifest, &["metadata", "namespace"], key.namespace.as_str());
        for (label, value) in [
            ("job-name", &key.name),
            ("batch.kubernetes.io/job-name", &key.name),
            ("controller-uid", uid),
            ("batch.kubernetes.io/controller-uid", uid),
        ] {
            set_field(&mut manifest, &["metadata", "labels", label], value.as_str());
        }
        if self.indexed {
            set_field(&mut manifest, &["metadata", "labels", COMPLETION_INDEX], index.to_string());
            set_field(&mut manifest, &["metadata", "annotations", COMPLETION_INDEX], index.to_string());
        }
        let key = key.sibling(&self.pod_name(index));
        let pod = PodPlan::from_manifest(Meta { key, created: ON_SUBMISSION, ..Meta::default() }, manifest);
        pod.map(|pod| pod.with(&self.defaulting)).map_err(|error| {
            let field = format!("spec.template.{}", error.field);
            FieldError { field: field.trim_end_matches('.').into(), ..error }
        })
    }
}
