//! Which gang of each tree has room saved up for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::blockers::NodeForecasts;
use super::plan::ReservationPlan;
use crate::engine::queue::EquivalenceClassId;
use crate::engine::queue::conditions::OPEN;
use crate::engine::queue::pod_sets_table::PodSetsId;
use crate::engine::state::allocations::Allocation;
use crate::engine::state::cluster::NodeId;
use crate::engine::state::quota::QueueId;
use crate::engine::state::reservations::{Reservation, ReservationOwner};
use crate::engine::{Effort, Engine};
use crate::model::{GangId, HashMap, HashSet, Reason, Time};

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
    pub hold_after: Option<Duration>,
    /// By the root of its tree.
    pub(super) starving_gangs: BTreeMap<QueueId, StarvingGang>,
    roots: HashMap<GangId, QueueId>,
    /// By root, the gangs that would not fit even if all pods ended that ever do.
    unresolvable: BTreeMap<QueueId, HashSet<GangId>>,
    /// The trees whose first gang could start at once. Another may yet take its room.
    ready: BTreeSet<QueueId>,
    /// The gangs whose holds gathered nothing because others had a right to the room, and until when they get no other.
    resting: BTreeMap<GangId, (Time, QueueId)>,
    /// The longest that a pod has run which ended while nodes were held.
    pub(super) longest_run: Duration,
    pub(super) node_forecasts: NodeForecasts,
    pub(super) looks: usize,
    /// The engine's revision when no gang was left to backfill.
    pub(super) backfilled_at: u64,
    /// Why each equivalence class is held back, as of that revision.
    pub(super) explained: (u64, HashMap<EquivalenceClassId, Option<Reason>>),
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

impl Engine {
    pub(in crate::engine) fn is_starving(&self, gang: GangId) -> bool {
        self.starvation.roots.contains_key(&gang)
    }

    /// When a starving gang has to be chosen though nothing has happened.
    pub(in crate::engine) fn next_starvation(&self) -> Option<Time> {
        let vigil = &self.scheduling_queue.age_index;
        let after = self.starvation.hold_after?;
        let paused = (!vigil.unsettled.is_empty()).then_some(self.starvation.paused_until);
        let rested = self.starvation.resting.values().map(|(until, _)| *until);
        vigil
            .oldest_fresh()
            .map(|since| since + after)
            .into_iter()
            .chain(paused)
            .chain(rested)
            .filter(|due| *due > self.now)
            .min()
    }

    /// The gang has started, or has left the line.
    pub(in crate::engine) fn end_starving(&mut self, gang: GangId) {
        self.scheduling_queue.age_index.unsettled.append(&mut self.starvation.ready);
        if let Some(root) = self.starvation.roots.remove(&gang) {
            self.starvation.starving_gangs.remove(&root);
            self.reserve(ReservationOwner::Starving(root), Reservation::default());
            self.scheduling_queue.age_index.unsettled.insert(root);
        }
    }

    pub(in crate::engine) fn forget_unresolvable(&mut self, gang: GangId) {
        for gangs in self.starvation.unresolvable.values_mut() {
            _ = gangs.remove(&gang);
        }
    }

    /// A gang of another queue has taken held room that it could have reclaimed. If the hold has by now outlasted its
    /// first blockers, such gangs will go on passing it.
    pub(in crate::engine) fn note_passed(&mut self, owner: &ReservationOwner, by: GangId) {
        let ReservationOwner::Starving(root) = owner else { return };
        let Some((starving_gang, after)) = self.starvation.starving_gangs.get(root).zip(self.starvation.hold_after)
        else {
            return;
        };
        let gang = starving_gang.gang;
        let held_for = self.now.since(starving_gang.since);
        let reclaims =
            self.scheduling_queue.class_of(by).zip(self.scheduling_queue.class_of(gang)).is_some_and(
                |(class, theirs)| class.key.queue != theirs.key.queue && self.could_take_back(class, theirs),
            );
        if reclaims && held_for > after.max(2 * self.starvation.longest_run) {
            self.starvation.resting.insert(gang, (self.now + held_for.saturating_mul(REST_FACTOR), *root));
            self.end_starving(gang);
        }
    }

