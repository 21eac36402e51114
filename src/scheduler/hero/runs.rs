//! The notice that a run is owed from the time it is a hero's until it ends, whatever becomes of its policy.
//!
//! It is recorded on the run's nodes, which outlast the policy and which no tenant can write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::policy_state::PolicyState;
use super::recovery::whole_second_from;
use super::victims::{EvictionNotice, objects_to_warn, recover_notice, serve, withdraw_notice};
use super::writes::Term;
use super::{Heroes, StepPhase};
use crate::api::BindAttempt;
use crate::cache::Cache;
use crate::engine::{Engine, pause_between_plans, would_be_preempted_by};
use crate::messages::{Event, Reason, Why};
use crate::model::{GangId, Name, NodeHold, Time};
use crate::scheduler::Alarm;
use crate::scheduler::context::Context;
use crate::scheduler::gang::members_where;

pub struct HeroRun {
    /// The id of the plan under which it was last a hero.
    plan: Name,
    pub notice: Duration,
    /// The hash of its Job's or PodGroup's UID, by which its nodes know it.
    owner: u32,
    nodes: BTreeSet<Name>,
    /// It is no hero any more.
    is_former: bool,
    /// The waiting gang that would preempt it, and the notice that this has set off.
    preemptor: Option<GangId>,
    pub served: Option<EvictionNotice>,
    /// The time and the engine's revision when a preemptor was last looked for.
    checked: Option<(Time, u64)>,
}

impl HeroRun {
    fn new(plan: Name, notice: Duration, owner: u32) -> HeroRun {
        let nodes = BTreeSet::new();
        HeroRun { plan, notice, owner, nodes, is_former: false, preemptor: None, served: None, checked: None }
    }

    /// `None` until its notice is written.
    fn due(&self) -> Option<Time> {
        self.served.as_ref().filter(|notice| notice.unwritten.is_empty()).map(|notice| notice.due)
    }

    /// Adds the run to what the node should say.
    pub fn record_on(&self, node: &Name, hold: &mut Option<NodeHold>) {
        if self.nodes.contains(node) && (self.is_former || hold.is_some()) {
            let hold = hold.get_or_insert_with(|| NodeHold { plan: self.plan.clone(), ..NodeHold::default() });
            hold.heroes.insert(self.owner);
            hold.notice = hold.notice.max(self.notice);
        }
    }
}

/// Notes the policy's heroes that have pods. Those that an edit has just made ordinary get the new notice too.
pub fn record_runs(cx: &Context, heroes: &mut Heroes, hero: &PolicyState, previous_plan: Option<&Name>) {
    let Some(notice) = hero.policy.as_ref().map(|policy| policy.notice) else { return };
    for run in heroes.runs.values_mut() {
        if Some(&run.plan) == previous_plan && !run.is_former && run.notice != notice {
            run.notice = notice;
            heroes.doubted_nodes.extend(run.nodes.iter().cloned());
        }
    }
    let Some(plan) = hero.id.as_ref().filter(|_| !notice.is_zero()) else { return };
    for id in cx.engine.state.heroes_of(hero.name()).collect::<Vec<_>>() {
        let head = cx.cache.gang(id).and_then(|gang| cx.cache.owner(gang));
        let Some(owner) = head.map(BindAttempt::owner_of).filter(|_| cx.engine.state.has_staying_pods(id)) else {
            continue;
        };
        let run = heroes.runs.entry(id).or_insert_with(|| HeroRun::new(plan.clone(), notice, owner));
        if (&run.plan, run.notice, run.owner) != (plan, notice, owner) {
            run.plan = plan.clone();
            run.notice = notice;
            run.owner = owner;
            heroes.doubted_nodes.extend(run.nodes.iter().cloned());
        }
        update_nodes_of_run(&cx.engine, heroes, id);
    }
}

fn update_nodes_of_run(engine: &Engine, heroes: &mut Heroes, id: GangId) {
    let Some(run) = heroes.runs.get_mut(&id) else { return };
    let nodes = engine.state.nodes_of_staying_pods(id);
    heroes.doubted_nodes.extend(nodes.symmetric_difference(&run.nodes).cloned());
    run.nodes = nodes;
}

/// Recovers the runs that an earlier scheduler recorded on the nodes, and their notices.
pub fn recover_runs(cx: &Context, heroes: &mut Heroes) {
    let mut recorded = BTreeMap::<u32, Vec<(&Name, &NodeHold)>>::new();
    for (node, hold) in &cx.cache.heroes.holds {
        for &owner in hold.heroes.iter() {
            recorded.entry(owner).or_default().push((node, hold));
        }
    }
    if recorded.is_empty() {
        return;
    }
    for (id, gang) in cx.cache.gangs() {
        let Some(owner) = cx.cache.owner(gang).map(BindAttempt::owner_of) else { continue };
        let Some(holds) = recorded.get(&owner) else { continue };
        let nodes = cx.engine.state.nodes_of_staying_pods(id);
        let Some((_, hold)) = holds.iter().find(|(node, _)| nodes.contains(*node)) else { continue };
        let latest = whole_second_from(cx.now + hold.notice);
        let notice = recover_notice(&cx.cache, gang, &hold.plan, hold.notice, latest);
        let run = HeroRun { nodes, served: notice, ..HeroRun::new(hold.plan.clone(), hold.notice, owner) };
        heroes.runs.entry(id).or_insert(run);
    }
}

