//! Stops a backfilled gang, which uses room that is held for another, when its declared runtime is over.

use std::time::Duration;

use crate::cache::Stage;
use crate::model::{BackfillTerms, EvictionCause, GangId, Time, format_duration};
use crate::scheduler::{Cause, GangEvent, LossCause, Scheduler};

#[derive(Default)]
pub struct Backfill {
    /// It has been given held room, which its pods may not show yet.
    pub is_admitted: bool,
    began: Option<Time>,
    /// The shortest runtime that it has declared in this run. Its user can edit that.
    promised: Option<Duration>,
    /// Its declared runtime is no longer believed, or it would be started and stopped for ever.
    pub has_overrun: bool,
}

impl Backfill {
    pub fn terms(&self, stated: BackfillTerms) -> BackfillTerms {
        let runtime = stated.runtime.filter(|_| !self.has_overrun);
        BackfillTerms { runtime, backfilled: stated.backfilled || self.is_admitted, ..stated }
    }

    pub fn end_run(&mut self) {
        self.is_admitted = false;
        self.began = None;
        self.promised = None;
    }
}

impl Scheduler {
    /// When the gang's time is up. If that is now, it has been stopped.
    pub(in crate::scheduler) fn check_backfill(&mut self, id: GangId) -> Option<Time> {
        let gang = self.cache.gang(id)?;
        let lifecycle = &mut self.lifecycles[id];
        if !self.engine.has_allocations(id) {
            lifecycle.backfill.end_run();
        }
        let is_backfilled =
            lifecycle.backfill.is_admitted || gang.latest_attempt().is_some_and(|attempt| attempt.backfill);
        if !is_backfilled
            || gang.tally[Stage::Bound] == 0
            || lifecycle.is_evicting()
            || !self.cache.is_in_charge_of(gang)
        {
            return None;
        }
        let declared = lifecycle.backfill.terms(self.cache.backfill_terms(gang)).runtime;
        let recorded = gang
            .latest_attempt()
            .and_then(|attempt| attempt.runtime)
            .map(|seconds| Duration::from_secs(seconds.into()));
        let runtime = *lifecycle
            .backfill
            .promised
            .insert([declared, recorded, lifecycle.backfill.promised].into_iter().flatten().min()?);
        let first_start = || {
            let bound = self.cache.members(gang).filter(|(_, entry)| entry.stage() == Stage::Bound);
            bound.filter_map(|(_, entry)| entry.pod.started).min().map_or(self.now, |start| start.min(self.now))
        };
        let end = *lifecycle.backfill.began.get_or_insert_with(first_start) + runtime;
        if end > self.now {
            return Some(end);
        }
        lifecycle.backfill.has_overrun = true;
        let message = format!(
            "The gang was let into held room because it declared a runtime of {}, and that is over. \
             It is queued again, for room that is not held.",
            format_duration(runtime)
        );
        self.output.events.push((id, GangEvent::Warning(EvictionCause::Overran.as_str(), message.clone())));
        self.count_loss(Some(id), None, LossCause::Overran);
        self.release(id, &Cause { kind: EvictionCause::Overran, message });
        Some(self.now)
    }
}
