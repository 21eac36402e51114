//! A gang's turn beside the room and quota that are gathered for other gangs.

use std::sync::Arc;

use super::Proposal;
use super::evaluate::{Evaluation, evaluate};
use crate::engine::preemption::EvictionUnit;
use crate::engine::queue::{
    Attempt, QueueSignal, RequeueCondition, RequeueSignal, SchedulingQueue, bypassable_reservations, is_within_nominal,
    quota_signals, worst_shortage,
};
use crate::engine::state::{NodeId, Owner, Room, State, Transaction, UsageScope};
use crate::engine::{Effort, Engine};
use crate::model::{Amount, HashSet, Victims};

/// The reservations that concern a gang.
pub(super) struct HoldsAroundGang {
    pub bypassable: Vec<Owner>,
    /// Those of waiting gangs that it must leave alone.
    pub in_the_way: Vec<Owner>,
}

impl HoldsAroundGang {
    pub fn around(state: &State, pending: &SchedulingQueue, attempt: &Attempt) -> HoldsAroundGang {
        let bypassable = bypassable_reservations(state, pending, attempt.gang);
        let binding = state.reservations.binding(state.quotas[attempt.key.queue].root).map(|(owner, _)| owner);
        let in_the_way = binding.filter(|owner| owner.waiting_gang().is_some() && !bypassable.contains(owner));
        HoldsAroundGang { in_the_way: in_the_way.cloned().collect(), bypassable }
    }

    /// The same if it may pass these too.
    pub fn passing(&self, may_pass: impl Fn(&Owner) -> bool) -> HoldsAroundGang {
        let (more, in_the_way): (Vec<_>, _) = self.in_the_way.iter().cloned().partition(may_pass);
        HoldsAroundGang { bypassable: [self.bypassable.clone(), more].concat(), in_the_way }
    }
}

/// A refusal in a transaction: how far each signal has to rise from what it reads there.
type Rises = Vec<(RequeueSignal, Amount)>;

fn evaluate_in(
    tx: &mut Transaction<'_>,
    pending: &mut SchedulingQueue,
    attempt: &Attempt,
    effort: &mut Effort,
) -> Result<Proposal, Rises> {
    let attempt = Attempt { bypasses_reservations: true, ..attempt.clone() };
    match evaluate(tx, pending, &attempt, effort) {
        Ok(proposal) => Ok(Proposal { passes_holds: true, ..proposal }),
        Err(marks) => Err(marks.into_iter().map(|(signal, mark)| (signal, mark - pending.read(tx, signal))).collect()),
    }
}

impl Engine {
    /// A gang leaves others' reservations alone if it can.
    pub(super) fn propose(&mut self, attempt: &Attempt, holds: &HoldsAroundGang, effort: &mut Effort) -> Evaluation {
        let gang = attempt.gang;
        // The first member above the minimum to be placed would give up the nomination for the rest.
        if attempt.rank.elastic && self.state.awaited_by(gang).next().is_some() {
            return Err(Vec::new());
        }
        if attempt.may_preempt && !holds.in_the_way.is_empty() {
            let mut conditions = match self.propose(&attempt.without_preemption(), holds, effort) {
                Ok(proposal) => return Ok(proposal),
                Err(conditions) => conditions,
            };
            return self.preempt_beside(attempt, holds, effort).map_err(|more| {
                conditions.extend(more);
                conditions
            });
        }
        if holds.bypassable.is_empty() {
            return evaluate(&mut self.state.begin_for(gang), &mut self.pending, attempt, effort);
        }
        let without_victims = attempt.without_preemption();
        if !self.state.reservations.gathers_for(gang)
            && let Ok(proposal) = evaluate(&mut self.state.begin_for(gang), &mut self.pending, &without_victims, effort)
        {
            return Ok(proposal);
        }
        if let Some(proposal) = self.on_its_own_nodes(&without_victims, holds, effort) {
            return Ok(proposal);
        }
        let evaluation =
            evaluate_in(self.state.begin_for(gang).open(&holds.bypassable), &mut self.pending, attempt, effort);
        evaluation.map_err(|rises| self.conditions_outside(attempt, holds, rises))
    }

    /// A gang that has places keeps to their nodes. Elsewhere it would take held room, and leave its victims' empty.
    pub(super) fn on_its_own_nodes(
        &mut self,
        attempt: &Attempt,
        holds: &HoldsAroundGang,
        effort: &mut Effort,
    ) -> Option<Proposal> {
        let reservations = &self.state.reservations;
        let slots = self.state.allocations.each(reservations.slots(attempt.gang)).map(|slot| slot.node);
        let warned = reservations.get(&Owner::Preemptor(attempt.gang)).into_iter().flat_map(|held| held.rooms.keys());
        let own: HashSet<NodeId> = slots.chain(warned.copied()).collect();
        if own.is_empty() {
            return None;
        }
        let mut tx = self.state.begin_for(attempt.gang);
        for owner in &holds.bypassable {
            let mut elsewhere = tx.reservations.get(owner).map(|held| held.rooms.clone()).unwrap_or_default();
            elsewhere.retain(|node, _| !own.contains(node));
            tx.open(std::slice::from_ref(owner)).set_aside(&elsewhere, 1);
        }
        evaluate_in(&mut tx, &mut self.pending, attempt, effort).ok()
    }

