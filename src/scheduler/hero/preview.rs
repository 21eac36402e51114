//! What each policy's hero would take, for `tutti hero plan`.

use std::collections::BTreeSet;

use super::policy_state::{PolicyState, WindowPhase};
use crate::api::HeroPhase;
use crate::api::HeroStatus;
use crate::cache::GangKey;
use crate::model::{Name, QueueKey};
use crate::scheduler::Scheduler;

pub struct HeroPreview {
    pub policy: Name,
    /// `None` if the spec can't be read.
    pub queue: Option<QueueKey>,
    /// With no list cut short.
    pub status: HeroStatus,
    /// It has no hero, and would plan for one.
    pub lacks_hero: bool,
    pub cannot_fit: Vec<Stranded>,
}

/// A gang that could not run for as long as the hero does.
pub struct Stranded {
    pub gang: GangKey,
    pub queue: QueueKey,
    /// Its minimum.
    pub pods: u32,
    pub why: String,
}

impl Scheduler {
    /// It stops the scheduler, so that planning sets nothing in motion.
    pub fn preview_heroes(&mut self) -> Vec<HeroPreview> {
        self.stop();
        self.heroes.are_outdated = true;
        self.step(self.now, []);
        let policy_states = std::mem::take(&mut self.heroes.policies);
        let previews = policy_states.values().map(|policy_state| self.preview(policy_state)).collect();
        self.heroes.policies = policy_states;
        previews
    }

    fn preview(&mut self, policy_state: &PolicyState) -> HeroPreview {
        let name = policy_state.name();
        let chosen = BTreeSet::new();
        let policy = policy_state.policy.as_deref().filter(|_| policy_state.plan.nodes() > 0);
        let order = policy.map(|policy| self.order(policy_state, name, policy, &chosen));
        let stranded = order.map(|order| self.engine.stranded_by(&order, &policy_state.plan)).unwrap_or_default();
        let describe = |(id, why)| {
            let gang = self.cache.gang(id)?;
            let pods =
                if self.cache.is_planned(gang) { self.cache.pods_due(gang) } else { self.cache.readiness(gang).size };
            Some(Stranded { gang: gang.key.clone(), queue: self.cache.charged_queue(gang)?, pods, why })
        };
        let mut cannot_fit: Vec<Stranded> = stranded.into_iter().filter_map(describe).collect();
        cannot_fit.sort_by(|a, b| (&a.queue, &a.gang).cmp(&(&b.queue, &b.gang)));
        let queue = policy_state.policy.as_ref().map(|policy| policy.queue.clone());
        let status = self.status_of(policy_state);
        let lacks_hero = status.phase == Some(HeroPhase::Idle) && policy_state.window_phase != WindowPhase::Dormant;
        HeroPreview { policy: name.clone(), queue, status, lacks_hero, cannot_fit }
    }
}
