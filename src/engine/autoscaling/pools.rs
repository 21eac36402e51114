//! Quota says how large a pool may become.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::placement::PodSet;
use crate::engine::queue::FlavorAssignment;
use crate::engine::state::{Cluster, FlavorResourceId, QueueId, QuotaCharge, ResourceId, State, UNLIMITED};
use crate::model::{Amount, GangId, GangRequest, HashMap, Name, Node, NodeRules, QueueKind, Taint, TaintEffect};

/// Which of a flavor's nodes count as present.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum CountedNodes {
    /// All that are registered, so that a cordon buys no node.
    Registered,
    /// Only those that the pod could use now. A gang goes on asking while its nodes start up.
    Usable,
}

/// What pools have and may have, until a node or a queue changes.
#[derive(Clone, Default)]
pub struct Pools {
    epoch: u64,
    quotas: HashMap<FlavorResourceId, Amount>,
    sizes: HashMap<(Arc<NodeRules>, ResourceId, CountedNodes), Amount>,
}

impl Pools {
    /// A cheap test that rules out most gangs of a cluster whose quotas match its nodes.
    pub fn has_headroom(&mut self, state: &State, assignment: &FlavorAssignment, counted: CountedNodes) -> bool {
        assignment.pod_sets.sets.iter().zip(&assignment.charges).any(|(pod_set, charge)| {
            let mut resources = bounding_resources(pod_set).into_iter();
            resources.any(|resource| self.may_grow(state, pod_set, charge, resource, counted))
        })
    }

    /// Whether quota exceeds the nodes for every pod set that lacks places on `cluster`.
    pub fn may_supply(&mut self, state: &mut State, assignment: &FlavorAssignment, cluster: ClusterView) -> bool {
        let sets = &assignment.pod_sets.sets;
        let lack_of = |(index, pod_set): (usize, &PodSet)| {
            let batches = assignment.pod_sets.batches.iter().filter(|batch| batch.pod_set == index);
            let count = batches.map(|batch| batch.count).sum();
            Some((index, lacking_resources(cluster.of(state), pod_set, count)?))
        };
        let mut lacks: Vec<_> = sets.iter().enumerate().filter_map(lack_of).collect();
        // Then it is their rules that keep the pods out, and more nodes for the largest are the best guess.
        if lacks.is_empty() {
            lacks.extend(sets.first().map(|largest| (0, bounding_resources(largest))));
        }
        lacks.into_iter().all(|(index, resources)| {
            let (pod_set, charge) = (&sets[index], &assignment.charges[index]);
            resources
                .into_iter()
                .all(|resource| self.may_grow(state, pod_set, charge, resource, CountedNodes::Registered))
        })
    }

    fn may_grow(
        &mut self,
        state: &State,
        pod_set: &PodSet,
        charge: &QuotaCharge,
        resource: ResourceId,
        counted: CountedNodes,
    ) -> bool {
        if std::mem::replace(&mut self.epoch, state.cluster.epoch()) != state.cluster.epoch() {
            self.sizes.clear();
        }
        let Some(pair) = pair_for(state, pod_set, charge, resource) else { return true };
        let quota = *self.quotas.entry(pair).or_insert_with(|| state.quotas.pool_quota(charge.queue, pair));
        if quota >= UNLIMITED {
            return true;
        }
        let rules = &pod_set.shape.rules;
        let is_accelerator = pod_set.load.request.accelerator_ids().contains(&resource);
        let size = self.sizes.entry((rules.clone(), resource, counted)).or_insert_with(|| {
            let cluster = if counted == CountedNodes::Usable { &state.cluster } else { &state.empty };
            let counts = |node: &Node| match counted {
                CountedNodes::Usable => rules.filter(node).is_none(),
                // The CPUs of tainted GPU nodes say nothing about the pool of a pod without GPUs.
                CountedNodes::Registered => {
                    rules.queue_selector.matches(&node.labels)
                        && (is_accelerator || rules.untolerated_taint(node).is_none())
                }
            };
            cluster.nodes().filter(|(_, node)| counts(node)).map(|(id, _)| cluster[id].allocatable.get(resource)).sum()
        });
        quota > *size
    }
}

#[derive(Clone, Copy)]
pub enum ClusterView {
    AsItIs,
    Empty,
}

impl ClusterView {
    fn of(self, state: &mut State) -> &mut Cluster {
        match self {
            ClusterView::AsItIs => &mut state.cluster,
            ClusterView::Empty => &mut state.empty,
        }
    }
}

/// Accelerators alone bound a pool that has them, since quota of the rest is mostly set so high that it never limits.
fn bounding_resources(pod_set: &PodSet) -> Vec<ResourceId> {
    match pod_set.load.request.accelerator_ids() {
        [] => pod_set.load.request.iter().map(|(resource, _)| resource).collect(),
        accelerators => accelerators.to_vec(),
    }
}

