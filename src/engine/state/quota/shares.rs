//! Shares that are parts of the cluster: stated as `deserved`, or divided by weight among the queues that want them.

use super::{FlavorQuota, FlavorResourceId, QueueId, Quotas, Sum, UNLIMITED};
use crate::engine::state::{PODS, Room};
use crate::model::{Amount, DEVICE_CLASS_KEY, HashMap, IndexSet, Quota, Share};

/// A queue whose share follows its weight.
struct Taker {
    queue: QueueId,
    weight: Amount,
    least: Amount,
    /// Its demand, within its bounds.
    wants: Amount,
}

impl Quotas {
    fn share_spec(&self, queue: QueueId) -> Option<&Share> {
        match &self[queue].spec.quota {
            Quota::Shared(share) => Some(share),
            _ => None,
        }
    }

    /// Its `deserved`, `guarantee` and `capability`.
    fn bounds(&self, queue: QueueId, pair: FlavorResourceId) -> (Option<Amount>, Amount, Amount) {
        let Some(share) = self.share_spec(queue) else { return (None, 0, UNLIMITED) };
        let Some((_, name)) = self.pairs.get_index(pair) else { return (None, 0, UNLIMITED) };
        let capability = share.capability.get(name).copied().unwrap_or(UNLIMITED);
        let guarantee = share.guarantee.get(name).map_or(0, |&amount| amount.min(capability));
        (share.deserved.get(name).map(|&amount| amount.clamp(guarantee, capability)), guarantee, capability)
    }

    /// Nodes don't count partitions or shares of devices, so only placement limits those.
    fn supply(&self, capacity: &Room, pair: FlavorResourceId) -> Amount {
        let is_of_devices = || self.pairs.get_index(pair).is_some_and(|(_, name)| name.contains(DEVICE_CLASS_KEY));
        let is_uncounted = self.full_capacity.get(self.resource(pair)) == 0 && is_of_devices();
        if is_uncounted { UNLIMITED >> 8 } else { capacity.get(self.resource(pair)) }
    }

    pub fn guarantee(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        self.bounds(queue, pair).1
    }

    /// Whether the queue states what it deserves, and leaves this pair out. Then it has no share of it to keep within.
    pub fn is_soft(&self, queue: QueueId, pair: FlavorResourceId) -> bool {
        self.share_spec(queue).is_some_and(|share| !share.deserved.is_empty()) && self.bounds(queue, pair).0.is_none()
    }

    /// Counts a waiting gang's request in (`1`) or out (`-1`) of the queue's demand.
    pub fn want(&mut self, queue: QueueId, sum: &Sum, sign: Amount) {
        if !self[queue].is_shared() {
            return;
        }
        for ancestor in self.path(queue).collect::<Vec<_>>() {
            for (pair, amount) in sum.iter() {
                self.nodes[ancestor].cell_mut(pair).wanted += sign * amount;
            }
        }
        self.note_demand(queue, sum);
    }

    /// Notes that the queue's use of these pairs has changed for good, and not only for a trial.
    pub fn note_demand(&mut self, queue: QueueId, sum: &Sum) {
        if self[self[queue].root].is_shared() {
            self.shifted.extend(sum.iter().map(|(pair, _)| (queue, pair)));
        }
    }

    /// Counts an allocation in (`1`) or out (`-1`) of those that use nothing of what their queues deserve.
    pub fn count_if_outside_deserved(&mut self, queue: QueueId, sum: &Sum, sign: i64) {
        let mut next = Some(queue).filter(|&queue| self[queue].is_shared());
        while let Some(ancestor) = next {
            self.nodes[ancestor].outside_deserved +=
                if sum.iter().all(|(pair, _)| self.is_soft(ancestor, pair)) { sign } else { 0 };
            next = self[ancestor].parent;
        }
    }

