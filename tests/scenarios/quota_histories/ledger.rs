//! Upstream's arithmetic of quota, worked out from the leaves for every question.

use super::spec::{Amounts, Dialect, Limit, RESOURCES, Setup};

/// A flavor and a resource.
pub type Pair = (usize, usize);

const UNLIMITED: i64 = 1 << 40;

#[derive(Clone)]
pub struct Ledger<'a> {
    setup: &'a Setup,
    /// By queue and flavor, without descendants.
    used: Vec<[Amounts; 2]>,
}

impl<'a> Ledger<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Ledger { setup, used: vec![Default::default(); setup.queues.len()] }
    }

    pub fn charge(&mut self, queue: usize, flavor: usize, amounts: Amounts) {
        RESOURCES.into_iter().for_each(|index| self.used[queue][flavor][index] += amounts[index]);
    }

    pub fn charged(&self, queue: usize, flavor: usize, amounts: Amounts) -> Self {
        let mut ledger = self.clone();
        ledger.charge(queue, flavor, amounts);
        ledger
    }

    /// With its descendants'.
    pub fn total(&self, queue: usize, pair: Pair) -> i64 {
        self.used[queue][pair.0][pair.1] + self.setup.children(queue).map(|child| self.total(child, pair)).sum::<i64>()
    }

    fn limit(&self, queue: usize, (flavor, resource): Pair) -> Limit {
        self.setup.queues[queue].limits[flavor][resource]
    }

    /// Kueue's subtree quota.
    pub fn quota(&self, queue: usize, pair: Pair) -> i64 {
        let lent = |child| self.quota(child, pair).min(self.limit(child, pair).lending.unwrap_or(UNLIMITED));
        self.limit(queue, pair).nominal + self.setup.children(queue).map(lent).sum::<i64>()
    }

    fn never_lent(&self, queue: usize, pair: Pair) -> i64 {
        self.limit(queue, pair).lending.map_or(0, |limit| (self.quota(queue, pair) - limit).max(0))
    }

    /// What Kueue compares with the subtree quota.
    pub fn usage(&self, queue: usize, pair: Pair) -> i64 {
        let passed_up = |child| (self.usage(child, pair) - self.never_lent(child, pair)).max(0);
        self.used[queue][pair.0][pair.1] + self.setup.children(queue).map(passed_up).sum::<i64>()
    }

    fn available(&self, queue: usize, pair: Pair) -> i64 {
        let (quota, kept, usage) = (self.quota(queue, pair), self.never_lent(queue, pair), self.usage(queue, pair));
        let Some(parent) = self.setup.queues[queue].parent else { return quota - usage };
        let number = quota - kept - (usage - kept).max(0) + self.limit(queue, pair).borrowing.unwrap_or(UNLIMITED);
        (kept - usage).max(0) + self.available(parent, pair).min(number)
    }

    fn most(&self, queue: usize, pair: Pair) -> i64 {
        let Some(parent) = self.setup.queues[queue].parent else { return self.quota(queue, pair) };
        let number = self.quota(queue, pair) + self.limit(queue, pair).borrowing.unwrap_or(UNLIMITED);
        number.min(self.never_lent(queue, pair) + self.most(parent, pair))
    }

    /// Kueue's weighted share.
    pub fn fair_share(&self, queue: usize) -> f64 {
        let Some(parent) = self.setup.queues[queue].parent else { return 0.0 };
        let of_resource = |resource| {
            let pairs = self.setup.flavors_of(queue).map(|flavor| (flavor, resource));
            let borrowed: i64 =
                pairs.clone().map(|pair| (self.usage(queue, pair) - self.quota(queue, pair)).max(0)).sum();
            borrowed as f64 / pairs.map(|pair| self.most(parent, pair)).sum::<i64>().max(1) as f64
        };
        of_resource(0).max(of_resource(1)) / self.setup.queues[queue].weight as f64
    }

    /// What a Volcano queue keeps from all others: its use, or its guarantee if that is more.
    fn taken(&self, queue: usize, resource: usize) -> i64 {
        let below: i64 = self.setup.children(queue).map(|child| self.taken(child, resource)).sum();
        (self.used[queue][0][resource] + below).max(self.setup.queues[queue].guarantee[resource])
    }

    /// Whether the queue, and each of its ancestors, is within all its limits on the pair.
    pub fn is_within_limits(&self, queue: usize, pair: Pair) -> bool {
        let (setup, resource) = (self.setup, pair.1);
        setup.path(queue).all(|path| match (setup.queues[path].dialect, setup.queues[path].parent) {
            (Dialect::BuiltIn, _) => true,
            (Dialect::Kueue, _) => self.available(path, pair) >= 0,
            (Dialect::Volcano, Some(_)) => {
                self.taken(path, resource) <= setup.queues[path].capability[resource].unwrap_or(UNLIMITED)
            }
            // Without guarantees, only the nodes limit the root.
            (Dialect::Volcano, None) => {
                self.taken(path, resource) <= setup.capacity(resource)
                    || setup.queues.iter().all(|queue| queue.guarantee[resource] == 0)
            }
        })
    }

    /// The resources of which the queue can't have so much more.
    pub fn short_of(&self, queue: usize, flavor: usize, amounts: Amounts) -> Vec<usize> {
        let after = self.charged(queue, flavor, amounts);
        let root = self.setup.path(queue).last().unwrap();
        // A cordon may leave too little for the guarantees. Then a queue can still have its own, and no more.
        let takes_guarantees = |index: usize| {
            self.setup.queues[root].dialect == Dialect::Volcano
                && self.setup.queues.iter().any(|queue| queue.guarantee[index] > 0)
                && after.taken(root, index) > self.taken(root, index).max(self.setup.in_service(index))
        };
        let is_short = |index: usize| takes_guarantees(index) || !after.is_within_limits(queue, (flavor, index));
        RESOURCES.into_iter().filter(|&index| amounts[index] > 0 && is_short(index)).collect()
    }

    /// Taking this ledger for the demand, what the Volcano queue would take at most.
    fn wants(&self, queue: usize, resource: usize) -> i64 {
        let below: i64 = self.setup.children(queue).map(|child| self.wants(child, resource)).sum();
        let spec = &self.setup.queues[queue];
        (self.used[queue][0][resource] + below)
            .clamp(spec.guarantee[resource], spec.capability[resource].unwrap_or(UNLIMITED))
    }

    /// Taking this ledger for the demand, the Volcano queue's share: what it deserves, or else a part by weight of
    /// what its siblings don't deserve and want. There is none where it has no claim, or where there is enough for all.
    pub fn share(&self, queue: usize, resource: usize) -> Option<i64> {
        let queues = &self.setup.queues;
        let Some(parent) = queues[queue].parent else { return Some(self.setup.in_service(resource)) };
        let goes_by_weight =
            |index: &usize| queues[*index].dialect == Dialect::Volcano && queues[*index].deserved == [None; 2];
        if !goes_by_weight(&queue) {
            return queues[queue].deserved[resource];
        }
        let all = self.share(parent, resource).into_iter().chain(queues[parent].capability[resource]).min()?;
        let siblings = self.setup.children(parent);
        let set_aside = |index: usize| match queues[index].dialect {
            Dialect::BuiltIn => self.wants(index, resource),
            _ => queues[index].deserved[resource].unwrap_or(0).min(self.wants(index, resource)),
        };
        let left = all - siblings.clone().map(set_aside).sum::<i64>();
        let takers: Vec<_> =
            siblings.filter(goes_by_weight).map(|sibling| (sibling, self.wants(sibling, resource))).collect();
        if takers.iter().map(|(_, wants)| wants).sum::<i64>() <= left.max(0) {
            return None;
        }
        // The level rises in the steps that add one to this queue's share.
        let weight = queues[queue].weight;
        let poured = |share: i64| -> i64 {
            let at = |&(index, wants): &(usize, i64)| {
                (share * queues[index].weight).clamp(queues[index].guarantee[resource] * weight, wants * weight)
            };
            takers.iter().map(at).sum()
        };
        let share =
            (1..).take_while(|&share| poured(share - 1) < left * weight && poured(share) <= left * weight).count();
        Some(queues[queue].guarantee[resource].max(share as i64))
    }
}
