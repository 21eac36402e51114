//! Decides which gang starts next, and where. It does no I/O, and the same calls give the same answers.
//!
//! A [`GangRequest`](crate::model::GangRequest) waits in the [`SchedulingQueue`]. When its turn comes, `cycle` takes
//! one flavor assignment after another. It checks the quota, asks `placement` for nodes, and asks `preemption` for
//! victims if either fails. All of that is committed together. Otherwise it is undone, and the gang waits for a requeue
//! condition.
//!
//! `docs/architecture.md` lists the folders, and says which may import which.

mod cycle;
mod explain;
mod hero;
mod placement;
mod preemption;
mod queue;
mod reservation;
mod state;
mod stats;
mod whatif;

pub use hero::{DonorShare, HeroPlan, HeroPodCounts, HeroRequest, HeroVictim, Purpose};
pub use preemption::PreemptionReason;
pub use queue::EquivalenceClassId;
pub use state::allocate::PlacedPod;
pub use stats::HeldFor;
pub use stats::accelerators::Stock;
pub use stats::usage::QueueUsage;
pub use whatif::{Forecast, HeroHold, Obstruction};

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::hero::HeroReservation;
use self::placement::STEP_BUDGET;
use self::queue::SchedulingQueue;
use self::queue::events::ClusterEvents;
use self::queue::pod_sets_table::PodSetsTable;
use self::queue::signals::SignalState;
use self::reservation::Starvation;
use self::state::admitted::AdmittedGangs;
use self::state::allocations::{AllocationId, Allocations, Namespaces};
use self::state::amounts::{Amounts, Catalog};
use self::state::cluster::Cluster;
use self::state::quota::{Quotas, UsageScope};
use self::state::reservations::Reservations;
use crate::model::{
    Accelerators, DisruptionBudget, GangId, HashMap, Labels, Name, Network, Node, NodeStorage, PodId, QueueOrder,
    QueueTree, Source, Strategy, Time,
};

/// What giving a gang its turn is taken to cost, in the solver's steps.
const STEPS_PER_TURN: u64 = 300;

#[derive(Debug)]
pub enum Decision {
    Place(Placement),
    Preempt(Preemption),
    /// So many of the gang's pods could start by preempting, but they are a guess. It has left the line, to come back
    /// with real ones.
    Confirm(GangId, u32),
}

/// Members that have just been given an allocation. For a request that is only planned, the allocations are held.
#[derive(Debug)]
pub struct Placement {
    pub gang: GangId,
    pub pods: Vec<(PodId, Name)>,
    /// The claims that must be bound before any of the pods is.
    pub claims: Vec<(Name, Source)>,
    /// Whether the room is being saved up for another gang.
    pub backfilled: bool,
}

/// Room and quota are held for the gang, which stays in line, and is placed when the victims have gone.
#[derive(Debug)]
pub struct Preemption {
    pub gang: GangId,
    /// Where its members will go.
    pub pods: Vec<(PodId, Name)>,
    /// Empty if pods that are shutting down anyway make the room.
    pub victims: Vec<Victim>,
}

#[derive(Debug)]
pub struct Victim {
    pub gang: GangId,
    /// To be evicted. A gang that only had room held for it has none.
    pub pods: Vec<PodId>,
    /// If it isn't set, the pods are above the gang's minimum.
    pub entire_gang: bool,
    pub reason: PreemptionReason,
}

/// How much deciding may be done before the caller wants control back.
pub struct Effort(u64);

impl Default for Effort {
    fn default() -> Self {
        Effort(STEP_BUDGET)
    }
}

impl Effort {
    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    fn spend(&mut self, steps: u64) {
        self.0 = self.0.saturating_sub(steps);
    }
}

#[derive(Clone)]
pub struct Engine {
    catalog: Catalog,
    cluster: Cluster,
    /// The same nodes at their best, without pods: what doesn't fit here never fits.
    empty: Cluster,
    allocations: Allocations,
    namespaces: Namespaces,
    storage: HashMap<Name, NodeStorage>,
    budgets: Vec<DisruptionBudget>,
    quotas: Quotas,
    admitted_gangs: AdmittedGangs,
    reservations: Reservations,
    starvation: Starvation,
    /// By policy.
    hero_reservations: BTreeMap<Name, HeroReservation>,
    /// The allocations that are being left, by the time until which their room is counted on.
    leaving: BTreeSet<(Time, AllocationId)>,
    /// Until then, pods may be leaving for a preemptor whose nomination was lost in a restart.
    lost_nominations_until: Time,
    /// For queues that state none.
    order: QueueOrder,
    pod_sets_table: PodSetsTable,
    scheduling_queue: SchedulingQueue,
    events: ClusterEvents,
    signals: SignalState,
    now: Time,
    revision: u64,
    /// Whether reasons may go without their words.
    is_brief: bool,
}

impl Engine {
    pub fn new(strategy: Strategy, order: QueueOrder, accelerators: Accelerators) -> Self {
        Engine {
            catalog: Catalog::new(accelerators),
            cluster: Cluster::new(strategy),
            empty: Cluster::new(Strategy::Pack),
            allocations: Allocations::default(),
            namespaces: Namespaces::default(),
            storage: HashMap::default(),
            budgets: Vec::new(),
            quotas: Quotas::default(),
            admitted_gangs: AdmittedGangs::default(),
            reservations: Reservations::default(),
            starvation: Starvation::default(),
            hero_reservations: BTreeMap::new(),
            leaving: BTreeSet::new(),
            lost_nominations_until: Time(i64::MIN),
            order,
            pod_sets_table: PodSetsTable::default(),
            scheduling_queue: SchedulingQueue::default(),
            events: ClusterEvents::default(),
            signals: SignalState::default(),
            now: Time::default(),
            revision: 0,
            is_brief: false,
        }
    }

