//! What refused gangs wait for. A requeue condition is met when a signal reaches a mark. Its gangs are then tried in
//! order, until it no longer is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use priority_queue::PriorityQueue;

use super::{OrderKey, PodSetsId};
use crate::engine::state::{FlavorResourceId, QueueId, ResourceId};
use crate::model::{Amount, GangId, Time};

/// A number that has to rise before a gang is worth another trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RequeueSignal {
    Always,
    /// The time, in milliseconds.
    Clock,
    /// One while the pod sets are not known to have no place.
    Room(PodSetsId),
    /// Counts the times that room was freed, nodes changed, or a pod overstayed.
    Releases,
    /// Counts the times that room was freed on a node where it is gathered, or other room was gathered.
    HeldRoom,
    /// Counts changes to the nodes themselves.
    Nodes,
    /// What is free on all nodes.
    Free(ResourceId),
    /// How many of these pods, which are all alike, have a place.
    Places(PodSetsId),
    /// The same with the room that is gathered for starving gangs.
    PlacesWithHeld(PodSetsId),
    /// One when none of the pods that the gang's nomination counts on is still leaving.
    Vacated(GangId),
    Queue(QueueId, QueueSignal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueSignal {
    /// Counts what has happened in it and below it.
    Changes,
    /// In a root, rises with what happens in and around the queues that borrow.
    Borrowings,
    /// Rises when a gang of at most this priority has new allocations or terms.
    Candidates(i32),
    /// Rises when room is freed on a node of such a gang, which makes its eviction worth more.
    Beside(i32),
    /// The lowest priority that runs in it, negated.
    Weakness,
    /// The highest fair share among its children.
    TopShare,
    /// What its ceiling leaves, now or after preemptions, whichever is less.
    Headroom(FlavorResourceId),
    /// What its ceiling leaves after preemptions. Quota that is being gathered doesn't lower it.
    LastingHeadroom(FlavorResourceId),
    /// What its share leaves.
    Slack(FlavorResourceId),
}

impl QueueSignal {
    pub fn of(self, queue: QueueId) -> RequeueSignal {
        RequeueSignal::Queue(queue, self)
    }
}

pub type RequeueCondition = (RequeueSignal, Amount);

/// For gangs that have not been refused.
pub const OPEN: RequeueCondition = (RequeueSignal::Always, 0);

pub fn at_time(time: Time) -> RequeueCondition {
    (RequeueSignal::Clock, time.0.into())
}

impl RequeueSignal {
    /// Whether room that is gathered for a gang hides a rise of it.
    pub fn is_about_room(self) -> bool {
        matches!(self, RequeueSignal::Room(_) | RequeueSignal::Free(_) | RequeueSignal::Places(_))
    }
}

#[derive(Clone, Default)]
pub struct RequeueConditions {
    waiters: BTreeMap<RequeueCondition, BTreeSet<OrderKey>>,
    /// All requeue conditions that are met, and some that are not, by their first waiter.
    maybe_ready: PriorityQueue<RequeueCondition, Reverse<OrderKey>, foldhash::fast::RandomState>,
}

impl RequeueConditions {
    pub fn add(&mut self, condition: RequeueCondition, order_key: OrderKey) {
        let waiters = self.waiters.entry(condition).or_default();
        waiters.insert(order_key);
        if let Some(first) = waiters.first() {
            _ = self.maybe_ready.push(condition, Reverse(first.clone()));
        }
    }

    pub fn remove(&mut self, condition: RequeueCondition, order_key: &OrderKey) {
        let Some(waiters) = self.waiters.get_mut(&condition) else { return };
        waiters.remove(order_key);
        match waiters.first() {
            Some(first) => drop(self.maybe_ready.change_priority(&condition, Reverse(first.clone()))),
            None => drop((self.waiters.remove(&condition), self.maybe_ready.remove(&condition))),
        }
    }

    pub fn has_waiters(&self, condition: RequeueCondition) -> bool {
        self.waiters.contains_key(&condition)
    }

    pub fn has_any(&self, signal: RequeueSignal) -> bool {
        self.waiters.range((signal, Amount::MIN)..=(signal, Amount::MAX)).next().is_some()
    }

    /// The first time after `now` that a gang waits for.
    pub fn next_time(&self, now: Time) -> Option<Time> {
        let later = (Excluded(at_time(now)), Excluded((RequeueSignal::Clock, Amount::MAX)));
        self.waiters.range(later).next().map(|((_, mark), _)| Time(*mark as i64))
    }

    /// Looks for conditions that are met, among the signals from `first` on, for as long as they `may_have_risen`.
    pub fn recheck(
        &mut self,
        first: RequeueSignal,
        may_have_risen: impl Fn(RequeueSignal) -> bool,
        read: impl Fn(RequeueSignal) -> Amount,
    ) {
        let mut conditions = self.waiters.range((first, Amount::MIN)..).peekable();
        let mut last = None::<RequeueCondition>;
        while let Some((&condition @ (signal, mark), waiters)) = conditions.next()
            && may_have_risen(signal)
        {
            let reading =
                last.filter(|(other, _)| *other == signal).map_or_else(|| read(signal), |(_, reading)| reading);
            last = Some((signal, reading));
            if mark <= reading {
                if let Some(first) = waiters.first() {
                    _ = self.maybe_ready.push(condition, Reverse(first.clone()));
                }
            } else if conditions.peek().is_some_and(|((next, _), _)| *next == signal) {
                conditions = self.waiters.range((Excluded((signal, Amount::MAX)), Unbounded)).peekable();
            }
        }
    }

    /// The first waiter whose requeue condition is met.
    pub fn first(&mut self, read: impl Fn(RequeueSignal) -> Amount) -> Option<&OrderKey> {
        while self.maybe_ready.pop_if(|&mut (signal, mark), _| read(signal) < mark).is_some() {}
        self.maybe_ready.peek().map(|(_, Reverse(order_key))| order_key)
    }
}
