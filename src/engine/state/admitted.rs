//! Each gang's allocations, and the terms on which it has them.

use std::collections::BTreeSet;

use std::sync::Arc;

use slotmap::SecondaryMap;

use super::events::CandidateEvents;
use super::usage::InUse;
use super::{Allocation, AllocationId, QueueId, State};
use crate::model::{AccountId, AdmissionTerms, GangId, HashMap, Name, QueueKey, SmallSet, Sparse, Time};

#[derive(Clone, Default)]
pub struct AdmittedGang {
    pub terms: Option<AdmissionTerms>,
    /// `None` while its queue doesn't exist.
    pub queue: Option<QueueId>,
    pub allocations: SmallSet<AllocationId>,
    /// How many of its allocations are not being left.
    pub staying: u32,
    /// The gangs that took its place, each with the turnover of both queues at the time.
    pub preempted_by: Sparse<Vec<(GangId, u64)>>,
    /// By all its allocations.
    pub in_use: InUse,
    /// The most that it has had in this run.
    pub peak_accelerators: i64,
    /// What is counted against its account at present.
    pub counted: Option<Box<(AccountId, InUse)>>,
    /// It was a hero, and is owed a notice whatever other victims get.
    pub was_hero: bool,
    /// When it last lost its whole place to a preemptor.
    pub preempted_at: Option<Time>,
    /// Victims have gone for the room that is held for it.
    pub has_evicted: bool,
    /// Its entries in [`AdmittedGangs::preemptible`].
    pub index_entries: Option<([QueueId; 2], i32)>,
}

#[derive(Clone, Default)]
pub struct AdmittedGangs {
    pub all: SecondaryMap<GangId, AdmittedGang>,
    /// The gangs that could be victims, by priority. Each is under its queue, and under that queue's root.
    preemptible: BTreeSet<(QueueId, i32, GangId)>,
    pub events: CandidateEvents,
}

impl AdmittedGangs {
    pub fn get(&self, gang: GangId) -> Option<&AdmittedGang> {
        self.all.get(gang)
    }

    pub fn get_or_add(&mut self, gang: GangId) -> Option<&mut AdmittedGang> {
        Some(self.all.entry(gang)?.or_default())
    }

    /// The lowest priority first.
    pub fn preemptible(&self, queue: QueueId) -> impl Iterator<Item = (i32, GangId)> {
        let from = self.preemptible.range((queue, i32::MIN, GangId::from(slotmap::KeyData::from_ffi(0)))..);
        from.take_while(move |(other_queue, ..)| *other_queue == queue).map(|&(_, priority, gang)| (priority, gang))
    }
}

impl State {
    /// Says which queue pays for the gang's allocations, and when they may be taken from it. If that is another queue
    /// than before, it says so.
    pub(in crate::engine) fn set_terms(&mut self, gang: GangId, terms: AdmissionTerms) -> bool {
        let admitted = self.admitted.get_or_add(gang).filter(|admitted| admitted.terms.as_ref() != Some(&terms));
        let Some(admitted) = admitted else { return false };
        let old = admitted.terms.replace(terms.clone());
        if old.as_ref().is_none_or(|old| (old.backfill, &old.hero) != (terms.backfill, &terms.hero)) {
            for &id in &admitted.allocations {
                self.allocations.note_change(id);
            }
        }
        // Estimates follow from it.
        self.revision += u64::from(old.as_ref().is_some_and(|old| old.backfill.runtime != terms.backfill.runtime));
        let has_moved = old.as_ref().is_none_or(|old| (&old.queue, &old.hero) != (&terms.queue, &terms.hero));
        if has_moved || old.as_ref().is_some_and(|old| old.priority != terms.priority) {
            for queue in [admitted.queue, self.quotas.find_or_add(&terms.queue)].into_iter().flatten() {
                self.quotas.note_turnover(queue);
            }
        }
        let backfilled = &mut self.reservations.backfilled;
        if terms.backfill.preemptible && terms.backfill.backfilled {
            backfilled.insert(gang)
        } else {
            backfilled.remove(&gang)
        };
        if has_moved {
            self.note_hero(gang, old.as_ref().and_then(|old| old.hero.as_ref()), false);
            self.note_hero(gang, terms.hero.as_ref(), true);
            self.charge_admitted_gang(gang);
        }
        self.count_usage(gang);
        self.reindex_preemptible(gang);
        has_moved
    }

    pub(in crate::engine) fn terms_of(&self, gang: GangId) -> Option<&AdmissionTerms> {
        self.admitted.get(gang)?.terms.as_ref()
    }

    pub fn checkpoint_of(&self, gang: GangId) -> Option<Time> {
        self.terms_of(gang)?.checkpoint
    }

    pub(in crate::engine) fn allocation_ids(&self, gang: GangId) -> impl Iterator<Item = &AllocationId> {
        self.admitted.get(gang).into_iter().flat_map(|admitted| &admitted.allocations)
    }

    pub(in crate::engine) fn allocations_of(&self, gang: GangId) -> impl Iterator<Item = &Allocation> {
        self.allocations.each(self.allocation_ids(gang))
    }

