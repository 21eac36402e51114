//! Deletes a hero's pods that are stuck on failed nodes, since many owners replace a pod only when it is gone.

use std::time::Duration;

use super::policy_state::PolicyState;
use super::writes::Record;
use crate::api::Meta;
use crate::model::{PodId, Time};
use crate::scheduler::{Action, GangEvent, Scheduler};

/// How long a node gets to come back. Kubernetes gives pods the same toleration by default.
const TOLERATION: Duration = Duration::from_secs(5 * 60);

/// A pod on a failed node.
pub struct StuckPod {
    /// When it was first seen there. A restart begins anew.
    since: Time,
    /// When it is deleted, unless that is under way.
    pub delete_at: Option<Time>,
}

impl Scheduler {
    pub(super) fn delete_stuck_pods(&mut self, policy_state: &mut PolicyState) {
        let toleration = self.config.gangs.ready_within.map_or(TOLERATION, |limit| limit.min(TOLERATION));
        let mut known = std::mem::take(&mut policy_state.stuck_pods);
        for pod in self.engine.pods_on_failed_nodes(policy_state.name()) {
            let Some(entry) = self.cache.pod(pod).filter(|entry| entry.ours) else { continue };
            let Some(node) = entry.pod.occupies() else { continue };
            let mut stuck = known.remove(&pod).unwrap_or(StuckPod { since: self.now, delete_at: Some(self.now) });
            let stated = Duration::from_secs(entry.pod.template.node_failure_seconds.into());
            let tolerated_until = stuck.since + if stated > TOLERATION { stated } else { toleration };
            let due = entry.pod.gone_by.map_or(tolerated_until, |gone_by| gone_by.min(tolerated_until));
            stuck.delete_at = stuck.delete_at.and(Some(due));
            if stuck.delete_at.take_if(|due| *due <= self.now).is_some() {
                let name = &entry.meta.key.name;
                let message = format!(
                    "Pod {name} is stuck on the failed node {node}. It is deleted, so that it can be replaced."
                );
                self.output.events.extend(entry.gang.map(|gang| (gang, GangEvent::Warning("ForceDeleted", message))));
                self.heroes.deletions.insert(pod);
                self.owe(Record::Deletion(pod));
            }
            policy_state.stuck_pods.insert(pod, stuck);
        }
    }

    /// Its node may have come back since the last try.
    pub(super) fn owed_deletion(&mut self, pod: PodId) -> Option<Action> {
        let is_owed = self.heroes.deletions.contains(&pod) && self.engine.is_on_failed_node(pod);
        let action =
            self.cache.pod(pod).filter(|_| is_owed).map(|entry| Action::ForceDelete { pod: entry.meta.clone() });
        if action.is_none() {
            self.heroes.deletions.remove(&pod);
        }
        action
    }

    pub(super) fn note_deleted(&mut self, pod: &Meta) {
        if let Some((pod, _)) = self.cache.find_pod(pod) {
            self.heroes.deletions.remove(&pod);
        }
    }
}
