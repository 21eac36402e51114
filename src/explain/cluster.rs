//! What the whole cluster adds: a scheduler of this command's own takes it in, and is asked what the running one can't be.

use std::collections::BTreeSet;

use super::text::moment;
use super::{Answer, Other, Others, Place, Source, State, Verdict};
use crate::api::{Body, Kind, Object, Queueing};
use crate::cache::{Gang, Stage, charged_queue, gang_priority};
use crate::config::Config;
use crate::engine::{Obstruction, ahead_of, place_of, starving_gangs_before, waiting_in};
use crate::messages::{Reason, tells_of_scale_up};
use crate::model::{Code, GangId, Name, NoEstimate, Remedy, Resources, Start};
use crate::scheduler::{Input, Scheduler, all_remedies, break_tie, choose_scale_ups, obstructions_to, start_of};

const DEFAULT_SCHEDULER: &str = "default-scheduler";

impl Answer {
    pub fn wants_cluster(&self) -> bool {
        self.state == State::Waiting && self.gang.is_some()
    }

    /// `lack` is what the caller may not list, such as `nodes`.
    pub fn do_without_cluster(&mut self, lack: &str) {
        let is_without_event = |verdict: &Verdict| {
            verdict.code > Code::BindFailed && matches!(verdict.source, Some(Source::Pod | Source::Workload))
        };
        // What the caller may not read is said already.
        if self.omitted.is_empty() && self.reason.as_ref().is_some_and(is_without_event) {
            self.notes.push(
                "Its place and estimate are on its Event, which has expired or is yet to be written. They come back \
                 when either of them changes."
                    .into(),
            );
        }
        self.omitted.push(format!(
            "You may not list {lack}, so this is what Tutti has published. Not shown: other namespaces' workloads, \
             and trials with more quota, more nodes or a higher priority."
        ));
        if self.reason.is_none() {
            self.notes.push(
                "Tutti has published no reason. Unless the workload is only seconds old, Tutti isn't running, or not \
                 for this namespace."
                    .into(),
            );
        }
    }

    /// `objects` are all that the scheduler lists. What it has published stands, wherever this would differ.
    pub fn add_cluster(&mut self, mut objects: Vec<Object>, config: &Config) {
        self.add_nodes(&objects);
        let mut scheduler = Scheduler::new(likely_config(config, &objects, self.scheduler.as_ref()));
        // Ties in a queue go by the order in which gangs were first seen. Versions come closer to that than names do.
        objects.sort_by_cached_key(|object| (object.meta.created, object.meta.version.parse::<u64>().ok()));
        let inputs = objects.into_iter().map(Input::Applied).chain(Kind::ALL.iter().copied().map(Input::Listed));
        // It decides as a new leader would, so that holds and pledges exist again.
        scheduler.rehearse(self.now, inputs);
        let Some(id) = self.gang.as_ref().and_then(|key| scheduler.cache().find_gang(key)) else {
            return self.notes.push("It changed while the cluster was read. Ask again.".into());
        };
        if !scheduler.cache().manages(&self.key.namespace) {
            return self.notes.push("Its namespace is not among the configuration's managedNamespaces.".into());
        }
        if let Some(place) = self.queue.as_ref().and_then(|place| place.place) {
            break_tie(&mut scheduler, id, place);
            scheduler.rehearse(self.now, []);
        }
        let published = self.reason.as_ref().filter(|verdict| verdict.source.is_some());
        if published.is_some_and(|verdict| verdict.code == Code::NeverFits) && !self.counts_on_nodes() {
            choose_scale_ups(&mut scheduler, self.now);
        }
        let is_placed = scheduler.expects_pods(id) && place_of(&scheduler.engine().pending, id, 0).is_none();
        let reason = scheduler.reason_of(id).filter(|_| !is_placed);
        match (self.reason.as_ref().and_then(|verdict| verdict.source.and(Some(verdict.code))), reason) {
            (Some(published), reason) if reason.as_ref().is_none_or(|reason| reason.code != published) => {
                self.note_difference(published, reason)
            }
            (published, Some(reason)) => {
                // Its flavor may be resting, which nothing in the cluster shows.
                let would_ask = reason.why.asks_since().is_some();
                if published.is_none() || !(self.is_told_only_by_scheduler() || would_ask) {
                    self.reason = Some(Verdict { code: reason.code, message: reason.to_string(), source: None });
                }
                self.add_trials(&mut scheduler, id, reason.code);
            }
            (_, None) => self.notes.push(
                "There is quota and room for it. If it doesn't start within seconds, Tutti isn't running, or doesn't \
                 manage this namespace. Give --config with Tutti's configuration, or run `tutti check`, to find out."
                    .into(),
            ),
        }
    }

