//! Keeps the status of ClusterQueues, LocalQueues, Cohorts and Volcano Queues true.
//!
//! After a change, a scan compares every queue with its status. Each object has at most one write that is due or in
//! flight, and a later scan replaces one that is still due.

mod donations;
mod fields;
#[cfg(test)]
mod tests;

pub use donations::{Donation, donations};

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use super::pace::{FIRST_RETRY, back_off};
use super::writes::Event;
use crate::api::{Kind, Meta, ObjectKey, Observed};
use crate::cache::Cache;
use crate::model::{Backoff, HashMap, QueueKind, Time, printable};
use crate::request::{Verb, Write};
use crate::scheduler::{Health, Input, Outcome, Output, QueueReports, QueueScan, Scheduler};

const KINDS: [Kind; 4] = [Kind::ClusterQueue, Kind::LocalQueue, Kind::Cohort, Kind::VolcanoQueue];
const SURVEY_EVERY: Duration = Duration::from_secs(1);
/// A scan passes over all gangs, so with very many of them it comes less often.
const GAP_PER_GANG: Duration = Duration::from_micros(50);
const GANGS_PER_CALL: usize = 2_048;
const WRITE_GAP: Duration = Duration::from_millis(10);

pub type QueueId = (Kind, ObjectKey);

#[derive(Default)]
struct Record {
    due: Option<Write>,
    /// The last write, unless it failed. Making it again is of no use: either the watch is yet to show it, or the
    /// cluster's CRD has no place for what it says.
    sent: Option<Write>,
    /// In the line, or in flight.
    pending: bool,
    backoff: Backoff,
    /// The fault that was last told.
    fault: Option<String>,
    /// What it was last told that heroes have taken.
    taken: Option<String>,
    scaned: u64,
}

#[derive(Default)]
pub struct Queues {
    records: HashMap<QueueId, Record>,
    line: VecDeque<QueueId>,
    changed: bool,
    revision: u64,
    /// When the first write that failed may be tried again.
    retry_at: Option<Time>,
    under_way: Option<QueueScan>,
    scans: u64,
    next_scan: Time,
    next_write: Time,
}

impl Queues {
    pub fn observe(&mut self, input: &Input) {
        let kind = match input {
            Input::Applied(object) => object.kind(),
            Input::Deleted(kind, _) | Input::Listed(kind) => *kind,
            _ => return,
        };
        self.changed |= kind.is_queueing() || matches!(kind, Kind::Topology | Kind::Namespace | Kind::HeroPolicy);
    }

    pub fn note(&mut self, output: &Output) {
        self.changed |= !output.changed.is_empty() || !output.actions.is_empty();
    }

    pub fn wake_at(&self, scheduler: &Scheduler) -> Option<Time> {
        self.scan_at(scheduler).into_iter().chain((!self.line.is_empty()).then_some(self.next_write)).min()
    }

    fn scan_at(&self, scheduler: &Scheduler) -> Option<Time> {
        let has_objects = KINDS.iter().any(|&kind| scheduler.cache().all_queueing(kind).next().is_some());
        // With a kind missing from the view, queues would seem to be idle or faulty.
        if !has_objects && self.records.is_empty()
            || scheduler.cache().unreadable_kinds().any(|kind| !kind.is_dispensable())
        {
            return None;
        }
        let changed = self.changed || self.revision != scheduler.revision();
        if changed || self.under_way.is_some() {
            Some(self.next_scan)
        } else {
            Some(self.retry_at?.max(self.next_scan))
        }
    }

    /// Gives the Events for what has no place in a status.
    pub fn scan_if_due(&mut self, now: Time, scheduler: &mut Scheduler) -> Vec<Event> {
        if self.scan_at(scheduler).is_none_or(|due| now < due) {
            return Vec::new();
        }
        let scan = self.under_way.get_or_insert_with(|| {
            (self.changed, self.revision) = (false, scheduler.revision());
            QueueScan::begin(scheduler)
        });
        let is_complete = scan.advance(scheduler, GANGS_PER_CALL);
        let Some(reports) = self.under_way.take_if(|_| is_complete).map(|scan| scan.finish(scheduler)) else {
            return Vec::new();
        };
        self.scan(now, &reports, scheduler.cache())
    }

