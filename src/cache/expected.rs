//! Stand-ins for the pods that a JobSet has yet to make.

use super::blueprints::MAX_PLANNED_PODS;
use super::cast::Cast;
use super::pods::Turn;
use super::{Cache, Gang, PodEntry, Stage};
use crate::api::{Pod, PodIndex};
use crate::model::{HashMap, HashSet, Identity, Name};

/// What one Job has already.
#[derive(Default)]
struct Present<'a> {
    any: Option<&'a Identity>,
    count: u32,
    indexes: HashSet<u32>,
    succeeded: u32,
}

impl Cache {
    /// One for each pod that is due now, and is not there in one of these stages.
    pub(super) fn stand_ins(&self, gang: &Gang, cast: &Cast, there: &[Stage]) -> Vec<PodEntry> {
        let mut jobs: HashMap<(&Name, u32), Present<'_>> = HashMap::default();
        for (_, entry) in self.members(gang) {
            let Some(member) = &entry.pod.template.set else { continue };
            let job = jobs.entry((&member.role, entry.pod.index.map_or(0, |index| index.job))).or_default();
            job.any = Some(&entry.pod.identity);
            let (is_there, has_succeeded) = (there.contains(&entry.stage()), entry.stage() == Stage::Succeeded);
            if entry.turn == Turn::Now && (is_there || has_succeeded) {
                (job.count, job.succeeded) =
                    (job.count + u32::from(is_there), job.succeeded + u32::from(has_succeeded));
                job.indexes.extend(entry.pod.index.map(|index| index.pod));
            }
        }
        let (mut stand_ins, nobody) = (Vec::new(), Present::default());
        for (cast_role, role) in cast.on_stage().filter(|_| cast.pods_due(gang) <= MAX_PLANNED_PODS) {
            let (Ok(template), Some(blueprint)) = (&cast_role.template, &role.job.blueprint) else { continue };
            // Without an index, a pod doesn't say which Job it is of, and all count for the first.
            let mut carried = 0;
            for index in (0..role.replicas).take_while(|_| role.job.gang_size() > 0) {
                let present = jobs.get(&(&role.name, index)).unwrap_or(&nobody);
                let due = cast_role.due_by_job.get(&index).copied().unwrap_or(role.job.gang_size());
                let due = if role.job.indexed { due.min(role.job.pods_due(present.succeeded)) } else { due };
                let count = present.count + carried;
                carried = if role.job.indexed { 0 } else { count.saturating_sub(due) };
                if count >= due {
                    continue;
                }
                let pods = role.pods_of(index, template, &blueprint.identity, self.priority_of(template), present.any);
                let free = (0..).filter(|own| !present.indexes.contains(own));
                stand_ins.extend(free.take((due - count) as usize).map(|own| {
                    PodEntry::stand_in(Pod {
                        template: if own == 0 { pods.leader.clone() } else { pods.others.clone() },
                        identity: pods.identity.clone(),
                        index: role.job.indexed.then_some(PodIndex { job: index, pod: own }),
                        ..Pod::default()
                    })
                }));
            }
        }
        stand_ins
    }
}
