//! Suspended Jobs: room is held for their pods, they are resumed, and the hold lasts while pods keep coming.

use std::time::Duration;

use super::CheckResult;
use super::evictions::{belongs_to, is_suspending, release};
use super::hold::{HoldEvent, HoldState};
use super::resource_quotas::ResourceQuotas;
use super::resumes::{Resumes, resume_in_turn};
use crate::api::{Admission, Kind, Workload, WorkloadKey};
use crate::cache::{
    Cache, Gang, PodEntry, Readiness, Stage, awaits_admission, charged_queue, class_priority,
    inadmissible_reason_beyond_pods, is_admissible, is_in_charge_of, is_planned, is_resumed_to_ask, later_pods,
    maker_of_pods, pods_due, readiness_of, record_of, resolved_queue, size_of_replica,
};
use crate::engine::Placement;
use crate::messages::{Event, PodsRemedy, Why};
use crate::model::{EvictionCause, GangId, QueueKind, Time};
use crate::scheduler::autoscaling::{is_asking_write, keep_fitting_selectors};
use crate::scheduler::context::Context;
use crate::scheduler::recheck::Recheck;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Cause, GangEvent, JobChange};

/// Long enough for a Job that fits to start without being suspended first.
const DEADLINE_GRACE: Duration = Duration::from_secs(2);

const LONGEST_START: Duration = Duration::from_mins(30);

/// What decides when a workload may make its pods.
#[derive(Default)]
pub struct Admissions {
    pub resumes: Resumes,
    pub resource_quotas: ResourceQuotas,
    /// Gangs that are kept out of line because they can never fit.
    pub oversized: Recheck,
}

/// A Job that can do with fewer pods than are `due` is cut to `count`.
fn resumed_with(job: &Workload, mut record: Admission, count: u32, due: u32) -> JobChange {
    let mut change = JobChange::default();
    if count < due && job.pods().min_parallelism.is_some() {
        record.parallelism = Some(job.pods().parallelism);
        change.parallelism = Some(count);
        if job.pods().completions_follow {
            record.completions = job.pods().completions;
            change.completions = Some(count);
        }
    }
    JobChange { admission: Some(record), ..change }
}

pub fn awaits_controller(cache: &Cache, gang: &Gang) -> bool {
    cache.jobs_of(gang).any(|(_, job)| job.awaits_controller)
}

/// How long the Job controller may wait before it makes a pod for the gang.
pub fn replacement_delay(cx: &Context, id: GangId, gang: &Gang) -> Duration {
    let lost = cx.lifecycles.get(id).map_or(0, |lifecycle| lifecycle.lost_pods);
    cx.cache.jobs_of(gang).map(|(_, job)| job.pods().replacement_delay(lost)).max().unwrap_or_default()
}

/// Only a suspended Job can be admitted in part, and manifests leave it to Kueue's webhook to suspend it.
pub fn suspend_if_flexible(cx: &mut Context, id: GangId) {
    let Some((gang, (meta, job))) = cx.cache.gang(id).and_then(|gang| Some((gang, cx.cache.own_workload(gang)?)))
    else {
        return;
    };
    let is_new = !job.suspended
        && job.suspended_for.is_none()
        && !job.managed
        && job.admission.is_none()
        && job.pods().succeeded == 0;
    let is_flexible = job.pods().min_parallelism.is_some() && job.queue.is_some() && !gang.jobs.is_empty();
    if is_new
        && is_flexible
        && !cx.engine.state.has_allocations(id)
        && is_in_charge_of(&cx.cache, gang)
        && !std::mem::replace(&mut cx.lifecycles[id].hold.was_held_back, true)
    {
        hold_back(cx, WorkloadKey::of(meta, job));
    }
}

fn hold_back(cx: &mut Context, job: WorkloadKey) {
    cx.ensure(WriteTarget::Job(job), DesiredState::Suspend(EvictionCause::Queued, JobChange::default()));
}

/// Kubernetes counts a Job's `activeDeadlineSeconds` whenever it is not suspended. The webhook sees to those with
/// a queue label, and this to the rest.
pub fn suspend_if_deadline_runs(cx: &mut Context, id: GangId) -> Option<CheckResult> {
    let gang = cx.cache.gang(id).filter(|gang| gang.key.kind == Kind::Job && gang.unbound() > 0)?;
    let (meta, job) = cx
        .cache
        .own_workload(gang)
        .filter(|(_, job)| job.pods().deadline.is_some() && !job.suspended && job.asked().is_none())?;
    let lifecycle = &cx.lifecycles[id];
    let only_waits = job.pods().succeeded == 0
        && gang.latest_attempt().is_none()
        && !cx.engine.state.has_allocations(id)
        && !lifecycle.hold.is_on();
    let is_queued = resolved_queue(&cx.cache, gang).is_ok_and(|resolved| resolved.queue.kind != QueueKind::BuiltIn);
    if !only_waits || !is_queued || job.managed || lifecycle.hold.was_held_back || !is_in_charge_of(&cx.cache, gang) {
        return None;
    }
    let due = meta.created + DEADLINE_GRACE;
    if due > cx.now || !cx.has_decided {
        return Some(CheckResult::Again(due.max(cx.now + Duration::from_secs(1))));
    }
    cx.lifecycles[id].hold.was_held_back = true;
    hold_back(cx, WorkloadKey::of(meta, job));
    Some(CheckResult::Changed)
}

