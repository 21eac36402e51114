//! Why a gang waits: the first of the cache's, the scheduler's and the engine's reasons.

use crate::api::format_time;
use crate::cache::Stage;
use crate::model::{Code, GangId, Reason, Urgency, format_duration};
use crate::scheduler::Scheduler;
use crate::scheduler::gang::oversized::most_worth_planning;

impl Scheduler {
    /// Why the gang, or some of its members, wait.
    pub fn reason_of(&mut self, id: GangId) -> Option<Reason> {
        let gang = self.cache.gang(id)?;
        let lifecycle = self.lifecycles.get(id)?;
        let readiness = self.cache.readiness(gang);
        let is_planned = self.cache.is_planned(gang);
        if let Some(error) = lifecycle.binds.error.as_ref().filter(|_| gang.tally[Stage::Binding] > 0) {
            let limit = format_duration(self.config.gangs.complete_within);
            return Some(Reason::new(Code::BindFailed, format!("{error}. It is tried again for {limit}.")));
        }
        if readiness.missing.is_met() && gang.tally[Stage::Waiting] == 0 && !is_planned {
            return None;
        }
        let most = if is_planned { most_worth_planning(&self.cache, &mut self.engine, id, u32::MAX) } else { 0 };
        let request = || {
            if is_planned {
                self.cache.planned_request(gang, most, Urgency::Normal, |pod| self.engine.node_of(pod))
            } else {
                Some(
                    self.cache
                        .gang_request(gang, readiness.missing.clone(), Urgency::Normal, |pod| self.engine.node_of(pod)),
                )
            }
        };
        if let Some(oversized) = &lifecycle.oversized {
            return Some(oversized.1.clone());
        }
        let is_paused = !is_planned
            && self.cache.own_job(gang).is_some_and(|(_, job)| job.suspended && job.suspended_for.is_none());
        let refusal = self.resource_quotas.refusal(&self.cache, id).filter(|_| !is_paused);
        if let Some(refusal) = refusal {
            return self.cache.inadmissible_reason_beyond_pods(gang, &readiness).or(Some(refusal));
        }
        let inadmissible_reason = self.cache.inadmissible_reason(gang, &readiness);
        // Nothing has shown that an inadmissible gang could fit, so its plan may be of any size.
        let is_too_dear = inadmissible_reason.is_some() && is_planned && self.cache.is_wide(gang);
        let is_unplanned = gang.has_parts() && self.engine.request_of(id).is_none() && !is_too_dear;
        let bad_layout = is_unplanned.then(request).flatten().and_then(Result::err);
        let inadmissible_reason = inadmissible_reason.into_iter().chain(bad_layout).min_by_key(|reason| reason.code);
        match (inadmissible_reason, lifecycle.failure.clone()) {
            // The pods that a rollback removed are not what the gang is waiting for.
            (Some(inadmissible_reason), Some(failure)) if inadmissible_reason.code == Code::WaitingForPods => {
                Some(failure)
            }
            (Some(inadmissible_reason), None) if inadmissible_reason.code == Code::WaitingForPods => {
                self.kept_out_of_queue(id).or(Some(inadmissible_reason))
            }
            (Some(inadmissible_reason), _) => Some(inadmissible_reason),
            (None, Some(failure)) => {
                let request = request().and_then(Result::ok);
                request
                    .filter(|request| request.hero_role.hero().is_none())
                    .and_then(|request| self.engine.would_never_fit(id, &request))
                    .or(Some(failure))
            }
            (None, None) => {
                let ban = lifecycle.banned_until.map(|until| {
                    format!(" It keeps being rolled back, and preempts nobody until {}.", format_time(until))
                });
                let reason = self.reason_in_line(id)?;
                Some(Reason { detail: reason.detail + ban.as_deref().unwrap_or_default(), ..reason })
            }
        }
    }

    /// The code of [`Scheduler::reason_of`], at a cost that doesn't grow with the cluster.
    pub fn code_of(&mut self, id: GangId) -> Option<Code> {
        self.engine.set_brief(true);
        let reason = self.reason_of(id);
        self.engine.set_brief(false);
        reason.map(|reason| reason.code)
    }

    /// Some controllers make no pods until their PodGroup is `Inqueue`. That promises nothing, and is not taken back.
    fn kept_out_of_queue(&mut self, id: GangId) -> Option<Reason> {
        let gang =
            self.cache.gang(id).filter(|gang| gang.members.is_empty() && !gang.is_job_set() && !self.is_called(id))?;
        let (_, group) = gang.group.as_deref().filter(|(_, group)| group.awaits_enqueueing())?;
        let queue = self.cache.charged_queue(gang)?;
        self.engine.cannot_afford(&queue, &group.min_resources, self.cache.priority(gang))
    }
}
