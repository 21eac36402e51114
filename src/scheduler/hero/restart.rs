//! Rebuilds a plan from its policy's status, its nodes and its victims.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Heroes;
use super::policy_state::PolicyState;
use super::status::VictimTotals;
use super::victims::recover_notices;
use crate::api::{BindAttempt, Meta, parse_time};
use crate::cache::{Gang, Stage, confinement, readiness_of};
use crate::engine::{hero_pod_counts, node_holds, open_hero_reservation, recover_hero_reservation, recover_pattern};
use crate::model::{GangId, Name, NodeHold, PODS, Time};
use crate::scheduler::context::Context;

/// The policy's hash, and the second in which the plan began to hold nodes.
pub fn plan_id(policy: &Meta, now: Time) -> Name {
    format!("{:08x}-{}", BindAttempt::owner_of(policy), now.seconds()).into()
}

pub fn beginning_of(id: &Name) -> Option<Time> {
    Some(Time(id.split_once('-')?.1.parse::<i64>().ok()?.checked_mul(1000)?))
}

pub fn begin_policy(cx: &mut Context, name: &Name) -> PolicyState {
    open_hero_reservation(&mut cx.engine.state, name);
    let mut hero = PolicyState::default();
    let Some((_, object)) = cx.cache.heroes.policies.get(name) else { return hero };
    let time = |text: &Option<Name>| parse_time(text.as_ref()?).ok();
    let status = &object.status;
    let recovery = &mut hero.recovery;
    hero.generation = status.observed_generation;
    hero.policy = status.last_good_policy().map(Arc::new);
    hero.status_writer.start_from(status);
    recovery.failed_runs = status.failed_runs;
    recovery.backoff_until = time(&status.backoff_until);
    if let Some(plan) = status.plan.as_ref().filter(|plan| !plan.id.is_empty()) {
        recovery.pod_counts.size = plan.kept_pods;
        recovery.hold_until = time(&plan.hold_until);
        hero.id = Some(plan.id.clone());
        hero.victim_totals = VictimTotals::of(plan);
        hero.needed_at = time(&plan.evict_at);
    }
    hero
}

/// The gangs must have been reconciled.
pub fn recover_policy(cx: &mut Context, heroes: &Heroes, hero: &mut PolicyState) {
    let Some(id) = hero.id.clone() else { return };
    let name = hero.name().clone();
    let mut size = hero.recovery.pod_counts.size;
    hero.marks = heroes.on_nodes.clone();
    hero.marks.retain(|_, hold| hold.plan == id && hold.room.iter().next().is_some());
    // A pod that was bound since the hold began may have ended it, and the status be from before that.
    let hold = hero.policy.as_ref().map(|policy| policy.hold_on_failure).unwrap_or_default();
    hero.recovery.hold_until.take_if(|until| last_start(cx, &name) > Some(*until - hold));
    if hero.recovery.hold_until.is_none() {
        let present = hero_pod_counts(&mut cx.engine.state, &name, false).present;
        // Those that have succeeded may be an earlier hero's, and the status may be from before this one started.
        let since = beginning_of(&id);
        size = size
            .saturating_sub(succeeded_since(cx, &name, since).count() as u32)
            .max(losses_since(cx, &name, since).map(|(_, lost)| lost).fold(present, u32::saturating_add));
        if size == 0 {
            size = pods_gone_unseen(cx, hero, since);
        }
    }
    if hero_pod_counts(&mut cx.engine.state, &name, false).present < size {
        // Another hero's success must not end this hold, even if nothing tells whose it is.
        let losers: Vec<GangId> = losses_since(cx, &name, beginning_of(&id)).map(|(gang, _)| gang).collect();
        hero.recovery.lost_members.extend(if losers.is_empty() { vec![GangId::default()] } else { losers });
    }
    recover_hero_reservation(&mut cx.engine.state, &name, size, hero.marks.iter());
    // A node that is marked as in use, and isn't, has lost its pods since the status was written.
    let holds = node_holds(&cx.engine.state, &name, &id, |_| false);
    let is_deserted = |(node, mark): (&Name, &NodeHold)| {
        !mark.is_tainted && holds.get(node).is_some_and(|node_hold| node_hold.is_tainted)
    };
    hero.recovery.hold_until.take_if(|_| hero.marks.iter().any(is_deserted));
    recover_notices(cx, heroes, hero, &id);
}

fn last_start(cx: &Context, policy: &Name) -> Option<Time> {
    let gangs = cx.engine.state.heroes_of(policy).filter_map(|gang| cx.cache.gang(gang));
    gangs.flat_map(|gang| cx.cache.members(gang)).filter_map(|(_, entry)| entry.pod.started).max()
}

/// The node of each such pod.
fn succeeded_since<'a>(cx: &'a Context, policy: &Name, since: Option<Time>) -> impl Iterator<Item = &'a Name> {
    let gangs = cx.engine.state.heroes_of(policy).filter_map(|gang| cx.cache.gang(gang));
    let pods = gangs.flat_map(|gang| cx.cache.members(gang)).map(|(_, entry)| entry);
    let succeeded = pods.filter(move |entry| entry.stage() == Stage::Succeeded && entry.pod.started >= since);
    succeeded.filter_map(|entry| entry.pod.node.as_ref())
}

/// Those on the nodes that are marked as in use, and where none has succeeded. The status may not know of them.
fn pods_gone_unseen(cx: &Context, hero: &PolicyState, since: Option<Time>) -> u32 {
    let finished: BTreeSet<&Name> = succeeded_since(cx, hero.name(), since).collect();
    let in_use = hero.marks.iter().filter(|(node, mark)| !mark.is_tainted && !finished.contains(node));
    in_use.map(|(_, mark)| u32::try_from(mark.room.get(PODS)).unwrap_or(0)).fold(0, u32::saturating_add)
}

/// The heroes that have run since then and lack members, with how many.
fn losses_since(cx: &Context, policy: &Name, since: Option<Time>) -> impl Iterator<Item = (GangId, u32)> {
    let has_run = move |gang: &&Gang| {
        let mut pods = cx.cache.members(gang).map(|(_, entry)| entry);
        pods.any(|entry| entry.stage() == Stage::Bound || entry.stage() == Stage::Failed && entry.pod.started >= since)
    };
    let lost = move |id| {
        let readiness = readiness_of(&cx.cache, cx.cache.gang(id).filter(has_run)?);
        // A set that starts again needs room for its later stages too.
        (readiness.missing.total > 0).then(|| (id, readiness.missing.total + readiness.awaited))
    };
    cx.engine.state.heroes_of(policy).filter_map(lost)
}

/// What a spare must be like, for a hero that this scheduler did not place.
pub fn recover_spare_pattern(cx: &mut Context, policy: &Name) {
    let size = |gang: &GangId| cx.cache.gang(*gang).map(|gang| gang.bound());
    let largest = cx.engine.state.heroes_of(policy).max_by_key(size);
    let Some((id, gang)) = largest.and_then(|id| Some((id, cx.cache.gang(id)?))) else { return };
    let topology_request = confinement(&cx.cache, gang, |pod| cx.engine.state.node_of(pod));
    recover_pattern(
        &mut cx.engine.state,
        id,
        gang.planned_template().map(|template| &*template.shape.rules),
        topology_request,
    );
}