    pub fn table_sizes(&self) -> [(&'static str, usize); 6] {
        [
            ("allocations", self.allocations.count()),
            ("leaving allocations", self.leaving.len()),
            ("admitted gangs", self.admitted_gangs.all.len()),
            ("holders", self.admitted_gangs.holders.len()),
            ("equivalence classes", self.scheduling_queue.classes.len()),
            ("pod sets", self.pod_sets_table.all.len()),
        ]
    }

    /// How long a gang waits before room is saved up for it. By default that never happens.
    pub fn set_hold_after(&mut self, after: Option<Duration>) {
        self.starvation.hold_after = after;
    }

    /// `now` never goes back.
    pub fn set_time(&mut self, now: Time) {
        self.check_invariants();
        self.now = now;
        while let Some(&(_, allocation)) = self.leaving.first().filter(|(by, _)| *by <= now) {
            self.leaving.pop_first();
            self.set_usage_scope(allocation, UsageScope::Both);
            self.reshaped();
        }
    }

    /// When to decide again though nothing has happened, such as when a preemptor stops waiting for a pod.
    pub fn next_deadline(&self) -> Option<Time> {
        let overstay = self.leaving.first().map(|(by, _)| *by).filter(|by| {
            by.0 < i64::MAX && !(self.admitted_gangs.nominated.is_empty() && self.hero_reservations.is_empty())
        });
        let borrowings = self.signals.overdue.first().map(|(due, _)| *due).filter(|due| *due > self.now);
        [overstay, borrowings, self.next_starvation()].into_iter().flatten().min()
    }

    /// Replaces all queues. Allocations and holds stay, but the line is emptied: waiting gangs must be submitted again.
    pub fn set_queues(&mut self, tree: QueueTree) {
        self.end_all_starving();
        for reservation in self.hero_reservations.values_mut() {
            reservation.waiting.clear();
        }
        (self.scheduling_queue, self.pod_sets_table, self.signals) = Default::default();
        self.quotas = Quotas::new(tree, &mut self.catalog);
        self.charge_all_admitted_gangs();
        self.reshaped();
    }

    pub fn set_budgets(&mut self, budgets: Vec<DisruptionBudget>) {
        self.budgets = budgets;
    }

    /// Changes whenever a reason might have.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Adds, changes or removes a node. Its pods keep their allocations.
    pub fn set_node(&mut self, name: &Name, node: Option<Arc<Node>>) {
        let allocatable = node.as_ref().map_or_else(Amounts::default, |node| self.catalog.amounts(&node.allocatable));
        let best = node.as_ref().map(|node| match node.at_its_best() {
            best if best == **node => node.clone(),
            best => Arc::new(best),
        });
        if self.empty.find(name).and_then(|id| self.empty[id].node.as_ref()) != best.as_ref() {
            let id = self.empty.find_or_add(name);
            self.empty.set_node(id, best, allocatable.clone());
        }
        let id = self.cluster.find_or_add(name);
        self.cluster.set_node(id, node, allocatable);
        self.invalidate_nominations_on(id);
        self.invalidate_reservations_on(|node| node == id);
        self.retry_unresolvable(None);
        self.note_node_for_heroes(id);
        self.events.freed.insert(id);
        self.reshaped();
    }

    pub fn set_namespace(&mut self, name: &Name, labels: Option<Labels>) {
        match labels {
            Some(labels) => self.namespaces.labels.insert(name.clone(), labels),
            None => self.namespaces.labels.remove(name),
        };
        self.reshaped();
    }

    pub fn set_storage(&mut self, node: &Name, storage: NodeStorage) {
        let old = if storage.limits.is_empty() && storage.drivers.is_empty() {
            self.storage.remove(node)
        } else {
            self.storage.insert(node.clone(), storage)
        };
        if old.map(|old| old.limits).as_ref() != self.storage.get(node).map(|new| &new.limits) {
            self.empty.touch();
        }
        self.reshaped();
    }

    pub fn set_network(&mut self, network: Arc<Network>) {
        self.cluster.set_network(network.clone());
        self.empty.set_network(network);
        self.reshaped();
    }

    /// Something changed that relations or topology depend on.
    fn reshaped(&mut self) {
        self.events.reshaped = true;
        self.revision += 1;
    }

    /// Serves the first gang in line that can start, with or without victims. If it gives nothing and the effort is
    /// not spent, no gang can.
    pub fn decide(&mut self, effort: &mut Effort) -> Option<Decision> {
        while !effort.is_spent() {
            let Some(gang) = self.next_in_line(effort) else { return self.backfill(effort) };
            effort.spend(STEPS_PER_TURN);
            if self.are_pod_sets_outdated(gang) {
                self.requeue(gang);
            }
            if self.scheduling_queue.is_first_of_class(gang)
                && let Some(decision) = self.attempt(gang, effort)
            {
                return Some(decision);
            }
        }
        None
    }
}
