//! Sets, such as JobSets, and their parents, such as TrainJobs: their gangs, and which of them speaks for a gang.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::later_pods::build_later_template;
use super::ownership::{is_set_queued, places_pods_of};
use super::updates::job_terms;
use super::{Cache, Change, Gang, GangKey, PodEntry};
use crate::api::{GangGrouping, Kind, Meta, ObjectKey, PodGroup, PodSet, SetMember, Template, Workload, WorkloadKey};
use crate::messages::{Reason, Why};
use crate::model::{GangId, HashMap, IndexSet};

#[derive(Default)]
pub struct Sets {
    pub workloads: HashMap<WorkloadKey, (Meta, Workload)>,
    /// The Jobs of each, whichever scheduler they are for.
    children: HashMap<WorkloadKey, BTreeSet<ObjectKey>>,
    /// The gangs whose active roles must be worked out again.
    pub outdated: IndexSet<GangId>,
    /// By LeaderWorkerSet: the workers that come after their leader, with their ResourceClaims worked in.
    pub later_templates: BTreeMap<WorkloadKey, Arc<Template>>,
}

impl Cache {
    pub fn workload(&self, key: &WorkloadKey) -> Option<&(Meta, Workload)> {
        if key.kind == Kind::Job { self.jobs.get(&key.key) } else { self.sets.workloads.get(key) }
    }

    pub fn gang_of_workload(&self, key: &WorkloadKey) -> Option<GangId> {
        match key.kind {
            Kind::Job => self.job(&key.key).and_then(|(meta, job)| self.find_gang(&GangKey::of_job(meta, job))),
            _ => self.find_gang(self.gangs_of_set(&key.runs_as()).first()?),
        }
    }

    /// The workload that runs as the set, if it has been seen.
    fn parent(&self, set: &WorkloadKey) -> Option<&(Meta, Workload)> {
        let (kind, reference) = self.workload(set)?.1.parent.as_deref()?;
        self.workload(&WorkloadKey { kind: *kind, key: set.key.clone() }).filter(|(meta, _)| meta.uid == reference.uid)
    }

    /// Whether the set and its parent, if it has one, have been seen.
    pub(super) fn has_owners(&self, set: &WorkloadKey) -> bool {
        self.workload(set).is_some_and(|(_, workload)| workload.parent.is_none() || self.parent(set).is_some())
    }

