//! Which gang of each tree has room saved up for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::blockers::NodeForecasts;
use super::plan::ReservationPlan;
use crate::engine::Effort;
use crate::engine::queue::{
    AgeKey, OPEN, PodSetsId, QueueRank, SchedulingQueue, bypasses_starving_gang, could_take_back, is_ahead_of,
};
use crate::engine::state::{NodeId, Owner, QueueId, Reservation, State};
use crate::model::{GangId, HashMap, HashSet, Time};

/// Choosing may have to look at every pod. After so many, it pauses for a time that grows with their number.
const LOOKS_WITHOUT_PAUSE: usize = 4000;
const PAUSE_PER_LOOK: Duration = Duration::from_micros(10);
/// What a look is taken to cost, in the solver's steps.
const STEPS_PER_LOOK: u64 = 40;
const FIRST_RECONSIDERATION: Duration = Duration::from_secs(60);
/// A gang rests for so many times as long as its hold kept nodes idle in vain.
const REST_FACTOR: u32 = 4;

#[derive(Clone, Default)]
pub struct Starvation {
    /// By the root of its tree.
    starving_gangs: BTreeMap<QueueId, StarvingGang>,
    roots: HashMap<GangId, QueueId>,
    /// By root, the gangs that would not fit even if all pods ended that ever do.
    unresolvable: BTreeMap<QueueId, HashSet<GangId>>,
    /// The trees whose first gang could start at once. Another may yet take its room.
    ready: BTreeSet<QueueId>,
    /// The gangs whose holds gathered nothing because others had a right to the room, and until when they get no other.
    resting: BTreeMap<GangId, (Time, QueueId)>,
    pub(super) node_forecasts: NodeForecasts,
    pub(super) looks: usize,
    paused_until: Time,
}

#[derive(Clone)]
pub struct StarvingGang {
    pub gang: GangId,
    sets_id: PodSetsId,
    since: Time,
    /// Its blockers may prove to last longer than those on other nodes.
    reconsider_at: Time,
    is_stale: bool,
}

impl Starvation {
    /// When a starving gang has to be chosen though nothing has happened.
    pub fn next_starvation(&self, state: &State, pending: &SchedulingQueue) -> Option<Time> {
        let ages = &pending.age_index;
        let overdue = ages.oldest_fresh().zip(Some(ages.hold_after?)).map(|(since, after)| since + after);
        let paused = (!ages.unsettled.is_empty()).then_some(self.paused_until);
        let rested = self.resting.values().map(|(until, _)| *until);
        rested.chain(overdue).chain(paused).filter(|due| *due > state.now).min()
    }

    /// The gang has started, or has left the line.
    pub fn end_starving(&mut self, state: &mut State, pending: &mut SchedulingQueue, gang: GangId) {
        pending.age_index.unsettled.append(&mut self.ready);
        if let Some(root) = self.roots.remove(&gang) {
            self.starving_gangs.remove(&root);
            state.reserve(Owner::Starving(root), Reservation::default());
            pending.age_index.unsettled.insert(root);
        }
    }

    pub fn forget_unresolvable(&mut self, gang: GangId) {
        for gangs in self.unresolvable.values_mut() {
            gangs.remove(&gang);
        }
    }

    /// A gang of another queue has taken held room that it could have reclaimed. If the hold has by now outlasted its
    /// first blockers, such gangs will go on passing it.
    pub fn note_passed(&mut self, state: &mut State, pending: &mut SchedulingQueue, owner: &Owner, by: GangId) {
        let Owner::Starving(root) = owner else { return };
        let Some((starving_gang, after)) = self.starving_gangs.get(root).zip(pending.age_index.hold_after) else {
            return;
        };
        let gang = starving_gang.gang;
        let held_for = state.now.since(starving_gang.since);
        let reclaims = pending.class_of(by).zip(pending.class_of(gang)).is_some_and(|(class, theirs)| {
            class.key.queue != theirs.key.queue && could_take_back(state, class, theirs)
        });
        if reclaims && held_for > after.max(2 * state.reservations.longest_run) {
            self.resting.insert(gang, (state.now + held_for.saturating_mul(REST_FACTOR), *root));
            self.end_starving(state, pending, gang);
        }
    }

    /// The queues are about to be replaced.
    pub fn end_all_starving(&mut self, state: &mut State) {
        for root in std::mem::take(self).starving_gangs.into_keys() {
            state.reserve(Owner::Starving(root), Reservation::default());
        }
        state.reservations.longest_run = Duration::ZERO;
    }

    /// Looks again at the trees whose reservation is stale, or for which room may have come free.
    fn take_events(&mut self, state: &mut State, pending: &mut SchedulingQueue) {
        let unsettled = &mut pending.age_index.unsettled;
        for root in std::mem::take(&mut state.reservations.stale) {
            if let Some(starving) = self.starving_gangs.get_mut(&root) {
                starving.is_stale = true;
                unsettled.insert(root);
            }
        }
        for source in std::mem::take(&mut state.reservations.windfalls) {
            unsettled.extend(self.unresolvable.extract_if(.., |root, _| Some(*root) != source).map(|(root, _)| root));
        }
    }

