//! Kinds of which Tutti reads only a field or two.

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::meta::Metadata;
use super::{Body, Queueing};
use crate::model::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    pub never_preempts: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PriorityClassWire {
    metadata: Metadata,
    #[serde(default)]
    value: i32,
    #[serde(default)]
    global_default: bool,
    #[serde(default)]
    preemption_policy: Name,
}

impl Wire for PriorityClassWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        Ok(Body::PriorityClass(PriorityClass {
            value: self.value,
            global_default: self.global_default,
            never_preempts: self.preemption_policy == "Never",
        }))
    }
}

#[derive(Deserialize)]
pub(super) struct WorkloadPriorityWire {
    metadata: Metadata,
    value: i32,
}

impl Wire for WorkloadPriorityWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        Ok(Body::Queueing(Box::new(Queueing::WorkloadPriority(self.value))))
    }
}

#[derive(Deserialize)]
pub(super) struct NamespaceWire {
    metadata: Metadata,
}

impl Wire for NamespaceWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self) -> Result<Body, FieldError> {
        // The API server adds this label, and a manifest lacks it.
        let Metadata { name, labels, .. } = &self.metadata;
        let own = [("kubernetes.io/metadata.name", name.as_str())].into_iter();
        Ok(Body::Namespace(own.chain(labels.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect()))
    }
}
