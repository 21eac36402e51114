//! One gang's turn: quota, place and victims are judged together, and committed together or not at all.

use std::sync::Arc;

use crate::engine::placement::{Refusal, Solver};
use crate::engine::preemption::VictimSet;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::conditions::{RequeueCondition, RequeueSignal};
use crate::engine::queue::flavors::{FlavorAssignment, FlavorAssignments};
use crate::engine::state::trial::NodeAssignment;
use crate::engine::{Effort, Engine};
use crate::model::{HashSet, Name, Source};

/// What placing one pod is taken to cost, in the solver's steps.
const STEPS_PER_POD: u64 = 300;

/// Room that is charged to the cluster, and that is in no allocation yet.
pub struct Proposal {
    pub assignment: FlavorAssignment,
    pub node_assignments: Vec<NodeAssignment>,
    pub claims: Vec<(Name, Source)>,
    /// If it is set, the room is free only when these have gone.
    pub victim_set: Option<VictimSet>,
}

impl Engine {
    /// Call it within [`Engine::begin_for`]. On refusal, it gives the requeue conditions to wait for.
    pub(in crate::engine) fn evaluate(
        &mut self,
        attempt: &AttemptContext,
        assignments: &FlavorAssignments,
        effort: &mut Effort,
    ) -> Result<Proposal, Vec<RequeueCondition>> {
        let mut conditions = Vec::new();
        if let Some(proposal) = self.try_assignments(attempt, &assignments.full, &mut conditions, effort) {
            return Ok(proposal);
        }
        let Some(least) = attempt.key.least else { return Err(conditions) };
        let mut conditions = Vec::new();
        let smallest = self
            .try_assignments(attempt, &assignments.smallest, &mut conditions, effort)
            .ok_or_else(|| conditions.clone())?;
        self.revoke(smallest);
        let mut try_count = |engine: &mut Engine, count: u32| {
            let assignment = |assignment: &FlavorAssignment| {
                engine.flavor_assignment(&attempt.key, &assignment.charges, Some(&[count]), false)
            };
            let sized = FlavorAssignments {
                full: assignments.smallest.iter().map(assignment).collect(),
                ..FlavorAssignments::default()
            };
            let proposal = engine.try_assignments(attempt, &sized.full, &mut Vec::new(), effort);
            engine.release_assignments(&sized);
            proposal
        };
        let mut fits = least;
        let mut too_many = self.pod_sets_table.pod_sets(attempt.key.sets_id).pods();
        while fits + 1 < too_many {
            let count = fits.midpoint(too_many);
            match try_count(self, count).map(|proposal| self.revoke(proposal)) {
                Some(()) => fits = count,
                None => too_many = count,
            }
        }
        try_count(self, fits).ok_or(conditions)
    }

    /// Goes through the flavor assignments as the queue's fungibility says: each as it is, and each with victims.
    fn try_assignments(
        &mut self,
        attempt: &AttemptContext,
        assignments: &[FlavorAssignment],
        conditions: &mut Vec<RequeueCondition>,
        effort: &mut Effort,
    ) -> Option<Proposal> {
        let queue = attempt.key.queue;
        let habit = self.quotas[attempt.key.queue].spec.fungibility;
        let mut steps: Vec<_> = (0..assignments.len()).flat_map(|index| [(index, false), (index, true)]).collect();
        steps.retain(|&(index, preempts)| !preempts || attempt.may_preempt && !assignments[index].includes_elastic);
        steps.sort_by_cached_key(|&(index, preempts)| {
            let total = &assignments[index].total;
            let height = match habit.shuns_borrowing {
                false => 0,
                true if preempts
                    && total.iter().all(|(pair, amount)| amount <= self.quotas[queue].cell(pair).share) =>
                {
                    0
                }
                true => usize::from(self.quotas.height(queue, total)),
            };
            if habit.prefers_preempting {
                [height, preempts.into(), index]
            } else if habit.preempts_at_once {
                [height, index, preempts.into()]
            } else {
                [preempts.into(), height, index]
            }
        });
        // Taking back what other queues borrow goes before preempting in the queue itself.
        let mut fallback = None;
        for (step, &(index, preempts)) in steps.iter().enumerate() {
            let assignment = &assignments[index];
            if !preempts {
                match self.try_as_it_is(attempt, assignment, effort) {
                    Ok(proposal) => return Some(self.with_more_members(attempt, proposal, effort)),
                    Err(more) => conditions.extend(more),
                }
                continue;
            }
            let is_untried = steps[step..].contains(&(index, false));
            if !(is_untried
                && self.try_as_it_is(attempt, assignment, effort).map(|proposal| self.revoke(proposal)).is_ok())
            {
                match self.find_victims(attempt, assignment, effort) {
                    Ok(victim_set) if !victim_set.takes_from_own_queue() => {
                        fallback = Some((assignment, victim_set, true))
                    }
                    Ok(victim_set) => drop(fallback.get_or_insert((assignment, victim_set, false))),
                    Err(more) => conditions.extend(more),
                }
            }
            let is_last = steps.get(step + 1).is_none_or(|next| !next.1);
            if let Some((assignment, victim_set, _)) = fallback.take_if(|(.., is_best)| is_last || *is_best)
                && let Some(proposal) = self
                    .reclaim_for_many(attempt, assignment, effort)
                    .or_else(|| self.solve_without(attempt, victim_set, assignment, effort))
            {
                return Some(proposal);
            }
        }
        None
    }

