//! The queue trees that are measured.

use std::fmt;

use serde_json::json;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::{GPU, Objects};

/// The nodes have as many for each queue.
pub const GPUS_PER_QUEUE: usize = 32;

pub const SLOWEST: Setup = kueue("One cohort, with fair preemption", true, |name, _| preempting(name).in_cohort("all"));

pub struct Setup {
    pub name: &'static str,
    pub fair_sharing: bool,
    pub is_volcano: bool,
    /// The objects of the queue with this name and number.
    pub queue: fn(&str, usize) -> Objects,
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

const fn kueue(name: &'static str, fair_sharing: bool, queue: fn(&str, usize) -> Objects) -> Setup {
    Setup { name, fair_sharing, is_volcano: false, queue }
}

const fn volcano(name: &'static str, queue: fn(&str, usize) -> Objects) -> Setup {
    Setup { name, fair_sharing: false, is_volcano: true, queue }
}

fn plain(name: &str) -> Objects {
    kueue_queue(name, GPUS_PER_QUEUE as i64)
}

fn preempting(name: &str) -> Objects {
    let policy = json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"});
    plain(name).spec_of("ClusterQueue", json!({"preemption": policy}))
}

pub const SETUPS: &[Setup] = &[
    kueue("Separate ClusterQueues", false, |name, _| plain(name)),
    kueue("Cohorts of 10, with preemption", false, |name, index| {
        preempting(name).in_cohort(&format!("c{}", index / 10))
    }),
    kueue("One cohort", false, |name, _| plain(name).in_cohort("all")),
    kueue("One cohort, with preemption", false, |name, _| preempting(name).in_cohort("all")),
    kueue("One cohort, with fair sharing", true, |name, _| plain(name).in_cohort("all")),
    kueue("Nested cohorts of 10, with fair sharing", true, |name, index| {
        let parent = format!("c{}", index / 10);
        plain(name).in_cohort(&parent).and(cohort(&parent).in_cohort("all"))
    }),
    kueue("Cohorts of 10, with fair preemption", true, |name, index| {
        preempting(name).in_cohort(&format!("c{}", index / 10))
    }),
    volcano("Volcano weights", |name, index| volcano_queue(name).spec(json!({"weight": 1 + index % 3}))),
    volcano("Volcano deserved", |name, _| volcano_queue(name).spec(json!({"deserved": {GPU: GPUS_PER_QUEUE}}))),
];
