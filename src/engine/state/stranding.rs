//! Accelerators that are free, but that no pod could use because their node has no CPU or memory left.

use super::amounts::scaled;
use super::free_index::narrow;
use super::{Amounts, CPU, MEMORY, NodeInfo};
use crate::model::Amount;

/// Thousandths of an accelerator.
const UNIT: Amount = 1000;

/// What the allocated pods that have accelerators take in all. The next such pod is expected to be like them.
#[derive(Clone, Copy, Default)]
pub struct TypicalRequest {
    accelerators: Amount,
    cpu: Amount,
    memory: Amount,
}

impl TypicalRequest {
    pub fn add(&mut self, request: &Amounts, count: i32) {
        if !request.accelerator_ids().is_empty() {
            let sums = [
                (&mut self.accelerators, request.accelerators()),
                (&mut self.cpu, request.get(CPU)),
                (&mut self.memory, request.get(MEMORY)),
            ];
            for (sum, amount) in sums {
                *sum = sum.saturating_add(scaled(amount, count.into()));
            }
        }
    }

    /// How many more accelerators, in thousandths, would be stranded if the node took `count` such pods.
    pub fn fragmentation(&self, node_info: &NodeInfo, request: &Amounts, count: u32) -> i64 {
        self.fragmentation_with(node_info, request, count, 0)
    }

    /// The same, if they also take so many thousandths of cards that their requests don't count.
    pub fn fragmentation_with(&self, node_info: &NodeInfo, request: &Amounts, count: u32, parts: i64) -> i64 {
        let mut appetite = *self;
        // With no pod to go by, an accelerator is taken to need its even share of the node.
        if appetite.accelerators <= 0 {
            appetite.add(&node_info.allocatable, 1);
        }
        if appetite.cpu == 0 && appetite.memory == 0 {
            return 0;
        }
        narrow(appetite.stranded(node_info, request, count.into(), parts) - appetite.stranded(node_info, request, 0, 0))
    }

    fn stranded(&self, node_info: &NodeInfo, request: &Amounts, count: Amount, parts: i64) -> Amount {
        let left =
            |resource| node_info.free.get(resource).saturating_sub(request.get(resource).saturating_mul(count)).max(0);
        let free = node_info
            .allocatable
            .accelerator_ids()
            .iter()
            .map(|&resource| left(resource))
            .sum::<Amount>()
            .saturating_mul(UNIT)
            .saturating_add(node_info.leftovers - Amount::from(parts))
            .max(0);
        let fed = |resource, eaten: Amount| match left(resource).saturating_mul(self.accelerators).saturating_mul(UNIT)
        {
            plenty if plenty >= free.saturating_mul(eaten) => free,
            scarce => scarce / eaten.max(1),
        };
        free - fed(CPU, self.cpu).min(fed(MEMORY, self.memory))
    }
}
