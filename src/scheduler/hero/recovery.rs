//! How a policy's heroes fare: missing members, the time for which their room is kept, and runs that fail.

use std::collections::BTreeSet;
use std::time::Duration;

use super::policy_state::{PolicyState, WindowPhase};
use super::restart::beginning_of;
use crate::api::Phase;
use crate::cache::{Gang, Stage};
use crate::engine::HeroPodCounts;
use crate::model::{GangId, PodId, Time};
use crate::scheduler::{Scheduler, backoff};

const FIRST_BACKOFF: Duration = Duration::from_secs(10 * 60);
/// A run that lasts longer than this is no part of a crash loop.
const LONGEST_BACKOFF: Duration = Duration::from_secs(6 * 3600);
/// A replacement gets a turn even if `holdOnFailure` is zero.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
/// How long pods get to shut down, until the watch shows their own grace period.
pub const TIME_TO_LEAVE: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct RecoveryState {
    pub pod_counts: HeroPodCounts,
    /// When the room of missing pods is given up.
    pub hold_until: Option<Time>,
    /// When a member last succeeded, if none has failed since.
    success: Option<(GangId, Time)>,
    /// The gangs that have lost pods whose room is kept.
    pub lost_members: BTreeSet<GangId>,
    /// Those that were its heroes when they were last counted.
    heroes: Vec<GangId>,
    pub failed_runs: u32,
    pub backoff_until: Option<Time>,
}

impl RecoveryState {
    pub fn forgive(&mut self) {
        self.failed_runs = 0;
        self.backoff_until = None;
    }

    fn note_failed_run(&mut self, began: Option<Time>, now: Time) {
        let was_long = began.is_some_and(|began| now.since(began) > LONGEST_BACKOFF);
        self.failed_runs = if was_long { 1 } else { self.failed_runs.saturating_add(1) };
        let pause = backoff(self.failed_runs - 1, FIRST_BACKOFF, LONGEST_BACKOFF);
        self.backoff_until = (self.failed_runs > 1).then(|| whole_second_from(now + pause));
    }
}

/// Deadlines are stored in whole seconds, and a restart must not bring one forward.
pub fn whole_second_from(time: Time) -> Time {
    Time(time.0.saturating_add(999).div_euclid(1000) * 1000)
}

impl Scheduler {
    pub(super) fn count_heroes(&mut self, policy_state: &mut PolicyState) {
        let name = policy_state.name().clone();
        let now = self.now;
        let hold = policy_state.policy.as_ref().map(|policy| policy.hold_on_failure).unwrap_or_default();
        let recovery = &mut policy_state.recovery;
        let counted = self.engine.hero_pod_counts(&name, true);
        let latest = if hold.is_zero() { now } else { whole_second_from(now + hold) };
        if counted.present >= counted.size {
            recovery.hold_until = None;
        } else if recovery.hold_until.is_none_or(|until| until > latest)
            || counted.present < recovery.pod_counts.present
        {
            // An edit that shortens `holdOnFailure` also shortens the hold that is running.
            recovery.hold_until = Some(latest);
        }
        // Some operators delete the workers once their launcher has succeeded.
        let is_leaving =
            |member_of: &GangId| self.cache.gang(*member_of).is_some_and(|gang| gang.tally[Stage::Leaving] > 0);
        recovery.lost_members.extend(self.engine.heroes(&name).filter(is_leaving));
        let ends_all = |(gang, at): (GangId, Time)| {
            now.since(at) <= self.config.gangs.complete_within
                && recovery.lost_members.iter().all(|other| *other == gang)
        };
        let has_succeeded = counted.present == 0 && recovery.success.take().is_some_and(ends_all);
        let has_run_out = recovery.hold_until.is_some_and(|until| until <= now) && policy_state.plan.gang.is_none();
        recovery.pod_counts = counted;
        recovery.backoff_until.take_if(|until| *until <= now);
        if has_succeeded {
            recovery.forgive();
        } else if has_run_out && counted.present == 0 {
            recovery.note_failed_run(policy_state.id.as_ref().and_then(beginning_of), now);
        }
        // A gang that runs on as an ordinary one has not crashed, so nothing is kept for it.
        let previous = std::mem::replace(&mut recovery.heroes, self.engine.heroes(&name).collect());
        let is_demoted = |gang| self.engine.hero_of(Some(gang)) != Some(&name) && self.engine.has_staying_pods(gang);
        if has_succeeded
            || has_run_out
            || policy_state.window_phase != WindowPhase::InForce
            || previous.into_iter().any(is_demoted)
        {
            recovery.pod_counts = self.engine.hero_pod_counts(&name, false);
            recovery.hold_until = None;
        }
        if recovery.hold_until.is_none() {
            recovery.lost_members.clear();
        }
        self.heroes.are_outdated |= policy_state.fault.is_some()
            && policy_state.window_phase != WindowPhase::Dormant
            && !policy_state.has_started();
        if policy_state.recovery.pod_counts.present > 0 && !self.engine.knows_pattern(&name) {
            self.recover_pattern(&name);
        }
    }

