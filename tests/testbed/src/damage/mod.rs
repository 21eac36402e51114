//! Seeded damage to valid input, for tests that show that nothing makes a parser panic or hang.

mod json;
mod text;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

/// A case takes milliseconds.
const HANGS_AFTER: Duration = Duration::from_secs(60);
/// As much as the threads have on which the programs read files.
const STACK_BYTES: usize = 8 << 20;

pub struct Damage {
    pub rng: Rng,
    is_shown: bool,
}

impl Damage {
    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.rng.usize(..choices.len())]
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    pub fn note(&mut self, what: impl AsRef<str>) {
        if self.is_shown {
            eprintln!("{:.400}", what.as_ref());
        }
    }
}

/// Runs so many cases, times `TUTTI_DAMAGE`, or only that of `TUTTI_SEED`, which also shows its damage. Each says
/// whether its input was accepted. Some must be and some not, or the damage would show little.
pub fn try_cases(usual: u64, case: impl Fn(&mut Damage) -> bool + Sync) {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let seeds = setting("TUTTI_SEED").map_or(0..usual * setting("TUTTI_DAMAGE").unwrap_or(1), |seed| seed..seed + 1);
    let (count, mut accepted, mut failed) = (seeds.end - seeds.start, 0, Vec::new());
    let (finished, results) = channel();
    let play = |seed| {
        let mut damage = Damage { rng: Rng::with_seed(seed), is_shown: count == 1 };
        finished.send(catch_unwind(AssertUnwindSafe(|| case(&mut damage))).ok()).unwrap();
    };
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || seeds.clone().for_each(play)).unwrap();
        for seed in seeds.clone() {
            match results.recv_timeout(HANGS_AFTER) {
                Ok(Some(was_accepted)) => accepted += u64::from(was_accepted),
                Ok(None) => failed.push(seed),
                // A thread can't be stopped, and the harness would keep what is printed.
                Err(_) => {
                    let test = thread::current().name().unwrap_or_default().to_owned();
                    drop(writeln!(std::io::stderr(), "{test} hangs with TUTTI_SEED={seed}"));
                    std::process::exit(1);
                }
            }
        }
    });
    eprintln!("{accepted} of {count} inputs were accepted");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    assert!(count == 1 || (1..count).contains(&accepted));
}
