//! Each gang's allocations, and the terms on which it has them.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use super::allocations::{Allocation, AllocationId, Allocations};
use super::quota::QueueId;
use crate::engine::Engine;
use crate::model::{AdmissionTerms, GangId, QueueKey, Time};

#[derive(Clone, Default)]
pub struct AdmittedGang {
    pub terms: Option<AdmissionTerms>,
    /// `None` while its queue doesn't exist.
    pub queue: Option<QueueId>,
    pub allocations: BTreeSet<AllocationId>,
    /// Those of its allocations that have no pod.
    pub holds: Vec<AllocationId>,
    /// How many of its allocations are not being left.
    pub staying: u32,
    /// Set while its holds are only a promise of room that these allocations still take.
    pub nomination: Option<Vec<AllocationId>>,
    /// The gangs that took its place, each with the turnover of both queues at the time.
    pub preempted_by: Vec<(GangId, u64)>,
    /// It was a hero, and can't be preempted before it has had its notice.
    pub awaits_notice: bool,
    /// Its entries in [`AdmittedGangs::preemptible`].
    pub index_entries: Option<([QueueId; 2], i32)>,
}

#[derive(Clone, Default)]
pub struct AdmittedGangs {
    pub all: SecondaryMap<GangId, AdmittedGang>,
    /// The gangs that could be victims, by priority. Each is under its queue, and under that queue's root.
    preemptible: BTreeSet<(QueueId, i32, GangId)>,
    pub holders: BTreeSet<GangId>,
    pub nominated: BTreeSet<GangId>,
}

impl AdmittedGangs {
    pub fn get(&self, gang: GangId) -> Option<&AdmittedGang> {
        self.all.get(gang)
    }

    pub fn get_or_add(&mut self, gang: GangId) -> Option<&mut AdmittedGang> {
        Some(self.all.entry(gang)?.or_default())
    }

    pub fn holds(&self, gang: GangId) -> &[AllocationId] {
        self.get(gang).map_or(&[], |admitted_gang| &admitted_gang.holds)
    }

    /// The allocations that the gang's nomination counts on, and that are still being left.
    pub fn awaited_by(&self, gang: GangId, allocations: &Allocations, now: Time) -> impl Iterator<Item = AllocationId> {
        let allocation_ids =
            self.get(gang).and_then(|admitted_gang| admitted_gang.nomination.as_ref()).into_iter().flatten().copied();
        allocation_ids.filter(move |&allocation| {
            allocations.get(allocation).is_some_and(|allocation| allocation.leaves_by.is_some_and(|by| by > now))
        })
    }

    /// The lowest priority first.
    pub fn preemptible(&self, queue: QueueId) -> impl Iterator<Item = (i32, GangId)> {
        let from = self.preemptible.range((queue, i32::MIN, GangId::from(slotmap::KeyData::from_ffi(0)))..);
        from.take_while(move |(other_queue, ..)| *other_queue == queue).map(|&(_, priority, gang)| (priority, gang))
    }
}

impl Engine {
    /// Says which queue pays for the gang's allocations, and when they may be taken from it.
    pub fn set_admission_terms(&mut self, gang: GangId, terms: AdmissionTerms) {
        let Some(admitted_gang) =
            self.admitted_gangs.get_or_add(gang).filter(|admitted| admitted.terms.as_ref() != Some(&terms))
        else {
            return;
        };
        let old = admitted_gang.terms.replace(terms.clone());
        if old.as_ref().is_none_or(|old| (old.backfill, &old.hero) != (terms.backfill, &terms.hero)) {
            for &allocation in admitted_gang.allocations.iter() {
                self.allocations.note_change(allocation);
            }
        }
        // Estimates follow from it.
        self.revision += u64::from(old.as_ref().is_some_and(|old| old.backfill.runtime != terms.backfill.runtime));
        let has_moved = old.as_ref().is_none_or(|old| (&old.queue, &old.hero) != (&terms.queue, &terms.hero));
        let old_hero = old.as_ref().and_then(|old| old.hero.clone());
        if has_moved || old.is_some_and(|old| old.priority != terms.priority) {
            let queues = [admitted_gang.queue, self.quotas.find_or_add(&terms.queue)];
            for queue in queues.into_iter().flatten() {
                self.quotas.note_turnover(queue);
            }
        }
        if terms.backfill.preemptible && terms.backfill.backfilled {
            self.reservations.backfilled.insert(gang)
        } else {
            self.reservations.backfilled.remove(&gang)
        };
        if has_moved {
            self.note_hero(gang, old_hero.as_ref(), terms.hero.as_ref());
            self.drop_nomination(gang);
            self.charge_admitted_gang(gang);
        }
        self.reindex_preemptible(gang);
    }

