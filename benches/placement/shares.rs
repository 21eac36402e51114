//! How much of the GPUs gets used when all of Alibaba's pods, with their real fractions, are packed until no more fit.

use std::path::Path;

use fastrand::Rng;

use crate::alibaba::read;
use crate::bench::{Bench, Size, fits, take};

const SHUFFLES: u64 = 3;

/// What is free on a node, with the thousandths that are free of each GPU.
struct Room {
    all: Size,
    gpus: Vec<i64>,
}

impl Room {
    /// The fullest GPUs that have room for the pod.
    fn gpus_for(&self, [share, ..]: Size) -> Option<impl Iterator<Item = usize> + use<>> {
        let count = (share as usize).div_ceil(1000);
        let first = self.gpus.partition_point(|free| *free < share.min(1000));
        (first + count <= self.gpus.len()).then_some(first..first + count)
    }
}

/// The thousandths that are allocated when each pod goes to the node with the least key. That also gets what is free
/// of the GPU that the pod would get.
fn peer<K: Ord>(nodes: &[Size], pods: &[Size], key: impl Fn(Size, i64, Size) -> K) -> i64 {
    let room =
        |&[gpus, millicores, mib]: &Size| Room { all: [1000 * gpus, millicores, mib], gpus: vec![1000; gpus as usize] };
    let mut rooms: Vec<Room> = nodes.iter().map(room).collect();
    let mut place = |pod: Size| {
        let fitting = rooms.iter_mut().filter(|room| fits(pod, room.all)).filter_map(|room| {
            let gpu = room.gpus_for(pod)?.next().map_or(0, |gpu| room.gpus[gpu]);
            Some((key(room.all, gpu, pod), room))
        });
        let (_, room) = fitting.min_by(|a, b| a.0.cmp(&b.0))?;
        room.gpus_for(pod)?.for_each(|gpu| room.gpus[gpu] -= pod[0].min(1000));
        room.gpus.sort_unstable();
        take(&mut room.all, pod);
        Some(pod[0])
    };
    pods.iter().filter_map(|&pod| place(pod)).sum()
}

pub fn run(folder: &Path) -> bool {
    let nodes = read(folder, "openb_node_list_gpu_node.csv", "gpu", |_| true);
    let [counts, shares] =
        ["num_gpu", "gpu_milli"].map(|gpus| read(folder, "openb_pod_list_default.csv", gpus, |_| true));
    let trace: Vec<Size> =
        counts.iter().zip(shares).map(|(count, [share, cpu, memory])| [count[0] * share, cpu, memory]).collect();
    let mut largest: Size = std::array::from_fn(|at| nodes.iter().map(|node| node[at]).max().unwrap_or(1));
    largest[0] *= 1000;
    let total: i64 = nodes.iter().map(|node| node[0]).sum();
    println!(
        "| With fractions, of {total} | Best fit by GPU | Best fit by node's GPUs | Best fit by all resources | Tutti |\n|---|---|---|---|---|"
    );
    let contest = |pods: &[Size]| {
        let (mut bench, shapes) = Bench::with_devices(&nodes, &trace, true);
        let is_placed =
            |pod: &&Size| bench.place([shapes[*pod].clone()], Default::default(), Default::default()).is_some();
        [
            peer(&nodes, pods, |room, gpu, _| (gpu, room)),
            peer(&nodes, pods, |room, _, _| room),
            peer(&nodes, pods, |room, _, pod| (0..3).map(|at| ((room[at] - pod[at]) << 20) / largest[at]).sum::<i64>()),
            pods.iter().filter(is_placed).map(|pod| pod[0]).sum(),
        ]
    };
    let shuffled = (0..SHUFFLES).map(|seed| {
        let mut pods = trace.repeat(2);
        Rng::with_seed(seed).shuffle(&mut pods);
        contest(&pods)
    });
    let rows = [
        ("The trace once".to_owned(), vec![contest(&trace)]),
        ("Twice over, which fills the cluster".to_owned(), vec![contest(&trace.repeat(2))]),
        (format!("The same shuffled, mean of {SHUFFLES}"), shuffled.collect()),
    ];
    let mut passed = true;
    for (name, results) in rows {
        let mean =
            |at: usize| results.iter().map(|result| result[at] as f64).sum::<f64>() / 1000.0 / results.len() as f64;
        println!("| {name} | {} |", [0, 1, 2, 3].map(|at| format!("{:.0}", mean(at))).join(" | "));
        passed &= results.iter().all(|result| result[..3].iter().all(|&peer| peer < result[3]));
    }
    println!();
    passed
}
