//! Where refused gangs sleep. A gate opens when a gauge reaches a mark, and lets sleepers through in the order of their
//! turns for as long as it stays open. So room for one gang costs one trial, however many wait for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use priority_queue::PriorityQueue;

use super::amounts::ResourceId;
use super::classes::ClassId;
use super::line::Turn;
use super::quota::{PairId, QueueId};
use crate::model::{Amount, GangId};

/// A number that has to rise before a gang is worth another trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gauge {
    Always,
    /// One while the class is not known to have no place.
    Room(ClassId),
    /// Counts the times that room was freed, nodes changed, or a pod overstayed.
    Releases,
    /// Counts changes to the nodes themselves.
    Nodes,
    /// What is free on all nodes.
    Free(ResourceId),
    /// How many pods of a class whose pods are all alike have a place.
    Places(ClassId),
    /// One when none of the pods that the gang's pledge counts on is still leaving.
    Vacated(GangId),
    Queue(QueueId, Reading),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reading {
    /// Counts what has happened in it and below it.
    Changes,
    /// In a root, rises with what happens in and around the queues that borrow, or in a large tree any queue.
    Borrowings,
    /// Rises when a gang of at most this priority has new seats or terms.
    Prey(i32),
    /// Rises when room is freed on a node of such a gang, which makes its eviction worth more.
    Beside(i32),
    /// The lowest priority that runs in it, negated.
    Weakness,
    /// The highest fair share among its children.
    TopShare,
    /// What its ceiling leaves, in the book in which that is less.
    Headroom(PairId),
    /// What its share leaves.
    Slack(PairId),
}

pub type Gate = (Gauge, Amount);

/// For gangs that have not been refused.
pub const OPEN: Gate = (Gauge::Always, 0);

#[derive(Clone, Default)]
pub struct Gates {
    sleepers: BTreeMap<Gate, BTreeSet<Turn>>,
    /// All gates that are open, and some that are not, by their first sleeper.
    ajar: PriorityQueue<Gate, Reverse<Turn>, foldhash::fast::RandomState>,
}

impl Gates {
    pub fn add(&mut self, gate: Gate, turn: Turn) {
        let sleepers = self.sleepers.entry(gate).or_default();
        sleepers.insert(turn);
        sleepers.first().into_iter().for_each(|first| _ = self.ajar.push(gate, Reverse(first.clone())));
    }

    pub fn remove(&mut self, gate: Gate, turn: &Turn) {
        let Some(sleepers) = self.sleepers.get_mut(&gate) else { return };
        sleepers.remove(turn);
        match sleepers.first() {
            Some(first) => drop(self.ajar.change_priority(&gate, Reverse(first.clone()))),
            None => drop((self.sleepers.remove(&gate), self.ajar.remove(&gate))),
        }
    }

    pub fn has_sleepers(&self, gate: Gate) -> bool {
        self.sleepers.contains_key(&gate)
    }

    pub fn has_any(&self, gauge: Gauge) -> bool {
        self.sleepers.range((gauge, Amount::MIN)..=(gauge, Amount::MAX)).next().is_some()
    }

    /// Looks for open gates among the gauges from `first` on, for as long as they `may_have_risen`.
    pub fn stir(&mut self, first: Gauge, may_have_risen: impl Fn(Gauge) -> bool, read: impl Fn(Gauge) -> Amount) {
        let (mut gates, mut last) = (self.sleepers.range((first, Amount::MIN)..).peekable(), None::<Gate>);
        while let Some((&gate @ (gauge, mark), sleepers)) = gates.next()
            && may_have_risen(gauge)
        {
            let reading = last.filter(|(own, _)| *own == gauge).map_or_else(|| read(gauge), |(_, reading)| reading);
            last = Some((gauge, reading));
            if mark <= reading {
                sleepers.first().into_iter().for_each(|first| _ = self.ajar.push(gate, Reverse(first.clone())));
            } else if gates.peek().is_some_and(|((next, _), _)| *next == gauge) {
                gates = self.sleepers.range((Excluded((gauge, Amount::MAX)), Unbounded)).peekable();
            }
        }
    }

    /// The first sleeper at any open gate.
    pub fn first(&mut self, read: impl Fn(Gauge) -> Amount) -> Option<&Turn> {
        while self.ajar.pop_if(|&mut (gauge, mark), _| read(gauge) < mark).is_some() {}
        self.ajar.peek().map(|(_, Reverse(turn))| turn)
    }
}
