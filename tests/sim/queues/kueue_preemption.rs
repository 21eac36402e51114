//! Worked examples of Kueue's preemption policies.

use serde_json::{Value, json};

use super::words::*;
use crate::harness::Results;
use crate::objects::*;

const NOBODY: [&str; 0] = [];

/// The Jobs come one second apart.
fn in_turn(jobs: impl IntoIterator<Item = Value>) -> impl Iterator<Item = Value> {
    jobs.into_iter().enumerate().map(|(second, job)| job.at(&format!("{second}s")))
}

fn play(queues: impl IntoIterator<Item = Value>, jobs: impl IntoIterator<Item = Value>) -> Results {
    roomy(queues.into_iter().chain(in_turn(jobs))).run()
}

#[test]
fn within_a_queue_a_victim_that_is_not_needed_is_spared() {
    let jobs = [("a", 2, 1), ("b", 5, 2), ("c", 3, 3), ("new", 5, 9)];
    let jobs = jobs.map(|(name, size, priority)| queued(name, "q", size).priority(priority));
    let results = play([cluster_queue("q", 10).preempting_within()], jobs);
    assert_eq!((results.victims(), results.running()), (vec!["b"], vec!["a", "c", "new"]));
}

#[test]
fn a_queue_reclaims_up_to_its_nominal_quota_as_its_policy_allows() {
    let run = |policy, size| {
        let borrowers = [("a", 4, 5), ("b", 3, 1), ("c", 3, 1)];
        let borrowers = borrowers.map(|(name, size, priority)| queued(name, "theirs", size).priority(priority));
        let queues = [sharing("ours", 6).reclaiming(policy), sharing("theirs", 4)];
        play(queues, borrowers.into_iter().chain([queued("new", "ours", size)]))
    };
    let results = run("Any", 5);
    assert_eq!((results.victims(), results.running()), (vec!["b", "c"], vec!["a", "new"]));
    for results in [run("LowerPriority", 5), run("Any", 7)] {
        assert_eq!((results.victims(), results.waits_for("new")), (vec![], "QuotaExceeded"));
    }
}

#[test]
fn a_reclaim_may_leave_the_borrower_below_its_nominal_quota() {
    let queues = [sharing("ours", 5).reclaiming("Any"), sharing("theirs", 5)];
    let results = play(queues, [queued("b", "theirs", 8), queued("new", "ours", 3)]);
    assert_eq!((results.victims(), results.running()), (vec!["b"], vec!["new"]));
}

#[test]
fn a_borrower_preempts_other_borrowers_up_to_a_priority() {
    let run = |of_cohort, size| {
        let policy = json!({"policy": "LowerPriority", "maxPriorityThreshold": 100});
        let ours = sharing("ours", 0).reclaiming("Any").set("spec.preemption.borrowWithinCohort", policy);
        let jobs = [("a", "theirs", 5, 50), ("b", "theirs", 5, 150), ("new", "ours", size, 200)];
        let jobs = jobs.map(|(name, queue, size, priority)| queued(name, queue, size).priority(priority));
        play([cohort("all", of_cohort), ours, sharing("theirs", 10 - of_cohort)], jobs)
    };
    let results = run(10, 5);
    assert_eq!((results.victims(), results.running()), (vec!["a"], vec!["b", "new"]));
    for results in [run(10, 8), run(0, 5)] {
        assert_eq!((results.victims(), results.waits_for("new")), (vec![], "QuotaExceeded"));
    }
}

/// Three Jobs of 3 GPUs come to a cohort whose 12 another queue uses.
fn shared_fairly(strategies: &str, theirs: &[(&str, u32)]) -> Results {
    let theirs = theirs.iter().map(|&(name, size)| queued(name, "theirs", size));
    let jobs = in_turn(theirs.chain(["x", "y", "z"].map(|name| queued(name, "ours", 3))));
    let queues = [cohort("all", 12), sharing("ours", 0).reclaiming("Any"), sharing("theirs", 0)];
    let config = format!("fairSharing: {{enable: true, preemptionStrategies: [{strategies}]}}");
    roomy(queues.into_iter().chain(jobs)).config(&config).run()
}

const BOTH: &str = "LessThanOrEqualToFinalShare, LessThanInitialShare";

#[test]
fn fair_sharing_preempts_until_the_shares_are_equal() {
    let results = shared_fairly(BOTH, &[("a", 3), ("b", 3), ("c", 3), ("d", 3)]);
    assert_eq!((results.runs("d"), results.runs("c")), (vec!["3-4: 3".into()], vec!["2-5: 3".into()]));
    assert_eq!((results.running(), results.waits_for("z")), (vec!["a", "b", "x", "y"], "QuotaExceeded"));
}

#[test]
fn only_the_second_strategy_evicts_a_gang_that_has_everything() {
    assert_eq!(shared_fairly("LessThanOrEqualToFinalShare", &[("whole", 12)]).victims(), NOBODY);
    for strategies in ["LessThanInitialShare", BOTH] {
        let results = shared_fairly(strategies, &[("whole", 12)]);
        assert_eq!((results.victims(), results.running()), (vec!["whole"], vec!["x", "y", "z"]));
    }
}
