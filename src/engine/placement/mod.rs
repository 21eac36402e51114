//! Finds a place for a gang, or proves that there is none.
//!
//! Each stage runs only if the one before leaves the question open:
//! 1. `bounds` counts what fits of each pod set alone. For a gang of equal pods that is the whole answer.
//! 2. `greedy` places one pod set after another, and is what decides how good a placement is.
//! 3. `packing` searches exactly, by room alone.
//! 4. `backtrack` searches pod by pod, for gangs whose members have `relations`: rules about other pods.
//!
//! `topology` runs these within one domain after another. At every stage, `devices` says whether a node has a member's.

mod backtrack;
mod bounds;
mod choose;
mod device_survey;
mod devices;
mod diagnosis;
mod fit_bound;
mod greedy;
mod packing;
mod pod_sets;
mod relations;
mod slot_count;
mod task;
mod tight;

pub use bounds::Shortfall;
pub use choose::choose;
pub use fit_bound::{FitBound, domains_under, feasible_domains, fit_bound_of, slot_count_for};
pub use pod_sets::{PodSet, PodSets, selectors_of};
pub use slot_count::{SlotCount, SlotRequest};
pub use trial::NodeAssignment;

use std::sync::Arc;

use self::backtrack::backtrack;
use self::packing::pack;
use self::relations::{Relations, Surroundings};
use self::task::{Scope, Task};
use self::topology::place_in_domains;
use self::topology::topology_miss;
use self::trial::Trial;
use super::state::{Catalog, Cluster, DomainCapacity, Filter, NodeId, Rooms, State};
use crate::model::{IndexMap, IndexSet, Name, Source, TopologyMiss};

mod topology;
mod trial;

/// What the searches for one gang may spend. A step is a few arithmetic operations.
pub const STEP_BUDGET: u64 = 6_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Short(Shortfall),
    /// More claims need a volume that exists already than there are such volumes.
    Volumes {
        needed: u32,
        free: u32,
    },
    /// Each pod set fits alone, and it is proven that they don't fit together.
    Together,
    /// It would fit without its topology rules.
    Topology(TopologyMiss),
    /// No place was found, and there may be one.
    SearchLimit,
}

/// Why a search found nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Impossible,
    Undecided,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        if refusal == Refusal::SearchLimit { Failure::Undecided } else { Failure::Impossible }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Refusal {
        if failure == Failure::Undecided { Refusal::SearchLimit } else { Refusal::Together }
    }
}

pub struct Budget(u64);

impl Budget {
    fn spend(&mut self, steps: usize) -> Result<(), Failure> {
        self.0 = self.0.saturating_sub(steps as u64);
        if self.0 > 0 { Ok(()) } else { Err(Failure::Undecided) }
    }
}

pub struct Solver<'a> {
    pub trial: Trial<'a>,
    catalog: &'a Catalog,
    pub pod_sets: &'a PodSets,
    pub relations: Relations<'a>,
    devices: devices::DeviceSearch,
    /// By pod set.
    filters: Vec<Arc<Filter>>,
    /// The pod set whose places were last counted by domain, and the counts.
    counted: Option<(usize, Arc<DomainCapacity>)>,
    budget: Budget,
    /// On the empty cluster, a gang has no members placed that it must stay near.
    is_empty_cluster: bool,
    /// It is off to learn whether topology is what keeps a gang out.
    heeds_topology: bool,
}

pub fn solver_for<'a>(state: &'a mut State, pod_sets: &'a PodSets) -> Solver<'a> {
    let around =
        Surroundings { allocations: Some(&state.allocations), namespaces: &state.namespaces, storage: &state.storage };
    Solver::new(Trial::new(&mut state.cluster), &state.catalog, pod_sets, around)
}

/// For the same nodes at their best, without pods.
pub fn empty_solver<'a>(state: &'a mut State, pod_sets: &'a PodSets) -> Solver<'a> {
    let around = Surroundings { allocations: None, namespaces: &state.namespaces, storage: &state.storage };
    Solver::new(Trial::new(&mut state.empty), &state.catalog, pod_sets, around)
}