    /// Brings all shares up to date with the demand, and with what the nodes have.
    pub fn settle_shares(&mut self, capacity: &Room, full_capacity: &Room) {
        let has_resized = (&self.capacity, &self.full_capacity) != (capacity, full_capacity);
        if !has_resized && self.shifted.is_empty() {
            return;
        }
        let mut stale = IndexSet::default();
        if has_resized {
            self.capacity = capacity.clone();
            self.full_capacity = full_capacity.clone();
            for root in self.ids().filter(|&queue| self[queue].is_shared() && self[queue].parent.is_none()) {
                stale.extend(self[root].pairs().map(|pair| (root, pair)));
            }
        }
        let shifted = std::mem::take(&mut self.shifted);
        let moving = shifted.iter().filter(|&&(queue, pair)| self.moves_shares(queue, pair));
        stale.extend(moving.map(|&(queue, pair)| (self[queue].root, pair)));
        for (queue, pair) in shifted {
            for ancestor in self.path(queue).collect::<Vec<_>>() {
                let cell = self.nodes[ancestor].cell_mut(pair);
                cell.known_demand = cell.demand();
            }
        }
        for (root, pair) in stale {
            self.divide(root, pair);
        }
    }

    /// No share moves while the queue wants more than it gets, nor while there is enough for everyone.
    fn moves_shares(&self, queue: QueueId, pair: FlavorResourceId) -> bool {
        let is_fixed = |ancestor: QueueId| self.share_spec(ancestor).is_some_and(|spec| !spec.deserved.is_empty());
        // Shares are rounded down, so a queue that wants just its share leaves a fraction to the others.
        let wants_more = |ancestor: QueueId| {
            let cell = self[ancestor].cell(pair);
            cell.known_demand.min(cell.demand()) > cell.share
        };
        let mut above = self.below_root(queue).skip_while(|&ancestor| !is_fixed(ancestor) && wants_more(ancestor));
        let is_hungry =
            above.all(|ancestor| is_fixed(ancestor) && (wants_more(ancestor) || self.is_soft(ancestor, pair)));
        let root = self[self[queue].root].cell(pair);
        let is_plenty = root.known_demand > 0
            && root.known_demand.max(root.demand()) <= root.share
            // Under a parent's capability, there may be too little while the cluster has enough.
            && self.below_root(queue).skip(1).map(|ancestor| self[ancestor].cell(pair)).all(|quota| quota.share.min(quota.ceiling) == UNLIMITED)
            && (self[queue].cell(pair).share == UNLIMITED || self.bounds(queue, pair).0.is_some());
        !is_hungry && !is_plenty
    }

    fn divide(&mut self, root: QueueId, pair: FlavorResourceId) {
        let queues = self.subtree(root);
        // What each queue would take at most, and what its parent must set aside for it.
        let mut wants = HashMap::<QueueId, Amount>::default();
        for &queue in queues.iter().rev() {
            let cell = self[queue].cell(pair);
            let (_, guarantee, capability) = self.bounds(queue, pair);
            let wanted = match self[queue].children.as_slice() {
                [] => cell.demand(),
                children => children.iter().map(|child| wants[child]).sum(),
            };
            wants.insert(queue, wanted.clamp(guarantee, capability));
        }
        let all = self.supply(&self.capacity, pair).min(self.bounds(root, pair).2);
        let withheld = self.withheld_below(root, pair);
        if withheld > 0 {
            let at_best = self.supply(&self.full_capacity, pair).min(self.bounds(root, pair).2);
            let cell = self.nodes[root].cell_mut(pair);
            cell.ceiling = (all - withheld).max(0);
            cell.out_of_service = (at_best - withheld).max(0) - cell.ceiling;
        }
        self.touch(root);
        let mut amounts = vec![(root, all)];
        while let Some((parent, amount)) = amounts.pop() {
            let mut shares = self.divide_among(parent, pair, amount, &wants);
            for &(queue, share) in &shares {
                if std::mem::replace(&mut self.nodes[queue].cell_mut(pair).share, share) != share {
                    self.touch(queue);
                }
            }
            shares.retain(|&(queue, _)| !self[queue].children.is_empty());
            amounts.extend(shares.into_iter().map(|(queue, share)| (queue, share.min(self.bounds(queue, pair).2))));
        }
        // Demand up to this is sure to leave every share as it is.
        self.nodes[root].cell_mut(pair).share = (all - withheld).max(0);
    }

