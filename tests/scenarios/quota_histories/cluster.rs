//! What runs and what waits, read from the API server, and whether a gang would have quota and place.

use std::cmp::Ordering;

use tutti::api::{CHARGE, Kind, parse_time};
use tutti::model::Time;

use super::ledger::Ledger;
use super::manifests::flavor_name;
use super::spec::{Amounts, Dialect, Gang, RESOURCES, Setup, index_of};
use crate::api_server::{ApiServer, has_ended, holds, is_terminating, name, text};

/// A bit for each of a cluster's seats.
pub type Seats = u128;

/// A pod that takes room.
#[derive(Debug)]
pub struct Seat {
    pub pod: String,
    pub gang: usize,
    pub node: usize,
    pub flavor: usize,
    pub since: Time,
    pub is_leaving: bool,
}

pub struct Cluster<'a> {
    pub setup: &'a Setup,
    pub now: Time,
    pub seats: Vec<Seat>,
    /// By gang: its unbound pods, or those that a suspended Job would make.
    pub waiting: Vec<usize>,
}

/// What a waiting gang needs next, in one flavor: its minimum, or else one more member.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub gang: usize,
    pub queue: usize,
    pub flavor: usize,
    pub pods: usize,
    pub total: Amounts,
    pub is_elastic: bool,
    /// The one that its running members are in, if it must stay there.
    rack: Option<usize>,
}

impl Claim {
    pub fn for_pods(self, pods: usize) -> Claim {
        Claim { pods, total: self.total.map(|amount| amount / self.pods as i64 * pods as i64), ..self }
    }
}

impl<'a> Cluster<'a> {
    pub fn read(setup: &'a Setup, api: &ApiServer) -> Self {
        let mut cluster = Cluster { setup, now: api.now, seats: Vec::new(), waiting: vec![0; setup.gangs.len()] };
        for pod in api.all(Kind::Pod).filter(|pod| !has_ended(pod)) {
            let gang = index_of(name(pod));
            let Some(node) = pod["spec"]["nodeName"].as_str().map(index_of) else {
                cluster.waiting[gang] += usize::from(!is_terminating(pod));
                continue;
            };
            let has_flavors = setup.queues[setup.gangs[gang].queue].dialect == Dialect::Kueue;
            let flavor = if has_flavors { setup.nodes[node].flavor } else { 0 };
            let charge = text(&pod["metadata"]["annotations"][CHARGE]);
            assert!(
                !has_flavors || charge.ends_with(&flavor_name(flavor)),
                "{} is on n{node} with {charge}",
                name(pod)
            );
            let since = parse_time(text(&holds(pod, "PodScheduled").unwrap()["lastTransitionTime"])).unwrap();
            cluster.seats.push(Seat {
                pod: name(pod).into(),
                gang,
                node,
                flavor,
                since,
                is_leaving: is_terminating(pod),
            });
        }
        assert!(cluster.seats.len() <= Seats::BITS as usize);
        for job in api.all(Kind::Job).filter(|job| job["spec"]["suspend"] == true && holds(job, "Complete").is_none()) {
            let gang = index_of(name(job));
            cluster.waiting[gang] = if cluster.running(gang) == 0 { setup.gangs[gang].size } else { 0 };
        }
        cluster
    }

