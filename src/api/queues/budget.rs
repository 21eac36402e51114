//! PodDisruptionBudgets.

use serde::Deserialize;
use serde_json::Value;

use super::Queueing;
use crate::api::decode::{FieldError, Wire};
use crate::api::meta::Metadata;
use crate::api::{Body, Kind, LabelSelector};
use crate::model::{Allowance, DisruptionBudget, PodSelector};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::api) struct BudgetWire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<LabelSelector>,
    min_available: Option<Value>,
    max_unavailable: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    disruptions_allowed: i32,
}

type Form = fn(u32) -> Allowance;

fn allowance(field: &str, stated: &Value, pods: Form, percent: Form) -> Result<Allowance, FieldError> {
    let read = match stated.as_str() {
        Some(text) => {
            text.strip_suffix('%').and_then(|text| text.parse().ok()).filter(|count| *count <= 100).map(percent)
        }
        None => stated.as_u64().and_then(|count| count.try_into().ok()).map(pods),
    };
    read.ok_or_else(|| FieldError::at(field)(format!("{stated} is neither a number of pods nor a percentage")))
}

impl Wire for BudgetWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let BudgetWire { metadata, spec, status } = self;
        let allowance = match (&spec.min_available, &spec.max_unavailable) {
            // The controller's count knows which pods are healthy, but a manifest or a new budget lacks it.
            _ if status.observed_generation >= metadata.generation.max(1) => {
                Allowance::Pods(status.disruptions_allowed.max(0).unsigned_abs())
            }
            (Some(least), None) => allowance("spec.minAvailable", least, Allowance::AllBut, Allowance::AllButPercent)?,
            (None, Some(most)) => allowance("spec.maxUnavailable", most, Allowance::Pods, Allowance::Percent)?,
            (None, None) => Allowance::Percent(100),
            _ => return Err(FieldError::at("spec")("minAvailable and maxUnavailable can't both be set".into())),
        };
        let labels = spec.selector.map(|selector| selector.0);
        let pods = PodSelector { labels, namespaces: vec![metadata.namespace], namespace_labels: None };
        Ok(Body::Queueing(Box::new(Queueing::Budget(DisruptionBudget { pods, allowance }))))
    }
}
