//! What would run at once if no gang had to wait. It tells the search where to begin.

use std::time::Duration;

use crate::simulator::results::Size;
use crate::simulator::scenario::Scenario;

pub struct Demand {
    /// The GPUs in use just after a submission: at the median, and for the target's share of the gangs.
    pub median_gpus: f64,
    pub high_gpus: f64,
    pub peak_pods: u64,
    pub wants_gpus: bool,
}

impl Demand {
    pub fn of(scenario: &Scenario, share: f64) -> Demand {
        let changes = scenario.gangs.iter().flat_map(|gang| {
            let end = gang.work.duration.map(|duration| gang.submit_at + duration.max(Duration::from_millis(1)));
            let size = Size::of(gang, scenario);
            [(gang.submit_at, true, size)].into_iter().chain(end.map(|end| (end, false, size)))
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_key(|&(time, begins, _)| (time, begins));

        let mut pods = 0;
        let mut gpus = 0.0;
        let mut peak_pods = 0;
        let mut levels = Vec::new();
        for (_, begins, size) in changes {
            if begins {
                pods += size.pods;
                gpus += size.gpus as f64;
                peak_pods = peak_pods.max(pods);
                levels.push(gpus);
            } else {
                pods -= size.pods;
                gpus -= size.gpus as f64;
            }
        }
        levels.sort_unstable_by(f64::total_cmp);
        let level = |share: f64| {
            levels.get((levels.len().saturating_sub(1) as f64 * share) as usize).map_or(0.0, |level| *level)
        };
        Demand { median_gpus: level(0.5), high_gpus: level(share.max(0.5)), peak_pods, wants_gpus: level(1.0) > 0.0 }
    }
}
