//! What has to change before a gang that found no victims should look again.

use crate::engine::Engine;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::conditions::{QueueSignal, RequeueCondition, RequeueSignal};
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::queue::signals::SMALL_TREE;
use crate::engine::state::allocations::AllocationId;
use crate::engine::state::amounts::Room;
use crate::engine::state::quota::{QueueId, Sum, UsageScope};
use crate::model::{Amount, IndexMap, Victims};

#[derive(Default)]
pub struct Lack {
    /// One of these must rise by so much.
    pub signals: Vec<(RequeueSignal, Amount)>,
    pub is_of_quota: bool,
}

/// Where a gang stands with other queues' gangs.
enum Reach {
    Open,
    /// It may take from none until one of these requeue conditions is met.
    Closed(Vec<RequeueCondition>),
}

impl Engine {
    pub(super) fn lack_of_quota(&self, preemptor: &AttemptContext, assignment: &FlavorAssignment) -> Option<Lack> {
        let shortage = self.shortage(preemptor, &assignment.total)?;
        Some(Lack { signals: self.quota_signals(preemptor.key.queue, &shortage).collect(), is_of_quota: true })
    }

    /// What a gang of equal pods would lack if these allocations were free too. A change on one of their nodes shows in
    /// the signals of its queue.
    pub(super) fn lack_of_places(
        &mut self,
        assignment: &FlavorAssignment,
        allocations: &[AllocationId],
    ) -> Option<Lack> {
        let class = &mut self.pod_sets_table.all[assignment.sets_id];
        let pod_sets = &class.pod_sets;
        let batch = &class.pod_sets.batches[0];
        let pod_set = &pod_sets.sets[batch.pod_set];
        let filter = self.cluster.filter(&pod_sets.sets[batch.pod_set].shape.rules);
        let mut rooms = IndexMap::default();
        for allocation in allocations
            .iter()
            .map(|&allocation| &self.allocations[allocation])
            .filter(|allocation| allocation.removals == 0)
        {
            if filter.allows(allocation.node) {
                rooms
                    .entry(allocation.node)
                    .or_insert_with(|| self.cluster[allocation.node].free.clone())
                    .add(&allocation.load.request, 1);
            }
        }
        let holds = |room: &Room| Amount::from(room.holds(&pod_set.load.request, batch.count));
        let on_those_now: Amount = rooms.keys().map(|&node| holds(&self.cluster[node].free)).sum();
        let wanted_elsewhere = Amount::from(pod_sets.missing.total.max(1)) - rooms.values().map(holds).sum::<Amount>();
        class.filter = Some(filter);
        let places = Amount::from(class.places(&self.cluster));
        let signal = match wanted_elsewhere - places {
            rise if rise + on_those_now <= 0 || places >= class.pod_sets.missing.total.max(1).into() => return None,
            rise @ 1.. => (RequeueSignal::Places(assignment.sets_id), rise),
            _ => (RequeueSignal::Releases, 1),
        };
        Some(Lack { signals: vec![signal, (RequeueSignal::Nodes, 1)], is_of_quota: false })
    }

