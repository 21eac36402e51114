//! The few among many candidates that a small gang tries first, since a search through all takes long.

use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use slotmap::SecondaryMap;

use super::candidates::{Candidate, PreemptionReason};
use super::rules::Pass;
use super::search::Search;
use super::units::{EvictionUnit, VictimClass};
use crate::engine::placement::pod_sets::PodSets;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::amounts::{Amounts, Load, ResourceId};
use crate::engine::state::cluster::NodeId;
use crate::engine::state::free_index::narrow;
use crate::engine::state::quota::{QueueId, Sum};
use crate::engine::{Effort, Engine};
use crate::model::{Amount, GangId};

const SHORTLIST: usize = 128;
/// The most pods of a gang that has a shortlist, and of one that has equal pods and lacks only room.
const SMALL_GANG: u32 = 8;
const SIMPLE_GANG: u32 = 64;
/// So many more nodes and candidates than the gang has pods are listed.
const SPARE: usize = 8;

/// A unit's `VictimClass`, and its queue's share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tier {
    reason: PreemptionReason,
    /// Where shares count, the queue with the greatest comes first.
    negated_share: i64,
    queue_priority: i32,
    priority: i32,
    bare: bool,
    entire_gang: bool,
}

/// What a candidate looks like losing. The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Estimate {
    tier: Tier,
    work: i64,
    /// Its place among the candidates.
    index: u32,
    seconds: u32,
}

#[derive(Clone, Copy)]
enum List {
    Cheapest,
    ByNode,
}

/// Whether a candidate that was not listed is of a lower class than some victim, and so might have spared it.
fn passes_over_a_class(victims: &[EvictionUnit], estimates: &[Estimate], listed: &BTreeSet<u32>) -> bool {
    victims.iter().map(|unit| unit.class).max().is_some_and(
        |VictimClass { reason, queue_priority, priority, bare, entire_gang: whole }| {
            let highest = Tier { reason, negated_share: 0, queue_priority, priority, bare, entire_gang: whole };
            estimates.iter().any(|estimate| estimate.tier < highest && !listed.contains(&estimate.index))
        },
    )
}

impl Engine {
    /// Quota can come from any node, so for that the cheapest candidates are tried. Room can't.
    pub(super) fn search_shortlists(
        &mut self,
        preemptor: &AttemptContext,
        assignment: &FlavorAssignment,
        gangs: &[Candidate],
        contested: &Sum,
        effort: &mut Effort,
    ) -> Option<Vec<EvictionUnit>> {
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        // Under fair sharing, shares choose the victims' queues, wherever their nodes are.
        let is_fair = self.quotas.is_fair(preemptor.key.queue);
        let is_simple = pod_sets.is_uniform() && !is_fair && self.shortage(preemptor, &assignment.total).is_none();
        if gangs.len() <= 2 * SHORTLIST || pod_sets.pods() > if is_simple { SIMPLE_GANG } else { SMALL_GANG } {
            return None;
        }
        let mut search_among = |engine: &mut Engine, chosen: &BTreeSet<u32>| {
            let few: Vec<Candidate> = chosen.iter().map(|&index| gangs[index as usize]).collect();
            let units = engine.units(&few, &assignment.total, contested);
            let mut search = Search::new(engine, preemptor, assignment, units, effort);
            Pass::all(&search).first().and_then(|&pass| search.run(pass))
        };
        let estimates = self.estimates(gangs);
        let cheapest =
            |count| least(count, estimates.iter()).into_iter().map(|estimate| estimate.index).collect::<BTreeSet<_>>();
        let try_list = |list| match list {
            List::Cheapest => (pod_sets.pods() <= SMALL_GANG).then(|| search_among(self, &cheapest(SHORTLIST)))?,
            List::ByNode => {
                let count = pod_sets.pods() as usize + SPARE;
                let mut chosen = cheapest(if is_simple { count } else { SHORTLIST });
                // The youngest lose the least for the room that they give.
                let youngest =
                    least(count, estimates.iter().map(|estimate| (estimate.tier, estimate.seconds, estimate.index)));
                chosen.extend(youngest.into_iter().map(|(.., index)| index));
                chosen.extend(self.on_cheapest_nodes(&pod_sets, count, gangs, &estimates));
                search_among(self, &chosen).filter(|victims| !passes_over_a_class(victims, &estimates, &chosen))
            }
        };
        let lists: &[List] = if is_fair {
            &[List::Cheapest]
        } else if is_simple {
            &[List::ByNode, List::Cheapest]
        } else {
            &[List::Cheapest, List::ByNode]
        };
        lists.iter().copied().find_map(try_list)
    }

