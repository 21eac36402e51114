//! What the queues have and use, for those who report it.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::explain::quota;
use crate::engine::state::quota::{Flavors, UNLIMITED, UsageScope};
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
        let allocations = self
            .hero_reservations
            .values()
            .flat_map(|reservation| &reservation.gangs)
            .flat_map(|&gang| &self.admitted_gangs.all[gang].allocations);
        let charges: Vec<_> =
            allocations.filter_map(|&allocation| self.allocations[allocation].charge.clone()).collect();
        let owners = self.reservations.owners();
        let mut tx = self.begin();
        for charge in &charges {
            tx.charge(charge.queue, &charge.waived, UsageScope::Now);
        }
        tx.open(&owners).usage_as_charged()
    }

    fn usage_as_charged(&self) -> Vec<QueueUsage> {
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

    /// What each of the gang's allocations is charged: flavor, resource and amount.
    pub fn charges(&self, gang: GangId) -> impl Iterator<Item = (Name, Name, Amount)> {
        let admitted_gang = self.admitted_gangs.get(gang).into_iter();
        let allocations = admitted_gang.flat_map(|admitted_gang| {
            admitted_gang
                .allocations
                .iter()
                .map(|&allocation| (&self.allocations[allocation], admitted_gang.nomination.is_some()))
        });
        let charges = allocations
            .filter(|(allocation, is_nominated)| allocation.pod.is_some() || !is_nominated)
            .filter_map(|(allocation, _)| allocation.charge.as_ref());
        charges.flat_map(|charge| charge.sum.iter().chain(charge.waived.iter())).map(|(pair, amount)| {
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
        let charge = self.quotas.charge_for(queue, &Flavors::default(), &load, &self.catalog);
        if let Some((pair, asked)) = self.quotas.beyond_reach(queue, &charge.sum) {
            return Some(quota::beyond_reach(&self.quotas, queue, pair, asked));
        }
        let lower = self.admitted_gangs.preemptible(queue).take_while(|(other_priority, _)| *other_priority < priority);
        let allocations: Vec<_> =
            lower.flat_map(|(_, gang)| &self.admitted_gangs.all[gang].allocations).copied().collect();
        // What the whole cluster lacks may be reclaimed, or bought by an autoscaler, once there are pods.
        let is_capped = |engine: &mut Engine| {
            engine.quotas.shortages(queue, &charge.sum).any(|shortage| engine.quotas[shortage.at].parent.is_some())
        };
        if !is_capped(self.begin().refund(&allocations)) {
            return None;
        }
        let shortage = self.quotas.shortages(queue, &charge.sum).next()?;
        Some(quota::exceeded(&self.quotas, queue, &[shortage]))
    }
}