    /// The queues are about to be replaced.
    pub(in crate::engine) fn end_all_starving(&mut self) {
        let gangs: Vec<GangId> = self.starvation.starving_gangs.values().map(|starving| starving.gang).collect();
        for gang in gangs {
            self.end_starving(gang);
        }
        self.starvation = Starvation { hold_after: self.starvation.hold_after, ..Starvation::default() };
    }

    /// The owner's nodes, if it is a starving gang, have to be chosen again.
    pub(in crate::engine) fn invalidate_reservation(&mut self, owner: &ReservationOwner) {
        if let ReservationOwner::Starving(root) = owner
            && let Some(starving_gang) = self.starvation.starving_gangs.get_mut(root)
        {
            starving_gang.is_stale = true;
            self.scheduling_queue.age_index.unsettled.insert(*root);
        }
    }

    pub(in crate::engine) fn invalidate_reservations_on(&mut self, is_affected: impl Fn(NodeId) -> bool) {
        let is_there = |owner: &&ReservationOwner| {
            self.reservations
                .get(owner)
                .is_some_and(|reservation| reservation.rooms.keys().any(|&node| is_affected(node)))
        };
        let owners: Vec<ReservationOwner> = self.reservations.starving().filter(is_there).cloned().collect();
        for owner in owners.iter() {
            self.invalidate_reservation(owner);
        }
    }

    /// Something that is not counted on to end has gone, or nodes have changed.
    pub(in crate::engine) fn retry_unresolvable(&mut self, except: Option<&ReservationOwner>) {
        self.starvation.unresolvable.retain(|&root, _| {
            let is_spared = except == Some(&ReservationOwner::Starving(root));
            self.scheduling_queue.age_index.unsettled.extend((!is_spared).then_some(root));
            is_spared
        });
    }

    pub(in crate::engine) fn note_end(&mut self, allocation: &Allocation) {
        if allocation.is_long_running || self.hero_of(allocation.gang).is_some() {
            return self.retry_unresolvable(None);
        }
        let is_gathering = self.reservations.starving().next().is_some();
        let longest = self.starvation.longest_run.max(self.now.since(allocation.since));
        self.starvation.longest_run = if is_gathering { longest } else { Duration::ZERO };
    }

    /// It comes before any gang's turn, so that room which has just come free is held first.
    pub(in crate::engine) fn update_starving(&mut self, effort: &mut Effort) {
        let Some(after) = self.starvation.hold_after else { return };
        self.scheduling_queue.age_index.ripen(self.now - after);
        let rested = self.starvation.resting.extract_if(.., |_, (until, _)| *until <= self.now);
        self.scheduling_queue.age_index.unsettled.extend(rested.map(|(_, (_, root))| root));
        if !self.events.freed.is_empty() {
            let owners: Vec<ReservationOwner> =
                self.reservations.starving().filter(|owner| self.could_do_better(owner)).cloned().collect();
            for owner in owners.iter() {
                self.invalidate_reservation(owner);
            }
        }
        while self.now >= self.starvation.paused_until && self.starvation.looks <= LOOKS_WITHOUT_PAUSE {
            let Some(root) = self.scheduling_queue.age_index.unsettled.pop_first() else { break };
            self.choose_starving_gang(root);
        }
        let looks = std::mem::take(&mut self.starvation.looks);
        effort.spend(STEPS_PER_LOOK * looks as u64);
        if looks > LOOKS_WITHOUT_PAUSE {
            self.starvation.paused_until = self.now + PAUSE_PER_LOOK.saturating_mul(looks as u32);
        }
    }

    fn could_do_better(&self, owner: &ReservationOwner) -> bool {
        let ReservationOwner::Starving(root) = owner else { return false };
        let Some(starving_gang) = self.starvation.starving_gangs.get(root) else { return false };
        let Some(pod_set) =
            self.pod_sets_table.all.get(starving_gang.sets_id).and_then(|entry| entry.pod_sets.sets.first())
        else {
            return true;
        };
        let has_place = |node: &NodeId| {
            let node_info = &self.cluster[*node];
            node_info.free.fits(&pod_set.load.request)
                && node_info.node.as_ref().is_some_and(|node| pod_set.shape.rules.unmet_selector(node).is_none())
        };
        self.now >= starving_gang.reconsider_at || self.events.freed.iter().any(has_place)
    }

