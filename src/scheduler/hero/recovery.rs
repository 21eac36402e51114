//! How a policy's heroes fare: missing members, the time for which their room is kept, and runs that fail.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Heroes;
use super::policy_state::{PolicyState, WindowPhase};
use super::restart::{beginning_of, recover_spare_pattern};
use crate::api::Phase;
use crate::cache::{Cache, Gang, Stage, has_successor, hero_role_of, queued_at, readiness_of};
use crate::engine::{HeroPodCounts, hero_pod_counts, keep_fewer, knows_pattern, release_hero_pod};
use crate::model::{GangId, PodId, Time, backoff};
use crate::scheduler::context::Context;
use crate::scheduler::gang::members_where;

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
    pub fn reset_backoff(&mut self) {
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

pub fn count_heroes(cx: &mut Context, heroes: &mut Heroes, hero: &mut PolicyState) {
    let name = hero.name().clone();
    let now = cx.now;
    let hold = hero.policy.as_ref().map(|policy| policy.hold_on_failure).unwrap_or_default();
    let recovery = &mut hero.recovery;
    let counted = hero_pod_counts(&mut cx.engine.state, &name, true);
    let latest = if hold.is_zero() { now } else { whole_second_from(now + hold) };
    if counted.present >= counted.size {
        recovery.hold_until = None;
    } else if recovery.hold_until.is_none_or(|until| until > latest) || counted.present < recovery.pod_counts.present {
        // An edit that shortens `holdOnFailure` also shortens the hold that is running.
        recovery.hold_until = Some(latest);
    }
    // Some operators delete the workers once their launcher has succeeded.
    let is_leaving = |member_of: &GangId| cx.cache.gang(*member_of).is_some_and(|gang| gang.tally[Stage::Leaving] > 0);
    recovery.lost_members.extend(cx.engine.state.heroes_of(&name).filter(is_leaving));
    // A pod that had its place and was never bound leaves no word of whose it was.
    if counted.present < counted.size && recovery.lost_members.is_empty() {
        recovery.lost_members.extend(&recovery.heroes);
    }
    let ends_all = |(gang, at): (GangId, Time)| {
        now.since(at) <= cx.config.gangs.complete_within && recovery.lost_members.iter().all(|other| *other == gang)
    };
    let has_succeeded = counted.present == 0 && recovery.success.take().is_some_and(ends_all);
    let has_run_out = recovery.hold_until.is_some_and(|until| until <= now) && hero.plan.gang.is_none();
    recovery.pod_counts = counted;
    recovery.backoff_until.take_if(|until| *until <= now);
    if has_succeeded {
        recovery.reset_backoff();
    } else if has_run_out && counted.present == 0 {
        recovery.note_failed_run(hero.id.as_ref().and_then(beginning_of), now);
    }
    // A gang that runs on as an ordinary one has not crashed, so nothing is kept for it.
    let previous = std::mem::replace(&mut recovery.heroes, cx.engine.state.heroes_of(&name).collect());
    let is_demoted =
        |gang| cx.engine.state.hero_of(Some(gang)) != Some(&name) && cx.engine.state.has_staying_pods(gang);
    if has_succeeded || has_run_out || hero.window_phase != WindowPhase::InForce || previous.into_iter().any(is_demoted)
    {
        recovery.pod_counts = hero_pod_counts(&mut cx.engine.state, &name, false);
        recovery.hold_until = None;
    }
    if recovery.hold_until.is_none() {
        recovery.lost_members.clear();
    }
    heroes.are_outdated |= hero.fault.is_some() && hero.window_phase != WindowPhase::Dormant && !hero.has_started();
    if hero.recovery.pod_counts.present > 0 && !knows_pattern(&cx.engine.state, &name) {
        recover_spare_pattern(cx, &name);
    }
}

/// Whether every hero of the policy has been deleted or has ended, and no other waits.
pub fn is_hero_gone(cx: &Context, hero: &PolicyState) -> bool {
    let may_return = |gang: &Gang| {
        cx.cache.owner(gang).is_some() && cx.cache.own_workload(gang).is_none_or(|(_, job)| !job.finished)
    };
    hero.recovery.pod_counts.present == 0
        && hero.plan.gang.is_none()
        && !cx.engine.state.heroes_of(hero.name()).filter_map(|id| cx.cache.gang(id)).any(may_return)
}

/// Whether room is being kept for another hero, whose pods may yet come back for it. A PodGroup doesn't say if they
/// will, so a gang that has come since the last of them went is taken to be its successor.
pub fn must_let_recover(cx: &Context, hero: &PolicyState, id: GangId) -> bool {
    let (Some(until), Some(policy)) = (hero.recovery.hold_until.filter(|until| *until > cx.now), &hero.policy) else {
        return false;
    };
    let is_incumbent = |id: GangId| {
        cx.cache.gang(id).is_some_and(|gang| {
            let is_live = cx.cache.owner(gang).is_some()
                && cx.cache.own_workload(gang).is_none_or(|(_, job)| !job.finished && !job.suspended);
            let has_lost = hero.recovery.lost_members.contains(&id) || gang.latest_attempt().is_some();
            is_live && has_lost && !readiness_of(&cx.cache, gang).has_min_members
        })
    };
    // A gang that lost its room long ago looks like one that has just lost it, unless another is known to have.
    let lost = &hero.recovery.lost_members;
    let is_its_room = is_incumbent(id) && (lost.contains(&id) || !lost.iter().any(|&other| is_incumbent(other)));
    let Some(gang) = cx.cache.gang(id).filter(|gang| gang.bound() == 0 && !is_its_room) else { return false };
    // Creation times are in whole seconds, and the end of the hold is rounded up.
    let came_before = queued_at(&cx.cache, gang) + Duration::from_secs(2) <= until - policy.hold_on_failure;
    let will_be_back =
        |id: GangId| cx.cache.gang(id).is_some_and(|gang| gang.bound() > 0 || cx.cache.own_workload(gang).is_some());
    cx.engine.state.heroes_of(hero.name()).any(|gang| is_incumbent(gang) && (came_before || will_be_back(gang)))
}

/// Call it while the pod still has its allocation.
pub fn note_hero_pod_ended(cx: &mut Context, heroes: &mut Heroes, pod: PodId, gang: GangId, phase: Phase) {
    let policy = cx.engine.state.hero_of(Some(gang)).filter(|_| cx.engine.state.node_of(pod).is_some());
    let Some(hero) = policy.and_then(|name| heroes.policies.get_mut(name)) else { return };
    hero.recovery.lost_members.extend((phase != Phase::Succeeded).then_some(gang));
    if !cx.engine.state.is_staying(pod) {
        return;
    }
    let has_successor = cx.cache.gang(gang).is_some_and(|gang| has_successor(&cx.cache, gang));

    if phase == Phase::Failed {
        hero.recovery.success = None;
    } else if phase == Phase::Succeeded && !has_successor {
        hero.recovery.success = Some((gang, cx.now));
        release_hero_pod(&mut cx.engine.state, pod);
    }
}

/// The gang is being taken off its nodes and won't be back soon, so if it is a hero, they are not kept for it.
pub fn release_hero_room(cx: &mut Context, id: GangId) {
    let Some((policy, gang)) = cx.engine.state.hero_of(Some(id)).cloned().zip(cx.cache.gang(id)) else { return };
    let HeroPodCounts { present, size } = hero_pod_counts(&mut cx.engine.state, &policy, true);
    let lost = readiness_of(&cx.cache, gang).missing.total.min(size - present);
    keep_fewer(&mut cx.engine.state, &policy, lost);
    for pod in members_where(&cx.cache, id, |entry| entry.stage() == Stage::Bound) {
        release_hero_pod(&mut cx.engine.state, pod);
        cx.engine.state.set_leaving(pod, cx.now + TIME_TO_LEAVE, false);
    }
}

/// How long a hero may lack members, and whether a plan is making room for them, which stops that clock.
pub fn timeout_of_hero(cache: &Cache, heroes: &Heroes, id: GangId) -> Option<(Duration, bool)> {
    let hero = heroes
        .policies
        .values()
        .find(|hero| hero.window_phase == WindowPhase::InForce)
        .and_then(|_| heroes.policies.get(hero_role_of(cache, cache.gang(id)?).hero()?))?;
    Some((hero.policy.as_ref()?.hold_on_failure.max(SHORTEST_TIMEOUT), hero.plan.gang == Some(id)))
}
