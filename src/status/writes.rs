//! The requests that put a status on the cluster.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::api::{Dialect, GroupStatus, Kind, Meta, PodGroup, WAITING, WOKEN};
use crate::cache::{Cache, Gang};
use crate::messages::Reason;
use crate::model::{Outlook, Time, format_time};
use crate::request::{Verb, Write};

const MAX_EVENT_BYTES: usize = 1024;
/// Leaves room for the suffix within the 253 bytes of a name.
const MAX_EVENT_PREFIX: usize = 200;
const NORMAL_REASONS: [&str; 8] = [
    "Resumed",
    "Suspended",
    "Scheduled",
    "AwaitingVolumes",
    "AwaitingDevices",
    "Admitted",
    "Backfilled",
    "QuotaReturned",
];

/// Sets `PodScheduled=False`. It names the pod's version, or it could land after a bind and undo that one's `True`.
pub fn pod_condition(pod: &Meta, reason: &Reason, asks_for_node: bool, transition: Option<Time>) -> Write {
    let mut condition = json!({
        "type": "PodScheduled",
        "status": "False",
        "reason": if asks_for_node { "Unschedulable" } else { reason.code.as_str() },
        "message": reason.to_string(),
    });
    if let Some(now) = transition {
        condition["lastTransitionTime"] = format_time(now).into();
    }
    let body =
        json!({"metadata": {"uid": pod.uid, "resourceVersion": pod.version}, "status": {"conditions": [condition]}});
    Write { verb: Verb::StrategicPatch, path: format!("{}/status", Kind::Pod.object_path(&pod.key)), body }
}

/// It names the version, or it could land after the write that resumes the Job and takes the annotation off.
pub fn job_reason(kind: Kind, job: &Meta, reason: &Reason) -> Write {
    let annotations = json!({WAITING: clip(&reason.to_string(), MAX_EVENT_BYTES)});
    let body = json!({"metadata": {"uid": job.uid, "resourceVersion": job.version, "annotations": annotations}});
    Write { verb: Verb::MergePatch, path: kind.object_path(&job.key), body }
}

/// Makes kube-scheduler try a pod again that its extender has refused.
pub fn wake(pod: &Meta) -> Write {
    let body = json!({"metadata": {"uid": pod.uid, "annotations": {WOKEN: pod.version}}});
    Write { verb: Verb::MergePatch, path: Kind::Pod.object_path(&pod.key), body }
}

pub fn group_status(meta: &Meta, group: &PodGroup, status: &GroupStatus, outlook: Option<&Outlook>) -> Write {
    let mut body = json!({"metadata": {"uid": meta.uid, "resourceVersion": meta.version}, "status": status});
    let mut path = group.dialect.kind().object_path_in(group.api_version, &meta.key);
    match group.dialect {
        Dialect::Native => {
            body["status"] = json!({"conditions": status.conditions});
            path += "/status";
        }
        Dialect::Volcano => {
            body["status"]["conditions"] = json!(status.conditions);
            body["metadata"]["annotations"] = annotations(outlook);
        }
        Dialect::Coscheduling => path += "/status",
    }
    Write { verb: Verb::MergePatch, path, body }
}

/// In a merge patch, no outlook removes the old one.
fn annotations(outlook: Option<&Outlook>) -> Value {
    json!({Outlook::ANNOTATION: outlook.map(|outlook| json!(outlook).to_string())})
}

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: Kind,
    pub about: Meta,
    pub reason: &'static str,
    pub message: String,
    /// With the object and the reason, it names the Event, so that writing it twice makes one.
    pub first: Time,
    pub count: u32,
    pub outlook: Option<Box<Outlook>>,
}

impl Event {
    /// The same on the workload that the gang is a replica or a run of, if it is.
    pub fn for_submitter(&self, cache: &Cache, gang: &Gang) -> Option<Event> {
        let (about, workload) = cache.submitted_as(gang)?;
        let message = format!("{} ({})", self.message, gang.key);
        Some(Event { kind: workload.kind, about: about.clone(), message, outlook: None, ..self.clone() })
    }
    pub fn write(&self, now: Time) -> Write {
        let Event { kind, about, reason, message, first, count, outlook } = self;
        let mut hasher = DefaultHasher::new();
        (&about.uid, reason, first).hash(&mut hasher);
        let prefix = clip(&about.key.name, MAX_EVENT_PREFIX).trim_end_matches(['.', '-']);
        let name = format!("{prefix}.{:016x}", hasher.finish());
        let namespace = if kind.is_namespaced() { about.key.namespace.as_str() } else { "default" };
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": {
                "apiVersion": kind.api_version(),
                "kind": kind.name(),
                "namespace": about.key.namespace,
                "name": about.key.name,
                "uid": about.uid,
            },
            "type": if NORMAL_REASONS.contains(reason) { "Normal" } else { "Warning" },
            "reason": reason,
            "message": clip(message, MAX_EVENT_BYTES),
            "source": {"component": "tutti"},
            "reportingComponent": "tutti",
            "firstTimestamp": format_time(*first),
            "lastTimestamp": format_time(now),
            "count": count,
        });
        if outlook.is_some() {
            body["metadata"]["annotations"] = annotations(outlook.as_deref());
        }
        let path = format!("/api/v1/namespaces/{namespace}/events");
        match count {
            1 => Write { verb: Verb::Create, path, body },
            // Applying also brings back an Event that has expired.
            _ => Write { verb: Verb::Apply, path: format!("{path}/{name}?fieldManager=tutti&force=true"), body },
        }
    }
}

pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
