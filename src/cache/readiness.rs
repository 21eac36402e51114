//! Where a gang stands against its minimum, and what keeps it from asking for room.

use std::borrow::Cow;

use super::later_pods::later_workers;
use super::pod_templates::{is_planned, is_resumed_to_ask, pod_template_validation_error};
use super::records::record_of;
use super::resolved_queue::queue_inadmissible_reason;
use super::terms::{is_paused, max_exec_time, priority_validation_error};
use super::{Cache, Gang, PodEntry, Stage};
use crate::api::{Kind, ObjectKey, PodSet};
use crate::messages::{PodsRemedy, Reason, Why};
use crate::model::Minimum;

pub struct Readiness {
    /// The minimum.
    pub size: u32,
    /// How many pods count toward it by having succeeded.
    pub done: u32,
    /// Pods that its set makes only once the minimum has started. They need room with it, but are no part of it yet.
    pub awaited: u32,
    /// Whether the minimum is bound, or has succeeded.
    pub has_min_members: bool,
    /// What has no allocation yet.
    pub missing: Minimum,
    /// What doesn't even have a pod that could be placed.
    pub absent: Minimum,
    /// How many of its bound members it could do without.
    pub surplus: u32,
}

/// Of a gang that is no set.
pub fn minimum_of<'a>(cache: &Cache, gang: &'a Gang) -> Cow<'a, Minimum> {
    if let Some(minimum) = gang.group.as_deref().map(|(_, group)| &group.minimum).or(gang.last_minimum.as_deref()) {
        return Cow::Borrowed(minimum);
    }
    let has_none = |pods: &PodSet| gang.roles.get(&pods.name).is_none_or(|tally| tally.sum(&Stage::LIVE) == 0);
    // A leader whose workers come later must start by itself.
    if later_workers(cache, gang).is_some_and(has_none) {
        return Cow::Owned(Minimum::of(1));
    }
    let of_job = cache.own_workload(gang).map(|(_, job)| job.pods().minimum());
    let size = of_job.or_else(|| plain_totals(gang).max()).or(gang.latest_attempt().map(|attempt| attempt.size));
    Cow::Owned(Minimum::of(size.unwrap_or(1).max(1)))
}

pub fn readiness_of(cache: &Cache, gang: &Gang) -> Readiness {
    if let Some(active_roles) = &gang.active_roles {
        return active_roles.readiness(gang);
    }
    let minimum = minimum_of(cache, gang);
    let done = match cache.own_workload(gang).map(|(_, job)| (job, gang.succeeded_in(job))) {
        // Its minimum must run at once for as long as it has so many tasks left.
        Some((job, succeeded)) if job.pods().min_members.is_some() => {
            minimum.total.saturating_sub(job.pods_needed(succeeded))
        }
        Some((_, succeeded)) => succeeded,
        None => gang.succeeded(),
    };
    let lacking = |stages: &[Stage]| {
        let of_role = |role: &_| {
            let present = gang.roles.get(role).map_or(0, |tally| tally.sum(stages) + tally[Stage::Succeeded]);
            present + gang.departed.get(role).unwrap_or(&0)
        };
        minimum.less(gang.tally.sum(stages).saturating_add(done), of_role)
    };
    Readiness {
        size: minimum.total,
        done,
        awaited: 0,
        surplus: gang.bound().saturating_sub(minimum.total.saturating_sub(done)),
        has_min_members: lacking(&[Stage::Bound]).is_met(),
        missing: lacking(&[Stage::Bound, Stage::Binding]),
        absent: lacking(&[Stage::Bound, Stage::Binding, Stage::Waiting]),
    }
}

/// Whether the gang's pods may ask for room. It is the cheap form of [`inadmissible_reason`].
pub fn is_eligible(cache: &Cache, gang: &Gang, readiness: &Readiness) -> bool {
    readiness.absent.is_met() && !is_planned(cache, gang) && is_admissible(cache, gang, readiness)
}

