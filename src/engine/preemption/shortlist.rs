//! The few among many candidates that a small gang tries first, since a search through all takes long.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use slotmap::SecondaryMap;

use super::least_loss::run_pass;
use super::rules::{Pass, QueuePolicy};
use super::units::{VictimClass, dominant_share, millis_at_stake, units_of};
use super::{Candidate, EvictionUnit};
use crate::engine::placement::PodSets;
use crate::engine::queue::{Attempt, FlavorAssignment, has_place, worst_shortage};
use crate::engine::state::{Amounts, Load, NodeId, QueueId, ResourceId, State, Sum, narrow};
use crate::engine::{Effort, PreemptionReason};
use crate::model::{Amount, GangId};

const SHORTLIST: usize = 128;
/// The most pods of a gang that has a shortlist, and of one that has equal pods and lacks only room.
const SMALL_GANG: u32 = 8;
const SIMPLE_GANG: u32 = 64;
/// So many more nodes and candidates than the gang has pods are listed.
const SPARE: usize = 8;

/// A unit's class, with its queue's share in second place: where shares count, the greatest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct VictimTier(PreemptionReason, Reverse<i64>, VictimClass);

impl VictimTier {
    fn of(class: VictimClass, share: i64) -> VictimTier {
        VictimTier(class.reason, Reverse(share), class)
    }
}

/// What a candidate looks like losing. The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Estimate {
    tier: VictimTier,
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
    let Some(class) = victims.iter().map(|unit| unit.class).max() else { return false };
    estimates.iter().any(|estimate| estimate.tier < VictimTier::of(class, 0) && !listed.contains(&estimate.index))
}

/// Whether the listed candidates below the victims' class free all the quota that is short, so that no others are
/// needed for that. What other queues give up depends on the rules too, so this holds only within the gang's own queue.
fn lower_classes_pay(
    state: &mut State,
    preemptor: &Attempt,
    assignment: &FlavorAssignment,
    gangs: &[Candidate],
    lower: impl Iterator<Item = u32>,
) -> bool {
    let is_own = |candidate: &Candidate| candidate.reason == PreemptionReason::InQueue;
    let allocations = lower.flat_map(|index| &state.admitted.all[gangs[index as usize].gang].allocations);
    let allocations: Vec<_> = allocations.copied().collect();
    gangs.iter().all(is_own)
        && worst_shortage(state.begin().refund(&allocations), preemptor, &assignment.total).is_none()
}

/// Quota can come from any node, so for that the cheapest candidates are tried. Room can't.
pub fn search_shortlists(
    state: &mut State,
    preemptor: &Attempt,
    assignment: &FlavorAssignment,
    gangs: &[Candidate],
    contested: &Sum,
    effort: &mut Effort,
) -> Option<Vec<EvictionUnit>> {
    let pod_sets = &assignment.pod_sets;
    // Under fair sharing, shares choose the victims' queues, wherever their nodes are.
    let is_fair = state.quotas.is_fair(preemptor.key.queue);
    let is_simple = pod_sets.are_alike() && !is_fair && worst_shortage(state, preemptor, &assignment.total).is_none();
    if gangs.len() <= 2 * SHORTLIST || pod_sets.pods() > if is_simple { SIMPLE_GANG } else { SMALL_GANG } {
        return None;
    }
    let is_about_nodes = is_simple || pod_sets.are_alike() && !is_fair && !has_place(state, assignment);
    let mut search_among = |state: &mut State, chosen: &BTreeSet<u32>| {
        let few: Vec<Candidate> = chosen.iter().map(|&index| gangs[index as usize]).collect();
        let units = units_of(state, preemptor, &few, &assignment.total, contested);
        let mut search = QueuePolicy::search(state, preemptor, assignment, units);
        Pass::all(&search).first().and_then(|&pass| run_pass(&mut search, pass, effort))
    };
    let estimates = estimate_all(state, gangs);
    let cheapest =
        |count| least(count, estimates.iter()).into_iter().map(|estimate| estimate.index).collect::<BTreeSet<_>>();
    let try_list = |list| match list {
        List::Cheapest => (pod_sets.pods() <= SMALL_GANG).then(|| search_among(state, &cheapest(SHORTLIST)))?,
        List::ByNode => {
            let count = pod_sets.pods() as usize + SPARE;
            let mut chosen = cheapest(if is_simple { count } else { SHORTLIST });
            // The youngest lose the least for the room that they give.
            let youngest =
                least(count, estimates.iter().map(|estimate| (estimate.tier, estimate.seconds, estimate.index)));
            chosen.extend(youngest.into_iter().map(|(.., index)| index));
            let nodes = on_cheapest_nodes(state, pod_sets, count, gangs, &estimates);
            chosen.extend(&nodes.candidates);
            let victims = search_among(state, &chosen)?;
            let highest = victims.iter().map(|unit| VictimTier::of(unit.class, 0)).max();
            // A lower class on any other node frees no place there, if only its own node matters to a pod.
            let has_all_room = pod_sets.are_alike()
                && !pod_sets.has_devices
                && nodes.unlisted_need.is_none_or(|need| highest <= Some(need));
            let lower = estimates.iter().filter(|one| Some(one.tier) < highest && chosen.contains(&one.index));
            let is_lowest = has_all_room
                && (is_simple || lower_classes_pay(state, preemptor, assignment, gangs, lower.map(|one| one.index)));
            (is_lowest || !passes_over_a_class(&victims, &estimates, &chosen)).then_some(victims)
        }
    };
    let lists: &[List] = if is_fair {
        &[List::Cheapest]
    } else if is_about_nodes {
        &[List::ByNode, List::Cheapest]
    } else {
        &[List::Cheapest, List::ByNode]
    };
    lists.iter().copied().find_map(try_list)
}

