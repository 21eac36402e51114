//! The answer that the workload's own namespace gives. Nothing in it comes from another.

use std::sync::Arc;

use serde_json::Value;

use super::nodes::BoundPod;
use super::published::{Event, PublishedStatus, Statement};
use super::subject::Subject;
use super::{Answer, Other, Others, Place, Source, State, Target, Verdict};
use crate::api::{Kind, Meta, Object, Undecodable, WorkloadKey, decode};
use crate::cache::{Cache, Gang, PodEntry, Stage, lack_of_pods, queue_name, queued_at, readiness_of};
use crate::config::Config;
use crate::model::{Code, HashMap, Name, NoEstimate, Outlook, Start, Time};

/// What is listed in the namespace.
pub fn kinds() -> Vec<Kind> {
    let others = [Kind::VolcanoPodGroup, Kind::CoschedulingPodGroup, Kind::NativePodGroup, Kind::LocalQueue];
    [Kind::Pod].into_iter().chain(Kind::workloads()).chain(others).collect()
}

pub struct Namespace {
    pub(super) name: Name,
    pub(super) config: Config,
    /// It takes every pod for Tutti's, so that each is in a gang.
    pub(super) cache: Cache,
    /// By pod.
    pub(super) refusals: HashMap<Name, Name>,
    /// By Volcano PodGroup.
    outlooks: HashMap<Name, Arc<Outlook>>,
    /// By suspended workload.
    reasons: HashMap<(Kind, Name), Name>,
    /// By the name of what they are about.
    events: HashMap<Name, Vec<Event>>,
    /// As [`PublishedStatus::LocalQueue`] has them.
    pub local_queues: Vec<Value>,
    /// The kinds that the caller may not list.
    pub forbidden: Vec<Kind>,
    pub are_events_forbidden: bool,
}

impl Namespace {
    pub fn new(name: &str, config: &Config) -> Self {
        let mut inclusive = Config::default();
        inclusive.any_scheduler_name = true;
        Namespace {
            name: name.into(),
            config: config.clone(),
            cache: Cache::new(Arc::new(inclusive)),
            refusals: HashMap::default(),
            outlooks: HashMap::default(),
            reasons: HashMap::default(),
            events: HashMap::default(),
            local_queues: Vec::new(),
            forbidden: Vec::new(),
            are_events_forbidden: false,
        }
    }

    pub fn add(&mut self, kind: Kind, manifest: &Value) {
        let json = manifest.to_string();
        let object = match decode(kind, &json).map_err(|bad| *bad) {
            Ok(object) => object,
            Err(Undecodable { meta, body: Some(body), .. }) => Object { meta, body },
            Err(_) => return,
        };
        let remark = PublishedStatus::on(&object, &json);
        self.add_object(object, remark);
    }

    pub fn add_object(&mut self, object: Object, remark: Option<PublishedStatus>) {
        let name = object.meta.key.name.clone();
        match remark {
            Some(PublishedStatus::Refusal(message)) => drop(self.refusals.insert(name, message)),
            Some(PublishedStatus::Outlook(outlook)) => drop(self.outlooks.insert(name, outlook)),
            Some(PublishedStatus::Waiting(reason)) => drop(self.reasons.insert((object.kind(), name), reason)),
            Some(PublishedStatus::LocalQueue(status)) => self.local_queues.push(Value::clone(&status)),
            None => {}
        }
        self.cache.apply(object);
    }

    /// Call it when all objects are added. It gives the name of the one whose Events are needed.
    pub fn settle(&mut self, target: Option<&Target>) -> Option<Name> {
        for kind in self.forbidden.iter().filter(|kind| kind.is_integration()) {
            self.cache.set_unreadable(*kind, Some(Default::default()));
        }
        self.cache.catch_up();
        let target = target?;
        let gang = self.find(target).and_then(|subject| subject.gang);
        let face = gang.and_then(|gang| self.cache.event_target(gang)).map(|(_, meta)| &meta.key.name);
        Some(face.or(gang.map(|gang| &gang.key.key.name)).unwrap_or(&target.name).clone())
    }

    pub fn add_event(&mut self, event: Event) {
        self.events.entry(event.about.clone()).or_default().push(event);
    }

    /// It gives nothing if no trace of the workload is to be seen.
    pub fn answer(&self, target: &Target, now: Time) -> Option<Answer> {
        let subject = self.find(target)?;
        let mut answer = self.answer_for(&subject, now);
        if let Some(gang) =
            subject.gang.filter(|_| answer.reason.as_ref().is_some_and(|reason| reason.code == Code::QuotaExceeded))
        {
            answer.blockers = self.running_beside(gang);
        }
        Some(answer)
    }

