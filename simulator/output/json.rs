//! `-o json`: the summary, then a line for each queue, size of gang, gang and HeroPolicy.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use super::figures::{ReasonsJson, Seconds, SummaryJson, queues, rounded, sizes};
use crate::api::{HeroPhase, PlanStatus};
use crate::model::printable;
use crate::simulator::history::{Gang, HeroRecord, History};
use crate::simulator::results::Results;

pub fn json(out: &mut impl Write, history: &History<'_>, results: &Results) -> io::Result<()> {
    out.write_all(b"{\"summary\":")?;
    serde_json::to_writer(&mut *out, &SummaryJson::new(results))?;
    out.write_all(b",\n")?;
    list(out, "queues", queues(results))?;
    out.write_all(b",\n")?;
    list(out, "sizes", sizes(results))?;
    out.write_all(b",\n")?;
    list(out, "gangs", history.gangs().map(|gang| GangJson::new(gang, history)))?;
    if !history.heroes.is_empty() {
        out.write_all(b",\n")?;
        list(out, "heroes", history.heroes.iter().map(|(name, record)| HeroJson::new(name, record)))?;
    }
    out.write_all(b"}\n")
}

/// Writes a field of an object, with one item on each line.
pub fn list(out: &mut impl Write, field: &str, items: impl Iterator<Item = impl Serialize>) -> io::Result<()> {
    write!(out, "\"{field}\":[")?;
    for (index, item) in items.enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        item.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    }
    out.write_all(b"\n]")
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
    waited_for: ReasonsJson<'a>,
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
            waited_for: ReasonsJson(&gang.record.waited_for),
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
        let phases = phases.map(|phase_change| PhaseJson {
            at: Seconds(phase_change.at),
            phase: phase_change.phase,
            message: &phase_change.message,
        });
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