fn estimate_all(state: &State, gangs: &[Candidate]) -> Vec<Estimate> {
    let mut last_queue = (QueueId::MAX, 0);
    let mut last_load = (std::ptr::null::<Load>(), 0);
    let estimate = |(index, &Candidate { gang, queue, reason }): (u32, &Candidate)| {
        if last_queue.0 != queue {
            let top = state.quotas.below_root(queue).last().filter(|_| state.quotas.is_fair(queue));
            last_queue = (queue, top.map_or(0, |top| narrow(state.quotas.weighted_share(top))));
        }
        let admitted_gang = &state.admitted.all[gang];
        let (terms, first) = (admitted_gang.terms.as_ref()?, &state.allocations[*admitted_gang.allocations.first()?]);
        if last_load.0 != Arc::as_ptr(&first.load) {
            last_load = (Arc::as_ptr(&first.load), dominant_share(state, first));
        }
        let whole = terms.surplus == 0;
        let millis = millis_at_stake(state, first, terms);
        let class = VictimClass::of(state, Candidate { gang, queue, reason }, terms, whole);
        let size = last_load.1 * if whole { admitted_gang.allocations.len() as Amount } else { 1 };
        let seconds = u32::try_from(narrow(millis) / 1000).unwrap_or(u32::MAX);
        Some(Estimate { tier: VictimTier::of(class, last_queue.1), work: narrow(size * millis), index, seconds })
    };
    let mut estimates = Vec::with_capacity(gangs.len());
    estimates.extend((0..).zip(gangs).filter_map(estimate));
    estimates
}

#[derive(Default)]
struct CheapestNodes {
    /// Those that make the room, and those on the same nodes that are below `unlisted_need`.
    candidates: Vec<u32>,
    /// On every other node, room takes a victim of at least this tier. Without one, no other node can give room.
    unlisted_need: Option<VictimTier>,
}

/// The `count` nodes on which room for the gang's largest pod costs least.
fn on_cheapest_nodes(
    state: &mut State,
    pod_sets: &PodSets,
    count: usize,
    gangs: &[Candidate],
    estimates: &[Estimate],
) -> CheapestNodes {
    let Some(pod_set) = pod_sets.sets.first() else { return CheapestNodes::default() };
    let filter = state.cluster.filter(&pod_set.shape.rules);
    let mut estimator = NodeEstimator {
        state,
        request: &pod_set.load.request,
        estimates: SecondaryMap::with_capacity(state.admitted.all.capacity()),
        victims: Vec::new(),
        lacking: Vec::new(),
    };
    estimator.estimates.extend(estimates.iter().map(|estimate| (gangs[estimate.index as usize].gang, estimate)));
    let nodes = least(count, filter.nodes().filter_map(|node| Some((estimator.cost(node)?, node))));
    let unlisted_need = nodes.iter().map(|((tier, ..), _)| *tier).max().filter(|_| nodes.len() == count);
    let mut candidates = Vec::new();
    for (_, node) in nodes {
        estimator.cost(node);
        candidates.extend(estimator.victims.iter().map(|(estimate, _)| estimate.index));
        let others = estimator.state.allocations.on(node).filter_map(|one| estimator.estimates.get(one.gang?));
        let lower = others.filter(|other| unlisted_need.is_none_or(|need| other.tier < need));
        candidates.extend(lower.map(|other| other.index));
    }
    CheapestNodes { candidates, unlisted_need }
}

/// Makes room for one pod on one node after another, on paper.
struct NodeEstimator<'a> {
    state: &'a State,
    request: &'a Amounts,
    estimates: SecondaryMap<GangId, &'a Estimate>,
    /// Those of the last node, each with what it frees there.
    victims: Vec<(&'a Estimate, &'a Amounts)>,
    lacking: Vec<(ResourceId, Amount)>,
}

impl NodeEstimator<'_> {
    /// Of the node's cheapest candidates that make the room: the highest tier, the work in that tier, and all their work.
    fn cost(&mut self, node: NodeId) -> Option<(VictimTier, i64, i64)> {
        let NodeEstimator { state, request, estimates, victims, lacking } = self;
        let allocations = state.allocations.on(node);
        let present = allocations.filter(|allocation| allocation.removals == 0 && !allocation.is_foreign);
        victims.clear();
        victims.extend(
            present.filter_map(|allocation| Some((*estimates.get(allocation.gang?)?, &allocation.load.request))),
        );
        victims.sort_unstable_by_key(|(estimate, _)| *estimate);
        let free = &state.cluster[node].free;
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
        victims.dedup_by(|(later, _), (kept, _)| later.index == kept.index && kept.tier.2.entire_gang);
        let tier = victims.last().filter(|_| lacking.iter().all(|(_, lack)| *lack <= 0))?.0.tier;
        let work = |victims: &[(&Estimate, _)]| victims.iter().map(|(one, _)| one.work).fold(0, i64::saturating_add);
        Some((tier, work(&victims[victims.partition_point(|(one, _)| one.tier < tier)..]), work(victims)))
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
