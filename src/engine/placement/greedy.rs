//! Places one pod set after another, each member on the node that is best for it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Solver;
use super::task::{Item, Scope, Task};
use crate::engine::state::{Fitness, Key, NodeId};
use crate::model::{Amount, IndexMap, NodeRules, Strategy};

/// How many more nodes of a level are looked at, when the tightest ones would strand accelerators.
const LOOK_AHEAD: usize = 16;
/// So many of the roomiest nodes are kept for pods that fit on no other, rather than spent to avoid stranding.
const RESERVE: usize = 16;

/// The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Choice {
    score: Reverse<i64>,
    fit: [i64; 4],
    /// Its place in an ordered scope, or among the names.
    place: u32,
    node: NodeId,
}

impl Solver<'_> {
    /// Says whether it met the task. If not, nothing is placed.
    pub(super) fn greedy(&mut self, task: &Task) -> bool {
        let largest_first: Vec<usize> = (0..task.items.len()).collect();
        // Members with preferences about the others can follow them only if the others are there first.
        let mut wishful_last = largest_first.clone();
        wishful_last.sort_by_key(|&index| !self.relations.is_indifferent(task.items[index].pod_set));
        if wishful_last != largest_first && self.greedy_in_order(task, &wishful_last)
            || self.greedy_in_order(task, &largest_first)
        {
            return true;
        }
        if task.items.len() == 1 {
            return false;
        }
        let mut choosiest_first = largest_first.clone();
        choosiest_first.sort_by_cached_key(|&index| {
            let Item { pod_set, count, scope, .. } = &task.items[index];
            let capacity = self.capacity(*pod_set, self.candidates(*pod_set, scope), count.saturating_mul(64));
            u64::from(capacity) * 1024 / u64::from(*count).max(1)
        });
        let smallest_first: Vec<usize> = largest_first.iter().rev().copied().collect();
        choosiest_first != largest_first && self.greedy_in_order(task, &choosiest_first)
            || self.greedy_in_order(task, &smallest_first)
    }

    fn greedy_in_order(&mut self, task: &Task, order: &[usize]) -> bool {
        let start = self.mark();
        let mut placed = vec![0; task.items.len()];
        loop {
            let before = self.mark();
            for need in &task.needs {
                let mut deficit = need.deficit(&placed);
                for &index in order.iter().filter(|index| need.items.binary_search(index).is_ok()) {
                    let count = self.fill(&task.items[index], deficit.min(task.items[index].count - placed[index]));
                    placed[index] += count;
                    deficit -= count;
                }
            }
            if task.is_met(&placed) {
                return true;
            }
            // Those that were placed may have opened nodes to those that were not.
            if self.mark() == before || !self.relations.is_ordered() {
                self.undo_to(start);
                return false;
            }
        }
    }

    /// Places whatever else of an elastic request fits.
    pub(super) fn top_up(&mut self, task: &Task) {
        if !self.pod_sets.is_elastic() {
            return;
        }
        let mut placed = vec![0; self.pod_sets.batches.len()];
        self.trial
            .node_assignments()
            .iter()
            .for_each(|node_assignment| placed[node_assignment.batch] += node_assignment.count);
        for item in &task.items {
            self.fill(item, item.count - placed[item.batch]);
        }
    }

    /// Places up to `wanted` members, and says how many.
    pub(super) fn fill(&mut self, item: &Item, wanted: u32) -> u32 {
        let pod_set = item.pod_set;
        let mut placed = 0;
        let indexed = matches!(item.scope, Scope::Everywhere) && !self.filters[pod_set].is_selective();
        if wanted > 0 && indexed && self.relations.is_indifferent(pod_set) && !self.has_alternatives(pod_set) {
            let nodes = if self.ranks_devices(pod_set) {
                self.shortlist_for_parts(pod_set, wanted)
            } else {
                self.shortlist(pod_set, wanted)
            };
            placed = self.fill_from(item, nodes, wanted);
            if !self.filters[pod_set].has_preferences() && !self.binds(pod_set) {
                return placed;
            }
        }
        if placed < wanted {
            placed += self.fill_from(item, self.candidates(pod_set, &item.scope).collect(), wanted - placed);
        }
        placed
    }

    /// Enough of the best nodes, found at a cost that follows `wanted` and not the size of the cluster.
    fn shortlist(&self, pod_set: usize, wanted: u32) -> Vec<NodeId> {
        let cluster = self.cluster();
        let request = self.request(pod_set);
        let spreading = cluster.index().strategy == Strategy::Spread;
        let singly = spreading || self.binds(pod_set);
        let is_open = |node: &NodeId| self.filters[pod_set].favours(*node) && self.allows_now(pod_set, *node);
        let mut nodes = Vec::new();
        let mut left = wanted;
        for level in cluster.index().levels(request) {
            let mut level = level.map(|key| key.node).filter(is_open);
            let mut left_here = left;
            let mut harmless = !spreading;
            while left_here > 0
                && let Some(node) = level.next()
            {
                let count = if singly { 1 } else { self.holds(pod_set, node, left_here) };
                harmless &= cluster.typical_request.fragmentation(&cluster[node], request, count) <= 0;
                left_here -= count;
                nodes.push(node);
            }
            if !harmless && !spreading {
                nodes.extend(level.by_ref().take(LOOK_AHEAD));
                nodes.extend(level.rev().take(RESERVE + LOOK_AHEAD.max(left as usize)));
            }
            // A pod with accelerators stays on the lowest level that fits, which keeps whole nodes whole.
            if harmless || !spreading && !request.accelerator_ids().is_empty() {
                left = left_here;
            }
            if left == 0 {
                break;
            }
        }
        nodes
    }

    /// For members that take parts of cards: the nodes with cards that are broken into, and a few of each level.
    fn shortlist_for_parts(&self, pod_set: usize, wanted: u32) -> Vec<NodeId> {
        let is_favoured = |node: &NodeId| self.filters[pod_set].favours(*node);
        let mut nodes: Vec<NodeId> = self.cluster().broken_cards().map(|(node, _)| node).filter(is_favoured).collect();
        for level in self.cluster().index().levels(self.request(pod_set)) {
            nodes.extend(level.map(|key| key.node).filter(is_favoured).take(wanted as usize + LOOK_AHEAD));
        }
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// How good the node is for one more member, leaving out coarse relations. `None` if it has no room.
    fn choice(&self, item: &Item, node: NodeId, position: u32, reserve: Option<Key>) -> Option<Choice> {
        let node_info = &self.cluster()[node];
        let request = self.request(item.pod_set);
        let key = self.cluster().key(node).filter(|_| node_info.free.fits(request))?;
        let (rank, fitness) = match self.ranks_devices(item.pod_set) {
            true => self.device_merit(item.pod_set, node).map(|(rank, fitness)| (rank, Some(fitness)))?,
            false => self.has_devices_for(item.pod_set, node).then_some((0, None))?,
        };
        let own_score = self.relations.score(item.pod_set, node, false) - rank * NodeRules::FULL_SCORE;
        if let Scope::Along(_) = item.scope {
            return Some(Choice { score: Reverse(own_score), fit: [0; 4], place: position, node });
        }
        let (first, second) = key.measure;
        let fragmentation = || self.cluster().typical_request.fragmentation(node_info, request, 1);
        let is_reserved = || {
            reserve.is_some_and(|least| key >= least) && node_info.allocatable.accelerators() == Amount::from(key.level)
        };
        let fit = match self.cluster().index().strategy {
            Strategy::Spread => [first, second, 0, 0],
            Strategy::Pack if let Some(Fitness { opened, left, taken }) = fitness => {
                let stranded = self.cluster().typical_request.fragmentation_with(node_info, request, 1, taken);
                [(opened << 32) + left, stranded, key.level, first]
            }
            Strategy::Pack if request.accelerator_ids().is_empty() => [fragmentation(), key.level, first, second],
            Strategy::Pack => [key.level, if is_reserved() { i64::MAX } else { fragmentation() }, first, second],
        };
        let score = self.filters[item.pod_set].score(node) + own_score;
        Some(Choice { score: Reverse(score), fit, place: key.rank, node })
    }

    /// A node's standing changes only when a member lands on it, or in one of its coarse domains. So nodes are kept in
    /// one heap for each cell of those domains, and only the heads are compared.
    fn fill_from(&mut self, item: &Item, nodes: Vec<NodeId>, wanted: u32) -> u32 {
        let reserve = self.cluster().index().roomiest(RESERVE);
        let mut cells: IndexMap<_, BinaryHeap<Reverse<Choice>>> = IndexMap::default();
        for (position, node) in (0..).zip(nodes) {
            cells
                .entry(self.relations.cell(item.pod_set, node))
                .or_default()
                .extend(self.choice(item, node, position, reserve).map(Reverse));
        }
        let mut cells: Vec<_> = cells.into_values().collect();
        let mut placed = 0;
        let mut parked = Vec::new();
        let mut placed_when_unparked = 0;
        while placed < wanted {
            let heads = cells
                .iter_mut()
                .enumerate()
                .filter_map(|(cell, heap)| Some((self.head(item, cell, heap, &mut parked)?, cell)));
            let Some((Choice { node, place, .. }, cell)) = heads.min() else {
                if parked.is_empty() || std::mem::replace(&mut placed_when_unparked, placed) == placed {
                    break;
                }
                for (cell, choice) in parked.drain(..) {
                    cells[cell].push(Reverse(choice));
                }
                continue;
            };
            let count = if self.goes_singly(item, node) { 1 } else { self.holds(item.pod_set, node, wanted - placed) };
            self.put(item.batch, node, count);
            placed += count;
            cells[cell].pop();
            cells[cell].extend(self.choice(item, node, place, reserve).map(Reverse));
        }
        placed
    }

    /// The cell's best node that allows a member now, with its whole score. Those that don't are parked.
    fn head(
        &self,
        item: &Item,
        cell: usize,
        heap: &mut BinaryHeap<Reverse<Choice>>,
        parked: &mut Vec<(usize, Choice)>,
    ) -> Option<Choice> {
        loop {
            let &Reverse(choice) = heap.peek()?;
            // A member on another node may have taken the devices since.
            if self.searches_devices(item.pod_set) && !self.has_devices_for(item.pod_set, choice.node) {
                heap.pop();
                continue;
            }
            match self.relations.refusal(self.cluster(), item.pod_set, choice.node) {
                None => {
                    return Some(Choice {
                        score: Reverse(choice.score.0 + self.relations.score(item.pod_set, choice.node, true)),
                        ..choice
                    });
                }
                Some(refused) if refused.whole_cell => return None,
                Some(_) => parked.extend(heap.pop().map(|choice| (cell, choice.0))),
            }
        }
    }

    /// Whether the pod set's members have to be placed one at a time.
    fn binds(&self, pod_set: usize) -> bool {
        self.relations.binds(pod_set) || self.searches_devices(pod_set)
    }

    /// Whether the node may not be the best one for the next member.
    fn goes_singly(&self, item: &Item, node: NodeId) -> bool {
        let could_strand = || {
            self.request(item.pod_set).accelerator_ids().is_empty()
                && self.cluster().key(node).is_some_and(|key| key.level > 0)
        };
        self.binds(item.pod_set)
            || !matches!(item.scope, Scope::Along(_))
                && (self.cluster().index().strategy == Strategy::Spread || could_strand())
    }
}
