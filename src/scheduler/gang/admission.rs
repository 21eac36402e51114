//! Suspended Jobs: room is held for their pods, they are resumed, and the hold lasts while pods keep coming.

use std::time::Duration;

use super::evictions::belongs_to;
use super::rollback::{FIRST_BACKOFF, LONGEST_BACKOFF};
use crate::api::{Admission, Job, JobKey, Kind};
use crate::cache::{Gang, PodEntry, Readiness, Stage};
use crate::engine::Placement;
use crate::model::{Code, EvictionCause, GangId, QueueKind, Reason, Time, count_of, format_duration};
use crate::scheduler::writes::pace::backoff;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Cause, GangEvent, JobChange, Scheduler};

/// Long enough for a Job that fits to start without being suspended first.
const DEADLINE_GRACE: Duration = Duration::from_secs(2);

/// Whether a Job is about to make pods that already have their admission.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum AdmissionState {
    #[default]
    None,
    /// It waits for its turn to be resumed.
    Paced,
    /// It was resumed at this working time with nothing held, since only real pods may preempt for it.
    Unconfirmed(Time),
    /// An earlier scheduler resumed it at about this time, and its hold has to be made again.
    Lost(Time),
    /// Room is held. It last made progress at this working time, with so many holds and pods.
    Held(Time, (usize, usize)),
    /// Room is held for pods that come once the others are ready, however long that takes.
    Deferred,
}

/// A Job that can do with fewer pods than are `due` is cut to `count`.
fn resumed_with(job: &Job, mut record: Admission, count: u32, due: u32) -> JobChange {
    let mut change = JobChange::default();
    if count < due && job.min_parallelism.is_some() {
        record.parallelism = Some(job.parallelism);
        change.parallelism = Some(count);
        if job.completions_follow {
            record.completions = job.completions;
            change.completions = Some(count);
        }
    }
    JobChange { admission: Some(record), ..change }
}

impl Scheduler {
    /// Whether the gang has been admitted, and room is held for the pods that it is making.
    pub fn expects_pods(&self, id: GangId) -> bool {
        self.lifecycles.get(id).is_some_and(|lifecycle| lifecycle.admission != AdmissionState::None)
    }

    pub(in crate::scheduler) fn recover_admission(&mut self, id: GangId) {
        let Some((gang, (_, job))) = self.cache.gang(id).and_then(|gang| Some((gang, self.cache.own_job(gang)?)))
        else {
            return;
        };
        // A Job that turns up later has written its record itself.
        let is_credible = |since: &Time| !self.has_decided && *since <= self.now && !job.suspended && !job.finished;
        let since = job.admission.and_then(|record| record.since).filter(is_credible);
        self.lifecycles[id].made_no_pods = job.suspended_for == Some(EvictionCause::NoPods);
        self.lifecycles[id].backfill.has_overrun |= job.suspended_for == Some(EvictionCause::Overran);
        let is_starting = gang.tally.sum(&[Stage::Bound, Stage::Succeeded, Stage::Failed]) == 0;
        let is_under_way = gang.tally[Stage::Bound] > 0 && self.cache.readiness(gang).awaited > 0;
        let is_recent = since.is_some_and(|since| {
            self.now.since(since) <= self.config.gangs.complete_within || self.awaits_controller(gang)
        });
        if is_starting && is_recent || is_under_way && !job.suspended {
            self.lifecycles[id].admission = AdmissionState::Lost(self.pace.working_time());
        }
    }

    fn awaits_controller(&self, gang: &Gang) -> bool {
        self.cache.jobs_of(gang).any(|(_, job)| job.awaits_controller)
    }

    /// How long the Job controller may wait before it makes a pod for the gang.
    pub(in crate::scheduler) fn replacement_delay(&self, id: GangId, gang: &Gang) -> Duration {
        let lost = self.lifecycles.get(id).map_or(0, |lifecycle| lifecycle.lost_pods);
        self.cache.jobs_of(gang).map(|(_, job)| job.replacement_delay(lost)).max().unwrap_or_default()
    }

