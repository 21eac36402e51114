//! Ends a run that may not go on: it is paused, its queue is drained, its time is up, or it does no work.

use std::time::Duration;

use super::evictions::release;
use super::{CheckResult, GangPhase};
use crate::api::Admission;
use crate::cache::{
    Gang, Readiness, Stage, class_priority, draining_queue, hero_role_of, is_in_charge_of, is_paused, max_exec_time,
    readiness_of, record_of, set_record,
};
use crate::engine::first_in_the_way;
use crate::messages::{Event, Stall, Why};
use crate::model::{EvictionCause, GangId, Time, backoff};
use crate::scheduler::context::Context;
use crate::scheduler::hero::release_hero_room;
use crate::scheduler::recheck::Recheck;
use crate::scheduler::reports::count_loss;
use crate::scheduler::{Cause, GangEvent, JobChange, LossCause};

/// For a gang whose pods never got ready. These are Kueue's defaults.
const FIRST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

/// After so many runs whose pods did not get ready.
pub fn pause_after(failures: u32) -> Duration {
    backoff(failures, FIRST_BACKOFF, LONGEST_BACKOFF)
}

#[derive(Default, PartialEq)]
pub struct RunLimits {
    /// When the present run began, if the gang has a maximum time.
    began: Option<Time>,
    /// Why it does no work, how many members had succeeded when that began, and when.
    stall: Option<(IdleCause, u32, Time)>,
    /// Its record as of the end of its last run.
    closed: Admission,
}

impl RunLimits {
    pub fn end_run(&mut self) {
        self.began = None;
        self.stall = None;
    }
}

/// Why a gang's minimum is not at work on the room that it has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IdleCause {
    /// In a queue, as with Kueue's `waitForPodsReady`.
    NotReady,
    /// Outside a queue and for a hero, only containers that don't run count.
    NotRunning,
    LostMember,
    /// Its workload has ended, and its operator has left pods running.
    Over,
}

pub fn check_run_limits(
    cx: &mut Context,
    idle: &mut Recheck,
    id: GangId,
    readiness: &Readiness,
) -> Option<CheckResult> {
    let gang = cx.cache.gang(id)?;
    let has_room = gang.ours_placed > 0 || cx.engine.state.holds(id) > 0;
    if !has_room || cx.lifecycles[id].is_evicting() || !is_in_charge_of(&cx.cache, gang) {
        cx.lifecycles[id].run_limits.end_run();
        idle.set(id, false);
        return None;
    }
    let stall = idleness_of(cx, id, gang, readiness);
    let limit = max_exec_time(&cx.cache, gang);
    let record = record_of(&cx.cache, gang);
    let lifecycle = &mut cx.lifecycles[id];
    if limit.is_some() && lifecycle.run_limits.began.is_none() && gang.bound() > 0 {
        let ran = |stage| stage == Stage::Bound || stage == Stage::Succeeded && record.since.is_some();
        let starts =
            cx.cache.members(gang).filter(|(_, entry)| ran(entry.stage())).filter_map(|(_, entry)| entry.pod.started);
        lifecycle.run_limits.began = starts.min().max(record.since).min(Some(cx.now)).or(Some(cx.now));
    }
    let succeeded = gang.succeeded();
    let goes_on = lifecycle.run_limits.stall.filter(|&(old, before, _)| Some(old) == stall && succeeded <= before);
    lifecycle.run_limits.stall = goes_on.or(stall.map(|stall| (stall, succeeded, cx.now)));

    let time_up = lifecycle.run_limits.began.zip(limit).map(|(began, limit)| began + limit.saturating_sub(record.ran));
    let overdue =
        lifecycle.run_limits.stall.zip(cx.config.gangs.ready_within).map(|((.., since), limit)| since + limit);
    let is_overdue = overdue.is_some_and(|end| end <= cx.now);
    let is_idle = is_overdue
        && match stall {
            Some(IdleCause::NotRunning) => hero_role_of(&cx.cache, gang).hero().is_none(),
            Some(IdleCause::LostMember) => lifecycle.phase.get() == GangPhase::Degraded,
            Some(IdleCause::Over) => true,
            Some(IdleCause::NotReady) | None => false,
        };
    idle.set(id, is_idle);
    if let Some(queue) = draining_queue(&cx.cache, gang) {
        end_run(cx, id, LossCause::Drained, Cause::new(EvictionCause::Drained, &Event::Drained { queue }));
    } else if gang.bare == 0 && is_paused(&cx.cache, gang) {
        end_run(cx, id, LossCause::Paused, Cause::new(EvictionCause::Paused, &Event::Paused));
    } else if let Some(limit) = limit.filter(|_| time_up.is_some_and(|end| end <= cx.now)) {
        end_run(cx, id, LossCause::TimeUp, Cause::new(EvictionCause::TimeUp, &Event::TimeUp { limit }));
    } else if is_overdue && !is_idle && stall != Some(IdleCause::LostMember) {
        end_stalled_run(cx, id);
    } else {
        return time_up.into_iter().chain(overdue.filter(|_| !is_overdue)).min().map(CheckResult::Again);
    }
    Some(CheckResult::Changed)
}

