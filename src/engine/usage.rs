//! What the queues have and use, for those who report it.

use std::sync::Arc;

use super::Engine;
use super::explain::quota;
use super::quota::{Books, Flavors, UNLIMITED};
use crate::model::{Amount, Footprint, GangId, Name, QueueKey, QuotaLine, Reason, Resources};

pub struct QueueUsage {
    pub key: QueueKey,
    pub parent: Option<QueueKey>,
    pub lines: Vec<QuotaLine>,
    /// In thousandths, under fair sharing.
    pub weighted_share: Option<i64>,
}

impl Engine {
    /// It counts what heroes use, and not what is being saved up.
    pub fn usage(&mut self) -> Vec<QueueUsage> {
        self.settle_shares();
        let seats =
            self.estates.values().flat_map(|estate| &estate.gangs).flat_map(|&gang| &self.tenants.all[gang].seats);
        let bills: Vec<_> = seats.filter_map(|&seat| self.residents[seat].bill.clone()).collect();
        bills.iter().for_each(|bill| self.quotas.charge(bill.queue, &bill.waived, 1, Books::Now));
        let usage = self.with_opened(&self.reserves.holders(), |engine| engine.usage_as_booked());
        bills.iter().for_each(|bill| self.quotas.charge(bill.queue, &bill.waived, -1, Books::Now));
        usage
    }

    fn usage_as_booked(&self) -> Vec<QueueUsage> {
        let quotas = &self.quotas;
        let usage = |queue| QueueUsage {
            key: quotas[queue].key.clone(),
            parent: quotas[queue].parent.map(|parent| quotas[parent].key.clone()),
            lines: quotas.lines(queue),
            weighted_share: quotas.is_fair(queue).then(|| match quotas.weighted_share(queue) {
                UNLIMITED => i64::MAX,
                share => i64::try_from((share + 999) / 1000).unwrap_or(i64::MAX),
            }),
        };
        quotas.ids().map(usage).collect()
    }

    /// What each of the gang's seats is charged: flavor, resource and amount.
    pub fn charges(&self, gang: GangId) -> impl Iterator<Item = (Name, Name, Amount)> {
        let tenant = self.tenants.get(gang).into_iter();
        let seats =
            tenant.flat_map(|tenant| tenant.seats.iter().map(|&seat| (&self.residents[seat], tenant.pledge.is_some())));
        let bills =
            seats.filter(|(own, is_pledged)| own.pod.is_some() || !is_pledged).filter_map(|(own, _)| own.bill.as_ref());
        bills.flat_map(|bill| bill.sum.iter().chain(bill.waived.iter())).map(|(pair, amount)| {
            let (flavor, resource) = self.quotas.names(pair);
            (flavor, resource, amount)
        })
    }

    /// Why a queue that is a part of the cluster can't afford these resources, even if it evicts what a gang of this
    /// priority may. Nothing is held.
    pub fn cannot_afford(&mut self, queue: &QueueKey, resources: &Resources, priority: i32) -> Option<Reason> {
        let queue = self.quotas.find(queue).filter(|&queue| self.quotas[queue].is_shared())?;
        self.settle_shares();
        let load = self.catalog.load(&Arc::new(Footprint { requests: resources.clone(), ..Footprint::default() }));
        let bill = self.quotas.bill(queue, &Flavors::default(), &load, &self.catalog);
        if let Some((pair, asked)) = self.quotas.beyond_reach(queue, &bill.sum) {
            return Some(quota::beyond_reach(&self.quotas, queue, pair, asked));
        }
        let lower = self.tenants.exposed(queue).take_while(|(own, _)| *own < priority);
        let seats: Vec<_> = lower.flat_map(|(_, gang)| &self.tenants.all[gang].seats).copied().collect();
        // What the whole cluster lacks may be reclaimed, or bought by an autoscaler, once there are pods.
        let is_capped = |engine: &mut Engine| {
            engine.quotas.shortages(queue, &bill.sum).any(|own| engine.quotas[own.at].parent.is_some())
        };
        if !self.with_refunded(&seats, is_capped) {
            return None;
        }
        let shortage = self.quotas.shortages(queue, &bill.sum).next()?;
        Some(quota::exceeded(&self.quotas, queue, &[shortage]))
    }
}
