//! What has to change before a gang that found no victims should look again.

use crate::engine::Engine;
use crate::engine::admit::Suit;
use crate::engine::amounts::Room;
use crate::engine::dials::SMALL_TREE;
use crate::engine::gates::{Gate, Gauge, Reading};
use crate::engine::offer::Variant;
use crate::engine::quota::{Books, QueueId, Sum};
use crate::engine::residents::{Resident, SeatId};
use crate::model::{Amount, IndexMap, Victims};

#[derive(Default)]
pub struct Lack {
    /// One of these must rise by so much.
    pub gauges: Vec<(Gauge, Amount)>,
    pub is_of_quota: bool,
}

/// Where a gang stands with other queues' gangs.
enum Reach {
    Open,
    /// It may take from none until one of these gates opens.
    Closed(Vec<Gate>),
}

impl Engine {
    pub(super) fn lack_of_quota(&self, suit: &Suit, variant: &Variant) -> Option<Lack> {
        let shortage = self.shortage(suit, &variant.total)?;
        Some(Lack { gauges: self.quota_gauges(suit.plea.queue, &shortage).collect(), is_of_quota: true })
    }

    /// What a gang of equal pods would lack if these seats were free too. A change on one of their nodes shows in
    /// the gauges of its queue.
    pub(super) fn lack_of_places(&mut self, variant: &Variant, seats: &[SeatId]) -> Option<Lack> {
        let class = &mut self.classes.all[variant.class];
        let (ask, batch) = (&class.ask, &class.ask.batches[0]);
        let (kind, filter) = (&ask.kinds[batch.kind], self.cluster.filter(&ask.kinds[batch.kind].shape.rules));
        let mut rooms = IndexMap::default();
        for Resident { seat, .. } in seats.iter().map(|&seat| &self.residents[seat]).filter(|own| own.lifts == 0) {
            if filter.allows(seat.node) {
                rooms
                    .entry(seat.node)
                    .or_insert_with(|| self.cluster[seat.node].free.clone())
                    .add(&seat.load.request, 1);
            }
        }
        let holds = |room: &Room| Amount::from(room.holds(&kind.load.request, batch.count));
        let on_those_now: Amount = rooms.keys().map(|&node| holds(&self.cluster[node].free)).sum();
        let wanted_elsewhere = Amount::from(ask.missing.total.max(1)) - rooms.values().map(holds).sum::<Amount>();
        class.filter = Some(filter);
        let places = Amount::from(class.places(&self.cluster));
        let gauge = match wanted_elsewhere - places {
            rise if rise + on_those_now <= 0 || places >= class.ask.missing.total.max(1).into() => return None,
            rise @ 1.. => (Gauge::Places(variant.class), rise),
            _ => (Gauge::Releases, 1),
        };
        Some(Lack { gauges: vec![gauge, (Gauge::Nodes, 1)], is_of_quota: false })
    }

    /// The same for any other gang that has no place as things are.
    pub(super) fn lack_of_room(&self, variant: &Variant) -> Lack {
        let (ask, mut needed) = (self.classes.ask(variant.class), Room::default());
        let batches = ask.batches.iter().filter(|_| !ask.has_surplus());
        batches.for_each(|batch| needed.add(&ask.kinds[batch.kind].load.request, batch.count.into()));
        let mut deficits = needed.iter().map(|(own, amount)| (Gauge::Free(own), amount - self.cluster.free.get(own)));
        Lack {
            gauges: vec![deficits.find(|(_, deficit)| *deficit > 0).unwrap_or((Gauge::Releases, 1))],
            is_of_quota: false,
        }
    }

    /// For a gang that would fit without all its candidates, when the rules let too few of them go.
    pub(super) fn lack_of_anything(&mut self, suit: &Suit, variant: &Variant, has_foreign: bool) -> Lack {
        let of_quota = self.lack_of_quota(suit, variant).unwrap_or_default().gauges;
        let root = self.quotas[suit.plea.queue].root;
        if self.quotas[root].size > SMALL_TREE && has_foreign {
            return Lack {
                gauges: vec![(Gauge::Queue(root, Reading::Borrowings), 1), (Gauge::Nodes, 1)],
                is_of_quota: false,
            };
        }
        let of_room = match self.classes.ask(variant.class).is_uniform() {
            true => self.lack_of_places(variant, &[]).unwrap_or_default(),
            false => self.lack_of_room(variant),
        };
        let gauges = of_quota.into_iter().chain(of_room.gauges);
        Lack { gauges: gauges.map(|(gauge, _)| (gauge, 1)).collect(), is_of_quota: false }
    }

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
        self.quotas.charge(queue, total, 1, Books::Both);
        let share = self.quotas.weighted_share(ancestor);
        self.quotas.charge(queue, total, -1, Books::Both);
        share
    }

    /// The gates that open when there may be new candidates.
    pub(super) fn prospects(&mut self, suit: &Suit, total: &Sum, has_own: bool, lack: &Lack) -> Vec<Gate> {
        let (queue, branch) = (suit.plea.queue, &self.quotas[suit.plea.queue]);
        let (policy, root) = (branch.spec.preemption, branch.root);
        let top = self.quotas.below_root(queue).last().unwrap_or(queue);
        let changes = |engine: &Engine, queue| engine.gate(Gauge::Queue(queue, Reading::Changes), 1);
        let mut reach = self.reach(suit, total);
        if let (Reach::Closed(gates), true) =
            (&mut reach, has_own && policy.reclaim != Victims::Never && root != queue && !self.quotas.is_fair(queue))
        {
            // Victims in its own queue may bring it within its share.
            match self.excess_without_own(suit, total) {
                Some((pair, excess)) => gates.push(self.gate(Gauge::Queue(queue, Reading::Slack(pair)), excess)),
                None => reach = Reach::Open,
            }
        }
        let mut gates = match reach {
            Reach::Closed(gates) => gates,
            Reach::Open => vec![self.gate(Gauge::Queue(root, Reading::Borrowings), 1), changes(self, top)],
        };
        if self.takers_of(suit.gang).len() > 1 {
            gates.push(changes(self, root));
        }
        if has_own && !self.may_preempt_at_all(suit, total) {
            gates.push(changes(self, top));
        }
        if policy.within != Victims::Never && !suit.rank.elastic {
            let highest = suit.rank.priority.0.saturating_sub((policy.within == Victims::LowerPriority).into());
            gates.push(self.gate(Gauge::Queue(queue, Reading::Prey(highest)), 1));
            if lack.gauges.iter().any(|(gauge, _)| *gauge == Gauge::Nodes) {
                gates.push(self.gate(Gauge::Queue(queue, Reading::Beside(highest)), 1));
            }
        }
        gates
    }
}
