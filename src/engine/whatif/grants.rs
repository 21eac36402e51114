//! What a gang could be given: quota or nodes. Those ahead of it want the same, so each is rehearsed with the whole
//! line.

use std::cmp::Reverse;
use std::sync::Arc;

use super::copy::{WhatIf, replace_queues};
use super::{generous_effort, least_that_works, request_to_advise_on};
use crate::engine::placement::{feasible_domains, fit_bound_of};
use crate::engine::queue::{FlavorAssignment, SchedulingQueue, bypassable_reservations};
use crate::engine::state::{FlavorResourceId, NodeId, QueueId, State, Sum};
use crate::engine::{Effort, Engine};
use crate::model::{
    Accelerators, Amount, CPU, ExtraNodes, ExtraQuota, GangId, HashSet, MEMORY, Name, Node, NodeStorage, Quota, Remedy,
    Resources, format_amount,
};

const MAX_EXTRA_NODES: u32 = 5_000;
const HOSTNAME: &str = "kubernetes.io/hostname";

/// One way in which the gang's queue could admit it.
#[derive(Clone)]
struct Want {
    gang: GangId,
    queue: QueueId,
    /// What is short, and by how much.
    short: Vec<(FlavorResourceId, Amount)>,
    /// The most that one pod takes of each.
    of_one_pod: Vec<(FlavorResourceId, Amount)>,
    /// A node of the kind that it needs.
    pattern: Option<Node>,
}

/// It copies the engine some dozen times, so it is not for the scheduler's loop.
pub fn grants_for(engine: &mut Engine, gang: GangId) -> Vec<Remedy> {
    let class = request_to_advise_on(&engine.state, &engine.pending, gang).and(engine.pending.class_of(gang));
    let Some((queue, assignments)) = class.map(|class| (class.key.queue, class.assignments.clone())) else {
        return Vec::new();
    };
    let mut wants: Vec<Want> = assignments
        .least()
        .map(|assignment| want_of(&mut engine.state, &engine.pending, gang, queue, assignment))
        .collect();
    wants.sort_by_key(|want| want.pattern.is_none());
    let (short, paid): (Vec<&Want>, Vec<&Want>) = wants.iter().partition(|want| !want.short.is_empty());
    let mut for_quota = generous_effort();
    let mut for_nodes = generous_effort();
    let quota =
        short.iter().find_map(|want| Some(as_remedy(engine, want, least_steps(engine, want, 0, &mut for_quota)?, 0)));
    // A share of the cluster grows with it, so nodes may help where quota is short.
    let nodes = paid.iter().chain(&short).find_map(|want| {
        let nodes =
            extra_nodes(&engine.state.catalog.accelerators, want, least_nodes(engine, want, 0, &mut for_nodes)?)?;
        Some(Remedy::MoreNodes { with_those_ahead: serves_others(engine, want, 0, nodes.count), nodes })
    });
    let remedies: Vec<_> = quota.into_iter().chain(nodes).collect();
    match wants.first().filter(|_| remedies.is_empty()) {
        Some(want) => both(engine, &crowded(&engine.state, &engine.pending, want)).into_iter().collect(),
        None => remedies,
    }
}

fn both(engine: &Engine, want: &Want) -> Option<Remedy> {
    let most = Some(most_steps(&engine.state, &engine.pending, want)).filter(|most| *most > 0)?;
    let has_nodes = start_with(engine, want, most, 0, &mut generous_effort()).is_some();
    let nodes = if has_nodes { 0 } else { least_nodes(engine, want, most, &mut generous_effort())? };
    Some(as_remedy(engine, want, least_steps(engine, want, nodes, &mut generous_effort())?, nodes))
}

/// With the quota that would be short too once those who wait beside it had started.
fn crowded(state: &State, pending: &SchedulingQueue, want: &Want) -> Want {
    let asked = asked_beside(state, pending, want)
        .only(|pair, _| want.of_one_pod.iter().any(|(other_pair, _)| *other_pair == pair));
    let is_new = |pair: &FlavorResourceId| want.short.iter().all(|(other_pair, _)| other_pair != pair);
    let further = state.quotas.shortages(want.queue, &asked).map(|shortage| shortage.pair).filter(is_new);
    let short = want.short.iter().copied().chain(further.map(|pair| (pair, want.step(pair)))).collect();
    Want { short, ..want.clone() }
}

