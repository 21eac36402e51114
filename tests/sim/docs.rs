//! Every command in the manual prints what the manual shows.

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
fn the_page_on_gangs() {
    check_commands(include_str!("../../docs/gangs.md"));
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

fn check_commands(page: &str) {
    let sessions: Vec<_> = page.split("```console\n$ ").skip(1).collect();
    assert!(!sessions.is_empty());
    for session in sessions {
        let (line, rest) = session.split_once('\n').unwrap();
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = Command::new(match program {
            "tutti" => env!("CARGO_BIN_EXE_tutti"),
            "tutti-sim" => env!("CARGO_BIN_EXE_tutti-sim"),
            _ => panic!("{program} is none of our programs"),
        });
        let (stdout, stderr) =
            succeeded(command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments.split(' ')).output().unwrap());
        assert_eq!(stderr + &stdout, rest.split_once("```").unwrap().0, "{line}");
    }
}
