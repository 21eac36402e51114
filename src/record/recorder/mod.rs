//! Turns what the watches report into rows. It has no clock and no connection to a cluster.
//!
//! The scheduler's own cache joins pods into gangs, whoever places them. `workloads` has a row for each gang, `runs`
//! one for each pod that got a node, and `objects` one for each version of a node or a queue.

mod objects;
mod runs;
mod watched;
mod workloads;

pub use watched::WatchedChange;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{ErrorCode, params};

use self::objects::Objects;
use self::runs::Runs;
use self::watched::RecordedFields;
use self::workloads::Workloads;
use super::Record;
use super::file::problem_of;
use crate::api::{Kind, Object, ObjectKey, Store};
use crate::cache::{Cache, Change};
use crate::config::Config;
use crate::files::InputError;
use crate::model::{Name, Time};
use crate::scheduler::{Input, Watches};

/// A commit that a reader holds up is tried again with the next one.
const COMMIT_WAITS: Duration = Duration::from_millis(200);
const LAST_COMMIT_WAITS: Duration = Duration::from_secs(20);
/// Its UID tells one cluster from another.
const FIRST_NAMESPACE: &str = "kube-system";

pub struct Recorder {
    record: Record,
    cache: Cache,
    watches: Watches,
    cluster: Option<Name>,
    /// Until when nothing was missed.
    last_seen: Option<Time>,
    /// Why the time since then is a gap, if it is one.
    gap: Option<&'static str>,
    has_news: bool,
    workloads: Workloads,
    runs: Runs,
    objects: Objects,
    _lock: Lock,
}

/// When something happened that the recorder has just learnt of.
#[derive(Clone, Copy)]
struct ChangeTime {
    now: Time,
    /// Set if it may have happened at any time since then.
    blind_since: Option<Time>,
}

impl ChangeTime {
    /// For an end that the cluster doesn't date. Time that nobody saw is charged to nobody.
    fn end(self) -> Time {
        self.blind_since.unwrap_or(self.now)
    }

    /// The cluster's dates are in whole seconds. The clock adds the milliseconds to one that has just been written.
    fn refine(self, date: Time) -> Time {
        let is_fresh = self.blind_since.is_none() && self.now.since(date) < Duration::from_secs(2);
        if is_fresh { self.now.clamp(date, date + Duration::from_millis(999)) } else { date }
    }
}

impl Recorder {
    pub fn open(path: &Path, mut config: Config) -> Result<Recorder, InputError> {
        let lock = Lock::take(path)?;
        let record = Record::open_or_create(path)?;
        // A cache that spills would need the file to itself, and fail while anybody reads.
        record.attempt(|db| db.pragma_update(None, "cache_spill", false))?;
        record.attempt(|db| db.execute_batch("BEGIN IMMEDIATE").and(db.busy_timeout(COMMIT_WAITS)))?;
        config.any_scheduler_name = true;
        Ok(Recorder {
            cache: Cache::new(Arc::new(config)),
            watches: Watches::default(),
            cluster: None,
            last_seen: record.attempt(|_| record.coverage())?.map(|coverage| coverage.last_seen),
            gap: Some("RecorderStopped"),
            has_news: false,
            workloads: Workloads::default(),
            runs: Runs::default(),
            objects: record.attempt(|_| Objects::load(&record))?,
            record,
            _lock: lock,
        })
    }

    /// What it has to be told of. A record has nothing about volumes, budgets or a namespace's own quota.
    pub fn kinds(config: &Config) -> Vec<Kind> {
        let unread = [Kind::DisruptionBudget, Kind::ResourceQuota, Kind::FairShareUsage, Kind::ProvisioningRequest];
        let is_read = |kind: &Kind| !matches!(kind.store(), Store::Storage) && !unread.contains(kind);
        config.kinds().into_iter().filter(is_read).collect()
    }

    /// Whether it sees the whole cluster.
    pub fn is_recording(&self) -> bool {
        self.gap.is_none()
    }

