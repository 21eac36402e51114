//! A cluster as it is at one moment, for a question that is then put to its scheduler.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Cluster;
use super::gangs::GangId;
use crate::api::Object;
use crate::config::Config;
use crate::scheduler::{Input, Scheduler};
use crate::simulator::scenario::Scenario;

/// Plays up to and including `at`, and stops the scheduler. The `latecomers` are submitted only then, and so wait.
pub fn pause_at(scenario: &Scenario, config: Config, at: Duration, latecomers: &BTreeSet<GangId>) -> Scheduler {
    let mut cluster = Cluster::new(scenario, config);
    cluster.arrivals = cluster.arrivals.filter(|id| !latecomers.contains(id)).collect::<Vec<_>>().into_iter();
    cluster.play_until(at, &mut |_| ());
    cluster.api.now = at;
    cluster.scheduler.stop();
    for id in latecomers.iter() {
        cluster.submit(*id);
    }
    cluster.reconcile();
    cluster.let_scheduler_decide();
    cluster.scheduler
}

/// Second 0, as a stopped scheduler sees it.
pub fn look_at(scenario: &Scenario, config: Config) -> Scheduler {
    let mut cluster = Cluster::new(scenario, config);
    cluster.scheduler.stop();
    cluster.schedule_next_arrival();
    cluster.let_events_happen();
    cluster.let_scheduler_decide();
    cluster.scheduler
}

/// What the cluster would hold if all of the scenario were submitted, and no scheduler ran.
pub fn objects_of(scenario: &Scenario) -> Vec<Object> {
    let mut cluster = Cluster::new(scenario, Config::default());
    for (id, plan) in scenario.gangs.iter().enumerate() {
        for time in plan.submissions() {
            cluster.api.now = time;
            cluster.submit(id);
        }
    }
    let written = |input| if let Input::Applied(object) = input { Some(object) } else { None };
    cluster.api.inputs.into_iter().filter_map(written).collect()
}
