//! Which of a tree's overdue gangs get a hold: the first in line for each set of nodes.

use std::time::Duration;

use super::contest::NodeSet;
use super::plan::ReservationPlan;
use super::starving::{LOOKS_WITHOUT_PAUSE, Starvation, StarvingGang};
use crate::engine::queue::{
    AgeKey, QueueRank, SchedulingQueue, holds_as_borrower, is_ahead_of, is_within_nominal, with_usage,
};
use crate::engine::state::{Owner, QueueId, Reservation, State};
use crate::model::GangId;

const FIRST_RECONSIDERATION: Duration = Duration::from_secs(60);
/// Every hold that can be in a tree's way slows its decisions a little, so further gangs wait until one has ended.
const MAX_RIVALS: usize = 64;

#[derive(Clone, Copy)]
struct Contender {
    gang: GangId,
    /// It has no queue, or it or an earlier gang of its queue would borrow.
    borrows: bool,
}

/// The other holds, as one contender sees them.
#[derive(Default)]
pub(super) struct Rivals {
    /// Those that it goes before.
    pub yielding: Vec<Owner>,
    /// How many others there are, and the nodes that they compete for: those of its tree, and all of them.
    count: usize,
    pub nodes_of_tree: NodeSet,
    pub nodes: NodeSet,
}

impl Starvation {
    /// A gang keeps its hold until it starts, unless one that competes for its nodes goes before it.
    pub(super) fn choose_starving_gangs(&mut self, state: &mut State, pending: &mut SchedulingQueue, root: QueueId) {
        let contenders = self.contenders_in(state, pending, root);
        let mut incumbents = Vec::new();
        for gang in self.in_tree.get(&root).cloned().unwrap_or_default() {
            match contenders.iter().find(|contender| contender.gang == gang) {
                Some(contender) => incumbents.push(*contender),
                None => self.end_starving(state, pending, gang),
            }
        }
        let challenges = |contender: &&Contender| {
            incumbents.iter().any(|incumbent| displaces(state, pending, **contender, incumbent.gang))
        };
        let first: Vec<Contender> = contenders.iter().filter(challenges).chain(&incumbents).copied().collect();
        let mut chosen = Vec::new();
        for contender @ Contender { gang, .. } in first.into_iter().chain(contenders) {
            if chosen.contains(&gang) {
                continue;
            }
            let rivals = self.rivals_of(state, pending, contender, root, &chosen);
            if self.is_settled(pending, gang, &rivals) {
                chosen.push(gang);
                continue;
            } else if self.is_ruled_out(state, pending, gang, root, &rivals) {
                continue;
            } else if self.looks > LOOKS_WITHOUT_PAUSE {
                pending.age_index.unsettled.insert(root);
                return;
            }
            match self.plan_reservation(state, pending, gang, &rivals) {
                ReservationPlan::Now => return self.ready.extend([root]),
                ReservationPlan::Later(reservation, nodes) => {
                    self.hold_for(state, pending, gang, nodes, *reservation);
                    self.displace(state, pending, gang, &rivals.yielding);
                    chosen.push(gang);
                }
                ReservationPlan::Never => {
                    self.end_starving(state, pending, gang);
                    if rivals.count == 0 {
                        // Its usage may have kept a gang that is ahead of it from contending.
                        let takes_turns = pending.account_of(gang).is_some();
                        if self.unresolvable.entry(root).or_default().insert(gang) && takes_turns {
                            pending.age_index.unsettled.insert(root);
                        }
                    } else {
                        self.outcompeted.insert(gang, self.holds_ended);
                        self.waiting_trees.insert(root);
                    }
                }
            }
        }
    }

    /// The overdue gangs in the order of their turns. As in the line, none goes before an earlier one of its queue.
    fn contenders_in(&mut self, state: &State, pending: &SchedulingQueue, root: QueueId) -> Vec<Contender> {
        let unresolvable = self.unresolvable.get(&root);
        // A gang keeps its hold when another account comes to lead its equivalence class.
        let keeps_hold = |gang: &GangId| {
            pending.account_of(*gang).is_some()
                && pending.class_of(*gang).is_some_and(|class| class.key.is_initial_admission && class.root == root)
        };
        let holders = self.in_tree.get(&root).into_iter().flatten().copied().filter(keeps_hold);
        let gangs = pending.age_index.overdue(root).map(|(_, (_, gang))| gang).chain(holders);
        let mut overdue: Vec<_> =
            gangs.filter_map(|gang| Some((pending.class_of(gang)?.key.queue, pending.ticket_of(gang)?))).collect();
        overdue.sort();
        overdue.dedup();
        self.looks += overdue.len();
        overdue.retain(|&(_, (_, gang))| {
            unresolvable.is_none_or(|gangs| !gangs.contains(&gang))
                && !self.resting.contains_key(&gang)
                && !state.reservations.has_warned(gang)
                && !state.reservations.has_scale_up(gang)
                && pending.blocker_of(gang).is_none()
                && pending.class_of(gang).is_some_and(|class| class.key.borrows)
        });
        pending.keep_those_owed_room(state, &mut overdue);
        let mut contenders = Vec::<(&QueueRank, AgeKey, QueueId, Contender)>::new();
        for (queue, ticket @ (_, gang)) in overdue {
            let Some(class) = pending.class_of(gang) else { continue };
            let earlier = contenders.last().filter(|(_, _, other, _)| *other == queue);
            let rank = earlier.map_or(&class.queue_rank, |(rank, ..)| Ord::max(*rank, &class.queue_rank));
            // Usage says nothing between queues.
            let age = earlier.iter().map(|(_, age, ..)| *age).fold(with_usage(ticket, 0), Ord::max);
            let borrows = rank.height > 0 || !is_within_nominal(state, class);
            contenders.push((rank, age, queue, Contender { gang, borrows }));
        }
        contenders.sort_by_key(|&(rank, age, ..)| (rank, age));
        contenders.into_iter().map(|(.., contender)| contender).collect()
    }

