//! Opening a record, or refusing a file and leaving it as it is.
//!
//! It has SQLite's rollback journal and no write-ahead log. So between two commits the file alone is whole, and it works
//! on network volumes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row, ToSql};

use crate::files::InputError;
use crate::model::Time;

/// `Tuti` in ASCII.
const APPLICATION_ID: i32 = 0x5475_7469;
const VERSION: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";
/// A commit takes milliseconds, but may itself be waiting for another reader.
const READER_WAITS: Duration = Duration::from_secs(30);

pub struct Record {
    pub(super) db: Connection,
    pub(super) path: PathBuf,
}

/// The time that a record covers.
#[derive(Clone)]
pub struct Coverage {
    pub began: Time,
    pub last_seen: Time,
    pub gaps: Vec<Gap>,
}

/// A time in which the recorder saw nothing.
#[derive(Clone)]
pub struct Gap {
    pub since: Time,
    pub until: Time,
    pub cause: String,
}

impl ToSql for Time {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(parameter)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Time> {
        value.as_i64().map(Time)
    }
}

/// By its name or its first bytes. A pipe is not looked into, since it can be read only once.
pub fn is_record(path: &Path) -> bool {
    let mut header = [0; SQLITE_HEADER.len()];
    let has_header = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    has_header && header == *SQLITE_HEADER || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("db"))
}

impl Record {
    /// For reading. Call [`Record::check`] too, before anything that was read is trusted.
    pub fn open(path: &Path) -> Result<Record, InputError> {
        match std::fs::metadata(path) {
            Err(error) => return Err(InputError::new(path, format!("can't be read: {error}"))),
            Ok(found) if !found.is_file() => return Err(InputError::new(path, "is no file; name a record")),
            Ok(_) => {}
        }
        // Where it may write, SQLite takes back the half of a commit that a killed recorder has left.
        let record = Record::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        record.attempt(|db| db.pragma_update(None, "query_only", true))?;
        match record.is_blank()? {
            true => Err(record.refuse("is empty; make a record with `tutti record`")),
            false => Ok(record),
        }
    }

