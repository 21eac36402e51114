//! Who has the quota or the room that a gang lacks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::forecast::end_of;
use crate::engine::Engine;
use crate::engine::queue::{FlavorAssignment, bypassable_reservations, has_place, is_possible};
use crate::engine::state::{Allocation, AllocationId, QueueId, Room, State};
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

/// Those that end soonest come first, and then the largest.
pub fn obstructions_of(engine: &mut Engine, gang: GangId) -> Vec<Obstruction> {
    let Some((queue, assignments)) =
        engine.pending.class_of(gang).map(|class| (class.key.queue, class.assignments.clone()))
    else {
        return Vec::new();
    };
    let mut allocations = BTreeSet::new();
    let mut tx = engine.state.begin();
    tx.open_gathering();
    for assignment in assignments.least() {
        if is_possible(&mut tx, &mut engine.pending, queue, assignment) {
            allocations.extend(allocations_with_its_quota(&tx, queue, assignment));
            allocations.extend(allocations_in_its_room(&mut tx, assignment));
        }
    }
    drop(tx);
    let mut owners = IndexMap::<_, (u32, u32, Room)>::default();
    for allocated in engine.state.allocations.each(&allocations).filter(|allocation| allocation.gang != Some(gang)) {
        let (pods, leaving, room) =
            owners.entry((allocated.gang, allocated.pod.filter(|_| allocated.gang.is_none()))).or_default();
        *pods += 1;
        *leaving += u32::from(allocated.leaves_by.is_some());
        room.add(&allocated.load.request, 1);
    }
    let describe = |((gang, pod), (pods, leaving, room)): ((Option<GangId>, _), (u32, u32, Room))| {
        let end = gang.and_then(|gang| end_of(&engine.state, gang));
        Obstruction {
            gang,
            pod,
            pods,
            resources: engine.state.catalog.resources(&room),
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
            Reverse((engine.state.catalog.accelerators.count(&obstruction.resources), obstruction.pods)),
        )
    });
    all
}

/// The starving gangs for which room or quota is saved up that this one may not use.
pub fn starving_gangs_before(engine: &Engine, gang: GangId) -> Vec<GangId> {
    let bypassable = bypassable_reservations(&engine.state, &engine.pending, gang);
    let holds =
        engine.pending.class_of(gang).into_iter().flat_map(|class| engine.state.reservations.binding(class.root));
    holds.filter(|(owner, _)| !bypassable.contains(owner)).filter_map(|(owner, _)| owner.waiting_gang()).collect()
}

fn allocations_with_its_quota(state: &State, queue: QueueId, assignment: &FlavorAssignment) -> Vec<AllocationId> {
    let shortages: Vec<_> = state.quotas.shortages(queue, &assignment.total).collect();
    let counts = |allocation: &Allocation| {
        allocation.charge.as_ref().is_some_and(|charge| {
            let is_below = |at| state.quotas.path(charge.queue).any(|ancestor| ancestor == at);
            shortages.iter().any(|shortage| {
                charge.sum.get(shortage.pair) + charge.waived.get(shortage.pair) > 0 && is_below(shortage.at)
            })
        })
    };
    state.allocations.iter().filter(|(_, allocation)| counts(allocation)).map(|(allocation, _)| allocation).collect()
}

/// On the nodes that it may use, those that take what runs out first. A gang that has a place has none.
fn allocations_in_its_room(state: &mut State, assignment: &FlavorAssignment) -> Vec<AllocationId> {
    if has_place(state, assignment) {
        return Vec::new();
    }
    let pod_sets = &assignment.pod_sets;
    let mut allocations = Vec::new();
    for pod_set in &pod_sets.sets {
        let request = &pod_set.load.request;
        for node in state.cluster.filter(&pod_set.shape.rules).nodes() {
            let node_info = &state.cluster[node];
            let whole: Room = node_info.allocatable.iter().collect();
            let is_busy = node_info.free.holds(request, pod_sets.pods()) < whole.holds(request, pod_sets.pods());
            let Some(resource) = node_info.free.scarcest(request).filter(|_| is_busy) else { continue };
            let takes_it = |allocation: &&AllocationId| state.allocations[**allocation].load.request.get(resource) > 0;
            allocations.extend(state.allocations.allocations_on(node).iter().filter(takes_it));
        }
    }
    allocations
}
