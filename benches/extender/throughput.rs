//! How fast kube-scheduler binds a backlog, from its first bind to its last, with its client's rate limit lifted.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tutti_testbed::manifests::{GANG_LABEL, Objects, pods, volcano_gang};
use tutti_testbed::{Cluster, kube_scheduler_settings};

use crate::{NODES, start_extender};

const PODS: usize = 1000;
const GANG_SIZE: usize = 20;
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

pub fn run(cluster: &Cluster) {
    println!("| kube-scheduler, {PODS} pods of 1 GPU on {NODES} nodes | Pods/s |\n|---|---|");
    let alone = |percentage| json!({"clientConnection": {"qps": 10_000, "burst": 10_000}, "percentageOfNodesToScore": percentage});
    race(cluster, "Alone, scoring its default sample of the nodes", "sample", alone(0), pods("sample", PODS));
    race(cluster, "Alone, scoring all nodes", "all", alone(100), pods("all", PODS));
    let tutti = start_extender(cluster);
    let settings = kube_scheduler_settings(tutti.port().address(), None);
    race(cluster, "With the extender, pods in no gang", "passed", settings.clone(), pods("passed", PODS));
    let gangs: Objects = (0..PODS / GANG_SIZE).map(|index| volcano_gang(&format!("gang-{index}"), GANG_SIZE)).collect();
    race(cluster, &format!("With the extender, gangs of {GANG_SIZE}"), "gangs", settings, gangs);
}

fn race(cluster: &Cluster, title: &str, label: &str, settings: Value, backlog: Objects) {
    cluster.create(&backlog.foreign().gpus(1).label(GANG_LABEL, label));
    let (_kube_scheduler, started) = (cluster.start_kube_scheduler(settings), Instant::now());
    let when_bound = |count| {
        while cluster.kubelets().ever_bound(label) < count {
            assert!(started.elapsed() < GIVE_UP_AFTER, "{title}: the backlog was not bound");
            sleep(Duration::from_millis(10));
        }
        Instant::now()
    };
    let (first, last) = (when_bound(1), when_bound(PODS));
    println!("| {title} | {:.0} |", PODS as f64 / (last - first).as_secs_f64());
}
