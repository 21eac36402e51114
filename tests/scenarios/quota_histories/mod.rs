//! Queues and preemption in seeded random histories, against a slow and obvious oracle.
//!
//! - `spec`, `draw` and `manifests` make up a cluster, and `history` plays `changes` on it.
//! - `ledger`, `cluster`, `holds`, `delays`, `turns`, `policy` and `plans` are the oracle. They share no code with the engine.
//! - `checks` compares the two after every step, and `least_loss` compares the work that their victims lose.

mod changes;
mod checks;
mod cluster;
mod delays;
mod draw;
mod history;
mod holds;
mod least_loss;
mod ledger;
mod manifests;
mod plans;
mod policy;
mod spec;
mod turns;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::*;
use tutti::api::Kind;

use self::history::{Counts, History};
use self::spec::{Gang, Setup};
use crate::chance::{assert_judged, one_in, play, seeds};
use crate::property::check;

impl History {
    /// Nothing new happens any more. Timers and backoffs get `seconds` to run out.
    fn wind_down(&mut self, seconds: u64) {
        self.world.slow_shutdown = false;
        self.pass(seconds);
        let preemptions = self.counts.preemptions;
        self.pass(7200);
        assert_eq!(self.counts.preemptions, preemptions, "evictions go on");
        assert!(self.assert_nothing_waits_in_vain());
        self.assert_a_restart_changes_nothing();
    }
}

fn keeps_the_promises(usual: u64, begin: impl Fn(u64) -> History) -> Vec<Counts> {
    let counts = play(usual, |seed| {
        let mut history = begin(seed);
        for _ in 0..30 {
            history.step();
            // So gangs come and go while room is held, and usage moves without a start or an end.
            if history.setup.has_turns && one_in(&mut history.rng, 15) {
                history.pass(900);
            }
            if history.assert_nothing_waits_in_vain() && one_in(&mut history.rng, 10) {
                history.assert_a_restart_changes_nothing();
            }
        }
        history.wind_down(1000);
        history.counts
    });
    let sum = |part: fn(&Counts) -> usize| counts.iter().map(part).sum::<usize>();
    let overtaken = sum(|counts| counts.overtaken);
    println!("{} preemptions, of which {overtaken} lost their room to a later one", sum(|counts| counts.preemptions));
    assert_judged("preemptions judged in full", sum(|counts| counts.judged), usual as usize, usual);
    assert_judged("waits judged", sum(|counts| counts.waits), 20 * usual as usize, usual);
    counts
}

#[test]
fn with_default_settings_quota_is_kept_no_eviction_is_in_vain_and_no_gang_waits_in_vain() {
    keeps_the_promises(12, |seed| History::new(seed, false, true));
}

/// A starving gang's hold can excuse a wait. Here nothing can.
#[test]
fn without_holds_for_starving_gangs_even_the_longest_waits_are_needed() {
    keeps_the_promises(6, |seed| History::new(seed, false, false));
}

#[test]
fn where_users_take_turns_the_same_holds() {
    let counts = keeps_the_promises(12, History::with_turns);
    let ahead = counts.iter().map(|counts| counts.waits_ahead_by_usage).sum();
    assert_judged("waits judged of gangs that usage put first", ahead, 60, 12);
}

/// Gangs only arrive here, so a failure shrinks to the few that matter. A whole history doesn't: each of its changes
/// depends on all before it.
#[test]
fn as_gangs_arrive_quota_is_kept_no_eviction_is_in_vain_and_no_gang_waits_in_vain() {
    let seed = || any::<u64>().no_shrink();
    let cases = seed().prop_flat_map(move |cluster| {
        let setup = Setup::draw(&mut Rng::with_seed(cluster), false);
        let gang = seed().prop_map(move |gang| setup.draw_gang(&mut Rng::with_seed(gang)));
        (Just(cluster), vec(gang, 0..=24))
    });
    let counts = check(30, cases, |(cluster, gangs)| {
        let mut history = History::new(cluster, false, true);
        for (index, gang) in gangs.into_iter().enumerate() {
            history.submit(Gang { name: format!("g{index}"), ..gang });
            history.pass(10);
            history.assert_nothing_waits_in_vain();
        }
        history.counts
    });
    assert_judged("preemptions judged in full", counts.iter().map(|counts| counts.judged).sum(), 15, 30);
    assert_judged("waits judged", counts.iter().map(|counts| counts.waits).sum(), 600, 30);
}

#[test]
fn under_faults_quota_is_kept_and_in_the_end_no_gang_waits_in_vain() {
    let counts = play(16, |seed| {
        let mut history = if seed % 4 == 3 { History::with_turns(seed) } else { History::new(seed, false, true) };
        (0..8).for_each(|_| history.step());
        let before = history.counts;
        (0..400).for_each(|_| history.step_with_faults());
        history.wind_down(1500);
        assert!(!history.world.scheduler.is_mid_write());
        (history.counts.preemptions - before.preemptions, history.counts.waits - before.waits)
    });
    assert_judged("preemptions under faults", counts.iter().map(|counts| counts.0).sum(), 8, 16);
    assert_judged("waits judged in the end", counts.iter().map(|counts| counts.1).sum(), 8, 16);
}

#[test]
fn the_same_history_gives_the_same_cluster() {
    let outcome = |seed| {
        let mut history = if seed % 2 == 1 { History::with_turns(seed) } else { History::new(seed, false, true) };
        (0..15).for_each(|_| history.step());
        (0..150).for_each(|_| history.step_with_faults());
        (history.world.journal.clone(), history.world.api.all(Kind::Pod).cloned().collect::<Vec<_>>())
    };
    seeds(3).for_each(|seed| assert_eq!(outcome(seed), outcome(seed), "seed {seed}"));
}