    /// Whether a commit would write more than the time.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn observe(&mut self, now: Time, changes: impl IntoIterator<Item = WatchedChange>) -> Result<(), InputError> {
        for WatchedChange { input, details } in changes {
            // Nothing may leave the cache before it is written down.
            if !matches!(input, Input::Applied(_)) {
                self.write(now)?;
            }
            match input {
                Input::Applied(object) => self.apply(object, details),
                Input::Deleted(kind, meta) => self.remove(kind, &meta.key),
                Input::Interrupted(kind) => self.watches.set_current(kind, false),
                Input::Resumed(kind) => self.watches.set_current(kind, true),
                Input::Relisting(kind) => self.watches.begin(kind, self.cache.keys(kind)),
                Input::Listed(kind) => {
                    self.watches.end(kind).iter().for_each(|key| self.remove(kind, key));
                    self.cache.set_unreadable(kind, None);
                }
                Input::Unreadable(kind, absent) => {
                    self.watches.end(kind);
                    self.cache.set_unreadable(kind, Some(absent));
                }
                Input::Done(..) | Input::Call(..) | Input::HungUp(_) => {}
            }
        }
        self.write(now)
    }

    fn apply(&mut self, object: Object, details: RecordedFields) {
        let (kind, meta) = (object.kind(), &object.meta);
        self.watches.saw(kind, &meta.key);
        if kind == Kind::Namespace && meta.key.name == FIRST_NAMESPACE {
            self.cluster = Some(meta.uid.clone());
        }
        match details {
            RecordedFields::None => {}
            RecordedFields::BoundPod(pod) => self.runs.note(&meta.uid, pod),
            RecordedFields::Manifest(manifest) => self.objects.set(kind, &meta.key, Some(manifest.to_string())),
        }
        self.cache.apply(object);
    }

    fn remove(&mut self, kind: Kind, key: &ObjectKey) {
        self.objects.set(kind, key, None);
        self.cache.remove(kind, key);
    }

    /// Writes what has changed, unless a watch is broken or a list is under way.
    fn write(&mut self, now: Time) -> Result<(), InputError> {
        if !self.watches.is_complete() {
            self.gap = self.gap.or(Some("WatchBroke"));
            return Ok(());
        }
        // The system's clock may be set back.
        let now = now.max(self.last_seen.unwrap_or(now));
        let before = self.record.db.total_changes();
        let written = match self.gap.take() {
            None => self.write_changes(ChangeTime { now, blind_since: None }),
            Some(cause) => {
                self.check_cluster()?;
                self.write_after_gap(now, cause)
            }
        };
        self.last_seen = Some(now);
        self.has_news |= self.record.db.total_changes() != before;
        written.map_err(|error| self.record.refuse(problem_of(&error)))
    }

    fn check_cluster(&self) -> Result<(), InputError> {
        let recorded = self.record.attempt(|_| self.record.row("SELECT cluster FROM record", [], |row| row.get(0)))?;
        match recorded.flatten().zip(self.cluster.as_ref()) {
            Some::<(String, _)>((recorded, present)) if recorded != *present => {
                Err(self.record.refuse("is the record of another cluster; check the kubeconfig, or name a new file"))
            }
            _ => Ok(()),
        }
    }

    fn write_after_gap(&mut self, now: Time, cause: &str) -> rusqlite::Result<()> {
        match self.last_seen {
            Some(since) => self.record.execute("INSERT INTO gaps VALUES (?, ?, ?)", params![since, now, cause]),
            None => {
                self.record.execute("INSERT INTO record VALUES (?1, ?2, ?2)", params![self.cluster.as_deref(), now])
            }
        }?;
        let moment = ChangeTime { now, blind_since: self.last_seen.or(Some(now)) };
        self.write_changes(moment)?;
        self.runs.close_vanished(&self.record, moment)?;
        self.workloads.close_vanished(&self.record, moment)?;
        self.objects.close_vanished(&self.record, moment)
    }

    fn write_changes(&mut self, moment: ChangeTime) -> rusqlite::Result<()> {
        let Recorder { record, cache, workloads, runs, objects, .. } = self;
        loop {
            cache.devices.begin_step();
            cache.catch_up();
            if !cache.devices.has_selectors_to_try() {
                break;
            }
        }
        let (changes, gangs) = (cache.take_changes(), cache.take_dirty());
        for &gang in &gangs {
            workloads.describe(record, cache, gang, moment)?;
        }
        for change in changes {
            match change {
                Change::Pod { id, .. } => runs.follow(record, cache, workloads, id, moment)?,
                Change::PodGone(_, entry) => runs.close_deleted(record, cache, workloads, &entry, moment)?,
                Change::Node(name, Some(_)) => objects.look_again(Kind::Node, ObjectKey::global(&name)),
                _ => {}
            }
        }
        for gang in gangs {
            runs.blame_suspension(record, cache, workloads, gang, moment)?;
            workloads.settle(record, cache, gang, moment)?;
            if cache.forget_if_empty(gang) {
                workloads.forget(gang);
            }
        }
        objects.write(record, cache, moment)
    }

    /// Makes all that it has seen until now survive a kill. It gives `false` if a reader holds that up.
    pub fn commit(&mut self, now: Time) -> Result<bool, InputError> {
        self.write(now)?;
        let committed = self.record.execute("UPDATE record SET last_seen = ?", [self.last_seen]);
        // Another writer may have kept the last transaction from beginning.
        let next = if self.record.db.is_autocommit() { "BEGIN IMMEDIATE" } else { "COMMIT; BEGIN IMMEDIATE" };
        match committed.and_then(|()| self.record.db.execute_batch(next)) {
            Ok(()) => self.has_news = false,
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => return Ok(false),
            Err(error) => return Err(self.record.refuse(problem_of(&error))),
        }
        Ok(true)
    }

    /// The last commit, which waits longer for readers.
    pub fn finish(mut self, now: Time) -> Result<(), InputError> {
        self.record.attempt(|db| db.busy_timeout(LAST_COMMIT_WAITS))?;
        match self.commit(now)? {
            true => Ok(()),
            false => {
                Err(self.record.refuse("is locked by another program, so what was seen since the last commit is lost"))
            }
        }
    }
}

/// Keeps a second recorder out. It is a file of its own, since on NFS a lock on the record would stop its readers too.
struct Lock(PathBuf, #[expect(dead_code, reason = "the lock lasts while it is open")] File);

impl Lock {
    fn take(record: &Path) -> Result<Lock, InputError> {
        let path = record.with_added_extension("lock");
        let refuse = |error| InputError::new(record, format!("can't be written: {error}"));
        let file = File::create(&path).map_err(refuse)?;
        match file.try_lock() {
            Ok(()) => Ok(Lock(path, file)),
            Err(TryLockError::WouldBlock) => Err(InputError::new(record, "is being written by another `tutti record`")),
            Err(TryLockError::Error(error)) => Err(refuse(error)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.0));
    }
}
