//! The whole of `step`: cache, engine and lifecycle.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use divan::Bencher;
use serde_json::json;
use tutti::api::{Body, Kind, Object, decode_manifest};
use tutti::config::Config;
use tutti::model::{Name, Time};
use tutti::scheduler::{Action, ActionId, Input, Outcome, Output, Scheduler};
use tutti_testbed::manifests::*;

/// In microseconds, with the steps that set a case up.
pub static SLOWEST_STEP: AtomicU64 = AtomicU64::new(0);

const START: Time = Time(1_800_000_000_000);
const DAY: i64 = 86_400_000;

struct Cluster {
    scheduler: Scheduler,
    now: Time,
    made: usize,
    unanswered: Vec<(ActionId, Action)>,
}

/// Decoding is left out of the figures, so an object is read once and copied under other names.
fn stencil(kind: Kind, objects: Objects) -> Object {
    decode_manifest(kind, objects.in_namespace("default").first()).expect("a valid manifest")
}

impl Cluster {
    fn new(nodes: usize) -> Cluster {
        let scheduler = Scheduler::new(Config::default());
        let mut cluster = Cluster { scheduler, now: START, made: 0, unanswered: Vec::new() };
        for index in 0..nodes {
            let node = decode_manifest(Kind::Node, node(&format!("node-{index}")).first()).expect("a valid node");
            cluster.step([Input::Applied(node)]);
        }
        cluster
    }

    /// Each node is filled by so many lone pods, which started at random in the last day. They take the priorities in turn.
    fn full(nodes: usize, pods_per_node: usize, priorities: usize) -> Cluster {
        let (mut cluster, mut random) = (Cluster::new(nodes), fastrand::Rng::with_seed(1));
        let running = pod("running").gpus(8 / pods_per_node as u32).on_node("node-0");
        let ranked = |priority| stencil(Kind::Pod, running.clone().pod_spec(json!({"priority": priority})));
        let running: Vec<Object> = (0..priorities).map(ranked).collect();
        for index in 0..nodes * pods_per_node {
            let pod = cluster.copy(
                &running[index % priorities],
                Some((index / pods_per_node, Time(START.0 - random.i64(..).rem_euclid(DAY)))),
            );
            cluster.step([Input::Applied(pod)]);
        }
        cluster.sync();
        cluster
    }

    /// Its UID is as long as a real one. A running pod has a node, and a time at which it started.
    fn copy(&mut self, stencil: &Object, running: Option<(usize, Time)>) -> Object {
        let mut object = stencil.clone();
        self.made += 1;
        object.meta.key.name = format!("{}-{}", object.meta.key.name, self.made).into();
        object.meta.uid = format!("{:036}", self.made).into();
        if let Body::Pod(pod) = &mut object.body {
            (pod.node, pod.started) = running.map(|(node, at)| (Name::from(format!("node-{node}")), at)).unzip();
        }
        object
    }

    fn sync(&mut self) {
        self.decide(Kind::ALL.iter().map(|&kind| Input::Listed(kind)).collect());
        self.answer();
        assert!(self.scheduler.is_synced());
    }

    fn step(&mut self, inputs: impl IntoIterator<Item = Input>) -> Output {
        let began = Instant::now();
        let output = self.scheduler.step(self.now, inputs);
        SLOWEST_STEP.fetch_max(began.elapsed().as_micros() as u64, Ordering::Relaxed);
        output
    }

    /// Steps until all is decided.
    fn decide(&mut self, mut inputs: Vec<Input>) {
        self.now = self.now + Duration::from_millis(1);
        loop {
            let output = self.step(inputs.drain(..));
            self.unanswered.extend(output.actions);
            if output.wake_at != Some(self.now) {
                return;
            }
        }
    }

    /// Acknowledges all actions, and those that follow from that. It gives the number of evictions among them.
    fn answer(&mut self) -> usize {
        let mut evictions = 0;
        while !self.unanswered.is_empty() {
            let actions = std::mem::take(&mut self.unanswered);
            evictions += actions.iter().filter(|(_, action)| matches!(action, Action::Evict { .. })).count();
            self.unanswered = self.step(actions.iter().map(|(id, _)| Input::Done(*id, Outcome::Done))).actions;
        }
        evictions
    }

