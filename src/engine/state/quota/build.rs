//! From the queues' settings to cells.

use super::{FlavorQuota, FlavorResourceId, QueueId, QueueNode, Quotas, UNLIMITED};
use crate::engine::state::amounts::Catalog;
use crate::model::{Amount, IndexSet, Limits, Name, Queue, QueueKey, QueueKind, QueueTree, Quota, Share};

impl Quotas {
    pub fn new(mut tree: QueueTree, catalog: &mut Catalog) -> Quotas {
        let mut cuts = std::mem::take(&mut tree.cuts);
        cuts.sort_by(|a, b| a.queue.cmp(&b.queue));
        let uncut = (!cuts.is_empty()).then(|| Quotas::build(tree.clone(), catalog));
        for cut in cuts.iter() {
            super::cuts::apply(&mut tree.queues, cut);
        }
        let mut quotas = Quotas { cuts, ..Quotas::build(tree, catalog) };
        if let Some(uncut) = &uncut {
            quotas.compare_with(uncut);
        }
        quotas
    }

    fn build(tree: QueueTree, catalog: &mut Catalog) -> Quotas {
        let QueueTree { queues, flavors, exempt, fair_rules, .. } = tree;
        let mut quotas = Quotas { flavors, exempt, fair_rules, ..Quotas::default() };
        for (key, spec) in queues {
            _ = quotas.add(key, spec);
        }
        for queue in quotas.ids() {
            let Some(parent) = quotas[queue].spec.parent.as_ref().and_then(|key| quotas.find(key)) else { continue };
            quotas.nodes[queue].parent = Some(parent);
            quotas.nodes[parent].children.push(queue);
            quotas.nodes[parent].weights += quotas[queue].spec.weight;
        }
        for root in quotas.ids().filter(|&queue| quotas[queue].parent.is_none()).collect::<Vec<_>>() {
            for queue in quotas.subtree(root).into_iter().rev() {
                quotas.nodes[queue].root = root;
                quotas.nodes[queue].size +=
                    quotas[queue].children.iter().map(|&child| quotas[child].size).sum::<usize>();
                match quotas[queue].spec.quota.clone() {
                    Quota::Flavored(_) => quotas.set_limits(queue, catalog),
                    Quota::Shared(share) => quotas.set_bounds(queue, &share, catalog),
                    Quota::Unlimited => {}
                }
            }
        }
        quotas
    }

    /// A built-in queue exists as soon as it is named.
    pub fn find_or_add(&mut self, key: &QueueKey) -> Option<QueueId> {
        self.find(key).or_else(|| (key.kind == QueueKind::BuiltIn).then(|| self.add(key.clone(), Queue::default())))
    }

    /// A queue goes on counting from what it had before an edit. An edit of the queue itself counts as one more.
    pub fn keep_turnover(&mut self, old: &Quotas) {
        let stated =
            |quotas: &Quotas, queue| Queue { quota: quotas.stated(queue).clone(), ..quotas[queue].spec.clone() };
        for before in old.ids().filter(|&queue| old[queue].turnover > 0) {
            if let Some(queue) = self.find_or_add(&old[before].key) {
                let is_edited = stated(self, queue) != stated(old, before);
                self.nodes[queue].turnover = old[before].turnover + u64::from(is_edited);
            }
        }
    }

    fn add(&mut self, key: QueueKey, spec: Queue) -> QueueId {
        let id = self.nodes.len();
        self.ids.insert(key.clone(), id);
        self.nodes.push(QueueNode {
            key,
            spec,
            stated: None,
            taken: Vec::new(),
            parent: None,
            root: id,
            children: Vec::new(),
            size: 1,
            changes: 0,
            outside_deserved: 0,
            turnover: 0,
            weights: 0,
            cells: Vec::new(),
            places: Vec::new(),
            groups: Default::default(),
        });
        id
    }

    /// Its children must have theirs already.
    fn set_limits(&mut self, queue: QueueId, catalog: &mut Catalog) {
        let Quota::Flavored(groups) = self[queue].spec.quota.clone() else { return };
        let mut limits_by_pair = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            for (flavor, limits) in &group.flavors {
                for (name, limits) in group.resources.iter().zip(limits) {
                    let resource = catalog.id(name);
                    self.nodes[queue].groups.insert(resource, index);
                    let pair = self.pair(flavor, resource, name);
                    self.nodes[queue].cell_mut(pair).share = limits.nominal;
                    limits_by_pair.push((pair, *limits));
                }
            }
        }
        for child in self[queue].children.clone() {
            for (pair, cell) in self[child].cells.clone() {
                self.nodes[queue].cell_mut(pair).share += cell.share - cell.guaranteed;
            }
        }
        let queue_node = &mut self.nodes[queue];
        for (pair, cell) in &mut queue_node.cells {
            let limits = limits_by_pair
                .iter()
                .find(|(other_pair, _)| other_pair == pair)
                .map_or(Limits::default(), |(_, limits)| *limits);
            (cell.guaranteed, cell.ceiling) = match queue_node.parent {
                None => (0, cell.share),
                Some(_) => (
                    limits.lending.map_or(0, |limit| (cell.share - limit).max(0)),
                    limits.borrowing.map_or(UNLIMITED, |limit| cell.share + limit),
                ),
            };
        }
    }

    /// A guarantee is a reserve. Children's guarantees are taken out of their parent's guarantee and capability.
    fn set_bounds(&mut self, queue: QueueId, share: &Share, catalog: &mut Catalog) {
        let named = share.deserved.keys().chain(share.guarantee.keys()).chain(share.capability.keys());
        let mut pairs: IndexSet<_> = named.map(|name| self.pair(&Name::default(), catalog.id(name), name)).collect();
        pairs.extend(self[queue].children.iter().flat_map(|&child| self[child].pairs()));
        for pair in pairs {
            let name = self.names(pair).1;
            let below = self.withheld_below(queue, pair);
            let capability = share.capability.get(&name).copied().unwrap_or(UNLIMITED);
            let guarantee = share.guarantee.get(&name).map_or(0, |&amount| amount.min(capability));
            *self.nodes[queue].cell_mut(pair) = FlavorQuota {
                share: UNLIMITED,
                guaranteed: (guarantee - below).max(0),
                ceiling: if capability == UNLIMITED { UNLIMITED } else { (capability - below).max(0) },
                ..FlavorQuota::default()
            };
        }
    }

    /// What the queue's descendants are guaranteed.
    pub fn withheld_below(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        self.subtree(queue).into_iter().skip(1).map(|below| self[below].cell(pair).guaranteed).sum()
    }
}