/// `None` if there is room for so many pods.
fn lacking_resources(cluster: &mut Cluster, pod_set: &PodSet, count: u32) -> Option<Vec<ResourceId>> {
    let (request, filter) = (&pod_set.load.request, cluster.filter(&pod_set.shape.rules));
    let places: u64 = filter.nodes().map(|node| u64::from(cluster[node].free.holds(request, count))).sum();
    if places >= count.into() {
        return None;
    }
    let is_short = |&(resource, each): &(ResourceId, Amount)| {
        filter.nodes().map(|node| cluster[node].free.get(resource).max(0) / each).sum::<Amount>() < count.into()
    };
    let short: Vec<ResourceId> = request.iter().filter(is_short).map(|(resource, _)| resource).collect();
    Some(if short.is_empty() || request.accelerators() > 0 { bounding_resources(pod_set) } else { short })
}

/// The quota that a pod pays from for this resource. Cards may be charged under the name of their device class.
fn pair_for(state: &State, pod_set: &PodSet, charge: &QuotaCharge, resource: ResourceId) -> Option<FlavorResourceId> {
    let request = &pod_set.load.request;
    let find = |is_it: &dyn Fn(ResourceId) -> bool| {
        charge.sum.iter().map(|(pair, _)| pair).find(|&pair| is_it(state.quotas.resource(pair)))
    };
    let by_class = || find(&|other| request.get(other) == 0).filter(|_| request.accelerator_ids().contains(&resource));
    find(&|other| other == resource).or_else(by_class)
}

/// Whether the queue has a limit of anything that the assignment asks for.
pub fn is_limited(state: &State, queue: QueueId, assignment: &FlavorAssignment) -> bool {
    state.quotas[queue].is_flavored()
        || state.quotas[queue].key.kind != QueueKind::BuiltIn
            && assignment.total.iter().any(|(pair, _)| state.quotas.limit_for_growth(queue, pair) < UNLIMITED)
}

pub fn is_within_reach(state: &State, queue: QueueId, assignment: &FlavorAssignment) -> bool {
    assignment.total.iter().all(|(pair, amount)| amount <= state.quotas.limit_for_growth(queue, pair))
}

/// Whether quota decides which of the gang's pods ask for nodes. Otherwise all do that more nodes would help.
pub fn is_bounded_by_quota(engine: &Engine, gang: GangId) -> Option<bool> {
    let class = engine.pending.class_of(gang)?;
    let mut assignments = class.assignments.least();
    let is_hero = class.key.hero_role.hero().is_some();
    Some(!is_hero && assignments.any(|assignment| is_limited(&engine.state, class.key.queue, assignment)))
}

/// Those in which a gang in line could ever have its quota.
pub fn flavor_choices(engine: &Engine, gang: GangId) -> Vec<Vec<Name>> {
    let Some(class) = engine.pending.class_of(gang) else { return Vec::new() };
    let reachable = class.assignments.least().filter(|least| is_within_reach(&engine.state, class.key.queue, least));
    reachable.map(FlavorAssignment::flavors).collect()
}

/// Whether a request that doesn't fit the empty cluster might, if its pools grew as far as quota lets them.
/// With `needs_limit`, a queue without a limit doesn't count as saying that they may.
pub fn could_grow_for(engine: &mut Engine, gang: GangId, request: &GangRequest, needs_limit: bool) -> bool {
    let mut pools = Pools::default();
    let answer = engine.pending.with_assignments(&mut engine.state, gang, request, |state, _, queue, assignments| {
        assignments.least().any(|assignment| {
            (!needs_limit || is_limited(state, queue, assignment))
                && is_within_reach(state, queue, assignment)
                && assignment.pod_sets.sets.iter().all(|pod_set| suits_its_pool(state, pod_set))
                && pools.may_supply(state, assignment, ClusterView::Empty)
        })
    });
    answer == Some(true)
}

/// Whether a node of its pool could take one such pod, or the pool has none to go by. The pool is the nodes that its
/// selectors match and that have some of all that it asks for.
fn suits_its_pool(state: &State, PodSet { shape, load, .. }: &PodSet) -> bool {
    let is_for_others = |taint: &Taint| {
        taint.effect != TaintEffect::PreferNoSchedule
            && !shape.rules.tolerates(taint)
            && shape.footprint.requests.get(&taint.key) == 0
    };
    let pool = state.empty.nodes().filter(|(id, node)| {
        shape.rules.unmet_selector(node).is_none()
            && !node.taints.iter().any(is_for_others)
            && load.request.iter().all(|(resource, _)| state.empty[*id].allocatable.get(resource) > 0)
    });
    let mut pool = pool.peekable();
    pool.peek().is_none()
        || pool
            .any(|(id, node)| shape.rules.untolerated_taint(node).is_none() && state.empty[id].free.fits(&load.request))
}
