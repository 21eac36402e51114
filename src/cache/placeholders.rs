//! Placeholders for the pods that a set has yet to make.

use super::active_roles::ActiveRoles;
use super::pod_templates::MAX_PLANNED_PODS;
use super::pods::RoleStatus;
use super::terms::priority_of;
use super::{Cache, Gang, PodEntry, Stage};
use crate::api::{Kind, Pod, PodIndex};
use crate::model::{HashMap, HashSet, Identity, Name};

/// What one Job has already.
#[derive(Default)]
struct Present<'a> {
    any: Option<&'a Identity>,
    count: u32,
    indexes: HashSet<u32>,
    succeeded: u32,
}

/// For the pods that are due now, and are not there in one of these stages. Each has the number of pods that it
/// stands for.
pub fn placeholders_for(
    cache: &Cache,
    gang: &Gang,
    active_roles: &ActiveRoles,
    there: &[Stage],
) -> Vec<(PodEntry, u32)> {
    let mut jobs: HashMap<(&Name, u32), Present<'_>> = HashMap::default();
    for (_, entry) in cache.members(gang) {
        let Some(member) = &entry.pod.template.set else { continue };
        let job = jobs
            .entry((&member.role, entry.pod.index.filter(|_| member.kind == Kind::JobSet).map_or(0, |index| index.job)))
            .or_default();
        job.any = Some(&entry.pod.identity);
        let is_there = there.contains(&entry.stage());
        let has_succeeded = entry.stage() == Stage::Succeeded;
        if entry.role_status == RoleStatus::Now && (is_there || has_succeeded) {
            (job.count, job.succeeded) = (job.count + u32::from(is_there), job.succeeded + u32::from(has_succeeded));
            job.indexes.extend(entry.pod.index.map(|index| index.pod));
        }
    }
    let mut placeholders = Vec::<(PodEntry, u32)>::new();
    let nobody = Present::default();
    let has_sub_groups = gang.group.as_deref().is_some_and(|(_, group)| !group.sub_groups.is_empty());
    let has_relations = active_roles.templates().any(|template| template.shape.has_relations());
    for (active, role) in active_roles.running().filter(|_| active_roles.pods_due(gang) <= MAX_PLANNED_PODS) {
        let (Ok(template), Some(pod_template)) = (&active.template, &role.pod_template) else { continue };
        // Without an index, a pod doesn't say which Job it is of, and all count for the first.
        let mut carried = 0;
        let earlier = active_roles.running().take_while(|(other, _)| other.index < active.index);
        let of_namesakes: u32 = earlier
            .filter(|(_, other)| other.name == role.name)
            .map(|(other, _)| other.pods_due())
            .fold(0, u32::saturating_add);
        let pods_differ =
            has_sub_groups || template.topology.as_ref().is_some_and(|topology| !topology.slices.is_empty());
        let jobs_differ = pods_differ || has_relations || role.exclusive.is_some() || role.is_pinned;
        let first = placeholders.len();
        for index in (0..role.replicas).take_while(|_| role.minimum() > 0) {
            let present = jobs.get(&(&role.name, index)).unwrap_or(&nobody);
            let due = active.due_by_job.get(&index).copied().unwrap_or(role.minimum());
            let due = if role.indexed { due.min(role.pods_due(present.succeeded)) } else { due };
            let count = present.count.saturating_sub(of_namesakes) + carried;
            carried = if role.indexed { 0 } else { count.saturating_sub(due) };
            if count >= due {
                continue;
            }
            if let Some((_, pods)) = placeholders.get_mut(first).filter(|_| !jobs_differ) {
                *pods += due - count;
                continue;
            }
            let pods = role.pods_of(index, template, &pod_template.identity, priority_of(cache, template), present.any);
            let mut left = due - count;
            for rank in (0..).filter(|rank| !present.indexes.contains(rank)) {
                let is_alone = pods_differ || rank == 0 && role.exclusive.is_some();
                let placeholder = PodEntry::placeholder(Pod {
                    template: if rank == 0 { pods.leader.clone() } else { pods.others.clone() },
                    identity: pods.identity.clone(),
                    index: role.indexed.then_some(PodIndex { job: index, pod: rank }),
                    ..Pod::default()
                });
                let stands_for = if is_alone { 1 } else { left };
                placeholders.push((placeholder, stands_for));
                left -= stands_for;
                if left == 0 {
                    break;
                }
            }
        }
    }
    placeholders
}
