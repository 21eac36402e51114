//! A record's rows: all of them for a replay, or one workload's for its story.

use std::path::Path;
use std::time::Duration;

use rusqlite::Row;
use rusqlite::types::Type;
use serde_json::Value;

use super::{Coverage, Record};
use crate::api::ObjectKey;
use crate::files::InputError;
use crate::model::{HashMap, Name, Time};

const WORKLOADS: &str = "SELECT id, kind, namespace, name, user, queue, named_queue, submitted, started, ended, \
    is_background, pods, min_members, priority, max_runtime, is_preemptible FROM workloads";
const RUNS: &str = "SELECT pod, node, template, gpus, started, ended, lost_since, outcome FROM runs WHERE workload = ? \
    ORDER BY started, id";

pub struct Contents {
    pub coverage: Coverage,
    /// In the order of their submission.
    pub workloads: Vec<Workload>,
    /// Manifests of pods, by id.
    pub templates: HashMap<i64, Value>,
    /// The oldest first.
    pub objects: Vec<ObjectVersion>,
}

pub struct Workload {
    pub id: i64,
    pub kind: Name,
    pub key: ObjectKey,
    pub user: Option<Name>,
    pub queue: Name,
    pub named_queue: Name,
    pub submitted: Time,
    pub started: Option<Time>,
    pub ended: Option<Time>,
    pub is_background: bool,
    pub pods: u32,
    pub min_members: u32,
    pub priority: i32,
    pub max_runtime: Option<Duration>,
    pub is_preemptible: bool,
    /// In the order of their starts.
    pub runs: Vec<Run>,
    pub evictions: Vec<Eviction>,
}

pub struct Run {
    pub pod: Name,
    pub node: Name,
    pub template: i64,
    pub gpus: f64,
    pub started: Time,
    pub ended: Option<Time>,
    pub lost_since: Option<Time>,
    pub outcome: Option<Name>,
}

impl Run {
    pub fn ends_after(&self, time: Time) -> bool {
        self.ended.is_none_or(|ended| ended > time)
    }
}

pub struct Eviction {
    pub time: Time,
    pub cause: Name,
}

pub struct ObjectVersion {
    pub kind: Name,
    pub key: ObjectKey,
    pub since: Time,
    pub until: Option<Time>,
    pub manifest: Value,
}

/// What a record knows of one workload.
pub struct Story {
    pub last_seen: Time,
    pub workload: Workload,
}

impl Contents {
    /// It refuses a record of more than `most_runs` before it reads any.
    pub fn read(path: &Path, most_runs: u64) -> Result<Contents, InputError> {
        let record = Record::open(path)?;
        let runs: Option<i64> = record.attempt(|db| db.query_row("SELECT max(id) FROM runs", [], |row| row.get(0)))?;
        if runs.is_some_and(|runs| runs.unsigned_abs() > most_runs) {
            return Err(record.refuse(format!("has more than the limit of {most_runs} runs")));
        }
        record.check()?;
        record.read(|coverage| {
            let workloads =
                record.rows(&format!("{WORKLOADS} ORDER BY submitted, id"), [], |row| workload(&record, row))?;
            let templates =
                record.rows("SELECT id, manifest FROM templates", [], |row| Ok((row.get(0)?, json(row, 1)?)))?;
            let objects = "SELECT kind, namespace, name, since, until, manifest FROM objects ORDER BY id";
            let objects = record.rows(objects, [], |row| {
                let (kind, key) = (name(row, 0)?, ObjectKey { namespace: name(row, 1)?, name: name(row, 2)? });
                Ok(ObjectVersion { kind, key, since: row.get(3)?, until: row.get(4)?, manifest: json(row, 5)? })
            })?;
            Ok(Contents { coverage, workloads, templates: templates.into_iter().collect(), objects })
        })
    }
}

impl Story {
    /// Of the workload with that UID, or without one of the last that had the name.
    pub fn read(path: &Path, kind: &str, key: &ObjectKey, uid: Option<&str>) -> Result<Option<Story>, InputError> {
        let record = Record::open(path)?;
        let (condition, values) = match uid {
            Some(uid) => ("uid = ?", vec![uid]),
            None => ("name = ? AND namespace = ? AND kind = ?", vec![&*key.name, &key.namespace, kind]),
        };
        record.read(|Coverage { last_seen, .. }| {
            let sql = format!("{WORKLOADS} WHERE {condition} ORDER BY id DESC LIMIT 1");
            let workload = record.row(&sql, rusqlite::params_from_iter(values), |row| workload(&record, row))?;
            Ok(workload.map(|workload| Story { last_seen, workload }))
        })
    }
}

fn workload(record: &Record, row: &Row<'_>) -> rusqlite::Result<Workload> {
    let id = row.get(0)?;
    let evictions = "SELECT time, cause FROM evictions WHERE workload = ? ORDER BY time";
    let mut runs = record.rows(RUNS, [id], run)?;
    runs.shrink_to_fit();
    Ok(Workload {
        id,
        kind: name(row, 1)?,
        key: ObjectKey { namespace: name(row, 2)?, name: name(row, 3)? },
        user: optional_name(row, 4)?,
        queue: name(row, 5)?,
        named_queue: name(row, 6)?,
        submitted: row.get(7)?,
        started: row.get(8)?,
        ended: row.get(9)?,
        is_background: row.get(10)?,
        pods: row.get(11)?,
        min_members: row.get(12)?,
        priority: row.get(13)?,
        max_runtime: row.get::<_, Option<Time>>(14)?.map(|millis| millis.since(Time(0))),
        is_preemptible: row.get(15)?,
        runs,
        evictions: record.rows(evictions, [id], |row| Ok(Eviction { time: row.get(0)?, cause: name(row, 1)? }))?,
    })
}

fn run(row: &Row<'_>) -> rusqlite::Result<Run> {
    Ok(Run {
        pod: name(row, 0)?,
        node: name(row, 1)?,
        template: row.get(2)?,
        gpus: row.get(3)?,
        started: row.get(4)?,
        ended: row.get(5)?,
        lost_since: row.get(6)?,
        outcome: optional_name(row, 7)?,
    })
}

fn name(row: &Row<'_>, column: usize) -> rusqlite::Result<Name> {
    Ok(row.get_ref(column)?.as_str()?.into())
}

fn optional_name(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Name>> {
    Ok(row.get_ref(column)?.as_str_or_null()?.map(Name::from))
}

fn json(row: &Row<'_>, column: usize) -> rusqlite::Result<Value> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}