    /// The set's parent if it has one, and then the set.
    pub(super) fn owners_of_set(&self, key: &WorkloadKey) -> impl Iterator<Item = &(Meta, Workload)> + use<'_> {
        self.parent(key).into_iter().chain(self.workload(key))
    }

    /// The objects that speak for all of the gang's pods, the topmost first. A PodGroup is not among them.
    pub fn owners<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = &'a (Meta, Workload)> {
        let job = || self.own_workload(gang).or_else(|| self.job(gang.jobs.first()?));
        let of_set = gang.sets.first().into_iter().flat_map(|key| self.owners_of_set(key));
        of_set.chain(gang.sets.is_empty().then(job).flatten())
    }

    /// The object on which its user looks for news of the gang.
    pub fn event_target<'a>(&'a self, gang: &'a Gang) -> Option<(Kind, &'a Meta)> {
        let top = self.owners(gang).next().filter(|_| gang.sets.len() == 1);
        top.map(|(meta, job)| (job.kind, meta)).or_else(|| Some((gang.key.kind, self.owner(gang)?)))
    }

    /// The workload that its user submitted, if the gang is only one of its replicas or runs.
    pub fn submitted_as<'a>(&'a self, gang: &'a Gang) -> Option<&'a (Meta, Workload)> {
        if !gang.sets.is_empty() {
            return None;
        }
        if gang.key.kind == Kind::Job {
            return self.workload(self.own_workload(gang)?.1.run_of.as_ref()?);
        }
        let (_, entry) = self.members(gang).next()?;
        self.top_of(&entry.as_read().set.as_ref()?.key(&entry.meta))
    }

    /// The TrainJob whose controller makes the gang's PodGroup. From Trainer 2.4, it does so only while that runs.
    pub(super) fn maker_of_group<'a>(&'a self, gang: &'a Gang) -> Option<&'a (Meta, Workload)> {
        self.parent(gang.sets.first()?).filter(|(_, parent)| parent.suspended || gang.members.is_empty())
    }

    /// Whether the PodGroup is only what an operator adds to a workload that is a gang already.
    pub fn is_stand_in(&self, group: &PodGroup) -> bool {
        let owner = group.owner.as_ref().filter(|owner| owner.kind.is_set()).and_then(|owner| self.top_of(owner));
        owner.is_some_and(|(_, owner)| owner.admission.is_some())
    }

    /// What must be suspended for the pod to go, if that takes no other gang's pods with it.
    pub fn top_workload(&self, entry: &PodEntry) -> Option<&(Meta, Workload)> {
        let gang = self.gang(entry.gang?)?;
        if let Some(member) = entry.pod.template.set.as_ref().filter(|member| member.kind.is_one_gang()) {
            let key = member.key(&entry.meta);
            let is_own = self.workload(&key).is_some_and(|(meta, _)| is_of(member, meta));
            return self.owners_of_set(&key).next().filter(|_| is_own && self.gangs_of_set(&key) == [gang.key.clone()]);
        }
        let owner = entry.pod.job.as_ref()?;
        self.job(&entry.meta.key.sibling(&owner.name))
            .filter(|(meta, _)| meta.uid == owner.uid && gang.jobs.contains(&meta.key))
    }

    /// The gang of the role's pods, if they are Tutti's.
    pub(super) fn gang_of_role(&self, meta: &Meta, set: &Workload, role: &PodSet) -> Option<GangKey> {
        let key = WorkloadKey::of(meta, set);
        let is_part = set.member.as_ref().is_some_and(|member| self.reads(member.0.kind));
        let is_ours = match set.kind.grouping() {
            Some(GangGrouping::Gang) if !is_part => {
                places_pods_of(self, role) || self.config.is_extender && is_set_queued(self, &key)
            }
            // Its pods may get their scheduler from the webhook, and a PodGroup is a gang whoever places it.
            Some(GangGrouping::PodGroup) => role.group.is_some() && !set.finished,
            _ => false,
        };
        is_ours.then(|| role.group.as_ref().map_or(GangKey::of_set(key), |group| GangKey::of_group(meta, group)))
    }

    /// There is more than one only if its templates name different PodGroups.
    pub(super) fn gangs_of_set(&self, key: &WorkloadKey) -> Vec<GangKey> {
        let Some((meta, set)) = self.workload(key) else { return Vec::new() };
        let keys: IndexSet<GangKey> =
            set.pod_sets.iter().filter_map(|role| self.gang_of_role(meta, set, role)).collect();
        keys.into_iter().collect()
    }

    /// Its Jobs, of any run, each with its index in its role.
    pub(super) fn children(&self, key: &WorkloadKey) -> impl Iterator<Item = (&SetMember, u32, &Workload)> {
        let jobs = self.sets.children.get(key).into_iter().flatten().filter_map(|key| self.job(key));
        let jobs = jobs.filter_map(|(_, job)| job.member.as_deref().map(|(member, index)| (member, *index, job)));
        let set = self.workload(key);
        jobs.filter(move |(member, ..)| set.is_some_and(|(meta, _)| is_of(member, meta)))
    }

    /// A set that is suspended may keep no record of having run, but its Jobs do.
    pub(super) fn has_run(&self, key: &ObjectKey, job: &Workload) -> bool {
        let set = || WorkloadKey { kind: job.kind.runs_as(), key: key.clone() };
        job.has_run || job.kind != Kind::Job && self.children(&set()).any(|(.., job)| job.has_run)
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

    /// Until its set and that one's parent have been seen, neither a gang's size nor its queue is known.
    pub(super) fn missing_owner(&self, gang: &Gang) -> Option<Reason> {
        let (kind, name) = match gang.sets.first() {
            Some(key) => (self.workload(key)?.1.parent.as_ref().filter(|_| !self.has_owners(key))?.0, &key.key.name),
            None if gang.key.kind.is_set() => (gang.key.kind, &gang.key.key.name),
            None => {
                let (meta, job) = self.job(gang.jobs.first()?)?;
                let member = &job.member.as_ref().filter(|member| job.managed && member.0.kind.is_set())?.0;
                self.workload(&member.key(meta)).is_none().then_some((member.kind, &member.set))?
            }
        };
        Some(Why::OwnerNotFound { kind: kind.name(), name: name.clone() }.into())
    }

    pub(super) fn set_workload(&mut self, changed: WorkloadKey, new: Option<(Meta, Workload)>) {
        if changed.kind == Kind::Job {
            return self.set_job(&changed.key, new);
        }
        let key = &changed.runs_as();
        let before = self.gangs_of_set(key);
        let is_present = new.is_some();
        let was_queued = is_set_queued(self, key);
        let old = self.sets.workloads.remove(&changed);
        let reordered = old.as_ref().map(job_terms) != new.as_ref().map(job_terms);
        let has_new_legacy = old.as_ref().map(legacy) != new.as_ref().map(legacy);
        old.iter().for_each(|old| self.dependents.count_part(old, false));
        new.iter().for_each(|new| self.dependents.count_part(new, true));
        let above = old.iter().chain(&new).find_map(|(meta, part)| self.top_of(&part.member.as_ref()?.0.key(meta)));
        let above = above.and_then(|(meta, top)| self.gang_of_workload(&WorkloadKey::of(meta, top)));
        self.sets.outdated.extend(above);
        self.sets.workloads.extend(new.map(|new| (changed.clone(), new)));
        if changed.kind == Kind::LeaderWorkerSet {
            build_later_template(self, &changed);
        }

        let top = self.owners_of_set(key).next().filter(|(_, job)| job.suspended || job.suspended_for.is_some());
        let paused = top.map(|(meta, job)| WorkloadKey::of(meta, job));
        let after = self.gangs_of_set(key);
        // Pods that have come before their JobSet are in a gang that it may turn out to have no part in.
        let early = Some(GangKey::of_set(key.clone())).filter(|key| key.kind.is_set() && self.find_gang(key).is_some());
        for gang_key in before.iter().chain(&after).chain(&early) {
            let id = self.gang_for(gang_key.clone());
            let gang = &mut self.gangs[id];
            gang.paused_jobs.retain(|job_key| job_key.runs_as() != *key);
            gang.sets.remove(key);
            if after.contains(gang_key) {
                gang.sets.insert(key.clone());
                gang.paused_jobs.extend(paused.clone());
            }
            gang.revision += u64::from(reordered);
            self.sets.outdated.insert(id);
            self.dirty.insert(id);
        }
        let has_new_queue = self.config.is_extender && was_queued != is_set_queued(self, key);
        let is_heeded =
            changed.kind.is_integration() || self.workload(&changed).is_some_and(|(_, set)| set.member.is_some());
        if has_new_queue || is_present && is_heeded && (has_new_legacy || before != after) {
            self.pass_down(key);
        }
        self.changes.push(Change::Job(changed));
    }

    /// Call it with a Job as it was (`present` is false), and then as it is.
    pub(super) fn note_child(&mut self, meta: &Meta, job: &Workload, present: bool) {
        let Some(set) = job.member.as_ref().map(|member| member.0.key(meta)) else { return };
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

/// What its pods may inherit.
fn legacy((meta, workload): &(Meta, Workload)) -> impl PartialEq {
    let counts: Vec<_> = workload.pod_sets.iter().map(|pods| (pods.parallelism, pods.after_ready.len())).collect();
    (&meta.uid, &workload.member, &workload.queue, &workload.terms, &workload.validation_error, counts)
}

/// Whether it belongs to this set, and not to an earlier one of that name.
pub(super) fn is_of(member: &SetMember, set: &Meta) -> bool {
    member.set == set.key.name && member.uid.as_ref().is_none_or(|uid| *uid == set.uid)
}
