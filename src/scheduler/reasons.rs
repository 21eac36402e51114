//! Why a gang waits: the first of the cache's, the scheduler's and the engine's reasons.

use super::Scheduler;
use super::oversized::most_worth_planning;
use crate::api::format_time;
use crate::cache::Stage;
use crate::model::{Code, GangId, Reason, Urgency, format_duration};

impl Scheduler {
    /// Why the gang, or some of its members, wait.
    pub fn reason_of(&mut self, id: GangId) -> Option<Reason> {
        let (gang, life) = (self.cache.gang(id)?, self.lives.get(id)?);
        let (standing, is_planned) = (self.cache.standing(gang), self.cache.is_planned(gang));
        if let Some(error) = life.binds.error.as_ref().filter(|_| gang.tally[Stage::Binding] > 0) {
            let limit = format_duration(self.config.gangs.complete_within);
            return Some(Reason::new(Code::BindFailed, format!("{error}. It is tried again for {limit}.")));
        }
        if standing.missing.is_met() && gang.tally[Stage::Waiting] == 0 && !is_planned {
            return None;
        }
        let most = if is_planned { most_worth_planning(&self.cache, &mut self.engine, id, u32::MAX) } else { 0 };
        let demand = || match is_planned {
            true => self.cache.planned_demand(gang, most, Urgency::Normal, |pod| self.engine.node_of(pod)),
            false => {
                Some(self.cache.demand(gang, standing.missing.clone(), Urgency::Normal, |pod| self.engine.node_of(pod)))
            }
        };
        if let Some(oversized) = &life.oversized {
            return Some(oversized.1.clone());
        }
        let is_paused = !is_planned && self.cache.own_job(gang).is_some_and(|(_, job)| job.suspended && !job.marked);
        let refusal = self.resource_quotas.refusal(&self.cache, id).filter(|_| !is_paused);
        if let Some(refusal) = refusal {
            return self.cache.hindrance_beyond_pods(gang, &standing).or(Some(refusal));
        }
        let hindrance = self.cache.hindrance(gang, &standing);
        // Nothing has shown that a hindered gang could fit, so its plan may be of any size.
        let is_too_dear = hindrance.is_some() && is_planned && self.cache.is_wide(gang);
        let is_unplanned = gang.has_parts() && self.engine.demand_of(id).is_none() && !is_too_dear;
        let bad_layout = is_unplanned.then(demand).flatten().and_then(Result::err);
        let hindrance = hindrance.into_iter().chain(bad_layout).min_by_key(|reason| reason.code);
        match (hindrance, life.failure.clone()) {
            // The pods that a rollback removed are not what the gang is waiting for.
            (Some(hindrance), Some(failure)) if hindrance.code == Code::WaitingForPods => Some(failure),
            (Some(hindrance), None) if hindrance.code == Code::WaitingForPods => {
                self.kept_out_of_queue(id).or(Some(hindrance))
            }
            (Some(hindrance), _) => Some(hindrance),
            (None, Some(failure)) => {
                let demand = demand().and_then(Result::ok);
                demand
                    .filter(|demand| demand.calling.hero().is_none())
                    .and_then(|demand| self.engine.would_never_fit(id, &demand))
                    .or(Some(failure))
            }
            (None, None) => {
                let ban = life.banned_until.map(|until| {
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
            self.cache.gang(id).filter(|gang| gang.members.is_empty() && !gang.is_cast() && !self.is_called(id))?;
        let (_, group) = gang.group.as_deref().filter(|(_, group)| group.awaits_enqueueing())?;
        let queue = self.cache.payer(gang)?;
        self.engine.cannot_afford(&queue, &group.min_resources, self.cache.priority(gang))
    }
}
