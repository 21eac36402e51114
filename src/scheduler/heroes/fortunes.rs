//! How a policy's heroes fare: missing members, the time for which their room is kept, and runs that fail.

use std::collections::BTreeSet;
use std::time::Duration;

use super::campaign::{Campaign, Season};
use super::recall::beginning_of;
use crate::api::Phase;
use crate::cache::{Gang, Stage};
use crate::engine::Strength;
use crate::model::{GangId, PodId, Time};
use crate::scheduler::{Scheduler, backoff};

const FIRST_BACKOFF: Duration = Duration::from_secs(10 * 60);
/// A run that lasts longer than this is no part of a crash loop.
const LONGEST_BACKOFF: Duration = Duration::from_secs(6 * 3600);
/// A replacement gets a turn even if `holdOnFailure` is zero.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(1);
/// How long pods get to shut down, until the watch shows their own grace period.
pub const TIME_TO_LEAVE: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Fortunes {
    pub strength: Strength,
    /// When the room of missing pods is given up.
    pub hold_until: Option<Time>,
    /// When a member last succeeded, if none has failed since.
    success: Option<(GangId, Time)>,
    /// The gangs that have lost pods whose room is kept.
    pub bereaved: BTreeSet<GangId>,
    /// Those that were its heroes when they were last counted.
    heroes: Vec<GangId>,
    pub failed_runs: u32,
    pub backoff_until: Option<Time>,
}

