//! From JSON to [`Object`]s, with errors that name the field.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::json::without_nulls;
use super::meta::Metadata;
use super::pod::PodOutline;
use super::pod_group::PodGroupOutline;
use super::{Body, Dialect, HyperNode, Kind, Meta, Object, Store, Workload, hero, queues};
use crate::messages::Reason;
use crate::model::Node;

/// What is wrong with an object, and where in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// Such as `spec.containers[0].resources`; empty for the object as a whole.
    pub field: String,
    pub problem: String,
}

impl FieldError {
    pub fn at(field: impl Into<String>) -> impl FnOnce(String) -> FieldError {
        |problem| FieldError { field: field.into(), problem }
    }

    /// The same error, in an object that has this one at that field.
    pub fn within(self, outer: &str) -> FieldError {
        let joint = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        FieldError { field: format!("{outer}{joint}{}", self.field), ..self }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() { f.write_str(&self.problem) } else { write!(f, "{}: {}", self.field, self.problem) }
    }
}

impl std::error::Error for FieldError {}

/// The fields of one kind that Tutti reads.
pub(super) trait Wire: DeserializeOwned {
    fn metadata(&self) -> &Metadata;
    fn translate(self, kind: Kind) -> Result<Body, FieldError>;
}

/// Reads an object from the API server.
///
/// An object that can't be understood comes with the cause, and with a stand-in that is safe to act on if there is
/// one: a pod, a gang or a queue that is `Invalid`, or a node that takes no pods.
pub fn decode(kind: Kind, json: &str) -> Result<Object, Box<Undecodable>> {
    // Queues and policies keep parts of their JSON as it is, so a `null` there would go unnoticed.
    let keeps_json = kind.is_custom() && kind.is_queueing() || kind == Kind::HeroPolicy || kind.is_integration();
    if !keeps_json && let Ok(Ok(object)) = kind.read(&mut serde_json::Deserializer::from_str(json)) {
        return Ok(object);
    }
    // Removing `null`s and keeping track of the path are slow, so they are left for an object that needs them.
    let value: Value = serde_json::from_str(json).unwrap_or_default();
    let value = without_nulls(&value);
    decode_manifest(kind, &value).map_err(|error| {
        let meta = identity(&value);
        let body = stand_in(kind, &value, &meta, &error);
        Box::new(Undecodable { meta, body, error })
    })
}

#[derive(Debug)]
pub struct Undecodable {
    pub meta: Meta,
    pub body: Option<Body>,
    pub error: FieldError,
}

/// Reads an object that is already parsed, and gives no stand-in.
pub fn decode_manifest(kind: Kind, value: &Value) -> Result<Object, FieldError> {
    let mut track = serde_path_to_error::Track::new();
    kind.read(serde_path_to_error::Deserializer::new(&*without_nulls(value), &mut track))
        .map_err(|error| located(&track.path(), &error))?
}

/// Reads any type from a JSON value, with the path to the field in the error.
pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(&*without_nulls(value)).map_err(|error| located(error.path(), error.inner()))
}

fn located(path: &serde_path_to_error::Path, error: &serde_json::Error) -> FieldError {
    let field = if path.iter().next().is_some() { path.to_string() } else { String::new() };
    let problem = error.to_string();
    // Rust's names for types mean nothing to someone who writes YAML.
    let problem = match problem.rsplit_once(", expected ") {
        Some((found, "u16" | "u32" | "u64")) => {
            format!("{found}, expected a whole number from 0 that is not too large")
        }
        Some((found, "i32" | "i64")) => format!("{found}, expected a whole number that is not too large"),
        Some((found, expected)) if expected.starts_with("struct ") => format!("{found}, expected a map"),
        Some((found, "a sequence")) => format!("{found}, expected a list"),
        _ => problem,
    };
    FieldError { field, problem }
}

/// Such as `spec.devices[0].name`, where `root` is the first field.
pub(super) fn dotted(root: &str, path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => root.into(),
        Path::Seq { parent, index } => format!("{}[{index}]", dotted(root, parent)),
        Path::Map { parent, key } => format!("{}.{key}", dotted(root, parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            dotted(root, parent)
        }
    }
}

pub(super) fn read_as<'de, W: Wire, D: Deserializer<'de>>(
    kind: Kind,
    source: D,
) -> Result<Result<Object, FieldError>, D::Error> {
    let wire = W::deserialize(source)?;
    let meta = wire.metadata().meta();
    Ok(wire.translate(kind).map(|body| Object { meta, body }))
}

/// Which object this is, even if the rest of its metadata makes no sense.
fn identity(value: &Value) -> Meta {
    let fields = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"];
    let fields = fields.iter().filter_map(|field| Some((*field, value["metadata"][field].as_str()?)));
    Metadata::deserialize(Value::from_iter(fields)).unwrap_or_default().meta()
}

fn stand_in(kind: Kind, value: &Value, meta: &Meta, error: &FieldError) -> Option<Body> {
    let reason = Reason::invalid(format!("{} {}: {error}. Correct it.", kind.name(), meta.key.name));
    Some(match kind.store() {
        Store::Pods => PodOutline::deserialize(value).ok()?.into_invalid(reason),
        Store::Nodes => Body::Node(Arc::new(Node { name: meta.key.name.clone(), ..Node::default() })),
        Store::Workloads(_) => Body::Workload(Box::new(Workload::outline(kind, value, reason)?)),
        Store::Queueing
            if kind.is_custom()
                && !matches!(kind, Kind::WorkloadPriorityClass | Kind::ProvisioningRequest | Kind::FairShareUsage) =>
        {
            queues::stand_in(kind, value, reason)
        }
        Store::HeroPolicies => hero::stand_in(value, error),
        Store::Devices => super::devices::stand_in(kind, value, reason)?,
        Store::PodGroups => {
            PodGroupOutline::deserialize(value).unwrap_or_default().into_invalid(Dialect::of(kind), reason)
        }
        Store::HyperNodes => Body::HyperNode(HyperNode { fault: Some(error.to_string()), ..HyperNode::default() }),
        // Whatever needs such an object says that it is missing.
        Store::Namespaces | Store::PriorityClasses | Store::Topologies | Store::Storage | Store::Queueing => {
            return None;
        }
    })
}