/// The write may land at any time, and would stop whatever has been started meanwhile.
pub fn is_being_suspended(cx: &Context, id: GangId) -> bool {
    let gang = cx.cache.gang(id).filter(|_| !cx.writes.open.is_empty());
    gang.and_then(|gang| own_target(&cx.cache, gang)).is_some_and(|job| is_suspending(&cx.writes, &job))
}

pub fn own_target(cache: &Cache, gang: &Gang) -> Option<WriteTarget> {
    cache.own_workload(gang).map(|(meta, job)| WriteTarget::Job(WorkloadKey::of(meta, job)))
}

/// Whether the gang should be in line for pods that it doesn't have.
pub fn is_due_for_planning(cx: &Context, resource_quotas: &ResourceQuotas, id: GangId, readiness: &Readiness) -> bool {
    let Some(gang) = cx.cache.gang(id) else { return false };
    match cx.lifecycles[id].hold.get() {
        HoldState::None => {
            is_planned(&cx.cache, gang)
                && resource_quotas.allowed(id) > 0
                && is_admissible(&cx.cache, gang, readiness)
                && own_target(&cx.cache, gang)
                    .is_some_and(|job| cx.writes.open.get(&job).is_none_or(|write| is_asking_write(&write.desired)))
        }
        HoldState::Lost(_) => {
            (!readiness.absent.is_met() || readiness.awaited > 0 && gang.tally[Stage::Waiting] == 0)
                && cx.cache.manages(gang.namespace())
                && inadmissible_reason_beyond_pods(&cx.cache, gang, readiness).is_none()
        }
        _ => false,
    }
}

/// Whether it takes a write of Tutti's to let the workload start.
fn awaits_word(job: &Workload) -> bool {
    job.suspended || job.asked().is_some()
}

/// The engine holds room for the Job's pods.
pub fn admit(
    cx: &mut Context,
    resumes: &mut Resumes,
    Placement { gang: id, pods, backfilled, flavors, .. }: &Placement,
) {
    let id = *id;
    let count = pods.len() as u32;
    cx.cache.mark_dirty(id);
    cx.lifecycles[id].submitted = None;
    cx.lifecycles[id].backfill.is_admitted |= backfilled;
    cx.lifecycles[id].hold.apply(HoldEvent::Reserved, cx.pace.working_time());
    keep_fitting_selectors(cx, id, flavors);
    let Some(gang) = cx.cache.gang(id) else { return };
    let Some((meta, job)) = cx.cache.own_workload(gang).filter(|(_, job)| awaits_word(job)) else { return };
    let queue = charged_queue(&cx.cache, gang).unwrap_or_default();
    let due = pods_due(&cx.cache, gang);
    let change = resumed_with(job, opened_record(cx, gang, job), count, due);
    let event = Event::Admitted { queue, count, due, kind: job.kind.name() };
    cx.output.events.push((id, GangEvent::Admitted(event.to_string())));
    resume_in_turn(cx, resumes, id, WorkloadKey::of(meta, job), change);
}

/// Lets a Job make its pods with nothing held for them. They then preempt for what they really are.
pub fn resume_to_confirm(cx: &mut Context, resumes: &mut Resumes, id: GangId, count: u32) {
    cx.cache.mark_dirty(id);
    cx.engine.withdraw(id);
    cx.lifecycles[id].submitted = None;
    keep_fitting_selectors(cx, id, &[]);
    let Some(gang) = cx.cache.gang(id) else { return };
    let Some((meta, job)) = cx.cache.own_workload(gang).filter(|(_, job)| awaits_word(job)) else {
        return cx.lifecycles[id].hold.apply(HoldEvent::Ended, cx.now);
    };
    let record = Admission { since: None, ..opened_record(cx, gang, job) };
    cx.output.warn(id, &Event::ResumedToConfirm { kind: job.kind.name() });
    resume_in_turn(
        cx,
        resumes,
        id,
        WorkloadKey::of(meta, job),
        resumed_with(job, record, count, pods_due(&cx.cache, gang)),
    );
}