    /// The queue that the gang's allocations are charged to, while it has any.
    pub fn queue_of(&self, gang: GangId) -> Option<&QueueKey> {
        let nominated = if self.awaits_victims(gang) { self.holds(gang) } else { 0 };
        let admitted = self.admitted.get(gang).filter(|admitted| admitted.staying as usize > nominated)?;
        Some(&self.quotas[admitted.queue?].key)
    }

    /// When its gang says that it ends, unless that is past.
    pub(in crate::engine) fn declared_end(&self, allocation: &Allocation) -> Option<Time> {
        let runtime = self.terms_of(allocation.gang?)?.backfill.runtime?;
        Some(allocation.since + runtime).filter(|end| *end >= self.now)
    }

    /// While it is set, the gang is preempted only after a notice.
    pub fn set_was_hero(&mut self, gang: GangId, was_hero: bool) {
        if let Some(admitted) = self.admitted.all.get_mut(gang) {
            admitted.was_hero = was_hero;
        }
    }

    /// Whether it has a pod that is not shutting down.
    pub fn has_staying_pods(&self, gang: GangId) -> bool {
        self.admitted.get(gang).is_some_and(|admitted| admitted.staying as usize > self.holds(gang))
    }

    /// Where those are.
    pub fn nodes_of_staying_pods(&self, gang: GangId) -> BTreeSet<Name> {
        let staying = self.allocations_of(gang).filter(|allocation| allocation.is_working());
        staying.map(|allocation| self.cluster[allocation.node].name.clone()).collect()
    }

    pub(in crate::engine) fn remove_gang(&mut self, gang: GangId) {
        self.release_holds(gang, 0);
        self.reservations.backfilled.remove(&gang);
        let Some(admitted) = self.admitted.all.get_mut(gang) else { return };
        if let Some(queue) = admitted.queue {
            self.quotas.note_turnover(queue);
        }
        let policy = admitted.terms.take().and_then(|terms| (*terms.hero).clone());
        self.note_hero(gang, policy.as_ref(), false);
        self.count_usage(gang);
        self.charge_admitted_gang(gang);
        self.reindex_preemptible(gang);
        for &id in self.admitted.all.remove(gang).iter().flat_map(|admitted| &admitted.allocations) {
            self.allocations[id].gang = None;
        }
    }

    pub fn has_allocations(&self, gang: GangId) -> bool {
        self.admitted.get(gang).is_some_and(|admitted_gang| !admitted_gang.allocations.is_empty())
    }

    /// Moves the charges of all its allocations to the queue that its terms name.
    fn charge_admitted_gang(&mut self, gang: GangId) {
        let Some(admitted_gang) = self.admitted.all.get_mut(gang) else { return };
        admitted_gang.queue = admitted_gang.terms.as_ref().and_then(|terms| self.quotas.find_or_add(&terms.queue));
        for &allocation in &admitted_gang.allocations.clone() {
            self.account(allocation, -1);
            let Allocation { node, load, flavors, .. } = self.allocations[allocation].clone();
            self.allocations[allocation].charge = self.quota_charge_for(node, &load, Some(gang), &flavors);
            self.account(allocation, 1);
        }
    }

    /// The queues are new, and know of no allocation yet.
    pub(in crate::engine) fn charge_all_admitted_gangs(&mut self) {
        self.admitted.preemptible.clear();
        self.admitted.events = CandidateEvents::default();
        // Working a charge out costs far more than counting it, and most are alike.
        let mut known = HashMap::default();
        for gang in self.admitted.all.keys().collect::<Vec<_>>() {
            let admitted_gang = &mut self.admitted.all[gang];
            admitted_gang.index_entries = None;
            let terms = admitted_gang.terms.as_ref();
            admitted_gang.queue = terms.and_then(|terms| self.quotas.find_or_add(&terms.queue));
            let (queue, is_hero) = (admitted_gang.queue, terms.is_some_and(|terms| terms.hero.is_some()));
            let has_choice = queue.is_some_and(|queue| self.quotas.has_choice_of_flavors(queue));
            for &id in &admitted_gang.allocations.clone() {
                let Allocation { node, ref load, ref flavors, .. } = self.allocations[id];
                let key = (queue, is_hero, Arc::as_ptr(load), has_choice.then(|| (node, flavors.clone())));
                let charge = known.entry(key).or_insert_with(|| {
                    let Allocation { load, flavors, .. } = self.allocations[id].clone();
                    self.quota_charge_for(node, &load, Some(gang), &flavors)
                });
                self.allocations[id].charge.clone_from(charge);
                self.account(id, 1);
            }
            self.reindex_preemptible(gang);
        }
    }

    pub(in crate::engine) fn reindex_preemptible(&mut self, gang: GangId) {
        let AdmittedGangs { all, preemptible, .. } = &mut self.admitted;
        let Some(admitted_gang) = all.get_mut(gang) else { return };
        let terms = admitted_gang.terms.as_ref().filter(|terms| !terms.protected && admitted_gang.staying > 0);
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
            self.admitted.events.note(queue, false, priority);
        }
    }
}