pub fn is_admissible(cache: &Cache, gang: &Gang, readiness: &Readiness) -> bool {
    cache.manages(gang.namespace()) && inadmissible_reason(cache, gang, readiness).is_none()
}

/// Why the gang can't ask for room, whatever the cluster has.
pub fn inadmissible_reason(cache: &Cache, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
    inadmissible_reason_beyond_pods(cache, gang, readiness).or_else(|| lack_of_pods(cache, gang, readiness))
}

/// Why it is inadmissible, as far as its own namespace shows.
pub fn lack_of_pods(cache: &Cache, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
    let job = cache.own_workload(gang).map(|(_, job)| job);
    let name = || gang.key.key.name.clone();
    let kind = job.map_or(Kind::Job, |job| job.kind).name();
    let why = if is_planned(cache, gang) {
        cache
            .members(gang)
            .take_while(|_| !is_resumed_to_ask(cache, gang))
            .any(|(_, entry)| cache.lingers(gang, entry))
            .then(|| Why::PodsLinger { kind, name: name() })?
    } else if job.is_some_and(|job| job.suspended) {
        Why::Suspended { kind, name: name() }
    } else if readiness.absent.is_met() {
        return None;
    } else if lacks_only_mpi_launcher(cache, gang, readiness) {
        Why::LacksMpiLauncher
    } else {
        too_few_pods(gang, readiness)
    };
    Some(why.into())
}

/// The MPI operator counts the launcher in the minimum even if it will make it only once the workers run.
fn lacks_only_mpi_launcher(cache: &Cache, gang: &Gang, readiness: &Readiness) -> bool {
    let is_worker = |(_, entry): (_, &PodEntry)| {
        let says = |key, value| entry.pod.identity.labels.get(key).is_some_and(|found| found == value);
        entry.stage() == Stage::Waiting
            && says("training.kubeflow.org/operator-name", "mpi-operator")
            && says("training.kubeflow.org/job-role", "worker")
    };
    readiness.absent.total == 1
        && gang.jobs.is_empty()
        && !gang.members.is_empty()
        && cache.members(gang).all(is_worker)
}

/// Why it would be inadmissible even with all its pods.
pub fn inadmissible_reason_beyond_pods(cache: &Cache, gang: &Gang, readiness: &Readiness) -> Option<Reason> {
    let has_job = cache.own_workload(gang).is_some();
    // What its queue has admitted is completed, whatever has happened to the queue since.
    let is_admitted = gang.admitted_to.is_some() && (!readiness.missing.is_met() || has_job);
    let mut owners = cache.owners(gang).filter(|_| has_job || !gang.sets.is_empty());
    let of_group = gang.group.as_ref().and_then(|group| group.1.validation_error.clone());
    let errors = [
        of_group.or_else(|| owners.find_map(|(_, job)| job.validation_error.clone())),
        (!readiness.absent.is_met()).then(|| member_validation_error(cache, gang)).flatten(),
        pod_template_validation_error(cache, gang, readiness),
        plain_group_validation_error(gang),
        is_paused(cache, gang).then(|| why_paused(cache, gang).into()),
        (!is_admitted).then(|| priority_validation_error(cache, gang)).flatten(),
    ];
    if let Some(reason) =
        errors.into_iter().flatten().min_by_key(|error| error.code).or_else(|| cache.missing_owner(gang))
    {
        return Some(reason);
    }
    if cache.owner(gang).is_none() {
        let ObjectKey { name, namespace } = gang.key.key.clone();
        return Some(Reason::from(match gang.key.kind {
            Kind::Job => Why::JobNotFound { name },
            kind => Why::PodGroupNotFound { name, api_version: kind.api_version(), namespace },
        }));
    }
    let used_up = max_exec_time(cache, gang).filter(|limit| record_of(cache, gang).ran >= *limit);
    let of_queue = (!is_admitted).then(|| queue_inadmissible_reason(cache, gang)).flatten();
    of_queue.into_iter().chain(used_up.map(|limit| Why::TimeUsedUp { limit }.into())).min_by_key(|reason| reason.code)
}

