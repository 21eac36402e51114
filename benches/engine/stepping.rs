//! The whole of `step`: cache, engine and lifecycle.

use std::time::Duration;

use serde_json::json;
use tutti::api::{Body, Kind, Object, decode_manifest};
use tutti::config::Config;
use tutti::model::{Name, Time};
use tutti::scheduler::{Action, Input, Outcome, Scheduler};
use tutti_testbed::manifests::*;

use crate::stopwatch::Stopwatch;

struct Cluster {
    scheduler: Scheduler,
    now: Time,
}

/// Decoding is left out of the figures, so an object is read once and copied under other names.
struct Stencil(Object);

impl Stencil {
    fn of(objects: Objects) -> Stencil {
        let manifest = objects.in_namespace("default");

        Stencil(decode_manifest(Kind::Pod, manifest.first()).expect("a valid manifest"))
    }

    fn pod(&self, name: String, node: Option<usize>) -> Object {
        let mut object = self.0.clone();
        (object.meta.key.name, object.meta.uid) = (name.as_str().into(), name.into());
        if let Body::Pod(pod) = &mut object.body {
            pod.node = node.map(|node| Name::from(format!("node-{node}")));
        }
        object
    }
}

impl Cluster {
    /// Each node is filled by so many running pods.
    fn full(nodes: usize, pods_per_node: usize) -> Cluster {
        let mut cluster = Cluster { scheduler: Scheduler::new(Config::default()), now: Time(1_800_000_000_000) };
        let running =
            Stencil::of(pod("running").gpus(8 / pods_per_node as u32).pod_spec(json!({"nodeName": "node-0"})));
        for index in 0..nodes {
            let node = decode_manifest(Kind::Node, node(&format!("node-{index}")).first()).expect("a valid node");
            let pods = (0..pods_per_node).map(|own| running.pod(format!("running-{index}-{own}"), Some(index)));
            cluster.scheduler.step(cluster.now, [node].into_iter().chain(pods).map(Input::Applied));
        }
        cluster.decide(Kind::ALL.iter().map(|&kind| Input::Listed(kind)).collect());
        cluster
    }

    /// Steps until all is decided. It gives the time that took, and the actions, which it has acknowledged.
    fn decide(&mut self, mut inputs: Vec<Input>) -> (Duration, Vec<Action>) {
        self.now = self.now + Duration::from_millis(1);
        let (began, mut actions) = (Stopwatch::start(), Vec::new());
        loop {
            let output = self.scheduler.step(self.now, inputs.drain(..));
            actions.extend(output.actions);
            if output.wake_at != Some(self.now) {
                break;
            }
        }
        let (time, (ids, actions)): (_, (Vec<_>, _)) = (began.elapsed(), actions.into_iter().unzip());
        self.scheduler.step(self.now, ids.into_iter().map(|id| Input::Done(id, Outcome::Done)));
        (time, actions)
    }
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

/// A pod of another scheduler's that needs no GPU comes to a node, or leaves it.
pub fn unrelated_change() -> f64 {
    let mut cluster = Cluster::full(5_000, 1);
    let stencils: Vec<Stencil> =
        (1..=100).map(|cpus| Stencil::of(pod("waiting").gpus(1 + cpus % 8).cpus(cpus % 64))).collect();
    let waiting = (0..100_000).map(|index| stencils[index % stencils.len()].pod(format!("waiting-{index}"), None));
    assert!(cluster.decide(waiting.map(Input::Applied).collect()).1.is_empty());
    let other = Stencil::of(pod("other").gpus(0).foreign().pod_spec(json!({"nodeName": "node-0"})));
    let change = |index: usize| {
        let pod = other.pod(format!("other-{}", index / 2), Some(index / 2));
        let input = if index.is_multiple_of(2) { Input::Applied(pod) } else { Input::Deleted(Kind::Pod, pod.meta) };
        (index, cluster.decide(vec![input]).0)
    };
    // The departures free room, and so cost more.
    median((0..400).map(change).filter(|(index, _)| index % 2 == 1).map(|(_, time)| time).collect()) * 1e6
}

/// A pod that needs a whole node, among 20,000 of a lower priority.
pub fn preemption() -> f64 {
    let mut cluster = Cluster::full(5_000, 4);
    let urgent = Stencil::of(pod("urgent").pod_spec(json!({"priority": 10})));
    let preempt = |index| {
        let (time, actions) = cluster.decide(vec![Input::Applied(urgent.pod(format!("urgent-{index}"), None))]);
        assert_eq!(actions.iter().filter(|action| matches!(action, Action::Evict { .. })).count(), 4);
        time
    };
    median((0..21).map(preempt).collect()) * 1e3
}

/// Linux only.
fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux's /proc");
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kib.expect("VmRSS") / 1024.0
}

/// The pods are lone ones, which is the dearest kind: each is a gang.
pub fn memory() -> f64 {
    let before = resident_mib();
    let cluster = Cluster::full(100_000, 10);
    assert_eq!(cluster.scheduler.cache().pods().count(), 1_000_000);
    resident_mib() - before
}