fn want_of(
    state: &mut State,
    pending: &SchedulingQueue,
    gang: GangId,
    queue: QueueId,
    assignment: &FlavorAssignment,
) -> Want {
    let most = |pair| assignment.charges.iter().map(|charge| charge.sum.get(pair)).max().unwrap_or(0);
    let of_one_pod = assignment.total.iter().map(|(pair, _)| (pair, most(pair))).collect();
    let short = {
        let mut tx = state.begin();
        let bypassable = bypassable_reservations(&tx, pending, gang);
        tx.open(&bypassable);
        let shortages = tx.quotas.shortages(queue, &assignment.total);
        shortages.map(|shortage| (shortage.pair, shortage.asked - shortage.left)).collect()
    };
    let pattern = pattern_for(state, assignment).and_then(|node| Some(state.empty[node].node.as_deref()?.clone()));
    Want { gang, queue, short, of_one_pod, pattern }
}

/// In the empty cluster: a node that takes most of the largest pods, from the domain that has most room for them.
fn pattern_for(state: &mut State, assignment: &FlavorAssignment) -> Option<NodeId> {
    let pod_sets = &assignment.pod_sets;
    let pod_set = pod_sets.sets.first()?;
    let fit_bound = fit_bound_of(state, pod_sets);
    let homes = feasible_domains(state, &fit_bound).unwrap_or_default();
    let room = |nodes: &&Vec<NodeId>| -> u64 {
        nodes
            .iter()
            .map(|&node| u64::from(state.cluster[node].free.holds(&pod_set.load.request, pod_sets.pods())))
            .sum()
    };
    let best = homes.iter().rev().max_by_key(room).into_iter().flatten();
    let home: HashSet<Name> = best.map(|&node| state.cluster[node].name.clone()).collect();
    let open: Vec<NodeId> = state.empty.filter(&pod_set.shape.rules).nodes().collect();
    let holds = |node: &NodeId| state.empty[*node].free.holds(&pod_set.load.request, pod_sets.pods());
    open.into_iter().filter(|node| holds(node) > 0).max_by_key(|node| {
        let name = &state.empty[*node].name;
        (home.contains(name), holds(node), Reverse(name))
    })
}

/// The first step of quota is what the gang lacks, and each further one is a pod's worth for those ahead of it.
fn least_steps(engine: &Engine, want: &Want, nodes: u32, effort: &mut Effort) -> Option<u32> {
    least_that_works(most_steps(&engine.state, &engine.pending, want), |steps| {
        let after = start_with(engine, want, steps, nodes, effort)?;
        let queue = after.state.quotas.find(&engine.state.quotas[want.queue].key)?;
        let unused = want.short.iter().filter_map(|&(pair, _)| {
            Some(after.state.quotas.left_of(queue, &engine.state.quotas.names(pair))? / want.step(pair))
        });
        Some(steps.saturating_sub(unused.min().and_then(|steps| u32::try_from(steps).ok()).unwrap_or(0)))
    })
}

fn least_nodes(engine: &Engine, want: &Want, steps: u32, effort: &mut Effort) -> Option<u32> {
    want.pattern.as_ref()?;
    let pods: usize = engine.pending.all().map(|(_, pending)| pending.request.pods() as usize).sum();
    let most = pods.min(MAX_EXTRA_NODES as usize) as u32;
    least_that_works(most, |nodes| {
        let after = start_with(engine, want, steps, nodes, effort)?;
        let new = after.state.cluster.nodes().filter(|(_, node)| engine.state.cluster.find(&node.name).is_none());
        Some(new.filter(|(id, _)| !after.state.allocations.allocations_on(*id).is_empty()).count() as u32)
    })
}

/// By all who wait in its tree.
fn asked_beside(state: &State, pending: &SchedulingQueue, want: &Want) -> Sum {
    let mut asked = Sum::default();
    for class in pending.classes.values().filter(|class| class.root == state.quotas[want.queue].root) {
        for assignment in &class.assignments.full {
            asked.add(&assignment.total, class.size() as u32);
        }
    }
    asked
}

fn most_steps(state: &State, pending: &SchedulingQueue, want: &Want) -> u32 {
    let asked = asked_beside(state, pending, want);
    let steps = want.short.iter().map(|&(pair, _)| asked.get(pair) / want.step(pair) + 1).max().unwrap_or(0);
    u32::try_from(steps).unwrap_or(u32::MAX)
}

fn serves_others(engine: &Engine, want: &Want, steps: u32, nodes: u32) -> bool {
    let after = start_with(engine, want, steps, nodes, &mut generous_effort());
    after.is_some_and(|after| {
        engine.pending.all().any(|(gang, _)| gang != want.gang && after.pending.get(gang).is_none())
    })
}

