//! A trace from a seed, with about the mix of sizes of a training cluster.

use std::f64::consts::TAU;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;

pub const NODES: u32 = 10_000;
pub const GPUS_PER_NODE: u32 = 8;
/// GPUs, and how many of 100 jobs ask for so many.
const SIZES: [(u32, u32); 7] = [(1, 50), (2, 12), (4, 12), (8, 16), (16, 6), (32, 3), (64, 1)];
/// Durations are spread evenly between these on a logarithmic scale.
const SHORTEST: f64 = 600.0;
const LONGEST: f64 = 16.0 * 3600.0;
/// Submissions rise and fall by this share over a day.
const DAILY_SWING: f64 = 0.4;

/// Times are in seconds.
pub struct Job {
    pub submitted: u64,
    pub duration: u64,
    pub gpus: u32,
}

/// On average, the jobs ask for `load` times what the cluster has.
pub fn jobs(seed: u64, load: f64) -> impl Iterator<Item = Job> {
    let sizes: Vec<u32> = SIZES.iter().flat_map(|&(gpus, share)| (0..share).map(move |_| gpus)).collect();
    let mean_gpus = f64::from(sizes.iter().sum::<u32>()) / sizes.len() as f64;
    let mean_duration = (LONGEST - SHORTEST) / (LONGEST / SHORTEST).ln();
    let per_second = load * f64::from(NODES * GPUS_PER_NODE) / (mean_gpus * mean_duration);
    let (mut random, mut now) = (Rng::with_seed(seed), 0.0_f64);
    std::iter::repeat_with(move || {
        now -= (1.0 - random.f64()).ln() / (per_second * (1.0 + DAILY_SWING * (now / 86_400.0 * TAU).sin()));
        let duration = SHORTEST * (LONGEST / SHORTEST).powf(random.f64());
        Job { submitted: now as u64, duration: duration as u64, gpus: sizes[random.usize(..sizes.len())] }
    })
}

/// If there are users, they submit in rotation.
pub fn write(path: &Path, jobs: impl Iterator<Item = Job>, users: Option<usize>) -> std::io::Result<()> {
    let mut file = BufWriter::new(std::fs::File::create(path)?);
    writeln!(file, "job_id,submission_time,duration,num_gpu{}", users.map_or("", |_| ",user"))?;
    for (number, Job { submitted, duration, gpus }) in jobs.enumerate() {
        let user = users.map(|users| format!(",u{}", number % users)).unwrap_or_default();
        writeln!(file, "job-{number},{submitted},{duration},{gpus}{user}")?;
    }
    file.flush()
}
