//! `-o table`: a row for each gang, why the pending ones wait, each HeroPolicy's phases, and the summary.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::time::Duration;

use crate::cli::columns;
use crate::model::{IndexSet, count_of, format_duration, printable};
use crate::simulator::history::{Gang, HeroRecord, History, Summary};

/// With more gangs than this, only [`EXCERPT`] of them are shown.
const ALL_UP_TO: usize = 100;
const EXCERPT: usize = 20;
/// Of a policy's phases, so many are shown from the start, and as many from the end.
const PHASES_AT_EACH_END: usize = 5;
const NAMED_NODES: usize = 3;
const HEADINGS: [&str; 9] = ["GANG", "QUEUE", "STATE", "SUBMITTED", "WAITED", "FINISHED", "PODS", "GPUS", "NODES"];

pub fn table(out: &mut impl Write, history: &History<'_>, summary: &Summary) -> io::Result<()> {
    let mut gangs: Vec<_> = history.gangs().collect();
    if gangs.len() > ALL_UP_TO {
        gangs.sort_by_cached_key(|gang| Reverse((gang.reason().is_some(), waited(gang, history))));
        gangs.truncate(EXCERPT);
    }
    if !gangs.is_empty() {
        let rows = gangs.iter().map(|gang| row(gang, history));
        columns(out, &[HEADINGS.map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())?;
        if gangs.len() < summary.gangs {
            let which = if summary.pending > 0 { "are pending or waited longest" } else { "waited longest" };
            writeln!(out, "These are {EXCERPT} gangs that {which}. For all {}, use -o json.", summary.gangs)?;
        }
        writeln!(out)?;
    }

    let reasons: Vec<_> = gangs.iter().filter_map(remark).collect();
    for reason in &reasons {
        writeln!(out, "{}", printable(reason))?;
    }
    if !reasons.is_empty() {
        writeln!(out)?;
    }
    history.heroes.iter().try_for_each(|(name, record)| phases(out, name, record))?;
    columns(out, &figures(history, summary))
}

fn phases(out: &mut impl Write, policy: &str, HeroRecord { phases, .. }: &HeroRecord) -> io::Result<()> {
    if phases.is_empty() {
        return Ok(());
    }
    let left_out = PHASES_AT_EACH_END..phases.len().saturating_sub(PHASES_AT_EACH_END);
    let shown = phases.iter().enumerate().filter(|(index, _)| !left_out.contains(index));
    let rows = shown.map(|(index, own)| {
        let name = if index == 0 { policy } else { "" };
        [name.into(), rough(Some(own.at)), format!("{:?}", own.phase), own.message.clone()]
    });
    let headings = ["HEROPOLICY", "FROM", "PHASE", "MESSAGE"].map(String::from);
    columns(out, &[headings].into_iter().chain(rows).collect::<Vec<_>>())?;
    if !left_out.is_empty() {
        let all = phases.len();
        writeln!(out, "These are the first and the last {PHASES_AT_EACH_END} phases. For all {all}, use -o json.")?;
    }
    writeln!(out)
}

fn remark(gang: &Gang<'_>) -> Option<String> {
    let waits = gang.reason().map(|reason| format!("{} waits. {reason}", name(gang)));
    let failed = || gang.failed().map(|reason| format!("{} failed. {reason}", name(gang)));
    waits.or_else(|| gang.timed_out().map(|reason| format!("{} timed out. {reason}", name(gang)))).or_else(failed)
}

/// Until its first start or its failure, or so far.
fn waited(gang: &Gang<'_>, history: &History<'_>) -> Option<Duration> {
    let end = gang.reason().map(|_| history.end).or(gang.failed().and(gang.finished_at()));
    gang.wait().or(end.map(|end| end - gang.plan.submit_at))
}

fn name(gang: &Gang<'_>) -> String {
    let key = &gang.plan.key;
    if key.namespace == "default" { key.name.to_string() } else { key.to_string() }
}

fn row(gang: &Gang<'_>, history: &History<'_>) -> [String; HEADINGS.len()] {
    let members = gang.last_members();
    let nodes: IndexSet<_> =
        members.iter().map(|stay| history.scenario.nodes[stay.node as usize].node.name.as_str()).collect();
    let mut named = nodes.iter().take(NAMED_NODES).copied().collect::<Vec<_>>().join(",");
    if nodes.len() > NAMED_NODES {
        named += &format!(" and {} more", nodes.len() - NAMED_NODES);
    }
    let if_placed = |text: String| if members.is_empty() { "-".into() } else { text };
    [
        name(gang),
        gang.record.queue.as_deref().unwrap_or("-").into(),
        gang.state.name().into(),
        rough(Some(gang.plan.submit_at)),
        rough(waited(gang, history)),
        rough(gang.finished_at()),
        if_placed(members.len().to_string()),
        if_placed(members.iter().map(|stay| f64::from(stay.gpus)).sum::<f64>().to_string()),
        if_placed(named),
    ]
}

fn figures(history: &History<'_>, summary: &Summary) -> Vec<[String; 2]> {
    let Summary { gangs, finished, running, pending, gpus, .. } = summary;
    let nodes = count_of(history.scenario.nodes.len() as u64, "node", "nodes");
    let waits = format!("{} (longest {})", rough(summary.mean_wait), rough(summary.longest_wait));
    let utilization =
        format!("{:.1}% of {gpus} GPUs on {nodes}, over {}", summary.gpu_utilization * 100.0, rough(Some(history.end)));
    let shows_loss = summary.lost_gpu_hours > 0.0 && !history.heroes.is_empty();
    let figures = [
        ("Gangs", Some(format!("{gangs}: {finished} finished, {running} running, {pending} pending"))),
        ("Mean wait", summary.mean_wait.map(|_| waits)),
        ("Timed out", (summary.timed_out > 0).then(|| summary.timed_out.to_string())),
        ("Failed", (summary.failed > 0).then(|| summary.failed.to_string())),
        ("Preemptions", (summary.preemptions > 0).then(|| summary.preemptions.to_string())),
        ("Restarts", (summary.restarts > 0).then(|| summary.restarts.to_string())),
        ("Lost work", shows_loss.then(|| format!("{:.1} GPU-hours", summary.lost_gpu_hours))),
        ("Last finish", summary.makespan.map(|_| rough(summary.makespan))),
        ("GPU use", (*gpus > 0.0).then_some(utilization)),
    ];
    figures.into_iter().filter_map(|(label, figure)| Some([label.into(), figure?])).collect()
}

/// In at most two units, such as `3d4h` or `2m30s`.
fn rough(duration: Option<Duration>) -> String {
    let Some(duration) = duration else { return "-".into() };
    let unit: u128 = match duration.as_secs() {
        0 => 1,
        1..3_600 => 1_000,
        3_600..86_400 => 60_000,
        _ => 3_600_000,
    };
    format_duration(Duration::from_millis(((duration.as_millis() + unit / 2) / unit * unit) as u64))
}
