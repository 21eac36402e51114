//! How long a gang may stay neither whole nor waiting whole, and the room that is held for it meanwhile.

use std::time::Duration;

use super::Lifecycle;
use super::phase::{GangPhase, PhaseEvent, PhaseTracker};
use super::volumes::PROVISION_WITHIN;
use crate::cache::{Readiness, Stage};
use crate::model::{GangId, Name, Time};
use crate::scheduler::Scheduler;
use crate::scheduler::writes::pace::Pace;
use crate::scheduler::writes::{DesiredState, WriteTarget};

/// The time that binds get for one more try, once storage is known to answer.
const LAST_TRY: Duration = Duration::from_secs(2);

/// The clock of `gangs.completeWithin`, for one gang.
#[derive(Default)]
pub struct GangTimeout {
    /// When the gang last made progress, in working time, if a deadline is running.
    since: Option<Time>,
    probe: Probe,
    /// How many allocations were held for it, and how many of its pods were waiting, at its last reconcile.
    seen: (usize, u32),
}

/// Binds that time out or get a 5xx may be the gang's own problem, or an outage of the API server's storage, which
/// must not count against it. Shortly before the deadline, a read tells which.
#[derive(Clone, Copy, Default, PartialEq)]
enum Probe {
    #[default]
    NotSent,
    Sent,
    Answered,
}

impl GangTimeout {
    pub fn progress(&mut self, pace: &Pace) {
        self.since = self.since.map(|_| pace.working_time());
        if self.probe == Probe::Answered {
            self.probe = Probe::NotSent;
        }
    }

    pub fn stop(&mut self) {
        self.since = None;
        self.probe = Probe::NotSent;
    }
}

impl Scheduler {
    /// Works out from the cluster what an earlier scheduler was in the middle of.
    pub(in crate::scheduler) fn recover(&mut self, id: GangId) {
        self.cache.adopt_members(id);
        self.cache.recover_run(id);
        if !self.has_decided {
            self.cache.recover_priority(id);
        }
        let Some(gang) = self.cache.gang(id) else { return };
        let readiness = self.cache.readiness(gang);
        let mut lifecycle = Lifecycle::new(PhaseTracker::recover(&self.cache, gang, &readiness, self.now));
        lifecycle.backfill.has_overrun = self.cache.record(gang).overran;
        if lifecycle.phase.get() == GangPhase::Binding {
            lifecycle.rollbacks = gang.latest_attempt().map_or(0, |attempt| attempt.number.saturating_sub(1));
        }
        // A hero's room is kept by its policy.
        if lifecycle.phase.get() == GangPhase::Recovering && self.cache.hero_role(gang).hero().is_none() {
            let at =
                |stage| self.cache.members(gang).map(|(_, entry)| entry).filter(move |entry| entry.stage() == stage);
            // A member that is gone has left no word of its size or its node, so a sibling stands for it.
            let lost = at(Stage::Failed).map(|entry| (entry, entry.pod.node.as_ref()));
            let lost = lost.chain(at(Stage::Bound).take(1).flat_map(|sibling| std::iter::repeat((sibling, None))));
            for (entry, node) in lost.take(readiness.missing.total.saturating_sub(gang.tally[Stage::Leaving]) as usize)
            {
                // Its own node may be gone, or full of the pod that took its room. Heroes have yet to recover theirs.
                let is_open = |node: &Name| !self.cache.heroes.holds.contains_key(node);
                let mut hold = |node| self.engine.hold_room(id, &entry.shape().footprint, node, is_open);
                if !(node.is_some() && hold(node) || hold(None)) && node.is_none() {
                    break;
                }
            }
        }
        self.lifecycles.insert(id, lifecycle);
        self.recover_rejections(id);
        self.recover_rollback(id);
        self.recover_admission(id);
        self.recover_backoff(id);
    }

