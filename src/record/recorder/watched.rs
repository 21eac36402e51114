//! What the recorder takes from an object's JSON, beside what the scheduler reads. Nothing else can reach a record.

use serde_json::{Map, Value};

use crate::api::json::{elements, text};
use crate::api::pruning::{self, Keep, whole};
use crate::api::{Body, HOLD, Kind, Object, PROTECTED, is_hold_taint, parse_time};
use crate::model::{Name, Time};
use crate::scheduler::Input;
use crate::watch::Observation;

/// The kinds whose versions are kept: the nodes, and what says who may use them.
pub const VERSIONED_KINDS: [Kind; 12] = [
    Kind::Node,
    Kind::Namespace,
    Kind::ClusterQueue,
    Kind::LocalQueue,
    Kind::Cohort,
    Kind::ResourceFlavor,
    Kind::VolcanoQueue,
    Kind::Topology,
    Kind::HyperNode,
    Kind::HeroPolicy,
    Kind::AdmissionCheck,
    Kind::ProvisioningRequestConfig,
];

const TOPOLOGY: Keep = whole("kueue.x-k8s.io/podset-required-topology kueue.x-k8s.io/podset-preferred-topology");
const PLACEMENT: Keep = Keep::Only(
    "",
    &[
        ("metadata", Keep::Only("", &[("annotations", TOPOLOGY)])),
        ("spec", Keep::Only("nodeSelector tolerations", &[("affinity", whole("nodeAffinity"))])),
    ],
);
/// Kueue puts it on the pods that it admits, and with topology it then pins each to a node.
const KUEUES_POD_SET: &str = "kueue.x-k8s.io/podset";
const HOSTNAME: &str = "kubernetes.io/hostname";

pub struct WatchedChange {
    pub(super) input: Input,
    pub(super) details: RecordedFields,
}

pub(super) enum RecordedFields {
    None,
    BoundPod(BoundPod),
    Manifest(Value),
}

#[derive(Default)]
pub(super) struct BoundPod {
    /// A pod's manifest that says only where it may go.
    pub placement: String,
    /// When its last container ended.
    pub finished: Option<Time>,
    /// Why it is being evicted.
    pub eviction: Option<Name>,
}

impl From<Input> for WatchedChange {
    fn from(input: Input) -> WatchedChange {
        WatchedChange { input, details: RecordedFields::None }
    }
}

impl Observation for WatchedChange {
    fn of(object: Object, json: &str) -> WatchedChange {
        let kind = object.kind();
        let value = || serde_json::from_str(json).unwrap_or_default();
        let details = match &object.body {
            Body::Pod(pod) if pod.node.is_some() => RecordedFields::BoundPod(BoundPod::of(value())),
            _ if VERSIONED_KINDS.contains(&kind) => RecordedFields::Manifest(manifest(kind, value())),
            _ => RecordedFields::None,
        };
        WatchedChange { input: Input::Applied(object), details }
    }
}

impl BoundPod {
    fn of(pod: Value) -> BoundPod {
        let status = &pod["status"];
        let containers =
            elements(&status["containerStatuses"]).iter().chain(elements(&status["initContainerStatuses"]));
        let ends = containers.filter_map(|one| parse_time(one["state"]["terminated"]["finishedAt"].as_str()?).ok());
        // A kubelet that never saw the container says 1970.
        let finished = ends.max().filter(|time| time.0 > 0);
        let eviction = elements(&status["conditions"]).iter().find_map(eviction_by);
        let eviction = eviction.or((status["reason"] == "Evicted").then_some("TerminationByKubelet")).map(Name::from);

        let is_from_kueue = pod["metadata"]["labels"].get(KUEUES_POD_SET).is_some();
        let mut placement = PLACEMENT.prune(pod);
        if let Some(selector) = map_at(&mut placement, "/spec/nodeSelector").filter(|_| is_from_kueue) {
            selector.remove(HOSTNAME);
        }
        BoundPod { placement: placement.to_string(), finished, eviction }
    }
}

fn eviction_by(condition: &Value) -> Option<&str> {
    match (text(&condition["type"]), text(&condition["status"]), text(&condition["reason"])) {
        // The second is how Volcano says it.
        ("DisruptionTarget", "True", "PreemptionByScheduler") | ("Ready", "False", "Evict") => Some("Preempted"),
        ("DisruptionTarget", "True", reason) => Some(reason),
        ("TerminationTarget", "True", reason) => match reason.strip_prefix("WorkloadEvicted")? {
            "" => Some("Suspended"),
            cause => cause.strip_prefix("DueTo"),
        },
        _ => None,
    }
}

/// Without what a scheduler has written on it, since that is no change to the cluster.
fn manifest(kind: Kind, object: Value) -> Value {
    let mut manifest = pruning::of(kind).manifest(object, kind.api_version(), kind.name());
    if let Some(annotations) = map_at(&mut manifest, "/metadata/annotations") {
        annotations.retain(|key, _| ![HOLD, PROTECTED].contains(&key.as_str()));
    }
    if let Some(Value::Array(taints)) = manifest.pointer_mut("/spec/taints") {
        taints.retain(|taint| !is_hold_taint(text(&taint["key"])));
    }
    if let Some(fields) = manifest.as_object_mut() {
        fields.retain(|key, value| key != "status" || kind != Kind::HeroPolicy && *value != Value::Object(Map::new()));
    }
    if kind == Kind::Node {
        map_at(&mut manifest, "/metadata").into_iter().for_each(|metadata| drop(metadata.remove("annotations")));
        map_at(&mut manifest, "/spec")
            .into_iter()
            .for_each(|spec| spec.retain(|_, list| *list != Value::Array(vec![])));
    }
    manifest
}

fn map_at<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Map<String, Value>> {
    value.pointer_mut(pointer)?.as_object_mut()
}
