//! How far a piece of work has come.

use std::time::Duration;

use crate::simulator::scenario::Work;

#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The work up to the last checkpoint.
    saved: Duration,
    running_since: Option<Duration>,
}

impl Progress {
    pub fn is_running(&self) -> bool {
        self.running_since.is_some()
    }

    pub fn start(&mut self, now: Duration) {
        self.running_since = Some(now);
    }

    /// When it will be done, if nothing interrupts it.
    pub fn done_at(&self, work: Work) -> Option<Duration> {
        Some(self.running_since? + work.duration?.saturating_sub(self.saved))
    }

    /// Falls back to the last checkpoint, and tells whether it was running.
    pub fn interrupt(&mut self, now: Duration, work: Work) -> bool {
        let Some(since) = self.running_since.take() else { return false };
        if let Some(every) = work.checkpoint_every {
            self.saved += in_whole_intervals(now - since, every);
        }
        true
    }
}

pub fn in_whole_intervals(time: Duration, interval: Duration) -> Duration {
    time - Duration::from_millis((time.as_millis() % interval.as_millis()) as u64)
}
