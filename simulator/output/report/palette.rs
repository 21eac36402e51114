//! The colours of a report's queues, and the meanings of its reasons.

use super::Played;
use crate::drawing::Palette;
use crate::model::{Code, HashMap, HashSet, Name, natural_order};
use crate::simulator::rehearsal::heroes;

/// The queues that used most have a colour of their own.
pub fn of(cases: &[Played<'_>]) -> Palette {
    let mut hours: HashMap<Name, f64> = HashMap::default();
    let mut of_heroes = HashSet::default();
    for Played { history, results, .. } in cases {
        for (name, group) in results.queues.iter() {
            *hours.entry(name.clone()).or_default() += group.gpu_hours;
        }
        for (id, plan) in heroes(history.scenario) {
            let record = &history.records[id];
            if record.state.is_some() {
                of_heroes.insert(history.scenario.queue_names.of(plan, record.queue.as_ref()));
            }
        }
    }
    let mut queues: Vec<Name> = hours.keys().cloned().collect();
    queues.sort_by(|a, b| hours[b].total_cmp(&hours[a]).then_with(|| natural_order(a, b)));
    Palette::new(queues, &of_heroes, "other queues")
}

pub fn meaning(code: Code) -> &'static str {
    match code {
        Code::Invalid => "a field of the gang is not valid",
        Code::Unsupported => "it asks for something that Tutti can't honour",
        Code::PodGroupNotFound => "its PodGroup is missing",
        Code::QueueNotFound => "its queue is missing",
        Code::NotPermitted => "it may not use its queue",
        Code::Paused => "it is paused",
        Code::QueueStopped => "its queue is stopped",
        Code::WaitingForPods => "not all of its pods are there",
        Code::NeverFits => "too large for the empty cluster, or for its quota",
        Code::PodsNotReady => "its pods did not get ready",
        Code::BorrowingBackoff => "it kept losing borrowed room",
        Code::BindFailed => "its pods could not be bound",
        Code::AwaitingPreemption => "its victims have yet to go, or a hero's window to open",
        Code::QuotaExceeded => "its queue has no quota left",
        Code::BehindInQueue => "an earlier gang must start first",
        Code::Held => "the room is kept for a hero or a starving gang",
        Code::SearchLimit => "the search for a place stopped early",
        Code::NoTopologyFit => "it would fit, but not close enough together",
        Code::NoFit => "the nodes have too little room",
    }
}
