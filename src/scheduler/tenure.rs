//! Ends a run that may not go on: its queue is drained, its time is up, or its pods never get ready.

use std::time::Duration;

use super::pace::backoff;
use super::{Cause, JobChange, LossCause, Notice, Scheduler};
use crate::api::Admission;
use crate::cache::{Stage, Standing};
use crate::model::{Code, GangId, Reason, Time, count_of, format_duration};

/// For a gang whose pods never got ready. These are Kueue's defaults.
const FIRST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Tenure {
    /// When the present run began, if the gang has a maximum time.
    pub began: Option<Time>,
    /// Since when its minimum has been bound and not ready.
    pub unready_since: Option<Time>,
    /// Its record as of the end of its last run.
    closed: Admission,
}

impl Scheduler {
    /// When the run may have to end. If that is now, it has been ended.
    pub(super) fn check_tenure(&mut self, id: GangId, standing: &Standing) -> Option<Time> {
        let (gang, life) = (self.cache.gang(id)?, &mut self.lives[id]);
        let has_room = gang.ours_placed > 0 || self.engine.holds(id) > 0;
        let limit = self.cache.max_exec_time(gang);
        if !has_room
            || life.evicting
            || gang.admitted_to.is_none() && limit.is_none()
            || !self.cache.is_in_charge_of(gang)
        {
            (life.tenure.began, life.tenure.unready_since) = (None, None);
            return None;
        }
        let record = self.cache.record(gang);
        if limit.is_some() && life.tenure.began.is_none() && gang.tally[Stage::Bound] > 0 {
            let ran = |stage| stage == Stage::Bound || stage == Stage::Succeeded && record.since.is_some();
            let starts = self
                .cache
                .members(gang)
                .filter(|(_, entry)| ran(entry.stage()))
                .filter_map(|(_, entry)| entry.pod.started);
            life.tenure.began = starts.min().max(record.since).min(Some(self.now)).or(Some(self.now));
        }
        let ready = gang.ready.saturating_add(standing.done);
        let is_unready =
            standing.whole && ready < standing.size && gang.admitted_to.is_some() && gang.latest_attempt().is_some();
        life.tenure.unready_since = is_unready.then(|| life.tenure.unready_since.unwrap_or(self.now));

        let time_up = life.tenure.began.zip(limit).map(|(began, limit)| began + limit.saturating_sub(record.ran));
        let overdue = life.tenure.unready_since.zip(self.config.gangs.ready_within).map(|(since, limit)| since + limit);
        let (label, message) = if let Some(queue) = self.cache.draining_queue(gang) {
            (
                Cause::DRAINED,
                format!(
                    "{queue} has stopPolicy HoldAndDrain. The gang is queued again, and starts when that is lifted."
                ),
            )
        } else if time_up.is_some_and(|end| end <= self.now) {
            let limit = format_duration(limit.unwrap_or_default());
            (
                Cause::TIME_UP,
                format!("The gang has run for its maximum of {limit}. It is stopped, and not queued again."),
            )
        } else if overdue.is_some_and(|end| end <= self.now) {
            let waited = format_duration(self.config.gangs.ready_within.unwrap_or_default());
            let pods = count_of(standing.size, "pod was", "pods were");
            let problem = format!("{ready} of {pods} Ready after {waited}, so the gang gave up its room");
            (Cause::NOT_READY, self.back_off(id, &problem, record.unready + 1, self.now))
        } else {
            return time_up.into_iter().chain(overdue).min();
        };
        self.output.notices.push((id, Notice::Warning(label, message.clone())));
        if label != Cause::NOT_READY {
            self.stand_down(id);
        }
        let cause = match label {
            Cause::DRAINED => LossCause::Drained,
            Cause::TIME_UP => LossCause::TimeUp,
            _ => LossCause::PodsNotReady,
        };
        self.count_loss(Some(id), None, cause);
        self.release(id, &Cause { label, message });
        Some(self.now)
    }

    /// Keeps the gang out of line, and gives the words for that.
    fn back_off(&mut self, id: GangId, problem: &str, failures: u32, from: Time) -> String {
        let pause = backoff(failures, FIRST_BACKOFF, LONGEST_BACKOFF);
        let remedy = "See the pods' Events: an image may be missing, or a probe failing";
        let detail = format!("{problem}. {remedy}. It is queued again after {}.", format_duration(pause));
        let (life, reason) = (&mut self.lives[id], Reason::new(Code::BindFailed, detail));
        life.backoff_until = Some(from + pause);
        life.failure.insert(reason).to_string()
    }

    pub(super) fn take_up_backoff(&mut self, id: GangId) {
        let job = self.cache.gang(id).and_then(|gang| self.cache.own_job(gang));
        let record =
            job.filter(|(_, job)| job.mark.as_deref() == Some(Cause::NOT_READY)).and_then(|(_, job)| job.admission);
        if let Some(Admission { requeued: Some(at), unready, .. }) = record {
            self.back_off(
                id,
                "its pods did not get Ready in time, so the gang gave up its room",
                unready,
                at.min(self.now),
            );
        }
    }

    /// Adds the run that is ending to the gang's record.
    pub(super) fn close_record(&mut self, id: GangId, label: &str) {
        let Some((gang, life)) = self.cache.gang(id).zip(self.lives.get_mut(id)) else { return };
        let (old, ran) =
            (self.cache.record(gang), life.tenure.began.map(|began| self.now.since(began)).unwrap_or_default());
        let mut record = Admission { since: None, ran: old.ran + Duration::from_secs(ran.as_secs()), ..old };
        match label {
            Cause::NOT_READY => {
                (record.unready, record.requeued) = (record.unready + 1, Some(self.now.in_whole_seconds()))
            }
            Cause::TIME_UP => record.ran = record.ran.max(self.cache.max_exec_time(gang).unwrap_or_default()),
            _ => {}
        }
        life.tenure.closed = record;
        if record != old {
            self.cache.set_record(id, record);
        }
    }

    /// A Job that is a gang gets its record, and the size back that partial admission took from it.
    pub(super) fn change_on_suspending(&self, id: GangId) -> JobChange {
        let Some(((_, job), life)) =
            self.cache.gang(id).and_then(|gang| self.cache.own_job(gang)).zip(self.lives.get(id))
        else {
            return JobChange::default();
        };
        let (old, record) = (
            job.admission.unwrap_or_default(),
            Admission { parallelism: None, completions: None, ..life.tenure.closed },
        );
        JobChange {
            admission: Some(record).filter(|record| job.admission.is_some() || *record != Admission::default()),
            parallelism: old.parallelism,
            completions: old.completions,
        }
    }
}
