//! Which roles of a set run now, and how many pods that makes.
//!
//! A role that waits for another to be `Ready` is active along with it. One that waits for another to be `Complete` is
//! active only then, so that nothing is held for it meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pod_templates::{defaulted, with_named_claims};
use super::pods::RoleStatus;
use super::sets::is_of;
use super::{Cache, Gang, Readiness, Stage};
use crate::api::{Kind, Meta, PodSet, Template, Workload, WorkloadKey};
use crate::messages::Reason;
use crate::model::{GangId, Minimum, Name, PodId};

/// A gang's roles in its set, and which of them run now.
#[derive(Clone, PartialEq)]
pub struct ActiveRoles {
    pub key: WorkloadKey,
    /// Without a version.
    pub set: Meta,
    pub pod_sets: Arc<[PodSet]>,
    /// Whether the gang has all of the set's pods that are Tutti's.
    pub is_sole: bool,
    pub has_stages: bool,
    /// Whether the set has succeeded, once it is over.
    pub outcome: Option<bool>,
    run: u32,
    /// The gang's roles, also those that are over or yet to come.
    pub roles: Vec<ActiveRole>,
}

/// A role's part in the present run.
#[derive(Clone, PartialEq)]
pub struct ActiveRole {
    /// Its place in `pod_sets`.
    pub index: usize,
    /// Its pods as they will be, or why there can't be any.
    pub template: Result<Arc<Template>, Reason>,
    /// What its pods call their role.
    pub name: Name,
    pub is_on: bool,
    /// Its pods are made once others that run with it are ready.
    follows: bool,
    /// How many pods each Job runs at once, for those that no longer run as many as at first.
    pub due_by_job: BTreeMap<u32, u32>,
    counts: Counts,
}

/// Over a role's Jobs, as their status has it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    /// Pods that run at once.
    due: u32,
    /// Those of them that are part of the minimum, as opposed to successors of pods that have succeeded.
    needed: u32,
    succeeded: u32,
    open_jobs: u32,
}

#[derive(Clone, Default)]
struct Progress<'a> {
    jobs: BTreeMap<u32, &'a Workload>,
    is_complete: bool,
    is_on: bool,
}

impl ActiveRoles {
    pub fn running(&self) -> impl Iterator<Item = (&ActiveRole, &PodSet)> {
        self.roles.iter().filter(|role| role.is_on).map(|role| (role, &self.pod_sets[role.index]))
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.roles.iter().filter_map(|role| role.template.as_deref().ok())
    }

    /// The pods that run at once, as counts of templates.
    pub fn due(&self) -> impl Iterator<Item = (&Template, u32)> {
        self.running().filter_map(|(role, _)| Some((role.template.as_deref().ok()?, role.counts.due)))
    }

    pub fn has_parts(&self) -> bool {
        let has_topology = |role: &ActiveRole| role.template.as_ref().is_ok_and(|template| template.topology.is_some());
        self.running().any(|(active, role)| role.exclusive.is_some() || has_topology(active))
    }

    pub fn role_status(&self, template: &Template) -> RoleStatus {
        let Some(member) = &template.set else { return RoleStatus::Now };
        let is_off = |role: &ActiveRole| !role.is_on && self.pod_sets[role.index].name == member.role;
        if !is_of(member, &self.set) || member.run < self.run {
            RoleStatus::Past
        } else if member.run > self.run || self.roles.iter().any(is_off) {
            RoleStatus::Other
        } else {
            RoleStatus::Now
        }
    }

    /// Whether a pod that succeeds may be followed by another.
    pub fn is_serial(&self) -> bool {
        self.running().any(|(active, role)| is_serial(role) && active.counts.due > 0)
    }

    pub fn pods_due(&self, gang: &Gang) -> u32 {
        let due = |(active, role): (&ActiveRole, _)| {
            active.counts.due.saturating_sub(if is_serial(role) { 0 } else { active.uncounted(gang) })
        };
        self.running().map(due).fold(0, u32::saturating_add)
    }

    /// How many bound members each role could do without.
    pub fn surplus<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = (&'a Name, u32)> {
        self.running().map(|(active, role)| {
            let bound = gang.roles.get(&active.name).map_or(0, |tally| tally[Stage::Bound]);
            let needed =
                || self.running().filter(|(other, _)| other.name == active.name).map(|(other, _)| other.counts.due);
            (&active.name, role.min_members.map_or(0, |_| bound.saturating_sub(needed().fold(0, u32::saturating_add))))
        })
    }

