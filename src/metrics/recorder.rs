//! The loop's side of the metrics: it counts what each step did, and takes the census without holding the loop up.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Metrics;
use super::census::{CensusRun, History};
use super::counters::gpu_seconds;
use crate::model::{HashMap, QueueKey, Time};
use crate::scheduler::{GangEvent, Output, Scheduler, existing_queue, waiting_since};

const CENSUS_EVERY: Duration = Duration::from_secs(1);
const SLICE: Duration = Duration::from_millis(1);
/// After each slice, the loop is left alone for so many times as long.
const REST: u32 = 24;
/// A slice in which the process was frozen says nothing about its cost.
const LONGEST_REST: Duration = Duration::from_secs(5);

pub struct Recorder {
    metrics: Metrics,
    histories: HashMap<Option<QueueKey>, History>,
    census_run: Option<CensusRun>,
    /// Whether anything may have changed since the last census began.
    is_outdated: bool,
    revision: u64,
    next_slice: Time,
}

impl Recorder {
    /// The replica leads for as long as this lasts.
    pub fn new(metrics: Metrics) -> Self {
        metrics.0.is_leader.store(true, Ordering::Relaxed);
        Recorder {
            metrics,
            histories: HashMap::default(),
            census_run: None,
            is_outdated: true,
            revision: 0,
            next_slice: Time(0),
        }
    }

    /// Call it after every step.
    pub fn note(&mut self, now: Time, had_input: bool, output: &Output, scheduler: &Scheduler) {
        let is_revised = std::mem::replace(&mut self.revision, scheduler.revision()) != self.revision;
        let is_deciding = output.wake_at == Some(now);
        if !(had_input || is_revised || is_deciding || !output.changed.is_empty() || !output.actions.is_empty()) {
            return;
        }
        self.is_outdated = true;
        for (gang, event) in &output.events {
            if let GangEvent::Started(_) = event
                && let Some(since) = waiting_since(scheduler, *gang)
            {
                let history = self.histories.entry(existing_queue(scheduler.cache(), *gang)).or_default();
                history.waits.observe(now.since(since).as_secs_f64());
            }
        }
        for loss in &output.losses {
            self.metrics.0.counters.count_loss(loss);
            let history = self.histories.entry(loss.queue.clone()).or_default();
            history.evictions.inc_by((loss.pods > 0).into());
            history.lost.inc_by(gpu_seconds(loss));
        }
    }

    /// Does a slice of the census if one is due, and says when the next is.
    pub fn advance(&mut self, now: Time, scheduler: &mut Scheduler) -> Option<Time> {
        let has_work = |recorder: &Self| recorder.is_outdated || recorder.census_run.is_some();
        if !scheduler.is_synced() || !has_work(self) {
            return None;
        }
        if now >= self.next_slice {
            let began = Instant::now();
            let least = if self.count_until(now, began + SLICE, scheduler) { CENSUS_EVERY } else { SLICE };
            self.next_slice = now + (began.elapsed() * (REST + 1)).clamp(least, LONGEST_REST);
        }
        has_work(self).then_some(self.next_slice)
    }

    /// Says whether the census is complete.
    fn count_until(&mut self, now: Time, deadline: Instant, scheduler: &mut Scheduler) -> bool {
        let mut tour = self.census_run.take().unwrap_or_else(|| {
            self.is_outdated = false;
            CensusRun::begin(scheduler)
        });
        while tour.count_one(scheduler) {
            if Instant::now() >= deadline {
                self.census_run = Some(tour);
                return false;
            }
        }
        let census = Arc::new(tour.finish(now, scheduler, &mut self.histories));
        let old = std::mem::replace(&mut *self.metrics.census(), census);
        drop(old);
        true
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.metrics.0.is_leader.store(false, Ordering::Relaxed);
        *self.metrics.census() = Arc::default();
    }
}
