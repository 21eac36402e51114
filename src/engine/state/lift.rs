//! Pretending, for the length of a trial, that allocations are free.

use super::allocations::AllocationId;
use crate::engine::Engine;

impl Engine {
    /// Begins the pretence (`true`), or ends it. An allocation may be lifted twice.
    pub(in crate::engine) fn lift(&mut self, allocations: &[AllocationId], up: bool) {
        for &allocation in allocations {
            if self.lift_room(allocation, up) {
                let allocation = &self.allocations[allocation];
                let sign = if up { -1 } else { 1 };
                if let Some(charge) = &allocation.charge {
                    self.quotas.charge(charge.queue, &charge.sum, sign, allocation.usage_scope);
                }
            }
        }
    }

    /// The same for its room alone. It says whether that changed.
    pub(in crate::engine) fn lift_room(&mut self, allocation: AllocationId, up: bool) -> bool {
        let changes = self.allocations.count_lift(allocation, up);
        let allocation = &self.allocations[allocation];
        if changes {
            self.cluster.charge_lazily(allocation.node, &allocation.load, if up { -1 } else { 1 });
        }
        changes
    }

    pub(in crate::engine) fn with_lifted<T>(
        &mut self,
        allocations: &[AllocationId],
        trial: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.lift(allocations, true);
        let result = trial(self);
        self.lift(allocations, false);
        result
    }

    /// The same for their quota alone, which is cheaper. Allocations that are lifted already are left as they are.
    pub(in crate::engine) fn with_refunded<T>(
        &mut self,
        allocations: &[AllocationId],
        trial: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let charge = |engine: &mut Engine, sign| {
            for allocated in allocations
                .iter()
                .map(|&allocation| &engine.allocations[allocation])
                .filter(|allocation| allocation.lifts == 0)
            {
                if let Some(charge) = &allocated.charge {
                    engine.quotas.charge(charge.queue, &charge.sum, sign, allocated.usage_scope);
                }
            }
        };
        charge(self, -1);
        let result = trial(self);
        charge(self, 1);
        result
    }
}
