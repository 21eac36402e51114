//! How fast kube-scheduler binds a backlog, from its first bind to its last, with its client's rate limit lifted.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tutti_testbed::manifests::{GANG_LABEL, Objects, pods, volcano_gang};
use tutti_testbed::{Cluster, kube_scheduler_settings};

use crate::{NODES, start_extender};

const PODS: usize = 600;
const SCORINGS: [(&str, u32); 2] = [("scoring all nodes", 100), ("scoring its default sample", 0)];
const GANG_SIZE: usize = 20;
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

pub fn run(cluster: &Cluster) {
    println!("| kube-scheduler, {PODS} pods of 1 GPU on {NODES} nodes | Pods/s |\n|---|---|");
    for (scoring, percentage) in SCORINGS {
        let settings =
            json!({"clientConnection": {"qps": 10_000, "burst": 10_000}, "percentageOfNodesToScore": percentage});
        let name = format!("alone-{percentage}");
        race(cluster, &format!("Alone, {scoring}"), &name, settings, pods(&name, PODS));
    }
    let tutti = start_extender(cluster);
    for (scoring, percentage) in SCORINGS {
        let mut settings = kube_scheduler_settings(tutti.port().address(), None);
        settings["percentageOfNodesToScore"] = percentage.into();
        let (plain, ganged) = (format!("plain-{percentage}"), format!("ganged-{percentage}"));
        race(
            cluster,
            &format!("With the extender, pods in no gang, {scoring}"),
            &plain,
            settings.clone(),
            pods(&plain, PODS),
        );
        let gangs = (0..PODS / GANG_SIZE).map(|index| volcano_gang(&format!("{ganged}-{index}"), GANG_SIZE)).collect();
        race(cluster, &format!("With the extender, gangs of {GANG_SIZE}, {scoring}"), &ganged, settings, gangs);
    }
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
