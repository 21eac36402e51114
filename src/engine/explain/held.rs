//! The reason of a gang that may be waiting for a hero or a starving gang.

use super::waiting::{behind_head, by_quota, lacks_place};
use super::{ReasonDetail, quota};
use crate::engine::queue::{
    Attempt, FlavorAssignment, SchedulingQueue, bypassable_reservations, has_place, worst_shortage,
};
use crate::engine::state::{Owner, Rooms, Shortage, State};
use crate::messages::{Note, Reason, ReservedFor, Why};
use crate::model::{Code, GangRequest};

/// Quota is judged as it would be without heroes and starving gangs, and so is a place that isn't there anyway.
pub fn waits_among_reservations(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    detail: ReasonDetail,
) -> Option<Reason> {
    let class = &pending.classes[attempt.class];
    let owners: Vec<Owner> = state.reservations.binding(class.root).map(|(owner, _)| owner.clone()).collect();
    let known = class.explained.clone().filter(|(revision, _)| *revision == state.revision);
    let reason = known.map(|(_, reason)| reason).unwrap_or_else(|| {
        let bypassable = bypassable_reservations(state, pending, attempt.gang);
        let in_the_way: Vec<&Owner> = owners.iter().filter(|owner| !bypassable.contains(owner)).collect();
        let reason = reason_with_all_open(state.begin().open(&owners), pending, attempt, &in_the_way, detail);
        if detail == ReasonDetail::Full {
            pending.classes[attempt.class].explained = Some((state.revision, reason.clone()));
        }
        reason
    });
    let is_behind = reason.as_ref().is_none_or(|reason| reason.code > Code::BehindInQueue);
    match pending.blocker_of(attempt.gang).filter(|_| is_behind) {
        Some(head) => behind_head(state, pending, head),
        None if state.reservations.has_scale_up(attempt.gang) => reason.or_else(|| Some(Why::AwaitingDelivery.into())),
        None if state.reservations.gathers_for(attempt.gang) => Some(reason?.with(Note::HasReservation)),
        None => reason,
    }
}

fn reason_with_all_open(
    state: &mut State,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    in_the_way: &[&Owner],
    detail: ReasonDetail,
) -> Option<Reason> {
    let queue = attempt.key.queue;
    let (payable, short) = by_quota(state, pending, attempt);
    if payable.iter().any(|assignment| has_place(state, assignment)) {
        return held_by(state, pending, attempt, payable[0], in_the_way);
    }
    let before_cuts =
        |assignment: &FlavorAssignment| state.quotas.shortages_before_cuts(queue, &assignment.total).next();
    if let Some(assignment) = short.iter().find(|assignment| before_cuts(assignment).is_none()) {
        let Shortage { pair, asked, left, .. } = worst_shortage(state, attempt, &assignment.total)?;
        let asked = quota::quantity(&state.quotas, pair, asked);
        let heroes = state.hero_names(state.quotas.cutters(queue));
        return Some(Why::QuotaCut { asked, queue: state.quotas[queue].key.clone(), left: left.max(0), heroes }.into());
    }
    if payable.is_empty() && !short.is_empty() {
        return Some(quota::exceeded(&state.quotas, queue, short.into_iter().filter_map(before_cuts)));
    }
    let mut rooms = Rooms::new();
    for (node, node_use) in state.heroes.keys().flat_map(|policy| state.hero_node_use(policy)) {
        rooms.entry(node).or_default().add_room(&node_use.all, 1);
    }
    if !rooms.is_empty() && payable.iter().any(|assignment| has_place(state.begin().set_aside(&rooms, -1), assignment))
    {
        return Some(
            Why::BesideHero { heroes: state.hero_names(state.heroes.keys()), count: rooms.len() as u32 }.into(),
        );
    }
    lacks_place(state, pending, &payable, &attempt.assignments, detail)
}

fn held_by(
    state: &mut State,
    pending: &SchedulingQueue,
    attempt: &Attempt,
    assignment: &FlavorAssignment,
    in_the_way: &[&Owner],
) -> Option<Reason> {
    let stops_it = |owner: &&&Owner| {
        let mut tx = state.begin();
        worst_shortage(tx.close(owner), attempt, &assignment.total).is_some() || !has_place(&mut tx, assignment)
    };
    let owner = in_the_way.iter().find(stops_it).or(in_the_way.first())?;
    let reservation = state.reservations.get(owner)?;
    let owner = match owner {
        Owner::Hero(policy) => ReservedFor::Hero { heroes: state.hero_names([policy]) },
        Owner::Spares(policy) => ReservedFor::Spares { heroes: state.hero_names([policy]) },
        Owner::Preemptor(gang) => {
            let GangRequest { missing, queue, .. } = pending.request_of(*gang)?;
            ReservedFor::Preemptor { size: missing.total, queue: queue.clone() }
        }
        Owner::ScaleUp(gang) => {
            let GangRequest { missing, queue, .. } = pending.request_of(*gang)?;
            ReservedFor::ScaleUp { size: missing.total.max(1), queue: queue.clone() }
        }
        Owner::Starving(gang) | Owner::Gang(gang) => {
            let GangRequest { missing, queue, .. } = pending.request_of(*gang)?;
            ReservedFor::Starving { size: missing.total, queue: queue.clone(), waited: pending.age_index.hold_after? }
        }
    };
    let count = reservation.rooms.len() as u32;
    Some(Why::Reserved { count, owner, open_for: reservation.open_for(state.now), lends: reservation.lends }.into())
}
