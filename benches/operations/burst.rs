//! Urgent Jobs that all come at once and all must preempt, with every setting at its default.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job, workload_priority};
use tutti_testbed::manifests::{Objects, job, nodes};
use tutti_testbed::{Cluster, Tutti};

use crate::pods::PodWatch;
use crate::program;

const URGENT: usize = 250;
/// Of one GPU each, so an urgent Job fills a node.
const PODS: usize = 8;
const NODES: usize = 280;
const NODES_PER_VICTIM: usize = 4;
const WITHIN: Duration = Duration::from_secs(900);
/// For the Job controller's pace without Tutti.
const SAMPLE: usize = 25;

/// How long it took for so many pods to be there, if they came in time.
fn time_until(watch: &PodWatch, prefix: &str, pods: usize, bound: bool) -> (usize, Duration) {
    let began = Instant::now();
    loop {
        let seen = watch.seen();
        let count =
            seen.pods.values().filter(|pod| pod.gang().starts_with(prefix) && (!bound || pod.node().is_some())).count();
        drop(seen);
        if count >= pods || began.elapsed() > WITHIN {
            return (count, began.elapsed());
        }
        sleep(Duration::from_millis(250));
    }
}

/// Says whether all started, with no more victims than needed.
pub fn run(cluster: &Cluster) -> bool {
    let watch = PodWatch::start(cluster);
    let preempts = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    let queue = kueue_queue("team", 8 * NODES as i64).spec_of("ClusterQueue", preempts);
    cluster.create(&nodes(NODES).and(flavor(DEFAULT_FLAVOR)).and(queue).and(workload_priority("urgent", 100)));

    let began = Instant::now();
    cluster.create(&(0..SAMPLE).map(|index| job(&format!("sample-{index}"), PODS).foreign()).collect());
    time_until(&watch, "sample-", SAMPLE * PODS, false);
    let pace = (SAMPLE * PODS) as f64 / began.elapsed().as_secs_f64();

    let mut tutti = Tutti::spawn(cluster.sandbox(), program(), cluster.kubeconfig(), &json!({})).unwrap();
    tutti.wait_until_ready();
    let low = (0..NODES / NODES_PER_VICTIM).map(|index| queued_job(&format!("low-{index}"), NODES_PER_VICTIM, "team"));
    cluster.create(&low.collect());
    assert_eq!(time_until(&watch, "low-", NODES, true).0, NODES, "the cluster doesn't fill");

    let urgent: Objects = (0..URGENT).map(|index| queued_job(&format!("urgent-{index}"), PODS, "team")).collect();
    let began = Instant::now();
    cluster.create(&urgent.gpus(1).label("kueue.x-k8s.io/priority-class", "urgent"));
    let started = time_until(&watch, "urgent-", URGENT * PODS, true).0 / PODS;
    let took = began.elapsed().as_secs_f64();
    let victims = cluster.kubelets().evicted().len().div_ceil(NODES_PER_VICTIM);
    let needed = URGENT.div_ceil(NODES_PER_VICTIM);
    println!(
        "| Urgent Jobs that start | Victims | Needed | Time | Pods a second | The Job controller alone |\n|---|---|---|---|---|---|"
    );
    println!(
        "| {started} of {URGENT} | {victims} | {needed} | {took:.0} s | {:.1} | {pace:.1} |\n",
        (started * PODS) as f64 / took
    );
    started == URGENT && victims <= needed
}
