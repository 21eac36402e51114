//! What gangs ask for and pods use, in the terms in which people count it.

use super::resolved_queue::queue_object;
use super::{Cache, Gang, PodEntry, pods_due};
use crate::api::{Kind, ObjectKey, Pod, Queueing};
use crate::model::{Accelerators, Amount, DeviceUse, Name, QueueKey, Quota, Resources, Selector};

/// What a gang asks for at once.
#[derive(Clone, Default, PartialEq)]
pub struct Demand {
    pub pods: u32,
    pub gpus: f64,
    pub requests: Resources,
}

impl Demand {
    fn with(self, pods: u32, gpus: f64, requests: &Resources) -> Demand {
        Demand {
            pods: self.pods.saturating_add(pods),
            gpus: self.gpus + gpus * f64::from(pods),
            requests: self.requests.plus(requests, pods.into()),
        }
    }
}

/// By its pods, or by their templates while it has too few. A gang that is over is judged by the pods that are left.
pub fn demand_of(cache: &Cache, gang: &Gang) -> Demand {
    let gpus = |requests: &Resources| cache.config.accelerators.count(requests) as f64;
    let of_job = gang.planned_template().map(|template| (template, pods_due(cache, gang)));
    let planned = gang.active_roles.iter().flat_map(|roles| roles.due()).chain(of_job);
    let planned = planned.fold(Demand::default(), |sum, (template, pods)| {
        sum.with(pods, gpus(&template.shape.footprint.requests), &template.shape.footprint.requests)
    });

    let is_over = cache.members(gang).all(|(_, entry)| entry.pod.has_ended());
    let job = cache.own_workload(gang).filter(|_| gang.key.kind == Kind::Job);
    let members = cache.members(gang).map(|(_, entry)| entry).filter(|entry| is_over || !entry.pod.has_ended());
    let members = members.take(job.map_or(usize::MAX, |(_, job)| job.pods().parallelism as usize));
    let present = members
        .fold(Demand::default(), |sum, entry| sum.with(1, gpus_of(cache, entry), &entry.shape().footprint.requests));

    match gang.group.as_deref() {
        Some((_, group)) if planned.pods == 0 && present.pods == 0 => {
            Demand { pods: 0, gpus: gpus(&group.min_resources), requests: group.min_resources.clone() }
        }
        _ if planned.pods > present.pods => planned,
        _ => present,
    }
}

/// A share or a partition counts as its part of a GPU, and a claim that pods have in common is split among them.
pub fn gpus_of(cache: &Cache, entry: &PodEntry) -> f64 {
    let accelerators = &cache.config.accelerators;
    let is_uncounted_gpu = |used: &&DeviceUse| {
        let is_gpu = used.device.card.as_ref().is_some_and(|card| accelerators.contains(&card.resource));
        is_gpu && !used.is_counted && !used.is_admin
    };
    let claims = entry.devices().into_iter().flat_map(|devices| devices.iter()).map(|allocation| {
        let thousandths = allocation.uses.iter().filter(is_uncounted_gpu).map(|used| used.device.size_of(&used.share));
        let mut claims = entry.resource_claims().iter().filter_map(|key| cache.devices.claim(key));
        let pods = claims.find(|(meta, _)| allocation.is_of(&meta.uid)).map_or(1, |(_, claim)| claim.consumers.len());
        thousandths.sum::<Amount>() as f64 / 1000.0 / pods.max(1) as f64
    });
    claims.fold(accelerators.count(&entry.shape().footprint.requests) as f64, |sum, part| sum + part)
}

/// Whether it is a service's pod that has nothing to do with gangs, queues or GPUs, as most of a DaemonSet's are.
pub fn is_background(pod: &Pod, accelerators: &Accelerators) -> bool {
    let template = &pod.template;
    template.long_running
        && !pod.is_bare()
        && !template.names_gang_or_queue()
        && template.set.as_ref().is_none_or(|member| !member.kind.is_one_gang())
        && template.scheduler == "default-scheduler"
        && pod.attempt.is_none()
        && template.resource_claims.as_ref().is_none_or(|claims| claims.sources.is_empty())
        && accelerators.count(&template.shape.footprint.requests) == 0
}

/// The ResourceFlavor of the pod's GPUs: the one that Tutti has charged, or else the one that its node belongs to.
pub fn flavor_of(cache: &Cache, entry: &PodEntry, queue: Option<&QueueKey>) -> Option<Name> {
    let labels = &cache.nodes.get(entry.pod.node.as_ref()?)?.labels;
    let selector_of = |name: &Name| match cache.queueing(Kind::ResourceFlavor, &ObjectKey::global(name))? {
        (_, Queueing::Flavor(object)) => Some(&object.flavor.nodes),
        _ => None,
    };
    let takes_node = |name: &&Name| selector_of(name).is_some_and(|selector| selector.matches(labels));
    let Some(Quota::Flavored(groups)) = queue.and_then(|key| queue_object(cache, key)).map(|queue| &queue.spec.quota)
    else {
        let all = cache.all_queueing(Kind::ResourceFlavor).map(|(meta, _)| &meta.key.name).filter(takes_node);
        return all.max_by_key(|name| selector_of(name).map(|Selector(terms)| terms.len())).cloned();
    };
    let requests = &entry.shape().footprint.requests;
    let group = groups.iter().rev().max_by_key(|group| {
        let asked = || group.resources.iter().filter(|resource| requests.get(resource) > 0);
        (asked().any(|resource| cache.config.accelerators.contains(resource)), asked().next().is_some())
    })?;
    let flavors = || group.flavors.iter().map(|(name, _)| name);
    let is_charged = |name: &&Name| entry.pod.charge.as_ref().is_some_and(|charge| charge.flavors.contains(name));
    flavors().find(is_charged).or_else(|| flavors().find(takes_node)).cloned()
}
