//! The arithmetic of quota: what is used, what is left, and who borrows.

use super::{FlavorQuota, FlavorResourceId, QueueId, Quotas, Sum, UNLIMITED, UsageScope, Use};
use crate::model::{Amount, QuotaLine};

/// A pair of which a queue can't have enough now.
#[derive(Clone, Copy, Debug)]
pub struct Shortage {
    pub pair: FlavorResourceId,
    pub asked: Amount,
    /// It is negative where more is used than is allowed.
    pub left: Amount,
    /// The queue or the ancestor whose ceiling is in the way.
    pub at: QueueId,
    /// Whether that is so as things are, or once the preemptors have their room.
    pub now: bool,
}

impl Use {
    /// Gives the change in what the queue takes from its parent.
    fn add(&mut self, net: Amount, gross: Amount, reserved: Amount) -> Amount {
        let before = (self.net - reserved).max(0);
        (self.net, self.gross) = (self.net.saturating_add(net), self.gross.saturating_add(gross));
        (self.net - reserved).max(0) - before
    }
}

impl Quotas {
    /// Counts a sum against the queue so many times, or takes it off.
    pub fn charge(&mut self, queue: QueueId, sum: &Sum, times: Amount, usage_scope: UsageScope) {
        for (pair, amount) in sum.iter() {
            // A search for victims does little else, and a 128-bit product is slow.
            let change = match times {
                1 => amount,
                -1 => amount.saturating_neg(),
                _ => amount.saturating_mul(times),
            };
            let gross = [UsageScope::After, UsageScope::Now].map(|other| if usage_scope == other { 0 } else { change });
            let mut net = gross;
            let mut next = Some(queue);
            while let Some(queue_node) = next.map(|queue| &mut self.nodes[queue]) {
                let FlavorQuota { now, after, guaranteed: reserved, .. } = queue_node.cell_mut(pair);
                net = [now.add(net[0], gross[0], *reserved), after.add(net[1], gross[1], *reserved)];
                next = queue_node.parent;
            }
        }
    }

    /// How much more the queue may use, whose ceiling says so, and whether now or after preemptions.
    pub(super) fn available(
        &self,
        queue: QueueId,
        pair: FlavorResourceId,
        before_cuts: bool,
    ) -> (Amount, QueueId, bool) {
        let mut least = (Amount::MAX, queue, false);
        let mut reserves = [0; 2];
        for (ancestor, cell) in self.path(queue).map(|ancestor| (ancestor, self[ancestor].cell(pair))) {
            let (cut, cut_reserve) =
                if before_cuts { (cell.cut + cell.out_of_service, cell.cut_guarantee) } else { (0, 0) };
            for (reserve, (now, used)) in reserves.iter_mut().zip([(false, cell.after), (true, cell.now)]) {
                // What others have overdrawn doesn't touch a reserve.
                let headroom = cell.headroom(now) + cut;
                let left = if ancestor == queue { headroom } else { headroom.max(0) + *reserve };
                if left < least.0 {
                    least = (left, ancestor, now);
                }
                *reserve += (cell.guaranteed + cut_reserve - used.net).max(0);
            }
        }
        least
    }

    /// The most that the queue could use if nobody else used anything, and there were no hero.
    pub fn most(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        let mut least = UNLIMITED;
        let mut reserves = 0;
        for cell in self.path(queue).map(|ancestor| self[ancestor].cell(pair)) {
            least = least.min(cell.ceiling + cell.out_of_service + cell.cut + reserves);
            reserves += cell.guaranteed + cell.cut_guarantee;
        }
        least
    }

    pub fn shortages(&self, queue: QueueId, sum: &Sum) -> impl Iterator<Item = Shortage> {
        self.shortages_if(queue, sum, false)
    }

    pub fn can_pay(&self, queue: QueueId, sum: &Sum) -> bool {
        self.shortages(queue, sum).next().is_none()
    }

    /// Those that there would be if no hero had any quota.
    pub fn shortages_before_cuts(&self, queue: QueueId, sum: &Sum) -> impl Iterator<Item = Shortage> {
        self.shortages_if(queue, sum, self.cutters(queue).next().is_some())
    }

    /// The same shortage without what is only gathered, or is being left, if there still is one.
    pub fn lasting_shortage(&self, queue: QueueId, Shortage { pair, asked, .. }: Shortage) -> Option<Shortage> {
        let mut reserve = 0;
        let left_at = |at: QueueId| {
            let cell = self[at].cell(pair);
            let left = if at == queue { cell.headroom(false) } else { cell.headroom(false).max(0) + reserve };
            reserve += (cell.guaranteed - cell.after.net).max(0);
            Shortage { pair, asked, left, at, now: false }
        };
        self.path(queue).map(left_at).min_by_key(|shortage| shortage.left).filter(|shortage| asked > shortage.left)
    }

    /// How much more the queue may use.
    pub fn left(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        self.available(queue, pair, false).0
    }

