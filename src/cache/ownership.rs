//! Which pods are Tutti's to place: those that name it or, for an extender, kube-scheduler's that are in a gang or a
//! queue.

use std::time::Duration;

use super::{Cache, Change, Gang, PodEntry};
use crate::api::{Job, Meta, ObjectKey, Pod};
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

    pub(super) fn places(&self, meta: &Meta, pod: &Pod) -> bool {
        if !self.config.is_extender {
            return self.config.answers_to(&pod.template.scheduler);
        }
        let is_queued = || self.job_of(meta, pod).is_some_and(|(meta, job)| self.places_pods_of(meta, job));
        let was_placed_here = pod.node.is_some() && (pod.attempt.is_some() || pod.confirmed_charge().is_some());
        was_placed_here
            || self.is_profile(&pod.template.scheduler) && (pod.template.names_gang_or_queue() || is_queued())
    }

    /// An extender admits a Job of any scheduler, since it may not have heard of its profile yet.
    pub(super) fn places_pods_of(&self, meta: &Meta, job: &Job) -> bool {
        if !self.config.is_extender {
            return self.config.answers_to(&job.scheduler);
        }
        job.queue.is_some()
            || job.group.is_some()
            || job.pod_template.as_ref().is_some_and(|pod_template| pod_template.template().names_gang_or_queue())
            || job.member.as_ref().is_some_and(|member| self.is_set_queued(&meta.key.sibling(&member.0.set)))
    }

    pub(super) fn is_set_queued(&self, key: &ObjectKey) -> bool {
        self.owners_of_set(key).any(|(_, owner)| owner.queue.is_some())
    }

    fn is_profile(&self, scheduler: &Name) -> bool {
        scheduler.is_empty() || self.config.answers_to(scheduler) || self.profiles.contains(scheduler)
    }

    pub(super) fn job_of(&self, meta: &Meta, pod: &Pod) -> Option<&(Meta, Job)> {
        let owner = pod.job.as_ref()?;
        self.job(&meta.key.sibling(&owner.name)).filter(|(meta, _)| meta.uid == owner.uid)
    }

    /// For a pod as kube-scheduler shows it.
    pub fn ownership(&self, meta: &Meta, pod: &Pod, now: Time) -> Ownership {
        let known = self.find_pod(meta).filter(|(_, entry)| entry.ours);
        let namespace = &meta.key.namespace;
        let is_doubtful = || !self.has_owners(meta, pod) && now.since(meta.created) < OWNER_SHOWS_WITHIN;
        match known.and_then(|(id, entry)| Some(Ownership::Ours(id, entry.gang?))) {
            Some(ours) if self.manages(namespace) => ours,
            _ if !self.manages(namespace) && self.namespaces.contains_key(namespace) => Ownership::Others,
            _ if self.places(meta, pod) || is_doubtful() => Ownership::Unknown,
            _ => Ownership::Others,
        }
    }

    fn has_owners(&self, meta: &Meta, pod: &Pod) -> bool {
        let has_set = |key| {
            let train_jobs = self.job_set(&key).map(|(_, set)| usize::from(set.train_job.is_some()));
            train_jobs.is_some_and(|count| self.owners_of_set(&key).count() > count)
        };
        (pod.job.is_none() || self.job_of(meta, pod).is_some())
            && pod.template.set.as_ref().is_none_or(|member| has_set(meta.key.sibling(&member.set)))
    }

    /// kube-scheduler has called about a pod that names this scheduler.
    pub fn learn_profile(&mut self, scheduler: &Name) {
        if !self.is_profile(scheduler) && self.profiles.len() < MAX_PROFILES {
            self.profiles.insert(scheduler.clone());
            for gang in self.gangs.keys().collect::<Vec<_>>() {
                self.adopt_members(gang);
            }
        }
    }

    /// Takes on the members that were seen before whatever makes them Tutti's.
    pub fn adopt_members(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        if !self.config.is_extender || gang.ours as usize == gang.members.len() {
            return;
        }
        // After a restart, the rest of a half-bound gang can't wait for its profile to be heard of.
        let is_begun = gang.latest_attempt().is_some();
        let due =
            self.members(gang).filter(|(_, entry)| !entry.ours && (is_begun || self.places(&entry.meta, &entry.pod)));
        for id in due.map(|(id, _)| id).collect::<Vec<_>>() {
            self.index_pod(id, -1);
            self.pods[id].ours = true;
            self.index_pod(id, 1);
            self.changes.push(Change::Pod { id, reshaped: false });
        }
    }

    /// The lowest of its pods' own priorities, which is what counts against pods that are in no queue.
    pub fn pod_priority(&self, gang: &Gang) -> i32 {
        gang.templates().map(|template| self.priority_of(template)).min().unwrap_or(0)
    }

    /// As outside a ClusterQueue, `preemptionPolicy: Never` counts.
    pub fn preempts_unmanaged_pods(&self, gang: &Gang) -> bool {
        self.preempts(gang, &QueueKind::BuiltIn.named(Name::default()))
    }

    pub fn has_pod_affinity(&self, gang: &Gang) -> bool {
        gang.member_templates()
            .any(|template| template.shape.peers.as_ref().is_some_and(|peers| !peers.affinity.is_empty()))
    }

    pub fn outranks(&self, pod: &Pod, gang: &Gang) -> bool {
        self.priority_of(&pod.template) > self.pod_priority(gang)
    }

    /// kube-scheduler's running pods that are in no gang and no queue, and have a lower priority: each with that.
    pub fn unmanaged_pods_below(&self, priority: i32) -> impl Iterator<Item = (PodId, &PodEntry, i32)> {
        let is_unmanaged_pod = |PodEntry { meta, pod, ours, .. }: &PodEntry| {
            !ours
                && pod.occupies().is_some()
                && !pod.template.names_gang_or_queue()
                && self.is_profile(&pod.template.scheduler)
                && self.manages(&meta.key.namespace)
        };
        let ranked = self.pods.iter().map(|(id, entry)| (id, entry, self.priority_of(&entry.pod.template)));
        ranked.filter(move |(_, entry, pod_priority)| *pod_priority < priority && is_unmanaged_pod(entry))
    }
}
