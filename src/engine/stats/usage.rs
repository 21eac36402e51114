//! What the queues have and use, for those who report it.

use std::sync::Arc;

use crate::engine::explain::quota;
use crate::engine::state::{Flavors, State, UNLIMITED, UsageScope};
use crate::messages::Reason;
use crate::model::{Amount, Footprint, GangId, Name, QueueKey, QuotaLine, Resources};

pub struct QueueUsage {
    pub key: QueueKey,
    pub parent: Option<QueueKey>,
    pub lines: Vec<QuotaLine>,
    /// In thousandths, under fair sharing.
    pub weighted_share: Option<i64>,
}

/// It counts what heroes use, and not what is being saved up.
pub fn queue_usage(state: &mut State) -> Vec<QueueUsage> {
    state.settle_shares();
    let allocations = state.heroes.values().flat_map(|group| &group.gangs).flat_map(|&gang| state.allocations_of(gang));
    let charges: Vec<_> = allocations.filter_map(|allocation| allocation.charge.clone()).collect();
    let mut tx = state.begin();
    for charge in &charges {
        tx.charge(charge.queue, &charge.waived, UsageScope::Now);
    }
    usage_as_charged(tx.open_gathering())
}

fn usage_as_charged(state: &State) -> Vec<QueueUsage> {
    let quotas = &state.quotas;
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
pub fn charges_of(state: &State, gang: GangId) -> impl Iterator<Item = (Name, Name, Amount)> {
    let is_nominated = state.awaits_victims(gang);
    let allocations = state.allocations_of(gang).filter(move |allocation| allocation.pod.is_some() || !is_nominated);
    let charges = allocations.filter_map(|allocation| allocation.charge.as_ref());
    charges.flat_map(|charge| charge.sum.iter().chain(charge.waived.iter())).map(|(pair, amount)| {
        let (flavor, resource) = state.quotas.names(pair);
        (flavor, resource, amount)
    })
}

/// Why a queue that is a part of the cluster can't afford these resources, even if it evicts what a gang of this
/// priority may. Nothing is held.
pub fn cannot_afford(state: &mut State, queue: &QueueKey, resources: &Resources, priority: i32) -> Option<Reason> {
    let queue = state.quotas.find(queue).filter(|&queue| state.quotas[queue].is_shared())?;
    state.settle_shares();
    let load = state.catalog.load(&Arc::new(Footprint { requests: resources.clone(), ..Footprint::default() }));
    let charge = state.quotas.charge_for(queue, &Flavors::default(), &load, &state.catalog);
    if let Some(reason) = quota::beyond_reach(&state.quotas, queue, &charge.sum) {
        return Some(reason);
    }
    let lower = state.admitted.preemptible(queue).take_while(|(other_priority, _)| *other_priority < priority);
    let allocations: Vec<_> = lower.flat_map(|(_, gang)| &state.admitted.all[gang].allocations).copied().collect();
    // What the whole cluster lacks may be reclaimed, or bought by an autoscaler, once there are pods.
    let is_capped = |state: &mut State| {
        state.quotas.shortages(queue, &charge.sum).any(|shortage| state.quotas[shortage.at].parent.is_some())
    };
    if !is_capped(state.begin().refund(&allocations)) {
        return None;
    }
    let shortage = state.quotas.shortages(queue, &charge.sum).next()?;
    Some(quota::exceeded(&state.quotas, queue, [shortage]))
}
