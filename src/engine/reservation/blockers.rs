//! The allocations that end by themselves, in the order in which they are expected to.
//!
//! A forecast mostly needs only the first few. So the nodes are the leaves of a tree whose every branch knows the best
//! that its nodes can offer, and a node's allocations are looked at only when they may be next.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::Starvation;
use crate::engine::queue::OwedAccounts;
use crate::engine::state::{AllocationId, NodeId, Owner, State};
use crate::model::{GangId, Time};

/// Giving up a node loses what has been gathered on it, so another must look this much better.
const HYSTERESIS: u32 = 4;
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
struct BlockerSubtree {
    expected: Time,
    /// How many pods of unknown length share the node.
    company: u32,
    node: NodeId,
    to: Target,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Nodes(usize),
    Allocation(AllocationId, Option<Time>),
}

pub struct Blockers {
    /// The first of them.
    pub found: Vec<Blocker>,
    open: BinaryHeap<Reverse<BlockerSubtree>>,
    /// In order.
    held: Vec<NodeId>,
    evicts_backfilled: bool,
    /// Their allocations come last. Room that only goes round among them leaves those who have had most as they are.
    pub owed: Option<OwedAccounts>,
    put_last: VecDeque<Blocker>,
}

impl Starvation {
    pub(super) fn blockers_in(&mut self, state: &mut State, gang: GangId, evicts_backfilled: bool) -> Blockers {
        self.update_node_forecasts(state);
        self.looks += self.node_forecasts.0[TOP].allocations;
        let reservation = state.reservations.get(&Owner::Starving(gang));
        let held = reservation.iter().flat_map(|reservation| reservation.rooms.keys()).copied().collect();
        let open = self.branch_at(state, TOP).into_iter().collect();
        let mut blockers =
            Blockers { found: Vec::new(), open, held, evicts_backfilled, owed: None, put_last: VecDeque::new() };
        for node in blockers.held.clone() {
            add_allocations(state, &mut blockers, node, true);
        }
        blockers
    }

    /// Finds the first `count` if there are so many, and says how many that is.
    pub(super) fn find_blockers(&self, state: &State, blockers: &mut Blockers, count: usize) -> usize {
        while blockers.found.len() < count
            && let Some(Reverse(BlockerSubtree { expected, node, to, .. })) = blockers.open.pop()
        {
            match to {
                Target::Allocation(allocation, declared) => {
                    let blocker = Blocker { expected, node, allocation, declared };
                    match blockers.owed.is_some_and(|owed| owed.has(state, allocation)) {
                        true => blockers.put_last.push_back(blocker),
                        false => blockers.found.push(blocker),
                    }
                }
                Target::Nodes(branch) if branch < self.node_forecasts.leaves() => {
                    blockers.open.extend(
                        [2 * branch, 2 * branch + 1].into_iter().filter_map(|child| self.branch_at(state, child)),
                    );
                }
                Target::Nodes(_) if blockers.held.binary_search(&node).is_ok() => {}
                Target::Nodes(_) => add_allocations(state, blockers, node, false),
            }
        }
        while blockers.found.len() < count
            && let Some(blocker) = blockers.put_last.pop_front()
        {
            let expected = blockers.found.last().map_or(blocker.expected, |last| last.expected.max(blocker.expected));
            blockers.found.push(Blocker { expected, ..blocker });
        }
        debug_assert!(blockers.found.is_sorted_by_key(|blocker| blocker.expected), "a forecast is out of date");
        blockers.found.len().min(count)
    }

    fn branch_at(&self, state: &State, branch: usize) -> Option<Reverse<BlockerSubtree>> {
        let NodeForecast { first_end, unknown, .. } = self.node_forecasts.0[branch];
        let unknown = unknown.map(|(oldest, company)| (expected_end(state, oldest, false), company));
        let (expected, company) = first_end.map(|end| (end.max(state.now), 0)).into_iter().chain(unknown).min()?;
        let node = self.node_forecasts.first_node(branch);
        Some(Reverse(BlockerSubtree { expected, company, node, to: Target::Nodes(branch) }))
    }

    fn update_node_forecasts(&mut self, state: &mut State) {
        let mut changed = state.allocations.take_changed_nodes();
        let slots = state.cluster.slots();
        if self.node_forecasts.leaves() < slots.max(1) {
            self.node_forecasts = NodeForecasts(vec![NodeForecast::default(); 2 * slots.next_power_of_two()]);
            changed = (0..slots as u32).map(NodeId).collect();
        }
        for node in changed {
            let forecast = node_forecast(state, node, true);
            self.node_forecasts.set(node, forecast);
        }
    }
}

/// A pod that declares nothing is expected to run for as long again as the oldest such pod of its node has.
fn expected_end(state: &State, oldest: Time, is_held: bool) -> Time {
    let age = state.now.since(oldest);
    state.now + if is_held { age / HYSTERESIS } else { age.max(state.reservations.longest_run) }
}

fn add_allocations(state: &State, blockers: &mut Blockers, node: NodeId, is_held: bool) {
    let (oldest, company) = node_forecast(state, node, blockers.evicts_backfilled).unknown.unwrap_or_default();
    let unknown = (expected_end(state, oldest, is_held), company);
    blockers.open.extend(ends_on(state, node, blockers.evicts_backfilled).map(|(allocation, declared)| {
        let (expected, company) = declared.map_or(unknown, |end| (end, 0));
        Reverse(BlockerSubtree { expected, company, node, to: Target::Allocation(allocation, declared) })
    }));
}

/// The node's allocations that end by themselves, each with its end if that is known.
pub(super) fn ends_on(
    state: &State,
    node: NodeId,
    evicts_backfilled: bool,
) -> impl Iterator<Item = (AllocationId, Option<Time>)> {
    state.allocations.allocations_on(node).iter().filter_map(move |&allocation| {
        let allocated = &state.allocations[allocation];
        let is_backfilled =
            evicts_backfilled && allocated.gang.is_some_and(|gang| state.reservations.backfilled.contains(&gang));
        let declared = state.declared_end(allocated);
        let end = match allocated.leaves_by {
            _ if state.hero_of(allocated.gang).is_some() => return None,
            Some(by) if by <= state.now => return None,
            Some(_) => Some(state.now),
            None if is_backfilled => Some(state.now),
            None if allocated.is_long_running && declared.is_none() => return None,
            None => declared,
        };
        Some((allocation, end))
    })
}

fn node_forecast(state: &State, node: NodeId, evicts_backfilled: bool) -> NodeForecast {
    let mut forecast = NodeForecast::default();
    for (allocation, end) in ends_on(state, node, evicts_backfilled) {
        forecast.allocations += 1;
        forecast.first_end = forecast.first_end.into_iter().chain(end).min();
        if end.is_none() {
            let since = state.allocations[allocation].since;
            let (oldest, company) = forecast.unknown.get_or_insert((since, 0));
            *oldest = since.min(*oldest);
            *company += 1;
        }
    }
    forecast
}
