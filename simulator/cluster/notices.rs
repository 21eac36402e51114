//! What the scheduler tells a gang's owner, as far as it belongs in the results.

use super::Cluster;
use super::gangs::GangId;
use crate::model::{self, Code, EvictionCause, Reason};
use crate::scheduler::{Cause, GangEvent};

impl Cluster<'_> {
    /// It comes before the step's actions, while the gang still has its pods.
    pub(super) fn hear(&mut self, about: model::GangId, notice: GangEvent) {
        if !matches!(notice, GangEvent::Preempted { pods: 1.., .. } | GangEvent::RunEnded(_)) {
            return;
        }
        let Some(id) = self.gang_known_as(about) else { return };
        let now = self.api.now;
        let gang = self.gang(id);
        match notice {
            // A gang that grows takes its victims one by one.
            GangEvent::Preempted { by, .. } => {
                let loss = Some((now, by));
                if gang.last_loss.as_deref() != loss.as_ref() {
                    gang.last_loss = loss.map(Box::new);
                    self.records[id].preemptions += 1;
                }
            }
            GangEvent::RunEnded(Cause { kind: EvictionCause::TimeUp, message }) => {
                gang.is_stopped = true;
                self.records[id].timed_out = Some(Box::new(Reason::new(Code::NotPermitted, message)));
                self.changed_gangs.insert(id);
            }
            GangEvent::RunEnded(Cause { kind: EvictionCause::PodsNotReady, .. }) => gang.false_starts += 1,
            _ => {}
        }
    }

    fn gang_known_as(&self, id: model::GangId) -> Option<GangId> {
        let cache = self.scheduler.cache();
        let (_, member) = cache.members(cache.gang(id)?).next()?;
        Some(self.pods[*self.pods_by_name.get(&member.meta.key)?].gang)
    }
}
