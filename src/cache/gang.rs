//! A gang's identity, its members, and running counts of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use smallvec::SmallVec;

use super::active_roles::ActiveRoles;
use super::pods::{PodEntry, RoleStatus, Stage};
use crate::api::{
    Admission, BindAttempt, GroupName, Kind, Meta, ObjectKey, Phase, Pod, PodGroup, QueueName, Template, Workload,
    WorkloadKey,
};
use crate::messages::Reason;
use crate::model::{Minimum, Name, PodId, QueueKey, SmallSet, Sparse};

/// The object that a gang is named after: a PodGroup, a set, a Job or a lone pod. A group of plain pods has
/// none, and counts as a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GangKey {
    pub kind: Kind,
    pub key: ObjectKey,
    /// Empty for a group or a set, which pods join by name alone.
    pub uid: Name,
}

impl GangKey {
    pub fn of(kind: Kind, meta: &Meta) -> GangKey {
        let uid = if matches!(kind, Kind::Job | Kind::Pod) { meta.uid.clone() } else { Name::default() };
        GangKey { kind, key: meta.key.clone(), uid }
    }

    pub fn of_pod(meta: &Meta, pod: &Pod) -> GangKey {
        if let (None, Some(member)) =
            (&pod.template.group, pod.template.set.as_ref().filter(|member| member.kind.is_set()))
        {
            return GangKey::of_set(member.key(meta));
        }
        match (&pod.template.group, &pod.job, &pod.template.plain_group) {
            (Some(group), ..) => GangKey::of_group(meta, group),
            (_, Some(job), _) => GangKey { kind: Kind::Job, key: meta.key.sibling(&job.name), uid: job.uid.clone() },
            (.., Some(group)) => GangKey { kind: Kind::Pod, key: meta.key.sibling(&group.name), uid: Name::default() },
            (None, None, None) => GangKey::of(Kind::Pod, meta),
        }
    }

    pub fn of_job(meta: &Meta, job: &Workload) -> GangKey {
        match (&job.pods().group, job.member.as_deref().filter(|(member, _)| member.kind.is_set())) {
            (Some(group), _) => GangKey::of_group(meta, group),
            (None, Some((member, _))) => GangKey::of_set(member.key(meta)),
            (None, None) => GangKey::of(Kind::Job, meta),
        }
    }

    pub fn of_set(WorkloadKey { kind, key }: WorkloadKey) -> GangKey {
        GangKey { kind, key, uid: Name::default() }
    }

    /// How a message in that namespace speaks of it. What one team calls its work is not for another to read.
    pub fn as_seen_from(&self, namespace: &Name) -> String {
        match &self.key.namespace {
            other if other == namespace || other.is_empty() => self.to_string(),
            other => format!("a {} in namespace {other}", self.kind_in_words()),
        }
    }

    /// Whether it is one of Kueue's groups of plain pods.
    pub fn is_pod_group(&self) -> bool {
        self.kind == Kind::Pod && self.uid.is_empty()
    }

    fn kind_in_words(&self) -> &'static str {
        if self.is_pod_group() { "pod group" } else { self.kind.name() }
    }

    pub(super) fn of_group(member: &Meta, group: &GroupName) -> GangKey {
        GangKey { kind: group.dialect.kind(), key: member.key.sibling(&group.name), uid: Name::default() }
    }
}

impl fmt::Display for GangKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind_in_words(), self.key)
    }
}

/// Members by stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([u32; Stage::COUNT]);

impl Index<Stage> for Tally {
    type Output = u32;

    fn index(&self, stage: Stage) -> &u32 {
        &self.0[stage as usize]
    }
}

impl Tally {
    pub fn sum(&self, stages: &[Stage]) -> u32 {
        stages.iter().map(|&stage| self[stage]).sum()
    }
}

