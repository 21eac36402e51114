//! The process's own use of the machine, under the names that every Prometheus client gives it.

use std::fmt;
use std::time::{Duration, SystemTime};

use prometheus_client::metrics::counter::ConstCounter;

use super::sheet::Sheet;

pub struct Process {
    started: Duration,
}

impl Default for Process {
    fn default() -> Self {
        Process { started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }
}

impl Process {
    /// What the system doesn't tell has no series.
    pub fn write(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        let cpu = cpu_time().map(|time| ([], ConstCounter::new(time.as_secs_f64())));
        sheet.family("process_cpu_seconds", "User and system CPU time.", cpu)?;
        sheet.gauges("process_resident_memory_bytes", "Resident memory.", resident_bytes().map(|bytes| ([], bytes)))?;
        sheet.gauge("process_start_time_seconds", "When it started, in Unix time.", self.started.as_secs_f64())
    }
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn cpu_time() -> Option<Duration> {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().ok()
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn cpu_time() -> Option<Duration> {
    None
}

fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<f64>().ok()? * 1024.0)
}
