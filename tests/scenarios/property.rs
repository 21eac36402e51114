//! Properties whose failures proptest shrinks to a small case.

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::chance::seeds;

/// Each of the [`seeds`] draws one case, so a failure is replayed like any other, and needs no file. It gives what the
/// property returned for each.
#[track_caller]
pub fn check<S: Strategy, T>(usual: u64, cases: S, property: impl Fn(S::Value) -> T) -> Vec<T> {
    let results = RefCell::new(Vec::new());
    for seed in seeds(usual) {
        let config = Config {
            cases: 1,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: 10_000,
            max_shrink_time: 60_000,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&cases, |case| {
            let result = property(case);
            results.borrow_mut().push(result);
            Ok(())
        });
        if let Err(failure) = outcome {
            panic!("{failure}\nreplay it with TUTTI_SEED={seed}");
        }
    }
    results.into_inner()
}
