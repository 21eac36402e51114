//! The examples do what their comments say.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Results, succeeded};

/// Runs the command at the top of the example.
fn run(example: &str) -> Results {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(root.join("examples/queues").join(example)).unwrap();
    let arguments = text.lines().find_map(|line| line.strip_prefix("#   tutti-sim ")).unwrap().split(' ');
    let mut command = Command::new(env!("CARGO_BIN_EXE_tutti-sim"));
    let (stdout, stderr) = succeeded(command.current_dir(root).args(arguments).args(["-o", "json"]).output().unwrap());
    assert_eq!(stderr, "");
    Results { json: serde_json::from_str(&stdout).unwrap(), stdout, stderr }
}

#[test]
fn a_cohort_lends_and_reclaims() {
    let results = run("cohort.yaml");
    assert_eq!((results.victims(), results.runs("release")), (vec!["sweep"], vec!["4200-7800: 2".into()]));
    assert_eq!(results.runs("sweep"), ["1800-4200: 2", "7800-16800: 2"]);
}

#[test]
fn a_flavor_needs_both_quota_and_a_place() {
    let results = run("flavors.yaml");
    assert_eq!(results.placed("wide", "node"), ["h100-0"]);
    assert_eq!(results.placed("narrow", "node"), ["a100-0", "a100-1"]);
    assert_eq!(results.gang("picky")["startedAt"], results.gang("wide")["finishedAt"]);
}

#[test]
fn fair_sharing_follows_the_weights() {
    let results = run("fair-sharing.yaml");
    let starts = ["paper-0", "paper-1", "paper-2", "paper-3"].map(|name| &results.gang(name)["startedAt"]);
    assert_eq!(starts, [3600, 3600, 3600, 7200]);
    assert_eq!(results.summary()["preemptions"], 3);
}

#[test]
fn volcano_queues_follow_theirs() {
    let results = run("volcano.yaml");
    assert_eq!(results.runs("render"), ["0-3600: 4", "3600-10800: 1", "10800-14400: 4"]);
    assert_eq!(results.runs("train"), ["3600-10800: 3"]);
}
