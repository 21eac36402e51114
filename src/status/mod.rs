//! Tells users why they wait: on pods, PodGroups, queues and Events.
//!
//! Nothing is queued but the names of objects. The loop asks for a write when it has time for one, and the write is
//! then made from the present state, so any number of changes to an object cost one write. It does no I/O itself.

mod events;
mod group;
mod notices;
mod outlooks;
mod pace;
mod queues;
mod records;
mod review;
mod usage;
mod writes;

pub use queues::{Donation, donations};
pub use writes::{pod_condition, wake};

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use slotmap::SparseSecondaryMap;

use self::events::Events;
use self::group::desired_status;
use self::outlooks::Forecaster;
use self::pace::{Pace, back_off};
use self::queues::{QueueId, Queues};
use self::records::Records;
use self::review::{has_conditions, may_need_status};
use self::usage::UsageWriter;
use self::writes::{Event, group_status, job_reason};
use crate::api::Workload;
use crate::cache::{Cache, PodEntry, is_planned, readiness_of};
use crate::engine::gathered_nodes;
use crate::messages::Reason;
use crate::model::{Backoff, Code, GangId, HashMap, HashSet, Name, Outlook, PodId, Time};
use crate::request::Write;
use crate::scheduler::{Input, Outcome, Output, Scheduler, Timers};

/// Most gangs start within this time of their first pod, and never need a reason.
const SETTLE: Duration = Duration::from_millis(500);
const REVIEWS_PER_CALL: usize = 256;
/// So many objects may turn out to be up to date before the loop gets its turn again.
const LOOKS_PER_WRITE: usize = 256;
const PODS_PER_REVIEW: usize = 16;
const RESERVED_NODES_PER_REVIEW: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Target {
    Group(GangId),
    Pod(GangId, PodId),
    /// A suspended Job has no pod to keep its reason, and its Event expires.
    Job(GangId),
}

/// Goes with a write, and comes back with its outcome.
#[derive(Debug)]
pub struct WriteId(Subject);

impl WriteId {
    pub fn is_event(&self) -> bool {
        matches!(self.0, Subject::Event(_))
    }
}

#[derive(Debug)]
enum Subject {
    Status(Target),
    Event(Box<Event>),
    Queue(Box<QueueId>),
    Record(GangId),
    /// The revision of the totals.
    Usage(u64),
}

/// What a gang has been told.
#[derive(Default)]
struct Record {
    /// For its pods.
    latest: Option<Reason>,
    /// Those of them that ask for nodes, unless the reason decides that.
    unschedulable: Option<HashSet<PodId>>,
    nominations: HashMap<PodId, Name>,
    /// For its own object, whose numbers may lag.
    last_reported: Option<LastReported>,
    /// The version that each object had when it was written. While it still has it, the watch is yet to show the write.
    written: HashMap<Target, Name>,
    /// Whether its pods may have changed since they were last compared with the reason.
    changed: bool,
    group_backoff: Backoff,
    pods_backoff: Backoff,
    /// Whether its PodGroup must be written for the outlook, even if its status is right.
    owes_outlook: bool,
}

/// What must be new in a reason for it to be written on pods and Jobs again.
fn gist(reason: &Reason) -> (Code, Option<Time>) {
    (reason.code, reason.why.asks_since())
}

/// What must be new in it for an Event to be sent at once.
fn news_in(reason: &Reason) -> impl PartialEq + use<> {
    (gist(reason), reason.why.is_held_up())
}

fn says(job: &Workload, reason: &Reason) -> bool {
    job.reported_code.map(|code| (code, job.reported_ask)) == Some(gist(reason))
}

