//! The queue tree, and what each queue uses. Both dialects come down to the same three numbers for each pair of a
//! flavor and a resource: a share, a part of it that is never lent, and a ceiling.

mod build;
mod charge;
mod cuts;
mod growth;
mod ledger;
mod shares;

pub use charge::{Flavors, QuotaCharge, Sum};
pub use ledger::Shortage;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::amounts::{ResourceId, Room};
use super::memo::Memo;
use crate::model::{
    Amount, Cut, FairRule, Flavor, Footprint, HashMap, IndexMap, IndexSet, Name, Queue, QueueKey, Quota,
};

pub type QueueId = usize;
pub type FlavorResourceId = usize;

/// More than any sum of real amounts, and small enough to add to.
pub const UNLIMITED: Amount = Amount::MAX >> 8;

/// Where an allocation counts. A gang must fit both as things are and as they will be, but not a victim and its
/// preemptor at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageScope {
    Both,
    /// A preemptor is waiting for it.
    Now,
    /// It is nominated to a preemptor.
    After,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    /// Less what its descendants take from their own reserves.
    pub net: Amount,
    pub gross: Amount,
}

/// One pair in one queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct FlavorQuota {
    /// What the queue and its descendants are entitled to. Above it they borrow.
    pub share: Amount,
    /// What is kept for it even while it is idle.
    pub guaranteed: Amount,
    /// The most that its net use may be.
    pub ceiling: Amount,
    /// What the ceiling would have on top if every node were in service.
    out_of_service: Amount,
    /// The same for the ceiling and for the reserve, if no hero had any of it.
    pub cut: Amount,
    cut_guarantee: Amount,
    /// Its use as it will be when victims have made way for their preemptors. Shares and borrowing go by this.
    pub after: Use,
    pub now: Use,
    /// What its waiting gangs ask for, where shares follow demand.
    wanted: Amount,
    /// Its demand when the shares were last known to be right.
    known_demand: Amount,
}

impl FlavorQuota {
    /// Of a pair for which nothing is set: in a queue that lists what it may use, and in one that doesn't.
    const CLOSED: FlavorQuota = {
        let none = Use { net: 0, gross: 0 };
        FlavorQuota {
            share: 0,
            guaranteed: 0,
            ceiling: 0,
            out_of_service: 0,
            cut: 0,
            cut_guarantee: 0,
            after: none,
            now: none,
            wanted: 0,
            known_demand: 0,
        }
    };
    const OPEN: FlavorQuota = FlavorQuota { share: UNLIMITED, ceiling: UNLIMITED, ..FlavorQuota::CLOSED };

    /// What its ceiling leaves, now or afterwards.
    pub fn headroom(&self, now: bool) -> Amount {
        self.ceiling - if now { self.now.net } else { self.after.net }
    }

    fn demand(&self) -> Amount {
        self.after.gross + self.wanted
    }
}

#[derive(Clone)]
pub struct QueueNode {
    pub key: QueueKey,
    pub spec: Queue,
    /// Its quota without the cuts, while there are any.
    stated: Option<Quota>,
    /// What the cuts take from it and below it, by flavor and resource.
    taken: Vec<(Name, Name, Amount)>,
    pub parent: Option<QueueId>,
    pub root: QueueId,
    pub children: Vec<QueueId>,
    /// How many queues its subtree has.
    pub size: usize,
    /// Counts what has happened in it and below it.
    pub changes: u64,
    /// How many allocations in it and below it use nothing of what it states that it deserves.
    pub outside_deserved: i64,
    /// Counts the gangs that have come to it or left it.
    pub turnover: u64,
    /// The sum of its children's weights.
    weights: Amount,
    cells: Vec<(FlavorResourceId, FlavorQuota)>,
    /// By pair, one more than its place in `cells`, or zero.
    places: Vec<u32>,
    /// Those of its resource groups, by resource.
    groups: HashMap<ResourceId, usize>,
}

#[derive(Clone, Default)]
pub struct Quotas {
    nodes: Vec<QueueNode>,
    ids: HashMap<QueueKey, QueueId>,
    pairs: IndexMap<(Name, ResourceId), Name>,
    flavors: BTreeMap<Name, Flavor>,
    exempt: Vec<Name>,
    pub fair_rules: Vec<FairRule>,
    /// By queue.
    pub cuts: Vec<Cut>,
    /// What the nodes that are in service have, and what all have.
    capacity: Room,
    full_capacity: Room,
    charges: Memo<(QueueId, Flavors, Arc<Footprint>), Arc<QuotaCharge>>,
    /// The queues in which something has happened, until they are taken.
    touched: IndexSet<QueueId>,
    /// Where demand has changed since the shares were worked out.
    shifted: IndexSet<(QueueId, FlavorResourceId)>,
}

