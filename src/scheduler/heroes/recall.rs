//! Rebuilds a plan from its policy's status, its nodes and its victims.

use std::sync::Arc;

use super::campaign::Campaign;
use super::status::Toll;
use crate::api::{Attempt, Meta, parse_time};
use crate::cache::{Gang, Stage};
use crate::model::{GangId, Name, NodeHold, Time};
use crate::scheduler::Scheduler;

/// The policy's hash, and the second in which the plan began to hold nodes.
pub fn plan_id(policy: &Meta, now: Time) -> Name {
    format!("{:08x}-{}", Attempt::owner_of(policy), now.seconds()).into()
}

pub fn beginning_of(id: &Name) -> Option<Time> {
    Some(Time(id.split_once('-')?.1.parse::<i64>().ok()?.checked_mul(1000)?))
}

impl Scheduler {
    pub(super) fn begin_campaign(&mut self, name: &Name) -> Campaign {
        self.engine.open_estate(name);
        let mut campaign = Campaign::default();
        let Some((_, object)) = self.cache.heroes.policies.get(name) else { return campaign };
        let time = |text: &Option<Name>| parse_time(text.as_ref()?).ok();
        let (status, fortunes) = (&object.status, &mut campaign.fortunes);
        campaign.generation = status.observed_generation;
        campaign.policy = status.last_good_policy().map(Arc::new);
        campaign.bulletin.start_from(status);
        (fortunes.failed_runs, fortunes.backoff_until) = (status.failed_runs, time(&status.backoff_until));
        if let Some(plan) = status.plan.as_ref().filter(|plan| !plan.id.is_empty()) {
            (fortunes.strength.size, fortunes.hold_until) = (plan.kept_pods, time(&plan.hold_until));
            (campaign.id, campaign.toll) = (Some(plan.id.clone()), Toll::of(plan));
            campaign.needed_at = time(&plan.evict_at);
        }
        campaign
    }

    /// The gangs must have been reviewed.
    pub(super) fn recall_campaign(&mut self, campaign: &mut Campaign) {
        let Some(id) = campaign.id.clone() else { return };
        let (name, mut size) = (campaign.name().clone(), campaign.fortunes.strength.size);
        // A pod that was bound since the hold began may have ended it, and the status be from before that.
        let hold = campaign.policy.as_ref().map(|policy| policy.hold_on_failure).unwrap_or_default();
        campaign.fortunes.hold_until.take_if(|until| self.last_start(&name) > Some(*until - hold));
        if campaign.fortunes.hold_until.is_none() {
            let present = self.engine.strength(&name, false).present;
            // Those that have succeeded may be an earlier hero's, and the status may be from before this one started.
            let since = beginning_of(&id);
            size = size
                .saturating_sub(self.succeeded_since(&name, since))
                .max(self.losses_since(&name, since).map(|(_, lost)| lost).fold(present, u32::saturating_add));
        }
        if self.engine.strength(&name, false).present < size {
            // Another hero's success must not end this hold, even if nothing tells whose it is.
            let losers: Vec<GangId> = self.losses_since(&name, beginning_of(&id)).map(|(gang, _)| gang).collect();
            campaign.fortunes.bereaved.extend(if losers.is_empty() { vec![GangId::default()] } else { losers });
        }
        campaign.marks = self.heroes.on_nodes.clone();
        campaign.marks.retain(|_, hold| hold.plan == id && hold.room.iter().next().is_some());
        self.engine.recall_estate(&name, size, campaign.marks.iter());
        // A node that is marked as in use, and isn't, has lost its pods since the status was written.
        let holds = self.engine.node_holds(&name, &id, |_| false);
        let is_deserted =
            |(node, mark): (&Name, &NodeHold)| !mark.is_tainted && holds.get(node).is_some_and(|own| own.is_tainted);
        campaign.fortunes.hold_until.take_if(|_| campaign.marks.iter().any(is_deserted));
        self.recall_notices(campaign, &id);
    }

    fn last_start(&self, policy: &Name) -> Option<Time> {
        let gangs = self.engine.heroes(policy).filter_map(|gang| self.cache.gang(gang));
        gangs.flat_map(|gang| self.cache.members(gang)).filter_map(|(_, entry)| entry.pod.started).max()
    }

    fn succeeded_since(&self, policy: &Name, since: Option<Time>) -> u32 {
        let gangs = self.engine.heroes(policy).filter_map(|gang| self.cache.gang(gang));
        let pods = gangs.flat_map(|gang| self.cache.members(gang)).map(|(_, entry)| entry);
        pods.filter(|entry| entry.stage() == Stage::Succeeded && entry.pod.started >= since).count() as u32
    }

    /// The heroes that have run since then and lack members, with how many.
    fn losses_since(&self, policy: &Name, since: Option<Time>) -> impl Iterator<Item = (GangId, u32)> {
        let has_run = move |gang: &&Gang| {
            let mut pods = self.cache.members(gang).map(|(_, entry)| entry);
            pods.any(|own| own.stage() == Stage::Bound || own.stage() == Stage::Failed && own.pod.started >= since)
        };
        let lost = move |id| Some((id, self.cache.standing(self.cache.gang(id).filter(has_run)?).missing.total));
        self.engine.heroes(policy).filter_map(lost).filter(|(_, missing)| *missing > 0)
    }

    /// What a spare must be like, for a hero that this scheduler did not place.
    pub(super) fn recall_pattern(&mut self, policy: &Name) {
        let size = |gang: &GangId| self.cache.gang(*gang).map(|gang| gang.tally[Stage::Bound]);
        let largest = self.engine.heroes(policy).max_by_key(size);
        let Some((id, gang)) = largest.and_then(|id| Some((id, self.cache.gang(id)?))) else { return };
        let closeness = self.cache.confinement(gang, |pod| self.engine.node_of(pod));
        self.engine.recall_pattern(id, gang.planned_template().map(|own| &*own.shape.rules), closeness);
    }
}
