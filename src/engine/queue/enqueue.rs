//! Gangs joining and leaving the line.

use std::cmp::Reverse;

use super::bypass::bypassable_reservations;
use super::flavors::{assigned_flavors_of, flavor_assignments, release_assignments};
use super::{EquivalenceKey, FlavorAssignments, OPEN, PendingGang, QueueRank, SchedulingQueue};
use crate::engine::placement::{PodSets, selectors_of};
use crate::engine::state::{QueueId, State, Sum, narrow};
use crate::model::{GangId, GangRequest, HeroRole, Member, QueueOrder, Urgency};

impl SchedulingQueue {
    pub fn enqueue(&mut self, state: &mut State, gang: GangId, request: GangRequest) {
        self.keeping_patience(gang, |pending| {
            pending.dequeue(state, gang);
            pending.add(state, gang, request);
        });
    }

    /// A gang that is alone in its equivalence class gets a new one, and must not begin to wait all over again.
    fn keeping_patience(&mut self, gang: GangId, rejoin: impl FnOnce(&mut SchedulingQueue)) {
        let class = self.class_of(gang).filter(|_| self.is_first_of_class(gang));
        let kept =
            class.map(|class| (class.key.urgency, class.postponed, class.may_preempt_since, class.patient_until));
        rejoin(self);
        let id = self.get(gang).filter(|_| self.is_first_of_class(gang)).map(|waiting| waiting.class);
        if let Some(((urgency, postponed, since, until), id)) = kept.zip(id)
            && self.classes[id].key.urgency == urgency
        {
            (self.classes[id].postponed, self.classes[id].may_preempt_since) = (postponed, since);
            self.set_patient_until(id, until);
        }
    }

    fn add(&mut self, state: &mut State, gang: GangId, request: GangRequest) {
        let Some((key, members)) = self.equivalence_key_of(state, gang, &request) else { return };
        let queue = key.queue;
        let class = match self.find_class(&key) {
            Some(class) => {
                self.pod_sets.release(key.sets_id);
                class
            }
            None => {
                let assignments = flavor_assignments(state, self, &key);
                let queue_rank = queue_rank(state, queue, &assignments, rank_of_queue(state, queue));
                self.open_class(key, state.quotas[queue].root, assignments, queue_rank)
            }
        };
        let nominated = if state.awaits_victims(gang) { state.held_quota(gang) } else { Sum::default() };
        state.quotas.want(queue, &self.classes[class].assignments.wants, 1);
        state.quotas.want(queue, &nominated, -1);
        let is_strict = state.quotas[queue].spec.order.unwrap_or(self.order) == QueueOrder::Strict
            && request.hero_role.hero().is_none()
            && request.borrows
            && !state.reservations.is_firm(gang);
        note_pending_hero(state, gang, &request.hero_role, true);
        request.account.into_iter().for_each(|account| self.open_account(state, account));
        self.join(gang, request, members, nominated, class, is_strict);
    }

    /// The key's pod sets must be released.
    pub fn equivalence_key_of(
        &mut self,
        state: &mut State,
        gang: GangId,
        request: &GangRequest,
    ) -> Option<(EquivalenceKey, Vec<Vec<usize>>)> {
        let queue = state.quotas.find_or_add(&request.queue)?;
        let (mut pod_sets, members) = PodSets::new(request, &mut state.catalog, &state.allocations, &state.namespaces);
        let has_own_room =
            state.holds(gang) > 0 || state.reservations.has_warned(gang) || state.reservations.is_firm(gang);
        pod_sets.owner = (pod_sets.has_relations || has_own_room).then_some(gang);
        if pod_sets.sets.iter().any(|pod_set| selectors_of(&pod_set.shape).next().is_some()) {
            state.allocations.index_labels();
        }
        let urgency = if state.awaits_victims(gang) { Urgency::Repair } else { request.rank.urgency };
        let key = EquivalenceKey {
            queue,
            urgency,
            hero_role: request.hero_role.clone(),
            is_initial_admission: urgency == Urgency::Normal
                && !request.rank.elastic
                && request.hero_role == HeroRole::Ordinary,
            is_preemptible: request.backfill.preemptible,
            preempts: request.preempts,
            borrows: request.borrows,
            least: request.least.filter(|&least| pod_sets.batches.len() == 1 && (1..pod_sets.pods()).contains(&least)),
            assigned_flavors: assigned_flavors_of(state, gang, queue),
            sets_id: self.pod_sets.acquire(pod_sets),
        };
        Some((key, members))
    }