    /// The queue that the gang's allocations are charged to, while it has any.
    pub fn queue_of(&self, gang: GangId) -> Option<&QueueKey> {
        let nominated =
            |admitted_gang: &AdmittedGang| admitted_gang.nomination.as_ref().map_or(0, |_| admitted_gang.holds.len());
        let admitted_gang = self
            .admitted_gangs
            .get(gang)
            .filter(|admitted_gang| admitted_gang.staying as usize > nominated(admitted_gang))?;
        Some(&self.quotas[admitted_gang.queue?].key)
    }

    pub fn has_allocations(&self, gang: GangId) -> bool {
        self.admitted_gangs.get(gang).is_some_and(|admitted_gang| !admitted_gang.allocations.is_empty())
    }

    /// Nothing is left of the gang.
    pub fn forget(&mut self, gang: GangId) {
        self.withdraw(gang);
        self.release_holds(gang, 0);
        self.reservations.backfilled.remove(&gang);
        self.forget_unresolvable(gang);
        self.note_hero(gang, self.hero_of(Some(gang)).cloned().as_ref(), None);
        let Some(admitted_gang) = self.admitted_gangs.all.get_mut(gang) else { return };
        admitted_gang.terms = None;
        if let Some(queue) = admitted_gang.queue {
            self.quotas.note_turnover(queue);
        }
        self.charge_admitted_gang(gang);
        self.reindex_preemptible(gang);
        for allocation in
            self.admitted_gangs.all.remove(gang).into_iter().flat_map(|admitted_gang| admitted_gang.allocations)
        {
            self.allocations[allocation].gang = None;
        }
    }

    /// Moves the charges of all its allocations to the queue that its terms name.
    fn charge_admitted_gang(&mut self, gang: GangId) {
        let Some(admitted_gang) = self.admitted_gangs.all.get_mut(gang) else { return };
        admitted_gang.queue = admitted_gang.terms.as_ref().and_then(|terms| self.quotas.find_or_add(&terms.queue));
        for allocation in admitted_gang.allocations.clone() {
            self.account(allocation, -1);
            let Allocation { node, load, flavors, .. } = self.allocations[allocation].clone();
            self.allocations[allocation].charge = self.quota_charge_for(node, &load, Some(gang), &flavors);
            self.account(allocation, 1);
        }
    }

    /// The queues are new, and know of no allocation yet.
    pub(in crate::engine) fn charge_all_admitted_gangs(&mut self) {
        self.admitted_gangs.preemptible.clear();
        for gang in self.admitted_gangs.all.keys().collect::<Vec<_>>() {
            let admitted_gang = &mut self.admitted_gangs.all[gang];
            admitted_gang.index_entries = None;
            admitted_gang.preempted_by = Vec::new();
            for &allocation in admitted_gang.allocations.iter() {
                self.allocations[allocation].charge = None;
            }
            self.charge_admitted_gang(gang);
            self.reindex_preemptible(gang);
        }
    }

    pub(in crate::engine) fn reindex_preemptible(&mut self, gang: GangId) {
        let AdmittedGangs { all, preemptible, .. } = &mut self.admitted_gangs;
        let Some(admitted_gang) = all.get_mut(gang) else { return };
        let terms = admitted_gang
            .terms
            .as_ref()
            .filter(|terms| !terms.protected && !admitted_gang.awaits_notice && admitted_gang.staying > 0);
        let new =
            admitted_gang.queue.zip(terms).map(|(queue, terms)| ([queue, self.quotas[queue].root], terms.priority));
        let old = std::mem::replace(&mut admitted_gang.index_entries, new);
        if old != new {
            let entries = |(queues, priority): ([QueueId; 2], i32)| {
                queues.map(|queue| (queue, priority, gang)).into_iter().take(if queues[0] == queues[1] { 1 } else { 2 })
            };
            for entry in old.into_iter().flat_map(entries) {
                _ = preemptible.remove(&entry);
            }
            preemptible.extend(new.into_iter().flat_map(entries));
        }
        if let Some(([queue, _], priority)) = new {
            self.signals.note_candidate(queue, false, priority);
        }
    }
}
