//! Rebuilds a plan from its policy's status, its nodes and its victims.

use std::sync::Arc;

use super::policy_state::PolicyState;
use super::status::VictimTotals;
use crate::api::{BindAttempt, Meta, parse_time};
use crate::cache::{Gang, Stage};
use crate::model::{GangId, Name, NodeHold, Time};
use crate::scheduler::Scheduler;

/// The policy's hash, and the second in which the plan began to hold nodes.
pub fn plan_id(policy: &Meta, now: Time) -> Name {
    format!("{:08x}-{}", BindAttempt::owner_of(policy), now.seconds()).into()
}

pub fn beginning_of(id: &Name) -> Option<Time> {
    Some(Time(id.split_once('-')?.1.parse::<i64>().ok()?.checked_mul(1000)?))
}

impl Scheduler {
    pub(super) fn begin_policy(&mut self, name: &Name) -> PolicyState {
        self.engine.open_hero_reservation(name);
        let mut policy_state = PolicyState::default();
        let Some((_, object)) = self.cache.heroes.policies.get(name) else { return policy_state };
        let time = |text: &Option<Name>| parse_time(text.as_ref()?).ok();
        let status = &object.status;
        let recovery = &mut policy_state.recovery;
        policy_state.generation = status.observed_generation;
        policy_state.policy = status.last_good_policy().map(Arc::new);
        policy_state.status_writer.start_from(status);
        recovery.failed_runs = status.failed_runs;
        recovery.backoff_until = time(&status.backoff_until);
        if let Some(plan) = status.plan.as_ref().filter(|plan| !plan.id.is_empty()) {
            recovery.pod_counts.size = plan.kept_pods;
            recovery.hold_until = time(&plan.hold_until);
            policy_state.id = Some(plan.id.clone());
            policy_state.victim_totals = VictimTotals::of(plan);
            policy_state.needed_at = time(&plan.evict_at);
        }
        policy_state
    }

    /// The gangs must have been reconciled.
    pub(super) fn recover_policy(&mut self, policy_state: &mut PolicyState) {
        let Some(id) = policy_state.id.clone() else { return };
        let name = policy_state.name().clone();
        let mut size = policy_state.recovery.pod_counts.size;
        // A pod that was bound since the hold began may have ended it, and the status be from before that.
        let hold = policy_state.policy.as_ref().map(|policy| policy.hold_on_failure).unwrap_or_default();
        policy_state.recovery.hold_until.take_if(|until| self.last_start(&name) > Some(*until - hold));
        if policy_state.recovery.hold_until.is_none() {
            let present = self.engine.hero_pod_counts(&name, false).present;
            // Those that have succeeded may be an earlier hero's, and the status may be from before this one started.
            let since = beginning_of(&id);
            size = size
                .saturating_sub(self.succeeded_since(&name, since))
                .max(self.losses_since(&name, since).map(|(_, lost)| lost).fold(present, u32::saturating_add));
        }
        if self.engine.hero_pod_counts(&name, false).present < size {
            // Another hero's success must not end this hold, even if nothing tells whose it is.
            let losers: Vec<GangId> = self.losses_since(&name, beginning_of(&id)).map(|(gang, _)| gang).collect();
            policy_state.recovery.lost_members.extend(if losers.is_empty() { vec![GangId::default()] } else { losers });
        }
        policy_state.marks = self.heroes.on_nodes.clone();
        policy_state.marks.retain(|_, hold| hold.plan == id && hold.room.iter().next().is_some());
        self.engine.recover_hero_reservation(&name, size, policy_state.marks.iter());
        // A node that is marked as in use, and isn't, has lost its pods since the status was written.
        let holds = self.engine.node_holds(&name, &id, |_| false);
        let is_deserted = |(node, mark): (&Name, &NodeHold)| {
            !mark.is_tainted && holds.get(node).is_some_and(|node_hold| node_hold.is_tainted)
        };
        policy_state.recovery.hold_until.take_if(|_| policy_state.marks.iter().any(is_deserted));
        self.recover_notices(policy_state, &id);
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
            pods.any(|entry| {
                entry.stage() == Stage::Bound || entry.stage() == Stage::Failed && entry.pod.started >= since
            })
        };
        let lost = move |id| Some((id, self.cache.readiness(self.cache.gang(id).filter(has_run)?).missing.total));
        self.engine.heroes(policy).filter_map(lost).filter(|(_, missing)| *missing > 0)
    }

    /// What a spare must be like, for a hero that this scheduler did not place.
    pub(super) fn recover_pattern(&mut self, policy: &Name) {
        let size = |gang: &GangId| self.cache.gang(*gang).map(|gang| gang.tally[Stage::Bound]);
        let largest = self.engine.heroes(policy).max_by_key(size);
        let Some((id, gang)) = largest.and_then(|id| Some((id, self.cache.gang(id)?))) else { return };
        let topology_request = self.cache.confinement(gang, |pod| self.engine.node_of(pod));
        self.engine.recover_pattern(
            id,
            gang.planned_template().map(|template| &*template.shape.rules),
            topology_request,
        );
    }
}
