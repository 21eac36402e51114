//! One turn of a policy: start a hero or plan for it, and then hold, publish, warn, evict and cut.

use std::collections::BTreeSet;

use super::Heroes;
use super::policy_state::{PolicyState, WindowPhase};
use super::recovery::{count_heroes, is_hero_gone, must_let_recover};
use super::restart::{plan_id, recover_policy};
use super::runs::record_runs;
use super::stuck::delete_stuck_pods;
use super::victims::{evict_victims, serve_notices};
use super::writes::{mark_nodes, publish};
use crate::cache::{queued_at, set_cuts};
use crate::config::Config;
use crate::engine::{
    Engine, HeroPlan, HeroRequest, heroes_end, hold_for_hero, name_hero, note_taken, plan_for_hero, plan_upkeep,
    start_hero, take_hero_changed, waiting_heroes,
};
use crate::messages::{HeroName, Note, Reason, Why};
use crate::model::{Code, GangId, HeroPolicy, Name, Time};
use crate::scheduler::Alarm;
use crate::scheduler::context::Context;
use crate::scheduler::gang::Resumes;
use crate::scheduler::gang::place;

/// After so many gangs without a plan, the rest of the queue waits behind them.
const MAX_TRIES: usize = 8;

pub fn reconcile_policy(cx: &mut Context, resumes: &mut Resumes, heroes: &mut Heroes, hero: &mut PolicyState) {
    if !std::mem::replace(&mut hero.is_recovered, true) {
        recover_policy(cx, heroes, hero);
    }
    count_heroes(cx, heroes, hero);
    let policy = hero.policy.clone().unwrap_or_default();
    let Some(plan) = start_or_plan(cx, resumes, hero, &policy) else { return };
    hero.is_urgent = false;
    hero.planned_at = cx.now;
    hero.turns += 1;
    let previous_plan = hero.id.clone();
    adopt(cx, hero, plan);
    record_runs(cx, heroes, hero, previous_plan.as_ref());
    publish(cx, hero);
    if !cx.stopping {
        mark_nodes(&cx.engine, heroes, hero);
        serve_notices(cx, heroes, hero, &policy);
        evict_victims(cx, heroes, hero);
        delete_stuck_pods(cx, heroes, hero);
    }
    cut_donors(cx, hero, &policy);
    // What this turn did to the hero reservation is no news.
    take_hero_changed(&mut cx.engine.state, hero.name());
    hero.revision = cx.engine.state.revision();
    cx.timers.set(Alarm::Policy(hero.name().clone()), next_turn(cx, hero));
}

fn policy_may_evict(config: &Config, hero: &PolicyState) -> bool {
    config.preemption.enable && hero.fault.is_none() && hero.recovery.backoff_until.is_none()
}

/// A scheduler that is stopping begins nothing, so there a new plan is only shown.
fn may_hold(cx: &Context, hero: &PolicyState) -> bool {
    hero.window_phase.holds_nodes() && (!cx.stopping || hero.id.is_some() || hero.has_started())
}

/// When a first hero would get its room.
fn room_needed_at(cx: &Context, hero: &PolicyState, policy: &HeroPolicy) -> Time {
    let after_notice = cx.now + policy.notice;
    let when = policy
        .start
        .filter(|start| *start > cx.now)
        .unwrap_or(hero.needed_at.map_or(after_notice, |at| at.min(after_notice)));
    if hero.has_started() { cx.now } else { when.max(cx.now) }
}

pub fn hero_request<'a>(
    cx: &Context,
    hero: &PolicyState,
    name: &'a Name,
    policy: &'a HeroPolicy,
    chosen: &'a BTreeSet<GangId>,
) -> HeroRequest<'a> {
    let at = room_needed_at(cx, hero, policy);
    let may_evict = policy_may_evict(&cx.config, hero);
    HeroRequest { name, policy, at, may_evict, only_waits: false, chosen }
}

/// It gives no plan if it has started a gang, since the gang's reconcile must come first.
fn start_or_plan(
    cx: &mut Context,
    resumes: &mut Resumes,
    hero: &mut PolicyState,
    policy: &HeroPolicy,
) -> Option<HeroPlan> {
    // Victims that were chosen a day ahead are chosen afresh when it is time to tell them.
    let is_time_to_warn = hero.warns_from().is_some_and(|from| hero.planned_at < from && from <= cx.now);
    let mut chosen = if hero.id.is_some() && !is_time_to_warn { hero.victims() } else { BTreeSet::new() };
    chosen.extend(hero.notices.keys());
    let name = hero.name().clone();
    let request = hero_request(cx, hero, &name, policy, &chosen);
    hero.obstacles = Vec::new();
    hero.only_waits = false;
    if hero.window_phase == WindowPhase::Dormant {
        return Some(HeroPlan::default());
    }
    for gang in heroes_in_turn(&cx.engine, hero).into_iter().take(MAX_TRIES) {
        let pod_counts = hero.recovery.pod_counts;
        if let Some((_, fault)) = hero.fault.as_ref().filter(|_| pod_counts.present >= pod_counts.size) {
            hero.obstacles.push((gang, Why::PolicyFaulty { policy: name.clone(), condition: fault.clone() }.into()));
            continue;
        }
        if must_let_recover(cx, hero, gang) {
            hero.obstacles.push((gang, Why::HeroBehindRecovery { policy: name.clone() }.into()));
            continue;
        }
        if hero.window_phase == WindowPhase::InForce
            && !cx.stopping
            && let Some(placement) = start_hero(&mut cx.engine, &request, gang)
        {
            hero.evicted_for.take_if(|other| *other == gang);
            hero.is_urgent = true;
            place(cx, resumes, placement);
            return None;
        }
        let only_waits = starves_from(cx, gang).is_some_and(|from| from <= cx.now);
        let preempts = cx.engine.pending.request_of(gang).is_some_and(|waiting| waiting.preempts);
        let may_evict = only_waits || request.may_evict && preempts;
        match plan_for_hero(&mut cx.engine, &HeroRequest { may_evict, only_waits, ..request }, gang) {
            Ok(plan) => {
                hero.only_waits = only_waits;
                return Some(plan);
            }
            Err(reason) => hero.obstacles.push((gang, with_no_preemption_note(&cx.config, hero, reason))),
        }
    }
    Some(plan_upkeep(&mut cx.engine, &request))
}

