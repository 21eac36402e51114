//! `-o table`: the tree, what heroes have taken, the LocalQueues, what is wrong with any of them, and the gangs that wait.

use std::io::{self, Write};
use std::time::Duration;

use super::{Branch, View, Waiter};
use crate::cli::format::queue_cell;
use crate::model::{QuotaLine, format_amount, format_duration, printable};
use crate::terminal::{columns, section};

pub const GANGS_SHOWN: usize = 50;
const DEEPEST_INDENT: usize = 12;
const NONE: &str = "-";

pub fn write(out: &mut impl Write, view: &View) -> io::Result<()> {
    let headings = ["QUEUE", "STATE", "RUNNING", "WAITING", "FLAVOR", "RESOURCE", "QUOTA", "LIMIT", "USED", "BORROWED"];
    if view.queues.is_empty() {
        writeln!(out, "There are no queues.\n")?;
    }
    section(out, headings, view.queues.iter().flat_map(queue_rows))?;
    for (queue, donations) in &view.donations {
        for donation in donations {
            writeln!(out, "{}", printable(&format!("{}: {donation}", queue_cell(queue))))?;
        }
    }
    if !view.donations.is_empty() {
        writeln!(out)?;
    }

    let rows = view.local_queues.iter().map(|report| {
        let [running, waiting] =
            [report.gangs.starting + report.gangs.running, report.gangs.pending].map(|n| n.to_string());
        [report.key.to_string(), report.cluster_queue.to_string(), report.health.reason.into(), running, waiting]
    });
    section(out, ["LOCALQUEUE", "CLUSTERQUEUE", "STATE", "RUNNING", "WAITING"], rows)?;

    let queues = view.queues.iter().map(|branch| (queue_cell(&branch.report.key), &branch.report.health));
    let local = view.local_queues.iter().filter(|report| report.health.reason != "ClusterQueueIsInactive");
    let all = queues.chain(local.map(|report| (format!("LocalQueue {}", report.key), &report.health)));
    let inactive: Vec<_> = all.filter(|(_, health)| !health.active).collect();
    for (name, health) in &inactive {
        writeln!(out, "{} is inactive: {}", printable(name), printable(&health.message))?;
    }
    if !inactive.is_empty() {
        writeln!(out)?;
    }
    waiting(out, view)
}

/// One for each resource of each flavor. The first also has what belongs to the queue as a whole.
fn queue_rows(Branch { report, depth }: &Branch) -> Vec<[String; 10]> {
    let mut head = Some([
        "  ".repeat(DEEPEST_INDENT.min(*depth)) + &queue_cell(&report.key),
        report.health.reason.into(),
        (report.gangs.starting + report.gangs.running).to_string(),
        report.gangs.pending.to_string(),
    ]);
    let blank = report.lines.is_empty().then(|| [NONE; 6].map(String::from));
    let rows = report.lines.iter().map(quota_cells).chain(blank).map(|quota| {
        let mut cells = head.take().unwrap_or_default().into_iter().chain(quota);
        std::array::from_fn(|_| cells.next().unwrap_or_default())
    });
    rows.collect()
}

fn quota_cells(line: &QuotaLine) -> [String; 6] {
    let amount = |amount: Option<_>| amount.map_or(NONE.into(), |amount| format_amount(&line.resource, amount));
    [
        if line.flavor.is_empty() { NONE } else { &line.flavor }.into(),
        line.resource.to_string(),
        amount(line.nominal),
        amount(line.limit),
        amount(Some(line.used)),
        amount(Some(line.borrowed)),
    ]
}

fn waiting(out: &mut impl Write, view: &View) -> io::Result<()> {
    if view.waiting_count == 0 {
        return writeln!(out, "No gang waits.");
    }
    let rows = view.waiting.iter().map(|Waiter { gang, bound, reason }| {
        [
            gang.key.to_string(),
            gang.queue.as_ref().map_or(NONE.into(), queue_cell),
            gang.priority.to_string(),
            if *bound > 0 { format!("{} of {}", gang.pods, gang.pods + bound) } else { gang.pods.to_string() },
            // A gang whose own object is missing has no age.
            if gang.created.0 > 0 { rough(view.now.since(gang.created)) } else { NONE.into() },
            reason.as_ref().map_or(NONE, |reason| reason.code.as_str()).into(),
        ]
    });
    let headings = ["WAITING GANG", "QUEUE", "PRIORITY", "PODS", "AGE", "REASON"].map(String::from);
    columns(out, &[headings].into_iter().chain(rows).collect::<Vec<_>>())?;
    if view.waiting.len() < view.waiting_count {
        writeln!(out, "These are the first {}. For all {}, use -o json.", view.waiting.len(), view.waiting_count)?;
    }
    Ok(())
}

/// In at most two units.
fn rough(age: Duration) -> String {
    let unit = match age.as_secs() {
        0..3_600 => 1,
        3_600..86_400 => 60,
        _ => 3_600,
    };
    format_duration(Duration::from_secs(age.as_secs() / unit * unit))
}