    fn estimates(&self, gangs: &[Candidate]) -> Vec<Estimate> {
        let mut last_queue = (QueueId::MAX, 0);
        let mut last_load = (std::ptr::null::<Load>(), 0);
        let estimate = |(index, &Candidate { gang, queue, reason }): (u32, &Candidate)| {
            if last_queue.0 != queue {
                let top = self.quotas.below_root(queue).last().filter(|_| self.quotas.is_fair(queue));
                last_queue = (queue, top.map_or(0, |top| narrow(self.quotas.weighted_share(top))));
            }
            let admitted_gang = &self.admitted_gangs.all[gang];
            let (terms, first) = admitted_gang
                .terms
                .as_ref()
                .zip(admitted_gang.allocations.first().map(|&allocation| &self.allocations[allocation]))?;
            if last_load.0 != Arc::as_ptr(&first.load) {
                last_load = (Arc::as_ptr(&first.load), self.dominant_share(first));
            }
            let whole = terms.surplus == 0;
            let millis = self.millis_at_stake(first, terms);
            let queue_priority = self.quotas[queue].spec.priority;
            let priority = terms.priority;
            let tier = Tier {
                reason,
                negated_share: -last_queue.1,
                queue_priority,
                priority,
                bare: terms.bare,
                entire_gang: whole,
            };
            let size = last_load.1 * if whole { admitted_gang.allocations.len() as Amount } else { 1 };
            Some(Estimate {
                tier,
                work: narrow(size * millis),
                index,
                seconds: u32::try_from(narrow(millis) / 1000).unwrap_or(u32::MAX),
            })
        };
        let mut estimates = Vec::with_capacity(gangs.len());
        estimates.extend((0..).zip(gangs).filter_map(estimate));
        estimates
    }

    /// The candidates that make room for the gang's largest pod, on the `count` nodes where that costs least.
    fn on_cheapest_nodes(
        &mut self,
        pod_sets: &PodSets,
        count: usize,
        gangs: &[Candidate],
        estimates: &[Estimate],
    ) -> Vec<u32> {
        let Some(pod_set) = pod_sets.sets.first() else { return Vec::new() };
        let filter = self.cluster.filter(&pod_set.shape.rules);
        let mut clearing = NodeEstimator {
            engine: self,
            request: &pod_set.load.request,
            estimates: SecondaryMap::with_capacity(self.admitted_gangs.all.capacity()),
            victims: Vec::new(),
            lacking: Vec::new(),
        };
        clearing.estimates.extend(estimates.iter().map(|estimate| (gangs[estimate.index as usize].gang, estimate)));
        let mut chosen = Vec::new();
        for (_, node) in least(count, filter.nodes().filter_map(|node| Some((clearing.cost(node)?, node)))) {
            clearing.cost(node);
            chosen.extend(clearing.victims.iter().map(|(estimate, _)| estimate.index));
        }
        chosen
    }
}

/// Makes room for one pod on one node after another, on paper.
struct NodeEstimator<'a> {
    engine: &'a Engine,
    request: &'a Amounts,
    estimates: SecondaryMap<GangId, &'a Estimate>,
    /// Those of the last node, each with what it frees there.
    victims: Vec<(&'a Estimate, &'a Amounts)>,
    lacking: Vec<(ResourceId, Amount)>,
}

impl NodeEstimator<'_> {
    /// The highest tier and the work of the node's cheapest candidates that make the room.
    fn cost(&mut self, node: NodeId) -> Option<(Tier, i64)> {
        let NodeEstimator { engine, request, estimates, victims, lacking } = self;
        let allocations =
            engine.allocations.allocations_on(node).iter().map(|&allocation| &engine.allocations[allocation]);
        let present = allocations.filter(|allocation| allocation.removals == 0 && !allocation.is_foreign);
        victims.clear();
        victims.extend(
            present.filter_map(|allocation| Some((*estimates.get(allocation.gang?)?, &allocation.load.request))),
        );
        victims.sort_unstable_by_key(|(estimate, _)| *estimate);
        let free = &engine.cluster[node].free;
        lacking.clear();
        lacking.extend(request.iter().map(|(id, asked)| (id, asked - free.get(id))).filter(|(_, lack)| *lack > 0));
        victims.retain(|(_, freed)| {
            let helps = lacking.iter().any(|&(id, lack)| lack > 0 && freed.get(id) > 0);
            for (id, lack) in lacking.iter_mut().filter(|_| helps) {
                *lack -= freed.get(*id);
            }
            helps
        });
        // A gang that goes whole loses its work once, however many pods it has here.
        victims.dedup_by(|(later, _), (kept, _)| later.index == kept.index && kept.tier.entire_gang);
        let work = victims.iter().map(|(estimate, _)| estimate.work).fold(0, i64::saturating_add);
        lacking.iter().all(|(_, lack)| *lack <= 0).then_some((victims.last()?.0.tier, work))
    }
}

/// The `count` least values, in no order.
fn least<T: Ord>(count: usize, mut values: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept: BinaryHeap<T> = values.by_ref().take(count).collect();
    for value in values {
        if kept.peek().is_some_and(|greatest| value < *greatest) {
            kept.pop();
            kept.push(value);
        }
    }
    kept.into_vec()
}
