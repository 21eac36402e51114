//! What each answer from the API server means for its errand.

use std::time::Duration;

use super::errands::{Flight, Goal, Subject};
use super::pace::backoff;
use super::{Action, ActionId, Alarm, Notice, Outcome, Scheduler};
use crate::cache::Intent;
use crate::model::{GangId, PodId};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

impl Scheduler {
    pub(super) fn settle(&mut self, action: ActionId, outcome: Outcome) {
        let Some(Flight { subject, is_bind, record }) = self.errands.flights.remove(action) else { return };
        self.errands.binds_in_flight -= usize::from(is_bind);
        match outcome {
            Outcome::Done => self.pace.speed_up(),
            Outcome::Unavailable(pause) => self.pace.slow_down(pause),
            _ => {}
        }
        if let (&Subject::Pod(pod), true, Outcome::Done) = (&subject, is_bind, &outcome) {
            return self.acknowledge_bind(pod);
        }
        let Some(errand) = self.errands.open.get_mut(&subject).filter(|errand| errand.in_flight == Some(action)) else {
            return;
        };
        errand.in_flight = None;
        if matches!((&subject, &outcome), (Subject::Sleeper(_), Outcome::Done | Outcome::Stale)) {
            return self.finish(&subject);
        }
        // A victim that is gone needs no notice.
        let is_recorded = |action: &Action| {
            outcome == Outcome::Done || outcome == Outcome::Stale && matches!(action, Action::Warn { .. })
        };
        if let Some(action) = record.filter(|action| is_recorded(action)) {
            errand.failures = 0;
            self.note_recorded(*action);
            return self.enqueue(subject);
        }
        self.heroes.has_doubts |= matches!((&subject, &outcome), (Subject::Record(_), Outcome::Unknown(_)));
        if is_bind && matches!(outcome, Outcome::Unknown(_)) {
            errand.doubt = errand.tried_at.clone();
        }
        errand.failures += u32::from(!matches!(outcome, Outcome::Unavailable(_)));
        let retry_in = backoff(errand.failures, FIRST_RETRY, SLOWEST_RETRY);
        if let Outcome::Unavailable(_) = outcome {
            return self.enqueue(subject);
        }
        // After a write, the watch will show it. The timer is for when it doesn't.
        let retry_in = if outcome == Outcome::Done { SLOWEST_RETRY } else { retry_in };
        self.timers.set(Alarm::Retry(subject.clone()), Some(self.now + retry_in));
        let (goal, failures) = (errand.goal.clone(), errand.failures);
        match (outcome, subject) {
            (Outcome::Unknown(error), Subject::Pod(pod)) if is_bind => self.bind_failed(pod, &error, false),
            (Outcome::Unknown(_), _) => {}
            (_, Subject::Gang(gang)) => self.probe_answered(gang, failures == 1),
            (Outcome::Refused(error), subject) => self.refused(subject, &goal, &error, failures == 1),
            (Outcome::Stale, subject) => self.nudge(subject),
            _ => {}
        }
    }

    fn refused(&mut self, subject: Subject, goal: &Goal, error: &str, is_first: bool) {
        if let (&Subject::Pod(pod), Goal::Evict(cause)) = (&subject, goal)
            && self.eviction_refused(pod, cause, error)
        {
            return;
        }
        let stuck = match (subject, goal) {
            (subject, Goal::Unmark) => return self.finish(&subject),
            (Subject::Record(record), _) if is_first => return self.note_record_refused(&record, error),
            (Subject::Pod(pod), Goal::Bind(_)) => return self.bind_failed(pod, error, true),
            (Subject::Pod(pod), Goal::Fail(_)) => return self.spare(pod, error),
            (Subject::Pod(pod), Goal::Mark(_)) => return self.evict_unmarked(pod),
            (Subject::Job(job), Goal::Suspend(..)) => return self.evict_instead_of_suspending(&job),
            (Subject::Claim(claim), &Goal::Supply(gang, _)) => {
                return self.note_error(gang, format!("getting claim {} a volume", claim.name), error);
            }
            (Subject::Job(job), _) => self.cache.gang_of_workload(&job).zip(Some(format!(
                "{} {} can't be resumed",
                job.kind.name(),
                job.key.name
            ))),
            (Subject::Pod(pod), _) => self.cache.pod(pod).and_then(|entry| {
                entry.gang.zip(Some(format!("pod {} can't be taken off its node", entry.meta.key.name)))
            }),
            _ => None,
        };
        if let Some((gang, problem)) = stuck.filter(|_| is_first) {
            let message = format!(
                "{problem}: {error}. Tutti keeps trying; check its rights and the cluster's admission policies."
            );
            self.output.notices.push((gang, Notice::Warning("RollbackStuck", message)));
        }
    }

    fn bind_failed(&mut self, pod: PodId, error: &str, was_refused: bool) {
        let Some((Some(gang), name)) = self.cache.pod(pod).map(|entry| (entry.gang, &entry.meta.key.name)) else {
            return;
        };
        self.note_error(gang, format!("binding pod {name}"), error);
        if let Some(life) = self.lives.get_mut(gang) {
            life.binds.was_refused |= was_refused;
            self.cache.touch(gang);
        }
    }

    fn acknowledge_bind(&mut self, pod: PodId) {
        let subject = Subject::Pod(pod);
        match self.errands.goal(pod).cloned() {
            Some(Goal::Bind(_)) => {
                self.finish(&subject);
                self.cache.set_intent(pod, Intent::Bound);
                if let Some(life) = self.cache.pod(pod).and_then(|entry| self.lives.get_mut(entry.gang?)) {
                    life.patience.progress(&self.pace);
                }
            }
            Some(Goal::Withdraw(evict)) => self.bound_after_all(pod, evict),
            // The watch was faster than the answer.
            _ => {}
        }
    }

    fn note_error(&mut self, gang: GangId, doing: String, error: &str) {
        if let Some(life) = self.lives.get_mut(gang).filter(|life| life.binds.error.is_none()) {
            life.binds.error = Some(format!("{doing} failed: {}", error.trim_end_matches('.')));
            self.cache.touch(gang);
        }
    }
}
