//! One thing that the check has found.

use std::fmt;

use http::StatusCode;
use serde_json::Value;

use super::manifest::key_of;
use crate::api::ObjectKey;
use crate::client::RequestError;
use crate::model::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Work would not start, or two systems would fight over it.
    Error,
    /// That may happen, or quota may be passed.
    Warning,
    /// It works, in Tutti's own way.
    Note,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub kind: Name,
    pub key: ObjectKey,
}

impl Subject {
    pub fn new(kind: &str, key: &ObjectKey) -> Self {
        Subject { kind: kind.into(), key: key.clone() }
    }

    pub fn of(kind: &str, manifest: &Value) -> Self {
        Subject { kind: kind.into(), key: key_of(manifest) }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub severity: Severity,
    pub code: &'static str,
    pub problem: String,
    pub remedy: String,
    pub objects: Vec<Subject>,
}

impl Finding {
    pub fn new(severity: Severity, code: &'static str, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Finding { severity, code, problem: problem.into(), remedy: remedy.into(), objects: Vec::new() }
    }

    pub fn about(mut self, objects: impl IntoIterator<Item = Subject>) -> Self {
        self.objects.extend(objects);
        self
    }

    pub fn unread(severity: Severity, what: &str, consequence: &str, error: &RequestError) -> Self {
        let problem = format!("The check can't read {what}, so {consequence}: {error}");
        let remedy = match error.status() {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => "Run it again, as someone who may read them.",
            _ => "Run it again once the API server can serve them.",
        };
        Finding::new(severity, "Unread", problem, remedy)
    }

    /// Both would write the status of every queue, each with its own numbers.
    pub fn queue_status(rival: &str, deployment: &Value) -> Self {
        let problem = format!("{rival} and Tutti would keep overwriting each other's status of the queues.");
        let remedy = format!("Set writeQueueStatus: false for as long as {rival} runs.");
        Finding::new(Severity::Error, "QueueStatus", problem, remedy).about([Subject::of("Deployment", deployment)])
    }
}
