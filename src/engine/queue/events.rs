//! Which refused gangs are worth another trial.

use std::sync::Arc;

use super::conditions::{QueueSignal, RequeueSignal};
use super::signals::SMALL_TREE;
use crate::engine::placement::pod_sets::{PodSets, selectors_of};
use crate::engine::state::cluster::{Cluster, NodeId};
use crate::engine::state::quota::QueueId;
use crate::engine::{Effort, Engine};
use crate::model::{GangId, Identity, IndexSet};

/// With more changes than this, trying every waiter is cheaper than asking which they help.
const WAKE_ALL_ABOVE: usize = 64;

/// What has happened since the waiters were last looked at.
#[derive(Clone, Default)]
pub struct ClusterEvents {
    /// Nodes that may have more room.
    pub freed: IndexSet<NodeId>,
    /// Whether anything happened that may help any gang with relations or topology.
    pub reshaped: bool,
    /// The first of the pods that came or went.
    pods: Vec<Arc<Identity>>,
}

impl ClusterEvents {
    pub fn note_pod(&mut self, identity: &Arc<Identity>) {
        if self.pods.len() <= WAKE_ALL_ABOVE && self.pods.last() != Some(identity) {
            self.pods.push(identity.clone());
        }
    }
}

impl Engine {
    /// The first gang that is worth a trial.
    pub(in crate::engine) fn next_in_line(&mut self, effort: &mut Effort) -> Option<GangId> {
        self.cluster.update_index();
        self.wake_for_quota();
        self.update_starving(effort);
        self.wake_for_room();
        self.wake_for_quota();
        self.first_requeued()
    }

    /// Shares are parts of what the heroes leave.
    pub(in crate::engine) fn settle_shares(&mut self) {
        let Cluster { in_service, capacity, .. } = &self.cluster;
        if self.hero_reservations.is_empty() {
            return self.quotas.settle_shares(in_service, capacity);
        }
        let left = self
            .hero_reservations
            .values()
            .fold(in_service.clone(), |left, reservation| left.beyond(&reservation.taken));
        self.quotas.settle_shares(&left, capacity);
    }

    fn wake_for_quota(&mut self) {
        self.settle_shares();
        while let Some(queue) = self.signals.with_candidates.pop() {
            self.wake_in(queue);
        }
        let mut moved = Vec::new();
        while let Some(queue) = self.quotas.take_touched() {
            self.wake_in(queue);
            let Some(top) = self.quotas.below_root(queue).last() else { continue };
            moved.push(if self.is_ordered_by_share(top) { top } else { queue });
        }
        while let Some(root) = self.signals.raise_borrowings(self.now) {
            let signal = RequeueSignal::Queue(root, QueueSignal::Borrowings);
            self.recheck(signal, |other| other == signal);
        }
        moved.sort_unstable();
        moved.dedup();
        for top in moved {
            if self.quotas.is_fair(top) {
                self.signals.set_share(self.quotas[top].root, top, self.quotas.weighted_share(top));
                let signal = RequeueSignal::Queue(self.quotas[top].root, QueueSignal::TopShare);
                self.recheck(signal, |other| other == signal);
            }
            for queue in self.quotas.subtree(top) {
                self.reorder(queue);
            }
        }
    }

    /// Looks at the signals of the queue and of its ancestors.
    fn wake_in(&mut self, queue: QueueId) {
        let root = self.quotas[queue].root;
        let matters = || self.quotas[root].size > SMALL_TREE || self.quotas[queue].borrows();
        if self.scheduling_queue.conditions.has_any(RequeueSignal::Queue(root, QueueSignal::Borrowings)) && matters() {
            self.signals.note_borrowing(root, self.quotas[root].size);
        }
        let mut next = Some(queue);
        while let Some(queue) = next {
            self.recheck(
                RequeueSignal::Queue(queue, QueueSignal::Changes),
                |signal| matches!(signal, RequeueSignal::Queue(other_queue, _) if other_queue == queue),
            );
            next = self.quotas[queue].parent;
        }
    }

    fn wake_for_room(&mut self) {
        if self.events.reshaped || !self.events.freed.is_empty() {
            self.signals.releases += 1;
            self.recheck(RequeueSignal::Releases, |signal| !matches!(signal, RequeueSignal::Queue(..)));
        }
        // Room beside a gang's pods makes their eviction worth more. Whoever waits for that also waits for `Nodes`.
        if self.scheduling_queue.conditions.has_any(RequeueSignal::Nodes) {
            for gang in self.events.freed.iter().flat_map(|&node| self.allocations.gangs_on(node)) {
                let listed = self.admitted_gangs.get(gang).and_then(|admitted_gang| admitted_gang.index_entries);
                if let Some(([queue, _], priority)) = listed {
                    self.signals.note_candidate(queue, true, priority);
                }
            }
        }
        self.wake_pod_sets();
        while let Some(sets_id) = self.pod_sets_table.woken.pop() {
            self.recheck(RequeueSignal::Room(sets_id), |signal| signal == RequeueSignal::Room(sets_id));
        }
    }

    fn wake_pod_sets(&mut self) {
        let ClusterEvents { freed, reshaped, pods } = std::mem::take(&mut self.events);
        if reshaped || !pods.is_empty() {
            let looks_for = |pod_sets: &PodSets| {
                let mut selectors = pod_sets.sets.iter().flat_map(|pod_set| selectors_of(&pod_set.shape));
                selectors.any(|selector| {
                    pods.len() > WAKE_ALL_ABOVE || pods.iter().any(|pod| self.namespaces.selects(selector, pod))
                })
            };
            // That helps no gang, but its pod sets and its reason are out of date.
            let is_newly_repelled = |pod_sets: &PodSets| {
                let is_repelled = |identity| !self.allocations.terms_against(identity, &self.namespaces).is_empty();
                !pod_sets.has_relations && pod_sets.sets.iter().any(|pod_set| is_repelled(&pod_set.identity))
            };
            self.pod_sets_table
                .wake_sensitive(|pod_sets| reshaped || looks_for(pod_sets) || is_newly_repelled(pod_sets));
        }
        if freed.is_empty() {
            return;
        }
        // A gang's own holds make a node roomier for it than the node looks.
        for (&gang, class) in
            self.admitted_gangs.holders.iter().filter_map(|gang| Some((gang, self.scheduling_queue.class_of(*gang)?)))
        {
            if self
                .admitted_gangs
                .holds(gang)
                .iter()
                .any(|&allocation| freed.contains(&self.allocations[allocation].node))
            {
                class
                    .assignments
                    .full
                    .iter()
                    .chain(&class.assignments.smallest)
                    .for_each(|assignment| self.pod_sets_table.wake(assignment.sets_id));
            }
        }
        self.cluster.update_index();
        let freed: Vec<_> =
            freed.into_iter().filter_map(|id| Some((&self.cluster[id], self.cluster.key(id)?))).collect();
        let Some(accelerators) = freed.iter().map(|(_, key)| key.level).max() else { return };
        self.pod_sets_table.wake_within(accelerators.into(), |pod_sets| {
            freed.len() > WAKE_ALL_ABOVE
                || pod_sets.sets.iter().any(|pod_set| {
                    freed.iter().any(|(node_info, _)| {
                        node_info.free.fits(&pod_set.load.request)
                            && node_info.node.as_ref().is_some_and(|node| pod_set.shape.rules.obstacle(node).is_none())
                    })
                })
        });
    }
}
