//! What turns by past usage cost as the users who wait get more. A small cluster gets all its jobs within hours.

use std::io::Write;

use crate::{Cost, SEED, trace, tutti};

const JOBS: usize = 30_000;
const USERS: [usize; 3] = [50, 500, 10_000];

pub fn run() -> std::io::Result<()> {
    let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
    let mut config = tempfile::Builder::new().suffix(".yaml").tempfile()?;
    writeln!(config, "queueing: {{shareAmong: User}}")?;
    let config = config.path().to_string_lossy();
    println!("| Users | CPU time by age | With turns |\n|---|---|---|");
    for users in USERS {
        trace::write(file.path(), trace::jobs(SEED, 1.0).take(JOBS), Some(users))?;
        let Cost { cpu: by_age, .. } = tutti(file.path(), JOBS, &["--nodes", "50x8"])?;
        let Cost { cpu: with_turns, .. } = tutti(file.path(), JOBS, &["--nodes", "50x8", "--config", &config])?;
        println!("| {users} | {by_age:.1} s | {with_turns:.1} s |");
    }
    Ok(())
}
