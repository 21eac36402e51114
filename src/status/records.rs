//! Writes what a new scheduler must find on pods, Jobs and PodGroups. No bind waits for it.

use std::collections::VecDeque;

use serde_json::json;
use slotmap::SparseSecondaryMap;

use super::SETTLE;
use super::pace::back_off;
use crate::api::{ADMISSION, CHARGED, Kind, Meta, QUEUE_LABEL, QueueSource};
use crate::cache::{Cache, Record, owes_records, records_owed};
use crate::model::{Backoff, GangId, HashMap, Name, Time, format_time};
use crate::request::{Verb, Write};
use crate::scheduler::{Outcome, Scheduler, Timers};

/// How many records are looked for at once, since the loop decides nothing meanwhile.
const QUEUED: usize = 1_024;

#[derive(Default)]
pub struct Records {
    gangs: SparseSecondaryMap<GangId, Progress>,
    reviews: Timers<GangId>,
    queue: VecDeque<(GangId, Record)>,
}

#[derive(Default)]
struct Progress {
    /// Its writes that are queued or in flight. It is reviewed again when there are none.
    open: usize,
    /// By UID, the version that each object had when it was written. While it still has it, the watch is behind.
    written: HashMap<Name, Name>,
    backoff: Backoff,
}

impl Records {
    pub fn note(&mut self, now: Time, id: GangId, cache: &Cache) {
        if cache.gang(id).is_some_and(|gang| owes_records(cache, gang)) {
            self.reviews.set_no_later_than(id, now + SETTLE);
        } else if self.gangs.get(id).is_none_or(|progress| progress.open == 0) {
            self.gangs.remove(id);
            self.reviews.set(id, None);
        }
    }

    pub fn wake_at(&self) -> Option<Time> {
        if self.queue.is_empty() { self.reviews.next() } else { Some(Time(i64::MIN)) }
    }

    pub fn review(&mut self, now: Time, scheduler: &Scheduler) {
        let cache = scheduler.cache();
        for _ in 0..QUEUED {
            let Some(id) = (self.queue.len() < QUEUED).then(|| self.reviews.pop_due(now)).flatten() else { return };
            let records =
                cache.gang(id).map(|gang| records_owed(cache, gang, |pod| scheduler.engine().state.charge_of(pod)));
            let Some(progress) = self.gangs.entry(id).map(|entry| entry.or_default()) else { continue };
            let records = records.unwrap_or_default();
            if progress.open > 0 {
                continue;
            } else if records.is_empty() {
                self.gangs.remove(id);
            } else if now < progress.backoff.until {
                self.reviews.set(id, Some(progress.backoff.until));
            } else {
                let written = std::mem::take(&mut progress.written);
                for record in records {
                    let Some(meta) = object_of(&record, cache) else { continue };
                    let is_new = progress.written.insert(meta.uid.clone(), meta.version.clone()).is_none();
                    if is_new && written.get(&meta.uid) != Some(&meta.version) {
                        progress.open += 1;
                        self.queue.push_back((id, record));
                    }
                }
            }
        }
    }

    pub fn next_write(&mut self, now: Time, cache: &Cache) -> Option<(GangId, Write)> {
        while let Some((id, record)) = self.queue.pop_front() {
            match object_of(&record, cache) {
                Some(meta) => return Some((id, write(&record, meta, now))),
                None => self.done(now, id, &Outcome::Stale),
            }
        }
        None
    }

    pub fn done(&mut self, now: Time, id: GangId, outcome: &Outcome) {
        let Some(progress) = self.gangs.get_mut(id) else { return };
        progress.open = progress.open.saturating_sub(1);
        match outcome {
            Outcome::Done => progress.backoff.succeed(),
            Outcome::Refused(_) | Outcome::Unknown(_) => back_off(&mut progress.backoff, now),
            Outcome::Stale | Outcome::Unavailable(_) => {}
        }
        if !matches!(outcome, Outcome::Done | Outcome::Stale) {
            progress.written.clear();
        }
        if progress.open == 0 {
            self.reviews.set_no_later_than(id, now + SETTLE);
        }
    }

    pub fn count(&self) -> usize {
        self.gangs.len() + self.reviews.count() + self.queue.len()
    }
}

fn object_of<'a>(record: &'a Record, cache: &'a Cache) -> Option<&'a Meta> {
    match record {
        Record::Charge(pod, _) => cache.pod(*pod).filter(|entry| entry.is_live()).map(|entry| &entry.meta),
        Record::Admission(_, meta, _) | Record::Queue(_, meta, _) => Some(meta),
    }
}

fn write(record: &Record, meta: &Meta, now: Time) -> Write {
    let patch = |kind: Kind, field: &str, key: &str, value: &str| {
        let metadata = json!({"uid": meta.uid, "resourceVersion": meta.version, field: {key: value}});
        Write { verb: Verb::MergePatch, path: kind.object_path(&meta.key), body: json!({"metadata": metadata}) }
    };
    match record {
        Record::Charge(_, charge) => {
            let condition = json!({"type": CHARGED, "status": "True", "message": charge.to_string(), "lastTransitionTime": format_time(now)});
            let body = json!({"metadata": {"uid": meta.uid}, "status": {"conditions": [condition]}});
            Write { verb: Verb::StrategicPatch, path: format!("{}/status", Kind::Pod.object_path(&meta.key)), body }
        }
        Record::Admission(kind, _, admission) => patch(*kind, "annotations", ADMISSION, &admission.text_for(meta)),
        Record::Queue(kind, _, queue) if queue.source == QueueSource::Volcano => {
            patch(*kind, "annotations", "scheduling.volcano.sh/queue-name", &queue.name)
        }
        Record::Queue(kind, _, queue) => patch(*kind, "labels", QUEUE_LABEL, &queue.name),
    }
}
