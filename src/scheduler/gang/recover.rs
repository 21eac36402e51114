//! Works out from the cluster what an earlier scheduler was in the middle of, for a gang that this one first sees.

use super::admission::{awaits_controller, later_pods_due_by};
use super::evictions::{JOB_CONTROLLER_GRACE, evict_singly, release};
use super::hold::HoldEvent;
use super::phase::PhaseTracker;
use super::rollback::members_where;
use super::run_limits::pause_after;
use super::{GangPhase, Lifecycle};
use crate::api::Admission;
use crate::cache::{
    PodEntry, Readiness, Stage, adopt_members, hero_role_of, later_pods, readiness_of, record_of, recover_priority,
    recover_run,
};
use crate::messages::{Stall, Why};
use crate::model::{EvictionCause, GangId, Name, Time};
use crate::scheduler::Cause;
use crate::scheduler::context::Context;

pub fn recover(cx: &mut Context, id: GangId) {
    adopt_members(&mut cx.cache, id);
    recover_run(&mut cx.cache, id);
    if !cx.has_decided {
        recover_priority(&mut cx.cache, id);
    }
    let Some(gang) = cx.cache.gang(id) else { return };
    let readiness = readiness_of(&cx.cache, gang);
    let phase = PhaseTracker::recover(&cx.cache, gang, &readiness, cx.now);
    let mut lifecycle = Lifecycle { phase, ..Lifecycle::default() };
    lifecycle.backfill.has_overrun = record_of(&cx.cache, gang).overran;
    // A rejection of an earlier attempt has been made good.
    for (_, entry) in cx.cache.members(gang).take_while(|_| gang.tally[Stage::Failed] > 0) {
        if entry.ours && entry.pod.attempt == gang.latest_attempt() {
            lifecycle.rejections.note(cx.now, entry, true);
        }
    }
    match lifecycle.phase.get() {
        GangPhase::Binding => {
            lifecycle.backoff.failed_attempts = gang.latest_attempt().map_or(0, |last| last.number.saturating_sub(1))
        }
        // A hero's room is kept by its policy.
        GangPhase::Recovering if hero_role_of(&cx.cache, gang).hero().is_none() => reserve_for_lost(cx, id, &readiness),
        GangPhase::Running if !cx.has_decided => reserve_for_later(cx, id),
        _ => {}
    }
    cx.lifecycles.insert(id, lifecycle);
    finish_evictions(cx, id);
    recover_hold(cx, id);
    recover_backoff(cx, id);
}

fn reserve_for_lost(cx: &mut Context, id: GangId, readiness: &Readiness) {
    let Some(gang) = cx.cache.gang(id) else { return };
    let members = || cx.cache.members(gang).map(|(_, entry)| entry);
    let failed = members().filter(|entry| entry.stage() == Stage::Failed).map(|entry| (entry, entry.pod.node.as_ref()));
    // A member that is gone has left no word of its size or its node, so a sibling stands for it.
    let sibling = members().find(|entry| entry.stage() == Stage::Bound);
    let lost = failed.chain(sibling.map(|sibling| (sibling, None)).into_iter().cycle());
    for (entry, node) in lost.take(readiness.missing.total.saturating_sub(gang.tally[Stage::Leaving]) as usize) {
        // Its own node may be gone, or full of the pod that took its room. Heroes have yet to recover theirs.
        let is_open = |node: &Name| !cx.cache.heroes.holds.contains_key(node);
        let mut hold = |node| cx.engine.state.hold_room(id, &entry.shape().footprint, node, is_open);
        if !(node.is_some() && hold(node) || hold(None)) && node.is_none() {
            break;
        }
    }
}

