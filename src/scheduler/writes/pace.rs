//! How fast to write, and a clock that stands still while writing is impossible.

use std::time::Duration;

use crate::model::Time;

/// etcd and the API server batch what comes together, so 32 binds at once are a sixth slower than this.
const MAX_WINDOW: usize = 64;

pub struct Pace {
    /// How many binds may be under way. Half as many other writes may.
    window: usize,
    paused_until: Time,
    lost: Duration,
    last_tick: Time,
}

impl Default for Pace {
    fn default() -> Self {
        Pace { window: MAX_WINDOW, paused_until: Time(i64::MIN), lost: Duration::ZERO, last_tick: Time(i64::MIN) }
    }
}

impl Pace {
    /// Moves to `now`. It was `blind` since the last tick if a watch was down.
    pub fn tick(&mut self, now: Time, blind: bool) {
        if self.last_tick != Time(i64::MIN) {
            self.lost += if blind { now } else { now.min(self.paused_until) }.since(self.last_tick);
        }
        self.last_tick = now;
    }

    /// The time, less all the time in which nothing could be written. Deadlines for gangs run on it.
    pub fn working_time(&self) -> Time {
        self.last_tick - self.lost
    }

    pub fn paused_until(&self) -> Option<Time> {
        (self.paused_until > self.last_tick).then_some(self.paused_until)
    }

    pub fn window(&self) -> usize {
        if self.paused_until().is_some() { 0 } else { self.window }
    }

    pub fn slow_down(&mut self, pause: Duration) {
        // The writes that were under way together are turned away together, and count once.
        if self.paused_until().is_none() {
            self.window = self.window.div_ceil(2);
        }
        self.paused_until = self.paused_until.max(self.last_tick + pause);
    }

    pub fn speed_up(&mut self) {
        self.window = MAX_WINDOW.min(self.window + 1);
    }
}
