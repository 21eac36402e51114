//! A sweep as CSV, with one row for each point.

use std::io::{self, Write};

use serde_json::Value;

use super::shards::Shard;
use crate::model::Code;
use crate::terminal::{as_text, csv_writer};

/// Each column's heading, and where its figure is in the JSON of the summary and of a queue.
const OF_CLUSTER: [(&str, &str); 5] = [
    ("total_nodes", "/nodes"),
    ("total_gpus", "/gpus"),
    ("gpu_utilization", "/gpuUtilization"),
    ("fragmentation", "/fragmentation"),
    ("makespan_s", "/makespan"),
];
/// Only where some point has them.
const OF_POOLS: [(&str, &str); 2] = [("node_hours", "/nodeHours"), ("cost", "/cost")];
const OF_GANGS: [(&str, &str); 11] = [
    ("gangs", "/gangs"),
    ("finished", "/finished"),
    ("pending", "/pending"),
    ("preemptions", "/preemptions"),
    ("gpu_hours", "/gpuHours"),
    ("lost_gpu_hours", "/lostGpuHours"),
    ("wait_p50_s", "/wait/p50"),
    ("wait_p90_s", "/wait/p90"),
    ("wait_p95_s", "/wait/p95"),
    ("wait_p99_s", "/wait/p99"),
    ("wait_max_s", "/wait/max"),
];

/// `by_queue` gives a row for each queue of each point instead.
pub fn csv(out: &mut impl Write, sweep: &Shard, by_queue: bool) -> io::Result<()> {
    let points = sweep.points.iter().map(|point| serde_json::from_str(point.get()));
    let points: Vec<Value> = points.collect::<Result<_, _>>()?;
    let occurs = |code: &&str| points.iter().any(|point| point["summary"]["waitedFor"].get(code).is_some());
    let codes: Vec<_> = Code::ALL.iter().map(|code| code.as_str()).filter(occurs).collect();

    let is_given = |(_, path): &&(&str, &str)| points.iter().any(|point| point["summary"].pointer(path).is_some());
    let of_cluster: Vec<_> = OF_CLUSTER.iter().chain(OF_POOLS.iter().filter(is_given)).collect();

    let mut sheet = csv_writer(Vec::new());
    let figures = of_cluster.iter().copied().chain(&OF_GANGS).map(|(heading, _)| heading.to_string());
    let headings = sweep.keys.iter().map(|key| as_text(key)).chain(by_queue.then(|| "queue".into())).chain(figures);
    sheet.write_record(headings.chain(codes.iter().map(|code| format!("waited_{code}_s"))))?;
    for point in &points {
        let summary = &point["summary"];
        let queues = point["queues"].as_array().map_or(&[][..], Vec::as_slice);
        for group in if by_queue { queues } else { std::slice::from_ref(summary) } {
            let texts = sweep.keys.iter().map(|key| &point["settings"][key]).chain(by_queue.then(|| &group["name"]));
            let texts = texts.map(|text| as_text(text.as_str().unwrap_or_default()));
            let figures = of_cluster.iter().map(|(_, path)| summary.pointer(path));
            let figures = figures.chain(OF_GANGS.iter().map(|(_, path)| group.pointer(path))).map(number);
            let waits = codes
                .iter()
                .map(|code| group["waitedFor"].get(code).map_or("0".into(), |seconds| number(Some(seconds))));
            sheet.write_record(texts.chain(figures).chain(waits))?;
        }
    }
    out.write_all(&sheet.into_inner().map_err(|error| error.into_error())?)
}

fn number(figure: Option<&Value>) -> String {
    figure.and_then(Value::as_f64).map(|number| number.to_string()).unwrap_or_default()
}