impl std::ops::Index<QueueId> for Quotas {
    type Output = QueueNode;

    fn index(&self, queue: QueueId) -> &QueueNode {
        &self.nodes[queue]
    }
}

impl QueueNode {
    pub fn is_flavored(&self) -> bool {
        matches!(self.spec.quota, Quota::Flavored(_))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.spec.quota, Quota::Shared(_))
    }

    /// What is compared with its share.
    fn used(&self, used: Use) -> Amount {
        if self.is_flavored() { used.net } else { used.gross }
    }

    pub fn cell(&self, pair: FlavorResourceId) -> &FlavorQuota {
        match self.places.get(pair) {
            Some(&place @ 1..) => &self.cells[place as usize - 1].1,
            _ if self.is_flavored() => &FlavorQuota::CLOSED,
            _ => &FlavorQuota::OPEN,
        }
    }

    fn cell_mut(&mut self, pair: FlavorResourceId) -> &mut FlavorQuota {
        if self.places.get(pair).is_none_or(|place| *place == 0) {
            self.cells.push((pair, *self.cell(pair)));
            self.places.resize(self.places.len().max(pair + 1), 0);
            self.places[pair] = self.cells.len() as u32;
        }
        &mut self.cells[self.places[pair] as usize - 1].1
    }

    fn pairs(&self) -> impl Iterator<Item = FlavorResourceId> {
        self.cells.iter().map(|(pair, _)| *pair)
    }

    /// Whether it uses anything, or has a gang waiting where shares follow demand.
    pub fn has_demand(&self) -> bool {
        self.cells.iter().any(|(_, cell)| cell.demand() > 0 || cell.now.gross > 0)
    }

    /// Whether any of its gangs could be reclaimed.
    pub fn borrows(&self) -> bool {
        self.parent.is_some()
            && (self.outside_deserved > 0 || self.cells.iter().any(|(_, cell)| self.used(cell.after) > cell.share))
    }
}

impl Quotas {
    pub fn find(&self, key: &QueueKey) -> Option<QueueId> {
        self.ids.get(key).copied()
    }

    pub fn ids(&self) -> std::ops::Range<QueueId> {
        0..self.nodes.len()
    }

    /// The queue, and then each of its ancestors.
    pub fn path(&self, queue: QueueId) -> impl Iterator<Item = QueueId> + Clone {
        std::iter::successors(Some(queue), |&queue| self[queue].parent)
    }

    /// The same without the root.
    pub fn below_root(&self, queue: QueueId) -> impl Iterator<Item = QueueId> + Clone {
        self.path(queue).filter(|&ancestor| self[ancestor].parent.is_some())
    }

    /// The part of a queue's path that another queue's path doesn't share.
    pub fn apart_from(&self, queue: QueueId, other: QueueId) -> impl Iterator<Item = QueueId> + Clone {
        self.path(queue).take_while(move |&ancestor| !self.path(other).any(|theirs| theirs == ancestor))
    }

    /// The queue and all below it, parents first.
    pub fn subtree(&self, queue: QueueId) -> Vec<QueueId> {
        let mut all = vec![queue];
        let mut next = 0;
        while let Some(&queue) = all.get(next) {
            all.extend(&self[queue].children);
            next += 1;
        }
        all
    }

    /// The names of its flavor, which may be empty, and of its resource.
    pub fn names(&self, pair: FlavorResourceId) -> (Name, Name) {
        self.pairs.get_index(pair).map(|((flavor, _), name)| (flavor.clone(), name.clone())).unwrap_or_default()
    }

    pub fn resource(&self, pair: FlavorResourceId) -> ResourceId {
        self.pairs.get_index(pair).map_or(0, |((_, resource), _)| *resource)
    }

    fn pair(&mut self, flavor: &Name, resource: ResourceId, name: &Name) -> FlavorResourceId {
        self.pairs.insert_full((flavor.clone(), resource), name.clone()).0
    }

    pub fn is_fair(&self, queue: QueueId) -> bool {
        !self.fair_rules.is_empty() && self[queue].is_flavored()
    }

    /// Notes that something has happened in the queue which may help a waiting gang.
    pub fn touch(&mut self, queue: QueueId) {
        self.touched.insert(queue);
        let mut next = Some(queue);
        while let Some(queue_node) = next.map(|queue| &mut self.nodes[queue]) {
            queue_node.changes += 1;
            next = queue_node.parent;
        }
    }

    pub fn note_turnover(&mut self, queue: QueueId) {
        self.nodes[queue].turnover += 1;
        self.touch(queue);
    }

    pub fn take_touched(&mut self) -> Option<QueueId> {
        self.touched.pop()
    }
}
