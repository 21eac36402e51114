//! Stores the totals of usage, so that they outlast the scheduler.

use std::time::Duration;

use crate::model::Time;
use crate::request::{Verb, Write};
use crate::scheduler::{Outcome, Scheduler};

/// A failover forgets no more than this.
const STORE_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct UsageWriter {
    /// With the revision of the totals in it.
    due: Option<(u64, Write)>,
    stored_revision: u64,
    next: Time,
    has_warned: bool,
}

impl UsageWriter {
    pub fn wake_at(&self, scheduler: &Scheduler) -> Option<Time> {
        scheduler.has_usage_to_store(self.stored_revision).then_some(self.next)
    }

    pub fn review(&mut self, now: Time, scheduler: &Scheduler) {
        if self.wake_at(scheduler).is_some_and(|due| due <= now)
            && let Some((path, body)) = scheduler.usage_to_store(now)
        {
            let write = Write { verb: Verb::Apply, path: format!("{path}?fieldManager=tutti&force=true"), body };
            self.due = Some((scheduler.engine().state.usage.revision(), write));
            self.next = now + STORE_EVERY;
        }
    }

    pub fn next_write(&mut self) -> Option<(u64, Write)> {
        self.due.take()
    }

    pub fn done(&mut self, revision: u64, outcome: &Outcome) {
        let problem = match outcome {
            Outcome::Done => return (self.stored_revision, self.has_warned) = (revision, false),
            Outcome::Stale => "the cluster has no CRD for FairShareUsage, which `tutti crds` prints",
            Outcome::Refused(error) => error,
            Outcome::Unavailable(_) | Outcome::Unknown(_) => return,
        };
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("past usage can't be stored, so a restart would forget it: {problem}");
        }
    }
}
