//! What runs, read from the API server, and whether a gang would fit beside it.

use tutti::api::{Kind, parse_time};
use tutti::model::Time;

use super::spec::{Gang, Setup, index_of};
use crate::api_server::{ApiServer, has_ended, holds, is_terminating, name, text};

/// A pod that has room, and is not shutting down.
#[derive(Clone, Debug)]
pub struct Seat {
    pub pod: String,
    pub gang: usize,
    pub node: usize,
    pub since: Time,
}

#[derive(Clone)]
pub struct Cluster<'a> {
    pub setup: &'a Setup,
    pub seats: Vec<Seat>,
    /// GPUs, by node.
    pub free: Vec<i64>,
    /// GPUs, by queue.
    pub used: Vec<i64>,
}

impl<'a> Cluster<'a> {
    pub fn read(setup: &'a Setup, api: &ApiServer) -> Self {
        let free = setup.nodes.iter().map(|node| node.gpus).collect();
        let mut cluster = Cluster { setup, seats: Vec::new(), free, used: vec![0; setup.queues.len()] };
        for pod in api.all(Kind::Pod).filter(|pod| !has_ended(pod) && !is_terminating(pod)) {
            let Some(node) = pod["spec"]["nodeName"].as_str().map(index_of) else { continue };
            let since = holds(pod, "PodScheduled").map(|hold| parse_time(text(&hold["lastTransitionTime"])).unwrap());
            let seat = Seat { pod: name(pod).into(), gang: index_of(name(pod)), node, since: since.unwrap_or(api.now) };
            cluster.charge(&seat, 1);
            cluster.seats.push(seat);
        }
        cluster
    }

    pub fn charge(&mut self, seat: &Seat, times: i64) {
        let gang = &self.setup.gangs[seat.gang];
        self.free[seat.node] -= times * gang.gpus;
        gang.queue.into_iter().for_each(|queue| self.used[queue] += times * gang.gpus);
    }

    pub fn seats_of(&self, gang: usize) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(move |seat| seat.gang == gang)
    }

    pub fn runs(&self, gang: usize) -> bool {
        self.seats_of(gang).count() >= self.setup.gangs[gang].minimum
    }

    pub fn has_place(&self, gang: &Gang) -> bool {
        let mut by_rack = [0; 3];
        for (node, free) in self.setup.nodes.iter().zip(&self.free).filter(|(node, _)| !node.is_down) {
            by_rack[if gang.in_one_rack { node.rack } else { 0 }] += free / gang.gpus;
        }
        by_rack.into_iter().any(|places| places >= gang.minimum as i64)
    }

    /// With no hero's cut. Kueue lends only what some queue has, and Volcano all but guarantees.
    pub fn has_quota(&self, gang: &Gang) -> bool {
        let queues = || self.setup.queues.iter().zip(0..);
        let after = |queue: usize| self.used[queue] + if gang.queue == Some(queue) { gang.need() } else { 0 };
        let taken: i64 = queues().map(|(queue, index)| after(index).max(queue.guarantee)).sum();
        taken
            <= if self.setup.is_volcano {
                self.setup.capacity()
            } else {
                queues().map(|(queue, _)| queue.nominal).sum()
            }
    }
}