    /// The minimum leaves out the pods that the set makes only once others have started. They are `awaited`.
    pub fn readiness(&self, gang: &Gang) -> Readiness {
        let mut minimum = Minimum::default();
        let mut done = 0u32;
        let mut awaited = 0u32;
        let count = |role: &Name, stages: &[Stage]| gang.roles.get(role).map_or(0, |tally| tally.sum(stages));
        for (active, role) in self.running() {
            let needed = active.counts.needed.saturating_sub(active.uncounted(gang));
            let present =
                count(&active.name, &[Stage::Gated, Stage::Invalid, Stage::Waiting, Stage::Binding, Stage::Bound]);
            // Roles that share a name share their pods in the order of the list.
            let present = present.saturating_sub(minimum.roles.get(&active.name).copied().unwrap_or(0));
            let now = match () {
                () if active.follows && present == 0 => 0,
                () if role.comes_singly => needed.min(present.max(1)),
                // A Job's other pods are refused until its first is bound.
                () if role.exclusive.is_some() => needed.min(present.max(active.counts.open_jobs)),
                () => needed,
            };
            let of_role = minimum.roles.entry(active.name.clone()).or_default();
            *of_role = of_role.saturating_add(now);
            minimum.total = minimum.total.saturating_add(now);
            done = done.saturating_add(role.replicas.saturating_mul(role.minimum()).saturating_sub(needed));
            awaited = awaited.saturating_add(needed - now);
        }
        let lacking = |stages: &[Stage]| minimum.less(u32::MAX, |role| count(role, stages));
        Readiness {
            size: minimum.total.saturating_add(done),
            done,
            awaited,
            surplus: self.surplus(gang).map(|(_, count)| count).fold(0, u32::saturating_add),
            has_min_members: lacking(&[Stage::Bound]).is_met(),
            missing: lacking(&[Stage::Bound, Stage::Binding]),
            absent: lacking(&[Stage::Bound, Stage::Binding, Stage::Waiting]),
        }
    }
}

fn is_serial(role: &PodSet) -> bool {
    role.completions > Some(role.parallelism)
}

impl ActiveRole {
    /// How many pods it runs at once, from now on.
    pub fn pods_due(&self) -> u32 {
        self.counts.due
    }

    /// Pods that have succeeded, and that their Jobs have yet to count.
    fn uncounted(&self, gang: &Gang) -> u32 {
        gang.roles.get(&self.name).map_or(0, |tally| tally[Stage::Succeeded]).saturating_sub(self.counts.succeeded)
    }

    /// A Job that is missing, has failed or is being deleted starts afresh, if its JobSet goes on at all.
    fn count(&mut self, role: &PodSet, jobs: &BTreeMap<u32, &Workload>) {
        let at_first = role.minimum();
        let all = role.replicas.saturating_mul(at_first);
        self.counts = Counts { due: all, needed: all, succeeded: 0, open_jobs: role.replicas };
        for (&index, job) in jobs {
            self.counts.succeeded = self.counts.succeeded.saturating_add(job.pods().succeeded);
            if job.finished && !job.has_succeeded {
                continue;
            }
            let due = job.pods_due(job.pods().succeeded).min(at_first);
            let needed = job.pods().gang_size().saturating_sub(job.pods().succeeded).min(due);
            self.counts.due = self.counts.due.saturating_sub(at_first - due);
            self.counts.needed = self.counts.needed.saturating_sub(at_first - needed);
            self.counts.open_jobs -= u32::from(needed == 0);
            self.due_by_job.extend((due < at_first).then_some((index, due)));
        }
    }
}

pub fn catch_up_on_sets(cache: &mut Cache) {
    for id in std::mem::take(&mut cache.sets.outdated) {
        let active_roles = active_roles_of(cache, id);
        let Some(gang) = cache.gangs.get_mut(id).filter(|gang| gang.active_roles.as_deref() != active_roles.as_ref())
        else {
            continue;
        };
        let turns = |active_roles: &ActiveRoles| {
            (
                active_roles.set.uid.clone(),
                active_roles.run,
                active_roles.roles.iter().map(|role| role.is_on).collect::<Vec<_>>(),
            )
        };
        let has_turned = gang.active_roles.as_deref().map(turns) != active_roles.as_ref().map(turns);
        (gang.active_roles, gang.revision) = (active_roles.map(Box::new), gang.revision + 1);
        cache.dirty.insert(id);
        for pod in gang.members.iter().copied().filter(|_| has_turned).collect::<Vec<PodId>>() {
            let role_status = cache.gangs[id].role_status(&cache.pods[pod].pod.template);
            cache.change_pod(pod, |entry| entry.role_status = role_status);
        }
    }
}

