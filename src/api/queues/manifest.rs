//! What Kueue's and Volcano's objects have in common: a spec of which no field may go unread.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{FlavorObject, LocalQueue, Observed, QueueObject, Queueing, StopPolicy, flavor, kueue, volcano};
use crate::api::decode::{FieldError, Wire, from_value};
use crate::api::meta::Metadata;
use crate::api::provisioning::{admission_check, provisioning_config};
use crate::api::{AdmissionCheck, Body, Kind, ProvisioningConfig};
use crate::messages::{Reason, Why};
use crate::model::{Name, Queue, QueueKind, Quota, Selector};

const FIELDS_NAMED: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::api) struct QueueWire {
    pub(super) api_version: Name,
    pub(in crate::api) metadata: Metadata,
    pub(super) spec: Value,
    pub(super) status: Value,
}

impl Wire for QueueWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, kind: Kind) -> Result<Body, FieldError> {
        let queueing = match kind {
            Kind::ClusterQueue => Queueing::Queue(kueue::cluster_queue(&self)?),
            Kind::Cohort => Queueing::Queue(kueue::cohort(&self)?),
            Kind::LocalQueue => Queueing::LocalQueue(kueue::local_queue(&self)?),
            Kind::ResourceFlavor => Queueing::Flavor(flavor::flavor(&self)?),
            Kind::AdmissionCheck => Queueing::AdmissionCheck(admission_check(&self)?),
            Kind::ProvisioningRequestConfig => Queueing::ProvisioningConfig(provisioning_config(&self)?.into()),
            _ => Queueing::Queue(volcano::queue(&self)?),
        };
        Ok(Body::Queueing(Box::new(queueing)))
    }
}

impl QueueWire {
    /// Reads the spec, in which an older version's name for a field is `renamed`, and notes the fields that are left.
    pub(in crate::api) fn read<S: DeserializeOwned>(
        &self,
        renamed: &[(&str, &str)],
    ) -> Result<(S, Faults), FieldError> {
        let mut spec = if self.spec.is_null() { Value::Object(Default::default()) } else { self.spec.clone() };
        if let Some(fields) = spec.as_object_mut().filter(|_| !self.api_version.ends_with("/v1beta2")) {
            for (old, new) in renamed {
                if let Some(value) = fields.remove(*old) {
                    fields.insert((*new).into(), value);
                }
            }
        }
        let mut faults = Faults::default();
        match serde_ignored::deserialize(&spec, |path| faults.refuse(crate::api::decode::dotted("spec", &path))) {
            Ok(read) => Ok((read, faults)),
            Err(unlocated) => {
                let error = from_value::<S>(&spec).err().unwrap_or_else(|| FieldError::at("")(unlocated.to_string()));
                Err(FieldError { field: format!("spec.{}", error.field).trim_end_matches('.').into(), ..error })
            }
        }
    }

    pub(super) fn observed(&self) -> Observed {
        let api_version = self.api_version.clone();
        let status = self.status.clone();
        Observed { api_version, generation: self.metadata.generation, status }
    }

    /// An open queue that every namespace may use.
    pub(super) fn queue(&self, kind: QueueKind, spec: Queue, validation_error: Option<Reason>) -> QueueObject {
        QueueObject {
            kind,
            spec,
            namespaces: Some(Selector::default()),
            stop: StopPolicy::None,
            checks: Vec::new(),
            terminating: self.metadata.deletion_timestamp.is_some(),
            validation_error,
            observed: self.observed(),
        }
    }
}

/// What is wrong with an object that can be read.
#[derive(Default)]
pub(in crate::api) struct Faults {
    invalid: Option<FieldError>,
    unsupported: Vec<String>,
}

impl Faults {
    /// Only the first is kept, since later ones often follow from it.
    pub fn invalid(&mut self, field: impl Into<String>, problem: impl Into<String>) {
        self.invalid.get_or_insert_with(|| FieldError::at(field)(problem.into()));
    }

    pub fn refuse(&mut self, field: impl Into<String>) {
        self.unsupported.push(field.into());
    }

    pub fn into_validation_error(mut self, kind: Kind, metadata: &Metadata) -> Option<Reason> {
        let subject = format!("{} {}", kind.name(), metadata.name);
        let count = self.unsupported.len();
        if count > FIELDS_NAMED {
            self.unsupported.truncate(FIELDS_NAMED);
            self.unsupported.push(format!("and {} more", count - FIELDS_NAMED));
        }
        let fields = self.unsupported.join(", ");
        let them = if count == 1 { "it" } else { "them" };
        let refusal = (count > 0).then(|| format!("Tutti doesn't support {fields}. Remove {them}."));
        match (self.invalid, refusal) {
            (Some(error), refusal) => {
                let detail = format!("{subject}: {error}. Correct it. {}", refusal.unwrap_or_default());
                Some(Reason::invalid(detail.trim_end()))
            }
            (None, refusal) => Some(Why::Unsupported { problem: format!("{subject}: {}", refusal?) }.into()),
        }
    }
}

pub(super) fn named(name: &str) -> Option<Name> {
    (!name.is_empty()).then(|| name.into())
}

/// What is kept of an object that can't be read: its place in the tree, and no quota.
pub(in crate::api) fn stand_in(kind: Kind, value: &Value, validation_error: Reason) -> Body {
    let wire = QueueWire::deserialize(value).unwrap_or_default();
    let first = |fields: &[&str]| fields.iter().find_map(|field| named(value["spec"][field].as_str()?));
    let queue = |kind, parent, quota| {
        Queueing::Queue(wire.queue(kind, Queue { parent, quota, ..Queue::default() }, Some(validation_error.clone())))
    };
    let kueue = |kind, parent: Option<Name>| {
        queue(kind, parent.map(|name| QueueKind::Cohort.named(name)), Quota::Flavored(Vec::new()))
    };
    Body::Queueing(Box::new(match kind {
        Kind::ClusterQueue => kueue(QueueKind::ClusterQueue, first(&["cohortName", "cohort"])),
        Kind::Cohort => kueue(QueueKind::Cohort, first(&["parentName", "parent"])),
        Kind::LocalQueue => Queueing::LocalQueue(LocalQueue {
            cluster_queue: first(&["clusterQueue"]).unwrap_or_default(),
            weight: 1000,
            stop: StopPolicy::None,
            validation_error: Some(validation_error),
            observed: wire.observed(),
        }),
        Kind::ResourceFlavor => {
            Queueing::Flavor(FlavorObject { validation_error: Some(validation_error), ..FlavorObject::default() })
        }
        Kind::AdmissionCheck => {
            Queueing::AdmissionCheck(AdmissionCheck { validation_error: Some(validation_error), ..Default::default() })
        }
        Kind::ProvisioningRequestConfig => {
            Queueing::ProvisioningConfig(ProvisioningConfig::invalid(validation_error).into())
        }
        _ => {
            let parent = volcano::parent(value["metadata"]["name"].as_str().unwrap_or_default(), first(&["parent"]));
            queue(QueueKind::Volcano, parent, Quota::Shared(Box::default()))
        }
    }))
}
