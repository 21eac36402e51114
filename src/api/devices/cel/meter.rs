//! The budget of one evaluation, in units of about 100 ns.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::Val;

use super::semver::Semver;

pub const LIMIT: u64 = 500_000;
/// Values are compared, cloned and dropped recursively.
const MAX_NESTING: u32 = 32;

/// Atomic only because the evaluator wants its functions to be `Sync`.
#[derive(Default)]
pub struct Meter(AtomicU64);

impl Meter {
    /// Call it before the work. No operator absorbs its error.
    pub fn charge(&self, cost: u64) -> Result<(), ExecutionError> {
        let total = self.0.load(Relaxed).saturating_add(cost);
        if total > LIMIT {
            return Err(ExecutionError::IterationBudgetExceeded { limit: LIMIT });
        }
        self.0.store(total, Relaxed);
        Ok(())
    }

    /// What was spent since the last call.
    pub fn take(&self) -> u64 {
        self.0.swap(0, Relaxed)
    }
}

pub fn text_weight(bytes: usize) -> u64 {
    1 + bytes as u64 / 32
}

/// The cost of copying or scanning a value.
pub fn weight(value: &dyn Val) -> u64 {
    weight_at(value, 0)
}

fn weight_at(value: &dyn Val, depth: u32) -> u64 {
    let inner = |value: &dyn Val| weight_at(value, depth + 1);
    if depth > MAX_NESTING {
        LIMIT
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        text_weight(text.inner().len())
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        text_weight(bytes.inner().len())
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        1 + list.inner().iter().map(|element| inner(&**element)).sum::<u64>()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        1 + map.inner().iter().map(|(key, value)| inner(key.inner()) + inner(&**value)).sum::<u64>()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        1 + optional.inner().map_or(0, inner)
    } else if let Some(version) = value.downcast_ref::<Semver>() {
        text_weight(version.size())
    } else if let (Some(keys), Some(table)) = (value.as_iterable(), value.as_indexer()) {
        let mut keys = keys.iter();
        let entries = std::iter::from_fn(|| keys.next());
        1 + entries.map(|key| inner(key) + table.get(key).map_or(0, |value| inner(&*value))).sum::<u64>()
    } else {
        1
    }
}
