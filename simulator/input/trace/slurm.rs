//! What is particular to the output of Slurm's `sacct`.

use std::collections::hash_map::Entry;

use csv::StringRecord;

use super::Trace;
use super::fields::{Field, plain};
use super::header::Header;
use super::table::Row;
use crate::files::InputError;
use crate::model::{HashMap, Name};
use crate::simulator::input::Remarks;

pub const COMMAND: &str = "sacct --parsable2 --format JobID,Submit,Start,End,Elapsed,AllocTRES,Partition";
/// The fields in which users can write a `|`.
const FREE_TEXT: &str =
    "jobname constraints comment admincomment systemcomment extra submitline workdir stdin stdout stderr";

impl Header {
    /// Also after a spreadsheet has saved it in its own way.
    pub fn is_slurm(&self) -> bool {
        self.has_tres() || self.is_parsable()
    }

    /// As `--parsable` and `--parsable2` print it, which quote nothing.
    pub fn is_parsable(&self) -> bool {
        let has = |title| self.cells.iter().any(|cell| cell == title);
        self.separator == b'|' && !self.is_quoted && (has("JobID") || has("JobIDRaw") || self.has_tres())
    }

    /// The column in which a `|` too many must be, if only one can have any.
    pub fn free_text(&self) -> Option<usize> {
        let is_free = |index: &usize| FREE_TEXT.split(' ').any(|name| name == plain(&self.cells[*index]));
        let mut columns = (0..self.cells.len()).filter(is_free);
        columns.next().filter(|_| columns.next().is_none() && self.is_parsable())
    }
}

/// Makes one cell again of those that a `|` in the column's text has split.
pub fn rejoined(cells: StringRecord, column: usize, width: usize) -> StringRecord {
    let Some(surplus @ 1..) = cells.len().checked_sub(width) else { return cells };
    let cells: Vec<_> = cells.iter().collect();
    let text = cells[column..=column + surplus].join("|");
    cells[..column].iter().chain([&text.as_str()]).chain(&cells[column + surplus + 1..]).collect()
}

/// Tells the jobs that have run from their steps, and from jobs of which no duration is known.
pub fn has_run(row: &Row<'_>, remarks: &mut Remarks) -> Result<bool, InputError> {
    if is_step(row.text(Field::Id)) {
        remarks.skip("Slurm's job steps");
        return Ok(false);
    }
    let lacks = |field| row.column(field).is_some() && row.is_unknown(field);
    let never_started = lacks(Field::Start)
        || row.text(Field::State).eq_ignore_ascii_case("PENDING")
        || lacks(Field::Allocated) && row.span(Field::Duration)? == Some(0.0);
    if never_started {
        let problem = "is left out, since the job never started, and so has no duration";
        remarks.warn("never started", || row.error(problem));
    }
    Ok(!never_started)
}

/// Such as `12.batch`, `12_3.0` or `12+1.extern`.
fn is_step(id: &str) -> bool {
    let is_job = |job: &str| !job.is_empty() && job.bytes().all(|byte| byte.is_ascii_digit() || b"_+".contains(&byte));
    id.split_once('.').is_some_and(|(job, _)| is_job(job))
}

/// The GPUs in `cpu=8,gres/gpu=2,gres/gpu:a100=2`, or in `gpu:a100:2` as it was before Slurm 20.11. A share is half.
pub fn gpus(list: &str) -> Option<f64> {
    let mut total = None;
    let mut by_type = 0.0;
    let mut has_share = false;
    for item in list.split(',').map(|item| item.trim().to_ascii_lowercase()).filter(|item| !item.is_empty()) {
        let old_form = || item.rsplit_once(':').or((item == "gpu").then_some(("gpu", "1")));
        let (name, count) = item.split_once('=').or_else(old_form)?;
        let name = name.strip_prefix("gres/").unwrap_or(name);
        let (resource, is_typed) = name.split_once(':').map_or((name, false), |(resource, _)| (resource, true));
        let count = || count.parse::<u32>().ok().map(f64::from);
        match resource {
            "gpu" if is_typed => by_type += count()?,
            "gpu" => total = Some(count()?),
            "shard" | "mps" => has_share |= count()? > 0.0,
            _ => {}
        }
    }
    let whole = total.unwrap_or(by_type);
    Some(if whole == 0.0 && has_share { 0.5 } else { whole })
}

/// An id comes again when its job was requeued, when the numbers have wrapped, or in joined output for several periods.
pub(super) fn settle_repeats(traces: &mut [Trace<'_>], remarks: &mut Remarks) {
    let mut places = HashMap::<(Name, i64), (usize, usize)>::default();
    let mut runs = HashMap::<Name, u32>::default();
    for other_index in (0..traces.len()).filter(|&trace| traces[trace].is_slurm).collect::<Vec<_>>() {
        let path = traces[other_index].source.path;
        for mut job in std::mem::take(&mut traces[other_index].jobs) {
            let warning = |problem: String| InputError::new(path, format!("line {}: {problem}", job.line));
            match places.entry((job.id.clone(), job.submitted.millis)) {
                Entry::Occupied(place) => {
                    let (trace, index) = *place.get();
                    let file = if trace == other_index {
                        String::new()
                    } else {
                        format!(" of {}", traces[trace].source.name())
                    };
                    let first = &mut traces[trace].jobs[index];
                    let problem = || format!("job {} is in line {}{file} too, and counts once", job.id, first.line);
                    remarks.warn("repeated job", || warning(problem()));
                    first.duration = first.duration.max(job.duration);
                }
                Entry::Vacant(place) => {
                    place.insert((other_index, traces[other_index].jobs.len()));
                    if let run @ 2.. = *runs.entry(job.id.clone()).and_modify(|run| *run += 1).or_insert(1) {
                        let id = smol_str::format_smolstr!("{}#{run}", job.id);
                        let problem =
                            || format!("job {} was submitted more than once, so this one is named {id}", job.id);
                        remarks.warn("requeued job", || warning(problem()));
                        job.id = id;
                    }
                    traces[other_index].jobs.push(job);
                }
            }
        }
    }
}
