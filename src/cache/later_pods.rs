//! The pods that a group's controller makes only once its first members have started, such as Spark's executors.
//! Their room is reserved with those first members, which would otherwise take all the room and wait for ever.

use std::sync::Arc;

use super::pod_templates::{defaulted, with_named_claims};
use super::{Cache, Gang, PodEntry, Stage, put};
use crate::api::{Kind, Pod, PodSet, REPLICA_INDEX, Template, WorkloadKey};
use crate::model::{
    Amount, CPU, Footprint, MEMORY, Name, NodeRules, PODS, Resources, Shape, TaintEffect, Toleration,
    is_extended_resource,
};

/// So that a wild `minResources` costs little.
const MAX_PLACEHOLDERS: Amount = 1_024;
/// Reasons show it.
const ROLE: Name = Name::new_static("minResources");

/// Placeholders for what the members in these stages leave of the gang's whole size, each with its number of pods.
pub fn later_pods(cache: &Cache, gang: &Gang, there: &[Stage]) -> Vec<(PodEntry, u32)> {
    let min_resources = gang.group.as_deref().map(|(_, group)| &group.min_resources);
    let min_resources = min_resources.filter(|asked| !gang.is_set() && asked.iter().next().is_some());
    let workers = later_workers(cache, gang);
    if workers.is_none() && min_resources.is_none() {
        return Vec::new();
    }
    let members = cache.members(gang).map(|(_, entry)| entry);
    let members: Vec<&PodEntry> =
        members.filter(|entry| there.contains(&entry.stage()) || entry.stage() == Stage::Succeeded).collect();
    let Some(first) = members.iter().min_by_key(|entry| (entry.meta.created, &entry.meta.key.name)) else {
        return Vec::new();
    };
    match (workers, min_resources) {
        (Some(workers), _) => rest_of_replica(cache, workers, first, members.len() as u32).into_iter().collect(),
        (None, asked) => asked.and_then(|asked| rest_of(cache, asked, first, &members)).into_iter().collect(),
    }
}

/// The pod set that a replica of a LeaderWorkerSet gets only when its leader has started, if it does.
pub fn later_workers<'a>(cache: &'a Cache, gang: &'a Gang) -> Option<&'a PodSet> {
    let member = gang.member_templates().next().filter(|_| gang.key.is_pod_group())?.set.as_ref()?;
    let key = WorkloadKey { kind: member.kind, key: gang.key.key.sibling(&member.set) };
    cache.workload(&key)?.1.pod_sets.iter().find(|pods| !pods.after_ready.is_empty())
}

/// Works the ResourceClaims into the template of a LeaderWorkerSet's later workers, if they may have any.
pub(super) fn build_later_template(cache: &mut Cache, key: &WorkloadKey) {
    let drawn = cache.workload(key).and_then(|(meta, set)| {
        let pod_template = set.pod_sets.iter().find(|pods| !pods.after_ready.is_empty())?.pod_template.as_ref()?;
        let template = defaulted(cache, &meta.key, pod_template).ok()?;
        template.resource_claims.is_some().then(|| (meta.clone(), Template { claims: Vec::new(), ..template }))
    });
    let new = drawn.map(|(meta, template)| with_named_claims(cache, &meta, template));
    if put(&mut cache.sets.later_templates, key, new.clone()) != new {
        cache.revise(|gang| gang.key.is_pod_group());
    }
}

/// The LeaderWorkerSet of which the gang is a replica, and its index there.
pub fn replica_of(cache: &Cache, gang: &Gang) -> Option<(WorkloadKey, u32)> {
    let (_, entry) = cache.members(gang).next().filter(|_| gang.key.is_pod_group())?;
    let member = entry.pod.template.set.as_ref().filter(|member| member.kind == Kind::LeaderWorkerSet)?;
    Some((member.key(&entry.meta), entry.pod.identity.labels.get(REPLICA_INDEX)?.parse().ok()?))
}

/// How many pods its workload wants that replica to have.
pub fn size_of_replica(cache: &Cache, (key, index): &(WorkloadKey, u32)) -> u32 {
    let roles =
        cache.workload(key).filter(|(_, set)| !set.finished).into_iter().flat_map(|(_, set)| set.pod_sets.iter());
    roles.filter(|role| *index < role.replicas).map(|role| role.parallelism).fold(0, u32::saturating_add)
}

