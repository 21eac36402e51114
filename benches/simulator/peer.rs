//! The simulator that one would write in an afternoon: first come, first served, each pod on the first node that fits.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::trace::{GPUS_PER_NODE, Job, NODES};

/// Gives the mean wait in seconds. Sizes must be whole nodes, or fit on one.
pub fn mean_wait(jobs: impl Iterator<Item = Job>) -> f64 {
    let mut free = vec![GPUS_PER_NODE; NODES as usize];
    let mut ends = BinaryHeap::<Reverse<(u64, usize, u32)>>::new();
    let (mut now, mut waited, mut count) = (0, 0, 0);
    for Job { submitted, duration, gpus } in jobs {
        let (pods, size) = (gpus.div_ceil(GPUS_PER_NODE) as usize, gpus.min(GPUS_PER_NODE));
        now = now.max(submitted);
        let nodes = loop {
            while let Some(&Reverse((_, node, size))) = ends.peek().filter(|Reverse((end, ..))| *end <= now) {
                free[node] += size;
                ends.pop();
            }
            let nodes: Vec<_> = (0..free.len()).filter(|&node| free[node] >= size).take(pods).collect();
            match ends.peek() {
                Some(Reverse((end, ..))) if nodes.len() < pods => now = *end,
                _ => break nodes,
            }
        };
        for node in nodes {
            free[node] -= size;
            ends.push(Reverse((now + duration, node, size)));
        }
        (waited, count) = (waited + now - submitted, count + 1);
    }
    waited as f64 / f64::from(count)
}
