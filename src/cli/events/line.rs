//! One thing that happened, as text or JSON.

use std::time::Duration;

use serde_json::json;

use super::feed::Source;
use super::observed::{Identity, Why};
use crate::model::{Name, Time, format_duration, format_time, printable};
use crate::terminal::terminal_safe;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    Text,
    /// One object on each line
    Json,
}

pub struct Line {
    pub time: Time,
    pub about: Identity,
    pub what: What,
}

pub enum What {
    Queued,
    Waiting(Why),
    Scheduled { node: Name, waited: Duration },
    Failed(Why),
}

impl Line {
    pub fn written(&self, style: Style, with_namespace: bool) -> String {
        let Identity { source, key, job, queue, .. } = &self.about;
        let time = format_time(self.time);
        let message = self.message();
        let kind = if *source == Source::Jobs { "Job" } else { "Pod" };
        let (event, reason, placed) = match &self.what {
            What::Queued => ("queued", None, None),
            What::Waiting(why) => ("waiting", Some(&why.reason), None),
            What::Scheduled { node, waited } => ("scheduled", None, Some((node, waited.as_secs()))),
            What::Failed(why) => ("failed", Some(&why.reason), None),
        };
        if style == Style::Text {
            let namespace = if with_namespace { format!("{}  ", key.namespace) } else { String::new() };
            let line = format!("{time}  {event:9}  {namespace}{}/{}  {message}", kind.to_lowercase(), key.name);
            return printable(&line).into_owned();
        }
        let (node, waited) = placed.unzip();
        let line = json!({
            "time": time, "event": event, "kind": kind, "namespace": key.namespace, "name": key.name, "job": job,
            "queue": queue, "reason": reason, "message": message, "node": node, "waitedSeconds": waited,
        });
        terminal_safe(&line.to_string())
    }

    fn message(&self) -> String {
        let queue = self.about.queue.as_ref().map(|name| format!(" in queue {name}")).unwrap_or_default();
        match &self.what {
            What::Queued if self.about.source == Source::Jobs => {
                format!("Suspended{queue}, so it makes no pods for now.")
            }
            What::Queued => format!("Created{queue}."),
            What::Scheduled { node, waited } => format!("On {node}, after {}.", format_duration(*waited)),
            What::Waiting(Why { reason, message, .. }) | What::Failed(Why { reason, message, .. }) => {
                if message.is_empty() {
                    reason.to_string()
                } else if message.starts_with(reason.as_str()) {
                    message.clone()
                } else {
                    format!("{reason}: {message}")
                }
            }
        }
    }
}