    fn is_told_only_by_scheduler(&self) -> bool {
        self.reason.as_ref().is_some_and(|published| published.is_told_only_by_scheduler(self.start))
    }

    fn counts_on_nodes(&self) -> bool {
        self.reason.as_ref().is_some_and(|verdict| tells_of_scale_up(&verdict.message))
    }

    fn note_difference(&mut self, published: Code, reason: Option<Reason>) {
        if self.is_told_only_by_scheduler() || published == Code::AwaitingPreemption {
            return;
        }
        let here =
            reason.map_or("nothing seems to be in its way".into(), |reason| format!("it would be {}", reason.code));
        self.notes.push(format!(
            "This is what Tutti has published. By the cluster's objects alone {here}. Either that has only just changed, \
             or Tutti isn't running, or it has another configuration, which you can give with --config."
        ));
    }

    fn add_trials(&mut self, scheduler: &mut Scheduler, id: GangId, code: Code) {
        let start = match (start_of(scheduler, id, code), self.start) {
            // The running scheduler may have broken a tie between two queues' gangs the other way.
            (Start::Unknown(_), Some(Start::At(published))) if published > self.now => Start::At(published),
            (Start::Unknown(NoEstimate::NeverFits), _) if self.counts_on_nodes() => {
                Start::Unknown(NoEstimate::AwaitsNodes)
            }
            // Only that has seen work end, and knows since when a preemptor has been waiting.
            (Start::Unknown(NoEstimate::Undeclared | NoEstimate::TooFar), Some(guess @ Start::Guess(_))) => guess,
            (_, Some(published @ Start::At(_))) if code == Code::AwaitingPreemption => published,
            (start, _) => start,
        };
        if let Some(Start::At(published)) =
            self.start.filter(|published_start| !published_start.is_about(start, self.now))
        {
            let time = moment(published, self.now);
            self.notes
                .push(format!("Tutti's own last estimate was {time}. It may be older, or by another configuration."));
        }
        self.start = Some(start);
        self.blockers = Others::default();
        let Some(queue) = place_of(&scheduler.engine().pending, id, 0).map(|(queue, _)| queue.clone()) else { return };
        let ahead = ahead_of(&scheduler.engine().pending, id);
        let cache = scheduler.cache();
        self.queue = Some(Place {
            queue: queue.to_string(),
            place: Some(ahead.len() as u32 + 1),
            is_far_back: false,
            waiting: Some(waiting_in(&scheduler.engine().pending, &queue).max(ahead.len() + 1) as u32),
            priority: cache.gang(id).map(|gang| gang_priority(cache, gang)),
        });
        self.ahead = Others::of(ahead, |other| waiter(scheduler, other));
        if code == Code::AwaitingPreemption {
            return self.remedies.clear();
        }
        self.remedies = all_remedies(scheduler, id);
        if start == Start::Unknown(NoEstimate::Lasting) {
            self.remedies.retain(|remedy| !matches!(remedy, Remedy::HigherPriority { starts_now: false, .. }));
        }
        self.blockers = Others::of(obstructions_to(scheduler, id), |obstruction| blocker(scheduler, obstruction));
        let starvers = if code == Code::Held { starving_gangs_before(scheduler.engine(), id) } else { Vec::new() };
        for starver in starvers.into_iter().filter_map(|other| waiter(scheduler, other)) {
            self.blockers.first.insert(0, Other { is_held_for: true, ..starver });
            self.blockers.count += 1;
        }
    }
}

impl Verdict {
    /// Backoffs and holds that ran out are nowhere in the cluster. Nor is the time for which a preemptor waits, or why a
    /// gang asks for no nodes.
    pub fn is_told_only_by_scheduler(&self, start: Option<Start>) -> bool {
        self.code.is_backoff()
            || self.code == Code::WaitingForPods
            || self.code == Code::AwaitingPreemption && matches!(start, Some(Start::At(_)))
            || tells_of_scale_up(&self.message)
    }
}

