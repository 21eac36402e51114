//! The questions that tests ask of a pod.

use serde_json::Value;

use crate::manifests::GANG_LABEL;
use crate::{elements, text};

/// A pod as the API server gave it.
#[derive(Clone, Debug)]
pub struct Pod(pub Value);

impl Pod {
    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub fn gang(&self) -> &str {
        text(&self.0["metadata"]["labels"][GANG_LABEL])
    }

    pub fn node(&self) -> Option<&str> {
        self.0["spec"]["nodeName"].as_str()
    }

    pub fn phase(&self) -> &str {
        text(&self.0["status"]["phase"])
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Its kubelet had no room for it.
    pub fn was_rejected(&self) -> bool {
        let reason = text(&self.0["status"]["reason"]);
        reason == "UnexpectedAdmissionError" || reason.starts_with("OutOf")
    }

    pub fn is_terminating(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
    }

    /// It has a node, and is neither over nor on its way out.
    pub fn is_placed(&self) -> bool {
        self.node().is_some() && !self.has_ended() && !self.is_terminating()
    }

    /// `PodScheduled`, while it is false.
    pub fn why_it_waits(&self) -> Option<Condition> {
        Condition::of(&self.0, "PodScheduled").filter(|condition| !condition.holds)
    }

    pub fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", text(&self.0["metadata"]["namespace"]), self.name())
    }
}

/// An entry of any object's `status.conditions`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub holds: bool,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub fn of(object: &Value, kind: &str) -> Option<Self> {
        let found = elements(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)?;
        Some(Self {
            holds: found["status"] == "True",
            reason: text(&found["reason"]).to_owned(),
            message: text(&found["message"]).to_owned(),
        })
    }
}