/// Says whether a gang has become a candidate for preemption, so that the waiting ones must have another turn.
pub fn follow_runs(cx: &mut Context, heroes: &mut Heroes, round: StepPhase) -> bool {
    let mut has_exposed = false;
    cx.timers.set(Alarm::HeroRuns, None);
    for id in heroes.runs.keys().copied().collect::<Vec<_>>() {
        let Some(run) = heroes.runs.get_mut(&id) else { continue };
        let is_over = !cx.engine.state.has_staying_pods(id);
        if is_over {
            run.served.iter_mut().for_each(EvictionNotice::forget_pods);
        }
        if is_over || run.notice.is_zero() {
            has_exposed |= cx.engine.state.set_awaits_notice(id, false);
            end_hero_run(cx, heroes, id);
            continue;
        }
        let is_former = cx.engine.state.hero_of(Some(id)).is_none();
        if std::mem::replace(&mut run.is_former, is_former) != is_former {
            run.checked = None;
            heroes.doubted_nodes.extend(run.nodes.iter().cloned());
        }
        if !is_former {
            cancel_notice_of_run(cx, heroes, id);
        } else if round == StepPhase::Last {
            look_for_preemptor(cx, heroes, id);
        }
        let due = heroes.runs.get(&id).and_then(HeroRun::due);
        let awaits_notice = is_former && due.is_none_or(|due| due > cx.now);
        has_exposed |= cx.engine.state.set_awaits_notice(id, awaits_notice) && !awaits_notice;
        if let Some(due) = due.filter(|due| *due > cx.now) {
            cx.timers.set_no_later_than(Alarm::HeroRuns, due);
        }
    }
    has_exposed
}

/// The notice begins when a waiting gang would preempt the run, and is taken back when none would.
fn look_for_preemptor(cx: &mut Context, heroes: &mut Heroes, id: GangId) {
    let Some(run) = heroes.runs.get(&id) else { return };
    if let Some((at, revision)) = run.checked {
        let again = at + pause_between_plans(&cx.engine.state);
        if revision == cx.engine.state.revision() {
            return;
        }
        if again > cx.now {
            return cx.timers.set_no_later_than(Alarm::HeroRuns, again);
        }
    }
    let all: Vec<GangId> = heroes.runs.keys().copied().collect();
    let previous = run.preemptor;
    let preemptor = would_be_preempted_by(&mut cx.engine, id, &all);
    update_nodes_of_run(&cx.engine, heroes, id);
    if preemptor.is_none() {
        cancel_notice_of_run(cx, heroes, id);
    }
    let Some(run) = heroes.runs.get_mut(&id) else { return };
    run.preemptor = preemptor;
    run.checked = Some((cx.now, cx.engine.state.revision()));
    if preemptor != previous {
        cx.output.changed.extend(preemptor.into_iter().chain(previous));
    }
    if let Some(preemptor) = preemptor.filter(|_| !cx.stopping) {
        serve_notice_of_run(cx, heroes, id, preemptor);
    }
}

fn serve_notice_of_run(cx: &mut Context, heroes: &mut Heroes, id: GangId, preemptor: GangId) {
    let pods = members_where(&cx.cache, id, |entry| entry.pod.occupies().is_some() && !entry.pod.terminating);
    let objects = objects_to_warn(&cx.cache, id, &pods, true);
    let Some(run) = heroes.runs.get_mut(&id) else { return };
    let term = Term { plan: run.plan.clone(), notice: run.notice, not_before: cx.now };
    let is_new = run.served.is_none();
    let mut notice = run.served.take().unwrap_or_else(|| EvictionNotice::new(cx.now, cx.now + run.notice));
    serve(cx, heroes, id, objects, &mut notice, &term, is_new);
    heroes.runs.entry(id).and_modify(|run| run.served = Some(notice));
    if is_new && let Some((gang, preemptor)) = cx.cache.gang(id).zip(cx.cache.gang(preemptor)) {
        let (at, by) = (term.evict_at(cx.now).time, preemptor.key.as_seen_from(gang.namespace()));
        cx.output.warn(id, &Event::NoticeToFormerHero { at, by });
    }
}

fn cancel_notice_of_run(cx: &mut Context, heroes: &mut Heroes, id: GangId) {
    let Some(run) = heroes.runs.get_mut(&id) else { return };
    cx.output.changed.extend(run.preemptor.take());
    if let Some(notice) = run.served.take() {
        withdraw_notice(cx, heroes, id, notice, None);
    }
}

fn end_hero_run(cx: &mut Context, heroes: &mut Heroes, id: GangId) {
    cancel_notice_of_run(cx, heroes, id);
    heroes.doubted_nodes.extend(heroes.runs.remove(&id).into_iter().flat_map(|run| run.nodes));
}

/// For a gang that waits for the notice of a former hero to end.
pub fn reason_behind_former_hero(cache: &Cache, heroes: &Heroes, id: GangId) -> Option<Reason> {
    let (victim, run) = heroes.runs.iter().find(|(_, run)| run.preemptor == Some(id))?;
    let victim = cache.gang(*victim)?.key.as_seen_from(&cache.gang(id)?.key.key.namespace);
    let until = run.served.as_ref().map(|notice| whole_second_from(notice.due));
    Some(Why::AwaitingFormerHero { victim, until }.into())
}
