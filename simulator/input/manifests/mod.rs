//! Kubernetes manifests: finding the objects in a file, and what the API server would do to each.

mod adoption;
mod annotations;
mod claims;
mod controllers;
mod edits;
mod families;
mod gangs;
mod jobs;
mod names;
mod queues;
mod saved;
mod sets;
mod train_jobs;
mod unread;
mod volcano_jobs;

pub(super) use claims::{apply_default_storage_class, missing_claims, with_claims_bound};
pub(super) use edits::{edit, replace_from};
pub(super) use gangs::gangs;
pub(super) use jobs::plan as plan_job;
pub(super) use names::{Names, check_namespaces, copy_name};

pub use saved::{SNAPSHOT_KIND, SNAPSHOT_VERSION, is_service};
pub use train_jobs::RUNTIME_KINDS;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use self::annotations::{Annotations, Use};
use self::names::identify;
use self::train_jobs::Runtimes;
use super::{DEFAULT_NAMESPACE, Remarks, Source};
use crate::api::json::set_field;
use crate::api::{
    Body, Dialect, FieldError, Kind, Object, ObjectKey, VOLCANO_GROUP, WorkloadKey, decode_manifest, from_value,
};
use crate::cache::Cache;
use crate::files::{self, InputError};
use crate::model::{HashMap, HashSet, Name, Node, Time};
use crate::simulator::scenario::NodePlan;

pub const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

/// An object of a kind that is read, with its defaults filled in.
pub(super) struct Manifest<'a> {
    source: Source<'a>,
    pub value: Value,
    object: Object,
    pub annotations: Annotations,
    /// It is a Job that others of its JobSet wait to be complete.
    is_prelude: bool,
    /// The set that it is a part of, if it has a JobSet's labels only because a Job stands in for that one's operator.
    set: Option<WorkloadKey>,
}

impl Manifest<'_> {
    pub fn error(&self, problem: impl Display) -> InputError {
        InputError::new(self.source.path, format!("{} {}: {problem}", self.object.kind().name(), self.object.meta.key))
    }

    /// A snapshot's Node, as it is.
    pub fn saved_node(&self) -> Option<&Arc<Node>> {
        let Body::Node(node) = &self.object.body else { return None };
        (self.source.is_saved && self.annotations.replicas.is_none()).then_some(node)
    }

    /// The spec of a pod, or of a Job's pods, with its path.
    fn pod_spec(&self) -> (&'static str, &Value) {
        match self.object.kind() {
            Kind::Job => ("spec.template.spec", &self.value["spec"]["template"]["spec"]),
            _ => ("spec", &self.value["spec"]),
        }
    }

    /// When it was created on the cluster that it was saved from.
    fn created(&self) -> Option<Time> {
        self.value["metadata"].get("creationTimestamp").map(|_| self.object.meta.created)
    }
}

#[derive(Default)]
pub(super) struct Manifests<'a> {
    pub nodes: Vec<Manifest<'a>>,
    pub workloads: Vec<Manifest<'a>>,
    fixtures: Vec<Manifest<'a>>,
    runtimes: Runtimes,
    saved_runtimes: Runtimes,
    generated_names: usize,
    /// When the snapshot was taken, if there is one.
    taken_at: Option<Time>,
    /// Those that a setting has changed.
    edited: HashSet<(Kind, ObjectKey)>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TypeMeta {
    api_version: Name,
    kind: Name,
}

impl TypeMeta {
    fn of_items(self) -> TypeMeta {
        match self.kind.strip_suffix("List") {
            None | Some("") => TypeMeta::default(),
            Some(kind) => TypeMeta { kind: kind.into(), ..self },
        }
    }
}

impl<'a> Manifests<'a> {
    pub fn read(&mut self, source: Source<'a>, text: &str, remarks: &mut Remarks) -> Result<(), InputError> {
        let documents = files::documents(text).map_err(|problem| InputError::new(source.path, problem))?;
        if documents.is_empty() {
            remarks.warn("empty file", || InputError::new(source.path, "has no object"));
        }
        for (index, document) in
            documents.into_iter().enumerate().filter(|(_, document)| !unread::is_helm_notice(document))
        {
            self.add(source, &format!("document {}", index + 1), document, &TypeMeta::default(), remarks)?;
        }
        Ok(())
    }

