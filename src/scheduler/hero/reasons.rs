//! Why a hero waits.

use super::Heroes;
use super::policy_state::{PolicyState, WindowPhase};
use super::preemptions::reason_behind_notice;
use crate::cache::{Cache, hero_role_of};
use crate::engine::{Engine, HeroHold, ReasonDetail, why_waiting};
use crate::messages::{HeroOutlook, Reason, Why};
use crate::model::{Code, GangId, NoEstimate, Start};
use crate::scheduler::context::Context;

impl PolicyState {
    /// What the plan is waiting for, in a sentence.
    pub fn outlook(&self) -> Option<HeroOutlook> {
        let count = self.plan.victims.len() as u64;
        Some(match (self.evict_at(), self.opens_at()) {
            _ if self.only_waits && count > 0 => HeroOutlook::VictimsEnd { count },
            (_, Some(at)) => HeroOutlook::Window { count, at },
            (Some(until), None) => HeroOutlook::Notice { count, until },
            _ if count > 0 => HeroOutlook::Eviction { count },
            _ => self.plan.gang.map(|_| HeroOutlook::PodsLeaving)?,
        })
    }

    fn reason_for(&self, gang: GangId) -> Option<Reason> {
        if self.plan.gang == Some(gang) {
            let (policy, count) = (self.name().clone(), self.plan.nodes());
            return Some(Why::HeroDraining { policy, count, outlook: self.outlook()? }.into());
        }
        self.obstacles.iter().find(|(other, _)| *other == gang).map(|(_, reason)| reason.clone())
    }
}

fn policy_of_waiting<'a>(engine: &'a Engine, heroes: &'a Heroes, id: GangId) -> Option<&'a PolicyState> {
    heroes.policies.get(engine.pending.request_of(id)?.hero_role.policy()?)
}

/// The reason of a gang that is in line. A hero's comes from its policy, since its queue's quota doesn't bind it.
pub fn reason_in_line(cx: &mut Context, heroes: &Heroes, id: GangId, detail: ReasonDetail) -> Option<Reason> {
    let Some(hero) = policy_of_waiting(&cx.engine, heroes, id) else {
        return reason_behind_notice(cx, heroes, id).or_else(|| why_waiting(&mut cx.engine, id, detail));
    };
    let (policy, has_plan) = (hero.name().clone(), hero.plan.gang == Some(id));
    if hero.window_phase == WindowPhase::InForce {
        return hero.reason_for(id).or_else(|| Some(Why::HeroBehindOthers { policy }.into()));
    }
    if hero.id.is_some() && has_plan {
        return hero.reason_for(id);
    }
    let (from, is_dry_run) = (hero.opens_at(), hero.window_phase == WindowPhase::DryRun);
    let reason = why_waiting(&mut cx.engine, id, detail)?;
    // What its queue can never pay for, the policy will.
    let will_fit = reason.code == Code::NeverFits && has_plan && !is_dry_run;
    Some(Why::NotYetHero { policy, from, reason, will_fit }.into())
}

/// When the gang's policy means to start it. It gives nothing for a gang that waits as an ordinary one.
pub fn start_as_hero(cx: &Context, heroes: &Heroes, id: GangId) -> Option<Start> {
    let hero = policy_of_waiting(&cx.engine, heroes, id)?;
    if hero.plan.gang != Some(id) || hero.window_phase == WindowPhase::DryRun {
        return (hero.window_phase == WindowPhase::InForce).then_some(Start::Unknown(NoEstimate::Hero));
    }
    Some(match hero.opens_at().max(hero.evict_at()) {
        _ if hero.only_waits && !hero.plan.victims.is_empty() => Start::Unknown(NoEstimate::Hero),
        Some(time) if time > cx.now => Start::At(time),
        _ => Start::Soon,
    })
}

/// Of the policies that have room.
pub fn hero_holds<'a>(cx: &'a Context, heroes: &'a Heroes) -> Vec<HeroHold<'a>> {
    let from = |hero: &PolicyState| match start_as_hero(cx, heroes, hero.plan.gang?)? {
        Start::Soon => Some(cx.now),
        Start::At(time) | Start::Guess(time) => Some(time),
        Start::Unknown(_) => None,
    };
    let states = heroes.policies.iter().filter(|(_, hero)| hero.id.is_some());
    states
        .map(|(policy, hero)| {
            let until = hero.policy.as_ref().and_then(|policy| policy.end);
            HeroHold { policy, plan: &hero.plan, from: from(hero), until }
        })
        .collect()
}

/// Whether a policy will plan for the gang's pods, which must then be made whatever its queue can pay.
pub fn is_called(cache: &Cache, heroes: &Heroes, id: GangId) -> bool {
    let hero_role = cache.gang(id).map(|gang| hero_role_of(cache, gang)).unwrap_or_default();
    hero_role.policy().and_then(|name| heroes.policies.get(name)).is_some_and(|hero| hero.window_phase.holds_nodes())
}
