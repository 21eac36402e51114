//! Pauses that grow with each failure.

use std::time::Duration;

use super::Time;

/// Doubles with each failure after the first.
pub fn backoff(failures: u32, first: Duration, most: Duration) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(most)
}

#[derive(Clone, Default)]
pub struct Backoff {
    pub failures: u32,
    pub until: Time,
}

impl Backoff {
    /// Failures within one pause count once.
    pub fn fail(&mut self, now: Time, first: Duration, most: Duration) {
        if now >= self.until {
            self.failures = self.failures.saturating_add(1);
            self.until = now + backoff(self.failures, first, most);
        }
    }

    pub fn succeed(&mut self) {
        self.failures = 0;
    }
}
