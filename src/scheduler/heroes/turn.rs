//! One turn of a campaign: start a hero or plan for it, and then hold, publish, warn, evict and cut.

use std::collections::BTreeSet;

use super::campaign::{Campaign, Season};
use super::recall::plan_id;
use crate::api::format_time;
use crate::engine::{HeroPlan, Order};
use crate::model::{Code, GangId, HeroPolicy, Name, Reason, Time, count_of};
use crate::scheduler::{Alarm, Scheduler};

/// After so many gangs without a plan, the rest of the queue waits behind them.
const MAX_TRIES: usize = 8;

impl Scheduler {
    pub(super) fn take_campaign_turn(&mut self, campaign: &mut Campaign) {
        if !std::mem::replace(&mut campaign.is_recalled, true) {
            self.recall_campaign(campaign);
        }
        self.count_heroes(campaign);
        let policy = campaign.policy.clone().unwrap_or_default();
        let Some(plan) = self.start_or_plan(campaign, &policy) else { return };
        (campaign.is_urgent, campaign.planned_at, campaign.turns) = (false, self.now, campaign.turns + 1);
        let previous_plan = campaign.id.clone();
        self.adopt(campaign, plan);
        self.record_runs(campaign, previous_plan.as_ref());
        self.publish(campaign);
        if !self.stopping {
            self.mark_nodes(campaign);
            self.serve_notices(campaign, &policy);
            self.evict_victims(campaign);
            self.delete_stuck_pods(campaign);
        }
        self.cut_donors(campaign, &policy);
        // What this turn did to the estate is no news.
        self.engine.take_news(campaign.name());
        campaign.revision = self.engine.revision();
        self.timers.set(Alarm::Campaign(campaign.name().clone()), self.next_turn(campaign));
    }

    fn may_evict(&self, campaign: &Campaign) -> bool {
        self.config.preemption.enable && campaign.fault.is_none() && campaign.fortunes.backoff_until.is_none()
    }

    /// A scheduler that is stopping begins nothing, so there a new plan is only shown.
    fn may_hold(&self, campaign: &Campaign) -> bool {
        campaign.season.holds_nodes() && (!self.stopping || campaign.id.is_some() || campaign.has_started())
    }

    /// When a first hero would get its room.
    fn needed_at(&self, campaign: &Campaign, policy: &HeroPolicy) -> Time {
        let after_notice = self.now + policy.notice;
        let when = policy
            .start
            .filter(|start| *start > self.now)
            .unwrap_or(campaign.needed_at.map_or(after_notice, |at| at.min(after_notice)));
        if campaign.has_started() { self.now } else { when.max(self.now) }
    }

