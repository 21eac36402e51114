//! Each gang's seats, and the terms on which it has them.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use super::Engine;
use super::quota::QueueId;
use super::residents::{Residents, SeatId};
use crate::model::{GangId, QueueKey, Tenancy, Time};

#[derive(Clone, Default)]
pub struct Tenant {
    pub terms: Option<Tenancy>,
    /// `None` while its queue doesn't exist.
    pub queue: Option<QueueId>,
    pub seats: BTreeSet<SeatId>,
    /// Those of its seats that have no pod.
    pub holds: Vec<SeatId>,
    /// How many of its seats are not being left.
    pub staying: u32,
    /// Set while its holds are only a promise of room that these seats still take.
    pub pledge: Option<Vec<SeatId>>,
    /// The gangs that took its place, each with the turnover of both queues at the time.
    pub grudges: Vec<(GangId, u64)>,
    /// It was a hero, and can't be preempted before it has had its notice.
    pub awaits_notice: bool,
    /// Its entries in [`Tenants::exposed`].
    pub listed: Option<([QueueId; 2], i32)>,
}

#[derive(Clone, Default)]
pub struct Tenants {
    pub all: SecondaryMap<GangId, Tenant>,
    /// The gangs that could be victims, by priority. Each is under its queue, and under that queue's root.
    exposed: BTreeSet<(QueueId, i32, GangId)>,
    pub holders: BTreeSet<GangId>,
    pub pledged: BTreeSet<GangId>,
}

impl Tenants {
    pub fn get(&self, gang: GangId) -> Option<&Tenant> {
        self.all.get(gang)
    }

    pub fn get_or_add(&mut self, gang: GangId) -> Option<&mut Tenant> {
        Some(self.all.entry(gang)?.or_default())
    }

    pub fn holds(&self, gang: GangId) -> &[SeatId] {
        self.get(gang).map_or(&[], |tenant| &tenant.holds)
    }

    /// The seats that the gang's pledge counts on, and that are still being left.
    pub fn awaited_by(&self, gang: GangId, residents: &Residents, now: Time) -> impl Iterator<Item = SeatId> {
        let seats = self.get(gang).and_then(|tenant| tenant.pledge.as_ref()).into_iter().flatten().copied();
        seats.filter(move |&seat| residents.get(seat).is_some_and(|own| own.leaves_by.is_some_and(|by| by > now)))
    }

    /// The lowest priority first.
    pub fn exposed(&self, queue: QueueId) -> impl Iterator<Item = (i32, GangId)> {
        let from = self.exposed.range((queue, i32::MIN, GangId::from(slotmap::KeyData::from_ffi(0)))..);
        from.take_while(move |(own, ..)| *own == queue).map(|&(_, priority, gang)| (priority, gang))
    }
}

impl Engine {
    /// Says which queue pays for the gang's seats, and when they may be taken from it.
    pub fn set_tenancy(&mut self, gang: GangId, terms: Tenancy) {
        let Some(tenant) = self.tenants.get_or_add(gang).filter(|own| own.terms.as_ref() != Some(&terms)) else {
            return;
        };
        let old = tenant.terms.replace(terms.clone());
        if old.as_ref().is_none_or(|old| (old.filler, &old.hero) != (terms.filler, &terms.hero)) {
            tenant.seats.iter().for_each(|&seat| self.residents.note_change(seat));
        }
        // Estimates follow from it.
        self.revision += u64::from(old.as_ref().is_some_and(|old| old.filler.runtime != terms.filler.runtime));
        let has_moved = old.as_ref().is_none_or(|old| (&old.queue, &old.hero) != (&terms.queue, &terms.hero));
        let old_hero = old.as_ref().and_then(|old| old.hero.clone());
        if has_moved || old.is_some_and(|old| old.priority != terms.priority) {
            let queues = [tenant.queue, self.quotas.find_or_add(&terms.queue)];
            queues.into_iter().flatten().for_each(|queue| self.quotas.note_turnover(queue));
        }
        if terms.filler.preemptible && terms.filler.backfilled {
            self.reserves.guests.insert(gang)
        } else {
            self.reserves.guests.remove(&gang)
        };
        if has_moved {
            self.note_hero(gang, old_hero.as_ref(), terms.hero.as_ref());
            self.drop_pledge(gang);
            self.charge_tenant(gang);
        }
        self.review_exposure(gang);
    }

