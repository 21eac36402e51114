//! Which succeeded members count toward a group's minimum: those of the present run, deleted or not.

use std::collections::BTreeMap;

use super::readiness::minimum_of;
use super::{Cache, Gang, Intent, PodEntry, Stage};
use crate::api::{BindAttempt, Pod};
use crate::model::{GangId, HashSet, Minimum, Name, PodId, Time};

/// Pods of one controller belong to one run.
fn controller_of(pod: &Pod) -> Option<Result<&Name, u32>> {
    pod.job.as_ref().map(|job| Ok(&job.uid)).or(pod.controller.map(Err))
}

/// A Job or a JobSet counts its successes itself.
fn is_group(gang: &Gang) -> bool {
    (gang.group.is_some() || gang.key.is_pod_group()) && !gang.is_set()
}

/// Finished pods are cleaned up while the rest of their gang runs on.
pub fn note_departure(cache: &mut Cache, id: PodId) {
    let entry = &cache.pods[id];
    let Some(gang) =
        entry.gang.map(|gang| &mut cache.gangs[gang]).filter(|gang| gang.group.is_some() || gang.key.is_pod_group())
    else {
        return;
    };
    if entry.stage() == Stage::Succeeded && gang.bound() > 0 {
        *gang.departed.entry(entry.pod.template.role.clone()).or_default() += 1;
    }
}

/// Forgets the members of a run that is over.
pub fn end_run_if_over(cache: &mut Cache, id: GangId) {
    if cache.gangs.get(id).is_some_and(|gang| gang.placed() == 0) {
        retire_if_succeeded_by(cache, id, None);
    }
    if let Some(gang) =
        cache.gangs.get_mut(id).filter(|gang| gang.tally.sum(&[Stage::Bound, Stage::Binding, Stage::Waiting]) == 0)
    {
        gang.departed.clear();
    }
}

/// After a restart, the PodGroup's counter tells how many members have succeeded and been deleted.
pub fn recover_run(cache: &mut Cache, id: GangId) {
    retire_earlier_run(cache, id);
    retire_if_succeeded_by(cache, id, None);
    let Some(gang) = cache.gangs.get_mut(id).filter(|gang| gang.bound() > 0 && gang.departed.is_empty()) else {
        return;
    };
    let counted = gang.group.as_deref().map_or(0, |(_, group)| group.status.succeeded);
    gang.departed.extend(
        counted
            .checked_sub(gang.tally[Stage::Succeeded])
            .filter(|gone| *gone > 0)
            .map(|gone| (Default::default(), gone)),
    );
}

/// Call it when a pod has joined its gang. If nothing else of the gang lives, it may begin the next run.
pub fn note_arrival(cache: &mut Cache, pod: PodId) {
    let entry = &cache.pods[pod];
    // A Job's pod may be the return of one that was evicted.
    if let Some(gang) = entry.gang.filter(|&gang| cache.gangs[gang].tally.sum(&Stage::LIVE) == 1)
        && entry.is_live()
        && entry.pod.job.is_none()
        && entry.pod.node.is_none()
        && cache.has_caught_up
    {
        retire_if_succeeded_by(cache, gang, Some(pod));
    }
}

