//! The gangs that wait: those that have yet to start, and those that run and have pods without a node.

use std::cmp::Reverse;

use crate::cache::{Stage, charged_queue, gang_priority, queued_at};
use crate::messages::Reason;
use crate::scheduler::{Scheduler, WaitingGang};

pub struct Waiter {
    /// If it runs, its `pods` are those that wait.
    pub gang: WaitingGang,
    pub bound: u32,
    pub reason: Option<Reason>,
}

/// In the order of their ranks, and without reasons.
pub fn waiters(scheduler: &Scheduler) -> Vec<Waiter> {
    let cache = scheduler.cache();
    let running = cache.gangs().map(|(_, gang)| gang).filter(|gang| gang.tally[Stage::Bound] > 0 && gang.unbound() > 0);
    let running = running.map(|gang| {
        let queue = charged_queue(cache, gang);
        let waiting = WaitingGang {
            key: gang.key.clone(),
            priority: gang_priority(cache, gang),
            queue,
            created: queued_at(cache, gang),
            pods: gang.unbound(),
        };
        Waiter { gang: waiting, bound: gang.tally[Stage::Bound], reason: None }
    });
    let pending = scheduler.waiting_gangs().into_iter().map(|gang| Waiter { gang, bound: 0, reason: None });
    let mut waiters: Vec<Waiter> = running.chain(pending).collect();
    waiters.sort_by_key(|waiter| (Reverse(waiter.gang.priority), waiter.gang.created));
    waiters
}
