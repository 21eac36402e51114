//! The gangs that have room saved up for them, and when they have to be chosen again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::blockers::NodeForecasts;
use super::contest::{ContestedNodes, NodeSet};
use crate::engine::Effort;
use crate::engine::queue::{PodSetsId, SchedulingQueue, is_owed_room};
use crate::engine::state::{NodeId, NodeInfo, Owner, QueueId, Reservation, State};
use crate::model::{GangId, HashMap, HashSet, IndexSet, QueueKey, Time};

/// Choosing may have to look at every pod. After so many, it pauses for a time that grows with their number.
pub(super) const LOOKS_WITHOUT_PAUSE: usize = 4000;
const PAUSE_PER_LOOK: Duration = Duration::from_micros(10);
/// What a look is taken to cost, in the solver's steps.
const STEPS_PER_LOOK: u64 = 40;
/// A gang rests for so many times as long as its hold kept nodes idle in vain.
const REST_FACTOR: u32 = 4;

#[derive(Clone, Default)]
pub struct Starvation {
    pub(super) starving: BTreeMap<GangId, StarvingGang>,
    /// The same gangs, by the root of their tree.
    pub(super) in_tree: BTreeMap<QueueId, BTreeSet<GangId>>,
    /// By root, the gangs that would not fit even if all pods ended that ever do.
    pub(super) unresolvable: BTreeMap<QueueId, HashSet<GangId>>,
    /// The gangs that have no hope beside other gangs' holds, each with the number of holds that had ended by then.
    pub(super) outcompeted: HashMap<GangId, u64>,
    pub(super) holds_ended: u64,
    /// The trees that have such gangs, in the order in which they came to. They choose first when a hold ends.
    pub(super) waiting_trees: IndexSet<QueueId>,
    next_trees: VecDeque<QueueId>,
    /// The trees whose first gang could start at once. Another may yet take its room.
    pub(super) ready: BTreeSet<QueueId>,
    /// The gangs whose holds gathered nothing because others had a right to the room, and until when they get no other.
    pub(super) resting: BTreeMap<GangId, (Time, QueueKey)>,
    pub(super) node_forecasts: NodeForecasts,
    pub(super) contests: ContestedNodes,
    pub(super) looks: usize,
    paused_until: Time,
}

#[derive(Clone)]
pub(super) struct StarvingGang {
    pub queue: QueueKey,
    pub root: QueueId,
    pub sets_id: PodSetsId,
    /// Those that it competes for. No other gang of its tree gets a hold there, and no other tree holds room there.
    pub nodes: NodeSet,
    pub since: Time,
    /// Its blockers may prove to last longer than those on other nodes.
    pub reconsider_at: Time,
    pub is_stale: bool,
    /// The gangs that were let into its room because they were expected to end first, or can be evicted.
    pub guests: BTreeSet<GangId>,
}

impl Starvation {
    /// When a starving gang has to be chosen though nothing has happened.
    pub fn next_starvation(&self, state: &State, pending: &SchedulingQueue) -> Option<Time> {
        let ages = &pending.age_index;
        let overdue = ages.oldest_fresh().zip(Some(ages.hold_after?)).map(|(since, after)| since + after);
        let paused = (!ages.unsettled.is_empty() || !self.next_trees.is_empty()).then_some(self.paused_until);
        let rested = self.resting.values().map(|(until, _)| *until);
        rested.chain(overdue).chain(paused).filter(|due| *due > state.now).min()
    }

    /// The gang has started, or has left the line.
    pub fn end_starving(&mut self, state: &mut State, pending: &mut SchedulingQueue, gang: GangId) {
        pending.age_index.unsettled.append(&mut self.ready);
        if let Some(StarvingGang { root, .. }) = self.starving.remove(&gang) {
            self.in_tree.entry(root).or_default().remove(&gang);
            state.reserve(Owner::Starving(gang), Reservation::default());
            self.holds_ended += 1;
            self.next_trees.extend(self.waiting_trees.drain(..).filter(|tree| *tree != root));
            pending.age_index.unsettled.insert(root);
        }
    }

    pub fn forget(&mut self, gang: GangId) {
        self.outcompeted.remove(&gang);
        self.resting.remove(&gang);
        for gangs in self.unresolvable.values_mut() {
            gangs.remove(&gang);
        }
    }

    /// The gang has taken held room by right, so the owner's nodes are chosen again. If its queue is owed the room, and
    /// the hold has by now outlasted its first blockers, such gangs will go on passing it.
    pub fn note_passed(&mut self, state: &mut State, pending: &mut SchedulingQueue, owner: &Owner, by: GangId) {
        state.reservations.invalidate(owner);
        let &Owner::Starving(gang) = owner else { return };
        let Some((starving, after)) = self.starving.get(&gang).zip(pending.age_index.hold_after) else { return };
        let held_for = state.now.since(starving.since);
        let is_owed = pending.class_of(by).is_some_and(|class| is_owed_room(state, pending, class, owner));
        if is_owed && held_for > after.max(2 * state.reservations.longest_run) {
            self.resting.insert(gang, (state.now + held_for.saturating_mul(REST_FACTOR), starving.queue.clone()));
            self.end_starving(state, pending, gang);
        }
    }