    /// A gang keeps its hold until it starts, unless a higher priority or an earlier gang of its queue is starving too.
    fn choose_starving_gang(&mut self, root: QueueId) {
        let contenders = self.contenders(root);
        let present = self.starvation.starving_gangs.get(&root).map(|starving| starving.gang);
        let incumbent = present.filter(|gang| contenders.contains(gang));
        let displaces = |gang: &&GangId| incumbent.is_some_and(|incumbent| self.is_senior(**gang, incumbent));
        let first: Vec<GangId> = contenders.iter().filter(displaces).copied().chain(incumbent).collect();
        for gang in first.into_iter().chain(contenders) {
            let Some(sets_id) = self.scheduling_queue.class_of(gang).map(|class| class.key.sets_id) else { continue };
            let starving_gang = self.starvation.starving_gangs.get(&root).filter(|starving| starving.gang == gang);
            if starving_gang.is_some_and(|starving| !starving.is_stale && starving.sets_id == sets_id) {
                return;
            }
            let since = starving_gang.map_or(self.now, |starving| starving.since);
            if self.starvation.looks > LOOKS_WITHOUT_PAUSE {
                self.scheduling_queue.age_index.unsettled.insert(root);
                return;
            }
            match self.plan_reservation(gang, root) {
                ReservationPlan::Never => self.starvation.unresolvable.entry(root).or_default().extend([gang]),
                ReservationPlan::Now => return self.starvation.ready.extend([root]),
                ReservationPlan::Later(reservation) => {
                    let reconsider_at = self.now + self.now.since(since).max(FIRST_RECONSIDERATION);
                    return self.hold_for(
                        root,
                        StarvingGang { gang, sets_id, since, reconsider_at, is_stale: false },
                        *reservation,
                    );
                }
            }
        }
        if let Some(gang) = present {
            self.end_starving(gang);
        }
    }

    /// The overdue gangs in the order of their turns. As in the line, none goes before an earlier one of its queue.
    fn contenders(&mut self, root: QueueId) -> Vec<GangId> {
        let unresolvable = self.starvation.unresolvable.get(&root);
        let mut contenders = Vec::new();
        for (queue, ticket @ (_, gang)) in self.scheduling_queue.age_index.overdue(root) {
            self.starvation.looks += 1;
            if unresolvable.is_none_or(|gangs| !gangs.contains(&gang))
                && !self.starvation.resting.contains_key(&gang)
                && self.scheduling_queue.blocker_of(gang).is_none()
                && let Some(class) = self.scheduling_queue.class_of(gang)
            {
                let earlier = contenders
                    .last()
                    .filter(|(_, _, other_queue)| *other_queue == queue)
                    .map(|(queue_rank, ..)| *queue_rank);
                contenders.push((
                    earlier.map_or(&class.queue_rank, |queue_rank| Ord::max(queue_rank, &class.queue_rank)),
                    ticket,
                    queue,
                ));
            }
        }
        contenders.sort_unstable();
        contenders.into_iter().map(|(_, (_, gang), _)| gang).collect()
    }

    fn hold_for(&mut self, root: QueueId, starving_gang: StarvingGang, reservation: Reservation) {
        let gang = starving_gang.gang;
        let owner = ReservationOwner::Starving(root);
        let old = self.starvation.starving_gangs.insert(root, starving_gang).map(|old| old.gang);
        if old == Some(gang) && self.reservations.get(&owner) == Some(&reservation) {
            return;
        }
        old.and_then(|old| self.starvation.roots.remove(&old));
        self.starvation.roots.insert(gang, root);
        let concerns_all = !reservation.rooms.is_empty();
        self.reserve(owner, reservation);
        // Their requeue conditions read what the reservation leaves, and would never be met by the room that it
        // gathers.
        let classes = self.scheduling_queue.classes.iter().filter(|(_, class)| concerns_all || class.root == root);
        let passing =
            classes.filter(|(_, class)| class.first().is_some_and(|other| self.bypasses_starving_gang(other, gang)));
        passing
            .map(|(id, _)| id)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|class| self.scheduling_queue.send(class, [OPEN]));
    }
}
