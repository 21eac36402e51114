//! What has to change before a gang that found no victims should look again.

use super::candidates::{excess_without_own, may_preempt_at_all, preempts_while_borrowing};
use super::cycles::takers_of;
use crate::engine::queue::{
    Attempt, FlavorAssignment, QueueSignal, RequeueCondition, RequeueSignal, SchedulingQueue, quota_signals,
    worst_shortage,
};
use crate::engine::state::{Allocation, AllocationId, QueueId, Room, State, Sum, UsageScope};
use crate::model::{Amount, IndexMap, Victims};

#[derive(Default)]
pub struct Shortfall {
    /// One of these must rise by so much.
    pub signals: Vec<(RequeueSignal, Amount)>,
    pub is_of_quota: bool,
}

impl Shortfall {
    fn of_room(signals: impl IntoIterator<Item = (RequeueSignal, Amount)>) -> Shortfall {
        Shortfall { signals: signals.into_iter().collect(), is_of_quota: false }
    }
}

/// Where a gang stands with other queues' gangs.
enum Reach {
    Open,
    /// It may take from none until one of these requeue conditions is met.
    Closed(Vec<RequeueCondition>),
}

pub fn lack_of_quota(state: &State, preemptor: &Attempt, assignment: &FlavorAssignment) -> Option<Shortfall> {
    let shortage = worst_shortage(state, preemptor, &assignment.total)?;
    Some(Shortfall { signals: quota_signals(state, preemptor.key.queue, &shortage).collect(), is_of_quota: true })
}

/// What a gang of equal pods would lack if these allocations were free too. A change on one of their nodes shows in
/// the signals of its queue.
pub fn lack_of_places(
    state: &mut State,
    pending: &mut SchedulingQueue,
    assignment: &FlavorAssignment,
    allocations: &[AllocationId],
) -> Option<Shortfall> {
    let pod_sets = &assignment.pod_sets;
    let (pod_set, needed) = (pod_sets.of_batch(0), Amount::from(pod_sets.missing.total.max(1)));
    let filter = state.cluster.filter(&pod_set.shape.rules);
    let mut rooms = IndexMap::default();
    for &Allocation { node, ref load, removals, .. } in state.allocations.each(allocations) {
        if removals == 0 && filter.allows(node) {
            rooms.entry(node).or_insert_with(|| state.cluster[node].free.clone()).add(&load.request, 1);
        }
    }
    let holds = |room: &Room| Amount::from(room.holds(&pod_set.load.request, pod_sets.batches[0].count));
    let on_those_now: Amount = rooms.keys().map(|&node| holds(&state.cluster[node].free)).sum();
    let entry = &mut pending.pod_sets.all[assignment.sets_id];
    entry.filter = Some(filter);
    let places = Amount::from(entry.places(&state.cluster));
    let signal = match needed - rooms.values().map(holds).sum::<Amount>() - places {
        rise if rise + on_those_now <= 0 || places >= needed => return None,
        rise @ 1.. => (RequeueSignal::Places(assignment.sets_id), rise),
        _ => (RequeueSignal::Releases, 1),
    };
    Some(Shortfall::of_room([signal, (RequeueSignal::Nodes, 1)]))
}

/// The same for any other gang that has no place as things are.
pub fn lack_of_room(state: &State, FlavorAssignment { pod_sets, .. }: &FlavorAssignment) -> Shortfall {
    let needed = if pod_sets.has_surplus() { Room::default() } else { pod_sets.total() };
    let deficit = needed.beyond(&state.cluster.free).positive().next();
    Shortfall::of_room([
        deficit.map_or((RequeueSignal::Releases, 1), |(id, deficit)| (RequeueSignal::Free(id), deficit))
    ])
}

/// For a gang that would fit without all its candidates, when the rules let too few of them go.
pub fn lack_of_anything(
    state: &mut State,
    pending: &mut SchedulingQueue,
    preemptor: &Attempt,
    assignment: &FlavorAssignment,
) -> Shortfall {
    let of_quota = lack_of_quota(state, preemptor, assignment).unwrap_or_default().signals;
    let of_room = if assignment.pod_sets.is_uniform() {
        lack_of_places(state, pending, assignment, &[]).unwrap_or_default()
    } else {
        lack_of_room(state, assignment)
    };
    Shortfall::of_room(of_quota.into_iter().chain(of_room.signals).map(|(signal, _)| (signal, 1)))
}

pub fn reaches_other_queues(state: &mut State, pending: &SchedulingQueue, preemptor: &Attempt, total: &Sum) -> bool {
    preemptor.may_reclaim && matches!(reach_of(state, pending, preemptor, total), Reach::Open)
}

