//! An autoscaler for the pools that may grow. Like Cluster Autoscaler, it packs the pods that ask for nodes onto the room
//! that there is or will be, orders nodes for the rest, and removes nodes that stay empty.

use std::collections::BTreeMap;
use std::time::Duration;

use super::nodes::NodeId;
use super::{Cluster, Event};
use crate::api::{Body, Kind, Meta, ObjectKey, ProvisioningRequest, Queueing, RequestState};
use crate::engine::is_bounded_by_quota;
use crate::model::{Certainty, NodeRules, Resources};
use crate::scheduler::Order;
use crate::simulator::history::Rental;
use crate::simulator::scenario::{NodePlan, Scenario};

const SCAN_INTERVAL: Duration = Duration::from_secs(10);
/// A gang that its pool is too small for would ask again for ever, and the run would never end.
const RESTS_AFTER: Duration = Duration::from_hours(48);
/// The one class of ProvisioningRequest that adds no node.
const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";

#[derive(Default)]
pub struct Autoscaler {
    pub rentals: Vec<Rental>,
    /// For each node that is ordered or there: its rental, and since when it has been of no use.
    rented: BTreeMap<NodeId, (usize, Option<Duration>)>,
    requests: BTreeMap<ObjectKey, (Meta, ProvisioningRequest)>,
    has_pools: bool,
    next_scan: Duration,
    /// The times for which a scan is among the events.
    scheduled: Vec<Duration>,
    /// When a gang or an outage last came or went.
    pub last_news: Duration,
}

impl Autoscaler {
    pub fn new(scenario: &Scenario) -> Autoscaler {
        Autoscaler { has_pools: scenario.has_pools(), ..Autoscaler::default() }
    }
}

/// Equal pods that ask for nodes.
type Demand<'a> = (&'a NodeRules, &'a Resources, u32);

/// What each node would have left. Those that are not there come last.
#[derive(Clone)]
struct Packing(Vec<Bin>);

#[derive(Clone)]
struct Bin {
    node: NodeId,
    used: Resources,
    is_there: bool,
    is_needed: bool,
}

impl Packing {
    /// Says whether all found a place.
    fn pack(&mut self, plans: &[NodePlan], &(rules, requests, count): &Demand<'_>, may_order: bool) -> bool {
        let mut left = count;
        for bin in self.0.iter_mut().filter(|bin| may_order || bin.is_there) {
            let node = &plans[bin.node].equipped;
            let room = requests.iter().filter(|(_, each)| *each > 0);
            let room = room.map(|(name, each)| (node.allocatable.get(name) - bin.used.get(name)) / each);
            let places = room.fold(left.into(), i128::min).max(0) as u32;
            if places > 0 && rules.filter(node).is_none() {
                (bin.used, bin.is_needed) = (bin.used.plus(requests, places.into()), true);
                left -= places;
            }
            if left == 0 {
                break;
            }
        }
        left == 0
    }
}

