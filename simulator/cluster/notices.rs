//! What the scheduler tells a gang's owner, as far as it belongs in the results.

use super::Cluster;
use super::gangs::GangId;
use crate::messages::Why;
use crate::model::{self, Code, EvictionCause};
use crate::scheduler::{Cause, GangEvent};

/// It comes before the step's actions, while the gang still has its pods.
pub fn hear(cluster: &mut Cluster<'_>, about: model::GangId, notice: GangEvent) {
    if !matches!(notice, GangEvent::Preempted { pods: 1.., .. } | GangEvent::RunEnded(_)) {
        return;
    }
    let Some(id) = gang_known_as(cluster, about) else { return };
    let now = cluster.api.now;
    let gang = cluster.gang(id);
    match notice {
        // A gang that grows takes its victims one by one.
        GangEvent::Preempted { by, .. } => {
            let loss = Some((now, by));
            if gang.last_loss.as_deref() != loss.as_ref() {
                gang.last_loss = loss.map(Box::new);
                cluster.records[id].preemptions += 1;
            }
        }
        GangEvent::RunEnded(Cause { kind: EvictionCause::TimeUp, message }) => {
            gang.is_stopped = true;
            cluster.records[id].timed_out =
                Some(Box::new(Why::Quoted { code: Code::NotPermitted, text: message }.into()));
            cluster.changed_gangs.insert(id);
        }
        GangEvent::RunEnded(Cause { kind: EvictionCause::PodsNotReady, .. }) => gang.false_starts += 1,
        _ => {}
    }
}

fn gang_known_as(cluster: &Cluster<'_>, id: model::GangId) -> Option<GangId> {
    let cache = cluster.scheduler.cache();
    let (_, member) = cache.members(cache.gang(id)?).next()?;
    Some(cluster.pods[*cluster.pods_by_name.get(&member.meta.key)?].gang)
}
