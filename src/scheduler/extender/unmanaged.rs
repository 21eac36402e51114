//! A gang's room at the cost of unmanaged pods: kube-scheduler's pods that are in no gang and no queue.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::{Meta, ObjectKey, Pod};
use crate::model::{Code, EvictionCause, GangId, IndexSet, Name, PodId, Time};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Alarm, Cause, LossCause, Scheduler};

/// A search looks at every pod, so there are few of them.
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SEARCHES_PER_SWEEP: usize = 4;
const LOOKS_PER_SWEEP: usize = 64;
const MAX_KEPT_OUT: usize = 10_000;

#[derive(Default)]
pub struct UnmanagedPreemption {
    /// The waiting gangs that kube-scheduler has wanted to preempt for, or that have no pods for it to see. They take
    /// turns.
    preemptors: IndexSet<GangId>,
    /// So many of them have not been looked at since the engine's revision was `revision`.
    unseen: usize,
    revision: u64,
    next_sweep: Time,
    searches_left: usize,
    /// The gangs for which pods were evicted, until they have used that room.
    clearances: BTreeSet<GangId>,
    /// The unmanaged pods that were refused such room.
    kept_out: BTreeMap<ObjectKey, Meta>,
}

impl Scheduler {
    /// kube-scheduler wants to preempt for the gang. It gives the victims, if that can be done at once.
    pub(super) fn preempt_unmanaged_pods_for(&mut self, gang: GangId) -> Vec<PodId> {
        if !self.add_preemptor(gang) {
            return Vec::new();
        }
        self.renew_searches();
        self.evict_unmanaged_pods(gang)
    }

    pub(super) fn add_preemptor(&mut self, gang: GangId) -> bool {
        let is_new = self.extender.preemption.preemptors.insert(gang);
        self.extender.preemption.unseen += usize::from(is_new);
        is_new
    }

    fn renew_searches(&mut self) -> bool {
        let clearing = &mut self.extender.preemption;
        let is_due = self.now >= clearing.next_sweep;
        if is_due {
            clearing.next_sweep = self.now + SWEEP_EVERY;
            clearing.searches_left = SEARCHES_PER_SWEEP;
        }
        is_due
    }

    /// Gives some preemptors another try, if the cluster has changed since their last.
    pub(super) fn sweep_preemptors(&mut self) {
        let clearing = &mut self.extender.preemption;
        if std::mem::replace(&mut clearing.revision, self.engine.revision()) != self.engine.revision() {
            clearing.unseen = clearing.preemptors.len();
        }
        if self.extender.preemption.unseen > 0 && self.renew_searches() {
            let lowest = self.cache.unmanaged_pods_below(i32::MAX).map(|(.., priority)| priority).min();
            let outranks = |gang| {
                self.cache.gang(gang).zip(lowest).is_some_and(|(gang, lowest)| self.cache.pod_priority(gang) > lowest)
            };
            let mut preemptors: Vec<_> = std::mem::take(&mut self.extender.preemption.preemptors)
                .into_iter()
                .map(|gang| (gang, outranks(gang)))
                .collect();
            preemptors.retain(|&(gang, _)| {
                self.cache.gang(gang).is_some_and(|gang| gang.unbound() > 0 || self.cache.is_planned(gang))
            });
            let mut seen = 0;
            let mut looks = 0;
            while let Some(&(gang, has_candidates)) =
                preemptors.get(seen).filter(|_| looks < LOOKS_PER_SWEEP && self.extender.preemption.searches_left > 0)
            {
                if has_candidates {
                    self.evict_unmanaged_pods(gang);
                }
                seen += 1;
                looks += usize::from(has_candidates);
            }
            preemptors.rotate_left(seen);
            let clearing = &mut self.extender.preemption;
            clearing.unseen = clearing.unseen.min(preemptors.len()).saturating_sub(seen);
            clearing.preemptors = preemptors.into_iter().map(|(gang, _)| gang).collect();
        }
        let clearing = &self.extender.preemption;
        if clearing.unseen > 0 {
            self.timers.set(Alarm::Sweep, Some(clearing.next_sweep));
        }
    }

