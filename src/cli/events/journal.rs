//! Remembers what has been said of each object, so that seeing it again says only what is new.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::feed::{Source, Update};
use super::line::{Line, What};
use super::observed::{Identity, ObservedEvent, ObservedObject, PodState, State, Suspension, Topic, Why};
use crate::model::{Name, Selector, Time};

pub struct Journal {
    selector: Selector,
    /// These two are by UID.
    pods: BTreeMap<Name, LastReported>,
    jobs: BTreeMap<Name, SuspendedJob>,
    /// The latest Event on each topic, with its UID.
    remarks: BTreeMap<Topic, (Name, ObservedEvent)>,
    lines: Vec<Line>,
}

#[derive(Default)]
struct LastReported {
    waiting: Option<String>,
    scheduled: bool,
    failed: bool,
}

struct SuspendedJob {
    identity: Identity,
    topic: Topic,
    /// Its `queued` line's, which no `waiting` line may precede.
    since: Time,
    told: LastReported,
}

impl LastReported {
    fn is_news(&mut self, why: &Why) -> bool {
        self.waiting.replace(why.message.clone()).as_ref() != Some(&why.message)
    }
}

impl Journal {
    pub fn new(selector: Selector) -> Journal {
        Journal { selector, pods: BTreeMap::new(), jobs: BTreeMap::new(), remarks: BTreeMap::new(), lines: Vec::new() }
    }

    /// `now` is the time of what has none of its own.
    pub fn take(&mut self, update: Update, now: Time) -> Vec<Line> {
        match update {
            Update::Applied(observed) => self.see(*observed, now),
            Update::Deleted(observed) => {
                let Identity { source, uid, .. } = observed.identity.clone();
                // Its last state may be news too.
                self.see(*observed, now);
                match source {
                    Source::Pods => drop(self.pods.remove(&uid)),
                    _ => self.retain(source, |other| *other != uid),
                }
            }
            Update::Listed(source, mut all) => {
                let present: BTreeSet<Name> = all.iter().map(|object| object.identity.uid.clone()).collect();
                self.retain(source, |uid| present.contains(uid));
                // Only the latest Event on a topic is news.
                all.sort_by_key(|object| {
                    if let State::Event(remark) = &object.state { Some(Reverse(remark.order)) } else { None }
                });
                for observed in all {
                    self.see(observed, now);
                }
                self.lines.sort_by_key(|line| line.time);
            }
        }
        std::mem::take(&mut self.lines)
    }

    fn retain(&mut self, source: Source, exists: impl Fn(&Name) -> bool) {
        match source {
            Source::Pods => self.pods.retain(|uid, _| exists(uid)),
            Source::Jobs => self.jobs.retain(|uid, _| exists(uid)),
            Source::Events => self.remarks.retain(|_, (uid, _)| exists(uid)),
        }
    }

    fn see(&mut self, ObservedObject { identity, state }: ObservedObject, now: Time) {
        match state {
            State::Pod(state) => self.see_pod(&identity, state, now),
            State::Job(Some(suspension)) if suspension.labels.iter().any(|labels| self.selector.matches(labels)) => {
                self.see_suspended(identity, suspension, now);
            }
            State::Job(_) => drop(self.jobs.remove(&identity.uid)),
            State::Event(remark) => self.see_remark(identity.uid, remark),
        }
    }

    fn see_pod(&mut self, pod: &Identity, PodState { waiting, placed, failed }: PodState, now: Time) {
        let mut say =
            |time: Time, what| self.lines.push(Line { time: time.max(pod.created), about: pod.clone(), what });
        let reported = self.pods.entry(pod.uid.clone()).or_insert_with(|| {
            say(pod.created, What::Queued);
            LastReported::default()
        });
        // A condition keeps its time when only its message changes.
        let is_first = reported.waiting.is_none();
        if let Some(why) = waiting.filter(|why| placed.is_none() && reported.is_news(why)) {
            say(why.since.filter(|_| is_first).unwrap_or(now), What::Waiting(why));
        }
        // A pod that was created with its node has no condition at first.
        let placed_at = placed.as_ref().and_then(|(_, since)| *since).unwrap_or(pod.created);
        if let Some((node, _)) = placed.filter(|_| !std::mem::replace(&mut reported.scheduled, true)) {
            say(placed_at, What::Scheduled { node, waited: placed_at.since(pod.created) });
        }
        if let Some(why) = failed.filter(|_| !std::mem::replace(&mut reported.failed, true)) {
            say(why.since.unwrap_or(now).max(placed_at), What::Failed(why));
        }
    }

    fn see_suspended(&mut self, identity: Identity, Suspension { since, set, has_run, .. }: Suspension, now: Time) {
        if self.jobs.contains_key(&identity.uid) {
            return;
        }
        let since = if has_run { since.unwrap_or(now) } else { identity.created };
        self.lines.push(Line { time: since, about: identity.clone(), what: What::Queued });
        let item = || Topic::Job { uid: identity.uid.clone() };
        let topic = set.map_or_else(item, |set| Topic::Set(identity.key.sibling(&set)));
        let mut job = SuspendedJob { identity, topic, since, told: LastReported::default() };
        self.lines.extend(self.remarks.get(&job.topic).and_then(|(_, remark)| job.hear(remark)));
        self.jobs.insert(job.identity.uid.clone(), job);
    }

    fn see_remark(&mut self, uid: Name, remark: ObservedEvent) {
        let is_outdated = self.remarks.get(&remark.about).is_some_and(|(_, latest)| latest.order > remark.order);
        if is_outdated || remark.about == Topic::Other {
            return;
        }
        let jobs = self.jobs.values_mut().filter(|job| job.topic == remark.about);
        self.lines.extend(jobs.filter_map(|job| job.hear(&remark)));
        self.remarks.insert(remark.about.clone(), (uid, remark));
    }
}

impl SuspendedJob {
    fn hear(&mut self, remark: &ObservedEvent) -> Option<Line> {
        // A JobSet is known by its name alone, which an earlier one may have had.
        let why =
            remark.why.clone().filter(|why| why.since >= Some(self.identity.created) && self.told.is_news(why))?;
        let time = why.since.unwrap_or_default().max(self.since);
        Some(Line { time, about: self.identity.clone(), what: What::Waiting(why) })
    }
}
