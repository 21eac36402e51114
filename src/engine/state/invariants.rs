//! What holds whenever no transaction or proposal is open. Debug builds check it before each step.

use super::amounts::Room;
use super::quota::{Sum, UsageScope};
use crate::engine::Engine;
use crate::model::{Amount, HashMap};

/// The check is a pass over everything, which would make the tests on large clusters slow.
const MOST_CHECKED: usize = 200;

impl Engine {
    pub(in crate::engine) fn check_invariants(&self) {
        if !cfg!(debug_assertions) || self.cluster.slots() + self.allocations.len() > MOST_CHECKED {
            return;
        }
        let mut reserved = HashMap::<_, Room>::default();
        let mut charged = Sum::default();
        for (_, reservation) in self.reservations.iter() {
            for (&node, room) in &reservation.rooms {
                reserved.entry(node).or_default().add_room(room, 1);
            }
            if let Some((_, sum)) = &reservation.quota {
                charged.add(sum, 1);
            }
        }
        for (_, allocation) in self.allocations.iter() {
            assert_eq!(allocation.removals, 0, "a transaction has left an allocation removed");
            if let Some(charge) = allocation.charge.as_ref().filter(|_| allocation.usage_scope != UsageScope::After) {
                charged.add(&charge.sum, 1);
            }
        }
        for (node, _) in self.cluster.nodes() {
            let mut rest = self.cluster[node].free.clone();
            rest.add(&self.cluster[node].allocatable, -1);
            rest.add_room(&reserved.remove(&node).unwrap_or_default(), 1);
            for &allocation in self.allocations.allocations_on(node) {
                rest.add(&self.allocations[allocation].load.request, 1);
            }
            let name = &self.cluster[node].name;
            assert!(rest.iter().all(|(_, amount)| amount == 0), "the room on node {name} is off by {rest:?}");
        }
        for (pair, amount) in charged.iter() {
            let roots = self.quotas.ids().filter(|&queue| self.quotas[queue].parent.is_none());
            let used: Amount = roots.map(|root| self.quotas[root].cell(pair).now.gross).sum();
            assert_eq!(used, amount, "the queues' use of {:?} is off", self.quotas.names(pair));
        }
    }
}
