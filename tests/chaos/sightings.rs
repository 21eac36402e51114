//! Evidence that a run has met what it is meant to test.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tutti_testbed::{Change, text};

use crate::audit::view::{View, annotation, is_tuttis, name};

pub const LOST_RACES: &str = "pods of Tutti's rejected by a kubelet";
const WON_RACES: &str = "pods of kube-scheduler's rejected by a kubelet";
const TAINTS: &str = "nodes tainted for a hero's plan";
pub const ROLLBACKS: &str = "RolledBack Events";
const REQUIRED: [&str; 7] = [
    LOST_RACES,
    ROLLBACKS,
    TAINTS,
    "Preempted Events",
    "EvictionNotice Events",
    "hero phases Draining",
    "hero phases Running",
];
const EVENTS: [&str; 6] = ["Scheduled", "Preempted", "EvictionNotice", "RolledBack", "MemberLost", "HoldExpired"];

#[derive(Default)]
pub struct Sightings {
    /// Each thing is named, since a list shows it again.
    seen: BTreeMap<String, BTreeSet<String>>,
    phase: String,
}

fn objects(change: &Change) -> &[Value] {
    match change {
        Change::Listed(all) => all,
        Change::Applied(object) => std::slice::from_ref(object),
        Change::Deleted(_) => &[],
    }
}

impl Sightings {
    pub fn event_changed(&mut self, change: &Change) {
        for event in objects(change) {
            let reason = text(&event["reason"]);
            if event["source"]["component"] == "tutti" && EVENTS.contains(&reason) {
                self.note(&format!("{reason} Events"), name(event));
            }
        }
    }

    pub fn policy_changed(&mut self, change: &Change) {
        for policy in objects(change) {
            let phase = text(&policy["status"]["phase"]);
            if std::mem::replace(&mut self.phase, phase.to_owned()) != phase {
                self.note(&format!("hero phases {phase}"), text(&policy["metadata"]["resourceVersion"]));
            }
        }
    }

    pub fn look_at(&mut self, view: &View) {
        for pod in view.pods.values().filter(|pod| pod.was_rejected()) {
            self.note(if is_tuttis(pod) { LOST_RACES } else { WON_RACES }, pod.uid());
        }
        for node in view.tainted_nodes() {
            let plan = annotation(&view.nodes[node], "hold").and_then(|hold| hold.split(',').next());
            self.note(TAINTS, &format!("{node} {plan:?}"));
        }
    }

    pub fn missing(&self) -> Vec<&'static str> {
        REQUIRED.into_iter().filter(|what| !self.seen.contains_key(*what)).collect()
    }

    pub fn counts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.seen.iter().map(|(what, names)| (what.as_str(), names.len()))
    }

    fn note(&mut self, what: &str, name: &str) {
        self.seen.entry(what.to_owned()).or_default().insert(name.to_owned());
    }
}
