//! How fast status is written: behind binds, and more slowly when the API server is busy or refuses it.

use std::time::Duration;

use super::{Reporter, WriteId};
use crate::model::{Backoff, Time};
use crate::request::Write;
use crate::scheduler::{Outcome, Scheduler};

const MAX_WINDOW: usize = 8;
/// While binds are queued, status gets one write in this time, so that it is slowed but never starved.
const TRICKLE: Duration = Duration::from_millis(200);
pub const FIRST_RETRY: Duration = Duration::from_secs(5);
const SLOWEST_RETRY: Duration = Duration::from_secs(120);

pub struct Pace {
    /// How many writes may be under way.
    window: usize,
    /// The writes that were under way together are turned away together, and until then count once.
    narrowed_until: Time,
    next_trickle: Time,
}

impl Default for Pace {
    fn default() -> Self {
        Pace { window: MAX_WINDOW, narrowed_until: Time(i64::MIN), next_trickle: Time(i64::MIN) }
    }
}

impl Pace {
    pub fn note(&mut self, now: Time, outcome: &Outcome) {
        match outcome {
            Outcome::Done if now >= self.narrowed_until => self.window = MAX_WINDOW.min(self.window + 1),
            Outcome::Unavailable(pause) if now >= self.narrowed_until => {
                self.window = self.window.div_ceil(2);
                self.narrowed_until = now + *pause;
            }
            _ => {}
        }
    }
}

/// For writes that are refused, or get no answer. A missing right would otherwise cost the same load for ever.
pub fn back_off(backoff: &mut Backoff, now: Time) {
    backoff.fail(now, FIRST_RETRY, SLOWEST_RETRY);
}

impl Reporter {
    /// Starts as many writes as there is time for, beside those `in_flight`. It says when to come back, unless an
    /// outcome or a step comes first.
    pub fn start_writes(
        &mut self,
        now: Time,
        scheduler: &mut Scheduler,
        in_flight: usize,
        mut start: impl FnMut(WriteId, Write),
    ) -> Option<Time> {
        if !scheduler.is_synced() || scheduler.paused_until().is_some() {
            return scheduler.paused_until().filter(|_| scheduler.is_synced());
        }
        for place in in_flight..self.pace.window {
            if scheduler.has_binds_queued() && now < self.pace.next_trickle {
                return Some(self.pace.next_trickle);
            }
            self.pace.next_trickle = now + TRICKLE;
            if place == in_flight {
                self.look_for_news(now, scheduler);
            }
            let Some((write_id, write)) = self.take_write(now, scheduler.cache()) else {
                return self.wake_at(scheduler);
            };
            start(write_id, write);
        }
        None
    }
}
