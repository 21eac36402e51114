//! How many GPUs get used when Alibaba's pods are packed onto its nodes until no more fit.

use std::collections::HashMap;
use std::path::Path;

use fastrand::Rng;

use crate::bench::{Bench, Size, fits, take};

const SHUFFLES: u64 = 10;

pub fn read(folder: &Path, file: &str, gpus: &str, wanted: impl Fn(&HashMap<String, String>) -> bool) -> Vec<Size> {
    let mut reader = csv::Reader::from_path(folder.join(file)).unwrap_or_else(|error| panic!("{file}: {error}"));
    let rows = reader.deserialize::<HashMap<String, String>>().map(|row| row.expect("a row of the trace"));
    rows.filter(wanted)
        .map(|row| [gpus, "cpu_milli", "memory_mib"].map(|column| row[column].parse().expect("a number")))
        .collect()
}

/// The GPUs that are allocated when each pod goes to the node with the least key.
fn peer<K: Ord>(nodes: &[Size], pods: &[Size], key: impl Fn(Size, Size) -> K) -> i64 {
    let mut rooms = nodes.to_vec();
    let mut place = |pod: Size| {
        let room = rooms.iter_mut().filter(|room| fits(pod, **room)).min_by_key(|room| key(**room, pod));
        room.map(|room| take(room, pod)).is_some()
    };
    pods.iter().filter(|&&pod| place(pod)).map(|pod| pod[0]).sum()
}

pub fn run(folder: &Path) -> bool {
    let nodes = read(folder, "openb_node_list_gpu_node.csv", "gpu", |_| true);
    let trace = read(folder, "openb_pod_list_default.csv", "num_gpu", |pod| {
        pod["num_gpu"] == "0" || pod["gpu_milli"] == "1000"
    });
    let largest: Vec<i64> = (0..3).map(|at| nodes.iter().map(|node| node[at]).max().unwrap_or(1)).collect();
    let total: i64 = nodes.iter().map(|node| node[0]).sum();
    println!(
        "| GPUs allocated, of {total} | First fit | Best fit by GPUs | Best fit by all resources | Tutti |\n|---|---|---|---|---|"
    );
    let contest = |pods: &[Size]| {
        let mut bench = Bench::new(&nodes);
        [
            peer(&nodes, pods, |_, _| ()),
            peer(&nodes, pods, |room, _| room),
            peer(&nodes, pods, |room, pod| (0..3).map(|at| ((room[at] - pod[at]) << 20) / largest[at]).sum::<i64>()),
            pods.iter().filter(|&&pod| bench.place_sizes(&[pod]).is_some()).map(|pod| pod[0]).sum(),
        ]
    };
    let repeated = |times: usize| trace.repeat(times);
    let shuffled = (0..SHUFFLES).map(|seed| {
        let mut pods = repeated(3);
        Rng::with_seed(seed).shuffle(&mut pods);
        contest(&pods)
    });
    let rows = [
        ("The trace once".to_owned(), vec![contest(&trace)]),
        ("Three times over, which fills the cluster".to_owned(), vec![contest(&repeated(3))]),
        (format!("The same shuffled, mean of {SHUFFLES}"), shuffled.collect()),
    ];
    let mut passed = true;
    for (name, results) in rows {
        let means: Vec<String> = (0..4)
            .map(|at| (results.iter().map(|result| result[at]).sum::<i64>() / results.len() as i64).to_string())
            .collect();
        println!("| {name} | {} |", means.join(" | "));
        passed &= results.iter().all(|result| result.iter().all(|&peer| peer <= result[3]));
    }
    println!();
    passed
}
