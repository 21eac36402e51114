//! `cargo chaos`: Tutti under random faults on a real control plane, checked from outside. See `docs/testing.md`.

mod audit;
mod ending;
mod faults;
mod layout;
mod nodes;
mod replicas;
mod run;
mod sightings;
mod users;
mod work;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{self, ExitCode};
use std::thread;
use std::time::Duration;

use clap::Parser;
use fastrand::Rng;
use tutti_testbed::{Cluster, keep_logs};

use self::faults::Fault;
use self::run::{Run, Verdict};
use self::sightings::{LOST_RACES, ROLLBACKS};
use self::work::seconds;

/// After so many faults comes a spell without any, in which a deadline that Tutti misses can run out.
const FAULTS_IN_A_ROW: usize = 12;
const CALM: Duration = Duration::from_secs(10);

/// Runs two replicas of Tutti beside kube-scheduler on a control plane on loopback, under constant churn and random
/// faults, and checks its promises. TUTTI_BIN names another `tutti` program to test.
#[derive(Parser)]
#[command(bin_name = "cargo chaos")]
struct Options {
    /// Fixes the order of the faults and of the work, but not their timing [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// How many faults to inflict
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(..=100_000))]
    faults: u32,
    /// Fail after this long, counted from when the control plane is up [default: 200, and 7 for each fault]
    #[arg(long, value_name = "SECONDS")]
    within: Option<u32>,
}

/// How often each fault came, and how often of those in the middle of a gang's binds.
type Inflicted = BTreeMap<Fault, (usize, usize)>;

fn main() -> ExitCode {
    let options = Options::parse();
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let (count, within) = (options.faults, options.within.unwrap_or(200 + 7 * options.faults));
    println!("Chaos with --seed {seed} --faults {count}, for at most {within} s.");
    let cluster = Cluster::start().unwrap_or_else(|error| panic!("{error:#}"));
    let folder = cluster.sandbox().folder().to_owned();
    let watched = folder.clone();
    thread::spawn(move || {
        thread::sleep(Duration::from_secs(within.into()));
        report_failure(&watched, seed, &[format!("the run has not ended within {within} s")]);
        // The sandbox ends its programs however this one ends.
        process::exit(1);
    });

    let mut rng = Rng::with_seed(seed);
    let faults = faults::draw(&mut rng, count as usize);
    let (mut run, mut inflicted) = (Run::start(cluster, rng), Inflicted::new());
    let verdict = play(&mut run, &faults, &mut inflicted);
    print_tally(&run, &inflicted);
    // The kubelets can't tell a lost race from a mistake. The audit has.
    run.cluster.kubelets().take_overcommits();
    if let Err(findings) = verdict {
        report_failure(&folder, seed, &findings);
        return ExitCode::FAILURE;
    }
    let seconds = run.started.elapsed().as_secs();
    // This is where a right that the chart lacks is found.
    drop(run);
    println!("\nPassed: {} faults in {seconds} s, with --seed {seed}.", total(&inflicted));
    ExitCode::SUCCESS
}

fn play(run: &mut Run, faults: &[Fault], inflicted: &mut Inflicted) -> Verdict {
    run.await_leader()?;
    for (number, &fault) in (1..).zip(faults) {
        let pause = seconds(&mut run.rng, 0, 2);
        run.go_on_for(pause)?;
        inflict(run, fault, inflicted)?;
        if number % FAULTS_IN_A_ROW == 0 && number < faults.len() {
            run.await_leader()?;
            run.go_on_for(CALM)?;
        }
    }
    // A run that never met these would prove nothing about them.
    while let missing @ [_, ..] = run.sightings.missing().as_slice() {
        run.say(&format!("Going on, since there were no {}.", missing.join(", no ")));
        for (sight, cause) in [(LOST_RACES, Fault::LateBinds), (ROLLBACKS, Fault::RefuseBinds)] {
            if missing.contains(&sight) {
                inflict(run, cause, inflicted)?;
            }
        }
        run.until(Duration::from_secs(2), |run| run.sightings.missing().is_empty())?;
    }
    run.wind_down()
}

fn inflict(run: &mut Run, fault: Fault, inflicted: &mut Inflicted) -> Verdict {
    let was_binding = run.inflict(fault)?;
    let (times, in_mid_bind) = inflicted.entry(fault).or_default();
    (*times, *in_mid_bind) = (*times + 1, *in_mid_bind + usize::from(was_binding));
    run.say(&format!("{}. {fault:?}{}", total(inflicted), if was_binding { ", in mid-bind" } else { "" }));
    Ok(())
}

fn total(inflicted: &Inflicted) -> usize {
    inflicted.values().map(|(times, _)| times).sum()
}

fn print_tally(run: &Run, inflicted: &Inflicted) {
    println!("\nFaults");
    for (fault, &(times, in_mid_bind)) in inflicted {
        let aimed = if in_mid_bind > 0 { format!(", {in_mid_bind} in mid-bind") } else { String::new() };
        println!("{times:>6}  {fault:?}{aimed}");
    }
    println!("Work");
    run.users.closed.iter().for_each(|((kind, fate), count)| println!("{count:>6}  {kind:?}: {fate:?}"));
    println!("Seen");
    run.sightings.counts().for_each(|(what, count)| println!("{count:>6}  {what}"));
    println!("{:>6}  leaders, of {} processes", run.terms, run.replicas.starts);
    println!(
        "Tutti could work for {} of {} s. In that time, the longest that a gang stayed partial without progress was {:.1} s.",
        run.undisturbed.as_secs(),
        run.started.elapsed().as_secs(),
        run.audit.longest_partial.as_secs_f64()
    );
}

fn report_failure(folder: &Path, seed: u64, findings: &[String]) {
    eprintln!("\nFailed, with --seed {seed}:");
    findings.iter().for_each(|finding| eprintln!("  {finding}"));
    match keep_logs(folder, &format!("chaos-{seed}")) {
        Ok(kept) => eprintln!("The logs are in {}. Begin with history.log.", kept.display()),
        Err(error) => eprintln!("The logs could not be kept: {error}"),
    }
}