/// Once gangs are evicted for a hero, only one that has room already may go before it.
fn heroes_in_turn(engine: &Engine, hero: &mut PolicyState) -> Vec<GangId> {
    let mut gangs = waiting_heroes(engine, hero.name());
    hero.evicted_for.take_if(|gang| !gangs.contains(gang));
    if let Some(place) = gangs.iter().position(|&gang| Some(gang) == hero.evicted_for) {
        let has_room = |&gang: &GangId| engine.state.has_staying_pods(gang) || engine.state.holds(gang) > 0;
        let after = gangs[..place].iter().rposition(has_room).map_or(0, |index| index + 1);
        gangs[after..=place].rotate_right(1);
    }
    gangs
}

/// Without preemption, a hero gathers its nodes from then on, as any large gang does.
fn starves_from(cx: &Context, gang: GangId) -> Option<Time> {
    let after = cx.config.queueing.hold_after.filter(|_| !cx.config.preemption.enable)?;
    Some(queued_at(&cx.cache, cx.cache.gang(gang)?) + after)
}

fn with_no_preemption_note(config: &Config, hero: &PolicyState, reason: Reason) -> Reason {
    match hero.recovery.backoff_until {
        _ if !matches!(reason.code, Code::NoFit | Code::NoTopologyFit) => reason,
        Some(until) => reason.with(Note::CrashLoop { runs: hero.recovery.failed_runs, until }),
        None if config.preemption.enable => reason,
        None => reason.with(Note::PreemptionOff),
    }
}

/// Makes the plan the policy's, and has the engine keep its room.
fn adopt(cx: &mut Context, hero: &mut PolicyState, plan: HeroPlan) {
    if plan.gang != hero.plan.gang {
        for gang in plan.gang.into_iter().chain(hero.plan.gang) {
            cx.cache.mark_dirty(gang);
        }
        // A hold that has run out was waiting for this gang.
        hero.is_urgent |= hero.recovery.hold_until.is_some_and(|until| until <= cx.now);
    }
    hero.plan = plan;
    let name = hero.name().clone();
    let until = hero.policy.iter().filter_map(|policy| policy.end).chain(heroes_end(&cx.engine.state, &name)).min();
    let words = match hero.recovery.hold_until.filter(|_| is_hero_gone(cx, hero)) {
        Some(until) => HeroName::Gone { policy: name.clone(), until },
        None => HeroName::Present { policy: name.clone(), until },
    };
    name_hero(&mut cx.engine.state, &name, words);

    let holds = may_hold(cx, hero) && (hero.plan.nodes() > 0 || hero.has_started());
    let Some(policy) = hero.policy.as_deref().filter(|_| holds) else {
        (hero.id, hero.needed_at, hero.victim_totals) = Default::default();
        return hold_for_hero(&mut cx.engine.state, &name, &HeroPlan::default(), None, false);
    };
    hero.needed_at = Some(room_needed_at(cx, hero, policy));
    hero.id.get_or_insert_with(|| plan_id(&hero.meta, cx.now));
    // A preemptible gang that came in during the notice would need one of its own, and delay the hero.
    let lends = hero.has_started() || hero.warns_from().is_some_and(|from| cx.now < from);
    hold_for_hero(
        &mut cx.engine.state,
        &name,
        &hero.plan,
        hero.opens_at(),
        lends && policy_may_evict(&cx.config, hero),
    );
}

/// Donors keep their quota for as long as their victims run.
fn cut_donors(cx: &mut Context, hero: &mut PolicyState, policy: &HeroPolicy) {
    let name = hero.name().clone();
    let chosen = BTreeSet::new();
    let plan = if hero.window_phase != WindowPhase::InForce || hero.id.is_none() {
        &HeroPlan::default()
    } else if !hero.has_gangs_in_the_way() {
        &hero.plan
    } else if hero.has_cuts {
        return;
    } else {
        let request = hero_request(cx, hero, &name, policy, &chosen);
        &plan_upkeep(&mut cx.engine, &request)
    };
    note_taken(&mut cx.engine.state, &name, plan);
    set_cuts(&mut cx.cache, &name, plan.cuts.clone());
    hero.has_cuts = plan.nodes() > 0;
}

fn next_turn(cx: &Context, hero: &PolicyState) -> Option<Time> {
    let fixed = [
        hero.needed_at,
        hero.warns_from(),
        hero.recovery.hold_until,
        hero.recovery.backoff_until,
        hero.status_writer.deferred_until,
    ];
    let starving = hero.obstacles.iter().filter_map(|(gang, _)| starves_from(cx, *gang));
    let deletions = hero.stuck_pods.values().filter_map(|stuck| stuck.delete_at);
    let times = fixed.into_iter().flatten().chain(starving).chain(deletions).chain(hero.evictions_due());
    times.filter(|at| *at > cx.now).min()
}
