//! The cluster's nodes, queues and time limits. The queues together want more than the nodes have.

use std::time::Duration;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, hero_policy, kueue_queue, volcano_queue};
use tutti_testbed::manifests::{GPU, Objects, nodes, object};

use crate::audit::{GPUS_PER_NODE, Quota, Rules};

pub const NODES: usize = 8;
pub const HERO_PODS: usize = 4;
pub const HERO_QUEUE: &str = "hero";
/// Each with its nominal quota, and the most that it may use.
pub const KUEUE_QUEUES: [(&str, u32, u32); 2] = [("research", 24, 32), ("product", 16, 32)];
pub const VOLCANO_QUEUES: [(&str, u32, u32); 2] = [("batch", 8, 24), ("training", 16, 24)];
pub const PRIORITIES: [(&str, i32); 2] = [("low", 10), ("high", 100)];

const COMPLETE_WITHIN: Duration = Duration::from_secs(4);
const NOTICE: Duration = Duration::from_secs(2);
const HOLD_ON_FAILURE: Duration = Duration::from_secs(4);

fn seconds(time: Duration) -> String {
    format!("{}s", time.as_secs())
}

pub fn settings() -> Value {
    json!({"gangs": {"completeWithin": seconds(COMPLETE_WITHIN)}, "queueing": {"holdAfter": "10s"}})
}

pub fn objects() -> Objects {
    let preemption = json!({"preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}});
    let kueue = KUEUE_QUEUES.map(|(name, nominal, most)| {
        let queue = kueue_queue(name, nominal.into()).borrowing_limit((most - nominal).into());
        queue.spec_of("ClusterQueue", preemption.clone()).in_cohort("lab")
    });
    let volcano = VOLCANO_QUEUES.map(|(name, deserved, most)| {
        volcano_queue(name).spec(json!({"reclaimable": true, "deserved": {GPU: deserved}, "capability": {GPU: most}}))
    });
    let priorities = PRIORITIES
        .map(|(name, value)| object("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value})));
    let donors: Vec<_> = KUEUE_QUEUES.iter().chain(&VOLCANO_QUEUES).map(|queue| queue.0).collect();
    let policy = json!({"donors": donors, "notice": seconds(NOTICE), "holdOnFailure": seconds(HOLD_ON_FAILURE)});
    let hero = kueue_queue(HERO_QUEUE, 0).in_cohort("lab").and(hero_policy(HERO_QUEUE).spec(policy));
    [nodes(NODES), flavor(DEFAULT_FLAVOR)]
        .into_iter()
        .chain(kueue)
        .chain(volcano)
        .chain(priorities)
        .chain([hero])
        .collect()
}

pub fn rules() -> Rules {
    let queues = KUEUE_QUEUES.iter().chain(&VOLCANO_QUEUES);
    let cohort = Quota {
        queues: KUEUE_QUEUES.map(|queue| queue.0).into(),
        gpus: KUEUE_QUEUES.iter().map(|queue| queue.1).sum(),
    };
    Rules {
        quotas: queues.map(|&(name, _, gpus)| Quota { queues: vec![name], gpus }).chain([cohort]).collect(),
        complete_within: COMPLETE_WITHIN,
        hero_queue: HERO_QUEUE,
        hero_patience: HOLD_ON_FAILURE + NOTICE,
    }
}

/// How many pods that fill a node make up this quota.
pub fn pods_in(gpus: u32) -> usize {
    (gpus / GPUS_PER_NODE) as usize
}