    /// The children's shares of an amount. Where there is enough for all that they want, no weight limits any.
    fn divide_among(
        &self,
        parent: QueueId,
        pair: FlavorResourceId,
        mut amount: Amount,
        wants: &HashMap<QueueId, Amount>,
    ) -> Vec<(QueueId, Amount)> {
        let mut shares = Vec::new();
        let mut takers = Vec::new();
        for &queue in &self[parent].children {
            match self.bounds(queue, pair) {
                (Some(deserved), ..) => {
                    amount -= deserved.min(wants[&queue]);
                    shares.push((queue, deserved));
                }
                // What the built-in queue uses is not there to be shared.
                _ if !self[queue].is_shared() => amount -= self[queue].cell(pair).after.gross,
                _ if self.is_soft(queue, pair) => shares.push((queue, UNLIMITED)),
                (_, least, _) => {
                    takers.push(Taker { queue, weight: self[queue].spec.weight.max(1), least, wants: wants[&queue] })
                }
            }
        }
        let level = water_level(&takers, amount.max(0));
        let share = |taker: &Taker| level.map_or(UNLIMITED, |level| taker.at(level));
        shares.extend(takers.iter().map(|taker| (taker.queue, share(taker))));
        shares
    }

    /// The share as people would state it: no more than the queue wants.
    pub(super) fn present_share(&self, queue: QueueId, pair: FlavorResourceId) -> Option<Amount> {
        let cell = self[queue].cell(pair);
        let (deserved, guarantee, capability) = self.bounds(queue, pair);
        match self[queue].parent {
            _ if !self[queue].is_shared() || self.is_soft(queue, pair) => None,
            None => Some(self.capacity.get(self.resource(pair)).min(capability)),
            Some(_) => deserved.or(Some(cell.share.min(cell.demand()).clamp(guarantee, capability))),
        }
    }

    /// Its use in millionths of what it would get if all its siblings wanted everything.
    pub(super) fn share_of_entitlement(&self, queue: QueueId, parent: QueueId) -> Amount {
        let ratio = |&(pair, ref cell): &(FlavorResourceId, FlavorQuota)| {
            let used = cell.after.gross.saturating_mul(1_000_000);
            match self.bounds(queue, pair).0 {
                Some(deserved) => used / deserved.max(1),
                None if self.is_soft(queue, pair) || self.resource(pair) == PODS => 0,
                None => {
                    (used / self.supply(&self.capacity, pair).max(1)).saturating_mul(self[parent].weights)
                        / self[queue].spec.weight.max(1)
                }
            }
        };
        self[queue].cells.iter().map(ratio).max().unwrap_or(0).min(UNLIMITED)
    }
}

/// An amount for each unit of weight, as a fraction.
type Level = (Amount, Amount);

impl Taker {
    fn at(&self, (amount, weight): Level) -> Amount {
        (amount.saturating_mul(self.weight) / weight).max(self.least)
    }
}

/// The level at which the takers use up the amount, if they want more than that.
fn water_level(takers: &[Taker], amount: Amount) -> Option<Level> {
    if takers.iter().map(|taker| taker.wants).sum::<Amount>() <= amount {
        return None;
    }
    // A taker rises with the level from its guarantee until it has what it wants.
    let rising = takers.iter().filter(|taker| taker.least < taker.wants);
    let mut turns: Vec<_> =
        rising.flat_map(|taker| [(taker.least, taker.weight, 1), (taker.wants, taker.weight, -1)]).collect();
    turns.sort_unstable_by(|a, b| a.0.saturating_mul(b.1).cmp(&b.0.saturating_mul(a.1)));
    let mut left = amount - takers.iter().map(|taker| taker.least).sum::<Amount>();
    let mut weights = 0;
    for (at, weight, sign) in turns {
        if weights > 0 && left.saturating_mul(weight) <= at.saturating_mul(weights) {
            return Some((left.max(0), weights));
        }
        left += sign * at;
        weights += sign * weight;
    }
    Some((0, 1))
}