    /// Nobody is evicted to make up for what is held for a third gang. So victims are chosen as if held quota were
    /// free, and a held node owed its owner no more than it has gathered. Other preemptors count as if their victims had gone.
    fn preempt_beside(&mut self, attempt: &Attempt, holds: &HoldsAroundGang, effort: &mut Effort) -> Evaluation {
        let mut tx = self.state.begin_for(attempt.gang);
        tx.open(&holds.bypassable);
        for owner in &holds.in_the_way {
            let Some(reservation) = tx.reservations.get(owner).cloned() else { continue };
            let warning = owner.waiting_gang().and_then(|gang| self.warnings.get(&gang));
            if let Some(warning) = warning {
                let victims = warning.allocations(&tx);
                tx.remove(&victims);
            } else {
                for (&node, room) in &reservation.rooms {
                    let free = &tx.cluster[node].free;
                    let owed = room.positive().map(|(resource, held)| (resource, held.min(-free.get(resource))));
                    tx.set_aside_on(node, &owed.collect::<Room>(), -1);
                }
            }
            match reservation.quota {
                Some((queue, sum)) if warning.is_some() => _ = tx.charge(queue, &sum, UsageScope::After),
                Some((queue, sum)) => _ = tx.open_quota(queue, &sum),
                None => {}
            }
        }
        // By evicting a guest, it would get held room that it has no right to.
        let mut attempt = attempt.clone();
        attempt.victim_filter.except =
            Arc::new(holds.in_the_way.iter().flat_map(|owner| self.starvation.guests_of(owner)).collect());
        let attempt = &attempt;
        let evaluation = evaluate_in(&mut tx, &mut self.pending, attempt, effort);
        drop(tx);
        let has_warned = holds.in_the_way.iter().any(|owner| matches!(owner, Owner::Preemptor(_)));
        match evaluation {
            Ok(proposal) => match self.objection_to(attempt, holds, &proposal) {
                None => {
                    let counts_on_others = has_warned && self.takes_from_preemptors(attempt, holds, &proposal);
                    Ok(Proposal { counts_on_others, ..proposal })
                }
                Some(mut rises) => {
                    rises.push((QueueSignal::Changes.of(attempt.key.queue), 1));
                    rises.extend(has_warned.then_some((RequeueSignal::Releases, 1)));
                    Err(rises
                        .into_iter()
                        .map(|(signal, rise)| self.pending.after_rise(&self.state, signal, rise))
                        .collect())
                }
            },
            Err(rises) => Err(self.conditions_outside(attempt, holds, rises)),
        }
    }

    /// Whether the proposal needs more than its own victims free, where other preemptors' victims are yet to go.
    fn takes_from_preemptors(&mut self, attempt: &Attempt, holds: &HoldsAroundGang, proposal: &Proposal) -> bool {
        let Some(victims) = &proposal.victims else { return true };
        let (queue, total) = (attempt.key.queue, &proposal.assignment.total);
        let rooms = proposal.rooms(&self.state);
        let deficits = |state: &State| -> Vec<Amount> {
            let of_room = rooms.iter().flat_map(|(&node, room)| {
                room.positive().map(move |(resource, _)| (-state.cluster[node].free.get(resource)).max(0))
            });
            of_room.chain(total.iter().map(|(pair, _)| state.quotas.overdrawn(queue, pair))).collect()
        };
        let open = holds.passing(|owner| matches!(owner, Owner::Starving(_) | Owner::ScaleUp(_))).bypassable;
        let mut tx = self.state.begin_for(attempt.gang);
        let before = deficits(tx.open(&open).remove(&victims.leaving));
        let evicted: Vec<_> = victims.evicted().collect();
        tx.remove(&evicted).charge(queue, total, UsageScope::Both).place(proposal.pods());
        let lacks_devices =
            proposal.placed.iter().flat_map(|placed| &placed.devices).any(|own| tx.cluster.devices.are_contested(own));
        lacks_devices || deficits(&tx).into_iter().zip(before).any(|(after, before)| after > before)
    }

