//! From the signal to the leader, to its successor's first bind of a gang that was waiting.
//!
//! The gang's node is cordoned until the leader has exited, so no bind can be the old leader's.

use std::ops::DerefMut;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use tutti_testbed::manifests::{node, nodes, pods, volcano_gang};
use tutti_testbed::{Cluster, Process, Tutti, text, wait_for, wait_until};

use crate::pods::PodWatch;
use crate::program;

const NODES: usize = 100;
/// A new leader has to bring its view of these up to the present.
const RUNNING_PODS: [usize; 2] = [100, 2000];
/// Both schedulers renew this often. The signals are spread over that period.
const RENEWAL: Duration = Duration::from_secs(2);

type Replica = Box<dyn DerefMut<Target = Process>>;

#[derive(Clone, Copy, PartialEq)]
enum Scheduler {
    Tutti,
    Kube,
}

struct Signal {
    name: &'static str,
    send: fn(&mut Process),
    target: Duration,
}

const SIGNALS: [Signal; 2] = [
    Signal { name: "SIGTERM", send: Process::terminate, target: Duration::from_secs(2) },
    Signal { name: "SIGKILL", send: Process::kill, target: Duration::from_secs(20) },
];

impl Scheduler {
    fn name(self) -> &'static str {
        if self == Scheduler::Tutti { "tutti" } else { "kube-scheduler" }
    }

    /// Returns when its caches are full.
    fn start(self, cluster: &Cluster) -> Replica {
        if self == Scheduler::Kube {
            let process = cluster.start_kube_scheduler(json!({"leaderElection": {"leaderElect": true}}));
            wait_until("kube-scheduler stands by", || process.log().contains("to acquire leader lease"));
            return Box::new(Box::new(process));
        }
        let flags = ["--leader-elect", "--namespace", "tutti-system"];
        let mut tutti =
            Tutti::spawn_with(cluster.sandbox(), program(), cluster.kubeconfig(), &json!({}), &flags).unwrap();
        tutti.wait_until_ready();
        Box::new(tutti)
    }

    fn has_leader(self, cluster: &Cluster) -> bool {
        let namespace = if self == Scheduler::Tutti { "tutti-system" } else { "kube-system" };
        let lease =
            cluster.api().get(&format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{}", self.name()));
        lease.is_ok_and(|lease| !text(&lease["spec"]["holderIdentity"]).is_empty())
    }
}

/// Says whether every one of Tutti's failovers met its target.
pub fn run(cluster: &Cluster, runs: u32) -> bool {
    cluster.create(&nodes(NODES));
    let (watch, mut running, mut is_quick) = (PodWatch::start(cluster), 0, true);
    println!("| Scheduler | Running pods | Signal | Median of {runs} | Range |\n|---|---|---|---|---|");
    for count in RUNNING_PODS {
        for index in std::mem::replace(&mut running, count)..count {
            cluster.create(&pods(&format!("resident-{index}"), 1).gpus(0).on_node(&format!("node-{}", index % NODES)));
        }
        for scheduler in [Scheduler::Tutti, Scheduler::Kube] {
            let mut leader = scheduler.start(cluster);
            wait_until("there is a leader", || scheduler.has_leader(cluster));
            for signal in &SIGNALS {
                let fail_over = |run| {
                    let gang = format!("{}-{count}-{}-{run}", scheduler.name(), signal.name.to_lowercase());
                    let standby = scheduler.start(cluster);
                    submit(cluster, scheduler, &gang);
                    sleep(RENEWAL + RENEWAL * run / runs);
                    let mut old = std::mem::replace(&mut leader, standby);
                    let signalled = Instant::now();
                    (signal.send)(&mut old);
                    while old.exit_status().is_none() {
                        sleep(Duration::from_millis(2));
                    }
                    cluster.patch(&node(&gang), json!({"spec": {"unschedulable": false}}));
                    wait_for("the successor binds", || watch.seen().first_binds.get(&gang).copied()) - signalled
                };
                let mut times: Vec<_> = (0..runs).map(fail_over).collect();
                times.sort();
                let [least, median, most] = [0, times.len() / 2, times.len() - 1].map(|at| times[at].as_secs_f64());
                let (name, signal_name) = (scheduler.name(), signal.name);
                println!("| {name} | {count} | {signal_name} | {median:.2} s | {least:.2} to {most:.2} s |");
                is_quick &= scheduler == Scheduler::Kube || most <= signal.target.as_secs_f64();
            }
            leader.terminate();
            leader.wait();
        }
    }
    println!("Tutti has {} its targets of 2 s and 20 s.\n", if is_quick { "met" } else { "missed" });
    is_quick
}

/// Four pods, and the cordoned node that is the only one for them.
fn submit(cluster: &Cluster, scheduler: Scheduler, name: &str) {
    let gang = if scheduler == Scheduler::Tutti { volcano_gang(name, 4) } else { pods(name, 4).foreign() };
    let gang = gang.gpus(2).pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": name}}));
    cluster.create(&node(name).spec(json!({"unschedulable": true})));
    cluster.create(&gang);
    wait_until("the gang waits", || cluster.pods(name).iter().all(|pod| pod.why_it_waits().is_some()));
}
