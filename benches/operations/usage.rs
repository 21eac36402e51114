//! `tutti usage` on a record of a million runs, beside SQLite's own sum of the same rows.

use std::time::{Duration, Instant};

use rusqlite::Connection;
use tutti::config::Config;
use tutti::record::Recorder;

use crate::{median, program};

const RUNS: u32 = 1_000_000;
const TARGET: Duration = Duration::from_secs(2);

/// A year of workloads with one run each, which is the most that a million runs can have. One in 20 is evicted.
const FILL: &str = "
    INSERT INTO record VALUES ('cluster', 1767225600000, 1798761600000);
    CREATE TEMP TABLE jobs AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $RUNS)
      SELECT i, 1767225600000 + i * 31000 AS t, i * 7919 % 600000 AS wait, 60000 + i * 104729 % 14400000 AS ran,
        'queue-' || (i % 50) AS queue, printf('%08x-0000-4000-8000-%012x', i * 2654435761 % 4294967296, i) AS uid FROM n;
    INSERT INTO workloads SELECT i, uid, 'Job', 'team-' || (i % 200), 'train-' || i, 'user-' || (i % 1000), queue, t,
      t + wait, t + wait + ran, 0, 8, 1, 1, 0, queue, NULL, 0, '{\"cpu\":\"8\",\"memory\":\"64Gi\",\"nvidia.com/gpu\":\"8\"}' FROM jobs;
    INSERT INTO runs SELECT i, i, queue, 'flavor-' || (i % 3), 8, t + wait, t + wait + ran, iif(i % 20, NULL, t + wait),
      iif(i % 20, 'Succeeded', 'Evicted'), 1, 'node-' || (i % 5000), 'train-' || i || '-x7k2p', uid FROM jobs;
    INSERT INTO evictions SELECT i, t + wait + ran, 'Preempted' FROM jobs WHERE i % 20 = 0;";
const SUM: &str = "SELECT sum(hours) FROM
    (SELECT sum(r.gpus * (r.ended - r.started)) / 3.6e6 AS hours FROM runs r JOIN workloads w ON w.id = r.workload GROUP BY w.user, r.flavor)";

/// Says whether it is right, and within the target.
pub fn run(repeats: u32) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cluster.db");
    drop(Recorder::open(&path, Config::default()).unwrap());
    let db = Connection::open(&path).unwrap();
    db.execute_batch(&FILL.replace("$RUNS", &RUNS.to_string())).unwrap();

    let (mut ours, mut theirs, mut is_right) = (Vec::new(), Vec::new(), true);
    for _ in 0..repeats {
        let began = Instant::now();
        let output = program().args(["usage", "--by", "user", "-o", "json"]).arg(&path).output().unwrap();
        ours.push(began.elapsed());
        let began = Instant::now();
        let expected: f64 = db.query_row(SUM, [], |row| row.get(0)).unwrap();
        theirs.push(began.elapsed());
        let usage: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        is_right &= (usage["total"]["gpuHours"].as_f64().unwrap() / expected - 1.0).abs() < 1e-9;
    }
    let (ours, size) = (median(ours), path.metadata().unwrap().len() >> 20);
    println!("| Runs | File | `tutti usage --by user` | SQLite, GPU-hours alone |\n|---|---|---|---|");
    println!("| {RUNS} | {size} MiB | {ours:.2?} | {:.2?} |\n", median(theirs));
    is_right && ours <= TARGET
}
