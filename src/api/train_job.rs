//! Kubeflow's TrainJobs. What one runs is read from its JobSet, so only its terms and its `suspend` are read here.

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::job::Condition;
use super::job_set::top_owner;
use super::meta::Metadata;
use super::{Body, Form, Job};
use crate::model::Name;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TrainJobWire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    managed_by: Name,
    active_deadline_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

impl Wire for TrainJobWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        let TrainJobWire { metadata, spec, status } = self;
        let job = top_owner(&metadata, spec.suspend, &spec.managed_by, &status.conditions, "Complete");
        let terms = job.terms.clone().within(spec.active_deadline_seconds);
        Ok(Body::Job(Box::new(Job { form: Form::TrainJob, terms, ..job })))
    }
}
