//! Every workload of a namespace, with what a list shows beside its answer.

use super::subject::Subject;
use super::{Answer, Namespace, State, Target};
use crate::cache::{Demand, demand_of, gang_priority, queue_name, queued_at, user_of};
use crate::model::{Name, Time, natural_order};

pub struct Entry {
    pub answer: Answer,
    pub uid: Option<Name>,
    pub user: Option<Name>,
    /// As its user names it.
    pub queue: Name,
    pub priority: i32,
    pub demand: Demand,
    /// When it started, or else when it got its place in line.
    pub since: Option<Time>,
    /// By its declared runtime.
    pub end: Option<Time>,
    pub nodes: Vec<Name>,
    /// What another scheduler says about its wait.
    pub refusal: Option<Name>,
}

impl Namespace {
    /// One for each gang that runs or waits, whoever schedules it.
    pub fn entries(&self, now: Time) -> impl Iterator<Item = Entry> {
        let subjects = self.present_gangs().map(|gang| self.subject_of(gang));
        let entries = subjects.map(move |subject| self.entry_for(&subject, self.answer_for(&subject, now)));
        entries.filter(|entry| !matches!(entry.answer.state, State::Finished | State::Failed))
    }

    pub fn entry(&self, target: &Target, now: Time) -> Option<Entry> {
        Some(self.entry_for(&self.find(target)?, self.answer(target, now)?))
    }

    fn entry_for(&self, subject: &Subject<'_>, answer: Answer) -> Entry {
        let (cache, gang) = (&self.cache, subject.gang);
        let members = gang.into_iter().flat_map(|gang| cache.members(gang));
        let mut nodes: Vec<Name> = members.filter_map(|(_, entry)| entry.pod.occupies().cloned()).collect();
        nodes.sort_by(|a, b| natural_order(a, b));
        nodes.dedup();
        let has_started = matches!(answer.state, State::Running | State::Starting);
        let queued = gang.map(|gang| queued_at(cache, gang)).filter(|time| time.0 > 0);
        Entry {
            uid: gang.and_then(|gang| Some(cache.event_target(gang)?.1.uid.clone())),
            user: gang.and_then(|gang| user_of(cache, gang)).cloned(),
            queue: gang.map(|gang| queue_name(cache, gang)).unwrap_or_default(),
            priority: gang.map_or(0, |gang| gang_priority(cache, gang)),
            demand: gang.map(|gang| demand_of(cache, gang)).unwrap_or_default(),
            since: gang.filter(|_| has_started).and_then(|gang| self.start_of(gang)).or(queued),
            end: gang.and_then(|gang| self.end_of(gang)),
            refusal: (answer.state == State::OtherScheduler).then(|| self.refusal(subject).cloned()).flatten(),
            nodes,
            answer,
        }
    }
}
