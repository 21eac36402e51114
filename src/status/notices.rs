//! The Events, and the log lines, for what happens to a gang.

use std::time::Duration;

use super::writes::Event;
use crate::cache::{Cache, Gang};
use crate::model::{Name, Time, count_of, format_duration, natural_order};
use crate::scheduler::GangEvent;

const NODES_NAMED: usize = 4;

pub fn announce(cache: &Cache, gang: &Gang, event: &GangEvent, now: Time) -> Option<Event> {
    let (kind, about) = cache.event_target(gang)?;
    let (reason, message) = match event {
        GangEvent::Started(nodes) => ("Scheduled", started(gang, nodes, now.since(about.created))),
        GangEvent::AwaitingVolumes(claims) => (
            "AwaitingVolumes",
            format!("The gang has its nodes, and starts when {} bound.", count_of(*claims, "claim is", "claims are")),
        ),
        GangEvent::AwaitingDevices(pods) => (
            "AwaitingDevices",
            format!(
                "The gang has its nodes, and starts when the devices of {} meet their binding conditions.",
                count_of(*pods, "pod", "pods")
            ),
        ),
        GangEvent::Admitted(message) => ("Admitted", message.clone()),
        GangEvent::Preempted { message, .. } => ("Preempted", message.clone()),
        GangEvent::RunEnded(cause) => (cause.kind.as_str(), cause.message.clone()),
        GangEvent::Warning(reason, message) => (*reason, message.clone()),
    };
    match event {
        // The Event leaves its name out, and an administrator needs it.
        GangEvent::Preempted { by, .. } if by.key.namespace != gang.key.key.namespace => {
            tracing::info!("{}: {message} Its room goes to {by}.", gang.key);
        }
        _ => tracing::info!("{}: {message}", gang.key),
    }
    Some(Event { kind, about: about.clone(), reason, message, first: now, count: 1, outlook: None })
}

fn started(gang: &Gang, nodes: &[Name], age: Duration) -> String {
    let mut nodes: Vec<&str> = nodes.iter().map(Name::as_str).collect();
    nodes.sort_by(|a, b| natural_order(a, b));
    nodes.dedup();
    let mut named = nodes[..nodes.len().min(NODES_NAMED)].join(", ");
    if nodes.len() > NODES_NAMED {
        named += &format!(" and {}", count_of((nodes.len() - NODES_NAMED) as u64, "more node", "more nodes"));
    }
    let pods = count_of(gang.placed(), "pod", "pods");
    format!(
        "Scheduled {pods} on {named}, {} after it was created.",
        format_duration(Duration::from_secs(age.as_secs()))
    )
}