fn start_with(engine: &Engine, want: &Want, steps: u32, nodes: u32, effort: &mut Effort) -> Option<Engine> {
    WhatIf::start_after(engine, want.gang, effort, |engine| {
        for (number, pattern) in (0..nodes).zip(want.pattern.iter().cycle()) {
            // No real node has such a name, and it sorts last, so that real nodes are filled first.
            let name = Name::from(format!("~{number}"));
            let labels = pattern.labels.iter().map(|(key, value)| (key, if key == HOSTNAME { &name } else { value }));
            let labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
            let mut next = engine.state.cluster.devices.end_of_counters;
            let devices = pattern.devices.as_ref().map(|devices| Arc::new(devices.copied_for(&name, &mut next)));
            let node = Node { name: name.clone(), labels, hold: None, devices, ..pattern.clone() };
            engine.state.set_node(&name, Some(Arc::new(node)));
            if let Some(storage) = engine.state.storage.get(&pattern.name) {
                engine.state.set_storage(&name, NodeStorage { attached: Vec::new(), ..storage.clone() });
            }
        }
        if steps > 0 {
            raise_quota(engine, want, steps);
        }
    })
}

/// A ClusterQueue's nominal quota, or the capability of a Volcano Queue and of its ancestors.
fn raise_quota(engine: &mut Engine, want: &Want, steps: u32) {
    let mut tree = engine.state.quotas.whole_tree(engine.state.quotas.cuts.clone());
    for (pair, amount) in want.amounts(steps) {
        let (flavor, resource) = engine.state.quotas.names(pair);
        for queue in engine.state.quotas.path(want.queue) {
            match tree.queues.get_mut(&engine.state.quotas[queue].key).map(|queue| &mut queue.quota) {
                Some(Quota::Flavored(groups)) if queue == want.queue => {
                    for group in groups {
                        let Some(index) = group.resources.iter().position(|other| *other == resource) else {
                            continue;
                        };
                        let flavors = group.flavors.iter_mut().filter(|(name, _)| *name == flavor);
                        let limits = flavors.filter_map(|(_, limits)| limits.get_mut(index));
                        for limits in limits {
                            limits.nominal = limits.nominal.saturating_add(amount);
                        }
                    }
                }
                Some(Quota::Shared(share)) => {
                    let capability = share.capability.get_mut(&resource).into_iter();
                    for limit in capability {
                        *limit = limit.saturating_add(amount);
                    }
                }
                _ => {}
            }
        }
    }
    replace_queues(engine, tree);
}

fn as_remedy(engine: &Engine, want: &Want, steps: u32, nodes: u32) -> Remedy {
    let extra = |(pair, amount)| {
        let (flavor, resource) = engine.state.quotas.names(pair);
        let amount = format_amount(&resource, amount);
        let flavor = Some(flavor).filter(|name| !name.is_empty());
        ExtraQuota { resource, flavor, amount }
    };
    let is_capped = |ancestor: &QueueId| match engine.state.quotas.stated(*ancestor) {
        Quota::Shared(share) => {
            want.short.iter().any(|ancestor| share.capability.contains_key(&engine.state.quotas.names(ancestor.0).1))
        }
        _ => *ancestor == want.queue,
    };
    let raised = engine
        .state
        .quotas
        .path(want.queue)
        .filter(is_capped)
        .map(|ancestor| engine.state.quotas[ancestor].key.to_string());
    let queue = raised.collect::<Vec<_>>().join(" and ");
    Remedy::MoreQuota {
        queue,
        quota: want.amounts(steps).map(extra).collect(),
        nodes: extra_nodes(&engine.state.catalog.accelerators, want, nodes),
        with_those_ahead: serves_others(engine, want, steps, nodes),
    }
}

impl Want {
    fn step(&self, pair: FlavorResourceId) -> Amount {
        self.of_one_pod.iter().find(|(other_pair, _)| *other_pair == pair).map_or(1, |(_, amount)| *amount).max(1)
    }

    fn amounts(&self, steps: u32) -> impl Iterator<Item = (FlavorResourceId, Amount)> {
        let further = Amount::from(steps.saturating_sub(1));
        self.short.iter().map(move |&(pair, lack)| (pair, lack.saturating_add(self.step(pair).saturating_mul(further))))
    }
}

fn extra_nodes(accelerators: &Accelerators, want: &Want, count: u32) -> Option<ExtraNodes> {
    let like = want.pattern.as_ref().filter(|_| count > 0)?;
    let matters = |name: &Name| accelerators.contains(name) || name == CPU || name == MEMORY;
    let size = like.allocatable.iter().filter(|(name, _)| matters(name)).map(|(name, amount)| (name.clone(), amount));
    Some(ExtraNodes { count, like: like.name.clone(), size: Resources::from_iter(size).to_string() })
}
