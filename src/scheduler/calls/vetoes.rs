//! The answer to `preempt`. kube-scheduler chooses victims for one pod at a time, and knows nothing of gangs or quota.

use std::collections::{BTreeMap, BTreeSet};

use super::Eviction;
use crate::api::Pod;
use crate::cache::{PodEntry, Stage};
use crate::model::{Code, GangId, Name, PodId};
use crate::scheduler::{Cause, Scheduler};

/// Such a pod has only its own node, which may not work without it.
const NODE_CRITICAL: &str = "system-node-critical";

impl Scheduler {
    pub(super) fn allow_for_stranger(&self, pod: &Pod, choices: &[Eviction]) -> Vec<Eviction> {
        let kept = self.kept_from(pod);
        let is_harmless = |own: &Eviction| pod.template.priority_class == NODE_CRITICAL || !self.breaks_a_gang(own);
        let is_useful = |own: &Eviction| !own.victims.is_empty() && kept.binary_search(&own.node).is_err();
        choices.iter().filter(|own| is_useful(own) && is_harmless(own)).cloned().collect()
    }

    fn breaks_a_gang(&self, Eviction { node, victims, .. }: &Eviction) -> bool {
        let mut by_gang = BTreeMap::<GangId, Vec<&PodEntry>>::new();
        for entry in self.engine.members_on(node).filter_map(|pod| self.cache.pod(pod)) {
            let is_member = entry.ours || entry.pod.template.group.is_some();
            if is_member && entry.stage() != Stage::Leaving && victims.contains(&entry.meta.uid) {
                entry.gang.into_iter().for_each(|gang| by_gang.entry(gang).or_default().push(entry));
            }
        }
        by_gang.into_iter().filter_map(|(id, lost)| Some((self.cache.gang(id)?, lost))).any(|(gang, lost)| {
            let terms = self.cache.tenancy(gang, &self.cache.standing(gang), false);
            let of_role = |role: &Name| lost.iter().filter(|own| own.pod.template.role == *role).count();
            let can_spare = lost.len() <= terms.surplus as usize
                && terms.role_surplus.iter().all(|(role, &spare)| of_role(role) <= spare as usize);
            let goes_whole = lost.len() == gang.tally.sum(&[Stage::Binding, Stage::Bound]) as usize;
            lost.iter().any(|own| own.stage() == Stage::Binding) || !(can_spare || goes_whole)
        })
    }

    /// kube-scheduler would clear one node and leave the rest to chance, so Tutti evicts on all of them at once.
    pub(super) fn allow_for_gang(&mut self, gang: GangId, choices: &[Eviction]) -> Vec<Eviction> {
        let victims = self.evict_strangers(gang, choices);
        let narrowed = choices.iter().map(|choice| {
            let there = victims.iter().filter_map(|&pod| self.cache.pod(pod));
            let there = there
                .filter(|own| own.pod.node.as_ref() == Some(&choice.node) && choice.victims.contains(&own.meta.uid));
            Eviction { victims: there.map(|own| own.meta.uid.clone()).collect(), ..choice.clone() }
        });
        narrowed.filter(|choice| !choice.victims.is_empty()).collect()
    }

    /// Evicts pods of lower priority that are in no gang and no queue, if the whole gang then starts. It gives them.
    pub(super) fn evict_strangers(&mut self, id: GangId, choices: &[Eviction]) -> Vec<PodId> {
        let revisions = self.revisions(id);
        let is_news =
            self.desk.muster(id).is_some_and(|own| own.tried_to_preempt.replace(revisions) != Some(revisions));
        let is_allowed = self.config.preemption.enable
            && !self.stopping
            && self.lives.get(id).is_some_and(|life| life.may_preempt());
        if !(is_news && is_allowed) || !self.reason_of(id).is_some_and(|reason| reason.code >= Code::SearchLimit) {
            return Vec::new();
        }
        let Some(gang) = self.cache.gang(id) else { return Vec::new() };
        let (priority, name) = (self.cache.pod_priority(gang), gang.key.to_string());
        let prey = self.prey(priority, choices);
        let Some(victims) = self.engine.clear_room(id, &prey) else { return Vec::new() };
        self.note_clearance(id);
        self.cache.touch(id);
        let message =
            format!("Preempted by {name}, whose pods have priority {priority}, and which can now start whole.");
        for &pod in &victims {
            self.evict_singly(pod, Cause { label: Cause::PREEMPTED, message: message.clone() });
        }
        victims
    }

    /// By node. First come the nodes whose victims break no budget, and then those of the lowest priorities.
    fn prey(&self, below: i32, choices: &[Eviction]) -> Vec<Vec<PodId>> {
        let mut by_node = BTreeMap::<&Name, Vec<_>>::new();
        for (pod, entry, priority) in self.cache.strangers_below(below) {
            let newest_first = std::cmp::Reverse(entry.pod.started);
            entry.pod.node.iter().for_each(|node| by_node.entry(node).or_default().push((priority, newest_first, pod)));
        }
        let broken: BTreeMap<&Name, i64> = choices.iter().map(|own| (&own.node, own.broken_budgets)).collect();
        let mut nodes: Vec<_> = by_node.into_iter().collect();
        nodes.iter_mut().for_each(|(_, pods)| pods.sort_unstable());
        nodes.sort_by_key(|(node, pods)| {
            let broken = broken.get(node).copied();
            (broken.unwrap_or(0), pods.last().map(|own| own.0), broken.is_none(), pods.len())
        });
        nodes.into_iter().map(|(_, pods)| pods.into_iter().map(|(.., pod)| pod).collect()).collect()
    }

    pub(in crate::scheduler) fn note_clearance(&mut self, gang: GangId) {
        self.desk.clearances.extend(self.config.is_extender.then_some(gang));
    }

    /// The nodes, in order, where the pod would take room that evictions have cleared for a gang. Otherwise a victim's
    /// replacement would move straight back in.
    pub(super) fn kept_from(&self, pod: &Pod) -> Vec<Name> {
        let yields = |gang: &GangId| self.cache.gang(*gang).is_some_and(|gang| !self.cache.outranks(pod, gang));
        let nodes = self.desk.clearances.iter().copied().filter(yields).flat_map(|gang| self.engine.nodes_of(gang));
        let nodes = nodes.collect::<BTreeSet<_>>().into_iter();
        nodes.filter(|node| !self.engine.has_room(node, &pod.template.shape.footprint)).cloned().collect()
    }
}
