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

    /// Falls back to the last checkpoint, and gives the time whose work is lost, if it was running.
    pub fn interrupt(&mut self, now: Duration, work: Work) -> Option<Duration> {
        let worked = now - self.running_since.take()?;
        let saved = work.checkpoint_every.map_or(Duration::ZERO, |every| in_whole_intervals(worked, every));
        self.saved += saved;
        Some(worked - saved)
    }
}

pub fn in_whole_intervals(time: Duration, interval: Duration) -> Duration {
    time - Duration::from_millis((time.as_millis() % interval.as_millis()) as u64)
}
