//! Which pods are Tutti's to place: those that name it or, for an extender, kube-scheduler's that are in a gang or a
//! queue.

use std::time::Duration;

use super::terms::{gang_preempts, priority_of};
use super::{Cache, Change, Gang, PodEntry};
use crate::api::{Meta, Pod, PodSet, Workload, WorkloadKey};
use crate::model::{GangId, Name, PodId, QueueKind, Time};

/// The watches of different kinds are not ordered. An owner that hasn't shown after so long is taken to be deleted.
const OWNER_SHOWS_WITHIN: Duration = Duration::from_secs(30);
const MAX_PROFILES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours(PodId, GangId),
    Others,
    /// The watches have yet to show the pod, or an owner that may name a queue.
    Unknown,
}

impl Cache {
    pub fn is_extender(&self) -> bool {
        self.config.is_extender
    }
}

pub fn is_ours(cache: &Cache, meta: &Meta, pod: &Pod) -> bool {
    if !cache.config.is_extender {
        return cache.config.answers_to(&pod.template.scheduler);
    }
    let top = || cache.top_of(&pod.template.set.as_ref()?.key(meta));
    let is_queued = || {
        job_of(cache, meta, pod).is_some_and(|(meta, job)| places_job(cache, meta, job))
            || top().is_some_and(|(_, top)| top.queue.is_some())
    };
    let was_placed_here = pod.node.is_some() && (pod.attempt.is_some() || pod.confirmed_charge().is_some());
    was_placed_here || is_profile(cache, &pod.template.scheduler) && (pod.template.names_gang_or_queue() || is_queued())
}

/// An extender admits a Job of any scheduler, since it may not have heard of its profile yet.
pub fn places_pods_of(cache: &Cache, pods: &PodSet) -> bool {
    if !cache.config.is_extender {
        return cache.config.answers_to(&pods.scheduler);
    }
    pods.queue.is_some()
        || pods.group.is_some()
        || pods.pod_template.as_ref().is_some_and(|pod_template| pod_template.template().names_gang_or_queue())
}

pub fn places_job(cache: &Cache, meta: &Meta, job: &Workload) -> bool {
    let is_queued_above = || job.member.as_ref().is_some_and(|member| is_set_queued(cache, &member.0.key(meta)));
    places_pods_of(cache, job.pods()) || cache.config.is_extender && is_queued_above()
}

pub fn is_set_queued(cache: &Cache, key: &WorkloadKey) -> bool {
    cache.owners_of_set(key).any(|(_, owner)| owner.queue.is_some())
}

fn is_profile(cache: &Cache, scheduler: &Name) -> bool {
    scheduler.is_empty() || cache.config.answers_to(scheduler) || cache.profiles.contains(scheduler)
}

pub fn job_of<'a>(cache: &'a Cache, meta: &Meta, pod: &Pod) -> Option<&'a (Meta, Workload)> {
    let owner = pod.job.as_ref()?;
    cache.job(&meta.key.sibling(&owner.name)).filter(|(meta, _)| meta.uid == owner.uid)
}

/// For a pod as kube-scheduler shows it.
pub fn ownership_of(cache: &Cache, meta: &Meta, pod: &Pod, now: Time) -> Ownership {
    let known = cache.find_pod(meta).filter(|(_, entry)| entry.ours);
    let namespace = &meta.key.namespace;
    let is_doubtful = || !has_owners(cache, meta, pod) && now.since(meta.created) < OWNER_SHOWS_WITHIN;
    match known.and_then(|(id, entry)| Some(Ownership::Ours(id, entry.gang?))) {
        Some(ours) if cache.manages(namespace) => ours,
        _ if !cache.manages(namespace) && cache.namespaces.contains_key(namespace) => Ownership::Others,
        _ if is_ours(cache, meta, pod) || is_doubtful() => Ownership::Unknown,
        _ => Ownership::Others,
    }
}

fn has_owners(cache: &Cache, meta: &Meta, pod: &Pod) -> bool {
    (pod.job.is_none() || job_of(cache, meta, pod).is_some())
        && pod.template.set.as_ref().is_none_or(|member| {
            let is_built_in = cache.reads(member.kind) && !member.kind.is_custom();
            !(is_built_in || cache.expects_owner(member)) || cache.has_owners(&member.key(meta))
        })
}

/// kube-scheduler has called about a pod that names this scheduler.
pub fn learn_profile(cache: &mut Cache, scheduler: &Name) {
    if !is_profile(cache, scheduler) && cache.profiles.len() < MAX_PROFILES {
        cache.profiles.insert(scheduler.clone());
        for gang in cache.gangs.keys().collect::<Vec<_>>() {
            adopt_members(cache, gang);
        }
    }
}

/// Takes on the members that were seen before whatever makes them Tutti's.
pub fn adopt_members(cache: &mut Cache, id: GangId) {
    let gang = &cache.gangs[id];
    if !cache.config.is_extender || gang.ours as usize == gang.members.len() {
        return;
    }
    // After a restart, the rest of a half-bound gang can't wait for its profile to be heard of.
    let is_begun = gang.latest_attempt().is_some();
    let due =
        cache.members(gang).filter(|(_, entry)| !entry.ours && (is_begun || is_ours(cache, &entry.meta, &entry.pod)));
    for id in due.map(|(id, _)| id).collect::<Vec<_>>() {
        cache.index_pod(id, -1);
        cache.pods[id].ours = true;
        cache.index_pod(id, 1);
        cache.changes.push(Change::Pod { id, reshaped: false });
    }
}

/// The lowest of its pods' own priorities, which is what counts against pods that are in no queue.
pub fn lowest_pod_priority(cache: &Cache, gang: &Gang) -> i32 {
    gang.templates().map(|template| priority_of(cache, template)).min().unwrap_or(0)
}

/// As outside a ClusterQueue, `preemptionPolicy: Never` counts.
pub fn preempts_unmanaged_pods(cache: &Cache, gang: &Gang) -> bool {
    gang_preempts(cache, gang, &QueueKind::BuiltIn.named(Name::default()))
}

pub fn has_pod_affinity(gang: &Gang) -> bool {
    gang.member_templates()
        .any(|template| template.shape.peers.as_ref().is_some_and(|peers| !peers.affinity.is_empty()))
}

pub fn outranks(cache: &Cache, pod: &Pod, gang: &Gang) -> bool {
    priority_of(cache, &pod.template) > lowest_pod_priority(cache, gang)
}

/// kube-scheduler's running pods that are in no gang and no queue, and have a lower priority: each with that.
pub fn unmanaged_pods_below(cache: &Cache, priority: i32) -> impl Iterator<Item = (PodId, &PodEntry, i32)> {
    let is_unmanaged_pod = |PodEntry { meta, pod, ours, .. }: &PodEntry| {
        !ours
            && pod.occupies().is_some()
            && !pod.template.names_gang_or_queue()
            && is_profile(cache, &pod.template.scheduler)
            && cache.manages(&meta.key.namespace)
    };
    let ranked = cache.pods.iter().map(|(id, entry)| (id, entry, priority_of(cache, &entry.pod.template)));
    ranked.filter(move |(_, entry, pod_priority)| *pod_priority < priority && is_unmanaged_pod(entry))
}