    fn try_as_it_is(
        &mut self,
        attempt: &AttemptContext,
        assignment: &FlavorAssignment,
        effort: &mut Effort,
    ) -> Result<Proposal, Vec<RequeueCondition>> {
        let sets_id = assignment.sets_id;
        let no_room = (RequeueSignal::Room(assignment.sets_id), 1);
        if let Some(shortage) = self.shortage(attempt, &assignment.total) {
            // Otherwise every gang with these pod sets would come through, to find that it has no room.
            if !self.pod_sets_table.is_refused(sets_id) && self.scheduling_queue.conditions.has_waiters(no_room) {
                let pod_sets = self.pod_sets_table.pod_sets(sets_id).clone();
                let refusal = self.solver(&pod_sets).refresh(None);
                if let Some(refusal) = refusal {
                    self.pod_sets_table.refuse(sets_id, refusal);
                }
            }
            return Err(self
                .quota_signals(attempt.key.queue, &shortage)
                .map(|(signal, rise)| self.requeue_condition(signal, rise))
                .collect());
        }
        if self.pod_sets_table.is_refused(sets_id) && !attempt.bypasses_reservations {
            return Err(vec![no_room]);
        }
        self.solve(assignment, effort).map_err(|refusal| {
            self.pod_sets_table.refuse(sets_id, refusal);
            vec![no_room]
        })
    }

    /// The proposal counts as a user of the assignment's pod sets.
    pub(in crate::engine) fn solve(
        &mut self,
        assignment: &FlavorAssignment,
        effort: &mut Effort,
    ) -> Result<Proposal, Refusal> {
        self.solve_with(assignment, effort, |_| ())
    }

    pub(in crate::engine) fn solve_with(
        &mut self,
        assignment: &FlavorAssignment,
        effort: &mut Effort,
        prepare: impl FnOnce(&mut Solver<'_>),
    ) -> Result<Proposal, Refusal> {
        let pod_sets = Arc::clone(self.pod_sets_table.pod_sets(assignment.sets_id));
        let mut solver = self.solver(&pod_sets);
        prepare(&mut solver);
        let result = solver.solve();
        let pods: u32 = solver.trial.node_assignments().iter().map(|node_assignment| node_assignment.count).sum();
        effort.spend(solver.steps_spent() + STEPS_PER_POD * u64::from(pods));
        result?;
        let (node_assignments, claims) = solver.commit();
        self.pod_sets_table.share(assignment.sets_id);
        Ok(Proposal { assignment: assignment.clone(), node_assignments, claims, victim_set: None })
    }

    /// Places the gang as if the victims had gone. Of the other allocations that are being left, it keeps only those
    /// that the gang has to wait for.
    pub(in crate::engine) fn solve_without(
        &mut self,
        preemptor: &AttemptContext,
        mut victim_set: VictimSet,
        assignment: &FlavorAssignment,
        effort: &mut Effort,
    ) -> Option<Proposal> {
        let mut tx = self.begin();
        let proposal = tx.remove(&victim_set.allocations()).solve(assignment, effort).ok();
        let nodes: HashSet<_> = proposal
            .iter()
            .flat_map(|proposal| &proposal.node_assignments)
            .map(|node_assignment| node_assignment.node)
            .collect();
        let has_relations = tx.pod_sets_table.pod_sets(assignment.sets_id).has_relations;
        victim_set.leaving.retain(|&allocation| {
            tx.restore(&[allocation]);
            let is_needed = has_relations
                || nodes.contains(&tx.allocations[allocation].node)
                || tx.shortage(preemptor, &assignment.total).is_some();
            if is_needed {
                tx.remove(&[allocation]);
            }
            is_needed
        });
        Some(Proposal { victim_set: Some(victim_set), ..proposal? })
    }

    pub(in crate::engine) fn revoke(&mut self, Proposal { assignment, node_assignments, .. }: Proposal) {
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id);
        for NodeAssignment { batch, node, count } in node_assignments {
            self.cluster.charge(node, &pod_sets.sets[pod_sets.batches[batch].pod_set].load, -(count as i32));
        }
        self.pod_sets_table.release(assignment.sets_id);
    }
}
