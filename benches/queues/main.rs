//! How long the scheduler takes to decide after one gang finishes, with few queues and with many, beside a pass over
//! all waiting gangs. Run it with `cargo bench --bench queues`, or name some setups: `-- weights`.
//! `-- census` measures the metrics instead, and `-- forecast` the estimates.

mod census;
mod cluster;
mod forecast;
mod setups;

use std::time::{Duration, Instant};

use self::cluster::{Cluster, draw_size};
use self::setups::{GPUS_PER_QUEUE, SETUPS, SLOWEST, Setup};

const WAITING_PER_QUEUE: usize = 50;
const WARM_UP: usize = 100;
const FINISHES: usize = 500;
/// A slow setup gets through fewer finishes.
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// The median and the 99th percentile, in microseconds.
fn summary(mut times: Vec<Duration>) -> [f64; 2] {
    times.sort();
    [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e6)
}

fn tutti(setup: &Setup, queues: usize) -> [f64; 2] {
    let mut cluster = Cluster::new(setup, queues, queues * WAITING_PER_QUEUE);
    let began = Instant::now();
    let finishes = (0..WARM_UP + FINISHES).take_while(|_| began.elapsed() < TIME_LIMIT);
    let mut times: Vec<Duration> = finishes.map(|_| cluster.finish_one()).collect();
    times.drain(..times.len() * WARM_UP / (WARM_UP + FINISHES));
    assert!(cluster.gpus_in_use() * 10 >= queues * GPUS_PER_QUEUE * 8, "{}: the cluster is left idle", setup.name);
    summary(times)
}

/// The least that a scheduler which works in cycles does: it looks at each waiting gang's quota once.
fn one_pass(queues: usize) -> [f64; 2] {
    let mut random = fastrand::Rng::with_seed(1);
    let gang = |index| {
        let (pods, gpus) = draw_size(&mut random);
        (index % queues, pods * gpus, random.u32(..))
    };
    let (waiting, mut left): (Vec<_>, _) = ((0..queues * WAITING_PER_QUEUE).map(gang).collect(), vec![0; queues]);
    let time = |finish: usize| {
        left[finish % queues] = 8;
        let began = Instant::now();
        std::hint::black_box(waiting.iter().filter(|(queue, gpus, _)| *gpus <= left[*queue]).min_by_key(|gang| gang.2));
        left[finish % queues] = 0;
        began.elapsed()
    };
    summary((0..FINISHES).map(time).collect())
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if names == ["census"] {
        return census::run();
    }
    if names == ["forecast"] {
        return forecast::run();
    }
    println!("| µs to decide after one finish: median (99th percentile) | 100 queues | 1,000 queues | Ratio |");
    println!("|---|---|---|---|");
    let row = |name: &str, [small, large]: [[f64; 2]; 2]| {
        let cell = |[median, tail]: [f64; 2]| format!("{median:.0} ({tail:.0})");
        println!("| {name} | {} | {} | {:.1} |", cell(small), cell(large), large[0] / small[0]);
    };
    let is_wanted = |setup: &&Setup| match names.as_slice() {
        [] => setup.name != SLOWEST,
        names => names.iter().any(|name| setup.name.contains(name)),
    };
    row("A bare pass over the waiting gangs' quota", [100, 1_000].map(one_pass));
    for setup in SETUPS.iter().filter(is_wanted) {
        row(setup.name, [100, 1_000].map(|queues| tutti(setup, queues)));
    }
}
