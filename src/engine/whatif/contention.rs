//! Whether a running gang has what others lack, or more than its queue may have.

use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::allocations::Allocation;
use crate::engine::state::quota::QueueId;
use crate::engine::{Effort, Engine};
use crate::model::{Amount, GangId, PodId};

impl Engine {
    /// The first of these gangs that has room or quota which another waits for, beyond what is already coming free.
    /// Ask when all that can start has.
    pub fn first_in_the_way(&mut self, gangs: &[GangId]) -> Option<GangId> {
        let is_leaving = |allocation: &Allocation| allocation.leaves_by.is_some_and(|time| time > self.now);
        let leaving: Vec<_> = self
            .allocations
            .iter()
            .filter(|(_, allocation)| is_leaving(allocation))
            .map(|(allocation, _)| allocation)
            .collect();
        let mut tx = self.begin();
        tx.remove(&leaving);
        gangs.iter().copied().find(|&gang| tx.is_in_the_way(gang))
    }

    fn is_in_the_way(&mut self, gang: GangId) -> bool {
        let is_unserved = |first| first != gang && !self.awaits_victims(first);
        let classes = self.scheduling_queue.classes.values().filter(|class| class.first().is_some_and(is_unserved));
        let offers: Vec<_> = classes.map(|class| (class.key.queue, class.assignments.clone())).collect();
        offers.iter().any(|(queue, assignments)| {
            assignments.least().any(|assignment| {
                self.has_what_is_lacking(gang, *queue, assignment)
                    && self.rules_out(*queue, assignment).is_none()
                    && !self.fits_now(*queue, assignment)
            })
        })
    }

    fn fits_now(&mut self, queue: QueueId, assignment: &FlavorAssignment) -> bool {
        let has_quota = self.quotas.shortages(queue, &assignment.total).next().is_none();
        has_quota && self.solve(assignment, &mut Effort::default()).map(|proposal| self.revoke(proposal)).is_ok()
    }

    fn has_what_is_lacking(&self, gang: GangId, queue: QueueId, assignment: &FlavorAssignment) -> bool {
        let mut allocations = self
            .admitted_gangs
            .get(gang)
            .into_iter()
            .flat_map(|admitted_gang| &admitted_gang.allocations)
            .map(|&allocation| &self.allocations[allocation]);
        let shortages: Vec<_> = self.quotas.shortages(queue, &assignment.total).collect();
        if !shortages.is_empty() {
            return allocations.filter_map(|allocation| allocation.charge.as_ref()).any(|charge| {
                let counts_at = |ancestor| self.quotas.path(charge.queue).any(|above| above == ancestor);
                shortages.iter().any(|shortage| charge.sum.get(shortage.pair) > 0 && counts_at(shortage.at))
            });
        }
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id);
        allocations.any(|allocation| {
            let node_info = &self.cluster[allocation.node];
            pod_sets.batches.iter().any(|batch| {
                let pod_set = &pod_sets.sets[batch.pod_set];
                let is_taken = |(resource, each): (_, Amount)| {
                    allocation.load.request.get(resource) > 0
                        && node_info.free.get(resource) < each.saturating_mul(batch.count.into())
                };
                node_info.node.as_ref().is_some_and(|node| pod_set.shape.rules.obstacle(node).is_none())
                    && pod_set.load.request.iter().any(is_taken)
            })
        })
    }

    /// By how much the pod's queue is above its limit of the resource. Quota that is only being saved up doesn't count.
    pub fn excess_over_quota(&mut self, pod: PodId, resource: &str) -> Option<Amount> {
        let allocation = self.allocations.allocation_of(pod)?;
        let charge = self.allocations[allocation].charge.clone().filter(|charge| charge.waived.is_empty())?;
        let mut tx = self.begin();
        tx.open(&tx.reservations.owners());
        tx.refund(&[allocation]);
        let mut shortages = tx.quotas.shortages(charge.queue, &charge.sum);
        let shortage = shortages.find(|shortage| tx.quotas.names(shortage.pair).1 == resource)?;
        Some(shortage.asked - shortage.left)
    }
}
