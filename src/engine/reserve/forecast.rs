//! The nodes and the quota that free up soonest for a starving gang, and when.

use std::sync::Arc;

use super::blockers::{Blocker, Blockers};
use super::{Holder, Reservation, Rooms};
use crate::engine::Engine;
use crate::engine::offer::Variant;
use crate::engine::quota::{Bill, Books, QueueId};
use crate::engine::reasons::least_variants;
use crate::engine::residents::Resident;
use crate::model::{GangId, Time};

/// Every hold on nodes slows every decision a little, so further trees hold only quota until one is given up.
const MAX_HOLDERS_OF_NODES: usize = 16;

pub enum Forecast {
    Never,
    Now,
    Later(Box<Reservation>),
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
        let forecast = self.with_opened(&holders, |engine| match engine.forecast_variants(gang, root) {
            // Without a hold of its own, they would take the room back before its turn, again and again.
            Forecast::Now => engine.room_at_hand(gang).map_or(Forecast::Never, |own| Forecast::Later(Box::new(own))),
            forecast => forecast,
        });
        if !matches!(forecast, Forecast::Never) {
            younger.into_iter().for_each(|other| self.end_starving(other));
        }
        forecast
    }

    fn room_at_hand(&mut self, gang: GangId) -> Option<Reservation> {
        let (lends, lane) = (self.line.get(gang)?.demand.preempts, self.line.lane_of(gang)?);
        let (queue, offer) = (lane.plea.queue, lane.offer.clone());
        least_variants(&offer).find_map(|variant| {
            let ask = self.classes.ask(variant.class).clone();
            let rooms = self.solver(&ask).rooms()?;
            let can_pay = self.quotas.shortages(queue, &variant.total).next().is_none();
            can_pay.then(|| Reservation { rooms, quota: Some((queue, variant.total.clone())), until: None, lends })
        })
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
                needed.extend(blockers.found[..count].iter().filter(|blocker| own.contains_key(&blocker.node)));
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

    /// The first blockers of its tree without which the queue can pay, if there are enough.
    fn awaited_for_quota(
        &mut self,
        queue: QueueId,
        variant: &Variant,
        blockers: &mut Blockers,
    ) -> Option<Vec<Blocker>> {
        let (root, mut refunded) = (self.quotas[queue].root, Vec::new());
        let can_pay = |engine: &Engine| engine.quotas.shortages(queue, &variant.total).next().is_none();
        let mut is_short = !can_pay(self);
        for index in 0.. {
            if !is_short || self.find_blockers(blockers, index + 1) == index {
                break;
            }
            let blocker = blockers.found[index];
            let Resident { bill, books, .. } = &self.residents[blocker.seat];
            if let Some((bill, books)) =
                bill.clone().filter(|bill| self.quotas[bill.queue].root == root).zip(Some(*books))
            {
                self.quotas.charge(bill.queue, &bill.sum, -1, books);
                refunded.push((blocker, bill, books));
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
    fn soonest_place(&mut self, variant: &Variant, blockers: &mut Blockers) -> Option<(Rooms, usize)> {
        let mut lifted = 0;
        let mut lift_first = |engine: &mut Engine, blockers: &Blockers, count: usize| {
            for blocker in &blockers.found[lifted.min(count)..lifted.max(count)] {
                engine.lift(&[blocker.seat], count > lifted);
            }
            lifted = count;
        };
        let (mut too_few, mut enough) = (0, None::<usize>);
        loop {
            let count =
                enough.map_or_else(|| self.find_blockers(blockers, 2 * too_few + 1), |own| too_few.midpoint(own));
            if count == too_few {
                break;
            }
            lift_first(self, blockers, count);
            if self.has_place(variant) { enough = Some(count) } else { too_few = count }
        }
        let count = enough.unwrap_or(too_few);
        lift_first(self, blockers, count);
        let ask = self.classes.ask(variant.class).clone();
        let rooms = self.solver(&ask).rooms();
        lift_first(self, blockers, 0);
        Some((rooms?, count))
    }
}
