//! The real kube-scheduler and Tutti are given the same pairs of claims and node, and must agree on each.

mod agreement;
mod classes;
mod draw;
mod driver;
mod hearing;
mod pair;
mod rules;
mod selectors;

use std::{env, thread};

use serde_json::json;
use tutti_testbed::Binaries;

use self::hearing::{Judge, Outcome, Verdict, hear};
use self::pair::Pair;
use self::rules::Check;

const DEFAULT_SEED: u64 = 1;
const DEFAULT_PAIRS: u64 = 420;
/// Each feature must be in this many pairs that bind, and as many that don't.
const ENOUGH: usize = 4;
const DISAGREEMENTS_SHOWN: usize = 5;

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

fn compare(pair: &Pair, expected: &Outcome, found: &Outcome) -> Check {
    rules::check(pair, expected, pair.is_old()).map_err(|fault| format!("kube-scheduler breaks a rule: {fault}"))?;
    rules::check(pair, found, false).map_err(|fault| format!("Tutti breaks a rule: {fault}"))?;
    match (&expected.verdict, &found.verdict) {
        (Verdict::Bound, Verdict::Bound) => agreement::check(pair, [expected, found]),
        (Verdict::Refused(_), Verdict::Refused(_)) => Ok(()),
        _ => Err("the verdicts differ".to_owned()),
    }
}

fn describe(Outcome { verdict, claims, .. }: &Outcome) -> String {
    format!("{verdict:?} {}", json!(claims.iter().map(|claim| &claim["status"]).collect::<Vec<_>>()))
}

#[test]
fn tutti_allocates_devices_exactly_when_kube_scheduler_does() {
    let seed = setting("TUTTI_DIFFERENTIAL_SEED", DEFAULT_SEED);
    let minor = Binaries::obtain().and_then(|binaries| binaries.minor_version()).unwrap();
    let mut dice = fastrand::Rng::with_seed(seed);
    let numbers = 0..setting("TUTTI_DIFFERENTIAL_PAIRS", DEFAULT_PAIRS) as usize;
    let pairs: Vec<_> = numbers.map(|number| draw::draw(number, minor, &mut dice.fork())).collect();
    // Side by side, since much of a hearing is waiting.
    let (expected, found) = thread::scope(|scope| {
        let expected = scope.spawn(|| hear(Judge::KubeScheduler, &pairs));
        let found = hear(Judge::Tutti, &pairs);
        (expected.join().expect("kube-scheduler is heard"), found)
    });

    let mut disagreements = Vec::new();
    for ((pair, expected), found) in pairs.iter().zip(&expected).zip(&found) {
        if let Err(fault) = compare(pair, expected, found) {
            println!("{} {:?}: {fault}", pair.name, pair.features);
            let (expected, found) = (describe(expected), describe(found));
            disagreements.push(format!("{fault}\nkube-scheduler: {expected}\nTutti: {found}\n{pair}"));
        }
    }
    let mut gaps = Vec::new();
    for feature in draw::features(minor) {
        let verdicts = pairs.iter().zip(&expected).filter(|(pair, _)| pair.has(feature)).map(|(_, it)| &it.verdict);
        let bound = verdicts.clone().filter(|verdict| matches!(verdict, Verdict::Bound)).count();
        let refused = verdicts.filter(|verdict| matches!(verdict, Verdict::Refused(_))).count();
        println!("{feature:?}: {bound} bind, and {refused} don't");
        if bound.min(refused) < ENOUGH {
            gaps.push(feature);
        }
    }
    let count = disagreements.len();
    let shown = disagreements[..count.min(DISAGREEMENTS_SHOWN)].join("\n");
    assert!(
        count == 0,
        "with seed {seed} on 1.{minor}, {count} of {} pairs differ. The first:\n\n{shown}",
        pairs.len()
    );
    assert!(gaps.is_empty(), "with seed {seed} on 1.{minor}, too few pairs with {gaps:?} bind, or too few don't");
}
