//! Ends a run that may not go on: its queue is drained, its time is up, or it does no work.

use std::time::Duration;

use super::phase::GangPhase;
use crate::api::Admission;
use crate::cache::{Gang, Readiness, Stage};
use crate::model::{Code, EvictionCause, GangId, Reason, Time, count_of, format_duration};
use crate::scheduler::writes::pace::backoff;
use crate::scheduler::{Cause, GangEvent, JobChange, LossCause, Scheduler};

/// For a gang whose pods never got ready. These are Kueue's defaults.
const FIRST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct RunLimits {
    /// When the present run began, if the gang has a maximum time.
    began: Option<Time>,
    /// Why it does no work, how many members had succeeded when that began, and when.
    stall: Option<(Stall, u32, Time)>,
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
enum Stall {
    /// In a queue, as with Kueue's `waitForPodsReady`.
    NotReady,
    /// Outside a queue and for a hero, only containers that don't run count.
    NotRunning,
    LostMember,
}

impl Scheduler {
    /// When the run may have to end. If that is now, it has been ended.
    pub(in crate::scheduler) fn check_run_limits(&mut self, id: GangId, readiness: &Readiness) -> Option<Time> {
        let gang = self.cache.gang(id)?;
        let has_room = gang.ours_placed > 0 || self.engine.holds(id) > 0;
        if !has_room || self.lifecycles[id].is_evicting() || !self.cache.is_in_charge_of(gang) {
            self.lifecycles[id].run_limits.end_run();
            self.idle.set(id, false);
            return None;
        }
        let stall = self.stall(id, gang, readiness);
        let limit = self.cache.max_exec_time(gang);
        let record = self.cache.record(gang);
        let lifecycle = &mut self.lifecycles[id];
        if limit.is_some() && lifecycle.run_limits.began.is_none() && gang.tally[Stage::Bound] > 0 {
            let ran = |stage| stage == Stage::Bound || stage == Stage::Succeeded && record.since.is_some();
            let starts = self
                .cache
                .members(gang)
                .filter(|(_, entry)| ran(entry.stage()))
                .filter_map(|(_, entry)| entry.pod.started);
            lifecycle.run_limits.began = starts.min().max(record.since).min(Some(self.now)).or(Some(self.now));
        }
        let succeeded = gang.succeeded();
        let goes_on = lifecycle.run_limits.stall.filter(|&(old, before, _)| Some(old) == stall && succeeded <= before);
        lifecycle.run_limits.stall = goes_on.or(stall.map(|stall| (stall, succeeded, self.now)));

        let time_up =
            lifecycle.run_limits.began.zip(limit).map(|(began, limit)| began + limit.saturating_sub(record.ran));
        let overdue =
            lifecycle.run_limits.stall.zip(self.config.gangs.ready_within).map(|((.., since), limit)| since + limit);
        let is_overdue = overdue.is_some_and(|end| end <= self.now);
        let is_idle = is_overdue
            && match stall {
                Some(Stall::NotRunning) => self.cache.hero_role(gang).hero().is_none(),
                Some(Stall::LostMember) => lifecycle.phase.get() == GangPhase::Degraded,
                Some(Stall::NotReady) | None => false,
            };
        self.idle.set(id, is_idle);
        if let Some(queue) = self.cache.draining_queue(gang) {
            let message = format!(
                "{queue} has stopPolicy HoldAndDrain. The gang is queued again, and starts when that is lifted."
            );
            self.end_run(id, LossCause::Drained, Cause { kind: EvictionCause::Drained, message });
        } else if time_up.is_some_and(|end| end <= self.now) {
            let limit = format_duration(limit.unwrap_or_default());
            let message = format!("The gang has run for its maximum of {limit}. It is stopped, and not queued again.");
            self.end_run(id, LossCause::TimeUp, Cause { kind: EvictionCause::TimeUp, message });
        } else if is_overdue && !is_idle && stall != Some(Stall::LostMember) {
            self.end_stalled_run(id);
        } else {
            return time_up.into_iter().chain(overdue.filter(|_| !is_overdue)).min();
        }
        Some(self.now)
    }

    fn stall(&self, id: GangId, gang: &Gang, readiness: &Readiness) -> Option<Stall> {
        let lifecycle = &self.lifecycles[id];
        gang.latest_attempt()?;
        if !readiness.has_min_members {
            // Nothing counts a pod group's members that have succeeded and been deleted before a restart.
            let is_certain =
                !gang.key.is_pod_group() || gang.tally[Stage::Failed] > 0 || lifecycle.phase.ran_until().is_some();
            return (is_certain && lifecycle.phase.get().has_lost_members()).then_some(Stall::LostMember);
        }
        let needed = readiness.size.saturating_sub(readiness.done);
        if gang.ready >= needed {
            None
        } else if gang.admitted_to.is_some() && self.cache.hero_role(gang).hero().is_none() {
            Some(Stall::NotReady)
        } else {
            (gang.working < needed).then_some(Stall::NotRunning)
        }
    }

    /// Ends the run of one idle gang whose room another wants, and says whether there was any.
    pub(in crate::scheduler) fn release_idle(&mut self) -> bool {
        let idle = if self.stopping { Vec::new() } else { self.idle.due(self.now, self.engine.revision()) };
        if idle.is_empty() {
            return false;
        }
        let Some(id) = self.engine.first_in_the_way(&idle) else { return false };
        self.end_stalled_run(id);
        true
    }

    fn end_stalled_run(&mut self, id: GangId) {
        let Some((gang, (stall, ..))) = self.cache.gang(id).zip(self.lifecycles[id].run_limits.stall) else { return };
        let readiness = self.cache.readiness(gang);
        let pods = count_of(readiness.size, "pod was", "pods were");
        let waited = format_duration(self.config.gangs.ready_within.unwrap_or_default());
        let with_done = |count: u32| count.saturating_add(readiness.done);
        let problem = match stall {
            Stall::NotReady => format!("{} of {pods} Ready after {waited}", with_done(gang.ready)),
            Stall::NotRunning => format!("{} of {pods} running after {waited}", with_done(gang.working)),
            Stall::LostMember => {
                format!("{} of {pods} left for {waited}, and other work waits", with_done(gang.tally[Stage::Bound]))
            }
        };
        let bound = self.cache.members(gang).map(|(_, entry)| entry).filter(|entry| entry.stage() == Stage::Bound);
        let stuck = bound.filter_map(|entry| Some((&entry.meta.key.name, entry.pod.stuck.as_deref()?))).min();
        let cause = match (stall, stuck) {
            (Stall::LostMember, _) => "Nothing replaced the members that it had lost".to_owned(),
            (_, Some((pod, reason))) => format!("A container of pod {pod} was in {reason}"),
            (Stall::NotReady, None) => {
                "Check its readiness probes and init containers, or raise gangs.readyWithin".to_owned()
            }
            (Stall::NotRunning, None) => "Check its volumes and its nodes, or raise gangs.readyWithin".to_owned(),
        };
        let failures = self.cache.record(gang).unready.saturating_add(1);
        let message =
            self.back_off(id, &format!("{problem}, so the gang gave up its room. {cause}"), failures, self.now);
        let loss = if stall == Stall::LostMember { LossCause::MemberLost } else { LossCause::PodsNotReady };
        self.end_run(id, loss, Cause { kind: EvictionCause::PodsNotReady, message });
    }

    fn end_run(&mut self, id: GangId, loss: LossCause, cause: Cause) {
        self.output.events.push((id, GangEvent::RunEnded(cause.clone())));
        if loss != LossCause::PodsNotReady {
            self.release_hero_room(id);
        }
        self.count_loss(Some(id), None, loss);
        self.release(id, &cause);
    }

    /// Keeps the gang out of line, and gives the words for that.
    fn back_off(&mut self, id: GangId, problem: &str, failures: u32, from: Time) -> String {
        let pause = backoff(failures, FIRST_BACKOFF, LONGEST_BACKOFF);
        let detail = format!("{problem}. It is queued again after {}.", format_duration(pause));
        let lifecycle = &mut self.lifecycles[id];
        let reason = Reason::new(Code::PodsNotReady, detail);
        lifecycle.backoff_until = Some(from + pause);
        lifecycle.failure.insert(reason).to_string()
    }

    pub(in crate::scheduler) fn recover_backoff(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id) else { return };
        let Admission { requeued, unready, .. } = self.cache.record(gang);
        let is_backing_off = |at: &Time| match self.cache.own_job(gang) {
            Some((_, job)) => job.suspended_for == Some(EvictionCause::PodsNotReady),
            None => gang.tally[Stage::Bound] == 0 && *at + backoff(unready, FIRST_BACKOFF, LONGEST_BACKOFF) > self.now,
        };
        if let Some(at) = requeued.filter(is_backing_off) {
            self.back_off(
                id,
                "its pods did not get Ready in time, so the gang gave up its room",
                unready,
                at.min(self.now),
            );
        }
    }

    /// Adds the run that is ending to the gang's record.
    pub(in crate::scheduler) fn close_record(&mut self, id: GangId, kind: EvictionCause) {
        let Some((gang, lifecycle)) = self.cache.gang(id).zip(self.lifecycles.get_mut(id)) else { return };
        let old = self.cache.record(gang);
        let ran = lifecycle.run_limits.began.map(|began| self.now.since(began)).unwrap_or_default();
        let mut record = Admission {
            since: None,
            ran: old.ran + Duration::from_secs(ran.as_secs()),
            priority: self.cache.class_priority(gang),
            overran: lifecycle.backfill.has_overrun,
            ..old
        };
        match kind {
            EvictionCause::PodsNotReady => {
                (record.unready, record.requeued) =
                    (record.unready.saturating_add(1), Some(self.now.in_whole_seconds()))
            }
            EvictionCause::TimeUp => record.ran = record.ran.max(self.cache.max_exec_time(gang).unwrap_or_default()),
            _ => {}
        }
        lifecycle.run_limits.closed = record;
        if record != old {
            self.cache.set_record(id, record);
        }
    }

    /// A Job that is a gang gets its record, and the size back that partial admission took from it.
    pub(in crate::scheduler) fn change_on_suspending(&self, id: GangId) -> JobChange {
        let Some(((_, job), lifecycle)) =
            self.cache.gang(id).and_then(|gang| self.cache.own_job(gang)).zip(self.lifecycles.get(id))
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
}
