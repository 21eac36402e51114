//! Evicts a pod that has been resized in place beyond what its queue may have. No scheduler is asked about a resize.

use crate::api::ResizableRequests;
use crate::cache::Stage;
use crate::model::{EvictionCause, PodId, format_amount};
use crate::scheduler::{Cause, GangEvent, LossCause, Scheduler};

impl Scheduler {
    /// Says whether it evicted any.
    pub(in crate::scheduler) fn evict_over_quota(&mut self) -> bool {
        while let Some((pod, before)) = self.resized.pop_first() {
            if self.evict_if_over_quota(pod, before).is_some() {
                return true;
            }
        }
        false
    }

    fn evict_if_over_quota(&mut self, pod: PodId, before: ResizableRequests) -> Option<()> {
        let entry = self.cache.pod(pod).filter(|entry| entry.ours && entry.stage() == Stage::Bound)?;
        let id = entry.gang?;
        let gang = self.cache.gang(id).filter(|gang| self.cache.is_in_charge_of(gang) && !self.stopping)?;
        // An earlier leader may have allowed it.
        let allowed = entry.pod.confirmed_charge().and_then(|charge| charge.size).unwrap_or(before);
        let mut grown = entry.size().above(allowed);
        let (resource, excess) =
            grown.find_map(|resource| Some((resource, self.engine.excess_over_quota(pod, resource)?)))?;
        let terms = self.cache.admission_terms(gang, &self.cache.readiness(gang), false);
        let goes_alone = terms.surplus > 0 && terms.role_surplus.get(&entry.pod.template.role) != Some(&0);
        let message = format!(
            "Pod {} was resized in place, which takes {} over its quota by {} {resource}. {}.",
            entry.meta.key.name,
            terms.queue,
            format_amount(resource, excess),
            super::preemption::fate_in_words(
                &self.cache,
                gang,
                !goes_alone,
                if goes_alone { 1 } else { gang.tally[Stage::Bound] }
            ),
        );
        self.output.events.push((id, GangEvent::Warning(EvictionCause::OverQuota.as_str(), message.clone())));
        self.count_loss(Some(id), goes_alone.then_some(&[pod][..]), LossCause::OverQuota);
        self.evict_victim(id, &[pod], !goes_alone, &Cause { kind: EvictionCause::OverQuota, message });
        Some(())
    }
}
