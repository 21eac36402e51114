//! Which of a trace's columns are read. A title can mean different things in different traces, so the values have a say.

use super::fields::Field;
use super::header::Header;
use super::table::{Row, Table};
use super::{NEEDED, OTHER_NAMES, slurm};
use crate::files::InputError;
use crate::model::HashSet;
use crate::simulator::input::Remarks;

/// So many rows are enough to tell what a column holds.
const SAMPLE: usize = 1_000;
/// A time may be rounded to seconds.
const TOLERANCE_MILLIS: f64 = 999.0;
/// More numbers than this are unlikely to be names.
const MANY_QUEUES: usize = 32;

/// What the input's lists of nodes state.
#[derive(Clone, Copy)]
pub struct NodeLists {
    pub exist: bool,
    pub have_models: bool,
}

pub fn choose(table: &mut Table<'_>, node_lists: NodeLists, remarks: &mut Remarks) -> Result<(), InputError> {
    if let missing @ [_, ..] = table.header.missing().as_slice() {
        let remedy = if table.header.is_slurm() { &format!("Use `{}`", slurm::COMMAND) } else { OTHER_NAMES };
        return Err(table.error(format_args!("the header has no column {}; {NEEDED}. {remedy}", missing.join(" or "))));
    }
    ignore_unneeded(&mut table.header, node_lists);
    if let Some(column) = table.header.has_tres().then(|| table.header.ignore(Field::Priority)).flatten() {
        let name = column.name;
        let problem = format!(
            "column {name}: is ignored, since Slurm's grows as a job waits, and here it would preempt; \
             to use it, give --column priority={name}"
        );
        remarks.warn("Slurm's priority", || InputError::new(table.path, problem));
    }
    settle_workers(table, remarks)?;
    table.check_titles()?;
    settle_queue(table, remarks);
    settle_duration(table, remarks);
    Ok(())
}

fn ignore_unneeded(header: &mut Header, node_lists: NodeLists) {
    let unread = [
        (Field::Node, true),
        (Field::Model, true),
        (Field::State, !header.is_slurm()),
        (Field::Duration, header.get(Field::End).is_some_and(|column| column.is_chosen)),
        // The size of other nodes has nothing to do with what the trace's jobs once asked for.
        (Field::Cpu, !node_lists.exist),
        (Field::Memory, !node_lists.exist),
        (Field::GpuSpec, !node_lists.have_models),
    ];
    for (field, is_unread) in unread {
        if is_unread {
            header.ignore(field);
        }
    }
}

/// Leaves the column of workers only if the GPUs are those of one worker.
fn settle_workers(table: &mut Table<'_>, remarks: &mut Remarks) -> Result<(), InputError> {
    let gpus = table.header.get(Field::Gpus);
    let workers = table.header.get(Field::Workers);
    // A count of nodes usually stands beside a job's total.
    let of_pods = workers.filter(|column| !column.known_as.contains("node"));
    if let Some(gpus) = gpus {
        let name = &gpus.name;
        // As in Kubernetes, a request is that of one pod.
        if gpus.known_as.contains("per") || gpus.known_as == "gpurequest" && of_pods.is_some() {
            let problem =
                format!("column {name} needs a column of how many there are; name it as in --column workers=Nodes");
            return workers.map(drop).ok_or_else(|| table.error(problem));
        }
        let has_several = |row: Row<'_>| matches!(row.number(Field::Workers), Ok(Some(count)) if count > 1.0);
        if let Some(workers) = of_pods.filter(|_| !gpus.is_chosen)
            && table.rows().any(has_several)
        {
            let problem = format!(
                "column {name}: is read as a job's total; if it is for each of {}, give --column gpus_per_worker={name}",
                workers.name
            );
            remarks.warn("workers", || InputError::new(table.path, problem));
        }
    }
    table.header.remove(Field::Workers);
    Ok(())
}

/// In the Helios and Acme traces, `queue` is the time that a job waited.
fn settle_queue(table: &mut Table<'_>, remarks: &mut Remarks) {
    let column = table.header.get(Field::Queue).filter(|column| column.known_as == "queue" && !column.is_chosen);
    let Some(name) = column.map(|column| column.name.clone()) else { return };
    let rows: Vec<Row<'_>> = table.rows().filter(|row| !row.is_unknown(Field::Queue)).take(SAMPLE).collect();
    let value = |row: &Row<'_>| row.span(Field::Queue).ok().flatten();
    // A queue may well be named `1h`.
    let is_number = |row: &&Row<'_>| !row.text(Field::Queue).contains(char::is_alphabetic) && value(row).is_some();
    if rows.is_empty() || rows.iter().filter(is_number).count() * 10 < rows.len() * 9 {
        return;
    }
    let with_waits = rows.iter().filter_map(|row| Some((value(row)?, between(row, Field::Submission, Field::Start)?)));
    let with_waits: Vec<(f64, f64)> = with_waits.collect();
    let names: HashSet<&str> = rows.iter().map(|row| row.text(Field::Queue)).collect();
    let is_in_doubt = with_waits.is_empty() || names.len() > MANY_QUEUES;
    let problem = if mostly_agree(&with_waits) {
        table.header.remove(Field::Queue);
        "is ignored, since it is the time that a job waited; name the queues' column as in --column queue=vc"
    } else if is_in_doubt {
        "its numbers are read as names of queues; if they are the time that a job waited, give --column queue="
    } else {
        return;
    };
    remarks.warn("queue column", || InputError::new(table.path, format!("column {name}: {problem}")));
}

/// In Acme's trace of Kalos, `duration` counts from the submission.
fn settle_duration(table: &mut Table<'_>, remarks: &mut Remarks) {
    let column = table.header.get(Field::Duration).filter(|column| !column.is_chosen);
    let Some(name) = column.map(|column| column.name.clone()) else { return };
    if !(table.header.has(Field::Start) && table.header.has(Field::End)) {
        return;
    }
    let has_waited =
        |row: &Row<'_>| between(row, Field::Submission, Field::Start).is_some_and(|wait| wait > 2.0 * TOLERANCE_MILLIS);
    let with_lifetime =
        |row: Row<'_>| Some((row.span(Field::Duration).ok()??, between(&row, Field::Submission, Field::End)?));
    let with_lifetimes: Vec<_> = table.rows().filter(has_waited).filter_map(with_lifetime).take(SAMPLE).collect();
    if mostly_agree(&with_lifetimes) {
        table.header.remove(Field::Duration);
        let problem =
            format!("column {name}: is ignored, since it includes the wait; a job lasts from its start to its end");
        remarks.warn("duration column", || InputError::new(table.path, problem));
    }
}

/// In milliseconds.
fn between(row: &Row<'_>, from: Field, to: Field) -> Option<f64> {
    Some((row.moment(to).ok()?.millis - row.moment(from).ok()?.millis) as f64)
}

fn mostly_agree(pairs: &[(f64, f64)]) -> bool {
    let agreeing = pairs.iter().filter(|(a, b)| (a - b).abs() <= TOLERANCE_MILLIS).count();
    agreeing > 0 && agreeing * 10 >= pairs.len() * 9
}
