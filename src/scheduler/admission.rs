//! Suspended Jobs: room is held for their pods, they are resumed, and the hold lasts while pods keep coming.

use super::errands::{Goal, Subject};
use super::evictions::belongs_to;
use super::pace::backoff;
use super::rollback::{FIRST_BACKOFF, LONGEST_BACKOFF};
use super::{Cause, JobChange, Notice, Scheduler};
use crate::api::{Admission, Job, JobKey};
use crate::cache::{Gang, PodEntry, Stage, Standing};
use crate::engine::Placement;
use crate::model::{Code, GangId, Reason, Time, count_of, format_duration};

/// Whether a Job is about to make pods that already have their admission.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Expectation {
    #[default]
    None,
    /// An earlier scheduler resumed it at about this time, and its hold has to be made again.
    Lost(Time),
    /// Room is held. It last made progress at this working time, with so many holds and pods.
    Held(Time, (usize, usize)),
    /// Room is held for pods that come once the others are ready, however long that takes.
    Deferred,
}

impl Scheduler {
    /// Whether the gang has been admitted, and room is held for the pods that it is making.
    pub fn expects_pods(&self, id: GangId) -> bool {
        self.lives.get(id).is_some_and(|life| life.expectation != Expectation::None)
    }

    pub(super) fn take_up_admission(&mut self, id: GangId) {
        let Some((gang, (_, job))) = self.cache.gang(id).and_then(|gang| Some((gang, self.cache.own_job(gang)?)))
        else {
            return;
        };
        // A Job that turns up later has written its record itself.
        let is_credible = |since: &Time| !self.has_decided && *since <= self.now && !job.suspended && !job.finished;
        let since = job.admission.and_then(|record| record.since).filter(is_credible);
        self.lives[id].made_no_pods = job.mark.as_deref() == Some(Cause::NO_PODS);
        self.lives[id].backfill.has_overrun = job.mark.as_deref() == Some(Cause::OVERRAN);
        let is_starting = gang.tally.sum(&[Stage::Bound, Stage::Succeeded, Stage::Failed]) == 0;
        let is_under_way = gang.tally[Stage::Bound] > 0 && self.cache.standing(gang).awaited > 0;
        let is_recent = since.is_some_and(|since| self.now.since(since) <= self.config.gangs.complete_within);
        if is_starting && is_recent || is_under_way && !job.suspended {
            self.lives[id].expectation = Expectation::Lost(self.pace.working_time());
        }
        self.take_up_backoff(id);
    }

    /// Only a suspended Job can be admitted in part, and manifests leave it to Kueue's webhook to suspend it.
    pub(super) fn suspend_if_flexible(&mut self, id: GangId) {
        let Some((gang, (meta, job))) = self.cache.gang(id).and_then(|gang| Some((gang, self.cache.own_job(gang)?)))
        else {
            return;
        };
        let is_new = !job.suspended && !job.marked && !job.managed && job.admission.is_none() && job.succeeded == 0;
        let is_flexible = job.min_parallelism.is_some() && job.queue.is_some() && !gang.jobs.is_empty();
        if is_new
            && is_flexible
            && !self.engine.has_seats(id)
            && self.cache.is_in_charge_of(gang)
            && !std::mem::replace(&mut self.lives[id].was_held_back, true)
        {
            self.pursue(Subject::Job(JobKey::of(meta, job)), Goal::Suspend(Cause::QUEUED, JobChange::default()));
        }
    }

    /// The write may land at any time, and would stop whatever has been started meanwhile.
    pub(super) fn is_being_suspended(&self, id: GangId) -> bool {
        let gang = self.cache.gang(id).filter(|_| !self.errands.open.is_empty());
        gang.and_then(|gang| self.own_subject(gang)).is_some_and(|job| self.is_suspending(&job))
    }

    fn own_subject(&self, gang: &Gang) -> Option<Subject> {
        self.cache.own_job(gang).map(|(meta, job)| Subject::Job(JobKey::of(meta, job)))
    }