    /// Only a suspended Job can be admitted in part, and manifests leave it to Kueue's webhook to suspend it.
    pub(in crate::scheduler) fn suspend_if_flexible(&mut self, id: GangId) {
        let Some((gang, (meta, job))) = self.cache.gang(id).and_then(|gang| Some((gang, self.cache.own_job(gang)?)))
        else {
            return;
        };
        let is_new = !job.suspended
            && job.suspended_for.is_none()
            && !job.managed
            && job.admission.is_none()
            && job.succeeded == 0;
        let is_flexible = job.min_parallelism.is_some() && job.queue.is_some() && !gang.jobs.is_empty();
        if is_new
            && is_flexible
            && !self.engine.has_allocations(id)
            && self.cache.is_in_charge_of(gang)
            && !std::mem::replace(&mut self.lifecycles[id].was_held_back, true)
        {
            self.ensure(
                WriteTarget::Job(JobKey::of(meta, job)),
                DesiredState::Suspend(EvictionCause::Queued, JobChange::default()),
            );
        }
    }

    /// Kubernetes counts a Job's `activeDeadlineSeconds` whenever it is not suspended. The webhook sees to those with
    /// a queue label, and this to the rest. It gives the time to look again.
    pub(in crate::scheduler) fn suspend_if_deadline_runs(&mut self, id: GangId) -> Option<Time> {
        let gang = self.cache.gang(id).filter(|gang| gang.key.kind == Kind::Job && gang.unbound() > 0)?;
        let (meta, job) = self.cache.own_job(gang).filter(|(_, job)| job.has_deadline && !job.suspended)?;
        let lifecycle = &self.lifecycles[id];
        let only_waits = job.succeeded == 0
            && gang.latest_attempt().is_none()
            && !self.engine.has_allocations(id)
            && lifecycle.admission == AdmissionState::None;
        let is_queued = self.cache.resolved_queue(gang).is_ok_and(|resolved| resolved.queue.kind != QueueKind::BuiltIn);
        if !only_waits || !is_queued || job.managed || lifecycle.was_held_back || !self.cache.is_in_charge_of(gang) {
            return None;
        }
        let due = meta.created + DEADLINE_GRACE;
        if due > self.now || !self.has_decided {
            return Some(due.max(self.now + Duration::from_secs(1)));
        }
        self.lifecycles[id].was_held_back = true;
        self.ensure(
            WriteTarget::Job(JobKey::of(meta, job)),
            DesiredState::Suspend(EvictionCause::Queued, JobChange::default()),
        );
        Some(self.now)
    }

    /// The write may land at any time, and would stop whatever has been started meanwhile.
    pub(in crate::scheduler) fn is_being_suspended(&self, id: GangId) -> bool {
        let gang = self.cache.gang(id).filter(|_| !self.writes.open.is_empty());
        gang.and_then(|gang| self.own_subject(gang)).is_some_and(|job| self.is_suspending(&job))
    }

    fn own_subject(&self, gang: &Gang) -> Option<WriteTarget> {
        self.cache.own_job(gang).map(|(meta, job)| WriteTarget::Job(JobKey::of(meta, job)))
    }

    /// Whether the gang should be in line for pods that it doesn't have.
    pub(in crate::scheduler) fn is_due_for_planning(&self, id: GangId, readiness: &Readiness) -> bool {
        let Some(gang) = self.cache.gang(id) else { return false };
        match self.lifecycles[id].admission {
            AdmissionState::None => {
                self.cache.is_planned(gang)
                    && self.resource_quotas.allowed(id) > 0
                    && self.cache.is_admissible(gang, readiness)
                    && self.own_subject(gang).is_some_and(|job| !self.writes.open.contains_key(&job))
            }
            AdmissionState::Lost(_) => {
                (!readiness.absent.is_met() || readiness.awaited > 0 && gang.tally[Stage::Waiting] == 0)
                    && self.cache.manages(&gang.key.key.namespace)
                    && self.cache.inadmissible_reason_beyond_pods(gang, readiness).is_none()
            }
            AdmissionState::Paced
            | AdmissionState::Unconfirmed(_)
            | AdmissionState::Held(..)
            | AdmissionState::Deferred => false,
        }
    }

    /// The engine holds room for the Job's pods.
    pub(in crate::scheduler) fn admit(&mut self, Placement { gang: id, pods, backfilled, .. }: &Placement) {
        let id = *id;
        let count = pods.len() as u32;
        self.cache.mark_dirty(id);
        self.lifecycles[id].left_line();
        self.lifecycles[id].backfill.is_admitted |= backfilled;
        self.lifecycles[id].admission = AdmissionState::Held(self.pace.working_time(), (0, 0));
        let Some(gang) = self.cache.gang(id) else { return };
        let Some((meta, job)) = self.cache.own_job(gang).filter(|(_, job)| job.suspended) else { return };
        let queue = self.cache.charged_queue(gang).unwrap_or_default();
        let due = self.cache.pods_due(gang);
        let change = resumed_with(job, self.opened(gang, job), count, due);
        let of_due = if count < due { format!("{count} of its {due} pods") } else { count_of(count, "pod", "pods") };
        let kind = job.kind().name();
        let message = format!("Admitted by {queue}. Room and quota are held for {of_due}, and the {kind} is resumed.");
        self.output.events.push((id, GangEvent::Admitted(message)));
        self.resume_in_turn(id, JobKey::of(meta, job), change);
    }

