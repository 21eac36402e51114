//! The figures of a set of gangs: all of them, one queue's, or those of one size.

use std::time::Duration;

use super::ByReason;
use crate::simulator::history::{Gang, State};
use crate::units::percentile;

/// The waits up to each of these, and then the longer ones, are counted together.
pub const WAIT_BANDS: [Duration; 6] = [
    Duration::ZERO,
    Duration::from_secs(60),
    Duration::from_secs(600),
    Duration::from_secs(3_600),
    Duration::from_secs(6 * 3_600),
    Duration::from_secs(86_400),
];

#[derive(Default)]
pub struct Group {
    pub gangs: usize,
    pub finished: usize,
    pub pending: usize,
    pub preemptions: u64,
    pub gpu_hours: f64,
    pub lost_gpu_hours: f64,
    pub waited_for: ByReason,
    /// In milliseconds. They are sorted once all gangs are in.
    waits: Vec<u64>,
    /// Those of them that have not ended with a start.
    open_waits: Vec<u64>,
}

impl Group {
    pub(super) fn add(&mut self, gang: &Gang<'_>, gpu_hours: f64, wait: Option<Duration>) {
        self.gangs += 1;
        self.finished += usize::from(matches!(gang.state, State::Finished(_)));
        self.pending += usize::from(matches!(gang.state, State::Pending(_)));
        self.preemptions += u64::from(gang.record.preemptions);
        self.gpu_hours += gpu_hours;
        self.lost_gpu_hours += gang.record.lost_gpu_hours;
        self.waited_for.add_all(&gang.record.waited_for);
        self.waits.extend(wait.map(|wait| wait.as_millis() as u64));
        self.open_waits.extend(wait.filter(|_| gang.wait().is_none()).map(|wait| wait.as_millis() as u64));
    }

    pub(super) fn sorted(mut self) -> Self {
        self.waits.sort_unstable();
        self
    }

    /// The least wait that so many percent of the gangs didn't pass.
    pub fn wait(&self, percent: usize) -> Option<Duration> {
        percentile(&self.waits, percent)
    }

    /// Whether that wait is only reached by counting gangs that never started, and so is too low.
    pub fn is_wait_open(&self, percent: usize) -> bool {
        let Some(wait) = self.wait(percent).map(|wait| wait.as_millis() as u64) else { return false };
        let started = self.waits.partition_point(|other_wait| *other_wait <= wait)
            - self.open_waits.iter().filter(|open| **open <= wait).count();
        started < (self.waits.len() * percent).div_ceil(100)
    }

    /// How many waits fall into each of the [`WAIT_BANDS`], and beyond them.
    pub fn waits_by_band(&self) -> Vec<usize> {
        let ends = WAIT_BANDS.iter().map(|end| self.waits.partition_point(|wait| u128::from(*wait) <= end.as_millis()));
        ends.chain([self.waits.len()]).scan(0, |start, end| Some(end - std::mem::replace(start, end))).collect()
    }
}
