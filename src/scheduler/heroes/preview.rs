//! What each policy's hero would take, for `tutti hero plan`.

use std::collections::BTreeSet;

use super::campaign::{Campaign, Season};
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
        let campaigns = std::mem::take(&mut self.heroes.campaigns);
        let previews = campaigns.values().map(|campaign| self.preview(campaign)).collect();
        self.heroes.campaigns = campaigns;
        previews
    }

    fn preview(&mut self, campaign: &Campaign) -> HeroPreview {
        let (name, chosen) = (campaign.name(), BTreeSet::new());
        let policy = campaign.policy.as_deref().filter(|_| campaign.plan.nodes() > 0);
        let order = policy.map(|policy| self.order(campaign, name, policy, &chosen));
        let stranded = order.map(|order| self.engine.stranded_by(&order, &campaign.plan)).unwrap_or_default();
        let describe = |(id, why)| {
            let gang = self.cache.gang(id)?;
            let pods =
                if self.cache.is_planned(gang) { self.cache.pods_due(gang) } else { self.cache.standing(gang).size };
            Some(Stranded { gang: gang.key.clone(), queue: self.cache.payer(gang)?, pods, why })
        };
        let mut cannot_fit: Vec<Stranded> = stranded.into_iter().filter_map(describe).collect();
        cannot_fit.sort_by(|a, b| (&a.queue, &a.gang).cmp(&(&b.queue, &b.gang)));
        let queue = campaign.policy.as_ref().map(|policy| policy.queue.clone());
        let status = self.status_of(campaign);
        let lacks_hero = status.phase == Some(HeroPhase::Idle) && campaign.season != Season::Dormant;
        HeroPreview { policy: name.clone(), queue, status, lacks_hero, cannot_fit }
    }
}