    pub fn note_guest(&mut self, state: &State, owner: &Owner, guest: GangId) {
        if let Some(starving) = owner.waiting_gang().and_then(|gang| self.starving.get_mut(&gang)) {
            starving.guests.retain(|&other| state.has_allocations(other));
            starving.guests.insert(guest);
        }
    }

    pub fn guests_of(&self, owner: &Owner) -> impl Iterator<Item = GangId> {
        owner
            .waiting_gang()
            .and_then(|gang| self.starving.get(&gang))
            .into_iter()
            .flat_map(|starving| &starving.guests)
            .copied()
    }

    /// The queues have been replaced. Each gang keeps its turn and its nodes, and is planned for again.
    pub fn follow_queues(&mut self, state: &mut State, pending: &mut SchedulingQueue) {
        let Starvation { starving, resting, node_forecasts, .. } = std::mem::take(self);
        *self = Starvation { resting, node_forecasts, ..Starvation::default() };
        for (gang, old) in starving {
            let Some(root) = state.quotas.find_or_add(&old.queue).map(|queue| state.quotas[queue].root) else {
                state.reserve(Owner::Starving(gang), Reservation::default());
                continue;
            };
            self.starving.insert(gang, StarvingGang { root, is_stale: true, ..old });
            self.in_tree.entry(root).or_default().insert(gang);
            pending.age_index.unsettled.insert(root);
        }
    }

    /// Looks again at the trees whose reservation is stale, or for which room may have come free.
    fn take_events(&mut self, state: &mut State, pending: &mut SchedulingQueue) {
        let unsettled = &mut pending.age_index.unsettled;
        for gang in std::mem::take(&mut state.reservations.stale) {
            if let Some(starving) = self.starving.get_mut(&gang) {
                starving.is_stale = true;
                unsettled.insert(starving.root);
            }
        }
        if std::mem::take(&mut state.reservations.has_windfall) {
            unsettled.extend(std::mem::take(&mut self.unresolvable).into_keys());
            unsettled.extend(&self.waiting_trees);
            self.holds_ended += 1;
        }
    }

    /// It comes before any gang's turn, so that room which has just come free is held first.
    pub fn update_starving(&mut self, state: &mut State, pending: &mut SchedulingQueue, effort: &mut Effort) {
        let Some(after) = pending.age_index.hold_after else { return };
        pending.age_index.mark_overdue(state.now - after);
        let rested = self.resting.extract_if(.., |_, (until, _)| *until <= state.now);
        let queues = rested.filter_map(|(_, (_, queue))| state.quotas.find(&queue));
        pending.age_index.unsettled.extend(queues.map(|queue| state.quotas[queue].root));
        if !state.events.freed.is_empty() {
            let holders = state.reservations.starving().filter_map(Owner::waiting_gang);
            let outdone: Vec<_> = holders.filter(|&gang| self.could_do_better(state, pending, gang)).collect();
            state.reservations.stale.extend(outdone);
        }
        self.take_events(state, pending);
        while state.now >= self.paused_until && self.looks <= LOOKS_WITHOUT_PAUSE {
            let Some(root) = self.next_trees.pop_front().or_else(|| pending.age_index.unsettled.pop_first()) else {
                break;
            };
            self.choose_starving_gangs(state, pending, root);
            self.take_events(state, pending);
        }
        let looks = std::mem::take(&mut self.looks);
        effort.spend(STEPS_PER_LOOK * looks as u64);
        if looks > LOOKS_WITHOUT_PAUSE {
            self.paused_until = state.now + PAUSE_PER_LOOK.saturating_mul(looks as u32);
        }
    }

    fn could_do_better(&self, state: &State, pending: &SchedulingQueue, gang: GangId) -> bool {
        let Some(starving) = self.starving.get(&gang) else { return false };
        let Some(pod_set) = pending.pod_sets.all.get(starving.sets_id).and_then(|entry| entry.pod_sets.sets.first())
        else {
            return true;
        };
        let has_place = |node: &NodeId| {
            let NodeInfo { free, node, .. } = &state.cluster[*node];
            free.fits(&pod_set.load.request)
                && node.as_ref().is_some_and(|node| pod_set.shape.rules.unmet_selector(node).is_none())
        };
        state.now >= starving.reconsider_at || state.events.freed.iter().any(has_place)
    }
}