impl Record {
    /// The pod's reason, and whether an autoscaler is to act on it.
    fn due_on<'a>(&'a self, pod: PodId, entry: &'a PodEntry) -> Option<(&'a Reason, bool)> {
        let reason = entry.pod.template.validation_error.as_ref().or(self.latest.as_ref())?;
        let asks =
            self.unschedulable.as_ref().map_or_else(|| reason.why.more_nodes_would_help(), |pods| pods.contains(&pod));
        Some((reason, asks))
    }

    /// In an extender, kube-scheduler writes all but the code.
    fn is_told(&self, cache: &Cache, pod: PodId, entry: &PodEntry) -> bool {
        let Some((reason, asks)) = self.due_on(pod, entry) else { return entry.pod.reported_code.is_none() };
        let since = entry.pod.rare.reported_ask.as_ref().map(|ask| ask.1);
        entry.pod.reported_code == Some(reason.code)
            && (cache.is_extender() || entry.pod.is_unschedulable == asks && since == reason.why.asks_since())
    }
}

struct LastReported {
    reason: Reason,
    outlook: Option<Outlook>,
    first: Time,
    last: Time,
    /// When it is next in line for fresh numbers, if it has had to wait.
    turn: Time,
    count: u32,
}

#[derive(Default)]
pub struct Reporter {
    records: SparseSecondaryMap<GangId, Record>,
    reviews: Timers<GangId>,
    /// Gangs whose reason depends on the rest of the cluster.
    waiting: BTreeSet<GangId>,
    groups: VecDeque<Target>,
    pods: VecDeque<Target>,
    events: Events,
    for_restart: Records,
    usage: UsageWriter,
    /// `None` if their status is left alone.
    queues: Option<Queues>,
    /// Queued, or in flight.
    pending: HashSet<Target>,
    forecaster: Forecaster,
    swept_revision: u64,
    next_sweep: Time,
    next_fresh_numbers: Time,
    next_turn: Time,
    paused_until: Time,
    pace: Pace,
    last_was_event: bool,
    last_was_queue: bool,
}

impl Reporter {
    pub fn new(write_queue_status: bool) -> Self {
        Reporter { queues: write_queue_status.then(Queues::default), ..Reporter::default() }
    }

    /// Call it with every input of the scheduler.
    pub fn observe(&mut self, input: &Input) {
        if let Some(queues) = &mut self.queues {
            queues.observe(input);
        }
    }

    /// Call it after every step.
    pub fn note(&mut self, now: Time, output: &Output, cache: &Cache) {
        if let Some(queues) = &mut self.queues {
            queues.note(output);
        }
        for &id in &output.changed {
            self.for_restart.note(now, id, cache);
            if cache.gang(id).is_some_and(|gang| self.records.contains_key(id) || may_need_status(gang)) {
                if let Some(record) = self.records.entry(id) {
                    record.or_default().changed = true;
                }
                self.reviews.set_no_later_than(id, now + SETTLE);
            } else {
                self.forget(id);
            }
        }
        for (gang, notice) in &output.events {
            if let Some(gang) = cache.gang(*gang)
                && let Some(event) = notices::announce(cache, gang, notice, now)
            {
                self.events.push_for(cache, gang, event);
            }
        }
    }

    /// When [`Reporter::start_writes`] will have something to do.
    fn wake_at(&self, scheduler: &Scheduler) -> Option<Time> {
        let queued = (!(self.groups.is_empty() && self.pods.is_empty())).then_some(self.paused_until);
        let events = self.events.wake_at();
        let sweep =
            (self.swept_revision != scheduler.revision() && !self.waiting.is_empty()).then_some(self.next_sweep);
        let queues = self.queues.as_ref().and_then(|queues| queues.wake_at(scheduler));
        let due = [
            self.reviews.next(),
            sweep,
            self.next_forecast(scheduler),
            queued,
            events,
            queues,
            self.for_restart.wake_at(),
            self.usage.wake_at(scheduler),
        ]
        .into_iter()
        .flatten()
        .min();
        Some(due?.max(self.paused_until))
    }

