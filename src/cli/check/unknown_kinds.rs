//! Objects that name a queue, and are of a kind that Tutti doesn't read.

use http::{Method, StatusCode};
use serde_json::Value;

use super::ask;
use super::finding::{Finding, Severity, Subject};
use super::manifest::is_over;
use super::rehearsal::ManagedScope;
use crate::api::json::{elements, text};
use crate::api::{Kind, QUEUE_LABEL};
use crate::client::Client;
use crate::config::Config;

/// Kubernetes' own kinds that make pods, beside those that Tutti has an adapter for.
const BUILT_IN: [[&str; 3]; 3] = [
    ["apps/v1", "ReplicaSet", "replicasets"],
    ["apps/v1", "DaemonSet", "daemonsets"],
    ["v1", "ReplicationController", "replicationcontrollers"],
];
const MOST_OF_A_KIND: u32 = 500;

/// The API version, the name and the plural of a CRD's kind, if it could be a workload that Tutti doesn't know.
pub fn unknown_kind(definition: &Value) -> Option<[String; 3]> {
    let spec = &definition["spec"];
    let [group, kind, plural] = [&spec["group"], &spec["names"]["kind"], &spec["names"]["plural"]].map(text);
    let served = elements(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let versions: Vec<String> = served.map(|version| format!("{group}/{}", text(&version["name"]))).collect();
    let is_known = group == "kueue.x-k8s.io" || versions.iter().any(|version| Kind::of(version, kind).is_some());
    let version = versions.into_iter().next().filter(|_| !is_known && spec["scope"] == "Namespaced")?;
    Some([version, kind.into(), plural.into()])
}

pub async fn findings(
    client: &Client,
    config: &Config,
    scope: &ManagedScope,
    custom: Vec<[String; 3]>,
) -> Vec<Finding> {
    let off = Kind::workloads().filter(|kind| !config.reads(*kind));
    let off = off.map(|kind| [kind.api_version(), kind.name(), kind.resource().1]);
    let mut findings = Vec::new();
    for [version, kind, plural] in BUILT_IN.into_iter().chain(off).map(|parts| parts.map(String::from)).chain(custom) {
        let path = format!("{}/{plural}?labelSelector={QUEUE_LABEL}&limit={MOST_OF_A_KIND}", Kind::root_of(&version));
        match ask(client, Method::GET, &path, &Value::Null).await {
            Ok(list) => {
                let objects = elements(&list["items"]).iter().filter(|object| is_submitted(object));
                let subjects = objects.map(|object| Subject::of(&kind, object));
                let subjects = subjects.filter(|subject| scope.manages(&subject.key.namespace));
                findings.extend(subjects.map(|subject| finding(&version, &kind).about([subject])));
            }
            // Whoever may read every kind is rare, and most kinds are no workloads.
            Err(error) if matches!(error.status(), Some(StatusCode::NOT_FOUND | StatusCode::FORBIDDEN)) => {}
            Err(error) => {
                findings.push(Finding::unread(Severity::Warning, &plural, "one in a queue may go unseen", &error))
            }
        }
    }
    findings
}

/// Controllers copy labels to what they make.
fn is_submitted(object: &Value) -> bool {
    !is_over(object) && elements(&object["metadata"]["ownerReferences"]).iter().all(|owner| owner["controller"] != true)
}

fn finding(version: &str, kind: &str) -> Finding {
    let (effect, remedy) = match Kind::of(version, kind).and_then(Kind::adapter) {
        Some(adapter) => ("The label has no effect.", format!("Add {} to integrations.frameworks.", adapter.framework)),
        None => (
            "Their pods are charged to the queue one by one, and don't start together.",
            "Move the queue label to their pods, wrap them in an AppWrapper, or have their operator make a PodGroup."
                .into(),
        ),
    };
    let problem = format!("These name a queue, and Tutti doesn't read {kind} ({version}). {effect}");
    Finding::new(Severity::Error, "UnknownKind", problem, remedy)
}
