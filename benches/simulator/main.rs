//! `tutti-sim run` on long traces and 10,000 nodes, beside a bare event loop. Run it with
//! `cargo bench --bench simulator`, or name one load: `-- 97%`. `-- turns` times turns by past usage instead.

mod peer;
mod trace;
mod turns;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use wait4::Wait4;

use self::trace::{GPUS_PER_NODE, NODES};

const SEED: u64 = 1;
const LOADS: [u32; 2] = [70, 97];
const JOBS: [usize; 2] = [100_000, 1_000_000];

struct Cost {
    wall: f64,
    cpu: f64,
    mebibytes: u64,
    mean_wait: f64,
}

fn tutti(trace: &Path, jobs: usize, flags: &[&str]) -> std::io::Result<Cost> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tutti-sim"));
    command.arg("run").arg(trace).args(flags).args(["-o", "json"]);
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let (mut output, mut first) = (BufReader::new(child.stdout.take().expect("it is piped")), String::new());
    output.read_line(&mut first)?;
    std::io::copy(&mut output, &mut std::io::sink())?;
    let usage = child.wait4()?.rusage;
    let wall = began.elapsed().as_secs_f64();
    let results: Value = serde_json::from_str(&format!("{}}}", first.trim_end().trim_end_matches(',')))?;
    assert_eq!(results["summary"]["finished"], jobs);
    let mean_wait = results["summary"]["meanWait"].as_f64().expect("jobs have started");
    Ok(Cost { wall, cpu: (usage.utime + usage.stime).as_secs_f64(), mebibytes: usage.maxrss >> 20, mean_wait })
}

fn main() -> std::io::Result<()> {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if names == ["turns"] {
        return turns::run();
    }
    let nodes = format!("{NODES}x{GPUS_PER_NODE}");
    let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
    println!("| Load | Jobs | Time | CPU time | Memory | Mean wait | Bare loop: time | Mean wait |");
    println!("|---|---|---|---|---|---|---|---|");
    for load in LOADS.into_iter().filter(|load| names.is_empty() || names.contains(&format!("{load}%"))) {
        for count in JOBS {
            let jobs = || trace::jobs(SEED, f64::from(load) / 100.0).take(count);
            trace::write(file.path(), jobs(), None)?;
            let Cost { wall, cpu, mebibytes, mean_wait } = tutti(file.path(), count, &["--nodes", &nodes])?;
            let began = Instant::now();
            let (peer_wait, peer_time) = (peer::mean_wait(jobs()), began.elapsed().as_secs_f64());
            println!(
                "| {load}% | {count} | {wall:.1} s | {cpu:.1} s | {mebibytes} MiB | {:.0} min | {peer_time:.1} s | {:.0} min |",
                mean_wait / 60.0,
                peer_wait / 60.0
            );
        }
    }
    Ok(())
}
