//! A suspended workload has no pods for an autoscaler to see, so it is resumed for as long as it asks.

use std::time::Duration;

use super::resuming::{aim_at, selectors_for};
use super::{asking, look_again};
use crate::api::{Admission, ScaleUpRecord, WorkloadKey};
use crate::cache::{Cache, Gang, is_planned};
use crate::messages::{Event, InFlavors, Note};
use crate::model::{EvictionCause, GangId, MAX_ASKING_PODS, ScaleUp};
use crate::scheduler::context::Context;
use crate::scheduler::gang::release;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Cause, JobChange};

/// A shorter `activeDeadlineSeconds` could run out before the workload is suspended again.
const LEAST_DEADLINE: Duration = Duration::from_mins(1);
const STOP_AT_MOST_EVERY: Duration = Duration::from_secs(10);

/// The least of those that run while the workload is not suspended.
pub(super) fn deadline_of(cache: &Cache, gang: &Gang) -> Option<Duration> {
    let workloads = cache.owners(gang).map(|(_, job)| job);
    workloads.flat_map(|job| job.pod_sets.iter().map(|pods| pods.deadline).chain([job.terms.deadline])).flatten().min()
}

/// Why the gang's workload must not be resumed to ask.
pub(super) fn bar_to_resuming(cx: &Context, id: GangId) -> Option<Note> {
    let gang = cx.cache.gang(id)?;
    let is_short_lived = deadline_of(&cx.cache, gang).is_some_and(|deadline| deadline < LEAST_DEADLINE);
    let is_wide = cx.engine.pending.request_of(id).is_some_and(|request| request.pods() > MAX_ASKING_PODS);
    let bar = if is_short_lived {
        Some(Note::DeadlineTooShort { least: LEAST_DEADLINE })
    } else {
        is_wide.then_some(Note::TooWideToAsk { most: MAX_ASKING_PODS })
    };
    bar.filter(|_| is_planned(&cx.cache, gang))
}

fn asked_by(desired: &DesiredState) -> Option<ScaleUpRecord> {
    if let DesiredState::Resume(change) = desired { change.admission?.asked } else { None }
}

/// Whether the write leaves the workload waiting, so that it keeps its place in line meanwhile.
pub fn is_asking_write(desired: &DesiredState) -> bool {
    asked_by(desired).is_some()
}

/// Says whether it has begun to resume or to suspend the workload.
pub(super) fn follow_workload(cx: &mut Context, id: GangId, scale_up: Option<&ScaleUp>) -> bool {
    let lifecycle = &cx.lifecycles[id];
    let is_busy = lifecycle.hold.is_on() || lifecycle.is_evicting() || cx.engine.state.holds(id) > 0;
    let Some(gang) = cx.cache.gang(id).filter(|gang| !is_busy && is_planned(&cx.cache, gang)) else { return false };
    let Some((meta, job)) = cx.cache.own_workload(gang) else { return false };
    let (target, kind) = (WriteTarget::Job(WorkloadKey::of(meta, job)), job.kind.name());
    let present = match cx.writes.open.get(&target) {
        Some(write) if !is_asking_write(&write.desired) => return false,
        Some(write) => asked_by(&write.desired),
        None => job.asked().filter(|_| !job.suspended),
    };
    let Some(scale_up) = scale_up else { return present.is_some() && stop(cx, id, &Event::StoppedAsking { kind }) };
    let asked = ScaleUpRecord {
        since: scale_up.since.in_whole_seconds(),
        resumed: cx.now.in_whole_seconds(),
        flavors: ScaleUpRecord::hash(&scale_up.flavors),
    };
    let present = present.filter(|present| (present.since, present.flavors) == (asked.since, asked.flavors));
    // Suspending it starts its deadline afresh.
    let renewal = present.zip(deadline_of(&cx.cache, gang)).map(|(present, deadline)| present.resumed + deadline / 2);
    if present.is_some() && renewal.is_none_or(|at| at > cx.now) {
        renewal.into_iter().for_each(|at| look_again(cx, id, at));
        return false;
    }
    let record = Admission { since: None, asked: Some(asked), ..job.admission.unwrap_or_default() };
    let selectors = selectors_for(&cx.cache, gang, scale_up);
    if present.is_none() {
        cx.output.warn(id, &Event::ResumedToAsk { kind, flavors: InFlavors::of(&scale_up.flavors) });
    }
    aim_at(cx, id, selectors);
    cx.ensure(target, DesiredState::Resume(JobChange { admission: Some(record), ..JobChange::default() }));
    true
}

fn stop(cx: &mut Context, id: GangId, event: &Event) -> bool {
    let (now, due) = (cx.now, asking(cx, id).may_stop_at);
    if due > now {
        look_again(cx, id, due);
        return false;
    }
    asking(cx, id).may_stop_at = now + STOP_AT_MOST_EVERY;
    cx.output.warn(id, event);
    release(cx, id, &Cause::new(EvictionCause::Queued, event));
    true
}