fn rest_of_replica(cache: &Cache, workers: &PodSet, leader: &PodEntry, present: u32) -> Option<(PodEntry, u32)> {
    let count = leader.pod.template.plain_group.as_ref()?.total.checked_sub(present).filter(|count| *count > 0)?;
    let pod_template = workers.pod_template.as_ref()?;
    let with_claims =
        leader.pod.template.set.as_ref().and_then(|member| cache.sets.later_templates.get(&member.key(&leader.meta)));
    let mut template = match with_claims {
        Some(template) => Template::clone(template),
        None => defaulted(cache, &leader.meta.key, pod_template).ok()?,
    };
    let mut identity = pod_template.identity.clone();
    // A replica that has a domain to itself says so in its leader's affinity.
    if template.shape.peers.is_none() && leader.shape().peers.as_ref().is_some_and(|peers| !peers.affinity.is_empty()) {
        (template.shape.peers, identity) = (leader.shape().peers.clone(), leader.pod.identity.clone());
    }
    Some((PodEntry::placeholder(Pod { template: Arc::new(template), identity, ..Pod::default() }), count))
}

/// Volcano's controller also lists what a ResourceQuota counts, such as `limits.cpu` and `count/pods`.
fn is_of_nodes(resource: &str) -> bool {
    let is_of_quotas = ["requests.", "limits.", "count/"].iter().any(|prefix| resource.starts_with(prefix));
    let is_built_in = [CPU, MEMORY, "ephemeral-storage"].contains(&resource) || resource.starts_with("hugepages-");
    is_built_in || is_extended_resource(resource) && !is_of_quotas
}

/// Nothing says what those pods are like. They are taken to be no larger than the first member, and to have one each
/// of a device that it lacks. Rounding down errs towards a gang that fits.
fn rest_of(cache: &Cache, asked: &Resources, first: &PodEntry, members: &[&PodEntry]) -> Option<(PodEntry, u32)> {
    let taken =
        |resource: &str| members.iter().map(|entry| entry.shape().footprint.requests.get(resource)).sum::<Amount>();
    let rest = asked
        .iter()
        .filter(|(resource, _)| is_of_nodes(resource))
        .map(|(resource, amount)| (resource, amount - taken(resource)));
    let rest: Vec<(&Name, Amount)> = rest.filter(|(_, amount)| *amount > 0).collect();
    let pods_for = |&(resource, amount): &(&Name, Amount)| match first.shape().footprint.requests.get(resource) {
        0 if is_extended_resource(resource) => amount,
        0 => cache
            .nodes
            .values()
            .map(|node| node.allocatable.get(resource))
            .filter(|most| *most > 0)
            .min()
            .map_or(1, |most| (amount + most - 1) / most),
        each => (amount + each - 1) / each,
    };
    // Devices can't be split, so there are no more pods than there are of the scarcest.
    let devices = rest.iter().filter(|(resource, _)| is_extended_resource(resource)).map(|(_, amount)| *amount).min();
    let count = rest.iter().map(pods_for).max()?.min(devices.unwrap_or(Amount::MAX)).min(MAX_PLACEHOLDERS);
    let each = rest.iter().map(|&(resource, amount)| (resource.clone(), amount / count));
    let footprint = Footprint { requests: each.chain([(PODS.into(), 1)]).collect(), ..Footprint::default() };
    let shape = Shape { rules: rules_for(cache, first, asked), footprint: Arc::new(footprint), ..Shape::default() };
    let template = Arc::new(Template { shape, role: ROLE, ..Template::default() });
    Some((PodEntry::placeholder(Pod { template, ..Pod::default() }), count as u32))
}

/// The first member's, unless its nodes could never have the whole gang. The others must then go elsewhere.
fn rules_for(cache: &Cache, first: &PodEntry, asked: &Resources) -> Arc<NodeRules> {
    let rules = &first.pod.template.shape.rules;
    let nodes: Vec<_> = cache.nodes.values().filter(|node| rules.suit(node)).collect();
    let has_enough = |(resource, amount): (&Name, Amount)| {
        !is_of_nodes(resource) || nodes.iter().map(|node| node.allocatable.get(resource)).sum::<Amount>() >= amount
    };
    if asked.iter().all(has_enough) {
        return rules.clone();
    }
    let any_taint = Toleration { key: None, value: None, effect: Some(TaintEffect::NoSchedule) };
    Arc::new(NodeRules { tolerations: vec![any_taint], ..NodeRules::default() })
}
