//! `-n`: one namespace's queues and its own line, from what the scheduler has published there.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::api::Kind;
use crate::cli::format::write_json;
use crate::explain::{Answer, Namespace, State};
use crate::model::{Start, Time, format_time};
use crate::terminal::section;

const NONE: &str = "-";

pub struct NamespaceQueues {
    namespace: String,
    local_queues: Vec<Value>,
    /// Those that wait come first, by queue and place.
    gangs: Vec<Answer>,
    /// What the caller may not list.
    unseen: Vec<&'static str>,
}

impl NamespaceQueues {
    pub fn of(name: String, namespace: &Namespace, now: Time) -> NamespaceQueues {
        let mut gangs = namespace.line(now);
        gangs.sort_by_cached_key(|gang| {
            let place = gang.queue.as_ref().and_then(|queue| Some((queue.queue.clone(), queue.place?)));
            (gang.state != State::Waiting, gang.state == State::Running, place.is_none(), place)
        });
        let unseen = namespace.forbidden.iter().map(|kind| kind.resource().1);
        let unseen = unseen.chain(namespace.are_events_forbidden.then_some("events")).collect();
        NamespaceQueues { namespace: name, local_queues: namespace.local_queues.clone(), gangs, unseen }
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let gangs: Vec<Value> = self.gangs.iter().map(Answer::to_json).collect();
        write_json(
            out,
            &json!({"namespace": self.namespace, "localQueues": self.local_queues, "gangs": gangs, "forbidden": self.unseen}),
        )
    }

    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let cell = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => NONE.into(),
            other => other.to_string(),
        };
        let rows = self.local_queues.iter().map(|queue| {
            ["name", "clusterQueue", "state", "running", "waiting", "used"].map(|field| cell(&queue[field]))
        });
        section(out, ["LOCALQUEUE", "CLUSTERQUEUE", "STATE", "RUNNING", "WAITING", "USED"], rows)?;
        section(out, ["WORKLOAD", "QUEUE", "STATE", "PLACE", "STARTS", "REASON"], self.gangs.iter().map(row))?;
        match self.gangs.iter().find(|gang| gang.state == State::Waiting) {
            Some(gang) => writeln!(out, "For the whole reason: tutti explain {} -n {}", name_of(gang), self.namespace)?,
            None => writeln!(out, "Nothing waits in namespace {}.", self.namespace)?,
        }
        if !self.unseen.is_empty() {
            writeln!(out, "You may not list {} there, so this may be incomplete.", self.unseen.join(" or "))?;
        }
        Ok(())
    }
}

/// As `tutti explain` takes it.
fn name_of(gang: &Answer) -> String {
    format!("{}/{}", Kind::spelling(gang.kind), gang.key.name)
}

fn row(gang: &Answer) -> [String; 6] {
    let start = match gang.start {
        Some(Start::Soon) => "soon".into(),
        Some(Start::At(time)) => format_time(time),
        Some(Start::Guess(time)) => format!("about {}", format_time(time)),
        Some(Start::Unknown(_)) | None => NONE.into(),
    };
    [
        name_of(gang),
        gang.queue.as_ref().map_or(NONE.into(), |place| place.queue.clone()),
        format!("{:?}", gang.state),
        gang.queue.as_ref().and_then(|queue| queue.place).map_or(NONE.into(), |place| place.to_string()),
        start,
        gang.reason.as_ref().map_or(NONE, |reason| reason.code.as_str()).into(),
    ]
}
