//! Giving up on a gang that can't be made whole.

use std::time::Duration;

use super::phase::{GangPhase, PhaseEvent};
use crate::cache::{Gang, Intent, PodEntry, Readiness, Stage};
use crate::model::{Code, GangId, PodId, Reason, count_of, format_duration};
use crate::scheduler::writes::pace::backoff;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Cause, GangEvent, LossCause, Scheduler};

pub const FIRST_BACKOFF: Duration = Duration::from_secs(10);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
/// After so many rollbacks in a row, each further one bans the gang from preempting for a while.
const ROLLBACKS_TO_BAN: u32 = 3;
const BANNED_FOR: Duration = Duration::from_secs(3600);

impl Scheduler {
    /// The gang's deadline has passed.
    pub(in crate::scheduler) fn give_up(&mut self, id: GangId, readiness: &Readiness, eligible: bool) {
        if self.is_worse_off_together(id) {
            self.lifecycles[id].timeout.stop();
            return self.cache.mark_dirty(id);
        }
        let lost = self.reason_in_line(id);
        let absent = self.absent(id).len() as u64;
        let limit = self.timeout_of_hero(id).map_or(self.config.gangs.complete_within, |(limit, _)| limit);
        self.engine.release_holds(id, 0);
        self.cache.mark_dirty(id);
        let (Some(gang), lifecycle) = (self.cache.gang(id), &mut self.lifecycles[id]) else { return };
        lifecycle.timeout.stop();
        let waits_for_permit = self.config.is_extender && gang.tally[Stage::Binding] > 0;
        let limit = format_duration(limit);
        let was_binding = lifecycle.phase.get() == GangPhase::Binding
            || lifecycle.binds.sent
            || waits_for_permit
            || !lifecycle.binds.claims.is_empty();
        let bound = gang.tally[Stage::Bound];
        let of_size = format!("{bound} of {}", count_of(readiness.size, "pod", "pods"));

        let reason = if was_binding {
            lifecycle.rollbacks += 1;
            let pause = backoff(lifecycle.rollbacks, FIRST_BACKOFF, LONGEST_BACKOFF);
            let cause = lifecycle.binds.error.take().unwrap_or_else(|| match gang.tally[Stage::Binding] {
                _ if !lifecycle.binds.claims.is_empty() => format!(
                    "{} not bound in time; see their Events",
                    count_of(lifecycle.binds.claims.len() as u64, "claim was", "claims were")
                ),
                _ if absent > 0 => format!(
                    "in {limit}, kube-scheduler didn't ask to bind {} of the gang; see their conditions",
                    count_of(absent, "pod", "pods")
                ),
                0 => "the other members are gone, or have no place any more".into(),
                _ => "the API server didn't complete the binds".into(),
            });
            let undone = match bound {
                _ if readiness.has_min_members => "the members above the minimum gave up their room".to_owned(),
                0 => "the gang gave up its room".to_owned(),
                _ => format!("only {of_size} were bound, and they were removed"),
            };
            let mut again = format!("It is tried again in {}, once all its pods exist", format_duration(pause));
            if lifecycle.rollbacks >= ROLLBACKS_TO_BAN {
                lifecycle.banned_until = Some(self.now + BANNED_FOR);
                again += &format!(", and preempts nobody for {}", format_duration(BANNED_FOR));
            }
            let reason = Reason::new(Code::BindFailed, format!("{cause}. So {undone}. {again}."));
            (lifecycle.failure, lifecycle.backoff_until) = (Some(reason.clone()), Some(self.now + pause));
            lifecycle.binds.sent = false;
            let binding =
                self.cache.members(gang).filter(|(_, entry)| entry.stage() == Stage::Binding).map(|(pod, _)| pod);
            lifecycle.resting = binding.filter(|_| readiness.has_min_members && !gang.has_parts()).collect();
            reason
        } else if eligible {
            let why = lost.unwrap_or_else(|| Reason::new(Code::NoFit, ""));
            let who = if gang.is_job_set() {
                "its next stage, or a lost member's replacement,"
            } else {
                "a lost member's replacement"
            };
            let released = format!("{who} found no place in {limit}, so the {of_size} that ran were released");
            Reason::new(why.code, format!("{released} to start again together. {}", why.detail))
        } else {
            let message =
                format!("{of_size} run on. No replacement appeared in {limit}, so room is no longer held for one.");
            lifecycle.phase.apply(PhaseEvent::ReplacementTimedOut, self.now);
            return self.output.events.push((id, GangEvent::Warning("MemberLost", message)));
        };

        if !was_binding {
            self.release_hero_room(id);
        }
        if readiness.has_min_members {
            self.withdraw_binds(id, None)
        } else {
            self.count_loss(Some(id), None, if was_binding { LossCause::BindFailed } else { LossCause::MemberLost });
            self.release(id, &Cause::from(&reason))
        }
        let label = if readiness.has_min_members { "FailedScheduling" } else { "RolledBack" };
        self.output.events.push((id, GangEvent::Warning(label, reason.to_string())));
    }

    /// Whether a JobSet's roles, which came due one after another, could never start at once. Releasing those that run
    /// would then only lose their work, and the others get their turn when those end.
    fn is_worse_off_together(&mut self, id: GangId) -> bool {
        let lifecycle = &self.lifecycles[id];
        let is_waiting = |gang: &&Gang| {
            !lifecycle.binds.sent
                && lifecycle.phase.get() != GangPhase::Binding
                && gang.tally[Stage::Binding] == 0
                && gang.tally[Stage::Waiting] > 0
        };
        let request = self.cache.gang(id).filter(is_waiting).and_then(|gang| self.cache.request_of_stage(gang));
        request.is_some_and(|request| {
            request.hero_role.hero().is_none() && self.engine.would_never_fit(id, &request).is_some()
        })
    }

    pub(in crate::scheduler) fn withdraw_binds(&mut self, id: GangId, evict: Option<Cause>) {
        for pod in self.members_where(id, |entry| matches!(entry.intent, Intent::Binding | Intent::Leaving)) {
            // One that is being withdrawn already may yet turn out to be bound, and must then go with the rest.
            if matches!(self.writes.desired(pod), Some(DesiredState::Bind(_) | DesiredState::Withdraw(None))) {
                self.withdraw(pod, evict.clone());
            }
        }
    }

    /// Takes an allocation back. If a bind for it may yet land, the allocation is kept until that is settled.
    pub(in crate::scheduler) fn withdraw(&mut self, pod: PodId, evict: Option<Cause>) {
        let target = WriteTarget::Pod(pod);
        self.cache.set_intent(pod, Intent::Leaving);
        self.ensure(target, DesiredState::Withdraw(evict));
    }

    pub(in crate::scheduler) fn bound_after_all(&mut self, pod: PodId, evict: Option<Cause>) {
        self.finish(&WriteTarget::Pod(pod));
        let lifecycle = self.cache.pod(pod).and_then(|entry| self.lifecycles.get(entry.gang?));
        match evict {
            Some(cause) if lifecycle.is_some_and(|lifecycle| lifecycle.is_evicting()) => self.evict(pod, cause),
            Some(cause) => self.evict_singly(pod, cause),
            None => self.cache.set_intent(pod, Intent::Bound),
        }
    }

    pub(in crate::scheduler) fn members_where(&self, id: GangId, wanted: impl Fn(&PodEntry) -> bool) -> Vec<PodId> {
        let members = self.cache.gang(id).into_iter().flat_map(|gang| self.cache.members(gang));
        members.filter(|(_, entry)| wanted(entry)).map(|(pod, _)| pod).collect()
    }
}
