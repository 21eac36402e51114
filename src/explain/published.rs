//! What the scheduler has said about a gang, on its pods, its PodGroup and its Events.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Source, Verdict};
use crate::api::json::{elements, text};
use crate::api::{Body, Kind, Object, WAITING, parse_time};
use crate::model::{Code, Name, Outlook, Time};

/// The Events that say where a gang stands. Others, such as `Preempted`, are about other gangs too, and are never read.
const MILESTONES: [&str; 5] = ["FailedScheduling", "Admitted", "AwaitingVolumes", "AwaitingDevices", "Scheduled"];

/// What is written on an object, of which the cache keeps no more than a code.
#[derive(Clone)]
pub enum PublishedStatus {
    /// The message of a pod's `PodScheduled=False`, from any scheduler.
    Refusal(Name),
    Outlook(Arc<Outlook>),
    /// A suspended workload's reason.
    Waiting(Name),
    /// Its name, ClusterQueue, state, counts and use, as `tutti queues -n` prints them in JSON.
    LocalQueue(Arc<Value>),
}

impl PublishedStatus {
    /// It parses the JSON only if the object can have one.
    pub fn on(object: &Object, json: &str) -> Option<PublishedStatus> {
        let manifest = || serde_json::from_str::<Value>(json).ok();
        Some(match &object.body {
            Body::Pod(pod) if pod.was_refused => PublishedStatus::Refusal(refusal_of(&manifest()?)?.into()),
            Body::PodGroup(_) => PublishedStatus::Outlook(outlook_on(&manifest()?)?.into()),
            Body::Workload(job) if job.suspended => {
                PublishedStatus::Waiting(manifest()?["metadata"]["annotations"][WAITING].as_str()?.into())
            }
            _ if object.kind() == Kind::LocalQueue => PublishedStatus::LocalQueue(local_queue(&manifest()?).into()),
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub struct Event {
    pub about: Name,
    pub uid: Name,
    pub reason: &'static str,
    pub message: Name,
    pub time: Time,
    /// Times are in whole seconds, so this breaks ties.
    pub version: u64,
    outlook: Option<Outlook>,
}

impl Event {
    /// It gives nothing for any but Tutti's milestones.
    pub fn read(event: &Value) -> Option<Event> {
        let reason = MILESTONES.into_iter().find(|milestone| event["reason"] == *milestone)?;
        (event["reportingComponent"] == "tutti").then_some(())?;
        Some(Event {
            about: event["involvedObject"]["name"].as_str()?.into(),
            uid: event["involvedObject"]["uid"].as_str()?.into(),
            reason,
            message: event["message"].as_str()?.into(),
            time: parse_time(event["lastTimestamp"].as_str()?).ok()?,
            version: event["metadata"]["resourceVersion"]
                .as_str()
                .and_then(|version| version.parse().ok())
                .unwrap_or(0),
            outlook: outlook_on(event),
        })
    }

    pub fn statement(&self) -> Option<Statement> {
        Statement::of(&self.message, Source::Event(self.time), self.outlook.clone())
    }
}

fn outlook_on(object: &Value) -> Option<Outlook> {
    serde_json::from_str(object["metadata"]["annotations"][Outlook::ANNOTATION].as_str()?).ok()
}

fn refusal_of(pod: &Value) -> Option<&str> {
    let is_refusal = |condition: &&Value| condition["type"] == "PodScheduled" && condition["status"] == "False";
    pod["status"]["conditions"].as_array()?.iter().find(is_refusal)?["message"].as_str()
}

pub struct Statement {
    pub verdict: Verdict,
    pub outlook: Option<Outlook>,
}

impl Statement {
    pub fn of(message: &str, source: Source, outlook: Option<Outlook>) -> Option<Statement> {
        let code = Code::of_message(message)?;
        // kube-scheduler quotes its extender within words of its own.
        let message = message[message.find(&format!("{code}:"))?..].to_owned();
        Some(Statement { verdict: Verdict { code, message, source: Some(source) }, outlook })
    }

    /// A pod or a suspended Job has the present code, but its first numbers. So it decides, and the others refresh it.
    pub fn freshest(pod: Option<Statement>, others: [Option<Statement>; 2]) -> Option<Statement> {
        let agrees =
            |other: &Statement| pod.as_ref().is_none_or(|statement| statement.verdict.code == other.verdict.code);
        others.into_iter().flatten().find(agrees).or(pod)
    }
}

fn local_queue(manifest: &Value) -> Value {
    let status = &manifest["status"];
    let active = elements(&status["conditions"]).iter().find(|condition| condition["type"] == "Active");
    let flavors = elements(status.get("flavorsUsage").unwrap_or(&status["flavorUsage"]));
    let used =
        flavors.iter().flat_map(|flavor| elements(&flavor["resources"]).iter().map(move |resource| (flavor, resource)));
    let used = used.filter(|(_, resource)| resource["total"] != "0").map(|(flavor, resource)| {
        let of_flavor = if flavors.len() > 1 { format!(" of {}", text(&flavor["name"])) } else { String::new() };
        format!("{} {}{of_flavor}", text(&resource["total"]), text(&resource["name"]))
    });
    let used = Some(Vec::from_iter(used).join(", ")).filter(|used| !used.is_empty());
    json!({
        "name": manifest["metadata"]["name"],
        "clusterQueue": manifest["spec"]["clusterQueue"],
        "state": active.map(|condition| &condition["reason"]),
        "running": status["admittedWorkloads"],
        "waiting": status["pendingWorkloads"],
        "used": used,
    })
}
