//! Joins the queue objects into one tree, and finds the faults that take more than one object to see.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::Cache;
use super::accounts::share_among_in;
use super::provisioning::check_fault;
use crate::api::{Kind, ObjectKey, QueueObject, Queueing, ROOT_QUEUE, StopPolicy};
use crate::messages::Reason;
use crate::model::{
    Amount, Name, Queue, QueueKey, QueueKind, QueueTree, Quota, Share, ShareAmong, Time, Victims, format_amount,
};

/// A tree that is deeper than this is taken for a mistake. Every decision walks up it.
const MAX_DEPTH: usize = 64;

/// The `Active` condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    pub active: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Health {
    pub fn ready() -> Health {
        Health { active: true, reason: "Ready", message: "Can admit new workloads".into() }
    }

    pub(super) fn inactive(reason: &'static str, message: String) -> Health {
        Health { active: false, reason, message }
    }

    pub(super) fn flawed(validation_error: &Reason) -> Health {
        Health::inactive(validation_error.code.as_str(), validation_error.why.to_string())
    }
}

pub(super) struct TreeBuilder<'a> {
    cache: &'a Cache,
    tree: QueueTree,
    /// Only the queues that are inactive.
    faults: BTreeMap<QueueKey, Health>,
    created: BTreeMap<QueueKey, Time>,
}

