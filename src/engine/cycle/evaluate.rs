//! One gang's turn: flavors, quota, place and victims are judged together. Nothing is changed yet.

use std::sync::Arc;

use super::elastic::{reclaim_for_many, with_more_members};
use crate::engine::Effort;
use crate::engine::placement::{NodeAssignment, Refusal, Solver, solver_for};
use crate::engine::preemption::{VictimSet, find_victims};
use crate::engine::queue::{
    Attempt, FlavorAssignment, FlavorAssignments, QueueSignal, RequeueCondition, RequeueSignal, SchedulingQueue,
    flavor_assignment, quota_signals, release_assignments, worst_shortage,
};
use crate::engine::state::{AllocationId, FlavorResourceId, Load, NodeId, Rooms, State};
use crate::model::{Amount, Fungibility, HashSet, Name, PodDevices, Source};

/// What placing one pod is taken to cost, in the solver's steps.
const STEPS_PER_POD: u64 = 300;

/// A way for a gang to start.
pub struct Proposal {
    pub assignment: FlavorAssignment,
    pub placed: Vec<NodeAssignment>,
    pub claims: Vec<(Name, Source)>,
    /// If it is set, the room is free only when these have gone.
    pub victims: Option<VictimSet>,
    /// It was made with reservations open that the gang may pass.
    pub passes_holds: bool,
    /// It was made as if other preemptors' victims had gone, so it can't be carried out yet.
    pub counts_on_others: bool,
}

/// A proposal, or the requeue conditions to wait for.
pub type Evaluation = Result<Proposal, Vec<RequeueCondition>>;

impl Proposal {
    pub fn pods(&self) -> impl Iterator<Item = (NodeId, &Arc<Load>, u32, &[PodDevices])> {
        let load = |batch| &self.assignment.pod_sets.of_batch(batch).load;
        self.placed.iter().map(move |placed| (placed.node, load(placed.batch), placed.count, &placed.devices[..]))
    }

    pub fn rooms(&self, state: &State) -> Rooms {
        self.assignment.pod_sets.rooms(&state.cluster, &self.placed)
    }

    pub fn count(&self) -> u32 {
        self.placed.iter().map(|placed| placed.count).sum()
    }

    pub fn nodes(&self) -> HashSet<NodeId> {
        self.placed.iter().map(|placed| placed.node).collect()
    }
}

/// Call it with the gang's own reservation open. A gang that may start with fewer members gets as many as fit.
pub fn evaluate(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    effort: &mut Effort,
) -> Evaluation {
    let FlavorAssignments { full, smallest, .. } = &*attempt.assignments;
    let evaluation = try_assignments(state, pending, attempt, full, effort);
    let (Err(_), Some(mut fits)) = (&evaluation, attempt.key.least) else { return evaluation };
    let mut best = try_assignments(state, pending, attempt, smallest, effort)?;
    let mut too_many = attempt.pod_sets.pods();
    while fits + 1 < too_many {
        let count = fits.midpoint(too_many);
        let resized = |least: &FlavorAssignment| {
            flavor_assignment(state, pending, &attempt.key, &least.charges, Some(&[count]), false)
        };
        let resized =
            FlavorAssignments { full: smallest.iter().map(resized).collect(), ..FlavorAssignments::default() };
        match try_assignments(state, pending, attempt, &resized.full, effort) {
            Ok(proposal) => (best, fits) = (proposal, count),
            Err(_) => too_many = count,
        }
        release_assignments(pending, &resized);
    }
    Ok(best)
}

/// Goes through the flavor assignments as the queue's fungibility says: each as it is, and each with victims.
fn try_assignments(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    assignments: &[FlavorAssignment],
    effort: &mut Effort,
) -> Evaluation {
    let steps = fungibility_order(state, attempt, assignments);
    let mut conditions = Vec::new();
    // Taking back what other queues borrow goes before preempting in the queue itself.
    let mut fallback = None;
    for (step, &(index, preempts)) in steps.iter().enumerate() {
        let assignment = &assignments[index];
        if !preempts {
            match try_as_it_is(state, pending, attempt, assignment, effort) {
                Ok(proposal) => return Ok(with_more_members(state, pending, attempt, proposal, effort)),
                Err(more) => conditions.extend(more),
            }
            continue;
        }
        let is_untried = steps[step..].contains(&(index, false));
        if !(is_untried && try_as_it_is(state, pending, attempt, assignment, effort).is_ok()) {
            match find_victims(state, pending, attempt, assignment, effort) {
                Ok(victims) if borrows_unduly(state, attempt, assignment, &victims.allocations()).is_some() => {
                    conditions.push(pending.after_rise(state, QueueSignal::Changes.of(attempt.key.queue), 1));
                }
                Ok(victims) if !victims.takes_from_own_queue() => fallback = Some((assignment, victims, true)),
                Ok(victims) => _ = fallback.get_or_insert((assignment, victims, false)),
                Err(more) => conditions.extend(more),
            }
        }
        let is_last = steps.get(step + 1).is_none_or(|next| !next.1);
        if let Some((assignment, victims, _)) = fallback.take_if(|(.., is_best)| is_last || *is_best) {
            let for_many = reclaim_for_many(state, pending, attempt, assignment, effort);
            if let Some(proposal) = for_many.or_else(|| solve_without(state, attempt, victims, assignment, effort)) {
                return Ok(proposal);
            }
        }
    }
    Err(conditions)
}

