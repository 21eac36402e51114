//! How long a gang may stay neither whole nor waiting whole, and the room that is held for it meanwhile.

use std::time::Duration;

use super::admission::{pods_expected, replacement_delay};
use super::phase::PhaseEvent;
use super::rollback::members_where;
use super::volumes::PROVISION_WITHIN;
use super::{GangPhase, Lifecycle};
use crate::cache::{Readiness, Stage, is_eligible};
use crate::model::{GangId, Time};
use crate::scheduler::context::Context;
use crate::scheduler::hero::{Heroes, timeout_of_hero};
use crate::scheduler::writes::{DesiredState, Pace, WriteTarget};

/// The time that binds get for one more try, once storage is known to answer.
const LAST_TRY: Duration = Duration::from_secs(2);

/// The clock of `gangs.completeWithin`, for one gang.
#[derive(Default, PartialEq)]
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

/// When to look at the gang again. If that is now, it is time to give up.
pub fn next_deadline(cx: &mut Context, heroes: &Heroes, id: GangId, readiness: &Readiness) -> Option<Time> {
    let expected = pods_expected(cx, id);
    let (hero_limit, has_plan) = timeout_of_hero(&cx.cache, heroes, id).unzip();
    let gang = cx.cache.gang(id)?;
    let lacks_pods = !readiness.absent.is_met() && gang.bound() > 0;
    let delay = if lacks_pods { replacement_delay(cx, id, gang) } else { Duration::ZERO };
    let lifecycle = &mut cx.lifecycles[id];
    let managed = cx.cache.manages(gang.namespace());
    let lacks_members = managed && lifecycle.phase.get().has_lost_members() && !readiness.missing.is_met();
    let half_bound = lifecycle.phase.get() == GangPhase::Binding && (managed || lifecycle.binds.sent);
    let lost = if lacks_members || half_bound { readiness.missing.total } else { 0 };
    cx.engine.state.release_holds(id, lost.max(expected) as usize);

    // Room that came free for a missing member, and a new pod to fill it, are progress.
    let seen = (cx.engine.state.holds(id), gang.tally[Stage::Waiting]);
    let before = std::mem::replace(&mut lifecycle.timeout.seen, seen);
    // A pod whose bind has failed waits again when its node is taken, and that is none.
    let has_new_pod = seen.1 > before.1 && lifecycle.binds.error.is_none();
    if !readiness.missing.is_met() && !lifecycle.binds.sent && (seen.0 > before.0 || has_new_pod) {
        lifecycle.timeout.progress(&cx.pace);
        lifecycle.phase.apply(PhaseEvent::ReplacementAppeared, cx.now);
    }
    let awaits_replacement =
        lacks_members && (lifecycle.phase.get() == GangPhase::Recovering || is_eligible(&cx.cache, gang, readiness));
    let waits_for_permit = cx.config.is_extender && gang.tally[Stage::Binding] > 0;
    if (cx.engine.state.awaits_victims(id) || has_plan == Some(true)) && !lifecycle.binds.sent
        || !(lifecycle.binds.sent
            || half_bound
            || awaits_replacement
            || waits_for_permit
            || lifecycle.binds.is_preparing())
    {
        lifecycle.timeout.stop();
        return None;
    }

    let mut limit = cx.config.gangs.complete_within;
    if let Some(hero_timeout) = hero_limit {
        limit = if awaits_replacement && !lifecycle.binds.sent && !half_bound {
            hero_timeout
        } else {
            limit.max(hero_timeout)
        };
    }
    if !lifecycle.binds.sent {
        limit = limit.max(cx.config.gangs.complete_within.min(limit) + delay);
    }
    if lifecycle.binds.is_preparing() && !half_bound && lifecycle.binds.error.is_none() {
        limit = limit.max(PROVISION_WITHIN);
    }
    let now = cx.pace.working_time();
    let mut left = (*lifecycle.timeout.since.get_or_insert(now) + limit).since(now);
    if left.is_zero() && !lifecycle.binds.sent {
        // A member that is still shutting down has room that is coming, unless it overstays.
        let gone_by = cx
            .cache
            .members(gang)
            .filter(|(_, entry)| entry.pod.occupies().is_some())
            .filter_map(|(_, entry)| entry.pod.rare.gone_by)
            .max();
        left = gone_by.filter(|_| !half_bound).map_or(left, |time| (time + limit).since(cx.now));
    }
    if lifecycle.binds.sent && !lifecycle.binds.was_refused && lifecycle.timeout.probe != Probe::Answered {
        left = left.saturating_sub(last_try(limit));
        if left.is_zero() {
            if std::mem::replace(&mut lifecycle.timeout.probe, Probe::Sent) == Probe::NotSent {
                cx.ensure(WriteTarget::Gang(id), DesiredState::Probe);
            }
            return None;
        }
    }
    // The working clock stands still during a pause, so there is no point in looking before its end.
    Some(cx.pace.paused_until().unwrap_or(cx.now) + left)
}

/// Storage answers. If it didn't at first, there was an outage, and the gang's time starts afresh.
pub fn probe_answered(cx: &mut Context, id: GangId, at_once: bool) {
    cx.finish(&WriteTarget::Gang(id));
    let Some(Lifecycle { timeout, .. }) =
        cx.lifecycles.get_mut(id).filter(|lifecycle| lifecycle.timeout.probe == Probe::Sent)
    else {
        return;
    };
    let limit = cx.config.gangs.complete_within;
    timeout.probe = Probe::Answered;
    timeout.since = timeout.since.max(Some(cx.pace.working_time() - (limit - last_try(limit))));
    if !at_once {
        timeout.progress(&cx.pace);
    }
    cx.cache.mark_dirty(id);
    for pod in members_where(&cx.cache, id, |entry| entry.stage() == Stage::Binding) {
        cx.enqueue(WriteTarget::Pod(pod));
    }
}

/// In whole milliseconds, like [`Time`]. A fraction that is left of a wait would look like a deadline that has passed.
fn last_try(limit: Duration) -> Duration {
    Duration::from_millis(LAST_TRY.min(limit / 3).as_millis() as u64)
}
