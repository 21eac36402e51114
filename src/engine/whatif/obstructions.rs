//! Who has the quota or the room that a gang lacks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::engine::Engine;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::allocations::{Allocation, AllocationId};
use crate::engine::state::amounts::Room;
use crate::engine::state::quota::QueueId;
use crate::model::{GangId, IndexMap, PodId, Resources, Time};

pub struct Obstruction {
    pub gang: Option<GangId>,
    /// Set for a pod that is in no gang.
    pub pod: Option<PodId>,
    /// Those that are in the way, and what they take.
    pub pods: u32,
    pub resources: Resources,
    /// As it declares it.
    pub end: Option<Time>,
    pub is_shutting_down: bool,
}

impl Engine {
    /// Those that end soonest come first, and then the largest.
    pub fn obstructions(&mut self, gang: GangId) -> Vec<Obstruction> {
        let Some((queue, assignments)) =
            self.scheduling_queue.class_of(gang).map(|class| (class.key.queue, class.assignments.clone()))
        else {
            return Vec::new();
        };
        let mut allocations = BTreeSet::new();
        let reservations = self.reservations.owners();
        let mut tx = self.begin();
        tx.open(&reservations);
        for assignment in assignments.least() {
            if tx.rules_out(queue, assignment).is_none() {
                allocations.extend(tx.allocations_with_its_quota(queue, assignment));
                allocations.extend(tx.allocations_in_its_room(assignment));
            }
        }
        drop(tx);
        let mut owners = IndexMap::<_, (u32, u32, Room)>::default();
        for allocated in allocations
            .into_iter()
            .map(|allocation| &self.allocations[allocation])
            .filter(|allocation| allocation.gang != Some(gang))
        {
            let (pods, leaving, room) =
                owners.entry((allocated.gang, allocated.pod.filter(|_| allocated.gang.is_none()))).or_default();
            *pods += 1;
            *leaving += u32::from(allocated.leaves_by.is_some());
            room.add(&allocated.load.request, 1);
        }
        let describe = |((gang, pod), (pods, leaving, room)): ((Option<GangId>, _), (u32, u32, Room))| {
            let end = gang.and_then(|gang| self.end_of(gang));
            Obstruction {
                gang,
                pod,
                pods,
                resources: self.catalog.resources(&room),
                end,
                is_shutting_down: leaving == pods,
            }
        };
        let mut all: Vec<Obstruction> = owners.into_iter().map(describe).collect();
        all.sort_by_key(|obstruction| {
            (
                !obstruction.is_shutting_down,
                obstruction.end.is_none(),
                obstruction.end,
                Reverse((self.catalog.accelerators.count(&obstruction.resources), obstruction.pods)),
            )
        });
        all
    }

    /// The starving gangs for which room or quota is saved up that this one may not use.
    pub fn starving_gangs_before(&self, gang: GangId) -> Vec<GangId> {
        let bypassable = self.bypassable_reservations(gang);
        let holds =
            self.scheduling_queue.class_of(gang).into_iter().flat_map(|class| self.reservations.binding(class.root));
        holds
            .filter(|(owner, _)| !bypassable.contains(owner))
            .filter_map(|(owner, _)| self.starving_gang_of(owner))
            .collect()
    }

    fn allocations_with_its_quota(&self, queue: QueueId, assignment: &FlavorAssignment) -> Vec<AllocationId> {
        let shortages: Vec<_> = self.quotas.shortages(queue, &assignment.total).collect();
        let counts = |allocation: &Allocation| {
            allocation.charge.as_ref().is_some_and(|charge| {
                let is_below = |at| self.quotas.path(charge.queue).any(|ancestor| ancestor == at);
                shortages.iter().any(|shortage| {
                    charge.sum.get(shortage.pair) + charge.waived.get(shortage.pair) > 0 && is_below(shortage.at)
                })
            })
        };
        self.allocations.iter().filter(|(_, allocation)| counts(allocation)).map(|(allocation, _)| allocation).collect()
    }

    /// On the nodes that it may use, those that take what runs out first. A gang that has a place has none.
    fn allocations_in_its_room(&mut self, assignment: &FlavorAssignment) -> Vec<AllocationId> {
        if self.has_place(assignment) {
            return Vec::new();
        }
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let mut allocations = Vec::new();
        for pod_set in &pod_sets.sets {
            let request = &pod_set.load.request;
            for node in self.cluster.filter(&pod_set.shape.rules).nodes() {
                let node_info = &self.cluster[node];
                let whole: Room = node_info.allocatable.iter().collect();
                let is_busy = node_info.free.holds(request, pod_sets.pods()) < whole.holds(request, pod_sets.pods());
                let Some(resource) = node_info.free.scarcest(request).filter(|_| is_busy) else { continue };
                let takes_it =
                    |allocation: &&AllocationId| self.allocations[**allocation].load.request.get(resource) > 0;
                allocations.extend(self.allocations.allocations_on(node).iter().filter(takes_it));
            }
        }
        allocations
    }
}