/// The configuration that the running scheduler seems to have, if `scheduler` is one of its names.
pub fn likely_config(config: &Config, objects: &[Object], scheduler: Option<&Name>) -> Config {
    with_stored_sharing(with_shown_names(config, objects, scheduler), objects)
}

/// The names that the running scheduler answers to show on the pods that it has bound or refused.
fn with_shown_names(config: &Config, objects: &[Object], scheduler: Option<&Name>) -> Config {
    let marked = objects.iter().filter_map(|object| match &object.body {
        Body::Pod(pod) if pod.attempt.is_some() || pod.reported_code.is_some() => Some(&pod.template.scheduler),
        _ => None,
    });
    let mut names: BTreeSet<&Name> = marked.collect();
    let shown = names.first().copied().filter(|_| names.len() == 1);
    let is_extended = scheduler.or(shown).is_some_and(|name| name == DEFAULT_SCHEDULER || name.is_empty());
    if config.is_extender || is_extended && !config.answers_to(&DEFAULT_SCHEDULER.into()) {
        return config.clone().for_extender();
    }
    names.extend(scheduler);
    names.retain(|name| *name != DEFAULT_SCHEDULER && !config.answers_to(name));
    let mut config = config.clone();
    config.scheduler_names.extend(names.into_iter().cloned());
    config
}

/// Who takes turns shows on the usage that the running scheduler has stored.
fn with_stored_sharing(mut config: Config, objects: &[Object]) -> Config {
    for object in objects.iter().filter(|object| config.scheduler_names.contains(&object.meta.key.name)) {
        if let Body::Queueing(queueing) = &object.body
            && let Queueing::Usage(usage) = &**queueing
        {
            config.queueing.share_among = usage.share_among;
        }
    }
    config
}

fn describe(scheduler: &Scheduler, gang: &Gang, pods: u32, resources: Resources) -> Other {
    let cache = scheduler.cache();
    let queue = charged_queue(scheduler.cache(), gang);
    let (kind, key) = cache.event_target(gang).map_or((gang.key.kind, &gang.key.key), |(kind, meta)| (kind, &meta.key));
    Other {
        kind,
        key: key.clone(),
        priority: queue.is_some().then(|| gang_priority(cache, gang)),
        queue: queue.map(|queue| queue.name.to_string()),
        pods,
        resources,
        since: None,
        end: None,
        is_held_for: false,
        is_shutting_down: false,
    }
}

fn waiter(scheduler: &Scheduler, id: GangId) -> Option<Other> {
    let gang = scheduler.cache().gang(id)?;
    let request = scheduler.engine().pending.request_of(id)?;
    let requests = request.members.iter().flat_map(|member| {
        let of_one = member.shape.footprint.requests.iter();
        of_one.map(|(name, amount)| (name, amount.saturating_mul(member.count.into())))
    });
    let resources = requests.map(|(name, amount)| (name.clone(), amount)).collect();
    Some(Other { since: Some(request.rank.created), ..describe(scheduler, gang, request.pods(), resources) })
}

fn blocker(scheduler: &Scheduler, obstruction: Obstruction) -> Option<Other> {
    let Obstruction { gang, pod, pods, resources, end, is_shutting_down } = obstruction;
    let cache = scheduler.cache();
    if let Some(gang) = gang.and_then(|gang| cache.gang(gang)) {
        let since = cache.members(gang).filter_map(|(_, entry)| entry.pod.occupies().and(entry.pod.started)).min();
        let is_held_for = gang.tally.sum(&[Stage::Bound, Stage::Leaving]) == 0;
        return Some(Other { since, end, is_held_for, is_shutting_down, ..describe(scheduler, gang, pods, resources) });
    }
    let entry = cache.pod(pod?)?;
    let key = entry.meta.key.clone();
    let since = entry.pod.started;
    Some(Other {
        kind: Kind::Pod,
        key,
        queue: None,
        pods,
        resources,
        priority: None,
        since,
        end,
        is_held_for: false,
        is_shutting_down,
    })
}
