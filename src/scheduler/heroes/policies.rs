//! Keeps one campaign for each HeroPolicy, and tells the cache whom it makes a hero.

use super::campaign::{Campaign, Season};
use crate::cache::Mandate;
use crate::model::{Calling, HeroPolicy, Name, Time};
use crate::scheduler::errands::Subject;
use crate::scheduler::{Alarm, Scheduler};

fn turning_points(policy: &HeroPolicy) -> impl Iterator<Item = Time> {
    [policy.start.map(|start| start - policy.drain_ahead), policy.start, policy.end].into_iter().flatten()
}

impl Scheduler {
    pub(in crate::scheduler) fn follow_policies(&mut self) {
        let is_gone = |name: &Name, _: &mut Campaign| !self.cache.heroes.policies.contains_key(name);
        for (_, campaign) in self.heroes.campaigns.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.wind_up(campaign);
        }
        for name in self.cache.heroes.policies.keys().cloned().collect::<Vec<_>>() {
            let mut campaign = self.heroes.campaigns.remove(&name).unwrap_or_else(|| self.begin_campaign(&name));
            self.follow_policy(&name, &mut campaign);
            self.heroes.campaigns.insert(name, campaign);
        }

        let mut active: Vec<&Campaign> =
            self.heroes.campaigns.values().filter(|own| own.season != Season::Dormant).collect();
        active.sort_by_key(|own| (own.season, own.opens_at()));
        let mandate = |own: &Campaign| {
            let calling = if own.season == Season::InForce { Calling::Hero } else { Calling::Aspirant };
            Some(Mandate { policy: own.policy.clone()?, calling: calling(own.name().clone()) })
        };
        self.cache.set_mandates(active.into_iter().filter_map(mandate).collect());

        let stated = self.cache.heroes.policies.values().filter_map(|(_, object)| object.policy.as_deref().ok());
        let followed = self.heroes.campaigns.values().filter_map(|own| own.policy.as_deref());
        self.timers
            .set(Alarm::Policies, stated.chain(followed).flat_map(turning_points).filter(|at| *at > self.now).min());
    }

    fn follow_policy(&mut self, name: &Name, campaign: &mut Campaign) {
        let Some((meta, object)) = self.cache.heroes.policies.get(name) else { return };
        if campaign.meta.uid != meta.uid {
            campaign.bulletin.start_from(&object.status);
        }
        if campaign.generation != object.generation {
            campaign.fortunes.forgive();
        }
        (campaign.meta, campaign.generation) = (meta.clone(), object.generation);
        campaign.fault = self.cache.hero_fault(name, self.now);
        // A slip in an edit must not end a run of weeks.
        let runs_on = campaign.fault.is_some() && campaign.has_started();
        campaign.policy = campaign.policy.take().filter(|_| runs_on).or_else(|| object.policy.clone().ok());
        let followed = campaign.policy.as_deref().filter(|_| campaign.fault.is_none() || runs_on);
        campaign.season = followed.map_or(Season::Dormant, |policy| Season::of(policy, self.now));
        campaign.is_urgent = true;
    }

    /// The policy is deleted.
    fn wind_up(&mut self, mut campaign: Campaign) {
        let name = campaign.name().clone();
        self.withdraw_notices(&mut campaign, |_| true);
        self.set_marks(&mut campaign, Default::default());
        self.engine.close_estate(&name);
        self.cache.set_cuts(&name, Vec::new());
        self.timers.set(Alarm::Campaign(name.clone()), None);
        self.finish(&Subject::Record(super::Record::Status(name)));
    }
}
