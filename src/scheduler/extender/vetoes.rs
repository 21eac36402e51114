//! The answer to `preempt`. kube-scheduler chooses victims for one pod at a time, and knows nothing of gangs or quota.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Eviction;
use super::unmanaged::{kept_from, preempt_unmanaged_pods_for};
use crate::api::Pod;
use crate::cache::{Stage, admission_terms, readiness_of};
use crate::model::{GangId, Name, PodId};
use crate::scheduler::context::Context;
use crate::scheduler::gang::Admissions;
use crate::scheduler::hero::Heroes;

/// Such a pod has only its own node, which may not work without it.
const NODE_CRITICAL: &str = "system-node-critical";
/// kube-scheduler evicts in the background, and may ask for the next pod before the watch shows that.
const EVICTION_SHOWS_WITHIN: Duration = Duration::from_secs(10);

pub fn allow_for_unmanaged_pod(cx: &mut Context, pod: &Pod, choices: &[Eviction]) -> Vec<Eviction> {
    let kept = kept_from(cx, pod);
    let now = cx.now;
    cx.extender.forfeited.retain(|_, until| *until > now);
    let is_useful = |eviction: &&Eviction| !eviction.victims.is_empty() && kept.binary_search(&eviction.node).is_err();
    let is_critical = pod.template.priority_class == NODE_CRITICAL;
    choices.iter().filter(is_useful).filter(|eviction| is_critical || allows_eviction(cx, eviction)).cloned().collect()
}

/// Says whether no gang would be broken. Which of its choices kube-scheduler makes is not known, so all count as
/// made.
fn allows_eviction(cx: &mut Context, Eviction { node, victims, .. }: &Eviction) -> bool {
    let mut by_gang = BTreeMap::<GangId, BTreeSet<PodId>>::new();
    for (pod, entry) in cx.engine.state.members_on(node).filter_map(|pod| Some((pod, cx.cache.pod(pod)?))) {
        let is_member = entry.ours || entry.pod.template.group.is_some();
        match entry.gang.filter(|_| is_member && victims.contains(&entry.meta.uid)).zip(Some(entry.stage())) {
            Some((_, Stage::Binding)) => return false,
            Some((gang, Stage::Bound)) => drop(by_gang.entry(gang).or_default().insert(pod)),
            _ => {}
        }
    }
    let placed = |gang| cx.cache.gang(gang).map_or(0, |gang| gang.placed());
    by_gang.retain(|&gang, lost| lost.len() < placed(gang) as usize);
    let is_harmless = by_gang.iter().all(|(&gang, lost)| can_spare(cx, gang, lost));
    let lost = by_gang.into_values().flatten().filter(|_| is_harmless);
    cx.extender.forfeited.extend(lost.map(|pod| (pod, cx.now + EVICTION_SHOWS_WITHIN)));
    is_harmless
}

fn can_spare(cx: &Context, id: GangId, lost: &BTreeSet<PodId>) -> bool {
    let Some(gang) = cx.cache.gang(id) else { return true };
    let all = lost.iter().chain(cx.extender.forfeited.keys().filter(|pod| !lost.contains(pod)));
    let entries = all
        .filter_map(|&pod| cx.cache.pod(pod))
        .filter(|entry| entry.gang == Some(id) && entry.stage() == Stage::Bound);
    let roles: Vec<&Name> = entries.map(|entry| &entry.pod.template.role).collect();
    let terms = admission_terms(&cx.cache, gang, &readiness_of(&cx.cache, gang), false);
    roles.len() <= terms.surplus as usize
        && terms
            .role_surplus
            .iter()
            .all(|(role, &spare)| roles.iter().filter(|other| **other == role).count() <= spare as usize)
}

/// kube-scheduler would clear one node and leave the rest to chance, so Tutti evicts on all of them at once.
pub fn allow_for_gang(
    cx: &mut Context,
    admissions: &mut Admissions,
    heroes: &Heroes,
    gang: GangId,
    choices: &[Eviction],
) -> Vec<Eviction> {
    let victims = preempt_unmanaged_pods_for(cx, admissions, heroes, gang);
    let narrowed = choices.iter().map(|choice| {
        let there = victims.iter().filter_map(|&pod| cx.cache.pod(pod));
        let there = there
            .filter(|entry| entry.pod.node.as_ref() == Some(&choice.node) && choice.victims.contains(&entry.meta.uid));
        Eviction { victims: there.map(|entry| entry.meta.uid.clone()).collect(), ..choice.clone() }
    });
    narrowed.filter(|choice| !choice.victims.is_empty()).collect()
}
