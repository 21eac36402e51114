//! Tables: traces, with a job in each row, and lists of nodes.

mod columns;
mod dates;
mod fields;
mod gangs;
mod header;
mod jobs;
mod node_list;
mod numbers;
mod pod_size;
mod slurm;
mod strays;
mod swf;
mod table;

pub use dates::parse_iso_date;
pub use fields::ColumnChoice;
pub(super) use gangs::{add_gangs, shares};
pub(super) use pod_size::PodSize;

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use self::columns::NodeLists;
use self::fields::Field;
use self::header::Header;
use self::table::{Moment, Table};
use super::manifests::Manifests;
use super::{Remarks, Source, limits};
use crate::files::InputError;
use crate::model::{Name, Time};

const NEEDED: &str =
    "a trace needs the columns job_id, submission_time, duration and num_gpu, and a list of nodes node and num_gpu";
const OTHER_NAMES: &str = "If they have other names, give those as in --column num_gpu=Cards";

pub(super) struct Trace<'a> {
    pub(super) source: Source<'a>,
    is_slurm: bool,
    jobs: Vec<Job>,
}

struct Job {
    line: u64,
    id: Name,
    submitted: Moment,
    duration: Duration,
    /// These and its needs are those of all its workers.
    gpus: u32,
    workers: Option<NonZeroU32>,
    queue: Option<Name>,
    user: Option<Name>,
    priority: Option<i32>,
    needs: Option<Box<Needs>>,
}

/// What a job or a pod asks for besides a number of GPUs.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Needs {
    millicores: u64,
    bytes: u64,
    /// In thousandths, if each of its pods needs only a part of one GPU. Otherwise 0.
    gpu_share: u16,
    /// Separated by `|`.
    models: Name,
}

pub(super) fn is_table(path: &Path, text: &str, choices: &[ColumnChoice]) -> bool {
    Header::find(text, choices).is_some_and(|header| header.known() > 1) || is_aligned(text) || swf::is_swf(path, text)
}

/// Whether it has a header with dashes below, as `sacct` prints by default.
fn is_aligned(text: &str) -> bool {
    text.lines().take(3).any(|line| line.contains("--- ---") && line.chars().all(|c| c == '-' || c == ' '))
}

/// Adds the nodes of node lists to the manifests, and gives the traces.
pub(super) fn read<'a>(
    files: &[(Source<'a>, Arc<String>)],
    choices: &[ColumnChoice],
    manifests: &mut Manifests<'a>,
    remarks: &mut Remarks,
) -> Result<Vec<Trace<'a>>, InputError> {
    let mut converted = Vec::new();
    for (Source { path, .. }, text) in files {
        converted.push(swf::is_swf(path, text).then(|| swf::to_csv(path, text, remarks)).transpose()?);
    }
    let mut tables = Vec::new();
    for ((source, text), csv) in files.iter().zip(&converted) {
        let mut table = table(source.path, csv.as_deref().unwrap_or(text.as_str()), choices)?;
        // The header that the conversion adds is in no line of the file.
        table.header.line -= u64::from(csv.is_some());
        tables.push((*source, table));
    }
    let is_there = |title: &str| title.is_empty() || tables.iter().any(|(_, table)| table.header.has_title(title));
    if let Some(ColumnChoice { title, .. }) = choices.iter().find(|choice| !is_there(&choice.title)) {
        return Err(match tables.first() {
            Some((_, table)) => table.error(format_args!("the header has no column {title}, which --column names")),
            None => InputError::new(Path::new("--column"), "is for traces and lists of nodes, and the input has none"),
        });
    }
    let (of_nodes, of_jobs): (Vec<_>, Vec<_>) = tables.into_iter().partition(|(_, table)| table.header.is_of_nodes());
    let have_models = of_nodes.iter().any(|(_, table)| table.header.has(Field::Model));
    let node_lists = NodeLists { exist: !of_nodes.is_empty(), have_models };
    for (source, table) in of_nodes {
        manifests.add_nodes(source, node_list::read(table, remarks)?)?;
    }
    let trace = |(source, table): (_, Table<'_>)| {
        Ok(Trace { source, is_slurm: table.header.is_slurm(), jobs: jobs::read(table, node_lists, remarks)? })
    };
    let mut traces = of_jobs.into_iter().map(trace).collect::<Result<Vec<_>, InputError>>()?;
    slurm::settle_repeats(&mut traces, remarks);
    Ok(traces)
}

fn table<'a>(path: &'a Path, text: &'a str, choices: &[ColumnChoice]) -> Result<Table<'a>, InputError> {
    let refuse = |problem: String| InputError::new(path, problem);
    if text.len() > limits::TABLE_LINES && text.bytes().filter(|byte| *byte == b'\n').count() > limits::TABLE_LINES {
        return Err(refuse(format!("has more than the limit of {} lines", limits::TABLE_LINES)));
    }
    if text.trim().is_empty() {
        return Err(refuse("is empty".into()));
    }
    if is_aligned(text) {
        return Err(refuse(format!("has columns of fixed width, which cut values short; use `{}`", slurm::COMMAND)));
    }
    let missing =
        || refuse(format!("has no header; {NEEDED}, with commas, semicolons, tabs or | between. {OTHER_NAMES}"));
    let header = Header::find(text, choices).ok_or_else(missing)?;
    match header.row_above(text) {
        Some(line) => {
            Err(refuse(format!("line {line}: a row is above the header in line {}; move the header up", header.line)))
        }
        None => Ok(Table::new(path, text, header)),
    }
}

/// The first submission, if a trace has dates.
pub(super) fn first_date(traces: &[Trace<'_>]) -> Option<Time> {
    first_submission(traces, true).map(Time)
}

fn first_submission(traces: &[Trace<'_>], is_date: bool) -> Option<i64> {
    let moments = traces.iter().flat_map(|trace| &trace.jobs).map(|job| job.submitted);
    moments.filter(|moment| moment.is_date == is_date).map(|moment| moment.millis).min()
}
