//! `-o table`: a row for each gang, why the pending ones wait, each HeroPolicy's phases, and the figures.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::model::{IndexSet, printable};
use crate::simulator::history::{Gang, HeroRecord, History};
use crate::simulator::output::waits::{main_reasons, wait};
use crate::simulator::results::{Group, Pool, Results};
use crate::terminal::columns;
use crate::units::{amount, count, counted, percent, rough};

/// With more gangs than this, only [`EXCERPT`] of them are shown.
const ALL_UP_TO: usize = 100;
const EXCERPT: usize = 20;
/// With fewer gangs than this, percentiles say less than the gangs' own rows.
const GROUPED_FROM: usize = 10;
/// Of a policy's phases, so many are shown from the start, and as many from the end.
const PHASES_AT_EACH_END: usize = 5;
const NAMED_NODES: usize = 3;
const HEADINGS: [&str; 9] = ["GANG", "QUEUE", "STATE", "SUBMITTED", "WAITED", "FINISHED", "PODS", "GPUS", "NODES"];

pub fn table(out: &mut impl Write, history: &History<'_>, results: &Results) -> io::Result<()> {
    let summary = &results.summary;
    let mut gangs: Vec<_> = history.gangs().collect();
    if gangs.len() > ALL_UP_TO {
        gangs.sort_by_cached_key(|gang| Reverse((gang.reason().is_some(), gang.waited(history.end))));
        gangs.truncate(EXCERPT);
    }
    if !gangs.is_empty() {
        let rows = gangs.iter().map(|gang| row(gang, history));
        columns(out, &[HEADINGS.map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())?;
        if gangs.len() < summary.gangs {
            let which = match summary.longest_wait {
                _ if summary.pending > 0 => "are pending or waited longest",
                Some(wait) if !wait.is_zero() => "waited longest",
                _ => "started at once, as all did",
            };
            writeln!(out, "These are {EXCERPT} gangs that {which}. For all {}, use -o json.", count(summary.gangs))?;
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
    overview(out, results)
}

fn phases(out: &mut impl Write, policy: &str, HeroRecord { phases, .. }: &HeroRecord) -> io::Result<()> {
    if phases.is_empty() {
        return Ok(());
    }
    let left_out = PHASES_AT_EACH_END..phases.len().saturating_sub(PHASES_AT_EACH_END);
    let shown = phases.iter().enumerate().filter(|(index, _)| !left_out.contains(index));
    let rows = shown.map(|(index, phase_change)| {
        let name = if index == 0 { policy } else { "" };
        [name.into(), rough(phase_change.at), format!("{:?}", phase_change.phase), phase_change.message.clone()]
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
    let waits = gang.reason().map(|reason| format!("{} waits. {reason}", gang.name()));
    let failed = || gang.failed().map(|reason| format!("{} failed. {reason}", gang.name()));
    waits.or_else(|| gang.timed_out().map(|reason| format!("{} timed out. {reason}", gang.name()))).or_else(failed)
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
        gang.name(),
        gang.record.queue.as_deref().unwrap_or("-").into(),
        gang.state.name().into(),
        rough(gang.plan.submit_at),
        rough(gang.waited(history.end)),
        rough(gang.finished_at()),
        if_placed(members.len().to_string()),
        if_placed(((members.iter().map(|stay| f64::from(stay.gpus)).sum::<f64>() * 1e3).round() / 1e3).to_string()),
        if_placed(named),
    ]
}

fn groups<'a>(
    out: &mut impl Write,
    heading: &str,
    groups: impl Iterator<Item = (String, &'a Group)>,
) -> io::Result<()> {
    let headings = [heading, "GANGS", "GPU-HOURS", "LOST", "WAIT P50", "P90", "P95", "P99", "MAX", "WAITED FOR"];
    let rows = groups.map(|(name, group)| {
        let [p50, p90, p95, p99, max] = [50, 90, 95, 99, 100].map(|percent| wait([group], percent));
        let gangs = count(group.gangs);
        let used = amount(group.gpu_hours);
        let lost = amount(group.lost_gpu_hours);
        [name, gangs, used, lost, p50, p90, p95, p99, max, main_reasons(&group.waited_for, 2)]
    });
    columns(out, &[headings.map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())?;
    writeln!(out)
}

/// The tables by queue and by size, unless the gangs are few, and the summary.
pub fn overview(out: &mut impl Write, results: &Results) -> io::Result<()> {
    if results.summary.gangs >= GROUPED_FROM {
        groups(out, "QUEUE", results.queues.iter().map(|(name, group)| (name.to_string(), group)))?;
        groups(out, "GPUS", results.sizes.iter().map(|(class, group)| (class.to_string(), group)))?;
    }
    pools(out, &results.pools)?;
    columns(out, &figures(results))
}

fn pools(out: &mut impl Write, pools: &[Pool]) -> io::Result<()> {
    if pools.is_empty() {
        return Ok(());
    }
    let headings = ["POOL", "RESERVED", "PEAK", "NODE-HOURS", "COST"].map(String::from);
    let rows = pools.iter().map(|pool| {
        let cost = pool.cost.map_or("-".into(), amount);
        [pool.name.to_string(), count(pool.reserved), count(pool.peak), amount(pool.node_hours), cost]
    });
    columns(out, &[headings].into_iter().chain(rows).collect::<Vec<_>>())?;
    writeln!(out)
}

fn figures(
    results @ Results { summary, nodes, use_measured_until, fragmentation, all, .. }: &Results,
) -> Vec<[String; 2]> {
    let [gangs, finished, running, pending] =
        [summary.gangs, summary.finished, summary.running, summary.pending].map(count);
    let waits = format!("{} (longest {})", rough(summary.mean_wait), rough(summary.longest_wait));
    let reasons = all.waited_for.ranked().into_iter().map(|(code, time, _)| format!("{code} {}", rough(time)));
    let gpus = amount(summary.gpus);
    let nodes = counted(*nodes, "node", "nodes");
    let utilization =
        format!("{} of {gpus} GPUs on {nodes}, over {}", percent(summary.gpu_utilization), rough(*use_measured_until));
    let if_any = |number: usize| (number > 0).then(|| count(number));
    let lost = summary.lost_gpu_hours;
    let figures = [
        ("Gangs", Some(format!("{gangs}: {finished} finished, {running} running, {pending} pending"))),
        ("Mean wait", summary.mean_wait.map(|_| waits)),
        ("Waited for", reasons.reduce(|list, next| format!("{list}, {next}"))),
        ("Timed out", if_any(summary.timed_out)),
        ("Failed", if_any(summary.failed)),
        ("Preemptions", if_any(summary.preemptions as usize)),
        ("Restarts", if_any(summary.restarts as usize)),
        ("Lost work", (lost > 0.0).then(|| format!("{} GPU-hours", amount(lost)))),
        ("Last finish", summary.makespan.map(rough)),
        ("Node-hours", results.node_hours().map(amount)),
        ("Cost", results.cost().map(amount)),
        ("GPU use", (summary.gpus > 0.0).then_some(utilization)),
        (
            "Fragmented",
            (*fragmentation > 0.0).then(|| format!("{} idle on partly used nodes", percent(*fragmentation))),
        ),
    ];
    figures.into_iter().filter_map(|(label, figure)| Some([label.into(), figure?])).collect()
}
