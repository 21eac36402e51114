//! The pods that a gang asks nodes for: those that it needs, and as many more as its quota pays for.

use std::sync::Arc;

use super::backoff::PoolKey;
use crate::engine::preemption::EvictionReach;
use crate::engine::queue::{Attempt, FlavorAssignment, SchedulingQueue, never_fits};
use crate::engine::state::{Load, QueueId, State, Sum};
use crate::model::{Amount, Certainty, GangId, Member, Time, WantedPods};

/// What the engine alone knows of a scale-up.
#[derive(Clone)]
pub struct Plan {
    pub queue: QueueId,
    pub pool: PoolKey,
    pub quota: Sum,
    /// For each of the scale-up's kinds of pods: its load, and how many of them the gang needs.
    pub loads: Vec<(Arc<Load>, u32)>,
    /// Partial admission settles its size for good, so it is worth waiting for all the nodes.
    pub is_flexible: bool,
    /// Its pods are yet to be made.
    pub is_planned: bool,
}

pub fn can_pay(state: &State, queue: QueueId, sum: &Sum) -> bool {
    sum.iter().all(|(pair, amount)| amount <= state.quotas.left_for_growth(queue, pair))
}

/// Whether a gang that lacks both nodes and quota would get the quota once the nodes are there: by preempting, or by a
/// hold against later gangs. Without the nodes it could do neither, and would wait for as long as the queue is busy.
pub fn would_win_quota(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    assignment: &FlavorAssignment,
) -> bool {
    let queue = attempt.key.queue;
    let is_overdue = pending.age_index.hold_after.is_some_and(|after| attempt.rank.created + after <= state.now);
    if !attempt.key.is_initial_admission || never_fits(state, pending, assignment).is_none() {
        return false;
    }
    let is_entitled = assignment.total.iter().all(|(pair, amount)| amount <= state.quotas.slack(queue, pair));
    let reach = EvictionReach::of(state, attempt, &assignment.total, is_entitled);
    let has_passed_it = |gang: GangId| {
        state.terms_of(gang).is_some_and(|terms| {
            terms.queue == state.quotas[queue].key
                && terms.priority <= attempt.rank.priority.0
                && terms.queued > (attempt.rank.created, attempt.rank.arrival)
        })
    };
    let running = state.admitted.preemptible(state.quotas[queue].root).map(|(_, gang)| gang);
    let yielding = running.filter(|&gang| is_overdue && has_passed_it(gang) || reach.covers(state, Some(gang)));
    let allocations: Vec<_> = yielding.flat_map(|gang| state.allocation_ids(gang).copied()).collect();
    can_pay(state.begin().refund(&allocations), queue, &assignment.total)
}

/// `None` if the quota that is left pays for no pod.
pub fn wanted_pods(
    state: &State,
    pending: &SchedulingQueue,
    attempt: &Attempt,
    assignment: &FlavorAssignment,
) -> Option<(Vec<WantedPods>, Plan)> {
    let (queue, waiting, batches) = (attempt.key.queue, pending.get(attempt.gang)?, &attempt.pod_sets.batches);
    let mut quota = Sum::default();
    let mut counts = vec![0; batches.len()];
    let mut take = |counts: &mut [u32], batch: usize, most: u32| {
        let each = &assignment.charges[batches[batch].pod_set].sum;
        let times =
            |(pair, amount): (_, Amount)| (state.quotas.left_for_growth(queue, pair) - quota.get(pair)) / amount;
        let count =
            each.iter().filter(|(_, amount)| *amount > 0).map(times).fold(most.into(), Amount::min).max(0) as u32;
        quota.add(each, count);
        counts[batch] += count;
    };
    for (batch, &origin) in assignment.pod_sets.batches.iter().zip(&assignment.origins) {
        take(&mut counts, origin, batch.count);
    }
    let least = counts.clone();
    for (index, batch) in batches.iter().enumerate() {
        take(&mut counts, index, batch.count - least[index]);
    }
    let is_flexible = attempt.key.least.is_some();
    let (mut pods, mut loads) = (Vec::new(), Vec::new());
    for (index, batch) in batches.iter().enumerate().filter(|(index, _)| counts[*index] > 0) {
        let (pod_set, charge) = (&attempt.pod_sets.sets[batch.pod_set], &assignment.charges[batch.pod_set]);
        let members = waiting.members[index].iter().map(|&member| &waiting.request.members[member]);
        let existing = members.map(|Member { pod, .. }| *pod).filter(|pod| !pod.is_expected());
        pods.push(WantedPods {
            role: batch.role.clone(),
            count: counts[index],
            members: existing.take(counts[index] as usize).collect(),
            shape: pod_set.shape.clone(),
            flavors: charge.flavors.clone(),
            rules: assignment.pod_sets.sets[batch.pod_set].shape.rules.clone(),
            tolerations: state.quotas.tolerations_of(&charge.flavors),
        });
        let needed = match () {
            () if is_flexible => counts[index],
            () if attempt.rank.elastic => 0,
            () => least[index],
        };
        loads.push((pod_set.load.clone(), needed));
    }
    let pool = PoolKey::of(&state.quotas[queue].key, assignment);
    (!pods.is_empty()).then_some((
        pods,
        Plan { queue, pool, quota, loads, is_flexible, is_planned: waiting.request.certainty != Certainty::Pods },
    ))
}

/// When the last node came that one of the pods could use.
pub fn newest_node(state: &State, pods: &[WantedPods]) -> Option<Time> {
    let suitable = state.cluster.nodes().filter(|(id, node)| {
        pods.first().is_some_and(|largest| {
            let mut resources = largest.shape.footprint.requests.iter();
            largest.rules.filter(node).is_none()
                && resources.all(|(name, amount)| {
                    state.catalog.find(name).is_some_and(|it| state.cluster[*id].allocatable.get(it) >= amount)
                })
        })
    });
    suitable.map(|(id, _)| state.cluster[id].joined).max()
}
