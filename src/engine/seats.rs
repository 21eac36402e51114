//! Who takes room and quota where: pods, and holds.

use std::sync::Arc;

use super::Engine;
use super::cluster::NodeId;
use super::quota::{Bill, Books, Flavors};
use super::residents::{Resident, SeatId};
use super::trial::Seat;
use crate::model::{Amount, Footprint, GangId, Identity, Name, NodeRules, PodId, QueueKey, Time};

/// A pod that has its node.
pub struct Occupant<'a> {
    pub footprint: &'a Arc<Footprint>,
    pub identity: &'a Arc<Identity>,
    pub gang: Option<GangId>,
    pub is_foreign: bool,
    pub is_lasting: bool,
    pub role: &'a Name,
    /// When it got the node, if that is on record.
    pub since: Option<Time>,
    /// Those that are on record. Without any, it has its node's.
    pub flavors: &'a [Name],
}

impl Engine {
    /// Counts a pod against a node, instead of wherever it was counted before. It need not fit.
    pub fn seat(&mut self, pod: PodId, node: &Name, occupant: Occupant<'_>) {
        let Occupant { footprint, identity, gang, is_foreign, is_lasting, role, since, flavors } = occupant;
        let old = self.residents.seat_of(pod).filter(|&old| self.cluster[self.residents[old].seat.node].name == *node);
        if let Some(old) = old.map(|old| &mut self.residents[old]) {
            (old.since, old.is_lasting, old.is_foreign) = (since.unwrap_or(old.since), is_lasting, is_foreign);
            if (&old.seat.load.footprint, &old.identity, old.gang, &old.role) == (footprint, identity, gang, role) {
                return;
            }
        }
        // A pledge knows the seats that it waits for, so a pod that only changes its labels keeps the same one.
        if let Some(old) = old.filter(|&old| {
            let old = &self.residents[old];
            (&old.seat.load.footprint, old.gang, &old.role) == (footprint, gang, role)
        }) {
            self.news.note_pod(&self.residents[old].identity);
            self.news.note_pod(identity);
            self.news.reshaped |= footprint.affects_others();
            self.revision += 1;
            return self.residents.relabel(old, identity.clone());
        }
        let (since, flavors, leaves_by) = match old.map(|old| &self.residents[old]) {
            Some(old) => (old.since, old.flavors.clone(), old.leaves_by),
            None => (since.unwrap_or(self.now), flavors.into(), None),
        };
        self.unseat(pod);
        let seat = Seat { node: self.cluster.find_or_add(node), load: self.catalog.load(footprint) };
        self.cluster.charge(seat.node, &seat.load, 1);
        let (bill, identity, role) = (self.bill_for(&seat, gang, &flavors), identity.clone(), role.clone());
        self.move_in(Resident {
            seat,
            identity,
            pod: Some(pod),
            gang,
            is_foreign,
            is_lasting,
            role,
            since,
            flavors,
            bill,
            leaves_by,
            books: Books::Both,
            lifts: 0,
        });
    }

    pub fn node_of(&self, pod: PodId) -> Option<&Name> {
        Some(&self.cluster[self.residents[self.residents.seat_of(pod)?].seat.node].name)
    }

    /// Two members that differ in nothing but their labels change places.
    pub fn swap_seats(&mut self, first: PodId, second: PodId) {
        self.residents.swap(first, second);
    }