    /// Each comes with its line in a list of nodes.
    pub fn add_nodes(&mut self, source: Source<'a>, nodes: Vec<(u64, Value)>) -> Result<(), InputError> {
        nodes
            .into_iter()
            .try_for_each(|(line, node)| self.add_object(source, &format!("line {line}"), Kind::Node, node))
    }

    /// Adds an object or a list of them. The items of a list such as `PodList` have their type `implied`.
    fn add(
        &mut self,
        source: Source<'a>,
        position: &str,
        mut value: Value,
        implied: &TypeMeta,
        remarks: &mut Remarks,
    ) -> Result<(), InputError> {
        let refuse = |error: FieldError| InputError::new(source.path, format!("{position}: {error}"));
        let (items, implied) = if let Value::Array(items) = value {
            (items, TypeMeta::default())
        } else {
            let manifest = type_of(&value, implied).map_err(refuse)?;
            if saved::is_snapshot(&manifest) {
                return self.add_snapshot(source, &manifest.api_version, value, remarks);
            }
            match (items_of(&manifest, &mut value).map_err(refuse)?, Kind::of(&manifest.api_version, &manifest.kind)) {
                (Some(items), _) => (items, manifest.of_items()),

                (None, Some(kind)) if source.is_saved => return self.add_saved(source, position, kind, value, remarks),
                (None, Some(kind)) => return self.add_object(source, position, kind, value),
                (None, None) if Runtimes::reads(&manifest) => {
                    let runtimes = if source.is_saved { &mut self.saved_runtimes } else { &mut self.runtimes };
                    return runtimes.add(&manifest, value).map_err(refuse);
                }
                (None, None) => return unread::remark(source.path, &manifest, &value, remarks).map_err(refuse),
            }
        };
        for (index, item) in items.into_iter().enumerate().filter(|(_, item)| !item.is_null()) {
            self.add(source, &format!("{position}, item {}", index + 1), item, &implied, remarks)?;
        }
        Ok(())
    }

    fn add_object(
        &mut self,
        source: Source<'a>,
        position: &str,
        kind: Kind,
        mut value: Value,
    ) -> Result<(), InputError> {
        let key = identify(self, kind, &mut value)
            .map_err(|error| InputError::new(source.path, format!("{} in {position}: {error}", kind.name())))?;
        let refuse = |error: FieldError| InputError::new(source.path, format!("{} {key}: {error}", kind.name()));
        if kind == Kind::Namespace {
            set_field(&mut value, &["metadata", "labels", NAMESPACE_LABEL], key.name.as_str());
        }
        let object = decode_manifest(kind, &value).map_err(refuse)?;
        let (used_as, list) = match object.body {
            Body::Pod(_) | Body::Workload(_) | Body::PodGroup(_) => (Use::Workload, &mut self.workloads),
            Body::Node(_) => (Use::Node, &mut self.nodes),
            _ => (Use::Fixture, &mut self.fixtures),
        };
        let annotations = Annotations::read(&value, used_as).map_err(refuse)?;
        list.push(Manifest { source, value, object, annotations, is_prelude: false, set: None });
        Ok(())
    }

    /// A cluster would refuse such pods, and the scheduler gives them the default priority.
    pub fn check_priority_classes(&self, remarks: &mut Remarks) {
        let classes = self.fixtures.iter().filter(|manifest| manifest.object.kind() == Kind::PriorityClass);
        let classes: HashSet<_> = classes.map(|class| class.object.meta.key.name.as_str()).collect();
        for manifest in &self.workloads {
            let (field, spec) = manifest.pod_spec();
            let class = spec["priorityClassName"].as_str().unwrap_or_default();
            let is_known = class.is_empty() || class.starts_with("system-") || classes.contains(class);
            if !is_known && spec["priority"].is_null() {
                let problem = format_args!("the input has no PriorityClass {class}, so the default priority is used");
                remarks.warn("priority class", || manifest.error(format_args!("{field}.priorityClassName: {problem}")));
            }
        }
    }

