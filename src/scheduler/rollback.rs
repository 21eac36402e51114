//! Giving up on a gang that can't be made whole.

use std::time::Duration;

use super::errands::{Goal, Subject};
use super::pace::backoff;
use super::phase::{GangEvent, GangPhase};
use super::{Cause, LossCause, Notice, Scheduler};
use crate::cache::{Gang, Intent, PodEntry, Stage, Standing};
use crate::model::{Code, GangId, PodId, Reason, count_of, format_duration};

pub const FIRST_BACKOFF: Duration = Duration::from_secs(10);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
/// After so many rollbacks in a row, each further one bans the gang from preempting for a while.
const ROLLBACKS_TO_BAN: u32 = 3;
const BANNED_FOR: Duration = Duration::from_secs(3600);

impl Scheduler {
    /// The gang's deadline has passed.
    pub(super) fn give_up(&mut self, id: GangId, standing: &Standing, eligible: bool) {
        if self.is_worse_off_together(id) {
            self.lives[id].patience.stop();
            return self.cache.touch(id);
        }
        let lost = self.reason_in_line(id);
        let absent = self.absent(id).len() as u64;
        let limit = self.patience_of_hero(id).map_or(self.config.gangs.complete_within, |(limit, _)| limit);
        self.engine.release_holds(id, 0);
        self.cache.touch(id);
        let (Some(gang), life) = (self.cache.gang(id), &mut self.lives[id]) else { return };
        life.patience.stop();
        let is_mustering = self.config.is_extender && gang.tally[Stage::Binding] > 0;
        let limit = format_duration(limit);
        let was_binding =
            life.phase.get() == GangPhase::Binding || life.binds.sent || is_mustering || !life.binds.claims.is_empty();
        let bound = gang.tally[Stage::Bound];
        let of_size = format!("{bound} of {}", count_of(standing.size, "pod", "pods"));

        let reason = if was_binding {
            life.rollbacks += 1;
            let pause = backoff(life.rollbacks, FIRST_BACKOFF, LONGEST_BACKOFF);
            let cause = life.binds.error.take().unwrap_or_else(|| match gang.tally[Stage::Binding] {
                _ if !life.binds.claims.is_empty() => format!(
                    "{} not bound in time; see their Events",
                    count_of(life.binds.claims.len() as u64, "claim was", "claims were")
                ),
                _ if absent > 0 => format!(
                    "in {limit}, kube-scheduler didn't ask to bind {} of the gang; see their conditions",
                    count_of(absent, "pod", "pods")
                ),
                0 => "the other members are gone, or have no place any more".into(),
                _ => "the API server didn't complete the binds".into(),
            });
            let undone = match bound {
                _ if standing.whole => "the members above the minimum gave up their room".to_owned(),
                0 => "the gang gave up its room".to_owned(),
                _ => format!("only {of_size} were bound, and they were removed"),
            };
            let mut again = format!("It is tried again in {}, once all its pods exist", format_duration(pause));
            if life.rollbacks >= ROLLBACKS_TO_BAN {
                life.banned_until = Some(self.now + BANNED_FOR);
                again += &format!(", and preempts nobody for {}", format_duration(BANNED_FOR));
            }
            let reason = Reason::new(Code::BindFailed, format!("{cause}. So {undone}. {again}."));
            (life.failure, life.backoff_until) = (Some(reason.clone()), Some(self.now + pause));
            life.binds.sent = false;
            let binding =
                self.cache.members(gang).filter(|(_, entry)| entry.stage() == Stage::Binding).map(|(pod, _)| pod);
            life.resting = binding.filter(|_| standing.whole && !gang.has_parts()).collect();
            reason
        } else if eligible {
            let why = lost.unwrap_or_else(|| Reason::new(Code::NoFit, ""));
            let who = if gang.is_cast() {
                "its next stage, or a lost member's replacement,"
            } else {
                "a lost member's replacement"
            };
            let released = format!("{who} found no place in {limit}, so the {of_size} that ran were released");
            Reason::new(why.code, format!("{released} to start again together. {}", why.detail))
        } else {
            let message =
                format!("{of_size} run on. No replacement appeared in {limit}, so room is no longer held for one.");
            life.phase.apply(GangEvent::ReplacementTimedOut, self.now);
            return self.output.notices.push((id, Notice::Warning("MemberLost", message)));
        };

        if !was_binding {
            self.stand_down(id);
        }
        if standing.whole {
            self.withdraw_binds(id, None)
        } else {
            self.count_loss(Some(id), None, if was_binding { LossCause::BindFailed } else { LossCause::MemberLost });
            self.release(id, &Cause::from(&reason))
        }
        let label = if standing.whole { "FailedScheduling" } else { "RolledBack" };
        self.output.notices.push((id, Notice::Warning(label, reason.to_string())));
    }

    /// Whether a JobSet's roles, which came due one after another, could never start at once. Releasing those that run
    /// would then only lose their work, and the others get their turn when those end.
    fn is_worse_off_together(&mut self, id: GangId) -> bool {
        let life = &self.lives[id];
        let is_waiting = |gang: &&Gang| {
            !life.binds.sent
                && life.phase.get() != GangPhase::Binding
                && gang.tally[Stage::Binding] == 0
                && gang.tally[Stage::Waiting] > 0
        };
        let demand = self.cache.gang(id).filter(is_waiting).and_then(|gang| self.cache.demand_of_stage(gang));
        demand
            .is_some_and(|demand| demand.calling.hero().is_none() && self.engine.would_never_fit(id, &demand).is_some())
    }

    pub(super) fn withdraw_binds(&mut self, id: GangId, evict: Option<Cause>) {
        for pod in self.members_where(id, |entry| matches!(entry.intent, Intent::Binding | Intent::Leaving)) {
            // One that is being withdrawn already may yet turn out to be bound, and must then go with the rest.
            if matches!(self.errands.goal(pod), Some(Goal::Bind(_) | Goal::Withdraw(None))) {
                self.withdraw(pod, evict.clone());
            }
        }
    }

    /// Takes a seat back. If a bind for it may yet land, the seat is kept until that is settled.
    pub(super) fn withdraw(&mut self, pod: PodId, evict: Option<Cause>) {
        let subject = Subject::Pod(pod);
        self.cache.set_intent(pod, Intent::Leaving);
        self.pursue(subject, Goal::Withdraw(evict));
    }

    pub(super) fn bound_after_all(&mut self, pod: PodId, evict: Option<Cause>) {
        self.finish(&Subject::Pod(pod));
        let life = self.cache.pod(pod).and_then(|entry| self.lives.get(entry.gang?));
        match evict {
            Some(cause) if life.is_some_and(|life| life.is_evicting()) => self.evict(pod, cause),
            Some(cause) => self.evict_singly(pod, cause),
            None => self.cache.set_intent(pod, Intent::Bound),
        }
    }

    pub(super) fn members_where(&self, id: GangId, wanted: impl Fn(&PodEntry) -> bool) -> Vec<PodId> {
        let members = self.cache.gang(id).into_iter().flat_map(|gang| self.cache.members(gang));
        members.filter(|(_, entry)| wanted(entry)).map(|(pod, _)| pod).collect()
    }
}
