//! Deletes a hero's pods that are stuck on failed nodes, since many owners replace a pod only when it is gone.

use std::time::Duration;

use super::policy_state::PolicyState;
use super::writes::owe;
use super::{Heroes, Record};
use crate::api::Meta;
use crate::cache::Cache;
use crate::engine::{is_taint_evicted, pods_on_failed_nodes};
use crate::messages::Event;
use crate::model::{PodId, Time};
use crate::scheduler::Action;
use crate::scheduler::context::Context;

/// How long a node gets to come back. Kubernetes gives pods the same toleration by default.
const TOLERATION: Duration = Duration::from_secs(5 * 60);

/// A pod on a failed node.
pub struct StuckPod {
    /// When it was first seen there. A restart begins anew.
    since: Time,
    /// When it is deleted, unless that is under way.
    pub delete_at: Option<Time>,
}

pub fn delete_stuck_pods(cx: &mut Context, heroes: &mut Heroes, hero: &mut PolicyState) {
    let toleration = cx.config.gangs.ready_within.map_or(TOLERATION, |limit| limit.min(TOLERATION));
    let mut known = std::mem::take(&mut hero.stuck_pods);
    for pod in pods_on_failed_nodes(&cx.engine.state, hero.name()) {
        let Some(entry) = cx.cache.pod(pod).filter(|entry| entry.ours) else { continue };
        let Some(node) = entry.pod.occupies() else { continue };
        let mut stuck = known.remove(&pod).unwrap_or(StuckPod { since: cx.now, delete_at: Some(cx.now) });
        let stated = Duration::from_secs(entry.pod.template.node_failure_seconds.into());
        let tolerated_until = stuck.since + if stated > TOLERATION { stated } else { toleration };
        let due = entry.pod.rare.gone_by.map_or(tolerated_until, |gone_by| gone_by.min(tolerated_until));
        stuck.delete_at = stuck.delete_at.and(Some(due));
        if stuck.delete_at.take_if(|due| *due <= cx.now).is_some() {
            if let Some(gang) = entry.gang {
                cx.output.warn(gang, &Event::StuckPodDeleted { pod: entry.meta.key.name.clone(), node: node.clone() });
            }
            heroes.deletions.insert(pod);
            owe(cx, Record::Deletion(pod));
        }
        hero.stuck_pods.insert(pod, stuck);
    }
}

/// Its node may have come back since the last try.
pub fn owed_deletion(cx: &Context, heroes: &mut Heroes, pod: PodId) -> Option<Action> {
    let is_owed = heroes.deletions.contains(&pod) && is_taint_evicted(&cx.engine.state, pod);
    let action = cx.cache.pod(pod).filter(|_| is_owed).map(|entry| Action::ForceDelete { pod: entry.meta.clone() });
    if action.is_none() {
        heroes.deletions.remove(&pod);
    }
    action
}

pub fn note_deleted(cache: &Cache, heroes: &mut Heroes, pod: &Meta) {
    if let Some((pod, _)) = cache.find_pod(pod) {
        heroes.deletions.remove(&pod);
    }
}
