//! Every command in the manual prints what the manual shows.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::harness::succeeded;

#[test]
fn the_simulator_s_page() {
    check_commands(include_str!("../../docs/simulator.md"));
}

#[test]
fn the_page_on_the_simulator_s_input() {
    check_commands(include_str!("../../docs/simulator-input.md"));
}

#[test]
fn the_page_on_results() {
    check_commands(include_str!("../../docs/simulator-results.md"));
}

#[test]
fn the_page_on_gangs() {
    check_commands(include_str!("../../docs/gangs.md"));
}

#[test]
fn the_page_on_devices() {
    check_commands(include_str!("../../docs/devices.md"));
}

#[test]
fn the_page_on_autoscaling() {
    check_commands(include_str!("../../docs/autoscaling.md"));
}

#[test]
fn the_page_on_queues() {
    check_commands(include_str!("../../docs/queues.md"));
}

#[test]
fn the_page_on_heroes() {
    check_commands(include_str!("../../docs/hero.md"));
}

#[test]
fn the_page_on_trainer() {
    check_commands(include_str!("../../docs/trainer.md"));
}

#[test]
fn the_page_on_workloads() {
    check_commands(include_str!("../../docs/workloads.md"));
}

/// A page's commands run one after another, in a folder that has the repository's examples.
fn check_commands(page: &str) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["examples", "scheduler-config"] {
        symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join(name), folder.path().join(name)).unwrap();
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_tutti")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let sessions: Vec<_> = page.split("```console").skip(1).map(|rest| rest.split_once("\n```").unwrap().0).collect();
    assert!(sessions.len() >= 2);
    for step in sessions.iter().flat_map(|session| session.split("\n$ ").skip(1)) {
        let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
        let output = Command::new("sh").args(["-c", line]).current_dir(&folder).env("PATH", &path).output();
        let (stdout, stderr) = succeeded(output.unwrap());
        assert_eq!((stderr + &stdout).trim_end(), expected, "{line}");
    }
}
