//! A bounded cache for values that can always be worked out again.

use std::hash::Hash;
use std::sync::Arc;

use crate::model::HashMap;

/// So many entries that nothing uses are kept, in case their like comes again.
const SPARE: usize = 256;

#[derive(Clone)]
pub struct Memo<K, V> {
    entries: HashMap<K, V>,
    sweep_at: usize,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo { entries: HashMap::default(), sweep_at: SPARE }
    }
}

pub fn is_shared<T>(value: &Arc<T>) -> bool {
    Arc::strong_count(value) > 1
}

impl<K: Hash + Eq + Clone, V> Memo<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    /// Starts afresh when it holds `limit` entries, which real clusters are far from reaching.
    pub fn get_or_insert_with(&mut self, key: &K, limit: usize, make: impl FnOnce() -> V) -> &mut V {
        if self.entries.len() >= limit && !self.entries.contains_key(key) {
            self.entries.clear();
        }
        self.entries.entry(key.clone()).or_insert_with(make)
    }

    /// Forgets what pods have left behind. It looks only when the table has doubled, which costs a constant per entry.
    pub fn sweep(&mut self, is_used: impl Fn(&K, &V) -> bool) {
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|key, value| is_used(key, value));
            self.sweep_at = 2 * self.entries.len() + SPARE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_new_keys_leaves_only_what_is_in_use_and_a_few_more() {
        let mut memo = Memo::<usize, Arc<usize>>::default();
        let mut get = |key| {
            memo.sweep(|_, value| is_shared(value));
            memo.get_or_insert_with(&key, usize::MAX, || Arc::new(key)).clone()
        };
        let used: Vec<_> = (0..10).map(&mut get).collect();
        let left: Vec<_> = (10..10_000).map(|key| Arc::downgrade(&get(key))).collect();
        assert!(used.iter().all(|value| Arc::ptr_eq(value, &get(**value))));
        assert!(left.iter().filter(|value| value.upgrade().is_some()).count() <= SPARE + used.len());
    }
}