    /// Of other trees, only the holds on nodes are rivals.
    fn rivals_of(
        &self,
        state: &State,
        pending: &SchedulingQueue,
        contender: Contender,
        root: QueueId,
        chosen: &[GangId],
    ) -> Rivals {
        let mut rivals = Rivals::default();
        let holders = state.reservations.binding(root).filter_map(|(owner, _)| match owner {
            Owner::Starving(gang) if *gang != contender.gang => Some((*gang, self.starving.get(gang)?)),
            _ => None,
        });
        for (gang, holder) in holders {
            if !chosen.contains(&gang) && displaces(state, pending, contender, gang) {
                rivals.yielding.push(Owner::Starving(gang));
                continue;
            }
            rivals.count += 1;
            rivals.nodes.union_with(&holder.nodes);
            if holder.root == root {
                rivals.nodes_of_tree.union_with(&holder.nodes);
            }
        }
        rivals
    }

    /// Whether the gang has a hold that is still good.
    fn is_settled(&self, pending: &SchedulingQueue, gang: GangId, rivals: &Rivals) -> bool {
        self.starving.get(&gang).zip(pending.class_of(gang)).is_some_and(|(starving, class)| {
            !starving.is_stale
                && (starving.sets_id, starving.root) == (class.key.sets_id, class.root)
                && starving.nodes.is_disjoint(&rivals.nodes_of_tree)
        })
    }

    /// Whether it is plain, without a plan, that the gang gets no hold.
    fn is_ruled_out(
        &mut self,
        state: &mut State,
        pending: &SchedulingQueue,
        gang: GangId,
        root: QueueId,
        rivals: &Rivals,
    ) -> bool {
        if self.unresolvable.get(&root).is_some_and(|gangs| gangs.contains(&gang)) {
            return true;
        }
        let Some(class) = pending.class_of(gang).filter(|_| rivals.count > 0 && !self.starving.contains_key(&gang))
        else {
            return false;
        };
        let tried_at = self.outcompeted.get(&gang).copied();
        // Beside another tree's hold it may still gather quota, which one plan finds out.
        let taken = if tried_at.is_some() { &rivals.nodes } else { &rivals.nodes_of_tree };
        let mut assignments = class.assignments.least();
        let is_ruled_out = rivals.count >= MAX_RIVALS
            || tried_at == Some(self.holds_ended)
            || assignments.all(|assignment| self.contests.nodes_for(state, &assignment.pod_sets).is_subset(taken));
        if is_ruled_out {
            self.waiting_trees.insert(root);
        }
        is_ruled_out
    }

    fn hold_for(
        &mut self,
        state: &mut State,
        pending: &mut SchedulingQueue,
        gang: GangId,
        nodes: NodeSet,
        reservation: Reservation,
    ) {
        let Some(class) = pending.class_of(gang) else { return };
        let (queue, root, sets_id) = (state.quotas[class.key.queue].key.clone(), class.root, class.key.sets_id);
        let old = self.starving.remove(&gang);
        if let Some(old) = &old {
            self.in_tree.entry(old.root).or_default().remove(&gang);
        }
        let (since, guests) = old.map_or((state.now, Default::default()), |old| (old.since, old.guests));
        let reconsider_at = state.now + state.now.since(since).max(FIRST_RECONSIDERATION);
        let starving = StarvingGang { queue, root, sets_id, nodes, since, reconsider_at, is_stale: false, guests };
        self.starving.insert(gang, starving);
        self.in_tree.entry(root).or_default().insert(gang);
        self.outcompeted.remove(&gang);
        let (owner, revision) = (Owner::Starving(gang), state.reservations.revision);
        state.reserve(owner.clone(), reservation);
        if state.reservations.revision != revision {
            pending.wake_for_hold(state, &owner, root);
        }
    }

    /// Ends the holds of other trees on the nodes that the gang now gathers among. Its own tree's are yet to be judged.
    fn displace(&mut self, state: &mut State, pending: &mut SchedulingQueue, gang: GangId, yielding: &[Owner]) {
        let has_rooms = state.reservations.get(&Owner::Starving(gang)).is_some_and(|held| !held.rooms.is_empty());
        for other in yielding.iter().filter_map(Owner::waiting_gang).filter(|_| has_rooms) {
            let both = self.starving.get(&gang).zip(self.starving.get(&other));
            if both.is_some_and(|(ours, theirs)| ours.root != theirs.root && !ours.nodes.is_disjoint(&theirs.nodes)) {
                self.end_starving(state, pending, other);
            }
        }
    }
}

/// In one queue the earlier gang goes first. Between queues, one within its nominal quota does, and then the higher
/// priority.
fn displaces(state: &State, pending: &SchedulingQueue, contender: Contender, holder: GangId) -> bool {
    let Some((ours, theirs)) = pending.class_of(contender.gang).zip(pending.class_of(holder)) else { return false };
    if ours.key.queue != theirs.key.queue
        && contender.borrows != holds_as_borrower(state, theirs, &Owner::Starving(holder))
    {
        return !contender.borrows;
    }
    is_ahead_of(pending, contender.gang, holder)
}