    pub fn dequeue(&mut self, state: &mut State, gang: GangId) -> Option<PendingGang> {
        let class = self.class_of(gang)?;
        state.quotas.want(class.key.queue, &class.assignments.wants, -1);
        state.quotas.want(class.key.queue, &self.get(gang)?.nominated, 1);
        let (waiting, closed) = self.leave(gang)?;
        note_pending_hero(state, gang, &waiting.request.hero_role, false);
        if let Some(class) = closed {
            release_assignments(self, &class.assignments);
            self.pod_sets.release(class.key.sets_id);
        }
        Some(waiting)
    }

    pub fn drop_nomination(&mut self, state: &mut State, gang: GangId) {
        if state.awaits_victims(gang) {
            state.give_up_holds(gang);
            self.requeue(state, gang);
        }
    }

    /// Asks a question about the flavor assignments of a request that is not in line.
    pub fn with_assignments<T>(
        &mut self,
        state: &mut State,
        gang: GangId,
        request: &GangRequest,
        ask: impl FnOnce(&mut State, &mut SchedulingQueue, QueueId, &FlavorAssignments) -> T,
    ) -> Option<T> {
        let (key, _) = self.equivalence_key_of(state, gang, request)?;
        let assignments = flavor_assignments(state, self, &key);
        let answer = ask(state, self, key.queue, &assignments);
        release_assignments(self, &assignments);
        self.pod_sets.release(key.sets_id);
        Some(answer)
    }

    /// Makes the gang's equivalence key again, after a change to its holds or to the pods around it.
    pub fn requeue(&mut self, state: &mut State, gang: GangId) {
        // Equal pod sets keep their id. A new one would have a starving gang's hold chosen again, which gives the gang
        // another turn, and so on without end.
        let Some(class) = self.class_of(gang) else { return };
        let sets_id = self.pod_sets.share(class.key.sets_id);
        self.keeping_patience(gang, |pending| {
            if let Some(waiting) = pending.dequeue(state, gang) {
                pending.add(state, gang, waiting.request);
            }
        });
        self.pod_sets.release(sets_id);
    }

    /// Requeues the gang if other pods' anti-affinity may sort its members differently by now.
    pub fn refresh_pod_sets(&mut self, state: &mut State, gang: GangId) {
        let Some(PendingGang { request, class, .. }) = self.get(gang) else { return };
        let is_repelled =
            |member: &Member| !state.allocations.terms_against(&member.identity, &state.namespaces).is_empty();
        let pod_sets = self.pod_sets.pod_sets(self.classes[*class].key.sets_id);
        if pod_sets.has_relations || request.members.iter().any(is_repelled) {
            self.requeue(state, gang);
        }
    }

    /// Moves the queue's equivalence classes to the places that its use now gives them.
    pub fn reorder(&mut self, state: &State, queue: QueueId) {
        let first = self.classes_of(queue).next();
        if !first.is_some_and(|id| self.classes[id].assignments.can_borrow) {
            return;
        }
        let of_queue = rank_of_queue(state, queue);
        for id in self.classes_of(queue).collect::<Vec<_>>() {
            let class = &self.classes[id];
            let rank = queue_rank(state, queue, &class.assignments, of_queue.clone());
            let risen = class.first().filter(|_| rank < class.queue_rank);
            self.set_queue_rank(id, rank);
            // It may outrank a starving gang now, and its requeue conditions don't see what is reserved for that.
            let is_deaf = self.classes[id].is_deaf_to_holds();
            if is_deaf && risen.is_some_and(|gang| !bypassable_reservations(state, self, gang).is_empty()) {
                self.send(id, [OPEN]);
            }
        }
    }
}

fn note_pending_hero(state: &mut State, gang: GangId, hero_role: &HeroRole, waits: bool) {
    if let Some(group) = hero_role.policy().and_then(|policy| state.heroes.get_mut(policy)) {
        if waits {
            group.waiting.insert(gang)
        } else {
            group.waiting.remove(&gang)
        };
        group.has_changed = true;
    }
}

pub fn is_ordered_by_share(state: &State, queue: QueueId) -> bool {
    state.quotas[queue].is_shared() || state.quotas.is_fair(queue)
}

fn rank_of_queue(state: &State, queue: QueueId) -> QueueRank {
    let path = state.quotas.below_root(queue).filter(|_| is_ordered_by_share(state, queue));
    let mut queue_rank = QueueRank {
        height: 0,
        priority: Reverse(state.quotas[queue].spec.priority),
        shares: path.map(|ancestor| narrow(state.quotas.weighted_share(ancestor))).collect(),
    };
    queue_rank.shares.reverse();
    queue_rank
}

fn queue_rank(state: &State, queue: QueueId, assignments: &FlavorAssignments, of_queue: QueueRank) -> QueueRank {
    let height =
        assignments.full.iter().map(|assignment| state.quotas.height(queue, &assignment.total)).min().unwrap_or(0);
    QueueRank { height: if is_ordered_by_share(state, queue) { height.min(1) } else { height }, ..of_queue }
}
