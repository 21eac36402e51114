//! Whether a gang would keep the room that it takes.

use super::candidates::{may_preempt_at_all, permits};
use super::requeue::share_with;
use crate::engine::queue::{Attempt, EquivalenceClass, FlavorAssignment, SchedulingQueue, attempt_of, has_place};
use crate::engine::state::{AllocationId, QueueId, Rooms, State, Sum, UsageScope};
use crate::model::{AdmissionTerms, FairRule, HashMap, Victims};

/// The queue of a waiting gang that could evict this one, and would fit in its place once these allocations have left.
pub fn rival_for_room(
    state: &mut State,
    pending: &SchedulingQueue,
    preemptor: &Attempt,
    (total, pods): (&Sum, &Rooms),
    leaving: &[AllocationId],
) -> Option<QueueId> {
    let terms = state.terms_of(preemptor.gang).filter(|terms| !terms.protected)?.clone();
    let (queue, root) = (preemptor.key.queue, state.quotas[preemptor.key.queue].root);
    let mut tx = state.begin();
    tx.remove(leaving);
    let borrows = tx.quotas.height(queue, total) > 0;
    let classes: Vec<&EquivalenceClass> = match borrows {
        true => pending.classes.values().filter(|class| class.root == root).collect(),
        false => pending.classes_of(queue).map(|class| &pending.classes[class]).collect(),
    };
    let mut places = HashMap::default();
    let is_rival = |class: &&EquivalenceClass| {
        let is_next = |gang: &_| *gang != preemptor.gang && pending.blocker_of(*gang).is_none();
        let may_act = class.key.is_initial_admission && class.key.preempts && class.key.borrows;
        let Some(gang) = class.first().filter(|gang| may_act && is_next(gang)) else { return false };
        class.assignments.least().any(|theirs| {
            tx.quotas.can_pay(class.key.queue, &theirs.total)
                && attempt_of(&tx, pending, gang)
                    .is_some_and(|rival| may_evict(&mut tx, &rival, &theirs.total, (queue, total), &terms))
                && *places.entry(theirs.sets_id).or_insert_with(|| has_place(&mut tx, theirs))
                && !fits_beside(&mut tx, class.key.queue, theirs, (queue, total), pods)
        })
    };
    let mut rivals = classes.into_iter().filter(is_rival);
    rivals.next().map(|class| class.key.queue)
}

/// Whether the rival needs nothing of what the preemptor takes.
fn fits_beside(
    state: &mut State,
    theirs: QueueId,
    rival: &FlavorAssignment,
    (queue, paid): (QueueId, &Sum),
    rooms: &Rooms,
) -> bool {
    let mut tx = state.begin();
    tx.charge(queue, paid, UsageScope::Both).set_aside(rooms, 1);
    tx.quotas.can_pay(theirs, &rival.total) && has_place(&mut tx, rival)
}

/// Whether the rival's policy lets it evict a gang with these terms, for which the queue has paid that sum.
fn may_evict(
    state: &mut State,
    rival: &Attempt,
    asked: &Sum,
    (queue, paid): (QueueId, &Sum),
    terms: &AdmissionTerms,
) -> bool {
    let theirs = rival.key.queue;
    let policy = state.quotas[theirs].spec.preemption;
    if theirs == queue {
        return permits(policy.within, rival, terms) && may_preempt_at_all(state, rival, asked);
    }
    let quotas = &state.quotas;
    let is_exposed = |ancestor: QueueId| {
        quotas[ancestor].spec.reclaimable
            && asked
                .iter()
                .any(|(pair, _)| paid.get(pair) > 0 && quotas.would_be_borrower(ancestor, pair, paid.get(pair)))
    };
    if policy.reclaim == Victims::Never
        || !permits(policy.reclaim, rival, terms)
        || !quotas.apart_from(queue, theirs).all(is_exposed)
    {
        return false;
    }
    if quotas.apart_from(theirs, queue).any(|ancestor| quotas.is_entitled(ancestor, asked)) {
        return true;
    }
    let tops = quotas.apart_from(theirs, queue).last().zip(quotas.apart_from(queue, theirs).last());
    let Some((their_top, our_top)) = tops.filter(|_| quotas.is_fair(theirs)) else {
        return policy
            .while_borrowing
            .is_some_and(|highest| terms.priority <= highest && terms.priority < rival.rank.priority.0);
    };
    let without = quotas.weighted_share(our_top);
    let with = share_with(state, our_top, queue, paid);
    let share = share_with(state, their_top, theirs, asked);
    state.quotas.fair_rules.iter().any(|rule| match rule {
        FairRule::LessThanOrEqualToFinalShare => share <= without,
        FairRule::LessThanInitialShare => share < with,
    })
}