/// Each assignment's index, and whether it is tried with victims.
fn fungibility_order(state: &State, attempt: &Attempt, assignments: &[FlavorAssignment]) -> Vec<(usize, bool)> {
    let queue = &state.quotas[attempt.key.queue];
    let Fungibility { shuns_borrowing, prefers_preempting, preempts_at_once } = queue.spec.fungibility;
    let mut steps: Vec<_> = (0..assignments.len()).flat_map(|index| [(index, false), (index, true)]).collect();
    steps.retain(|&(index, preempts)| !preempts || attempt.may_preempt && !assignments[index].includes_elastic);
    steps.sort_by_cached_key(|&(index, preempts)| {
        let total = &assignments[index].total;
        let makes_room_in_share = preempts && total.iter().all(|(pair, amount)| amount <= queue.cell(pair).share);
        let height =
            if shuns_borrowing && !makes_room_in_share { state.quotas.height(attempt.key.queue, total) } else { 0 };
        let [height, preempts] = [height.into(), preempts.into()];
        match (prefers_preempting, preempts_at_once) {
            (true, _) => [height, preempts, index],
            (false, true) => [height, index, preempts],
            (false, false) => [preempts, height, index],
        }
    });
    steps
}

fn try_as_it_is(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    assignment: &FlavorAssignment,
    effort: &mut Effort,
) -> Evaluation {
    let sets_id = assignment.sets_id;
    let no_room = (RequeueSignal::Room(sets_id), 1);
    if let Some((pair, excess)) = borrows_unduly(state, attempt, assignment, &[]) {
        return Err(vec![pending.after_rise(state, QueueSignal::Slack(pair).of(attempt.key.queue), excess)]);
    }
    if let Some(shortage) = worst_shortage(state, attempt, &assignment.total) {
        // Otherwise every gang with these pod sets would come through, to find that it has no room.
        if !pending.pod_sets.is_refused(sets_id)
            && pending.conditions.has_waiters(no_room)
            && let Some(refusal) = solver_for(state, &assignment.pod_sets).refresh(None)
        {
            pending.pod_sets.refuse(sets_id, refusal);
        }
        let signals = quota_signals(state, attempt.key.queue, &shortage);
        return Err(signals.map(|(signal, rise)| pending.after_rise(state, signal, rise)).collect());
    }
    if pending.pod_sets.is_refused(sets_id) && !attempt.bypasses_reservations {
        return Err(vec![no_room]);
    }
    solve(state, assignment, effort).map_err(|refusal| {
        pending.pod_sets.refuse(sets_id, refusal);
        vec![no_room]
    })
}

/// What a gang that may not borrow would, without these allocations.
fn borrows_unduly(
    state: &mut State,
    attempt: &Attempt,
    assignment: &FlavorAssignment,
    gone: &[AllocationId],
) -> Option<(FlavorResourceId, Amount)> {
    let queue =
        Some(attempt.key.queue).filter(|&queue| !attempt.key.borrows && state.quotas[queue].parent.is_some())?;
    state.begin().refund(gone).quotas.would_borrow(queue, &assignment.total)
}

pub fn solve(state: &mut State, assignment: &FlavorAssignment, effort: &mut Effort) -> Result<Proposal, Refusal> {
    run_solver(solver_for(state, &assignment.pod_sets), assignment, effort)
}

/// Places the gang as if the victims had gone. Of the other allocations that are being left, it keeps only those
/// that the gang has to wait for.
pub fn solve_without(
    state: &mut State,
    attempt: &Attempt,
    mut victims: VictimSet,
    assignment: &FlavorAssignment,
    effort: &mut Effort,
) -> Option<Proposal> {
    let mut tx = state.begin();
    let proposal = solve(tx.remove(&victims.allocations()), assignment, effort).ok()?;
    let nodes = proposal.nodes();
    victims.leaving.retain(|&id| {
        tx.restore(&[id]);
        let is_in_the_way = assignment.pod_sets.looks_beyond_its_nodes() || nodes.contains(&tx.allocations[id].node);
        let is_needed = is_in_the_way || worst_shortage(&tx, attempt, &assignment.total).is_some();
        if is_needed {
            tx.remove(&[id]);
        }
        is_needed
    });
    Some(Proposal { victims: Some(victims), ..proposal })
}

pub fn run_solver(
    mut solver: Solver<'_>,
    assignment: &FlavorAssignment,
    effort: &mut Effort,
) -> Result<Proposal, Refusal> {
    let result = solver.solve();
    let pods: u32 = solver.trial.node_assignments().iter().map(|placed| placed.count).sum();
    effort.spend(solver.steps_spent() + STEPS_PER_POD * u64::from(pods));
    result?;
    let (placed, claims) = solver.finish();
    Ok(Proposal {
        assignment: assignment.clone(),
        placed,
        claims,
        victims: None,
        passes_holds: false,
        counts_on_others: false,
    })
}