    /// Whether the gang should be in line for pods that it doesn't have.
    pub(super) fn is_due_for_planning(&self, id: GangId, standing: &Standing) -> bool {
        let Some(gang) = self.cache.gang(id) else { return false };
        match self.lives[id].expectation {
            Expectation::None => {
                self.cache.is_planned(gang)
                    && self.cache.is_unhindered(gang, standing)
                    && self.own_subject(gang).is_some_and(|job| !self.errands.open.contains_key(&job))
            }
            Expectation::Lost(_) => {
                (!standing.absent.is_met() || standing.awaited > 0 && gang.tally[Stage::Waiting] == 0)
                    && self.cache.manages(&gang.key.key.namespace)
                    && self.cache.hindrance_beyond_pods(gang, standing).is_none()
            }
            Expectation::Held(..) | Expectation::Deferred => false,
        }
    }

    /// The engine holds room for the Job's pods.
    pub(super) fn admit(&mut self, Placement { gang: id, pods, backfilled, .. }: &Placement) {
        let (id, count) = (*id, pods.len() as u32);
        self.cache.touch(id);
        self.lives[id].left_line();
        self.lives[id].backfill.is_admitted |= backfilled;
        self.lives[id].expectation = Expectation::Held(self.pace.working_time(), (0, 0));
        let Some(gang) = self.cache.gang(id) else { return };
        let Some((meta, job)) = self.cache.own_job(gang).filter(|(_, job)| job.suspended) else { return };
        let (queue, due) = (self.cache.payer(gang).unwrap_or_default(), self.cache.pods_due(gang));
        let (mut record, mut change) = (self.opened(job), JobChange::default());
        if count < due {
            (record.parallelism, change.parallelism) = (Some(job.parallelism), Some(count));
            if job.completions_follow {
                (record.completions, change.completions) = (job.completions, Some(count));
            }
        }
        change.admission = Some(record);
        let of_due = if count < due { format!("{count} of its {due} pods") } else { count_of(count, "pod", "pods") };
        let kind = job.kind().name();
        let message = format!("Admitted by {queue}. Room and quota are held for {of_due}, and the {kind} is resumed.");
        self.output.notices.push((id, Notice::Admitted(message)));
        self.pursue(Subject::Job(JobKey::of(meta, job)), Goal::Resume(change));
    }

    /// The Job's record, with an admission that begins now. The record is in whole seconds.
    fn opened(&self, job: &Job) -> Admission {
        Admission { since: Some(self.now.in_whole_seconds()), ..job.admission.unwrap_or_default() }
    }

    /// For how many pods room may stay held: a resumed Job's, and in a queue the successors of those that have ended.
    pub(super) fn pods_expected(&self, id: GangId) -> u32 {
        let Some(gang) = self.cache.gang(id) else { return 0 };
        let seated = gang.tally.sum(&[Stage::Binding, Stage::Bound]);
        let is_admitted = self.lives[id].expectation != Expectation::None
            || (gang.admitted_to.is_some() || gang.is_cast() && seated > 0) && self.cache.is_in_charge_of(gang);
        let is_paused = self.cache.own_job(gang).is_some_and(|(meta, job)| {
            let errand = || self.errands.open.get(&Subject::Job(JobKey::of(meta, job)));
            job.suspended && !errand().is_some_and(|own| matches!(own.goal, Goal::Resume(_)))
        });
        let is_running = !is_paused && !self.lives[id].evicting;
        if is_admitted && is_running { self.cache.pods_due(gang).saturating_sub(seated) } else { 0 }
    }

    /// When the hold for the Job's pods runs out. If that is now, it has been ended.
    pub(super) fn check_expectation(&mut self, id: GangId, standing: &Standing) -> Option<Time> {
        let (expected, now) = (self.pods_expected(id), self.pace.working_time());
        let (gang, life) = (self.cache.gang(id)?, &mut self.lives[id]);
        if life.made_no_pods && gang.unbound() > 0 {
            life.rollbacks = 0;
        }
        let holds = if self.engine.awaits_victims(id) { 0 } else { self.engine.holds(id) };
        let seen = (holds, gang.members.len());
        life.expectation = match life.expectation {
            _ if expected == 0 => Expectation::None,
            lost @ Expectation::Lost(_) if holds == 0 => lost,
            _ if holds == 0 => Expectation::None,
            _ if standing.awaited > 0 && gang.ready < gang.tally[Stage::Bound] => Expectation::Deferred,
            held @ Expectation::Held(_, before) if before.0 <= seen.0 && before.1 >= seen.1 => held,
            _ => Expectation::Held(now, seen),
        };
        let (Expectation::Lost(since) | Expectation::Held(since, _)) = life.expectation else { return None };
        let left = (since + self.config.gangs.complete_within).since(now);
        if left.is_zero() {
            self.end_expectation(id, holds);
            return Some(self.now);
        }
        Some(self.pace.paused_until().unwrap_or(self.now) + left)
    }