    /// An answer for each gang that Tutti runs or keeps waiting, the oldest first.
    pub fn line(&self, now: Time) -> Vec<Answer> {
        let is_tuttis =
            |gang: &&Gang| gang.bound() == 0 || gang.latest_attempt().is_some() || self.queue_of(gang).is_some();
        let mut gangs: Vec<&Gang> = self.present_gangs().filter(is_tuttis).collect();
        gangs.sort_by_key(|gang| (queued_at(&self.cache, gang), &gang.key));
        let answers = gangs.into_iter().map(|gang| self.answer_for(&self.subject_of(gang), now));
        answers
            .filter(|answer| !matches!(answer.state, State::OtherScheduler | State::Finished | State::Failed))
            .collect()
    }

    /// Those that run or wait, whoever schedules them.
    pub(super) fn present_gangs(&self) -> impl Iterator<Item = &Gang> {
        self.cache.gangs().map(|(_, gang)| gang).filter(|gang| {
            gang.unbound() + gang.bound() > 0
                || !gang.paused_jobs.is_empty()
                || gang.group.as_deref().is_some_and(|(_, group)| group.has_yet_to_start())
        })
    }

    pub(super) fn answer_for(&self, subject: &Subject<'_>, now: Time) -> Answer {
        let event = self.latest_event(subject);
        let statement = self.statement(subject, event);
        let (state, summary) = self.state_of(subject, event, statement.is_some(), now);
        let summary = subject.census.iter().cloned().chain([summary]).collect::<Vec<_>>().join(" ");
        let mut answer = Answer {
            now,
            kind: subject.kind,
            key: subject.key.clone(),
            gang: subject.gang.map(|gang| gang.key.clone()),
            scheduler: self.scheduler_of(subject).cloned(),
            state,
            summary,
            reason: None,
            queue: subject.gang.and_then(|gang| self.queue_of(gang)).map(|queue| Place { queue, ..Place::default() }),
            ahead: Others::default(),
            blockers: Others::default(),
            remedies: Vec::new(),
            start: None,
            notes: Vec::new(),
            omitted: Vec::new(),
            bound: match subject.pod.and_then(BoundPod::of) {
                Some(pod) => vec![pod],
                None if matches!(state, State::Finished | State::Failed) => Vec::new(),
                None => self.bound_members(subject.gang),
            },
        };
        if let Some(statement) = statement.or_else(|| self.lack_of_pods(subject.gang?)).filter(|statement| {
            state == if statement.verdict.code == Code::Paused { State::Paused } else { State::Waiting }
        }) {
            relay(statement, &mut answer);
        }
        answer.omitted = self.gaps(subject, state);
        answer
    }

    fn bound_members(&self, gang: Option<&Gang>) -> Vec<BoundPod> {
        let members = gang.into_iter().flat_map(|gang| self.cache.members(gang));
        members.filter_map(|(_, entry)| BoundPod::of(entry)).collect()
    }

    /// Not those of an earlier object of the same name.
    fn latest_event(&self, subject: &Subject<'_>) -> Option<&Event> {
        let is_match =
            || self.cache.workload(&WorkloadKey { kind: subject.kind, key: subject.key.clone() }).map(|(meta, _)| meta);
        let face = subject.gang.map_or_else(is_match, |gang| self.cache.event_target(gang).map(|(_, meta)| meta));
        // The Events are on the topmost owner, whose UID may be out of sight.
        let is_top = !self.forbidden.iter().any(|kind| kind.runs_as().is_set())
            || subject.gang.is_some_and(|gang| gang.key.kind == Kind::Job || gang.key.kind == Kind::Pod);
        let is_about = |event: &Event, meta: &Meta| {
            event.uid == meta.uid || !is_top && event.about == meta.key.name && event.time >= meta.created
        };
        let about = face
            .map(|meta| &meta.key.name)
            .or(subject.gang.map(|gang| &gang.key.key.name))
            .unwrap_or(&subject.key.name);
        let events =
            self.events.get(about).into_iter().flatten().filter(|event| face.is_none_or(|meta| is_about(event, meta)));
        events.max_by_key(|event| (event.time, event.version))
    }

    /// A waiting member's refusal: the subject's own, if it is a pod.
    pub(super) fn refusal(&self, subject: &Subject<'_>) -> Option<&Name> {
        let of = |entry: &PodEntry| self.refusals.get(&entry.meta.key.name).filter(|_| !entry.pod.has_ended());
        match subject.pod {
            Some(pod) => of(pod),
            None => self
                .cache
                .members(subject.gang?)
                .filter(|(_, entry)| !entry.pod.terminating)
                .find_map(|(_, entry)| of(entry)),
        }
    }

