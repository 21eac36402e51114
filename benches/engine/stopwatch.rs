//! The thread's CPU time, which other work on the machine disturbs less than it does the clock.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub struct Stopwatch(Duration);

fn now() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("a time that is not negative")
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch(now())
    }

    pub fn elapsed(&self) -> Duration {
        now() - self.0
    }
}
