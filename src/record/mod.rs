//! A record: who ran what, where and when, in one SQLite file.
//!
//! `file` opens one or refuses it, and `recorder` fills it from the watches. `usage` adds it up, and `contents` reads its
//! rows for a replay and for one workload's story. The tables are in `schema.sql`.

mod contents;
mod file;
mod recorder;
mod usage;

pub use contents::{Contents, Eviction, ObjectVersion, Run, Story, Workload};
pub use file::{Coverage, Gap, Record, is_record};
pub use recorder::{Recorder, WatchedChange};
pub use usage::{Account, Grouping, Sums, Usage, UsedGpus};