    /// When to look at the gang again. If that is now, it is time to give up.
    pub(in crate::scheduler) fn deadline(&mut self, id: GangId, readiness: &Readiness) -> Option<Time> {
        let expected = self.pods_expected(id);
        let (hero_limit, has_plan) = self.timeout_of_hero(id).unzip();
        let gang = self.cache.gang(id)?;
        let lacks_pods = !readiness.absent.is_met() && gang.tally[Stage::Bound] > 0;
        let delay = if lacks_pods { self.replacement_delay(id, gang) } else { Duration::ZERO };
        let lifecycle = &mut self.lifecycles[id];
        let managed = self.cache.manages(&gang.key.key.namespace);
        let lacks_members = managed && lifecycle.phase.get().has_lost_members() && !readiness.missing.is_met();
        let half_bound = lifecycle.phase.get() == GangPhase::Binding && (managed || lifecycle.binds.sent);
        let lost = if lacks_members || half_bound { readiness.missing.total } else { 0 };
        self.engine.release_holds(id, lost.max(expected) as usize);

        // Room that came free for a missing member, and a new pod to fill it, are progress.
        let seen = (self.engine.holds(id), gang.tally[Stage::Waiting]);
        let before = std::mem::replace(&mut lifecycle.timeout.seen, seen);
        // A pod whose bind has failed waits again when its node is taken, and that is none.
        let has_new_pod = seen.1 > before.1 && lifecycle.binds.error.is_none();
        if !readiness.missing.is_met() && !lifecycle.binds.sent && (seen.0 > before.0 || has_new_pod) {
            lifecycle.timeout.progress(&self.pace);
            lifecycle.phase.apply(PhaseEvent::ReplacementAppeared, self.now);
        }
        let awaits_replacement = lacks_members
            && (lifecycle.phase.get() == GangPhase::Recovering || self.cache.is_eligible(gang, readiness));
        let waits_for_permit = self.config.is_extender && gang.tally[Stage::Binding] > 0;
        if (self.engine.awaits_victims(id) || has_plan == Some(true)) && !lifecycle.binds.sent
            || !(lifecycle.binds.sent
                || half_bound
                || awaits_replacement
                || waits_for_permit
                || !lifecycle.binds.claims.is_empty())
        {
            lifecycle.timeout.stop();
            return None;
        }

        let mut limit = self.config.gangs.complete_within;
        if let Some(hero_timeout) = hero_limit {
            limit = if awaits_replacement && !lifecycle.binds.sent && !half_bound {
                hero_timeout
            } else {
                limit.max(hero_timeout)
            };
        }
        if !lifecycle.binds.sent {
            limit = limit.max(self.config.gangs.complete_within.min(limit) + delay);
        }
        if !lifecycle.binds.claims.is_empty() && !half_bound && lifecycle.binds.error.is_none() {
            limit = limit.max(PROVISION_WITHIN);
        }
        let now = self.pace.working_time();
        let mut left = (*lifecycle.timeout.since.get_or_insert(now) + limit).since(now);
        if left.is_zero() && !lifecycle.binds.sent {
            // A member that is still shutting down has room that is coming, unless it overstays.
            let gone_by = self
                .cache
                .members(gang)
                .filter(|(_, entry)| entry.pod.occupies().is_some())
                .filter_map(|(_, entry)| entry.pod.gone_by)
                .max();
            left = gone_by.filter(|_| !half_bound).map_or(left, |time| (time + limit).since(self.now));
        }
        if lifecycle.binds.sent && !lifecycle.binds.was_refused && lifecycle.timeout.probe != Probe::Answered {
            left = left.saturating_sub(last_try(limit));
            if left.is_zero() {
                if std::mem::replace(&mut lifecycle.timeout.probe, Probe::Sent) == Probe::NotSent {
                    self.ensure(WriteTarget::Gang(id), DesiredState::Probe);
                }
                return None;
            }
        }
        // The working clock stands still during a pause, so there is no point in looking before its end.
        Some(self.pace.paused_until().unwrap_or(self.now) + left)
    }

    /// Storage answers. If it didn't at first, there was an outage, and the gang's time starts afresh.
    pub(in crate::scheduler) fn probe_answered(&mut self, id: GangId, at_once: bool) {
        self.finish(&WriteTarget::Gang(id));
        let Some(Lifecycle { timeout, .. }) =
            self.lifecycles.get_mut(id).filter(|lifecycle| lifecycle.timeout.probe == Probe::Sent)
        else {
            return;
        };
        let limit = self.config.gangs.complete_within;
        timeout.probe = Probe::Answered;
        timeout.since = timeout.since.max(Some(self.pace.working_time() - (limit - last_try(limit))));
        if !at_once {
            timeout.progress(&self.pace);
        }
        self.cache.mark_dirty(id);
        for pod in self.members_where(id, |entry| entry.stage() == Stage::Binding) {
            self.enqueue(WriteTarget::Pod(pod));
        }
    }
}

/// In whole milliseconds, like [`Time`]. A fraction that is left of a wait would look like a deadline that has passed.
fn last_try(limit: Duration) -> Duration {
    Duration::from_millis(LAST_TRY.min(limit / 3).as_millis() as u64)
}
