//! What the metrics cost the loop, with 5,000 nodes and 100,000 waiting gangs.

use std::time::{Duration, Instant};

use tutti::metrics::{Metrics, Recorder};
use tutti::model::Time;

use crate::cluster::Cluster;
use crate::setups::{GPUS_PER_QUEUE, SETUPS};

const QUEUES: usize = 5_000 * 8 / GPUS_PER_QUEUE;
const WAITING: usize = 100_000;

pub fn run() {
    let mut cluster = Cluster::new(&SETUPS[0], QUEUES, WAITING);
    cluster.finish_one();
    let metrics = Metrics::default();
    let (mut recorder, mut slices) = (Recorder::new(metrics.clone()), Vec::new());
    let (mut now, mut next) = (Time(0), Some(Time(0)));
    while let Some(due) = next {
        let began = Instant::now();
        (now, next) = (due, recorder.advance(due, &mut cluster.scheduler));
        slices.push(began.elapsed());
    }
    let began = Instant::now();
    let page = metrics.page();
    let writing = began.elapsed();
    let counts = page.lines().filter(|line| line.starts_with("tutti_waiting_gangs{"));
    let counted: f64 = counts.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum();
    assert!(counted >= WAITING as f64 * 0.99, "only {counted} gangs were counted");

    let (work, series) = (slices.iter().sum::<Duration>(), page.lines().filter(|line| !line.starts_with('#')).count());
    slices.sort();
    let (median, longest) = (slices[slices.len() / 2], slices[slices.len() - 1]);
    println!(
        "A census: {work:.1?} of work over {:.1?}, in slices of {median:.1?}; the longest took {longest:.1?}.",
        now.since(Time(0))
    );
    println!("A page: {series} series and {} KiB, written in {writing:.1?} on another thread.", page.len() >> 10);
}