    /// The pods of gangs that have a seat there.
    pub fn members_on(&self, node: &Name) -> impl Iterator<Item = PodId> + use<'_> {
        self.cluster.find(node).into_iter().flat_map(|node| self.residents.members_on(node))
    }

    /// Those of its seats, with repeats.
    pub fn nodes_of(&self, gang: GangId) -> impl Iterator<Item = &Name> {
        let seats = self.tenants.get(gang).into_iter().flat_map(|tenant| &tenant.seats);
        seats.map(|&seat| &self.cluster[self.residents[seat].seat.node].name)
    }

    /// The gangs that have seats without pods.
    pub fn holders(&self) -> impl Iterator<Item = GangId> {
        self.tenants.holders.iter().copied()
    }

    /// Whether the node has so much beside all its seats.
    pub fn has_room(&self, node: &str, footprint: &Footprint) -> bool {
        self.cluster.find(node).is_some_and(|node| {
            let free = |resource| self.catalog.find(resource).map_or(0, |id| self.cluster[node].free.get(id));
            footprint.requests.iter().all(|(resource, amount)| amount <= 0 || free(resource) >= amount)
        })
    }

    /// The queue that pays for the pod, and in which flavors.
    pub fn charge_of(&self, pod: PodId) -> Option<(&QueueKey, &[Name])> {
        let bill = self.residents[self.residents.seat_of(pod)?].bill.as_ref()?;
        Some((&self.quotas[bill.queue].key, &bill.flavors))
    }

    pub fn unseat(&mut self, pod: PodId) {
        self.residents.seat_of(pod).into_iter().for_each(|seat| self.vacate(seat));
    }

    /// The pod is shutting down, and its room is counted on until that time. If it `was_preempted` and the engine
    /// didn't know, that was before a restart, and its preemptor may claim the room again.
    pub fn set_leaving(&mut self, pod: PodId, by: Time, was_preempted: bool) {
        let Some(seat) = self.residents.seat_of(pod).filter(|&seat| self.residents[seat].leaves_by != Some(by)) else {
            return;
        };
        if was_preempted && self.residents[seat].leaves_by.is_none() {
            self.unclaimed_until = self.unclaimed_until.max(by);
        }
        self.enrol(seat, false);
        self.residents[seat].leaves_by = Some(by);
        self.enrol(seat, true);
    }

    /// The pod's eviction is called off. Those who counted on its room prove their place again.
    pub fn set_staying(&mut self, pod: PodId) {
        let Some(seat) = self.residents.seat_of(pod) else { return };
        self.enrol(seat, false);
        self.residents[seat].leaves_by = None;
        self.enrol(seat, true);
        self.move_to_books(seat, Books::Both);
        self.reshaped();
    }

    /// Unseats a pod, but keeps its room for its gang. The gang must be submitted again to make use of it.
    pub fn hold_seat(&mut self, pod: PodId) {
        let Some(seat) = self.residents.seat_of(pod) else { return };
        let gang = self.residents[seat].gang;
        // A hero's room is kept by its policy.
        if gang.is_none_or(|gang| self.tenants.pledged.contains(&gang)) || self.hero_of(gang).is_some() {
            return self.vacate(seat);
        }
        if let Some(resident) = self.move_out(seat) {
            self.move_in(Resident { pod: None, is_foreign: false, leaves_by: None, books: Books::Both, ..resident });
        }
    }

    /// Holds free room for one pod, on this node or else on the fullest that has it. Says whether there was any.
    pub fn hold_room(
        &mut self,
        gang: GangId,
        footprint: &Arc<Footprint>,
        node: Option<&Name>,
        is_open: impl Fn(&Name) -> bool,
    ) -> bool {
        self.cluster.update_index();
        let load = self.catalog.load(footprint);
        let fits = |node: &NodeId| self.cluster[*node].free.fits(&load.request) && is_open(&self.cluster[*node].name);
        let node = match node {
            Some(name) => self.cluster.find(name).filter(fits),
            None => self.cluster.index().levels(&load.request).flatten().map(|key| key.node).find(fits),
        };
        let Some(node) = node else { return false };
        let sibling = self.tenants.get(gang).and_then(|tenant| tenant.seats.first());
        let flavors = sibling.map(|&seat| self.residents[seat].flavors.clone()).unwrap_or_default();
        let seat = Seat { node, load };
        let bill = self.bill_for(&seat, Some(gang), &flavors);
        if bill.as_ref().is_some_and(|bill| self.quotas.shortages(bill.queue, &bill.sum).next().is_some()) {
            return false;
        }
        self.cluster.charge(node, &seat.load, 1);
        let (identity, role, since, gang) = (Arc::default(), Name::default(), self.now, Some(gang));
        self.move_in(Resident {
            seat,
            identity,
            pod: None,
            gang,
            is_foreign: false,
            is_lasting: false,
            role,
            since,
            flavors,
            bill,
            leaves_by: None,
            books: Books::Both,
            lifts: 0,
        });
        true
    }

    /// Gives up all but `keep` of the gang's held seats, unless it is waiting for its victims.
    pub fn release_holds(&mut self, gang: GangId, keep: usize) {
        while !self.tenants.pledged.contains(&gang)
            && let Some(&seat) = self.tenants.holds(gang).get(keep..).and_then(<[_]>::last)
        {
            self.vacate(seat);
        }
    }

    pub fn holds(&self, gang: GangId) -> usize {
        self.tenants.holds(gang).len()
    }

    /// Whether a seat is as good as when it was given: the node may have changed, or another scheduler filled it.
    pub fn seat_is_sound(&self, pod: PodId, rules: &NodeRules) -> bool {
        let Some(resident) = self.residents.seat_of(pod).map(|seat| &self.residents[seat]) else { return false };
        let (Seat { node, load }, slot) = (&resident.seat, &self.cluster[resident.seat.node]);
        let dressed = resident.bill.as_ref().and_then(|bill| self.quotas.dress(bill, rules));
        let pledged = |resource| -> Amount {
            let seats = self.pledges().map(|seat| &self.residents[seat].seat);
            seats.filter(|seat| seat.node == *node).map(|seat| seat.load.request.get(resource)).sum()
        };
        let free = |resource| slot.free.get(resource) + slot.reserved.get(resource);
        let has_room = |resource| free(resource) >= 0 || free(resource) + pledged(resource) >= 0;
        slot.node.as_ref().is_some_and(|node| dressed.as_ref().unwrap_or(rules).obstacle(node).is_none())
            && load.request.iter().all(|(resource, _)| has_room(resource))
            && !self.residents.has_rival(resident, &self.cluster)
    }

    pub(super) fn bill_for(&mut self, seat: &Seat, gang: Option<GangId>, given: &Flavors) -> Option<Arc<Bill>> {
        let queue = self.tenants.get(gang?)?.queue?;
        let node = self.cluster[seat.node].node.as_deref();
        let flavors = self.quotas.flavors_on(queue, &seat.load, given, node, &self.catalog);
        let bill = self.quotas.bill(queue, &flavors, &seat.load, &self.catalog);
        Some(if self.hero_of(gang).is_some() { bill.waived() } else { bill })
    }

    /// Counts the seat's bill in (`1`) or out (`-1`) for good.
    pub(super) fn book(&mut self, seat: SeatId, sign: Amount) {
        self.revision += 1;
        let Resident { bill, books, .. } = &self.residents[seat];
        let Some(Bill { queue, sum, .. }) = bill.as_deref().filter(|bill| bill.waived.is_empty()) else { return };
        self.quotas.charge(*queue, sum, sign, *books);
        self.quotas.note_demand(*queue, sum);
        self.quotas.count_if_loose(*queue, sum, sign as i64);
        self.quotas.touch(*queue);
    }

    pub(super) fn move_to_books(&mut self, seat: SeatId, books: Books) {
        self.book(seat, -1);
        self.residents[seat].books = books;
        self.book(seat, 1);
    }

    /// Its room must have been charged.
    pub(super) fn move_in(&mut self, resident: Resident) {
        self.news.note_pod(&resident.identity);
        let seat = self.residents.insert(resident);
        self.book(seat, 1);
        self.enrol(seat, true);
    }

    /// Its room stays charged.
    fn move_out(&mut self, seat: SeatId) -> Option<Resident> {
        self.book(seat, -1);
        self.enrol(seat, false);
        let resident = self.residents.remove(seat)?;
        self.news.note_pod(&resident.identity);
        self.news.reshaped |= resident.seat.load.footprint.affects_others();
        Some(resident)
    }

    pub(super) fn vacate(&mut self, seat: SeatId) {
        let Some(resident) = self.move_out(seat) else { return };
        self.note_end(&resident);
        let seat = resident.seat;
        self.cluster.charge(seat.node, &seat.load, -1);
        self.cluster.recycle(seat.node);
        self.news.freed.insert(seat.node);
    }

    /// Adds the seat to its gang's and to those that are being left, or takes it out.
    fn enrol(&mut self, seat: SeatId, present: bool) {
        let Resident { pod, gang, leaves_by, .. } = self.residents[seat];
        match leaves_by {
            Some(by) if present && by > self.now => drop(self.leaving.insert((by, seat))),
            Some(by) => drop(self.leaving.remove(&(by, seat))),
            None => {}
        }
        let Some((gang, tenant)) = gang.and_then(|gang| Some((gang, self.tenants.get_or_add(gang)?))) else { return };
        if present {
            tenant.seats.insert(seat)
        } else {
            tenant.seats.remove(&seat)
        };
        if let Some(estate) = tenant.terms.as_ref().and_then(|terms| self.estates.get_mut(terms.hero.as_ref()?)) {
            estate.has_news = true;
        }
        let was_staying = tenant.staying > 0;
        tenant.staying =
            tenant.staying.saturating_add_signed(i32::from(leaves_by.is_none()) * if present { 1 } else { -1 });
        let changed = was_staying != (tenant.staying > 0);
        if pod.is_none() {
            match tenant.holds.iter().rposition(|own| !present && *own == seat) {
                Some(index) => drop(tenant.holds.remove(index)),
                None => tenant.holds.push(seat),
            }
            if tenant.holds.is_empty() {
                self.tenants.holders.remove(&gang)
            } else {
                self.tenants.holders.insert(gang)
            };
        }
        if changed || present && leaves_by.is_none() {
            self.review_exposure(gang);
        }
    }
}