    /// The queue that the gang's seats are charged to, while it has any.
    pub fn queue_of(&self, gang: GangId) -> Option<&QueueKey> {
        let pledged = |tenant: &Tenant| tenant.pledge.as_ref().map_or(0, |_| tenant.holds.len());
        let tenant = self.tenants.get(gang).filter(|tenant| tenant.staying as usize > pledged(tenant))?;
        Some(&self.quotas[tenant.queue?].key)
    }

    pub fn has_seats(&self, gang: GangId) -> bool {
        self.tenants.get(gang).is_some_and(|tenant| !tenant.seats.is_empty())
    }

    /// Nothing is left of the gang.
    pub fn forget(&mut self, gang: GangId) {
        self.withdraw(gang);
        self.release_holds(gang, 0);
        self.reserves.guests.remove(&gang);
        self.forget_hopeless(gang);
        self.note_hero(gang, self.hero_of(Some(gang)).cloned().as_ref(), None);
        let Some(tenant) = self.tenants.all.get_mut(gang) else { return };
        tenant.terms = None;
        tenant.queue.into_iter().for_each(|queue| self.quotas.note_turnover(queue));
        self.charge_tenant(gang);
        self.review_exposure(gang);
        for seat in self.tenants.all.remove(gang).into_iter().flat_map(|tenant| tenant.seats) {
            self.residents[seat].gang = None;
        }
    }

    /// Moves the bills of all its seats to the queue that its terms name.
    fn charge_tenant(&mut self, gang: GangId) {
        let Some(tenant) = self.tenants.all.get_mut(gang) else { return };
        tenant.queue = tenant.terms.as_ref().and_then(|terms| self.quotas.find_or_add(&terms.queue));
        for seat in tenant.seats.clone() {
            self.book(seat, -1);
            self.residents[seat].bill =
                self.bill_for(&self.residents[seat].seat.clone(), Some(gang), &self.residents[seat].flavors.clone());
            self.book(seat, 1);
        }
    }

    /// The queues are new, and know of no seat yet.
    pub(super) fn charge_all_tenants(&mut self) {
        self.tenants.exposed.clear();
        for gang in self.tenants.all.keys().collect::<Vec<_>>() {
            let tenant = &mut self.tenants.all[gang];
            (tenant.listed, tenant.grudges) = (None, Vec::new());
            tenant.seats.iter().for_each(|&seat| self.residents[seat].bill = None);
            self.charge_tenant(gang);
            self.review_exposure(gang);
        }
    }

    pub(super) fn review_exposure(&mut self, gang: GangId) {
        let Tenants { all, exposed, .. } = &mut self.tenants;
        let Some(tenant) = all.get_mut(gang) else { return };
        let terms =
            tenant.terms.as_ref().filter(|terms| !terms.protected && !tenant.awaits_notice && tenant.staying > 0);
        let new = tenant.queue.zip(terms).map(|(queue, terms)| ([queue, self.quotas[queue].root], terms.priority));
        let old = std::mem::replace(&mut tenant.listed, new);
        if old != new {
            let entries = |(queues, priority): ([QueueId; 2], i32)| {
                queues.map(|queue| (queue, priority, gang)).into_iter().take(if queues[0] == queues[1] { 1 } else { 2 })
            };
            old.into_iter().flat_map(entries).for_each(|entry| _ = exposed.remove(&entry));
            exposed.extend(new.into_iter().flat_map(entries));
        }
        new.into_iter().for_each(|([queue, _], priority)| self.dials.note_prey(queue, false, priority));
    }
}
