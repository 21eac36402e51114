//! Who may be a victim at all, and on what ground.

use super::cycles::takers_of;
use super::requeue::share_with;
use crate::engine::queue::{Attempt, DonorReclaim, VictimFilter};
use crate::engine::state::{FlavorResourceId, QueueId, State, Sum, UsageScope};
use crate::model::{AdmissionTerms, Amount, GangId, Rank, Time, Victims};

/// Why a gang may be preempted. Earlier grounds are used first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PreemptionReason {
    /// It is preemptible, and was lent room that the preemptor is saving up.
    Backfill,
    /// Its queue borrows what the preemptor's queue is entitled to.
    Reclaim,
    /// The same, if the preemptor's queue comes within its share by victims of its own.
    ReclaimWithinShare,
    /// Its queue has more than a hero leaves it, and the preemptor's has less.
    DonorReclaim,
    /// Its queue has more than its fair share.
    FairSharing,
    /// Both queues borrow, and it has the lower priority.
    WhileBorrowing,
    #[default]
    InQueue,
}

/// A gang that the policy allows as a victim.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub gang: GangId,
    pub queue: QueueId,
    pub reason: PreemptionReason,
}

pub fn permits(policy: Victims, preemptor: &Attempt, victim: &AdmissionTerms) -> bool {
    let Rank { priority, created, arrival, .. } = preemptor.rank;
    permits_terms(policy, priority.0, (created, arrival), victim)
}

/// For a preemptor of this priority and place in line.
pub fn permits_terms(policy: Victims, priority: i32, queued: (Time, u64), victim: &AdmissionTerms) -> bool {
    match policy {
        Victims::Never => false,
        Victims::LowerPriority => victim.priority < priority,
        Victims::LowerOrNewerEqualPriority => {
            victim.priority < priority || victim.priority == priority && victim.queued > queued
        }
        Victims::Any => true,
    }
}

fn preemptible_to(
    state: &State,
    preemptor: &Attempt,
    queue: QueueId,
    policy: Victims,
) -> impl Iterator<Item = (GangId, i32)> {
    let highest = match policy {
        Victims::Never => i64::MIN,
        Victims::LowerPriority => i64::from(preemptor.rank.priority.0) - 1,
        Victims::LowerOrNewerEqualPriority => preemptor.rank.priority.0.into(),
        Victims::Any => i64::MAX,
    };
    let gangs = state.admitted.preemptible(queue).take_while(move |(priority, _)| i64::from(*priority) <= highest);
    // A lower priority settles it without the terms, and looking those up is what takes the time.
    let is_permitted = move |gang| state.terms_of(gang).is_some_and(|terms| permits(policy, preemptor, terms));
    gangs.map(|(priority, gang)| (gang, priority)).filter(move |&(gang, priority)| {
        gang != preemptor.gang && (priority < preemptor.rank.priority.0 || is_permitted(gang))
    })
}

/// Members above the minimum may only take back their queue's share.
pub fn own_candidates(state: &State, preemptor: &Attempt) -> impl Iterator<Item = (GangId, i32)> {
    let policy =
        if preemptor.rank.elastic { Victims::Never } else { state.quotas[preemptor.key.queue].spec.preemption.within };
    preemptible_to(state, preemptor, preemptor.key.queue, policy)
}

/// Under fair sharing, the shares of the gang's queue and of its ancestors with the gang added. Victims in its own
/// queue are not taken off: they may yet be spared, and two queues would then take from each other in turn.
pub fn shares_with(state: &mut State, preemptor: &Attempt, total: &Sum) -> Vec<Amount> {
    let queue = preemptor.key.queue;
    let path: Vec<_> = state.quotas.below_root(queue).take_while(|_| state.quotas.is_fair(queue)).collect();
    path.iter().map(|&ancestor| share_with(state, ancestor, queue, total)).collect()
}

pub fn find_candidates(
    state: &State,
    preemptor: &Attempt,
    total: &Sum,
    contested: &Sum,
    shares: &[Amount],
) -> Vec<Candidate> {
    if let Some(reclaim) = &preemptor.reclaim {
        return over_quota_queues(state, preemptor, reclaim);
    }
    let queue = preemptor.key.queue;
    let takers = takers_of(state, preemptor.gang);
    let mut found = Vec::new();
    if may_preempt_at_all(state, preemptor, total) {
        let reason = PreemptionReason::InQueue;
        found.extend(own_candidates(state, preemptor).map(|(gang, _)| Candidate { gang, queue, reason }));
    }
    let policy = state.quotas[queue].spec.preemption;
    for (other, is_outranked) in borrowers_for(state, preemptor, total, contested, shares) {
        for (gang, priority) in preemptible_to(state, preemptor, other, policy.reclaim) {
            let is_below = |highest| priority <= highest && priority < preemptor.rank.priority.0;
            let reason = if is_outranked || state.quotas.is_fair(queue) && state.quotas.is_entitled(queue, contested) {
                PreemptionReason::Reclaim
            } else if state.quotas.is_fair(queue) {
                PreemptionReason::FairSharing
            } else if policy.while_borrowing.is_some_and(is_below) {
                PreemptionReason::WhileBorrowing
            } else {
                PreemptionReason::ReclaimWithinShare
            };
            found.push(Candidate { gang, queue: other, reason });
        }
    }
    found.retain(|candidate| takers.len() == 1 || !takers.contains(&candidate.gang));
    if preemptor.evicts_backfilled {
        found.retain(|candidate| !state.reservations.backfilled.contains(&candidate.gang));
        let reason = PreemptionReason::Backfill;
        let queue_of = |gang| Some(state.admitted.get(gang)?.index_entries?.0[0]);
        let backfilled = |&gang: &GangId| Some(Candidate { gang, queue: queue_of(gang)?, reason });
        found.extend(state.reservations.backfilled.iter().filter_map(backfilled));
    }
    let VictimFilter { among, except, .. } = &preemptor.victim_filter;
    found.retain(|Candidate { gang, .. }| {
        !except.contains(gang) && among.as_ref().is_none_or(|among| among.contains_key(gang))
    });
    found
}