impl<'a> Solver<'a> {
    fn new(trial: Trial<'a>, catalog: &'a Catalog, pod_sets: &'a PodSets, around: Surroundings<'a>) -> Self {
        let filters = pod_sets.sets.iter().map(|pod_set| trial.cluster.filter(&pod_set.shape.rules)).collect();
        let relations = Relations::compile(pod_sets, trial.cluster, around);
        Solver {
            trial,
            catalog,
            pod_sets,
            relations,
            devices: devices::DeviceSearch::new(pod_sets),
            filters,
            counted: None,
            budget: Budget(STEP_BUDGET),
            is_empty_cluster: around.allocations.is_none(),
            heeds_topology: true,
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.trial.cluster
    }

    pub fn steps_spent(&self) -> u64 {
        STEP_BUDGET - self.budget.0
    }

    /// On refusal, nothing is placed.
    pub fn solve(&mut self) -> Result<(), Refusal> {
        self.find_place().map_err(|refusal| self.if_proven(refusal))
    }

    fn if_proven(&self, refusal: Refusal) -> Refusal {
        if self.devices.is_exhaustive() { refusal } else { Refusal::SearchLimit }
    }

    /// Whether room is all that its members need.
    fn goes_by_room(&self) -> bool {
        self.relations.is_empty() && !self.devices.is_needed
    }

    fn find_place(&mut self) -> Result<(), Refusal> {
        let task = Task::minimum(self.pod_sets, &Scope::Everywhere);
        if self.pod_sets.layout.parts.is_empty() {
            self.place(&task)?;
            self.top_up(&task);
            return Ok(());
        }
        self.check_bounds(&task)?;
        let Err(failure) = self.with_share(3, 4, |solver| place_in_domains(solver)) else { return Ok(()) };
        self.check_without_topology(&task)?;
        Err(topology_miss(self).filter(|_| failure == Failure::Impossible).map_or(failure.into(), Refusal::Topology))
    }

    /// Solves, and gives what the members take of each node.
    pub fn rooms(&mut self) -> Option<Rooms> {
        self.solve().ok()?;
        Some(self.pod_sets.rooms(self.cluster(), self.trial.node_assignments()))
    }

    /// See [`Filter::biased`].
    pub fn bias(&mut self, bonus: impl Fn(NodeId) -> Option<i32>) {
        let mut last: Option<(Arc<Filter>, Arc<Filter>)> = None;
        for filter in &mut self.filters {
            last.take_if(|(plain, _)| !Arc::ptr_eq(plain, filter));
            *filter = last.get_or_insert_with(|| (filter.clone(), Arc::new(filter.biased(&bonus)))).1.clone();
        }
    }

    /// Like [`Solver::solve`], but equal pods are only counted. It may leave members placed.
    pub fn check(&mut self) -> Result<(), Refusal> {
        if self.pod_sets.is_uniform() {
            return self.check_bounds(&Task::minimum(self.pod_sets, &Scope::Everywhere));
        }
        self.solve()
    }

    /// Says whether a place is easy to find. It may leave members placed.
    pub fn probe(&mut self) -> bool {
        self.with_share(1, 8, Solver::check).is_ok()
    }

    /// Subgroups and slices must still start whole.
    fn check_without_topology(&mut self, task: &Task) -> Result<(), Refusal> {
        self.place(task)?;
        self.undo_to(0);
        if task.is_rigid() || self.pod_sets.layout.parts.iter().all(|part| part.at_once == 0) {
            return Ok(());
        }
        self.heeds_topology = false;
        let result = place_in_domains(self);
        self.heeds_topology = true;
        self.undo_to(0);
        if result == Err(Failure::Impossible) { Err(Refusal::Together) } else { Ok(()) }
    }

    /// What is placed, and how its open claims are to be satisfied.
    pub fn finish(self) -> (Vec<NodeAssignment>, Vec<(Name, Source)>) {
        (self.trial.node_assignments().to_vec(), self.relations.sources(self.cluster()))
    }

    /// An earlier refusal, with its numbers as they are now. Counting again is cheap; a search would find nothing new.
    pub fn refresh(&mut self, earlier: Option<&Refusal>) -> Option<Refusal> {
        let task = Task::minimum(self.pod_sets, &Scope::Everywhere);
        match (self.check_bounds(&task), earlier) {
            (Err(refusal), _) => Some(self.if_proven(refusal)),
            (Ok(()), Some(Refusal::Topology(_))) => {
                // The cluster may have filled up so far that the rule is no longer all that is in the way.
                match self.with_share(1, 16, |solver| solver.check_without_topology(&task)) {
                    Ok(()) | Err(Refusal::SearchLimit) => topology_miss(self).map(Refusal::Topology),
                    Err(refusal) => Some(refusal),
                }
            }
            // While its quota held it back, no place was looked for.
            (Ok(()), None) => self.with_share(1, 16, |solver| solver.check().err()),
            (Ok(()), earlier) => earlier.cloned(),
        }
    }

    /// Places as many members of the batch's size as will go, its own last, to show what stops the next.
    pub fn saturate(&mut self, batch: usize) {
        let mut items = Task::minimum(self.pod_sets, &Scope::Everywhere).items;
        let placed = self.mark();
        let wanted = items.remove(batch);
        items.retain(|item| placed == 0 && self.size(item.pod_set) == self.size(wanted.pod_set));
        for item in items.iter().chain([&wanted]) {
            self.fill(item, item.count);
        }
    }

    /// Places batch after batch, the largest pods first, until one of them is left incomplete.
    pub fn first_left_out(&mut self) -> Option<usize> {
        let mut items = Task::minimum(self.pod_sets, &Scope::Everywhere).items;
        items.sort_by_key(|item| item.pod_set);
        items.iter().find(|item| self.fill(item, item.count) < item.count).map(|item| item.batch)
    }

    fn place(&mut self, task: &Task) -> Result<(), Refusal> {
        self.check_bounds(task)?;
        if let Some(tasks) = self.split_by_clique(task) {
            let mut failure = Failure::Impossible;
            for task in tasks {
                let Err(refusal) = self.with_share(1, 2, |solver| solver.place(&task)) else { return Ok(()) };
                failure = failure.max(refusal.into());
                // Several cliques multiply each other's tries.
                self.budget.spend(50 * task.items.len())?;
            }
            return Err(failure.into());
        }
        if self.greedy(task)
            || self.with_share(if self.goes_by_room() { 2 } else { 1 }, 2, |solver| pack(solver, task))?
        {
            return Ok(());
        }
        Ok(backtrack(self, task)?)
    }

    /// Members that must all share a domain give one task for each domain, the tightest first.
    fn split_by_clique(&self, task: &Task) -> Option<Vec<Task>> {
        self.relations.cliques().into_iter().find_map(|(sets, domains)| {
            let members: Vec<_> = task.items.iter().filter(|item| sets.contains(&item.pod_set)).collect();
            let mut nodes: IndexMap<usize, IndexSet<NodeId>> = IndexMap::default();
            for node in members.iter().flat_map(|item| self.candidates(item.pod_set, &item.scope)) {
                nodes.entry(domains.of(node)?).or_default().insert(node);
            }
            let within = |domain: &IndexSet<NodeId>| {
                let mut task = task.clone();
                for item in task.items.iter_mut().filter(|item| sets.contains(&item.pod_set)) {
                    let nodes = match item.scope.nodes() {
                        Some(scoped) => scoped.iter().copied().filter(|node| domain.contains(node)).collect(),
                        None => domain.iter().copied().collect(),
                    };
                    item.scope = item.scope.narrowed(nodes);
                }
                task
            };
            (nodes.len() > 1).then(|| nodes.values().map(within).collect())
        })
    }

    /// Runs a search that may spend only a part of what is left, so that later ones get their turn.
    fn with_share<T>(&mut self, parts: u64, of: u64, search: impl FnOnce(&mut Self) -> T) -> T {
        let reserved = self.budget.0 - self.budget.0 / of * parts;
        self.budget.0 -= reserved;
        let result = search(self);
        self.budget.0 += reserved;
        result
    }

    fn put(&mut self, batch: usize, node: NodeId, count: u32) {
        let pod_set = self.pod_sets.batches[batch].pod_set;
        let devices = self.take_devices(pod_set, node, count);
        self.trial.place(NodeAssignment { batch, node, count, devices }, &self.pod_sets.sets[pod_set].load);
        if !self.relations.is_empty() {
            for _ in 0..count {
                self.relations.place(self.trial.cluster, pod_set, node);
            }
        }
    }

    fn mark(&self) -> usize {
        self.trial.node_assignments().len()
    }

    fn undo_to(&mut self, mark: usize) {
        while self.mark() > mark
            && let Some(NodeAssignment { batch, node, count, .. }) = self.trial.undo_last()
        {
            if !self.relations.is_empty() {
                for _ in 0..count {
                    self.relations.unplace(self.pod_sets.batches[batch].pod_set, node);
                }
            }
        }
    }
}
