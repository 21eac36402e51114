//! What has to change before a gang that found no victims should look again.

use crate::engine::Engine;
use crate::engine::admit::Suit;
use crate::engine::gates::{Gate, Gauge, Reading};
use crate::engine::quota::{QueueId, Sum};
use crate::model::{Amount, Victims};

/// Gauges, of which one must rise by so much.
pub type Lack = Vec<(Gauge, Amount)>;

/// Where a gang stands with other queues' gangs.
enum Reach {
    Open,
    /// It may take from none until one of these gates opens.
    Closed(Vec<Gate>),
}

impl Engine {
    pub(super) fn reaches_other_queues(&mut self, suit: &Suit, total: &Sum) -> bool {
        matches!(self.reach(suit, total), Reach::Open)
    }

    fn reach(&mut self, suit: &Suit, total: &Sum) -> Reach {
        let (queue, root) = (suit.plea.queue, self.quotas[suit.plea.queue].root);
        let policy = self.quotas[queue].spec.preemption;
        if policy.reclaim == Victims::Never || root == queue {
            return Reach::Closed(Vec::new());
        }
        let lower = Amount::from(suit.rank.priority.0) - 1;
        if policy.reclaim == Victims::LowerPriority && self.read(Gauge::Queue(root, Reading::Weakness)) < -lower {
            return Reach::Closed(vec![(Gauge::Queue(root, Reading::Weakness), -lower)]);
        }
        let mut gates = Vec::new();
        for own in self.quotas.below_root(queue) {
            match self.quotas.would_borrow(own, total) {
                Some((pair, excess)) => gates.push(self.gate(Gauge::Queue(own, Reading::Slack(pair)), excess)),
                None if self.quotas.is_entitled(own, total) => return Reach::Open,
                None => {}
            }
        }
        if self.preempts_while_borrowing(suit) {
            let top = self.quotas.below_root(queue).last().unwrap_or(queue);
            let gate = match policy.while_borrowing {
                _ if self.quotas.is_fair(queue) => {
                    gates.push(self.gate(Gauge::Queue(queue, Reading::Changes), 1));
                    (Gauge::Queue(root, Reading::TopShare), self.share_with(top, queue, total) + 1)
                }
                highest => (Gauge::Queue(root, Reading::Weakness), -lower.min(highest.unwrap_or(0).into())),
            };
            if self.read(gate.0) >= gate.1 || self.quotas.is_fair(queue) && top != queue {
                return Reach::Open;
            }
            gates.push(gate);
        }
        Reach::Closed(gates)
    }

    /// The fair share that the queue or an ancestor of it would have if the queue paid the sum.
    pub(super) fn share_with(&mut self, ancestor: QueueId, queue: QueueId, total: &Sum) -> Amount {
        self.quotas.charge(queue, total, 1);
        let share = self.quotas.weighted_share(ancestor);
        self.quotas.charge(queue, total, -1);
        share
    }

    /// The gates that open when there may be new candidates.
    pub(super) fn prospects(&mut self, suit: &Suit, total: &Sum, has_own: bool) -> Vec<Gate> {
        let (queue, branch) = (suit.plea.queue, &self.quotas[suit.plea.queue]);
        let (policy, root) = (branch.spec.preemption, branch.root);
        let changes = |engine: &Engine, queue| engine.gate(Gauge::Queue(queue, Reading::Changes), 1);
        let may_settle = has_own && policy.reclaim != Victims::Never && root != queue && {
            let gangs = self.own_candidates(suit).flat_map(|(gang, _)| &self.tenants.all[gang].seats);
            let seats: Vec<_> = gangs.copied().collect();
            self.with_refunded(&seats, |engine| engine.quotas.is_entitled(queue, total))
        };
        let mut gates = match self.reach(suit, total) {
            Reach::Closed(gates) if !may_settle => gates,
            _ => return vec![changes(self, root)],
        };
        if policy.within != Victims::Never && !suit.rank.elastic {
            let highest = Amount::from(suit.rank.priority.0) - Amount::from(policy.within == Victims::LowerPriority);
            let weakness = Gauge::Queue(queue, Reading::Weakness);
            gates.push(if self.read(weakness) >= -highest { changes(self, queue) } else { (weakness, -highest) });
        }
        gates
    }
}