    /// It comes before any gang's turn, so that room which has just come free is held first.
    pub fn update_starving(&mut self, state: &mut State, pending: &mut SchedulingQueue, effort: &mut Effort) {
        let Some(after) = pending.age_index.hold_after else { return };
        pending.age_index.mark_overdue(state.now - after);
        let rested = self.resting.extract_if(.., |_, (until, _)| *until <= state.now);
        pending.age_index.unsettled.extend(rested.map(|(_, (_, root))| root));
        if !state.events.freed.is_empty() {
            let outdone: Vec<_> = state
                .reservations
                .starving()
                .filter(|owner| self.could_do_better(state, pending, owner))
                .cloned()
                .collect();
            for owner in &outdone {
                state.reservations.invalidate(owner);
            }
        }
        self.take_events(state, pending);
        while state.now >= self.paused_until && self.looks <= LOOKS_WITHOUT_PAUSE {
            let Some(root) = pending.age_index.unsettled.pop_first() else { break };
            self.choose_starving_gang(state, pending, root);
            self.take_events(state, pending);
        }
        let looks = std::mem::take(&mut self.looks);
        effort.spend(STEPS_PER_LOOK * looks as u64);
        if looks > LOOKS_WITHOUT_PAUSE {
            self.paused_until = state.now + PAUSE_PER_LOOK.saturating_mul(looks as u32);
        }
    }

    fn could_do_better(&self, state: &State, pending: &SchedulingQueue, owner: &Owner) -> bool {
        let Owner::Starving(root) = owner else { return false };
        let Some(starving_gang) = self.starving_gangs.get(root) else { return false };
        let Some(pod_set) =
            pending.pod_sets.all.get(starving_gang.sets_id).and_then(|entry| entry.pod_sets.sets.first())
        else {
            return true;
        };
        let has_place = |node: &NodeId| {
            let node_info = &state.cluster[*node];
            node_info.free.fits(&pod_set.load.request)
                && node_info.node.as_ref().is_some_and(|node| pod_set.shape.rules.unmet_selector(node).is_none())
        };
        state.now >= starving_gang.reconsider_at || state.events.freed.iter().any(has_place)
    }

    /// A gang keeps its hold until it starts, unless a higher priority or an earlier gang of its queue is starving too.
    fn choose_starving_gang(&mut self, state: &mut State, pending: &mut SchedulingQueue, root: QueueId) {
        let contenders = self.contenders_in(pending, root);
        let present = self.starving_gangs.get(&root).map(|starving| starving.gang);
        let incumbent = present.filter(|gang| contenders.contains(gang));
        let displaces = |gang: &&GangId| incumbent.is_some_and(|incumbent| is_ahead_of(pending, **gang, incumbent));
        let first: Vec<GangId> = contenders.iter().filter(displaces).copied().chain(incumbent).collect();
        for gang in first.into_iter().chain(contenders) {
            let Some(sets_id) = pending.class_of(gang).map(|class| class.key.sets_id) else { continue };
            let starving_gang = self.starving_gangs.get(&root).filter(|starving| starving.gang == gang);
            if starving_gang.is_some_and(|starving| !starving.is_stale && starving.sets_id == sets_id) {
                return;
            }
            let since = starving_gang.map_or(state.now, |starving| starving.since);
            if self.looks > LOOKS_WITHOUT_PAUSE {
                pending.age_index.unsettled.insert(root);
                return;
            }
            match self.plan_reservation(state, pending, gang, root) {
                ReservationPlan::Never => self.unresolvable.entry(root).or_default().extend([gang]),
                ReservationPlan::Now => return self.ready.extend([root]),
                ReservationPlan::Later(reservation) => {
                    let reconsider_at = state.now + state.now.since(since).max(FIRST_RECONSIDERATION);
                    let starving = StarvingGang { gang, sets_id, since, reconsider_at, is_stale: false };
                    return self.hold_for(state, pending, root, starving, *reservation);
                }
            }
        }
        if let Some(gang) = present {
            self.end_starving(state, pending, gang);
        }
    }

    /// The overdue gangs in the order of their turns. As in the line, none goes before an earlier one of its queue.
    fn contenders_in(&mut self, pending: &SchedulingQueue, root: QueueId) -> Vec<GangId> {
        let unresolvable = self.unresolvable.get(&root);
        let mut contenders = Vec::<(&QueueRank, AgeKey, QueueId)>::new();
        for (queue, ticket @ (_, gang)) in pending.age_index.overdue(root) {
            self.looks += 1;
            if unresolvable.is_none_or(|gangs| !gangs.contains(&gang))
                && !self.resting.contains_key(&gang)
                && pending.blocker_of(gang).is_none()
                && let Some(class) = pending.class_of(gang)
            {
                let earlier = contenders.last().filter(|(.., other)| *other == queue).map(|(rank, ..)| *rank);
                contenders.push((
                    earlier.map_or(&class.queue_rank, |rank| Ord::max(rank, &class.queue_rank)),
                    ticket,
                    queue,
                ));
            }
        }
        contenders.sort_unstable();
        contenders.into_iter().map(|(_, (_, gang), _)| gang).collect()
    }

    fn hold_for(
        &mut self,
        state: &mut State,
        pending: &mut SchedulingQueue,
        root: QueueId,
        starving_gang: StarvingGang,
        reservation: Reservation,
    ) {
        let gang = starving_gang.gang;
        let owner = Owner::Starving(root);
        let old = self.starving_gangs.insert(root, starving_gang).map(|old| old.gang);
        if old == Some(gang) && state.reservations.get(&owner) == Some(&reservation) {
            return;
        }
        old.and_then(|old| self.roots.remove(&old));
        self.roots.insert(gang, root);
        let concerns_all = !reservation.rooms.is_empty();
        state.reserve(owner, reservation);
        // Their requeue conditions read what the reservation leaves, and would never be met by the room that it
        // gathers.
        let classes = pending.classes.iter().filter(|(_, class)| concerns_all || class.root == root);
        let passing = classes.filter(|(_, class)| {
            class.first().is_some_and(|other| bypasses_starving_gang(state, pending, other, gang))
        });
        for class in passing.map(|(id, _)| id).collect::<Vec<_>>() {
            pending.send(class, [OPEN]);
        }
    }
}
