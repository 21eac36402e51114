//! A bounded cache for values that can always be worked out again.

use std::hash::Hash;

use crate::model::HashMap;

pub struct Memo<K, V>(HashMap<K, V>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(HashMap::default())
    }
}

impl<K: Hash + Eq + Clone, V> Memo<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    /// Starts afresh when it holds `limit` entries, which real clusters are far from reaching.
    pub fn get_or_insert_with(&mut self, key: &K, limit: usize, make: impl FnOnce() -> V) -> &mut V {
        if self.0.len() >= limit && !self.0.contains_key(key) {
            self.0.clear();
        }
        self.0.entry(key.clone()).or_insert_with(make)
    }
}
