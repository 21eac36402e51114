//! The engine beside simple peers. Run all with `cargo bench`, or name some: `cargo bench -- tight`.
//!
//! `alibaba` runs only when `TUTTI_TRACES` names the folder with that trace. A run that misses a bar of quality exits
//! with 1; times are only reported.

mod alibaba;
mod bench;
mod shares;

mod tight;

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|other| other == name);
    let mut passed = true;
    if is_wanted("tight") {
        passed &= tight::run();
    }
    if is_wanted("alibaba") {
        match std::env::var_os("TUTTI_TRACES") {
            Some(folder) => passed &= alibaba::run(Path::new(&folder)) & shares::run(Path::new(&folder)),
            None => {
                println!("alibaba: not run; set TUTTI_TRACES to the folder with openb_node_list_gpu_node.csv\n");
                passed &= names.is_empty();
            }
        }
    }

    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