fn over_quota_queues(state: &State, preemptor: &Attempt, reclaim: &DonorReclaim) -> Vec<Candidate> {
    let quotas = &state.quotas;
    let home = preemptor.key.queue;
    let candidate = |&gang: &GangId| {
        let admitted_gang = state.admitted.get(gang)?;
        let (queue, terms) = admitted_gang.queue.zip(admitted_gang.terms.as_ref())?;
        let is_reclaimable = || {
            quotas[queue].root == quotas[home].root
                && quotas.apart_from(queue, home).all(|theirs| quotas[theirs].spec.reclaimable)
                && permits(quotas[home].spec.preemption.reclaim, preemptor, terms)
        };
        let reason = PreemptionReason::DonorReclaim;
        (queue != home && (reclaim.is_promised || is_reclaimable())).then_some(Candidate { gang, queue, reason })
    };
    reclaim.among.iter().filter_map(candidate).collect()
}

/// As in Kueue, a gang that must borrow whatever it evicts preempts only under a policy that is meant for that.
pub fn may_preempt_at_all(state: &State, preemptor: &Attempt, total: &Sum) -> bool {
    let queue = preemptor.key.queue;
    let queue_node = &state.quotas[preemptor.key.queue];
    let policy = queue_node.spec.preemption;
    !queue_node.is_flavored()
        || total.iter().all(|(pair, amount)| amount <= queue_node.cell(pair).share)
        || state.quotas.below_root(queue).any(|ancestor| state.quotas.is_entitled(ancestor, total))
        || policy.reclaim != Victims::Never && (policy.while_borrowing.is_some() || state.quotas.is_fair(queue))
}

/// The other queues that it may take from, each with whether the gang is within a share that lets it reclaim there.
fn borrowers_for(
    state: &State,
    preemptor: &Attempt,
    total: &Sum,
    contested: &Sum,
    shares: &[Amount],
) -> Vec<(QueueId, bool)> {
    let quotas = &state.quotas;
    let queue = preemptor.key.queue;

    let mut found = Vec::new();
    let mut is_outranked = false;
    if quotas[queue].spec.preemption.reclaim == Victims::Never || !preemptor.may_reclaim {
        return found;
    }
    let may_settle = !quotas.is_fair(queue)
        && may_preempt_at_all(state, preemptor, total)
        && excess_without_own(state, preemptor, total).is_none();
    let borrows = |ancestor: &QueueId| {
        quotas[*ancestor].outside_deserved > 0 || contested.iter().any(|(pair, _)| quotas.is_borrower(*ancestor, pair))
    };
    for (level, (ancestor, parent)) in
        quotas.path(queue).filter_map(|ancestor| Some((ancestor, quotas[ancestor].parent?))).enumerate()
    {
        is_outranked |= quotas.is_entitled(ancestor, total);
        if !is_outranked && !preempts_while_borrowing(state, preemptor) && !may_settle {
            continue;
        }
        let mut open: Vec<QueueId> =
            quotas[parent].children.iter().copied().filter(|other| *other != ancestor).collect();
        if let Some(&share) = shares.get(level).filter(|_| !is_outranked && !quotas.is_entitled(queue, contested)) {
            open.retain(|&other| borrows(&other) && quotas.weighted_share(other) >= share);
        }
        while let Some(other) = open.pop() {
            if quotas[other].spec.reclaimable && borrows(&other) {
                open.extend(&quotas[other].children);
                found.extend(quotas[other].children.is_empty().then_some((other, is_outranked)));
            }
        }
    }
    found
}

/// A pair that keeps the gang from coming within its queue's share by victims in that queue, and by how much. As in
/// Kueue, a queue that has used up its share doesn't try, unless it may preempt while it borrows.
pub fn excess_without_own(state: &State, preemptor: &Attempt, total: &Sum) -> Option<(FlavorResourceId, Amount)> {
    let slack = |pair| state.quotas.slack(preemptor.key.queue, pair);
    if let Some((pair, _)) =
        total.iter().find(|(pair, _)| slack(*pair) <= 0 && !preempts_while_borrowing(state, preemptor))
    {
        return Some((pair, 1 - slack(pair)));
    }
    let allocations = own_candidates(state, preemptor).flat_map(|(gang, _)| state.allocations_of(gang));
    let freed = Sum::of(allocations.filter(|pod| pod.removals == 0 && pod.usage_scope != UsageScope::Now));
    total.iter().map(|(pair, amount)| (pair, amount - freed.get(pair) - slack(pair))).find(|(_, excess)| *excess > 0)
}

pub fn preempts_while_borrowing(state: &State, preemptor: &Attempt) -> bool {
    let queue = preemptor.key.queue;
    !preemptor.rank.elastic
        && (state.quotas.is_fair(queue) || state.quotas[queue].spec.preemption.while_borrowing.is_some())
}
