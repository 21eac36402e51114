//! The nodes and the quota that free up soonest for a starving gang, and when.

use std::sync::Arc;
use std::time::Duration;

use super::{Holder, Reservation, Rooms};
use crate::engine::Engine;
use crate::engine::cluster::NodeId;
use crate::engine::offer::Variant;
use crate::engine::quota::{Bill, Books, QueueId};
use crate::engine::reasons::least_variants;
use crate::engine::residents::{Resident, SeatId};
use crate::model::{GangId, HashMap, Time};

/// Every hold on nodes slows every decision a little, so further trees hold only quota until one is given up.
const MAX_HOLDERS_OF_NODES: usize = 16;
/// Giving up a node loses what has been gathered on it, so another must look this much better.
const RELUCTANCE: u32 = 4;

pub enum Forecast {
    Never,
    Now,
    Later(Box<Reservation>),
}

/// A seat that ends by itself. The least is expected to end first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Blocker {
    expected: Time,
    /// How many pods of unknown length share its node.
    company: u32,
    node: NodeId,
    seat: SeatId,
    declared: Option<Time>,
}

impl Engine {
    /// If the gang has no hope beside younger starving gangs' holds, they give way.
    pub(super) fn forecast(&mut self, gang: GangId, root: QueueId) -> Forecast {
        let own = Holder::Starving(root);
        let forecast = self.with_opened(std::slice::from_ref(&own), |engine| engine.forecast_variants(gang, root));
        let rank = |gang| self.line.get(gang).map(|waiting| waiting.demand.rank);
        let others = self.reserves.starving().filter(|holder| **holder != own);
        let younger = others.filter_map(|holder| Some((holder.clone(), self.starver_of(holder)?)));
        let (mut holders, younger): (Vec<_>, Vec<_>) = younger.filter(|(_, other)| rank(*other) > rank(gang)).unzip();
        if younger.is_empty() || !matches!(forecast, Forecast::Never) {
            return forecast;
        }
        holders.push(own);
        let forecast = self.with_opened(&holders, |engine| engine.forecast_variants(gang, root));
        if !matches!(forecast, Forecast::Never) {
            younger.into_iter().for_each(|other| self.end_starving(other));
        }
        forecast
    }

    fn forecast_variants(&mut self, gang: GangId, root: QueueId) -> Forecast {
        let Some((waiting, lane)) = self.line.get(gang).zip(self.line.lane_of(gang)) else { return Forecast::Never };
        let (lends, queue, offer) = (waiting.demand.preempts, lane.plea.queue, lane.offer.clone());
        let (mut blockers, mut best) = (None, None::<(Time, Reservation)>);
        for variant in least_variants(&offer) {
            if self.rules_out(queue, variant).is_some() {
                continue;
            }
            let has_place = self.has_place(variant);
            if has_place && self.quotas.shortages(queue, &variant.total).next().is_none() {
                return Forecast::Now;
            }
            let blockers = blockers.get_or_insert_with(|| self.blockers(root, lends));
            let Some(mut needed) = self.awaited_for_quota(queue, variant, blockers) else { continue };
            let mut rooms = Rooms::new();
            let others = self.reserves.starving().filter(|holder| **holder != Holder::Starving(root)).count();
            if !has_place {
                let Some((own, count)) = self.soonest_place(variant, blockers) else { continue };
                needed.extend(blockers[..count].iter().filter(|blocker| own.contains_key(&blocker.node)));
                rooms = if others < MAX_HOLDERS_OF_NODES { own } else { rooms };
            }
            let expected = needed.iter().map(|blocker| blocker.expected).max().unwrap_or(self.now);
            if best.as_ref().is_none_or(|(earliest, _)| expected < *earliest) {
                let until = needed.iter().filter_map(|blocker| blocker.declared).max();
                best =
                    Some((expected, Reservation { rooms, quota: Some((queue, variant.total.clone())), until, lends }));
            }
        }
        best.map_or(Forecast::Never, |(_, reservation)| Forecast::Later(Box::new(reservation)))
    }

    pub(in crate::engine) fn has_place(&mut self, variant: &Variant) -> bool {
        let ask = self.classes.ask(variant.class).clone();
        self.solver(&ask).probe()
    }

