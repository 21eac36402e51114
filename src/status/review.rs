//! Compares what a gang has been told with what is true, and queues the objects that differ.

use std::time::Duration;

use super::group::keeps_out;
use super::writes::Event;
use super::{Reporter, SETTLE, Target, Told};
use crate::api::{Dialect, Kind};
use crate::cache::{Cache, Gang};
use crate::model::{Code, GangId, Reason, Time};
use crate::scheduler::Scheduler;

const FRESH_NUMBERS_EVERY: Duration = Duration::from_secs(30);
/// The gap between any two writes of fresh numbers, over all gangs.
const FRESH_NUMBERS_GAP: Duration = Duration::from_millis(100);
/// After a change to the cluster, waiting gangs are asked for their reasons again: so many in each second.
const SWEEP_RATE: usize = 2_000;

impl Reporter {
    pub(super) fn sweep(&mut self, now: Time, revision: u64) {
        if now < self.next_sweep || std::mem::replace(&mut self.swept_revision, revision) == revision {
            return;
        }
        let gap = Duration::from_secs(1) / SWEEP_RATE as u32;
        for (place, &gang) in (0..).zip(&self.waiting) {
            self.reviews.set_no_later_than(gang, now + SETTLE + gap * place);
        }
        self.next_sweep = now + (gap * self.waiting.len() as u32).max(Duration::from_secs(1));
    }

    pub(super) fn review(&mut self, now: Time, id: GangId, scheduler: &mut Scheduler) {
        let reason = scheduler.reason_of(id);
        // That is no cause for a warning. If they don't come, the hold runs out with one.
        let is_starting =
            scheduler.expects_pods(id) && reason.as_ref().is_some_and(|own| own.code == Code::WaitingForPods);
        let cache = scheduler.cache();
        let ours = |gang: &&Gang| cache.manages(&gang.key.key.namespace) && (gang.ours > 0 || gang.members.is_empty());
        let Some(gang) = cache.gang(id).filter(ours).filter(|gang| reason.is_some() || may_need_status(gang)) else {
            return self.forget(id);
        };
        if gang.unplaced.is_empty() && !waits_without_pods(cache, gang, reason.as_ref()) {
            self.waiting.remove(&id)
        } else {
            self.waiting.insert(id)
        };
        self.tell(
            now,
            id,
            gang,
            reason.as_ref().filter(|_| !is_starting && (!cache.standing(gang).whole || cache.is_planned(gang))),
            cache,
        );

        let Some(record) = self.records.get_mut(id) else { return };
        let code = |reason: &Option<Reason>| reason.as_ref().map(|reason| reason.code);
        // An extender can only ask kube-scheduler to write a pod's condition again, and does so once for each code.
        let pods_may_differ =
            std::mem::take(&mut record.changed) && !cache.is_extender() || code(&record.latest) != code(&reason);
        record.latest = reason;
        let mut is_put_off = |until: Time| (now < until).then(|| self.reviews.set_no_later_than(id, until)).is_some();
        let group_waits = is_put_off(record.group_backoff.until);
        let pods_wait = !cache.is_extender() && is_put_off(record.pods_backoff.until);
        record.changed = pods_may_differ && pods_wait;
        if gang.group.is_some() && !group_waits && self.pending.insert(Target::Group(id)) {
            self.groups.push_back(Target::Group(id));
        }
        if pods_may_differ && !pods_wait {
            record
                .written
                .retain(|target, _| if let Target::Pod(_, pod) = target { gang.unplaced.contains(pod) } else { true });
            let outdated = cache
                .unplaced(gang)
                .filter(|(_, entry)| entry.pod.says != code(&entry.pod.template.flaw).or(code(&record.latest)));
            self.pods
                .extend(outdated.map(|(pod, _)| Target::Pod(id, pod)).filter(|&target| self.pending.insert(target)));
        }
    }

    /// A new code is told at once. New numbers wait for their turn.
    fn tell(&mut self, now: Time, id: GangId, gang: &Gang, reason: Option<&Reason>, cache: &Cache) {
        let Some(record) = self.records.get_mut(id) else { return };
        let Some(reason) = reason else { return record.told = None };
        let has_conditions =
            gang.sets.is_empty() && gang.group.as_ref().is_some_and(|group| group.1.dialect == Dialect::Volcano);
        let needs_event = match &mut record.told {
            Some(told) if told.reason.code == reason.code => {
                // A gang of one has no numbers that matter, and there can be thousands of them.
                if told.reason == *reason || gang.members.len() <= 1 && cache.standing(gang).size <= 1 {
                    return;
                }
                let turn = (told.last + FRESH_NUMBERS_EVERY).max(self.next_fresh_numbers);
                if now < turn {
                    return self.reviews.set_no_later_than(id, turn.max(now + Duration::from_secs(1)));
                }
                self.next_fresh_numbers = now + FRESH_NUMBERS_GAP;
                (told.reason, told.last, told.count) = (reason.clone(), now, told.count + 1);
                !has_conditions
            }
            old => {
                let said_before_restart = old.is_none() && says_already(cache, gang, reason.code);
                *old = Some(Told { reason: reason.clone(), first: now, last: now, count: 1 });
                !said_before_restart
            }
        };
        let pods_wait = gang.unbound() > 0 || waits_without_pods(cache, gang, Some(reason));
        // Without its PodGroup, a gang has only its pods to speak through.
        let about = cache.face(gang).or_else(|| cache.unplaced(gang).next().map(|(_, entry)| (Kind::Pod, &entry.meta)));
        if let (true, Some((kind, about)), Some(Told { first, count, .. })) =
            (needs_event && pods_wait, about, &record.told)
        {
            let event = Event {
                kind,
                about: about.clone(),
                reason: "FailedScheduling",
                message: reason.to_string(),
                first: *first,
                count: *count,
            };
            self.events.push(event);
        }
    }
}

/// Whether its pods or its PodGroup give this code. An extender's pods have it from kube-scheduler.
fn says_already(cache: &Cache, gang: &Gang, code: Code) -> bool {
    let mut conditions = gang.group.iter().flat_map(|group| &group.1.status.conditions);
    gang.members.is_empty() && conditions.any(|own| Code::of_message(&own.message) == Some(code))
        || !cache.is_extender() && cache.unplaced(gang).any(|(_, entry)| entry.pod.says == Some(code))
}

/// A running Job or lone pod has nothing to be told, and is not worth a record.
pub(super) fn may_need_status(gang: &Gang) -> bool {
    gang.group.is_some() || gang.unbound() > 0 || !gang.paused_jobs.is_empty()
}

/// A suspended Job or a PodGroup whose pods will be made only once it is let in.
fn waits_without_pods(cache: &Cache, gang: &Gang, reason: Option<&Reason>) -> bool {
    cache.is_planned(gang) || gang.group.is_some() && gang.members.is_empty() && reason.is_some_and(keeps_out)
}
