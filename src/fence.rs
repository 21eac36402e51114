//! The time until which a leader may write. `failover` moves it, and `client` checks it before each write.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Time since some start. It never goes back, and unlike `Instant` it runs on while the machine is suspended.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    #[cfg(target_vendor = "apple")]
    let clock = rustix::time::ClockId::Monotonic;
    rustix::time::clock_gettime(clock).try_into().unwrap_or_default()
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub fn uptime() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed()
}

/// It is shut at first. Each write looks at the clock itself, since a thawed process runs its tasks in any order.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Duration>>);

impl Fence {
    pub fn is_open(&self) -> bool {
        uptime() < *self.deadline()
    }

    pub fn open_until(&self, deadline: Duration) {
        *self.deadline() = deadline;
    }

    pub fn shut(&self) {
        self.open_until(Duration::ZERO);
    }

    fn deadline(&self) -> MutexGuard<'_, Duration> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