    /// When its gang says that it ends, unless that is past.
    pub(in crate::engine) fn declared_end(&self, resident: &Resident) -> Option<Time> {
        let runtime = self.tenants.get(resident.gang?)?.terms.as_ref()?.filler.runtime?;
        Some(resident.since + runtime).filter(|end| *end >= self.now)
    }

    /// A pod that declares nothing is expected to run for as long again as it has.
    fn blockers(&mut self, root: QueueId, evicts_guests: bool) -> Vec<Blocker> {
        let (mut blockers, mut unknown) = (Vec::new(), HashMap::<NodeId, (Duration, u32)>::default());
        for (seat, resident) in self.residents.iter() {
            let is_guest = evicts_guests && resident.gang.is_some_and(|gang| self.reserves.guests.contains(&gang));
            let (node, declared) = (resident.seat.node, self.declared_end(resident));
            let expected = match resident.leaves_by {
                _ if self.hero_of(resident.gang).is_some() => continue,
                Some(by) if by <= self.now => continue,
                Some(_) => Some(self.now),
                None if is_guest => Some(self.now),
                None if resident.is_lasting && declared.is_none() => continue,
                None => declared,
            };
            if expected.is_none() {
                let (age, count) = unknown.entry(node).or_default();
                (*age, *count) = (self.now.since(resident.since).max(*age), *count + 1);
            }
            blockers.push(Blocker {
                expected: expected.unwrap_or(self.now),
                company: 0,
                node,
                seat,
                declared: expected,
            });
        }
        let held = self.reserves.get(&Holder::Starving(root)).map(|own| &own.rooms);
        for blocker in blockers.iter_mut().filter(|blocker| blocker.declared.is_none()) {
            let (age, company) = unknown[&blocker.node];
            let is_held = held.is_some_and(|rooms| rooms.contains_key(&blocker.node));
            let left = if is_held { age / RELUCTANCE } else { age.max(self.starvation.longest_run) };
            (blocker.expected, blocker.company) = (self.now + left, company);
        }
        self.starvation.looks += blockers.len();
        blockers.sort_unstable();
        blockers
    }

    /// The first blockers of its tree without which the queue can pay, if there are enough.
    fn awaited_for_quota(&mut self, queue: QueueId, variant: &Variant, blockers: &[Blocker]) -> Option<Vec<Blocker>> {
        let (root, mut refunded) = (self.quotas[queue].root, Vec::new());
        let can_pay = |engine: &Engine| engine.quotas.shortages(queue, &variant.total).next().is_none();
        let mut is_short = !can_pay(self);
        for blocker in blockers {
            if !is_short {
                break;
            }
            let Resident { bill, books, .. } = &self.residents[blocker.seat];
            if let Some((bill, books)) =
                bill.clone().filter(|bill| self.quotas[bill.queue].root == root).zip(Some(*books))
            {
                self.quotas.charge(bill.queue, &bill.sum, -1, books);
                refunded.push((*blocker, bill, books));
                is_short = !can_pay(self);
            }
        }
        let charge = |(blocker, bill, books): (Blocker, Arc<Bill>, Books)| {
            self.quotas.charge(bill.queue, &bill.sum, 1, books);
            blocker
        };
        Some(refunded.into_iter().map(charge).collect()).filter(|_| !is_short)
    }

    /// Where the gang fits once the fewest of the first blockers have ended, and how many those are.
    fn soonest_place(&mut self, variant: &Variant, blockers: &[Blocker]) -> Option<(Rooms, usize)> {
        let (seats, mut lifted) = (blockers.iter().map(|blocker| blocker.seat).collect::<Vec<_>>(), 0);
        let mut lift_first = |engine: &mut Engine, count: usize| {
            engine.lift(&seats[lifted.min(count)..lifted.max(count)], count > lifted);
            lifted = count;
        };
        let (mut too_few, mut enough) = (0, None::<usize>);
        while too_few + usize::from(enough.is_some()) < enough.unwrap_or(seats.len()) {
            let count = enough.map_or((2 * too_few + 1).min(seats.len()), |enough| too_few.midpoint(enough));
            lift_first(self, count);
            if self.has_place(variant) { enough = Some(count) } else { too_few = count }
        }
        let count = enough.unwrap_or(seats.len());
        lift_first(self, count);
        let ask = self.classes.ask(variant.class).clone();
        let rooms = self.solver(&ask).rooms();
        lift_first(self, 0);
        Some((rooms?, count))
    }
}
