//! What random histories have in common: their seeds, and the faults that strike them.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use tutti::api::Kind;
use tutti::scheduler::{Action, Input, Outcome};

use crate::world::{Fate, World};

/// `TUTTI_HISTORIES` sets how many there are. `TUTTI_SEED` sets the first, which by itself is the only one.
pub fn seeds(usual: u64) -> Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = setting("TUTTI_SEED");
    let count = setting("TUTTI_HISTORIES").unwrap_or(if first.is_some() { 1 } else { usual });
    assert!(count > 0, "TUTTI_HISTORIES must be at least 1");
    first.unwrap_or(0)..first.unwrap_or(0) + count
}

/// A check that had too little to judge has shown nothing. Only a run of fewer histories than usual is let off.
#[track_caller]
pub fn assert_judged(what: &str, judged: usize, least: usize, usual: u64) {
    let histories = seeds(usual).count();
    println!("{judged} {what} in {histories} histories");
    assert!(judged >= least || histories < usual as usize, "only {judged} {what}, and {least} are needed");
}

/// A failure doesn't end the run, so that a long one shows all that fail.
pub fn play<T>(usual: u64, story: impl Fn(u64) -> T) -> Vec<T> {
    let (mut results, mut failed) = (Vec::new(), Vec::new());
    for seed in seeds(usual) {
        match catch_unwind(AssertUnwindSafe(|| story(seed))) {
            Ok(result) => results.push(result),
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    results
}

pub fn one_in(rng: &mut Rng, count: u8) -> bool {
    rng.u8(0..count) == 0
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

impl World {
    /// One thing happens, out of all that could happen next. It gives how many of the actions in flight are not new.
    pub fn step_with_faults(&mut self, rng: &mut Rng) -> usize {
        let mut sent = self.in_flight.len();
        match rng.u8(8..100) {
            8..40 => {
                let Some((_, watch)) = rng.choice(self.api.watches.iter_mut()) else { return sent };
                let inputs: Vec<Input> = watch.drain(..rng.usize(..=watch.len())).collect();
                self.api.watches.retain(|_, watch| !watch.is_empty());
                self.step(inputs);
            }
            40..75 if sent > 0 => {
                let flight = self.in_flight.swap_remove(rng.usize(..sent));
                sent -= 1;
                let fate = match rng.u8(0..10) {
                    // A scheduler that may not mark pods does without, and its rollbacks then don't survive a crash.
                    0 | 1 if !matches!(flight.1, Action::Mark { .. }) => Fate::Answered(Outcome::Refused("no".into())),
                    2 => Fate::Answered(Outcome::Unavailable(Duration::from_secs(2))),
                    3 => Fate::Unacknowledged,
                    4 | 5 => Fate::Late,
                    _ => Fate::Performed,
                };
                self.answer(flight, fate);
            }
            75..78 if !self.late.is_empty() => {
                drop(self.api.perform(&self.late.swap_remove(rng.usize(..self.late.len()))))
            }
            78..82 => self.api.run_job_controller(),
            82..85 => self.api.stop_terminating_pods(),
            85..88 => self.write_status(),
            88 => self.relist(rng.choice(Kind::ALL).copied().unwrap()),
            89 => {
                self.restart();
                sent = 0;
            }
            _ => {
                self.api.now = self.api.now + Duration::from_secs(rng.u64(0..15));
                self.step([]);
            }
        }
        sent
    }
}