    /// It does a bounded amount of work, since the loop decides nothing meanwhile.
    fn look_for_news(&mut self, now: Time, scheduler: &mut Scheduler) {
        if now < self.paused_until {
            return;
        }
        self.sweep(now, scheduler.revision());
        self.forecast_if_due(now, scheduler);
        self.for_restart.review(now, scheduler);
        self.usage.review(now, scheduler);
        // A reason is judged with all reserved room open.
        let each = 1 + gathered_nodes(&scheduler.engine().state) / RESERVED_NODES_PER_REVIEW;
        let mut reviews = 0;
        while reviews < REVIEWS_PER_CALL
            && let Some(gang) = self.reviews.pop_due(now)
        {
            // Its reason and its remedies are trials, which cost what its pods do.
            reviews += each
                + scheduler
                    .engine()
                    .pending
                    .request_of(gang)
                    .map_or(0, |request| request.pods() as usize / PODS_PER_REVIEW);
            self.review(now, gang, scheduler);
        }
        let events = self.queues.as_mut().map(|queues| queues.scan_if_due(now, scheduler));
        for event in events.into_iter().flatten() {
            self.events.push(event);
        }
    }

    fn take_write(&mut self, now: Time, cache: &Cache) -> Option<(WriteId, Write)> {
        if now < self.paused_until {
            return None;
        }
        if let Some((revision, write)) = self.usage.next_write() {
            return Some((WriteId(Subject::Usage(revision)), write));
        }
        // Queues and gangs take turns, so that neither can keep the other's status out of date.
        let first = if self.last_was_queue { None } else { self.next_queue_write(now) };
        let write = first.or_else(|| self.next_gang_write(now, cache)).or_else(|| self.next_queue_write(now));
        let write = write.or_else(|| self.next_record_write(now, cache))?;
        self.last_was_queue = matches!(write.0, WriteId(Subject::Queue(_)));
        Some(write)
    }

    fn next_record_write(&mut self, now: Time, cache: &Cache) -> Option<(WriteId, Write)> {
        let (gang, write) = self.for_restart.next_write(now, cache)?;
        Some((WriteId(Subject::Record(gang)), write))
    }

    fn next_queue_write(&mut self, now: Time) -> Option<(WriteId, Write)> {
        let (id, write) = self.queues.as_mut()?.next_write(now)?;
        Some((WriteId(Subject::Queue(Box::new(id))), write))
    }

    fn next_gang_write(&mut self, now: Time, cache: &Cache) -> Option<(WriteId, Write)> {
        // PodGroups go first: they are few, and a large gang's pods would hold them up. Events and pods take turns.
        for _ in 0..LOOKS_PER_WRITE {
            let is_events_turn = self.groups.is_empty() && (self.pods.is_empty() || !self.last_was_event);
            if is_events_turn && let Some(event) = self.events.pop(now) {
                self.last_was_event = true;
                let write = event.write(now);
                return Some((WriteId(Subject::Event(Box::new(event))), write));
            }
            self.last_was_event = false;
            let target = self.groups.pop_front().or_else(|| self.pods.pop_front())?;
            match self.write_for(now, target, cache) {
                Some(write) => return Some((WriteId(Subject::Status(target)), write)),
                None => self.pending.remove(&target),
            };
        }
        None
    }