    pub(super) fn open_or_create(path: &Path) -> Result<Record, InputError> {
        let record = Record::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
        if !record.is_blank()? {
            return record.check().map(|()| record);
        }

        let stamp = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
        record.attempt(|db| db.execute_batch(&format!("BEGIN; {stamp} {SCHEMA} COMMIT;")))?;
        Ok(record)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Record, InputError> {
        // SQLite gives names such as `:memory:` and `file:x` a meaning of its own.
        let db = Connection::open_with_flags(Path::new(".").join(path), flags | OpenFlags::SQLITE_OPEN_NO_MUTEX);
        let record = Record { db: db.map_err(|error| InputError::new(path, problem_of(&error)))?, path: path.into() };
        record.db.set_prepared_statement_cache_capacity(32);
        record.attempt(|db| db.busy_timeout(READER_WAITS))?;
        Ok(record)
    }

    /// Whether it has nothing in it yet. It refuses another program's database, and a later release's record.
    fn is_blank(&self) -> Result<bool, InputError> {
        let pragma = |name| self.attempt(|db| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0)));
        match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION_ID, VERSION) => Ok(false),
            (APPLICATION_ID, newer @ VERSION..) => Err(self.refuse(format!(
                "is a record of version {newer}, and this release reads version {VERSION}; use the newer Tutti that wrote it"
            ))),
            // SQLite takes a file of one byte for an empty one.
            _ if std::fs::metadata(&self.path).is_ok_and(|file| file.len() == 0) => Ok(true),
            _ => Err(self.refuse("is not a record of `tutti record`")),
        }
    }

    /// Goes through every page, since a query notices only the damage in its way.
    pub fn check(&self) -> Result<(), InputError> {
        let verdict: String = self.attempt(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)))?;
        // SQLite reads the missing end of a page as zeros.
        let page_size: i64 = self.attempt(|db| db.pragma_query_value(None, "page_size", |row| row.get(0)))?;
        if std::fs::metadata(&self.path).is_ok_and(|file| !file.len().is_multiple_of(page_size.unsigned_abs())) {
            return Err(self.refuse(damaged(&"its end is cut off")));
        }
        let fault = verdict.lines().next_back().filter(|line| *line != "ok").map(String::from);
        match fault.map_or_else(|| self.attempt(missing_column), |fault| Ok(Some(fault)))? {
            Some(fault) => Err(self.refuse(damaged(&fault))),
            None => Ok(()),
        }
    }

    /// The whole file as it is between two commits.
    pub fn copy(&mut self) -> Result<Vec<u8>, InputError> {
        self.check()?;
        let bytes = self.db.serialize("main").map(|bytes| bytes.to_vec());
        bytes.map_err(|error| self.refuse(problem_of(&error)))
    }

    pub fn covers(&self) -> Result<Coverage, InputError> {
        self.read(Ok)
    }

    /// All queries of `read` see the same commit.
    pub(super) fn read<T>(&self, read: impl FnOnce(Coverage) -> rusqlite::Result<T>) -> Result<T, InputError> {
        let found = self.attempt(|db| {
            let _transaction = db.unchecked_transaction()?;
            self.coverage()?.map(read).transpose()
        })?;
        found.ok_or_else(|| self.refuse("has nothing yet, since its recorder has never seen the whole cluster"))
    }

    pub(super) fn coverage(&self) -> rusqlite::Result<Option<Coverage>> {
        let gaps = self.rows("SELECT since, until, cause FROM gaps ORDER BY since", [], |row| {
            Ok(Gap { since: row.get(0)?, until: row.get(1)?, cause: row.get(2)? })
        })?;
        self.row("SELECT began, last_seen FROM record", [], |row| {
            Ok(Coverage { began: row.get(0)?, last_seen: row.get(1)?, gaps })
        })
    }

    pub(super) fn execute(&self, sql: &str, values: impl Params) -> rusqlite::Result<()> {
        self.db.prepare_cached(sql)?.execute(values).map(drop)
    }

    /// Gives the new row's id.
    pub(super) fn insert(&self, sql: &str, values: impl Params) -> rusqlite::Result<i64> {
        self.db.prepare_cached(sql)?.insert(values)
    }

    pub(super) fn row<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>> {
        self.db.prepare_cached(sql)?.query_row(values, read).optional()
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.db.prepare_cached(sql)?.query_map(values, read)?.collect()
    }

    pub(super) fn attempt<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, InputError> {
        work(&self.db).map_err(|error| self.refuse(problem_of(&error)))
    }

    pub(super) fn refuse(&self, problem: impl Into<String>) -> InputError {
        InputError::new(&self.path, problem)
    }
}

/// Tables, indexes and views that a user has added do no harm.
fn missing_column(db: &Connection) -> rusqlite::Result<Option<String>> {
    let columns = |db: &Connection| {
        let sql =
            "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'";
        db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
    };
    let blank = Connection::open_in_memory()?;
    blank.execute_batch(SCHEMA)?;
    let present = columns(db)?;
    Ok(columns(&blank)?.into_iter().find(|column| !present.contains(column)).map(|column| format!("it lacks {column}")))
}

fn damaged(cause: &dyn std::fmt::Display) -> String {
    format!("is damaged, and is left as it is: {cause}. If it is a copy, take it again with `tutti record --export`")
}

pub(super) fn problem_of(error: &rusqlite::Error) -> String {
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => {
            "is not a record, or its beginning is damaged: it is no SQLite database".into()
        }
        Some(ErrorCode::DatabaseBusy) => "is locked by another program; close that, and try again".into(),
        Some(ErrorCode::CannotOpen) => "can't be opened; check its folder and its permissions".into(),
        Some(ErrorCode::ReadOnly | ErrorCode::DiskFull) => format!("can't be written: {error}"),
        Some(ErrorCode::SystemIoFailure) => format!("can't be read or written: {error}"),
        _ => damaged(error),
    }
}
