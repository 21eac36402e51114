//! What the JobSet controller does: it lets each role's Jobs run when their turn has come.

use super::Cluster;
use super::gangs::GangId;
use super::job_controller::patch;
use super::live_gang::LiveGang;
use crate::api::{Body, Meta, Pod, PodSet, SetMember, Workload};
use crate::model::{EvictionCause, Name};
use crate::scheduler::JobChange;

impl LiveGang {
    pub fn set(&self) -> Option<&Workload> {
        self.owners.last().map(|(_, set)| set).filter(|set| set.kind.is_set())
    }

    /// Whether Jobs that others wait for have yet to complete.
    pub fn is_in_prelude(&self) -> bool {
        self.set().is_some() && self.jobs.iter().any(|job| job.plan.prelude.is_some() && !job.is_done())
    }

    /// The membership as it holds here, where UIDs are new and the input may lack the JobSet.
    pub fn membership(&self, member: &SetMember) -> Option<SetMember> {
        if !member.kind.is_one_gang() {
            return Some(member.clone());
        }
        self.owners.last().filter(|(meta, _)| meta.key.name == member.set).map(|(_, set)| SetMember {
            kind: set.kind.runs_as(),
            uid: None,
            ..member.clone()
        })
    }

    pub fn role_of(&self, job: usize) -> Option<(usize, &PodSet)> {
        let member = self.jobs[job].plan.job.member.as_ref()?;
        self.set()?.pod_sets.iter().enumerate().find(|(_, role)| role.name == member.0.role)
    }
}

pub fn submit_owner(cluster: &mut Cluster<'_>, id: GangId, mut meta: Meta, mut job: Workload) {
    cluster.api.admit(&mut meta);
    let gang = cluster.gangs.get_mut(&id).expect("it is being submitted");
    if job.kind.is_set() {
        job.parent = job.parent.take().zip(gang.owners.first()).map(|(mut parent, (meta, _))| {
            parent.1.uid = meta.uid.clone();
            parent
        });
        // Whatever else controls it is not simulated.
        job.managed = job.parent.is_some();
        job.member = None;
    }
    cluster.api.write(&mut meta, Body::Workload(Box::new(job.clone())));
    cluster.owners_by_uid.insert(meta.uid.clone(), id);
    gang.has_begun = true;
    gang.owners.push((meta, job));
}

pub fn patch_owner(
    cluster: &mut Cluster<'_>,
    meta: &Meta,
    cause: Option<EvictionCause>,
    change: JobChange,
) -> Option<()> {
    let id = *cluster.owners_by_uid.get(&meta.uid)?;
    let owners = &mut cluster.gangs.get_mut(&id)?.owners;
    let (meta, job) = owners.iter_mut().find(|(owner, _)| owner.uid == meta.uid && owner.version == meta.version)?;
    patch(job, cause, change);
    cluster.api.write(meta, Body::Workload(Box::new(job.clone())));
    cluster.changed_gangs.insert(id);
    Some(())
}

/// Suspends or resumes the gang's Jobs, and says whether it did.
pub fn sync_set(cluster: &mut Cluster<'_>, id: GangId) -> bool {
    let gang = &cluster.gangs[&id];
    let (Some(set), Some((_, top))) = (gang.set(), gang.owners.first()) else { return false };
    let mut sizes = vec![0; set.pod_sets.len()];
    let is_suspended = top.suspended;
    let roles: Vec<_> = (0..gang.jobs.len()).filter_map(|job| Some((job, gang.role_of(job)?))).collect();
    for &(job, (role, _)) in roles.iter() {
        sizes[role] += gang.jobs[job].size();
    }
    let is_ready = |&role: &usize| gang.present_in(set.pod_sets[role].pod_role()) >= sizes[role];
    let is_due = |role: &PodSet| {
        role.after_complete.iter().all(|&earlier| sizes[earlier] == 0) && role.after_ready.iter().all(is_ready)
    };
    let must_change = |&(job, (_, role)): &(usize, (usize, &PodSet))| {
        let job = &gang.jobs[job];
        !job.is_done() && job.plan.job.suspended != is_suspended && (is_suspended || is_due(role))
    };
    let jobs: Vec<usize> = roles.into_iter().filter(must_change).map(|(job, _)| job).collect();
    for &job in &jobs {
        let controller = &mut cluster.gangs.get_mut(&id).expect("it was just read").jobs[job];
        controller.plan.job.suspended = is_suspended;
        controller.plan.job.has_run = true;
        controller.write(&mut cluster.api);
        if is_suspended {
            cluster.terminate_job_pods(id, job);
        }
        cluster.changed_jobs.insert((id, job));
    }
    !jobs.is_empty()
}

/// What the JobSet's webhook does to a new pod. That it keeps back an exclusive Job's other pods until the first is
/// bound takes no time, so they are all made at once.
pub fn admit_set_pod(cluster: &Cluster<'_>, id: GangId, job: usize, index: u32, pod: &mut Pod) {
    let gang = &cluster.gangs[&id];
    let (Some((_, role)), Some(member)) = (gang.role_of(job), &gang.jobs[job].plan.job.member) else { return };
    let priority = pod.template.priority.unwrap_or_else(|| priority_of_class(cluster, &pod.template.priority_class));
    let pods = role.pods_of(member.1, &pod.template, &pod.identity, priority, Some(&pod.identity));
    pod.template = if index == 0 { pods.leader } else { pods.others };
    pod.identity = pods.identity;
}

fn priority_of_class(cluster: &Cluster<'_>, name: &Name) -> i32 {
    let classes = || {
        cluster.scenario.fixtures.iter().filter_map(|object| match &object.body {
            Body::PriorityClass(class) => Some((&object.meta.key.name, class)),
            _ => None,
        })
    };
    let class =
        classes().find(|(other, _)| *other == name).or_else(|| classes().find(|(_, class)| class.global_default));
    class.map_or(0, |(_, class)| class.value)
}