    /// By how much the queue and its ancestors are above their ceilings in all, with the quota that is gathered.
    pub fn overdrawn(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        self.path(queue).map(|ancestor| (-self[ancestor].cell(pair).headroom(true)).max(0)).sum()
    }

    pub fn is_below(&self, queue: QueueId, ancestor: QueueId) -> bool {
        self.path(queue).any(|above| above == ancestor)
    }

    fn shortages_if(&self, queue: QueueId, sum: &Sum, before_cuts: bool) -> impl Iterator<Item = Shortage> {
        sum.iter().filter_map(move |(pair, asked)| {
            let (left, at, now) = self.available(queue, pair, before_cuts);
            (asked > left).then_some(Shortage { pair, asked, left, at, now })
        })
    }

    /// A pair of which the sum is more than the queue can ever have.
    pub fn beyond_reach(&self, queue: QueueId, sum: &Sum) -> Option<(FlavorResourceId, Amount)> {
        sum.iter().find(|&(pair, asked)| asked > self.most(queue, pair))
    }

    /// How many times the sum goes into what is left of the queue's share, and into what it can have now.
    pub fn affords(&self, queue: QueueId, sum: &Sum) -> (Amount, Amount) {
        let times = |left: &dyn Fn(FlavorResourceId) -> Amount| {
            sum.iter().map(|(pair, amount)| left(pair).max(0) / amount.max(1)).min().unwrap_or(UNLIMITED)
        };
        (times(&|pair| self.slack(queue, pair)), times(&|pair| self.available(queue, pair, false).0))
    }

    /// What is left of its share. It is negative while the queue borrows.
    pub fn slack(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        let cell = self[queue].cell(pair);
        cell.share - self[queue].used(cell.after)
    }

    /// A pair that the queue would borrow to pay the sum, and how much of it.
    pub fn would_borrow(&self, queue: QueueId, sum: &Sum) -> Option<(FlavorResourceId, Amount)> {
        sum.iter().map(|(pair, amount)| (pair, amount - self.slack(queue, pair))).find(|(_, excess)| *excess > 0)
    }

    /// Whether the sum is within the queue's share, which must be of at least one of its pairs.
    pub fn is_entitled(&self, queue: QueueId, sum: &Sum) -> bool {
        self.would_borrow(queue, sum).is_none() && sum.iter().any(|(pair, _)| !self.is_soft(queue, pair))
    }

    /// How many steps up the tree the nearest share is that holds the sum.
    pub fn height(&self, queue: QueueId, sum: &Sum) -> u8 {
        self.below_root(queue).take_while(|&ancestor| self.would_borrow(ancestor, sum).is_some()).take(255).count()
            as u8
    }

    /// The queue's weighted share, in millionths: under fair sharing, or of what a weight entitles it to.
    pub fn weighted_share(&self, queue: QueueId) -> Amount {
        let queue_node = &self[queue];
        let Some(parent) = queue_node.parent else { return 0 };
        if !queue_node.is_flavored() {
            return self.share_of_entitlement(queue, parent);
        }
        let ratio = |resource| {
            let is_of_resource = |pair: &FlavorResourceId| self.resource(*pair) == resource;
            let borrowed: Amount =
                queue_node.pairs().filter(is_of_resource).map(|pair| (-self.slack(queue, pair)).max(0)).sum();
            let lendable: Amount =
                self[queue_node.root].pairs().filter(is_of_resource).map(|pair| self.most(parent, pair)).sum();
            (borrowed.saturating_mul(1_000_000) / lendable.max(1)).max(1)
        };
        match queue_node
            .pairs()
            .filter(|&pair| self.slack(queue, pair) < 0)
            .map(|pair| ratio(self.resource(pair)))
            .max()
        {
            None => 0,
            Some(_) if queue_node.spec.weight == 0 => UNLIMITED,
            Some(ratio) => (ratio.saturating_mul(1000) / queue_node.spec.weight).clamp(1, UNLIMITED),
        }
    }

    /// The pairs that the queue has quota of or uses.
    pub fn lines(&self, queue: QueueId) -> Vec<QuotaLine> {
        let queue_node = &self[queue];
        let line = |&(pair, ref cell): &(FlavorResourceId, FlavorQuota)| {
            let (flavor, resource) = self.names(pair);
            // An inner queue's ceiling leaves out its descendants' reserves, which they can use on top of it.
            let below = self.withheld_below(queue, pair);
            let limit = Some(self.most(queue, pair) + below).filter(|most| *most < UNLIMITED / 2);
            let nominal = if queue_node.is_flavored() {
                Some(cell.share + below + if queue_node.children.is_empty() { 0 } else { cell.cut })
            } else {
                self.present_share(queue, pair)
            };
            let borrowed = queue_node.parent.map_or(0, |_| (queue_node.used(cell.now) - cell.share).max(0));
            QuotaLine { flavor, resource, nominal, limit, used: cell.now.gross, borrowed }
        };
        let matters =
            |line: &QuotaLine| line.used > 0 || line.limit.is_some() || line.nominal.is_some_and(|amount| amount > 0);
        queue_node.cells.iter().map(line).filter(matters).collect()
    }
}