    /// Lets a Job make its pods with nothing held for them. They then preempt for what they really are.
    pub(in crate::scheduler) fn resume_to_confirm(&mut self, id: GangId, count: u32) {
        self.cache.mark_dirty(id);
        self.engine.withdraw(id);
        self.lifecycles[id].left_line();
        let Some(gang) = self.cache.gang(id) else { return };
        let Some((meta, job)) = self.cache.own_job(gang).filter(|(_, job)| job.suspended) else {
            self.lifecycles[id].admission = AdmissionState::None;
            return;
        };
        let record = Admission { since: None, ..self.opened(gang, job) };
        let message = format!(
            "It needs to preempt, and its template doesn't tell for certain what its pods will be. So the {} is \
             resumed first, and its pods wait for the room.",
            job.kind().name()
        );
        self.output.events.push((id, GangEvent::Warning("Resumed", message)));
        self.resume_in_turn(id, JobKey::of(meta, job), resumed_with(job, record, count, self.cache.pods_due(gang)));
    }

    /// The Job's record, with an admission that begins now. The record is in whole seconds.
    fn opened(&self, gang: &Gang, job: &Job) -> Admission {
        let priority = self.cache.class_priority(gang);
        Admission { since: Some(self.now.in_whole_seconds()), priority, ..job.admission.unwrap_or_default() }
    }

    /// For how many pods room may stay held: a resumed Job's, and in a queue the successors of those that have ended.
    pub(in crate::scheduler) fn pods_expected(&self, id: GangId) -> u32 {
        let Some(gang) = self.cache.gang(id) else { return 0 };
        let allocated = gang.tally.sum(&[Stage::Binding, Stage::Bound]);
        let is_admitted = self.lifecycles[id].admission != AdmissionState::None
            || (gang.admitted_to.is_some() || gang.is_job_set() && allocated > 0) && self.cache.is_in_charge_of(gang);
        let is_paused = self.cache.own_job(gang).is_some_and(|(meta, job)| {
            let write = || self.writes.open.get(&WriteTarget::Job(JobKey::of(meta, job)));
            job.suspended && !write().is_some_and(|write| matches!(write.desired, DesiredState::Resume(_)))
        });
        let is_running = !is_paused && !self.lifecycles[id].is_evicting();
        if is_admitted && is_running { self.cache.pods_due(gang).saturating_sub(allocated) } else { 0 }
    }

    /// When the hold for the Job's pods runs out. If that is now, it has been ended.
    pub(in crate::scheduler) fn check_admission(&mut self, id: GangId, readiness: &Readiness) -> Option<Time> {
        let expected = self.pods_expected(id);
        let now = self.pace.working_time();
        let gang = self.cache.gang(id)?;
        let lifecycle = &mut self.lifecycles[id];
        if lifecycle.made_no_pods && gang.unbound() > 0 {
            lifecycle.rollbacks = 0;
        }
        let holds = if self.engine.awaits_victims(id) { 0 } else { self.engine.holds(id) };
        let seen = (holds, gang.members.len());
        lifecycle.admission = match lifecycle.admission {
            _ if expected == 0 => AdmissionState::None,
            AdmissionState::Paced => AdmissionState::Paced,
            unconfirmed @ AdmissionState::Unconfirmed(_) if gang.unbound() == 0 => unconfirmed,
            lost @ AdmissionState::Lost(_) if holds == 0 => lost,
            _ if holds == 0 => AdmissionState::None,
            _ if readiness.awaited > 0 && gang.ready < gang.tally[Stage::Bound] => AdmissionState::Deferred,
            held @ AdmissionState::Held(_, before) if before.0 <= seen.0 && before.1 >= seen.1 => held,
            _ => AdmissionState::Held(now, seen),
        };
        let (AdmissionState::Lost(since) | AdmissionState::Held(since, _) | AdmissionState::Unconfirmed(since)) =
            lifecycle.admission
        else {
            return None;
        };
        let limit = self.config.gangs.complete_within;
        let mut left = (since + limit).since(now);
        if left.is_zero() && holds >= gang.unbound() as usize {
            // The Job controller takes its Jobs in turn, so while it is at work it will get to this one.
            let since = if self.awaits_controller(gang) { since.max(self.resumes.controller_seen) } else { since };
            let delay = if holds > gang.unbound() as usize { self.replacement_delay(id, gang) } else { Duration::ZERO };
            left = (since + limit + delay).since(now);
        }
        if left.is_zero() {
            self.end_admission(id, holds);
            return Some(self.now);
        }
        Some(self.pace.paused_until().unwrap_or(self.now) + left)
    }

