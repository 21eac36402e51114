//! Seeded histories of a small, busy cluster in which everything goes wrong, on a virtual clock.
//!
//! - `plot` draws the cluster and its gangs, and `manifests` writes them down.
//! - `history` plays an `agenda`. `users` and `controllers` change the cluster, and `replica` is the scheduler.
//! - `watches` and `requests` lie between it and the API server, and `storms` make them fail.
//! - `oracle` checks the promises. It knows the API server's objects and what `step` gives out, and nothing inside.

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

use std::collections::BTreeMap;
use std::mem::take;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::thread;

use self::history::History;
use self::plot::Theme;
use self::tally::{Count, Tally};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUICK_SET: u64 = 100;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().expect("a whole number"))
}

/// So that the quick set has the rare themes too.
fn theme_of(seed: u64) -> Theme {
    match seed % 20 {
        0 | 10 => Theme::Stream,
        1 => Theme::Crowd,
        2 | 12 => Theme::TwoHeroes,
        3 | 13 => Theme::UnseenCrash,
        4 | 14 => Theme::Capped,
        5 | 15 => Theme::SlowController,
        _ => Theme::Mixed,
    }
}

/// What shows that a history has had what its theme is for.
fn mark_of(theme: Theme) -> Count {
    match theme {
        Theme::Mixed => Count::Binds,
        Theme::Stream => Count::LargeGangsStarted,
        Theme::Crowd => Count::CrowdsJudgedInFull,
        Theme::TwoHeroes => Count::SecondHeroes,
        Theme::UnseenCrash => Count::UnseenHeroCrashes,
        Theme::Capped => Count::WaitsForResourceQuota,
        Theme::SlowController => Count::PodsEvictedPastTheirController,
    }
}

/// `TUTTI_HISTORIES` sets how many there are. `TUTTI_SEED` sets the first, which by itself is played with a journal.
#[test]
fn every_promise_is_kept_through_faults() {
    let (first, count) = (setting("TUTTI_SEED"), setting("TUTTI_HISTORIES"));
    let is_replay = first.is_some() && count.is_none();
    let (first, count) = (first.unwrap_or(0), count.unwrap_or(if is_replay { 1 } else { QUICK_SET }));
    assert!(count > 0, "TUTTI_HISTORIES must be at least 1");
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    let mut on_theme: BTreeMap<Theme, Vec<bool>> = BTreeMap::new();
    let (seeds, (sender, results)) = (Mutex::new(first..first + count), channel());
    let next_seed = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, thread::available_parallelism().map_or(1, usize::from)) {
            scope.spawn(move || {
                for seed in std::iter::from_fn(next_seed) {
                    let result =
                        catch_unwind(|| take(&mut History::new(seed, theme_of(seed), is_replay).play().oracle.tally));
                    sender.send((seed, result.ok())).unwrap();
                }
            });
        }
        for (seed, result) in results {
            let Some(own) = result else {
                eprintln!("replay it with TUTTI_SEED={seed}");
                failed.push(seed);
                continue;
            };
            tally.add(&own);
            on_theme.entry(theme_of(seed)).or_default().push(own.of(mark_of(theme_of(seed))) > 0);
        }
    });
    println!("{count} histories:\n{tally}");
    assert!(failed.is_empty(), "{} seeds fail: {failed:?}", failed.len());
    if count < QUICK_SET {
        return;
    }
    for what in Count::ALL {
        assert!(tally.of(what) > 0, "no history had any {what:?}");
    }
    for (theme, histories) in on_theme {
        let kept = histories.iter().filter(|&&has_kept| has_kept).count();
        assert!(2 * kept >= histories.len(), "only {kept} of {} histories are a {theme:?}", histories.len());
    }
}

/// Each found a fault, in a race that takes many coincidences.
#[test]
fn the_histories_that_once_broke_a_promise_keep_it() {
    for seed in [
        132, 5516, 20222, 26094, 35059, 35556, 36446, 52557, 58342, 58383, 58651, 59352, 62172, 63122, 82802, 87142,
        92282, 93315,
    ] {
        History::new(seed, theme_of(seed), true).play();
    }
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    for seed in 2..5 {
        let [first, second] = [(); 2].map(|()| History::new(seed, theme_of(seed), true).play().journal.take());
        assert!(first.as_ref().is_some_and(|journal| !journal.is_empty()));
        assert!(first == second, "seed {seed} went two ways");
    }
}
