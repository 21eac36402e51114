//! The Events that are yet to be written. Each has one write at most, however often its numbers change meanwhile.

use std::collections::VecDeque;
use std::time::Duration;

use super::writes::Event;
use crate::cache::{Cache, Gang};
use crate::model::{HashMap, HashSet, Name, Time};
use crate::scheduler::Outcome;

const MAX_QUEUED: usize = 50_000;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// As long as the API server keeps one by default.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// What an Event's name is made from. A gang's reasons share one key, so that an old one is never written after a new one.
type Key = (Name, &'static str, Time);

#[derive(Default)]
pub struct Events {
    /// Those that are due, and not in flight.
    line: VecDeque<Key>,
    due: HashMap<Key, Event>,
    in_flight: HashSet<Key>,
    /// Clusters limit Events apart from other writes, and that must not hold up the pods' conditions.
    paused_until: Time,
}

fn key_of(event: &Event) -> Key {
    (
        event.about.uid.clone(),
        event.reason,
        if event.reason == "FailedScheduling" { Time::default() } else { event.first },
    )
}

impl Events {
    pub fn push_for(&mut self, cache: &Cache, gang: &Gang, event: Event) {
        let copy = event.for_submitter(cache, gang);
        [event].into_iter().chain(copy).for_each(|event| self.push(event));
    }

    pub fn push(&mut self, event: Event) {
        let key = key_of(&event);
        if self.due.insert(key.clone(), event).is_none() && !self.in_flight.contains(&key) {
            self.line.push_back(key);
        }
        if self.line.len() > MAX_QUEUED {
            self.line.pop_front().and_then(|oldest| self.due.remove(&oldest));
        }
    }

    pub fn wake_at(&self) -> Option<Time> {
        (!self.line.is_empty()).then_some(self.paused_until)
    }

    pub fn pop(&mut self, now: Time) -> Option<Event> {
        let key = self.line.pop_front_if(|_| now >= self.paused_until)?;
        let event = self.due.remove(&key)?;
        self.in_flight.insert(key);
        Some(event)
    }

    pub fn done(&mut self, now: Time, event: Event, outcome: &Outcome) {
        let key = key_of(&event);
        self.in_flight.remove(&key);
        // A suspended Job has its reason nowhere else. Writing an Event twice makes one.
        let pause = match outcome {
            Outcome::Unavailable(pause) => Some(*pause),
            Outcome::Unknown(_) if now.since(event.first) < KEPT_FOR => Some(PAUSE_AFTER_ERROR),
            _ => None,
        };
        if let Some(pause) = pause {
            self.paused_until = self.paused_until.max(now + pause);
            self.due.entry(key.clone()).or_insert(event);
        }
        if self.due.contains_key(&key) {
            self.line.push_back(key);
        }
    }

    pub fn count(&self) -> usize {
        self.line.len() + self.in_flight.len()
    }
}