    fn end_admission(&mut self, id: GangId, holds: usize) {
        let (Some(gang), lifecycle) = (self.cache.gang(id), &mut self.lifecycles[id]) else { return };
        let was_unconfirmed = matches!(std::mem::take(&mut lifecycle.admission), AdmissionState::Unconfirmed(_));
        self.engine.release_holds(id, 0);
        let limit = format_duration(self.config.gangs.complete_within);
        let (kind, events) = match self.cache.own_job(gang).filter(|_| gang.is_job_set()) {
            Some((_, job)) => (job.kind().name(), "the Events of the JobSet and its Jobs"),
            None => ("Job", "the Job's Events"),
        };
        let remedy = if self.cache.is_trainer_behind(gang) {
            "Trainer has not resumed its JobSet; see the TrainJob's other Events".to_owned()
        } else {
            format!("See {events}: an admission policy may be refusing them")
        };
        if holds == 0 && !was_unconfirmed {
            return;
        }
        let was_never_resumed = self.cache.record(gang).since.is_none() && !self.cache.is_planned(gang);
        if !was_unconfirmed && (!gang.members.is_empty() || was_never_resumed) {
            let pods = count_of(holds as u64, "pod", "pods");
            let message =
                format!("Room was held for {pods}, which could not be placed in {limit}, and is given up. {remedy}.");
            return self.output.events.push((id, GangEvent::Warning("HoldExpired", message)));
        }
        // A Job that could not even be resumed has had no chance to make any.
        let was_resumed = self.cache.own_job(gang).is_some_and(|(_, job)| !job.suspended);
        lifecycle.rollbacks += 1;
        lifecycle.made_no_pods = was_resumed;
        let pause = backoff(lifecycle.rollbacks, FIRST_BACKOFF, LONGEST_BACKOFF);
        let again =
            format!("It is queued again in {}, and then only its real pods may preempt", format_duration(pause));
        let detail =
            format!("the {kind} was admitted, but made no pods in {limit}, so its hold ran out. {remedy}. {again}.");
        let reason = Reason::new(Code::WaitingForPods, detail);
        (lifecycle.failure, lifecycle.backoff_until) = (Some(reason.clone()), Some(self.now + pause));
        self.output.events.push((id, GangEvent::Warning("HoldExpired", reason.to_string())));
        self.release(id, &Cause { kind: EvictionCause::NoPods, message: reason.to_string() });
    }

    /// Resumes the Jobs that are not planned, such as those of a PodGroup, once their pods are going and the
    /// backoff is over. Their new pods then wait like any others.
    pub(in crate::scheduler) fn resume_jobs(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id).filter(|gang| self.cache.manages(&gang.key.key.namespace)) else { return };
        let due = |key: &JobKey| {
            let (_, job) =
                self.cache.workload(key).filter(|_| !self.writes.open.contains_key(&WriteTarget::Job(key.clone())))?;
            let stays = |entry: &PodEntry| belongs_to(entry, key) && self.cache.lingers(gang, entry);
            let is_ready = || {
                self.cache.awaits_admission(&key.key, job)
                    && !self.cache.is_planned(gang)
                    && self.lifecycles[id].backoff_until.is_none()
                    && self.resource_quotas.allowed(id) > 0
                    && !self.cache.members(gang).any(|(_, entry)| stays(entry))
                    && self.cache.inadmissible_reason_beyond_pods(gang, &self.cache.readiness(gang)).is_none()
            };
            // A Job that was resumed by hand loses its mark too, or a later pause would be taken for Tutti's.
            let change = JobChange {
                admission: (job.suspended_for.is_none()).then(|| self.opened(gang, job)),
                ..JobChange::default()
            };
            (!job.suspended || is_ready()).then(|| (WriteTarget::Job(key.clone()), DesiredState::Resume(change)))
        };
        for (job, desired) in gang.paused_jobs.iter().filter_map(due).collect::<Vec<_>>() {
            self.ensure(job, desired);
        }
    }
}