    fn statement(&self, subject: &Subject<'_>, event: Option<&Event>) -> Option<Statement> {
        let of_pod = self.refusal(subject).and_then(|message| Statement::of(message, Source::Pod, None));
        let of_group = subject.gang.and_then(|gang| {
            let (meta, group) = gang.group.as_deref()?;
            let condition = group.status.conditions.iter().find(|condition| condition.r#type == "Unschedulable")?;
            Statement::of(
                &condition.message,
                Source::PodGroup,
                self.outlooks.get(&meta.key.name).map(|outlook| Outlook::clone(outlook)),
            )
        });
        let of_event = event.and_then(Event::statement);
        // A JobSet's outlook is on its Event, even if it has a PodGroup.
        let is_group_fresher = of_group.as_ref().is_some_and(|statement| statement.outlook.is_some());
        let others = if is_group_fresher { [of_group, of_event] } else { [of_event, of_group] };
        let face = subject
            .gang
            .and_then(|gang| self.cache.event_target(gang))
            .map(|(kind, meta)| (kind, meta.key.name.clone()));
        let of_job = self.reasons.get(&face.unwrap_or_else(|| (subject.kind, subject.key.name.clone())));
        Statement::freshest(of_pod.or_else(|| Statement::of(of_job?, Source::Workload, None)), others)
    }

    /// Tutti says nothing to a gang that has no pods and may make them.
    fn lack_of_pods(&self, gang: &Gang) -> Option<Statement> {
        let is_kept_out = gang.group.as_deref().is_some_and(|(_, group)| group.awaits_enqueueing());
        let is_empty = gang.members.is_empty() && !self.forbidden.contains(&Kind::Pod);
        if !is_empty || is_kept_out || !gang.paused_jobs.is_empty() {
            return None;
        }
        let reason = lack_of_pods(&self.cache, gang, &readiness_of(&self.cache, gang))?;
        let verdict = Verdict { code: reason.code, message: reason.to_string(), source: None };
        Some(Statement { verdict, outlook: None })
    }

    /// The namespace's own gangs that use the same queue.
    fn running_beside(&self, gang: &Gang) -> Others {
        let is_beside = |other_gang: &&Gang| {
            other_gang.key != gang.key
                && other_gang.latest_attempt().is_some()
                && other_gang.tally[Stage::Bound] > 0
                && queue_name(&self.cache, other_gang) == queue_name(&self.cache, gang)
        };
        let mut all: Vec<&Gang> = self.cache.gangs().map(|(_, gang)| gang).filter(is_beside).collect();
        all.sort_by_cached_key(|gang| (self.end_of(gang).is_none(), self.end_of(gang), gang.key.clone()));
        Others::of(all, |gang| {
            let bound = self.cache.members(gang).filter(|(_, entry)| entry.stage() == Stage::Bound);
            let requests = bound.flat_map(|(_, entry)| entry.shape().footprint.requests.iter());
            Some(Other {
                kind: self.cache.event_target(gang).map_or(gang.key.kind, |(kind, _)| kind),
                key: gang.key.key.clone(),
                queue: None,
                pods: gang.bound(),
                resources: requests.map(|(name, amount)| (name.clone(), amount)).collect(),
                priority: None,
                since: self.start_of(gang),
                end: self.end_of(gang),
                is_held_for: false,
                is_shutting_down: false,
            })
        })
    }

    fn queue_of(&self, gang: &Gang) -> Option<String> {
        let charge = self.cache.members(gang).find_map(|(_, entry)| entry.pod.charge.as_deref());
        let local = gang.key.key.sibling(&queue_name(&self.cache, gang));
        let named = || self.cache.queueing(Kind::LocalQueue, &local).map(|_| format!("LocalQueue {}", local.name));
        charge.filter(|_| gang.bound() > 0).map(|charge| charge.queue.to_string()).or_else(named)
    }

    /// Only those kinds are named that would have told more about this workload.
    fn gaps(&self, subject: &Subject<'_>, state: State) -> Vec<String> {
        let is_in = |kind: Kind, entry: &PodEntry| entry.pod.template.set.as_ref().is_some_and(|set| set.kind == kind);
        let matters = |kind: Kind| {
            [Kind::Pod, subject.kind, subject.kind.runs_as()].contains(&kind)
                || subject.gang.is_some_and(|gang| gang.key.kind == kind)
                || subject.gang.is_some_and(|gang| self.cache.members(gang).any(|(_, entry)| is_in(kind, entry)))
        };
        let mut kinds: Vec<_> =
            self.forbidden.iter().filter(|kind| matters(**kind)).map(|kind| kind.resource().1).collect();
        kinds.extend((self.are_events_forbidden && state == State::Waiting).then_some("events"));
        let gap = || {
            let kinds = kinds.join(" or ");
            let name = &self.name;
            format!("You may not list {kinds} in namespace {name}, so this may be incomplete, or have older numbers.")
        };
        (!kinds.is_empty()).then(gap).into_iter().collect()
    }
}

fn relay(Statement { verdict, outlook }: Statement, answer: &mut Answer) {
    let is_in_line = verdict.code > Code::BindFailed;
    answer.start = match verdict.code {
        Code::NeverFits => Some(Start::Unknown(NoEstimate::NeverFits)),
        _ => (!is_in_line).then_some(Start::Unknown(NoEstimate::NotInLine)),
    };
    if let Some(Outlook { queue, place, start, remedies }) = outlook {
        answer.queue = Some(Place { queue, place, is_far_back: place.is_none(), ..Place::default() });
        answer.start = Some(start);
        answer.remedies = remedies;
    }
    answer.reason = Some(verdict);
}
