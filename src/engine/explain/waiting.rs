//! The first of the reasons for which a gang in line waits.

use super::held::waits_among_reservations;
use super::overpromise::overpromise_for;
use super::quota;
use crate::engine::Engine;
use crate::engine::placement::solver_for;
use crate::engine::queue::{
    Attempt, FlavorAssignment, FlavorAssignments, Postponement, SchedulingQueue, attempt_of, is_possible, never_fits,
    worst_shortage,
};
use crate::engine::state::{QueueId, State};
use crate::messages::{Note, Reason, Why};
use crate::model::{GangId, GangRequest, IndexMap, IndexSet, Name};

const FLAVORS_NAMED: usize = 3;

/// The numbers in a reason can cost a look at every node.
#[derive(Clone, Copy, PartialEq)]
pub enum ReasonDetail {
    Full,
    CodeOnly,
}

pub fn why_waiting(engine: &mut Engine, gang: GangId, detail: ReasonDetail) -> Option<Reason> {
    let attempt = attempt_of(&engine.state, &engine.pending, gang)?;
    if let Some(reason) =
        never_starts(&mut engine.state, &mut engine.pending, attempt.key.queue, &attempt.assignments, detail)
    {
        return Some(reason);
    }
    if attempt.is_nominated {
        return Some(Why::AwaitingVictims { count: engine.state.awaited_by(gang).count() as u64 }.into());
    }
    match engine.pending.postponement_of(&engine.state, gang).filter(|_| engine.pending.blocker_of(gang).is_none()) {
        Some((Postponement::Patience(_), until)) => return Some(Why::AwaitingFinishes { until }.into()),
        Some((Postponement::MinRuntime(_), until)) => {
            return Some(Why::AwaitingMinRuntime { min_runtime: engine.state.delays.min_runtime, until }.into());
        }
        Some((Postponement::Settling(_), _)) => return Some(Why::AwaitingSettling.into()),
        None => {}
    }
    let mut tx = engine.state.begin_for(gang);
    let root = tx.quotas[attempt.key.queue].root;
    if tx.reservations.binding(root).next().is_some() || !tx.heroes.is_empty() {
        return waits_among_reservations(&mut tx, &mut engine.pending, &attempt, detail);
    }
    let (payable, short) = by_quota(&mut tx, &mut engine.pending, &attempt);
    if payable.is_empty() && !short.is_empty() {
        let shortages = short.iter().filter_map(|assignment| worst_shortage(&tx, &attempt, &assignment.total));
        return Some(quota::exceeded(&tx.quotas, attempt.key.queue, shortages));
    }
    match engine.pending.blocker_of(gang) {
        Some(head) => behind_head(&mut tx, &mut engine.pending, head),
        None => lacks_place(&mut tx, &mut engine.pending, &payable, &attempt.assignments, detail),
    }
}

/// The `NeverFits` reason of a gang that is not in line, if it has one.
pub fn would_never_fit(engine: &mut Engine, gang: GangId, request: &GangRequest) -> Option<Reason> {
    engine.pending.with_assignments(&mut engine.state, gang, request, |state, pending, queue, assignments| {
        never_starts(state, pending, queue, assignments, ReasonDetail::Full)
    })?
}

/// Whether a gang in line could start only by borrowing.
pub fn would_borrow(engine: &Engine, gang: GangId) -> bool {
    engine.pending.class_of(gang).is_some_and(|class| class.queue_rank.height > 0)
}

/// Of the flavor assignments that could ever start, those that have their quota, and the rest.
pub fn by_quota<'a>(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &'a Attempt,
) -> (Vec<&'a FlavorAssignment>, Vec<&'a FlavorAssignment>) {
    let possible: Vec<_> =
        attempt.assignments.least().filter(|least| is_possible(state, pending, attempt.key.queue, least)).collect();
    possible.into_iter().partition(|assignment| worst_shortage(state, attempt, &assignment.total).is_none())
}

pub fn never_starts(
    state: &mut State,
    pending: &mut SchedulingQueue,
    queue: QueueId,
    assignments: &FlavorAssignments,
    detail: ReasonDetail,
) -> Option<Reason> {
    let reasons =
        assignments.least().map(|assignment| Some((rules_out(state, pending, queue, assignment)?, assignment)));
    // Where one flavor lacks quota and another lacks nodes, nodes would help.
    match reasons.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(reason, _)| !reason.why.more_nodes_would_help())
    {
        Some((reason, told)) if !assignments.is_partial => {
            Some(with_other_flavors(state, pending, reason, told, assignments, detail))
        }
        _ => assignments.obstacle.clone(),
    }
}

fn rules_out(
    state: &mut State,
    pending: &mut SchedulingQueue,
    queue: QueueId,
    assignment: &FlavorAssignment,
) -> Option<Reason> {
    let of_quota = quota::beyond_reach(&state.quotas, queue, &assignment.total);
    of_quota.or_else(|| Some(in_flavors(never_fits(state, pending, assignment)?, assignment)))
}

