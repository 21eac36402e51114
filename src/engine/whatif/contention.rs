//! Whether a running gang has what others lack, or more than its queue may have.

use crate::engine::cycle::solve;
use crate::engine::queue::{FlavorAssignment, SchedulingQueue, is_possible};
use crate::engine::state::{QueueId, State};
use crate::engine::{Effort, Engine};
use crate::model::{Amount, GangId, PodId};

/// The first of these gangs that has room or quota which another waits for, beyond what is already coming free.
/// Ask when all that can start has.
pub fn first_in_the_way(engine: &mut Engine, gangs: &[GangId]) -> Option<GangId> {
    let leaving: Vec<_> = engine.state.leaving.iter().map(|&(_, id)| id).collect();
    let mut tx = engine.state.begin();
    tx.remove(&leaving);
    gangs.iter().copied().find(|&gang| is_in_the_way(&mut tx, &mut engine.pending, gang))
}

fn is_in_the_way(state: &mut State, pending: &mut SchedulingQueue, gang: GangId) -> bool {
    let is_unserved = |first| first != gang && !state.awaits_victims(first);
    let classes = pending.classes.values().filter(|class| class.first().is_some_and(is_unserved));
    let offers: Vec<_> = classes.map(|class| (class.key.queue, class.assignments.clone())).collect();
    offers.iter().any(|(queue, assignments)| {
        assignments.least().any(|assignment| {
            has_what_is_lacking(state, gang, *queue, assignment)
                && is_possible(state, pending, *queue, assignment)
                && !fits_now(state, *queue, assignment)
        })
    })
}

fn fits_now(state: &mut State, queue: QueueId, assignment: &FlavorAssignment) -> bool {
    let has_quota = state.quotas.can_pay(queue, &assignment.total);
    has_quota && solve(state, assignment, &mut Effort::default()).is_ok()
}

fn has_what_is_lacking(state: &State, gang: GangId, queue: QueueId, assignment: &FlavorAssignment) -> bool {
    let mut allocations = state.allocations_of(gang);
    let shortages: Vec<_> = state.quotas.shortages(queue, &assignment.total).collect();
    if !shortages.is_empty() {
        return allocations.filter_map(|allocation| allocation.charge.as_ref()).any(|charge| {
            let counts_at = |ancestor| state.quotas.path(charge.queue).any(|above| above == ancestor);
            shortages.iter().any(|shortage| charge.sum.get(shortage.pair) > 0 && counts_at(shortage.at))
        });
    }
    let pod_sets = &assignment.pod_sets;
    allocations.any(|allocation| {
        let node_info = &state.cluster[allocation.node];
        pod_sets.batches.iter().any(|batch| {
            let pod_set = &pod_sets.sets[batch.pod_set];
            let is_taken = |(resource, each): (_, Amount)| {
                allocation.load.request.get(resource) > 0
                    && node_info.free.get(resource) < each.saturating_mul(batch.count.into())
            };
            node_info.node.as_ref().is_some_and(|node| pod_set.shape.rules.filter(node).is_none())
                && pod_set.load.request.iter().any(is_taken)
        })
    })
}

/// By how much the pod's queue is above its limit of the resource. Quota that is only being saved up doesn't count.
pub fn excess_over_quota(state: &mut State, pod: PodId, resource: &str) -> Option<Amount> {
    let allocation = state.allocations.allocation_of(pod)?;
    let charge = state.allocations[allocation].charge.clone().filter(|charge| charge.waived.is_empty())?;
    let mut tx = state.begin();
    tx.open_gathering().refund(&[allocation]);
    let mut shortages = tx.quotas.shortages(charge.queue, &charge.sum);
    let shortage = shortages.find(|shortage| tx.quotas.names(shortage.pair).1 == resource)?;
    Some(shortage.asked - shortage.left)
}
