//! What the nodes cost, by the Node of the input that they are copies of.

use std::time::Duration;

use crate::model::{IndexMap, Name};
use crate::simulator::history::History;

#[derive(Default)]
pub struct Pool {
    pub name: Name,
    /// Those that are always there, and paid for also while they are down.
    pub reserved: usize,
    /// The most that it had at once.
    pub peak: usize,
    pub node_hours: f64,
    pub cost: Option<f64>,
}

/// When a pool gained or lost a node.
type Changes = Vec<(Duration, isize)>;

/// There are none unless some pool can grow, or has a price.
pub fn pools(history: &History<'_>) -> Vec<Pool> {
    let nodes = &history.scenario.nodes;
    if nodes.iter().all(|plan| plan.rent.is_none() && plan.price.is_none()) {
        return Vec::new();
    }
    let mut pools = IndexMap::<&Name, (Pool, Changes)>::default();
    let mut pay = |node: usize, from: Duration, until: Duration| {
        let (pool, changes) = pools.entry(&nodes[node].model).or_default();
        let hours = until.saturating_sub(from).as_secs_f64() / 3600.0;
        pool.node_hours += hours;
        pool.cost = nodes[node].price.map(|price| pool.cost.unwrap_or(0.0) + price * hours);
        changes.extend([(from, 1), (until, -1)].into_iter().filter(|_| from < until));
    };
    for (node, plan) in nodes.iter().enumerate() {
        pay(node, Duration::ZERO, if plan.rent.is_none() { history.judged_until() } else { Duration::ZERO });
    }
    for rental in &history.rentals {
        pay(rental.node, rental.ordered, rental.until.unwrap_or(history.end).min(history.end));
    }
    nodes.iter().filter(|plan| plan.rent.is_none()).for_each(|plan| pools[&plan.model].0.reserved += 1);
    let finish = |(name, (pool, mut changes)): (&Name, (Pool, Changes))| {
        changes.sort_unstable();
        let (_, peak) =
            changes.iter().fold((0, 0), |(now, peak), (_, change)| (now + change, isize::max(peak, now + change)));
        Pool { name: name.clone(), peak: peak.unsigned_abs(), ..pool }
    };
    pools.into_iter().map(finish).collect()
}
