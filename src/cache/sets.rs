//! JobSets and TrainJobs: the gangs that they belong to, and which of them speaks for a gang.

use std::collections::BTreeSet;

use super::ownership::{is_set_queued, places_pods_of};
use super::{Cache, Change, Gang, GangKey, PodEntry};
use crate::api::{Job, JobKey, JobSet, Kind, Meta, ObjectKey, SetMember, SetRole};
use crate::messages::{Reason, Why};
use crate::model::{GangId, HashMap, IndexSet};

#[derive(Default)]
pub struct Sets {
    pub job_sets: HashMap<ObjectKey, (Meta, Job)>,
    pub train_jobs: HashMap<ObjectKey, (Meta, Job)>,
    /// The Jobs of each JobSet, whichever scheduler they are for.
    children: HashMap<ObjectKey, BTreeSet<ObjectKey>>,
    /// The gangs whose active roles must be worked out again.
    pub outdated: IndexSet<GangId>,
}

impl Cache {
    pub fn workload(&self, JobKey { kind, key }: &JobKey) -> Option<&(Meta, Job)> {
        match kind {
            Kind::JobSet => self.sets.job_sets.get(key),
            Kind::TrainJob => self.sets.train_jobs.get(key),
            _ => self.jobs.get(key),
        }
    }

    pub fn gang_of_workload(&self, JobKey { kind, key }: &JobKey) -> Option<GangId> {
        match kind {
            Kind::Job => self.job(key).and_then(|(meta, job)| self.find_gang(&GangKey::of_job(meta, job))),
            _ => self.find_gang(self.gangs_of_set(key).first()?),
        }
    }

    pub(super) fn job_set(&self, key: &ObjectKey) -> Option<(&Meta, &JobSet)> {
        self.sets.job_sets.get(key).and_then(|(meta, job)| Some((meta, &**job.as_set()?)))
    }

