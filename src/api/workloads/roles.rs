//! The one reader of the kinds whose adapter gives each pod set as a count and a manifest of its pods.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::adapter::Reader;
use super::pod_set::TemplateManifest;
use super::{GangGrouping, PodSet, Workload, refuse_multikueue};
use crate::api::decode::{FieldError, Wire, from_value};
use crate::api::json::{elements, set_field};
use crate::api::meta::Metadata;
use crate::api::{Body, Kind, QueueName};
use crate::messages::Reason;
use crate::model::Name;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RolesWire {
    metadata: Metadata,
    spec: Value,
    status: Value,
}

/// The object that an adapter reads.
pub(super) struct Source<'a> {
    pub kind: Kind,
    pub metadata: &'a Metadata,
    pub spec: &'a Value,
    pub status: &'a Value,
}

impl Source<'_> {
    pub fn spec<T: DeserializeOwned + Default>(&self) -> Result<T, FieldError> {
        read_at("spec", self.spec)
    }

    pub fn status<T: DeserializeOwned + Default>(&self) -> Result<T, FieldError> {
        read_at("status", self.status)
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn read(&self) -> Result<WorkloadSummary, FieldError> {
        match self.kind.adapter().map(|adapter| adapter.reader) {
            Some(Reader::Roles(read)) => read(self),
            _ => Ok(WorkloadSummary::default()),
        }
    }
}

pub(super) fn read_at<T: DeserializeOwned + Default>(field: &str, value: &Value) -> Result<T, FieldError> {
    if value.is_null() { Ok(T::default()) } else { from_value(value).map_err(|error| error.within(field)) }
}

/// What an adapter makes of it.
#[derive(Default)]
pub(super) struct WorkloadSummary {
    pub roles: Vec<Role>,
    /// Whether it has succeeded, once it is over.
    pub outcome: Option<bool>,
    pub has_run: bool,
    pub managed_by: Name,
    pub active_deadline_seconds: Option<i64>,
    /// A PriorityClass for the whole workload.
    pub priority_class: Name,
    /// The queue that its spec names.
    pub queue: Option<QueueName>,
    /// Whether its controller adds and removes pods by itself.
    pub autoscales: bool,
    /// The field that keeps it from being suspended, and what is wrong with that.
    pub unsuspendable: Option<FieldError>,
}

/// A pod set, with its template as the workload's controller will complete it.
pub struct Role {
    /// Where the template comes from.
    pub field: String,
    pub template: Value,
    pub pods: PodSet,
}

impl Role {
    pub(super) fn new(name: &str, field: impl Into<String>, template: Value, count: u32) -> Role {
        let pods = PodSet { name: name.into(), replicas: 1, parallelism: count, ..PodSet::default() };
        Role { field: field.into(), template, pods: PodSet { completions: Some(count), ..pods } }
    }

    pub(super) fn labelled<const N: usize>(mut self, labels: [(&str, &str); N]) -> Role {
        for (key, value) in labels {
            set_field(&mut self.template, &["metadata", "labels", key], value);
        }
        self
    }

    /// Adds to a list in the pods' spec, such as `containers`.
    pub(super) fn add(&mut self, list: &str, item: Value) {
        match self.template.get_mut("spec").and_then(|spec| spec.get_mut(list)) {
            Some(Value::Array(items)) => items.push(item),
            Some(value) if !value.is_null() => {}
            _ => set_field(&mut self.template, &["spec", list], json!([item])),
        }
    }

    /// For a field that the controller fills in where the template has none.
    pub(super) fn default_to(&mut self, field: &str, value: &str) {
        if !value.is_empty() && self.template["spec"][field].as_str().is_none_or(str::is_empty) {
            set_field(&mut self.template, &["spec", field], value);
        }
    }