fn idleness_of(cx: &Context, id: GangId, gang: &Gang, readiness: &Readiness) -> Option<IdleCause> {
    let lifecycle = &cx.lifecycles[id];
    gang.latest_attempt()?;
    if gang.key.kind.is_integration() && gang.outcome().is_some() && gang.bound() > 0 {
        return Some(IdleCause::Over);
    }
    if !readiness.has_min_members {
        // Nothing counts a pod group's members that have succeeded and been deleted before a restart.
        let is_certain =
            !gang.key.is_pod_group() || gang.tally[Stage::Failed] > 0 || lifecycle.phase.ran_until().is_some();
        return (is_certain && lifecycle.phase.get().has_lost_members()).then_some(IdleCause::LostMember);
    }
    let needed = readiness.size.saturating_sub(readiness.done);
    if gang.ready >= needed {
        None
    } else if gang.admitted_to.is_some() && hero_role_of(&cx.cache, gang).hero().is_none() {
        Some(IdleCause::NotReady)
    } else {
        (gang.working < needed).then_some(IdleCause::NotRunning)
    }
}

/// Ends the run of one idle gang whose room another wants, and says whether there was any.
pub fn release_idle(cx: &mut Context, idle: &mut Recheck) -> bool {
    let idle = if cx.stopping { Vec::new() } else { idle.due(cx.now, cx.engine.state.revision()) };
    if idle.is_empty() {
        return false;
    }
    let Some(id) = first_in_the_way(&mut cx.engine, &idle) else { return false };
    end_stalled_run(cx, id);
    true
}

fn end_stalled_run(cx: &mut Context, id: GangId) {
    let Some((gang, (idleness, ..))) = cx.cache.gang(id).zip(cx.lifecycles[id].run_limits.stall) else {
        return;
    };
    let Readiness { size, done, .. } = readiness_of(&cx.cache, gang);
    let waited = cx.config.gangs.ready_within.unwrap_or_default();
    let bound = cx.cache.members(gang).map(|(_, entry)| entry).filter(|entry| entry.stage() == Stage::Bound);
    let stuck =
        bound.filter_map(|entry| Some((entry.meta.key.name.clone(), entry.pod.rare.stuck.as_deref()?.clone()))).min();
    let [ready, running, left] = [gang.ready, gang.working, gang.bound()].map(|count| count.saturating_add(done));
    let (stall, loss) = match idleness {
        IdleCause::Over => {
            let event = Event::LeftRunning { count: gang.bound(), waited };
            return end_run(cx, id, LossCause::PodsNotReady, Cause::new(EvictionCause::Preempted, &event));
        }
        IdleCause::NotReady => (Stall::NotReady { ready, size, waited, stuck }, LossCause::PodsNotReady),
        IdleCause::NotRunning => (Stall::NotRunning { running, size, waited, stuck }, LossCause::PodsNotReady),
        IdleCause::LostMember => (Stall::LostMember { left, size, waited }, LossCause::MemberLost),
    };
    let pause = pause_after(record_of(&cx.cache, gang).unready.saturating_add(1));
    let reason = cx.lifecycles[id].backoff.begin(Why::Stalled { stall, pause }, cx.now + pause);
    end_run(cx, id, loss, Cause::new(EvictionCause::PodsNotReady, &reason));
}

fn end_run(cx: &mut Context, id: GangId, loss: LossCause, cause: Cause) {
    cx.output.events.push((id, GangEvent::RunEnded(cause.clone())));
    if loss != LossCause::PodsNotReady {
        release_hero_room(cx, id);
    }
    count_loss(cx, Some(id), None, loss);
    release(cx, id, &cause);
}

/// Adds the run that is ending to the gang's record.
pub fn close_record(cx: &mut Context, id: GangId, kind: EvictionCause) {
    let Some((gang, lifecycle)) = cx.cache.gang(id).zip(cx.lifecycles.get_mut(id)) else { return };
    let old = record_of(&cx.cache, gang);
    let ran = lifecycle.run_limits.began.map(|began| cx.now.since(began)).unwrap_or_default();
    let mut record = Admission {
        asked: None,
        since: None,
        ran: old.ran + Duration::from_secs(ran.as_secs()),
        priority: class_priority(&cx.cache, gang),
        overran: lifecycle.backfill.has_overrun,
        ..old
    };
    match kind {
        EvictionCause::PodsNotReady => {
            record.unready = record.unready.saturating_add(1);
            record.requeued = Some(cx.now.in_whole_seconds());
        }
        EvictionCause::TimeUp => record.ran = record.ran.max(max_exec_time(&cx.cache, gang).unwrap_or_default()),
        _ => {}
    }
    lifecycle.run_limits.closed = record;
    if record != old {
        set_record(&mut cx.cache, id, record);
    }
}

/// A Job that is a gang gets its record, and the size back that partial admission took from it.
pub fn change_on_suspending(cx: &Context, id: GangId) -> JobChange {
    let Some(((_, job), lifecycle)) =
        cx.cache.gang(id).and_then(|gang| cx.cache.own_workload(gang)).zip(cx.lifecycles.get(id))
    else {
        return JobChange::default();
    };
    let old = job.admission.unwrap_or_default();
    let record = Admission { parallelism: None, completions: None, ..lifecycle.run_limits.closed };
    JobChange {
        admission: Some(record).filter(|record| job.admission.is_some() || *record != Admission::default()),
        parallelism: old.parallelism,
        completions: old.completions,
    }
}