    fn end_expectation(&mut self, id: GangId, holds: usize) {
        let (Some(gang), life) = (self.cache.gang(id), &mut self.lives[id]) else { return };
        life.expectation = Expectation::None;
        self.engine.release_holds(id, 0);
        let limit = format_duration(self.config.gangs.complete_within);
        let (kind, events) = match self.cache.own_job(gang).filter(|_| gang.is_cast()) {
            Some((_, job)) => (job.kind().name(), "the Events of the JobSet and its Jobs"),
            None => ("Job", "the Job's Events"),
        };
        let remedy = match self.cache.is_trainer_behind(gang) {
            true => "Trainer has not resumed its JobSet; see the TrainJob's other Events".to_owned(),
            false => format!("See {events}: a ResourceQuota or an admission policy may be refusing them"),
        };
        if holds == 0 {
            return;
        }
        if !gang.members.is_empty() || self.cache.record(gang).since.is_none() && !self.cache.is_planned(gang) {
            let pods = count_of(holds as u64, "pod", "pods");
            let message =
                format!("Room was held for {pods}, which could not be placed in {limit}, and is given up. {remedy}.");
            return self.output.notices.push((id, Notice::Warning("HoldExpired", message)));
        }
        // A Job that could not even be resumed has had no chance to make any.
        let was_resumed = self.cache.own_job(gang).is_some_and(|(_, job)| !job.suspended);
        (life.rollbacks, life.made_no_pods) = (life.rollbacks + 1, was_resumed);
        let pause = backoff(life.rollbacks, FIRST_BACKOFF, LONGEST_BACKOFF);
        let again =
            format!("It is queued again in {}, and preempts nobody until it has made a pod", format_duration(pause));
        let detail =
            format!("the {kind} was admitted, but made no pods in {limit}, so its hold ran out. {remedy}. {again}.");
        let reason = Reason::new(Code::WaitingForPods, detail);
        (life.failure, life.backoff_until) = (Some(reason.clone()), Some(self.now + pause));
        self.output.notices.push((id, Notice::Warning("HoldExpired", reason.to_string())));
        self.release(id, &Cause { label: Cause::NO_PODS, message: reason.to_string() });
    }

    /// Resumes the Jobs that are not planned, such as those of a PodGroup, once their pods are going and the
    /// backoff is over. Their new pods then wait like any others.
    pub(super) fn resume_jobs(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id).filter(|gang| self.cache.manages(&gang.key.key.namespace)) else { return };
        let due = |key: &JobKey| {
            let (_, job) =
                self.cache.workload(key).filter(|_| !self.errands.open.contains_key(&Subject::Job(key.clone())))?;
            let stays = |entry: &PodEntry| belongs_to(entry, key) && self.cache.lingers(gang, entry);
            let is_ready = || {
                self.cache.awaits_admission(&key.key, job)
                    && !self.cache.is_planned(gang)
                    && self.lives[id].backoff_until.is_none()
                    && !self.cache.members(gang).any(|(_, entry)| stays(entry))
                    && self.cache.hindrance_beyond_pods(gang, &self.cache.standing(gang)).is_none()
            };
            // A Job that was resumed by hand loses its mark too, or a later pause would be taken for Tutti's.
            let change = JobChange { admission: (!job.marked).then(|| self.opened(job)), ..JobChange::default() };
            (!job.suspended || is_ready()).then(|| (Subject::Job(key.clone()), Goal::Resume(change)))
        };
        for (job, goal) in gang.paused_jobs.iter().filter_map(due).collect::<Vec<_>>() {
            self.pursue(job, goal);
        }
    }
}