/// The Job's record, with an admission that begins now. The record is in whole seconds.
fn opened_record(cx: &Context, gang: &Gang, job: &Workload) -> Admission {
    let priority = class_priority(&cx.cache, gang);
    Admission { since: Some(cx.now.in_whole_seconds()), priority, asked: None, ..job.admission.unwrap_or_default() }
}

/// For how many pods room may stay held: a resumed Job's, and in a queue the successors of those that have ended.
pub fn pods_expected(cx: &Context, id: GangId) -> u32 {
    let Some(gang) = cx.cache.gang(id) else { return 0 };
    let allocated = gang.placed();
    let is_admitted = cx.lifecycles[id].hold.is_on()
        || (gang.admitted_to.is_some() || gang.is_set() && allocated > 0) && is_in_charge_of(&cx.cache, gang);
    let is_paused = cx.cache.own_workload(gang).is_some_and(|(meta, job)| {
        let write = || cx.writes.open.get(&WriteTarget::Job(WorkloadKey::of(meta, job)));
        let admits = |desired: &DesiredState| matches!(desired, DesiredState::Resume(_)) && !is_asking_write(desired);
        job.suspended && !write().is_some_and(|write| admits(&write.desired))
    });
    // A pod of its last run may end after the workload has been resumed to ask for nodes.
    let only_asks = !cx.lifecycles[id].hold.is_on() && is_resumed_to_ask(&cx.cache, gang);
    let is_running = !is_paused && !only_asks && !cx.lifecycles[id].is_evicting();
    let of_workload = if is_admitted && is_running { pods_due(&cx.cache, gang).saturating_sub(allocated) } else { 0 };
    of_workload.max(if is_running { held_for_later(cx, id, gang).max(held_for_replica(cx, id, gang)) } else { 0 })
}

/// A LeaderWorkerSet's controller answers the loss of one pod by making the whole replica anew.
fn held_for_replica(cx: &Context, id: GangId, gang: &Gang) -> u32 {
    let replica = cx.lifecycles.get(id).and_then(|lifecycle| lifecycle.replica.as_ref());
    let replica = replica.filter(|_| gang.placed() == 0 && cx.engine.state.holds(id) > 0);
    replica.map_or(0, |replica| size_of_replica(&cx.cache, replica))
}

/// Whether the gang must be kept though it may have no pod at present.
pub fn awaits_new_replica(cx: &Context, id: GangId) -> bool {
    cx.cache.gang(id).is_some_and(|gang| held_for_replica(cx, id, gang) > 0)
}

/// How many more pods a group is to get, if room is held for any.
fn held_for_later(cx: &Context, id: GangId, gang: &Gang) -> u32 {
    if gang.placed() == 0 || cx.engine.state.holds(id) == 0 {
        return 0;
    }
    later_pods(&cx.cache, gang, &[Stage::Binding, Stage::Bound]).iter().map(|(_, count)| count).sum()
}

/// Until when a group's later pods may wait for its first members to be ready. Those may never be.
pub fn later_pods_due_by(cx: &Context, gang: &Gang) -> Time {
    let starts = cx.cache.members(gang).filter(|(_, entry)| entry.is_live()).filter_map(|(_, entry)| entry.pod.started);
    starts.min().unwrap_or(cx.now) + cx.config.gangs.ready_within.unwrap_or(LONGEST_START)
}

/// Ends the hold for the workload's pods if they have stopped coming.
pub fn check_hold(cx: &mut Context, resumes: &Resumes, id: GangId, readiness: &Readiness) -> Option<CheckResult> {
    let is_over = pods_expected(cx, id) == 0;
    let now = cx.pace.working_time();
    let gang = cx.cache.gang(id)?;
    let is_starting = gang.ready < gang.bound();
    // A driver is ready at once, and may have much to do before it asks for executors.
    let has_had_all = readiness.awaited == 0 || cx.lifecycles[id].lost_pods > 0 || gang.succeeded() > 0;
    let awaits_driver = gang.key.kind == Kind::SparkApplication && gang.bound() > 0 && !has_had_all;
    let later_by = (awaits_driver || is_starting && held_for_later(cx, id, gang) > 0)
        .then(|| later_pods_due_by(cx, gang))
        .filter(|by| *by > cx.now);
    let lifecycle = &mut cx.lifecycles[id];
    let unbound = gang.unbound() as usize;
    if lifecycle.hold.made_no_pods && unbound > 0 {
        lifecycle.backoff.failed_attempts = 0;
    }
    let slots = if cx.engine.state.awaits_victims(id) { 0 } else { cx.engine.state.holds(id) };
    let awaits_ready = is_starting && readiness.awaited > 0 || later_by.is_some();
    // A pod that has got its ResourceClaims is progress too.
    let counted = HoldEvent::Counted {
        slots,
        pods: gang.members.len() + gang.tally[Stage::Waiting] as usize,
        has_unbound: unbound > 0,
        awaits_ready,
    };
    lifecycle.hold.apply(if is_over { HoldEvent::Ended } else { counted }, now);
    let (HoldState::Lost(since) | HoldState::Held(since, _) | HoldState::Unconfirmed(since)) = lifecycle.hold.get()
    else {
        return later_by.map(CheckResult::Again);
    };
    let limit = cx.config.gangs.complete_within;
    let mut left = (since + limit).since(now);
    if left.is_zero() && slots >= unbound {
        // The Job controller takes its Jobs in turn, so while it is at work it will get to this one.
        let since = if awaits_controller(&cx.cache, gang) { since.max(resumes.controller_seen) } else { since };
        let delay = if slots > unbound { replacement_delay(cx, id, gang) } else { Duration::ZERO };
        left = (since + limit + delay).since(now);
    }
    if left.is_zero() {
        expire_hold(cx, id, slots as u64);
        return Some(CheckResult::Changed);
    }
    Some(CheckResult::Again(cx.pace.paused_until().unwrap_or(cx.now) + left))
}

