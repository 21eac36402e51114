//! Kubeflow's TrainJobs. What one runs is read from its JobSet, so only its terms and its `suspend` are read here.

use serde::Deserialize;

use super::adapter::Reader;
use super::{Adapter, Condition, GangGrouping, Workload};
use crate::api::decode::{FieldError, Wire};
use crate::api::meta::Metadata;
use crate::api::{Body, Kind};
use crate::model::Name;

pub const ADAPTER: Adapter = Adapter {
    framework: "trainer.kubeflow.org/trainjob",
    short_names: &[],
    grouping: GangGrouping::RunsAs(Kind::JobSet),
    suspend: Some("/spec/suspend"),
    templates: &[],
    scheduler: None,
    member_of: |_| None,
    reader: Reader::Wire { outline: |_, reason| Some(Workload::invalid(Kind::TrainJob, reason)) },
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TrainJobWire {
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

    fn translate(self, kind: Kind) -> Result<Body, FieldError> {
        let TrainJobWire { metadata, spec, status } = self;
        let job = Workload::of(kind, &metadata, spec.suspend);
        let job = job.with_status(&metadata, &status.conditions, "Complete", &spec.managed_by);
        let terms = job.terms.clone().within(spec.active_deadline_seconds);
        Ok(Body::Workload(Box::new(Workload { terms, ..job })))
    }
}