/// For a group whose first members have only just started, or are not ready yet.
fn reserve_for_later(cx: &mut Context, id: GangId) {
    let Some(gang) = cx.cache.gang(id).filter(|gang| gang.latest_attempt().is_some()) else { return };
    let later = later_pods(&cx.cache, gang, &[Stage::Bound]);
    let is_recent = |(_, entry): (_, &PodEntry)| {
        entry.pod.started.is_some_and(|started| cx.now.since(started) <= cx.config.gangs.complete_within)
    };
    if later.is_empty()
        || !(gang.ready < gang.bound() && later_pods_due_by(cx, gang) > cx.now || cx.cache.members(gang).any(is_recent))
    {
        return;
    }
    for (entry, count) in later {
        let is_open =
            |node: &Name| !cx.cache.heroes.holds.contains_key(node) && cx.cache.suits(node, &entry.shape().rules);
        for _ in 0..count {
            if !cx.engine.state.hold_room(id, &entry.shape().footprint, None, is_open) {
                break;
            }
        }
    }
}

/// Those that are marked on the pods or their workload.
fn finish_evictions(cx: &mut Context, id: GangId) {
    let Some(gang) = cx.cache.gang(id).filter(|gang| cx.cache.manages(gang.namespace())) else { return };
    let is_bound = |entry: &PodEntry| entry.ours && entry.stage() == Stage::Bound;
    let mut of_gang = None;
    let mut going = Vec::new();
    for (pod, entry) in cx.cache.members(gang).filter(|(_, entry)| is_bound(entry)) {
        let of_job =
            cx.cache.top_workload(entry).filter(|(_, job)| job.suspended).and_then(|(_, job)| job.suspended_for);
        match of_job.map(|cause| (cause, false)).or(entry.pod.eviction()) {
            Some((cause, true)) => going.push((pod, cause)),
            Some((cause, false)) => of_gang = of_gang.or(Some(cause)),
            None => {}
        }
    }
    // A preemptor may be waiting for their room, and must not look for other victims.
    let gone_by = cx.now + JOB_CONTROLLER_GRACE + cx.config.gangs.complete_within;
    if let Some(cause) = of_gang {
        for pod in members_where(&cx.cache, id, is_bound) {
            cx.engine.state.set_leaving(pod, gone_by, true);
        }
        return release(cx, id, &Cause::interrupted(cause));
    }
    for (pod, cause) in going {
        cx.engine.state.set_leaving(pod, gone_by, true);
        evict_singly(cx, pod, Cause::interrupted(cause));
    }
}

fn recover_hold(cx: &mut Context, id: GangId) {
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return };
    let Some((_, job)) = cx.cache.own_workload(gang) else { return };
    lifecycle.hold.made_no_pods = job.suspended_for == Some(EvictionCause::NoPods);
    lifecycle.backfill.has_overrun |= job.suspended_for == Some(EvictionCause::Overran);
    // A Job that turns up later has written its record itself.
    let is_credible = |since: &Time| !cx.has_decided && *since <= cx.now && !job.suspended && !job.finished;
    let is_recent =
        |since| cx.now.since(since) <= cx.config.gangs.complete_within || awaits_controller(&cx.cache, gang);
    let was_just_resumed = job.admission.and_then(|record| record.since).filter(is_credible).is_some_and(is_recent);
    let is_starting = gang.tally.sum(&[Stage::Bound, Stage::Succeeded, Stage::Failed]) == 0;
    let is_under_way = gang.bound() > 0 && readiness_of(&cx.cache, gang).awaited > 0;
    if is_starting && was_just_resumed || is_under_way && !job.suspended {
        lifecycle.hold.apply(HoldEvent::Recovered, cx.pace.working_time());
    }
}

fn recover_backoff(cx: &mut Context, id: GangId) {
    let Some(gang) = cx.cache.gang(id) else { return };
    let Admission { requeued: Some(at), unready, .. } = record_of(&cx.cache, gang) else { return };
    let pause = pause_after(unready);
    let is_backing_off = match cx.cache.own_workload(gang) {
        Some((_, job)) => job.suspended_for == Some(EvictionCause::PodsNotReady),
        None => gang.bound() == 0 && at + pause > cx.now,
    };
    if is_backing_off {
        cx.lifecycles[id].backoff.begin(Why::Stalled { stall: Stall::BeforeRestart, pause }, at.min(cx.now) + pause);
    }
}
