//! The pods on which an autoscaler is to act.

use super::requests::config_for;
use crate::cache::{Gang, PodEntry, charged_queue, is_planned};
use crate::engine::is_bounded_by_quota;
use crate::model::{GangId, HashSet, PodId, QueueKind, ScaleUp, WantedPods};
use crate::scheduler::context::Context;
use crate::scheduler::gang::own_target;
use crate::scheduler::writes::{DesiredState, WriteTarget};

fn wanted_members<'a>(
    cx: &'a Context,
    gang: &'a Gang,
    scale_up: &'a ScaleUp,
) -> Vec<(PodId, &'a PodEntry, &'a WantedPods)> {
    if !is_planned(&cx.cache, gang) {
        let members = scale_up.pods.iter().flat_map(|pods| pods.members.iter().map(move |&pod| (pod, pods)));
        return members.filter_map(|(pod, pods)| Some((pod, cx.cache.pod(pod)?, pods))).collect();
    }
    // They are about to be made anew, for another pool.
    let is_suspended = cx.cache.own_workload(gang).is_some_and(|(_, job)| job.suspended);
    if is_suspended || own_target(&cx.cache, gang).is_some_and(|job| cx.writes.open.contains_key(&job)) {
        return Vec::new();
    }
    let mut left: Vec<u32> = scale_up.pods.iter().map(|pods| pods.count).collect();
    let assign = |(pod, entry): (PodId, &'a PodEntry)| {
        let mut kinds = scale_up.pods.iter().zip(&mut left);
        let (pods, left) =
            kinds.find(|(pods, left)| **left > 0 && (!gang.is_set() || pods.role == entry.pod.template.role))?;
        *left -= 1;
        Some((pod, entry, pods))
    };
    cx.cache.unplaced(gang).filter_map(assign).collect()
}

fn lacks_tolerations(entry: &PodEntry, pods: &WantedPods) -> bool {
    !entry.pod.template.shape.rules.has_tolerations(&pods.tolerations)
}

/// They are the one thing about its placement that can be added to a pod that exists.
pub(super) fn add_tolerations(cx: &mut Context, id: GangId, scale_up: &ScaleUp) {
    let is_refused = cx.lifecycles[id].asking.as_ref().is_some_and(|asking| asking.lacks_tolerations);
    let has_any = scale_up.pods.iter().any(|pods| !pods.tolerations.is_empty());
    let Some(gang) = cx.cache.gang(id).filter(|_| has_any && !is_refused) else { return };
    let lacking =
        wanted_members(cx, gang, scale_up).into_iter().filter(|(_, entry, pods)| lacks_tolerations(entry, pods));
    let writes = lacking.map(|(pod, _, pods)| (WriteTarget::Tolerations(pod), pods));
    let writes = writes.filter(|(target, _)| !cx.writes.open.contains_key(target));
    let writes: Vec<_> = writes.map(|(target, pods)| (target, pods.tolerations.clone())).collect();
    for (target, tolerations) in writes {
        cx.ensure(target, DesiredState::Tolerate(tolerations));
    }
}

/// Those of the gang's pods that are to be `Unschedulable`. Where no quota says how large a pool may become, it gives
/// `None`, and they all are if more nodes would help.
pub fn unschedulable_pods(cx: &Context, id: GangId) -> Option<HashSet<PodId>> {
    let gang = cx.cache.gang(id).filter(|gang| cx.engine.scale_ups.is_on() && !gang.unplaced.is_empty())?;
    let Some(scale_up) = cx.engine.scale_ups.get(id) else {
        let is_in_cluster_queue =
            || charged_queue(&cx.cache, gang).is_some_and(|queue| queue.kind == QueueKind::ClusterQueue);
        let is_bounded =
            is_planned(&cx.cache, gang) || is_bounded_by_quota(&cx.engine, id).unwrap_or_else(is_in_cluster_queue);
        return is_bounded.then(HashSet::default);
    };
    if config_for(&cx.cache, gang, scale_up).is_some() {
        return Some(HashSet::default());
    }
    let is_refused = cx.lifecycles.get(id)?.asking.as_ref().is_some_and(|asking| asking.lacks_tolerations);
    let ready = wanted_members(cx, gang, scale_up).into_iter();
    Some(ready.filter(|(_, entry, pods)| is_refused || !lacks_tolerations(entry, pods)).map(|(pod, ..)| pod).collect())
}
