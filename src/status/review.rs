//! Compares what a gang has been told with what is true, and queues the objects that differ.

use std::time::Duration;

use super::group::keeps_out;
use super::outlooks::is_news;
use super::writes::Event;
use super::{LastReported, Reporter, SETTLE, Target, gist, news_in, says};
use crate::api::{Dialect, Kind};
use crate::cache::{Cache, Gang, is_planned, readiness_of};
use crate::messages::Reason;
use crate::model::{Code, GangId, Time};
use crate::scheduler::{Scheduler, outlook_of, quick_remedies};

const FRESH_NUMBERS_EVERY: Duration = Duration::from_secs(30);
/// The gap between any two writes of fresh numbers, over all gangs.
const FRESH_NUMBERS_GAP: Duration = Duration::from_millis(100);
/// Between gangs that wait for that gap. It is a little longer, since none comes back exactly on time.
const TURN_GAP: Duration = Duration::from_millis(110);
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
            scheduler.expects_pods(id) && reason.as_ref().is_some_and(|reason| reason.code == Code::WaitingForPods);
        let cache = scheduler.cache();
        let ours = |gang: &&Gang| cache.manages(gang.namespace()) && (gang.ours > 0 || gang.members.is_empty());
        let Some(gang) = cache.gang(id).filter(ours).filter(|gang| reason.is_some() || may_need_status(gang)) else {
            return self.forget(id);
        };
        if gang.unplaced.is_empty() && !waits_without_pods(cache, gang, reason.as_ref()) {
            self.waiting.remove(&id)
        } else {
            self.waiting.insert(id)
        };
        let is_to_be_told = !is_starting && (!readiness_of(cache, gang).has_min_members || is_planned(cache, gang));
        self.tell(now, id, reason.as_ref().filter(|_| is_to_be_told), scheduler);

        let cache = scheduler.cache();
        let Some((record, gang)) = self.records.get_mut(id).zip(cache.gang(id)) else { return };
        let unschedulable = scheduler.unschedulable_pods(id);
        let news = |reason: &Option<Reason>| {
            reason.as_ref().map(|reason| (gist(reason), !cache.is_extender() && reason.why.more_nodes_would_help()))
        };
        // An extender can only ask kube-scheduler to write a pod's condition again, and does so once for each code.
        let pods_may_differ = std::mem::take(&mut record.changed) && !cache.is_extender()
            || news(&record.latest) != news(&reason)
            || record.unschedulable != unschedulable;
        (record.latest, record.unschedulable) = (reason, unschedulable);
        record.nominations = scheduler.nominations(id).iter().cloned().collect();
        let mut is_put_off = |until: Time| (now < until).then(|| self.reviews.set_no_later_than(id, until)).is_some();
        let group_waits = is_put_off(record.group_backoff.until);
        let pods_wait = !cache.is_extender() && is_put_off(record.pods_backoff.until);
        record.changed = pods_may_differ && pods_wait;
        if gang.group.is_some() && !group_waits && self.pending.insert(Target::Group(id)) {
            self.groups.push_back(Target::Group(id));
        }
        let job = cache
            .own_workload(gang)
            .filter(|_| !pods_wait && record.last_reported.is_some() && is_planned(cache, gang));
        if job.zip(record.latest.as_ref()).is_some_and(|((_, job), reason)| !says(job, reason))
            && self.pending.insert(Target::Job(id))
        {
            self.pods.push_back(Target::Job(id));
        }
        if pods_may_differ && !pods_wait {
            record
                .written
                .retain(|target, _| if let Target::Pod(_, pod) = target { gang.unplaced.contains(pod) } else { true });
            let outdated = cache.unplaced(gang).filter(|(pod, entry)| {
                !record.is_told(cache, *pod, entry)
                    || !cache.is_extender() && entry.pod.rare.nominated.as_deref() != record.nominations.get(pod)
            });
            self.pods
                .extend(outdated.map(|(pod, _)| Target::Pod(id, pod)).filter(|&target| self.pending.insert(target)));
        }
    }

    /// A new code is told at once. New numbers wait for their turn.
    fn tell(&mut self, now: Time, id: GangId, reason: Option<&Reason>, scheduler: &mut Scheduler) {
        let cache = scheduler.cache();
        let Some((record, gang)) = self.records.get_mut(id).zip(cache.gang(id)) else { return };
        let Some(reason) = reason else { return record.last_reported = None };
        let outlook = outlook_of(scheduler, id, reason.code, &self.forecaster.forecast);
        let is_near_front = outlook.as_ref().is_some_and(|outlook| outlook.place.is_some());
        let needs_event = match &mut record.last_reported {
            Some(reported) if news_in(&reported.reason) == news_in(reason) => {
                // A gang of one has no numbers that matter but its queue's, and there can be thousands of them.
                let numbers_matter = gang.members.len() > 1
                    || readiness_of(cache, gang).size > 1
                    || is_near_front && reason.code == Code::QuotaExceeded;
                let has_new_outlook = is_news(reported.outlook.as_ref(), outlook.as_ref(), now);
                if !(has_new_outlook || numbers_matter && reported.reason != *reason) {
                    return;
                }
                if now < reported.last + FRESH_NUMBERS_EVERY {
                    return self.reviews.set_no_later_than(id, reported.last + FRESH_NUMBERS_EVERY);
                }
                if now < self.next_fresh_numbers {
                    // If all came back at the same moment, only one of them would get through each time.
                    if reported.turn <= now {
                        reported.turn = self.next_turn.max(self.next_fresh_numbers);
                        self.next_turn = reported.turn + TURN_GAP;
                    }
                    return self.reviews.set_no_later_than(id, reported.turn);
                }
                self.next_fresh_numbers = now + FRESH_NUMBERS_GAP;
                (reported.reason, reported.outlook, reported.last, reported.count) =
                    (reason.clone(), outlook, now, reported.count + 1);
                record.owes_outlook = has_conditions(gang);
                !has_conditions(gang)
            }
            old => {
                let said_before_restart = old.is_none() && says_already(cache, gang, reason.code);
                *old =
                    Some(LastReported { reason: reason.clone(), outlook, first: now, last: now, turn: now, count: 1 });
                // Its place and estimate may have changed meanwhile, and the last ones can't be read back.
                record.owes_outlook |= said_before_restart && is_near_front && has_conditions(gang);
                !said_before_restart || is_near_front && !has_conditions(gang)
            }
        };
        if let Some(outlook) =
            record.last_reported.as_mut().and_then(|reported| reported.outlook.as_mut()).filter(|_| is_near_front)
        {
            outlook.remedies = quick_remedies(scheduler, id);
        }
        let cache = scheduler.cache();
        let Some(gang) = cache.gang(id) else { return };
        let pods_wait = gang.unbound() > 0 || waits_without_pods(cache, gang, Some(reason));
        if !pods_wait && gang.group.is_none() {
            // Nobody has been told, so the reason is still news once the gang is seen to wait.
            record.last_reported = None;
        }
        // Without its PodGroup, a gang has only its pods to speak through.
        let about =
            cache.event_target(gang).or_else(|| cache.unplaced(gang).next().map(|(_, entry)| (Kind::Pod, &entry.meta)));
        if let (true, Some((kind, about)), Some(LastReported { first, count, outlook, .. })) =
            (needs_event && pods_wait, about, &record.last_reported)
        {
            let event = Event {
                kind,
                about: about.clone(),
                reason: "FailedScheduling",
                message: reason.to_string(),
                first: *first,
                count: *count,
                outlook: outlook.clone().map(Box::new),
            };
            self.events.push_for(cache, gang, event);
        }
    }
}

