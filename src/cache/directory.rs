//! Finds an arena's entry by its key. The key is not kept twice, which would take a tenth of a large cluster's memory.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Default)]
pub struct Directory<Id> {
    /// With each key's hash, so that growing doesn't visit the arena.
    ids: HashTable<(u64, Id)>,
    hasher: RandomState,
}

impl<Id: Copy + Eq> Directory<Id> {
    pub fn find<'a, K: Hash + Eq + 'a>(&self, key: &K, key_of: impl Fn(Id) -> &'a K) -> Option<Id> {
        let hash = self.hasher.hash_one(key);
        self.ids.find(hash, |&(other_hash, id)| other_hash == hash && key_of(id) == key).map(|&(_, id)| id)
    }

    /// The key must be new.
    pub fn insert(&mut self, key: &impl Hash, id: Id) {
        let hash = self.hasher.hash_one(key);
        self.ids.insert_unique(hash, (hash, id), |&(entry_hash, _)| entry_hash);
    }

    pub fn remove(&mut self, key: &impl Hash, id: Id) {
        if let Ok(entry) = self.ids.find_entry(self.hasher.hash_one(key), |&(_, other)| other == id) {
            entry.remove();
        }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }
}
