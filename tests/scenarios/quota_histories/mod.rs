//! Queues and preemption in seeded random histories, against a slow and obvious oracle.
//!
//! - `spec`, `draw` and `manifests` make up a cluster, and `history` plays `changes` on it.
//! - `ledger`, `cluster`, `policy` and `plans` are the oracle. They share no code with the engine.
//! - `checks` compares the two after every step, and `least_loss` compares the work that their victims lose.

mod changes;
mod checks;
mod cluster;
mod draw;
mod history;
mod least_loss;
mod ledger;
mod manifests;
mod plans;
mod policy;
mod spec;

use tutti::api::Kind;

use self::history::{Counts, History};
use crate::chance::{one_in, play, seeds};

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

#[test]
fn quota_is_kept_no_eviction_is_in_vain_and_no_gang_waits_in_vain() {
    let counts = play(12, |seed| {
        let mut history = History::new(seed, false);
        for _ in 0..30 {
            history.step();
            if history.assert_nothing_waits_in_vain() && one_in(&mut history.rng, 10) {
                history.assert_a_restart_changes_nothing();
            }
        }
        history.wind_down(60);
        history.counts
    });
    let sum = |part: fn(&Counts) -> usize| counts.iter().map(part).sum::<usize>();
    let (preemptions, judged, overtaken) =
        (sum(|own| own.preemptions), sum(|own| own.judged), sum(|own| own.overtaken));
    println!(
        "{preemptions} preemptions, of which {judged} were judged in full, and {overtaken} lost their room to a later one"
    );
}

#[test]
fn under_faults_quota_is_kept_and_in_the_end_no_gang_waits_in_vain() {
    play(8, |seed| {
        let mut history = History::new(seed, false);
        (0..8).for_each(|_| history.step());
        (0..400).for_each(|_| history.step_with_faults());
        history.wind_down(1500);
        assert!(!history.world.scheduler.is_mid_write());
    });
}

#[test]
fn the_same_history_gives_the_same_cluster() {
    let outcome = |seed| {
        let mut history = History::new(seed, false);
        (0..15).for_each(|_| history.step());
        (0..150).for_each(|_| history.step_with_faults());
        (history.world.journal.clone(), history.world.api.all(Kind::Pod).cloned().collect::<Vec<_>>())
    };
    seeds(2).for_each(|seed| assert_eq!(outcome(seed), outcome(seed), "seed {seed}"));
}