    /// What the API server would ask of its pods, and the scheduler doesn't.
    pub fn check(&self) -> Result<(), FieldError> {
        match elements(&self.template["spec"]["containers"]) {
            [] => Err(FieldError::at("spec.containers")("a pod needs at least one container".into())),
            _ => Ok(()),
        }
    }

    fn into_pod_set(self, owner: &Metadata) -> Result<PodSet, FieldError> {
        let template: TemplateManifest = read_at(&self.field, &self.template)?;
        self.pods.with_template(owner, template, false).map_err(|error| error.within(&self.field))
    }
}

/// One that an operator adds to its pods.
pub(super) fn container(name: &str, cpu: &str, memory: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}}})
}

impl RolesWire {
    fn read(&self, kind: Kind) -> Result<WorkloadSummary, FieldError> {
        Source { kind, metadata: &self.metadata, spec: &self.spec, status: &self.status }.read()
    }

    fn workload(&self, kind: Kind) -> Workload {
        let suspend = kind.adapter().and_then(|adapter| self.spec.pointer(adapter.suspend?.strip_prefix("/spec")?));
        let workload = Workload::of(kind, &self.metadata, suspend.is_some_and(|value| *value == true));
        Workload { managed: workload.managed || kind.grouping() != Some(GangGrouping::Gang), ..workload }
    }
}

impl Wire for RolesWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(mut self, kind: Kind) -> Result<Body, FieldError> {
        let reading = self.read(kind)?;
        if reading.autoscales {
            self.metadata.annotations.elastic_job = None;
        }
        let workload = self.workload(kind);
        let metadata = &self.metadata;
        let pod_sets = reading.roles.into_iter().map(|role| role.into_pod_set(metadata));
        let refusal = reading.unsuspendable.as_ref().filter(|_| metadata.kueue_queue().is_some());
        let refusal = refusal.map(|error| Reason::invalid(format!("{} {}: {error}.", kind.name(), metadata.name)));
        Ok(Body::Workload(Box::new(Workload {
            pod_sets: pod_sets.collect::<Result<_, _>>()?,
            finished: workload.finished || reading.outcome.is_some(),
            has_succeeded: reading.outcome == Some(true),
            has_run: reading.has_run,
            managed: workload.managed || reading.unsuspendable.is_some(),
            queue: reading.queue.or(workload.queue.clone()),
            priority_class: reading.priority_class,
            terms: workload.terms.clone().within(reading.active_deadline_seconds),
            validation_error: refuse_multikueue(&reading.managed_by)
                .or(refusal)
                .or_else(|| metadata.queueing_validation_error()),
            ..workload
        })))
    }
}

/// What can be saved of one that can't be read whole, so that its gang can tell the reason.
pub(super) fn outline(kind: Kind, manifest: &Value, reason: &Reason) -> Option<Workload> {
    let wire = RolesWire::deserialize(manifest).ok()?;
    let pod_set = |scheduler: &str| PodSet {
        scheduler: scheduler.into(),
        validation_error: Some(reason.clone()),
        ..Role::new("", "", Value::Null, 1).pods
    };
    let pod_sets = kind.templates_in(manifest).iter().map(|found| pod_set(found.scheduler)).collect();
    Some(Workload { pod_sets, validation_error: Some(reason.clone()), ..wire.workload(kind) })
}

impl Kind {
    /// Whether its controller would stop the manifest's pods while it is suspended, and bring them back afterwards.
    pub fn can_suspend(self, manifest: &Value) -> bool {
        let reading = || from_value::<RolesWire>(manifest).ok()?.read(self).ok();
        matches!(self.grouping(), Some(GangGrouping::Gang | GangGrouping::RunsAs(_)))
            && reading().is_none_or(|reading| reading.unsuspendable.is_none())
    }
}

/// The pod sets of a manifest, for whoever stands in for its controller.
pub fn roles_of(kind: Kind, manifest: &Value) -> Result<Vec<Role>, FieldError> {
    Ok(from_value::<RolesWire>(manifest)?.read(kind)?.roles)
}