/// The counts are kept as pods change, so that an event costs the same in a gang of any size.
pub struct Gang {
    pub key: GangKey,
    pub group: Option<Box<(Meta, PodGroup)>>,
    /// The Jobs that make its pods, if they are Tutti's.
    pub jobs: Sparse<BTreeSet<ObjectKey>>,
    /// The other workloads that make its pods, or such Jobs.
    pub sets: Sparse<BTreeSet<WorkloadKey>>,
    /// Its top owners that are suspended, or carry Tutti's mark.
    pub paused_jobs: Sparse<BTreeSet<WorkloadKey>>,
    /// What its set runs now, if it is planned from one.
    pub(super) active_roles: Option<Box<ActiveRoles>>,
    /// The pods that its own Job would make, or why it can't.
    pub(super) pod_template: Option<Box<Result<Arc<Template>, Reason>>>,
    /// The node label of which its members must share one value.
    pub(super) domain: Sparse<Option<Name>>,
    pub admitted_to: Option<QueueKey>,
    pub(super) record: Option<Box<Admission>>,
    /// What its priority class was worth when it last had room. It counts while that class is missing.
    pub(super) class_priority: Option<i32>,
    /// Its objects that have stopped naming their queue, each as it was then.
    pub(super) unlabelled: Sparse<Vec<(Kind, Meta, QueueName)>>,
    /// Its members', each with their number.
    templates: SmallVec<[(Arc<Template>, u32); 1]>,
    pub members: SmallSet<PodId>,
    /// The members that are `Waiting` or `Invalid`.
    pub unplaced: SmallSet<PodId>,
    pub tally: Tally,
    /// Members in phase `Running` that are not terminating.
    pub running: u32,
    /// Bound members that are `Ready`.
    pub ready: u32,
    /// Bound members whose containers run.
    pub working: u32,
    /// Bound members that nothing would make again.
    pub bare: u32,
    /// Members on nodes that have a charge on record.
    pub(super) charged: u32,
    /// Its own bound members whose condition doesn't have their charge, or not their present size.
    pub(super) unconfirmed: u32,
    pub ours: u32,
    /// Those of them that are `Binding` or `Bound`.
    pub ours_placed: u32,
    /// Members with topology annotations.
    pub(super) with_topology: u32,
    /// Members that join a ComputeDomain.
    in_compute_domain: u32,
    /// Changes with anything that its request is made from, other than the counts.
    pub revision: u64,
    pub arrival: u64,
    /// What a deleted PodGroup asked for, by which binds that are under way are still judged.
    pub(super) last_minimum: Option<Box<Minimum>>,
    pub(super) roles: Sparse<BTreeMap<Name, Tally>>,
    /// How many members of each role succeeded in this run, and have been deleted.
    pub(super) departed: Sparse<BTreeMap<Name, u32>>,
    /// How many members carry each attempt, in order.
    pub(super) attempts: Vec<(BindAttempt, u32)>,
}

impl Gang {
    pub(super) fn new(key: GangKey, arrival: u64) -> Gang {
        Gang {
            key,
            group: None,
            jobs: Sparse::default(),
            paused_jobs: Sparse::default(),
            sets: Sparse::default(),
            active_roles: None,
            pod_template: None,
            domain: Sparse::default(),
            admitted_to: None,
            record: None,
            class_priority: None,
            unlabelled: Sparse::default(),
            working: 0,
            bare: 0,
            charged: 0,
            unconfirmed: 0,
            templates: SmallVec::new(),
            members: SmallSet::default(),
            unplaced: SmallSet::default(),
            tally: Tally::default(),
            running: 0,
            ready: 0,
            ours: 0,
            ours_placed: 0,
            with_topology: 0,
            in_compute_domain: 0,
            revision: 0,
            arrival,
            last_minimum: None,
            roles: Sparse::default(),
            departed: Sparse::default(),
            attempts: Vec::new(),
        }
    }

    /// Gives back the memory of what is empty again.
    pub(super) fn shrink(&mut self) {
        self.jobs.shrink();
        self.sets.shrink();
        self.paused_jobs.shrink();
        self.domain.shrink();
        self.unlabelled.shrink();
        self.roles.shrink();
        self.departed.shrink();
    }

    /// Whether it has topology rules or subgroups.
    pub fn has_parts(&self) -> bool {
        self.with_topology > 0
            || self.domain.is_some()
            || self.in_compute_domain > 0
            || self.planned_templates().any(|template| {
                template.shape.footprint.devices.as_ref().is_some_and(|charge| charge.compute_domain.is_some())
            })
            || self.active_roles.as_ref().is_some_and(|active_roles| active_roles.has_parts())
            || self.planned_template().is_some_and(|template| template.topology.is_some())
            || self.group.as_deref().is_some_and(|(_, group)| group.network.is_some() || !group.sub_groups.is_empty())
    }

    pub fn planned_template(&self) -> Option<&Template> {
        self.pod_template.as_deref()?.as_deref().ok()
    }