impl Cluster<'_> {
    /// At the end of an instant.
    pub(super) fn let_autoscaler_look(&mut self) {
        let now = self.api.now;
        if !self.autoscaler.has_pools {
            return;
        }
        self.autoscaler.scheduled.retain(|at| *at > now);
        if now < self.autoscaler.next_scan {
            return self.schedule_scan(self.autoscaler.next_scan);
        }
        self.autoscaler.next_scan = now + SCAN_INTERVAL;
        let (packing, provisioned) = self.pack_demand();
        for (key, is_provisioned) in provisioned {
            self.answer_request(&key, is_provisioned);
        }
        for bin in &packing.0 {
            match (self.autoscaler.rented.contains_key(&bin.node), bin.is_there) {
                (true, _) => self.shrink(bin),
                (false, false) if bin.is_needed => self.order_node(bin.node),
                _ => {}
            }
        }
        if !self.api.inputs.is_empty() {
            self.let_scheduler_decide();
        }
    }

    fn schedule_scan(&mut self, at: Duration) {
        if !self.autoscaler.scheduled.iter().any(|other| *other <= at) {
            self.autoscaler.scheduled.push(at);
            self.schedule(at, Event::Scan);
        }
    }

    fn is_autoscaler_awake(&self) -> bool {
        self.api.now < self.autoscaler.last_news + RESTS_AFTER
    }

    fn bins(&self) -> Packing {
        let now = self.api.now;
        let is_awake = self.is_autoscaler_awake();
        let bin = |(node, plan): (NodeId, &NodePlan)| {
            let is_there = plan.rent.is_none() || self.autoscaler.rented.contains_key(&node);
            let is_out =
                plan.outages.iter().any(|outage| outage.from <= now && outage.until.is_none_or(|end| now < end));
            let pods = self.nodes.pods(node).map(|pod| &self.pods[pod].pod.template.shape.footprint.requests);
            let used = pods.fold(Resources::default(), |sum, requests| sum.plus(requests, 1));
            (!is_out && (is_there || is_awake)).then_some(Bin { node, used, is_there, is_needed: false })
        };
        let mut bins: Vec<Bin> = self.scenario.nodes.iter().enumerate().filter_map(bin).collect();
        bins.sort_by_key(|bin| !bin.is_there);
        Packing(bins)
    }

    /// With the open requests, and whether all their pods have found a place.
    fn pack_demand(&self) -> (Packing, Vec<(ObjectKey, bool)>) {
        let (engine, cache, plans) = (self.scheduler.engine(), self.scheduler.cache(), &self.scenario.nodes);
        let (mut packing, mut answers) = (self.bins(), Vec::new());
        for (id, scale_up) in engine.scale_ups.iter() {
            let demand = scale_up.pods.iter().map(|pods| (&*pods.rules, &pods.shape.footprint.requests, pods.count));
            let mut requests = cache.gang(id).into_iter().flat_map(|gang| cache.requests_of(gang));
            let open = requests.find(|(_, request)| request.state == RequestState::Doubtful);
            let may_order = open.is_none_or(|(_, request)| request.class != CHECK_CAPACITY);
            let before = open.map(|_| packing.clone());
            let fits = demand.filter(|pods| !packing.pack(plans, pods, may_order)).count() == 0;
            // A request is atomic.
            packing = before.filter(|_| !fits).unwrap_or(packing);
            answers.extend(open.map(|(meta, _)| (meta.key.clone(), fits)));
        }
        let mut is_full = false;
        let unbounded = engine.pending.all().filter(|(id, waiting)| {
            waiting.request.certainty == Certainty::Pods && is_bounded_by_quota(engine, *id) == Some(false)
        });
        for (_, waiting) in unbounded {
            for member in &waiting.request.members {
                let pods = (&*member.shape.rules, &member.shape.footprint.requests, member.count);
                is_full |=
                    !packing.pack(plans, &pods, true) && packing.0.iter().all(|bin| bin.is_there || bin.is_needed);
            }
            if is_full {
                break;
            }
        }
        (packing, answers)
    }

    fn order_node(&mut self, node: NodeId) {
        let (now, autoscaler) = (self.api.now, &mut self.autoscaler);
        let ready = now + self.scenario.nodes[node].rent.unwrap_or_default().start_up;
        autoscaler.rented.insert(node, (autoscaler.rentals.len(), None));
        autoscaler.rentals.push(Rental { node, ordered: now, ready, until: None });
        self.schedule(ready, Event::NodeReady(node));
    }

    pub(super) fn deliver_node(&mut self, node: NodeId) {
        let rental = self.autoscaler.rented.get(&node).map(|&(rental, _)| &self.autoscaler.rentals[rental]);
        if rental.is_some_and(|rental| rental.ready == self.api.now) {
            self.register_node(node);
        }
    }

    fn shrink(&mut self, bin: &Bin) {
        let now = self.api.now;
        let is_kept = bin.is_needed && self.is_autoscaler_awake()
            || self.nodes.pods(bin.node).next().is_some()
            || self.nodes.is_protected(bin.node);
        let is_unneeded = !is_kept && self.nodes.is_up(bin.node);
        let Some((_, since)) = self.autoscaler.rented.get_mut(&bin.node) else { return };
        *since = is_unneeded.then(|| since.unwrap_or(now));
        match since.map(|since| since + self.scenario.nodes[bin.node].rent.unwrap_or_default().scale_down_after) {
            Some(due) if due <= now => self.return_node(bin.node),
            Some(due) => self.schedule_scan(due),
            None => {}
        }
    }

    pub(super) fn return_node(&mut self, node: NodeId) {
        if let Some((rental, _)) = self.autoscaler.rented.remove(&node) {
            self.autoscaler.rentals[rental].until = Some(self.api.now);
            self.remove_node(node);
        }
    }

    pub(super) fn create_request(&mut self, mut meta: Meta, order: &Order) {
        meta.created = self.api.date();
        self.api.admit(&mut meta);
        let class = order.config.provisioning_class_name.clone();
        let request =
            ProvisioningRequest { record: Some(order.record.clone()), class, ..ProvisioningRequest::default() };
        self.write_request(meta, request);
    }

    fn answer_request(&mut self, key: &ObjectKey, is_provisioned: bool) {
        if let Some((meta, request)) = self.autoscaler.requests.get(key).filter(|_| is_provisioned).cloned() {
            self.write_request(
                meta,
                ProvisioningRequest { state: RequestState::Provisioned(self.api.date()), ..request },
            );
        }
    }

    fn write_request(&mut self, mut meta: Meta, request: ProvisioningRequest) {
        self.api.write(&mut meta, Body::Queueing(Box::new(Queueing::ProvisioningRequest(request.clone()))));
        self.autoscaler.requests.insert(meta.key.clone(), (meta, request));
    }

    pub(super) fn delete_request(&mut self, meta: Meta) {
        self.autoscaler.requests.remove(&meta.key);
        self.api.delete(Kind::ProvisioningRequest, meta);
    }
}
