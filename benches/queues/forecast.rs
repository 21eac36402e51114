//! How long status keeps the loop from deciding, with 5,000 nodes and gangs that declare their runtimes.

use std::time::{Duration, Instant};

use tutti::engine::Forecast;
use tutti::model::Time;
use tutti::scheduler::{Outcome, Output};
use tutti::status::Reporter;

use crate::cluster::Cluster;
use crate::setups::{GPUS_PER_QUEUE, SETUPS};
use tutti::engine::bulk_of;
use tutti::scheduler::forecast_starts;

const QUEUES: usize = 5_000 * 8 / GPUS_PER_QUEUE;
/// Each makes the forecast outdated.
const FINISHES: usize = 5;
const AFTER_EACH: Duration = Duration::from_secs(60);

pub fn run() {
    println!("| Nodes, seats and waiting pods | One forecast | Longest `start_writes` | Calls |");
    println!("|---|---|---|---|");
    let mut cluster = Cluster::with_runtimes(&SETUPS[0], QUEUES, 10_000);
    for first in (0..QUEUES).step_by(50).cycle() {
        if bulk_of(cluster.scheduler.engine()) + 500 > Forecast::MAX_BULK {
            break;
        }
        cluster.submit_to_each(first..first + 50);
    }
    assert!(measure(cluster).steps > 0, "just under the limit, the cluster is played forward");
    measure(Cluster::with_runtimes(&SETUPS[0], QUEUES, 100_000));
}

fn measure(mut cluster: Cluster<'_>) -> Forecast {
    let (mut reporter, mut now, mut calls) = (Reporter::new(false), Time(0), Vec::new());
    let changed = cluster.scheduler.cache().gangs().map(|(id, _)| id).collect();
    reporter.note(now, &Output { changed, ..Output::default() }, cluster.scheduler.cache());
    for _ in 0..FINISHES {
        cluster.finish_one();
        let end = now + AFTER_EACH;
        while now < end {
            let (mut receipts, began) = (Vec::new(), Instant::now());
            let next = reporter.start_writes(now, &mut cluster.scheduler, 0, |receipt, _| receipts.push(receipt));
            calls.push(began.elapsed());
            let soon = now + Duration::from_millis(1);
            now = if receipts.is_empty() { next.unwrap_or(end).clamp(soon, end) } else { soon };
            receipts.into_iter().for_each(|receipt| reporter.done(now, receipt, &Outcome::Done));
        }
    }
    let began = Instant::now();
    let forecast = forecast_starts(&cluster.scheduler);
    let (alone, longest) = (began.elapsed(), calls.iter().max().copied().unwrap_or_default());
    println!("| {} | {alone:.1?} | {longest:.1?} | {} |", bulk_of(cluster.scheduler.engine()), calls.len());
    forecast
}
