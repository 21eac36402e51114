//! The GPU-hours that it costs to clear three quarters of a cluster by a date, in three ways, on a trace of real jobs.
//!
//! The cost is the work that evictions throw away, plus the idle time of all GPUs in the day before the date.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tutti::model::Time;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::*;

pub const TRACE: &str = "itp-cluster04.csv";

const NODES: u64 = 96;
const GPUS_PER_NODE: u64 = 8;
const HERO_NODES: usize = 72;
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
/// The cluster starts empty, so the first week is left out.
const FIRST_DAY: u64 = 7;
const DAYS_APART: usize = 3;

struct Way {
    name: &'static str,
    drain_ahead: &'static str,
    notice: &'static str,
    declares_runtimes: bool,
}

/// The claim is that the first costs least.
const WAYS: [Way; 3] = [
    Way { name: "Drain with declared runtimes", drain_ahead: "24h", notice: "10m", declares_runtimes: true },
    Way { name: "Eviction at the start", drain_ahead: "0s", notice: "0s", declares_runtimes: true },
    Way { name: "Drain with guesses", drain_ahead: "24h", notice: "10m", declares_runtimes: false },
];

/// In GPU-hours.
#[derive(Clone, Copy, Default)]
struct Cost {
    lost: f64,
    idle: f64,
}

impl Cost {
    fn sum(self) -> f64 {
        self.lost + self.idle
    }

    fn cell(self) -> String {
        format!("{:.0} + {:.0} = {:.0}", self.lost, self.idle, self.sum())
    }
}

struct Trace<'a> {
    path: &'a Path,
    gpus_by_job: HashMap<String, u64>,
    days: u64,
}

impl Trace<'_> {
    fn read(path: &Path) -> Trace<'_> {
        let mut reader = csv::Reader::from_path(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let jobs: Vec<(String, u64, u64, u64)> =
            reader.deserialize().map(|row| row.expect("an id, a submission time, a duration and GPUs")).collect();
        let submissions = || jobs.iter().map(|job| job.1);
        let days = (submissions().max().unwrap_or(0) - submissions().min().unwrap_or(0)) / DAY;
        Trace { path, days, gpus_by_job: jobs.into_iter().map(|(id, _, _, gpus)| (id, gpus)).collect() }
    }

    /// Plays the trace until an hour after the window opens.
    fn play(&self, way: &Way, opens: u64) -> Value {
        let date = |seconds: u64| format_time(Time(seconds as i64 * 1000));
        let team = cluster_queue("team", (NODES * GPUS_PER_NODE) as i64).and(local_queue("default", "team"));
        // The hero's queue may not borrow, so that it can't start early as an ordinary gang.
        let queues = team.and(kueue_queue("hero", 0).borrowing_limit(0)).in_cohort("all");
        let terms = json!({"window": {"start": date(opens)}, "drainAhead": way.drain_ahead, "notice": way.notice});
        let hero =
            queued_job("hero", HERO_NODES, "hero").annotation("sim.tutti.dev/submit-at", &format!("{}s", opens - DAY));
        let objects = flavor(DEFAULT_FLAVOR).and(queues).and(hero_policy("hero").spec(terms)).and(hero);

        let manifests = tempfile::Builder::new().suffix(".yaml").tempfile().expect("a temporary file");
        let text: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
        std::fs::write(&manifests, text).expect("room for a small file");
        let mut command = Command::new(env!("CARGO_BIN_EXE_tutti-sim"));
        command.arg("run").args([manifests.path(), self.path]).args(["-o", "json", "--now", &date(0)]);
        command.args(["--nodes", &format!("{NODES}x{GPUS_PER_NODE}"), "--until", &format!("{}s", opens + HOUR)]);
        let output =
            command.args(way.declares_runtimes.then_some("--declare-runtimes")).output().expect("tutti-sim runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).expect("JSON")
    }

    fn cost(&self, results: &Value, opens: u64) -> Cost {
        let (from, until) = ((opens - DAY) as f64, opens as f64);
        let mut used = 0.0;
        for gang in items(&results["gangs"]) {
            let Some(&gpus) = gang["name"].as_str().and_then(|id| self.gpus_by_job.get(id)) else { continue };
            for run in items(&gang["runs"]) {
                let [start, end] =
                    ["start", "end"].map(|field| run[field].as_f64().unwrap_or(until).clamp(from, until));
                used += (end - start) * gpus.min(items(&run["placements"]).count() as u64 * GPUS_PER_NODE) as f64;
            }
        }
        let idle = ((NODES * GPUS_PER_NODE * DAY) as f64 - used) / HOUR as f64;
        Cost { lost: results["summary"]["lostGpuHours"].as_f64().expect("a number"), idle }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn run(path: &Path) -> bool {
    let trace = Trace::read(path);
    println!("| GPU-hours lost + idle | {} |\n|---|---|---|---|", WAYS.map(|way| way.name).join(" | "));
    let (mut rows, mut is_on_time) = (Vec::new(), true);
    for day in (FIRST_DAY..=trace.days).step_by(DAYS_APART) {
        let costs = WAYS.map(|way| {
            let results = trace.play(&way, day * DAY);
            let hero = items(&results["gangs"]).find(|gang| gang["name"] == "hero").expect("the hero is submitted");
            if hero["startedAt"] != day * DAY {
                println!("{}: the hero is due at {}, and starts at {}", way.name, day * DAY, hero["startedAt"]);
                is_on_time = false;
            }
            trace.cost(&results, day * DAY)
        });
        println!("| Day {day} | {} |", costs.map(Cost::cell).join(" | "));
        rows.push(costs);
    }

    let mean =
        |way: usize, part: fn(&Cost) -> f64| rows.iter().map(|row| part(&row[way])).sum::<f64>() / rows.len() as f64;
    let means = [0, 1, 2].map(|way| Cost { lost: mean(way, |cost| cost.lost), idle: mean(way, |cost| cost.idle) });
    println!("| Mean of {} | {} |", rows.len(), means.map(Cost::cell).join(" | "));
    let record = |way: usize| {
        let count =
            |order| rows.iter().filter(|row| row[0].sum().round().total_cmp(&row[way].sum().round()) == order).count();
        format!("{}, {}, {}", count(Ordering::Less), count(Ordering::Equal), count(Ordering::Greater))
    };
    println!("| Dates on which the first costs less, the same, more | | {} | {} |\n", record(1), record(2));
    is_on_time && means[1..].iter().all(|other| means[0].sum() < other.sum())
}
