//! Traces: tables with a job in each row.

mod dates;
mod gangs;
mod header;
mod numbers;
mod table;

pub use dates::parse_iso_date;
pub(super) use gangs::add_gangs;

use std::ops::Range;
use std::time::Duration;

use self::header::{Field, Header};
use self::table::{MAX_MILLIS, Moment, Row, Table};
use super::{Remarks, Source, limits};
use crate::files::InputError;
use crate::model::{Name, Time};

const NEEDED: &str = "a trace needs the columns job_id, submission_time, duration and num_gpu";
/// The years 2000 to 2099 in a spreadsheet's count of days, if that is taken for seconds.
const SERIAL_DATES: Range<i64> = 36_526_000..73_051_000;

pub(super) struct Trace<'a> {
    pub(super) source: Source<'a>,
    /// Never empty.
    jobs: Vec<Job>,
}

struct Job {
    line: u64,
    id: Name,
    submitted: Moment,
    duration: Duration,
    gpus: u32,
    queue: Option<Name>,
    priority: Option<i32>,
}

pub fn has_header(text: &str) -> bool {
    Header::find(text).is_some_and(|header| header.known() > 1)
}

pub(super) fn read<'a>(source: Source<'a>, text: &str, remarks: &mut Remarks) -> Result<Trace<'a>, InputError> {
    let refuse = |problem: String| InputError::new(source.path, problem);
    let header = Header::find(text).ok_or_else(|| refuse(format!("has no header; {NEEDED}")))?;
    if let missing @ [_, ..] = header.missing().as_slice() {
        return Err(refuse(format!(
            "line {}: the header has no column {}; {NEEDED}",
            header.line,
            missing.join(" or ")
        )));
    }
    if let Some(column) = header.repeated() {
        return Err(refuse(format!("line {}: the header has the column {} twice", header.line, column.name)));
    }

    let table = Table::new(source.path, text, header);
    let mut jobs: Vec<Job> = Vec::new();
    for row in table.rows() {
        if holds_job(&row, &table.header, remarks)? {
            let job = job(&row, remarks)?;
            if jobs.first().is_some_and(|first| first.submitted.is_date != job.submitted.is_date) {
                return Err(row.error_in(Field::Submission, "has both dates and numbers; use one of them"));
            }
            jobs.push(job);
        }
    }
    if jobs.is_empty() {
        return Err(refuse(format!("has no job below its header in line {}", table.header.line)));
    }
    check_for_serial_dates(&table, &jobs, remarks)?;
    Ok(Trace { source, jobs })
}

