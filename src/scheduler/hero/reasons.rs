//! Why a hero waits.

use super::policy_state::{PolicyState, WindowPhase};
use crate::api::format_time;
use crate::engine::HeroHold;
use crate::model::{Code, GangId, NoEstimate, Reason, Start, count_of};
use crate::scheduler::Scheduler;

impl PolicyState {
    /// What the plan is waiting for, in a sentence.
    pub fn outlook(&self) -> Option<String> {
        let gangs = count_of(self.plan.victims.len() as u64, "gang", "gangs");
        Some(match (self.evict_at(), self.opens_at()) {
            _ if self.only_waits && !self.plan.victims.is_empty() => {
                format!("Preemption is off, so {gangs} must end first.")
            }
            (_, Some(start)) => format!("The window opens at {}, with {gangs} to evict so far.", format_time(start)),
            (Some(time), None) => format!("The notice to {gangs} ends at {}.", format_time(time)),
            _ if !self.plan.victims.is_empty() => format!("{gangs} will be evicted."),
            _ => self.plan.gang.map(|_| "It starts when the pods that are ending there have gone.")?.into(),
        })
    }

    fn reason_for(&self, gang: GangId) -> Option<Reason> {
        if self.plan.gang == Some(gang) {
            let name = self.name();
            let nodes = count_of(self.plan.nodes(), "node", "nodes");
            let detail = format!("HeroPolicy {name} holds room on {nodes} for the gang. {}", self.outlook()?);
            return Some(Reason::new(Code::AwaitingPreemption, detail));
        }
        self.obstacles.iter().find(|(other, _)| *other == gang).map(|(_, reason)| reason.clone())
    }
}

impl Scheduler {
    /// The reason of a gang that is in line. A hero's comes from its policy, since its queue's quota doesn't bind it.
    pub(in crate::scheduler) fn reason_in_line(&mut self, id: GangId) -> Option<Reason> {
        let name = self.engine.policy_of_waiting(id).cloned();
        let Some(policy_state) = name.and_then(|name| self.heroes.policies.get(&name)) else {
            return self.reason_behind_former_hero(id).or_else(|| self.engine.explain(id));
        };
        let name = policy_state.name();
        if policy_state.window_phase == WindowPhase::InForce {
            let detail = format!(
                "HeroPolicy {name} serves its heroes in turn, and this one's comes when those ahead have started."
            );
            return policy_state.reason_for(id).or_else(|| Some(Reason::new(Code::BehindInQueue, detail)));
        }
        if policy_state.id.is_some() && policy_state.plan.gang == Some(id) {
            return policy_state.reason_for(id);
        }
        let reason = self.engine.explain(id)?;
        let when =
            policy_state.opens_at().map_or("once dryRun is off".into(), |start| format!("from {}", format_time(start)));
        let detail =
            format!("HeroPolicy {name} makes it a hero {when}. Until then it is an ordinary gang: {}", reason.detail);
        // What its queue can never pay for, the policy will.
        let will_fit = reason.code == Code::NeverFits
            && policy_state.plan.gang == Some(id)
            && policy_state.window_phase != WindowPhase::DryRun;
        Some(if will_fit { Reason::new(Code::QuotaExceeded, detail) } else { Reason { detail, ..reason } })
    }

    /// When the gang's policy means to start it. It gives nothing for a gang that waits as an ordinary one.
    pub(in crate::scheduler) fn start_as_hero(&self, id: GangId) -> Option<Start> {
        let policy_state = self.heroes.policies.get(self.engine.policy_of_waiting(id)?)?;
        if policy_state.plan.gang != Some(id) || policy_state.window_phase == WindowPhase::DryRun {
            return (policy_state.window_phase == WindowPhase::InForce).then_some(Start::Unknown(NoEstimate::Hero));
        }
        Some(match policy_state.opens_at().max(policy_state.evict_at()) {
            _ if policy_state.only_waits && !policy_state.plan.victims.is_empty() => Start::Unknown(NoEstimate::Hero),
            Some(time) if time > self.now => Start::At(time),
            _ => Start::Soon,
        })
    }

    /// Of the policies that have room.
    pub(in crate::scheduler) fn hero_holds(&self) -> Vec<HeroHold<'_>> {
        let from = |policy_state: &PolicyState| match self.start_as_hero(policy_state.plan.gang?)? {
            Start::Soon => Some(self.now),
            Start::At(time) => Some(time),
            Start::Unknown(_) => None,
        };
        let policy_states = self.heroes.policies.iter().filter(|(_, policy_state)| policy_state.id.is_some());
        policy_states
            .map(|(policy, policy_state)| {
                let until = policy_state.policy.as_ref().and_then(|policy| policy.end);
                HeroHold { policy, plan: &policy_state.plan, from: from(policy_state), until }
            })
            .collect()
    }

    /// Whether a policy will plan for the gang's pods, which must then be made whatever its queue can pay.
    pub(in crate::scheduler) fn is_called(&self, id: GangId) -> bool {
        let hero_role = self.cache.gang(id).map(|gang| self.cache.hero_role(gang)).unwrap_or_default();
        hero_role
            .policy()
            .and_then(|name| self.heroes.policies.get(name))
            .is_some_and(|policy_state| policy_state.window_phase.holds_nodes())
    }
}