    pub fn done(&mut self, now: Time, WriteId(subject): WriteId, outcome: &Outcome) {
        self.pace.note(now, outcome);
        if let (Subject::Queue(_) | Subject::Status(_) | Subject::Record(_), Outcome::Unavailable(pause)) =
            (&subject, outcome)
        {
            self.paused_until = self.paused_until.max(now + *pause);
        }
        match subject {
            Subject::Event(event) => self.events.done(now, *event, outcome),
            Subject::Record(gang) => self.for_restart.done(now, gang, outcome),
            Subject::Usage(revision) => self.usage.done(revision, outcome),
            Subject::Queue(id) => self.queues.iter_mut().for_each(|queues| queues.done(now, &id, outcome)),
            Subject::Status(target @ (Target::Group(gang) | Target::Pod(gang, _) | Target::Job(gang))) => {
                self.pending.remove(&target);
                let Some(record) = self.records.get_mut(gang) else { return };
                let is_group = matches!(target, Target::Group(_));
                let backoff = if is_group { &mut record.group_backoff } else { &mut record.pods_backoff };
                record.owes_outlook &= !(is_group && *outcome == Outcome::Done);
                match outcome {
                    Outcome::Done => backoff.succeed(),
                    Outcome::Refused(_) | Outcome::Unknown(_) => back_off(backoff, now),
                    Outcome::Stale | Outcome::Unavailable(_) => {}
                }
                if !matches!(outcome, Outcome::Done | Outcome::Stale) {
                    record.written.remove(&target);
                }
                record.changed = true;
                self.reviews.set_no_later_than(gang, now + SETTLE);
            }
        }
    }

    /// How many entries its tables have, for tests to see that none is left behind.
    pub fn table_sizes(&self) -> Vec<(&'static str, usize)> {
        vec![
            ("records", self.records.len()),
            ("reviews", self.reviews.count()),
            ("gangs to sweep", self.waiting.len()),
            ("objects in line", self.groups.len() + self.pods.len()),
            ("pending writes", self.pending.len()),
            ("events", self.events.count()),
            ("records for a restart", self.for_restart.count()),
            ("queue records", self.queues.as_ref().map_or(0, Queues::count)),
        ]
    }

    fn forget(&mut self, gang: GangId) {
        self.records.remove(gang);
        self.waiting.remove(&gang);
        self.reviews.set(gang, None);
    }

    fn write_for(&mut self, now: Time, target: Target, cache: &Cache) -> Option<Write> {
        let (Target::Group(id) | Target::Pod(id, _) | Target::Job(id)) = target;
        let record = self.records.get_mut(id)?;
        let gang = cache.gang(id)?;
        let (meta, write) = match target {
            Target::Group(_) => {
                let (meta, group) = gang.group.as_deref()?;
                let readiness = readiness_of(cache, gang);
                let reported = record.last_reported.as_ref().filter(|_| !readiness.has_min_members);
                let status = desired_status(gang, group, &readiness, reported.map(|reported| &reported.reason), now);
                let outlook = reported.filter(|_| has_conditions(gang)).and_then(|reported| reported.outlook.as_ref());
                let write = || group_status(meta, group, &status, outlook);
                // It may have that outlook already, and then the watch would never show a new version.
                if status == group.status {
                    return record.owes_outlook.then(write);
                }
                (meta, write())
            }
            Target::Job(_) => {
                let (meta, job) = cache.own_workload(gang).filter(|_| is_planned(cache, gang))?;
                let reported = record.last_reported.as_ref().filter(|reported| !says(job, &reported.reason))?;
                (meta, job_reason(job.kind, meta, &reported.reason))
            }
            Target::Pod(_, pod) => {
                let entry = cache.pod(pod).filter(|_| gang.unplaced.contains(&pod))?;
                let (reason, asks) = record.due_on(pod, entry)?;
                let reported_code = entry.pod.reported_code;
                let nominated = record.nominations.get(&pod);
                let has_moved = !cache.is_extender() && entry.ours && entry.pod.rare.nominated.as_deref() != nominated;
                if record.is_told(cache, pod, entry) && !has_moved {
                    return None;
                }
                let mut write = if cache.is_extender() {
                    reported_code.map(|_| wake(&entry.meta))?
                } else {
                    pod_condition(&entry.meta, reason, asks, reported_code.is_none().then_some(now))
                };
                if has_moved {
                    write.body["status"]["nominatedNodeName"] = serde_json::json!(nominated);
                }
                (&entry.meta, write)
            }
        };
        (record.written.insert(target, meta.version.clone()).as_ref() != Some(&meta.version)).then_some(write)
    }
}
