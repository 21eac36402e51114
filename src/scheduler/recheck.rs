//! Gangs that are looked at again when something outside them has changed.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{GangId, Time};

/// Changes come in bursts.
const AT_MOST_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Recheck {
    gangs: BTreeSet<GangId>,
    /// What the changes' counter said at the last look.
    seen: Option<u64>,
    not_before: Time,
}

impl Recheck {
    pub fn set(&mut self, gang: GangId, belongs: bool) {
        if !belongs {
            self.gangs.remove(&gang);
        } else if self.gangs.insert(gang) {
            self.seen = None;
        }
    }

    pub fn wake_at(&self, revision: u64) -> Option<Time> {
        (!self.gangs.is_empty() && self.seen != Some(revision)).then_some(self.not_before)
    }

    pub fn due(&mut self, now: Time, revision: u64) -> Vec<GangId> {
        if self.wake_at(revision).is_none_or(|at| at > now) {
            return Vec::new();
        }
        self.seen = Some(revision);
        self.not_before = now + AT_MOST_EVERY;
        self.gangs.iter().copied().collect()
    }

    pub fn count(&self) -> usize {
        self.gangs.len()
    }
}
