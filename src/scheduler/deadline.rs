//! How long a gang may stay neither whole nor waiting whole, and the room that is held for it meanwhile.

use std::time::Duration;

use super::Scheduler;
use super::errands::{Goal, Subject};
use super::lifecycle::Lifecycle;
use super::pace::Pace;
use super::phase::{GangEvent, GangPhase, PhaseTracker};
use super::volumes::PROVISION_WITHIN;
use crate::cache::{Stage, Standing};
use crate::model::{GangId, Name, Time};

/// The time that binds get for one more try, once storage is known to answer.
const LAST_TRY: Duration = Duration::from_secs(2);

/// The clock of `gangs.completeWithin`, for one gang.
#[derive(Default)]
pub struct Patience {
    /// When the gang last made progress, in working time, if a deadline is running.
    since: Option<Time>,
    probe: Probe,
    /// How many seats were held for it, and how many of its pods were waiting, at its last review.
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

impl Patience {
    pub fn progress(&mut self, pace: &Pace) {
        self.since = self.since.map(|_| pace.working_time());
        if self.probe == Probe::Answered {
            self.probe = Probe::NotSent;
        }
    }

    pub fn stop(&mut self) {
        (self.since, self.probe) = (None, Probe::NotSent);
    }
}

impl Scheduler {
    /// Works out from the cluster what an earlier scheduler was in the middle of.
    pub(super) fn take_up(&mut self, id: GangId) {
        self.cache.claim_members(id);
        self.cache.recall_run(id);
        if !self.has_decided {
            self.cache.recall_priority(id);
        }
        let Some(gang) = self.cache.gang(id) else { return };
        let standing = self.cache.standing(gang);
        let mut life = Lifecycle::default();
        life.phase = PhaseTracker::recover(&self.cache, gang, &standing, self.now);
        life.backfill.has_overrun = self.cache.record(gang).overran;
        if life.phase.get() == GangPhase::Binding {
            life.rollbacks = gang.latest_attempt().map_or(0, |attempt| attempt.number.saturating_sub(1));
        }
        // A hero's room is kept by its policy.
        if life.phase.get() == GangPhase::Recovering && self.cache.calling(gang).hero().is_none() {
            let at =
                |stage| self.cache.members(gang).map(|(_, entry)| entry).filter(move |entry| entry.stage() == stage);
            // A member that is gone has left no word of its size or its node, so a sibling stands for it.
            let lost = at(Stage::Failed).map(|entry| (entry, entry.pod.node.as_ref()));
            let lost = lost.chain(at(Stage::Bound).take(1).flat_map(|sibling| std::iter::repeat((sibling, None))));
            for (entry, node) in lost.take(standing.missing.total.saturating_sub(gang.tally[Stage::Leaving]) as usize) {
                // Its own node may be gone, or full of the pod that took its room. Heroes have yet to take up theirs.
                let is_open = |own: &Name| !self.cache.heroes.holds.contains_key(own);
                let mut hold = |node| self.engine.hold_room(id, &entry.shape().footprint, node, is_open);
                if !(node.is_some() && hold(node) || hold(None)) && node.is_none() {
                    break;
                }
            }
        }
        self.lives.insert(id, life);
        self.take_up_rejections(id);
        self.take_up_rollback(id);
        self.take_up_admission(id);
        self.take_up_backoff(id);
    }

