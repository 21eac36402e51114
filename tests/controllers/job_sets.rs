//! Plain JobSets, which have no PodGroup.

use std::collections::BTreeSet;

use serde_json::json;
use tutti_testbed::manifests::*;
use tutti_testbed::{Pod, text, wait_until};

use crate::platform::{Platform, QUEUE};
use crate::stage::defaults;
use crate::workloads::{job_set, replicated};

fn label<'a>(pod: &'a Pod, name: &str) -> &'a str {
    text(&pod.0["metadata"]["labels"][format!("jobset.sigs.k8s.io/{name}")])
}

#[test]
fn unequal_workers_start_together_and_again_after_a_restart() {
    let platform = Platform::with(nodes(2).and(node("small").gpus(4)).and(pod("busy").gpus(1).on_node("small")));
    let _tutti = platform.start_tutti(defaults());
    // They need all 20 GPUs.
    let roles = [("large", 1, 1, 7), ("medium", 2, 1, 4), ("halves", 1, 2, 2), ("tiny", 1, 1, 1), ("server", 1, 1, 0)];
    let set = job_set("mixed", &roles.map(|(name, jobs, pods, gpus)| replicated(name, jobs, pods, gpus)));
    let set = set.in_local_queue(QUEUE).spec(json!({"failurePolicy": {"maxRestarts": 1}}));
    platform.create(&set);
    platform.hears(&set, "FailedScheduling", "NoFit: ");
    platform.never_had_a_node(&roles.map(|(name, ..)| name));
    let runs_whole = |attempt: &str| {
        for (name, jobs, pods, _) in roles {
            let placed = || platform.placed(name).iter().filter(|pod| label(pod, "restart-attempt") == attempt).count();
            wait_until(&format!("{name} runs in attempt {attempt}"), || placed() == jobs * pods);
        }
        platform.queue_is_charged(20);
    };
    platform.finish("busy");
    runs_whole("0");
    platform.hears(&set, "Scheduled", "");

    platform.crash("tiny");
    runs_whole("1");
    roles.iter().for_each(|(name, ..)| platform.finish(name));
    platform.reaches(&set, "Completed");
    platform.queue_is_charged(0);
}

#[test]
fn each_job_gets_a_rack_of_its_own_under_exclusive_topology() {
    let rack = |name: &str, size| (0..size).map(|index| node(&format!("{name}-{index}")).label("rack", name)).collect();
    // A first pod in rack a would fit, and leave its Job's other pod no place.
    let racks: Objects = [rack("a", 1), rack("b", 2), rack("c", 2)].into_iter().collect();
    let platform = Platform::with(racks.and(pod("busy").on_node("c-0")));
    let _tutti = platform.start_tutti(defaults());
    let set = job_set("slices", &[replicated("slice", 2, 2, 8)])
        .annotation("alpha.jobset.sigs.k8s.io/exclusive-topology", "rack");
    platform.create(&set);
    platform.hears(&set, "FailedScheduling", "Fit: ");
    platform.never_had_a_node(&["slice"]);

    platform.finish("busy");
    platform.runs("slice", 4);
    let pods = platform.placed("slice");
    let homes: BTreeSet<_> = pods.iter().map(|pod| (&pod.node().unwrap()[..1], label(pod, "job-index"))).collect();
    assert_eq!(homes.iter().map(|(rack, _)| *rack).collect::<Vec<_>>(), ["b", "c"], "{homes:?}");
    platform.nobody_was_evicted();
}

#[test]
fn jobs_that_start_in_order_are_admitted_as_one() {
    let platform = Platform::with(nodes(3).and(pod("busy").on_node("node-0")));
    let _tutti = platform.start_tutti(defaults());
    let set = job_set("ordered", &[replicated("driver", 1, 1, 8), replicated("workers", 1, 2, 8)]);
    let set =
        set.in_local_queue(QUEUE).spec(json!({"suspend": true, "startupPolicy": {"startupPolicyOrder": "InOrder"}}));
    platform.create(&set);
    platform.hears(&set, "FailedScheduling", "NoFit: 2 of 3");
    assert!(platform.get(&set)["spec"]["suspend"] == true && platform.pods("driver").is_empty());

    platform.finish("busy");
    platform.runs("driver", 1);
    platform.runs("workers", 2);
    platform.queue_is_charged(24);
    platform.delete(&set);
    platform.queue_is_charged(0);
}
