//! The chart and its image on real kubelets. It needs root: `cargo test --workspace --test nodes [-- NAME...]`.

mod devices;
mod failures;
mod gangs;
mod imitation;
mod operations;
mod programs;
mod site;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/stage.rs"]
mod stage;

use std::env;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use tutti_testbed::{Binaries, Helm};

use crate::site::{FOLDER, Site};

type Story = (&'static str, fn(&mut Site));

macro_rules! stories {
    ($($story:path),* $(,)?) => { &[$((stringify!($story), $story)),*] };
}

/// The node that dies stays dead, so that story is the last.
const STORIES: &[Story] = stories![
    gangs::a_gang_starts_whole_and_runs_to_its_end,
    gangs::preempted_jobs_come_back_uncharged_whatever_their_programs_exit_with,
    gangs::a_deleted_member_that_exits_with_0_does_not_lower_the_minimum,
    gangs::a_deleted_member_that_exits_with_143_does_not_lower_the_minimum,
    gangs::a_heros_victim_reads_its_notice_and_gets_no_signal_before_it_ends,
    devices::a_gangs_containers_get_their_devices_from_a_dra_driver,
    operations::the_simulators_sweep_runs_as_an_indexed_job_that_is_wider_than_the_cluster,
    operations::a_rolling_update_disturbs_no_gang,
    imitation::the_imitation_kubelets_report_what_real_ones_do,
    failures::a_restarting_kubelet_costs_no_running_or_waiting_pod,
    failures::a_hero_whose_node_dies_runs_on_with_the_spare,
];

/// Set by [`isolate`], for the second run of this program.
const DRIVERS: &str = "TUTTI_DRIVERS";

fn main() -> ExitCode {
    let names: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |story: &&Story| names.is_empty() || names.iter().any(|name| story.0.contains(name));
    let stories: Vec<_> = STORIES.iter().filter(is_wanted).collect();
    assert!(!stories.is_empty(), "no story has one of {names:?} in its name");
    let Some(drivers) = env::var_os(DRIVERS) else { isolate() };

    let mut site = Site::start(drivers.as_ref());
    let mut failed = Vec::new();
    for (name, story) in &stories {
        site.clear();
        let started = Instant::now();
        let has_passed = catch_unwind(AssertUnwindSafe(|| story(&mut site))).is_ok();
        println!("{name} ... {} ({} s)", if has_passed { "ok" } else { "FAILED" }, started.elapsed().as_secs());
        if !has_passed {
            println!("logs: {}", site.keep_logs(name).display());
            failed.push(name);
        }
    }
    println!("{} passed, {} failed {failed:?}", stories.len() - failed.len(), failed.len());
    if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Obtains what needs the network, and then runs this program again in namespaces that have none.
fn isolate() -> ! {
    let isolate_script = format!("{FOLDER}/scripts/isolate.sh");
    assert!(rustix::process::geteuid().is_root(), "the tests on real nodes need root, to make namespaces and cgroups");
    let binaries = Binaries::obtain().unwrap();
    Helm::without_cluster().unwrap();
    let build = Command::new(format!("{FOLDER}/drivers/build.sh")).stderr(Stdio::inherit()).output().unwrap();
    assert!(build.status.success(), "the drivers were not built");

    // conda-forge's kubelet is beside its API server.
    let assets = binaries.api_server.parent().unwrap();
    let mut path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    path.push(assets.to_owned());
    let error = Command::new(&isolate_script)
        .arg(env::current_exe().unwrap())
        .args(env::args().skip(1))
        .env("KUBEBUILDER_ASSETS", assets)
        .env("PATH", env::join_paths(path).unwrap())
        .env(DRIVERS, String::from_utf8(build.stdout).unwrap().trim_end())
        .exec();
    panic!("cannot run {isolate_script}: {error}")
}