    /// Warns of ResourceSlices whose devices nobody can get. `counted` has them.
    pub fn check_slices(&self, counted: &Cache, nodes: &[NodePlan], remarks: &mut Remarks) {
        let pools = counted.devices.census().filter(|pool| !pool.is_usable);
        let unusable: HashMap<_, _> =
            pools.flat_map(|pool| pool.slices.into_iter().map(move |slice| (slice, pool.unsupported))).collect();
        let known: HashSet<&str> = nodes.iter().flat_map(|plan| [&*plan.model, &*plan.node.name]).collect();
        for manifest in self.fixtures.iter().filter(|manifest| manifest.object.kind() == Kind::ResourceSlice) {
            let node = manifest.value["spec"]["nodeName"].as_str().filter(|node| !known.contains(node));
            let problem = match (node, unusable.get(&manifest.object.meta.key.name)) {
            (Some(node), _) => format!("spec.nodeName: the input has no node {node}"),
            (None, Some(Some(field))) => format!("{field}: Tutti can't honour it, so the pool is left out"),
            (None, Some(None)) => "its pool is left out: it doesn't have resourceSliceCount slices, has a name twice, or lacks a counter".into(),
            (None, None) => continue,
        };
            remarks.warn("unusable slice", || manifest.error(problem));
        }
    }

    /// The last creation time, which is about when a saved cluster was saved.
    pub fn newest(&self) -> Option<Time> {
        self.all().filter_map(Manifest::created).chain(self.taken_at).max()
    }

    /// The objects of that file which nothing has replaced or changed.
    pub fn untouched_in(&self, path: &Path) -> HashSet<(Kind, ObjectKey)> {
        let own = self.all().filter(|manifest| manifest.source.path == path);
        let keys = own.map(|manifest| (manifest.object.kind(), manifest.object.meta.key.clone()));
        keys.filter(|key| !self.edited.contains(key)).collect()
    }

    pub fn has_snapshot(&self) -> bool {
        self.taken_at.is_some()
    }

    fn all(&self) -> impl Iterator<Item = &Manifest<'a>> {
        self.nodes.iter().chain(&self.workloads).chain(&self.fixtures)
    }

    pub fn fixtures(&self) -> impl Iterator<Item = &Object> {
        self.fixtures.iter().map(|manifest| &manifest.object)
    }

    pub fn into_fixtures(self) -> Result<Vec<Object>, InputError> {
        let mut names = Names::default();
        for manifest in &self.fixtures {
            names.claim(manifest.object.kind(), &manifest.object.meta.key, manifest)?;
        }
        Ok(self.fixtures.into_iter().map(|manifest| manifest.object).collect())
    }
}

fn type_of(value: &Value, implied: &TypeMeta) -> Result<TypeMeta, FieldError> {
    if !value.is_object() {
        return Err(FieldError::at("")("is neither a Kubernetes object nor a trace with a header".into()));
    }
    let mut manifest: TypeMeta = from_value(value)?;
    for (field, stated, implied) in
        [("kind", &mut manifest.kind, &implied.kind), ("apiVersion", &mut manifest.api_version, &implied.api_version)]
    {
        if stated.is_empty() {
            *stated = implied.clone();
        }
        if stated.is_empty() {
            return Err(FieldError::at(field)("is missing".into()));
        }
    }
    Ok(manifest)
}

/// As for kubectl, whatever has `items` is a list.
fn items_of(manifest: &TypeMeta, value: &mut Value) -> Result<Option<Vec<Value>>, FieldError> {
    match value.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => Ok(Some(items)),
        Some(_) => Err(FieldError::at("items")("expected a list".into())),
        None => Ok((manifest.kind == "List").then(Vec::new)),
    }
}

/// Where a pod names its PodGroup.
fn group_field(dialect: Dialect) -> [&'static str; 3] {
    match dialect {
        Dialect::Volcano => ["metadata", "annotations", VOLCANO_GROUP],
        Dialect::Coscheduling => ["metadata", "labels", "scheduling.x-k8s.io/pod-group"],
        Dialect::Native => ["spec", "schedulingGroup", "podGroupName"],
    }
}
