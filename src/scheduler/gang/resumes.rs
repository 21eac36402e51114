//! Resumes Jobs no faster than their controller makes pods. At its default rate, that is about 10 a second.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::admission::AdmissionState;
use crate::api::JobKey;
use crate::model::{GangId, Name, Time};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Alarm, JobChange, Scheduler};

/// For each namespace, so that none waits for another's. The Job controller works on 5 Jobs at once.
const UNDER_WAY: usize = 8;
/// A Job that has made no pod for so long may be unable to, and holds up no other.
const STALLED_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Resumes {
    namespaces: BTreeMap<Name, Window>,
    writes_seen: u64,
    /// When the Job controller was last seen at work, in working time.
    pub controller_seen: Time,
}

#[derive(Default)]
struct Window {
    waiting: VecDeque<(GangId, JobKey)>,
    under_way: Vec<GangId>,
}

impl Scheduler {
    /// The write goes out when it is the Job's turn.
    pub(in crate::scheduler) fn resume_in_turn(&mut self, id: GangId, job: JobKey, change: JobChange) {
        self.lifecycles[id].admission = AdmissionState::Paced;
        self.set_desired(WriteTarget::Job(job.clone()), DesiredState::Resume(change));
        self.resumes.namespaces.entry(job.key.namespace.clone()).or_default().waiting.push_back((id, job));
    }

    pub(in crate::scheduler) fn watch_job_controller(&mut self) {
        let writes = self.cache.job_controller_writes();
        if std::mem::replace(&mut self.resumes.writes_seen, writes) != writes {
            self.resumes.controller_seen = self.pace.working_time();
        }
    }

    pub(in crate::scheduler) fn send_resumes(&mut self) {
        let mut namespaces = std::mem::take(&mut self.resumes.namespaces);
        let mut next_stall = None;
        for window in namespaces.values_mut() {
            window.under_way.retain(|&gang| self.stalls_in(gang).is_some());
            while window.under_way.len() < UNDER_WAY
                && !self.stopping
                && let Some((gang, job)) = window.waiting.pop_front()
            {
                self.send_resume(gang, job);
                window.under_way.extend(self.stalls_in(gang).map(|_| gang));
            }
            let stalls =
                window.under_way.iter().filter(|_| !window.waiting.is_empty()).filter_map(|&gang| self.stalls_in(gang));
            next_stall = stalls.chain(next_stall).min();
        }
        namespaces.retain(|_, window| !window.under_way.is_empty() || !window.waiting.is_empty());
        self.resumes.namespaces = namespaces;
        let from = self.pace.paused_until().unwrap_or(self.now);
        self.timers.set(Alarm::Resumes, next_stall.map(|left| from + left));
    }

    fn send_resume(&mut self, id: GangId, job: JobKey) {
        if let Some(lifecycle) =
            self.lifecycles.get_mut(id).filter(|lifecycle| lifecycle.admission == AdmissionState::Paced)
        {
            let now = self.pace.working_time();
            lifecycle.admission = if self.engine.holds(id) > 0 {
                AdmissionState::Held(now, (0, 0))
            } else {
                AdmissionState::Unconfirmed(now)
            };
            self.cache.mark_dirty(id);
        }
        let target = WriteTarget::Job(job);
        let write = self.writes.open.get_mut(&target).filter(|write| write.tried_at.is_none());
        if let Some(DesiredState::Resume(change)) = write.map(|write| &mut write.desired) {
            if let Some(since) = change.admission.as_mut().and_then(|record| record.since.as_mut()) {
                *since = self.now.in_whole_seconds();
            }
            self.enqueue(target);
        }
    }

    /// `None` if it has all its pods, or has stalled already.
    fn stalls_in(&self, id: GangId) -> Option<Duration> {
        let gang = self.cache.gang(id)?;
        let since = match self.lifecycles.get(id)?.admission {
            AdmissionState::Held(since, _) if self.engine.holds(id) > gang.unbound() as usize => since,
            AdmissionState::Unconfirmed(since) => since,
            _ => return None,
        };
        Some((since + STALLED_AFTER).since(self.pace.working_time())).filter(|left| !left.is_zero())
    }
}
