//! Members above the minimum. Their flavor assignments have one member each, and once that has its way, others like it
//! follow.

use super::evaluate::Proposal;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::{Effort, Engine};
use crate::model::{Amount, Basis};

/// At one turn they borrow this part of what they could, so that other queues get theirs.
const BORROWING_TURNS: Amount = 8;

impl Engine {
    /// How many members like the flavor assignment's one are waiting, unless they have to be placed one by one.
    fn alike(&self, attempt: &AttemptContext, assignment: &FlavorAssignment) -> Amount {
        let pod_sets = self.pod_sets_table.pod_sets(attempt.key.sets_id);
        let single = self.pod_sets_table.pod_sets(assignment.sets_id);
        let is_plain = pod_sets.is_elastic() && pod_sets.layout.parts.is_empty() && !pod_sets.has_relations;
        match assignment.origins[..] {
            [origin] if is_plain && single.pods() == 1 => pod_sets.batches[origin].count.into(),
            _ => 1,
        }
    }

    /// Runs a trial with the flavor assignment for so many members.
    fn with_count<T>(
        &mut self,
        attempt: &AttemptContext,
        single: &FlavorAssignment,
        (count, elastic): (Amount, bool),
        trial: impl FnOnce(&mut Self, &FlavorAssignment) -> T,
    ) -> T {
        let mut counts = vec![0; self.pod_sets_table.pod_sets(attempt.key.sets_id).batches.len()];
        counts[single.origins[0]] = count as u32;
        let assignment = self.flavor_assignment(&attempt.key, &single.charges, Some(&counts), elastic);
        let result = trial(self, &assignment);
        self.pod_sets_table.release(assignment.sets_id);
        result
    }

    pub(in crate::engine) fn with_more_members(
        &mut self,
        attempt: &AttemptContext,
        mut proposal: Proposal,
        effort: &mut Effort,
    ) -> Proposal {
        let pod_sets = self.pod_sets_table.pod_sets(attempt.key.sets_id);
        let placed = Amount::from(self.pod_sets_table.pod_sets(proposal.assignment.sets_id).pods());
        // Until a suspended Job's pods exist, they can't keep their turn against the gangs behind them.
        let is_planned =
            self.scheduling_queue.get(attempt.gang).is_some_and(|waiting| waiting.request.basis != Basis::Pods);
        let is_planned = is_planned && pod_sets.is_uniform() && pod_sets.has_surplus();
        let waiting = if is_planned { pod_sets.pods().into() } else { self.alike(attempt, &proposal.assignment) };
        if waiting <= placed {
            return proposal;
        }
        let one_pod = &proposal.assignment.charges[pod_sets.batches[proposal.assignment.origins[0]].pod_set].sum;
        let count = match self.quotas.affords(attempt.key.queue, one_pod) {
            (0, at_all) => (at_all.min(waiting) + BORROWING_TURNS - 1) / BORROWING_TURNS,
            (within_share, at_all) => within_share.min(at_all).min(waiting),
        };
        let solve = |engine: &mut Engine, more: &FlavorAssignment| engine.solve(more, effort).ok();
        if count > placed
            && let Some(more) = self.with_count(attempt, &proposal.assignment, (count - placed, true), solve)
        {
            proposal.node_assignments.extend(more.node_assignments);
            self.pod_sets_table.release(more.assignment.sets_id);
        }
        proposal
    }

    /// Reclaims for many at once, since each would otherwise wait for the victims of the one before.
    pub(in crate::engine) fn reclaim_for_many(
        &mut self,
        attempt: &AttemptContext,
        single: &FlavorAssignment,
        effort: &mut Effort,
    ) -> Option<Proposal> {
        let most = self.alike(attempt, single).min(self.quotas.affords(attempt.key.queue, &single.total).0);
        let mut counts = std::iter::successors(Some(most), |count| Some(count / 2)).take_while(|count| *count > 1);
        counts.find_map(|count| {
            self.with_count(attempt, single, (count, false), |engine, many| {
                let victim_set = engine.find_victims(attempt, many, effort).ok()?;
                engine.solve_without(attempt, victim_set, many, effort)
            })
        })
    }
}
