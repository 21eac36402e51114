//! The allocations that end by themselves, in the order in which they are expected to.
//!
//! A forecast mostly needs only the first few. So the nodes are the leaves of a tree whose every branch knows the best
//! that its nodes can offer, and a node's allocations are looked at only when they may be next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::engine::Engine;
use crate::engine::state::allocations::{Allocation, AllocationId};
use crate::engine::state::cluster::NodeId;
use crate::engine::state::quota::QueueId;
use crate::engine::state::reservations::ReservationOwner;
use crate::model::Time;

/// Giving up a node loses what has been gathered on it, so another must look this much better.
const RELUCTANCE: u32 = 4;
const TOP: usize = 1;

#[derive(Clone, Copy)]
pub struct Blocker {
    pub expected: Time,
    pub node: NodeId,
    pub allocation: AllocationId,
    pub declared: Option<Time>,
}

/// What holds for the allocations of one node or of several, at any later time too.
#[derive(Clone, Copy, Default)]
struct NodeForecast {
    allocations: usize,
    first_end: Option<Time>,
    /// Of the allocations of unknown length: the start of a node's oldest, and their number. Both are the best of any
    /// node.
    unknown: Option<(Time, u32)>,
}

impl NodeForecast {
    fn beside(self, other: NodeForecast) -> NodeForecast {
        let best = |(a, m): (Time, u32), (b, n): (Time, u32)| (a.max(b), m.min(n));
        NodeForecast {
            allocations: self.allocations + other.allocations,
            first_end: self.first_end.into_iter().chain(other.first_end).min(),
            unknown: self.unknown.into_iter().chain(other.unknown).reduce(best),
        }
    }
}

/// A binary tree from [`TOP`] on, whose second half is the nodes.
#[derive(Clone, Default)]
pub struct NodeForecasts(Vec<NodeForecast>);

impl NodeForecasts {
    fn leaves(&self) -> usize {
        self.0.len() / 2
    }

    fn first_node(&self, branch: usize) -> NodeId {
        let depth = self.leaves().ilog2() - branch.ilog2();
        NodeId(((branch << depth) - self.leaves()) as u32)
    }

    fn set(&mut self, node: NodeId, forecast: NodeForecast) {
        let mut branch = self.leaves() + node.slot();
        self.0[branch] = forecast;
        while branch > TOP {
            branch /= 2;
            self.0[branch] = self.0[2 * branch].beside(self.0[2 * branch + 1]);
        }
    }
}

/// The least is expected to end first. For a branch, none of its allocations is less.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lead {
    expected: Time,
    /// How many pods of unknown length share the node.
    company: u32,
    node: NodeId,
    to: Target,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Branch(usize),
    Allocation(AllocationId, Option<Time>),
}

pub struct Blockers {
    /// The first of them.
    pub found: Vec<Blocker>,
    leads: BinaryHeap<Reverse<Lead>>,
    /// In order.
    held: Vec<NodeId>,
    evicts_backfilled: bool,
}

impl Engine {
    pub(super) fn blockers(&mut self, root: QueueId, evicts_backfilled: bool) -> Blockers {
        self.update_node_forecasts();
        self.starvation.looks += self.starvation.node_forecasts.0[TOP].allocations;
        let held = self
            .reservations
            .get(&ReservationOwner::Starving(root))
            .iter()
            .flat_map(|reservation| reservation.rooms.keys())
            .copied()
            .collect();
        let leads = self.lead_to(TOP).into_iter().collect();
        let mut blockers = Blockers { found: Vec::new(), leads, held, evicts_backfilled };
        for node in blockers.held.clone() {
            self.add_allocations(&mut blockers, node, true);
        }
        blockers
    }

    /// Finds the first `count` if there are so many, and says how many that is.
    pub(super) fn find_blockers(&self, blockers: &mut Blockers, count: usize) -> usize {
        while blockers.found.len() < count
            && let Some(Reverse(Lead { expected, node, to, .. })) = blockers.leads.pop()
        {
            match to {
                Target::Allocation(allocation, declared) => {
                    blockers.found.push(Blocker { expected, node, allocation, declared })
                }
                Target::Branch(branch) if branch < self.starvation.node_forecasts.leaves() => {
                    blockers
                        .leads
                        .extend([2 * branch, 2 * branch + 1].into_iter().filter_map(|child| self.lead_to(child)));
                }
                Target::Branch(_) if blockers.held.binary_search(&node).is_ok() => {}
                Target::Branch(_) => self.add_allocations(blockers, node, false),
            }
        }
        debug_assert!(blockers.found.is_sorted_by_key(|blocker| blocker.expected), "an outlook is out of date");
        blockers.found.len().min(count)
    }

