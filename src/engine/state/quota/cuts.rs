//! The tree as it is while heroes have some of its quota.

use std::collections::BTreeMap;

use super::{FlavorResourceId, QueueId, Quotas, Sum, UNLIMITED};
use crate::engine::state::amounts::ResourceId;
use crate::model::{Amount, Cut, Limits, Name, Node, Queue, QueueKey, QueueTree, Quota, ResourceGroup};

/// A share by weight follows what the heroes leave of the cluster, so only its floor is written in.
pub fn apply(queues: &mut BTreeMap<QueueKey, Queue>, cut: &Cut) {
    let path: Vec<QueueKey> =
        std::iter::successors(Some(cut.queue.clone()), |key| queues.get(key)?.parent.clone()).collect();
    for (height, key) in path.iter().enumerate() {
        let is_own = height == 0;
        let is_root = height + 1 == path.len();
        match queues.get_mut(key).map(|queue| &mut queue.quota) {
            Some(Quota::Flavored(groups)) if is_own || is_root => {
                let limits = limits_of(groups, cut);
                let change = Amount::from(is_root) * cut.lent - Amount::from(is_own) * cut.amount;
                limits.nominal = (limits.nominal + change).max(0);
            }
            Some(Quota::Shared(share)) => match share.deserved.get_mut(&cut.resource) {
                Some(deserved) => *deserved = (*deserved - cut.amount).max(0),
                None if is_own && cut.floor > 0 => {
                    let guarantee = share.guarantee.entry(cut.resource.clone()).or_default();
                    *guarantee = cut.floor.max(*guarantee);
                }
                None => {}
            },
            _ => {}
        }
    }
}

/// A cohort gets a group for what it states no quota of.
fn limits_of<'a>(groups: &'a mut Vec<ResourceGroup>, cut: &Cut) -> &'a mut Limits {
    let find = |(index, group): (usize, &ResourceGroup)| {
        let resource = group.resources.iter().position(|resource| *resource == cut.resource)?;
        Some((
            index,
            group.flavors.iter().position(|(name, limits)| *name == cut.flavor && limits.len() > resource)?,
            resource,
        ))
    };
    let (group, flavor, resource) = groups.iter().enumerate().find_map(find).unwrap_or((groups.len(), 0, 0));
    if group == groups.len() {
        let flavors = vec![(cut.flavor.clone(), vec![Limits::default()])];
        groups.push(ResourceGroup { resources: vec![cut.resource.clone()], flavors });
    }
    &mut groups[group].flavors[flavor].1[resource]
}

impl Quotas {
    /// Notes in each cell what it would have on top without the cuts.
    pub(super) fn compare_with(&mut self, uncut: &Quotas) {
        for cut in &self.cuts {
            let path: Vec<QueueId> = self.find(&cut.queue).into_iter().flat_map(|queue| self.path(queue)).collect();
            for queue in path {
                let taken = &mut self.nodes[queue].taken;
                match taken.iter_mut().find(|(flavor, resource, _)| (flavor, resource) == (&cut.flavor, &cut.resource))
                {
                    Some((.., amount)) => *amount += cut.amount,
                    None => taken.push((cut.flavor.clone(), cut.resource.clone(), cut.amount)),
                }
            }
        }

        for (queue, before) in self.ids().zip(&uncut.nodes) {
            self.nodes[queue].stated = Some(before.spec.quota.clone());
            for (pair, before) in &before.cells {
                let flavor = uncut.names(*pair).0;
                let resource = uncut.resource(*pair);
                let Some(pair) = self.pairs.get_index_of(&(flavor, resource)) else { continue };
                let cell = self.nodes[queue].cell_mut(pair);
                cell.cut = if cell.ceiling < UNLIMITED { (before.ceiling - cell.ceiling).max(0) } else { 0 };
                cell.cut_guarantee = (before.guaranteed - cell.guaranteed).max(0);
            }
        }
    }

    /// Its quota as its object states it.
    pub fn stated(&self, queue: QueueId) -> &Quota {
        self[queue].stated.as_ref().unwrap_or(&self[queue].spec.quota)
    }

    /// The policies that have quota of the queue's tree, with repeats.
    pub fn cutters(&self, queue: QueueId) -> impl Iterator<Item = &Name> {
        let is_near = move |cut: &&Cut| {
            self.find(&cut.queue).is_some_and(|other_queue| self[other_queue].root == self[queue].root)
        };
        self.cuts.iter().filter(is_near).map(|cut| &cut.policy)
    }

