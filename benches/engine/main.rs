//! The engine and `step` at full scale, on one thread. Run all with `cargo bench --bench engine`, or name some:
//! `-- uniform`. Times are CPU time: the median of three runs, and their range.

#[path = "../placement/bench.rs"]
mod bench;
mod placing;
mod stepping;
mod stopwatch;

use std::process::Command;
use std::sync::atomic::Ordering;

use self::placing::{Rule, growing};

const RUNS: usize = 3;
/// Each run is a process of its own, so that it inherits no memory. This variable names its case.
const ONE_RUN: &str = "TUTTI_BENCH_CASE";

/// Its name, its unit, and one run.
type Case = (&'static str, &'static str, fn() -> f64);

const CASES: &[Case] = &[
    ("uniform: a scan for the best fit, on 5,000 nodes", "pods/s", placing::scan),
    ("uniform: gangs of 20 on 5,000 nodes", "pods/s", placing::uniform),
    ("unfriendly: every pod a different shape", "pods/s", placing::different_shapes),
    ("unfriendly: every node different", "pods/s", placing::different_nodes),
    ("unfriendly: anti-affinity everywhere", "pods/s", placing::anti_affinity),
    ("unfriendly: nearly full and fragmented", "pods/s", placing::fragmented),
    ("growth: plain, 1,000 nodes", "ns/pod", || growing(1_000, Rule::None)),
    ("growth: plain, 100,000 nodes", "ns/pod", || growing(100_000, Rule::None)),
    ("growth: anti-affinity, 1,000 nodes", "ns/pod", || growing(1_000, Rule::OneToANode)),
    ("growth: anti-affinity, 100,000 nodes", "ns/pod", || growing(100_000, Rule::OneToANode)),
    ("growth: in one rack, 1,000 nodes", "ns/pod", || growing(1_000, Rule::InOneRack)),
    ("growth: in one rack, 100,000 nodes", "ns/pod", || growing(100_000, Rule::InOneRack)),
    ("large: 16,384 pods on 100,000 nodes, with a preference", "ms", placing::large_gang),
    ("backlog: one unrelated change beside 100,000 waiting gangs", "µs", stepping::unrelated_change),
    ("preemption: one pod on 5,000 full nodes", "ms", || stepping::preemption(1)),
    ("preemption: a gang of 8", "ms", || stepping::preemption(8)),
    ("preemption: a gang of 16", "ms", || stepping::preemption(16)),
    ("memory: 100,000 nodes, and 1,000,000 pods in gangs of 20", "MiB", || stepping::memory(20)),
    ("memory: the same as lone pods", "MiB", || stepping::memory(1)),
];

/// The figure, and the slowest step in milliseconds.
fn run_apart(case: &str) -> (f64, f64) {
    let program = std::env::current_exe().expect("its own path");
    let output = Command::new(program).env(ONE_RUN, case).output().expect("another process");
    let figures = serde_json::from_slice(&output.stdout);
    figures.unwrap_or_else(|_| panic!("{case}: {}", String::from_utf8_lossy(&output.stderr)))
}

fn spread(figures: impl Iterator<Item = f64>) -> String {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    let [least, median, most] = [0, RUNS / 2, RUNS - 1].map(|place| figures[place]);
    let digits = usize::from(median < 100.0);
    if most == 0.0 { String::new() } else { format!("{median:.digits$} ({least:.digits$}–{most:.digits$})") }
}

fn main() {
    if let Some((.., run)) = CASES.iter().find(|case| std::env::var(ONE_RUN).is_ok_and(|name| name == case.0)) {
        let figure = run();
        return println!("[{figure}, {}]", stepping::SLOWEST_STEP.load(Ordering::Relaxed) as f64 / 1e3);
    }
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| Case | Median (range) | Unit | Slowest step, ms |\n|---|---|---|---|");
    for (name, unit, _) in
        CASES.iter().filter(|case| names.is_empty() || names.iter().any(|name| case.0.starts_with(name)))
    {
        let runs = [(); RUNS].map(|()| run_apart(name));
        println!(
            "| {name} | {} | {unit} | {} |",
            spread(runs.iter().map(|run| run.0)),
            spread(runs.iter().map(|run| run.1))
        );
    }
}
