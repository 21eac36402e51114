//! The few among many candidates that a small gang tries first, since a search through all takes long.

use std::collections::BinaryHeap;
use std::sync::Arc;

use slotmap::SecondaryMap;

use super::candidates::{Candidate, Ground};
use crate::engine::Engine;
use crate::engine::amounts::{Amounts, Load};
use crate::engine::ask::Ask;
use crate::engine::cluster::NodeId;
use crate::engine::index::narrow;
use crate::engine::quota::QueueId;
use crate::model::{Amount, GangId};

pub const SHORTLIST: usize = 128;
/// So many more nodes than the gang has pods are on the second list.
const SPARE_NODES: usize = 4;

/// Like a unit's [`Class`](super::units::Class), with its queue's share, negated, where shares count.
type Tier = (Ground, i64, i32, i32, bool);

/// What a candidate looks like losing. The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Estimate {
    tier: Tier,
    work: i64,
    /// Its place among the candidates.
    index: u32,
}

/// The places of the candidates of the lowest classes that look as if they had done the least work.
pub fn cheapest(estimates: &[Estimate]) -> Vec<u32> {
    let mut least = Least::new(SHORTLIST);
    estimates.iter().for_each(|&estimate| least.offer(estimate));
    least.kept.into_iter().map(|estimate| estimate.index).collect()
}

impl Engine {
    pub(super) fn estimates(&self, gangs: &[Candidate]) -> Vec<Estimate> {
        let (mut last_queue, mut last_load) = ((QueueId::MAX, 0), (std::ptr::null::<Load>(), 0));
        let estimate = |(index, &Candidate { gang, queue, ground }): (u32, &Candidate)| {
            if last_queue.0 != queue {
                let top = self.quotas.below_root(queue).last().filter(|_| self.quotas.is_fair(queue));
                last_queue = (queue, top.map_or(0, |top| narrow(self.quotas.weighted_share(top))));
            }
            let tenant = &self.tenants.all[gang];
            let (terms, first) = tenant.terms.as_ref().zip(tenant.seats.first().map(|&seat| &self.residents[seat]))?;
            if last_load.0 != Arc::as_ptr(&first.seat.load) {
                last_load = (Arc::as_ptr(&first.seat.load), self.dominant_share(first));
            }
            let seats = if terms.surplus > 0 { 1 } else { tenant.seats.len() as Amount };
            let tier = (ground, -last_queue.1, self.quotas[queue].spec.priority, terms.priority, terms.surplus == 0);
            Some(Estimate { tier, work: narrow(last_load.1 * seats * self.millis_at_stake(first, terms)), index })
        };
        (0..).zip(gangs).filter_map(estimate).collect()
    }

    /// The places of the candidates that make room for the gang's largest pod on the nodes where that costs least. The
    /// cheapest of all seldom share a node.
    pub(super) fn cheapest_by_node(&mut self, ask: &Ask, gangs: &[Candidate], estimates: &[Estimate]) -> Vec<u32> {
        let Some(kind) = ask.kinds.first() else { return Vec::new() };
        let by_gang: SecondaryMap<GangId, &Estimate> =
            estimates.iter().map(|own| (gangs[own.index as usize].gang, own)).collect();
        let (filter, request) = (self.cluster.filter(&kind.shape.rules), &kind.load.request);
        let (mut least, mut victims) = (Least::new(ask.pods() as usize + SPARE_NODES), Vec::new());
        for node in filter.nodes() {
            if let Some(cost) = self.clear(node, request, &by_gang, &mut victims) {
                least.offer((cost, node));
            }
        }
        let mut chosen = Vec::new();
        for (_, node) in least.kept {
            self.clear(node, request, &by_gang, &mut victims);
            chosen.extend(victims.iter().map(|(own, _)| own.index));
        }
        chosen
    }

    /// Lists the node's cheapest candidates that make room for the request, and gives their highest tier and their work.
    fn clear<'a>(
        &'a self,
        node: NodeId,
        request: &Amounts,
        by_gang: &SecondaryMap<GangId, &'a Estimate>,
        victims: &mut Vec<(&'a Estimate, &'a Amounts)>,
    ) -> Option<(Tier, i64)> {
        let residents = self.residents.seats_on(node).iter().map(|&seat| &self.residents[seat]);
        let present = residents.filter(|own| own.lifts == 0 && !own.is_foreign);
        victims.clear();
        victims.extend(present.filter_map(|own| Some((*by_gang.get(own.gang?)?, &own.seat.load.request))));
        victims.sort_unstable_by_key(|(estimate, _)| *estimate);
        let free = &self.cluster[node].free;
        let mut short: smallvec::SmallVec<[_; 4]> =
            request.iter().map(|(id, asked)| (id, asked - free.get(id))).filter(|(_, lack)| *lack > 0).collect();
        victims.retain(|(_, freed)| {
            let helps = short.iter().any(|&(id, lack)| lack > 0 && freed.get(id) > 0);
            short.iter_mut().filter(|_| helps).for_each(|(id, lack)| *lack -= freed.get(*id));
            helps
        });
        // A gang that goes whole loses its work once, however many pods it has here.
        victims.dedup_by(|(later, _), (kept, _)| later.index == kept.index && kept.tier.4);
        let work = victims.iter().map(|(own, _)| own.work).fold(0, i64::saturating_add);
        short.iter().all(|(_, lack)| *lack <= 0).then_some((victims.last()?.0.tier, work))
    }
}

/// The least of the values that it is offered.
struct Least<T> {
    kept: BinaryHeap<T>,
    count: usize,
}

impl<T: Ord> Least<T> {
    fn new(count: usize) -> Self {
        Least { kept: BinaryHeap::with_capacity(count), count }
    }

    fn offer(&mut self, value: T) {
        if self.kept.len() < self.count {
            self.kept.push(value);
        } else if let Some(mut greatest) = self.kept.peek_mut().filter(|greatest| value < **greatest) {
            *greatest = value;
        }
    }
}