pub fn lacks_place(
    state: &mut State,
    pending: &mut SchedulingQueue,
    payable: &[&FlavorAssignment],
    assignments: &FlavorAssignments,
    detail: ReasonDetail,
) -> Option<Reason> {
    let is_telling = !assignments.is_partial || assignments.full.iter().any(|assignment| assignment.includes_elastic);
    let Some(assignment) = payable.first().filter(|_| is_telling) else {
        return Some(Why::TooManyAssignments.into());
    };
    let reason = in_flavors(does_not_fit(state, pending, assignment, detail)?, assignment);
    let queue = assignment.charges.first().map(|charge| charge.queue).filter(|_| detail == ReasonDetail::Full);
    let overpromise = queue.and_then(|queue| overpromise_for(state, queue, assignment));
    let reason =
        overpromise.map(|overpromise| Note::Overpromised { overpromise }).into_iter().fold(reason, Reason::with);
    Some(with_other_flavors(state, pending, reason, assignment, assignments, detail))
}

pub fn behind_head(state: &mut State, pending: &mut SchedulingQueue, head: GangId) -> Option<Reason> {
    let Attempt { key, assignments, rank, .. } = attempt_of(state, pending, head)?;
    let (size, priority) = (pending.request_of(head)?.missing.total, rank.priority.0);
    Some(Reason::from(match never_starts(state, pending, key.queue, &assignments, ReasonDetail::CodeOnly) {
        Some(_) => Why::BehindHeadThatNeverFits { size, priority },
        None => Why::BehindHead { size, priority },
    }))
}

fn does_not_fit(
    state: &mut State,
    pending: &mut SchedulingQueue,
    assignment: &FlavorAssignment,
    detail: ReasonDetail,
) -> Option<Reason> {
    let entry = &mut pending.pod_sets.all[assignment.sets_id];
    let revision = state.revision;
    if entry.explained.as_ref().is_none_or(|(explained_at, _)| *explained_at != revision) {
        let mut solver = solver_for(state, &assignment.pod_sets);
        let refusal = solver.refresh(entry.refusal.as_ref())?;
        if detail == ReasonDetail::CodeOnly {
            return Some(Why::Quoted { code: refusal.code(), text: String::new() }.into());
        }
        entry.explained = Some((revision, refusal.reason(&mut solver)));
    }
    Some(entry.explained.as_ref()?.1.clone())
}

/// Adds why the flavors that the reason is not about don't help either.
fn with_other_flavors(
    state: &mut State,
    pending: &mut SchedulingQueue,
    reason: Reason,
    told: &FlavorAssignment,
    assignments: &FlavorAssignments,
    detail: ReasonDetail,
) -> Reason {
    let flavored = told.charges.iter().find(|charge| !charge.flavors.is_empty());
    let Some(queue) = flavored.filter(|_| detail == ReasonDetail::Full).map(|charge| charge.queue) else {
        return reason;
    };
    let mut others = IndexMap::default();
    for assignment in assignments.least() {
        others.entry(flavors_of(assignment)).or_insert(assignment);
    }
    others.shift_remove(&flavors_of(told));
    let mut notes = IndexSet::default();
    for (flavors, assignment) in others.into_iter().take(FLAVORS_NAMED) {
        let shortage = state.quotas.shortages(queue, &assignment.total).next();
        let reason = rules_out(state, pending, queue, assignment).or_else(|| match shortage {
            Some(shortage) => Some(quota::exceeded(&state.quotas, queue, [shortage])),
            None => does_not_fit(state, pending, assignment, detail),
        });
        notes.extend(reason.map(|reason| Note::OtherFlavor { flavors, reason }));
    }
    for pod_set in &told.pod_sets.sets {
        let groups = state.quotas.groups_for(queue, &pod_set.load, &state.catalog);
        for (flavor, _) in groups.into_iter().flat_map(|group| &group.flavors) {
            let mismatch = state.quotas.mismatch(flavor, &pod_set.shape.rules);
            notes.extend(mismatch.map(|mismatch| Note::UnsuitableFlavor { flavor: flavor.clone(), mismatch }));
        }
    }
    notes.into_iter().take(FLAVORS_NAMED).fold(reason, Reason::with)
}

fn flavors_of(assignment: &FlavorAssignment) -> Vec<Name> {
    let flavors: IndexSet<&Name> = assignment.charges.iter().flat_map(|charge| charge.flavors.iter()).collect();
    flavors.into_iter().cloned().collect()
}

/// Says which flavors a reason about nodes is about.
fn in_flavors(reason: Reason, assignment: &FlavorAssignment) -> Reason {
    let flavors = flavors_of(assignment);
    if flavors.is_empty() { reason } else { reason.with(Note::InFlavor { flavors }) }
}
