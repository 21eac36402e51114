//! What one look at a pod, a Job or an Event tells. A field that is missing or malformed reads as empty.

use serde_json::Value;

use super::feed::Source;
use crate::api::json::{elements, text};
use crate::api::{ADMISSION, Kind, ObjectKey, parse_time};
use crate::model::{Code, Labels, Name, Time};

const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

pub struct ObservedObject {
    pub identity: Identity,
    pub state: State,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub source: Source,
    pub key: ObjectKey,
    pub uid: Name,
    pub created: Time,
    /// A pod's Job, or the Job itself.
    pub job: Option<Name>,
    pub queue: Option<Name>,
}

pub enum State {
    Pod(PodState),
    /// `None` unless it is suspended and has work left.
    Job(Option<Suspension>),
    Event(ObservedEvent),
}

pub struct PodState {
    pub waiting: Option<Why>,
    /// Its node, and since when it has it.
    pub placed: Option<(Name, Option<Time>)>,
    pub failed: Option<Why>,
}

pub struct Suspension {
    /// `None` until the Job controller has noticed it.
    pub since: Option<Time>,
    pub has_run: bool,
    /// Its own, and its template's.
    pub labels: [Labels; 2],
    /// The name of its JobSet, which a TrainJob shares.
    pub set: Option<Name>,
}

/// One of Tutti's Events.
pub struct ObservedEvent {
    pub about: Topic,
    /// `None` if it is good news.
    pub why: Option<Why>,
    /// Its time is in whole seconds, so its version breaks ties.
    pub order: (Option<Time>, u64),
}

/// What Tutti's Events about a Job are attached to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Job { uid: Name },
    Set(ObjectKey),
    Other,
}

#[derive(Clone, Debug)]
pub struct Why {
    pub reason: Name,
    pub message: String,
    pub since: Option<Time>,
}

fn name(value: &Value) -> Option<Name> {
    value.as_str().filter(|text| !text.is_empty()).map(Name::from)
}

fn time(value: &Value) -> Option<Time> {
    parse_time(value.as_str()?).ok()
}

fn condition<'a>(object: &'a Value, r#type: &str, status: &str) -> Option<&'a Value> {
    elements(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == r#type && condition["status"] == status)
}

fn key(metadata: &Value) -> ObjectKey {
    ObjectKey { namespace: text(&metadata["namespace"]).into(), name: text(&metadata["name"]).into() }
}

impl ObservedObject {
    pub fn of(source: Source, object: &Value) -> ObservedObject {
        let metadata = &object["metadata"];
        let identity = Identity {
            source,
            key: key(metadata),
            uid: text(&metadata["uid"]).into(),
            created: time(&metadata["creationTimestamp"]).unwrap_or_default(),
            job: name(if source == Source::Jobs { &metadata["name"] } else { &metadata["labels"]["job-name"] }),
            queue: name(&metadata["labels"][QUEUE_LABEL]),
        };
        let state = match source {
            Source::Pods => State::Pod(PodState::of(object)),
            Source::Jobs => State::Job(Suspension::of(object)),
            Source::Events => State::Event(ObservedEvent::of(object)),
        };
        ObservedObject { identity, state }
    }
}

impl Why {
    /// Tutti's messages begin with a code, which says more than `Unschedulable`.
    fn of(report: &Value, since: Option<Time>) -> Why {
        let message = text(&report["message"]);
        let reason = Code::of_message(message).map_or(text(&report["reason"]), |code| code.as_str());
        Why { reason: reason.into(), message: message.to_owned(), since }
    }
}

impl PodState {
    fn of(pod: &Value) -> PodState {
        let changed = |condition: &Value| time(&condition["lastTransitionTime"]);
        let has_failed = pod["status"]["phase"] == "Failed";
        let waiting = condition(pod, "PodScheduled", "False").filter(|_| !has_failed);
        PodState {
            waiting: waiting.map(|condition| Why::of(condition, changed(condition))),
            placed: name(&pod["spec"]["nodeName"]).zip(Some(condition(pod, "PodScheduled", "True").and_then(changed))),
            failed: has_failed.then(|| failure(pod, condition(pod, "Ready", "False").and_then(changed))),
        }
    }
}

fn failure(pod: &Value, since: Option<Time>) -> Why {
    let status = &pod["status"];
    if let Some(report) = name(&status["reason"]).map(|_| status).or(condition(pod, "DisruptionTarget", "True")) {
        return Why::of(report, since);
    }
    let mut containers =
        elements(&status["initContainerStatuses"]).iter().chain(elements(&status["containerStatuses"]).iter());
    let exit = containers.find_map(|container| {
        let ended = &container["state"]["terminated"];
        let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
        let message = format!("container {} ended with exit code {code}.", text(&container["name"]));
        Some(Why {
            reason: name(&ended["reason"]).unwrap_or("Error".into()),
            message,
            since: time(&ended["finishedAt"]),
        })
    });
    exit.unwrap_or_else(|| Why { reason: "Failed".into(), message: "its status gives no reason.".into(), since })
}

impl Suspension {
    fn of(job: &Value) -> Option<Suspension> {
        let is_over = ["Complete", "Failed"].iter().any(|end| condition(job, end, "True").is_some());
        let labels = |metadata: &Value| {
            let pairs = metadata["labels"].as_object().into_iter().flatten();
            pairs.map(|(key, value)| (key.as_str(), text(value))).collect()
        };
        let mut owners = elements(&job["metadata"]["ownerReferences"]).iter();
        (job["spec"]["suspend"] == true && !is_over).then(|| Suspension {
            since: condition(job, "Suspended", "True").and_then(|condition| time(&condition["lastTransitionTime"])),
            has_run: job["status"]["startTime"].is_string() || job["metadata"]["annotations"][ADMISSION].is_string(),
            labels: [&job["metadata"], &job["spec"]["template"]["metadata"]].map(labels),
            set: owners.find(|owner| owner["kind"] == "JobSet").and_then(|owner| name(&owner["name"])),
        })
    }
}

impl ObservedEvent {
    fn of(event: &Value) -> ObservedEvent {
        let object = &event["involvedObject"];
        let since = time(&event["lastTimestamp"]);
        let about = match text(&object["kind"]) {
            "Job" => Topic::Job { uid: text(&object["uid"]).into() },
            name if Kind::workloads().any(|kind| kind.runs_as() == Kind::JobSet && kind.name() == name) => {
                Topic::Set(key(object))
            }
            _ => Topic::Other,
        };
        let version = text(&event["metadata"]["resourceVersion"]).parse().unwrap_or_default();
        ObservedEvent {
            about,
            why: (event["type"] == "Warning").then(|| Why::of(event, since)),
            order: (since, version),
        }
    }
}
