//! At most one wake-up for each thing that waits.

use std::cmp::Reverse;
use std::hash::Hash;

use priority_queue::PriorityQueue;

use crate::model::Time;

/// Timers that are due together go off in the order of their keys.
pub struct Timers<K: Hash + Eq>(PriorityQueue<K, Reverse<(Time, K)>, foldhash::fast::RandomState>);

impl<K: Hash + Ord + Clone> Default for Timers<K> {
    fn default() -> Self {
        Timers(PriorityQueue::with_default_hasher())
    }
}

impl<K: Hash + Ord + Clone> Timers<K> {
    pub fn set(&mut self, key: K, at: Option<Time>) {
        match at {
            Some(at) => drop(self.0.push(key.clone(), Reverse((at, key)))),
            None => drop(self.0.remove(&key)),
        }
    }

    /// Leaves an earlier wake-up as it is.
    pub fn set_no_later_than(&mut self, key: K, at: Time) {
        self.0.push_increase(key.clone(), Reverse((at, key)));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn next(&self) -> Option<Time> {
        self.0.peek().map(|(_, Reverse((at, _)))| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        self.0.pop_if(|_, Reverse((at, _))| *at <= now).map(|(key, _)| key)
    }
}
