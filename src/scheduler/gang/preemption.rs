//! Evicts the victims that the engine has chosen, and tells each who took its place.

use crate::cache::{Cache, Gang};
use crate::engine::{Preemption, PreemptionReason, Victim};
use crate::model::{EvictionCause, GangId, Name, PodId, count_of};
use crate::scheduler::{Cause, GangEvent, LossCause, Scheduler};

impl Scheduler {
    pub(in crate::scheduler) fn preempt(&mut self, Preemption { gang: by, mut pods, victims }: Preemption) {
        pods.retain(|(pod, _)| !pod.is_expected());
        self.lifecycles[by].nominations = pods;
        self.cache.mark_dirty(by);
        self.note_clearance(by);
        for victim in victims {
            let Some(event) = self.notice_for(&victim, by) else { continue };
            let GangEvent::Preempted { message, .. } = &event else { continue };
            let cause = Cause { kind: EvictionCause::Preempted, message: message.clone() };
            self.count_loss(Some(victim.gang), (!victim.entire_gang).then_some(&victim.pods), LossCause::Preempted);
            self.evict_victim(victim.gang, &victim.pods, victim.entire_gang, &cause);
            self.output.events.push((victim.gang, event));
        }
    }

    /// The nodes that are being cleared for the gang's pods.
    pub fn nominations(&self, id: GangId) -> &[(PodId, Name)] {
        self.lifecycles
            .get(id)
            .filter(|_| self.engine.awaits_victims(id))
            .map_or(&[], |lifecycle| &lifecycle.nominations)
    }

    pub(in crate::scheduler) fn evict_victim(&mut self, gang: GangId, pods: &[PodId], whole: bool, cause: &Cause) {
        if whole {
            return self.release(gang, cause);
        }
        for &pod in pods {
            if self.writes.is_binding(pod) {
                self.withdraw(pod, Some(cause.clone()))
            } else {
                self.evict_singly(pod, cause.clone())
            }
        }
    }

    fn notice_for(&self, victim: &Victim, by: GangId) -> Option<GangEvent> {
        let taker = self.cache.gang(by)?;
        let gang = self.cache.gang(victim.gang)?;
        let theirs = self.cache.charged_queue(taker)?;
        let queue = self.cache.charged_queue(gang)?;
        let higher = self.cache.priority(taker);
        let lower = self.cache.priority(gang);
        let why = match victim.reason {
            PreemptionReason::InQueue if higher > lower => {
                format!("it has priority {higher} in {queue}, and this gang has {lower}")
            }
            PreemptionReason::InQueue => format!("it has the same priority in {queue}, and was queued earlier"),
            PreemptionReason::Reclaim | PreemptionReason::ReclaimWithinShare | PreemptionReason::DonorReclaim => {
                format!("{theirs} takes back quota that {queue} had borrowed")
            }
            PreemptionReason::FairSharing => format!("{queue} has a higher share of the cohort than {theirs}"),
            PreemptionReason::Backfill => "the room was being held for that gang, and this one is preemptible".into(),
            PreemptionReason::WhileBorrowing => {
                format!("{theirs} and {queue} both borrow, and it has priority {higher} against this gang's {lower}")
            }
        };
        let pods = victim.pods.len() as u32;
        let what = fate_in_words(&self.cache, gang, victim.entire_gang, pods);
        let message = format!("Preempted by {}: {why}. {what}.", taker.key.as_seen_from(&gang.key.key.namespace));
        Some(GangEvent::Preempted { by: taker.key.clone(), pods, whole: victim.entire_gang, message })
    }
}

pub fn fate_in_words(cache: &Cache, gang: &Gang, whole: bool, pods: u32) -> String {
    let owner = cache.own_job(gang).filter(|(_, job)| !job.managed).map(|(_, job)| job.kind().name());
    match (whole, pods, owner) {
        (true, 0, _) => "The room that was held for the gang is given up, and it keeps its place in the queue".into(),
        (true, _, Some(kind)) => {
            format!("The {kind} is suspended, keeps its place in the queue, and resumes by itself")
        }
        (true, ..) => format!("{} evicted", count_of(pods, "pod is", "pods are")),
        (false, ..) => format!(
            "{} evicted, and the rest run on",
            count_of(pods, "pod above the minimum is", "pods above the minimum are")
        ),
    }
}
