//! Resident memory over ten rounds of churn, while every other write of a queue's status gets a conflict.
//!
//! No two gangs share a name, a label, a size of pod or a node rule, so whatever is kept for any of those shows.

use std::collections::HashSet;
use std::process::Command;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use serde_json::json;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job, volcano_queue};
use tutti_testbed::manifests::{GPU, Objects, nodes, pod, volcano_gang};
use tutti_testbed::{Cluster, Fault, Pod, Requests, Tutti};

use crate::pods::PodWatch;
use crate::program;

const ROUNDS: usize = 10;
const MOST_GROWTH: f64 = 0.10;
const GANG_SIZE: usize = 8;
/// A batch is a Job, a PodGroup, three lone pods, and one that fits nowhere.
const PODS_IN_A_BATCH: usize = 2 * GANG_SIZE + 4;
const ROUND_WITHIN: Duration = Duration::from_secs(1800);
/// For the last status and Events.
const SETTLE: Duration = Duration::from_secs(3);
const CLIENTS: usize = 3;
const OWNERS: [&str; 2] =
    ["/apis/batch/v1/namespaces/default/jobs", "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"];

/// Says whether the growth from round 2 to round 10 is within its target.
pub fn run(cluster: &Cluster, pods: usize) -> bool {
    let batches = pods / PODS_IN_A_BATCH;
    // Each pod has one GPU, and about a quarter must wait for quota.
    let (for_kueue, for_volcano) = (batches * GANG_SIZE, batches * GANG_SIZE * 3 / 4);
    let volcano = volcano_queue("groups").spec(json!({"capability": {GPU: for_volcano}}));
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("jobs", for_kueue as i64)).and(volcano);
    cluster.create(&nodes(pods / 8).and(queues));
    let (proxy, watch) = (cluster.proxy(), PodWatch::start(cluster));
    let conflicts = proxy.inject(Fault::Refuse(409), Requests::queue_statuses().every_other());
    let settings = json!({"queueing": {"holdAfter": "5s"}});
    let mut tutti = Tutti::spawn(cluster.sandbox(), program(), proxy.kubeconfig(), &settings).unwrap();
    tutti.wait_until_ready();

    println!("| Round | Pods so far | Conflicts so far | Resident memory |\n|---|---|---|---|");
    let play = |round: usize| {
        let first = (round - 1) * batches;
        let objects: Vec<_> = (first..first + batches).map(batch).collect();
        in_parallel(&objects, |batch| cluster.create(batch));
        finish_and_delete(cluster, &watch, batches * (PODS_IN_A_BATCH - 1));
        sleep(SETTLE);
        assert_eq!(tutti.probe("/metrics"), Some(200));
        let (resident, pods) = (resident_mebibytes(cluster, tutti.id()), round * batches * PODS_IN_A_BATCH);
        println!("| {round} | {pods} | {} | {resident:.1} MiB |", conflicts.hits());
        resident
    };
    let resident: Vec<_> = (1..=ROUNDS).map(play).collect();
    assert!(conflicts.hits() >= ROUNDS, "hardly any queue status was written");
    let growth = resident[ROUNDS - 1] / resident[1] - 1.0;
    println!("From round 2 to round {ROUNDS}: {:+.1}%. The target is {:.0}%.", growth * 100.0, MOST_GROWTH * 100.0);
    growth <= MOST_GROWTH
}

fn batch(number: usize) -> Objects {
    let name = |what: &str| format!("{what}-with-a-name-that-is-not-short-{number}");
    let lone = |what| pod(&name(what)).in_local_queue("jobs");
    let shunning =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"gang": name("shy")}}});
    let anti_affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [shunning]}});
    let gangs = [
        queued_job(&name("job"), GANG_SIZE, "jobs"),
        volcano_gang(&name("group"), GANG_SIZE).in_volcano_queue("groups"),
        lone("one"),
        lone("other"),
        lone("shy").pod_spec(json!({"affinity": anti_affinity})),
        lone("misfit").pod_spec(json!({"nodeSelector": {"pool": name("pool")}})),
    ];
    let count = gangs.len();
    (number * count..).zip(gangs).map(|(serial, gang)| one_of_a_kind(gang, serial)).collect()
}

fn one_of_a_kind(gang: Objects, serial: usize) -> Objects {
    let requests = json!({"cpu": "1", "memory": format!("{}Ki", 1_000_000 + serial), GPU: "1"});
    let container =
        json!({"name": "main", "image": "trainer", "resources": {"requests": requests, "limits": {GPU: "1"}}});
    let toleration = json!({"key": format!("example.com/taint-number-{serial}"), "operator": "Exists"});
    let gang = gang.pod_spec(json!({"containers": [container], "tolerations": [toleration]}));
    gang.label(&format!("example.com/label-number-{serial}"), "set")
}

/// Lets each pod succeed once it runs, and when `count` have, removes the round's objects.
fn finish_and_delete(cluster: &Cluster, watch: &PodWatch, count: usize) {
    let started = Instant::now();
    let pause = || {
        assert!(started.elapsed() < ROUND_WITHIN, "the round doesn't end");
        sleep(Duration::from_millis(500));
    };
    let paths_of = |wanted: fn(&Pod) -> bool| -> Vec<_> {
        watch.seen().pods.values().filter(|pod| wanted(pod)).map(Pod::path).collect()
    };
    let (api, mut told) = (cluster.api(), HashSet::new());
    while paths_of(|pod| pod.phase() == "Succeeded").len() < count {
        let mut running = paths_of(|pod| pod.phase() == "Running");
        running.retain(|path| told.insert(path.clone()));
        let succeeded = json!({"status": {"phase": "Succeeded"}});
        in_parallel(&running, |path| drop(api.insist("PATCH", &format!("{path}/status"), &succeeded)));
        pause();
    }
    let delete = |path: &str| drop(api.insist("DELETE", path, &json!({"propagationPolicy": "Background"})));
    OWNERS.into_iter().for_each(delete);
    in_parallel(&paths_of(|pod| pod.0["metadata"]["ownerReferences"].is_null()), |path| delete(path));
    while !watch.seen().pods.is_empty() {
        pause();
    }
}

fn in_parallel<T: Sync>(items: &[T], act: impl Fn(&T) + Sync) {
    thread::scope(|scope| {
        for share in items.chunks(items.len().div_ceil(CLIENTS).max(1)) {
            scope.spawn(|| share.iter().for_each(&act));
        }
    });
}

fn resident_mebibytes(cluster: &Cluster, process: u32) -> f64 {
    let answer = cluster.sandbox().output(Command::new("ps").args(["-o", "rss=", "-p", &process.to_string()]));
    answer.unwrap().trim().parse::<f64>().expect("ps gives kibibytes") / 1024.0
}
