//! The engine and `step` at full scale, on one thread. Run all with `cargo bench --bench engine`, or name some:
//! `-- uniform`. Times are CPU time: the median of three runs, and their range.

#[path = "../placement/bench.rs"]
mod bench;
mod placing;
mod stepping;
mod stopwatch;

const RUNS: usize = 3;

/// Its name, its unit, and one run.
type Case = (&'static str, &'static str, fn() -> f64);

const CASES: &[Case] = &[
    // It comes first, since memory that has been freed is used again without showing.
    ("memory: 100,000 nodes and 1,000,000 pods", "MiB", stepping::memory),
    ("uniform: a scan for the best fit, on 5,000 nodes", "pods/s", placing::scan),
    ("uniform: gangs of 20 on 5,000 nodes", "pods/s", placing::uniform),
    ("unfriendly: every pod a different shape", "pods/s", placing::different_shapes),
    ("unfriendly: every node different", "pods/s", placing::different_nodes),
    ("unfriendly: anti-affinity everywhere", "pods/s", placing::anti_affinity),
    ("unfriendly: nearly full and fragmented", "pods/s", placing::fragmented),
    ("large: 16,384 pods on 100,000 nodes, with a preference", "ms", placing::large_gang),
    ("backlog: one unrelated change beside 100,000 waiting gangs", "µs", stepping::unrelated_change),
    ("preemption: on 5,000 full nodes", "ms", stepping::preemption),
];

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| Case | Median | Range | Unit |\n|---|---|---|---|");
    for (name, unit, run) in
        CASES.iter().filter(|case| names.is_empty() || names.iter().any(|own| case.0.starts_with(own)))
    {
        let mut figures: Vec<f64> = (0..if *unit == "MiB" { 1 } else { RUNS }).map(|_| run()).collect();
        figures.sort_by(f64::total_cmp);
        let [least, median, most] = [0, figures.len() / 2, figures.len() - 1].map(|place| figures[place]);
        println!("| {name} | {median:.1} | {least:.1}–{most:.1} | {unit} |");
    }
}
