//! How many members of one size would fit if they were alone. Too few is proof that a gang doesn't fit.

use super::task::{Item, Need, Scope, Task};
use super::{Refusal, Solver};
use crate::engine::state::{Amounts, NodeId};
use crate::model::{HashSet, IndexMap, Name, Resources};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// A batch of which not all fit.
    pub batch: usize,
    /// The role that is short, or `None` for the gang as a whole.
    pub role: Option<Name>,
    pub fit: u32,
    pub needed: u32,
}

impl Solver<'_> {
    pub(super) fn request(&self, pod_set: usize) -> &Amounts {
        &self.pod_sets.sets[pod_set].load.request
    }

    /// Whether the node has room for a member, and no rule closes it for good.
    pub(super) fn suits(&self, pod_set: usize, node: NodeId) -> bool {
        self.filters[pod_set].allows(node)
            && self.cluster()[node].free.fits(self.request(pod_set))
            && (self.relations.is_empty() || !self.relations.rules_out(self.cluster(), pod_set, node))
            && self.has_devices_for(pod_set, node)
    }

    /// Whether one more member may go to the node, as things are.
    pub(super) fn allows_now(&self, pod_set: usize, node: NodeId) -> bool {
        self.cluster()[node].free.fits(self.request(pod_set))
            && self.relations.refusal(self.cluster(), pod_set, node).is_none()
            && self.has_devices_for(pod_set, node)
    }

    /// The nodes that suit the pod set: in the scope's order if it is a list, and otherwise in the index's.
    pub(super) fn candidates<'s>(&'s self, pod_set: usize, scope: &'s Scope) -> Box<dyn Iterator<Item = NodeId> + 's> {
        let suits = move |node: &NodeId| self.suits(pod_set, *node);
        match scope.nodes() {
            Some(nodes) => Box::new(nodes.iter().copied().filter(suits)),
            None if self.filters[pod_set].is_selective() => {
                let mut nodes: Vec<NodeId> = self.filters[pod_set].nodes().filter(suits).collect();
                nodes.sort_unstable_by_key(|&node| self.cluster().key(node));
                Box::new(nodes.into_iter())
            }
            None => Box::new(
                self.cluster().index().levels(self.request(pod_set)).flatten().map(|key| key.node).filter(suits),
            ),
        }
    }

    /// The most members that a node which suits them could take.
    pub(super) fn holds(&self, pod_set: usize, node: NodeId, most: u32) -> u32 {
        let most = if self.relations.is_solitary(pod_set, node) { most.min(1) } else { most };
        let most = self.cluster()[node].free.holds(self.request(pod_set), most);
        if self.devices.is_needed { self.device_places(pod_set, node, most) } else { most }
    }

    /// It stops counting at `enough`, so a small gang doesn't pay for a large cluster.
    pub(super) fn capacity(&self, pod_set: usize, nodes: impl Iterator<Item = NodeId>, enough: u32) -> u32 {
        self.capacity_beside(pod_set, nodes, enough, 0)
    }

    /// `strays` more members of the pod set may go to other nodes, and so make a spread allow more on these.
    pub(super) fn capacity_beside(
        &self,
        pod_set: usize,
        nodes: impl Iterator<Item = NodeId>,
        enough: u32,
        strays: u32,
    ) -> u32 {
        let room = nodes.map(|node| (node, self.holds(pod_set, node, enough)));
        if self.relations.has_ceiling(pod_set) {
            return self.relations.ceiling(pod_set, &room.collect::<Vec<_>>(), strays).min(enough.into()) as u32;
        }
        let mut total = 0_u32;
        for (_, count) in room {
            total = total.saturating_add(count);
            if total >= enough {
                return enough;
            }
        }
        total
    }

    fn strays(&self, task: &Task, item: &Item) -> u32 {
        let Some(nodes) = item.scope.nodes().filter(|_| self.relations.has_ceiling(item.pod_set)) else { return 0 };
        let is_elsewhere = |other: &&Item| other.scope.nodes().is_none_or(|node| !std::ptr::eq(node, nodes));
        task.items
            .iter()
            .filter(|other| other.pod_set == item.pod_set)
            .filter(is_elsewhere)
            .map(|other| other.count)
            .sum()
    }

    /// Pod sets for which this is equal take the same room. Pods with a claim each are a pod set each, and one size.
    pub(super) fn size(&self, pod_set: usize) -> (&Resources, &[&Name]) {
        (&self.pod_sets.sets[pod_set].shape.footprint.requests, self.relations.private_drivers(pod_set))
    }

    /// The most members of this pod set's size that the node could take.
    pub(super) fn holds_of_size(&self, pod_set: usize, node: NodeId) -> u32 {
        self.cluster()[node]
            .free
            .holds(self.request(pod_set), self.relations.volume_slots(self.cluster(), pod_set, node))
    }

    /// How many members of these items fit, up to `enough`, and a batch of which not all do. They are of one size.
    fn fit_of_size(&self, task: &Task, items: &[&Item], enough: u32) -> (u32, Option<usize>) {
        // Items of one pod set with the same nodes compete for the same room.
        let mut rivals: IndexMap<_, (&Item, u32)> = IndexMap::default();
        for item in items {
            rivals.entry((item.pod_set, item.scope.nodes().map(<[_]>::as_ptr))).or_insert((item, 0)).1 += item.count;
        }
        let mut fit = 0;
        let mut short = None;
        for (item, count) in rivals.values().map(|&(item, count)| (item, count.min(enough))) {
            let (capacity, short_batch) = self.fit_of_item(task, item, count);
            fit += capacity;
            short = short.or(short_batch);
        }
        let wanted = fit.min(enough);
        let mut room = 0_u32;
        let mut seen = HashSet::default();
        if rivals.len() == 1 {
            return (wanted, short);
        }
        for &(item, _) in rivals.values() {
            for node in self.candidates(item.pod_set, &item.scope).filter(|&node| seen.insert(node)) {
                room = room.saturating_add(self.holds_of_size(item.pod_set, node));
                if room >= wanted {
                    return (wanted, short);
                }
            }
        }
        (room, short.or(items.last().map(|item| item.batch)))
    }

    /// The same for items of any sizes.
    fn fit_for(&self, task: &Task, need: &Need) -> (u32, Option<usize>) {
        if let [only] = need.items[..] {
            let item = &task.items[only];
            return self.fit_of_item(task, item, item.count.min(need.count));
        }
        let mut sizes: IndexMap<_, Vec<&Item>> = IndexMap::default();
        for item in need.items.iter().map(|&index| &task.items[index]) {
            sizes.entry(self.size(item.pod_set)).or_default().push(item);
        }
        let fits = sizes.values().map(|items| self.fit_of_size(task, items, need.count));
        fits.fold((0, None), |(sum, first), (fit, short)| (sum + fit, first.or(short)))
    }

    fn fit_of_item(&self, task: &Task, item: &Item, count: u32) -> (u32, Option<usize>) {
        let nodes = self.candidates(item.pod_set, &item.scope);
        let capacity = self.capacity_beside(item.pod_set, nodes, count, self.strays(task, item));
        (capacity, (capacity < count).then_some(item.batch))
    }

    pub(super) fn check_bounds(&self, task: &Task) -> Result<(), Refusal> {
        for need in &task.needs {
            let (fit, short) = self.fit_for(task, need);
            if fit < need.count {
                let batch = short.unwrap_or(0);
                let role = need.role.clone();
                return Err(Refusal::Short(Shortfall { batch, role, fit, needed: need.count }));
            }
        }
        if let Some((batch, fit, needed)) = self.shortage_of_remote_devices(task) {
            return Err(Refusal::Short(Shortfall { batch, role: None, fit, needed }));
        }
        let counts = task.items.iter().map(|item| (item.pod_set, item.count));
        match self.relations.volume_shortage(counts).filter(|_| task.is_rigid()) {
            Some((needed, free)) => Err(Refusal::Volumes { needed, free }),
            None => Ok(()),
        }
    }
}