impl Fortunes {
    pub fn forgive(&mut self) {
        (self.failed_runs, self.backoff_until) = (0, None);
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
    pub(super) fn count_heroes(&mut self, campaign: &mut Campaign) {
        let (name, now) = (campaign.name().clone(), self.now);
        let hold = campaign.policy.as_ref().map(|policy| policy.hold_on_failure).unwrap_or_default();
        let (fortunes, counted) = (&mut campaign.fortunes, self.engine.strength(&name, true));
        let latest = if hold.is_zero() { now } else { whole_second_from(now + hold) };
        if counted.present >= counted.size {
            fortunes.hold_until = None;
        } else if fortunes.hold_until.is_none_or(|until| until > latest) || counted.present < fortunes.strength.present
        {
            // An edit that shortens `holdOnFailure` also shortens the hold that is running.
            fortunes.hold_until = Some(latest);
        }
        // Some operators delete the workers once their launcher has succeeded.
        let is_leaving = |own: &GangId| self.cache.gang(*own).is_some_and(|gang| gang.tally[Stage::Leaving] > 0);
        fortunes.bereaved.extend(self.engine.heroes(&name).filter(is_leaving));
        let ends_all = |(gang, at): (GangId, Time)| {
            now.since(at) <= self.config.gangs.complete_within && fortunes.bereaved.iter().all(|own| *own == gang)
        };
        let has_succeeded = counted.present == 0 && fortunes.success.take().is_some_and(ends_all);
        let has_run_out = fortunes.hold_until.is_some_and(|until| until <= now) && campaign.plan.gang.is_none();
        fortunes.strength = counted;
        fortunes.backoff_until.take_if(|until| *until <= now);
        if has_succeeded {
            fortunes.forgive();
        } else if has_run_out && counted.present == 0 {
            fortunes.note_failed_run(campaign.id.as_ref().and_then(beginning_of), now);
        }
        // A gang that runs on as an ordinary one has not crashed, so nothing is kept for it.
        let previous = std::mem::replace(&mut fortunes.heroes, self.engine.heroes(&name).collect());
        let is_demoted = |gang| self.engine.hero_of(Some(gang)) != Some(&name) && self.engine.has_staying_pods(gang);
        if has_succeeded || has_run_out || campaign.season != Season::InForce || previous.into_iter().any(is_demoted) {
            (fortunes.strength, fortunes.hold_until) = (self.engine.strength(&name, false), None);
        }
        if fortunes.hold_until.is_none() {
            fortunes.bereaved.clear();
        }
        self.heroes.are_outdated |=
            campaign.fault.is_some() && campaign.season != Season::Dormant && !campaign.has_started();
        if campaign.fortunes.strength.present > 0 && !self.engine.knows_pattern(&name) {
            self.recall_pattern(&name);
        }
    }

    /// Whether every hero of the policy has been deleted or has ended, and no other waits.
    pub(super) fn is_hero_gone(&self, campaign: &Campaign) -> bool {
        let may_return = |gang: &Gang| {
            self.cache.head(gang).is_some() && self.cache.own_job(gang).is_none_or(|(_, job)| !job.finished)
        };
        campaign.fortunes.strength.present == 0
            && campaign.plan.gang.is_none()
            && !self.engine.heroes(campaign.name()).filter_map(|id| self.cache.gang(id)).any(may_return)
    }

    /// Whether room is being kept for another hero, whose pods may yet come back for it. A PodGroup doesn't say if they
    /// will, so a gang that has come since they went is taken to be its successor.
    pub(super) fn must_let_recover(&self, campaign: &Campaign, id: GangId) -> bool {
        let (Some(until), Some(policy)) =
            (campaign.fortunes.hold_until.filter(|until| *until > self.now), &campaign.policy)
        else {
            return false;
        };
        let is_incumbent = |id: GangId| {
            self.cache.gang(id).is_some_and(|gang| {
                let is_live = self.cache.head(gang).is_some()
                    && self.cache.own_job(gang).is_none_or(|(_, job)| !job.finished && !job.suspended);
                let has_lost = campaign.fortunes.bereaved.contains(&id) || gang.latest_attempt().is_some();
                is_live && has_lost && !self.cache.standing(gang).whole
            })
        };
        let Some(gang) = self.cache.gang(id).filter(|gang| gang.tally[Stage::Bound] == 0 && !is_incumbent(id)) else {
            return false;
        };
        // Creation times are in whole seconds, and the end of the hold is rounded up.
        let came_before = self.cache.queued_at(gang) + Duration::from_secs(2) <= until - policy.hold_on_failure;
        let will_be_back = |own: GangId| self.cache.gang(own).is_some_and(|own| self.cache.own_job(own).is_some());
        self.engine.heroes(campaign.name()).any(|own| is_incumbent(own) && (came_before || will_be_back(own)))
    }

    /// Call it while the pod still has its seat.
    pub(in crate::scheduler) fn note_hero_pod_ended(&mut self, pod: PodId, gang: GangId, phase: Phase) {
        let policy = self.engine.hero_of(Some(gang)).filter(|_| self.engine.node_of(pod).is_some());
        let Some(campaign) = policy.and_then(|name| self.heroes.campaigns.get_mut(name)) else { return };
        campaign.fortunes.bereaved.extend((phase != Phase::Succeeded).then_some(gang));
        if !self.engine.is_staying(pod) {
            return;
        }
        let has_successor = self.cache.gang(gang).is_some_and(|gang| self.cache.has_successor(gang));

        if phase == Phase::Failed {
            campaign.fortunes.success = None;
        } else if phase == Phase::Succeeded && !has_successor {
            campaign.fortunes.success = Some((gang, self.now));
            self.engine.discharge(pod);
        }
    }

    /// The gang is being taken off its nodes and won't be back soon, so if it is a hero, they are not kept for it.
    pub(in crate::scheduler) fn stand_down(&mut self, id: GangId) {
        let Some((policy, gang)) = self.engine.hero_of(Some(id)).cloned().zip(self.cache.gang(id)) else { return };
        let Strength { present, size } = self.engine.strength(&policy, true);
        let lost = self.cache.standing(gang).missing.total.min(size - present);
        self.engine.give_up(&policy, lost);
        for pod in self.members_where(id, |entry| entry.stage() == Stage::Bound) {
            self.engine.discharge(pod);
            self.engine.set_leaving(pod, self.now + TIME_TO_LEAVE, false);
        }
    }

    /// How long a hero may lack members, and whether a plan is making room for them, which stops that clock.
    pub(in crate::scheduler) fn patience_of_hero(&self, id: GangId) -> Option<(Duration, bool)> {
        let campaign = self
            .heroes
            .campaigns
            .values()
            .find(|own| own.season == Season::InForce)
            .and_then(|_| self.heroes.campaigns.get(self.cache.calling(self.cache.gang(id)?).hero()?))?;
        Some((campaign.policy.as_ref()?.hold_on_failure.max(SHORTEST_PATIENCE), campaign.plan.gang == Some(id)))
    }
}
