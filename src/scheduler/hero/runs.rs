//! The notice that a run is owed from the time it is a hero's until it ends, whatever becomes of its policy.
//!
//! It is recorded on the run's nodes, which outlast the policy and which no tenant can write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Heroes;
use super::policy_state::PolicyState;
use crate::api::BindAttempt;
use crate::engine::Engine;
use crate::model::{GangId, Name, NodeHold};
use crate::scheduler::context::Context;

pub struct HeroRun {
    /// The id of the plan under which it was last a hero.
    pub plan: Name,
    pub notice: Duration,
    /// The hash of its Job's or PodGroup's UID, by which its nodes know it.
    owner: u32,
    nodes: BTreeSet<Name>,
    /// It is no hero any more.
    is_former: bool,
    /// The engine's revision when its nodes were last looked up, since it is no hero.
    checked: Option<u64>,
}

impl HeroRun {
    fn new(plan: Name, notice: Duration, owner: u32) -> HeroRun {
        let nodes = BTreeSet::new();
        HeroRun { plan, notice, owner, nodes, is_former: false, checked: None }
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

/// Recovers the runs that an earlier scheduler recorded on the nodes.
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
        let run = HeroRun { nodes, ..HeroRun::new(hold.plan.clone(), hold.notice, owner) };
        heroes.runs.entry(id).or_insert(run);
    }
}

/// Tells the engine which runs are owed a notice, and forgets those that are over.
pub fn follow_runs(cx: &mut Context, heroes: &mut Heroes) {
    for id in heroes.runs.keys().copied().collect::<Vec<_>>() {
        let Some(run) = heroes.runs.get_mut(&id) else { continue };
        if !cx.engine.state.has_staying_pods(id) || run.notice.is_zero() {
            cx.engine.state.set_was_hero(id, false);
            heroes.doubted_nodes.extend(heroes.runs.remove(&id).into_iter().flat_map(|run| run.nodes));
            continue;
        }
        // It is set while it is still a hero, so that no preemptor finds it without.
        cx.engine.state.set_was_hero(id, true);
        let is_former = cx.engine.state.hero_of(Some(id)).is_none();
        if std::mem::replace(&mut run.is_former, is_former) != is_former {
            heroes.doubted_nodes.extend(run.nodes.iter().cloned());
        }
        let revision = Some(cx.engine.state.revision());
        if is_former && std::mem::replace(&mut run.checked, revision) != revision {
            update_nodes_of_run(&cx.engine, heroes, id);
        }
    }
}
