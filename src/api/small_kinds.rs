//! Kinds of which Tutti reads only a field or two.

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::meta::Metadata;
use super::{Body, Kind, QueueName, QueueSource, Queueing};
use crate::model::{Labels, Name};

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

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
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

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        Ok(Body::Queueing(Box::new(Queueing::WorkloadPriority(self.value))))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub labels: Labels,
    /// The Volcano Queue of its gangs that name none.
    pub queue: Option<QueueName>,
}

#[derive(Deserialize)]
pub(super) struct NamespaceWire {
    metadata: Metadata,
}

impl Wire for NamespaceWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let Metadata { name, labels, annotations, .. } = &self.metadata;
        // The API server adds this label, and a manifest lacks it.
        let added = [("kubernetes.io/metadata.name", name.as_str())].into_iter();
        let queue = annotations.volcano_queue.as_ref().filter(|queue| *queue != "default");
        Ok(Body::Namespace(Namespace {
            labels: added.chain(labels.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect(),
            queue: queue.and_then(|queue| QueueSource::Volcano.named(queue)),
        }))
    }
}
