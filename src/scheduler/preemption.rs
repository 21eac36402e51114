//! Evicts the victims that the engine has chosen, and tells each who took its place.

use super::{Cause, LossCause, Notice, Scheduler};
use crate::cache::{Cache, Gang};
use crate::engine::{Ground, Preemption, Victim};
use crate::model::{GangId, Name, PodId, count_of};

impl Scheduler {
    pub(super) fn preempt(&mut self, Preemption { gang: by, mut pods, victims }: Preemption) {
        pods.retain(|(pod, _)| !pod.is_expected());
        self.lives[by].nominations = pods;
        self.cache.touch(by);
        self.note_clearance(by);
        for victim in victims {
            let Some(notice) = self.notice_for(&victim, by) else { continue };
            let Notice::Preempted { message, .. } = &notice else { continue };
            let cause = Cause { label: Cause::PREEMPTED, message: message.clone() };
            self.count_loss(Some(victim.gang), (!victim.whole).then_some(&victim.pods), LossCause::Preempted);
            self.evict_victim(victim.gang, &victim.pods, victim.whole, &cause);
            self.output.notices.push((victim.gang, notice));
        }
    }

    /// The nodes that are being cleared for the gang's pods.
    pub fn nominations(&self, id: GangId) -> &[(PodId, Name)] {
        self.lives.get(id).filter(|_| self.engine.awaits_victims(id)).map_or(&[], |life| &life.nominations)
    }

    pub(super) fn evict_victim(&mut self, gang: GangId, pods: &[PodId], whole: bool, cause: &Cause) {
        if whole {
            return self.release(gang, cause);
        }
        for &pod in pods {
            match self.errands.is_binding(pod) {
                true => self.withdraw(pod, Some(cause.clone())),
                false => self.evict_singly(pod, cause.clone()),
            }
        }
    }

    fn notice_for(&self, victim: &Victim, by: GangId) -> Option<Notice> {
        let (taker, gang) = (self.cache.gang(by)?, self.cache.gang(victim.gang)?);
        let (theirs, own) = (self.cache.payer(taker)?, self.cache.payer(gang)?);
        let (higher, lower) = (self.cache.priority(taker), self.cache.priority(gang));
        let why = match victim.ground {
            Ground::InQueue if higher > lower => {
                format!("it has priority {higher} in {own}, and this gang has {lower}")
            }
            Ground::InQueue => format!("it has the same priority in {own}, and was queued earlier"),
            Ground::Reclaim | Ground::ReclaimWithinShare | Ground::Claim => {
                format!("{theirs} takes back quota that {own} had borrowed")
            }
            Ground::FairSharing => format!("{own} has a higher share of the cohort than {theirs}"),
            Ground::Backfill => "the room was being held for that gang, and this one is preemptible".into(),
            Ground::WhileBorrowing => {
                format!("{theirs} and {own} both borrow, and it has priority {higher} against this gang's {lower}")
            }
        };
        let pods = victim.pods.len() as u32;
        let what = fate_in_words(&self.cache, gang, victim.whole, pods);
        let message = format!("Preempted by {}: {why}. {what}.", taker.key.as_seen_from(&gang.key.key.namespace));
        Some(Notice::Preempted { by: taker.key.clone(), pods, whole: victim.whole, message })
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
