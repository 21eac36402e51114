//! Which gang of each tree has room saved up for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::blockers::Outlooks;
use super::forecast::Forecast;
use super::{Holder, Reservation};
use crate::engine::classes::ClassId;
use crate::engine::cluster::NodeId;
use crate::engine::gates::OPEN;
use crate::engine::quota::QueueId;
use crate::engine::residents::Resident;
use crate::engine::{Effort, Engine};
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
    pub hold_after: Option<Duration>,
    /// By the root of its tree.
    pub(super) starvers: BTreeMap<QueueId, Starver>,
    roots: HashMap<GangId, QueueId>,
    /// By root, the gangs that would not fit even if all pods ended that ever do.
    hopeless: BTreeMap<QueueId, HashSet<GangId>>,
    /// The trees whose first gang could start at once. Another may yet take its room.
    ready: BTreeSet<QueueId>,
    /// The gangs whose holds gathered nothing because others had a right to the room, and until when they get no other.
    resting: BTreeMap<GangId, (Time, QueueId)>,
    /// The longest that a pod has run which ended while nodes were held.
    pub(super) longest_run: Duration,
    pub(super) outlooks: Outlooks,
    pub(super) looks: usize,
    paused_until: Time,
}

#[derive(Clone)]
pub struct Starver {
    pub gang: GangId,
    class: ClassId,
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
        let (vigil, after) = (&self.line.vigil, self.starvation.hold_after?);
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
        self.line.vigil.unsettled.append(&mut self.starvation.ready);
        if let Some(root) = self.starvation.roots.remove(&gang) {
            self.starvation.starvers.remove(&root);
            self.reserve(Holder::Starving(root), Reservation::default());
            self.line.vigil.unsettled.insert(root);
        }
    }

    pub(in crate::engine) fn forget_hopeless(&mut self, gang: GangId) {
        self.starvation.hopeless.values_mut().for_each(|gangs| _ = gangs.remove(&gang));
    }

    /// A gang of another queue has taken held room that it could have reclaimed. If the hold has by now outlasted its
    /// first blockers, such gangs will go on passing it.
    pub(in crate::engine) fn note_passed(&mut self, holder: &Holder, by: GangId) {
        let Holder::Starving(root) = holder else { return };
        let Some((starver, after)) = self.starvation.starvers.get(root).zip(self.starvation.hold_after) else { return };
        let (gang, held_for) = (starver.gang, self.now.since(starver.since));
        let reclaims =
            self.line.lane_of(by).zip(self.line.lane_of(gang)).is_some_and(|(lane, theirs)| {
                lane.plea.queue != theirs.plea.queue && self.could_take_back(lane, theirs)
            });
        if reclaims && held_for > after.max(2 * self.starvation.longest_run) {
            self.starvation.resting.insert(gang, (self.now + held_for.saturating_mul(REST_FACTOR), *root));
            self.end_starving(gang);
        }
    }

    /// The queues are about to be replaced.
    pub(in crate::engine) fn end_all_starving(&mut self) {
        let gangs: Vec<GangId> = self.starvation.starvers.values().map(|own| own.gang).collect();
        gangs.into_iter().for_each(|gang| self.end_starving(gang));
        self.starvation = Starvation { hold_after: self.starvation.hold_after, ..Starvation::default() };
    }

    /// The holder's nodes, if it is a starving gang, have to be chosen again.
    pub(in crate::engine) fn doubt_hold(&mut self, holder: &Holder) {
        if let Holder::Starving(root) = holder
            && let Some(starver) = self.starvation.starvers.get_mut(root)
        {
            starver.is_stale = true;
            self.line.vigil.unsettled.insert(*root);
        }
    }

    pub(in crate::engine) fn doubt_holds_on(&mut self, is_affected: impl Fn(NodeId) -> bool) {
        let is_there = |holder: &&Holder| self.reserves.all[*holder].rooms.keys().any(|&node| is_affected(node));
        let holders: Vec<Holder> = self.reserves.starving().filter(is_there).cloned().collect();
        holders.iter().for_each(|holder| self.doubt_hold(holder));
    }

    /// Something that is not counted on to end has gone, or nodes have changed.
    pub(in crate::engine) fn renew_hopes(&mut self, except: Option<&Holder>) {
        self.starvation.hopeless.retain(|&root, _| {
            let is_spared = except == Some(&Holder::Starving(root));
            self.line.vigil.unsettled.extend((!is_spared).then_some(root));
            is_spared
        });
    }

    pub(in crate::engine) fn note_end(&mut self, resident: &Resident) {
        if resident.is_lasting || self.hero_of(resident.gang).is_some() {
            return self.renew_hopes(None);
        }
        let is_gathering = self.reserves.starving().next().is_some();
        let longest = self.starvation.longest_run.max(self.now.since(resident.since));
        self.starvation.longest_run = if is_gathering { longest } else { Duration::ZERO };
    }

    /// It comes before any gang's turn, so that room which has just come free is held first.
    pub(in crate::engine) fn review_starving(&mut self, effort: &mut Effort) {
        let Some(after) = self.starvation.hold_after else { return };
        self.line.vigil.ripen(self.now - after);
        let rested = self.starvation.resting.extract_if(.., |_, (until, _)| *until <= self.now);
        self.line.vigil.unsettled.extend(rested.map(|(_, (_, root))| root));
        if !self.news.freed.is_empty() {
            let holders: Vec<Holder> =
                self.reserves.starving().filter(|own| self.could_do_better(own)).cloned().collect();
            holders.iter().for_each(|holder| self.doubt_hold(holder));
        }
        while self.now >= self.starvation.paused_until && self.starvation.looks <= LOOKS_WITHOUT_PAUSE {
            let Some(root) = self.line.vigil.unsettled.pop_first() else { break };
            self.choose_starver(root);
        }
        let looks = std::mem::take(&mut self.starvation.looks);
        effort.spend(STEPS_PER_LOOK * looks as u64);
        if looks > LOOKS_WITHOUT_PAUSE {
            self.starvation.paused_until = self.now + PAUSE_PER_LOOK.saturating_mul(looks as u32);
        }
    }

    fn could_do_better(&self, holder: &Holder) -> bool {
        let Holder::Starving(root) = holder else { return false };
        let Some(starver) = self.starvation.starvers.get(root) else { return false };
        let Some(kind) = self.classes.all.get(starver.class).and_then(|class| class.ask.kinds.first()) else {
            return true;
        };
        let has_place = |node: &NodeId| {
            let slot = &self.cluster[*node];
            slot.free.fits(&kind.load.request)
                && slot.node.as_ref().is_some_and(|node| kind.shape.rules.unmet_selector(node).is_none())
        };
        self.now >= starver.reconsider_at || self.news.freed.iter().any(has_place)
    }

    /// A gang keeps its hold until it starts, unless a higher priority or an earlier gang of its queue is starving too.
    fn choose_starver(&mut self, root: QueueId) {
        let contenders = self.contenders(root);
        let present = self.starvation.starvers.get(&root).map(|own| own.gang);
        let incumbent = present.filter(|gang| contenders.contains(gang));
        let displaces = |gang: &&GangId| incumbent.is_some_and(|incumbent| self.is_senior(**gang, incumbent));
        let first: Vec<GangId> = contenders.iter().filter(displaces).copied().chain(incumbent).collect();
        for gang in first.into_iter().chain(contenders) {
            let Some(class) = self.line.lane_of(gang).map(|lane| lane.plea.class) else { continue };
            let starver = self.starvation.starvers.get(&root).filter(|own| own.gang == gang);
            if starver.is_some_and(|own| !own.is_stale && own.class == class) {
                return;
            }
            let since = starver.map_or(self.now, |own| own.since);
            if self.starvation.looks > LOOKS_WITHOUT_PAUSE {
                self.line.vigil.unsettled.insert(root);
                return;
            }
            match self.forecast(gang, root) {
                Forecast::Never => self.starvation.hopeless.entry(root).or_default().extend([gang]),
                Forecast::Now => return self.starvation.ready.extend([root]),
                Forecast::Later(reservation) => {
                    let reconsider_at = self.now + self.now.since(since).max(FIRST_RECONSIDERATION);
                    return self.hold_for(
                        root,
                        Starver { gang, class, since, reconsider_at, is_stale: false },
                        *reservation,
                    );
                }
            }
        }
        present.into_iter().for_each(|gang| self.end_starving(gang));
    }

    /// The overdue gangs in the order of their turns. As in the line, none goes before an earlier one of its queue.
    fn contenders(&mut self, root: QueueId) -> Vec<GangId> {
        let hopeless = self.starvation.hopeless.get(&root);
        let mut contenders = Vec::new();
        for (queue, ticket @ (_, gang)) in self.line.vigil.overdue(root) {
            self.starvation.looks += 1;
            if hopeless.is_none_or(|own| !own.contains(&gang))
                && !self.starvation.resting.contains_key(&gang)
                && self.line.blocker_of(gang).is_none()
                && let Some(lane) = self.line.lane_of(gang)
            {
                let earlier = contenders.last().filter(|(_, _, own)| *own == queue).map(|(standing, ..)| *standing);
                contenders.push((earlier.map_or(&lane.standing, |own| Ord::max(own, &lane.standing)), ticket, queue));
            }
        }
        contenders.sort_unstable();
        contenders.into_iter().map(|(_, (_, gang), _)| gang).collect()
    }

    fn hold_for(&mut self, root: QueueId, starver: Starver, reservation: Reservation) {
        let (gang, holder) = (starver.gang, Holder::Starving(root));
        let old = self.starvation.starvers.insert(root, starver).map(|old| old.gang);
        if old == Some(gang) && self.reserves.get(&holder) == Some(&reservation) {
            return;
        }
        old.and_then(|old| self.starvation.roots.remove(&old));
        self.starvation.roots.insert(gang, root);
        let concerns_all = !reservation.rooms.is_empty();
        self.reserve(holder, reservation);
        // Their gates read what the reservation leaves, and would never open for the room that it gathers.
        let lanes = self.line.lanes.iter().filter(|(_, lane)| concerns_all || lane.root == root);
        let passing = lanes.filter(|(_, lane)| lane.first().is_some_and(|other| self.passes_starver(other, gang)));
        passing.map(|(id, _)| id).collect::<Vec<_>>().into_iter().for_each(|lane| self.line.send(lane, [OPEN]));
    }
}
