//! Which refused gangs are worth another trial.

use super::bypass::bypasses_waiting_gang;
use super::enqueue::is_ordered_by_share;
use super::{EquivalenceClass, OPEN, QueueSignal, RequeueSignal, SchedulingQueue};
use crate::engine::placement::{PodSet, PodSets, selectors_of};
use crate::engine::state::{ClusterEvents, NodeId, NodeInfo, Owner, QueueId, State, WAKE_ALL_ABOVE};
use crate::model::Amount;

impl SchedulingQueue {
    pub fn wake_for_quota(&mut self, state: &mut State) {
        state.settle_shares();
        while let Some(queue) = state.admitted.events.queues.pop() {
            self.wake_in(state, queue);
        }
        let mut moved = Vec::new();
        while let Some(queue) = state.quotas.take_touched() {
            self.wake_in(state, queue);
            let Some(top) = state.quotas.below_root(queue).last() else { continue };
            moved.push(if is_ordered_by_share(state, top) { top } else { queue });
        }
        moved.sort_unstable();
        moved.dedup();
        for top in moved {
            if state.quotas.is_fair(top) {
                self.signals.set_share(state.quotas[top].root, top, state.quotas.weighted_share(top));
                let signal = RequeueSignal::Queue(state.quotas[top].root, QueueSignal::TopShare);
                self.recheck(state, signal, |other| other == signal);
            }
            for queue in state.quotas.subtree(top) {
                self.reorder(state, queue);
            }
        }
    }

    /// Looks at the signals of the queue and of its ancestors.
    fn wake_in(&mut self, state: &mut State, queue: QueueId) {
        let root = state.quotas[queue].root;
        if self.conditions.has_any(QueueSignal::Borrowings.of(root)) && state.quotas[queue].borrows() {
            *self.signals.borrowings.entry(root).or_default() += 1;
        }
        let mut next = Some(queue);
        while let Some(queue) = next {
            self.recheck(
                state,
                QueueSignal::Changes.of(queue),
                |signal| matches!(signal, RequeueSignal::Queue(other_queue, _) if other_queue == queue),
            );
            next = state.quotas[queue].parent;
        }
    }

    pub fn wake_for_time(&mut self, state: &State) {
        self.recheck(state, RequeueSignal::Clock, |signal| signal == RequeueSignal::Clock);
    }

    /// The owner gathers other room or quota than before. Those who may pass it would never hear of what comes free
    /// there.
    pub fn wake_for_hold(&mut self, state: &State, owner: &Owner, root: QueueId) {
        let concerns_all = state.reservations.get(owner).is_some_and(|reservation| !reservation.rooms.is_empty());
        let is_deaf = |class: &EquivalenceClass| {
            (concerns_all || class.root == root)
                && (class.is_deaf_to_holds() || class.first() == owner.waiting_gang())
                && class.first().is_some_and(|gang| bypasses_waiting_gang(state, self, gang, owner))
        };
        let deaf: Vec<_> = self.classes.iter().filter(|(_, class)| is_deaf(class)).map(|(id, _)| id).collect();
        for class in deaf {
            self.send(class, [OPEN]);
        }
        self.signals.held_room += Amount::from(concerns_all);
        self.recheck(state, RequeueSignal::HeldRoom, |signal| signal == RequeueSignal::HeldRoom);
    }

    pub fn wake_for_room(&mut self, state: &mut State) {
        if state.events.reshaped || !state.events.freed.is_empty() {
            let is_on_held_node = |node: &NodeId| state.reservations.gathers_on(*node);
            self.signals.held_room += Amount::from(state.events.freed.iter().any(is_on_held_node));
            self.signals.releases += 1;
            self.recheck(state, RequeueSignal::Releases, |signal| !matches!(signal, RequeueSignal::Queue(..)));
        }
        // Room beside a gang's pods makes their eviction worth more. Whoever waits for that also waits for `Nodes`.
        if self.conditions.has_any(RequeueSignal::Nodes) {
            for gang in
                state.events.freed.iter().flat_map(|&node| state.allocations.on(node)).filter_map(|near| near.gang)
            {
                let listed = state.admitted.get(gang).and_then(|admitted_gang| admitted_gang.index_entries);
                if let Some(([queue, _], priority)) = listed {
                    state.admitted.events.note(queue, true, priority);
                }
            }
        }
        self.wake_pod_sets(state);
        while let Some(sets_id) = self.pod_sets.woken.pop() {
            self.recheck(state, RequeueSignal::Room(sets_id), |signal| signal == RequeueSignal::Room(sets_id));
        }
    }

    fn wake_pod_sets(&mut self, state: &mut State) {
        let ClusterEvents { freed, reshaped, pods } = std::mem::take(&mut state.events);
        if reshaped || !pods.is_empty() {
            let looks_for = |pod_sets: &PodSets| {
                let mut selectors = pod_sets.sets.iter().flat_map(|pod_set| selectors_of(&pod_set.shape));
                selectors.any(|selector| {
                    pods.len() > WAKE_ALL_ABOVE || pods.iter().any(|pod| state.namespaces.selects(selector, pod))
                })
            };
            // That helps no gang, but its pod sets and its reason are out of date.
            let is_newly_repelled = |pod_sets: &PodSets| {
                let is_repelled = |identity| !state.allocations.terms_against(identity, &state.namespaces).is_empty();
                !pod_sets.has_relations && pod_sets.sets.iter().any(|pod_set| is_repelled(&pod_set.identity))
            };
            self.pod_sets.wake_sensitive(|pod_sets| reshaped || looks_for(pod_sets) || is_newly_repelled(pod_sets));
        }
        if freed.is_empty() {
            return;
        }
        // A gang's own holds make a node roomier for it than the node looks.
        for gang in state.reservations.gangs() {
            if let Some(class) = self.class_of(gang)
                && state.allocations.each(state.reservations.slots(gang)).any(|slot| freed.contains(&slot.node))
            {
                for assignment in class.assignments.clone().all() {
                    self.pod_sets.wake(assignment.sets_id);
                }
            }
        }
        state.cluster.update_index();
        let freed: Vec<_> =
            freed.into_iter().filter_map(|id| Some((&state.cluster[id], state.cluster.key(id)?))).collect();
        let Some(accelerators) = freed.iter().map(|(_, key)| key.level).max() else { return };
        let suits = |pod_set: &PodSet, NodeInfo { free, node, .. }: &NodeInfo| {
            free.fits(&pod_set.load.request)
                && node.as_ref().is_some_and(|node| pod_set.shape.rules.filter(node).is_none())
        };
        let helps =
            |pod_set: &PodSet| freed.len() > WAKE_ALL_ABOVE || freed.iter().any(|(node, _)| suits(pod_set, node));
        self.pod_sets.wake_within(accelerators.into(), |pod_sets| pod_sets.sets.iter().any(helps));
    }
}
