//! What processes have used, from Linux's `/proc`.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use tutti_testbed::wait_until;

/// Linux reports CPU time in hundredths of a second, whatever its own tick.
const TICKS_PER_SECOND: f64 = 100.0;
const QUIET_FOR: Duration = Duration::from_millis(500);
/// Of one core. An idle control plane stays below it.
const QUIET_SHARE: f64 = 0.1;

/// User and system time, of all their threads.
pub fn cpu_seconds(processes: &[u32]) -> f64 {
    let ticks = |process: &u32| -> f64 {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("the process is there");
        let (_, after_name) = stat.rsplit_once(')').expect("the name is in brackets");
        after_name.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum()
    };
    processes.iter().map(ticks).sum::<f64>() / TICKS_PER_SECOND
}

/// The most that was ever resident.
pub fn peak_mebibytes(process: u32) -> f64 {
    kibibytes(&format!("/proc/{process}/status"), "VmHWM") / 1024.0
}

pub fn wait_until_quiet(processes: &[u32]) {
    wait_until("the cluster is quiet", || {
        let before = cpu_seconds(processes);
        sleep(QUIET_FOR);
        cpu_seconds(processes) - before < QUIET_SHARE * QUIET_FOR.as_secs_f64()
    });
}

pub fn hardware() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    format!("{cores} cores of {model}, {:.0} GiB", kibibytes("/proc/meminfo", "MemTotal") / 1024.0 / 1024.0)
}

fn kibibytes(file: &str, name: &str) -> f64 {
    let amount = field(file, name).and_then(|field| field.trim_end_matches(" kB").parse().ok());
    amount.unwrap_or_else(|| panic!("{file} has no {name}"))
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
}