/// Retires the succeeded pods of a group that is used again. That is so if its live pods came after a complete
/// run, or if they make up the minimum by themselves.
fn retire_if_succeeded_by(cache: &mut Cache, id: GangId, newcomer: Option<PodId>) {
    let Some(gang) = cache.gangs.get(id).filter(|gang| gang.tally[Stage::Succeeded] > 0 && is_group(gang)) else {
        return;
    };
    let live: Vec<&PodEntry> = cache.members(gang).map(|(_, entry)| entry).filter(|entry| entry.is_live()).collect();
    let open_jobs = cache.jobs_of(gang).filter(|(_, job)| job.pods_due(job.pods().succeeded) > 0);
    let mut at_work: HashSet<_> = live.iter().filter_map(|entry| controller_of(&entry.pod)).collect();
    // One that is suspended has no live pod to show that it goes on.
    at_work.extend(open_jobs.filter(|(_, job)| job.suspended).map(|(meta, _)| Ok(&meta.uid)));
    let is_earlier = |(_, entry): &(PodId, &PodEntry)| {
        entry.stage() == Stage::Succeeded && controller_of(&entry.pod).is_none_or(|owner| !at_work.contains(&owner))
    };
    let earlier: Vec<_> = cache.members(gang).filter(is_earlier).collect();
    if live.is_empty() || earlier.is_empty() {
        return;
    }

    let minimum = minimum_of(cache, gang);
    let size_then =
        earlier.iter().filter_map(|(_, entry)| Some(entry.pod.attempt?.size)).min().unwrap_or(minimum.total);
    let departed = gang.succeeded() - gang.tally[Stage::Succeeded];
    let was_complete = earlier.len() as u32 + departed >= size_then;
    let ended = earlier.iter().filter_map(|(_, entry)| entry.pod.rare.finished.or(entry.pod.started)).max();
    let came_after = newcomer.is_some() || live.iter().all(|entry| Some(submitted_at(cache, entry)) > ended);
    let is_enough = can_make_up(cache, gang, &live, &minimum);
    let is_over = match gang.placed() {
        0 => is_enough || was_complete && came_after,
        placed => came_after && placed >= minimum.total,
    };
    if is_over {
        let pods: Vec<PodId> = earlier.into_iter().map(|(pod, _)| pod).collect();
        cache.gangs[id].departed.clear();
        for pod in pods {
            cache.set_intent(pod, Intent::Retired);
        }
    }
}

/// When the pod or its Job was created.
fn submitted_at(cache: &Cache, entry: &PodEntry) -> Time {
    let job = entry.pod.job.as_ref().and_then(|job| cache.job(&entry.meta.key.sibling(&job.name)));
    job.map_or(entry.meta.created, |(meta, _)| meta.created)
}

/// Whether these pods, and those that their Jobs have yet to make, are the whole minimum.
fn can_make_up(cache: &Cache, gang: &Gang, live: &[&PodEntry], minimum: &Minimum) -> bool {
    let mut roles = BTreeMap::<&Name, u32>::new();
    let mut made = BTreeMap::<&Name, u32>::new();
    for entry in live {
        *roles.entry(&entry.pod.template.role).or_default() += 1;
        if let Some(job) = &entry.pod.job {
            *made.entry(&job.uid).or_default() += 1;
        }
    }
    for (meta, job) in cache.jobs_of(gang) {
        if let Some((made, pod_template)) = made.get(&meta.uid).zip(job.pods().pod_template.as_ref()) {
            let count = roles.entry(&pod_template.template().role).or_default();
            *count = count.saturating_add(job.pods_due(job.pods().succeeded).saturating_sub(*made));
        }
    }
    let total = roles.values().copied().fold(0, u32::saturating_add);
    minimum.less(total, |role| roles.get(role).copied().unwrap_or(0)).is_met()
}

/// Pods that completed a run under an earlier PodGroup of the same name are no part of this one's.
pub fn retire_earlier_run(cache: &mut Cache, id: GangId) {
    let Some((gang, (group, _))) = cache.gangs.get(id).and_then(|gang| Some((gang, gang.group.as_deref()?))) else {
        return;
    };
    let earlier = |entry: &PodEntry| {
        entry
            .pod
            .attempt
            .filter(|attempt| entry.stage() == Stage::Succeeded && attempt.owner != BindAttempt::owner_of(group))
    };
    let pods: Vec<_> = cache.members(gang).filter_map(|(pod, entry)| Some((pod, earlier(entry)?.size))).collect();
    if pods.iter().all(|&(_, size)| pods.len() >= size as usize) {
        for (pod, _) in pods {
            cache.set_intent(pod, Intent::Retired);
        }
    }
}