    pub fn cuts_of(&self, queue: &QueueKey) -> impl Iterator<Item = &Cut> {
        self.cuts[self.cuts.partition_point(|cut| cut.queue < *queue)..]
            .iter()
            .take_while(move |cut| cut.queue == *queue)
    }

    pub fn has_flavor(&self, node: &Node, flavor: &Name) -> bool {
        self.flavors.get(flavor).is_some_and(|flavor| flavor.nodes.matches(&node.labels))
    }

    /// Over all flavors.
    pub fn used_of(&self, queue: QueueId, resource: &Name) -> Amount {
        self[queue]
            .cells
            .iter()
            .filter(|(pair, _)| self.names(*pair).1 == *resource)
            .map(|(_, cell)| cell.after.gross)
            .sum()
    }

    fn taken(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        let is_of_pair = |(flavor, resource, _): &&(Name, Name, Amount)| {
            self.pairs.get_index(pair).is_some_and(|((other, _), name)| other == flavor && name == resource)
        };
        self[queue].taken.iter().find(is_of_pair).map_or(0, |(.., amount)| *amount)
    }

    /// Whether it would use more than its share even if no hero had any of that.
    pub fn is_borrower(&self, queue: QueueId, pair: FlavorResourceId) -> bool {
        self.would_be_borrower(queue, pair, 0)
    }

    pub fn would_be_borrower(&self, queue: QueueId, pair: FlavorResourceId, more: Amount) -> bool {
        let slack = self.slack(queue, pair) - more;
        slack < 0 && slack + self.taken(queue, pair) < 0
    }

    pub fn is_above_cut_of(&self, queue: QueueId, pair: FlavorResourceId) -> bool {
        self.slack(queue, pair) < 0 && self.taken(queue, pair) > 0
    }

    /// Whether it uses more of anything than the heroes leave it.
    pub fn is_above_cut(&self, queue: QueueId) -> bool {
        self[queue].pairs().any(|pair| self.is_above_cut_of(queue, pair))
    }

    /// Each in its own flavor.
    fn floors_of(&self, queue: QueueId) -> impl Iterator<Item = (FlavorResourceId, Amount)> {
        self.cuts_of(&self[queue].key).filter(|cut| cut.floor > 0).filter_map(move |cut| {
            let is_of_cut = |pair: &FlavorResourceId| self.names(*pair) == (cut.flavor.clone(), cut.resource.clone());
            Some(((0..self.pairs.len()).find(is_of_cut)?, cut.floor))
        })
    }

    /// Whether the sum has something that the queue has a floor of, and would take it above none.
    pub fn is_within_floor(&self, queue: QueueId, sum: &Sum) -> bool {
        let mut floors = self.floors_of(queue).filter(|(pair, _)| sum.get(*pair) > 0).peekable();
        floors.peek().is_some()
            && floors.all(|(pair, floor)| self[queue].cell(pair).after.gross + sum.get(pair) <= floor)
    }

    pub fn is_below_floor(&self, queue: QueueId) -> bool {
        self.floors_of(queue).any(|(pair, floor)| self[queue].cell(pair).after.gross < floor)
    }

    /// The queues as they are stated, with other cuts.
    pub fn stated_tree(&self, cuts: Vec<Cut>) -> QueueTree {
        let queue = |id| (self[id].key.clone(), Queue { quota: self.stated(id).clone(), ..self[id].spec.clone() });
        QueueTree { queues: self.ids().map(queue).collect(), cuts, ..QueueTree::default() }
    }

    /// How much more the queue may use of a flavor and a resource.
    pub fn left_of(&self, queue: QueueId, names: &(Name, Name)) -> Option<Amount> {
        let pair = (0..self.pairs.len()).find(|&pair| self.names(pair) == *names)?;
        Some(self.available(queue, pair, false).0)
    }

    /// All that they were built from, with other cuts.
    pub fn whole_tree(&self, cuts: Vec<Cut>) -> QueueTree {
        let flavors = self.flavors.clone();
        let exempt = self.exempt.clone();
        let fair_rules = self.fair_rules.clone();
        QueueTree { flavors, exempt, fair_rules, ..self.stated_tree(cuts) }
    }

    /// The most that a queue with flavors could use if nobody but the heroes used anything.
    pub fn most_after_cuts(&self, queue: QueueId, flavor: &Name, resource: ResourceId) -> Option<Amount> {
        let pair = self.pairs.get_index_of(&(flavor.clone(), resource)).filter(|_| self[queue].is_flavored())?;
        Some(self.available(queue, pair, false).0)
    }
}
