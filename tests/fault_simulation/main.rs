//! Seeded histories of a small, busy cluster in which everything goes wrong, on a virtual clock.
//!
//! - `plot` draws the cluster and its gangs, and `manifests` writes them down.
//! - `history` plays an `agenda`. `users` and `controllers` change the cluster, and `replica` is the scheduler.
//! - `watches` and `requests` lie between it and the API server, and `storms` make them fail.
//! - `oracle` checks the six promises. It knows the API server's objects and what `step` gives out, and nothing inside.

#[expect(dead_code, reason = "the stories use more of the model")]
#[path = "../scenarios/api_server/mod.rs"]
mod api_server;
#[expect(dead_code, reason = "the stories use more of the model")]
#[path = "../scenarios/job_controller/mod.rs"]
mod job_controller;
#[expect(dead_code, reason = "the stories use more of the model")]
#[path = "../scenarios/set_controller.rs"]
mod set_controller;

mod agenda;
mod controllers;
mod history;
mod manifests;
mod oracle;
mod plot;
mod replica;
mod requests;
mod storms;
mod tally;
mod users;
mod watches;

use std::panic::catch_unwind;

use self::history::History;
use self::tally::{Count, Tally};

const QUICK_SET: u64 = 100;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().expect("a whole number"))
}

/// `TUTTI_HISTORIES` sets how many there are. `TUTTI_SEED` sets the first, which by itself is played with a journal.
#[test]
fn every_promise_is_kept_through_faults() {
    let (first, count) = (setting("TUTTI_SEED"), setting("TUTTI_HISTORIES"));
    let is_replay = first.is_some() && count.is_none();
    let (first, count) = (first.unwrap_or(0), count.unwrap_or(if is_replay { 1 } else { QUICK_SET }));
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in first..first + count {
        match catch_unwind(|| History::new(seed, is_replay).play()) {
            Ok(history) => tally.add(&history.oracle.tally),
            Err(_) => {
                eprintln!("replay it with TUTTI_SEED={seed}");
                failed.push(seed);
            }
        }
    }
    println!("{count} histories:\n{tally}");
    assert!(failed.is_empty(), "{} seeds fail: {failed:?}", failed.len());
    for what in Count::ALL.into_iter().filter(|_| count >= QUICK_SET) {
        assert!(tally.of(what) > 0, "no history had any {what:?}");
    }
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    for seed in 0..3 {
        let [first, second] = [(); 2].map(|()| History::new(seed, true).play().journal.take());
        assert!(first == second, "seed {seed} went two ways");
    }
}

/// The quick set has nothing like these: two heroes of one policy, or a hero that crashes while no scheduler runs.
#[test]
fn rare_histories_of_heroes_keep_the_promises() {
    for seed in [3268, 13120, 13426, 13812, 24857, 26815, 30361, 43457, 45555, 61642, 72140] {
        assert!(catch_unwind(|| History::new(seed, false).play()).is_ok(), "replay it with TUTTI_SEED={seed}");
    }
}
