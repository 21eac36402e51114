//! The engine and `step` at full scale, on one thread. Run all with `cargo bench --bench engine`, or name some:
//! `-- uniform`. `-- memory 20` measures peak memory instead, with gangs of that size.

#[path = "../placement/bench.rs"]
mod bench;
mod placing;
mod stepping;

use std::sync::atomic::Ordering;

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    // The peak is that of the process, so nothing else may run in it.
    if arguments.next().is_some_and(|argument| argument == "memory") {
        let gang_size = arguments.next().map_or(20, |size| size.parse().expect("the size of a gang"));
        println!("Peak memory with gangs of {gang_size}: {:.0} MiB", stepping::memory(gang_size));
    } else {
        // Each iteration changes the cluster, and the next is prepared from what it left.
        divan::Divan::default().sample_size(1).config_with_args().main();
    }
    let slowest = stepping::SLOWEST_STEP.load(Ordering::Relaxed);
    if slowest > 0 {
        println!("The slowest step of all these: {:.1} ms", slowest as f64 / 1e3);
    }
}
