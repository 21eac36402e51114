//! Gives a queue back what a hero has taken beyond that queue's part.
//!
//! A hero takes room where it is idle or close together, but cuts quota in proportion. So one donor can be left above
//! its cut quota, and another below. The second reclaims the difference as it would from a borrower, but its
//! victims are within the quota that they were promised, and so get the policy's notice.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::donors::Donors;
use super::victims::hero_victims;
use super::{HeroRequest, HeroVictim, Purpose};
use crate::engine::cycle::{Proposal, solve_without};
use crate::engine::preemption::find_victims;
use crate::engine::queue::{Attempt, DonorReclaim, SchedulingQueue, attempt_of, bypassable_reservations};
use crate::engine::state::{QueueId, State, Sum, UsageScope};
use crate::engine::{Decision, Effort, Engine, Victim};
use crate::model::{GangId, Victims};

/// So many gangs are tried in one plan. The others' turn comes when these have started.
const MAX_TRIES: usize = 32;

/// The victims of all reclaims that can be met together. It changes nothing.
pub fn plan_reclaims(
    state: &mut State,
    pending: &mut SchedulingQueue,
    request: &HeroRequest<'_>,
    donors: &Donors,
) -> Vec<HeroVictim> {
    let mut tx = state.begin();
    let mut served = Vec::new();
    let mut victims = Vec::<HeroVictim>::new();
    let mut tries = 0;
    let donor_queues: Vec<QueueId> = donors.list.iter().map(|donor| donor.queue).collect();
    let queues = donor_queues.iter().chain(&donors.bystanders);
    let classes: Vec<_> = queues.flat_map(|&queue| pending.classes_of(queue)).collect();
    for class in classes {
        let gangs: Vec<GangId> = pending.classes[class].tickets().take(MAX_TRIES).map(|(_, gang)| gang).collect();
        for gang in gangs {
            let is_next = pending.blocker_of(gang).is_none_or(|head| served.contains(&head));
            let is_donor = donor_queues.contains(&pending.classes[class].key.queue);
            if !is_next || tries >= MAX_TRIES || !may_reclaim(&tx, pending, gang, is_donor) {
                break;
            }
            tries += 1;
            let taken: BTreeSet<GangId> = victims.iter().map(|victim| victim.gang).collect();
            let is_open = |gang: &GangId| !taken.contains(gang);
            let over = donor_queues.iter().filter(|&&queue| tx.quotas.is_above_cut(queue));
            let all: BTreeSet<GangId> =
                over.flat_map(|&queue| tx.admitted.preemptible(queue)).map(|(_, gang)| gang).filter(is_open).collect();
            let chosen = all.intersection(request.chosen).copied().collect();
            let Some(proposal) =
                [chosen, all].into_iter().find_map(|among| try_reclaim(&mut tx, pending, gang, is_donor, among))
            else {
                break;
            };
            let queue = pending.classes[class].key.queue;
            let Some(set) = &proposal.victims else { break };
            victims.extend(hero_victims(&tx, set.units.iter(), request.at, Purpose::Reclaim { gang, is_donor }));
            tx.remove(&set.allocations()).place(proposal.pods()).charge(
                queue,
                &proposal.assignment.total,
                UsageScope::Both,
            );
            served.push(gang);
        }
    }
    victims
}

/// Proves the reclaim again with these gangs alone, and nominates their room. It gives those that must go.
pub fn settle_reclaim(engine: &mut Engine, gang: GangId, is_donor: bool, victims: BTreeSet<GangId>) -> Vec<Victim> {
    let proposal = try_reclaim(&mut engine.state, &mut engine.pending, gang, is_donor, victims);
    match proposal.and_then(|proposal| engine.commit_proposal(gang, proposal, false)) {
        Some(Decision::Preempt(preemption)) => preemption.victims,
        _ => Vec::new(),
    }
}

fn may_reclaim(state: &State, pending: &SchedulingQueue, gang: GangId, is_donor: bool) -> bool {
    let Some(class) = pending.class_of(gang).filter(|class| class.key.is_initial_admission && class.key.preempts)
    else {
        return false;
    };
    let has_right = |total: &Sum| right_to_reclaim(state, class.key.queue, total, is_donor).is_some();
    class.key.hero_role.hero().is_none()
        && state.holds(gang) == 0
        && class.assignments.full.iter().any(|assignment| has_right(&assignment.total))
}

/// Whether the sum is promised to the queue whatever happens, or `None` if it may not reclaim at all.
fn right_to_reclaim(state: &State, queue: QueueId, total: &Sum, is_donor: bool) -> Option<bool> {
    let is_promised = !is_donor || state.quotas.is_within_floor(queue, total);
    let reclaims = state.quotas[queue].spec.preemption.reclaim != Victims::Never;
    (state.quotas.is_entitled(queue, total) && (is_promised || reclaims)).then_some(is_promised)
}

fn try_reclaim(
    state: &mut State,
    pending: &mut SchedulingQueue,
    gang: GangId,
    is_donor: bool,
    among: BTreeSet<GangId>,
) -> Option<Proposal> {
    let attempt = attempt_of(state, pending, gang).filter(|_| !among.is_empty())?;
    let among = Arc::new(among);
    let effort = &mut Effort::default();
    let mut tx = state.begin();
    let bypassable = bypassable_reservations(&tx, pending, gang);
    tx.open(&bypassable);
    attempt.assignments.whole().find_map(|assignment| {
        let is_promised = right_to_reclaim(&tx, attempt.key.queue, &assignment.total, is_donor)?;
        let reclaim = Some(DonorReclaim { among: among.clone(), is_promised });
        let attempt = Attempt { reclaim, evicts_backfilled: false, ..attempt.clone() };
        let victim_set = find_victims(&mut tx, pending, &attempt, assignment, effort).ok()?;
        solve_without(&mut tx, &attempt, victim_set, assignment, effort)
    })
}