/// The first submission, if a trace has dates.
pub(super) fn first_date(traces: &[Trace<'_>]) -> Option<Time> {
    first_submission(traces, true).map(Time)
}

fn first_submission(traces: &[Trace<'_>], is_date: bool) -> Option<i64> {
    let moments = traces.iter().flat_map(|trace| &trace.jobs).map(|job| job.submitted);
    moments.filter(|moment| moment.is_date == is_date).map(|moment| moment.millis).min()
}

/// Tells jobs from the other rows that people leave in a table, and refuses a row whose cells have slipped.
fn holds_job(row: &Row<'_>, header: &Header, remarks: &mut Remarks) -> Result<bool, InputError> {
    let filled = || row.cells.iter().map(str::trim).filter(|cell| !cell.is_empty());
    if filled().next().is_none() || row.cells == header.cells {
        return Ok(false);
    }
    let is_comment = row.cells[0].starts_with('#') && row.number(Field::Gpus)?.is_none();
    let is_total = filled().next().is_some_and(|first| {
        ["total", "totals", "grand total"].iter().any(|word| first.trim_end_matches(':').eq_ignore_ascii_case(word))
    });
    if is_comment || is_total {
        remarks.warn("not a job", || row.error("is left out, since it is a comment or a row of totals"));
        return Ok(false);
    }
    let width = header.cells.len();
    let is_row = |line: &str| line.bytes().filter(|byte| *byte == header.separator).count() + 1 >= width;
    if row.cells.iter().any(|cell| cell.lines().skip(1).any(is_row)) {
        return Err(row.error("a quote is not closed, and takes in the rows below it"));
    }
    let named = (0..width).rfind(|index| !header.cells[*index].trim().is_empty()).map_or(0, |last| last + 1);
    if row.cells.len() > width && row.cells.iter().skip(named).any(|cell| !cell.trim().is_empty()) {
        let (cells, separator) = (row.cells.len(), char::from(header.separator));
        return Err(row.error(format_args!(
            "has {cells} cells and the header {width}; quote a value that contains {separator:?}"
        )));
    }
    if !row.cells.as_slice().contains(|c: char| c.is_ascii_digit()) {
        return Err(row.error(
            "has no number; remove a title or a row of units, and put a unit in the header, as in duration_hours",
        ));
    }
    Ok(true)
}

fn job(row: &Row<'_>, remarks: &mut Remarks) -> Result<Job, InputError> {
    let id = row.text(Field::Id);
    if id.is_empty() || id.len() > limits::NAME_BYTES {
        return Err(row.refuse(Field::Id, &format!("a name of up to {} bytes", limits::NAME_BYTES)));
    }
    let submitted = row.moment(Field::Submission)?;
    Ok(Job {
        line: row.line,
        id: id.into(),
        submitted,
        duration: duration(row, submitted, remarks)?,
        gpus: gpus(row, remarks)?,
        queue: Some(row.text(Field::Queue)).filter(|queue| !queue.is_empty()).map(Name::from),
        priority: priority(row)?,
    })
}

fn duration(row: &Row<'_>, submitted: Moment, remarks: &mut Remarks) -> Result<Duration, InputError> {
    let is_valid = |millis: &f64| (0.0..=MAX_MILLIS).contains(millis);
    let millis = if row.column(Field::Duration).is_some() {
        let wanted = "a duration of up to 1000 years, such as 90 (seconds), 2h30m or 1-02:03:04";
        row.span(Field::Duration)?.filter(is_valid).ok_or_else(|| row.refuse(Field::Duration, wanted))?
    } else {
        let start = if row.text(Field::Start).is_empty() {
            remarks.warn("no start", || {
                row.error("the job has no start time, so its duration counts from its submission")
            });
            submitted
        } else {
            row.moment(Field::Start)?
        };
        let end = row.moment(Field::End)?;
        let millis = (end.is_date == start.is_date).then_some((end.millis - start.millis) as f64);
        millis
            .filter(is_valid)
            .ok_or_else(|| row.refuse(Field::End, "a time in the 1000 years after the job's start"))?
    };
    Ok(Duration::from_millis(millis as u64))
}

fn gpus(row: &Row<'_>, remarks: &mut Remarks) -> Result<u32, InputError> {
    let count = row.number(Field::Gpus)?.filter(|count| (0.0..=f64::from(u32::MAX)).contains(count));
    let count = count.ok_or_else(|| row.refuse(Field::Gpus, "a number of GPUs, such as 0 or 8"))?;
    let is_share = count == 1.0 && row.number(Field::GpuShare)?.is_some_and(|share| share < 1000.0);
    if is_share || count.fract() != 0.0 {
        let field = if is_share { Field::GpuShare } else { Field::Gpus };
        remarks.warn("fraction", || row.error_in(field, "a fraction of a GPU counts as a whole one"));
    }
    Ok(count.ceil() as u32)
}

fn priority(row: &Row<'_>) -> Result<Option<i32>, InputError> {
    if row.text(Field::Priority).is_empty() {
        return Ok(None);
    }
    let priority = row.number(Field::Priority)?.filter(|number| f64::from(*number as i32) == *number);
    Ok(Some(priority.ok_or_else(|| row.refuse(Field::Priority, "a whole number of up to 9 digits"))? as i32))
}

/// Read as seconds, a spreadsheet's dates would submit a year of jobs within minutes.
fn check_for_serial_dates(table: &Table<'_>, jobs: &[Job], remarks: &mut Remarks) -> Result<(), InputError> {
    let Some(column) = table.header.get(Field::Submission).filter(|column| column.unit.is_none()) else {
        return Ok(());
    };
    let is_number =
        table.rows().any(|row| row.line == jobs[0].line && matches!(row.number(Field::Submission), Ok(Some(_))));
    if jobs.len() == 1 || !is_number || !jobs.iter().all(|job| SERIAL_DATES.contains(&job.submitted.millis)) {
        return Ok(());
    }
    let name = &column.name;
    let doubt = InputError::new(
        table.path,
        format!("column {name}: may hold seconds or a spreadsheet's dates; name it {name}_seconds or {name}_days"),
    );
    // Whole numbers are far likelier to be seconds than dates without a time of day.
    if jobs.iter().any(|job| job.submitted.millis % 1000 != 0) {
        return Err(doubt);
    }
    remarks.warn("serial dates", || doubt);
    Ok(())
}