    fn scan(&mut self, now: Time, reports: &QueueReports, cache: &Cache) -> Vec<Event> {
        let counts = reports.queues.iter().flat_map(|queue_report| {
            [queue_report.gangs.pending, queue_report.gangs.starting, queue_report.gangs.running]
        });
        self.next_scan = now + SURVEY_EVERY.max(GAP_PER_GANG * counts.fold(0, u32::saturating_add));
        self.scans += 1;
        self.retry_at = None;
        let find = |kind, key: &ObjectKey| {
            cache.queueing(kind, key).and_then(|(meta, queueing)| Some((meta, queueing.observed()?)))
        };
        let donors = donations(cache);
        let mut events = Vec::new();
        for report in &reports.queues {
            let Some(kind) = Kind::of_queue(report.key.kind) else { continue };
            let Some((meta, observed)) = find(kind, &ObjectKey::global(&report.key.name)) else { continue };
            let taken = donors.get(&report.key).map(|donor| donor.iter().map(Donation::to_string).collect::<Vec<_>>());
            let taken = taken.map(|sentences| sentences.join(" "));
            let fields = fields::of_queue(report, taken.as_deref(), observed, now);
            let record = self.compare(now, kind, meta, observed, &fields);
            let fault = record.has_new_fault(&report.health).then(|| {
                let Health { reason, message, .. } = report.health.clone();
                tracing::warn!("{} is inactive: {}", report.key, printable(&message));
                (reason, message)
            });
            // Only a ClusterQueue has conditions.
            if report.key.kind != QueueKind::ClusterQueue {
                let event = |(reason, message)| Event {
                    kind,
                    about: meta.clone(),
                    reason,
                    message,
                    first: now,
                    count: 1,
                    outlook: None,
                };
                events.extend(fault.into_iter().chain(record.news_of_donation(taken)).map(event));
            }
        }
        for report in reports.local_queues.iter().filter(|report| cache.manages(&report.key.namespace)) {
            let Some((meta, observed)) = find(Kind::LocalQueue, &report.key) else { continue };
            self.compare(now, Kind::LocalQueue, meta, observed, &fields::of_local_queue(report, observed, now));
        }
        self.records.retain(|_, record| {
            let exists = record.scaned == self.scans;
            record.due.take_if(|_| !exists);
            exists || record.pending
        });
        events
    }

    fn compare(&mut self, now: Time, kind: Kind, meta: &Meta, observed: &Observed, fields: &Value) -> &mut Record {
        let id = (kind, meta.key.clone());
        let record = self.records.entry(id.clone()).or_default();
        let write = fields::patch(&observed.status, fields).map(|status| Write {
            verb: Verb::MergePatch,
            path: format!("{}/status", kind.object_path_in(&observed.api_version, &meta.key)),
            // With the version named, a queue that was closed a moment ago is not opened again.
            body: json!({"metadata": {"uid": meta.uid, "resourceVersion": meta.version}, "status": status}),
        });
        record.scaned = self.scans;
        record.due = write.filter(|write| record.sent.as_ref() != Some(write));
        if record.due.is_some() && !record.pending {
            if now < record.backoff.until {
                self.retry_at = self.retry_at.into_iter().chain([record.backoff.until]).min();
            } else {
                record.pending = true;
                self.line.push_back(id);
            }
        }
        record
    }

    pub fn next_write(&mut self, now: Time) -> Option<(QueueId, Write)> {
        while now >= self.next_write {
            let id = self.line.pop_front()?;
            let Some(record) = self.records.get_mut(&id) else { continue };
            record.pending = record.due.is_some();
            if let Some(write) = record.due.take() {
                record.sent = Some(write.clone());
                self.next_write = now + WRITE_GAP;
                return Some((id, write));
            }
        }
        None
    }

    pub fn done(&mut self, now: Time, id: &QueueId, outcome: &Outcome) {
        let Some(record) = self.records.get_mut(id) else { return };
        record.pending = false;
        // A scan may have found more while this was in flight.
        self.changed |= record.due.is_some();
        let retry_at = match outcome {
            Outcome::Done => return record.backoff.succeed(),
            // The watch usually brings the newer version at once, and with it a scan.
            Outcome::Stale => now + FIRST_RETRY,
            Outcome::Unavailable(pause) => {
                record.backoff.until = now + *pause;
                record.backoff.until
            }
            Outcome::Refused(_) | Outcome::Unknown(_) => {
                back_off(&mut record.backoff, now);
                record.backoff.until
            }
        };
        record.sent = None;
        self.retry_at = self.retry_at.into_iter().chain([retry_at]).min();
    }

    pub fn count(&self) -> usize {
        self.records.len() + self.line.len()
    }
}

impl Record {
    /// An Event's reason and message.
    fn news_of_donation(&mut self, taken: Option<String>) -> Option<(&'static str, String)> {
        let old = std::mem::replace(&mut self.taken, taken);
        (old != self.taken).then(|| match &self.taken {
            Some(message) => (fields::QUOTA_TAKEN, message.clone()),
            None => ("QuotaReturned", "The queue has all its quota again: no HeroPolicy has any of it.".into()),
        })
    }

    fn has_new_fault(&mut self, health: &Health) -> bool {
        let is_faulty = !health.active && !matches!(health.reason, "Stopped" | "Terminating");
        let old = std::mem::replace(&mut self.fault, is_faulty.then(|| health.message.clone()));
        is_faulty && old != self.fault
    }
}
