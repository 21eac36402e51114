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
use std::panic::catch_unwind;

use self::history::History;
use self::plot::Theme;
use self::tally::{Count, Tally};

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
    for seed in first..first + count {
        let theme = theme_of(seed);
        match catch_unwind(|| History::new(seed, theme, is_replay).play()) {
            Ok(history) => {
                tally.add(&history.oracle.tally);
                on_theme.entry(theme).or_default().push(history.oracle.tally.of(mark_of(theme)) > 0);
            }
            Err(_) => {
                eprintln!("replay it with TUTTI_SEED={seed}");
                failed.push(seed);
            }
        }
    }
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

#[test]
fn a_seed_gives_the_same_history_each_time() {
    for seed in 2..5 {
        let [first, second] = [(); 2].map(|()| History::new(seed, theme_of(seed), true).play().journal.take());
        assert!(first.as_ref().is_some_and(|journal| !journal.is_empty()));
        assert!(first == second, "seed {seed} went two ways");
    }
}
