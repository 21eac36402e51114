//! From a trace's rows to its jobs.

use std::num::NonZeroU32;
use std::ops::Range;
use std::time::Duration;

use super::columns::{self, NodeLists};
use super::fields::Field;
use super::table::{MAX_MILLIS, Moment, Row, Table};
use super::{Job, Needs, slurm};
use crate::files::InputError;
use crate::model::{HashSet, Name};
use crate::simulator::input::Remarks;

/// The years 2000 to 2099 in a spreadsheet's count of days, if that is taken for seconds.
const SERIAL_DATES: Range<i64> = 36_526_000..73_051_000;

pub fn read(mut table: Table<'_>, node_lists: NodeLists, remarks: &mut Remarks) -> Result<Vec<Job>, InputError> {
    columns::choose(&mut table, node_lists, remarks)?;
    let is_slurm = table.header.is_slurm();
    let mut jobs: Vec<Job> = Vec::new();
    for row in table.rows() {
        if row.holds_data(remarks)? && (!is_slurm || slurm::has_run(&row, remarks)?) {
            let job = job(&row, remarks)?;
            if jobs.first().is_some_and(|first| first.submitted.is_date != job.submitted.is_date) {
                return Err(row.error_in(Field::Submission, "has both dates and numbers; use one of them"));
            }
            jobs.push(job);
        }
    }
    if jobs.is_empty() {
        let job = if is_slurm { "job that has run" } else { "job" };
        return Err(InputError::new(table.path, format!("has no {job} below its header")));
    }
    check_for_serial_dates(&table, &jobs, remarks)?;
    check_for_disguised_dates(&table, &jobs)?;
    warn_of_guessed_unit(&table, &jobs, remarks);
    if table.header.has_tres() && jobs.iter().all(|job| job.gpus == 0) {
        let problem = "no job has a GPU; Slurm records them only if its AccountingStorageTRES has gres/gpu";
        remarks.warn("no GPUs", || InputError::new(table.path, problem));
    }
    Ok(jobs)
}

fn job(row: &Row<'_>, remarks: &mut Remarks) -> Result<Job, InputError> {
    let id = row.name(Field::Id)?.into();
    let submitted = submission(row, remarks)?;
    let duration = duration(row, submitted, remarks)?;
    let workers = workers(row)?;
    let (gpus, gpu_share) = gpus(row, remarks)?;
    let gpus = gpus.checked_mul(workers.map_or(1, NonZeroU32::get));
    Ok(Job {
        line: row.line,
        id,
        submitted,
        duration,
        gpus: gpus.ok_or_else(|| row.error_in(Field::Workers, "gives the job too many GPUs to count"))?,
        workers,
        queue: (!row.text(Field::Queue).is_empty()).then(|| row.name(Field::Queue).map(Name::from)).transpose()?,
        user: (!row.is_unknown(Field::User)).then(|| row.text(Field::User).into()),
        priority: priority(row)?,
        needs: needs(row, gpu_share, workers.map_or(1, NonZeroU32::get))?,
    })
}

/// A trace of starts and ends has no times for what happened before it began.
fn submission(row: &Row<'_>, remarks: &mut Remarks) -> Result<Moment, InputError> {
    let may_be_older = row.column(Field::Start).is_some() || row.column(Field::End).is_some();
    if may_be_older && row.is_unknown(Field::Submission) {
        if !row.is_unknown(Field::Start) {
            remarks
                .warn("no submission", || row.error("the job has no submission time, so it is submitted at its start"));
            return row.moment(Field::Start);
        }
        if let Some(beginning) = row.table.beginning() {
            let problem =
                "the job has no submission time, so it is taken to be older than the trace, and starts with it";
            remarks.warn("older than the trace", || row.error(problem));
            return Ok(beginning);
        }
    }
    row.moment(Field::Submission)
}

fn workers(row: &Row<'_>) -> Result<Option<NonZeroU32>, InputError> {
    if row.column(Field::Workers).is_none() {
        return Ok(None);
    }
    let count = row.number(Field::Workers)?.filter(|count| f64::from(*count as u32) == *count);
    let count = count.and_then(|count| NonZeroU32::new(count as u32));
    count.map(Some).ok_or_else(|| row.refuse(Field::Workers, "a whole number from 1"))
}

fn duration(row: &Row<'_>, submitted: Moment, remarks: &mut Remarks) -> Result<Duration, InputError> {
    let is_valid = |millis: &f64| (0.0..=MAX_MILLIS).contains(millis);
    let is_running = row.column(Field::End).is_some() && row.is_unknown(Field::End)
        || row.text(Field::State).eq_ignore_ascii_case("RUNNING");
    if is_running {
        remarks.warn("no end", || row.error("the job had not ended, so it lasts as long as it had run by then"));
    }
    let millis = if row.column(Field::Duration).is_some() {
        let wanted = "a duration of up to 1000 years, such as 90 (seconds), 2h30m or 1-02:03:04";
        row.span(Field::Duration)?.filter(is_valid).ok_or_else(|| row.refuse(Field::Duration, wanted))?
    } else {
        let start = if row.is_unknown(Field::Start) {
            if !row.is_unknown(Field::Submission) {
                let problem = "the job has no start time, so its duration counts from its submission";
                remarks.warn("no start", || row.error(problem));
            }
            submitted
        } else {
            row.moment(Field::Start)?
        };
        let end =
            if row.is_unknown(Field::End) { row.table.last_moment().unwrap_or(start) } else { row.moment(Field::End)? };
        let millis = (end.is_date == start.is_date).then_some((end.millis - start.millis) as f64);
        millis
            .filter(is_valid)
            .ok_or_else(|| row.refuse(Field::End, "a time in the 1000 years after the job's start"))?
    };
    Ok(Duration::from_millis(millis as u64))
}

