//! What holds whenever no transaction or proposal is open. Debug builds check it before each step.

use super::{Room, State, Sum, UsageScope};
use crate::model::{Amount, HashMap};

/// The check is a pass over everything, which would make the tests on large clusters slow.
const MOST_CHECKED: usize = 200;

pub fn check_invariants(state: &State) {
    if !cfg!(debug_assertions) || state.cluster.slots() + state.allocations.len() > MOST_CHECKED {
        return;
    }
    let mut reserved = HashMap::<_, Room>::default();
    let mut charged = Sum::default();
    for (_, reservation) in state.reservations.iter() {
        for (&node, room) in &reservation.rooms {
            reserved.entry(node).or_default().add_room(room, 1);
        }
        if let Some((_, sum)) = &reservation.quota {
            charged.add(sum, 1);
        }
    }
    for (_, allocation) in state.allocations.iter() {
        assert_eq!(allocation.removals, 0, "a transaction has left an allocation removed");
        if let Some(charge) = allocation.charge.as_ref().filter(|_| allocation.usage_scope != UsageScope::After) {
            charged.add(&charge.sum, 1);
        }
    }
    let broken_cards = state.cluster.broken_cards().collect::<Vec<_>>();
    for (node, _) in state.cluster.nodes() {
        let mut rest = state.cluster[node].free.clone();
        broken_cards.iter().filter(|(on, _)| *on == node).for_each(|&(_, resource)| rest.add_one(resource, 1));
        rest.add(&state.cluster[node].allocatable, -1);
        rest.add_room(&reserved.remove(&node).unwrap_or_default(), 1);
        for &allocation in state.allocations.allocations_on(node) {
            rest.add(&state.allocations[allocation].load.request, 1);
        }
        let name = &state.cluster[node].name;
        assert!(rest.iter().all(|(_, amount)| amount == 0), "the room on node {name} is off by {rest:?}");
    }
    for (pair, amount) in charged.iter() {
        let roots = state.quotas.ids().filter(|&queue| state.quotas[queue].parent.is_none());
        let used: Amount = roots.map(|root| state.quotas[root].cell(pair).now.gross).sum();
        assert_eq!(used, amount, "the queues' use of {:?} is off", state.quotas.names(pair));
    }
}
