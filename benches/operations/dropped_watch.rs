//! From the moment when all of a scheduler's watches are cut, to its bind of a pod that is made just then.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use tutti_testbed::manifests::{nodes, pod};
use tutti_testbed::{Cluster, Tutti, wait_for};

use crate::pods::PodWatch;
use crate::{median, program, writers};

const NODES: usize = 5_000;
const RUNNING_PODS: usize = 50_000;
const TARGET: Duration = Duration::from_secs(1);
/// Both schedulers are slower to resume a watch that has only just begun.
const BETWEEN_CUTS: Duration = Duration::from_secs(6);

/// Says whether Tutti's median meets the target.
pub fn run(cluster: &Cluster, runs: u32) -> bool {
    let resident = |index| pod(&format!("resident-{index}")).gpus(0).on_node(&format!("node-{}", index % NODES));
    writers::create(cluster.api(), &nodes(NODES).and((0..RUNNING_PODS).map(resident).collect()));
    let (watch, proxy) = (PodWatch::start(cluster), cluster.proxy());
    let time_to_bind = |name: String| {
        let began = Instant::now();
        cluster.create(&pod(&name).gpus(1));
        wait_for("the pod is bound", || watch.seen().first_binds.get(&name).copied()) - began
    };
    let measure = |scheduler: &str| {
        time_to_bind(format!("{scheduler}-first"));
        let cut = |run| {
            sleep(BETWEEN_CUTS);
            proxy.cut_watches();
            time_to_bind(format!("{scheduler}-{run}"))
        };
        let time = median((0..runs).map(cut).collect());
        println!("| {scheduler} | {time:.2?} |");
        time
    };
    println!("| After a dropped watch, with {RUNNING_PODS} pods | Median of {runs} |\n|---|---|");
    let tutti = Tutti::spawn(cluster.sandbox(), program(), proxy.kubeconfig(), &json!({})).unwrap();
    let own = measure("tutti");
    drop(tutti);
    // Go's client sends no credentials over plain HTTP, which is all that the proxy speaks.
    for role in ["system:kube-scheduler", "system:volume-scheduler"] {
        let name = format!("anonymous-{role}");
        cluster.kubectl(&["create", "clusterrolebinding", &name, "--clusterrole", role, "--user", "system:anonymous"]);
    }
    // Under Tutti's name, it takes the very same pods.
    let settings =
        json!({"clientConnection": {"kubeconfig": proxy.kubeconfig()}, "profiles": [{"schedulerName": "tutti"}]});
    let _peer = cluster.start_kube_scheduler(settings);
    measure("kube-scheduler");
    own <= TARGET
}
