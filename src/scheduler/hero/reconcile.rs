//! One turn of a policy: start a hero or plan for it, and then hold, publish, warn, evict and cut.

use std::collections::BTreeSet;

use super::policy_state::{PolicyState, WindowPhase};
use super::restart::plan_id;
use crate::api::format_time;
use crate::engine::{HeroPlan, HeroRequest};
use crate::model::{Code, GangId, HeroPolicy, Name, Reason, Time, count_of};
use crate::scheduler::{Alarm, Scheduler};

/// After so many gangs without a plan, the rest of the queue waits behind them.
const MAX_TRIES: usize = 8;

impl Scheduler {
    pub(super) fn reconcile_policy(&mut self, policy_state: &mut PolicyState) {
        if !std::mem::replace(&mut policy_state.is_recovered, true) {
            self.recover_policy(policy_state);
        }
        self.count_heroes(policy_state);
        let policy = policy_state.policy.clone().unwrap_or_default();
        let Some(plan) = self.start_or_plan(policy_state, &policy) else { return };
        (policy_state.is_urgent, policy_state.planned_at, policy_state.turns) =
            (false, self.now, policy_state.turns + 1);
        let previous_plan = policy_state.id.clone();
        self.adopt(policy_state, plan);
        self.record_runs(policy_state, previous_plan.as_ref());
        self.publish(policy_state);
        if !self.stopping {
            self.mark_nodes(policy_state);
            self.serve_notices(policy_state, &policy);
            self.evict_victims(policy_state);
            self.delete_stuck_pods(policy_state);
        }
        self.cut_donors(policy_state, &policy);
        // What this turn did to the hero reservation is no news.
        self.engine.take_hero_changed(policy_state.name());
        policy_state.revision = self.engine.revision();
        self.timers.set(Alarm::Policy(policy_state.name().clone()), self.next_turn(policy_state));
    }

    fn may_evict(&self, policy_state: &PolicyState) -> bool {
        self.config.preemption.enable && policy_state.fault.is_none() && policy_state.recovery.backoff_until.is_none()
    }

    /// A scheduler that is stopping begins nothing, so there a new plan is only shown.
    fn may_hold(&self, policy_state: &PolicyState) -> bool {
        policy_state.window_phase.holds_nodes()
            && (!self.stopping || policy_state.id.is_some() || policy_state.has_started())
    }

    /// When a first hero would get its room.
    fn needed_at(&self, policy_state: &PolicyState, policy: &HeroPolicy) -> Time {
        let after_notice = self.now + policy.notice;
        let when = policy
            .start
            .filter(|start| *start > self.now)
            .unwrap_or(policy_state.needed_at.map_or(after_notice, |at| at.min(after_notice)));
        if policy_state.has_started() { self.now } else { when.max(self.now) }
    }

