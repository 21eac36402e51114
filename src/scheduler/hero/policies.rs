//! Keeps one state for each HeroPolicy, and tells the cache whom it makes a hero.

use super::Heroes;
use super::policy_state::{PolicyState, WindowPhase};
use super::restart::begin_policy;
use super::victims::withdraw_notices;
use super::writes::set_marks;
use crate::cache::{PolicyScope, hero_fault, set_cuts, set_policy_scopes};
use crate::engine::close_hero_reservation;
use crate::model::{HeroPolicy, HeroRole, Name, Time};
use crate::scheduler::Alarm;
use crate::scheduler::context::Context;
use crate::scheduler::writes::WriteTarget;

fn turning_points(policy: &HeroPolicy) -> impl Iterator<Item = Time> {
    [policy.start.map(|start| start - policy.drain_ahead), policy.start, policy.end].into_iter().flatten()
}

pub fn follow_policies(cx: &mut Context, heroes: &mut Heroes) {
    let is_gone = |name: &Name, _: &mut PolicyState| !cx.cache.heroes.policies.contains_key(name);
    for (_, hero) in heroes.policies.extract_if(.., is_gone).collect::<Vec<_>>() {
        finalize_policy(cx, heroes, hero);
    }
    for name in cx.cache.heroes.policies.keys().cloned().collect::<Vec<_>>() {
        let mut hero = heroes.policies.remove(&name).unwrap_or_else(|| begin_policy(cx, &name));
        follow_policy(cx, &name, &mut hero);
        heroes.policies.insert(name, hero);
    }

    let mut active: Vec<&PolicyState> =
        heroes.policies.values().filter(|hero| hero.window_phase != WindowPhase::Dormant).collect();
    active.sort_by_key(|hero| (hero.window_phase, hero.opens_at()));
    let scope = |hero: &PolicyState| {
        let hero_role = if hero.window_phase == WindowPhase::InForce { HeroRole::Hero } else { HeroRole::Pending };
        Some(PolicyScope { policy: hero.policy.clone()?, hero_role: hero_role(hero.name().clone()) })
    };
    set_policy_scopes(&mut cx.cache, active.into_iter().filter_map(scope).collect());

    let stated = cx.cache.heroes.policies.values().filter_map(|(_, object)| object.policy.as_deref().ok());
    let followed = heroes.policies.values().filter_map(|hero| hero.policy.as_deref());
    cx.timers.set(Alarm::Policies, stated.chain(followed).flat_map(turning_points).filter(|at| *at > cx.now).min());
}

fn follow_policy(cx: &Context, name: &Name, hero: &mut PolicyState) {
    let Some((meta, object)) = cx.cache.heroes.policies.get(name) else { return };
    if hero.meta.uid != meta.uid {
        hero.status_writer.start_from(&object.status);
    }
    if hero.generation != object.generation {
        hero.recovery.reset_backoff();
    }
    hero.meta = meta.clone();
    hero.generation = object.generation;
    hero.fault = hero_fault(&cx.cache, name, cx.now);
    // A slip in an edit must not end a run of weeks.
    let runs_on = hero.fault.is_some() && hero.has_started();
    hero.policy = hero.policy.take().filter(|_| runs_on).or_else(|| object.policy.clone().ok());
    let followed = hero.policy.as_deref().filter(|_| hero.fault.is_none() || runs_on);
    hero.window_phase = followed.map_or(WindowPhase::Dormant, |policy| WindowPhase::of(policy, cx.now));
    hero.is_urgent = true;
}

/// The policy is deleted.
fn finalize_policy(cx: &mut Context, heroes: &mut Heroes, mut hero: PolicyState) {
    let name = hero.name().clone();
    withdraw_notices(cx, heroes, &mut hero, |_| true);
    set_marks(heroes, &mut hero, Default::default());
    close_hero_reservation(&mut cx.engine.state, &name);
    set_cuts(&mut cx.cache, &name, Vec::new());
    cx.timers.set(Alarm::Policy(name.clone()), None);
    cx.finish(&WriteTarget::Record(super::Record::Status(name)));
}
