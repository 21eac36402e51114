//! What a hero costs the other teams, and the scheduler. Run all with `cargo bench --bench hero`, or name one:
//! `-- plan`. Further words choose the rows of `plan` that have them: `-- plan Mixed zone`. `-- loop` times the
//! live loop in a larger cluster, and takes `zone` or `slices` for its hero.
//!
//! `drain` runs only when `TUTTI_TRACES` names the folder with its trace. A run that misses a bar of quality exits with
//! 1; times are only reported.

mod cluster;
mod drain;
mod live_loop;
mod plan;
mod setups;

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let words = std::env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let (names, rows): (Vec<String>, Vec<String>) =
        words.partition(|word| ["drain", "plan", "loop"].contains(&word.as_str()));
    let is_wanted = |name: &str| names.is_empty() && rows.is_empty() || names.iter().any(|other| other == name);
    let mut passed = true;
    if is_wanted("drain") {
        match std::env::var_os("TUTTI_TRACES") {
            Some(folder) => passed &= drain::run(&Path::new(&folder).join(drain::TRACE)),
            None => {
                println!("drain: not run; set TUTTI_TRACES to the folder with {}\n", drain::TRACE);
                passed &= names.is_empty();
            }
        }
    }
    if is_wanted("plan") {
        passed &= plan::run(&rows);
    }
    if is_wanted("loop") {
        passed &= live_loop::run(&rows);
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