/// Whether its pods or its PodGroup give this code. An extender's pods have it from kube-scheduler.
fn says_already(cache: &Cache, gang: &Gang, code: Code) -> bool {
    let mut conditions = gang.group.iter().flat_map(|group| &group.1.status.conditions);
    gang.members.is_empty() && conditions.any(|condition| Code::of_message(&condition.message) == Some(code))
        || !cache.is_extender() && cache.unplaced(gang).any(|(_, entry)| entry.pod.reported_code == Some(code))
}

/// Whether its fresh numbers go to its PodGroup, and not to its Event.
pub(super) fn has_conditions(gang: &Gang) -> bool {
    gang.sets.is_empty() && gang.group.as_ref().is_some_and(|group| group.1.dialect == Dialect::Volcano)
}

/// A running Job or lone pod has nothing to be told, and is not worth a record.
pub(super) fn may_need_status(gang: &Gang) -> bool {
    gang.group.is_some() || gang.unbound() > 0 || !gang.paused_jobs.is_empty()
}

/// A suspended Job or a PodGroup whose pods will be made only once it is let in.
fn waits_without_pods(cache: &Cache, gang: &Gang, reason: Option<&Reason>) -> bool {
    is_planned(cache, gang) || gang.group.is_some() && gang.members.is_empty() && reason.is_some_and(keeps_out)
}