    /// Whether every hero of the policy has been deleted or has ended, and no other waits.
    pub(super) fn is_hero_gone(&self, policy_state: &PolicyState) -> bool {
        let may_return = |gang: &Gang| {
            self.cache.owner(gang).is_some() && self.cache.own_job(gang).is_none_or(|(_, job)| !job.finished)
        };
        policy_state.recovery.pod_counts.present == 0
            && policy_state.plan.gang.is_none()
            && !self.engine.heroes(policy_state.name()).filter_map(|id| self.cache.gang(id)).any(may_return)
    }

    /// Whether room is being kept for another hero, whose pods may yet come back for it. A PodGroup doesn't say if they
    /// will, so a gang that has come since they went is taken to be its successor.
    pub(super) fn must_let_recover(&self, policy_state: &PolicyState, id: GangId) -> bool {
        let (Some(until), Some(policy)) =
            (policy_state.recovery.hold_until.filter(|until| *until > self.now), &policy_state.policy)
        else {
            return false;
        };
        let is_incumbent = |id: GangId| {
            self.cache.gang(id).is_some_and(|gang| {
                let is_live = self.cache.owner(gang).is_some()
                    && self.cache.own_job(gang).is_none_or(|(_, job)| !job.finished && !job.suspended);
                let has_lost = policy_state.recovery.lost_members.contains(&id) || gang.latest_attempt().is_some();
                is_live && has_lost && !self.cache.readiness(gang).has_min_members
            })
        };
        let Some(gang) = self.cache.gang(id).filter(|gang| gang.tally[Stage::Bound] == 0 && !is_incumbent(id)) else {
            return false;
        };
        // Creation times are in whole seconds, and the end of the hold is rounded up.
        let came_before = self.cache.queued_at(gang) + Duration::from_secs(2) <= until - policy.hold_on_failure;
        let will_be_back = |gang: GangId| self.cache.gang(gang).is_some_and(|gang| self.cache.own_job(gang).is_some());
        self.engine.heroes(policy_state.name()).any(|gang| is_incumbent(gang) && (came_before || will_be_back(gang)))
    }

    /// Call it while the pod still has its allocation.
    pub(in crate::scheduler) fn note_hero_pod_ended(&mut self, pod: PodId, gang: GangId, phase: Phase) {
        let policy = self.engine.hero_of(Some(gang)).filter(|_| self.engine.node_of(pod).is_some());
        let Some(policy_state) = policy.and_then(|name| self.heroes.policies.get_mut(name)) else { return };
        policy_state.recovery.lost_members.extend((phase != Phase::Succeeded).then_some(gang));
        if !self.engine.is_staying(pod) {
            return;
        }
        let has_successor = self.cache.gang(gang).is_some_and(|gang| self.cache.has_successor(gang));

        if phase == Phase::Failed {
            policy_state.recovery.success = None;
        } else if phase == Phase::Succeeded && !has_successor {
            policy_state.recovery.success = Some((gang, self.now));
            self.engine.release_hero_reservation(pod);
        }
    }

    /// The gang is being taken off its nodes and won't be back soon, so if it is a hero, they are not kept for it.
    pub(in crate::scheduler) fn release_hero_room(&mut self, id: GangId) {
        let Some((policy, gang)) = self.engine.hero_of(Some(id)).cloned().zip(self.cache.gang(id)) else { return };
        let HeroPodCounts { present, size } = self.engine.hero_pod_counts(&policy, true);
        let lost = self.cache.readiness(gang).missing.total.min(size - present);
        self.engine.give_up(&policy, lost);
        for pod in self.members_where(id, |entry| entry.stage() == Stage::Bound) {
            self.engine.release_hero_reservation(pod);
            self.engine.set_leaving(pod, self.now + TIME_TO_LEAVE, false);
        }
    }

    /// How long a hero may lack members, and whether a plan is making room for them, which stops that clock.
    pub(in crate::scheduler) fn timeout_of_hero(&self, id: GangId) -> Option<(Duration, bool)> {
        let policy_state = self
            .heroes
            .policies
            .values()
            .find(|policy_state| policy_state.window_phase == WindowPhase::InForce)
            .and_then(|_| self.heroes.policies.get(self.cache.hero_role(self.cache.gang(id)?).hero()?))?;
        Some((policy_state.policy.as_ref()?.hold_on_failure.max(SHORTEST_TIMEOUT), policy_state.plan.gang == Some(id)))
    }
}
