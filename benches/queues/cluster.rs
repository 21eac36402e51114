//! A full cluster with a steady backlog, whose API server and kubelets answer at once.

use std::time::Duration;

use serde_json::{Value, json};
use tutti::api::{Body, Kind, Object, decode_manifest};
use tutti::config::Config;
use tutti::model::{HashMap, IndexSet, Name, Time};
use tutti::scheduler::{Action, ActionId, Input, Outcome, Scheduler};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::setups::{GPUS_PER_QUEUE, Setup};

/// Pods, and the GPUs of each.
pub fn draw_size(random: &mut fastrand::Rng) -> (usize, usize) {
    (random.usize(1..=3), 1 << random.usize(0..4))
}

pub struct Cluster<'a> {
    setup: &'a Setup,
    pub scheduler: Scheduler,
    now: Time,
    random: fastrand::Rng,
    /// The queue of each gang, and its objects.
    gangs: HashMap<Name, (usize, Vec<Object>)>,
    running: IndexSet<Name>,
    submitted: usize,
    declares_runtimes: bool,
}

fn decode(manifest: &Value, created: Time) -> Object {
    let text = |field: &str| manifest[field].as_str().expect("a builder sets it");
    let kind = Kind::of(text("apiVersion"), text("kind")).expect("a kind that Tutti reads");
    let mut manifest = manifest.clone();
    if kind.is_namespaced() {
        manifest["metadata"]["namespace"] = "default".into();
    }
    let mut object = decode_manifest(kind, &manifest).expect("a valid manifest");
    (object.meta.uid, object.meta.created) = (object.meta.key.name.clone(), created);
    object
}

fn gang_of(pod: &Name) -> Name {
    pod.split('-').next().unwrap_or_default().into()
}

