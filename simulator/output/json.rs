//! `-o json`: the summary, then one gang on each line, then one HeroPolicy on each.

use std::io::{self, Write};
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use crate::api::{HeroPhase, PlanStatus};
use crate::model::printable;
use crate::simulator::history::{Gang, HeroRecord, History, Summary};

pub fn json(out: &mut impl Write, history: &History<'_>, summary: &Summary) -> io::Result<()> {
    let summary = SummaryJson {
        gangs: summary.gangs,
        finished: summary.finished,
        running: summary.running,
        pending: summary.pending,
        unsubmitted: summary.unsubmitted,
        timed_out: summary.timed_out,
        failed: (summary.failed > 0).then_some(summary.failed),
        preemptions: summary.preemptions,
        restarts: summary.restarts,
        lost_gpu_hours: rounded(summary.lost_gpu_hours),
        mean_wait: summary.mean_wait.map(Seconds),
        makespan: summary.makespan.map(Seconds),
        ended_at: Seconds(history.end),
        gpu_utilization: rounded(summary.gpu_utilization),
    };
    out.write_all(b"{\"summary\":")?;
    serde_json::to_writer(&mut *out, &summary)?;
    list(out, "gangs", history.gangs().map(|gang| GangJson::new(gang, history)))?;
    if !history.heroes.is_empty() {
        list(out, "heroes", history.heroes.iter().map(|(name, record)| HeroJson::new(name, record)))?;
    }
    out.write_all(b"}\n")
}

fn list(out: &mut impl Write, field: &str, items: impl Iterator<Item = impl Serialize>) -> io::Result<()> {
    write!(out, ",\n\"{field}\":[")?;
    for (index, item) in items.enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        item.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    }
    out.write_all(b"\n]")
}

fn rounded(figure: f64) -> f64 {
    (figure * 1e6).round() / 1e6
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SummaryJson {
    gangs: usize,
    finished: usize,
    running: usize,
    pending: usize,
    unsubmitted: usize,
    timed_out: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed: Option<usize>,
    preemptions: u64,
    restarts: u64,
    lost_gpu_hours: f64,
    mean_wait: Option<Seconds>,
    makespan: Option<Seconds>,
    ended_at: Seconds,
    gpu_utilization: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GangJson<'a> {
    namespace: &'a str,
    name: &'a str,
    queue: Option<&'a str>,
    state: &'static str,
    submitted_at: Seconds,
    started_at: Option<Seconds>,
    finished_at: Option<Seconds>,
    preemptions: u32,
    restarts: u32,
    lost_gpu_hours: f64,
    reason: Option<ReasonJson>,
    runs: Runs<'a>,
}

impl<'a> GangJson<'a> {
    fn new(gang: Gang<'a>, history: &'a History<'a>) -> Self {
        GangJson {
            namespace: &gang.plan.key.namespace,
            name: &gang.plan.key.name,
            queue: gang.record.queue.as_deref(),
            state: gang.state.name(),
            submitted_at: Seconds(gang.plan.submit_at),
            started_at: gang.started_at().map(Seconds),
            finished_at: gang.finished_at().map(Seconds),
            preemptions: gang.record.preemptions,
            restarts: gang.record.restarts,
            lost_gpu_hours: rounded(gang.record.lost_gpu_hours),
            reason: gang
                .reason()
                .or(gang.timed_out())
                .or(gang.failed())
                .map(|reason| ReasonJson { code: reason.code.as_str(), message: reason.to_string() }),
            runs: Runs { gang, history },
        }
    }
}

#[derive(Serialize)]
struct HeroJson<'a> {
    name: &'a str,
    phases: Vec<PhaseJson<'a>>,
    plan: Option<&'a PlanStatus>,
}

#[derive(Serialize)]
struct PhaseJson<'a> {
    at: Seconds,
    phase: HeroPhase,
    message: &'a str,
}

impl<'a> HeroJson<'a> {
    fn new(name: &'a str, record: &'a HeroRecord) -> Self {
        let phases = record.phases.iter();
        let phases = phases.map(|own| PhaseJson { at: Seconds(own.at), phase: own.phase, message: &own.message });
        HeroJson { name, phases: phases.collect(), plan: record.plan.as_ref() }
    }
}

#[derive(Serialize)]
struct ReasonJson {
    code: &'static str,
    message: String,
}

struct Runs<'a> {
    gang: Gang<'a>,
    history: &'a History<'a>,
}

#[derive(Serialize)]
struct RunJson<'a> {
    start: Seconds,
    end: Option<Seconds>,
    placements: Vec<PlacementJson<'a>>,
}

#[derive(Serialize)]
struct PlacementJson<'a> {
    pod: &'a str,
    role: &'a str,
    node: &'a str,
}

impl Serialize for Runs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes = &self.history.scenario.nodes;
        serializer.collect_seq(self.gang.runs().map(|run| {
            let placements = run.members.iter().map(|stay| PlacementJson {
                pod: &stay.pod,
                role: &stay.role,
                node: &nodes[stay.node as usize].node.name,
            });
            RunJson { start: Seconds(run.start), end: run.end.map(Seconds), placements: placements.collect() }
        }))
    }
}

/// Written without a point if it is whole.
struct Seconds(Duration);

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_millis() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.0.as_millis() as f64 / 1e3),
        }
    }
}

/// JSON escapes only some of the characters that a terminal acts on. This escapes the rest.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if printable(fragment) == fragment {
            return out.write_all(fragment.as_bytes());
        }
        fragment.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))
    }
}
