//! What another team notices of very wide suspended Jobs: the time from a gang's last pod to its first bind.

use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use serde_json::json;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job};
use tutti_testbed::manifests::{Objects, nodes, volcano_gang};
use tutti_testbed::{Cluster, Tutti, wait_for};

use crate::pods::PodWatch;
use crate::program;

const JOBS: usize = 300;
const PARALLELISM: usize = 100_000;
const NODES: usize = 1_000;
const GANGS: usize = 100;
const GAP: Duration = Duration::from_millis(150);
const MOST_DELAY: Duration = Duration::from_millis(100);
const MOST_MEBIBYTES: f64 = 100.0;

/// The median and the longest.
fn start_gangs(cluster: &Cluster, watch: &PodWatch, prefix: &str) -> [Duration; 2] {
    let start = |index| {
        let name = format!("{prefix}-{index}");
        let gang = volcano_gang(&name, 2).gpus(1).in_local_queue("other");
        let objects: Vec<Objects> = gang.iter().cloned().map(Objects::from).collect();
        cluster.create(&objects[..2].iter().cloned().collect());
        sleep(GAP);
        let began = Instant::now();
        cluster.create(&objects[2]);
        wait_for("the gang starts", || watch.seen().first_binds.get(&name).copied()) - began
    };
    let mut times: Vec<Duration> = (0..GANGS).map(start).collect();
    times.sort();
    [times[GANGS / 2], times[GANGS - 1]]
}

fn peak_mebibytes(process: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("the process is there");
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
    peak.expect("Linux gives the peak") / 1024.0
}

/// Says whether the delay and the memory are within their targets.
pub fn run(cluster: &Cluster) -> bool {
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("wide", 400)).and(kueue_queue("other", 400));
    cluster.create(&nodes(NODES).and(queues));
    let watch = PodWatch::start(cluster);
    let mut tutti = Tutti::spawn(cluster.sandbox(), program(), cluster.kubeconfig(), &json!({})).unwrap();
    tutti.wait_until_ready();
    let alone = start_gangs(cluster, &watch, "alone");
    let before = peak_mebibytes(tutti.id());

    // No two are alike, so none shares another's answer. Every other one has a rule, so that it can't just be counted.
    let wide = |index: usize| {
        let name = format!("wide-{index}");
        let containers = json!([{"name": "main", "image": "task", "resources": {"requests": {"cpu": format!("{}m", 1000 + index)}}}]);
        let spread = json!({
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"job-name": name}},
        });
        let rules = &[spread][..index % 2];
        queued_job(&name, PARALLELISM, "wide")
            .pod_spec(json!({"containers": containers, "topologySpreadConstraints": rules}))
    };
    let beside = thread::scope(|scope| {
        scope.spawn(|| cluster.create(&(0..JOBS).map(wide).collect()));
        start_gangs(cluster, &watch, "beside")
    });
    let peak = peak_mebibytes(tutti.id());
    println!("| Wide Jobs | Median start | Slowest of {GANGS} | Peak memory |\n|---|---|---|---|");
    for (jobs, [median, slowest], memory) in [(0, alone, before), (JOBS, beside, peak)] {
        println!("| {jobs} | {median:.1?} | {slowest:.1?} | {memory:.0} MiB |");
    }
    beside[1].saturating_sub(alone[0]) < MOST_DELAY && peak < MOST_MEBIBYTES
}
