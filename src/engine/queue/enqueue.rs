//! Gangs joining and leaving the line.

use std::cmp::Reverse;

use super::conditions::OPEN;
use super::flavors::FlavorAssignments;
use super::{EquivalenceKey, PendingGang, QueueRank};
use crate::engine::Engine;
use crate::engine::placement::pod_sets::{PodSets, selectors_of};
use crate::engine::state::free_index::narrow;
use crate::engine::state::quota::{QueueId, Sum};
use crate::model::{GangId, GangRequest, HeroRole, QueueOrder, Urgency};

impl Engine {
    /// Puts the gang in line, in place of what it asked for before. It must have the members that it says are missing,
    /// and its queue must exist.
    pub fn submit(&mut self, gang: GangId, request: GangRequest) {
        self.enqueue(gang, request);
        self.revision += 1;
    }

    pub fn withdraw(&mut self, gang: GangId) {
        self.revision += u64::from(self.dequeue(gang).is_some());
        self.drop_nomination(gang);
        self.end_starving(gang);
    }

    pub(in crate::engine) fn enqueue(&mut self, gang: GangId, request: GangRequest) {
        self.dequeue(gang);
        let Some((key, members)) = self.equivalence_key_of(gang, &request) else { return };
        let queue = key.queue;
        let class = match self.scheduling_queue.find_class(&key) {
            Some(class) => {
                self.pod_sets_table.release(key.sets_id);
                class
            }
            None => {
                let assignments = self.flavor_assignments(&key);
                let queue_rank = self.queue_rank(queue, &assignments, self.rank_of_queue(queue));
                self.scheduling_queue.open_class(key, self.quotas[queue].root, assignments, queue_rank)
            }
        };
        let mut nominated = Sum::default();
        let allocations = self.admitted_gangs.holds(gang).iter().filter(|_| self.awaits_victims(gang));
        allocations
            .filter_map(|&allocation| self.allocations[allocation].charge.as_ref())
            .for_each(|charge| nominated.add(&charge.sum, 1));
        self.quotas.want(queue, &self.scheduling_queue.classes[class].assignments.wants, 1);
        self.quotas.want(queue, &nominated, -1);
        let is_strict = self.quotas[queue].spec.order.unwrap_or(self.order) == QueueOrder::Strict
            && request.hero_role.hero().is_none();
        self.note_pending_hero(gang, &request.hero_role, true);
        self.scheduling_queue.join(gang, request, members, nominated, class, is_strict);
    }

    /// The key's pod sets must be released.
    pub(in crate::engine) fn equivalence_key_of(
        &mut self,
        gang: GangId,
        request: &GangRequest,
    ) -> Option<(EquivalenceKey, Vec<Vec<usize>>)> {
        let queue = self.quotas.find_or_add(&request.queue)?;
        let (mut pod_sets, members) = PodSets::new(request, &mut self.catalog, &self.allocations, &self.namespaces);
        pod_sets.owner = (pod_sets.has_relations || self.holds(gang) > 0).then_some(gang);
        if pod_sets.sets.iter().any(|pod_set| selectors_of(&pod_set.shape).next().is_some()) {
            self.allocations.index_labels();
        }
        let urgency =
            if self.admitted_gangs.nominated.contains(&gang) { Urgency::Repair } else { request.rank.urgency };
        let key = EquivalenceKey {
            queue,
            urgency,
            hero_role: request.hero_role.clone(),
            is_initial_admission: urgency == Urgency::Normal
                && !request.rank.elastic
                && request.hero_role == HeroRole::Ordinary,
            is_preemptible: request.backfill.preemptible,
            preempts: request.preempts,
            least: request.least.filter(|&least| pod_sets.batches.len() == 1 && (1..pod_sets.pods()).contains(&least)),
            assigned_flavors: self.assigned_flavors(gang, queue),
            sets_id: self.pod_sets_table.acquire(pod_sets),
        };
        Some((key, members))
    }