impl Cluster<'_> {
    pub fn new(setup: &Setup, queues: usize, waiting: usize) -> Cluster<'_> {
        Cluster::build(setup, queues, waiting, false)
    }

    /// Each gang declares a runtime of up to a day.
    pub fn with_runtimes(setup: &Setup, queues: usize, waiting: usize) -> Cluster<'_> {
        Cluster::build(setup, queues, waiting, true)
    }

    fn build(setup: &Setup, queues: usize, waiting: usize, declares_runtimes: bool) -> Cluster<'_> {
        let config = Config::from_document(&json!({"fairSharing": {"enable": setup.fair_sharing}})).expect("valid");
        let (scheduler, random) = (Scheduler::new(config), fastrand::Rng::with_seed(1));
        let (now, gangs, running, submitted) = Default::default();
        let mut cluster = Cluster { setup, scheduler, now, random, gangs, running, submitted, declares_runtimes };
        let tree: Objects = (0..queues).map(|index| (setup.queue)(&format!("q{index}"), index)).collect();
        let classes = (0..3).map(|value| {
            object("scheduling.k8s.io/v1", "PriorityClass", &format!("p{value}")).with(json!({"value": value}))
        });
        let objects = nodes(queues * GPUS_PER_QUEUE / 8).and(flavor(DEFAULT_FLAVOR)).and(tree).and(classes.collect());
        let mut inputs: Vec<Input> = objects.iter().map(|object| Input::Applied(decode(object, now))).collect();
        inputs.extend(Kind::ALL.iter().map(|&kind| Input::Listed(kind)));
        while cluster.gangs.len() - cluster.running.len() < waiting {
            for _ in cluster.gangs.len() - cluster.running.len()..waiting {
                inputs.extend(cluster.submit(cluster.submitted % queues));
            }
            cluster.settle(std::mem::take(&mut inputs));
        }
        cluster
    }

    fn submit(&mut self, queue: usize) -> Vec<Input> {
        self.submitted += 1;
        let (name, text) = (format!("g{}", self.submitted), format!("q{queue}"));
        let (pods, gpus) = draw_size(&mut self.random);
        let gang = volcano_gang(&name, pods).gpus(gpus as u32);
        let gang = gang.spec_of("PodGroup", json!({"priorityClassName": format!("p{}", self.random.u8(0..3))}));
        let gang = if self.setup.is_volcano { gang.in_volcano_queue(&text) } else { gang.in_local_queue(&text) };
        let runtime = self.declares_runtimes.then(|| format!("{}m", self.random.u32(60..1440)));
        let gang = runtime.iter().fold(gang, |gang, text| gang.annotation("scheduling.tutti.dev/max-runtime", text));
        let objects: Vec<Object> = gang.iter().map(|object| decode(object, self.now)).collect();
        self.gangs.insert(name.into(), (queue, objects.clone()));
        objects.into_iter().map(Input::Applied).collect()
    }

    pub fn submit_to_each(&mut self, queues: std::ops::Range<usize>) {
        let inputs = queues.flat_map(|queue| self.submit(queue)).collect();
        self.settle(inputs);
    }

    /// Gives the inputs that delete a gang, and those that submit another to its queue.
    fn replace(&mut self, gang: &Name) -> [Vec<Input>; 2] {
        self.running.swap_remove(gang);
        let Some((queue, objects)) = self.gangs.remove(gang) else { return Default::default() };
        [objects.into_iter().map(|object| Input::Deleted(object.kind(), object.meta)).collect(), self.submit(queue)]
    }

    /// Steps until all is decided, and gives the actions.
    pub fn decide(&mut self, mut inputs: Vec<Input>) -> Vec<(ActionId, Action)> {
        let mut actions = Vec::new();
        loop {
            let output = self.scheduler.step(self.now, inputs.drain(..));
            actions.extend(output.actions);
            if output.wake_at != Some(self.now) {
                return actions;
            }
        }
    }

    fn answer(&mut self, actions: Vec<(ActionId, Action)>) -> Vec<Input> {
        let mut inputs = Vec::new();
        for (id, action) in actions {
            inputs.push(Input::Done(id, Outcome::Done));
            let (name, gang) = (&action.object().key.name, gang_of(&action.object().key.name));
            let Action::Bind { node, attempt, .. } = &action else {
                inputs.extend(self.replace(&gang).into_iter().flatten());
                continue;
            };
            let Some((_, objects)) = self.gangs.get(&gang) else { continue };
            let mut object = objects.iter().find(|object| object.meta.key.name == *name).expect("a member").clone();
            if let Body::Pod(pod) = &mut object.body {
                (pod.node, pod.attempt, pod.ready) = (Some(node.clone()), Some(*attempt), true);
                pod.started = self.declares_runtimes.then_some(self.now);
            }
            inputs.push(Input::Applied(object));
            self.running.insert(gang);
        }
        inputs
    }

    fn settle(&mut self, mut inputs: Vec<Input>) {
        while !inputs.is_empty() {
            let actions = self.decide(inputs);
            inputs = self.answer(actions);
        }
    }

    /// Gives the inputs that end a running gang, and those that submit its successor.
    pub fn next_finish(&mut self) -> [Vec<Input>; 2] {
        self.now = self.now + Duration::from_secs(1);
        let gang = self.running[self.random.usize(..self.running.len())].clone();
        self.replace(&gang)
    }

    /// Carries out what was decided after a finish.
    pub fn follow_up(&mut self, actions: Vec<(ActionId, Action)>, mut successor: Vec<Input>) {
        successor.extend(self.answer(actions));
        self.settle(successor);
    }

    pub fn finish_one(&mut self) {
        let [end, successor] = self.next_finish();
        let actions = self.decide(end);
        self.follow_up(actions, successor);
    }

    pub fn gpus_in_use(&self) -> usize {
        let bound = self.scheduler.cache().pods().filter(|entry| entry.pod.node.is_some());
        bound.map(|entry| entry.shape().footprint.requests.get("nvidia.com/gpu") as usize).sum()
    }
}
