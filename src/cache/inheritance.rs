//! What a pod or a Job gets from the workload at the top of its owners: its gang, its queue and its terms.
//!
//! The cache keeps them with that worked in, so nothing else has to climb from one owner to the next. The watches of
//! different kinds are not ordered, so it is worked in anew when an owner turns up or changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Cache, PodEntry};
use crate::api::{
    Dialect, GangGrouping, Kind, Meta, ObjectKey, Pod, PodSet, SetMember, Template, Workload, WorkloadKey,
};
use crate::messages::Why;
use crate::model::{HashMap, PodId};

/// An AppWrapper, its RayJob and that one's RayCluster are three. Labels could also make a circle.
const MAX_DEPTH: usize = 4;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Dependent {
    Pod(PodId),
    Job(ObjectKey),
    /// A workload that its owner has made, such as a RayJob's RayCluster.
    Part(WorkloadKey),
}

#[derive(Default)]
pub struct Dependents {
    by_owner: HashMap<WorkloadKey, BTreeSet<Dependent>>,
    /// The Jobs that have inherited anything, as they were read.
    jobs: HashMap<ObjectKey, Workload>,
}

impl Dependents {
    fn count(&mut self, owner: WorkloadKey, dependent: Dependent, is_present: bool) {
        let dependents = self.by_owner.entry(owner.clone()).or_default();
        if is_present {
            dependents.insert(dependent);
        } else {
            dependents.remove(&dependent);
        }
        if dependents.is_empty() {
            self.by_owner.remove(&owner);
        }
    }

    pub fn count_pod(&mut self, id: PodId, entry: &PodEntry, is_present: bool) {
        let members = [entry.as_read(), &entry.pod.template].map(|template| template.set.as_deref());
        let job = entry.pod.job.as_ref().filter(|_| names_native_group(entry.as_read()));
        let job = job.map(|job| WorkloadKey { kind: Kind::Job, key: entry.meta.key.sibling(&job.name) });
        for owner in members.into_iter().flatten().map(|member| member.key(&entry.meta)).chain(job) {
            self.count(owner, Dependent::Pod(id), is_present);
        }
    }

    fn count_job(&mut self, meta: &Meta, job: &Workload, is_present: bool) {
        let versions = [Some(job), self.jobs.get(&meta.key)].into_iter().flatten();
        let owners: Vec<_> = versions.filter_map(|job| Some(job.member.as_ref()?.0.key(meta))).collect();
        for owner in owners {
            self.count(owner, Dependent::Job(meta.key.clone()), is_present);
        }
    }

    pub fn count_part(&mut self, (meta, part): &(Meta, Workload), is_present: bool) {
        if let Some((member, _)) = part.member.as_deref() {
            self.count(member.key(meta), Dependent::Part(WorkloadKey::of(meta, part)), is_present);
        }
    }

    pub fn len(&self) -> usize {
        self.by_owner.len() + self.jobs.len()
    }
}

fn names_native_group(template: &Template) -> bool {
    template.group.as_ref().is_some_and(|group| group.dialect == Dialect::Native)
}

/// Where a pod or a Job belongs.
struct Membership<'a> {
    /// `None` if it stands by itself.
    member: Option<SetMember>,
    top: Option<&'a Workload>,
    /// Its pod set, if the workload is a gang whatever PodGroup its operator adds.
    queued_as: Option<&'a PodSet>,
}

impl Cache {
    /// Whether the kind's objects are watched.
    pub fn reads(&self, kind: Kind) -> bool {
        self.config.reads(kind) && self.unreadable_kinds().all(|other| other != kind)
    }

    /// The topmost workload that has been seen of those that this one is a part of, or else itself.
    pub fn top_of(&self, key: &WorkloadKey) -> Option<&(Meta, Workload)> {
        let above = |(meta, workload): &&(Meta, Workload)| self.workload(&workload.member.as_ref()?.0.key(meta));
        std::iter::successors(self.workload(key), above).take(MAX_DEPTH).last()
    }