fn reach_of(state: &mut State, pending: &SchedulingQueue, preemptor: &Attempt, total: &Sum) -> Reach {
    let queue = preemptor.key.queue;
    let root = state.quotas[preemptor.key.queue].root;
    let policy = state.quotas[queue].spec.preemption;
    if policy.reclaim == Victims::Never || root == queue {
        return Reach::Closed(Vec::new());
    }
    let lower = Amount::from(preemptor.rank.priority.0) - 1;
    if policy.reclaim == Victims::LowerPriority && pending.read(state, QueueSignal::Weakness.of(root)) < -lower {
        return Reach::Closed(vec![(QueueSignal::Weakness.of(root), -lower)]);
    }
    let mut conditions = Vec::new();
    for ancestor in state.quotas.below_root(queue) {
        match state.quotas.would_borrow(ancestor, total) {
            Some((pair, excess)) => {
                conditions.push(pending.after_rise(state, QueueSignal::Slack(pair).of(ancestor), excess))
            }
            None if state.quotas.is_entitled(ancestor, total) => return Reach::Open,
            None => {}
        }
    }
    if preempts_while_borrowing(state, preemptor) {
        let top = state.quotas.below_root(queue).last().unwrap_or(queue);
        let condition = match policy.while_borrowing {
            _ if state.quotas.is_fair(queue) => {
                conditions.push(pending.after_rise(state, QueueSignal::Changes.of(queue), 1));
                (QueueSignal::TopShare.of(root), share_with(state, top, queue, total) + 1)
            }
            highest => (QueueSignal::Weakness.of(root), -lower.min(highest.unwrap_or(0).into())),
        };
        if pending.read(state, condition.0) >= condition.1 || state.quotas.is_fair(queue) && top != queue {
            return Reach::Open;
        }
        conditions.push(condition);
    }
    Reach::Closed(conditions)
}

/// The fair share that the queue or an ancestor of it would have if the queue paid the sum.
pub fn share_with(state: &mut State, ancestor: QueueId, queue: QueueId, total: &Sum) -> Amount {
    state.begin().charge(queue, total, UsageScope::Both).quotas.weighted_share(ancestor)
}

/// The requeue conditions that are met when there may be new candidates.
pub fn conditions_for_victims(
    state: &mut State,
    pending: &SchedulingQueue,
    preemptor: &Attempt,
    total: &Sum,
    has_own: bool,
    lack: &Shortfall,
) -> Vec<RequeueCondition> {
    let queue = preemptor.key.queue;
    let queue_node = &state.quotas[preemptor.key.queue];
    let policy = queue_node.spec.preemption;
    let root = queue_node.root;
    let top = state.quotas.below_root(queue).last().unwrap_or(queue);
    let mut reach = reach_of(state, pending, preemptor, total);
    let may_reclaim = policy.reclaim != Victims::Never && root != queue && !state.quotas.is_fair(queue);
    if let Reach::Closed(conditions) = &mut reach
        && has_own
        && may_reclaim
    {
        // Victims in its own queue may bring it within its share.
        match excess_without_own(state, preemptor, total) {
            Some((pair, excess)) => {
                conditions.push(pending.after_rise(state, QueueSignal::Slack(pair).of(queue), excess))
            }
            None => reach = Reach::Open,
        }
    }
    let backoff = pending.classes[preemptor.class].reclaim_backoff;
    let mut conditions = match reach {
        Reach::Closed(conditions) => conditions,
        Reach::Open if !backoff.is_over(state, root) => backoff.conditions(state, root),
        Reach::Open => {
            vec![
                pending.after_rise(state, QueueSignal::Borrowings.of(root), 1),
                pending.after_rise(state, QueueSignal::Changes.of(top), 1),
            ]
        }
    };
    if takers_of(state, preemptor.gang).len() > 1 {
        conditions.push(pending.after_rise(state, QueueSignal::Changes.of(root), 1));
    }
    if has_own && !may_preempt_at_all(state, preemptor, total) {
        conditions.push(pending.after_rise(state, QueueSignal::Changes.of(top), 1));
    }
    if policy.within != Victims::Never && !preemptor.rank.elastic {
        let highest = preemptor.rank.priority.0.saturating_sub((policy.within == Victims::LowerPriority).into());
        conditions.push(pending.after_rise(state, QueueSignal::Candidates(highest).of(queue), 1));
        if lack.signals.iter().any(|(signal, _)| *signal == RequeueSignal::Nodes) {
            conditions.push(pending.after_rise(state, QueueSignal::Beside(highest).of(queue), 1));
        }
    }
    conditions
}