    /// When to look at the gang again. If that is now, it is time to give up.
    pub(super) fn deadline(&mut self, id: GangId, standing: &Standing) -> Option<Time> {
        let (expected, (hero_limit, has_plan)) = (self.pods_expected(id), self.patience_of_hero(id).unzip());
        let gang = self.cache.gang(id)?;
        let lacks_pods = !standing.absent.is_met() && gang.tally[Stage::Bound] > 0;
        let delay = if lacks_pods { self.replacement_delay(id, gang) } else { Duration::ZERO };
        let life = &mut self.lives[id];
        let managed = self.cache.manages(&gang.key.key.namespace);
        let lacks_members = managed && life.phase.get().has_lost_members() && !standing.missing.is_met();
        let half_bound = life.phase.get() == GangPhase::Binding && (managed || life.binds.sent);
        let lost = if lacks_members || half_bound { standing.missing.total } else { 0 };
        self.engine.release_holds(id, lost.max(expected) as usize);

        // Room that came free for a missing member, and a new pod to fill it, are progress.
        let seen = (self.engine.holds(id), gang.tally[Stage::Waiting]);
        let before = std::mem::replace(&mut life.patience.seen, seen);
        // A pod whose bind has failed waits again when its node is taken, and that is none.
        let has_new_pod = seen.1 > before.1 && life.binds.error.is_none();
        if !standing.missing.is_met() && !life.binds.sent && (seen.0 > before.0 || has_new_pod) {
            life.patience.progress(&self.pace);
            life.phase.apply(GangEvent::ReplacementAppeared, self.now);
        }
        let awaits_replacement =
            lacks_members && (life.phase.get() == GangPhase::Recovering || self.cache.is_eligible(gang, standing));
        let is_mustering = self.config.is_extender && gang.tally[Stage::Binding] > 0;
        if (self.engine.awaits_victims(id) || has_plan == Some(true)) && !life.binds.sent
            || !(life.binds.sent || half_bound || awaits_replacement || is_mustering || !life.binds.claims.is_empty())
        {
            life.patience.stop();
            return None;
        }

        let mut limit = self.config.gangs.complete_within;
        if let Some(own) = hero_limit {
            limit = if awaits_replacement && !life.binds.sent && !half_bound { own } else { limit.max(own) };
        }
        if !life.binds.sent {
            limit = limit.max(self.config.gangs.complete_within.min(limit) + delay);
        }
        if !life.binds.claims.is_empty() && !half_bound && life.binds.error.is_none() {
            limit = limit.max(PROVISION_WITHIN);
        }
        let now = self.pace.working_time();
        let mut left = (*life.patience.since.get_or_insert(now) + limit).since(now);
        if left.is_zero() && !life.binds.sent {
            // A member that is still shutting down has room that is coming, unless it overstays.
            let gone_by = self
                .cache
                .members(gang)
                .filter(|(_, entry)| entry.pod.occupies().is_some())
                .filter_map(|(_, entry)| entry.pod.gone_by)
                .max();
            left = gone_by.filter(|_| !half_bound).map_or(left, |time| (time + limit).since(self.now));
        }
        if life.binds.sent && !life.binds.was_refused && life.patience.probe != Probe::Answered {
            left = left.saturating_sub(last_try(limit));
            if left.is_zero() {
                if std::mem::replace(&mut life.patience.probe, Probe::Sent) == Probe::NotSent {
                    self.pursue(Subject::Gang(id), Goal::Probe);
                }
                return None;
            }
        }
        // The working clock stands still during a pause, so there is no point in looking before its end.
        Some(self.pace.paused_until().unwrap_or(self.now) + left)
    }

    /// Storage answers. If it didn't at first, there was an outage, and the gang's time starts afresh.
    pub(super) fn probe_answered(&mut self, id: GangId, at_once: bool) {
        self.finish(&Subject::Gang(id));
        let Some(Lifecycle { patience, .. }) = self.lives.get_mut(id).filter(|life| life.patience.probe == Probe::Sent)
        else {
            return;
        };
        let limit = self.config.gangs.complete_within;
        patience.probe = Probe::Answered;
        patience.since = patience.since.max(Some(self.pace.working_time() - (limit - last_try(limit))));
        if !at_once {
            patience.progress(&self.pace);
        }
        self.cache.touch(id);
        for pod in self.members_where(id, |entry| entry.stage() == Stage::Binding) {
            self.enqueue(Subject::Pod(pod));
        }
    }
}

fn last_try(limit: Duration) -> Duration {
    LAST_TRY.min(limit / 3)
}
