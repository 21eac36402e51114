//! Keeps one state for each HeroPolicy, and tells the cache whom it makes a hero.

use super::policy_state::{PolicyState, WindowPhase};
use crate::cache::PolicyScope;
use crate::model::{HeroPolicy, HeroRole, Name, Time};
use crate::scheduler::writes::WriteTarget;
use crate::scheduler::{Alarm, Scheduler};

fn turning_points(policy: &HeroPolicy) -> impl Iterator<Item = Time> {
    [policy.start.map(|start| start - policy.drain_ahead), policy.start, policy.end].into_iter().flatten()
}

impl Scheduler {
    pub(in crate::scheduler) fn follow_policies(&mut self) {
        let is_gone = |name: &Name, _: &mut PolicyState| !self.cache.heroes.policies.contains_key(name);
        for (_, policy_state) in self.heroes.policies.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.wind_up(policy_state);
        }
        for name in self.cache.heroes.policies.keys().cloned().collect::<Vec<_>>() {
            let mut policy_state = self.heroes.policies.remove(&name).unwrap_or_else(|| self.begin_policy(&name));
            self.follow_policy(&name, &mut policy_state);
            self.heroes.policies.insert(name, policy_state);
        }

        let mut active: Vec<&PolicyState> = self
            .heroes
            .policies
            .values()
            .filter(|policy_state| policy_state.window_phase != WindowPhase::Dormant)
            .collect();
        active.sort_by_key(|policy_state| (policy_state.window_phase, policy_state.opens_at()));
        let scope = |policy_state: &PolicyState| {
            let hero_role =
                if policy_state.window_phase == WindowPhase::InForce { HeroRole::Hero } else { HeroRole::Pending };
            Some(PolicyScope {
                policy: policy_state.policy.clone()?,
                hero_role: hero_role(policy_state.name().clone()),
            })
        };
        self.cache.set_policy_scopes(active.into_iter().filter_map(scope).collect());

        let stated = self.cache.heroes.policies.values().filter_map(|(_, object)| object.policy.as_deref().ok());
        let followed = self.heroes.policies.values().filter_map(|policy_state| policy_state.policy.as_deref());
        self.timers
            .set(Alarm::Policies, stated.chain(followed).flat_map(turning_points).filter(|at| *at > self.now).min());
    }

    fn follow_policy(&mut self, name: &Name, policy_state: &mut PolicyState) {
        let Some((meta, object)) = self.cache.heroes.policies.get(name) else { return };
        if policy_state.meta.uid != meta.uid {
            policy_state.status_writer.start_from(&object.status);
        }
        if policy_state.generation != object.generation {
            policy_state.recovery.forgive();
        }
        policy_state.meta = meta.clone();
        policy_state.generation = object.generation;
        policy_state.fault = self.cache.hero_fault(name, self.now);
        // A slip in an edit must not end a run of weeks.
        let runs_on = policy_state.fault.is_some() && policy_state.has_started();
        policy_state.policy = policy_state.policy.take().filter(|_| runs_on).or_else(|| object.policy.clone().ok());
        let followed = policy_state.policy.as_deref().filter(|_| policy_state.fault.is_none() || runs_on);
        policy_state.window_phase = followed.map_or(WindowPhase::Dormant, |policy| WindowPhase::of(policy, self.now));
        policy_state.is_urgent = true;
    }

    /// The policy is deleted.
    fn wind_up(&mut self, mut policy_state: PolicyState) {
        let name = policy_state.name().clone();
        self.withdraw_notices(&mut policy_state, |_| true);
        self.set_marks(&mut policy_state, Default::default());
        self.engine.close_hero_reservation(&name);
        self.cache.set_cuts(&name, Vec::new());
        self.timers.set(Alarm::Policy(name.clone()), None);
        self.finish(&WriteTarget::Record(super::Record::Status(name)));
    }
}