    pub(super) fn order<'a>(
        &self,
        campaign: &Campaign,
        name: &'a Name,
        policy: &'a HeroPolicy,
        chosen: &'a BTreeSet<GangId>,
    ) -> Order<'a> {
        let (at, may_evict) = (self.needed_at(campaign, policy), self.may_evict(campaign));
        Order { name, policy, at, may_evict, only_waits: false, chosen }
    }

    /// It gives no plan if it has started a gang, since the gang's review must come first.
    fn start_or_plan(&mut self, campaign: &mut Campaign, policy: &HeroPolicy) -> Option<HeroPlan> {
        // Victims that were chosen a day ahead are chosen afresh when it is time to tell them.
        let is_time_to_warn = campaign.warns_from().is_some_and(|from| campaign.planned_at < from && from <= self.now);
        let mut chosen = if campaign.id.is_some() && !is_time_to_warn { campaign.victims() } else { BTreeSet::new() };
        chosen.extend(campaign.notices.keys());
        let name = campaign.name().clone();
        let order = self.order(campaign, &name, policy, &chosen);
        (campaign.obstacles, campaign.only_waits) = (Vec::new(), false);
        if campaign.season == Season::Dormant {
            return Some(HeroPlan::default());
        }
        for gang in self.heroes_in_turn(campaign).into_iter().take(MAX_TRIES) {
            let strength = campaign.fortunes.strength;
            if let Some((_, fault)) = campaign.fault.as_ref().filter(|_| strength.present >= strength.size) {
                let detail = format!("HeroPolicy {name} starts no hero while it is faulty: {fault}");
                campaign.obstacles.push((gang, Reason::new(Code::QueueStopped, detail)));
                continue;
            }
            if self.must_let_recover(campaign, gang) {
                let detail = format!(
                    "HeroPolicy {name} keeps its room for a hero that has lost pods. This one's turn comes when those are back, or that time is over."
                );
                campaign.obstacles.push((gang, Reason::new(Code::BehindInQueue, detail)));
                continue;
            }
            if campaign.season == Season::InForce
                && !self.stopping
                && let Some(placement) = self.engine.start_hero(&order, gang)
            {
                campaign.evicted_for.take_if(|own| *own == gang);
                campaign.is_urgent = true;
                self.place(placement);
                return None;
            }
            let only_waits = self.starves_from(gang).is_some_and(|from| from <= self.now);
            let may_evict = only_waits || order.may_evict && self.engine.preempts(gang);
            match self.engine.plan_for_hero(&Order { may_evict, only_waits, ..order }, gang) {
                Ok(plan) => {
                    campaign.only_waits = only_waits;
                    return Some(plan);
                }
                Err(reason) => campaign.obstacles.push((gang, self.with_word_of_restraint(campaign, reason))),
            }
        }
        Some(self.engine.plan_upkeep(&order))
    }

    /// Once gangs are evicted for a hero, only one that has room already may go before it.
    fn heroes_in_turn(&self, campaign: &mut Campaign) -> Vec<GangId> {
        let mut gangs = self.engine.waiting_heroes(campaign.name());
        campaign.evicted_for.take_if(|gang| !gangs.contains(gang));
        if let Some(place) = gangs.iter().position(|&gang| Some(gang) == campaign.evicted_for) {
            let after = gangs[..place].iter().rposition(|&gang| self.engine.has_seats(gang)).map_or(0, |own| own + 1);
            gangs[after..=place].rotate_right(1);
        }
        gangs
    }

    /// Without preemption, a hero gathers its nodes from then on, as any large gang does.
    fn starves_from(&self, gang: GangId) -> Option<Time> {
        let after = self.config.queueing.hold_after.filter(|_| !self.config.preemption.enable)?;
        Some(self.cache.queued_at(self.cache.gang(gang)?) + after)
    }

    fn with_word_of_restraint(&self, campaign: &Campaign, mut reason: Reason) -> Reason {
        let lacks_room = matches!(reason.code, Code::NoFit | Code::NoTopologyFit);
        if let Some(until) = campaign.fortunes.backoff_until.filter(|_| lacks_room) {
            let runs = count_of(campaign.fortunes.failed_runs, "run has", "runs in a row have");
            let until = format_time(until);
            reason.detail +=
                &format!(" {runs} failed, so nobody is evicted until {until}. Editing the policy lifts that.");
        } else if lacks_room && !self.config.preemption.enable {
            reason.detail += " Nobody is evicted for it, since preemption.enable is false.";
        }
        reason
    }

    /// Makes the plan the campaign's, and has the engine keep its room.
    fn adopt(&mut self, campaign: &mut Campaign, plan: HeroPlan) {
        if plan.gang != campaign.plan.gang {
            plan.gang.into_iter().chain(campaign.plan.gang).for_each(|gang| self.cache.touch(gang));
            // A hold that has run out was waiting for this gang.
            campaign.is_urgent |= campaign.fortunes.hold_until.is_some_and(|until| until <= self.now);
        }
        campaign.plan = plan;
        let name = campaign.name().clone();
        let end = campaign
            .policy
            .as_ref()
            .and_then(|policy| policy.end)
            .into_iter()
            .chain(self.engine.heroes_end(&name))
            .min();
        let until = end.map(|end| format!(" (until {})", format_time(end))).unwrap_or_default();
        let words = match campaign.fortunes.hold_until.filter(|_| self.is_hero_gone(campaign)) {
            Some(until) => format!(
                "HeroPolicy {name} (for a hero that is gone, until {} or until its holdOnFailure is set to 0)",
                format_time(until)
            ),
            None => format!("the hero of HeroPolicy {name}{until}"),
        };
        self.engine.describe_estate(&name, words);

        let holds = self.may_hold(campaign) && (campaign.plan.nodes() > 0 || campaign.has_started());
        let Some(policy) = campaign.policy.as_deref().filter(|_| holds) else {
            (campaign.id, campaign.needed_at, campaign.toll) = Default::default();
            return self.engine.hold_for_hero(&name, &HeroPlan::default(), None, false);
        };
        campaign.needed_at = Some(self.needed_at(campaign, policy));
        campaign.id.get_or_insert_with(|| plan_id(&campaign.meta, self.now));
        // A preemptible gang that came in during the notice would need one of its own, and delay the hero.
        let lends = campaign.has_started() || campaign.warns_from().is_some_and(|from| self.now < from);
        self.engine.hold_for_hero(&name, &campaign.plan, campaign.opens_at(), lends && self.may_evict(campaign));
    }

    /// Donors keep their quota for as long as their victims run.
    fn cut_donors(&mut self, campaign: &mut Campaign, policy: &HeroPolicy) {
        let (name, chosen) = (campaign.name().clone(), BTreeSet::new());
        let plan = match () {
            () if campaign.season != Season::InForce || campaign.id.is_none() => &HeroPlan::default(),
            () if !campaign.has_gangs_in_the_way() => &campaign.plan,
            () if campaign.has_cuts => return,
            () => &self.engine.plan_upkeep(&self.order(campaign, &name, policy, &chosen)),
        };
        self.engine.note_taken(&name, plan);
        self.cache.set_cuts(&name, plan.cuts.clone());
        campaign.has_cuts = plan.nodes() > 0;
    }

    fn next_turn(&self, campaign: &Campaign) -> Option<Time> {
        let fixed = [
            campaign.needed_at,
            campaign.warns_from(),
            campaign.fortunes.hold_until,
            campaign.fortunes.backoff_until,
            campaign.bulletin.deferred_until,
        ];
        let starving = campaign.obstacles.iter().filter_map(|(gang, _)| self.starves_from(*gang));
        let deletions = campaign.stuck_pods.values().filter_map(|stuck| stuck.delete_at);
        let times = fixed.into_iter().flatten().chain(starving).chain(deletions).chain(campaign.evictions_due());
        times.filter(|at| *at > self.now).min()
    }
}
