//! Members above the minimum. Their flavor assignments have one member each, and once that has its way, others like it
//! follow.

use super::Proposal;
use super::evaluate::{solve, solve_without};
use crate::engine::Effort;
use crate::engine::preemption::find_victims;
use crate::engine::queue::{Attempt, FlavorAssignment, SchedulingQueue, flavor_assignment};
use crate::engine::state::State;
use crate::model::{Amount, Certainty};

/// At one turn they borrow this part of what they could, so that other queues get theirs.
const BORROWING_TURNS: Amount = 8;

/// How many members like the flavor assignment's one are waiting, unless they have to be placed one by one.
fn alike(Attempt { pod_sets, .. }: &Attempt, single: &FlavorAssignment) -> Amount {
    let is_plain = pod_sets.is_elastic() && pod_sets.layout.parts.is_empty() && !pod_sets.has_relations;
    match single.origins[..] {
        [origin] if is_plain && single.pod_sets.pods() == 1 => pod_sets.batches[origin].count.into(),
        _ => 1,
    }
}

/// The flavor assignment for so many members. Its pod sets must be released.
fn multiplied(
    state: &State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    single: &FlavorAssignment,
    count: Amount,
    elastic: bool,
) -> FlavorAssignment {
    let mut counts = vec![0; attempt.pod_sets.batches.len()];
    counts[single.origins[0]] = count as u32;
    flavor_assignment(state, pending, &attempt.key, &single.charges, Some(&counts), elastic)
}

pub fn with_more_members(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    mut proposal: Proposal,
    effort: &mut Effort,
) -> Proposal {
    let (pod_sets, assignment) = (&attempt.pod_sets, &proposal.assignment);
    let placed = Amount::from(assignment.pod_sets.pods());
    // Until a suspended Job's pods exist, they can't keep their turn against the gangs behind them.
    let is_planned = pending.request_of(attempt.gang).is_some_and(|request| request.certainty != Certainty::Pods);
    let takes_all = is_planned && pod_sets.are_alike() && pod_sets.has_surplus();
    let waiting = if takes_all { pod_sets.pods().into() } else { alike(attempt, assignment) };
    if waiting <= placed {
        return proposal;
    }
    let one_pod = &assignment.charges[pod_sets.batches[assignment.origins[0]].pod_set].sum;
    let count = match state.quotas.affords(attempt.key.queue, one_pod) {
        (0, at_all) => (at_all.min(waiting) + BORROWING_TURNS - 1) / BORROWING_TURNS,
        (within_share, at_all) => within_share.min(at_all).min(waiting),
    };
    if count > placed {
        let rest = multiplied(state, pending, attempt, assignment, count - placed, true);
        let more = solve(state.begin().place(proposal.pods()), &rest, effort);
        proposal.placed.extend(more.into_iter().flat_map(|more| more.placed));
        pending.pod_sets.release(rest.sets_id);
    }
    proposal
}

/// Reclaims for many at once, since each would otherwise wait for the victims of the one before.
pub fn reclaim_for_many(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    single: &FlavorAssignment,
    effort: &mut Effort,
) -> Option<Proposal> {
    let most = alike(attempt, single).min(state.quotas.affords(attempt.key.queue, &single.total).0);
    let mut counts = std::iter::successors(Some(most), |count| Some(count / 2)).take_while(|count| *count > 1);
    counts.find_map(|count| {
        let many = multiplied(state, pending, attempt, single, count, false);
        let victims = find_victims(state, pending, attempt, &many, effort);
        pending.pod_sets.release(many.sets_id);
        solve_without(state, attempt, victims.ok()?, &many, effort)
    })
}
