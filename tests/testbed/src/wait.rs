//! Polling for what a cluster will come to, and for what it must not.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it is generous enough for a crowded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn poll<T>(patience: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + patience;
    loop {
        let found = probe();
        if found.is_some() || Instant::now() >= deadline {
            return found;
        }
        sleep(POLL_INTERVAL);
    }
}

/// The first thing that `probe` finds. Panics if it finds nothing for a minute.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(PATIENCE, probe) else { panic!("not within {PATIENCE:?}: {what}") };
    found
}

/// Returns once `holds` is true. Panics if it is false for a minute.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// For what Kubernetes itself delays. Panics if `holds` is false for that long and a minute.
#[track_caller]
pub fn wait_longer_until(what: &str, delay: Duration, holds: impl FnMut() -> bool) {
    wait_within(what, delay + PATIENCE, holds);
}

/// Panics if `holds` is false for that long.
#[track_caller]
pub fn wait_within(what: &str, patience: Duration, mut holds: impl FnMut() -> bool) {
    assert!(poll(patience, || holds().then_some(())).is_some(), "not within {patience:?}: {what}");
}

/// Panics if `holds` is false at any look during `period`.
#[track_caller]
pub fn stays(what: &str, period: Duration, mut holds: impl FnMut() -> bool) {
    let broken = poll(period, || (!holds()).then_some(()));
    assert!(broken.is_none(), "did not stay true for {period:?}: {what}");
}