    /// The same for any other gang that has no place as things are.
    pub(super) fn lack_of_room(&self, assignment: &FlavorAssignment) -> Lack {
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id);
        let mut needed = Room::default();
        let batches = pod_sets.batches.iter().filter(|_| !pod_sets.has_surplus());
        for batch in batches {
            needed.add(&pod_sets.sets[batch.pod_set].load.request, batch.count.into());
        }
        let mut deficits = needed
            .iter()
            .map(|(resource, amount)| (RequeueSignal::Free(resource), amount - self.cluster.free.get(resource)));
        Lack {
            signals: vec![deficits.find(|(_, deficit)| *deficit > 0).unwrap_or((RequeueSignal::Releases, 1))],
            is_of_quota: false,
        }
    }

    /// For a gang that would fit without all its candidates, when the rules let too few of them go.
    pub(super) fn lack_of_anything(
        &mut self,
        preemptor: &AttemptContext,
        assignment: &FlavorAssignment,
        has_foreign: bool,
    ) -> Lack {
        let of_quota = self.lack_of_quota(preemptor, assignment).unwrap_or_default().signals;
        let root = self.quotas[preemptor.key.queue].root;
        if self.quotas[root].size > SMALL_TREE && has_foreign {
            return Lack {
                signals: vec![(RequeueSignal::Queue(root, QueueSignal::Borrowings), 1), (RequeueSignal::Nodes, 1)],
                is_of_quota: false,
            };
        }
        let of_room = if self.pod_sets_table.pod_sets(assignment.sets_id).is_uniform() {
            self.lack_of_places(assignment, &[]).unwrap_or_default()
        } else {
            self.lack_of_room(assignment)
        };
        let signals = of_quota.into_iter().chain(of_room.signals);
        Lack { signals: signals.map(|(signal, _)| (signal, 1)).collect(), is_of_quota: false }
    }

    pub(super) fn reaches_other_queues(&mut self, preemptor: &AttemptContext, total: &Sum) -> bool {
        matches!(self.reach(preemptor, total), Reach::Open)
    }

    fn reach(&mut self, preemptor: &AttemptContext, total: &Sum) -> Reach {
        let queue = preemptor.key.queue;
        let root = self.quotas[preemptor.key.queue].root;
        let policy = self.quotas[queue].spec.preemption;
        if policy.reclaim == Victims::Never || root == queue {
            return Reach::Closed(Vec::new());
        }
        let lower = Amount::from(preemptor.rank.priority.0) - 1;
        if policy.reclaim == Victims::LowerPriority
            && self.read(RequeueSignal::Queue(root, QueueSignal::Weakness)) < -lower
        {
            return Reach::Closed(vec![(RequeueSignal::Queue(root, QueueSignal::Weakness), -lower)]);
        }
        let mut conditions = Vec::new();
        for ancestor in self.quotas.below_root(queue) {
            match self.quotas.would_borrow(ancestor, total) {
                Some((pair, excess)) => conditions
                    .push(self.requeue_condition(RequeueSignal::Queue(ancestor, QueueSignal::Slack(pair)), excess)),
                None if self.quotas.is_entitled(ancestor, total) => return Reach::Open,
                None => {}
            }
        }
        if self.preempts_while_borrowing(preemptor) {
            let top = self.quotas.below_root(queue).last().unwrap_or(queue);
            let condition = match policy.while_borrowing {
                _ if self.quotas.is_fair(queue) => {
                    conditions.push(self.requeue_condition(RequeueSignal::Queue(queue, QueueSignal::Changes), 1));
                    (RequeueSignal::Queue(root, QueueSignal::TopShare), self.share_with(top, queue, total) + 1)
                }
                highest => (RequeueSignal::Queue(root, QueueSignal::Weakness), -lower.min(highest.unwrap_or(0).into())),
            };
            if self.read(condition.0) >= condition.1 || self.quotas.is_fair(queue) && top != queue {
                return Reach::Open;
            }
            conditions.push(condition);
        }
        Reach::Closed(conditions)
    }

    /// The fair share that the queue or an ancestor of it would have if the queue paid the sum.
    pub(super) fn share_with(&mut self, ancestor: QueueId, queue: QueueId, total: &Sum) -> Amount {
        self.begin().charge(queue, total, UsageScope::Both).quotas.weighted_share(ancestor)
    }

    /// The requeue conditions that are met when there may be new candidates.
    pub(super) fn conditions_for_victims(
        &mut self,
        preemptor: &AttemptContext,
        total: &Sum,
        has_own: bool,
        lack: &Lack,
    ) -> Vec<RequeueCondition> {
        let queue = preemptor.key.queue;
        let queue_node = &self.quotas[preemptor.key.queue];
        let policy = queue_node.spec.preemption;
        let root = queue_node.root;
        let top = self.quotas.below_root(queue).last().unwrap_or(queue);
        let changes =
            |engine: &Engine, queue| engine.requeue_condition(RequeueSignal::Queue(queue, QueueSignal::Changes), 1);
        let mut reach = self.reach(preemptor, total);
        if let (Reach::Closed(conditions), true) =
            (&mut reach, has_own && policy.reclaim != Victims::Never && root != queue && !self.quotas.is_fair(queue))
        {
            // Victims in its own queue may bring it within its share.
            match self.excess_without_own(preemptor, total) {
                Some((pair, excess)) => conditions
                    .push(self.requeue_condition(RequeueSignal::Queue(queue, QueueSignal::Slack(pair)), excess)),
                None => reach = Reach::Open,
            }
        }
        let mut conditions = match reach {
            Reach::Closed(conditions) => conditions,
            Reach::Open => {
                vec![self.requeue_condition(RequeueSignal::Queue(root, QueueSignal::Borrowings), 1), changes(self, top)]
            }
        };
        if self.takers_of(preemptor.gang).len() > 1 {
            conditions.push(changes(self, root));
        }
        if has_own && !self.may_preempt_at_all(preemptor, total) {
            conditions.push(changes(self, top));
        }
        if policy.within != Victims::Never && !preemptor.rank.elastic {
            let highest = preemptor.rank.priority.0.saturating_sub((policy.within == Victims::LowerPriority).into());
            conditions.push(self.requeue_condition(RequeueSignal::Queue(queue, QueueSignal::Candidates(highest)), 1));
            if lack.signals.iter().any(|(signal, _)| *signal == RequeueSignal::Nodes) {
                conditions.push(self.requeue_condition(RequeueSignal::Queue(queue, QueueSignal::Beside(highest)), 1));
            }
        }
        conditions
    }
}