    /// What must rise first, if the proposal would take held quota that its victims don't make good, or evict a gang
    /// that could stay but for the holds.
    fn objection_to(&mut self, attempt: &Attempt, holds: &HoldsAroundGang, proposal: &Proposal) -> Option<Rises> {
        let (starving, warned): (Vec<_>, Vec<_>) =
            holds.in_the_way.iter().cloned().partition(|owner| !matches!(owner, Owner::Preemptor(_)));
        let reclaims = self.reclaims_from(attempt, holds);
        let Some(victims) = &proposal.victims else { return (!warned.is_empty() || !reclaims).then(Vec::new) };
        let (queue, total) = (attempt.key.queue, &proposal.assignment.total);
        let mut tx = self.state.begin_for(attempt.gang);
        tx.open(&holds.bypassable).open(&warned).remove(&victims.leaving);
        let before: Vec<Amount> = total.iter().map(|(pair, _)| tx.quotas.overdrawn(queue, pair)).collect();
        let evicted: Vec<_> = victims.evicted().collect();
        let shortage = worst_shortage(tx.remove(&evicted), attempt, total).filter(|_| !reclaims);
        let rises: Option<Rises> = shortage.map(|shortage| quota_signals(&tx, queue, &shortage).collect());
        tx.charge(queue, total, UsageScope::Both).place(proposal.pods());
        let takes_held = total.iter().zip(before).any(|((pair, _), before)| tx.quotas.overdrawn(queue, pair) > before);
        if takes_held && rises.is_some() {
            return rises;
        }
        let is_on_held_node = proposal.placed.iter().any(|placed| tx.reservations.gathers_on(placed.node));
        tx.open(&starving);
        let could_stay = |unit: &EvictionUnit| {
            tx.restore(&unit.allocations);
            let has_room = tx.allocations.each(&unit.allocations).all(|pod| {
                tx.cluster[pod.node].free.iter().all(|(_, free)| free >= 0)
                    && !tx.cluster.devices.are_contested(pod.devices())
            });
            let has_quota = total.iter().all(|(pair, _)| tx.quotas.overdrawn(queue, pair) == 0);
            tx.remove(&unit.allocations);
            has_room && has_quota
        };
        let is_in_vain = is_on_held_node && warned.is_empty() && victims.units.iter().any(could_stay);
        is_in_vain.then(|| vec![(RequeueSignal::HeldRoom, 1), (RequeueSignal::Releases, 1)])
    }

    /// Whether the gang could take its quota back from borrowers. It then needn't wait for other queues to gather theirs.
    fn reclaims_from(&self, attempt: &Attempt, holds: &HoldsAroundGang) -> bool {
        let queue = attempt.key.queue;
        let mut owners = holds.in_the_way.iter().filter_map(|owner| self.pending.class_of(owner.waiting_gang()?));
        self.state.quotas[queue].spec.preemption.reclaim != Victims::Never
            && is_within_nominal(&self.state, &self.pending.classes[attempt.class])
            && owners.all(|theirs| theirs.key.queue != queue)
    }

    /// Outside the transaction, signals don't show what comes free where it is gathered.
    fn conditions_outside(
        &mut self,
        attempt: &Attempt,
        holds: &HoldsAroundGang,
        mut rises: Rises,
    ) -> Vec<RequeueCondition> {
        use RequeueSignal::{HeldRoom, Places, PlacesWithHeld, Queue, Room};

        let root = self.state.quotas[attempt.key.queue].root;
        let has_rooms = |owner| self.state.reservations.get(owner).is_some_and(|held| !held.rooms.is_empty());
        let is_starving = |owner: &Owner| matches!(owner, Owner::Starving(_));
        let (passes_rooms, are_counted) =
            (holds.bypassable.iter().any(has_rooms), holds.bypassable.iter().all(is_starving));
        let mut on_held_nodes = Vec::new();
        for (signal, rise) in &mut rises {
            match *signal {
                Queue(_, QueueSignal::Headroom(_)) => (*signal, *rise) = (QueueSignal::Changes.of(root), 1),
                Room(id) | Places(id)
                    if passes_rooms && are_counted && self.pending.pod_sets.count_places(&mut self.state, id) =>
                {
                    let lacking = Amount::from(self.pending.pod_sets.pod_sets(id).missing.total.max(1))
                        - self.pending.read(&self.state, PlacesWithHeld(id));
                    let rise = if *signal == Room(id) { lacking } else { (*rise).min(lacking) };
                    on_held_nodes.push(if lacking > 0 { (PlacesWithHeld(id), rise) } else { (HeldRoom, 1) });
                }
                other if passes_rooms && other.is_about_room() => on_held_nodes.push((HeldRoom, 1)),
                _ => {}
            }
        }
        let condition = |(signal, rise)| match signal {
            Room(_) => (signal, 1),
            _ => self.pending.after_rise(&self.state, signal, rise),
        };
        rises.into_iter().chain(on_held_nodes).map(condition).collect()
    }
}