    /// Evicts unmanaged pods of lower priority, if the whole gang then starts. It gives them.
    fn evict_unmanaged_pods(&mut self, id: GangId) -> Vec<PodId> {
        let is_allowed = self.cache.gang(id).is_some_and(|gang| self.cache.preempts_unmanaged_pods(gang))
            && self.lifecycles.get(id).is_some_and(|lifecycle| lifecycle.may_preempt())
            && !self.stopping
            && self.extender.preemption.searches_left > 0;
        let lacks_only_a_place =
            is_allowed && self.reason_of(id).is_some_and(|reason| reason.code >= Code::SearchLimit);
        let Some(gang) = self.cache.gang(id).filter(|_| lacks_only_a_place) else { return Vec::new() };
        let priority = self.cache.pod_priority(gang);
        let taker = gang.key.clone();
        self.extender.preemption.searches_left -= 1;
        let candidates = self.candidates(priority);
        if !candidates.is_empty()
            && self.engine.request_of(id).is_some_and(|request| request.basis == crate::model::Basis::Guess)
        {
            self.resume_to_confirm(id, u32::MAX);
            return Vec::new();
        }
        let Some(victims) = self.engine.clear_room(id, &candidates) else { return Vec::new() };
        self.note_clearance(id);
        self.cache.mark_dirty(id);
        for &pod in &victims {
            self.count_loss(None, Some(&[pod]), LossCause::Preempted);
            let Some(name) = self.cache.pod(pod).map(|entry| taker.as_seen_from(&entry.meta.key.namespace)) else {
                continue;
            };
            let message =
                format!("Preempted by {name}, whose pods have priority {priority}, and which can now start whole.");
            self.evict_singly(pod, Cause { kind: EvictionCause::Preempted, message });
        }
        victims
    }

    /// By node. Those with the lowest priorities and the fewest pods come first.
    fn candidates(&self, below: i32) -> Vec<Vec<PodId>> {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (pod, entry, priority) in self.cache.unmanaged_pods_below(below) {
            by_node.entry(&entry.pod.node).or_default().push((priority, Reverse(entry.pod.started), pod));
        }
        let mut nodes: Vec<_> = by_node.into_values().collect();
        for pods in nodes.iter_mut() {
            pods.sort_unstable();
        }
        nodes.sort_by_key(|pods| (pods.last().map(|pod| pod.0), pods.len()));
        nodes.into_iter().map(|pods| pods.into_iter().map(|(.., pod)| pod).collect()).collect()
    }

    pub(in crate::scheduler) fn note_clearance(&mut self, gang: GangId) {
        self.extender.preemption.clearances.extend(self.config.is_extender.then_some(gang));
    }

    /// The gang has used its room or lost it, so the unmanaged pods that were kept out of it are woken.
    pub(in crate::scheduler) fn end_clearance(&mut self, gang: GangId) {
        if !self.extender.preemption.clearances.remove(&gang) {
            return;
        }
        for meta in std::mem::take(&mut self.extender.preemption.kept_out).into_values() {
            if let Some((pod, _)) = self.cache.find_pod(&meta).filter(|(_, entry)| entry.pod.node.is_none()) {
                self.ensure(WriteTarget::UnschedulablePod(pod), DesiredState::Wake);
            }
        }
    }

    /// The nodes, in order, where the pod would take room that evictions have cleared for a gang. Otherwise a victim's
    /// replacement would move straight back in.
    pub(super) fn kept_from(&self, pod: &Pod) -> Vec<Name> {
        let yields = |gang: &GangId| self.cache.gang(*gang).is_some_and(|gang| !self.cache.outranks(pod, gang));
        let gangs = self.extender.preemption.clearances.iter().copied().filter(yields);
        let nodes = gangs.flat_map(|gang| self.engine.nodes_of(gang)).collect::<BTreeSet<_>>().into_iter();
        nodes.filter(|node| !self.engine.has_room(node, &pod.template.shape.footprint)).cloned().collect()
    }

    pub(super) fn keep_out(&mut self, meta: &Meta, pod: &Pod) -> Vec<Name> {
        let nodes = self.kept_from(pod);
        if !nodes.is_empty() && self.extender.preemption.kept_out.len() < MAX_KEPT_OUT {
            self.extender.preemption.kept_out.insert(meta.key.clone(), meta.clone());
        }
        nodes
    }
}