    pub(super) fn order<'a>(
        &self,
        policy_state: &PolicyState,
        name: &'a Name,
        policy: &'a HeroPolicy,
        chosen: &'a BTreeSet<GangId>,
    ) -> HeroRequest<'a> {
        let at = self.needed_at(policy_state, policy);
        let may_evict = self.may_evict(policy_state);
        HeroRequest { name, policy, at, may_evict, only_waits: false, chosen }
    }

    /// It gives no plan if it has started a gang, since the gang's reconcile must come first.
    fn start_or_plan(&mut self, policy_state: &mut PolicyState, policy: &HeroPolicy) -> Option<HeroPlan> {
        // Victims that were chosen a day ahead are chosen afresh when it is time to tell them.
        let is_time_to_warn =
            policy_state.warns_from().is_some_and(|from| policy_state.planned_at < from && from <= self.now);
        let mut chosen =
            if policy_state.id.is_some() && !is_time_to_warn { policy_state.victims() } else { BTreeSet::new() };
        chosen.extend(policy_state.notices.keys());
        let name = policy_state.name().clone();
        let order = self.order(policy_state, &name, policy, &chosen);
        policy_state.obstacles = Vec::new();
        policy_state.only_waits = false;
        if policy_state.window_phase == WindowPhase::Dormant {
            return Some(HeroPlan::default());
        }
        for gang in self.heroes_in_turn(policy_state).into_iter().take(MAX_TRIES) {
            let pod_counts = policy_state.recovery.pod_counts;
            if let Some((_, fault)) = policy_state.fault.as_ref().filter(|_| pod_counts.present >= pod_counts.size) {
                let detail = format!("HeroPolicy {name} starts no hero while it is faulty: {fault}");
                policy_state.obstacles.push((gang, Reason::new(Code::QueueStopped, detail)));
                continue;
            }
            if self.must_let_recover(policy_state, gang) {
                let detail = format!(
                    "HeroPolicy {name} keeps its room for a hero that has lost pods. This one's turn comes when those are back, or that time is over."
                );
                policy_state.obstacles.push((gang, Reason::new(Code::BehindInQueue, detail)));
                continue;
            }
            if policy_state.window_phase == WindowPhase::InForce
                && !self.stopping
                && let Some(placement) = self.engine.start_hero(&order, gang)
            {
                policy_state.evicted_for.take_if(|other| *other == gang);
                policy_state.is_urgent = true;
                self.place(placement);
                return None;
            }
            let only_waits = self.starves_from(gang).is_some_and(|from| from <= self.now);
            let may_evict = only_waits || order.may_evict && self.engine.preempts(gang);
            match self.engine.plan_for_hero(&HeroRequest { may_evict, only_waits, ..order }, gang) {
                Ok(plan) => {
                    policy_state.only_waits = only_waits;
                    return Some(plan);
                }
                Err(reason) => policy_state.obstacles.push((gang, self.with_word_of_restraint(policy_state, reason))),
            }
        }
        Some(self.engine.plan_upkeep(&order))
    }

    /// Once gangs are evicted for a hero, only one that has room already may go before it.
    fn heroes_in_turn(&self, policy_state: &mut PolicyState) -> Vec<GangId> {
        let mut gangs = self.engine.waiting_heroes(policy_state.name());
        policy_state.evicted_for.take_if(|gang| !gangs.contains(gang));
        if let Some(place) = gangs.iter().position(|&gang| Some(gang) == policy_state.evicted_for) {
            let after =
                gangs[..place].iter().rposition(|&gang| self.engine.has_allocations(gang)).map_or(0, |index| index + 1);
            gangs[after..=place].rotate_right(1);
        }
        gangs
    }

    /// Without preemption, a hero gathers its nodes from then on, as any large gang does.
    fn starves_from(&self, gang: GangId) -> Option<Time> {
        let after = self.config.queueing.hold_after.filter(|_| !self.config.preemption.enable)?;
        Some(self.cache.queued_at(self.cache.gang(gang)?) + after)
    }

    fn with_word_of_restraint(&self, policy_state: &PolicyState, mut reason: Reason) -> Reason {
        let lacks_room = matches!(reason.code, Code::NoFit | Code::NoTopologyFit);
        if let Some(until) = policy_state.recovery.backoff_until.filter(|_| lacks_room) {
            let runs = count_of(policy_state.recovery.failed_runs, "run has", "runs in a row have");
            let until = format_time(until);
            reason.detail +=
                &format!(" {runs} failed, so nobody is evicted until {until}. Editing the policy lifts that.");
        } else if lacks_room && !self.config.preemption.enable {
            reason.detail += " Nobody is evicted for it, since preemption.enable is false.";
        }
        reason
    }

    /// Makes the plan the policy's, and has the engine keep its room.
    fn adopt(&mut self, policy_state: &mut PolicyState, plan: HeroPlan) {
        if plan.gang != policy_state.plan.gang {
            for gang in plan.gang.into_iter().chain(policy_state.plan.gang) {
                self.cache.mark_dirty(gang);
            }
            // A hold that has run out was waiting for this gang.
            policy_state.is_urgent |= policy_state.recovery.hold_until.is_some_and(|until| until <= self.now);
        }
        policy_state.plan = plan;
        let name = policy_state.name().clone();
        let end = policy_state
            .policy
            .as_ref()
            .and_then(|policy| policy.end)
            .into_iter()
            .chain(self.engine.heroes_end(&name))
            .min();
        let until = end.map(|end| format!(" (until {})", format_time(end))).unwrap_or_default();
        let words = match policy_state.recovery.hold_until.filter(|_| self.is_hero_gone(policy_state)) {
            Some(until) => format!(
                "HeroPolicy {name} (for a hero that is gone, until {} or until its holdOnFailure is set to 0)",
                format_time(until)
            ),
            None => format!("the hero of HeroPolicy {name}{until}"),
        };
        self.engine.describe_hero_reservation(&name, words);

        let holds = self.may_hold(policy_state) && (policy_state.plan.nodes() > 0 || policy_state.has_started());
        let Some(policy) = policy_state.policy.as_deref().filter(|_| holds) else {
            (policy_state.id, policy_state.needed_at, policy_state.victim_totals) = Default::default();
            return self.engine.hold_for_hero(&name, &HeroPlan::default(), None, false);
        };
        policy_state.needed_at = Some(self.needed_at(policy_state, policy));
        policy_state.id.get_or_insert_with(|| plan_id(&policy_state.meta, self.now));
        // A preemptible gang that came in during the notice would need one of its own, and delay the hero.
        let lends = policy_state.has_started() || policy_state.warns_from().is_some_and(|from| self.now < from);
        self.engine.hold_for_hero(
            &name,
            &policy_state.plan,
            policy_state.opens_at(),
            lends && self.may_evict(policy_state),
        );
    }

    /// Donors keep their quota for as long as their victims run.
    fn cut_donors(&mut self, policy_state: &mut PolicyState, policy: &HeroPolicy) {
        let name = policy_state.name().clone();
        let chosen = BTreeSet::new();
        let plan = if policy_state.window_phase != WindowPhase::InForce || policy_state.id.is_none() {
            &HeroPlan::default()
        } else if !policy_state.has_gangs_in_the_way() {
            &policy_state.plan
        } else if policy_state.has_cuts {
            return;
        } else {
            &self.engine.plan_upkeep(&self.order(policy_state, &name, policy, &chosen))
        };
        self.engine.note_taken(&name, plan);
        self.cache.set_cuts(&name, plan.cuts.clone());
        policy_state.has_cuts = plan.nodes() > 0;
    }

    fn next_turn(&self, policy_state: &PolicyState) -> Option<Time> {
        let fixed = [
            policy_state.needed_at,
            policy_state.warns_from(),
            policy_state.recovery.hold_until,
            policy_state.recovery.backoff_until,
            policy_state.status_writer.deferred_until,
        ];
        let starving = policy_state.obstacles.iter().filter_map(|(gang, _)| self.starves_from(*gang));
        let deletions = policy_state.stuck_pods.values().filter_map(|stuck| stuck.delete_at);
        let times = fixed.into_iter().flatten().chain(starving).chain(deletions).chain(policy_state.evictions_due());
        times.filter(|at| *at > self.now).min()
    }
}
