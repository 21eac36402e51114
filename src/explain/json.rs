//! The answer for programs. `docs/explain.md` lists the fields.

use serde_json::{Map, Value, json};

use super::{Answer, Other, Others, Source};
use crate::model::{PODS, Remedy, Start, format_amount, format_time};

impl Answer {
    pub fn to_json(&self) -> Value {
        let reason = self.reason.as_ref().map(|verdict| {
            let (source, time) = match verdict.source {
                None => ("Cluster", Some(self.now)),
                Some(Source::Pod) => ("Pod", None),
                Some(Source::Workload) => ("Workload", None),
                Some(Source::PodGroup) => ("PodGroup", None),
                Some(Source::Event(time)) => ("Event", Some(time)),
            };
            json!({"code": verdict.code.as_str(), "message": verdict.message, "source": source, "asOf": time.map(format_time)})
        });
        let queue = self.queue.as_ref().map(
            |place| json!({"name": place.queue, "place": place.place, "waiting": place.waiting, "priority": place.priority}),
        );
        let estimate = self.start.map(|start| {
            let (time, why_not) = match start {
                Start::Soon => (Some(self.now), None),
                Start::At(time) | Start::Guess(time) => (Some(time), None),
                Start::Unknown(doubt) => (None, Some(doubt)),
            };
            let is_guess = matches!(start, Start::Guess(_));
            json!({"startsAt": time.map(format_time), "isGuess": is_guess, "whyNot": why_not, "message": self.start_in_words()})
        });
        json!({
            "apiVersion": self.kind.api_version(),
            "kind": self.kind.name(),
            "namespace": self.key.namespace,
            "name": self.key.name,
            "gang": self.gang.as_ref().map(|key| json!({"kind": key.kind.name(), "name": key.key.name})),
            "state": self.state,
            "summary": self.summary,
            "reason": reason,
            "queue": queue,
            "ahead": others(&self.ahead),
            "blockers": others(&self.blockers),
            "remedies": self.remedies.iter().map(remedy).collect::<Vec<_>>(),
            "estimate": estimate,
            "notes": self.notes,
            "omitted": self.omitted,
        })
    }
}

fn remedy(remedy: &Remedy) -> Value {
    let mut value = json!(remedy);
    value["message"] = remedy.to_string().into();
    value
}

fn others(others: &Others) -> Value {
    let other = |other: &Other| {
        let amounts = other.resources.iter().filter(|(name, _)| *name != PODS);
        let amounts = amounts.map(|(name, amount)| (name.to_string(), format_amount(name, amount).into()));
        json!({
            "kind": other.kind.name(),
            "namespace": other.key.namespace,
            "name": other.key.name,
            "queue": other.queue,
            "priority": other.priority,
            "pods": other.pods,
            "resources": amounts.collect::<Map<_, _>>(),
            "since": other.since.map(format_time),
            "endsAt": other.end.map(format_time),
            "heldFor": other.is_held_for,
            "shuttingDown": other.is_shutting_down,
        })
    };
    json!({"count": others.count, "first": others.first.iter().map(other).collect::<Vec<_>>()})
}