    /// Times the decisions on what `prepare` gives, but not the answers. Each sample must lead to so many evictions.
    fn bench(self, bencher: Bencher, evictions: usize, mut prepare: impl FnMut(&mut Cluster) -> Vec<Input>) {
        let (cluster, mut is_first) = (RefCell::new(self), true);
        let inputs = || {
            let mut cluster = cluster.borrow_mut();
            assert!(std::mem::take(&mut is_first) || cluster.answer() == evictions);
            prepare(&mut cluster)
        };
        bencher.with_inputs(inputs).bench_local_values(|inputs| cluster.borrow_mut().decide(inputs));
        assert_eq!(cluster.into_inner().answer(), evictions);
    }
}

/// A pod of another scheduler's that needs no GPU leaves its node. That frees room, and so costs more than its coming.
#[divan::bench(sample_count = 200)]
fn unrelated_change(bencher: Bencher) {
    let mut cluster = Cluster::full(5_000, 1, 1);
    let stencils: Vec<Object> =
        (1..=100).map(|cpus| stencil(Kind::Pod, pod("waiting").gpus(1 + cpus % 8).cpus(cpus % 64))).collect();
    for _ in 0..1_000 {
        let waiting = stencils.iter().map(|object| Input::Applied(cluster.copy(object, None))).collect();
        cluster.decide(waiting);
        assert!(cluster.unanswered.is_empty());
    }
    let other = stencil(Kind::Pod, pod("other").gpus(0).foreign().on_node("node-0"));
    let mut nodes = (0..5_000).cycle();
    cluster.bench(bencher, 0, |cluster| {
        let pod = cluster.copy(&other, nodes.next().map(|node| (node, START)));
        cluster.decide(vec![Input::Applied(pod.clone())]);
        vec![Input::Deleted(Kind::Pod, pod.meta)]
    });
}

/// A gang of pods that need a whole node each, among 20,000 pods of a lower priority.
#[divan::bench(args = [1, 8, 16], sample_count = 21)]
fn preemption(bencher: Bencher, size: usize) {
    preempt(bencher, size, 1);
}

/// The same where every node has pods of three priorities, so that the victims are not all of the lowest.
#[divan::bench(args = [1, 8, 16], sample_count = 21)]
fn preemption_across_priorities(bencher: Bencher, size: usize) {
    preempt(bencher, size, 3);
}

fn preempt(bencher: Bencher, size: usize, priorities: usize) {
    Cluster::full(5_000, 4, priorities).bench(bencher, 4 * size, |cluster| {
        let name = format!("urgent-{}", cluster.made);
        let member = stencil(Kind::Pod, pod(&name).in_coscheduling_group(&name).pod_spec(json!({"priority": 10})));
        let members = (0..size).map(|_| cluster.copy(&member, None));
        let gang = members.chain([stencil(Kind::CoschedulingPodGroup, coscheduling_group(&name, size))]);
        gang.map(Input::Applied).collect()
    });
}

/// Linux only.
fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux's /proc");
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kib.expect("VmHWM") / 1024.0
}

/// A million running pods on 100,000 nodes. Those of a gang have a PodGroup, and labels in common.
pub fn memory(gang_size: usize) -> f64 {
    let (mut cluster, lone) = (Cluster::new(100_000), stencil(Kind::Pod, pod("lone").gpus(0).on_node("node-0")));
    for gang in 0..1_000_000 / gang_size {
        let (name, mut member) = (format!("gang-{gang}"), lone.clone());
        if gang_size > 1 {
            cluster.step([Input::Applied(stencil(Kind::VolcanoPodGroup, volcano_group(&name, gang_size)))]);
            member = stencil(Kind::Pod, pod(&name).gpus(0).in_volcano_group(&name).on_node("node-0"));
        }
        let nodes = (gang * gang_size..).take(gang_size).map(|pod| pod / 10);
        let members: Vec<Object> = nodes.map(|node| cluster.copy(&member, Some((node, START)))).collect();
        cluster.step(members.into_iter().map(Input::Applied));
    }
    cluster.sync();
    assert_eq!(cluster.scheduler.cache().pods().count(), 1_000_000);
    peak_mib()
}