/// `None` if the gang is no set, or its PodGroup has a minimum of its own in mind.
fn active_roles_of(cache: &mut Cache, id: GangId) -> Option<ActiveRoles> {
    let gang = cache.gangs.get(id).filter(|gang| gang.sets.len() == 1)?;
    let key = gang.sets.first()?.clone();
    let (meta, workload) = cache.workload(&key)?;
    let set = Meta { version: Name::default(), ..meta.clone() };
    let pod_sets = present_pod_sets(cache, &key, workload);
    let is_sole = cache.gangs_of_set(&key).len() == 1;
    let means_all = gang.group.as_deref().is_none_or(|(_, group)| group.minimum.total == workload.size());
    let speaks_for_group = match workload.kind.is_set() {
        true => means_all || workload.parent.is_some() || workload.is_staged(),
        // Its PodGroup is right but for counting the pods that come later.
        false => means_all && workload.is_staged(),
    };
    if !(gang.key.kind.is_set() || is_sole && speaks_for_group) {
        return None;
    }
    let has_stages = workload.kind == Kind::JobSet || workload.is_staged();

    let run = cache.children(&key).map(|(member, ..)| member.run).fold(workload.restarts, u32::max);
    let outcome = cache.owners_of_set(&key).find(|(_, job)| job.finished).map(|(_, job)| job.has_succeeded);
    // An AppWrapper reports success after the first round of its Job's pods.
    let goes_on = || key.kind == Kind::AppWrapper && cache.children(&key).any(|(.., job)| !job.finished);
    let outcome = outcome.filter(|has_succeeded| !(*has_succeeded && goes_on()));
    let progress = progress_of(cache, &key, &pod_sets, run);
    let own_roles = pod_sets
        .iter()
        .enumerate()
        .filter(|(_, role)| cache.gang_of_role(&set, workload, role).as_ref() == Some(&gang.key));
    let active = |(index, role): (usize, &PodSet)| {
        let pod_template = role.pod_template.as_ref();
        let template = pod_template
            .map(|pod_template| defaulted(cache, &set.key, pod_template))
            .or_else(|| role.validation_error.clone().map(Err))?;
        let mut active = ActiveRole {
            index,
            template: template.map(Arc::new),
            name: role.pod_role().clone(),
            is_on: progress[index].is_on && outcome.is_none(),
            follows: role.after_ready.iter().any(|&earlier| !progress[earlier].is_complete),
            due_by_job: BTreeMap::new(),
            counts: Counts::default(),
        };
        active.count(role, &progress[index].jobs);
        Some(active)
    };
    let mut roles: Vec<ActiveRole> = own_roles.map(active).collect::<Option<_>>()?;
    for template in roles.iter_mut().flat_map(|role| &mut role.template) {
        *template = with_named_claims(cache, &set, Template::clone(template));
    }
    Some(ActiveRoles { key, set, pod_sets, is_sole, has_stages, outcome, run, roles })
}

/// A RayCluster is scaled by itself, and KubeRay passes no change of its RayJob on to it.
fn present_pod_sets(cache: &Cache, key: &WorkloadKey, set: &Workload) -> Arc<[PodSet]> {
    let mut pod_sets = set.pod_sets.clone();
    let parts = cache.parts_of(key);
    let clusters = parts.iter().filter(|part| part.kind == Kind::RayCluster).filter_map(|part| cache.workload(part));
    let clusters: Vec<&Workload> = clusters.map(|(_, cluster)| cluster).filter(|cluster| !cluster.finished).collect();
    if let ([cluster], false) = (&clusters[..], set.suspended) {
        for role in Arc::make_mut(&mut pod_sets).iter_mut().filter(|role| role.after_ready.is_empty()) {
            match cluster.pod_sets.iter().find(|group| group.name == role.name) {
                Some(group) => {
                    (role.parallelism, role.completions) = (group.parallelism, group.completions);
                    role.min_members = role.min_members.and(group.min_members);
                }
                None if set.kind == Kind::RayJob => (role.parallelism, role.completions) = (0, Some(0)),
                None => {}
            }
        }
    }
    pod_sets
}

/// For each of the set's roles.
fn progress_of<'a>(cache: &'a Cache, set: &'a WorkloadKey, pod_sets: &[PodSet], run: u32) -> Vec<Progress<'a>> {
    let mut all = vec![Progress::default(); pod_sets.len()];
    for (member, index, job) in cache.children(set).filter(|(member, ..)| member.run == run) {
        // The Jobs of an AppWrapper may share a name with its other pod sets.
        let named = || {
            (0..pod_sets.len()).filter(|&role| pod_sets[role].name == member.role && index < pod_sets[role].replicas)
        };
        let is_its = |&role: &usize| {
            !all[role].jobs.contains_key(&index) && pod_sets[role].parallelism == job.pods().parallelism
        };
        let role = named().find(is_its).or_else(|| named().next().filter(|_| member.kind == Kind::JobSet));
        if let Some(role) = role {
            all[role].jobs.insert(index, job);
        }
    }
    for (index, role) in pod_sets.iter().enumerate() {
        let succeeded = all[index].jobs.values().filter(|job| job.has_succeeded).count() as u32;
        // After a restart, the JobSet's own count is for a while that of the run before.
        let is_complete = succeeded.max(if run == 0 { role.succeeded_replicas } else { 0 }) >= role.replicas;
        let is_due = role.after_complete.iter().all(|&earlier| all[earlier].is_complete)
            && role.after_ready.iter().all(|&earlier| all[earlier].is_complete || all[earlier].is_on);
        let has_begun = all[index].jobs.values().any(|job| !job.suspended);
        (all[index].is_complete, all[index].is_on) = (is_complete, !is_complete && (is_due || has_begun));
    }
    all
}
