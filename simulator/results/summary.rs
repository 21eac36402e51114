//! The totals of a whole run.

use std::time::Duration;

use crate::simulator::history::{History, State};

#[derive(Default)]
pub struct Summary {
    pub gangs: usize,
    pub finished: usize,
    pub running: usize,
    pub pending: usize,
    pub unsubmitted: usize,
    pub timed_out: usize,
    pub failed: usize,
    pub preemptions: u64,
    pub restarts: u64,
    pub lost_gpu_hours: f64,
    pub mean_wait: Option<Duration>,
    pub longest_wait: Option<Duration>,
    pub makespan: Option<Duration>,
    pub gpus: f64,
    pub gpu_utilization: f64,
}

impl Summary {
    pub fn of(history: &History<'_>) -> Summary {
        let mut summary = Summary {
            gpus: history.scenario.nodes.iter().fold(0.0, |sum, node| sum + node.gpus),
            gpu_utilization: gpu_utilization(history),
            ..Summary::default()
        };
        let mut started = 0;
        let mut waited = 0;
        for gang in history.gangs() {
            summary.gangs += 1;
            match gang.state {
                State::Pending(_) => summary.pending += 1,
                State::Running => summary.running += 1,
                State::Finished(_) => summary.finished += 1,
            }
            summary.timed_out += usize::from(gang.timed_out().is_some());
            summary.failed += usize::from(gang.failed().is_some());
            summary.preemptions += u64::from(gang.record.preemptions);
            summary.restarts += u64::from(gang.record.restarts);
            summary.lost_gpu_hours += gang.record.lost_gpu_hours;
            summary.makespan = summary.makespan.max(gang.finished_at());
            summary.longest_wait = summary.longest_wait.max(gang.wait());
            if let Some(wait) = gang.wait() {
                started += 1;
                waited += wait.as_millis();
            }
        }
        summary.unsubmitted = history.records.len() - summary.gangs;
        summary.mean_wait =
            (waited + started / 2).checked_div(started).map(|millis| Duration::from_millis(millis as u64));
        summary
    }
}

fn gpu_utilization(history: &History<'_>) -> f64 {
    let stays = history.records.iter().flat_map(|record| &record.stays);
    let used = stays.fold(0.0, |sum, stay| sum + stay.gpu_seconds(history.use_measured_until()));
    let available = history.available_gpu_seconds();
    if available > 0.0 { used / available } else { 0.0 }
}
