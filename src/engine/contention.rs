//! Whether a running gang has what others lack, or more than its queue may have.

use super::offer::Variant;
use super::quota::QueueId;
use super::reasons::least_variants;
use super::residents::Resident;
use super::{Effort, Engine};
use crate::model::{Amount, GangId, PodId};

impl Engine {
    /// The first of these gangs that has room or quota which another waits for, beyond what is already coming free.
    /// Ask when all that can start has.
    pub fn first_in_the_way(&mut self, gangs: &[GangId]) -> Option<GangId> {
        let is_leaving = |resident: &Resident| resident.leaves_by.is_some_and(|time| time > self.now);
        let leaving: Vec<_> =
            self.residents.iter().filter(|(_, resident)| is_leaving(resident)).map(|(seat, _)| seat).collect();
        self.with_lifted(&leaving, |engine| gangs.iter().copied().find(|&gang| engine.is_in_the_way(gang)))
    }

    fn is_in_the_way(&mut self, gang: GangId) -> bool {
        let is_unserved = |first| first != gang && !self.awaits_victims(first);
        let lanes = self.line.lanes.values().filter(|lane| lane.first().is_some_and(is_unserved));
        let offers: Vec<_> = lanes.map(|lane| (lane.plea.queue, lane.offer.clone())).collect();
        offers.iter().any(|(queue, offer)| {
            least_variants(offer).any(|variant| {
                self.has_what_is_lacking(gang, *queue, variant)
                    && self.rules_out(*queue, variant).is_none()
                    && !self.fits_now(*queue, variant)
            })
        })
    }

    fn fits_now(&mut self, queue: QueueId, variant: &Variant) -> bool {
        let has_quota = self.quotas.shortages(queue, &variant.total).next().is_none();
        has_quota && self.solve(variant, &mut Effort::default()).map(|grant| self.revoke(grant)).is_ok()
    }

    fn has_what_is_lacking(&self, gang: GangId, queue: QueueId, variant: &Variant) -> bool {
        let mut seats =
            self.tenants.get(gang).into_iter().flat_map(|tenant| &tenant.seats).map(|&seat| &self.residents[seat]);
        let shortages: Vec<_> = self.quotas.shortages(queue, &variant.total).collect();
        if !shortages.is_empty() {
            return seats.filter_map(|resident| resident.bill.as_ref()).any(|bill| {
                let counts_at = |ancestor| self.quotas.path(bill.queue).any(|above| above == ancestor);
                shortages.iter().any(|shortage| bill.sum.get(shortage.pair) > 0 && counts_at(shortage.at))
            });
        }
        let ask = self.classes.ask(variant.class);
        seats.any(|Resident { seat, .. }| {
            let slot = &self.cluster[seat.node];
            ask.batches.iter().any(|batch| {
                let kind = &ask.kinds[batch.kind];
                let is_taken = |(resource, each): (_, Amount)| {
                    seat.load.request.get(resource) > 0
                        && slot.free.get(resource) < each.saturating_mul(batch.count.into())
                };
                slot.node.as_ref().is_some_and(|node| kind.shape.rules.obstacle(node).is_none())
                    && kind.load.request.iter().any(is_taken)
            })
        })
    }

    /// By how much the pod's queue is above its limit of the resource. Quota that is only being saved up doesn't count.
    pub fn excess_over_quota(&mut self, pod: PodId, resource: &str) -> Option<Amount> {
        let seat = self.residents.seat_of(pod)?;
        let bill = self.residents[seat].bill.clone().filter(|bill| bill.waived.is_empty())?;
        self.with_opened(&self.reserves.holders(), |engine| {
            engine.with_refunded(&[seat], |engine| {
                let mut shortages = engine.quotas.shortages(bill.queue, &bill.sum);
                let shortage = shortages.find(|shortage| engine.quotas.names(shortage.pair).1 == resource)?;
                Some(shortage.asked - shortage.left)
            })
        })
    }
}