    /// A pod that declares nothing is expected to run for as long again as the oldest such pod of its node has.
    fn expected_end(&self, oldest: Time, is_held: bool) -> Time {
        let age = self.now.since(oldest);
        self.now + if is_held { age / RELUCTANCE } else { age.max(self.starvation.longest_run) }
    }

    fn lead_to(&self, branch: usize) -> Option<Reverse<Lead>> {
        let NodeForecast { first_end, unknown, .. } = self.starvation.node_forecasts.0[branch];
        let unknown = unknown.map(|(oldest, company)| (self.expected_end(oldest, false), company));
        let (expected, company) = first_end.map(|end| (end.max(self.now), 0)).into_iter().chain(unknown).min()?;
        Some(Reverse(Lead {
            expected,
            company,
            node: self.starvation.node_forecasts.first_node(branch),
            to: Target::Branch(branch),
        }))
    }

    fn add_allocations(&self, blockers: &mut Blockers, node: NodeId, is_held: bool) {
        let (oldest, company) = self.node_forecast(node, blockers.evicts_backfilled).unknown.unwrap_or_default();
        let unknown = (self.expected_end(oldest, is_held), company);
        blockers.leads.extend(self.ends_on(node, blockers.evicts_backfilled).map(|(allocation, declared)| {
            let (expected, company) = declared.map_or(unknown, |end| (end, 0));
            Reverse(Lead { expected, company, node, to: Target::Allocation(allocation, declared) })
        }));
    }

    /// The node's allocations that end by themselves, each with its end if that is known.
    fn ends_on(&self, node: NodeId, evicts_backfilled: bool) -> impl Iterator<Item = (AllocationId, Option<Time>)> {
        self.allocations.allocations_on(node).iter().filter_map(move |&allocation| {
            let allocated = &self.allocations[allocation];
            let is_backfilled =
                evicts_backfilled && allocated.gang.is_some_and(|gang| self.reservations.backfilled.contains(&gang));
            let declared = self.declared_end(allocated);
            let end = match allocated.leaves_by {
                _ if self.hero_of(allocated.gang).is_some() => return None,
                Some(by) if by <= self.now => return None,
                Some(_) => Some(self.now),
                None if is_backfilled => Some(self.now),
                None if allocated.is_long_running && declared.is_none() => return None,
                None => declared,
            };
            Some((allocation, end))
        })
    }

    /// When its gang says that it ends, unless that is past.
    pub(in crate::engine) fn declared_end(&self, allocation: &Allocation) -> Option<Time> {
        let runtime = self.admitted_gangs.get(allocation.gang?)?.terms.as_ref()?.backfill.runtime?;
        Some(allocation.since + runtime).filter(|end| *end >= self.now)
    }

    fn node_forecast(&self, node: NodeId, evicts_backfilled: bool) -> NodeForecast {
        let mut forecast = NodeForecast::default();
        for (allocation, end) in self.ends_on(node, evicts_backfilled) {
            forecast.allocations += 1;
            forecast.first_end = forecast.first_end.into_iter().chain(end).min();
            if end.is_none() {
                let since = self.allocations[allocation].since;
                let (oldest, company) = forecast.unknown.get_or_insert((since, 0));
                *oldest = since.min(*oldest);
                *company += 1;
            }
        }
        forecast
    }

    fn update_node_forecasts(&mut self) {
        let mut changed = self.allocations.take_changed_nodes();
        let slots = self.cluster.slots();
        if self.starvation.node_forecasts.leaves() < slots.max(1) {
            self.starvation.node_forecasts =
                NodeForecasts(vec![NodeForecast::default(); 2 * slots.next_power_of_two()]);
            changed = (0..slots as u32).map(NodeId).collect();
        }
        for node in changed {
            let forecast = self.node_forecast(node, true);
            self.starvation.node_forecasts.set(node, forecast);
        }
    }
}