    pub fn gang(&self, gang: usize) -> &'a Gang {
        &self.setup.gangs[gang]
    }

    pub fn seats_where(&self, wanted: impl Fn(&Seat) -> bool) -> Seats {
        self.seats.iter().enumerate().filter(|(_, seat)| wanted(seat)).map(|(index, _)| 1 << index).sum()
    }

    pub fn each(&self, seats: Seats) -> impl Iterator<Item = &Seat> {
        self.seats.iter().enumerate().filter(move |(index, _)| seats >> index & 1 == 1).map(|(_, seat)| seat)
    }

    pub fn running(&self, gang: usize) -> Seats {
        self.seats_where(|seat| seat.gang == gang && !seat.is_leaving)
    }

    pub fn is_partial(&self, gang: usize) -> bool {
        (1..self.gang(gang).minimum).contains(&(self.running(gang).count_ones() as usize))
    }

    pub fn leaving(&self) -> Seats {
        self.seats_where(|seat| seat.is_leaving)
    }

    /// Pods that are shutting down still use their quota.
    pub fn ledger(&self, without: Seats) -> Ledger<'a> {
        let mut ledger = Ledger::new(self.setup);
        self.each(!without)
            .for_each(|seat| ledger.charge(self.gang(seat.gang).queue, seat.flavor, self.gang(seat.gang).ask));
        ledger
    }

    /// Of all pods that run, and of those that wait in Volcano's queues.
    pub fn demand(&self) -> Ledger<'a> {
        let mut ledger = self.ledger(0);
        let gangs = self.setup.gangs.iter().zip(&self.waiting);
        for (gang, &pods) in gangs.filter(|(gang, _)| self.setup.queues[gang.queue].dialect == Dialect::Volcano) {
            ledger.charge(gang.queue, 0, gang.ask.map(|amount| amount * pods as i64));
        }
        ledger
    }

    /// One for each flavor that the gang may have.
    pub fn claims(&self, index: usize) -> Vec<Claim> {
        let (gang, running) = (self.gang(index), self.running(index));
        let missing = gang.minimum.saturating_sub(running.count_ones() as usize);
        let (pods, sibling) = (missing.max(1), self.each(running).next());
        let claim = |flavor| Claim {
            gang: index,
            queue: gang.queue,
            flavor,
            pods,
            total: gang.ask.map(|amount| amount * pods as i64),
            is_elastic: missing == 0,
            rack: sibling.filter(|_| gang.in_one_rack).map(|seat| self.setup.nodes[seat.node].rack),
        };
        let flavors =
            self.setup.flavors_of(gang.queue).filter(|&flavor| sibling.is_none_or(|seat| seat.flavor == flavor));
        flavors.filter(|_| self.waiting[index] >= pods).map(claim).collect()
    }

    /// Whether its queue is strict, and the minimum of a gang that may go first waits.
    pub fn is_behind(&self, claim: &Claim) -> bool {
        let rank = |claim: &Claim| (-self.gang(claim.gang).priority, claim.is_elastic);
        let may_go_first = |other: &Claim| {
            rank(other).cmp(&rank(claim)).then(self.order_of(other.gang, claim.gang).unwrap_or(Ordering::Less)).is_lt()
        };
        let mut others = (0..self.waiting.len()).flat_map(|gang| self.claims(gang));
        self.setup.queues[claim.queue].is_strict
            && others.any(|other| other.queue == claim.queue && !other.is_elastic && may_go_first(&other))
    }

    pub fn has_place(&self, claim: &Claim, without: Seats) -> bool {
        let (gang, nodes) = (self.gang(claim.gang), &self.setup.nodes);
        let mut free: Vec<Amounts> = nodes.iter().map(|node| node.room).collect();
        for seat in self.each(!without) {
            RESOURCES.into_iter().for_each(|index| free[seat.node][index] -= self.gang(seat.gang).ask[index]);
        }
        let has_flavors = self.setup.queues[claim.queue].dialect == Dialect::Kueue;
        let mut by_rack = [0; 2];
        for (node, free) in nodes.iter().zip(free) {
            if !node.is_cordoned
                && (!has_flavors || node.flavor == claim.flavor)
                && claim.rack.is_none_or(|rack| rack == node.rack)
            {
                by_rack[node.rack] +=
                    RESOURCES.into_iter().filter_map(|index| free[index].checked_div(gang.ask[index])).min().unwrap();
            }
        }
        claim.pods as i64 <= if gang.in_one_rack { by_rack[0].max(by_rack[1]) } else { by_rack[0] + by_rack[1] }
    }

    pub fn short_of(&self, claim: &Claim, without: Seats) -> Vec<usize> {
        self.ledger(without).short_of(claim.queue, claim.flavor, claim.total)
    }

    pub fn fits(&self, claim: &Claim, without: Seats) -> bool {
        self.has_place(claim, without) && self.short_of(claim, without).is_empty()
    }
}