    /// The JobSet's TrainJob if it has one, and then the JobSet.
    pub(super) fn owners_of_set(&self, key: &ObjectKey) -> impl Iterator<Item = &(Meta, Job)> + use<'_> {
        let uid = self.job_set(key).and_then(|(_, set)| set.train_job.as_ref()).map(|job_ref| &job_ref.uid);
        let train_job = self.sets.train_jobs.get(key).filter(|(meta, _)| Some(&meta.uid) == uid);
        train_job.into_iter().chain(self.sets.job_sets.get(key))
    }

    /// The objects that speak for all of the gang's pods, the topmost first. A PodGroup is not among them.
    pub(super) fn owners<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = &'a (Meta, Job)> {
        let job = || self.own_job(gang).or_else(|| self.job(gang.jobs.first()?));
        let of_set = gang.sets.first().into_iter().flat_map(|key| self.owners_of_set(key));
        of_set.chain(gang.sets.is_empty().then(job).flatten())
    }

    /// The object on which its user looks for news of the gang.
    pub fn event_target<'a>(&'a self, gang: &'a Gang) -> Option<(Kind, &'a Meta)> {
        let top = self.owners(gang).next().filter(|_| gang.sets.len() == 1);
        top.map(|(meta, job)| (job.kind(), meta)).or_else(|| Some((gang.key.kind, self.owner(gang)?)))
    }

    /// What must be suspended for the pod to go, if that takes no other gang's pods with it.
    pub fn top_job(&self, entry: &PodEntry) -> Option<&(Meta, Job)> {
        let gang = self.gang(entry.gang?)?;
        if let Some(member) = &entry.pod.template.set {
            let key = entry.meta.key.sibling(&member.set);
            let is_own = self.job_set(&key).is_some_and(|(meta, _)| is_of(member, meta));
            return self.owners_of_set(&key).next().filter(|_| is_own && self.gangs_of_set(&key) == [gang.key.clone()]);
        }
        let owner = entry.pod.job.as_ref()?;
        self.job(&entry.meta.key.sibling(&owner.name))
            .filter(|(meta, _)| meta.uid == owner.uid && gang.jobs.contains(&meta.key))
    }

    /// The gang of the role's pods, if they are Tutti's.
    pub(super) fn gang_of_role(&self, set: &Meta, role: &SetRole) -> Option<GangKey> {
        (places_pods_of(self, set, &role.job) || self.config.is_extender && is_set_queued(self, &set.key))
            .then(|| GangKey::of_job(set, &role.job))
    }

    /// There is more than one only if its templates name different PodGroups.
    pub(super) fn gangs_of_set(&self, key: &ObjectKey) -> Vec<GangKey> {
        let Some((meta, set)) = self.job_set(key) else { return Vec::new() };
        let keys: IndexSet<GangKey> = set.roles.iter().filter_map(|role| self.gang_of_role(meta, role)).collect();
        keys.into_iter().collect()
    }

    /// Its Jobs, of any run, each with its index in its role.
    pub(super) fn children<'a>(&'a self, set: &'a Meta) -> impl Iterator<Item = (&'a SetMember, u32, &'a Job)> {
        let jobs = self.sets.children.get(&set.key).into_iter().flatten().filter_map(|key| self.job(key));
        let jobs = jobs.filter_map(|(_, job)| job.member.as_deref().map(|(member, index)| (member, *index, job)));
        jobs.filter(|(member, ..)| is_of(member, set))
    }

    /// A JobSet that is suspended keeps no record of having run, but its Jobs do.
    pub(super) fn has_run(&self, key: &ObjectKey, job: &Job) -> bool {
        let set = self.job_set(key).filter(|_| job.kind() != Kind::Job);
        job.has_run || set.is_some_and(|(meta, _)| self.children(meta).any(|(.., job)| job.has_run))
    }

    /// Whether Trainer has yet to pass the `suspend` of the gang's TrainJob on to its JobSet. It may never manage to.
    pub fn is_trainer_behind(&self, gang: &Gang) -> bool {
        let mut owners = self.owners(gang).map(|(_, job)| job.suspended);
        owners.next().zip(owners.next()).is_some_and(|(train_job, set)| train_job != set)
    }

    /// Whether the member must go before its suspended owner is queued again. One that a running JobSet makes anew
    /// won't.
    pub fn lingers(&self, gang: &Gang, PodEntry { pod, .. }: &PodEntry) -> bool {
        !pod.terminating && !pod.has_ended() && (pod.node.is_some() || !self.is_trainer_behind(gang))
    }

    /// Until its JobSet and its TrainJob have been seen, neither a gang's size nor its queue is known.
    pub(super) fn missing_owner(&self, gang: &Gang) -> Option<Reason> {
        let (kind, name) = match gang.sets.first() {
            Some(key) => {
                let name = &self.job_set(key)?.1.train_job.as_ref()?.name;
                self.owners_of_set(key).nth(1).is_none().then_some((Kind::TrainJob, name))?
            }
            None if gang.key.kind == Kind::JobSet => (Kind::JobSet, &gang.key.key.name),
            None => {
                let (meta, job) = self.job(gang.jobs.first()?)?;
                let name = &job.member.as_ref().filter(|_| job.managed)?.0.set;
                self.job_set(&meta.key.sibling(name)).is_none().then_some((Kind::JobSet, name))?
            }
        };
        Some(Why::OwnerNotFound { kind: kind.name(), name: name.clone() }.into())
    }

    pub(super) fn set_owner(&mut self, kind: Kind, key: &ObjectKey, new: Option<(Meta, Job)>) {
        let before = self.gangs_of_set(key);
        let was_queued = is_set_queued(self, key);
        let all = if kind == Kind::JobSet { &mut self.sets.job_sets } else { &mut self.sets.train_jobs };
        let old = all.remove(key);
        let reordered = old.as_ref().map(super::updates::job_terms) != new.as_ref().map(super::updates::job_terms);
        all.extend(new.map(|new| (key.clone(), new)));

        let top = self.owners_of_set(key).next().filter(|(_, job)| job.suspended || job.suspended_for.is_some());
        let paused = top.map(|(meta, job)| JobKey::of(meta, job));
        let after = self.gangs_of_set(key);
        // Pods that have come before their JobSet are in a gang that it may turn out to have no part in.
        let early = Some(GangKey::of_set(key)).filter(|key| self.find_gang(key).is_some());
        for gang_key in before.iter().chain(&after).chain(&early) {
            let id = self.gang_for(gang_key.clone());
            let gang = &mut self.gangs[id];
            gang.paused_jobs.retain(|job_key| job_key.kind == Kind::Job || job_key.key != *key);
            gang.sets.remove(key);
            if after.contains(gang_key) {
                gang.sets.insert(key.clone());
                gang.paused_jobs.extend(paused.clone());
            }
            gang.revision += u64::from(reordered);
            self.sets.outdated.insert(id);
            self.dirty.insert(id);
        }
        if self.config.is_extender && was_queued != is_set_queued(self, key) {
            for child in self.sets.children.get(key).cloned().unwrap_or_default() {
                self.set_job(&child, self.job(&child).cloned());
            }
        }
        self.changes.push(Change::Job(JobKey { kind, key: key.clone() }));
    }

    /// Call it with a Job as it was (`present` is false), and then as it is.
    pub(super) fn note_child(&mut self, meta: &Meta, job: &Job, present: bool) {
        let Some(set) = job.member.as_ref().map(|member| meta.key.sibling(&member.0.set)) else { return };
        let children = self.sets.children.entry(set.clone()).or_default();
        if present {
            children.insert(meta.key.clone());
        } else if children.remove(&meta.key) && children.is_empty() {
            self.sets.children.remove(&set);
        }
        let gangs: Vec<GangId> = self.gangs_of_set(&set).iter().filter_map(|key| self.find_gang(key)).collect();
        self.sets.outdated.extend(gangs);
    }
}

/// Whether it belongs to this JobSet, and not to an earlier one of that name.
pub(super) fn is_of(member: &SetMember, set: &Meta) -> bool {
    member.set == set.key.name && member.uid.as_ref().is_none_or(|uid| *uid == set.uid)
}