/// Rounded up, and in thousandths if it is less than one.
fn gpus(row: &Row<'_>, remarks: &mut Remarks) -> Result<(u32, u16), InputError> {
    let (field, count, wanted) = if row.column(Field::Gpus).is_some() {
        (Field::Gpus, row.number(Field::Gpus)?, "a number of GPUs, such as 0 or 8")
    } else {
        let field = if row.text(Field::Allocated).is_empty() { Field::Requested } else { Field::Allocated };
        (field, slurm::gpus(row.text(field)), "a list of resources, such as cpu=8,gres/gpu=2")
    };
    let count = count.filter(|count| (0.0..=f64::from(u32::MAX)).contains(count));
    let count = count.ok_or_else(|| row.refuse(field, wanted))?;
    let stated = if count == 1.0 { row.number(Field::GpuShare)? } else { None };
    // Slurm's shards don't say how much of a GPU they are.
    let share =
        Some(stated.unwrap_or(count * 1000.0)).filter(|share| *share > 0.0 && *share < 1000.0 && field == Field::Gpus);
    if share.is_none() && count.fract() != 0.0 {
        remarks.warn("fraction", || row.error_in(field, "a fraction of a GPU counts as a whole one"));
    }
    Ok((count.ceil() as u32, share.map_or(0, |share| (share.round() as u16).max(1))))
}

fn needs(row: &Row<'_>, gpu_share: u16, workers: u32) -> Result<Option<Box<Needs>>, InputError> {
    let needs = Needs {
        millicores: row.amount(Field::Cpu)?.unwrap_or(0).saturating_mul(workers.into()),
        bytes: row.amount(Field::Memory)?.unwrap_or(0).saturating_mul(workers.into()),
        gpu_share,
        models: row.text(Field::GpuSpec).into(),
    };
    Ok((needs != Needs::default()).then(|| Box::new(needs)))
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

/// `20260301` would pass for seconds, and `26-03-01` for a day in 2001.
fn check_for_disguised_dates(table: &Table<'_>, jobs: &[Job]) -> Result<(), InputError> {
    let Some(column) = table.header.get(Field::Submission).filter(|column| column.unit.is_none() && jobs.len() > 1)
    else {
        return Ok(());
    };
    let is_packed = |job: &Job| {
        let text = (job.submitted.millis / 1000).to_string();
        text.len() == 8 && text.starts_with("20") && jiff::civil::Date::strptime("%Y%m%d", text).is_ok()
    };
    let has_year_first = || {
        let ends = |row: Row<'_>| {
            let parts: Vec<&str> = row.text(Field::Submission).split([' ', 'T']).next()?.split(['-', '/']).collect();
            (parts.len() == 3 && parts.iter().all(|part| part.len() == 2))
                .then(|| (Name::from(parts[0]), Name::from(parts[2])))
        };
        let rows =
            table.rows().skip_while(|row| row.line < jobs[0].line).filter(|row| !row.is_unknown(Field::Submission));
        let (firsts, lasts): (HashSet<_>, HashSet<_>) = rows.map_while(ends).unzip();
        lasts.len() > firsts.len()
    };
    let problem = match jobs[0].submitted.is_date {
        false if jobs.iter().all(is_packed) => {
            "its numbers could be seconds or dates. If they are seconds, end the column's name in _seconds. Otherwise"
        }
        true if has_year_first() => "its dates could have the year first or last, so",
        _ => return Ok(()),
    };
    Err(InputError::new(table.path, format!("column {}: {problem} write dates like 2026-01-31 08:00:00", column.name)))
}

/// A title such as `WallHours` states a unit in a way that isn't understood.
fn warn_of_guessed_unit(table: &Table<'_>, jobs: &[Job], remarks: &mut Remarks) {
    let Some(column) = table.header.get(Field::Duration).filter(|column| column.is_chosen && column.unit.is_none())
    else {
        return;
    };
    if table
        .rows()
        .find(|row| row.line == jobs[0].line)
        .is_some_and(|row| matches!(row.number(Field::Duration), Ok(Some(_))))
    {
        let name = &column.name;
        let problem =
            format!("column {name}: is read as seconds; state its unit, as in --column \"duration_hours={name}\"");
        remarks.warn("guessed unit", || InputError::new(table.path, problem));
    }
}