    /// The pods that say that they are the workload's, whichever gangs they are in.
    pub fn pods_of(&self, key: &WorkloadKey) -> impl Iterator<Item = &PodEntry> + use<'_> {
        let dependents = self.dependents.by_owner.get(key).into_iter().flatten();
        dependents.filter_map(|dependent| if let Dependent::Pod(id) = dependent { self.pod(*id) } else { None })
    }

    /// The workloads that it has made, and that those have made.
    pub(super) fn parts_of(&self, owner: &WorkloadKey) -> Vec<WorkloadKey> {
        let made_by = |level: &Vec<WorkloadKey>| {
            let dependents = level.iter().filter_map(|owner| self.dependents.by_owner.get(owner)).flatten();
            Some(
                dependents
                    .filter_map(|dependent| if let Dependent::Part(key) = dependent { Some(key.clone()) } else { None })
                    .collect(),
            )
        };
        std::iter::successors(Some(vec![owner.clone()]), made_by).take(MAX_DEPTH).skip(1).flatten().collect()
    }

    /// Whether the member's workload is sure to show in a watch, unless it has been deleted.
    pub(super) fn expects_owner(&self, member: &SetMember) -> bool {
        self.reads(member.kind) && (member.uid.is_some() || !member.kind.is_integration())
    }

    fn home_of(&self, meta: &Meta, member: &SetMember) -> Membership<'_> {
        let Some((top_meta, top)) = self.top_of(&member.key(meta)) else {
            let stays = !member.kind.is_set() || self.expects_owner(member);
            return Membership { member: stays.then(|| member.clone()), top: None, queued_as: None };
        };
        if !top.kind.is_integration() {
            return Membership { member: Some(member.clone()), top: None, queued_as: None };
        }
        let role = top.pod_sets.iter().find(|role| role.name == member.role);
        let is_tuttis = |role| self.gang_of_role(top_meta, top, role).is_some();
        let is_in_gang = top.kind.is_set() && role.map_or_else(|| top.pod_sets.iter().any(is_tuttis), is_tuttis);
        let of_top = || SetMember {
            kind: top.kind,
            set: top_meta.key.name.clone(),
            uid: Some(top_meta.uid.clone()),
            role: member.role.clone(),
            run: 0,
        };
        let member = if top.kind == member.kind { member.clone() } else { of_top() };
        Membership {
            member: (is_in_gang || !top.kind.is_set()).then_some(member),
            top: Some(top),
            queued_as: role.filter(|role| is_in_gang && top.has_queue_label() && role.group.is_none()),
        }
    }

    /// Works it into the pod, and gives the template as it was read if that has changed. `old` is its last version.
    pub(super) fn inherit(&self, meta: &Meta, pod: &mut Pod, old: Option<&PodEntry>) -> Option<Arc<Template>> {
        if pod.template.set.is_none() && !names_native_group(&pod.template) {
            return None;
        }
        let mut template = Template::clone(&pod.template);
        let job = pod.job.as_ref().map(|job| self.job(&meta.key.sibling(&job.name)).map(|(_, job)| job.pods()));
        // The Job controller adds a group of its own making, and the Job says all that is in that.
        if names_native_group(&template) && job.is_some_and(|pods| pods.is_none_or(|pods| pods.group != template.group))
        {
            template.group = None;
        }
        if let Some(member) = pod.template.set.as_deref() {
            let is_gone =
                member.kind.is_integration() && self.reads(member.kind) && self.workload(&member.key(meta)).is_none();
            match old.filter(|_| is_gone).map(|old| &old.pod.template) {
                // An owner goes before its pods do, and they stay in their gang meanwhile.
                Some(old) => keep_home(&mut template, old),
                None => self.move_home(meta, member, &mut template),
            }
            if member.kind == Kind::NativeWorkload {
                self.size_native_group(meta, member, job.flatten(), &mut template);
            }
        }
        if pod.node.is_some() {
            template.validation_error = pod.template.validation_error.clone();
        }
        (template != *pod.template).then(|| std::mem::replace(&mut pod.template, Arc::new(template)))
    }

    fn move_home(&self, meta: &Meta, member: &SetMember, template: &mut Template) {
        let Membership { member: home, top, queued_as } = self.home_of(meta, member);
        let is_in_gang = home.as_ref().is_some_and(|home| home.kind.is_one_gang());
        if is_in_gang || !self.reads(member.kind) {
            template.plain_group.take_if(|group| group.is_implied);
        }
        template.set = home.map(Box::new);
        if let Some(role) = queued_as {
            (template.group, template.role) = (None, role.pod_role().clone());
        }
        let Some(top) = top else { return };
        template.queue = top.queue.clone().or(template.queue.take());
        // A gang that stands for its whole workload reads the rest there.
        if !is_in_gang {
            let paused = template.terms.paused;
            template.terms = template.terms.under(&top.terms);
            // Its operator would take the loss of its pods for a failure.
            template.terms.paused &= paused || !top.kind.is_set();
        }
        if top.kind.grouping() == Some(GangGrouping::Replicas) {
            template.validation_error = top.validation_error.clone().or(template.validation_error.take());
        }
    }

    /// A Job stays a gang by itself, so it must have the whole group.
    fn size_native_group(&self, meta: &Meta, member: &SetMember, job: Option<&PodSet>, template: &mut Template) {
        let groups = self.workload(&member.key(meta)).map(|(_, workload)| &workload.pod_sets);
        let size = groups.and_then(|groups| groups.iter().find(|group| group.name == member.role)).map(PodSet::minimum);
        let why = match (size, &mut template.plain_group) {
            (None, _) => Why::NativeWorkloadNotFound { name: member.set.clone(), group: member.role.clone() },
            (Some(size), _) if job.is_some_and(|job| job.parallelism < size) => {
                Why::Incompatible { one: "spec.workloadRef", other: "a Job that has only a part of that group" }
            }
            (Some(size), Some(group)) => return group.total = size,
            (Some(_), None) => return,
        };
        template.validation_error.get_or_insert(why.into());
    }

    /// The same for a Job, which takes the place of `old`.
    pub(super) fn inherit_job(&mut self, old: Option<&(Meta, Workload)>, new: Option<&mut (Meta, Workload)>) {
        if let Some((meta, job)) = old {
            self.dependents.count_job(meta, job, false);
            self.dependents.jobs.remove(&meta.key);
        }
        let Some((meta, job)) = new else { return };
        let Some((member, index)) = job.member.as_deref() else { return };
        let Membership { member: home, queued_as, .. } = self.home_of(meta, member);
        let leaves_group = queued_as.is_some() && job.pods().group.is_some();
        if leaves_group || home.as_ref() != Some(member) {
            let home = home.map(|home| Box::new((home, *index)));
            self.dependents.jobs.insert(meta.key.clone(), job.clone());
            job.member = home;
            job.change_pods(|pods| drop(pods.group.take_if(|_| leaves_group)));
        }
        self.dependents.count_job(meta, job, true);
    }

    /// Takes the workload's Jobs and pods in again, as they were read.
    pub(super) fn pass_down(&mut self, owner: &WorkloadKey) {
        let parts = self.parts_of(owner);
        let dependents = parts.iter().chain([owner]).filter_map(|owner| self.dependents.by_owner.get(owner)).flatten();
        for dependent in dependents.cloned().collect::<BTreeSet<_>>().into_iter().rev() {
            match dependent {
                Dependent::Part(_) => {}
                Dependent::Job(key) => {
                    let as_read = |(meta, job): &(Meta, Workload)| {
                        (meta.clone(), self.dependents.jobs.get(&key).unwrap_or(job).clone())
                    };
                    self.set_job(&key, self.job(&key).map(as_read));
                }
                Dependent::Pod(id) => {
                    let Some(entry) = self.pod(id) else { continue };
                    self.put_pod(entry.meta.clone(), Pod { template: entry.as_read().clone(), ..entry.pod.clone() });
                }
            }
        }
    }

    /// After a kind has become readable, or stopped being so.
    pub(super) fn pass_down_all(&mut self) {
        let parts = self.sets.workloads.iter().filter(|(_, (_, workload))| workload.member.is_some());
        let owners: BTreeSet<WorkloadKey> =
            parts.map(|(key, _)| key).chain(self.dependents.by_owner.keys()).cloned().collect();
        for owner in owners {
            if let Some(part) = self.sets.workloads.get(&owner).cloned() {
                self.set_workload(owner.clone(), Some(part));
            }
            self.pass_down(&owner);
        }
    }
}

fn keep_home(template: &mut Template, old: &Template) {
    template.set.clone_from(&old.set);
    template.role.clone_from(&old.role);
    template.plain_group.clone_from(&old.plain_group);
    template.group.take_if(|_| old.group.is_none());
    template.queue = old.queue.clone().or(template.queue.take());
}