    pub(in crate::engine) fn dequeue(&mut self, gang: GangId) -> Option<PendingGang> {
        let class = self.scheduling_queue.class_of(gang)?;
        self.quotas.want(class.key.queue, &class.assignments.wants, -1);
        self.quotas.want(class.key.queue, &self.scheduling_queue.get(gang)?.nominated, 1);
        let (waiting, closed) = self.scheduling_queue.leave(gang)?;
        self.note_pending_hero(gang, &waiting.request.hero_role, false);
        if let Some(class) = closed {
            self.release_assignments(&class.assignments);
            self.pod_sets_table.release(class.key.sets_id);
        }
        Some(waiting)
    }

    /// Makes the gang's equivalence key again, after a change to its holds or to the pods around it.
    pub(in crate::engine) fn requeue(&mut self, gang: GangId) {
        // Equal pod sets keep their id. A new one would have a starving gang's hold chosen again, which gives the gang
        // another turn, and so on without end.
        let sets_id = self
            .scheduling_queue
            .class_of(gang)
            .map(|class| class.key.sets_id)
            .map(|sets_id| self.pod_sets_table.share(sets_id));
        if let Some(waiting) = self.dequeue(gang) {
            self.enqueue(gang, waiting.request);
        }
        if let Some(sets_id) = sets_id {
            self.pod_sets_table.release(sets_id);
        }
    }

    /// Whether other pods' anti-affinity may sort the gang's members differently by now.
    pub(in crate::engine) fn are_pod_sets_outdated(&self, gang: GangId) -> bool {
        self.scheduling_queue.get(gang).is_some_and(|PendingGang { request, class, .. }| {
            let is_repelled = |identity| !self.allocations.terms_against(identity, &self.namespaces).is_empty();
            self.pod_sets_table.pod_sets(self.scheduling_queue.classes[*class].key.sets_id).has_relations
                || request.members.iter().any(|member| is_repelled(&member.identity))
        })
    }

    pub(in crate::engine) fn is_ordered_by_share(&self, queue: QueueId) -> bool {
        self.quotas[queue].is_shared() || self.quotas.is_fair(queue)
    }

    fn rank_of_queue(&self, queue: QueueId) -> QueueRank {
        let path = self.quotas.below_root(queue).filter(|_| self.is_ordered_by_share(queue));
        let mut queue_rank = QueueRank {
            height: 0,
            priority: Reverse(self.quotas[queue].spec.priority),
            shares: path.map(|ancestor| narrow(self.quotas.weighted_share(ancestor))).collect(),
        };
        queue_rank.shares.reverse();
        queue_rank
    }

    fn queue_rank(&self, queue: QueueId, assignments: &FlavorAssignments, of_queue: QueueRank) -> QueueRank {
        let height =
            assignments.full.iter().map(|assignment| self.quotas.height(queue, &assignment.total)).min().unwrap_or(0);
        QueueRank { height: if self.is_ordered_by_share(queue) { height.min(1) } else { height }, ..of_queue }
    }

    /// Moves the queue's equivalence classes to the places that its use now gives them.
    pub(in crate::engine) fn reorder(&mut self, queue: QueueId) {
        if !self
            .scheduling_queue
            .classes_of(queue)
            .next()
            .is_some_and(|class| self.scheduling_queue.classes[class].assignments.can_borrow)
        {
            return;
        }
        let of_queue = self.rank_of_queue(queue);
        for class in self.scheduling_queue.classes_of(queue).collect::<Vec<_>>() {
            let queue_rank =
                self.queue_rank(queue, &self.scheduling_queue.classes[class].assignments, of_queue.clone());
            let has_risen = queue_rank < self.scheduling_queue.classes[class].queue_rank;
            self.scheduling_queue.set_queue_rank(class, queue_rank);
            // It may outrank a starving gang now, and its requeue conditions don't see what is reserved for that.
            if has_risen
                && self.scheduling_queue.classes[class]
                    .first()
                    .is_some_and(|gang| !self.bypassable_reservations(gang).is_empty())
            {
                self.scheduling_queue.send(class, [OPEN]);
            }
        }
    }
}
