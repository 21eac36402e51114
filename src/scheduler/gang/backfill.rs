//! Stops a backfilled gang, which uses room that is held for another, when its declared runtime is over.

use std::time::Duration;

use super::CheckResult;
use super::evictions::release;
use crate::cache::{Stage, backfill_terms, is_in_charge_of};
use crate::messages::Event;
use crate::model::{BackfillTerms, EvictionCause, GangId, Time};
use crate::scheduler::context::Context;
use crate::scheduler::reports::count_loss;
use crate::scheduler::{Cause, LossCause};

#[derive(Default, PartialEq)]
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
        BackfillTerms {
            runtime,
            backfilled: stated.backfilled || self.is_admitted,
            has_overrun: self.has_overrun,
            ..stated
        }
    }

    pub fn end_run(&mut self) {
        self.is_admitted = false;
        self.began = None;
        self.promised = None;
    }
}

pub fn check_backfill(cx: &mut Context, id: GangId) -> Option<CheckResult> {
    let gang = cx.cache.gang(id)?;
    let lifecycle = &mut cx.lifecycles[id];
    if !cx.engine.state.has_allocations(id) {
        lifecycle.backfill.end_run();
    }
    let is_backfilled = lifecycle.backfill.is_admitted || gang.latest_attempt().is_some_and(|attempt| attempt.backfill);
    if !is_backfilled || gang.bound() == 0 || lifecycle.is_evicting() || !is_in_charge_of(&cx.cache, gang) {
        return None;
    }
    let declared = lifecycle.backfill.terms(backfill_terms(&cx.cache, gang)).runtime;
    let recorded = gang.latest_attempt().and_then(|attempt| Some(Duration::from_secs(attempt.runtime?.into())));
    let runtime = [declared, recorded, lifecycle.backfill.promised].into_iter().flatten().min()?;
    lifecycle.backfill.promised = Some(runtime);
    let first_start = || {
        let bound = cx.cache.members(gang).filter(|(_, entry)| entry.stage() == Stage::Bound);
        bound.filter_map(|(_, entry)| entry.pod.started).min().map_or(cx.now, |start| start.min(cx.now))
    };
    let end = *lifecycle.backfill.began.get_or_insert_with(first_start) + runtime;
    if end > cx.now {
        return Some(CheckResult::Again(end));
    }
    lifecycle.backfill.has_overrun = true;
    let event = Event::Overran { runtime };
    cx.output.warn(id, &event);
    count_loss(cx, Some(id), None, LossCause::Overran);
    release(cx, id, &Cause::new(EvictionCause::Overran, &event));
    Some(CheckResult::Changed)
}
