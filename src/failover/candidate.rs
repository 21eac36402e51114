//! The rules of the election, without I/O or a clock. Times are this process's own: no two clocks are ever compared.

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::printable;

/// How long others wait for a Lease that doesn't change.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long a renewal lets the leader write. The rest of the Lease is for its last writes to land.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// With no holder, this duration says that the last one left in good order. It is what client-go writes too.
const GIVEN_UP_SECONDS: u64 = 1;

pub struct Candidate {
    identity: String,
    /// The Lease's `spec` as it was last seen; null if there is none.
    spec: Value,
    /// Until when another may be leading.
    taken_until: Duration,
    /// Until when this one may write, once it has led.
    deadline: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Move {
    /// Look again at this time, or sooner.
    Wait(Duration),
    /// Write [`Candidate::claim`], on the version that was seen.
    Claim,
    /// It has led, and never will again.
    Quit(String),
}

impl Candidate {
    pub fn new(identity: String) -> Self {
        Candidate { identity, spec: Value::Null, taken_until: Duration::ZERO, deadline: None }
    }

    pub fn holder(&self) -> &str {
        self.spec["holderIdentity"].as_str().unwrap_or_default()
    }

    pub fn is_holder(&self) -> bool {
        self.holder() == self.identity
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    /// `now` is no earlier than the answer that gave `spec`.
    pub fn see(&mut self, now: Duration, spec: &Value) {
        if self.spec == *spec {
            return;
        }
        let was_held = !self.holder().is_empty();
        self.spec = spec.clone();
        let seconds = spec["leaseDurationSeconds"].as_u64();
        if !self.holder().is_empty() {
            self.taken_until = now.saturating_add(seconds.map_or(LEASE_DURATION, Duration::from_secs));
        } else if seconds == Some(GIVEN_UP_SECONDS) {
            self.taken_until = now;
        } else if was_held {
            // It was deleted or emptied under a leader, which may not know yet.
            self.taken_until = now + LEASE_DURATION;
        }
    }

    pub fn next(&self, now: Duration) -> Move {
        match (self.deadline, self.holder()) {
            (Some(deadline), _) if now >= deadline => {
                Move::Quit(format!("it was not renewed within {} s", RENEW_DEADLINE.as_secs()))
            }
            // Also after a claim whose answer was lost.
            _ if self.is_holder() => Move::Claim,
            (Some(_), "") => Move::Quit("it was deleted or emptied".into()),
            (Some(_), other) => Move::Quit(format!("{} holds it now", printable(other))),
            (None, _) if now >= self.taken_until => Move::Claim,
            (None, _) => Move::Wait(self.taken_until),
        }
    }

    /// The `spec` that takes or renews the Lease. The date is for people, and makes each renewal a change.
    pub fn claim(&self, date: &str) -> Value {
        let mut spec = if self.spec.is_object() { self.spec.clone() } else { json!({}) };
        if !self.is_holder() {
            let transitions = spec["leaseTransitions"].as_i64().map_or(0, |count| count.saturating_add(1));
            spec["leaseTransitions"] = transitions.min(i32::MAX.into()).into();
            spec["holderIdentity"] = self.identity.as_str().into();
            spec["acquireTime"] = date.into();
        }
        spec["leaseDurationSeconds"] = LEASE_DURATION.as_secs().into();
        spec["renewTime"] = date.into();
        spec
    }

    /// Takes the answer to a claim. Others can't have seen that before it was sent, so the time counts from then.
    pub fn claimed(&mut self, sent: Duration, now: Duration, spec: &Value) {
        self.see(now, spec);
        if self.is_holder() && self.deadline.is_none_or(|deadline| now < deadline) {
            self.deadline = Some(sent + RENEW_DEADLINE);
        }
    }

    /// The `spec` that lets another take the Lease at once.
    pub fn resignation(&self, date: &str) -> Value {
        let mut spec = self.claim(date);
        spec["holderIdentity"] = "".into();
        spec["leaseDurationSeconds"] = GIVEN_UP_SECONDS.into();
        spec
    }
}