fn why_paused(cache: &Cache, gang: &Gang) -> Why {
    let cause = cache.own_workload(gang).and_then(|(_, job)| job.paused_for.as_deref());
    cause.map_or(Why::Paused, |cause| Why::Deactivated { cause: cause.clone() })
}

fn member_validation_error(cache: &Cache, gang: &Gang) -> Option<Reason> {
    if gang.tally[Stage::Invalid] == 0 {
        return None;
    }
    let errors = cache.unplaced(gang).map(|(_, entry)| (entry.validation_error(), &entry.meta.key.name));
    let errors = errors.filter_map(|(error, pod)| Some((error?.clone(), pod.clone())));
    let (reason, pod) = errors.min_by_key(|(error, pod)| (error.code, pod.clone()))?;
    let is_alone = gang.key.kind == Kind::Pod && gang.members.len() == 1;
    Some(if is_alone { reason } else { Why::BadMember { pod, reason }.into() })
}

/// Whether an earlier scheduler stopped in the middle of binding this gang: the last attempt reached too few pods,
/// and one that took part in it is still unbound. A gang that lost a member has only newer pods waiting.
pub fn was_left_half_bound(cache: &Cache, gang: &Gang) -> bool {
    gang.attempts.last().is_some_and(|(attempt, _)| {
        gang.attempts.iter().map(|(_, count)| count).sum::<u32>() < attempt.size
            && cache.unplaced(gang).any(|(_, entry)| entry.meta.created <= attempt.cutoff)
    })
}

/// What the members of a group of plain pods say that its size is.
fn plain_totals(gang: &Gang) -> impl Iterator<Item = u32> {
    gang.templates()
        .filter(|_| gang.key.kind == Kind::Pod)
        .filter_map(|template| Some(template.plain_group.as_ref()?.total))
}

fn plain_group_validation_error(gang: &Gang) -> Option<Reason> {
    let total = plain_totals(gang).next()?;
    let first = gang.templates().next()?;
    let key = if plain_totals(gang).any(|other| other != total) {
        "pod-group-total-count"
    } else if gang.templates().any(|template| template.queue != first.queue) {
        "queue-name"
    } else {
        return None;
    };
    Some(Why::PodsDiffer { group: gang.key.key.name.clone(), key }.into())
}

/// The kind of the workload whose Events tell why it makes no pods.
pub fn maker_of_pods(gang: &Gang) -> Kind {
    let of_replica = || {
        gang.member_templates()
            .find_map(|template| Some(template.set.as_ref()?.kind))
            .filter(|_| gang.key.is_pod_group())
    };
    gang.active_roles.as_ref().map(|active_roles| active_roles.key.kind).or_else(of_replica).unwrap_or(Kind::Job)
}

fn too_few_pods(gang: &Gang, &Readiness { size, ref absent, .. }: &Readiness) -> Why {
    let mut sub_groups = gang.group.iter().flat_map(|group| &group.1.sub_groups);
    let maker = maker_of_pods(gang);
    let remedy = match (gang.tally[Stage::Gated], gang.tally[Stage::Foreign]) {
        (count @ 1.., _) => PodsRemedy::RemoveGates { count },
        (_, count @ 1..) => PodsRemedy::SameScheduler { count },
        _ if sub_groups.any(|policy| policy.at_least > 0) => PodsRemedy::SubGroups,
        _ if gang.key.kind == Kind::Job || maker != Kind::Job => PodsRemedy::SeeEvents { kind: maker.name() },
        _ if gang.key.kind == Kind::Pod => PodsRemedy::PlainGroup,
        _ => PodsRemedy::PodGroup,
    };
    let roles = absent.roles.clone().into_iter().collect();
    Why::TooFewPods { present: size.saturating_sub(absent.total), size, roles, remedy }
}