impl TreeBuilder<'_> {
    /// The tree, and the health of each queue in it.
    pub fn build(cache: &Cache) -> (QueueTree, BTreeMap<QueueKey, Health>) {
        let mut builder =
            TreeBuilder { cache, tree: QueueTree::default(), faults: BTreeMap::new(), created: BTreeMap::new() };
        builder.read_objects();
        builder.add_parents();
        builder.cut_cycles();
        builder.check_sums();
        builder.pass_faults_down();
        builder.withhold_guarantees();
        let TreeBuilder { mut tree, mut faults, .. } = builder;
        let mut health = BTreeMap::new();
        for (key, queue) in &mut tree.queues {
            // As in Kueue, what runs in an inactive queue is left alone.
            queue.reclaimable &= key.kind != QueueKind::ClusterQueue || !faults.contains_key(key);
            health.insert(key.clone(), faults.remove(key).unwrap_or_else(Health::ready));
        }
        (tree, health)
    }

    fn fault(&mut self, key: &QueueKey, reason: &'static str, message: String) {
        self.faults.entry(key.clone()).or_insert(Health::inactive(reason, message));
    }

    fn read_objects(&mut self) {
        let config = &self.cache.config;
        self.tree.exempt = config.queueing.exclude_resource_prefixes.clone();
        self.tree.cuts = self.cache.heroes.cuts().cloned().collect();
        self.tree
            .fair_rules
            .extend(config.fair_sharing.preemption_strategies.iter().filter(|_| config.fair_sharing.enable));
        let kinds = [Kind::ResourceFlavor, Kind::Cohort, Kind::ClusterQueue, Kind::VolcanoQueue];
        for (meta, object) in kinds.into_iter().flat_map(|kind| self.cache.all_queueing(kind)) {
            match object {
                Queueing::Flavor(flavor_object) => {
                    let mut flavor = flavor_object.flavor.clone();
                    // They are not written on the pods, so kube-scheduler would never offer the nodes that they open.
                    flavor.tolerations.retain(|_| !self.cache.config.is_extender);
                    self.tree.flavors.insert(meta.key.name.clone(), flavor);
                }
                Queueing::Queue(queue_object) => {
                    let key = queue_object.kind.named(meta.key.name.clone());
                    self.faults.extend(self.own_fault(&key, queue_object).map(|fault| (key.clone(), fault)));
                    self.created.insert(key.clone(), meta.created);
                    let mut queue = queue_object.spec.clone();
                    // A newer gang that runs has had its turn by usage, and would pass the older one again.
                    if share_among_in(config, Some(&queue)) != ShareAmong::None
                        && queue.preemption.within == Victims::LowerOrNewerEqualPriority
                    {
                        queue.preemption.within = Victims::LowerPriority;
                    }
                    self.tree.queues.insert(key, queue);
                }
                _ => {}
            }
        }
    }

    fn own_fault(&self, key: &QueueKey, queue: &QueueObject) -> Option<Health> {
        let stopped = || match key.kind {
            QueueKind::Volcano => format!("{key} is not Open. Open it to start its gangs."),
            _ => format!("{key} has stopPolicy {:?}. Set it to None to start its gangs.", queue.stop),
        };
        let flavors = match &queue.spec.quota {
            Quota::Flavored(groups) if key.kind == QueueKind::ClusterQueue => groups.as_slice(),
            _ => &[],
        };
        (queue
            .terminating
            .then(|| Health::inactive("Terminating", format!("{key} is being deleted. Use another queue."))))
        .or_else(|| queue.validation_error.as_ref().map(Health::flawed))
        .or_else(|| flavors.iter().flat_map(|group| &group.flavors).find_map(|(name, _)| self.flavor_fault(key, name)))
        .or_else(|| check_fault(self.cache, key, queue))
        .or_else(|| (queue.stop != StopPolicy::None).then(|| Health::inactive("Stopped", stopped())))
    }

    fn flavor_fault(&self, key: &QueueKey, name: &Name) -> Option<Health> {
        let Some((_, Queueing::Flavor(flavor))) = self.cache.queueing(Kind::ResourceFlavor, &ObjectKey::global(name))
        else {
            let message =
                format!("{key}: spec.resourceGroups names ResourceFlavor {name}, which doesn't exist. Create it.");
            return Some(Health::inactive("FlavorNotFound", message));
        };
        let missing =
            flavor.topology.as_ref().filter(|topology| !self.cache.networks.topologies.contains_key(*topology));
        flavor.validation_error.as_ref().map(Health::flawed).or_else(|| {
            let message = format!("ResourceFlavor {name}: spec.topologyName {} doesn't exist. Create it.", missing?);
            Some(Health::inactive("TopologyNotFound", message))
        })
    }

    /// A cohort needs no object, and nor does Volcano's root.
    fn add_parents(&mut self) {
        let parents = self.tree.queues.iter().filter_map(|(key, queue)| Some((key.clone(), queue.parent.clone()?)));
        for (key, parent) in parents.collect::<Vec<_>>() {
            if self.tree.queues.contains_key(&parent) {
                continue;
            }
            match parent.kind {
                QueueKind::Volcano if parent.name != ROOT_QUEUE => {
                    self.fault(
                        &key,
                        "Invalid",
                        format!("{key}: spec.parent names {parent}, which doesn't exist. Create it."),
                    );
                    self.detach(&key);
                }
                QueueKind::Volcano => self.add_root(),
                _ => drop(
                    self.tree.queues.insert(parent, Queue { quota: Quota::Flavored(Vec::new()), ..Queue::default() }),
                ),
            }
        }
    }

    fn add_root(&mut self) {
        let root = || Queue { quota: Quota::Shared(Box::default()), ..Queue::default() };
        self.tree.queues.entry(QueueKind::Volcano.named(ROOT_QUEUE)).or_insert_with(root);
    }

    /// Takes the queue from its parent. A Volcano Queue goes under the root, where it can't reclaim from others.
    fn detach(&mut self, key: &QueueKey) {
        let is_shared = key.kind == QueueKind::Volcano && key.name != ROOT_QUEUE;
        if is_shared {
            self.add_root();
        }
        if let Some(queue) = self.tree.queues.get_mut(key) {
            queue.parent = is_shared.then(|| QueueKind::Volcano.named(ROOT_QUEUE));
            clear_guarantees(queue);
        }
    }

    fn cut_cycles(&mut self) {
        let mut graph = DiGraph::<QueueKey, ()>::new();
        let nodes: BTreeMap<_, _> =
            self.tree.queues.keys().map(|key| (key.clone(), graph.add_node(key.clone()))).collect();
        for (key, queue) in &self.tree.queues {
            if let Some(parent) = &queue.parent {
                _ = graph.add_edge(nodes[key], nodes[parent], ());
            }
        }
        // `tarjan_scc` recurses, and a long chain of parents would overflow the stack.
        let components = kosaraju_scc(&graph);
        for cycle in components.iter().filter(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0])) {
            let names: BTreeSet<&str> = cycle.iter().map(|&node| graph[node].name.as_str()).collect();
            let names = names.into_iter().take(8).collect::<Vec<_>>().join(", ");
            for key in cycle.iter().map(|&node| &graph[node]) {
                let (reason, field) =
                    if key.kind == QueueKind::Volcano { ("Invalid", "parent") } else { ("CohortCycle", "parentName") };
                self.fault(
                    key,
                    reason,
                    format!("{key}: spec.{field} makes a cycle of {names}. Give one of them another parent."),
                );
                self.detach(key);
            }
        }
        for key in self
            .tree
            .queues
            .keys()
            .filter(|key| self.ancestors(key).nth(MAX_DEPTH).is_some())
            .cloned()
            .collect::<Vec<_>>()
        {
            self.fault(&key, "Invalid", format!("{key} has more than {MAX_DEPTH} ancestors. Make the tree flatter."));
            self.detach(&key);
        }
    }

    fn ancestors(&self, key: &QueueKey) -> impl Iterator<Item = &QueueKey> {
        let parent = |key: &QueueKey| self.tree.queues.get(key)?.parent.as_ref();
        std::iter::successors(parent(key), move |key| parent(key))
    }

    /// Children can't be promised more than their parent. As with Volcano's webhook, the later one is refused.
    fn check_sums(&mut self) {
        let mut keys: Vec<QueueKey> =
            self.created.keys().filter(|key| key.kind == QueueKind::Volcano).cloned().collect();
        keys.sort_by_key(|key| self.created[key]);
        let mut promised = BTreeMap::<(QueueKey, &str, Name), Amount>::new();
        for key in keys {
            let Some(parent) = self.ancestors(&key).next().filter(|parent| parent.name != ROOT_QUEUE).cloned() else {
                continue;
            };
            let (Some(share), Some(limits)) = (share(&self.tree.queues[&key]), share(&self.tree.queues[&parent]))
            else {
                continue;
            };
            let fields =
                [("deserved", &share.deserved, &limits.deserved), ("guarantee", &share.guarantee, &limits.guarantee)];
            let claims = fields.into_iter().flat_map(|(field, amounts, limits)| {
                amounts
                    .iter()
                    .filter_map(move |(name, &amount)| Some((field, name.clone(), amount, *limits.get(name)?)))
            });
            let sum = |(field, name, amount, limit): (_, Name, Amount, Amount)| {
                let entry = (parent.clone(), field, name);
                (promised.get(&entry).unwrap_or(&0) + amount, limit, entry)
            };
            let sums: Vec<_> = claims.map(sum).collect();
            match sums.iter().find(|(sum, limit, _)| sum > limit) {
                None => promised.extend(sums.into_iter().map(|(sum, _, entry)| (entry, sum))),
                Some((sum, limit, (_, field, name))) => {
                    let sum = format_amount(name, *sum);
                    let limit = format_amount(name, *limit);
                    let problem = format!("makes {sum} {name} with its siblings', and {parent} has {limit}");
                    self.fault(&key, "Invalid", format!("{key}: spec.{field} {problem}. Lower it."));
                    self.tree.queues.get_mut(&key).into_iter().for_each(clear_guarantees);
                }
            }
        }
    }

    /// Naming no queue must not be a way to use what is guaranteed to one.
    fn withhold_guarantees(&mut self) {
        if self.tree.queues.values().filter_map(share).any(|share| !share.guarantee.is_empty()) {
            let queue =
                Queue { parent: Some(QueueKind::Volcano.named(ROOT_QUEUE)), reclaimable: false, ..Queue::default() };
            self.tree.queues.insert(QueueKind::BuiltIn.named("default"), queue);
        }
    }

    fn pass_faults_down(&mut self) {
        let inherited = |key: &QueueKey| {
            let fault = self.ancestors(key).find_map(|ancestor| self.faults.get(ancestor))?;
            Some((
                key.clone(),
                Health { message: format!("an ancestor of {key} is inactive. {}", fault.message), ..fault.clone() },
            ))
        };
        let inherited: Vec<_> =
            self.tree.queues.keys().filter(|key| !self.faults.contains_key(key)).filter_map(inherited).collect();
        self.faults.extend(inherited);
    }
}

fn share(queue: &Queue) -> Option<&Share> {
    match &queue.quota {
        Quota::Shared(share) => Some(share),
        _ => None,
    }
}

/// A faulty queue must not keep anything from the others.
fn clear_guarantees(queue: &mut Queue) {
    if let Quota::Shared(share) = &mut queue.quota {
        (share.deserved, share.guarantee) = Default::default();
    }
}
