//! How long the scheduler takes to decide after one gang finishes, with few queues and with many, beside a pass over
//! all waiting gangs. Run it with `cargo bench --bench queues`, or name some setups: `-- weights`.
//! `-- census` measures the metrics instead, and `-- forecast` the estimates.

mod census;
mod cluster;
mod forecast;
mod setups;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use divan::{Bencher, Divan};

use self::cluster::{Cluster, draw_size};
use self::setups::{GPUS_PER_QUEUE, SETUPS, SLOWEST, Setup};

const WAITING_PER_QUEUE: usize = 50;
const WARM_UP: usize = 100;
const FINISHES: u32 = 500;
/// A slow setup gets through fewer finishes.
const WARM_UP_LIMIT: Duration = Duration::from_millis(2_500);
const TIME_LIMIT: Duration = Duration::from_millis(12_500);

#[divan::bench(consts = [100, 1_000], args = SETUPS)]
fn finish<const QUEUES: usize>(bencher: Bencher, setup: &Setup) {
    let mut cluster = Cluster::new(setup, QUEUES, QUEUES * WAITING_PER_QUEUE);
    let began = Instant::now();
    (0..WARM_UP).take_while(|_| began.elapsed() < WARM_UP_LIMIT).for_each(|_| cluster.finish_one());

    // Only the decisions are timed. They are carried out while the next sample is prepared.
    let state = RefCell::new((cluster, Vec::new()));
    let mut successor = Vec::new();
    let next_end = || {
        let (cluster, actions) = &mut *state.borrow_mut();
        cluster.follow_up(std::mem::take(actions), std::mem::take(&mut successor));
        let end;
        [end, successor] = cluster.next_finish();
        end
    };
    bencher.with_inputs(next_end).bench_local_values(|end| {
        let (cluster, actions) = &mut *state.borrow_mut();
        *actions = cluster.decide(end);
    });
    let (mut cluster, actions) = state.into_inner();
    cluster.follow_up(actions, successor);
    assert!(cluster.gpus_in_use() * 10 >= QUEUES * GPUS_PER_QUEUE * 8, "{setup}: the cluster is left idle");
}

/// It takes minutes, so only `-- --ignored` runs it.
#[divan::bench(consts = [100, 1_000], ignore)]
fn finish_in_one_cohort_with_fair_preemption<const QUEUES: usize>(bencher: Bencher) {
    finish::<QUEUES>(bencher, &SLOWEST);
}

/// The least that a scheduler which works in cycles does: it looks at each waiting gang's quota once.
#[divan::bench(args = [100, 1_000])]
fn bare_pass(bencher: Bencher, queues: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let gang = |index| {
        let (pods, gpus) = draw_size(&mut random);
        (index % queues, pods * gpus, random.u32(..))
    };
    let waiting: Vec<_> = (0..queues * WAITING_PER_QUEUE).map(gang).collect();
    let quota_left = || {
        let mut left = vec![0; queues];
        left[random.usize(..queues)] = 8;
        left
    };
    bencher.with_inputs(quota_left).bench_local_refs(|left| {
        waiting.iter().filter(|(queue, gpus, _)| *gpus <= left[*queue]).min_by_key(|gang| gang.2)
    });
}

fn main() {
    match std::env::args().skip(1).find(|argument| argument != "--bench").as_deref() {
        Some("census") => census::run(),
        Some("forecast") => forecast::run(),
        _ => Divan::default().sample_count(FINISHES).sample_size(1).max_time(TIME_LIMIT).config_with_args().main(),
    }
}