    /// Those of its members, and of the pods that it would make.
    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.member_templates().chain(self.planned_templates())
    }

    fn planned_templates(&self) -> impl Iterator<Item = &Template> {
        self.planned_template()
            .into_iter()
            .chain(self.active_roles.iter().flat_map(|active_roles| active_roles.templates()))
    }

    pub(super) fn member_templates(&self) -> impl Iterator<Item = &Template> {
        self.templates.iter().map(|(template, _)| &**template)
    }

    /// Whether a set says how many pods it needs.
    pub fn is_set(&self) -> bool {
        self.active_roles.is_some()
    }

    /// Whether its minimum grows as a matter of course, and not only when its user scales it.
    pub fn has_stages(&self) -> bool {
        self.active_roles.as_ref().is_some_and(|active_roles| active_roles.has_stages)
    }

    /// Whether that set has succeeded, once it is over. Its pods don't tell, since more may follow them.
    pub fn outcome(&self) -> Option<bool> {
        self.active_roles.as_ref()?.outcome
    }

    pub(super) fn role_status(&self, template: &Template) -> RoleStatus {
        self.active_roles.as_ref().map_or(RoleStatus::Now, |active_roles| active_roles.role_status(template))
    }

    /// Counts a member's template in (`1`) or out (`-1`). Equal templates are one, since they are interned.
    pub(super) fn count_template(&mut self, template: &Arc<Template>, sign: i32) {
        match self.templates.iter().rposition(|(other_template, _)| Arc::ptr_eq(other_template, template)) {
            Some(index) if sign < 0 && self.templates[index].1 == 1 => drop(self.templates.swap_remove(index)),
            Some(index) => self.templates[index].1 = self.templates[index].1.saturating_add_signed(sign),
            None => self.templates.push((template.clone(), 1)),
        }
    }

    /// Its own members that have yet to get a node.
    pub fn unbound(&self) -> u32 {
        self.tally.sum(&[Stage::Gated, Stage::Invalid, Stage::Waiting, Stage::Binding])
    }

    /// Its members that have a node, or are being bound to one.
    pub fn placed(&self) -> u32 {
        self.tally[Stage::Binding] + self.bound()
    }

    pub fn bound(&self) -> u32 {
        self.tally[Stage::Bound]
    }

    pub fn namespace(&self) -> &Name {
        &self.key.key.namespace
    }

    /// With those that have been deleted since.
    pub fn succeeded(&self) -> u32 {
        self.departed.values().fold(self.tally[Stage::Succeeded], |sum, count| sum.saturating_add(*count))
    }

    /// Of the Job that is this gang, whose status may be behind its pods.
    pub fn succeeded_in(&self, job: &Workload) -> u32 {
        job.pods().succeeded.max(self.tally[Stage::Succeeded])
    }

    pub fn latest_attempt(&self) -> Option<BindAttempt> {
        self.attempts.last().map(|(attempt, _)| *attempt)
    }

    pub fn is_empty(&self) -> bool {
        self.group.is_none() && self.jobs.is_empty() && self.sets.is_empty() && self.members.is_empty()
    }

    /// Counts a member in (`1`) or out (`-1`).
    pub(super) fn count(&mut self, id: PodId, entry: &PodEntry, sign: i32) {
        let add = |count: &mut u32| *count = count.saturating_add_signed(sign);
        let stage = entry.stage();
        add(&mut self.tally.0[stage as usize]);
        if entry.pod.phase == Phase::Running && !entry.pod.terminating {
            add(&mut self.running);
        }
        if entry.pod.template.topology.is_some() {
            add(&mut self.with_topology);
        }
        if entry.compute_domain().is_some() {
            add(&mut self.in_compute_domain);
        }
        if stage == Stage::Bound {
            for (applies, count) in [
                (entry.pod.ready, &mut self.ready),
                (entry.pod.is_working(), &mut self.working),
                (entry.pod.is_bare(), &mut self.bare),
                (entry.lacks_confirmed_charge(), &mut self.unconfirmed),
            ] {
                if applies {
                    add(count);
                }
            }
        }
        if entry.pod.charge.is_some() && entry.pod.occupies().is_some() {
            add(&mut self.charged);
        }
        if entry.ours && matches!(stage, Stage::Binding | Stage::Bound) {
            add(&mut self.ours_placed);
        }
        if entry.ours {
            add(&mut self.ours);
        }
        if !entry.pod.template.role.is_empty() {
            let tally = self.roles.entry(entry.pod.template.role.clone()).or_default();
            add(&mut tally.0[stage as usize]);
            if *tally == Tally::default() {
                self.roles.remove(&entry.pod.template.role);
            }
        }
        if let Some(attempt) = entry.pod.attempt.filter(|_| entry.pod.node.is_some() && stage != Stage::Retired) {
            match self.attempts.binary_search_by_key(&attempt, |(attempt, _)| *attempt) {
                Ok(index) if sign < 0 && self.attempts[index].1 == 1 => _ = self.attempts.remove(index),
                Ok(index) => add(&mut self.attempts[index].1),
                Err(index) => {
                    self.attempts.reserve_exact(1);
                    self.attempts.insert(index, (attempt, 1));
                }
            }
        }
        if matches!(stage, Stage::Waiting | Stage::Invalid) {
            if sign > 0 {
                self.unplaced.insert(id)
            } else {
                self.unplaced.remove(&id)
            };
        }
    }
}
