//! One copy of each value that many pods share.

use std::hash::Hash;
use std::sync::Arc;

use crate::model::HashSet;

const RECENT: usize = 31;

pub struct Interner<T> {
    values: HashSet<Arc<T>>,
    /// By address, some of the values, which are then known without being hashed.
    recent: [Option<Arc<T>>; RECENT],
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner { values: HashSet::default(), recent: [const { None }; RECENT], sweep_at: 0 }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn intern(&mut self, value: &mut Arc<T>) {
        let place = |value: &Arc<T>| Arc::as_ptr(value).addr() % RECENT;
        if self.recent[place(value)].as_ref().is_some_and(|known| Arc::ptr_eq(known, value)) {
            return;
        }
        if let Some(shared) = self.values.get(value) {
            *value = shared.clone();
            self.recent[place(shared)] = Some(shared.clone());
            return;
        }
        // Sweeping each time the set has doubled costs a constant per value.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = 2 * self.values.len() + 64;
        }
        self.values.insert(value.clone());
    }
}
