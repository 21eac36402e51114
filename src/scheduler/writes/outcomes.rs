//! What each answer from the API server means for its pending write.

use std::time::Duration;

use super::pace::backoff;
use super::{DesiredState, InFlightWrite, WriteTarget};
use crate::cache::Intent;
use crate::model::{GangId, PodId};
use crate::scheduler::{Action, ActionId, Alarm, GangEvent, Outcome, Scheduler};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

impl Scheduler {
    pub(in crate::scheduler) fn on_response(&mut self, action: ActionId, outcome: Outcome) {
        let Some(InFlightWrite { target, is_bind, record }) = self.writes.in_flight.remove(action) else { return };
        self.writes.binds_in_flight -= usize::from(is_bind);
        match outcome {
            Outcome::Done => self.pace.speed_up(),
            Outcome::Unavailable(pause) => self.pace.slow_down(pause),
            _ => {}
        }
        if let (&WriteTarget::Pod(pod), true, Outcome::Done) = (&target, is_bind, &outcome) {
            return self.acknowledge_bind(pod);
        }
        let Some(write) = self.writes.open.get_mut(&target).filter(|write| write.in_flight == Some(action)) else {
            return;
        };
        write.in_flight = None;
        if matches!((&target, &outcome), (WriteTarget::UnschedulablePod(_), Outcome::Done | Outcome::Stale)) {
            return self.finish(&target);
        }
        // A victim that is gone needs no notice.
        let is_recorded = |action: &Action| {
            outcome == Outcome::Done || outcome == Outcome::Stale && matches!(action, Action::Warn { .. })
        };
        if let Some(action) = record.filter(|action| is_recorded(action)) {
            write.failures = 0;
            self.note_recorded(*action);
            return self.enqueue(target);
        }
        self.heroes.has_doubts |= matches!((&target, &outcome), (WriteTarget::Record(_), Outcome::Unknown(_)));
        if is_bind && matches!(outcome, Outcome::Unknown(_)) {
            write.unconfirmed_version = write.tried_at.clone();
        }
        write.failures += u32::from(!matches!(outcome, Outcome::Unavailable(_)));
        let retry_in = backoff(write.failures, FIRST_RETRY, SLOWEST_RETRY);
        if let Outcome::Unavailable(_) = outcome {
            return self.enqueue(target);
        }
        // After a write, the watch will show it. The timer is for when it doesn't.
        let retry_in = if outcome == Outcome::Done { SLOWEST_RETRY } else { retry_in };
        self.timers.set(Alarm::Retry(target.clone()), Some(self.now + retry_in));
        let desired = write.desired.clone();
        let failures = write.failures;
        match (outcome, target) {
            (Outcome::Unknown(error), WriteTarget::Pod(pod)) if is_bind => self.bind_failed(pod, &error, false),
            (Outcome::Unknown(_), _) => {}
            (_, WriteTarget::Gang(gang)) => self.probe_answered(gang, failures == 1),
            (Outcome::Refused(error), target) => self.refused(target, &desired, &error, failures == 1),
            (Outcome::Stale, target) => self.on_update(target),
            _ => {}
        }
    }

    fn refused(&mut self, target: WriteTarget, desired: &DesiredState, error: &str, is_first: bool) {
        if let (&WriteTarget::Pod(pod), DesiredState::Evict(cause)) = (&target, desired)
            && self.eviction_refused(pod, cause, error)
        {
            return;
        }
        let stuck = match (target, desired) {
            (target, DesiredState::Unmark) => return self.finish(&target),
            (WriteTarget::Record(record), _) if is_first => return self.note_record_refused(&record, error),
            (WriteTarget::Pod(pod), DesiredState::Bind(_)) => return self.bind_failed(pod, error, true),
            (WriteTarget::Pod(pod), DesiredState::Fail(_)) => return self.spare(pod, error),
            (WriteTarget::Pod(pod), DesiredState::Mark(_)) => return self.evict_unmarked(pod),
            (WriteTarget::Job(job), DesiredState::Suspend(..)) => return self.evict_instead_of_suspending(&job),
            (WriteTarget::Claim(claim), &DesiredState::Supply(gang, _)) => {
                return self.note_error(gang, format!("getting claim {} a volume", claim.name), error);
            }
            (WriteTarget::Job(job), _) => self.cache.gang_of_workload(&job).zip(Some(format!(
                "{} {} can't be resumed",
                job.kind.name(),
                job.key.name
            ))),
            (WriteTarget::Pod(pod), _) => self.cache.pod(pod).and_then(|entry| {
                entry.gang.zip(Some(format!("pod {} can't be taken off its node", entry.meta.key.name)))
            }),
            _ => None,
        };
        if let Some((gang, problem)) = stuck.filter(|_| is_first) {
            let message = format!(
                "{problem}: {error}. Tutti keeps trying; check its rights and the cluster's admission policies."
            );
            self.output.events.push((gang, GangEvent::Warning("RollbackStuck", message)));
        }
    }

    fn bind_failed(&mut self, pod: PodId, error: &str, was_refused: bool) {
        let Some((Some(gang), name)) = self.cache.pod(pod).map(|entry| (entry.gang, &entry.meta.key.name)) else {
            return;
        };
        self.note_error(gang, format!("binding pod {name}"), error);
        if let Some(lifecycle) = self.lifecycles.get_mut(gang) {
            lifecycle.binds.was_refused |= was_refused;
            self.cache.mark_dirty(gang);
        }
    }

    fn acknowledge_bind(&mut self, pod: PodId) {
        let target = WriteTarget::Pod(pod);
        match self.writes.desired(pod).cloned() {
            Some(DesiredState::Bind(_)) => {
                self.finish(&target);
                self.cache.set_intent(pod, Intent::Bound);
                if let Some(lifecycle) = self.cache.pod(pod).and_then(|entry| self.lifecycles.get_mut(entry.gang?)) {
                    lifecycle.timeout.progress(&self.pace);
                }
            }
            Some(DesiredState::Withdraw(evict)) => self.bound_after_all(pod, evict),
            // The watch was faster than the answer.
            _ => {}
        }
    }

    fn note_error(&mut self, gang: GangId, doing: String, error: &str) {
        if let Some(lifecycle) = self.lifecycles.get_mut(gang).filter(|lifecycle| lifecycle.binds.error.is_none()) {
            lifecycle.binds.error = Some(format!("{doing} failed: {}", error.trim_end_matches('.')));
            self.cache.mark_dirty(gang);
        }
    }
}