fn expire_hold(cx: &mut Context, id: GangId, count: u64) {
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return };
    let was_unconfirmed = matches!(lifecycle.hold.get(), HoldState::Unconfirmed(_));
    lifecycle.hold.apply(HoldEvent::Ended, cx.now);
    cx.engine.state.release_holds(id, 0);
    if count == 0 && !was_unconfirmed {
        return;
    }
    let job = cx.cache.own_workload(gang).map(|(_, job)| job);
    let remedy = match maker_of_pods(gang) {
        _ if cx.cache.is_trainer_behind(gang) => PodsRemedy::TrainerBehind,
        Kind::Job if job.is_none() && gang.group.is_some() => PodsRemedy::MinResources,
        kind => PodsRemedy::Refused { kind: kind.name() },
    };
    let limit = cx.config.gangs.complete_within;
    let was_never_resumed = record_of(&cx.cache, gang).since.is_none() && !is_planned(&cx.cache, gang);
    if !was_unconfirmed && (!gang.members.is_empty() || was_never_resumed) {
        return cx.output.warn(id, &Event::HoldExpired { count, limit, remedy });
    }
    // A Job that could not even be resumed has had no chance to make any.
    lifecycle.hold.made_no_pods = job.is_some_and(|job| !job.suspended);
    let (kind, pause) = (job.map_or(Kind::Job, |job| job.kind).name(), lifecycle.backoff.count_failure());
    let reason = lifecycle.backoff.begin(Why::MadeNoPods { kind, limit, remedy, pause }, cx.now + pause);
    let event = Event::Failure { label: "HoldExpired", reason };
    cx.output.warn(id, &event);
    release(cx, id, &Cause::new(EvictionCause::NoPods, &event));
}

/// Resumes the Jobs that are not planned, such as those of a PodGroup, once their pods are going and the
/// backoff is over. Their new pods then wait like any others.
pub fn resume_jobs(cx: &mut Context, resource_quotas: &ResourceQuotas, id: GangId) {
    let Some(gang) = cx.cache.gang(id).filter(|gang| cx.cache.manages(gang.namespace())) else { return };
    let due = |key: &WorkloadKey| {
        let (_, job) =
            cx.cache.workload(key).filter(|_| !cx.writes.open.contains_key(&WriteTarget::Job(key.clone())))?;
        let stays = |entry: &PodEntry| belongs_to(entry, key) && cx.cache.lingers(gang, entry);
        let is_ready = || {
            awaits_admission(&cx.cache, &key.key, job)
                && !is_planned(&cx.cache, gang)
                && cx.lifecycles[id].backoff.until.is_none()
                && resource_quotas.allowed(id) > 0
                && !cx.cache.members(gang).any(|(_, entry)| stays(entry))
                && inadmissible_reason_beyond_pods(&cx.cache, gang, &readiness_of(&cx.cache, gang)).is_none()
        };
        // A Job that was resumed by hand loses its mark too, or a later pause would be taken for Tutti's.
        let change = JobChange {
            admission: (job.suspended_for.is_none()).then(|| opened_record(cx, gang, job)),
            ..JobChange::default()
        };
        (!job.suspended || is_ready()).then(|| (WriteTarget::Job(key.clone()), DesiredState::Resume(change)))
    };
    for (job, desired) in gang.paused_jobs.iter().filter_map(due).collect::<Vec<_>>() {
        cx.ensure(job, desired);
    }
}
